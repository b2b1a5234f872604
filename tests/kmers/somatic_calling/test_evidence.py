"""Events that depend on low-quality bases, and samples that cover different regions."""

from pathlib import Path

import pytest

from genokern import kmers
from genokern.dna.kmer_text import reverse_complement
from genokern.kmers.somatic_calling import assembly
from tests.helpers import format_fastq, generate_bases
from tests.kmers.somatic_calling.helpers import (
    GENOME,
    READ_LENGTH,
    call_on_reference,
    read_passing_calls,
    substitute_bases,
    tile_reads,
    write_samples,
)

LONG_GENOME = GENOME + generate_bases(18_000, 15)
SNV_CALL = (1009, "A", {"A"}, {"A", "G"})


def complement_bases(positions):
    """Return GENOME with the complementary base, in lower case, at each of `positions`."""
    return "".join(
        reverse_complement(base).lower() if index in positions else base for index, base in enumerate(GENOME)
    )


LOW_QUALITY_HAPLOTYPES = {
    "snv": complement_bases({1008}),
    "complex": complement_bases(range(1000, 1026, 5)),
    "insertion": substitute_bases(1008, 1008, "ttg"),
    "deletion": substitute_bases(1007, 1013, "ct"),
    "breakpoint": GENOME[:1010] + generate_bases(200, 16).lower(),
}


@pytest.mark.parametrize("read_count", [3, 6])
@pytest.mark.parametrize("kind", LOW_QUALITY_HAPLOTYPES)
def test_event_from_low_quality_bases_does_not_pass(kind, read_count):
    reads = [LOW_QUALITY_HAPLOTYPES[kind][start : start + READ_LENGTH] for start in range(945, 945 + 4 * read_count, 4)]
    reads[::2] = map(reverse_complement, reads[::2])
    write_samples(tile_reads(GENOME, GENOME), tile_reads(GENOME, step=12) + reads)
    assert kmers.somatic("n.fq", "t.fq").passing == []

    write_samples(tile_reads(GENOME, GENOME), tile_reads(GENOME, step=12) + [read.upper() for read in reads])
    assert [variant.kind for variant in kmers.somatic("n.fq", "t.fq").passing] == [kind]


def test_low_quality_tail_is_not_merged_into_true_variant():
    haplotype = substitute_bases(1050, 1051, reverse_complement(GENOME[1050]))
    noisy_haplotype = complement_bases(range(1000, 1050, 7))[:1050] + haplotype[1050:]
    noisy_reads = [noisy_haplotype[start : start + READ_LENGTH] for start in (965, 970, 975)]
    result = call_on_reference(tile_reads(GENOME, GENOME), tile_reads(GENOME, haplotype) + noisy_reads)
    assert [(variant.site.position, variant.kind) for variant in result.passing] == [(1051, "snv")]


def test_sample_with_uniformly_low_qualities_is_called():
    haplotype = substitute_bases(1008, 1009, "G", substitute_bases(1500, 1504, ""))
    tumor_reads = tile_reads(GENOME, haplotype)
    write_samples(tile_reads(GENOME, GENOME), [])
    Path("t.fq").write_text(format_fastq(tumor_reads, ["2" * READ_LENGTH] * len(tumor_reads)))
    assert sorted(variant.kind for variant in kmers.somatic("n.fq", "t.fq").passing) == ["deletion", "snv"]


def test_regions_without_normal_reads_are_counted_and_not_assembled(monkeypatch):
    assembled_read_counts = []
    compute_consensus = assembly.compute_consensus

    def count_reads(reads, *arguments):
        assembled_read_counts.append(len(reads))
        return compute_consensus(reads, *arguments)

    monkeypatch.setattr(assembly, "compute_consensus", count_reads)
    haplotype = substitute_bases(1008, 1009, "G", substitute_bases(9000, 9005, "", LONG_GENOME))
    result = call_on_reference(tile_reads(GENOME, GENOME), tile_reads(LONG_GENOME, haplotype), LONG_GENOME)
    assert read_passing_calls(result) == [SNV_CALL]
    assert sum(result.input_summary.filtered["candidate k-mers"].values()) > 17_500
    assert sum(assembled_read_counts) < 1000


def test_long_foreign_insertion_has_two_breakends():
    write_samples(
        tile_reads(GENOME, GENOME), tile_reads(GENOME, substitute_bases(1008, 1008, generate_bases(5000, 17)))
    )
    assert [variant.kind for variant in kmers.somatic("n.fq", "t.fq").passing] == ["breakpoint"] * 2


def test_tumor_that_covers_a_tenth_of_normal_is_called():
    tumor_reads = tile_reads(GENOME, substitute_bases(1008, 1009, "G"))
    result = call_on_reference(tile_reads(LONG_GENOME, LONG_GENOME), tumor_reads, LONG_GENOME)
    assert read_passing_calls(result) == [SNV_CALL]
    assert result.coverage.tumor_depth == pytest.approx(result.coverage.normal_depth, rel=0.1)


def test_variant_in_amplified_region_is_called():
    amplicon_reads = tile_reads(GENOME, substitute_bases(1008, 1009, "G"), step=1) * 2
    genome = LONG_GENOME + generate_bases(40_000, 18)
    result = call_on_reference(tile_reads(genome, genome), tile_reads(genome, genome) + amplicon_reads, genome)
    assert read_passing_calls(result) == [SNV_CALL]
