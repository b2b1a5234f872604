"""The frame, the VCF, the stream and the plot are views of the same arrays."""

import math
from pathlib import Path

import numpy as np
import pysam
import pytest

from genokern import calling
from genokern.calling import api, results
from tests.calling.helpers import GENOME, add_snp, format_vcf, tile_reads, write_reads

ANNOTATION_NAMES = ["FS", "MQ", "QD", "SOR", "BaseQRankSum", "MQRankSum", "ReadPosRankSum"]
COLUMN_NAMES = ["CHROM", "POS", "REF", "ALT", "QUAL", "GT", "AD", "DP", "GQ", "PL", *ANNOTATION_NAMES]
HAPLOID_REGION = "chr1:40000-90000"


@pytest.fixture(scope="module")
def calls(simulated_paths):
    return calling.call(*simulated_paths, haploid=HAPLOID_REGION)


def test_frame_has_the_values_of_the_vcf(calls):
    lines = [line for line in format_vcf(calls).decode().splitlines() if not line.startswith("#")]
    frame = calls.to_frame()
    assert frame.columns.tolist() == COLUMN_NAMES
    assert set(frame.GT) >= {"0/1", "1/1", "1"}
    for line, row in zip(lines, frame.itertuples(index=False), strict=True):
        contig, position, _, reference, alternates, quality, _, info, _, sample = line.split("\t")
        genotype, allele_depths, depth, genotype_quality, likelihoods = sample.split(":")
        info_values = dict(field.split("=") for field in info.split(";"))
        assert row[:5] == (contig, int(position), reference, alternates, float(quality))
        assert row[5:10] == (genotype, allele_depths, int(depth), int(genotype_quality), likelihoods)
        np.testing.assert_array_equal(row[10:], [float(info_values.get(name, math.nan)) for name in ANNOTATION_NAMES])


def test_allele_counts_and_depths_agree_with_the_genotype(calls):
    calls.write("calls.vcf")
    records = list(pysam.VariantFile("calls.vcf"))
    assert len(records) == len(calls)
    for record in records:
        sample = record.samples[0]
        copy_counts = tuple(sample["GT"].count(allele) for allele in range(1, len(record.alleles)))
        assert record.info["AC"] == copy_counts
        assert record.info["AN"] == len(sample["GT"])
        assert record.info["AF"] == tuple(count / len(sample["GT"]) for count in copy_counts)
        assert record.info["DP"] >= sample["DP"] == sum(sample["AD"])


def test_vcf_is_independent_of_the_write_batch_size(calls, simulated_paths, monkeypatch):
    expected = format_vcf(calls)
    monkeypatch.setattr(results, "_WRITE_BATCH_SIZE", 7)
    monkeypatch.setattr(api, "_MAX_WINDOW_EXTENT", 3000)
    assert format_vcf(calls) == expected
    assert format_vcf(calling.stream(*simulated_paths, haploid=HAPLOID_REGION)) == expected


def test_records_name_their_contig():
    paths = "r.bam", "r.fa"
    header = {"SQ": [{"SN": name, "LN": len(GENOME)} for name in ("absent", "a", "b")]}
    Path(paths[1]).write_text(f">b\n{GENOME}\n>a\n{GENOME}\n")
    with pysam.AlignmentFile(paths[0], "wb", header=header) as file:
        for contig in "ab":
            for start, bases, _ in tile_reads(add_snp(1500)):
                line = f"r{start}\t0\t{contig}\t{start + 1}\t60\t100M\t*\t0\t0\t{bases}\t*"
                file.write(pysam.AlignedSegment.fromstring(line, file.header))
    pysam.index(paths[0])
    assert calling.call(*paths).to_frame().CHROM.tolist() == ["a", "b"]
    assert calling.call(*paths, regions="b").to_frame().CHROM.tolist() == ["b"]


def test_plot_has_the_depth_and_allele_fraction_of_every_call(calls):
    frame = calls.to_frame()
    fractions = 1 - np.array([int(depths.split(",")[0]) for depths in frame.AD]) / frame.DP
    is_snp = np.array([max(map(len, f"{row.REF},{row.ALT}".split(","))) == 1 for row in frame.itertuples()])
    snp_points, indel_points = (collection.get_offsets() for collection in calls.plot().axes[0].collections)
    expected = np.column_stack([frame.DP, fractions])
    np.testing.assert_allclose(snp_points, expected[is_snp])
    np.testing.assert_allclose(indel_points, expected[~is_snp])


def test_result_without_calls_has_the_same_columns_and_an_empty_plot(calls):
    no_calls = calling.call(*write_reads(tile_reads(GENOME)))
    assert no_calls.to_frame().dtypes.equals(calls.to_frame().dtypes)
    assert format_vcf(no_calls).endswith(b"\tFORMAT\tone\n")
    assert [len(collection.get_offsets()) for collection in no_calls.plot().axes[0].collections] == [0, 0]
