"""Each filtered read is counted once, by reason, and results survive pickling."""

import copy
import pickle
from pathlib import Path

import pysam
import pytest

from genokern import InputError, calling
from genokern.calling import api
from genokern.cli import run_command
from tests.calling.helpers import GENOME, add_snp, format_vcf, get_error_line, tile_reads, write_reads

FIELDS_BY_REASON = {
    "not in the sample's read groups": {"tags": [("RG", "two")], "flag": 0x400},
    "unmapped": {"flag": 0x4},
    "secondary": {"flag": 0x500},
    "failed QC": {"flag": 0x200},
    "duplicate": {"flag": 0x400, "mapping_quality": 0, "cigarstring": "50M900N50M"},
    "mapping quality under 20": {"mapping_quality": 19},
    "mate on another contig": {"flag": 0x1, "next_reference_id": 3, "next_reference_start": 5},
    "no sequence": {"query_sequence": None, "query_qualities": None},
    "invalid CIGAR": {"cigarstring": "40M20S40M"},
    "under 10 bases": {"query_sequence": "ACGT", "query_qualities": [30] * 4, "cigarstring": "4M"},
    "all base qualities under 10": {"query_qualities": [9] * 100},
}


def write_filtered_reads():
    reads = tile_reads(add_snp(1500))
    for fields in FIELDS_BY_REASON.values():
        reads += tile_reads(GENOME, range(0, 1900, 190), **fields)
    return write_reads(reads, samples=("one", "two"))


@pytest.mark.parametrize("max_window_extent", [97, 2**17])
def test_filtered_read_is_counted_once(max_window_extent, monkeypatch):
    monkeypatch.setattr(api, "_MAX_WINDOW_EXTENT", max_window_extent)
    paths = write_filtered_reads()
    expected = {"reads": dict.fromkeys(FIELDS_BY_REASON, 10)}
    assert calling.call(*paths, sample="one", threads=2).input_summary.filtered == expected
    regions = [f"chr1:{start + 1}-{start + 1}" for start in range(0, 3000, 10)]
    assert calling.call(*paths, sample="one", regions=regions).input_summary.filtered == expected


def test_counts_survive_a_checkpoint():
    paths = write_filtered_reads()
    expected = calling.call(*paths, sample="one")
    for _ in range(2):
        assert calling.call(*paths, sample="one", checkpoint="checkpoint") == expected


def test_command_reports_the_counts(capfd):
    write_reads(tile_reads(GENOME) + tile_reads(GENOME, flag=0x400))
    assert run_command(["call", "r.bam", "-R", "r.fa", "-o", "calls.vcf"]) == 0
    assert "Filtered out 20 reads (duplicate: 20)" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["all.bam", "all.cram"])
def test_reads_without_a_position_are_counted(name):
    write_reads(tile_reads(GENOME))
    unmapped_lines = "".join(f"u{index}\t4\t*\t0\t0\t*\t*\t0\t0\tACGT\tIIII\n" for index in range(7))
    Path("all.sam").write_text(pysam.view("-h", "r.bam") + unmapped_lines)
    pysam.sort("--reference", "r.fa", "-o", name, "all.sam")
    pysam.index(name)
    assert calling.call(name, "r.fa").input_summary.filtered == {"reads": {"unmapped": 7}}


def test_paired_read_whose_mate_is_unknown_is_used():
    assert len(calling.call(*write_reads(tile_reads(add_snp(1500), flag=0x41)))) == 1


def test_region_that_cannot_be_assembled_is_counted():
    genome = GENOME[:1000] + "CA" * 500 + GENOME[2000:]
    calls = calling.call(*write_reads(tile_reads(add_snp(1500, genome)), genome=genome))
    assert calls.input_summary.filtered == {"active regions": {"repeats prevent assembly": 1}}


@pytest.mark.parametrize("arguments", [[], ["-L", "chr1:1400-1410"]])
def test_filtering_every_read_is_an_error(arguments, capfd):
    write_reads(tile_reads(GENOME, range(1400, 1420), mapping_quality=0) + tile_reads(GENOME, flag=0x400))
    line = get_error_line(capfd, "r.bam", "-R", "r.fa", *arguments)
    assert "every read of" in line
    assert "r.bam (duplicate: 20, mapping quality under 20: 20)" in line
    assert not Path("calls.vcf").exists()


def test_region_without_usable_reads_is_not_an_error():
    paths = write_reads(tile_reads(GENOME, range(10), mapping_quality=0) + tile_reads(GENOME))
    assert calling.call(*paths, regions="chr1:1-200").input_summary.filtered == {
        "reads": {"mapping quality under 20": 10}
    }
    assert len(calling.call(*paths, regions="chr1:2500-2600")) == 0


def test_file_without_reads_has_no_calls():
    assert len(calling.call(*write_reads([]))) == 0


def test_stream_has_the_summary_once_exhausted():
    stream = calling.stream(*write_filtered_reads(), sample="one")
    (chunk,) = stream
    assert stream.input_summary.filtered == chunk.input_summary.filtered
    assert stream.input_summary.filtered["reads"]["duplicate"] == 10


@pytest.mark.parametrize("copy_value", [lambda value: pickle.loads(pickle.dumps(value)), copy.deepcopy])
def test_calls_survive_copying_and_a_stream_does_not(copy_value):
    paths = write_filtered_reads()
    calls = calling.call(*paths, sample="one")
    actual = copy_value(calls)
    assert actual == calls
    assert actual.to_frame().equals(calls.to_frame())
    assert len(pickle.dumps(calls)) < len(format_vcf(calls)) + 2000
    with pytest.raises(TypeError, match="single-pass"):
        copy_value(calling.stream(*paths, sample="one"))


def test_sample_without_reads_is_an_error():
    with pytest.raises(InputError, match="not in the sample's read groups: 20"):
        calling.call(*write_reads(tile_reads(GENOME), samples=("one", "two")), sample="two")
