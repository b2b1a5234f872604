"""The CUDA kernels of a search.

A slab in GPU memory consists of columns. A column is up to 64 documents, with one 64-bit word in each row.
"""

import functools
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from genokern.bits import products
from genokern.bits.products import FRAGMENT_GROUP_SIZE, FRAGMENT_WORDS, STEP_BITS, get_fragment_word_index
from genokern.bits.row_sums import create_adder_tree
from genokern.jit.atomics import fetch_add
from genokern.jit.cpu import inline
from genokern.jit.cuda import CudaKernel, cuda_kernel
from genokern.jit.cuda_intrinsics import WARP_SIZE, get_block_x, get_block_y, get_thread_index
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer, pointer_from_address
from genokern.jit.vector import Vector, extract_lane, load, splat
from genokern.search.backends.cuda_hashing import (
    CHUNK_FIELD_COUNT,
    HASHED_TERMS_TYPES,
    INT32_POINTER,
    INT64_POINTER,
    MAX_CHUNK_LENGTH,
    UINT32_POINTER,
    ChunkField,
)
from genokern.search.tasks import HIT_FIELD_COUNT, write_hit
from genokern.search.terms import (
    HAIRPIN,
    REGULAR,
    compute_min_score,
    create_divisor,
    find_matching_documents,
    get_row_index,
)

GROUPS_PER_TILE = 4
TILE_SIZE = GROUPS_PER_TILE * FRAGMENT_GROUP_SIZE
"""The number of documents in a column. A warp multiplies as many queries by one column."""
BLOCK_THREADS = 128
STEPS_PER_BLOCK = 256
FRAGMENT_WORD_BITS = 32

_COUNTER_LEVELS = MAX_CHUNK_LENGTH.bit_length()
_GROUP_LEVELS = 4
_GROUP_TERMS = 2**_GROUP_LEVELS
_SUMS_PER_THREAD = TILE_SIZE * TILE_SIZE // WARP_SIZE


class ColumnField(IntEnum):
    """The fields of a slab's `int64[column_count, _COLUMN_FIELD_COUNT]`."""

    ADDRESS = 0
    ROW_STRIDE = 1
    ROW_COUNT = 2
    FIRST_DOCUMENT = 3
    DOCUMENT_COUNT = 4
    PART_INDEX = 5


_COLUMN_FIELD_COUNT = len(ColumnField)


class ScoreLayout(NamedTuple):
    """The shapes of `counts[query, bit, column]` and of `usable_counts[part, query]`."""

    query_count: int
    column_count: int
    uses_filters: int
    """If it is 1, the filters' weights differ by part. If it is 0, all parts use the first row of `usable_counts`."""


@inline
def _get_count_pointer(counts: Pointer, layout: ScoreLayout, query: int, column_index: int, bit: int) -> Pointer:
    return get_pointer(counts, (query * TILE_SIZE + bit) * layout.column_count + column_index)


@inline
def _propagate_carry(levels: Pointer, first_level: int, carry: Vector) -> None:
    """Add `carry` to the bit-sliced counters `levels`, at the weight of `first_level`."""
    for level in unrolled(_COUNTER_LEVELS):
        if level >= first_level:
            next_carry = levels[level] & carry
            levels[level] = levels[level] ^ carry
            carry = next_carry


@functools.cache
def create_lookup_kernel(has_one_hash: bool) -> CudaKernel:
    """Return the kernel of the method `lookup`. With `has_one_hash`, the loads of a group of terms all overlap."""

    @inline
    def read_term(source: Any, first_position: int, index: int, plane: int) -> Vector:
        """Return the documents that have the term at `first_position + index`, or none unless that term is regular."""
        kinds, hashes, stride, hash_count, stop, rows = source
        zeros = splat(np.uint64(0), 1)
        position = min(first_position + index, stop - 1)
        if has_one_hash:
            first_row, row_stride, modulus, reciprocal = rows
            row = get_row_index(hashes[position], modulus, reciprocal)
            matches = load(cast_pointer(get_pointer(first_row, row * row_stride), np.uint64), 0, 1)
        else:
            matches = find_matching_documents(get_pointer(hashes, position), stride, hash_count, 1, rows, zeros)
        is_counted = (kinds[position] == REGULAR) & (first_position + index < stop)
        return matches & np.uint64(-to_int64(is_counted))

    add_group = create_adder_tree(read_term, 1, _GROUP_LEVELS)

    @cuda_kernel(
        *HASHED_TERMS_TYPES,
        INT64_POINTER,
        ScoreLayout,
        INT32_POINTER,
        INT32_POINTER,
        threads=BLOCK_THREADS,
        blocks_per_multiprocessor=4,
    )
    def look_up_terms(
        chunks: Pointer,
        chunk_count: int,
        kinds: Pointer,
        hashes: Pointer,
        stride: int,
        hash_count: int,
        columns: Pointer,
        layout: ScoreLayout,
        counts: Pointer,
        usable_counts: Pointer,
    ) -> None:
        """Add the terms of one chunk in one column, for each thread, to `counts` and `usable_counts`.

        With `layout.uses_filters`, it adds only the hairpins, which the product of the filters excludes.
        """
        chunk_index, column_index = divmod(get_block_x() * BLOCK_THREADS + get_thread_index(), layout.column_count)
        if chunk_index >= chunk_count:
            return
        chunk = get_pointer(chunks, chunk_index * CHUNK_FIELD_COUNT)
        column = get_pointer(columns, column_index * _COLUMN_FIELD_COUNT)
        zeros = splat(np.uint64(0), 1)
        query = chunk[ChunkField.QUERY.value]
        start = chunk[ChunkField.START.value]
        stop = chunk[ChunkField.STOP.value]
        modulus, reciprocal = create_divisor(column[ColumnField.ROW_COUNT.value])
        first_row = pointer_from_address(column[ColumnField.ADDRESS.value], np.uint8)
        rows = (first_row, column[ColumnField.ROW_STRIDE.value], modulus, reciprocal)

        levels = allocate_stack(zeros, _COUNTER_LEVELS)
        carry = allocate_stack(zeros, 1)
        regular_count = 0
        hairpin_count = 0
        for level in unrolled(_COUNTER_LEVELS):
            levels[level] = zeros
        group_count = 0 if layout.uses_filters else (stop - start + (_GROUP_TERMS - 1)) >> _GROUP_LEVELS
        for group in rolled(group_count):
            add_group(levels, (kinds, hashes, stride, hash_count, stop, rows), start + _GROUP_TERMS * group, 0, carry)
            _propagate_carry(levels, _GROUP_LEVELS, carry[0])
        for offset in rolled(stop - start):
            regular_count += kinds[start + offset] == REGULAR
            if kinds[start + offset] == HAIRPIN:
                hairpin_count += 1
                term_hashes = get_pointer(hashes, start + offset)
                matches = find_matching_documents(term_hashes, stride, hash_count, HAIRPIN, rows, zeros)
                _propagate_carry(levels, 0, matches)

        # Only the first column of the slab, or with filters that of each part, counts the terms.
        part_field = ColumnField.PART_INDEX.value
        if column_index == 0 or (
            layout.uses_filters and column[part_field] != column[part_field - _COLUMN_FIELD_COUNT]
        ):
            usable_count = get_pointer(usable_counts, column[part_field] * layout.query_count + query)
            fetch_add(usable_count, hairpin_count + regular_count * (1 - layout.uses_filters))
        for bit in rolled(column[ColumnField.DOCUMENT_COUNT.value]):
            matched_count = 0
            for level in unrolled(_COUNTER_LEVELS):
                matched_count |= to_int64(extract_lane(levels[level] >> bit & 1, 0)) << level
            fetch_add(_get_count_pointer(counts, layout, query, column_index, bit), matched_count)

    return look_up_terms


@cuda_kernel(INT64_POINTER, np.int64, np.int64, np.int64, UINT32_POINTER, threads=BLOCK_THREADS)
def transpose_to_fragments(
    columns: Pointer, first_column: int, column_count: int, step_count: int, fragments: Pointer
) -> None:
    """Write `column_count` of `columns`, from `first_column` on, as tensor-core `fragments` of `step_count` steps.

    Each thread transposes 32 rows of one column. Rows past the end of the page become zeros.
    """
    word, column_index = divmod(get_block_x() * BLOCK_THREADS + get_thread_index(), column_count)
    if word >= step_count * (STEP_BITS // FRAGMENT_WORD_BITS):
        return
    column = get_pointer(columns, (first_column + column_index) * _COLUMN_FIELD_COUNT)
    rows = allocate_stack(np.uint64, FRAGMENT_WORD_BITS)
    for index in unrolled(FRAGMENT_WORD_BITS):
        row = FRAGMENT_WORD_BITS * word + index
        address = column[ColumnField.ADDRESS.value] + row * column[ColumnField.ROW_STRIDE.value]
        source = pointer_from_address(address, np.uint64)
        rows[index] = source[0] if row < column[ColumnField.ROW_COUNT.value] else np.uint64(0)
    for bit in rolled(TILE_SIZE):
        document_bits = 0
        for index in unrolled(FRAGMENT_WORD_BITS):
            document_bits |= (to_int64(rows[index]) >> bit & 1) << index
        fragments[get_fragment_word_index(column_index * TILE_SIZE + bit, word, step_count)] = document_bits


_multiply_tiles = products.create_warp_multiplier(
    GROUPS_PER_TILE, GROUPS_PER_TILE, 1, 1, products.get_stored_plane, np.int32
)


@cuda_kernel(
    UINT32_POINTER,
    UINT32_POINTER,
    np.int64,
    np.int64,
    np.int64,
    ScoreLayout,
    INT32_POINTER,
    threads=WARP_SIZE,
    blocks_per_multiprocessor=8,
)
def multiply_filters(
    query_filters: Pointer,
    document_filters: Pointer,
    step_count: int,
    first_column: int,
    column_count: int,
    layout: ScoreLayout,
    counts: Pointer,
) -> None:
    """Add the common bits of `query_filters` and `document_filters` to `counts`, from `first_column` on.

    Both are fragments of `step_count` steps, padded to complete tiles and by one more fragment. A block is one warp,
    which multiplies `TILE_SIZE` queries by one of `column_count` columns over `STEPS_PER_BLOCK` steps.
    """
    step_block, column_index = divmod(get_block_x(), column_count)
    thread = get_thread_index()
    sums = allocate_stack(np.int32, _SUMS_PER_THREAD)
    group_words = step_count * FRAGMENT_WORDS
    thread_offset = step_block * STEPS_PER_BLOCK * FRAGMENT_WORDS + 4 * thread
    query_tile = get_pointer(query_filters, get_block_y() * GROUPS_PER_TILE * group_words + thread_offset)
    document_tile = get_pointer(document_filters, column_index * GROUPS_PER_TILE * group_words + thread_offset)
    block_step_count = min(step_count - step_block * STEPS_PER_BLOCK, STEPS_PER_BLOCK)
    _multiply_tiles(query_tile, document_tile, group_words, block_step_count, sums, 0, 4)
    for index in rolled(_SUMS_PER_THREAD):
        quad = index >> 2
        query_group = quad // (2 * GROUPS_PER_TILE)
        query = get_block_y() * TILE_SIZE + query_group * FRAGMENT_GROUP_SIZE + (thread >> 2) * 2 + (quad & 1)
        bit = (quad >> 1) % GROUPS_PER_TILE * FRAGMENT_GROUP_SIZE + (thread & 3) * 4 + (index & 3)
        if query < layout.query_count:
            fetch_add(_get_count_pointer(counts, layout, query, first_column + column_index, bit), sums[index])


@cuda_kernel(
    INT64_POINTER,
    ScoreLayout,
    INT32_POINTER,
    INT32_POINTER,
    np.int64,
    np.int64,
    INT32_POINTER,
    INT64_POINTER,
    threads=BLOCK_THREADS,
)
def collect_hits(
    columns: Pointer,
    layout: ScoreLayout,
    counts: Pointer,
    usable_counts: Pointer,
    numerator: int,
    denominator: int,
    hits: Pointer,
    hit_count: Pointer,
) -> None:
    """Append each of `counts` that reaches the threshold `numerator / denominator` to `hits`, at `hit_count[0]`.

    Each thread tests one count, and `hits` has a row for each.
    """
    count_index = np.uint32(get_block_x() * BLOCK_THREADS + get_thread_index())
    count_row, column_index = divmod(count_index, np.uint32(layout.column_count))
    query = to_int64(count_row) // TILE_SIZE
    bit = to_int64(count_row) % TILE_SIZE
    column = get_pointer(columns, to_int64(column_index) * _COLUMN_FIELD_COUNT)
    if query < layout.query_count and bit < column[ColumnField.DOCUMENT_COUNT.value]:
        part_index = column[ColumnField.PART_INDEX.value] * layout.uses_filters
        usable_count = usable_counts[part_index * layout.query_count + query]
        if counts[count_index] >= compute_min_score(usable_count, numerator, denominator):
            hit = get_pointer(hits, HIT_FIELD_COUNT * fetch_add(hit_count, 1))
            write_hit(hit, query, column[ColumnField.FIRST_DOCUMENT.value] + bit, counts[count_index], usable_count)
