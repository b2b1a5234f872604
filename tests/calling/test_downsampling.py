"""Deep sites are downsampled without bias, and shallow sites not at all."""

import numpy as np
import pytest

from genokern import InputError, calling
from genokern.calling import read_collection
from genokern.calling.downsampling import DEPTH_CAP
from tests.calling.helpers import GENOME, add_snp, call_genotypes, tile_reads, write_reads

SNP_HAPLOTYPE = add_snp(1500)


@pytest.mark.parametrize(("start", "length"), [(1410, 30), (1345, 150), (1505, 250)])
@pytest.mark.parametrize("allele_depth", [4, 20])
def test_amplicon_removes_no_read_from_a_shallow_site(start, length, allele_depth):
    random = np.random.default_rng(1)
    amplicon = GENOME[start : start + length]
    reads = [(start, add_snp(int(offset), amplicon)) for offset in random.integers(length, size=1000)]
    reads += [(start, amplicon)] * 4000
    reads += [(1450, haplotype[1450:1550]) for haplotype in (GENOME, SNP_HAPLOTYPE)] * allele_depth
    assert call_genotypes(*write_reads(reads)) == [(1501, "0/1", f"{allele_depth},{allele_depth}")]


def test_site_at_the_cap_uses_every_read():
    reads = [(1450, haplotype[1450:1550]) for haplotype in (GENOME, SNP_HAPLOTYPE)] * (DEPTH_CAP // 2)
    assert call_genotypes(*write_reads(reads)) == [(1501, "0/1", "250,250")]


@pytest.mark.parametrize("fields", [{}, {"query_name": "*"}])
def test_deep_site_is_downsampled_without_bias(fields):
    reads = [(1450, haplotype[1450:1550], fields) for haplotype in (GENOME, SNP_HAPLOTYPE) for _ in range(5000)]
    calls = calling.call(*write_reads(reads))
    (call,) = calls.to_frame().itertuples()
    assert call.GT == "0/1"
    assert list(map(int, call.AD.split(","))) == pytest.approx([DEPTH_CAP / 2] * 2, rel=0.25)
    assert calls.input_summary.filtered == {"reads": {"downsampled to depth 500": 10_000 - call.DP}}


def test_rare_reads_that_extend_past_an_amplicon_are_not_enriched():
    deletion_read = (1450, GENOME[1450:1500] + GENOME[1503:1553], {"cigarstring": "50M3D50M"})
    assert call_genotypes(*write_reads([(1450, GENOME[1450:1550])] * 20_000 + [deletion_read] * 300)) == []


def test_short_reads_at_the_cap_fit_a_region():
    haplotype = GENOME
    positions = range(1300, 1600, 50)
    for position in positions:
        haplotype = add_snp(position, haplotype)
    reads = [(start, haplotype[start : start + 25]) for start in range(1100, 1800) for _ in range(18)]
    assert [call[:2] for call in call_genotypes(*write_reads(reads))] == [
        (position + 1, "1/1") for position in positions
    ]


def test_result_is_independent_of_the_buffer_size(monkeypatch):
    genome = GENOME * 10
    haplotype = add_snp(1500, add_snp(20_000, genome))
    reads = tile_reads(haplotype, range(0, 29_900, 4)) + tile_reads(genome, [1450] * 9000)
    paths = write_reads(reads, genome=genome)
    expected = calling.call(*paths)
    monkeypatch.setattr(read_collection, "_MAX_ROW_COUNT", 6000)
    assert calling.call(*paths) == expected
    assert 20_001 in expected.to_frame().POS.tolist()
    monkeypatch.setattr(read_collection, "_MAX_ROW_COUNT", 1500)
    with pytest.raises(InputError, match="exceed the buffers"):
        calling.call(*paths)
