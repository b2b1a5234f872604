from pathlib import Path

import numpy as np
import pytest

from genokern import InputError, search
from genokern.cli import run_command
from genokern.formats.indexes.cobs import CobsHeader, TermParameters
from genokern.search.memory_budget import SearchBudget
from tests.helpers import generate_bases
from tests.reference.kmers import reverse_complement
from tests.search.helpers import METHODS, write_documents

MEMORY_BYTES = 700 * 2**20


def generate_long_sequence(length):
    codes = np.random.default_rng(0).integers(4, size=length, dtype=np.uint8)
    return np.frombuffer(b"ACGT", np.uint8)[codes].tobytes()


@pytest.fixture
def _index():
    search.build(write_documents([[generate_bases(500)]]), "i.cobs_compact", num_hashes=3)


@pytest.mark.usefixtures("_index")
def test_long_queries_stay_within_the_limit(peak_memory):
    Path("q.fa").write_bytes(b">q\n%s\n" % generate_long_sequence(30_000_000) * 3)
    command = ["search", "query", "i.cobs_compact", "q.fa", "-t", "0", "-o", "hits.tsv", "--threads", "4"]
    assert peak_memory(*command, "--device", "cpu", "--memory", str(MEMORY_BYTES)) < MEMORY_BYTES
    assert [line.split()[3] for line in Path("hits.tsv").read_text().splitlines()[1:]] == ["29999970"] * 3
    Path("q.fa").unlink()


@pytest.mark.usefixtures("_index")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--memory 360M", "too long for --memory"),
        ("--memory 700M --method filter", "for a query of 20,000,000 bases needs at least"),
        ("--memory 100M", "needs at least"),
    ],
)
def test_query_that_cannot_fit_is_rejected(capsys, options, message):
    Path("q.fa").write_bytes(b">q\n%s\n" % generate_long_sequence(20_000_000))
    assert run_command(["search", "query", "i.cobs_compact", "q.fa", "--device", "cpu", *options.split()]) == 1
    assert message in capsys.readouterr().err
    Path("q.fa").unlink()


@pytest.mark.parametrize("format", ["table", "cobs"])
def test_all_hits_of_many_documents_stay_within_the_limit(peak_memory, format):
    name_lines = b"".join(b"%0100d\n" % number for number in range(20_000))
    header = CobsHeader(False, TermParameters(31, 1, 1), name_lines, row_bytes=2500, row_counts=(64,))
    Path("i.cobs_classic").write_bytes(header.encode() + bytes(64 * 2500))
    Path("q.fa").write_text(f">q\n{generate_bases(50)}\n" * 100)
    command = ["search", "query", "i.cobs_classic", "q.fa", "-t", "0", "--format", format, "-o", "/dev/null"]
    assert peak_memory(*command, "--threads", "8", "--device", "cpu", "--memory", "450M") < 450 * 2**20
    with pytest.raises(InputError, match=r"unlike Index\.stream"):
        search.Index("i.cobs_classic", device="cpu", memory="380M").query("q.fa", threshold=0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("threshold", [0, 0.6, 1])
def test_hits_are_independent_of_windows_and_isolation(device, monkeypatch, method, threshold):
    genome = generate_bases(3000)
    directory = write_documents([[genome], [genome[1100:]], [genome[:900]], [generate_bases(3000, 1)]])
    search.build(directory, "a.cobs_compact")
    search.build(directory, "b.cobs_classic", k=7, num_hashes=2)
    masked = genome[:300] + "N" * 700 + genome[1000:]
    queries = [genome[:50], genome, reverse_complement(genome), masked, "N" * 900, generate_bases(999, 2), genome[:257]]
    Path("q.fa").write_text("".join(f">{number}\n{query}\n" for number, query in enumerate(queries)))
    index = search.Index(["a.cobs_compact", "b.cobs_classic"], device=device)
    expected = index.query(queries, threshold=threshold, method=method)
    monkeypatch.setattr(SearchBudget, "max_batch_length", 256)
    monkeypatch.setattr(SearchBudget, "max_queued_block_bytes", 1000)
    for source in (queries, "q.fa"):
        assert index.query(source, threshold=threshold, method=method) == expected


def test_build_of_a_larger_index_stays_within_the_limit(peak_memory):
    genomes = [generate_bases(500, seed) for seed in range(40)]
    write_documents([[genome] for genome in genomes])
    command = ["search", "index", "docs", "--sig-size", "100000000", "-o", "i.cobs_classic"]
    assert peak_memory(*command, "--memory", "410M") < 410 * 2**20 < Path("i.cobs_classic").stat().st_size
    assert search.Index("i.cobs_classic").query(genomes[7]).to_frame().document.tolist() == ["d0007"]
    Path("i.cobs_classic").unlink()


def test_build_rejects_a_read_or_a_page_that_cannot_fit():
    Path("a.fq").write_bytes(b"@r\n%s\n+\n%s\n" % (b"ACGT" * 4_000_000, b"I" * 16_000_000))
    with pytest.raises(InputError, match="too long for memory"):
        search.build("a.fq", "i.cobs_compact", device="cpu", memory="420M")
    Path("a.fq").unlink()
    with pytest.raises(InputError, match="a page of 8,388,608 documents needs at least"):
        search.build(write_documents([[generate_bases(40)]]), "i.cobs_compact", page_size=2**20, memory="1G")
