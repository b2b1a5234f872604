"""Counting common bits on an NVIDIA GPU, as matrix products on the 1-bit tensor cores.

Items are stored in the order in which the tensor cores need them in registers. A fragment is one plane of a group of
`FRAGMENT_GROUP_SIZE` items in one step of `STEP_BITS` positions. It has 16 bytes for each thread of a warp, so that one
load fetches it.

In the product of two groups, thread `t` gets the rows `t // 4 * 2` and `t // 4 * 2 + 1`, and of each the four columns
from `t % 4 * 4` on.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS
from genokern.io.thread_pool import map_parallel
from genokern.jit.cpu import inline, kernel
from genokern.jit.cuda_intrinsics import WARP_SIZE, add_bit_products
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer
from genokern.jit.vector import Vector, convert, extract_lane, from_lanes, load, splat, store

FRAGMENT_GROUP_SIZE = 16
STEP_BITS = 256
FRAGMENT_WORDS = 4 * WARP_SIZE
"""The number of 32-bit words in a fragment."""
_MATRIX_WORDS_PER_STEP = STEP_BITS // WORD_BITS
# In a fragment, the eight 32-bit words of an even item alternate with those of the next item.
_ITEM_PAIR_WORDS = 16


def count_steps(word_count: int) -> int:
    """Return the number of steps that `word_count` 64-bit words need."""
    return -(-word_count // _MATRIX_WORDS_PER_STEP)


def to_fragment_layout(
    matrix: NDArray[np.uint64],
    items: NDArray[np.int64],
    boundaries: NDArray[np.int64],
    item_alignment: int,
    thread_count: int,
) -> NDArray[np.uint32]:
    """Return `items` of `matrix` as `[group * step_count + step, plane, FRAGMENT_WORDS]`.

    A new step starts at each of the words `boundaries`. Zeros pad the items to a multiple of `item_alignment`, and
    fill one more step at the end, which a product loads and ignores.
    """
    step_count = sum(map(count_steps, np.diff(boundaries).tolist()))
    group_count = -(-len(items) // item_alignment) * item_alignment // FRAGMENT_GROUP_SIZE
    fragments = np.zeros((group_count * step_count + 1, matrix.shape[1], FRAGMENT_WORDS), np.uint32)
    items_per_thread = -(-len(items) // (thread_count * FRAGMENT_GROUP_SIZE)) * FRAGMENT_GROUP_SIZE

    def copy_items(start: int) -> None:
        first_step = start // FRAGMENT_GROUP_SIZE * step_count
        _copy_to_fragments(matrix, items[start : start + items_per_thread], boundaries, fragments[first_step:])

    map_parallel(copy_items, range(0, len(items), items_per_thread), thread_count)
    return fragments


@inline
def get_fragment_word_index(item: int, word: int, step_count: int) -> int:
    """Return the index of the 32-bit `word` of `item`, in fragments of one plane and `step_count` steps."""
    member = item & FRAGMENT_GROUP_SIZE - 1
    fragment = item // FRAGMENT_GROUP_SIZE * step_count + (word >> 3)
    return fragment * FRAGMENT_WORDS + (member >> 1) * _ITEM_PAIR_WORDS + (member & 1) + 2 * (word & 7)


@kernel
def _copy_to_fragments(
    matrix: NDArray[np.uint64], items: NDArray[np.int64], boundaries: NDArray[np.int64], fragments: NDArray[np.uint32]
) -> None:
    """Copy `items` of `matrix[item, plane, word]` to the zeroed `fragments`, as `to_fragment_layout` describes."""
    _, plane_count, word_count = matrix.shape
    step = 0
    for group_start in range(0, len(items), FRAGMENT_GROUP_SIZE):
        for interval in rolled(len(boundaries) - 1):
            start = boundaries[interval]
            stop = boundaries[interval + 1]
            for member in rolled(min(FRAGMENT_GROUP_SIZE, len(items) - group_start)):
                for plane in rolled(plane_count):
                    source_offset = (items[group_start + member] * plane_count + plane) * word_count + start
                    source = cast_pointer(get_pointer(matrix, source_offset), np.uint32)
                    member_offset = member // 2 * _ITEM_PAIR_WORDS + member % 2
                    target = get_pointer(fragments, (step * plane_count + plane) * FRAGMENT_WORDS + member_offset)
                    for word in range(2 * (stop - start)):
                        target[(word >> 3) * plane_count * FRAGMENT_WORDS + 2 * (word & 7)] = source[word]
            step += (stop - start + _MATRIX_WORDS_PER_STEP - 1) // _MATRIX_WORDS_PER_STEP


@inline
def get_stored_plane(stored_planes: Pointer, plane: int) -> Vector:
    """Return `stored_planes[plane]`. This is the `derive_plane` of items whose planes are all stored."""
    return stored_planes[plane]


def create_warp_multiplier(
    row_group_count: int,
    column_group_count: int,
    stored_plane_count: int,
    plane_count: int,
    derive_plane: Callable[[Pointer, int], Any],
    count_type: type[np.integer[Any]],
) -> Callable[..., None]:
    """Return a helper `(rows, columns, group_words, step_count, counts, plane_stride, quad_stride)` for one warp.

    It counts the common bits of every plane of `row_group_count` groups with every plane of `column_group_count`
    groups. `rows` and `columns` point to the thread's part of their first fragment, and their groups are `group_words`
    apart. It loads one step past the end. `derive_plane(stored_planes, plane)` computes each of `plane_count` planes
    from an item's `stored_plane_count`.

    A thread's results are quads of four adjacent columns, ordered by row group, column group and row. Quad `q` of the
    planes `i` and `j` is stored as `count_type` at `counts[q * quad_stride + (i * plane_count + j) * plane_stride]`.
    """
    group_count = row_group_count + column_group_count
    fragment_count = group_count * stored_plane_count
    row_count = row_group_count * plane_count
    column_count = column_group_count * plane_count
    sum_count = 2 * row_count * column_count
    step_words = stored_plane_count * FRAGMENT_WORDS

    @inline
    def load_step(rows: Pointer, columns: Pointer, group_words: int, step: int, fragments: Pointer) -> None:
        for group in unrolled(group_count):
            if group < row_group_count:
                source = get_pointer(rows, group * group_words)
            else:
                source = get_pointer(columns, (group - row_group_count) * group_words)
            for plane in unrolled(stored_plane_count):
                offset = step * step_words + plane * FRAGMENT_WORDS
                fragments[group * stored_plane_count + plane] = load(source, offset, 4)

    @inline
    def accumulate_step(fragments: Pointer, sums: Pointer) -> None:
        for column in unrolled(column_count):
            column_planes = get_pointer(fragments, (row_group_count + column // plane_count) * stored_plane_count)
            right = derive_plane(column_planes, column % plane_count)
            for row in unrolled(row_count):
                row_planes = get_pointer(fragments, row // plane_count * stored_plane_count)
                left = derive_plane(row_planes, row % plane_count)
                for parity in unrolled(2):
                    index = 2 * (row * column_count + column) + parity
                    alternate_columns = from_lanes((extract_lane(right, parity), extract_lane(right, 2 + parity)))
                    sums[index] = add_bit_products(sums[index], left, alternate_columns)

    @inline
    def multiply_groups(
        rows: Pointer,
        columns: Pointer,
        group_words: int,
        step_count: int,
        counts: Pointer,
        plane_stride: int,
        quad_stride: int,
    ) -> None:
        sums = allocate_stack(splat(np.int32(0), 4), sum_count)
        for index in unrolled(sum_count):
            sums[index] = splat(np.int32(0), 4)
        # With two sets of registers, one step is loaded while the other is multiplied.
        even_fragments = allocate_stack(splat(np.uint32(0), 4), fragment_count)
        odd_fragments = allocate_stack(splat(np.uint32(0), 4), fragment_count)
        load_step(rows, columns, group_words, 0, even_fragments)
        for step_pair in rolled(step_count >> 1):
            load_step(rows, columns, group_words, 2 * step_pair + 1, odd_fragments)
            accumulate_step(even_fragments, sums)
            load_step(rows, columns, group_words, 2 * step_pair + 2, even_fragments)
            accumulate_step(odd_fragments, sums)
        if step_count & 1:
            accumulate_step(even_fragments, sums)

        for row in unrolled(row_count):
            for column in unrolled(column_count):
                even_columns = sums[2 * (row * column_count + column)]
                odd_columns = sums[2 * (row * column_count + column) + 1]
                first_quad = 2 * (row // plane_count * column_group_count + column // plane_count)
                plane_pair = row % plane_count * plane_count + column % plane_count
                target = get_pointer(counts, first_quad * quad_stride + plane_pair * plane_stride)
                for thread_row in unrolled(2):
                    lane = 2 * thread_row
                    quad = from_lanes(
                        (
                            extract_lane(even_columns, lane),
                            extract_lane(odd_columns, lane),
                            extract_lane(even_columns, lane + 1),
                            extract_lane(odd_columns, lane + 1),
                        )
                    )
                    store(target, thread_row * quad_stride, convert(quad, count_type))

    return multiply_groups
