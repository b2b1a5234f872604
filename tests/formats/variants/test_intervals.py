"""Each format of a file of regions is recognised, and parsed by its specification."""

import gzip
from pathlib import Path

import pytest

from genokern import InputError
from genokern.formats.variants.intervals import read_intervals
from genokern.input_summary import InputSummary

LENGTHS = {"chr1": 3000, "1": 3000, "2": 3000, "a;b": 3000, "a,b": 3000, "a|b": 3000, "track1": 3000, "HLA:01": 3000}
SAM_HEADER = "@HD\tVN:1.6\n@SQ\tSN:chr1\tLN:3000\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.interval_list", SAM_HEADER + "chr1\t100\t200\t+\ttarget one\n"),
        ("a.bed", SAM_HEADER + "chr1\t100\t200\t-\t.\n"),
        ("a.txt", "chr1\t100\t200\t+\ttarget\n"),
        ("a.interval_list", "chr1\t100\t200\n"),
        ("a.intervals", "chr1:100-200\n"),
        ("a.list", "# targets\r\nchr1:100-150\r\n\r\nchr1:151-199\r\nchr1:200\r\n"),
        ("a.txt", '"chr1:100-200"\n'),
        ("a.vcf", f"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\nchr1\t100\t12345\t{'A' * 101}\tA\n"),
        ("a.bed", "chr1\t99\t200\tname\t0\t+\n"),
        ("a.bed", "chr1\t99\t200\t+\tname\n"),
        ("a.bed", 'browser hide all\ntrack name="a, b"\n#note\nchr1 99 150\nchr1\t150\t200\tid "x"; y\n'),
        ("a.bed", "chr1\t99\t150\ta;b\nchr1\t150\t200\ta;b\t0\n"),
        ("a.bed", "My targets\n\nchrom\tstart\tend\nchr1\t99\t200\n"),
        ("a.bed", "chrom\tstart\tend\nchr1\t99\t200\tunnamed column\n"),
        ("a.txt", "#bin\tchrom\tchromStart\tchromEnd\n1\tchr1\t99\t200\n"),
        ("a.csv", "\ufeffChr;Start;End\r\nchr1;99;200\r\n;;\r\n"),
        ("a.csv", 'track name=a\n"chr1", 99, 200\n'),
        ("a.csv", "gene,end,start,contig\nTP53,200,99,chr1\n"),
        ("a.csv", '"seqnames","start","end","width","strand"\n"chr1",100,200,101,"*"\n'),
        ("a.tsv", "0\t1\t2\nchr1\t99\t200\n"),
        ("a.tsv", "\tchrom\tstart\tend\n0\tchr1\t99\t200\n"),
    ],
)
def test_formats_give_the_same_interval(name, text):
    Path(name).write_bytes(text.encode())
    Path(f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    assert read_intervals(name, LENGTHS) == read_intervals(f"{name}.gz", LENGTHS) == {"chr1": [(99, 200)]}


@pytest.mark.parametrize(
    "text",
    [
        '"","chrom","start","end"\n"1",2,99,200\n',
        '"","V1","V2","V3"\n"1",2,99,200\n',
        '"chrom" "start" "end"\n"7" 2 99 200\n',
        ",chrom,start,end\n1,2,99,200\n",
        "\tchrom\tstart\tend\n0\t2\t99\t200\n1\t2\t99\t200\n",
    ],
)
def test_row_names_are_not_contigs(text):
    Path("a.txt").write_text(text)
    assert read_intervals("a.txt", LENGTHS) == {"2": [(99, 200)]}


@pytest.mark.parametrize("contig", ["a;b", "a,b", "a|b", "track1", "HLA:01"])
@pytest.mark.parametrize("template", ["{}\t0\t3000\n", "{} 0 3000\n", "{}\n", "{}:1-3,000\n", "{}:1+\n"])
def test_contig_name_may_contain_punctuation(contig, template):
    Path("a.txt").write_text(template.format(contig))
    assert read_intervals("a.txt", LENGTHS) == {contig: [(0, 3000)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t5\t9\nchr1\t1,000\t2,000\n", "line 2"),
        ("chr1\t1,000\t2,000\nchr1\t5\t9\n", "line 1"),
        ("chr1\t5\t9\nchr1\t5\n", "line 2"),
        ("chr1\t9\t5\n", "line 1"),
        ("chr1\t5\t1.23E+08\n", "line 1"),
        ("chr1\t5\t1.000\n", "line 1"),
        ("chrom,start,end\nchr1,5,9\nTotal,5,9\n", "line 3: the reads have no contig Total"),
        ("chr2\t5\t9\n", "line 1: the reads have no contig chr2; they have 2"),
        ("chr2:5-9\n", "line 1: the reads have no contig chr2; they have 2"),
        ("chr1\t5\t9\ntotal\t\t4\n", "line 2"),
        ("chr1\tsource\texon\t5\t9\n", "line 1"),
        ("chr1:5-9\nchr1:9-5\n", "line 2"),
        ("chr1:5-9\nTP53\n", "line 2"),
        ("chr1\t100\t100\n", "zero length: 1"),
        ("chr1\t5000\t5100\n", "beyond the end of the contig: 1"),
        ("chrom start end\n1 2 99 200\n", "either of two columns"),
        (SAM_HEADER + "chr1\t0\t9\t+\t.\n", "line 3"),
        (SAM_HEADER.replace("3000", "4000") + "chr1\t5\t9\t+\t.\n", "same assembly"),
        (SAM_HEADER, "lists no regions"),
        ("", "lists no regions"),
    ],
)
def test_invalid_or_ambiguous_file_is_an_error(text, message):
    Path("a.txt").write_text(text)
    with pytest.raises(InputError, match=message) as error:
        read_intervals("a.txt", LENGTHS)
    assert "a.txt" in str(error.value)


def test_positions_may_be_in_the_notations_of_r_and_pandas():
    Path("a.bed").write_text("chr1\t1e+05\t1.5e+07\nchr1\t5.0\t9.0\n")
    assert read_intervals("a.bed", {"chr1": 10**8}) == {"chr1": [(5, 9), (100_000, 15_000_000)]}


def test_summary_has_the_format_and_the_empty_regions():
    Path("a.bed").write_text("chr1\t5\t9\nchr1\t20\t20\nchr1\t3000\t3001\n")
    summary = InputSummary()
    assert read_intervals("a.bed", LENGTHS, summary) == {"chr1": [(5, 9)]}
    assert summary.inferred == {"regions of a.bed": "BED (0-based, end excluded)"}
    assert summary.filtered == {"regions": {"zero length": 1, "beyond the end of the contig": 1}}
