import csv
import io
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import InputError, search
from genokern.runtime.runtime import Runtime
from genokern.runtime.workers import DeviceCache
from genokern.search import query_planner
from tests.helpers import format_fastq, generate_bases
from tests.reference import search as model
from tests.reference.kmers import reverse_complement
from tests.search.helpers import COBS_INDEX_NAMES, METHODS, override_task_limits, write_documents

SEGMENTS = st.one_of(st.builds(generate_bases, st.integers(0, 120), st.integers(0, 2)), st.text("acgtN", max_size=9))
SEQUENCES = st.lists(SEGMENTS, max_size=4).map("".join)


def list_hits(hits):
    columns = (hits.query, hits.document, hits.matched, hits.kmers)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def assert_matches_model(index, documents, queries, threshold, method):
    """Assert that the filters of `index` and its hits for `queries` are those of the model for `documents`."""
    [file] = index.files
    parameters = file.header.term_parameters
    expected = []
    for document, (name, row_count) in enumerate(zip(index.names, index.to_frame().rows, strict=True)):
        expected_rows = model.build_filter(documents[int(name[1:])], *parameters, row_count)
        page_index, column = divmod(document, file.header.documents_per_page)
        stored_bits = file.pages[page_index][:, column // 8] >> column % 8 & 1
        assert set(np.flatnonzero(stored_bits).tolist()) == expected_rows
        for query_index, query in enumerate(queries):
            score = model.compute_score(query, expected_rows, *parameters, row_count, method)
            if model.is_hit(*score, threshold):
                expected.append((query_index, document, *score))
    expected.sort(key=lambda hit: (hit[0], -hit[2], hit[1]))
    assert list_hits(index.query(queries, threshold=threshold, method=method)) == expected


def test_model_hash_equals_known_xxh64_values():
    actual = [model.compute_xxh64(b"ACGT" * 7 + b"ACA", seed) for seed in (0, 1)]
    assert actual == [0x487ADFB22E54EEDB, 0x4476AF9A34BA8A4A]


@settings(max_examples=40)
@given(
    documents=st.lists(st.lists(SEQUENCES, min_size=1, max_size=2), max_size=10),
    queries=st.lists(SEQUENCES, max_size=4),
    k=st.one_of(st.integers(1, 9), st.integers(10, 75)),
    hash_count=st.sampled_from([1, 1, 3]),
    is_canonical=st.booleans(),
    threshold=st.sampled_from([0, 0.55, 1]),
)
@pytest.mark.parametrize("method", METHODS)
def test_random_search_matches_the_model(device, method, documents, queries, k, hash_count, is_canonical, threshold):
    documents = [[generate_bases(90)], *documents]
    queries = [*queries, reverse_complement(generate_bases(90))]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "i.cobs_compact")
        write_documents(documents, directory)
        search.build(directory, path, k=k, num_hashes=hash_count, canonicalize=is_canonical, page_size=1, device=device)
        assert_matches_model(search.Index(path, device=device), documents, queries, threshold, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("document_count", "kind"),
    [(1, "classic"), (129, "classic"), (257, "classic"), (513, "classic"), (4200, "classic"), (700, "compact")],
)
def test_row_widths_past_tile_boundaries_match_the_model(device, method, document_count, kind):
    genome = generate_bases(300)
    documents = [[genome[number % 271 :][: 20 + number % 13]] for number in range(document_count)]
    search.build(write_documents(documents), f"i.cobs_{kind}", k=15, device="cpu")
    queries = [genome[:22], genome[150:170], genome[-60:-40]]
    assert_matches_model(search.Index(f"i.cobs_{kind}", device=device), documents, queries, 0.6, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("k", "hash_count"), [(7, 1), (31, 2), (1000, 1)])
def test_queries_of_several_chunks_match_the_model(device, method, k, hash_count):
    genome = generate_bases(5000)
    # The second document reaches the threshold only at the query's end.
    documents = [[genome], [genome[1000:]], [generate_bases(5000, 1)]]
    queries = [genome, genome[:2100] + "N" + genome[2101:]]
    search.build(
        write_documents(documents), "i.cobs_classic", k=k, num_hashes=hash_count, sig_size=70_001, device=device
    )
    assert_matches_model(search.Index("i.cobs_classic", device=device), documents, queries, 0.7, method)


def test_score_exceeds_16_bits(device):
    genome = generate_bases(70_030)
    search.build(write_documents([[genome]]), "i.cobs_compact")
    assert list_hits(search.Index("i.cobs_compact", device=device).query(genome)) == [(0, 0, 70_000, 70_000)]


@pytest.mark.parametrize("method", METHODS)
def test_hits_are_independent_of_batches_slabs_and_threads(device, monkeypatch, method):
    sources = search.simulate("c", documents=150, length=3000, queries=140, query_length=200, species=30)
    paths = ["a.cobs_compact", "b.cobs_classic"]
    search.build("c/genomes", paths[0])
    search.build("c/genomes", paths[1], k=21, num_hashes=2, false_positive_rate=0.1)

    def query_index(index):
        return index.query("c/queries.fa", limit=7, method=method)

    expected = query_index(search.Index(paths, device="cpu", threads=1))
    table = expected.to_frame()
    assert sources.items() <= set(zip(table["query"], table["document"], strict=True))
    assert query_index(search.Index(paths, device=device)) == expected
    override_task_limits(monkeypatch, device, target_length=4000, max_pair_count=4000, max_filter_bytes=10**6)
    monkeypatch.setattr(query_planner, "_MAX_INLINE_LOOKUPS", 0)
    monkeypatch.setattr(Runtime, "create_device_cache", lambda *_: DeviceCache(100_000, 2))
    index = search.Index(paths, device=device, threads=3)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(query_index, [index] * 3)) == [expected] * 3


def test_auto_retains_the_accelerator_and_its_slabs_for_large_queries(device, monkeypatch, caplog):
    if device == "cpu":
        pytest.skip("the CPU reads the mapped file")
    genome = generate_bases(1000)
    search.build(write_documents([[genome]]), "i.cobs_compact", device="cpu")
    index = search.Index("i.cobs_compact")
    placement = Runtime(device=device).get_default_placement()
    monkeypatch.setattr(query_planner, "_MAX_INLINE_LOOKUPS", 500)
    with monkeypatch.context() as patch:
        patch.setattr(Runtime, "select_placement", lambda *_: placement)
        expected = index.query(genome)
    monkeypatch.setattr(f"genokern.search.backends.{device}.upload_rows", lambda *_: pytest.fail("second upload"))
    with caplog.at_level("INFO", "genokern"):
        assert index.query(genome) == expected
        assert f" on {placement} in " in caplog.messages[-1]
        index.query(genome[:100])
        assert " on cpu in " in caplog.messages[-1]


@pytest.mark.parametrize("method", METHODS)
def test_corrected_fraction_estimates_the_true_fraction(method):
    genomes = [generate_bases(length, length) for length in (20_000, 40_000)]
    search.build(write_documents([[genome] for genome in genomes]), "i.cobs_classic", num_hashes=2)
    index = search.Index("i.cobs_classic")
    assert index.false_positive_rates == pytest.approx([0.107, 0.3], abs=0.015)
    hits = index.query(genomes[1][:2000] + generate_bases(2000, 1), threshold=0, method=method)
    assert hits.corrected == pytest.approx([0.5, 0], abs=0.05)


def test_all_forms_of_a_query_give_the_same_hit():
    genome = generate_bases(200)
    search.build(write_documents([[genome]]), "i.cobs_classic")
    index = search.Index("i.cobs_classic")
    wrapped = f"{genome[:70]}\r\n{genome[70:].lower()}\r\n"
    Path("q.fa").write_bytes(f"\ufeff>short\r\nACGT\r\n> gène one\r\n{wrapped}>\r\n".encode())
    Path("q.fq").write_text(format_fastq(["", genome]))
    for queries in (genome, genome.encode(), wrapped, [wrapped], iter([genome]), {"x": genome}, "q.fa", Path("q.fq")):
        table = index.query(queries).to_frame()
        assert table[["document", "matched", "kmers"]].values.tolist() == [["d0000", 170, 170]]
    output = io.BytesIO()
    index.query("q.fa").write(output, "cobs")
    index.query(genome).write(output, "cobs")
    index.query([]).write(output)
    header = "query\tdocument\tmatched\tkmers\tfraction\tcorrected\n"
    assert output.getvalue().decode() == f"*short\t0\n*gène\t1\nd0000\t170\n*\t0\nd0000\t170\n{header}"


@pytest.mark.parametrize(
    ("queries", "options", "message"),
    [
        ("ACGT", {"threshold": 80}, "^threshold must be from 0 to 1, such as 0.8, got 80$"),
        ("ACGT", {"limit": -1}, "^limit must be at least 1, or 0 for no limit, got -1$"),
        ("ACGT", {"method": "guess"}, "^method must be lookup or filter, got 'guess'$"),
        ("absent.fa", {}, "cannot read absent.fa"),
        ([3], {}, "query 0 must be a string or bytes"),
        ({"a\tb": "ACGT"}, {}, "must not contain a tab or a line break"),
    ],
)
def test_invalid_query_is_rejected(queries, options, message):
    search.build(write_documents([[generate_bases(200)]]), "i.cobs_classic")
    with pytest.raises(InputError, match=message):
        search.Index("i.cobs_classic").query(queries, **options)


@pytest.mark.parametrize("name", COBS_INDEX_NAMES)
def test_output_equals_that_of_cobs(device, reference, name):
    data_directory = reference / "search" / "data"
    index = search.Index(data_directory / name, device=device)
    for case_name, query_name, options in [
        ("genes", "genes.fa", {}),
        ("genes_t0", "genes.fa", {"threshold": 0}),
        ("genes_t0.5_l3", "genes.fa", {"threshold": 0.5, "limit": 3}),
        ("reads", "reads.fq", {}),
        ("contig_t0", "contig.fa.gz", {"threshold": 0}),
    ]:
        index.stream(data_directory / query_name, **options).write("hits.txt", "cobs")
        expected_path = data_directory / "expected" / f"{Path(name).stem}.{case_name}.txt"
        assert Path("hits.txt").read_text() == expected_path.read_text()


def test_reference_cases_give_the_expected_scores(device, reference):
    expected_paths = sorted((reference / "search" / "cases").glob("*/right.tsv"))
    assert len(expected_paths) == 9
    for expected_path in expected_paths:
        case = expected_path.parent
        sources = sorted(case.glob("batch*")) or sorted(case.glob("lists/from_list.list")) or [case / "docs"]
        options = {"k": 8, "canonicalize": False} if case.name == "protein" else {}
        search.build(sources[0], "i.cobs_classic", num_hashes=8, sig_size=65536, device=device, **options)
        for source in sources[1:]:
            search.add("i.cobs_classic", source, device=device)
        table = search.Index("i.cobs_classic", device=device).query(case / "query.fa", threshold=0).to_frame()
        actual = table[["query", "document", "kmers", "matched"]].astype(str).values.tolist()
        expected = csv.reader(expected_path.read_text().splitlines()[1:], delimiter="\t")
        assert sorted(actual) == sorted(row for row in expected if row[2] != "0"), case.name
