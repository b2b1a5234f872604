"""Results that are pickled or copied."""

import copy
import io
import pickle

import numpy as np
import pytest

from genokern import epistasis
from genokern.epistasis.pair_scan import collector
from tests.epistasis.helpers import generate_study


def write_to_bytes(result):
    stream = io.BytesIO()
    result.write(stream)
    return stream.getvalue()


@pytest.mark.parametrize("copy_result", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
@pytest.mark.parametrize(
    ("scan", "options"),
    [(epistasis.pairs, {"p_value": 0.5}), (epistasis.pairs, {"p_value": 1e-30}), (epistasis.triples, {"top": 70})],
)
def test_copy_is_equal_and_complete(copy_result, scan, options, monkeypatch):
    monkeypatch.setattr(collector, "MAX_BUFFERED_BYTES", 1000)
    covariates = np.random.default_rng(1).normal(size=600)
    original = scan(*generate_study(1, 600, 25, missing=0.02), covariates=covariates, permutations=19, **options)
    actual = copy_result(copy_result(original))
    assert write_to_bytes(actual) == write_to_bytes(original)
    assert actual.to_frame().equals(original.to_frame())
    assert (actual.tests, actual.threshold) == (original.tests, original.threshold)
    assert actual.input_summary == original.input_summary
    assert write_to_bytes(actual.summary()) == write_to_bytes(copy_result(original.summary()))
    if len(original):
        for hit in (None, 0, -1):
            np.testing.assert_array_equal(actual.table(hit), original.table(hit))
    points = [hits.plot().axes[0].collections[0].get_offsets().tolist() for hits in (actual, original)]
    assert points[0] == points[1]
    assert len(actual.plot_table().axes) == len(original.plot_table().axes)


def test_pickle_size_is_independent_of_study():
    epistasis.simulate("s", samples=2000, variants=3000)
    hits = epistasis.pairs("s", top=1, checkpoint="checkpoint")
    assert len(pickle.dumps(hits)) < 5000
    assert len(pickle.dumps(hits.summary())) < 5000
