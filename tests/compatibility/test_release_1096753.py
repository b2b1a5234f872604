"""The manual's examples and the stored files of the release at commit 1096753 keep working.

That release wrote the files in `release_1096753/` from the random sequences in its `genomes/`.
"""

import json
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import genokern
from genokern.cli import run_command
from tests.helpers import run_shell_examples

RELEASE_DIRECTORY = Path(__file__).with_name("release_1096753")
EXAMPLES = tomllib.loads((RELEASE_DIRECTORY / "examples.toml").read_text())
GENOME_PATHS = [Path("genomes", f"g{index}.fa") for index in range(3)]


@pytest.fixture
def stored_files():
    shutil.copytree(RELEASE_DIRECTORY, ".", dirs_exist_ok=True)


def read_sequences(path):
    return path.read_text().split()[1::2]


def count_canonical_kmers(k):
    counts = Counter()
    for path in GENOME_PATHS:
        for sequence in read_sequences(path):
            for start in range(len(sequence) - k + 1):
                kmer = sequence[start : start + k]
                counts[min(kmer, kmer[::-1].translate(str.maketrans("ACGT", "TGCA")))] += 1
    return counts


def to_dict(counts):
    return dict(counts.to_frame().itertuples(index=False))


@pytest.mark.parametrize("page", [page for page in EXAMPLES if "python" in EXAMPLES[page]])
def test_python_examples_run(page):
    exec(EXAMPLES[page]["python"], {})


@pytest.mark.parametrize("page", [page for page in EXAMPLES if "shell" in EXAMPLES[page]])
def test_shell_examples_run(page):
    run_shell_examples(EXAMPLES[page]["shell"])


@pytest.mark.usefixtures("stored_files")
def test_kff_file_has_its_counts_and_full_spectrum():
    expected = count_canonical_kmers(21)
    counts = genokern.kmers.load("counts.kff")
    assert to_dict(counts) == {kmer: count for kmer, count in expected.items() if count >= 2}
    assert run_command(["kmers", "histogram", "counts.kff", "-o", "histogram"]) == 0
    histogram = dict(map(int, line.split()) for line in Path("histogram").read_text().splitlines())
    assert histogram == Counter(expected.values())


@pytest.mark.usefixtures("stored_files")
@pytest.mark.parametrize("layout", ["classic", "compact"])
def test_index_finds_all_genomes_and_equals_a_new_one(layout):
    queries = {path.stem: read_sequences(path)[0] for path in GENOME_PATHS}
    hits = genokern.search.Index(f"index.cobs_{layout}").query(queries, threshold=1).to_frame()
    assert list(zip(hits["query"], hits["document"], strict=True)) == [(name, name) for name in queries]
    genokern.search.build("genomes", f"new.cobs_{layout}")
    assert Path(f"new.cobs_{layout}").read_bytes() == Path(f"index.cobs_{layout}").read_bytes()


@pytest.mark.usefixtures("stored_files")
def test_kmer_checkpoint_is_accepted():
    counts = genokern.kmers.count(GENOME_PATHS, k=21, threads=1, checkpoint="count_checkpoint")
    assert to_dict(counts) == {kmer: count for kmer, count in count_canonical_kmers(21).items() if count >= 2}


@pytest.mark.usefixtures("stored_files")
def test_scan_checkpoint_is_accepted():
    genokern.epistasis.simulate("study", samples=100, variants=30)
    expected = genokern.epistasis.pairs("study", top=5, p_value=1).to_frame()
    assert (
        genokern.epistasis.pairs("study", top=5, p_value=1, checkpoint="pairs_checkpoint").to_frame().equals(expected)
    )


@pytest.mark.usefixtures("stored_files")
def test_report_renders_and_has_the_keys_of_a_new_one():
    assert run_command(["report", "report.json", "-o", "page.html"]) == 0
    stored_report = json.loads(Path("report.json").read_text())
    assert f"Bottleneck: {stored_report['bottleneck']}." in Path("page.html").read_text()
    with genokern.recording("new.json"):
        genokern.kmers.count(GENOME_PATHS, k=21, min_count=2, threads=1, memory="1G").write("new.kff")
    new_report = json.loads(Path("new.json").read_text())
    assert new_report.keys() == stored_report.keys()
    assert new_report["stages"].keys() == stored_report["stages"].keys()
    assert new_report["jobs"] == stored_report["jobs"]
    assert new_report["throughput"][0].keys() == stored_report["throughput"][0].keys()
