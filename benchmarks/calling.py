"""Measure the time and accuracy of `genokern call`, and of bcftools if it is on PATH. See docs/benchmarks.md."""

import argparse
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pysam
from harness import GENOKERN, create_parser, format_hardware, print_header, print_row, run_command, run_suites

OUTPUT_PATH = "genokern.vcf.gz"
MIN_QUALITY = 30
# SNPs, short indels and long indels, by the difference between the lengths of their alleles.
INDEL_LENGTH_RANGES = (range(1), range(1, 16), range(16, 1000))
CONTIG_COUNT = 16
CONTIG_LENGTH = 2_500_000


class AlleleCall(NamedTuple):
    """An alternative allele of a genotype, without the suffix that it shares with the reference allele."""

    position: int
    reference: str
    allele: str
    copy_count: int


def read_allele_calls(path: str) -> set[AlleleCall]:
    """Return the called alleles of the VCF file at `path` that have at least `MIN_QUALITY`."""
    calls = set()
    for record in pysam.VariantFile(path):
        genotype = record.samples[0]["GT"]
        for allele_index, allele in enumerate(record.alts, 1):
            reference = record.ref
            while min(len(reference), len(allele)) > 1 and reference[-1] == allele[-1]:
                reference, allele = reference[:-1], allele[:-1]
            if record.qual >= MIN_QUALITY and allele_index in genotype and allele != "*":
                calls.add(AlleleCall(record.pos, reference, allele, genotype.count(allele_index)))
    return calls


def format_accuracy(path: str) -> list[str]:
    """Return the table cells for the VCF file at `path`: its recall by indel length, and its false call count."""
    expected = read_allele_calls("s.truth.vcf")
    actual = read_allele_calls(path)
    cells = []
    for indel_lengths in INDEL_LENGTH_RANGES:
        calls = {call for call in expected if abs(len(call.reference) - len(call.allele)) in indel_lengths}
        cells.append(f"{len(calls & actual)}/{len(calls)}")
    return [*cells, str(len(actual - expected))]


def simulate_sample(length: int, seed: int, flags: str = "") -> str:
    """Write s.fa, s.bam and s.truth.vcf for a genome of `length` bases, and return their label for the table."""
    run_command([*GENOKERN, "simulate", "calling", "s", "--length", length, "--seed", seed, *flags.split()])
    return f"{length:,} bases {flags}".strip()


def simulate_contigs() -> None:
    """Write s.fa and s.bam for `CONTIG_COUNT` contigs, which are simulated concurrently and then merged."""
    indices = range(CONTIG_COUNT)
    commands = [
        [*GENOKERN, "simulate", "calling", f"p{index}", "--length", CONTIG_LENGTH, "--seed", index] for index in indices
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(run_command, commands))
    for index in indices:
        Path("header.sam").write_text(pysam.view("-H", f"p{index}.bam").replace("SN:chr1", f"SN:c{index}"))
        Path(f"r{index}.bam").touch()
        pysam.reheader("header.sam", f"p{index}.bam", save_stdout=f"r{index}.bam")
    records = [Path(f"p{index}.fa").read_text().replace("chr1", f"c{index}") for index in indices]
    Path("s.fa").write_text("".join(records))
    Path("s.fa.fai").unlink(missing_ok=True)
    pysam.merge("-f", "-c", "-l", "1", "-@", str(os.cpu_count()), "s.bam", *(f"r{index}.bam" for index in indices))
    pysam.index("-@", str(os.cpu_count()), "s.bam")


def realign_reads() -> None:
    """Replace the simulator's alignments in s.bam with those of bwa mem."""
    steps = (
        "bwa index s.fa",
        f"samtools collate -O s.bam | samtools fastq | bwa mem -p -t {os.cpu_count()} s.fa - | samtools sort -o r.bam",
        "mv r.bam s.bam",
        "samtools index s.bam",
    )
    run_command(["sh", "-c", " && ".join(steps)])


def build_command(device: str, reads_path: str = "s.bam") -> list[str]:
    """Return the command that calls the variants in `reads_path` on `device`."""
    return [*GENOKERN, "call", reads_path, "--reference", "s.fa", "--device", device, "-o", OUTPUT_PATH]


def measure_command(label: str, options: argparse.Namespace, reads_path: str = "s.bam") -> None:
    """Print a row with the time on one core and the accuracy for `reads_path`."""
    measurement = run_command(build_command("cpu", reads_path), 1, options.repeats)
    print_row(label, format_hardware("cpu", 1), f"{measurement.seconds:.2f}", *format_accuracy(OUTPUT_PATH))


def measure_single_core(options: argparse.Namespace) -> None:
    """Measure genokern and bcftools on 5 Mb."""
    label = simulate_sample(5_000_000, options.seed)
    if options.bwa:
        realign_reads()
    measure_command(label, options)
    if shutil.which("bcftools"):
        pipeline = "bcftools mpileup -f s.fa s.bam -Ou | bcftools call -mv -Oz -o raw.vcf.gz"
        baseline = run_command(["sh", "-c", pipeline], 1)
        run_command(["bcftools", "norm", "-f", "s.fa", "raw.vcf.gz", "-o", "baseline.vcf"])
        print_row(label, format_hardware("bcftools", 1), f"{baseline.seconds:.1f}", *format_accuracy("baseline.vcf"))


def measure_shapes(options: argparse.Namespace) -> None:
    """Measure a small genome, a high depth, short noisy reads, and CRAM."""
    for length, flags in ((100_000, ""), (10_000, "--depth 10000"), (1_000_000, "--read-length 75 --error-rate 0.02")):
        measure_command(simulate_sample(length, options.seed, flags), options)
    label = simulate_sample(1_000_000, options.seed)
    pysam.view("-C", "-T", "s.fa", "-o", "s.cram", "s.bam", catch_stdout=False)
    pysam.index("s.cram")
    measure_command(f"{label}, CRAM", options, "s.cram")


def measure_scaling(options: argparse.Namespace) -> None:
    """Time a genome of several contigs on one core, and on all cores with each of `options.devices`."""
    simulate_contigs()
    label = f"{CONTIG_COUNT * CONTIG_LENGTH:,} bases"
    for device, core_count in (("cpu", 1), *((device, None) for device in options.devices)):
        # This fills the kernel cache.
        run_command([*build_command(device), "--region", "c0:1-10000"])
        measurement = run_command(build_command(device), core_count, options.repeats)
        print_row(label, format_hardware(device, core_count), f"{measurement.seconds:.2f}", *[""] * 4)


def main() -> None:
    suites = {"core": measure_single_core, "shapes": measure_shapes, "cores": measure_scaling}
    parser = create_parser(__doc__, suites)
    parser.add_argument("--bwa", action="store_true", help="realign the reads of `core` with bwa mem")
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"], help="the devices of `cores`")
    options = parser.parse_args()
    print_header("input", "hardware", "seconds", "SNPs", "indels to 15", "longer", "false or wrong")
    run_suites(suites, options)


if __name__ == "__main__":
    main()
