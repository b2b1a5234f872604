import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genokern.formats.reads import read_files
from genokern.formats.reads.fasta import read_sequences, write_fasta
from genokern.formats.reads.read_files import ReadFiles
from genokern.formats.reads.record_boundaries import find_fasta_boundary
from genokern.io import input_streams
from tests.helpers import format_fastq, generate_bases

GENOME = generate_bases(2000)
OVERLAP = 6


def list_kmers(sequences):
    return [bases[start : start + OVERLAP + 1] for bases in sequences for start in range(len(bases) - OVERLAP)]


@given(st.lists(st.integers(0, 600), min_size=1, max_size=30), st.integers(20, 3000), st.booleans())
def test_blocks_and_their_halves_contain_every_kmer_once(monkeypatch, lengths, block_bytes, is_fastq):
    monkeypatch.setattr(input_streams, "CHUNK_BYTES", block_bytes)
    monkeypatch.setattr(read_files, "_PROBE_BYTES", block_bytes)
    reads = [GENOME[length : 2 * length] for length in lengths]
    text = format_fastq(reads) if is_fastq else "".join(f">name\n{textwrap.fill(read, 37)}\n" for read in reads)
    Path("reads").write_text(text)
    blocks = list(ReadFiles(["reads"], OVERLAP).read_blocks(1, block_bytes, 2**20))
    for parts in (blocks, [half for block in blocks for half in block.split_in_half(OVERLAP)]):
        sequences = [bases.decode() for block in parts for bases in block.list_sequences()]
        assert list_kmers(sequences) == list_kmers(reads)
        assert sum(block.read_sequence_buffer()[1].read_count for block in parts) == len(reads)
        assert sum(block.size for block in parts) == len(text)


@pytest.mark.parametrize("filler", [b"\n" * 20_000, b"\n; comment" * 2000 + b"\n"], ids=["blank lines", "comments"])
def test_fasta_overlap_is_found_before_a_long_run_without_bases(filler):
    text = b">name\nACGTACGT" + filler + b"TT"
    assert find_fasta_boundary(text, 5) == (len(text), b">\nCGTTT")


def test_written_fasta_is_read_back():
    records = {"first with a description": GENOME, "empty": "", "last": "ACGT"}
    write_fasta("genome.fa", records)
    assert list(read_sequences("genome.fa")) == list(records.values())
