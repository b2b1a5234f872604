"""The triple scan on every device, against the reference model."""

import math
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import InputError, epistasis
from genokern.epistasis import driver
from genokern.epistasis.statistics.information import ExactTripleScorer
from genokern.epistasis.statistics.information_screen import MAX_SCORE_ERROR_BITS
from genokern.epistasis.triple_scan import collector, tiles
from genokern.epistasis.triple_scan.backends import cpu
from tests.epistasis.helpers import assert_hits_equal, generate_study, override_triple_limits
from tests.reference import epistasis as model


def assert_matches_model(genotypes, is_case, device, measure, top):
    """Assert that a scan gives the model's `top` scores by `measure`, each with the right triple."""
    expected = model.scan_all_triples(genotypes, is_case)
    if not len(expected):
        with pytest.raises(InputError, match="no triples are left to test"):
            epistasis.triples(genotypes, is_case, measure=measure, top=top, device=device)
        return
    hits = epistasis.triples(genotypes, is_case, measure=measure, top=top, device=device)
    assert hits.tests == len(expected)
    np.testing.assert_allclose(hits.score, np.sort(expected[measure])[::-1][:top], rtol=0, atol=1e-11)
    expected_rows = expected.iloc[[expected.index.get_loc(tuple(triple)) for triple in hits.members.tolist()]]
    assert expected_rows.index.is_unique
    np.testing.assert_allclose(hits.score, expected_rows[measure], rtol=0, atol=1e-11)
    np.testing.assert_array_equal(hits.to_frame().N, expected_rows.n)


def record_calls(monkeypatch, owner, method_name):
    """Return the list to which the arguments of each call of the method `method_name` of `owner` are appended."""
    calls = []
    method = getattr(owner, method_name)

    def record_call(*arguments):
        calls.append(arguments)
        return method(*arguments)

    monkeypatch.setattr(owner, method_name, record_call)
    return calls


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    sample_count=st.sampled_from([4, 63, 64, 129, 513]),
    variant_count=st.sampled_from([2, 3, 15, 17, 33]),
    maf=st.sampled_from([(0.05, 0.5), (0.0, 0.05), (0.5, 0.5)]),
    missing=st.sampled_from([0, 0, 0.001, 0.5]),
    case_fraction=st.sampled_from([0.5, 0.03]),
    measure=st.sampled_from(["ig", "mi"]),
    top=st.sampled_from([1, 7, 10**6]),
)
def test_boundary_sizes_match_model(
    device, seed, sample_count, variant_count, maf, missing, case_fraction, measure, top
):
    study = generate_study(seed, sample_count, variant_count, maf, missing, case_fraction)
    assert_matches_model(*study, device, measure, top)


@pytest.mark.parametrize("missing", [0, 0.02])
@pytest.mark.parametrize("measure", ["ig", "mi"])
@pytest.mark.parametrize(("sample_count", "variant_count"), [(40, 8), (8065, 12), (400_000, 5)])
def test_approximate_scores_are_within_error_bound(device, monkeypatch, sample_count, variant_count, measure, missing):
    genotypes, is_case = generate_study(2, sample_count, variant_count, (0.2, 0.5), missing)
    genotypes[::2, 0] = is_case[::2]
    calls = record_calls(monkeypatch, collector.TripleCollector, "add_result")
    assert_matches_model(genotypes, is_case, device, measure, 1000)
    ((triple_collector, candidates),) = calls
    members = triple_collector._context.genotypes.file_indices[candidates["members"]]
    model_scores = model.scan_all_triples(genotypes, is_case)[measure]
    expected_bits = np.array([model_scores[tuple(sorted(triple))] for triple in members.tolist()]) / np.log(2)
    assert np.abs(candidates["score_bits"] - expected_bits).max() < MAX_SCORE_ERROR_BITS / 4


def test_many_tiles_find_planted_triple_in_any_sample_order(device):
    genotypes, _ = generate_study(3, 120, 1100, (0.5, 0.5))
    is_case = (genotypes[:, [5, 600, 1090]] == 1).sum(axis=1) % 2
    genotypes[:4, 600:620] = -1
    options = {"top": 50, "sets": [range(10)], "set_by_all": True}
    hits = epistasis.triples(genotypes, is_case, device=device, **options)
    assert hits.members[0].tolist() == [5, 600, 1090]
    permutation = np.random.default_rng(0).permutation(120)
    expected = epistasis.triples(genotypes[permutation], is_case[permutation], device="cpu", threads=1, **options)
    assert_hits_equal(hits, expected)


@pytest.mark.parametrize("missing", [0, 0.0005])
def test_split_tiles_match_model(device, monkeypatch, missing):
    override_triple_limits(monkeypatch, device, *((7, 9, 512) if device == "cpu" else (7, 64, 64)))
    monkeypatch.setattr(tiles, "MAX_CANDIDATES", 300)
    monkeypatch.setattr(driver, "_MAX_UNSAMPLED_HITS", 0)
    split_calls = record_calls(monkeypatch, tiles.TripleTiling, "split_tile")
    assert_matches_model(*generate_study(4, 70, 67, missing=missing), device, "ig", 200)
    assert split_calls


@settings(max_examples=15)
@given(
    variant_count=st.integers(3, 600),
    max_set_size=st.integers(1, 30),
    set_count=st.sampled_from([0, 1, 2]),
    top=st.integers(1, 2000),
)
def test_sample_of_common_variants_changes_no_triple(device, variant_count, max_set_size, set_count, top):
    study = generate_study(7, 40, variant_count)
    set_size = min(max_set_size, variant_count // 2)
    options_by_set_count = [
        {"extract": range(min(variant_count, 150))},
        {"sets": [range(min(set_size, 3))], "set_by_all": True},
        {"sets": [range(variant_count - set_size)[:200], range(variant_count - set_size, variant_count)]},
    ]
    results = []
    for max_unsampled_hits in (0, math.inf):
        with mock.patch.object(driver, "_MAX_UNSAMPLED_HITS", max_unsampled_hits):
            results.append(epistasis.triples(*study, top=top, device=device, **options_by_set_count[set_count]))
    assert_hits_equal(*results)


def test_ties_of_rare_variants_are_not_scored_exactly(monkeypatch):
    common_genotypes, is_case = generate_study(8, 1000, 130)
    singletons = np.eye(1000, 150, dtype=common_genotypes.dtype)
    calls = record_calls(monkeypatch, ExactTripleScorer, "score_triples")
    monkeypatch.setattr(collector, "_MAX_SURPLUS_CANDIDATES", 1000)
    epistasis.triples(np.hstack([singletons, common_genotypes]), is_case, top=10, threads=16)
    assert 10 <= sum(len(members) for _, members in calls) < 1000


def test_more_threads_get_smaller_tiles_and_same_triples(monkeypatch):
    calls = record_calls(monkeypatch, cpu.TripleScan, "execute_task")
    study = generate_study(6, 70, 150)
    results = []
    max_tile_sizes = []
    for thread_count in (1, 16):
        results.append(epistasis.triples(*study, device="cpu", threads=thread_count))
        max_tile_sizes.append(max(tile.size for *_, tile in calls))
        calls.clear()
    assert max_tile_sizes[1] < max_tile_sizes[0] / 2
    assert_hits_equal(*results)


def test_ties_beyond_candidate_limit_are_ranked_by_position(device, monkeypatch):
    monkeypatch.setattr(collector, "_MAX_SURPLUS_CANDIDATES", 100)
    genotypes, is_case = generate_study(5, 50, 1)
    hits = epistasis.triples(np.repeat(genotypes, 110, axis=1), is_case, top=3, device=device)
    assert hits.members.tolist() == [[0, 1, 2], [0, 1, 3], [0, 1, 4]]


@pytest.mark.parametrize("measure", ["ig", "mi"])
def test_real_genotypes_give_reference_scores(reference, device, measure):
    data_directory = reference / "epistasis" / "data"
    hits = epistasis.triples(data_directory / "t1d_3way", measure=measure, device=device)
    actual = hits.to_frame().set_index(["SNP1", "SNP2", "SNP3"]).SCORE.sort_index()
    reference_table = pd.read_csv(data_directory / f"t1d_3way.{measure}3.tsv", sep="\t")
    expected = reference_table.set_index(list(reference_table)[3:6]).iloc[:, -1].sort_index()
    assert actual.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "top must be from 1 to 1,000,000, got 0"),
        ({"top": 10**6 + 1}, "top must be from 1 to 1,000,000, got 1000001"),
        ({"measure": "chi"}, "measure must be ig or mi, got 'chi'"),
    ],
)
def test_invalid_triple_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        epistasis.triples(*generate_study(1, 20, 4), **options)
