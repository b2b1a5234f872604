"""The estimates from which `auto` selects a device, for inputs whose size says little."""

import gzip
import math
from pathlib import Path

import pytest

import genokern
from genokern.formats.likelihoods import pairhmm_text
from genokern.runtime import runtime
from genokern.runtime.placement import CPU_TARGET
from tests.helpers import create_pipe


@pytest.fixture
def estimates(monkeypatch):
    """Return the list to which the CPU's estimated seconds for each job are appended."""

    def record_estimate(operation, workload, *arguments):
        seconds.append(operation.get_implementation("cpu").estimate_seconds(workload))
        return CPU_TARGET

    seconds = []
    monkeypatch.setattr(runtime, "select_fastest_target", record_estimate)
    return seconds


def test_estimate_of_compressed_reads_is_near_that_of_their_text(inputs, estimates):
    Path("r.fq.gz").write_bytes(gzip.compress((inputs / "reads.normal.fq").read_bytes(), 1))
    for path in (inputs / "reads.normal.fq", "r.fq.gz"):
        genokern.kmers.count(path)
    assert 0.5 < estimates[1] / estimates[0] < 2


def test_rare_alleles_lower_the_estimate(estimates):
    for maf in ((0.2, 0.5), (0.01, 0.02)):
        genokern.epistasis.simulate("study", samples=5000, variants=50, maf=maf)
        genokern.epistasis.pairs("study")
    assert estimates[1] < estimates[0] / 2


@pytest.mark.parametrize("is_long", [False, True])
def test_estimate_of_a_pipe_of_batches_is_exact_or_infinite(estimates, monkeypatch, is_long):
    genokern.pairhmm.simulate("b.in", regions=60 if is_long else 6, reads=3, haplotypes=2)
    expected = genokern.pairhmm.likelihoods("b.in").values
    monkeypatch.setattr(pairhmm_text, "BLOCK_BYTES", 3000)
    assert genokern.pairhmm.likelihoods(create_pipe(Path("b.in").read_bytes())).values.tolist() == expected.tolist()
    assert estimates[1] == (math.inf if is_long else pytest.approx(estimates[0]))


@pytest.mark.parametrize(("variant_count", "expected_device"), [(200, "cpu"), (30_000, "cuda:0")])
def test_auto_selects_the_gpu_only_for_a_long_job(gpu, variant_count, expected_device, caplog):
    genokern.epistasis.simulate("study", samples=2000, variants=variant_count)
    with caplog.at_level("INFO"):
        genokern.epistasis.pairs("study", threads=1)
    assert f" on {expected_device} " in caplog.text
