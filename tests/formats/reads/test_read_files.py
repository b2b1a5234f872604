import bz2
import gzip
import textwrap
from pathlib import Path

import pysam
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from genokern import InputError, kmers
from genokern.formats.reads.read_blocks import ReadBlock
from tests.helpers import create_pipe, format_fastq, generate_bases, sample_reads
from tests.kmers.helpers import assert_counts_equal, compress_bgzf
from tests.reference import kmers as model

GENOME = generate_bases(3000)
READS = [*sample_reads(GENOME, 150, 101), "", "ACGT", GENOME, ""]
FASTQ = format_fastq(READS)
FASTA = "".join(f">r ACGT{GENOME[:40]}\n{textwrap.fill(read, 60)}\n" for read in READS)
WRAPPED_RECORDS = [
    f"@r\n{textwrap.fill(read, 35)}\n+other\n{textwrap.fill(('@+' * len(read))[: len(read)], 35)}\n" for read in READS
]
REGULAR_TEXTS = {
    "fastq": FASTQ,
    "fasta": FASTA,
    "crlf fastq": FASTQ.replace("\n", "\r\n"),
    "crlf fasta": FASTA.replace("\n", "\r\n"),
    "cr": FASTA.replace("\n", "\r"),
    "lower case": FASTA.lower(),
    "blank lines in fasta": FASTA.replace("\n", "\n\n"),
    "comments": FASTA.replace("\nA", f"\n;{GENOME[:40]} note\nA"),
    "bom and title": "\ufeff# Run 7\n\n" + FASTA,
    "no final line feed": format_fastq([*READS[-1:], *READS[:-1]]).rstrip(),
}
IRREGULAR_TEXTS = {
    "wrapped fastq": "".join(WRAPPED_RECORDS),
    "wrapped in second half": format_fastq(READS[:100]) + "".join(WRAPPED_RECORDS[100:]),
    "blank lines": "\n" + FASTQ.replace("\n@", "\n\n@") + "\n\n",
    "trailing spaces": FASTQ.replace("\n", " \t\n"),
    "spaces inside": FASTA.replace("GA", "G A"),
}


@pytest.mark.usefixtures("_block_size")
@pytest.mark.parametrize("name", REGULAR_TEXTS | IRREGULAR_TEXTS)
def test_text_variations_give_the_same_counts(device, name, monkeypatch):
    if device == "cuda" and name in REGULAR_TEXTS:
        # Regular text must be parsed on the GPU.
        monkeypatch.delattr(ReadBlock, "parse_text")
    Path("reads").write_bytes((REGULAR_TEXTS | IRREGULAR_TEXTS)[name].encode())
    counts = kmers.count("reads", min_count=1, device=device)
    assert_counts_equal(counts, model.count_kmers(READS, 31))
    assert counts.reads == len(READS)


def compress_zstd(data):
    with xopen("part.zst", "wb") as file:
        file.write(data)
    return Path("part.zst").read_bytes()


@pytest.mark.usefixtures("_block_size")
@pytest.mark.parametrize("thread_count", [1, 3, 16])
def test_files_with_any_compression_and_pipes_are_counted_together(thread_count):
    data = FASTQ.encode()
    compressed_contents = [
        gzip.compress(data),
        bz2.compress(data),
        compress_zstd(data),
        compress_bgzf(data),
        compress_bgzf(data[:99]) + gzip.compress(data[99:]),
    ]
    for index, content in enumerate([*compressed_contents, FASTA.encode(), b""]):
        Path(str(index)).write_bytes(content)
    counts = kmers.count([*"0123456", create_pipe(compress_bgzf(data))], threads=thread_count)
    assert_counts_equal(counts, model.count_kmers(READS * 7, 31))


@pytest.mark.parametrize("compress", [gzip.compress, compress_bgzf, compress_zstd])
@pytest.mark.parametrize("removed_bytes", [1, 29, 500])
def test_truncated_compressed_file_is_rejected(compress, removed_bytes):
    Path("good").write_text(FASTQ)
    Path("reads").write_bytes(compress(FASTQ.encode())[:-removed_bytes])
    with pytest.raises(InputError, match=r"reads is .*truncated"):
        kmers.count(["good", "reads"], threads=4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@a\nACGT\n+\nIIII\n@b\nACGT\n+\nII", r"line 5 \('@b'\): this read is truncated"),
        ("@a\nACGT\n+\nIIII\n@b\nAC", "line 5.*truncated"),
        ("@a\nACGT\n+\nIIIII\n", "line 1.*differ in length"),
        ("@a\nACGT\n@b\nACGT\n", "line 1.*no \\+ line"),
        ("@a\nACGT\n+\nIIII\n>b\nACGT\n+\nIIII\n", "line 5.*starting with @"),
        (">a\nACGT\0\0\0\n", "zero bytes"),
        ("Run 7\n>a\nACGT\n", "line 1: expected > for FASTA"),
        (">a\nACGT\n".encode("utf-16").decode("latin-1"), "UTF-16"),
    ],
)
def test_malformed_text_raises_error_with_line_number(device, text, message):
    Path("reads").write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=f"reads.*{message}"):
        kmers.count("reads", device=device)


def test_missing_file_directory_and_oversized_record_are_rejected(override_budget):
    with pytest.raises(InputError, match="cannot read absent"):
        kmers.count("absent")
    with pytest.raises(InputError, match="is a directory"):
        kmers.count(".")
    override_budget(block_bytes=500, max_record_bytes=2000)
    Path("reads").write_text(format_fastq([GENOME * 3]))
    with pytest.raises(InputError, match="too long for memory"):
        kmers.count("reads")


@settings(max_examples=150)
@given(st.lists(st.sampled_from(["@", "+", "\n", "\n", "\r\n", "ACG", "I", " ", "@r\nACGT\n+\n@III\n"]), max_size=12))
def test_gpu_and_cpu_parsers_give_the_same_counts_or_error(gpu, parts):
    Path("reads").write_bytes(("@" + "".join(parts)).encode())
    outcomes = []
    for device in ("cpu", "cuda"):
        try:
            counts = kmers.count("reads", k=2, min_count=1, device=device)
            outcomes.append((counts.reads, counts.to_frame().to_csv()))
        except InputError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


def write_alignments(path, mode):
    """Write records to `path`, and return the primary reads without low qualities, on their sequenced strand."""
    Path("genome.fa").write_text(f">chr\n{GENOME}\n")
    header = {"HD": {"VN": "1.6"}, "SQ": [{"SN": "chr", "LN": len(GENOME)}], "CO": ["x" * 3000]}
    expected_reads = []
    with pysam.AlignmentFile(path, mode, header=header, reference_filename="genome.fa") as file:
        for index in range(210):
            record = pysam.AlignedSegment(file.header)
            bases = GENOME[index : index + 60 + index % 5] + "NR"[index % 2] + "ACGTT"
            record.query_name = "read"
            record.query_sequence = bases
            record.flag = (0, 16, 256, 2048, 1024, 4, 16)[index % 7]
            if not record.is_unmapped:
                record.reference_id = 0
                record.reference_start = index
                record.cigarstring = f"{len(bases)}M"
            if index % 3:
                record.query_qualities = pysam.qualitystring_to_array("#I"[index % 3 - 1] * len(bases))
            file.write(record)
            if not record.flag & 0x900 and index % 3 != 1:
                expected_reads.append(model.reverse_complement(bases) if record.is_reverse else bases)
    return expected_reads


@pytest.mark.usefixtures("_block_size")
@pytest.mark.parametrize(("mode", "is_piped"), [("wb", False), ("wb", True), ("wc", False), ("wc", True), ("w", False)])
def test_alignments_are_counted_on_the_sequenced_strand(mode, is_piped):
    expected = model.count_kmers(write_alignments("reads", mode), 21, canonical=False)
    path = create_pipe(Path("reads").read_bytes()) if is_piped else "reads"
    assert_counts_equal(
        kmers.count(path, k=21, canonical=False, min_count=1, min_quality=20, reference="genome.fa"), expected
    )


@pytest.mark.parametrize(("mode", "removed_bytes"), [("wb", 28), ("wb", 200), ("wc", 38), ("wc", 200)])
def test_truncated_alignment_file_is_rejected(mode, removed_bytes):
    write_alignments("reads", mode)
    Path("reads").write_bytes(Path("reads").read_bytes()[:-removed_bytes])
    with pytest.raises(InputError, match=r"reads.*(truncated|must be complete)"):
        kmers.count("reads", reference="genome.fa")


def test_cram_without_its_reference_is_rejected():
    write_alignments("reads", "wc")
    Path("genome.fa").unlink()
    with pytest.raises(InputError, match="needs its reference"):
        kmers.count("reads")


@pytest.mark.parametrize("k", [5, 21])
def test_small_files_are_batched_and_errors_name_the_file(device, k):
    reads = sample_reads(generate_bases(500), 60)
    paths = [Path(f"{index}.fq") for index in range(30)]
    for index, path in enumerate(paths):
        first, second = reads[2 * index : 2 * index + 2]
        text = f">a\n{first}\n>b\n{second}" if index % 3 else format_fastq([first, second])
        path.write_bytes((gzip.compress if index % 5 == 0 else bytes)(text.encode()))
    assert_counts_equal(kmers.count(paths, k=k, min_count=1, device=device), model.count_kmers(reads, k))
    Path("all.LIST").write_text("# Lanes\r\n\r\n" + "".join(f"{path}\r\n" for path in paths[1:]))
    assert_counts_equal(
        kmers.count([paths[0], "all.LIST"], k=k, min_count=1, device=device), model.count_kmers(reads, k)
    )
    paths[3].write_text("@read\nACGT\n+\n")
    with pytest.raises(InputError, match=r"3\.fq, line 1 .*truncated"):
        kmers.count(paths, k=k, device=device)
