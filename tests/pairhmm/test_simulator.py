from pathlib import Path

import numpy as np
import pytest

from genokern import InputError, pairhmm


def test_true_haplotype_has_the_highest_likelihood():
    shape = {"regions": 3, "reads": 8, "haplotypes": 4, "read_length": 60, "haplotype_length": 60}
    true_haplotypes = pairhmm.simulate("b.in", distinct_starts=True, **shape)
    assert [matrix.argmax(axis=1).tolist() for matrix in pairhmm.likelihoods("b.in")] == true_haplotypes.tolist()
    assert np.loadtxt("b.in.truth.tsv", int, skiprows=1)[:, 2].tolist() == true_haplotypes.ravel().tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": -1}, "regions must be at least 0, got -1"),
        ({"haplotypes": 0}, "haplotypes must be at least 1, got 0"),
        ({"haplotype_length": 100}, "haplotype_length must be at least 150, got 100"),
    ],
)
def test_invalid_options_are_rejected_before_writing(options, message):
    with pytest.raises(InputError, match=message):
        pairhmm.simulate("b.in", **options)
    assert not Path("b.in").exists()
