import contextlib
import gzip
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import InputError, kmers
from genokern.cli import run_command
from tests.helpers import format_fastq, generate_bases, sample_reads
from tests.kmers.helpers import assert_counts_equal, dump_to_bytes
from tests.kmers.kff_helpers import (
    create_minimizer_file,
    format_kff_file,
    format_raw_section,
    format_variables,
    pack_bases,
)
from tests.reference import kmers as model

READS = sample_reads(generate_bases(3000), 100)
VERSION_1_SEQUENCE = "ACGTTGCATTACGTT"
VERSION_1_FILE = bytes.fromhex(
    "4b464601001b0101000000357b2267656e6f6b65726e223a312c226d696e5f636f756e74223a322c22737065637472756d223a5b5b312c39"
    "5d2c5b322c315d5d7d7600000000000000046b0000000000000000056d6178000000000000000001646174615f73697a6500000000000000"
    "00016f726465726564000000000000000001720000000000000001001b0269000000000000000276ffffffffffffff9072ffffffffffffff"
    "d1000000000000000076000000000000000266697273745f696e64657800000000000000008e666f6f7465725f73697a6500000000000000"
    "00314b4646"
)
MINIMIZER_FILE, MINIMIZER_FILE_COUNTS = create_minimizer_file()


@pytest.mark.parametrize(
    ("k", "min_count", "path"),
    [(1, 1, "counts.kff"), (13, 3, "counts.kff.gz"), (32, 2, "counts.kff"), (31, 99, "counts")],
)
def test_file_preserves_the_counts_and_the_complete_spectrum(k, min_count, path):
    computed_counts = kmers.count(sequences=READS, k=k, min_count=min_count)
    computed_counts.write(path)
    expected = model.count_kmers(READS, k)
    assert_counts_equal(kmers.load(path), expected, min_count)
    queries = list(model.count_kmers([*READS[:5], generate_bases(60, 9)], k, canonical=False))
    query_counts = [expected[min(kmer, model.reverse_complement(kmer))] for kmer in queries]
    for counts in (computed_counts, kmers.load(path)):
        assert counts.query(queries).tolist() == [count if count >= min_count else 0 for count in query_counts]
        assert counts.query(counts.kmers).tolist() == counts.counts.tolist()


def test_notes_version_1_is_read_and_written():
    Path("stored.kff").write_bytes(VERSION_1_FILE)
    assert_counts_equal(kmers.load("stored.kff"), model.count_kmers([VERSION_1_SEQUENCE], 5), min_count=2)
    kmers.count(sequences=[VERSION_1_SEQUENCE], k=5).write("new.kff")
    assert Path("new.kff").read_bytes() == VERSION_1_FILE


@pytest.mark.parametrize("base_order", ["ACGT", "ACTG", "GTAC"])
@pytest.mark.parametrize("query_count", [1, 500])
def test_separately_sorted_sections_are_merged_in_any_encoding(override_budget, base_order, query_count):
    expected = model.count_kmers(READS, 21)
    # The file's canonical strand is the opposite of genokern's.
    blocks = [
        pack_bases(model.reverse_complement(kmer), base_order) + bytes([count]) for kmer, count in expected.items()
    ]
    sections = [format_variables(k=21, max=1, data_size=1, ordered=1)]
    sections += [format_raw_section(sorted(blocks[start::7])) for start in range(7)]
    Path("counts.kff").write_bytes(format_kff_file(base_order, sections, is_canonical=True, is_unique=True))
    override_budget(partition_bytes=1000, buffer_records=100)
    assert_counts_equal(kmers.load("counts.kff"), expected)
    queries = list(expected)[:query_count]
    assert kmers.load("counts.kff").query(queries).tolist() == [expected[kmer] for kmer in queries]


def test_blocks_with_several_kmers_and_minimizers_are_decoded():
    Path("counts.kff").write_bytes(MINIMIZER_FILE)
    assert_counts_equal(kmers.load("counts.kff"), MINIMIZER_FILE_COUNTS)


@pytest.mark.skipif(not shutil.which("kmc_tools"), reason="KMC is not on PATH")
def test_files_are_interoperable_with_kmc():
    Path("reads.fq").write_text(format_fastq(READS))
    kmers.count("reads.fq", min_count=1).write("genokern.kff")
    subprocess.run(["kmc", "-k31", "-ci1", "-m2", "-t1", "-okff", "reads.fq", "kmc", "."], check=True)
    subprocess.run(["kmc_tools", "transform", "genokern.kff", "dump", "dump.tsv"], check=True)
    assert_counts_equal(kmers.load("kmc.kff"), model.count_kmers(READS, 31))
    assert Path("dump.tsv").read_bytes() == dump_to_bytes(kmers.load("kmc.kff"))


@pytest.mark.parametrize("content", [VERSION_1_FILE, MINIMIZER_FILE], ids=["genokern", "foreign"])
def test_file_truncated_at_any_length_is_rejected(content):
    for length in range(len(content)):
        Path("counts.kff").write_bytes(content[:length])
        with pytest.raises(InputError, match=r"counts\.kff is (corrupt or truncated|not a KFF file)"):
            kmers.load("counts.kff")


@settings(max_examples=300)
@given(st.sampled_from([VERSION_1_FILE, MINIMIZER_FILE]), st.integers(0, 999), st.integers(0, 255))
def test_file_with_a_changed_byte_is_rejected_or_read_consistently(content, position, byte):
    changed_content = bytearray(content)
    changed_content[position % len(content)] = byte
    Path("counts.kff").unlink(missing_ok=True)
    Path("counts.kff").write_bytes(changed_content)
    with contextlib.suppress(InputError):
        counts = kmers.load("counts.kff")
        assert dump_to_bytes(counts).count(b"\n") == len(counts.kmers)


@pytest.fixture
def expected_counts():
    """Write counts.kff with the count command, and return the model's counts."""
    Path("reads.fq.gz").write_bytes(gzip.compress(format_fastq(READS).encode()))
    assert run_command(["kmers", "count", "reads.fq.gz", "-k", "21", "--no-canonical", "-o", "counts.kff"]) == 0
    return model.count_kmers(READS, 21, canonical=False)


def test_dump_command_applies_min_count(expected_counts, capsys):
    assert run_command(["kmers", "dump", "counts.kff", "--min-count", "5"]) == 0
    expected_lines = [f"{kmer}\t{count}" for kmer, count in sorted(expected_counts.items()) if count >= 5]
    assert capsys.readouterr().out.splitlines() == expected_lines


def test_count_and_histogram_commands_write_the_spectrum_and_its_plot(expected_counts, capsys):
    assert run_command(["kmers", "histogram", "counts.kff", "--plot", "spectrum.svg"]) == 0
    expected_rows = sorted(Counter(expected_counts.values()).items())
    assert capsys.readouterr().out.splitlines() == [f"{count} {distinct}" for count, distinct in expected_rows]
    assert "<svg" in Path("spectrum.svg").read_text()
    assert run_command(["kmers", "count", "reads.fq.gz", "-o", "other.kff", "--plot", "spectrum.png"]) == 0
    assert Path("spectrum.png").read_bytes().startswith(b"\x89PNG")


def test_query_command_accepts_sequences_tables_and_fasta(expected_counts, capsys):
    kmer, count = expected_counts.most_common(1)[0]
    Path("probes.csv").write_bytes(f'My probes\r\nname;kmer\r\na;"{kmer.lower()}"\r\n;\r\n'.encode())
    Path("queries.fa").write_text(f">query\n{kmer[:9]}\n{kmer[9:]}NACGT\n")
    assert run_command(["kmers", "query", "counts.kff", kmer, "probes.csv", "queries.fa", "A" * 22]) == 0
    assert capsys.readouterr().out == f"{kmer}\t{count}\n" * 3 + f"{'A' * 21}\t0\n" * 2


@pytest.mark.usefixtures("expected_counts")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["query", "counts.kff", "ACGT"], "has 4 bases"), (["dump", "reads.fq.gz"], "is not a KFF file")],
)
def test_commands_reject_invalid_input(arguments, message, capsys):
    assert run_command(["kmers", *arguments]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
