"""The conversion of values to symbols."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st

from genokern import InputError, bicluster
from tests.formats.matrices.helpers import create_planted_frame
from tests.reference import bicluster as model


@given(
    seed=st.integers(0, 99),
    condition_count=st.sampled_from([3, 4, 17, 64, 65, 257]),
    quantile=st.sampled_from([0.01, 0.06, 0.25, 0.5]),
    ranks=st.sampled_from([1, 2, 3, 41]),
    zero_fraction=st.sampled_from([0, 0.3, 0.9]),
    missing_fraction=st.sampled_from([0, 0.2, 0.9]),
    is_sparse=st.booleans(),
)
def test_symbols_equal_the_model(seed, condition_count, quantile, ranks, zero_fraction, missing_fraction, is_sparse):
    random = np.random.default_rng(seed)
    shape = (9, condition_count)
    values = random.normal(seed % 3, 1, shape).round(seed % 4) * (random.random(shape) >= zero_fraction)
    is_missing = random.random(shape) < missing_fraction
    assume(not is_missing.all())
    values = np.where(is_missing, random.choice([np.nan, np.inf, -np.inf], shape), values)
    matrix = scipy.sparse.coo_array(values) if is_sparse else values
    actual = bicluster.find(matrix, quantile=quantile, ranks=ranks, max_blocks=1, device="cpu").symbols
    np.testing.assert_array_equal(actual.to_array(), model.discretize_matrix(values, quantile, ranks))


def test_quantile_mirrors_the_nearer_bound():
    values = np.random.default_rng(1).lognormal(size=(5, 1000))
    symbols = bicluster.find(values, max_blocks=1).symbols.to_array()
    assert (symbols == -1).mean() == pytest.approx(0.06, abs=0.002)
    assert (symbols == 1).mean() > 0.2


@pytest.mark.parametrize("convert", [lambda array: array, list])
def test_masked_values_are_missing(convert):
    masked_values = np.ma.masked_greater(create_planted_frame().to_numpy(), 37)
    actual = bicluster.find(convert(masked_values)).symbols
    assert actual == bicluster.find(masked_values.filled(np.nan)).symbols
    assert actual.input_summary.filtered["values"] == {"missing or infinite": masked_values.mask.sum()}


def test_matrix_without_finite_values_is_rejected():
    with pytest.raises(InputError, match="all 9 values of the matrix are missing or infinite"):
        bicluster.find(np.full((3, 3), np.nan))
