"""Jobs stay within `--memory`, or are rejected before the scan."""

import re

import numpy as np
import pytest

from genokern import InputError, epistasis
from genokern.epistasis import driver
from genokern.runtime.limits import parse_size
from tests.epistasis.helpers import generate_study, write_table


def find_accepted_limit(job):
    """Return the memory limit that `job` accepts, by following the minimum in each of its errors."""
    limit = "1M"
    for _ in range(100):
        try:
            job(memory=limit)
        except InputError as error:
            limit = re.search(r"needs at least (\S+)", str(error))[1]
        else:
            return limit
    raise AssertionError(f"the job is still rejected with {limit}")


def test_many_samples_stay_within_accepted_limit(peak_memory):
    epistasis.simulate("s", samples=1_000_000, variants=6)
    with pytest.raises(InputError, match=r"sample list of s\.fam needs at least"):
        epistasis.pairs("s", memory="400M")
    arguments = ["epistasis", "pairs", "s", "-o", "o", "--device", "cpu", "--memory", "750M"]
    assert peak_memory(*arguments) < parse_size("750M")


@pytest.mark.parametrize(
    "job", [epistasis.pairs, epistasis.triples, lambda path, **options: epistasis.convert(path, "c", **options)]
)
def test_many_variants_are_rejected_while_they_are_read(job):
    epistasis.simulate("s", samples=8, variants=100_000)
    with pytest.raises(InputError, match=r"variant list of s\.bim needs at least"):
        job("s", memory="305M")


@pytest.mark.parametrize(
    ("scan", "options"),
    [
        (epistasis.pairs, {"p_value": 1, "top": 10**7}),
        (epistasis.pairs, {"permutations": 10**7}),
        (epistasis.triples, {"top": 10**6}),
    ],
)
def test_many_hits_or_permutations_are_rejected_before_scan(scan, options, monkeypatch):
    monkeypatch.delattr(driver.ScanDriver, "scan_study")
    with pytest.raises(InputError, match="needs at least"):
        scan(*generate_study(1, 40, 3000), memory="500M", **options)


def test_many_covariates_are_rejected():
    epistasis.simulate("s", samples=20_000, variants=6)
    write_table("c", "", [f"sample{number}" for number in range(1, 20_001)], *["1"] * 100)
    with pytest.raises(InputError, match="100 columns of c needs at least"):
        epistasis.pairs("s", covariates="c", memory="400M")


def test_threads_are_reduced_to_fit():
    study = generate_study(2, 100, 200)
    limit = find_accepted_limit(lambda memory: epistasis.pairs(*study, p_value=1, threads=1, memory=memory))
    actual = epistasis.pairs(*study, p_value=1, threads=64, memory=limit)
    np.testing.assert_array_equal(actual.stat, epistasis.pairs(*study, p_value=1).stat)
