import gzip
import textwrap
from pathlib import Path

import pytest

from genokern import InputError, kmers
from genokern.io import input_streams
from tests.helpers import create_pipe, format_fastq, generate_bases, sample_reads
from tests.kmers.helpers import assert_counts_equal, compress_bgzf, format_sam_record
from tests.reference import kmers as model

READS = sample_reads(generate_bases(1000), 40, 90)
FASTQ = format_fastq(READS)
FASTA = "".join(f">read c.76A>T\n{textwrap.fill(read, 60)}\n" for read in READS)
EOF_BLOCK_BYTES = 28


@pytest.mark.usefixtures("_block_size")
@pytest.mark.parametrize(("thread_count", "is_piped"), [(1, False), (3, False), (3, True)])
def test_bgzf_fastq_needs_no_eof_block(thread_count, is_piped):
    data = compress_bgzf(FASTQ.encode())[:-EOF_BLOCK_BYTES]
    Path("reads").write_bytes(data)
    path = create_pipe(data) if is_piped else "reads"
    counts = kmers.count(path, min_count=1, threads=thread_count)
    assert_counts_equal(counts, model.count_kmers(READS, 31))
    assert counts.input_summary.inferred == {"BGZF FASTQ without an EOF block": path}


@pytest.mark.parametrize(
    "text", [FASTQ[:-20], FASTA, "".join(map(format_sam_record, READS))], ids=["inside a record", "fasta", "sam"]
)
def test_other_bgzf_text_without_eof_block_is_truncated(text):
    Path("reads").write_bytes(compress_bgzf(text.encode())[:-EOF_BLOCK_BYTES])
    with pytest.raises(InputError, match=r"reads.*truncated"):
        kmers.count("reads")


def test_line_streams_need_the_eof_block():
    Path("table").write_bytes(compress_bgzf(FASTQ.encode())[:-EOF_BLOCK_BYTES])
    with pytest.raises(InputError, match="table is truncated"):
        list(input_streams.read_line_blocks("table", 1))


@pytest.mark.usefixtures("_block_size")
@pytest.mark.parametrize(
    "text",
    [
        FASTA.replace("\n", "\r") + "\n",
        FASTQ.replace("\n", "\r") + "\r\n",
        FASTA.replace("\n", "\r\r\n"),
        FASTA[: len(FASTA) // 2] + FASTA[len(FASTA) // 2 :].replace("\n", "\r"),
        FASTA.replace(">read", "# CATTAGCAT\n>read"),
        FASTA.replace("\nA", "\n# CATTAGCAT\nA"),
    ],
    ids=["cr fasta", "cr fastq", "crcrlf", "lf then cr", "repeated titles", "comments"],
)
def test_mixed_line_endings_and_titles_do_not_change_counts(device, text):
    Path("reads").write_bytes(text.encode())
    assert_counts_equal(kmers.count("reads", k=7, min_count=1, device=device), model.count_kmers(READS, 7))


@pytest.mark.parametrize(
    "text",
    [FASTA.rstrip() + FASTA, FASTA + FASTQ, FASTA + "\ufeff" + FASTA, FASTA + "  " + FASTA],
    ids=["no final newline", "fastq", "bom", "indented"],
)
def test_name_or_qualities_inside_a_fasta_sequence_are_rejected(device, text):
    Path("reads").write_bytes(text.encode())
    with pytest.raises(InputError, match=r"reads, line 118 .*contains > or @"):
        kmers.count("reads", device=device)


@pytest.mark.usefixtures("_block_size")
@pytest.mark.parametrize("text", [FASTA, FASTA.lower(), FASTQ], ids=["fasta", "lower case", "fastq"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_rna_is_counted_as_dna(device, text, compress):
    Path("rna").write_bytes(compress(text.replace("T", "U").replace("t", "u").encode()))
    counts = kmers.count("rna", min_count=1, device=device)
    assert_counts_equal(counts, model.count_kmers(READS, 31))
    assert counts.input_summary.inferred == {"U as T in RNA": "rna"}


def test_sequences_may_be_rna_or_a_mapping():
    expected = model.count_kmers(READS, 31)
    assert_counts_equal(kmers.count(sequences=[read.replace("T", "U") for read in READS], min_count=1), expected)
    assert_counts_equal(kmers.count(sequences=dict(enumerate(READS)), min_count=1), expected)
    assert_counts_equal(
        kmers.count(sequences=[marker + read for marker, read in zip(";#@>" * 10, READS, strict=True)]), expected, 2
    )


def test_fasta_text_is_not_a_sequence():
    with pytest.raises(InputError, match="is FASTA or FASTQ text"):
        kmers.count(sequences=FASTA)


@pytest.mark.parametrize("sequence", ["TGAGGTAGTAGGTTGTATAGTT", "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ" * 3])
def test_reads_without_any_kmer_are_rejected(sequence):
    Path("reads").write_text(f">name\n{sequence}\n")
    with pytest.raises(InputError, match="none of the 1 reads of reads has 31 consecutive bases"):
        kmers.count("reads")


@pytest.mark.usefixtures("_block_size")
def test_file_that_the_quality_filter_empties_is_rejected():
    low_quality_text = format_fastq([*READS, ""], ["#" * len(read) for read in [*READS, ""]])
    Path("passing").write_text(low_quality_text + format_fastq(READS[:1]))
    Path("failing").write_text(low_quality_text)
    assert kmers.count("passing", min_quality=20).input_summary.filtered == {"reads": {"low quality": 40}}
    with pytest.raises(InputError, match=r"all reads of failing were filtered out \(low quality: 40\)"):
        kmers.count(["passing", "failing"], min_quality=20)
