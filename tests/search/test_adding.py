import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from genokern import InputError, search
from genokern.cli import run_command
from genokern.formats.indexes.cobs import CobsFile
from genokern.search import api, rates
from tests.helpers import COMMAND, format_fastq, generate_bases, sample_reads
from tests.search.helpers import COBS_INDEX_NAMES, INDEX_KINDS


def write_genome(path, length=20_000, seed=0):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f">contig\n{generate_bases(length, seed)}\n")
    return path


def measure_rate(path, name):
    file = CobsFile(path)
    page_index, column = divmod(file.names.tolist().index(name), file.header.documents_per_page)
    density = np.mean(file.pages[page_index][:, column // 8] >> column % 8 & 1)
    return density**file.header.term_parameters.hash_count


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_concurrent_threads_preserve_all_documents_through_a_symlink(kind):
    search.build(write_genome("old.fa"), f"i.cobs_{kind}")
    Path(f"link.cobs_{kind}").symlink_to(f"i.cobs_{kind}")
    indexes = [f"i.cobs_{kind}", f"link.cobs_{kind}"] * 3
    documents = [write_genome(f"new{seed}.fa", seed=seed) for seed in range(1, 7)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(search.add, indexes, documents))
    index = search.Index(f"i.cobs_{kind}")
    for document in ["old.fa", *documents]:
        assert index.query(document).to_frame().document.tolist() == [Path(document).stem]
    assert Path(f"link.cobs_{kind}").is_symlink()


def test_concurrent_commands_preserve_both_documents():
    search.build(write_genome("old.fa"), "i.cobs_compact")
    documents = [write_genome(f"new{seed}.fa", 500_000, seed) for seed in (1, 2)]
    processes = [subprocess.Popen([*COMMAND, "search", "add", "i.cobs_compact", path]) for path in documents]
    assert [process.wait() for process in processes] == [0, 0]
    assert sorted(search.Index("i.cobs_compact").names) == ["new1", "new2", "old"]


def test_add_waits_for_a_running_build(monkeypatch):
    search.build(write_genome("old.fa"), "i.cobs_compact")
    add_thread = threading.Thread(target=search.add, args=["i.cobs_compact", write_genome("added.fa")])
    measure_documents = api.measure_documents

    def start_add_thread(*arguments):
        monkeypatch.setattr(api, "measure_documents", measure_documents)
        add_thread.start()
        add_thread.join(timeout=0.5)
        return measure_documents(*arguments)

    monkeypatch.setattr(api, "measure_documents", start_add_thread)
    search.build(write_genome("rebuilt.fa"), "i.cobs_compact")
    add_thread.join()
    assert search.Index("i.cobs_compact").names == ["rebuilt", "added"]


@pytest.mark.parametrize("hash_count", [1, 3])
@pytest.mark.parametrize("rate", [0.001, 0.05, 0.25, 0.3, 0.6])
@pytest.mark.parametrize("old_count", [3, 8])
def test_new_document_gets_the_rate_of_the_index(rate, hash_count, old_count):
    documents = [write_genome(f"old{seed}.fa", 600 + 100 * seed, seed) for seed in range(old_count)]
    search.build(documents, "i.cobs_compact", k=21, num_hashes=hash_count, false_positive_rate=rate, page_size=1)
    summary = search.add("i.cobs_compact", write_genome("new.fa", 16_000, 99))
    assert float(summary.inferred["false-positive rate"].split(",")[0]) == pytest.approx(rate, rel=0.05)
    assert 0.9 * rate < measure_rate("i.cobs_compact", "new") < 1.05 * rate
    header = CobsFile("i.cobs_compact").header
    assert header.term_parameters == (21, 1, hash_count)
    assert header.row_bytes == 1


def test_command_infers_the_rate_unless_it_is_specified(capsys):
    documents = [write_genome(f"old{seed}.fa", 100, seed) for seed in range(8)]
    assert run_command(["search", "index", *documents, "-f", "0.001", "--page-size", "1", "-o", "i.cobs_compact"]) == 0
    write_genome("new.fa", 5000, 9)
    assert run_command(["search", "add", "i.cobs_compact", "new.fa", "-f", "0.1", "-o", "j.cobs_compact"]) == 0
    assert measure_rate("j.cobs_compact", "new") == pytest.approx(0.1, rel=0.1)
    assert run_command(["search", "add", "i.cobs_compact", "new.fa"]) == 0
    assert measure_rate("i.cobs_compact", "new") == pytest.approx(0.001, rel=0.02)
    assert capsys.readouterr().err.count("Using false-positive rate: 0.001") == 1


def test_classic_index_rejects_a_document_above_its_inferred_rate():
    search.build(write_genome("old.fa", 2345), "i.cobs_classic", false_positive_rate=0.001)
    search.add("i.cobs_classic", write_genome("equal.fa", 2345, 1))
    with pytest.raises(InputError, match=r"large.fa would have a false-positive rate of 0.00431 .* above 0.001"):
        search.add("i.cobs_classic", write_genome("large.fa", 10_030, 2))


@pytest.mark.parametrize("row_count", [65_536, 150_000])
def test_explicit_filter_size_leaves_capacity_for_larger_documents(row_count):
    search.build(write_genome("old.fa", 500), "i.cobs_classic", sig_size=row_count)
    search.add("i.cobs_classic", write_genome("new.fa", 20_000, 1))
    assert CobsFile("i.cobs_classic").header.row_counts == (row_count,)


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_index_of_read_sets_does_not_grow_for_a_similar_one(kind):
    for seed in range(2):
        Path(f"{seed}.fq").write_text(format_fastq(sample_reads(generate_bases(9000 - 200 * seed, seed), 2000)))
    search.build("0.fq", f"i.cobs_{kind}")
    expected_row_counts = CobsFile(f"i.cobs_{kind}").header.row_counts
    search.add(f"i.cobs_{kind}", "1.fq")
    assert CobsFile(f"i.cobs_{kind}").header.row_counts == expected_row_counts


def test_repeated_additions_do_not_change_the_inferred_rate():
    search.build(write_genome("0.fa", 300), "i.cobs_compact", false_positive_rate=0.01, page_size=1)
    for seed in range(1, 30):
        search.add("i.cobs_compact", write_genome(f"{seed}.fa", 300 + 20 * seed, seed))
    assert rates.infer_rate(CobsFile("i.cobs_compact")) == 0.01


@pytest.mark.parametrize("name", COBS_INDEX_NAMES)
def test_inferred_rate_of_a_cobs_index_is_the_default(reference, name):
    assert rates.infer_rate(CobsFile(reference / "search" / "data" / name)) == 0.3
