"""A job stays within `--memory` for deep reads and many threads, or is rejected before the work starts."""

from pathlib import Path

import pysam
import pytest

from genokern import InputError, calling
from genokern.formats.alignments.bam_fetch_client import BamFetcher
from tests.calling.helpers import GENOME, add_snp, tile_reads, write_reads


def test_deep_amplicon_on_many_threads_stays_within_the_limit(peak_memory):
    write_reads(tile_reads(add_snp(1500), [1450] * 50_000))
    arguments = ["call", "r.bam", "-R", "r.fa", "-o", "calls.vcf", "--threads", "64", "--memory", "600M"]
    # The first run compiles the kernels.
    peak_memory(*arguments)
    assert peak_memory(*arguments) < 600 * 2**20
    assert [record.pos for record in pysam.VariantFile("calls.vcf")] == [1501]


def test_chunks_of_large_records_are_bounded(monkeypatch):
    paths = write_reads(tile_reads(GENOME, range(1000), tags=[("XX", "A" * 30_000)]))
    chunk_sizes = []
    fetch_region = BamFetcher.fetch_region

    def fetch_and_measure(fetcher, contig, start, stop, consume_chunk):
        def measure_chunk(data):
            chunk_sizes.append(len(data))
            consume_chunk(data)

        return fetch_region(fetcher, contig, start, stop, measure_chunk)

    monkeypatch.setattr(BamFetcher, "fetch_region", fetch_and_measure)
    calling.call(*paths)
    assert sum(chunk_sizes) > 30_000_000
    assert max(chunk_sizes) < 12_000_000


def test_too_many_contigs_are_rejected():
    paths = write_reads(tile_reads(GENOME))
    with Path("r.fa").open("a") as file:
        file.writelines(f">scaffold{index}\nA\n" for index in range(20_000))
    with pytest.raises(InputError, match="20,001 contigs needs at least"):
        calling.stream(*paths, memory="590M")


def test_too_many_regions_are_rejected():
    Path("a.bed").write_text("chr1\t5\t9\n" * 100_000)
    with pytest.raises(InputError, match=r"regions of a\.bed needs at least"):
        calling.stream(*write_reads(tile_reads(GENOME)), regions="a.bed", memory="590M")
