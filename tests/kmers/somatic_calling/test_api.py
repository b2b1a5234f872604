"""Each kind of event from randomly sampled reads, simulated and real samples, and the command."""

import csv
import re
from pathlib import Path

import numpy as np
import pysam
import pytest

from genokern import InputError, kmers
from genokern.cli import run_command
from tests.helpers import generate_bases, sample_reads
from tests.kmers.somatic_calling import helpers
from tests.kmers.somatic_calling.helpers import READ_LENGTH, call_on_reference, write_samples
from tests.reference import kmers as model
from tests.reference.kmers import reverse_complement

GENOME = generate_bases(3000, 5)
DEPTH = 30
ERROR_RATE = 0.003
BREAKEND_ALLELE = re.compile(r"(\w*)([][])(\w+):(\d+)[][](\w*)")


def simulate_reads(haplotypes, seed=0):
    """Return reads with errors from both strands of `haplotypes`, at a total depth of `DEPTH`."""
    random = np.random.default_rng(seed)
    reads = []
    for haplotype in haplotypes:
        read_count = DEPTH * len(haplotype) // (2 * READ_LENGTH) // len(haplotypes)
        for strand in (haplotype, reverse_complement(haplotype)):
            reads += sample_reads(strand, read_count, READ_LENGTH, random.integers(2**32))
    bases = np.array([list(read) for read in reads])
    is_error = random.random(bases.shape) < ERROR_RATE
    bases[is_error] = random.choice(list("ACGT"), is_error.sum())
    return ["".join(read) for read in bases]


def call_without_reference(normal_reads, tumor_reads, **options):
    write_samples(normal_reads, tumor_reads)
    return kmers.somatic("n.fq", "t.fq", **options)


def substitute_bases(start, stop, allele, genome=GENOME):
    return helpers.substitute_bases(start, stop, allele, genome)


def add_snv(position, genome=GENOME):
    return substitute_bases(position, position + 1, "ACGTA"["ACGT".index(genome[position]) + 1], genome)


def apply_record(record, contigs):
    """Return the haplotype that results from applying the VCF `record` to `contigs`, by the specification."""
    contig = contigs[record.chrom]
    prefix = contig[: record.start]
    suffix = contig[record.start + len(record.ref) :]
    assert prefix + record.ref + suffix == contig
    breakend = BREAKEND_ALLELE.fullmatch(record.alts[0])
    if breakend is None:
        return prefix + record.alts[0] + suffix
    leading_bases, bracket, mate_name, mate_position, trailing_bases = breakend.groups()
    mate_contig = contigs[mate_name]
    mate_bases = mate_contig[int(mate_position) - 1 :] if bracket == "[" else mate_contig[: int(mate_position)]
    if (bracket == "[") != bool(leading_bases):
        mate_bases = reverse_complement(mate_bases)
    return prefix + leading_bases + mate_bases if leading_bases else mate_bases + trailing_bases + suffix


def read_passing_records(result):
    result.write("o.vcf")
    with pysam.VariantFile("o.vcf") as vcf:
        return [record for record in vcf if "PASS" in record.filter]


def list_called_kmers(result, genome=None):
    """Return the k-mers of each passing record's haplotype. The records are on `genome`, or else on their contigs."""
    contigs = {"chr": genome} if genome else result.contigs
    return [list_kmers(apply_record(record, contigs)) for record in read_passing_records(result)]


def list_kmers(sequence):
    return set(model.count_kmers([sequence], 31))


def list_novel_kmers(haplotype, genome=GENOME):
    return list_kmers(haplotype) - list_kmers(genome)


# The tumour's haplotype, and the expected TYPE of each record.
EVENTS = {
    "snv": (add_snv(1500), ["snv"]),
    "two snvs": (add_snv(1512, add_snv(1500)), ["snv", "snv"]),
    "insertion": (substitute_bases(1500, 1500, "GATTACA"), ["insertion"]),
    "long insertion": (substitute_bases(1500, 1500, generate_bases(400, 9)), ["insertion"]),
    "deletion": (substitute_bases(1500, 1504, ""), ["deletion"]),
    "long deletion": (substitute_bases(1500, 1570, ""), ["deletion"]),
    "short duplication": (substitute_bases(1500, 1500, GENOME[1500:1545]), ["insertion"]),
    "short inversion": (substitute_bases(1500, 1540, reverse_complement(GENOME[1500:1540])), ["complex"]),
    "large deletion": (substitute_bases(1000, 2000, "TTG"), ["breakpoint"]),
    "duplication": (GENOME[:2000] + GENOME[1000:], ["breakpoint"]),
    "inversion": (substitute_bases(1000, 2000, reverse_complement(GENOME[1000:2000])), ["breakpoint"] * 2),
}


@pytest.mark.parametrize("genome", [None, GENOME], ids=["on contigs", "on the reference"])
@pytest.mark.parametrize("name", EVENTS)
def test_event_has_one_record_that_reproduces_its_haplotype(name, genome):
    haplotype, expected_kinds = EVENTS[name]
    samples = simulate_reads([GENOME]), simulate_reads([GENOME, haplotype], seed=1)
    result = call_on_reference(*samples, genome.lower()) if genome else call_without_reference(*samples)
    records = read_passing_records(result)
    assert [record.info["TYPE"] for record in records] == expected_kinds
    for record in records:
        assert record.samples["NORMAL"]["AD"][1] == 0
        assert 0.15 < record.samples["TUMOR"]["AF"][0] < 0.8
    called_kmers = list_called_kmers(result, genome)
    # Each of the two SNVs has a record that lacks the other one.
    for expected_haplotype in [add_snv(1500), add_snv(1512)] if name == "two snvs" else [haplotype]:
        assert list_novel_kmers(expected_haplotype) <= set().union(*called_kmers)


def test_inherited_variants_repeat_copies_and_uncovered_regions_do_not_pass():
    genome = substitute_bases(2400, 2400, add_snv(45, GENOME[1000:1090]))
    other_haplotype = substitute_bases(1480, 1483, "", add_snv(300, genome))
    tumor_haplotype = add_snv(1975, add_snv(1500, add_snv(1040, genome)))
    uncovered_kmers = list_kmers(genome[1900:2050])
    normal_reads = [
        read for read in simulate_reads([genome, other_haplotype]) if not list_kmers(read) & uncovered_kmers
    ]
    result = call_without_reference(normal_reads, simulate_reads([tumor_haplotype, other_haplotype], seed=1))
    kmers_by_position = {
        position: list_novel_kmers(add_snv(position, genome), genome) for position in (1040, 1500, 1975)
    }
    actual = [
        [position for position, novel_kmers in kmers_by_position.items() if novel_kmers & called_kmers]
        for called_kmers in list_called_kmers(result)
    ]
    assert sorted(actual) == [[1040], [1500]]


def test_low_normal_depth_is_filtered():
    normal_reads = [GENOME[start : start + READ_LENGTH] for start in range(0, 2880, 30)]
    (variant,) = call_without_reference(normal_reads, simulate_reads([add_snv(1500)], seed=1)).variants
    assert variant.filters == ("NormalUncovered", "LowScore")


def test_reversion_is_genotyped_and_homopolymer_indel_is_left_aligned():
    genome = substitute_bases(2000, 2000, "GCCCCCCT")
    normal_reads = simulate_reads([add_snv(800, genome)])
    tumor_reads = simulate_reads([substitute_bases(2004, 2005, "", genome)], seed=1)
    reversion, deletion = read_passing_records(call_on_reference(normal_reads, tumor_reads, genome))
    assert (reversion.pos, reversion.ref) == (801, genome[800])
    assert [sample["GT"] for sample in reversion.samples.values()] == [(1, 1), (0, 0)]
    assert (deletion.pos, deletion.ref, deletion.alts) == (2001, "GC", ("G",))


def test_smufin_candidates_match_reference_model(device):
    palindrome = generate_bases(15, 3) + reverse_complement(generate_bases(15, 3))
    haplotype = substitute_bases(900, 900, palindrome, add_snv(1500))
    normal_reads = [*simulate_reads([GENOME]), "A" * 99]
    tumor_reads = [*simulate_reads([GENOME, haplotype], seed=1), *["C" * 129] * 700, "G" * 31]
    # The homopolymer's count saturates.
    expected = model.find_smufin_candidates(normal_reads, tumor_reads, 30) | {"C" * 30: (0, 0, 65535, 2)}
    actual = call_without_reference(normal_reads, tumor_reads, preset="smufin", device=device).candidates.to_frame()
    assert palindrome in expected
    assert {kmer: tuple(counts) for kmer, *counts in actual.itertuples(index=False)} == expected


def test_result_is_independent_of_device_threads_and_buffer_sizes(device, override_budget):
    planted_variants = kmers.simulate("s", genome=60_000, variants=20, fractions=(0.4, 0.5), heterozygosity=0.001)
    expected = kmers.somatic("s.normal.fq", "s.tumor.fq", device="cpu", threads=1)
    override_budget(block_bytes=100_000, partition_bytes=500_000, buffer_records=2000, device_table_slots=20_000)
    actual = kmers.somatic("s.normal.fq", "s.tumor.fq", device=device, threads=3)
    assert actual == expected
    inversion_count = sum(variant.kind == "inversion" for variant in planted_variants)
    assert len(actual.passing) == len(planted_variants) + inversion_count
    assert actual.coverage.error_rate == pytest.approx(0.005, rel=0.1)


def test_recurring_errors_at_high_depth_are_not_counted_as_genomic():
    (planted_variant,) = kmers.simulate("s", genome=3000, depth=4000, variants=1, fractions=(0.05, 0.05))
    result = kmers.somatic("s.normal.fq", "s.tumor.fq")
    assert result.coverage.error_rate == pytest.approx(0.005, rel=0.1)
    assert [variant.fraction for variant in result.variants] == [pytest.approx(planted_variant.fraction, rel=0.25)]


@pytest.mark.parametrize(("suffix", "preset", "expected_count"), [("fq.gz", None, 18), ("bam", "smufin", 17)])
def test_calls_on_real_reads_match_known_variants(device, reference, suffix, preset, expected_count):
    directory = reference / "kmers" / "data"
    result = kmers.somatic(directory / f"normal.{suffix}", directory / f"tumour.{suffix}", preset=preset, device=device)
    genome = "".join((directory / "reference.fa").read_text().splitlines()[1:]).upper()
    rows = csv.DictReader((directory / "variants.tsv").read_text().splitlines(), delimiter="\t")
    known_kmers = [list_novel_kmers(row["alt_context"], genome) for row in rows]
    is_match = np.array([[bool(known & called) for known in known_kmers] for called in list_called_kmers(result)])
    assert is_match.any(axis=1).tolist() == [True] * expected_count
    assert is_match.any(axis=0).sum() == expected_count
    if preset:
        result.candidates.write("c.tsv")
        assert Path("c.tsv").read_text() == (directory / "expected" / "candidates.k30.tsv").read_text()


COMMAND = ["kmers", "somatic", "--quiet", "--normal", "n.fq", "n.fq", "--tumor"]


def test_command_writes_empty_outputs_for_equal_samples(capsys):
    write_samples(simulate_reads([GENOME]), [])
    assert run_command([*COMMAND, "n.fq", "--contigs", "c.fa", "--candidates", "c.tsv", "--plot", "p.png"]) == 0
    assert capsys.readouterr().out.endswith("NORMAL\tTUMOR\n")
    assert Path("c.fa").read_text() == ""
    assert Path("c.tsv").read_text() == "kmer\tnormal_fwd\tnormal_rev\ttumour_fwd\ttumour_rev\n"
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t.fq"], "tumour sample has no read"),
        (["/dev/null"], "pipe"),
        (["n.fq", "-k", "9"], "-k must be at least 15, got 9"),
        (["n.fq", "--reference", "absent"], "cannot read absent"),
        (["n.fq", "--contigs", "n.fq"], "is an input"),
        (["n.fq", "--contigs", "x", "-o", "x"], "two outputs both name"),
    ],
)
def test_command_rejects_invalid_arguments(arguments, message, capsys):
    write_samples(simulate_reads([GENOME]), [])
    assert run_command([*COMMAND, *arguments]) == 1
    assert message in capsys.readouterr().err


def test_unknown_preset_and_keyword_are_rejected():
    with pytest.raises(InputError, match=r"^preset must be smufin, got 'strelka'$"):
        kmers.somatic("n.fq", "t.fq", preset="strelka")
    with pytest.raises(TypeError, match=r"^somatic\(\) got an unexpected keyword argument 'min_count'$"):
        kmers.somatic("n.fq", "t.fq", min_count=3)


def test_candidates_that_exceed_memory_are_rejected(override_budget):
    override_budget(free_bytes=1000)
    with pytest.raises(InputError, match="of one person"):
        call_without_reference(simulate_reads([GENOME]), simulate_reads([generate_bases(3000, 6)]))
