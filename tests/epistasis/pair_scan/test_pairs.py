"""The pair scan on every device, against the reference model."""

import itertools
import math
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import InputError, epistasis
from genokern.epistasis import driver
from genokern.epistasis.pair_scan import collector, tiles
from genokern.epistasis.pair_scan.backends import accelerator
from genokern.runtime.backends.registry import BACKENDS
from tests.epistasis.helpers import assert_hits_equal, generate_study
from tests.reference import epistasis as model

CRITICAL_VALUES_BY_DEGREES = {4: 29.95448, 2: 24.41215, 1: 20.83729}
"""The statistics at the default p-value."""


def assert_matches_model(genotypes, is_case, device, p_value):
    """Assert that a scan gives the model's hits, and return them."""
    expected = model.scan_all_pairs(genotypes, is_case)
    if not len(expected):
        with pytest.raises(InputError, match="no pairs are left to test"):
            epistasis.pairs(genotypes, is_case, p_value=p_value, device=device)
        return None
    hits = epistasis.pairs(genotypes, is_case, p_value=p_value, device=device)
    assert hits.tests == len(expected)
    expected = expected[expected.p <= p_value]
    assert list(zip(hits.first, hits.second, strict=True)) == list(zip(expected["first"], expected.second, strict=True))
    np.testing.assert_allclose(hits.stat, expected.stat, atol=1e-4)
    np.testing.assert_array_equal(hits.df, expected.df)
    np.testing.assert_array_equal(hits.to_frame().N, expected.n)
    np.testing.assert_allclose(hits.p, expected.p, rtol=1e-2, atol=1e-300)
    return hits


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    sample_count=st.sampled_from([4, 5, 63, 64, 65, 127, 128, 129, 511, 512, 513, 1025]),
    variant_count=st.sampled_from([1, 2, 3, 15, 16, 17, 33, 65]),
    maf=st.sampled_from([(0.05, 0.5), (0.0, 0.05), (0.5, 0.5)]),
    missing=st.sampled_from([0, 0.001, 0.1, 0.7]),
    case_fraction=st.sampled_from([0.5, 0.03, 0.9]),
    p_value=st.sampled_from([1, 0.2, 0.01]),
)
def test_boundary_sizes_match_model(device, seed, sample_count, variant_count, maf, missing, case_fraction, p_value):
    assert_matches_model(
        *generate_study(seed, sample_count, variant_count, maf, missing, case_fraction), device, p_value
    )


@pytest.mark.parametrize("missing", [0, 0.02])
@pytest.mark.parametrize(("sample_count", "variant_count"), [(300, 257), (8065, 20), (500_000, 6)])
def test_many_variants_or_samples_match_model(device, sample_count, variant_count, missing):
    assert len(assert_matches_model(*generate_study(1, sample_count, variant_count, (0.2, 0.5), missing), device, 0.9))


def test_strong_linkage_with_main_effects_matches_model(device):
    random = np.random.default_rng(2)
    causal_alleles = random.random((2, 3000, 1)) < 0.3
    genotypes = (causal_alleles ^ (random.random((2, 3000, 120)) < random.uniform(0.001, 0.05, 120))).sum(axis=0)
    is_case = (random.random(3000) < 0.15 + 0.35 * causal_alleles.sum(axis=0)[:, 0]).astype(int)
    assert len(assert_matches_model(genotypes, is_case, device, 0.01)) > 20


def test_real_genotypes_give_reference_statistics(device, reference):
    data_directory = reference / "epistasis" / "data"
    hits = epistasis.pairs(data_directory / "t1d", device=device)
    expected = pd.read_csv(data_directory / "t1d.exact.tsv", sep="\t")
    expected = expected[expected.DF.map(CRITICAL_VALUES_BY_DEGREES) < expected.G2].reset_index(drop=True)
    actual = hits.to_frame()
    exact_columns = ["SNP1", "SNP2", "N", "DF"]
    assert actual[exact_columns].to_numpy().tolist() == expected[exact_columns].to_numpy().tolist()
    np.testing.assert_allclose(actual.STAT, expected.G2, atol=1e-5)
    assert (hits.tests, sum(hits.skipped.values())) == (33_065_524, 1410)


@pytest.fixture(scope="module")
def mixed_study():
    """Return a study with many tiles, which needs both the kernel with missing calls and the one without."""
    genotypes, is_case = generate_study(3, 200, 9000)
    genotypes[:9, ::4] = -1
    return genotypes, is_case


def test_many_tiles_cover_all_pairs(device, mixed_study):
    genotypes, is_case = mixed_study
    hits = epistasis.pairs(genotypes, is_case, p_value=0.002, device=device)
    subset = np.sort(np.random.default_rng(0).choice(9000, 250, replace=False))
    expected = model.scan_all_pairs(genotypes[:, subset], is_case).query("p <= 0.002")
    is_in_subset = np.isin(hits.first, subset) & np.isin(hits.second, subset)
    np.testing.assert_array_equal(hits.first[is_in_subset], subset[expected["first"]])
    np.testing.assert_array_equal(hits.second[is_in_subset], subset[expected.second])
    assert len(expected) > 30
    assert hits.tests == math.comb(9000, 2)
    assert_hits_equal(hits, epistasis.pairs(genotypes, is_case, p_value=0.002, device="cpu", threads=1))


def test_split_tiles_and_spilled_hits_give_same_result(device, mixed_study, monkeypatch):
    expected = epistasis.pairs(*mixed_study, p_value=1e-4, device="cpu")
    monkeypatch.setattr(tiles, "MAX_CANDIDATES", 64)
    monkeypatch.setattr(collector, "MAX_BUFFERED_BYTES", 20_000)
    assert_hits_equal(epistasis.pairs(*mixed_study, p_value=1e-4, device=device, threads=3), expected)


def test_study_larger_than_device_memory_gives_same_result(device, mixed_study, monkeypatch):
    backend = BACKENDS[device.partition(":")[0]]
    if not backend.is_accelerator:
        pytest.skip("the CPU has no device memory")
    monkeypatch.setattr(accelerator, "_MAX_BLOCK_CALLS", 2**18)
    monkeypatch.setattr(type(backend), "get_free_memory", lambda self, device: 700_000)
    actual = epistasis.pairs(*mixed_study, p_value=1e-4, device=device)
    assert_hits_equal(actual, epistasis.pairs(*mixed_study, p_value=1e-4, device="cpu"))


@pytest.mark.parametrize("top", [1, 7, 1000, 10**6])
@pytest.mark.parametrize("threshold_option", [{"p_value": 1}, {"min_stat": 2}])
def test_top_pairs_break_ties_by_position(device, top, threshold_option):
    genotypes, is_case = generate_study(4, 120, 150, (0.02, 0.5))
    genotypes = np.hstack([genotypes, 2 - genotypes[:, ::-1], genotypes])
    all_hits = epistasis.pairs(genotypes, is_case, **threshold_option, device="cpu").to_frame()
    sort_keys = all_hits.P if "p_value" in threshold_option else -all_hits.STAT
    expected = all_hits.iloc[np.argsort(sort_keys, kind="stable")[:top]].reset_index(drop=True)
    actual = epistasis.pairs(genotypes, is_case, top=top, **threshold_option, device=device).to_frame()
    pd.testing.assert_frame_equal(actual, expected)
    assert top == 1 or actual.STAT.duplicated().any()


@settings(max_examples=15)
@given(
    variant_count=st.sampled_from([2, 3, 257, 600]),
    max_set_size=st.sampled_from([0, 1, 100]),
    missing=st.sampled_from([0, 0.001]),
    top=st.sampled_from([1, 500, 40_000]),
)
def test_sample_of_common_variants_changes_no_pair(device, variant_count, max_set_size, missing, top):
    study = generate_study(8, 60, variant_count, missing=missing)
    set_size = min(max_set_size, variant_count - 1)
    sets = [range(set_size), range(set_size, variant_count)] if set_size else []
    results = []
    for max_unsampled_hits in (0, math.inf):
        with mock.patch.object(driver, "_MAX_UNSAMPLED_HITS", max_unsampled_hits):
            results.append(epistasis.pairs(*study, p_value=1, top=top, sets=sets, device=device))
    assert_hits_equal(*results)


def test_rare_variants_do_not_delay_thresholds(monkeypatch):
    common_genotypes, is_case = generate_study(8, 2000, 300)
    singletons = np.eye(2000, 1000, dtype=common_genotypes.dtype)
    candidate_counts = []
    fit_tile_candidates = tiles.fit_tile_candidates

    def record_candidates(genotypes, tile, candidates, untestable_count):
        candidate_counts.append(len(candidates))
        return fit_tile_candidates(genotypes, tile, candidates, untestable_count)

    monkeypatch.setattr(tiles, "fit_tile_candidates", record_candidates)
    hits = epistasis.pairs(np.hstack([singletons, common_genotypes]), is_case, p_value=1, top=10, device="cpu")
    assert len(hits) == 10
    assert 10 <= sum(candidate_counts) < 50_000


def test_null_study_gives_hits_expected_by_chance_with_bonferroni_correction():
    hits = epistasis.pairs(*generate_study(5, 4000, 500, (0.3, 0.5)), p_value=0.01)
    assert hits.expected_by_chance == pytest.approx(0.01 * math.comb(500, 2))
    assert len(hits) == pytest.approx(hits.expected_by_chance, rel=0.1)
    frame = hits.to_frame()
    np.testing.assert_allclose(frame.P_BONFERRONI, np.minimum(frame.P * hits.tests, 1))


@pytest.mark.parametrize("missing", [0, 0.01])
def test_planted_pairs_rank_first(device, tmp_path, missing):
    planted_pairs = epistasis.simulate(tmp_path / "s", samples=1001, variants=700, missing=missing, case_fraction=0.3)
    actual = epistasis.pairs(tmp_path / "s.bim", top=3, device=device).to_frame()
    assert sorted(zip(actual.SNP1, actual.SNP2, strict=True)) == sorted(planted_pairs)
    assert (actual.P_BONFERRONI < 1e-6).all()


def test_data_frame_names_variants_and_unknown_phenotypes_are_skipped():
    genotypes, is_case = generate_study(6, 100, 10, missing=0.05)
    expected = epistasis.pairs(genotypes[5:], is_case[5:], p_value=1)
    frame = pd.DataFrame(np.where(genotypes < 0, np.nan, genotypes), columns=list("abcdefghij"))
    hits = epistasis.pairs(frame, [np.nan, -9, 0, 0, 0, *is_case[5:] + 1], p_value=1)
    np.testing.assert_array_equal(hits.stat, expected.stat)
    assert hits.to_frame().SNP2.tolist() == [second for _, second in itertools.combinations("abcdefghij", 2)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"genotypes": np.full((6, 2), 0.5)}, r"genotypes\[0, 0\] is 0.5"),
        ({"genotypes": np.zeros((2, 6))}, "each of 2 samples, got 6"),
        ({"genotypes": np.zeros(6)}, "samples x variants"),
        ({"phenotype": None}, "need the phenotype"),
        ({"phenotype": [1.5, 0, 1, 0, 1, 0]}, "quantitative"),
        ({"phenotype": [1] * 6}, "both classes"),
        ({"p_value": 0}, "p_value must be above 0 and at most 1, got 0"),
        ({"p_value": 0.1, "min_stat": 3}, "p_value or min_stat, not both"),
        ({"min_stat": math.nan}, "min_stat must be finite and at least 0, got nan"),
        ({"top": 0}, "top must be at least 1, got 0"),
        ({"threads": 0}, "threads must be at least 1, got 0"),
        ({"memory": "10M"}, "needs at least 301M"),
        ({"device": "tpu"}, "unknown device"),
    ],
)
def test_invalid_pair_arguments_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        epistasis.pairs(**{"genotypes": np.zeros((6, 2)), "phenotype": [0, 1] * 3} | arguments)
