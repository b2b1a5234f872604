import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from genokern import pairhmm

REGIONS = [pairhmm.Region(["ACGT", "AC"], ["IIII", "I5"], ["ACGT", "AGGT", "A"]), pairhmm.Region(["A"], 30, [])]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copied_results_and_regions_behave_like_the_originals(duplicate):
    expected = pairhmm.likelihoods(REGIONS)
    actual = duplicate(expected)
    assert actual == expected != pairhmm.likelihoods(REGIONS[::-1])
    assert actual.to_frame().equals(expected.to_frame())
    assert actual.plot().axes[0].get_title() == "2 reads under 3 haplotypes"
    actual.write("actual")
    expected.write("expected")
    assert Path("actual").read_bytes() == Path("expected").read_bytes()
    assert duplicate(REGIONS) == REGIONS
    assert pairhmm.likelihoods(duplicate(pairhmm.pack(REGIONS))) == expected
    with pytest.raises(TypeError, match="single-pass"):
        duplicate(pairhmm.stream("expected"))


def test_process_pool_takes_regions_and_returns_likelihoods():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(pairhmm.likelihoods, pairhmm.pack(REGIONS)).result() == pairhmm.likelihoods(REGIONS)
