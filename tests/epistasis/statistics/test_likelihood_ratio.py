"""The exact likelihood-ratio test, its float32 screen and its p-values."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from genokern import epistasis
from genokern.epistasis.statistics import likelihood_ratio_screen as screen
from genokern.epistasis.statistics.chi_square import compute_log_p_value, find_critical_value
from genokern.epistasis.statistics.likelihood_ratio import PAIR_HIT_DTYPE, POSSIBLE_DEGREES, fit_candidates
from genokern.formats.genotypes.sample_files import MAX_SAMPLES
from genokern.jit.cpu import VECTOR_BITS, kernel
from genokern.jit.memory import get_pointer
from genokern.jit.vector import splat
from tests.reference import epistasis as model

LANE_COUNT = VECTOR_BITS // 32
_, screen_pairs, refine_candidate = screen.create_pair_screen(has_missing_calls=True)
SPARSE_TABLES = st.lists(st.sampled_from([0, 0, 0, 0, 1, 1, 2, 5, 20, 300]), min_size=18, max_size=18).map(
    lambda cells: np.reshape(cells, (2, 3, 3))
)


def compute_statistic(table):
    hits = np.zeros(1, PAIR_HIT_DTYPE)
    assert fit_candidates(np.array([[0, 1, *table.ravel()]], np.int32), np.arange(2), (0.0,) * 3, hits) == 1
    return hits["statistic"][0]


@kernel
def run_screen(product_array, margin_table, cutoffs, candidate_array, counters):
    """Screen the pair of row 1 and column 0."""
    products = get_pointer(product_array, 0)
    margins = get_pointer(margin_table, 0)
    candidates = get_pointer(candidate_array, 0)
    candidate_mask, _ = screen_pairs(products, LANE_COUNT, margins, 1, 0, cutoffs, splat(np.float32(0), LANE_COUNT))
    if candidate_mask & 1:
        refine_candidate(products, LANE_COUNT, margins, 1, 0, cutoffs, candidates, 1, get_pointer(counters, 0))


def passes_screen(table, threshold, missing_counts=None):
    """Return whether `table` is a candidate. The last row and column of `missing_counts[class, 4, 4]` lack a call."""
    full_table = np.zeros((2, 4, 4), np.int32) if missing_counts is None else missing_counts.astype(np.int32)
    full_table[:, :3, :3] = table
    code_counts = np.stack([full_table.sum(axis=1), full_table.sum(axis=2)]).astype(np.int32)
    genotypes = SimpleNamespace(
        code_counts=code_counts,
        class_sizes=full_table.sum(axis=(1, 2)),
        distinct_genotype_counts=np.count_nonzero(code_counts[:, :, :3].sum(axis=1), axis=1),
    )
    margins = screen.build_margin_table(genotypes, LANE_COUNT)
    products = np.repeat(full_table[:, 1:, 1:].ravel(), LANE_COUNT)
    candidate = np.zeros(screen.CANDIDATE_WORD_COUNT, np.int32)
    counters = np.zeros(screen.COUNTER_COUNT, np.int64)
    run_screen(products, margins, screen.compute_safe_cutoffs((threshold,) * 3), candidate, counters)
    has_table = np.array_equal(candidate[screen.CANDIDATE_TABLE_OFFSET :], table.ravel())
    return counters[screen.CANDIDATE_COUNTER] == 1 and has_table


def is_testable(table):
    return model.count_degrees_of_freedom(table[None])[0] > 0 and table.sum(axis=(1, 2)).min() >= 2


def generate_null_table(random, sample_count):
    """Return a table without interaction. Its bounds are the tightest, so rounding matters most."""
    cell_fractions = np.outer(*random.dirichlet(np.full(3, random.choice([0.5, 20])), 2))
    odds = np.exp(random.normal(0, random.choice([0, 3])) + random.normal(0, random.choice([0, 0.5]), (3, 1)))
    risks = odds / (1 + odds) * np.ones((3, 3))
    return random.multinomial(sample_count, (cell_fractions * [1 - risks, risks]).ravel()).reshape(2, 3, 3)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ([[[0, 20, 0], [20, 30, 0], [0, 0, 0]], [[30, 20, 0], [20, 0, 0], [0, 0, 0]]], 0),
        ([[[1, 3, 5], [1, 20, 13], [7, 23, 6]], [[29, 10, 14], [1, 6, 1], [1, 1, 17]]], 30.5839),
    ],
    ids=["optimum at infinity", "false negative of KSASA"],
)
def test_known_tables_give_expected_statistic(device, table, expected):
    hits = epistasis.pairs(*model.expand_table(np.array(table)), min_stat=max(expected - 1e-3, 0), device=device)
    assert hits.stat == pytest.approx([expected], abs=1e-4)


@settings(max_examples=150)
@given(SPARSE_TABLES, st.sampled_from([1, 1000]))
def test_sparse_tables_match_proportional_fitting(table, scale):
    assume(is_testable(table))
    expected = scale * model.compute_likelihood_ratio_by_scaling(table)
    assert compute_statistic(table * scale) == pytest.approx(expected, abs=1e-3)


@settings(max_examples=150)
@given(SPARSE_TABLES)
def test_pair_at_threshold_is_reported(device, table):
    assume(is_testable(table))
    hits = epistasis.pairs(*model.expand_table(table), min_stat=max(compute_statistic(table) - 1e-5, 0), device=device)
    assert hits.stat == pytest.approx(model.compute_likelihood_ratios(table[None]), abs=1e-4)


@settings(max_examples=300)
@given(SPARSE_TABLES, st.sampled_from([1, 3000]), st.integers(0, 2**32))
def test_screen_passes_sparse_tables_with_any_missing_calls(table, scale, seed):
    assume(is_testable(table))
    missing_counts = np.random.default_rng(seed).choice([0, 0, 1, 50], (2, 4, 4))
    assert passes_screen(table * scale, compute_statistic(table * scale), missing_counts)


@pytest.mark.parametrize("sample_count", [100, 5000, 500_000, MAX_SAMPLES])
def test_float32_margin_suffices_where_bounds_are_tight(sample_count):
    random = np.random.default_rng(sample_count)
    tables = list(filter(is_testable, (generate_null_table(random, sample_count) for _ in range(2000))))
    assert all(passes_screen(table, compute_statistic(table)) for table in tables)
    # The assertion above is sensitive only if some bounds are within twice the margin of the statistic.
    assert sum(not passes_screen(table, compute_statistic(table) * 1.004 + 0.02) for table in tables) > 20


@pytest.mark.parametrize("degrees", POSSIBLE_DEGREES)
def test_log_p_values_match_scipy(degrees):
    for statistic in [0.0, 1e-3, 1.0, 30.0, 999.0, 1001.0, 1300.0]:
        assert compute_log_p_value(statistic, degrees) == pytest.approx(stats.chi2.logsf(statistic, degrees), abs=1e-7)
    assert compute_log_p_value(1e6, degrees) == pytest.approx(-5e5, abs=15)


@pytest.mark.parametrize("degrees", POSSIBLE_DEGREES)
@pytest.mark.parametrize("p_value", [1, 0.999, 0.05, 5e-6, 1e-300])
def test_critical_values_match_scipy(degrees, p_value):
    assert find_critical_value(math.log(p_value), degrees) == pytest.approx(stats.chi2.isf(p_value, degrees), rel=1e-7)
