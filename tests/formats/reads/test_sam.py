import bz2
import gzip
import os
from pathlib import Path

import pysam
import pytest

from genokern import InputError, kmers
from genokern.cli import run_command
from tests.helpers import create_pipe, format_fastq, generate_bases, list_messages, sample_reads
from tests.kmers.helpers import assert_counts_equal, compress_bgzf, format_sam_record
from tests.reference import kmers as model

GENOME = generate_bases(2000)
READS = sample_reads(GENOME, 4, 60)
UNMAPPED_RECORDS = "".join(format_sam_record(read, qualities="I" * len(read)) for read in READS)
HEADER = f"@HD\tVN:1.6\n@SQ\tSN:other\tLN:50\n@SQ\tSN:chr\tLN:{len(GENOME)}\n"
WRITE_MODES = {"sam": "w", "bam": "wb", "cram": "wc"}


def count_strands(path, **options):
    return kmers.count(path, k=21, canonical=False, min_count=1, **options)


def write_reference(path="genome.fa", bases=GENOME):
    lines = [bases[start : start + 70] for start in range(0, len(bases), 70)]
    Path(path).write_text(f">other\n{'ACGTT' * 10}\n>chr described\n" + "\n".join(lines) + "\n")


def write_records(records, suffix):
    write_reference()
    Path("source.sam").write_text(HEADER + "".join(records))
    with (
        pysam.AlignmentFile("source.sam") as source,
        pysam.AlignmentFile(
            f"reads.{suffix}", WRITE_MODES[suffix], template=source, reference_filename="genome.fa"
        ) as target,
    ):
        for record in source:
            target.write(record)
    return f"reads.{suffix}"


@pytest.mark.parametrize("header", ["", "@HD\tVN:1.6\n", "@RG\tID:a\tSM:a\n", "@PG\tID:bwa\n", "@CO\tfree text\n"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, compress_bgzf])
@pytest.mark.parametrize("is_piped", [False, True])
def test_sam_is_recognized_by_signature(header, compress, is_piped):
    data = compress((header + UNMAPPED_RECORDS).encode())
    Path("reads").write_bytes(data)
    counts = count_strands(create_pipe(data) if is_piped else "reads")
    assert counts.reads == 4
    assert_counts_equal(counts, model.count_kmers(READS, 21, canonical=False))


@pytest.mark.parametrize(
    "transform",
    [
        str,
        str.rstrip,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\tNM:i:0\n\n"),
        lambda text: "\ufeff" + HEADER + text,
        lambda text: text.replace("\nread", f"\n{HEADER}read"),
    ],
    ids=["headerless", "no final newline", "crlf", "cr", "tags and blank lines", "bom", "concatenated"],
)
@pytest.mark.parametrize("block_bytes", [None, 700])
def test_mapped_sam_variants_give_the_sequenced_strands(transform, block_bytes, override_budget):
    if block_bytes:
        override_budget(block_bytes=block_bytes)
    reads = sample_reads(GENOME, 90, 61)
    records = [
        format_sam_record(read.lower(), 0, "I" * 61, "chr", 1, "61M")
        + format_sam_record(read, 16, "*", "chr", 1, "61M")
        + format_sam_record(read, 16, "#" * 7 + "I" * 54, "chr", 1, "61M")
        for read in reads
    ]
    Path("reads").write_bytes(transform("".join(records)).encode())
    expected = model.count_kmers([*reads, *map(model.reverse_complement, reads)], 21, canonical=False)
    assert_counts_equal(count_strands("reads", min_quality=20), expected)


@pytest.mark.parametrize("name", ["HD\tBC:Z:ACGT", "CO\tcomment", "r\t0\tchr\t1\t60\t60M"])
def test_fastq_with_sam_like_names_is_fastq(name):
    Path("reads").write_text(format_fastq(READS).replace("r0 x", name))
    assert_counts_equal(count_strands("reads"), model.count_kmers(READS, 21, canonical=False))


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        (UNMAPPED_RECORDS[:40], "needs 11 tab-separated fields"),
        (UNMAPPED_RECORDS[:100], "SEQ and QUAL of this SAM record differ in length"),
        (format_sam_record("ACGT", flag="pP"), "FLAG"),
        ("[M::mem_process_seqs] Processed 4 reads\n", "needs 11"),
    ],
)
def test_invalid_sam_line_is_named(last_line, message):
    Path("reads").write_text(HEADER + UNMAPPED_RECORDS + last_line)
    with pytest.raises(InputError, match=f"reads, line 8: .*{message}"):
        kmers.count("reads")


def build_records_with_matches():
    """Return SAM records that store matching bases as =, and the reads as they were sequenced."""
    records = []
    reads = []
    for start in range(0, 1800, 45):
        is_reversed = start % 2
        mismatch = "ACGT"["ACGT".index(GENOME[start + 30]) - 1]
        stored_bases = "TTG" + "=" * 30 + mismatch + "=" * 9 + "CA" + "=" * 25 + "=" * 20
        read = "TTG" + GENOME[start : start + 30] + mismatch + GENOME[start + 31 : start + 40] + "CA"
        read += GENOME[start + 40 : start + 65] + GENOME[start + 69 : start + 79] + GENOME[start + 99 : start + 109]
        cigar = "5H3S40M2I25M4D10M20N10M"
        records.append(format_sam_record(stored_bases, 16 * is_reversed, "=" * len(read), "chr", start + 1, cigar))
        reads.append(model.reverse_complement(read) if is_reversed else read)
    return records, reads


@pytest.mark.parametrize("suffix", WRITE_MODES)
@pytest.mark.parametrize("block_bytes", [None, 300])
def test_match_symbols_are_reference_bases(suffix, block_bytes, override_budget):
    if block_bytes:
        override_budget(block_bytes=block_bytes)
    records, reads = build_records_with_matches()
    path = write_records(records, suffix)
    assert_counts_equal(count_strands(path, reference="genome.fa"), model.count_kmers(reads, 21, canonical=False))


def test_match_symbols_accept_an_unindexed_compressed_reference():
    records, reads = build_records_with_matches()
    Path("reads").write_text("".join(records))
    write_reference(bases=GENOME.lower())
    Path("genome.gz").write_bytes(gzip.compress(Path("genome.fa").read_bytes().replace(b"\n", b"\r\n")))
    assert_counts_equal(count_strands("reads", reference="genome.gz"), model.count_kmers(reads, 21, canonical=False))


@pytest.mark.parametrize("suffix", WRITE_MODES)
def test_match_symbols_without_reference_are_rejected(suffix):
    path = write_records(build_records_with_matches()[0], suffix)
    with pytest.raises(InputError, match=f"{path}: the read 'read' has = in SEQ.*pass the genome as reference"):
        kmers.count(path)


@pytest.mark.parametrize(
    ("contig", "position", "cigar", "message"),
    [
        ("absent", 1, "40M", "has no contig 'absent'"),
        ("chr", 1990, "40M", "do not match genome.fa"),
        ("chr", 1, "*", "do not match genome.fa"),
        ("chr", 1, "5S35M", "inserted or clipped base"),
    ],
)
def test_match_symbols_without_reference_base_are_rejected(contig, position, cigar, message):
    write_reference()
    Path("reads").write_text(format_sam_record("=" * 40, 0, "*", contig, position, cigar))
    with pytest.raises(InputError, match=message):
        kmers.count("reads", reference="genome.fa")


@pytest.mark.parametrize(("suffix", "offset"), [("bam", 6), ("bam", -2), ("bam", -12), ("cram", 4), ("cram", 40)])
def test_corrupt_header_gives_one_error_line(suffix, offset, capfd):
    path = Path(write_records([UNMAPPED_RECORDS], suffix))
    data = bytearray(gzip.decompress(path.read_bytes()) if suffix == "bam" else path.read_bytes())
    # Negative offsets are relative to the first contig name, before which are n_ref and l_name.
    data[offset if offset > 0 else data.index(b"other\0") + max(offset, -6)] ^= 0x7F
    path.write_bytes(compress_bgzf(bytes(data)) if suffix == "bam" else data)
    capfd.readouterr()
    assert run_command(["kmers", "count", str(path), "--reference", "genome.fa", "-o", "counts.kff"]) == 1
    (message,) = list_messages(capfd.readouterr().err)
    assert str(path) in message


def test_cram_reference_needs_no_index_in_a_read_only_directory(monkeypatch):
    path = write_records([format_sam_record(GENOME[:60], 0, "*", "chr", 1, "60M")], "cram")
    Path("genome.fa.fai").unlink()
    # Permission bits do not restrict root.
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert_counts_equal(
        count_strands(path, reference="genome.fa"), model.count_kmers([GENOME[:60]], 21, canonical=False)
    )
    assert not Path("genome.fa.fai").exists()
