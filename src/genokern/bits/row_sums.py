"""Counting common bits on a CPU, as sums of selected rows.

A tile contains `TILE_WIDTH` items with one row for each position, so one vector spans the items. The bits that each of
them has in common with another item are the sum of the rows at which that item has a bit. The sums stay bit-sliced in
a tree of carry-save adders, which takes five logic instructions for each row, or two with AVX-512.

Positions are divided into segments, so that a segment of a tile fits the L2 cache and its sums fit 12 bits. In a tile,
every segment starts with a row of zeros, which pads the row lists.
"""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS, create_transposer
from genokern.io.thread_pool import map_parallel
from genokern.jit.cpu import CAN_COMPRESS, VECTOR_BITS, inline, kernel
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, aligned_empty, allocate_stack, cast_pointer, get_pointer, prefetch
from genokern.jit.vector import (
    Vector,
    compress,
    convert,
    create_lane_indices,
    extract_lane,
    full_add,
    get_lane_count,
    load,
    reinterpret,
    splat,
    store,
)

TILE_WIDTH = VECTOR_BITS
TILE_WORDS = TILE_WIDTH // WORD_BITS
SEGMENT_WORDS = 63
# A level is one bit of all sums. The first pass of a summation adds a group of rows to the low levels.
_LOW_LEVELS = 4
ROW_GROUP_SIZE = 2**_LOW_LEVELS
# The second pass adds four carries at once to the middle levels, and propagates their carry through the high ones.
_MIDDLE_LEVELS = 2
_CARRY_GROUP_SIZE = 2**_MIDDLE_LEVELS
_FIRST_HIGH_LEVEL = _LOW_LEVELS + _MIDDLE_LEVELS
_HIGH_LEVELS = 6
_MAX_GROUP_COUNT = 2 ** (_MIDDLE_LEVELS + _HIGH_LEVELS)
# The sums are transposed to integers of this size.
_SUM_BITS = 16
# Prefetching this many rows ahead gains 10% on Zen 3.
_PREFETCH_DISTANCE = 32
LIST_PADDING = ROW_GROUP_SIZE + _PREFETCH_DISTANCE
"""The number of entries that are accessed past the end of a row list."""

_transpose_words = create_transposer(WORD_BITS)
_transpose_sums = create_transposer(_SUM_BITS)
# For each byte, the positions of its set bits, padded with zeros.
_SET_BIT_POSITIONS = np.array(
    [[bit for bit in range(8) if byte >> bit & 1] + [0] * (8 - byte.bit_count()) for byte in range(256)], np.uint16
)


def split_into_segments(boundaries: list[int]) -> NDArray[np.int64]:
    """Return the first word of each segment, and then the end. No segment crosses one of the words `boundaries`."""
    starts = []
    for start, stop in itertools.pairwise(boundaries):
        segment_count = -(-(stop - start) // SEGMENT_WORDS)
        starts.append(np.linspace(start, stop, segment_count, endpoint=False).astype(np.int64))
    return np.concatenate([*starts, boundaries[-1:]])


def to_tile_layout(
    matrix: NDArray[np.uint64], items: NDArray[np.int64], segments: NDArray[np.int64], thread_count: int
) -> NDArray[np.uint64]:
    """Return `items` of `matrix` as `[tile, row, plane, word]`, with a row of zeros before each of `segments`."""
    row_count = int(segments[-1]) * WORD_BITS + len(segments) - 1
    tile_count = -(-len(items) // TILE_WIDTH)
    tiles = aligned_empty((tile_count, row_count, matrix.shape[1], TILE_WORDS), np.uint64)

    def fill_tile(index: int) -> None:
        _fill_tile(matrix, items[index * TILE_WIDTH : (index + 1) * TILE_WIDTH], segments, tiles[index])

    map_parallel(fill_tile, range(tile_count), thread_count)
    return tiles


@inline
def get_first_row_index(segments: NDArray[np.int64], segment: int) -> int:
    """Return the index in a tile of the zero row that starts `segment`."""
    return segments[segment] * WORD_BITS + segment


@inline
def get_count_bit_index(index: int, row_words: int) -> int:
    """Return the bit of rows of `row_words` words whose sum a row summer stores at `counts[index]`."""
    sums_per_vector = WORD_BITS // _SUM_BITS * row_words
    return index % sums_per_vector * _SUM_BITS + index // sums_per_vector


@kernel
def _fill_tile(
    matrix: NDArray[np.uint64], items: NDArray[np.int64], segments: NDArray[np.int64], tile: NDArray[np.uint64]
) -> None:
    """Write up to `TILE_WIDTH` `items` of `matrix[item, plane, word]` to `tile[row, plane, TILE_WORDS]`.

    The items are permuted so that a row summer's counts are in their order. The bits of absent items are zero.
    """
    _, plane_count, word_count = matrix.shape
    zeros = splat(np.uint64(0), TILE_WORDS)
    squares = allocate_stack(zeros, WORD_BITS)
    square_words = cast_pointer(squares, np.uint64)
    source = get_pointer(matrix, 0)
    for segment in rolled(len(segments) - 1):
        for plane in rolled(plane_count):
            row = get_first_row_index(segments, segment)
            store(tile, (row * plane_count + plane) * TILE_WORDS, zeros)
            for word in range(segments[segment], segments[segment + 1]):
                for position in rolled(WORD_BITS):
                    squares[position] = zeros
                for index in rolled(len(items)):
                    bit = get_count_bit_index(index, TILE_WORDS)
                    value = source[(items[index] * plane_count + plane) * word_count + word]
                    square_words[bit % WORD_BITS * TILE_WORDS + bit // WORD_BITS] = value
                _transpose_words(squares)
                for position in rolled(WORD_BITS):
                    row += 1
                    store(tile, (row * plane_count + plane) * TILE_WORDS, squares[position])


@inline
def _compress_by_instruction(offsets: Vector, mask: int, row_words: int) -> Vector:
    """Return the lanes of `offsets` whose bit is set in `mask`, packed at the low end."""
    return compress(offsets, mask)


@inline
def _compress_by_table(offsets: Vector, mask: int, row_words: int) -> Vector:
    """Return the same as `_compress_by_instruction`, for eight `offsets` that ascend in steps of `row_words`."""
    return load(_SET_BIT_POSITIONS, 8 * mask, 8) * row_words + extract_lane(offsets, 0)


_compress_offsets = _compress_by_instruction if CAN_COMPRESS else _compress_by_table
_MASK_TYPE = np.uint32 if CAN_COMPRESS else np.uint8
_MASK_BITS = np.iinfo(_MASK_TYPE).bits


@inline
def list_row_offsets(selection: Pointer, word_count: int, plane_count: int, offsets: Pointer) -> int:
    """List the rows of a segment whose bits are set in `selection[:word_count]`, and return the list's padded length.

    `offsets` gets their `uint16` word offsets in a tile of `plane_count` planes, and zeros up to a complete group.
    It needs `LIST_PADDING` more entries than there are rows.
    """
    length = 0
    masks = cast_pointer(selection, _MASK_TYPE)
    row_words = plane_count * TILE_WORDS
    row_offsets = (create_lane_indices(np.uint16, _MASK_BITS) + 1) * row_words
    for index in range(WORD_BITS // _MASK_BITS * word_count):
        store(offsets, length, _compress_offsets(row_offsets, masks[index], row_words))
        length = length + popcount(masks[index])
        row_offsets = row_offsets + _MASK_BITS * row_words
    store(offsets, length, splat(np.uint16(0), ROW_GROUP_SIZE))
    return (length + ROW_GROUP_SIZE - 1) & -ROW_GROUP_SIZE


def create_adder_tree(
    read_row: Callable[[Pointer, Pointer, int, int], Vector], plane_count: int, level_count: int
) -> Callable[..., None]:
    """Return a helper `(sums, rows, offsets, first_index, carries)` that adds `2 ** level_count` rows to `sums`.

    `sums` is the vectors `[level_count, plane_count]`, and `carries[plane_count]` gets the carries out of them.
    `read_row(rows, offsets, index, plane)` returns one plane of the row at `index`.
    """
    if level_count == 0:

        @inline
        def add_rows(sums: Pointer, rows: Pointer, offsets: Pointer, first_index: int, carries: Pointer) -> None:
            for plane in unrolled(plane_count):
                carries[plane] = read_row(rows, offsets, first_index, plane)

    else:
        add_half = create_adder_tree(read_row, plane_count, level_count - 1)
        half_row_count = 2 ** (level_count - 1)
        top_level_offset = (level_count - 1) * plane_count

        @inline
        def add_rows(sums: Pointer, rows: Pointer, offsets: Pointer, first_index: int, carries: Pointer) -> None:
            second_carries = allocate_stack(sums[0], plane_count)
            add_half(sums, rows, offsets, first_index, carries)
            add_half(sums, rows, offsets, first_index + half_row_count, second_carries)
            for plane in unrolled(plane_count):
                index = top_level_offset + plane
                sums[index], carries[plane] = full_add(sums[index], carries[plane], second_carries[plane])

    return add_rows


def create_row_summer(
    read_plane: Callable[[Pointer, int], Vector],
    plane_count: int,
    row_words: int = TILE_WORDS,
    last_element_offset: int = 0,
) -> Callable[..., None]:
    """Return a helper `(segment, offsets, length, counts, accumulate)` that sums the rows at `offsets[:length]`.

    `length` is a multiple of `ROW_GROUP_SIZE` below 4,096. The sums replace `counts`, or are added to them with
    `accumulate`. `counts` is `int32[plane_count, 64 * row_words]`, in the order of `get_count_bit_index`.

    `read_plane(row, plane)` loads one plane of a row, or derives it from the stored planes. If a row may span two
    cache lines, `last_element_offset` is the offset of its last element, which is then also prefetched.
    """
    low_vector_count = _LOW_LEVELS * plane_count
    carry_capacity = _MAX_GROUP_COUNT * plane_count

    @inline
    def read_listed_row(segment: Pointer, offsets: Pointer, index: int, plane: int) -> Vector:
        if plane == 0:
            prefetch(get_pointer(segment, offsets[index + _PREFETCH_DISTANCE]))
            if last_element_offset:
                prefetch(get_pointer(segment, offsets[index + _PREFETCH_DISTANCE] + last_element_offset))
        return read_plane(get_pointer(segment, offsets[index]), plane)

    @inline
    def read_carry(carries: Pointer, offsets: Pointer, index: int, plane: int) -> Vector:
        return carries[index * plane_count]

    add_row_group = create_adder_tree(read_listed_row, plane_count, _LOW_LEVELS)
    add_carry_group = create_adder_tree(read_carry, 1, _MIDDLE_LEVELS)

    @inline
    def sum_rows(segment: Pointer, offsets: Pointer, length: int, counts: Pointer, accumulate: bool) -> None:
        # The carries out of the low levels are buffered for a second pass, which leaves the registers to the first.
        zeros = splat(np.uint64(0), row_words)
        low_levels = allocate_stack(zeros, low_vector_count)
        group_carries = allocate_stack(zeros, carry_capacity)
        for index in unrolled(low_vector_count):
            low_levels[index] = zeros
        group_count = length >> _LOW_LEVELS
        for group in rolled(group_count):
            carries = allocate_stack(zeros, plane_count)
            add_row_group(low_levels, segment, offsets, group * ROW_GROUP_SIZE, carries)
            for plane in unrolled(plane_count):
                group_carries[group * plane_count + plane] = carries[plane]
        for index in unrolled((_CARRY_GROUP_SIZE - 1) * plane_count):
            group_carries[group_count * plane_count + index] = zeros
        # The second pass indexes a copy, since a variable index would keep `low_levels` out of the registers.
        stored_levels = allocate_stack(zeros, low_vector_count)
        for index in unrolled(low_vector_count):
            stored_levels[index] = low_levels[index]

        for plane in rolled(plane_count):
            levels = allocate_stack(zeros, _SUM_BITS)
            carry = allocate_stack(zeros, 1)
            for level in unrolled(_SUM_BITS):
                levels[level] = stored_levels[level * plane_count + plane] if level < _LOW_LEVELS else zeros
            for carry_group in rolled((group_count + (_CARRY_GROUP_SIZE - 1)) >> _MIDDLE_LEVELS):
                middle_levels = get_pointer(levels, _LOW_LEVELS)
                plane_carries = get_pointer(group_carries, plane)
                add_carry_group(middle_levels, plane_carries, offsets, _CARRY_GROUP_SIZE * carry_group, carry)
                for index in unrolled(_HIGH_LEVELS):
                    level_bits = levels[_FIRST_HIGH_LEVEL + index]
                    levels[_FIRST_HIGH_LEVEL + index] = level_bits ^ carry[0]
                    carry[0] = level_bits & carry[0]
            _store_counts(levels, get_pointer(counts, plane * WORD_BITS * row_words), accumulate)

    return sum_rows


@inline
def _store_counts(levels: Pointer, counts: Pointer, accumulate: bool) -> None:
    """Transpose the bit-sliced sums `levels[_SUM_BITS]` to integers, and store them in `counts` or add them to it."""
    _transpose_sums(levels)
    for row in unrolled(_SUM_BITS):
        sums = convert(reinterpret(levels[row], np.uint16), np.int32)
        target = get_pointer(counts, row * get_lane_count(sums))
        store(target, 0, sums + load(target, 0, sums) if accumulate else sums)
