"""Counting the bits of the discretized matrix on the CPU, as sums of selected rows. See `bits.row_sums`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits import row_sums
from genokern.bits.row_sums import LIST_PADDING, ROW_GROUP_SIZE, SEGMENT_WORDS, TILE_WIDTH, TILE_WORDS
from genokern.bits.words import WORD_BITS
from genokern.jit.cpu import inline, kernel
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import Vector, load

_MAX_SUMMED_ROWS = SEGMENT_WORDS * WORD_BITS
_ROW_LIST_CAPACITY = _MAX_SUMMED_ROWS + LIST_PADDING
_COUNT_BATCH_WORDS = 2**20


class GeneTiles(NamedTuple):
    """The transposed matrix: tiles of `TILE_WIDTH` genes, with one row for each symbol and condition."""

    rows: NDArray[np.uint64]
    """`[tile, row, 1, word]`."""
    segments: NDArray[np.int64]
    """The index of each segment's first word within a gene, followed by the word count."""

    @property
    def nbytes(self) -> int:
        """The size of `rows`."""
        return self.rows.nbytes


def create_gene_tiles(symbol_bits: NDArray[np.uint64], thread_count: int) -> GeneTiles:
    """Return the tiles of `symbol_bits`, which is `[gene, 1, word]`, built on `thread_count` threads."""
    segments = row_sums.split_into_segments([0, symbol_bits.shape[2]])
    rows = row_sums.to_tile_layout(symbol_bits, np.arange(len(symbol_bits)), segments, thread_count)
    return GeneTiles(rows, segments)


def count_symbols_by_gene(planes: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Return the number of conditions that have each symbol in `planes`, as `[gene, symbol]`."""
    counts = np.empty(planes.shape[:2], np.int64)
    batch_size = _COUNT_BATCH_WORDS // planes[0].size + 1
    for start in range(0, len(planes), batch_size):
        batch = slice(start, start + batch_size)
        np.bitwise_count(planes[batch]).sum(axis=2, out=counts[batch])
    return counts


@inline
def _load_row(row: Pointer, _: int) -> Vector:
    return load(row, 0, TILE_WORDS)


sum_rows = row_sums.create_row_summer(_load_row, 1)


@inline
def get_segment_pointer(tiles: GeneTiles, tile: int, segment: int) -> Pointer:
    """Return a pointer to the first row of `segment` in `tile`."""
    row = tile * tiles.rows.shape[1] + row_sums.get_first_row_index(tiles.segments, segment)
    return get_pointer(tiles.rows, row * TILE_WORDS)


@inline
def list_selected_rows(tiles: GeneTiles, selected_bits: Pointer, segment: int, row_offsets: Pointer) -> int:
    """Write to `row_offsets` the rows of `segment` that `selected_bits` selects, and return the padded list length."""
    start_word = tiles.segments[segment]
    stop_word = tiles.segments[segment + 1]
    return row_sums.list_row_offsets(get_pointer(selected_bits, start_word), stop_word - start_word, 1, row_offsets)


@kernel
def count_common_bits(
    tiles: GeneTiles, selected_bits: NDArray[np.uint64], start_gene: int, counts: NDArray[np.int32]
) -> None:
    """Write to `counts` how many of `selected_bits` each gene from `start_gene` on has.

    `selected_bits` is `[word]`, like one gene. `counts` is `[gene]`, padded to complete tiles.
    """
    row_offsets = allocate_stack(np.uint16, _ROW_LIST_CAPACITY)
    for segment in rolled(len(tiles.segments) - 1):
        list_length = list_selected_rows(tiles, get_pointer(selected_bits, 0), segment, row_offsets)
        # The first segment initializes the counts, so only later ones are skipped if their list is empty.
        stop_tile = len(tiles.rows) if list_length or not segment else 0
        for tile in range(start_gene // TILE_WIDTH, stop_tile):
            segment_rows = get_segment_pointer(tiles, tile, segment)
            sum_rows(segment_rows, row_offsets, list_length, get_pointer(counts, tile * TILE_WIDTH), segment > 0)


@kernel
def count_genes_by_bit(symbol_bits: NDArray[np.uint64], genes: NDArray[np.int64], counts: NDArray[np.int32]) -> None:
    """Write to `counts`, which is `[bit]`, how many of `genes` have each bit.

    `symbol_bits` is `[gene, 1, word]`. Its word count is a multiple of `TILE_WORDS`, and its last gene, which has no
    bits, pads the row lists.
    """
    row_offsets = allocate_stack(np.int64, _ROW_LIST_CAPACITY)
    sums = allocate_stack(np.int32, TILE_WIDTH)
    word_count = symbol_bits.shape[2]
    padding_gene = len(symbol_bits) - 1
    for word in range(0, word_count, TILE_WORDS):
        for start in range(0, len(genes), _MAX_SUMMED_ROWS):
            list_length = (min(len(genes) - start, _MAX_SUMMED_ROWS) + ROW_GROUP_SIZE - 1) & -ROW_GROUP_SIZE
            for index in range(list_length):
                gene = genes[start + index] if start + index < len(genes) else padding_gene
                row_offsets[index] = gene * word_count
            sum_rows(get_pointer(symbol_bits, word), row_offsets, list_length, sums, start > 0)
        for index in range(TILE_WIDTH):
            counts[word * WORD_BITS + row_sums.get_count_bit_index(index, TILE_WORDS)] = sums[index]
