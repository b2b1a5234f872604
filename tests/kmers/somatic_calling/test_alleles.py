"""Alleles and genotypes where the normal itself differs from the reference."""

import pytest

from genokern import kmers
from genokern.kmers.somatic_calling.genotypes import call_genotypes
from tests.helpers import generate_bases
from tests.kmers.somatic_calling.helpers import (
    GENOME,
    call_on_reference,
    read_passing_calls,
    substitute_bases,
    tile_reads,
    write_samples,
)
from tests.reference.kmers import reverse_complement

SNP = substitute_bases(1008, 1009, "G")
OTHER_SNP = substitute_bases(1008, 1009, "T")
INSERTION = substitute_bases(1008, 1008, "TTAGG")
DUPLICATION = substitute_bases(1008, 1008, "CTGAC")
DELETION = substitute_bases(1008, 1012, "")

# The normal's haplotypes, the tumour's haplotypes, and the expected POS, REF, normal alleles and tumour alleles.
CASES = {
    "insertion reverted": ([INSERTION] * 2, [INSERTION, GENOME], (1008, "C", {"CTTAGG"}, {"C", "CTTAGG"})),
    "duplication reverted": ([DUPLICATION] * 2, [DUPLICATION, GENOME], (1003, "T", {"TCTGAC"}, {"T", "TCTGAC"})),
    "deletion reverted": ([DELETION] * 2, [GENOME] * 2, (1007, "ACATG", {"A"}, {"ACATG"})),
    "third base at a homozygous SNP": ([SNP] * 2, [SNP, OTHER_SNP], (1009, "A", {"G"}, {"G", "T"})),
    "third base at a heterozygous SNP": ([SNP, GENOME], [SNP, OTHER_SNP], (1009, "A", {"A", "G"}, {"G", "T"})),
    "SNV beside a heterozygous SNP": (
        [SNP, GENOME],
        [substitute_bases(1011, 1012, "A", SNP), GENOME],
        (1012, "C", {"C"}, {"A", "C"}),
    ),
    "SNV beside a homozygous deletion": (
        [DELETION] * 2,
        [DELETION, substitute_bases(1002, 1003, "G", DELETION)],
        (1003, "T", {"T"}, {"G", "T"}),
    ),
    "deletion across a heterozygous SNP": (
        [SNP, GENOME],
        [SNP, substitute_bases(1002, 1015, "")],
        (1002, GENOME[1001:1015], {GENOME[1001:1015], SNP[1001:1015]}, {"A", SNP[1001:1015]}),
    ),
    "SNV inside a heterozygous insertion": (
        [INSERTION, GENOME],
        [substitute_bases(1010, 1011, "C", INSERTION), GENOME],
        (1008, "C", {"C", "CTTAGG"}, {"C", "CTTCGG"}),
    ),
    "SNV that joins the two haplotypes": (
        [substitute_bases(1008, 1008, "CTTTGGGAAGTG"), GENOME],
        [substitute_bases(1008, 1008, "ATTTGGGAAGTG"), GENOME],
        (1008, "C", {"C", "CCTTTGGGAAGTG"}, {"C", "CATTTGGGAAGTG"}),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_record_has_alleles_of_both_samples(name):
    normal_haplotypes, tumor_haplotypes, expected = CASES[name]
    result = call_on_reference(tile_reads(*normal_haplotypes), tile_reads(*tumor_haplotypes))
    assert read_passing_calls(result) == [expected]


@pytest.mark.parametrize(
    ("normal_copies", "tumor_copies"), [((8, 8), (8, 6)), ((4, 4), (4, 9)), ((4, 8), (5, 8)), ((6, 9), (6, 8))]
)
def test_repeat_lengths_are_genotyped(normal_copies, tumor_copies):
    def build_haplotype(copy_count):
        return substitute_bases(1008, 1008, "TG" * copy_count)

    genome = build_haplotype(6)
    normal_reads, tumor_reads = (tile_reads(*map(build_haplotype, copies)) for copies in (normal_copies, tumor_copies))
    ((position, reference, *genotypes),) = read_passing_calls(call_on_reference(normal_reads, tumor_reads, genome))
    assert position == 1008
    for alleles, copies in zip(genotypes, (normal_copies, tumor_copies), strict=True):
        actual = {substitute_bases(1007, 1007 + len(reference), allele, genome) for allele in alleles}
        assert actual == set(map(build_haplotype, copies))


def test_reads_with_nearby_inherited_indel_are_counted():
    other_haplotype = substitute_bases(1040, 1050, "")
    result = call_on_reference(tile_reads(GENOME, other_haplotype), tile_reads(SNP, other_haplotype))
    (variant,) = result.passing
    assert variant.fraction == pytest.approx(0.5, abs=0.05)


def test_third_allele_is_genotyped_without_reference():
    write_samples(tile_reads(SNP, GENOME), tile_reads(SNP, OTHER_SNP))
    ((_, _, normal_alleles, tumor_alleles),) = read_passing_calls(kmers.somatic("n.fq", "t.fq"))
    assert (normal_alleles, tumor_alleles) in [({"A", "G"}, {"G", "T"}), ({"T", "C"}, {"C", "A"})]


@pytest.mark.parametrize("orient", [str, reverse_complement], ids=["direct", "inverted"])
def test_change_between_two_repeat_copies_is_ambiguous(orient):
    genome = GENOME + orient(SNP[600:1400]) + generate_bases(300, 13)
    (variant,) = call_on_reference(tile_reads(SNP, SNP), tile_reads(GENOME, GENOME), genome).variants
    assert variant.filters == ("AmbiguousPlace",)


def test_repeat_copy_that_normal_does_not_cover_is_not_a_breakpoint():
    genome = GENOME + generate_bases(300, 13) + GENOME[900:1100] + generate_bases(300, 14)
    result = call_on_reference(tile_reads(GENOME, GENOME), tile_reads(genome, genome), genome)
    assert [variant.filters for variant in result.variants] == [("UnresolvedJunction",)] * 2


def test_indel_at_end_of_contig_is_not_a_breakpoint():
    haplotype = substitute_bases(1030, 1031, reverse_complement(DELETION[1030]), DELETION)
    write_samples(tile_reads(GENOME, GENOME), tile_reads(GENOME) + tile_reads(haplotype[:1045], step=2))
    assert [variant.kind for variant in kmers.somatic("n.fq", "t.fq").passing] == ["deletion"]


@pytest.mark.parametrize(
    ("normal_depths", "tumor_depths", "expected"),
    [
        ([33, 0], [1, 27], ([0, 0], [1, 1])),
        ([26, 7], [0, 38], ([0, 1], [1, 1])),
        ([30, 2], [5, 55], ([0, 0], [0, 1])),
        ([0, 0], [1, 7], ([], [0, 1])),
        ([15, 0, 15], [10, 10, 20], ([0, 2], [0, 1, 2])),
        ([30, 0, 2], [20, 20, 3], ([0, 0], [0, 1])),
    ],
)
def test_genotypes_ignore_alleles_with_few_reads(normal_depths, tumor_depths, expected):
    assert call_genotypes(normal_depths, tumor_depths, 1) == expected
