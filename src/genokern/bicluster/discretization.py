"""Converting each gene's values to symbols, with QUBIC's rounding to float32 at every step."""

import math

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.options import MAX_RANK
from genokern.bits.words import WORD_BITS
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import load, movemask

type _SortedRow = tuple[Pointer, int, int]
"""A gene's stored finite values in ascending order, how many are negative, and its number of implicit zeros."""


@inline
def get_plane_symbol(plane: int) -> int:
    """Return the symbol of `plane`. The planes are in the order 1, -1, 2, -2, and so on."""
    return ((plane >> 1) + 1) * (1 - 2 * (plane & 1))


@inline
def _get_sorted_value(row: _SortedRow, index: int) -> np.float32:
    """Return the value at `index` of `row`, with the implicit zeros between the negative values and the others."""
    stored_values, negative_count, zero_count = row
    if index < negative_count:
        return stored_values[index]
    if index < negative_count + zero_count:
        return np.float32(0)
    return stored_values[index - zero_count]


@inline
def _count_values_below(row: _SortedRow, length: int, bound: np.float32, is_inclusive: bool) -> int:
    """Return how many of the `length` values of `row` are below `bound`, or also equal to it if `is_inclusive`."""
    low = 0
    high = length
    while low < high:
        middle = (low + high) >> 1
        value = _get_sorted_value(row, middle)
        is_below = value < bound or (is_inclusive and value == bound)
        low, high = (middle + 1, high) if is_below else (low, middle)
    return low


@inline
def _compute_quantile(row: _SortedRow, start: int, length: int, fraction: float) -> np.float32:
    """Return the quantile `fraction` of `length` values of `row` from `start`, or NaN, which fails all comparisons."""
    if length <= 0:
        return np.float32(np.nan)
    position = (length - 1) * fraction
    index = math.floor(position)
    next_weight = np.float32(position - index)
    next_value = _get_sorted_value(row, start + index + 1) if index + 1 < length else np.float32(0)
    return (np.float32(1) - next_weight) * _get_sorted_value(row, start + index) + next_weight * next_value


@inline
def _compute_bounds(row: _SortedRow, length: int, quantile: float, bounds: Pointer) -> None:
    """Write to `bounds[:2]` the `quantile` of `row` that is nearer to the median, and its mirror image, ascending."""
    lower_quantile = _compute_quantile(row, 0, length, quantile)
    median = _compute_quantile(row, 0, length, 0.5)
    upper_quantile = _compute_quantile(row, 0, length, 1 - quantile)
    if upper_quantile - median >= median - lower_quantile:
        bounds[0] = lower_quantile
        bounds[1] = np.float32(2) * median - lower_quantile
    else:
        bounds[0] = np.float32(2) * median - upper_quantile
        bounds[1] = upper_quantile


@inline
def _assign_symbols(
    values: Pointer, value_count: int, row: _SortedRow, length: int, rank_count: int, bounds: Pointer, symbols: Pointer
) -> None:
    """Write to `symbols` the symbols of `value_count` `values`. Each tail of `row` has `rank_count` quantile bins."""
    lower_tail_length = _count_values_below(row, length, bounds[0], False)
    upper_tail_start = _count_values_below(row, length, bounds[1], True)
    for index in range(value_count):
        symbols[index] = 0
    # The most extreme rank is last, so that it overwrites the others.
    for rank in range(rank_count, 0, -1):
        fraction = np.float64(np.float32(1 / rank_count) * np.float32(rank))
        lower_threshold = _compute_quantile(row, 0, lower_tail_length, fraction)
        upper_threshold = _compute_quantile(row, upper_tail_start, length - upper_tail_start, 1 - fraction)
        for index in range(value_count):
            value = values[index]
            symbol = -rank if value <= lower_threshold else rank if value >= upper_threshold else symbols[index]
            symbols[index] = symbol if abs(value) < np.inf else 0


@kernel
def discretize_rows(
    values: NDArray[np.float32],
    sorted_values: NDArray[np.float32],
    row_offsets: NDArray[np.int64],
    column_indices: NDArray[np.int32],
    condition_count: int,
    quantile: float,
    planes: NDArray[np.uint64],
    bounds: NDArray[np.float32],
    observed_counts: NDArray[np.int64],
    symbol_buffers: NDArray[np.int8],
) -> None:
    """Write each gene's `planes[gene, symbol, word]`, `bounds[gene, 2]` and count of finite values.

    `values`, `row_offsets` and `column_indices` are CSR. A row of `condition_count` values is dense and needs no column
    indices. `sorted_values` has each row sorted, with NaN last. If `quantile` is 0, the values are already symbols.
    `symbol_buffers` is `[2, WORD_BITS * word_count]`, and its zeros after `condition_count` pad the last words.
    """
    sparse_symbols = get_pointer(symbol_buffers, 0)
    dense_symbols = get_pointer(symbol_buffers, symbol_buffers.shape[1])
    rank_count = planes.shape[1] // 2
    zero_value = allocate_stack(np.float32, 1)
    zero_value[0] = 0
    zero_symbol = allocate_stack(np.int8, 1)
    zero_symbol[0] = 0
    for gene in range(len(planes)):
        stored_values = get_pointer(values, row_offsets[gene])
        stored_count = row_offsets[gene + 1] - row_offsets[gene]
        zero_count = condition_count - stored_count
        finite_start = row_offsets[gene]
        finite_stop = row_offsets[gene + 1]
        while finite_stop > finite_start and not sorted_values[finite_stop - 1] < np.inf:
            finite_stop -= 1
        while finite_start < finite_stop and sorted_values[finite_start] == -np.inf:
            finite_start += 1
        finite_count = finite_stop - finite_start
        length = finite_count + zero_count
        observed_counts[gene] = length
        stored_symbols = sparse_symbols if zero_count else dense_symbols
        if quantile:
            finite_values = get_pointer(sorted_values, finite_start)
            negative_count = (
                _count_values_below((finite_values, 0, 0), finite_count, np.float32(0), False) if zero_count else 0
            )
            row = (finite_values, negative_count, zero_count)
            gene_bounds = get_pointer(bounds, 2 * gene)
            _compute_bounds(row, length, quantile, gene_bounds)
            # The loop leaves one inlined copy of `_assign_symbols` for the stored values and for the implicit zero.
            for is_zero in range(2 if zero_count else 1):
                source, source_count, target = (
                    (zero_value, 1, zero_symbol) if is_zero else (stored_values, stored_count, stored_symbols)
                )
                _assign_symbols(source, source_count, row, length, rank_count, gene_bounds, target)
        else:
            for index in range(stored_count):
                stored_symbols[index] = stored_values[index] if abs(stored_values[index]) <= MAX_RANK else 0
        if zero_count:
            for index in range(condition_count):
                dense_symbols[index] = zero_symbol[0]
            for index in range(stored_count):
                dense_symbols[column_indices[row_offsets[gene] + index]] = sparse_symbols[index]
        for plane in range(2 * rank_count):
            for word in range(planes.shape[2]):
                word_symbols = load(dense_symbols, word * WORD_BITS, WORD_BITS)
                planes[gene, plane, word] = movemask(word_symbols == get_plane_symbol(plane))
