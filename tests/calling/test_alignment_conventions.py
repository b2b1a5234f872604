"""Alignments as other aligners, trimmers and sequencers write them."""

import itertools
from pathlib import Path

import numpy as np
import pysam
import pytest

from genokern import InputError, calling
from genokern.formats.reads.fasta import write_fasta
from tests.calling.helpers import CONTIG_ID, GENOME, add_snp, call_genotypes, call_record_lines, tile_reads, write_reads
from tests.helpers import generate_bases

SNP_HAPLOTYPE = add_snp(1500)
HOMOZYGOUS_CALLS = [(1501, "1/1", "0,20")]


def create_spliced_read(haplotype, exons, **fields):
    """Return a read of the `exons` of `haplotype`, which are pairs of a start and a stop."""
    cigar = f"{exons[0][1] - exons[0][0]}M"
    for (_, previous_stop), (start, stop) in itertools.pairwise(exons):
        cigar += f"{start - previous_stop}N{stop - start}M"
    return exons[0][0], "".join(haplotype[start:stop] for start, stop in exons), {"cigarstring": cigar, **fields}


def test_equals_sign_is_the_reference_base():
    reads = []
    for start, bases, _ in tile_reads(GENOME) + tile_reads(SNP_HAPLOTYPE):
        encoded = "".join("=" if base == GENOME[start + offset] else base for offset, base in enumerate(bases))
        reads.append((start, encoded))
    expected = call_record_lines(*write_reads(tile_reads(GENOME) + tile_reads(SNP_HAPLOTYPE)))
    assert b"0/1:20,20" in expected[0]
    assert call_record_lines(*write_reads(reads)) == expected


@pytest.mark.parametrize("template", ["{left}=1X{right}=", "7H{left}M2P1M0D{right}M3H", "{left}M0N1M{right}M"])
def test_equivalent_cigars_give_equal_records(template):
    expected = call_record_lines(*write_reads(tile_reads(SNP_HAPLOTYPE)))
    reads = [
        (start, bases, {"cigarstring": template.format(left=1500 - start, right=start - 1401)})
        for start, bases, _ in tile_reads(SNP_HAPLOTYPE)
    ]
    assert b"1/1:0,20" in expected[0]
    assert call_record_lines(*write_reads(reads)) == expected


def test_mapping_quality_255_is_a_unique_alignment():
    calls = calling.call(*write_reads(tile_reads(SNP_HAPLOTYPE, mapping_quality=255)))
    assert calls.to_frame()[["POS", "GT", "MQ"]].to_numpy().tolist() == [[1501, "1/1", 60]]
    assert calls.input_summary.inferred == {"mapping quality": "60 for 20 reads with 255"}


def test_missing_base_qualities_are_reported():
    paths = write_reads(tile_reads(SNP_HAPLOTYPE, query_qualities=None))
    assert call_genotypes(*paths) == HOMOZYGOUS_CALLS
    assert calling.call(*paths).input_summary.inferred == {"base quality": "30 for 20 reads without QUAL"}


@pytest.mark.parametrize(
    "exons",
    [[(1450, 1520), (2020, 2050)], [(100, 130), (1470, 1540)], [(10, 30), (1480, 1520), (2900, 2940)]],
)
def test_spliced_reads_count_in_every_exon(exons):
    paths = write_reads(tile_reads(SNP_HAPLOTYPE) + [create_spliced_read(GENOME, exons)] * 30)
    assert call_genotypes(*paths) == [(1501, "0/1", "30,20")]
    assert call_genotypes(*paths, regions="chr1:1501") == [(1501, "0/1", "30,20")]


def test_intron_longer_than_a_window_connects_its_exons():
    genome = generate_bases(300_000)
    haplotype = add_snp(1020, add_snp(290_030, genome))
    paths = write_reads([create_spliced_read(haplotype, [(1000, 1050), (290_000, 290_050)])] * 20, genome=genome)
    assert call_genotypes(*paths) == [(1021, "1/1", "0,20"), (290_031, "1/1", "0,20")]


def test_overlapping_spliced_mates_count_once():
    def create_pairs(first_exons, second_exons):
        for index in range(5):
            for flag, exons, mate_exons in ((99, first_exons, second_exons), (147, second_exons, first_exons)):
                fields = {"query_name": f"p{index}", "flag": flag, "next_reference_id": CONTIG_ID}
                yield create_spliced_read(SNP_HAPLOTYPE, exons, next_reference_start=mate_exons[0][0], **fields)

    spliced = create_pairs([(500, 540), (1470, 1530)], [(520, 540), (1470, 1550)])
    unspliced = create_pairs([(1470, 1530)], [(1470, 1550)])
    actual, expected = (calling.call(*write_reads(reads)).to_frame().PL.tolist() for reads in (spliced, unspliced))
    assert actual == expected
    assert int(actual[0].split(",")[0]) < 260


@pytest.mark.parametrize("cigar", ["80M20S", "85M"])
def test_reads_that_miss_a_junction_give_no_variant(cigar):
    transcript = GENOME[1420:1500] + GENOME[1580:1600]
    unspliced = (1420, transcript[: 100 if "S" in cigar else 85], {"cigarstring": cigar})
    reads = [create_spliced_read(GENOME, [(1450, 1500), (1580, 1630)])] * 20 + [unspliced] * 5
    assert call_genotypes(*write_reads(reads)) == []


def test_snp_beside_a_deletion_over_the_span_limit_is_called():
    reads = [(1450, SNP_HAPLOTYPE[1450:1530] + SNP_HAPLOTYPE[2730:2780], {"cigarstring": "80M1200D50M"})] * 20
    assert call_genotypes(*write_reads(reads)) == HOMOZYGOUS_CALLS


def test_reads_that_overhang_the_contig_are_used():
    reads = [(2920, add_snp(2960)[2920:] + GENOME[:20])] * 20
    assert call_genotypes(*write_reads(reads)) == [(2961, "1/1", "0,20")]


def test_long_reads_that_could_change_a_genotype_are_an_error():
    paths = write_reads(tile_reads(GENOME, range(10, 50, 2)) + [(800, SNP_HAPLOTYPE[800:2000])] * 20)
    with pytest.raises(InputError, match="exceed the read length limit of 1,000 bases"):
        calling.call(*paths)
    assert call_genotypes(*paths, regions="chr1:1-500") == []


def test_single_long_read_is_counted():
    paths = write_reads([*tile_reads(SNP_HAPLOTYPE), (800, SNP_HAPLOTYPE[800:2000])])
    assert call_genotypes(*paths) == HOMOZYGOUS_CALLS
    assert calling.call(*paths).input_summary.filtered == {"reads": {"over the read length limit of 1,000 bases": 1}}


@pytest.mark.parametrize("ploidy", [1, 2])
@pytest.mark.parametrize(
    ("start", "bases", "cigar"),
    [
        (1515, GENOME[1490:1590], "25S75M"),
        (1415, GENOME[1415:1515], "75M25S"),
        (1515, add_snp(1513)[1490:1590], "10H25S75M"),
        (1515, "ACCTTGGAACCA" + GENOME[1490:1590], "37S75M"),
        (1503, GENOME[1498:1590], "5S87M"),
    ],
    ids=["left", "right", "mismatch", "adapter", "short"],
)
def test_soft_clipped_primers_are_not_evidence(start, bases, cigar, ploidy):
    paths = write_reads(tile_reads(SNP_HAPLOTYPE) + [(start, bases, {"cigarstring": cigar})] * 30)
    assert call_genotypes(*paths, ploidy=ploidy) == [(1501, "1/1" if ploidy == 2 else "1", "0,20")]


def test_soft_and_hard_ampliconclip_give_equal_records():
    write_reads([(1400, SNP_HAPLOTYPE[1400:1550])] * 20 + [(1490, GENOME[1490:1515] + SNP_HAPLOTYPE[1515:1640])] * 30)
    Path("primers.bed").write_text("chr1\t1400\t1425\nchr1\t1490\t1515\n")
    records = []
    for mode in ("--soft-clip", "--hard-clip"):
        pysam.ampliconclip(mode, "-b", "primers.bed", "-o", "clipped.bam", "r.bam")
        pysam.index("clipped.bam")
        records.append(call_record_lines("clipped.bam", "r.fa"))
    assert records[0] == records[1]
    assert b"1/1:0,20" in records[0][0]


@pytest.mark.parametrize("levels", [[17], [10], [12], [12, 37], [2, 12, 23, 37], [14, 21, 27], range(10, 25)])
@pytest.mark.parametrize(
    ("haplotypes", "genotype"), [([SNP_HAPLOTYPE] * 2, "1/1"), ([GENOME, SNP_HAPLOTYPE], "0/1")], ids="AB"
)
def test_low_and_binned_base_qualities_give_the_genotype(levels, haplotypes, genotype):
    random = np.random.default_rng(1)
    reads = []
    for index, start in enumerate(range(1420, 1480)):
        qualities = random.choice(list(levels), 100)
        bases = haplotypes[index % 2][start : start + 100]
        # Up to 2% of the bases are errors, which pruning can still separate from a variant.
        for offset in np.flatnonzero(random.random(100) < np.minimum(10 ** (-qualities / 10), 0.02)):
            bases = add_snp(offset, bases)
        reads.append((start, bases, {"query_qualities": qualities.tolist()}))
    assert [call[:2] for call in call_genotypes(*write_reads(reads))] == [(1501, genotype)]


@pytest.mark.parametrize("ambiguous_position", [1499, 1504, 1520])
def test_ambiguous_reference_base_in_a_deletion_is_written_as_n(ambiguous_position):
    genome = GENOME[:1498] + "AC" + "GGTATTAGCT" + "A" + GENOME[1511:]
    reads = [
        (start, genome[start:1500] + genome[1510 : start + 110], {"cigarstring": f"{1500 - start}M10D{start - 1400}M"})
        for start in range(1430, 1470, 2)
    ]
    paths = write_reads(reads, genome=genome[:ambiguous_position] + "Y" + genome[ambiguous_position + 1 :])
    calls = calling.call(*paths)
    expected = (genome[:ambiguous_position] + "N" + genome[ambiguous_position + 1 :])[1499:1510]
    assert calls.to_frame()[["POS", "REF", "ALT", "GT"]].to_numpy().tolist() == [[1500, expected, expected[0], "1/1"]]
    assert calls.input_summary.filtered.get("positions", {}) == {"ambiguous reference base": 1}


def test_snp_is_called_beside_a_run_of_n_at_which_reads_are_clipped():
    reads = [
        (start, bases, {"cigarstring": f"{1510 - start}M{start - 1410}S"})
        for start, bases, _ in tile_reads(SNP_HAPLOTYPE)
    ]
    assert call_genotypes(*write_reads(reads, genome=GENOME[:1510] + "N" * 500 + GENOME[2010:])) == HOMOZYGOUS_CALLS


@pytest.mark.parametrize(
    "reference",
    [GENOME.lower(), GENOME[:1503] + "r" + GENOME[1504:], GENOME[:1510] + "N" * 500 + GENOME[2010:]],
    ids=["lower case", "IUPAC", "run of N"],
)
def test_snp_is_called_in_a_masked_reference(reference):
    paths = write_reads(tile_reads(SNP_HAPLOTYPE))
    write_fasta("r.fa", {"chr1": reference})
    assert call_genotypes(*paths) == HOMOZYGOUS_CALLS
