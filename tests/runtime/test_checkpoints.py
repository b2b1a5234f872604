import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from genokern import InputError, bicluster, epistasis, kmers
from genokern.cli import run_command
from genokern.epistasis.pair_scan import tiles as pair_tiles
from genokern.epistasis.triple_scan import tiles as triple_tiles
from genokern.runtime import checkpoints
from genokern.runtime.checkpoints import Checkpoint, ResultCache
from tests.epistasis.helpers import override_triple_limits
from tests.helpers import COMMAND
from tests.runtime.helpers import JOBS, forbid_local_execution, run_job

JOB_VARIANTS = {
    "top pairs": lambda directory, **options: epistasis.pairs(directory / "study", p_value=1, top=70_000, **options),
    "many pairs": lambda directory, **options: epistasis.pairs(
        directory / "study", p_value=0.2, min_distance=5000, **options
    ),
    "permuted": lambda directory, **options: epistasis.triples(
        directory / "study", chromosomes="1-3", permutations=3, **options
    ),
    "refitted": lambda directory, **options: epistasis.pairs(
        directory / "study", p_value=0.001, covariates=np.random.default_rng(1).normal(size=(300, 2)), **options
    ),
    "few genes": lambda directory, **options: bicluster.find(np.random.default_rng(1).normal(size=(90, 40)), **options),
    "poisson": lambda directory, **options: bicluster.find(directory / "matrix", poisson=True, **options),
}


def fail_on_call(*arguments):
    raise AssertionError("a step ran again")


@pytest.fixture
def assert_resumes(inputs, monkeypatch):
    """Return a function that resumes a job from several truncations of a checkpoint with minimal intervals."""

    def assert_job_resumes(job, **options):
        monkeypatch.setitem(JOBS, job, (JOBS | JOB_VARIANTS)[job])
        expected = run_job(job, inputs, **options)
        monkeypatch.setattr(checkpoints, "CHECKPOINT_INTERVAL_SECONDS", 0)
        assert run_job(job, inputs, checkpoint="state", **options) == expected
        for fraction in (0.9, 0.5, 0.1):
            os.truncate("state/results", int(fraction * Path("state/results").stat().st_size))
            assert run_job(job, inputs, checkpoint="state", **options) == expected

    return assert_job_resumes


@pytest.mark.parametrize("job", JOBS | JOB_VARIANTS)
def test_job_resumes_from_any_truncation(assert_resumes, job):
    assert_resumes(job)


@pytest.mark.parametrize("job", ["pairs", "top pairs", "triples"])
def test_scan_with_split_tasks_resumes(assert_resumes, device, job, monkeypatch):
    monkeypatch.setattr(pair_tiles, "MAX_CANDIDATES", 300 if job == "pairs" else 2**15)
    monkeypatch.setattr(triple_tiles, "MAX_CANDIDATES", 5000)
    override_triple_limits(monkeypatch, device, 20, 64, 512 if device == "cpu" else 64)
    assert_resumes(job, device=device)


@pytest.mark.parametrize(
    ("job", "steps"),
    [
        ("permuted", ["epistasis.prepared_study.PhenotypePermuter.pack_permutation"]),
        ("refitted", ["epistasis.statistics.covariate_refits.CovariateRefitter.refit_hits"]),
        ("count", ["formats.reads.read_files.ReadFiles.read_file_blocks"]),
        ("count short", ["formats.reads.read_files.ReadFiles.read_file_blocks"]),
        (
            "somatic",
            [
                "formats.reads.read_files.ReadFiles.read_file_blocks",
                "kmers.somatic_calling.read_extraction.ReadIndex.align_reads",
            ],
        ),
        ("bicluster", ["bicluster.expansion.BiclusterExpander.expand_seed"]),
    ],
)
def test_finished_steps_are_not_repeated(inputs, job, steps, monkeypatch):
    monkeypatch.setitem(JOBS, job, (JOBS | JOB_VARIANTS)[job])
    expected = run_job(job, inputs, checkpoint="state")
    for step in steps:
        monkeypatch.setattr(f"genokern.{step}", fail_on_call)
    assert run_job(job, inputs, checkpoint="state") == expected


@pytest.mark.parametrize("job", JOBS)
def test_complete_checkpoint_executes_no_task(inputs, job, monkeypatch):
    expected = run_job(job, inputs)
    assert run_job(job, inputs, checkpoint="state") == expected
    with monkeypatch.context() as patch:
        forbid_local_execution(patch)
        assert run_job(job, inputs, checkpoint="state") == expected
    results = bytearray(Path("state/results").read_bytes())
    results[60] ^= 1
    Path("state/results").write_bytes(results[:-5])
    assert run_job(job, inputs, checkpoint="state") == expected


def test_job_resumes_after_sigkill(inputs):
    arguments = ["epistasis", "triples", str(inputs / "study"), "--chr", "1-8", "--threads", "1", "--device", "cpu"]
    with subprocess.Popen([*COMMAND, *arguments, "--checkpoint", "state", "-o", "resumed", "--quiet"]) as process:
        while process.poll() is None and not (Path("state/results").exists() and Path("state/results").stat().st_size):
            time.sleep(0.005)
        process.kill()
    assert not Path("resumed").exists()
    assert (
        run_command([*arguments, "--checkpoint", "state", "-o", "resumed"])
        == run_command([*arguments, "-o", "uninterrupted"])
        == 0
    )
    assert Path("resumed").read_bytes() == Path("uninterrupted").read_bytes()


@pytest.mark.parametrize(
    ("job", "change"),
    [
        ("pairs", {"covariates": np.random.default_rng(1).normal(size=(300, 2))}),
        ("somatic", {"preset": "smufin", "k": 31, "min_quality": 0}),
        ("bicluster", {"query": "gene0"}),
    ],
)
def test_checkpoint_is_rejected_if_an_option_of_a_late_step_differs(inputs, job, change):
    run_job(job, inputs, checkpoint="state")
    with pytest.raises(InputError, match="is a checkpoint that differs"):
        run_job(job, inputs, checkpoint="state", **change)


def test_checkpoint_of_another_job_is_rejected(inputs):
    run_job("pairs", inputs, checkpoint="state")
    for options, message in (
        ({"p_value": 0.02}, "its options"),
        ({"p_value": 0.01, "exclude": ["snp1"]}, "its inputs"),
    ):
        with pytest.raises(InputError, match=message):
            epistasis.pairs(inputs / "study", checkpoint="state", **options)
    with pytest.raises(InputError, match="its job"):
        run_job("call", inputs, checkpoint="state")
    with pytest.raises(InputError, match="its job"):
        bicluster.expand(inputs / "matrix", bicluster.find(inputs / "matrix"), checkpoint="state")
    with pytest.raises(InputError, match="contains other files"):
        run_job("pairs", inputs, checkpoint=".")
    with pytest.raises(InputError, match="can be read again"):
        kmers.count(sequences=["ACGT"], checkpoint="new")


def test_flipped_bit_in_results_never_changes_a_result():
    key = bytes(range(32))
    Checkpoint("state", "job", [], {}).append_result(key, np.arange(3))
    original = Path("state/results").read_bytes()
    for bit_index in range(8 * len(original)):
        corrupt = bytearray(original)
        corrupt[bit_index // 8] ^= 1 << bit_index % 8
        Path("state/results").write_bytes(corrupt)
        assert Checkpoint("state", "job", [], {}).read_result(key) == []


def test_results_of_another_source_are_not_reused(monkeypatch):
    def compute_once(inputs, value):
        result_cache = ResultCache(Checkpoint("state", "job", inputs, {}))
        return result_cache.get_or_compute("key", lambda: value)

    assert [compute_once([1], "first"), compute_once([1], "second")] == ["first", "first"]
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "compute_source_digest", lambda: "another")
        assert compute_once([1], "third") == "third"
    assert compute_once([2], "fourth") == "fourth"
