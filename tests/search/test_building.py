import gzip
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from genokern import InputError, search
from genokern.cli import run_command
from genokern.search import api, document_reader, index_builder
from tests.helpers import format_fastq, generate_bases, list_messages
from tests.search.helpers import COBS_INDEX_NAMES, INDEX_KINDS, write_documents

GENOMES = [[generate_bases(100 + 37 * seed % 900, seed)] for seed in range(40)]


def compute_scores(path, queries):
    table = search.Index(path).query(queries, threshold=0).to_frame()
    return {(row.query, row.document): row.matched for row in table.itertuples()}


def unpack_filters(index):
    """Return the bits of each column of the only file of `index`."""
    [file] = index.files
    return [column for page in file.pages for column in np.unpackbits(page, axis=1, bitorder="little").T]


@pytest.mark.parametrize("name", COBS_INDEX_NAMES)
def test_index_equals_that_of_cobs_except_for_documents_with_n(device, reference, name):
    data_directory = reference / "search" / "data"
    search.build(data_directory / "genomes", name, page_size=1 if "p1" in name else None, device=device)
    actual = search.Index(name)
    expected = search.Index(data_directory / name)
    assert actual.files[0].header == expected.files[0].header
    for column, filters in enumerate(zip(unpack_filters(actual), unpack_filters(expected), strict=True)):
        assert np.array_equal(*filters) or "O1_Inaba" in actual.names[column]
    header_bytes = len(actual.files[0].header.encode())
    assert Path(name).read_bytes()[:header_bytes] == (data_directory / name).read_bytes()[:header_bytes]


@pytest.mark.skipif(not shutil.which("cobs"), reason="COBS is not on PATH")
@pytest.mark.parametrize(("kind", "page_size"), [("classic", None), ("compact", 2)])
def test_cobs_builds_identical_bytes_and_queries_an_extended_index(kind, page_size):
    path = Path(f"i.cobs_{kind}")
    search.build(write_documents(GENOMES), path, k=40, num_hashes=2, page_size=page_size)
    page_option = f"-p {page_size}" if page_size else ""
    command = f"cobs {kind}-construct -k 40 --num-hashes 2 {page_option} docs expected.cobs_{kind}"
    subprocess.run(command.split(), check=True)
    assert path.read_bytes() == Path(f"expected.cobs_{kind}").read_bytes()
    search.add(path, write_documents(GENOMES[:20], "new", 40))
    search.Index(path).query("docs/d0003.fa", threshold=0).write("hits.txt", "cobs")
    expected = subprocess.check_output(f"cobs query -t 0 -i {path} -f docs/d0003.fa".split())
    assert Path("hits.txt").read_bytes() == expected


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_spilling_and_small_blocks_give_identical_bytes(device, monkeypatch, kind):
    search.build(write_documents(GENOMES), f"expected.cobs_{kind}", threads=1)

    def plan_small_build(*arguments):
        return replace(index_builder.plan_build(*arguments), column_bytes=6000, buffer_bytes=100)

    monkeypatch.setattr(api, "plan_build", plan_small_build)
    monkeypatch.setattr(index_builder, "BLOCK_BYTES", 100)
    monkeypatch.setattr(index_builder, "_DOCUMENT_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(document_reader, "BLOCK_BYTES", 100)
    monkeypatch.setattr("genokern.io.input_streams.CHUNK_BYTES", 100)
    monkeypatch.setattr("genokern.formats.reads.read_files._PROBE_BYTES", 100)
    search.build("docs", f"actual.cobs_{kind}", threads=3, device=device)
    assert Path(f"actual.cobs_{kind}").read_bytes() == Path(f"expected.cobs_{kind}").read_bytes()


@pytest.mark.parametrize(
    ("kind", "page_size", "old_count"),
    [("compact", 2, 5), ("compact", 2, 16), ("compact", 2, 21), ("classic", None, 25)],
)
def test_add_preserves_old_scores_and_the_rate(kind, page_size, old_count):
    path = f"i.cobs_{kind}"
    queries = [genome for [genome] in GENOMES]
    search.build(write_documents(GENOMES[:old_count]), path, page_size=page_size)
    old_scores = compute_scores(path, queries)
    search.add(path, write_documents(GENOMES[old_count:], "new", old_count))
    new_scores = compute_scores(path, queries)
    assert len(old_scores) == old_count * len(queries)
    assert old_scores.items() <= new_scores.items()
    for number, query in enumerate(queries):
        assert new_scores[str(number), f"d{number:04}"] == len(query) - 30
    assert search.Index(path).false_positive_rates.max() < 0.32


def test_rejected_add_leaves_the_index_unchanged():
    search.build(write_documents(GENOMES[:3]), "i.cobs_classic")
    expected = Path("i.cobs_classic").read_bytes()
    with pytest.raises(InputError, match=r"d0004.fa would have a false-positive rate of 0\.[4-9]"):
        search.add("i.cobs_classic", write_documents([GENOMES[0], GENOMES[20]], "new", 3))
    with pytest.raises(InputError, match="already has a document d0000"):
        search.add("i.cobs_classic", "docs")
    assert Path("i.cobs_classic").read_bytes() == expected


def test_directories_and_lists_give_the_same_document_names(caplog):
    Path("docs/deep").mkdir(parents=True)
    Path("docs/deep/GCF_1.2_é x.FNA.gz").write_bytes(gzip.compress(f">r\n{GENOMES[0][0]}\n".encode()))
    Path("docs/reads.fq").write_text(format_fastq(GENOMES[1]))
    Path("docs/tiny.fa").write_text(">r\nACGT\n")
    Path("docs/notes.md").write_text("Not a genome")
    Path("docs/all.list").write_bytes(b"\xef\xbb\xbf# Comment\r\n\r\nreads.fq \r\ndocs/tiny.fa\r\n")
    for sources in ("docs", ["docs/all.list", Path("docs/deep"), "./docs/reads.fq"]):
        search.build(sources, "i.cobs_compact")
        assert search.Index("i.cobs_compact").names == ["GCF_1.2_é x", "reads", "tiny"]
    assert "can never be a hit; the first is docs/tiny.fa" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("index empty -o i.cobs_classic", "no documents in empty"),
        ("index absent.fa -o i.cobs_classic", "cannot read absent.fa"),
        ("index bad.list -o i.cobs_classic", "bad.list, line 1"),
        ("index p.faa -k 3 -o i.cobs_classic", "--no-canonicalize"),
        ("index docs", "--output is required"),
        ("index docs -o i.idx", "i.idx must end in .cobs_classic or .cobs_compact"),
        ("index docs -k 1000 -o i.cobs_classic", "lower -k"),
        ("index docs -k 1001 -o i.cobs_classic", "-k must be from 1 to 1000, got 1001"),
        ("index docs --num-hashes 0 -o i.cobs_classic", "--num-hashes must be from 1 to 64, got 0"),
        ("index docs -f 30 -o i.cobs_classic", "--false-positive-rate must be between 0 and 1"),
        ("index docs -f 1e-300 -o i.cobs_classic", "needs over"),
        ("index docs --page-size 3 -o i.cobs_compact", "--page-size must be 1, 2, 4, 8, or from 16"),
        ("index docs --page-size 2 -o i.cobs_classic", "--page-size applies only to compact indexes"),
        ("index docs --sig-size 99 -o i.cobs_compact", "--sig-size applies only to classic indexes"),
        ("add valid.cobs_compact p.faa -o i.cobs_classic", "i.cobs_classic must end in .cobs_compact"),
        ("query valid.cobs_compact", "expected an index and then the queries"),
        ("query valid.cobs_compact p.faa --threshold 80", "--threshold must be from 0 to 1"),
        ("query valid.cobs_compact p.faa -o valid.cobs_compact", "is an input"),
        ("query p.faa p.faa", "not a COBS index"),
    ],
)
def test_invalid_command_prints_one_error_and_creates_no_file(capsys, arguments, message):
    search.build(write_documents(GENOMES[:2]), "valid.cobs_compact")
    Path("empty").mkdir()
    Path("bad.list").write_text("absent.fa\n")
    Path("p.faa").write_text(">p\nMKVLAAGIVALLLAAGCSSS\n")
    expected_paths = sorted(Path().iterdir())
    assert run_command(["search", *arguments.split()]) == 1
    [line] = list_messages(capsys.readouterr().err)
    assert message in line
    assert sorted(Path().iterdir()) == expected_paths


def test_python_errors_name_keywords():
    with pytest.raises(InputError, match=r"^num_hashes must be from 1 to 64, got 65$"):
        search.build("docs", "i.cobs_compact", num_hashes=65)
    with pytest.raises(TypeError, match=r"^build\(\) got an unexpected keyword argument 'hashes'$"):
        search.build("docs", "i.cobs_compact", hashes=2)


def test_commands_build_extend_describe_and_query_an_index(capsys):
    assert run_command(["search", "index", write_documents(GENOMES[:9]), "-k", "21", "-o", "i.cobs_compact"]) == 0
    write_documents(GENOMES[9:], "new", 9)
    assert run_command(["search", "add", "i.cobs_compact", "new", "-o", "j.cobs_compact"]) == 0
    assert run_command(["search", "info", "j.cobs_compact"]) == 0
    expected_start = "property\tvalue\nkind\tcompact\nk\t21\ncanonical\tyes\nhashes\t1\ndocuments\t40\n"
    assert capsys.readouterr().out.startswith(expected_start)
    assert run_command(["search", "info", "i.cobs_compact", "--documents"]) == 0
    names = [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()]
    assert names == ["document", *(f"d{number:04}" for number in range(9))]
    assert run_command(["search", "query", "i.cobs_compact", "j.cobs_compact", GENOMES[8][0], "--plot", "p.png"]) == 0
    expected_hits = [f"query\td0008\t376\t376\t1.0000\t1.0000\t{name}.cobs_compact" for name in "ij"]
    assert capsys.readouterr().out.splitlines()[1:] == expected_hits
    assert run_command(["search", "query", "i.cobs_compact", "ACGT", "--plot", "p.png"]) == 0
    assert "shorter than 21" in capsys.readouterr().err
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
