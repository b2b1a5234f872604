"""The CPU's search kernels, which compute scores as sums of selected rows.

A tile is as many adjacent documents as one vector has bits. A set of tiles is a bit mask. The counts of a tile are
`int32[tile_bits]`, in the order of `get_count_bit_index`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits import row_sums
from genokern.bits.row_sums import LIST_PADDING, ROW_GROUP_SIZE, TILE_WIDTH, TILE_WORDS, get_count_bit_index
from genokern.bits.words import WORD_BITS
from genokern.formats.indexes.cobs import CobsFile
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros, popcount, to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer, pointer_from_address, prefetch
from genokern.jit.vector import Vector, load, movemask, splat, store
from genokern.search.hashing import set_filter_bits
from genokern.search.slabs import PagePart, get_part_rows
from genokern.search.tasks import HIT_FIELD_COUNT, write_hit
from genokern.search.terms import (
    HAIRPIN,
    REGULAR,
    compute_min_score,
    create_divisor,
    find_matching_documents,
    get_row_index,
)

MAX_PART_DOCUMENTS = 4096
_MAX_LIST_LENGTH = 2048
# The bits of one more word of a filter may be listed before the length is checked.
_LIST_CAPACITY = _MAX_LIST_LENGTH + WORD_BITS + LIST_PADDING
_COMBINED_ROWS_CAPACITY = _LIST_CAPACITY * TILE_WORDS
_PREFETCH_POSITIONS = 8
_CACHE_BYTES = 2**22
# The zero row has a margin on both sides, as the last tile of a narrow part starts before the part.
_ZERO_ROW = np.zeros(MAX_PART_DOCUMENTS // 8 + 2 * TILE_WIDTH // 8, np.uint8)


class PartView(NamedTuple):
    """The rows of a part in the mapped file."""

    address: int
    row_stride: int
    row_count: int
    first_document: int
    document_count: int
    zero_row_offset: int
    """The distance in bytes from `address` to a row of zeros."""


class HashedQueries(NamedTuple):
    """The offsets of a `QueryBatch`, with the results of `hash_queries` and the search's threshold."""

    offsets: NDArray[np.int64]
    k: int
    kinds: NDArray[np.uint8]
    hashes: NDArray[np.uint64]
    threshold: tuple[int, int]


class SearchKernels(NamedTuple):
    """The kernel of each method, for one tile width."""

    look_up_terms: Callable[..., int]
    multiply_filters: Callable[..., int]


def create_part_view(file: CobsFile, part: PagePart) -> PartView:
    """Return the view of `part`, which is valid while `file` is open."""
    rows = get_part_rows(file, part)
    address = rows.ctypes.data
    zero_row_offset = _ZERO_ROW[TILE_WIDTH // 8 :].ctypes.data - address
    return PartView(
        address, file.header.row_bytes, len(rows), part.documents.start, len(part.documents), zero_row_offset
    )


def select_kernels(file: CobsFile) -> SearchKernels:
    """Return the kernels for the narrowest vector that contains a row of `file`, or else for the widest vector."""
    tile_words = 2
    while tile_words < TILE_WORDS and 8 * tile_words < file.header.row_bytes:
        tile_words *= 2
    return _create_kernels(tile_words)


@inline
def get_term_positions(queries: HashedQueries, query: int) -> tuple[int, int]:
    """Return the start and the stop of the positions at which `query` has a term."""
    start = queries.offsets[query] + 1
    return start, max(queries.offsets[query + 1] - queries.k + 1, start)


@inline
def _count_term_kinds(kinds: Pointer, term_count: int) -> tuple[int, int]:
    """Return the number of usable terms in `kinds[:term_count]`, and the number of hairpins among them."""
    usable_count = 0
    hairpin_count = 0
    for index in range(term_count):
        usable_count += kinds[index] != 0
        hairpin_count += kinds[index] == HAIRPIN
    return usable_count, hairpin_count


@inline
def _pad_row_list(row_offsets: Pointer, length: int, zero_row_offset: int) -> int:
    """Pad `row_offsets[:length]` with `zero_row_offset` to a multiple of `ROW_GROUP_SIZE`, and return that length."""
    store(row_offsets, length, splat(zero_row_offset, ROW_GROUP_SIZE))
    return length + ROW_GROUP_SIZE - 1 & -ROW_GROUP_SIZE


@functools.cache
def _create_kernels(tile_words: int) -> SearchKernels:
    """Return the kernels for tiles of `tile_words` 64-bit words."""
    tile_bytes = 8 * tile_words
    tile_bits = WORD_BITS * tile_words

    @inline
    def read_row(row: Pointer, plane: int) -> Vector:
        return load(cast_pointer(row, np.uint64), 0, tile_words)

    sum_rows = row_sums.create_row_summer(read_row, 1, tile_words, last_element_offset=tile_bytes - 1)

    @inline
    def get_all_tiles(part: PartView) -> int:
        return (1 << (part.document_count + tile_bits - 1) // tile_bits) - 1

    @inline
    def get_tile_offset(part: PartView, tile: int) -> int:
        """Return the byte of a row of `part` at which `tile` starts.

        The last tile is shifted left: the bytes past the last row are not mapped, but those before the first row are.
        """
        return min(tile * tile_bytes, (part.document_count + 7 >> 3) - tile_bytes)

    @inline
    def add_listed_rows(part: PartView, tiles: int, row_offsets: Pointer, length: int, counts: Pointer) -> None:
        """Add the rows of `part` at `row_offsets[:length]` to the `counts` of `tiles`."""
        padded_length = _pad_row_list(row_offsets, length, part.zero_row_offset)
        while tiles:
            tile = count_trailing_zeros(tiles)
            tiles = tiles & tiles - 1
            first_row = pointer_from_address(part.address + get_tile_offset(part, tile), np.uint8)
            for index in rolled(min(padded_length, LIST_PADDING - ROW_GROUP_SIZE)):
                prefetch(get_pointer(first_row, row_offsets[index]))
            sum_rows(first_row, row_offsets, padded_length, get_pointer(counts, tile * tile_bits), True)

    @inline
    def add_multi_row_terms(
        queries: HashedQueries, part: PartView, tiles: int, positions: tuple[int, int], min_kind: int, counts: Pointer
    ) -> None:
        """Add the terms of at least `min_kind` in the range `positions` to the `counts` of `tiles`.

        The rows of each term are first combined into one. The range has at most `_MAX_LIST_LENGTH` positions.
        """
        combined_rows = allocate_stack(np.uint64, _COMBINED_ROWS_CAPACITY)
        row_offsets = allocate_stack(np.int64, _LIST_CAPACITY)
        hashes = queries.hashes
        modulus, reciprocal = create_divisor(part.row_count)
        zeros = splat(np.uint64(0), tile_words)
        stride = hashes.shape[1]
        store(combined_rows, 0, zeros)
        while tiles:
            tile = count_trailing_zeros(tiles)
            tiles = tiles & tiles - 1
            length = 0
            first_row = pointer_from_address(part.address + get_tile_offset(part, tile), np.uint8)
            for position in range(positions[0], positions[1]):
                kind = to_int64(queries.kinds[position])
                term_hashes = get_pointer(hashes, position)
                if kind >= min_kind:
                    for seed in rolled(len(hashes) // 2):
                        later_row = get_row_index(term_hashes[seed * stride + _PREFETCH_POSITIONS], modulus, reciprocal)
                        prefetch(get_pointer(first_row, later_row * part.row_stride))
                    rows = (first_row, part.row_stride, modulus, reciprocal)
                    matches = find_matching_documents(term_hashes, stride, len(hashes) // 2, kind, rows, zeros)
                    row_offsets[length] = (length + 1) * tile_bytes
                    length += 1
                    store(combined_rows, length * tile_words, matches)
            padded_length = _pad_row_list(row_offsets, length, 0)
            tile_counts = get_pointer(counts, tile * tile_bits)
            sum_rows(cast_pointer(combined_rows, np.uint8), row_offsets, padded_length, tile_counts, True)

    @inline
    def filter_tiles(tiles: int, counts: Pointer, min_count: int) -> int:
        """Return those of `tiles` in which one of `counts` is at least `min_count`."""
        passing_tiles = 0
        while tiles:
            tile = count_trailing_zeros(tiles)
            tiles = tiles & tiles - 1
            passing_bits = 0
            for word in rolled(tile_words):
                passing_bits |= movemask(load(counts, tile * tile_bits + WORD_BITS * word, WORD_BITS) >= min_count)
            passing_tiles |= (passing_bits != 0) << tile
        return passing_tiles

    @inline
    def collect_hits(
        part: PartView, tiles: int, counts: Pointer, query: int, usable_count: int, min_score: int, hits: Pointer
    ) -> int:
        """Write to `hits` the documents of `tiles` whose `counts` reach `min_score`, and return their number."""
        hit_count = 0
        while tiles:
            tile = count_trailing_zeros(tiles)
            tiles = tiles & tiles - 1
            for word in rolled(tile_words):
                passing_bits = movemask(load(counts, tile * tile_bits + WORD_BITS * word, WORD_BITS) >= min_score)
                while passing_bits:
                    index = WORD_BITS * word + count_trailing_zeros(passing_bits)
                    passing_bits = passing_bits & passing_bits - 1
                    column = 8 * get_tile_offset(part, tile) + get_count_bit_index(index, tile_words)
                    if tile * tile_bits <= column < part.document_count:
                        hit = get_pointer(hits, HIT_FIELD_COUNT * hit_count)
                        write_hit(
                            hit, query, part.first_document + column, counts[tile * tile_bits + index], usable_count
                        )
                        hit_count += 1
        return hit_count

    @kernel
    def look_up_terms(
        queries: HashedQueries, part: PartView, count_buffer: NDArray[np.int32], hits: NDArray[np.int32]
    ) -> int:
        """Write the hits of `queries` in `part` by the method `lookup`, and return their number.

        `count_buffer` is uninitialized `[1, document_count + TILE_WIDTH]`, and `hits` has a row for each pair of a
        query and a document. A tile is dropped as soon as none of its documents can reach the threshold.
        """
        row_offsets = allocate_stack(np.int64, _LIST_CAPACITY)
        counts = get_pointer(count_buffer, 0)
        hit_count = 0
        modulus, reciprocal = create_divisor(part.row_count)
        kinds = get_pointer(queries.kinds, 0)
        hashes = get_pointer(queries.hashes, 0)
        has_one_hash = len(queries.hashes) == 2
        for query in rolled(len(queries.offsets) - 1):
            start, stop = get_term_positions(queries, query)
            tiles = get_all_tiles(part)
            usable_count, hairpin_count = _count_term_kinds(get_pointer(kinds, start), stop - start)
            min_score = compute_min_score(usable_count, queries.threshold[0], queries.threshold[1])
            for index in range(popcount(tiles) * tile_bits):
                counts[index] = 0
            # At the default false-positive rate, unrelated documents exceed the allowed misses after this many terms.
            rejection_length = (stop - start - min_score) * 13 // 8 + 24
            step = min(rejection_length | ROW_GROUP_SIZE - 1, _MAX_LIST_LENGTH - 1) + 1
            while tiles and start < stop:
                length = min(step, stop - start)
                if has_one_hash:
                    for index in rolled(length):
                        offset = get_row_index(hashes[start + index], modulus, reciprocal) * part.row_stride
                        row_offsets[index] = offset if kinds[start + index] == REGULAR else part.zero_row_offset
                    add_listed_rows(part, tiles, row_offsets, length, counts)
                if not has_one_hash or hairpin_count:
                    min_kind = HAIRPIN if has_one_hash else REGULAR
                    add_multi_row_terms(queries, part, tiles, (start, start + length), min_kind, counts)
                start += length
                tiles = filter_tiles(tiles, counts, min_score - (stop - start))
            next_hit = get_pointer(hits, HIT_FIELD_COUNT * hit_count)
            hit_count += collect_hits(part, tiles, counts, query, usable_count, min_score, next_hit)
        return hit_count

    @kernel
    def multiply_filters(
        queries: HashedQueries,
        part: PartView,
        filters: NDArray[np.uint64],
        counts: NDArray[np.int32],
        hits: NDArray[np.int32],
    ) -> int:
        """Write the hits of `queries` in `part` by the method `filter`, and return their number.

        `filters[query, word]` and `counts[query, document_count + TILE_WIDTH]` must be zero, and `hits` has a row for
        each pair of a query and a document. All queries process one block of rows while it is in the CPU's cache.
        """
        row_offsets = allocate_stack(np.int64, _LIST_CAPACITY)
        tiles = get_all_tiles(part)
        hit_count = 0
        kinds = get_pointer(queries.kinds, 0)
        for query in rolled(len(filters)):
            positions = get_term_positions(queries, query)
            set_filter_bits(kinds, queries.hashes, positions, REGULAR, part.row_count, 0, filters[query])

        block_words = _CACHE_BYTES // (8 * max(part.document_count, WORD_BITS))
        for first_word in range(0, filters.shape[1], block_words):
            for query in rolled(len(filters)):
                length = 0
                last_word = min(first_word + block_words, filters.shape[1]) - 1
                for word in range(first_word, last_word + 1):
                    bits = to_int64(filters[query, word])
                    while bits:
                        row_offsets[length] = (WORD_BITS * word + count_trailing_zeros(bits)) * part.row_stride
                        bits = bits & bits - 1
                        length += 1
                    if length >= _MAX_LIST_LENGTH or (length and word == last_word):
                        add_listed_rows(part, tiles, row_offsets, length, get_pointer(counts[query], 0))
                        length = 0

        for query in rolled(len(filters)):
            start, stop = get_term_positions(queries, query)
            query_counts = get_pointer(counts[query], 0)
            # A hairpin matches through either of two sets of bits, so it is looked up instead.
            _, hairpin_count = _count_term_kinds(get_pointer(kinds, start), stop - start)
            for first_position in range(start, stop if hairpin_count else start, _MAX_LIST_LENGTH):
                positions = (first_position, min(first_position + _MAX_LIST_LENGTH, stop))
                add_multi_row_terms(queries, part, tiles, positions, HAIRPIN, query_counts)
            weight = hairpin_count
            for word in range(filters.shape[1]):
                weight += popcount(filters[query, word])
            min_score = compute_min_score(weight, queries.threshold[0], queries.threshold[1])
            next_hit = get_pointer(hits, HIT_FIELD_COUNT * hit_count)
            hit_count += collect_hits(part, tiles, query_counts, query, weight, min_score, next_hit)
        return hit_count

    return SearchKernels(look_up_terms, multiply_filters)
