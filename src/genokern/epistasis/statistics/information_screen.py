"""The approximate float32 score that every device computes for each triple, in bits.

The log likelihood of a table is the sum of n log2(n / cell total) over its cells and both classes. A triple's score is
a signed sum of the log likelihoods of its table and its margins, divided by its sample count. Kernels count only the
cells without a code 0. The others follow from the tables of the three pairs. Without missing calls, those pair tables
also store the log likelihoods of all margins.

Pair tables are stored as [row, column // 16, field, column % 16], so that one field of adjacent columns loads as a
vector.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genokern.epistasis.packing import (
    CLASS_COUNT,
    CODE_COUNT,
    COUNTS_PER_VARIANT,
    GENOTYPE_COUNT,
    STORED_PLANE_COUNT,
    select_code,
)
from genokern.epistasis.statistics.information import TRIPLE_TABLE_SIZE
from genokern.jit.atomics import fetch_add
from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.logarithm import approximate_log2
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer
from genokern.jit.vector import Vector, convert, fma, load, splat, store

MAX_SCORE_ERROR_BITS = 2e-5
"""An upper bound on the error of a score. Each of the eight log likelihoods has an error under 1.2e-6 for each sample
from its logarithms and ratios, and 6e-8 for each addition, of which there are under 100 in total."""
COLUMN_GROUP_SIZE = 16
TRIPLE_CANDIDATE_DTYPE = np.dtype([("members", np.int32, 3), ("score_bits", np.float32)])
"""`members` are indices in scan order, and `score_bits` is the approximate score."""
TRIPLE_CANDIDATE_WORD_COUNT = 4
_PAIR_CELL_COUNT = GENOTYPE_COUNT**2
_PAIR_TABLE_SIZE = CLASS_COUNT * _PAIR_CELL_COUNT
_TINY = np.float32(1e-30)


class PairTableRange(NamedTuple):
    """The rows and columns of an array of pair tables, in scan order."""

    row_start: int
    row_count: int
    column_start: int
    column_count: int
    """It is a multiple of `COLUMN_GROUP_SIZE`."""


class TripleScreen(NamedTuple):
    """The inline helpers of the triple kernels. `create_triple_screen` documents their arguments."""

    plane_count: int
    field_count: int
    """The number of float32 values in one pair table."""
    get_pair_table: Callable[..., Pointer]
    count_pair: Callable[..., None]
    store_margin_terms: Callable[..., None]
    score_triples: Callable[..., Vector]


@inline
def _compute_cell_log_likelihood(controls: Vector, cases: Vector) -> Vector:
    """Return the log likelihood in bits of a cell with `controls` and `cases`."""
    inverse_total = 1 / (controls + cases + _TINY)
    control_logarithm = approximate_log2(fma(controls, inverse_total, _TINY))
    return fma(controls, control_logarithm, cases * approximate_log2(fma(cases, inverse_total, _TINY)))


@inline
def _get_cell_offset(index: int, strides: tuple[int, ...]) -> int:
    """Return the offset in `table[cell, class]` of the cell with the base-3 digits of `index` on axes of `strides`."""
    return CLASS_COUNT * (index % 3 * strides[0] + index // 3 % 3 * strides[1] + index // 9 * strides[2])


def _create_margin_evaluator(
    retained_strides: tuple[int, ...], summed_strides: tuple[int, ...]
) -> Callable[[Pointer], Vector]:
    """Return an inline helper that gives the log likelihood of one margin of a `table[cell, class]`.

    The margin retains the axes with `retained_strides` and sums those with `summed_strides`, both in cells.
    """
    margin_cell_count = GENOTYPE_COUNT ** len(retained_strides)
    summand_count = GENOTYPE_COUNT ** len(summed_strides)
    outer_strides = (*retained_strides, 0, 0, 0)[:3]
    inner_strides = (*summed_strides, 0, 0, 0)[:3]

    @inline
    def evaluate_margin(table: Pointer) -> Vector:
        total = splat(np.float32(0), table[0])
        for margin_cell in unrolled(margin_cell_count):
            summands = get_pointer(table, _get_cell_offset(margin_cell, outer_strides))
            controls = summands[0]
            cases = summands[1]
            for summand_index in unrolled(summand_count):
                if summand_index:
                    offset = _get_cell_offset(summand_index, inner_strides)
                    controls = controls + summands[offset]
                    cases = cases + summands[offset + 1]
            total += _compute_cell_log_likelihood(controls, cases)
        return total

    return evaluate_margin


# The margins of a pair's table, whose row has the stride 3.
_evaluate_pair = _create_margin_evaluator((1, 3), ())
_evaluate_pair_rows = _create_margin_evaluator((3,), (1,))
_evaluate_pair_columns = _create_margin_evaluator((1,), (3,))
_evaluate_pair_total = _create_margin_evaluator((), (1, 3))
# The margins of a triple's table, whose first, second and third variants have the strides 9, 3 and 1.
_evaluate_triple = _create_margin_evaluator((1, 3, 9), ())
_evaluate_triple_total = _create_margin_evaluator((), (1, 3, 9))
_evaluate_first = _create_margin_evaluator((9,), (1, 3))
_evaluate_second = _create_margin_evaluator((3,), (1, 9))
_evaluate_third = _create_margin_evaluator((1,), (9, 3))
_evaluate_without_first = _create_margin_evaluator((1, 3), (9,))
_evaluate_without_second = _create_margin_evaluator((1, 9), (3,))
_evaluate_without_third = _create_margin_evaluator((9, 3), (1,))


@inline
def append_candidate(
    first: int, second: int, third: int, score_bits: np.float32, candidates: Pointer, capacity: int, counter: Pointer
) -> None:
    """Count the triple in `counter`, and store it with `score_bits` if `candidates` has `capacity` left."""
    candidate_index = fetch_add(counter, 1)
    if candidate_index < capacity:
        candidate = get_pointer(candidates, TRIPLE_CANDIDATE_WORD_COUNT * candidate_index)
        candidate[0] = first
        candidate[1] = second
        candidate[2] = third
        cast_pointer(candidate, np.float32)[3] = score_bits


@functools.cache
def create_triple_screen(has_missing_calls: bool) -> TripleScreen:
    """Return the screen, which counts the code of missing calls in a third plane if `has_missing_calls`."""
    plane_count = 3 if has_missing_calls else 2
    code_count = plane_count + 1
    cell_count = code_count**2
    cube_cell_count = code_count**3
    product_count = plane_count**2
    # The fields of a pair table are its cells by class, its term of the margins, and 1 / its sample count.
    margin_term_offset = CLASS_COUNT * cell_count * COLUMN_GROUP_SIZE
    inverse_total_offset = margin_term_offset + COLUMN_GROUP_SIZE
    field_count = CLASS_COUNT * cell_count + 2

    @inline
    def get_pair_table(tables: Pointer, table_range: PairTableRange, row: int, column: int) -> Pointer:
        """Return the table of the variants `row` and `column` in `tables`, which cover `table_range`."""
        column_offset = column - table_range.column_start
        group_start = (row - table_range.row_start) * table_range.column_count + (column_offset & -COLUMN_GROUP_SIZE)
        return get_pointer(tables, group_start * field_count + (column_offset & (COLUMN_GROUP_SIZE - 1)))

    @inline
    def get_field_offset(class_index: int, row_code: int, column_code: int) -> int:
        """Return the offset in a pair table of the cell with `row_code` and `column_code` in class `class_index`."""
        return (class_index * cell_count + row_code * code_count + column_code) * COLUMN_GROUP_SIZE

    @inline
    def select_samples(low: np.uint64, high: np.uint64, code: int) -> np.uint64:
        """Return the mask of the samples with the nonzero `code` in the planes `low` and `high`."""
        if has_missing_calls:
            return select_code(low, high, code)
        return low if code == 1 else high

    @inline
    def count_pair(
        matrix: Pointer,
        word_count: int,
        first_case_word: int,
        code_counts: Pointer,
        row: int,
        column: int,
        table: Pointer,
    ) -> None:
        """Fill the cells of `table` for the variants `row` and `column` of `matrix` and `code_counts`.

        `matrix` is [variant in scan order, plane, `word_count`], and the cases start at `first_case_word`.
        """
        row_planes = get_pointer(matrix, row * STORED_PLANE_COUNT * word_count)
        column_planes = get_pointer(matrix, column * STORED_PLANE_COUNT * word_count)
        products = allocate_stack(np.int64, product_count)
        for class_index in rolled(CLASS_COUNT):
            for index in unrolled(product_count):
                products[index] = 0
            for word in range(first_case_word if class_index else 0, word_count if class_index else first_case_word):
                for index in unrolled(product_count):
                    row_mask = select_samples(row_planes[word], row_planes[word_count + word], index // plane_count + 1)
                    column_mask = select_samples(
                        column_planes[word], column_planes[word_count + word], index % plane_count + 1
                    )
                    products[index] += popcount(row_mask & column_mask)
            row_counts = get_pointer(code_counts, COUNTS_PER_VARIANT * row + CODE_COUNT * class_index)
            column_counts = get_pointer(code_counts, COUNTS_PER_VARIANT * column + CODE_COUNT * class_index)
            corner_count = np.int64(row_counts[0])
            for plane in unrolled(plane_count):
                row_remainder = np.int64(row_counts[plane + 1])
                column_remainder = np.int64(column_counts[plane + 1])
                for other_plane in unrolled(plane_count):
                    product = products[plane * plane_count + other_plane]
                    table[get_field_offset(class_index, plane + 1, other_plane + 1)] = product
                    row_remainder = row_remainder - product
                    column_remainder = column_remainder - products[other_plane * plane_count + plane]
                table[get_field_offset(class_index, plane + 1, 0)] = row_remainder
                table[get_field_offset(class_index, 0, plane + 1)] = column_remainder
                corner_count -= column_remainder
            table[get_field_offset(class_index, 0, 0)] = corner_count

    @inline
    def store_margin_terms(table: Pointer, is_gain: int, lanes: Vector) -> None:
        """Store what the counted pairs from `table` on, one in each of `lanes`, contribute to a triple's margins.

        With missing calls, the margins depend on the third variant, so nothing is stored.
        """
        if not has_missing_calls:
            cells = allocate_stack(lanes, _PAIR_TABLE_SIZE)
            sample_count = splat(np.float32(0), lanes)
            for index in unrolled(_PAIR_TABLE_SIZE):
                cells[index] = load(table, get_field_offset(index & 1, 0, index >> 1), lanes)
                sample_count += cells[index]
            # The total's margin is divided among the three pairs, and a single variant's among its two pairs.
            term = _evaluate_pair_total(cells) * (1 / 3)
            if is_gain:
                term = term + _evaluate_pair(cells) - 0.5 * (_evaluate_pair_rows(cells) + _evaluate_pair_columns(cells))
            store(table, margin_term_offset, term)
            store(table, inverse_total_offset, 1 / sample_count)

    @inline
    def derive_class_cells(
        products: Pointer,
        strides: tuple[int, int, int],
        pair_tables: tuple[Pointer, ...],
        class_index: int,
        table: Pointer,
    ) -> None:
        """Fill the class `class_index` of `table[cell, class]`. The other arguments are those of `score_triples`."""
        class_stride, first_plane_stride, third_plane_stride = strides
        first_second_table, first_third_table, second_third_table = pair_tables
        lanes = table[0]
        cube = allocate_stack(lanes, cube_cell_count)
        for first_plane in unrolled(plane_count):
            layer = get_pointer(cube, (first_plane + 1) * cell_count)
            for second_plane in unrolled(plane_count):
                pair_count = first_second_table[get_field_offset(class_index, first_plane + 1, second_plane + 1)]
                remainder = splat(pair_count, lanes)
                for third_plane in unrolled(plane_count):
                    layer_offset = class_index * class_stride + first_plane * first_plane_stride
                    offset = layer_offset + (second_plane * plane_count + third_plane) * third_plane_stride
                    count = convert(load(products, offset, lanes), np.float32)
                    layer[(second_plane + 1) * code_count + third_plane + 1] = count
                    remainder = remainder - count
                layer[(second_plane + 1) * code_count] = remainder
            for third_code in unrolled(GENOTYPE_COUNT):
                remainder = load(first_third_table, get_field_offset(class_index, first_plane + 1, third_code), lanes)
                for second_plane in unrolled(plane_count):
                    remainder -= layer[(second_plane + 1) * code_count + third_code]
                layer[third_code] = remainder
        for cell in unrolled(_PAIR_CELL_COUNT):
            remainder = load(second_third_table, get_field_offset(class_index, cell // 3, cell % 3), lanes)
            layer_cell = cell // 3 * code_count + cell % 3
            for first_plane in unrolled(plane_count):
                remainder -= cube[(first_plane + 1) * cell_count + layer_cell]
            table[CLASS_COUNT * cell + class_index] = remainder
            for first_plane in unrolled(GENOTYPE_COUNT - 1):
                triple_cell = _PAIR_CELL_COUNT * (first_plane + 1) + cell
                table[CLASS_COUNT * triple_cell + class_index] = cube[(first_plane + 1) * cell_count + layer_cell]

    @inline
    def score_triples(
        products: Pointer, strides: tuple[int, int, int], pair_tables: tuple[Pointer, ...], is_gain: int, lanes: Vector
    ) -> Vector:
        """Return the scores of one first and one second variant with consecutive thirds, one in each of `lanes`.

        `products` counts the cells without a code 0, and has `strides` for the class, the first variant's plane and the
        third's. `pair_tables` are those of the first and second, the first and thirds, and the second and thirds.
        """
        table = allocate_stack(lanes, TRIPLE_TABLE_SIZE)
        for class_index in unrolled(CLASS_COUNT):
            derive_class_cells(products, strides, pair_tables, class_index, table)
        if not has_missing_calls:
            first_second_table, first_third_table, second_third_table = pair_tables
            margin_terms = (
                first_second_table[margin_term_offset]
                + load(first_third_table, margin_term_offset, lanes)
                + load(second_third_table, margin_term_offset, lanes)
            )
            return (_evaluate_triple(table) - margin_terms) * first_second_table[inverse_total_offset]
        sample_count = splat(_TINY, lanes)
        total_bits = _evaluate_triple(table) - _evaluate_triple_total(table)
        for index in unrolled(TRIPLE_TABLE_SIZE):
            sample_count += table[index]
        if is_gain:
            first_term = _evaluate_first(table) - _evaluate_without_first(table)
            second_term = _evaluate_second(table) - _evaluate_without_second(table)
            total_bits += first_term + second_term
            total_bits += _evaluate_third(table) - _evaluate_without_third(table)
        return total_bits / sample_count

    return TripleScreen(plane_count, field_count, get_pair_table, count_pair, store_margin_terms, score_triples)
