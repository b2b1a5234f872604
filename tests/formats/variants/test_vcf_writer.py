"""The VCF writer, against explicit text, a plain Python formatter and htslib."""

import dataclasses
import math

import numpy as np
import pysam
import pytest

from genokern import __version__
from genokern.formats.variants.vcf_columns import MISSING_INTEGER, VcfColumn, format_column, round_as_written
from genokern.formats.variants.vcf_header import FieldDeclaration, FieldType, VcfHeader, escape_contig_name
from genokern.formats.variants.vcf_writer import VcfRecords, format_records, write_vcf

HEADER = VcfHeader(
    contig_lengths={"chr1": 1000, "chr2": 2000},
    sample_names=["first", "second\tsample"],
    filters={"Low": 'Under "30"', "Deep": "Too deep"},
    info_fields=[
        FieldDeclaration("DB", 0, FieldType.FLAG, "Known"),
        FieldDeclaration("NOTE", 1, FieldType.STRING, "Text"),
        FieldDeclaration("Z", "A", FieldType.FLOAT, "Score", decimals=2),
    ],
    format_fields=[
        FieldDeclaration("GT", 1, FieldType.STRING, "Genotype"),
        FieldDeclaration("DP", 1, FieldType.INTEGER, "Depth"),
        FieldDeclaration("AF", "A", FieldType.FLOAT, "Fraction", significant_digits=3),
    ],
    quality_decimals=1,
)
RECORDS = VcfRecords(
    contig_indices=np.array([0, 1, 1]),
    positions=np.array([5, 10, 1999]),
    reference_alleles=VcfColumn.from_values(["A", "CT", "G"]),
    alternate_alleles=VcfColumn.from_lists([["C", "*"], ["CT[chr1:12["], []]),
    ids=VcfColumn.from_values(["rs1", None, "x"]),
    qualities=VcfColumn.from_values([999, 0.04, None]),
    filters=VcfColumn.from_lists([["PASS"], ["Low", "Deep"], []]),
    info_columns={
        "Z": VcfColumn.from_lists([[-1.5, None], [None], []]),
        "NOTE": VcfColumn.from_values([None, "a=b;c\n", None]),
        "DB": VcfColumn.from_values([True, False, False]),
    },
    format_columns={
        "GT": VcfColumn.from_lists([[0, 1], [0, 1, 2], [None, None], [1], [0, 0], [None]]),
        "DP": VcfColumn(np.array([7, 123456789, 0, MISSING_INTEGER, 1, MISSING_INTEGER], np.int32)),
        "AF": VcfColumn.from_lists([[0.3125, 0], [1, 1e-5], [None], [2 / 3], [], []]),
    },
)


def test_header_has_declarations_in_order_with_escaped_text():
    assert HEADER.to_bytes().decode().splitlines() == [
        "##fileformat=VCFv4.2",
        f"##source=genokern {__version__}",
        r'##FILTER=<ID=Low,Description="Under \"30\"">',
        '##FILTER=<ID=Deep,Description="Too deep">',
        '##INFO=<ID=DB,Number=0,Type=Flag,Description="Known">',
        '##INFO=<ID=NOTE,Number=1,Type=String,Description="Text">',
        '##INFO=<ID=Z,Number=A,Type=Float,Description="Score">',
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">',
        '##FORMAT=<ID=AF,Number=A,Type=Float,Description="Fraction">',
        "##contig=<ID=chr1,length=1000>",
        "##contig=<ID=chr2,length=2000>",
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tfirst\tsecond sample",
    ]
    reordered_lines = dataclasses.replace(HEADER, lists_contigs_first=True).to_bytes().splitlines()
    assert reordered_lines[2] == b"##contig=<ID=chr1,length=1000>"


def test_records_have_flags_lists_escapes_and_missing_values():
    assert format_records(HEADER, RECORDS).decode().split("\n") == [
        "chr1\t5\trs1\tA\tC,*\t999.0\tPASS\tDB;Z=-1.50,.\tGT:DP:AF\t0/1:7:0.312,0\t0/1/2:123456789:1,1e-05",
        "chr2\t10\t.\tCT\tCT[chr1:12[\t0.0\tLow;Deep\tNOTE=a%3Db%3Bc%0A\tGT:DP:AF\t./.:0:.\t1:.:0.667",
        "chr2\t1999\tx\tG\t.\t.\t.\t.\tGT:DP:AF\t0/0:1:.\t.:.:.",
        "",
    ]


def test_file_without_samples_has_eight_columns():
    header = VcfHeader({"chr1": 9})
    records = VcfRecords(np.array([0]), np.array([3]), VcfColumn.from_values("A"), VcfColumn.from_values("T"))
    assert header.to_bytes().endswith(b"\tFILTER\tINFO\n")
    assert format_records(header, records) == b"chr1\t3\t.\tA\tT\t.\t.\t.\n"


def test_htslib_queries_compressed_output_with_empty_batch(tmp_path):
    no_indices = np.empty(0, np.int64)
    no_records = VcfRecords(no_indices, no_indices, VcfColumn.from_values([]), VcfColumn.from_lists([]))
    write_vcf(tmp_path / "calls.vcf.gz", HEADER, [no_records, RECORDS])
    with pysam.VariantFile(tmp_path / "calls.vcf.gz") as file:
        (record,) = file.fetch("chr1")
    assert dict(record.info) == {"DB": True, "Z": (-1.5, None)}
    assert record.samples["second sample"]["GT"] == (0, 1, 2)


def test_random_lists_match_python_formatting_and_rounding():
    random = np.random.default_rng(1)
    value_counts = random.integers(5, size=500)
    values = random.normal(size=value_counts.sum()) * 10.0 ** random.integers(-4, 9, size=value_counts.sum())
    values[random.random(len(values)) < 0.1] = math.nan
    texts = ["." if math.isnan(value) else f"{value:.3f}" for value in values]
    rows = [",".join(row) for row in np.split(np.array(texts), np.cumsum(value_counts)[:-1])]
    assert format_column(VcfColumn(values, value_counts), decimals=3).tolist() == [row * (row != ".") for row in rows]
    np.testing.assert_array_equal(round_as_written(values, 3), [float(f"{value:.3f}") for value in values])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"info_columns": {"XX": VcfColumn.from_values([1, 2, 3])}}, "does not declare"),
        ({"qualities": VcfColumn.from_values([1])}, "must have 3 rows, got 1"),
        ({"filters": VcfColumn(np.zeros(2), np.array([1, 1, 1]))}, "add up to 2, got 3"),
    ],
)
def test_inconsistent_columns_are_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        format_records(HEADER, dataclasses.replace(RECORDS, **changes))


@pytest.mark.parametrize(("name", "expected"), [("a,b", "a%2Cb"), ("#1", "%231"), ("<x>", "%3Cx%3E")])
def test_unwritable_contig_name_is_rejected_unless_escaped(name, expected):
    with pytest.raises(ValueError, match="cannot represent"):
        VcfHeader({name: 1})
    assert VcfHeader({escape_contig_name(name): 1}).contig_names == [expected]
