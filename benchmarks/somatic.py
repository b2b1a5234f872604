"""Measure the accuracy and time of `genokern kmers somatic` on reads of real genomes. See docs/benchmarks.md."""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import (
    GENOKERN,
    create_parser,
    create_suites,
    print_header,
    print_row,
    read_single_sequence,
    run_command,
    run_suites,
)

from genokern import kmers

DEBIAN_GENOME_DIRECTORY = Path("/usr/share/doc/ragout/examples")
E_COLI = DEBIAN_GENOME_DIRECTORY / "E.Coli/references/MG1655-K12.fasta.gz"
# The simulator's keyword arguments, by the label of the case.
CASES = {
    "E. coli": {"genome": E_COLI},
    "E. coli, 1% errors": {"genome": E_COLI, "error_rate": 0.01},
    "E. coli, 100 variants": {"genome": E_COLI, "variants": 100},
    "E. coli, 100-base reads": {"genome": E_COLI, "read_length": 100},
    "E. coli, 0.1% heterozygous": {"genome": E_COLI, "heterozygosity": 0.001},
    "E. coli, all at 25%": {"genome": E_COLI, "fractions": (0.25, 0.25)},
    "E. coli, 100x, 5 to 20%": {"genome": E_COLI, "depth": 100, "fractions": (0.05, 0.2)},
    "H. pylori": {"genome": DEBIAN_GENOME_DIRECTORY / "H.Pylori/references/G27.fasta.gz", "variants": 800},
    "S. aureus": {"genome": DEBIAN_GENOME_DIRECTORY / "S.Aureus/references/COL.fasta.gz"},
}
GENOME_PATH = "s.genome.fa"
K = 31
MAX_SMALL_VARIANT_LENGTH = 20
MAX_BREAKPOINT_ERROR = 20
# Left-alignment can move a record this far from its planted variant. The compared sequences extend further.
MAX_CALL_DISTANCE = 300
COMPARED_FLANK_LENGTH = 400


class PlantedJunction(NamedTuple):
    """A planted variant, by its index, and one of its junctions. Only an inversion has a junction 1."""

    variant_index: int
    junction_index: int


def mask_long_repeats(genome: str, read_length: int) -> np.ndarray:
    """Return a mask of the intervals of `genome` that are longer than `read_length` and have no unique k-mer."""
    is_repeated = kmers.count(GENOME_PATH).query(kmers.kmers_of(re.sub("[^ACGT]", "A", genome), K)) > 1
    intervals = np.flatnonzero(np.diff(is_repeated, prepend=False, append=False)).reshape(-1, 2)
    intervals[:, 1] += K - 1
    mask = np.zeros(len(genome) + 1, bool)
    for start, stop in intervals[intervals[:, 1] - intervals[:, 0] > read_length]:
        mask[start:stop] = True
    return mask


def match_record(line: str, planted_variants: list, genome: str) -> set[PlantedJunction]:
    """Return the junctions of `planted_variants` that the VCF `line` describes.

    A sequence allele must produce the same haplotype of `genome`. A breakend must have the same shape, and both its
    positions within `MAX_BREAKPOINT_ERROR`.
    """
    chromosome, position_field, _, reference, alternatives, _, _, info, *_ = line.split("\t")
    position = int(position_field) - 1
    allele = alternatives.split(",")[0]
    mate = re.search(r"chr1:(\d+)", allele)
    junctions = set()
    for index, variant in enumerate(planted_variants):
        if chromosome != "chr1" or not variant.start - MAX_CALL_DISTANCE < position < variant.stop + MAX_CALL_DISTANCE:
            continue
        start = max(variant.start - COMPARED_FLANK_LENGTH, 0)
        stop = variant.stop + COMPARED_FLANK_LENGTH
        actual = genome[start:position] + allele + genome[position + len(reference) : stop]
        expected = genome[start : variant.start] + variant.allele + genome[variant.stop : stop]
        if actual == expected:
            junctions |= {PlantedJunction(index, 0), PlantedJunction(index, 1)}
        elif mate and f"SHAPE={variant.kind.split()[-1]}" in info:
            position_error = max(abs(position - variant.start), abs(int(mate[1]) - variant.stop))
            if position_error <= MAX_BREAKPOINT_ERROR:
                junctions.add(PlantedJunction(index, int(variant.kind == "inversion" and allele[0] == "[")))
    return junctions


def format_fraction(outcomes: list[bool]) -> str:
    """Return the table cell for the fraction of `outcomes` that are true."""
    return f"{np.mean(outcomes):.1%} of {len(outcomes)}"


def measure_case(label: str, options: argparse.Namespace) -> None:
    """Print a row with the recall, the precision and the time for `CASES[label]`."""
    settings = {"variants": 1000, "read_length": 150, "seed": options.seed} | CASES[label]
    planted_variants = kmers.simulate("s", **settings)
    genome = read_single_sequence(GENOME_PATH)
    inputs = ["--normal", "s.normal.fq", "--tumor", "s.tumor.fq", "--reference", GENOME_PATH]
    measurement = run_command([*GENOKERN, "kmers", "somatic", *inputs, "-o", "calls.vcf"])
    passing_lines = [line for line in Path("calls.vcf").read_text().splitlines() if "\tPASS\t" in line]
    junctions_by_record = [match_record(line, planted_variants, genome) for line in passing_lines]
    called_junctions = set().union(*junctions_by_record)
    is_repeat = mask_long_repeats(genome, settings["read_length"])
    small_variant_outcomes: list[bool] = []
    breakpoint_outcomes: list[bool] = []
    for index, variant in enumerate(planted_variants):
        if is_repeat[variant.start] or is_repeat[variant.stop]:
            continue
        is_small = variant.stop - variant.start <= MAX_SMALL_VARIANT_LENGTH
        outcomes = small_variant_outcomes if is_small else breakpoint_outcomes
        for junction_index in range(2 if variant.kind == "inversion" else 1):
            outcomes.append(PlantedJunction(index, junction_index) in called_junctions)
    print_row(
        label,
        format_fraction(small_variant_outcomes),
        format_fraction(breakpoint_outcomes),
        format_fraction(list(map(bool, junctions_by_record))),
        f"{measurement.seconds:.1f}",
        f"{measurement.peak_megabytes:.0f}",
    )


def main() -> None:
    suites = create_suites({"accuracy": CASES}, measure_case)
    options = create_parser(__doc__, suites).parse_args()
    print_header("input", "recall, small variants", "recall, breakpoints", "precision", "command s", "peak MB")
    run_suites(suites, options)


if __name__ == "__main__":
    main()
