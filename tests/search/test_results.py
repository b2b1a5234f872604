import copy
import csv
import io
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas
import pytest

from genokern import InputError, search
from genokern.cli import run_command
from genokern.search import results
from tests.helpers import generate_bases
from tests.search.helpers import override_task_limits, write_documents

GENOMES = [generate_bases(200, seed) for seed in range(300)]


@pytest.fixture
def index():
    search.build(write_documents([[genome] for genome in GENOMES]), "i.cobs_compact")
    return search.Index("i.cobs_compact")


def format_hits(hits, format="table"):
    output = io.BytesIO()
    hits.write(output, format)
    return output.getvalue().decode()


@pytest.mark.parametrize("copy_value", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_of_hits_and_indexes_are_equivalent(index, copy_value):
    index = search.Index(["i.cobs_compact"] * 2)
    hits = index.query({"short": "ACGT", "b": GENOMES[290], "a": GENOMES[7]})
    actual = copy_value(copy_value(hits))
    assert actual == hits != index.query({"short": "ACGT", "b": GENOMES[290], "a": GENOMES[8]})
    assert actual.to_frame().equals(hits.to_frame())
    assert format_hits(actual, "cobs") == format_hits(hits, "cobs")
    assert [label.get_text() for label in actual.plot().axes[0].get_xticklabels()] == ["d0007", "d0290"] * 2
    assert copy_value(index) == index
    assert copy_value(index).query(GENOMES[7]) == index.query(GENOMES[7])
    assert len(copy_value(index.query([])).to_frame()) == 0
    with pytest.raises(TypeError, match="single-pass"):
        copy_value(index.stream(GENOMES))


def test_pickles_omit_other_documents_and_can_be_concatenated(index):
    pickles = [pickle.dumps(index.query([genome])) for genome in GENOMES[:2]]
    assert len(pickles[0]) < 2000
    assert len(pickle.dumps(index)) < 500
    hits = search.Hits.concatenate(list(map(pickle.loads, pickles)))
    assert hits.query.tolist() == [0, 1]
    assert hits.to_frame().document.tolist() == ["d0000", "d0001"]


def test_process_pool_takes_an_index_and_returns_hits(index):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(index.query, GENOMES).result() == index.query(GENOMES)


def test_pickle_of_a_replaced_index_is_rejected(index):
    data = pickle.dumps(index)
    search.build("docs/d0003.fa", "i.cobs_compact")
    with pytest.raises(InputError, match=r"i\.cobs_compact has changed"):
        pickle.loads(data)


def test_names_are_escaped_in_all_outputs(capsys):
    names = ['"open', "*star", "=1+1", r"$\x$", "tab_name"]
    for name, genome in zip(names, GENOMES, strict=False):
        Path(f"{name}.fa").write_text(f">{name}\n{genome}\n")
    Path("q.fa").write_text("".join(Path(f"{name}.fa").read_text() for name in names))
    search.build([f"{name}.fa" for name in names], "@i.cobs_classic")
    # COBS writes a tab in a file's name into its index.
    Path("@i.cobs_classic").write_bytes(Path("@i.cobs_classic").read_bytes().replace(b"tab_name", b"tab\tname"))
    expected = ['"open', "*star", "'=1+1", r"$\x$", r"tab\tname"]

    def read_table(*arguments):
        assert run_command(["search", *arguments]) == 0
        return pandas.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")

    table = read_table("query", "@i.cobs_classic", "q.fa", "--plot", "p.png")
    assert table.document.tolist() == expected
    assert table["query"].tolist()[:4] == expected[:4]
    table = read_table("info", "@i.cobs_classic", "--documents")
    assert sorted(table.document) == sorted(expected)
    assert set(table["index"]) == {"'@i.cobs_classic"}

    hits = search.Index("@i.cobs_classic").query("q.fa")
    assert hits.to_frame().document.tolist() == [*names[:4], "tab\tname"]
    rows = list(csv.reader(format_hits(hits, "cobs").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
    assert rows[::2] == [[f"*{name}", "1"] for name in names]
    assert rows[1::2] == [[name, "170"] for name in ['"open', r"\*star", "=1+1", r"$\x$", r"tab\tname"]]


@pytest.mark.parametrize("format", ["table", "cobs"])
@pytest.mark.parametrize("queries", [["A", "A", GENOMES[0], "A", GENOMES[1], GENOMES[2], "A"], GENOMES[0]])
def test_output_is_independent_of_the_chunk_size(index, monkeypatch, queries, format):
    hits = index.query(queries, threshold=0, limit=3)
    expected = format_hits(hits, format)
    for chunk_bytes in (1, 700):
        monkeypatch.setattr(results, "_CHUNK_BYTES", chunk_bytes)
        assert format_hits(hits, format) == expected


def test_series_labels_are_query_names(index):
    hits = index.query(pandas.Series(GENOMES[:3], index=[7, 8, 9])[1:])
    assert hits.to_frame()["query"].tolist() == ["8", "9"]


@pytest.mark.parametrize("batch_length", [60, 10**6])
def test_unusable_queries_are_counted(index, device, monkeypatch, batch_length):
    override_task_limits(monkeypatch, device, target_length=batch_length)
    interrupted = "N".join([GENOMES[0][:30]] * 5)
    queries = ["", GENOMES[0][:30], GENOMES[0][:31], interrupted, "N" * 200, f"{interrupted}A", "N" * 64 + GENOMES[1]]
    expected = {"queries": {"shorter than 31": 2, "no usable k-mer": 2}}
    index = search.Index("i.cobs_compact", device=device)
    assert index.query(queries).input_summary.filtered == expected
    stream = index.stream(queries)
    format_hits(stream)
    assert stream.input_summary.filtered == expected


def test_query_is_usable_if_any_index_can_use_it(index):
    search.build("docs", "j.cobs_compact", k=15)
    hits = search.Index(["i.cobs_compact", "j.cobs_compact"]).query([GENOMES[0][:15], GENOMES[0][:14]])
    assert hits.input_summary.filtered == {"queries": {"shorter than 15": 1}}


def test_input_without_any_usable_query_is_an_error(index, capsys):
    Path("q.fa").write_text(f">primer\n{GENOMES[0][:20]}\n>protein\n{'MKVLAAGIVE' * 9}\n")
    assert run_command(["search", "query", "i.cobs_compact", "q.fa", "-o", "hits.tsv"]) == 1
    assert "all queries in q.fa were filtered out (shorter than 31: 1, no usable k-mer: 1)" in capsys.readouterr().err
    assert not Path("hits.tsv").exists()
    for queries in ("genes", ["q.fa"], "MKVLAAGIVE" * 9):
        with pytest.raises(InputError, match="expected DNA or the path of a file"):
            index.query(queries)
    assert len(index.query(["ACGT", "N" * 50])) == 0
