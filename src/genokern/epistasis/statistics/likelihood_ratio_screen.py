"""The float32 screen that every device runs on each pair: upper bounds on the likelihood-ratio statistic G2.

G2 is the minimum deviance among all fits whose odds are a product, odds[i, j] = a[i] * b[j]. So any such fit bounds it,
and the two variants' marginal odds, computed once, give a close one. Against that fit, a cell's deviance is at most a
rational function R of its counts, which is at most twice Pearson's X2. `screen_pairs` tests 2 X2 on vectors of pairs,
and `refine_candidate` tests the closer bound on the few that remain. Those that pass are stored for the exact fit.

A table is [class, code at the row variant, code at the column variant], without the code of missing calls.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.packing import (
    CLASS_COUNT,
    CODE_COUNT,
    COUNTS_PER_VARIANT,
    GENOTYPE_COUNT,
    MISSING_CALL_CODE,
    PackedGenotypes,
)
from genokern.epistasis.phenotypes import CASE, CONTROL
from genokern.jit.atomics import fetch_add
from genokern.jit.cpu import inline
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, aligned_empty, allocate_stack, get_pointer
from genokern.jit.vector import Vector, approximate_reciprocal, convert, extract_lane, load, movemask, splat, where

type Cutoffs = tuple[np.float32, ...]
"""The minimum bound of a candidate with 1, 2 and 4 degrees of freedom."""

CELLS_PER_CLASS = GENOTYPE_COUNT**2
TABLE_SIZE = CLASS_COUNT * CELLS_PER_CLASS
CANDIDATE_TABLE_OFFSET = 2
CANDIDATE_WORD_COUNT = CANDIDATE_TABLE_OFFSET + TABLE_SIZE
"""A candidate is its row and its column in scan order, followed by its table."""
CANDIDATE_COUNTER = 0
UNTESTABLE_COUNTER = 1
"""The index of the count of pairs whose table has fewer than two rows or columns."""
COUNTER_COUNT = 2

# Margins are stored as [variant // 16, field, variant % 16], so that one field of adjacent variants loads as a vector.
_GROUP_SIZE = 16
_COUNTS_FIELD = 0
_CASE_COUNTS_FIELD = _COUNTS_FIELD + CODE_COUNT
_ODDS_FIELD = _COUNTS_FIELD + COUNTS_PER_VARIANT
_DEGREES_FIELD = _ODDS_FIELD + GENOTYPE_COUNT
_FIELD_COUNT = _DEGREES_FIELD + 1
# The product of two odds and a count must stay within the range of float32. Any positive odds give a valid bound.
_MAX_ODDS = 2.0**12
_MAX_THRESHOLD = 1e30
# Python floats would promote the arithmetic to float64.
_TINY = np.float32(1e-30)
_ONE = np.float32(1)
_TWO = np.float32(2)
_FOUR = np.float32(4)


class PairScreen(NamedTuple):
    """The inline helpers of a pair kernel. Both start with `(products, stride, margins, row, column, cutoffs)`.

    `products[((class * plane_count + i) * plane_count + j) * stride]` counts the samples with code i + 1 at the
    variant `row` and code j + 1 at the variant `column`. The values after it are those of the next columns.
    """

    plane_count: int
    screen_pairs: Callable[..., tuple[int, int]]
    refine_candidate: Callable[..., None]


def compute_safe_cutoffs(thresholds: tuple[float, ...]) -> Cutoffs:
    """Return `thresholds` lowered by more than float32 can understate a bound.

    Counts are exact. The only cancellation, cases - odds * controls, moves the root of a bound by under
    2**-23 * sqrt(N), which is 5e-4 at the sample limit, and so moves the bound by under 0.1% + 0.001. All other
    rounding adds under 0.05%.
    """
    return tuple(np.float32(min(threshold, _MAX_THRESHOLD) * 0.998 - 0.01) for threshold in thresholds)


def compute_marginal_odds(genotypes: PackedGenotypes) -> NDArray[np.float64]:
    """Return each genotype's factor of the fitted odds in `genotypes`, as [variant in scan order, code]."""
    control_count, case_count = genotypes.class_sizes
    case_fraction = case_count / (control_count + case_count)
    # One pseudo-sample of average status shrinks the odds of a rare genotype toward the overall odds.
    smoothed_cases = genotypes.code_counts[:, CASE, :GENOTYPE_COUNT] + case_fraction
    smoothed_controls = genotypes.code_counts[:, CONTROL, :GENOTYPE_COUNT] + 1 - case_fraction
    odds = smoothed_cases / smoothed_controls / math.sqrt(case_count / control_count)
    return odds.clip(1 / _MAX_ODDS, _MAX_ODDS)


def build_margin_table(genotypes: PackedGenotypes, padding: int) -> NDArray[np.float32]:
    """Return the counts, odds and degrees of each variant of `genotypes`, followed by `padding` variants of zeros."""
    variant_count = len(genotypes.code_counts)
    group_count = math.ceil((variant_count + padding) / _GROUP_SIZE)
    fields = np.zeros((group_count * _GROUP_SIZE, _FIELD_COUNT), np.float32)
    fields[:variant_count, _COUNTS_FIELD:_ODDS_FIELD] = genotypes.code_counts.reshape(-1, COUNTS_PER_VARIANT)
    fields[:variant_count, _ODDS_FIELD:_DEGREES_FIELD] = compute_marginal_odds(genotypes)
    fields[:variant_count, _DEGREES_FIELD] = genotypes.distinct_genotype_counts - 1
    margins = aligned_empty((group_count, _FIELD_COUNT, _GROUP_SIZE), np.float32)
    margins[:] = fields.reshape(-1, _GROUP_SIZE, _FIELD_COUNT).transpose(0, 2, 1)
    return margins


@inline
def _get_variant_margins(margins: Pointer, variant: int) -> Pointer:
    """Return the pointer to the first field of `variant` in `margins`."""
    return get_pointer(margins, (variant & -_GROUP_SIZE) * _FIELD_COUNT + (variant & (_GROUP_SIZE - 1)))


@inline
def _get_field(variant_margins: Pointer, field: int) -> np.float32:
    """Return the value of `field` in `variant_margins`."""
    return variant_margins[field * _GROUP_SIZE]


@inline
def _load_fields(variant_margins: Pointer, field: int, lanes: Vector) -> Vector:
    """Return `field` of consecutive variants in one group, from `variant_margins` on, as a vector like `lanes`."""
    return load(variant_margins, field * _GROUP_SIZE, lanes)


@inline
def _pool_classes(table: Pointer, cell: int) -> Vector:
    """Return the number of controls and cases in `cell` of `table`."""
    return table[cell] + table[CELLS_PER_CLASS + cell]


@inline
def compute_table_degrees(table: Pointer) -> Vector:
    """Return PLINK's degrees of freedom of `table`: (occupied rows - 1) * (occupied columns - 1), or 0 for no test."""
    row_degrees = column_degrees = splat(-_ONE, table[0])
    for code in unrolled(GENOTYPE_COUNT):
        partial_row_sum = _pool_classes(table, 3 * code) + _pool_classes(table, 3 * code + 1)
        partial_column_sum = _pool_classes(table, code) + _pool_classes(table, 3 + code)
        row_degrees += where(partial_row_sum + _pool_classes(table, 3 * code + 2) > 0, _ONE, 0)
        column_degrees += where(partial_column_sum + _pool_classes(table, 6 + code) > 0, _ONE, 0)
    return where(row_degrees > 0, row_degrees * column_degrees, 0)


@inline
def _select_cutoff(degrees: Vector, cutoffs: Cutoffs) -> Vector:
    """Return the element of `cutoffs` for each lane of `degrees`."""
    return where(degrees > 3, cutoffs[2], where(degrees > 1, cutoffs[1], cutoffs[0]))


@inline
def _bound_cell_deviance(observed: Vector, expected: Vector, residual: Vector, uses_logarithm: bool) -> np.float32:
    """Return at least 2 (n ln(n / m) - n + m), for n `observed`, m `expected` and n - m `residual`, of one lane each.

    Far above m, the rational bound is loose and the logarithm has no cancellation, so `uses_logarithm` selects it.
    """
    if uses_logarithm and extract_lane(observed, 0) > _FOUR * extract_lane(expected, 0):
        log_ratio = math.log(extract_lane(observed / expected, 0))
        return _TWO * (extract_lane(observed, 0) * log_ratio - extract_lane(residual, 0))
    inverse = approximate_reciprocal(expected * (2 * observed + expected) + _TINY)
    return extract_lane(residual * residual * ((observed + 2 * expected) * inverse), 0)


@inline
def _bound_deviance(table: Pointer, row_odds: Pointer, column_odds: Pointer, uses_logarithm: bool) -> np.float32:
    """Return an upper bound on the deviance of `table` against the products of `row_odds` and `column_odds`."""
    bound = np.float32(0)
    for cell in unrolled(CELLS_PER_CLASS):
        controls = table[cell]
        cases = table[CELLS_PER_CLASS + cell]
        odds = splat(row_odds[cell // 3] * column_odds[cell % 3], 1)
        control_fraction = approximate_reciprocal(1 + odds)
        expected_controls = (controls + cases) * control_fraction
        case_residual = (cases - odds * controls) * control_fraction
        bound += _bound_cell_deviance(controls, expected_controls, 0 - case_residual, uses_logarithm)
        bound += _bound_cell_deviance(cases, expected_controls * odds, case_residual, uses_logarithm)
    return bound


@inline
def _count_calls(variant_margins: Pointer, first_field: int) -> np.float32:
    """Return the number of calls in `variant_margins` of the class whose counts start at `first_field`."""
    major_count = _get_field(variant_margins, first_field)
    return major_count + _get_field(variant_margins, first_field + 1) + _get_field(variant_margins, first_field + 2)


def create_pair_screen(has_missing_calls: bool) -> PairScreen:
    """Return the screen, which counts the code of missing calls in a third plane if `has_missing_calls`."""
    plane_count = 3 if has_missing_calls else 2

    @inline
    def derive_table(
        products: Pointer, stride: int, row_margins: Pointer, column_margins: Pointer, table: Pointer
    ) -> None:
        """Fill `table` from `products`. The cells with code 0 follow from `row_margins` and `column_margins`."""
        lanes = table[0]
        for class_index in unrolled(CLASS_COUNT):
            counts_field = _COUNTS_FIELD + CODE_COUNT * class_index
            cells = get_pointer(table, CELLS_PER_CLASS * class_index)
            major_row = allocate_stack(lanes, 3)
            for column_plane in unrolled(plane_count):
                major_row[column_plane] = _load_fields(column_margins, counts_field + 1 + column_plane, lanes)
            for row_plane in unrolled(plane_count):
                remainder = splat(_get_field(row_margins, counts_field + 1 + row_plane), lanes)
                for column_plane in unrolled(plane_count):
                    offset = ((class_index * plane_count + row_plane) * plane_count + column_plane) * stride
                    count = convert(load(products, offset, lanes), np.float32)
                    remainder -= count
                    major_row[column_plane] -= count
                    if row_plane + 1 < MISSING_CALL_CODE and column_plane + 1 < MISSING_CALL_CODE:
                        cells[3 * (row_plane + 1) + column_plane + 1] = count
                if row_plane + 1 < MISSING_CALL_CODE:
                    cells[3 * (row_plane + 1)] = remainder
            cells[1] = major_row[0]
            cells[2] = major_row[1]
            cells[0] = _get_field(row_margins, counts_field) - major_row[0] - major_row[1]
            if has_missing_calls:
                cells[0] -= major_row[2]

    @inline
    def compute_degrees(table: Pointer, row_margins: Pointer, column_margins: Pointer) -> Vector:
        """Return the degrees of freedom of `table`. Without missing calls, they follow from the margins."""
        if has_missing_calls:
            return compute_table_degrees(table)
        return _get_field(row_margins, _DEGREES_FIELD) * _load_fields(column_margins, _DEGREES_FIELD, table[0])

    @inline
    def screen_pairs(
        products: Pointer, stride: int, margins: Pointer, row: int, column: int, cutoffs: Cutoffs, lanes: Vector
    ) -> tuple[int, int]:
        """Return the bit masks of the candidates and of the untestable pairs, for one column in each of `lanes`."""
        row_margins = _get_variant_margins(margins, row)
        column_margins = _get_variant_margins(margins, column)
        pearson = splat(np.float32(0), lanes)
        table = allocate_stack(pearson, TABLE_SIZE)
        derive_table(products, stride, row_margins, column_margins, table)
        for cell in unrolled(CELLS_PER_CLASS):
            row_odds = _get_field(row_margins, _ODDS_FIELD + cell // 3)
            odds = row_odds * _load_fields(column_margins, _ODDS_FIELD + cell % 3, lanes)
            residual = table[CELLS_PER_CLASS + cell] - odds * table[cell]
            pearson += residual * residual * approximate_reciprocal(_pool_classes(table, cell) * odds + _TINY)
        degrees = compute_degrees(table, row_margins, column_margins)
        untestable_mask = movemask(degrees < 1) if has_missing_calls else 0
        return movemask(pearson + pearson >= _select_cutoff(degrees, cutoffs)) & ~untestable_mask, untestable_mask

    @inline
    def refine_candidate(
        products: Pointer,
        stride: int,
        margins: Pointer,
        row: int,
        column: int,
        cutoffs: Cutoffs,
        candidates: Pointer,
        capacity: int,
        counters: Pointer,
    ) -> None:
        """Count the pair in `counters` unless a bound rejects it, and store it if `candidates` has `capacity` left."""
        row_margins = _get_variant_margins(margins, row)
        column_margins = _get_variant_margins(margins, column)
        table = allocate_stack(splat(_ONE, 1), TABLE_SIZE)
        derive_table(products, stride, row_margins, column_margins, table)
        cutoff = extract_lane(_select_cutoff(compute_degrees(table, row_margins, column_margins), cutoffs), 0)
        row_odds = allocate_stack(np.float32, GENOTYPE_COUNT)
        column_odds = allocate_stack(np.float32, GENOTYPE_COUNT)
        for code in unrolled(GENOTYPE_COUNT):
            row_odds[code] = _get_field(row_margins, _ODDS_FIELD + code)
            column_odds[code] = _get_field(column_margins, _ODDS_FIELD + code)
        if _bound_deviance(table, row_odds, column_odds, False) < cutoff:
            return
        # Under strong LD, both variants show the same main effect, so the odds of one alone fit better.
        # The three models use the odds of both variants, of the row only, and of the column only.
        control_count = _count_calls(row_margins, _COUNTS_FIELD) + _ONE
        case_count = _count_calls(row_margins, _CASE_COUNTS_FIELD) + _ONE
        neutral_odds = math.sqrt(case_count / control_count)
        for model_index in rolled(3):
            for code in unrolled(GENOTYPE_COUNT):
                row_odds[code] = neutral_odds if model_index == 2 else _get_field(row_margins, _ODDS_FIELD + code)
                column_odds[code] = neutral_odds if model_index == 1 else _get_field(column_margins, _ODDS_FIELD + code)
            if _bound_deviance(table, row_odds, column_odds, True) < cutoff:
                return
        candidate_index = fetch_add(get_pointer(counters, CANDIDATE_COUNTER), 1)
        if candidate_index < capacity:
            candidate = get_pointer(candidates, candidate_index * CANDIDATE_WORD_COUNT)
            candidate[0] = row
            candidate[1] = column
            for cell in unrolled(TABLE_SIZE):
                candidate[CANDIDATE_TABLE_OFFSET + cell] = extract_lane(table[cell], 0)

    return PairScreen(plane_count, screen_pairs, refine_candidate)
