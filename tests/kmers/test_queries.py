import gzip
import io
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import InputError, kmers
from genokern.cli import run_command
from genokern.formats.reads import queries
from genokern.input_summary import InputSummary
from genokern.io import input_streams
from genokern.kmers import counts as counts_module
from tests.helpers import create_pipe, format_fastq, generate_bases
from tests.kmers.helpers import format_sam_record
from tests.reference import kmers as model

K = 15
GENOME = generate_bases(3000)
GENOME_COUNTS = model.count_kmers([GENOME], K)
FIRST_QUERY = GENOME[100:120]
SECOND_QUERY = GENOME[500:518]


def format_expected_lines(*sequences):
    """Return the output of a query of `sequences` in the counts of `GENOME`."""
    windows = [sequence[start : start + K] for sequence in sequences for start in range(len(sequence) - K + 1)]
    valid_kmers = [kmer for kmer in windows if set(kmer) <= set("ACGT")]
    return "".join(f"{kmer}\t{GENOME_COUNTS[min(kmer, model.reverse_complement(kmer))]}\n" for kmer in valid_kmers)


@pytest.fixture
def counts():
    result = kmers.count(sequences=[GENOME], k=K, min_count=1)
    result.write("counts.kff")
    return result


@pytest.mark.usefixtures("counts")
@pytest.mark.parametrize(
    "text",
    [
        f"{FIRST_QUERY}\n{SECOND_QUERY}",
        f"{FIRST_QUERY} 3\r\n{SECOND_QUERY} 4\r\n",
        f'"","name","kmer"\n"1","a, b","{FIRST_QUERY}"\n"2","=c","{SECOND_QUERY}"\n',
        "\ufeffsep=;\r\nProbes, run 7;;\r\n;;\r\nname;strand;kmer\r\n"
        f"µ 1;+;{FIRST_QUERY}\r\n;;\r\nCAT;-;{SECOND_QUERY}\u00a0\r\n",
        f"name\ttag\rmy probe\t{FIRST_QUERY.lower()}\rother\t{SECOND_QUERY}\r",
        f"name|kmer\na|{FIRST_QUERY}\nb|{SECOND_QUERY}\n",
        f"# made by hand\nprobe one  '{FIRST_QUERY}'\n# note\ntwo {SECOND_QUERY}\n",
        f"name,forward,reverse\npair,{FIRST_QUERY},{SECOND_QUERY}\n",
        f"{FIRST_QUERY.replace('T', 'U')}\n{SECOND_QUERY[:9]}--{SECOND_QUERY[9:]}\n",
        f"a,{' '.join(textwrap.wrap(FIRST_QUERY, 3))}\nb,{' '.join(textwrap.wrap(SECOND_QUERY, 3))}\n",
        f">a\n{FIRST_QUERY.replace('T', 'U')}\n>b\n--{SECOND_QUERY[:9]}--\n{SECOND_QUERY[9:]}\n",
        format_fastq([FIRST_QUERY, SECOND_QUERY]),
        format_sam_record(FIRST_QUERY) + format_sam_record(SECOND_QUERY),
    ],
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_query_file_variants_give_the_same_lines(text, compress, capsys):
    Path("queries").write_bytes(compress(text.encode()))
    assert run_command(["kmers", "query", "counts.kff", "queries"]) == 0
    assert capsys.readouterr().out == format_expected_lines(FIRST_QUERY, SECOND_QUERY)


@pytest.mark.usefixtures("counts")
def test_command_reports_columns_and_filtered_queries(capsys):
    degenerate_query = FIRST_QUERY[:18] + "RY"
    table_path = create_pipe(f"name,kmer\na,{degenerate_query}\n".encode())
    Path("queries.fa").write_text(f">short\nACGT\n>empty\n>long\n{SECOND_QUERY}\n")
    assert run_command(["kmers", "query", "counts.kff", table_path, "queries.fa", FIRST_QUERY.replace("T", "U")]) == 0
    output, messages = capsys.readouterr()
    assert output == format_expected_lines(degenerate_query, SECOND_QUERY, FIRST_QUERY)
    assert "Using sequences of pipe: column 2" in messages
    assert "2 queries (shorter than k: 2); 2 k-mers (ambiguous base: 2)" in messages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">a\nACGT\n>b\nACGTACGTNACGTACGT\n", "no sequence of queries has 15 consecutive bases"),
        (f"{FIRST_QUERY}X\n{SECOND_QUERY}\n", "line 1: expected only nucleotide codes"),
        (f"{FIRST_QUERY},{SECOND_QUERY}\n{FIRST_QUERY},5'-{SECOND_QUERY}\n", "line 2: expected only nucleotide codes"),
        (f"kmer,n\n{FIRST_QUERY},1\nTotal,1\n", "line 3: expected a sequence of 15"),
        (f"My probes\n>a\n{FIRST_QUERY}\n", "line 1: expected > for FASTA"),
        ("name,count\n", "has no sequence of 15"),
    ],
)
def test_unusable_query_file_is_rejected(text, message):
    Path("queries").write_text(text)
    with pytest.raises(InputError, match=message):
        list(queries.read_query_sequences(["queries"], K))


@settings(max_examples=60)
@given(st.lists(st.integers(0, 400), max_size=6), st.integers(20, 200), st.integers(1, 300))
def test_lines_and_summary_do_not_depend_on_chunk_sizes(counts, monkeypatch, lengths, block_bytes, batch_bases):
    monkeypatch.setattr(queries, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(input_streams, "CHUNK_BYTES", block_bytes)
    monkeypatch.setattr("genokern.formats.reads.read_files._PROBE_BYTES", block_bytes)
    monkeypatch.setattr(counts_module, "_MAX_QUERY_BATCH_BASES", batch_bases)
    sequences = [(GENOME[:50] + "N" + GENOME[50:])[:length] for length in [*lengths, 200]]
    Path("queries").write_text("".join(f">name\n{textwrap.fill(sequence, 37)}\n" for sequence in sequences))
    stream = io.BytesIO()
    summary = counts.write_query(stream, queries.read_query_sequences(["queries"], K))
    expected_text = format_expected_lines(*sequences)
    expected_summary = InputSummary()
    expected_summary.add_filtered("queries", "shorter than k", sum(length < K for length in lengths))
    window_count = sum(max(len(sequence) - K + 1, 0) for sequence in sequences)
    expected_summary.add_filtered("k-mers", "ambiguous base", window_count - expected_text.count("\n"))
    assert stream.getvalue().decode() == expected_text
    assert summary == expected_summary


@pytest.mark.parametrize(
    "sequences", [FIRST_QUERY, FIRST_QUERY.encode(), {"name": FIRST_QUERY}, [f"{FIRST_QUERY[:9]}\n{FIRST_QUERY[9:]}"]]
)
def test_write_query_accepts_one_sequence_or_a_mapping(counts, sequences):
    counts.write_query("lines", sequences)
    assert Path("lines").read_text() == format_expected_lines(FIRST_QUERY)


def test_search_in_windows_finds_every_kmer(counts, override_budget):
    override_budget(partition_bytes=400)
    extreme_kmers = np.array([0, 4**K - 1], np.uint64)
    encoded_queries = np.concatenate([counts.kmers, counts.kmers[::50] + np.uint64(1), extreme_kmers])
    assert kmers.load("counts.kff").query(encoded_queries).tolist() == counts.query(encoded_queries).tolist()


def test_out_of_range_encodings_are_rejected():
    with pytest.raises(InputError, match="must be from 0"):
        kmers.count(sequences=["T" * 40], k=32).query(np.array([-1]))
    with pytest.raises(InputError, match="must be from 0"):
        kmers.decode([4**5], 5)
    assert kmers.decode([1, 4**32 - 2], 32).tolist() == ["A" * 31 + "C", "T" * 31 + "G"]


@pytest.mark.usefixtures("counts")
def test_long_record_is_encoded_queries_within_the_memory_limit(peak_memory):
    with Path("record.fa").open("w") as file:
        file.writelines([f">chr\n{GENOME}", *["N" * 10**6 + "\n"] * 250])
    assert peak_memory("kmers", "query", "counts.kff", "record.fa", "--memory", "410M", "-o", "lines") < 410 * 2**20
    assert Path("lines").read_text() == format_expected_lines(GENOME)
