"""Rearranging the bits of 64-bit words."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import inline, kernel
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer
from genokern.jit.vector import load, splat

WORD_BITS = 64
_LANE_COUNT = 8
TRANSPOSE_BLOCK_ROWS = _LANE_COUNT * WORD_BITS
"""The number of rows that `transpose_columns_to_rows` writes at once."""
TRANSPOSE_PADDING_BYTES = 8
"""How far `transpose_columns_to_rows` may write past its last row."""

# Step s of a bit permutation moves bits by 2**s positions.
_STEP_COUNT = 6
# Mask s has the positions whose bit s is clear.
_LOWER_HALF_MASKS = tuple(
    np.uint64(sum(1 << position for position in range(WORD_BITS) if not position >> step & 1))
    for step in range(_STEP_COUNT)
)
_MAX_UNROLLED_SIZE = 16


def count_words(bit_count: int) -> int:
    """Return the number of 64-bit words that `bit_count` bits need."""
    return -(-bit_count // WORD_BITS)


@inline
def extract_even_bits(word: np.uint64) -> np.uint64:
    """Return the bits 0, 2, 4 and so on of `word`, packed into the lower half."""
    word &= _LOWER_HALF_MASKS[0]
    for step in unrolled(_STEP_COUNT - 1):
        word = (word | word >> np.uint64(1 << step)) & _LOWER_HALF_MASKS[step + 1]
    return word


def plan_bit_selection(mask: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Return the plan of `select_bits` for the positions in `mask`.

    It is `[7, word]`: the packed `mask`, followed by the bits that move in each of the six steps.
    """
    positions = np.flatnonzero(mask)
    ranks_in_word = np.arange(len(positions)) - np.searchsorted(positions, positions // WORD_BITS * WORD_BITS)
    distances = positions % WORD_BITS - ranks_in_word
    plan = np.zeros((1 + _STEP_COUNT, count_words(len(mask)) * WORD_BITS), np.bool_)
    plan[0, positions] = True
    for step in range(_STEP_COUNT):
        shifts = distances & 1 << step
        plan[1 + step, positions[shifts > 0]] = True
        positions = positions - shifts
    return np.packbits(plan, axis=1, bitorder="little").view(np.uint64)


@inline
def select_bits(source: Pointer, plan: Pointer, word_count: int, target: Pointer) -> None:
    """Write each of `source[:word_count]` to `target`, with the bits that `plan` selects packed at its low end."""
    for index in range(word_count):
        word = source[index] & plan[index]
        for step in unrolled(_STEP_COUNT):
            moving_bits = word & plan[(1 + step) * word_count + index]
            word ^= moving_bits
            word |= moving_bits >> np.uint64(1 << step)
        target[index] = word


@functools.cache
def create_transposer(size: int) -> Callable[[Pointer], None]:
    """Return a helper that transposes in place each of the adjacent `size` x `size` bit matrices in `size` vectors."""
    step_count = size.bit_length() - 1
    iterate = unrolled if size <= _MAX_UNROLLED_SIZE else range

    @inline
    def transpose_bits(rows: Pointer) -> None:
        for step in unrolled(step_count):
            distance = 1 << step
            for pair in iterate(size // 2):
                first_row = pair + (pair & -distance)
                difference = (rows[first_row] >> distance ^ rows[first_row + distance]) & _LOWER_HALF_MASKS[step]
                rows[first_row + distance] ^= difference
                rows[first_row] ^= difference << distance

    return transpose_bits


_transpose_words = create_transposer(WORD_BITS)


@kernel
def transpose_columns_to_rows(
    columns: NDArray[np.uint64], first_bit: int, row_bytes: int, rows: NDArray[np.uint8]
) -> None:
    """Write the transpose of `columns[item, word]` to `rows`, with item 0 at `first_bit` and zeros in all other bits.

    A column has a multiple of `TRANSPOSE_BLOCK_ROWS` bits. `rows` is flat, with `row_bytes` for each of those bits and
    then `TRANSPOSE_PADDING_BYTES`.
    """
    zeros = splat(np.uint64(0), _LANE_COUNT)
    squares = allocate_stack(zeros, WORD_BITS)
    item_count, word_count = columns.shape
    for block in rolled(word_count // _LANE_COUNT):
        # A row's last word may overflow into the next row, so it is written first.
        for row_word in range((row_bytes - 1) // 8, -1, -1):
            for bit in rolled(WORD_BITS):
                item = row_word * WORD_BITS + bit - first_bit
                if 0 <= item < item_count:
                    squares[bit] = load(columns, item * word_count + block * _LANE_COUNT, _LANE_COUNT)
                else:
                    squares[bit] = zeros
            _transpose_words(squares)
            for row in rolled(TRANSPOSE_BLOCK_ROWS):
                offset = (block * TRANSPOSE_BLOCK_ROWS + row) * row_bytes + 8 * row_word
                target = cast_pointer(get_pointer(rows, offset), np.uint64)
                target[0] = cast_pointer(squares, np.uint64)[(row & WORD_BITS - 1) * _LANE_COUNT + (row >> 6)]
