"""The triple scan on a CPU: for two variants, sum the thirds over the samples that have code 0 at neither."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genokern.bits import row_sums
from genokern.bits.row_sums import TILE_WIDTH
from genokern.epistasis.backends.candidates import compute_column_mask, validate_candidate_count
from genokern.epistasis.backends.cpu import (
    LANE_COUNT,
    MAX_PLANE_COUNT,
    WORDS_PER_SAMPLE,
    create_product_counter,
    get_product_buffer,
    get_segments,
)
from genokern.epistasis.packing import CLASS_COUNT, STORED_PLANE_COUNT, PackedGenotypes, select_code
from genokern.epistasis.protocols import ScanWorkload
from genokern.epistasis.statistics.information_screen import (
    COLUMN_GROUP_SIZE,
    TRIPLE_CANDIDATE_DTYPE,
    TRIPLE_CANDIDATE_WORD_COUNT,
    PairTableRange,
    append_candidate,
    create_triple_screen,
)
from genokern.epistasis.triple_scan import tiles
from genokern.epistasis.triple_scan.tiles import TripleScanInputs, TripleTile, TripleTileLimits
from genokern.jit.cpu import VECTOR_BITS, inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros, popcount
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import extract_lane, movemask, splat
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

_THIRDS_PER_TILE = 512
# With this many firsts and seconds, the pair tables are a small part of the work. The minimum costs 6% more (Zen 3).
_MAX_TILE_SIDE = 128
_MIN_TILE_SIDE = 32
_MIN_TILES_PER_THREAD = 8
# With more samples, a tile's variants exceed the CPU's cache.
_MAX_CACHED_SAMPLES = 50_000
_DENSE_CHUNK_WORDS = 256
_DENSE_MASK_WORDS = MAX_PLANE_COUNT**2 * _DENSE_CHUNK_WORDS
# With 512-bit vectors.
_SECONDS_PER_TRIPLE = 9e-9
_SECONDS_PER_CACHED_SAMPLE = 1.5e-12
_SECONDS_PER_UNCACHED_SAMPLE = 5e-12
_MISSING_CALLS_FACTOR = 2.8


class TripleScan(Implementation[TripleScanInputs, TripleTile, NDArray[np.void]]):
    """Counts a tile's three arrays of pair tables, and then counts and scores its triples."""

    def get_task_limits(self, workload: ScanWorkload) -> TripleTileLimits:
        """Return the largest tiles with which the scan of `workload` has enough tasks for all of its threads."""
        side = _MAX_TILE_SIDE if workload.genotypes.padded_sample_count < _MAX_CACHED_SAMPLES else _MIN_TILE_SIDE
        min_tile_count = _MIN_TILES_PER_THREAD * (workload.thread_count - 1)
        while side > _MIN_TILE_SIDE and workload.combination_count < min_tile_count * side * side * _THIRDS_PER_TILE:
            side //= 2
        return TripleTileLimits(side, side, _THIRDS_PER_TILE)

    def estimate_seconds(self, workload: ScanWorkload) -> float:
        genotypes = workload.genotypes
        is_cached = genotypes.padded_sample_count < _MAX_CACHED_SAMPLES
        seconds_per_sample = _SECONDS_PER_CACHED_SAMPLE if is_cached else _SECONDS_PER_UNCACHED_SAMPLE
        seconds_per_triple = _SECONDS_PER_TRIPLE + seconds_per_sample * genotypes.padded_sample_count
        seconds_per_triple *= _MISSING_CALLS_FACTOR if genotypes.has_missing_calls else 1
        return workload.full_scan_count * math.comb(genotypes.variant_count, 3) * seconds_per_triple * 512 / VECTOR_BITS

    def execute_task(self, worker: Worker, inputs: TripleScanInputs, tile: TripleTile) -> NDArray[np.void]:
        genotypes, is_gain = inputs
        matrix = worker.cache.get_or_build("ordered matrix", genotypes.gather_scan_order)
        segments = get_segments(worker, genotypes)
        simd_tiles = worker.cache.get_or_build(
            tile.thirds, lambda: row_sums.to_tile_layout(matrix, np.array(tile.thirds), segments, 1)
        )
        has_missing_calls = tile.thirds.stop > genotypes.complete_count
        fill_pair_tables, screen_tile = _create_kernels(has_missing_calls)
        field_count = create_triple_screen(has_missing_calls).field_count

        pair_tables: list[NDArray[np.float32]] = []
        table_ranges = []
        for name, rows, columns in tiles.list_pair_axes(tile.firsts, tile.seconds, tile.thirds):
            column_count = math.ceil(len(columns) / COLUMN_GROUP_SIZE) * COLUMN_GROUP_SIZE
            table_range = PairTableRange(rows.start, len(rows), columns.start, column_count)
            tables = worker.get_scratch_buffer(name, (len(rows), column_count, field_count), np.float32)
            # The first array has the seconds as its columns. In the others, a third follows at least one second.
            min_column = tile.seconds.start + 1 if pair_tables else 0
            fill_pair_tables(
                matrix, genotypes.first_case_word, genotypes.code_counts, table_range, min_column, is_gain, tables
            )
            pair_tables.append(tables)
            table_ranges.append(table_range)

        list_count = MAX_PLANE_COUNT**2 * (len(segments) - 1)
        offset_count = genotypes.padded_sample_count + list_count * row_sums.LIST_PADDING
        candidates = worker.get_scratch_buffer("candidates", (tiles.MAX_CANDIDATES,), TRIPLE_CANDIDATE_DTYPE)
        counter = np.zeros(1, np.int64)
        screen_tile(
            matrix,
            segments,
            genotypes.first_case_word,
            simd_tiles,
            tuple(pair_tables),
            tuple(table_ranges),
            (tile.min_third, tile.thirds.stop, _compute_min_sparse_thirds(genotypes, tile)),
            is_gain,
            np.float32(tile.cutoff_bits),
            worker.get_scratch_buffer("masked planes", matrix.shape[1:], np.uint64),
            worker.get_scratch_buffer("sample offsets", (offset_count,), np.uint16),
            np.zeros(list_count + 1, np.int64),
            get_product_buffer(worker, MAX_PLANE_COUNT),
            candidates.view(np.int32),
            counter,
        )
        return candidates[: validate_candidate_count(counter[0], len(candidates))].copy()


def _compute_min_sparse_thirds(genotypes: PackedGenotypes, tile: TripleTile) -> int:
    """Return the number of thirds from which listing the samples of a pair in `tile` is faster than dense counting."""
    major_counts = (
        genotypes.code_counts[variants.start : variants.stop, :, 0].sum(axis=1).mean()
        for variants in (tile.firsts, tile.seconds)
    )
    listed_fraction = math.prod(1 - major_count / genotypes.sample_count for major_count in major_counts)
    # These times are from Zen 5.
    listing_nanoseconds = 6 * genotypes.padded_sample_count * listed_fraction
    nanoseconds_per_dense_third = 40 + genotypes.padded_sample_count / 150
    return int(listing_nanoseconds / nanoseconds_per_dense_third * (VECTOR_BITS / 512) ** 2)


@inline
def _count_dense_products(
    matrix: NDArray[np.uint64],
    first_case_word: int,
    first_planes: Pointer,
    second_planes: Pointer,
    third_start: int,
    third_stop: int,
    plane_count: int,
    products: Pointer,
) -> None:
    """Count the products of `first_planes` and `second_planes` with a range of thirds of `matrix`, word by word.

    `products` is [first plane, class, second plane, third plane, `TILE_WIDTH`], and points to `third_start`.
    """
    pair_masks = allocate_stack(np.uint64, _DENSE_MASK_WORDS)
    word_count = matrix.shape[2]
    for line in rolled(CLASS_COUNT * plane_count**3):
        for column in range(third_stop - third_start):
            products[line * TILE_WIDTH + column] = 0
    chunk_start = 0
    while chunk_start < word_count:
        class_index = int(chunk_start >= first_case_word)
        chunk_size = min((word_count if class_index else first_case_word) - chunk_start, _DENSE_CHUNK_WORDS)
        first_words = get_pointer(first_planes, chunk_start)
        second_words = get_pointer(second_planes, chunk_start)
        for cell in rolled(plane_count * plane_count):
            for word in range(chunk_size):
                first_mask = select_code(first_words[word], first_words[word_count + word], cell // plane_count + 1)
                second_mask = select_code(second_words[word], second_words[word_count + word], cell % plane_count + 1)
                pair_masks[cell * _DENSE_CHUNK_WORDS + word] = first_mask & second_mask
        for column in rolled(third_stop - third_start):
            third_words = get_pointer(matrix, (third_start + column) * STORED_PLANE_COUNT * word_count + chunk_start)
            for cell in rolled(plane_count * plane_count):
                cell_masks = get_pointer(pair_masks, cell * _DENSE_CHUNK_WORDS)
                low_count = high_count = missing_count = 0
                for word in range(chunk_size):
                    low = cell_masks[word] & third_words[word]
                    high = cell_masks[word] & third_words[word_count + word]
                    low_count = low_count + popcount(low)
                    high_count = high_count + popcount(high)
                    missing_count = missing_count + popcount(low & high) * (plane_count - STORED_PLANE_COUNT)
                line = (cell // plane_count * CLASS_COUNT + class_index) * plane_count + cell % plane_count
                counts = get_pointer(products, line * plane_count * TILE_WIDTH + column)
                counts[0] = counts[0] + low_count - missing_count
                counts[TILE_WIDTH] = counts[TILE_WIDTH] + high_count - missing_count
                counts[(plane_count - 1) * TILE_WIDTH] += missing_count
        chunk_start += chunk_size


@functools.cache
def _create_kernels(has_missing_calls: bool) -> tuple[Callable[..., None], Callable[..., None]]:
    """Return the two kernels of a tile, whose variants may have missing calls if `has_missing_calls`."""
    plane_count, _, get_pair_table, count_pair, store_margin_terms, score_triples = create_triple_screen(
        has_missing_calls
    )
    list_samples, count_products = create_product_counter(plane_count)
    class_stride = plane_count * plane_count * TILE_WIDTH

    @kernel
    def fill_pair_tables(
        matrix: NDArray[np.uint64],
        first_case_word: int,
        code_counts: NDArray[np.int32],
        table_range: PairTableRange,
        min_column: int,
        is_gain: bool,
        tables: NDArray[np.float32],
    ) -> None:
        """Fill the `tables` of `table_range` in each vector of columns that reaches past the row and to `min_column`.

        `matrix` and `code_counts` are in scan order. Columns past the last variant repeat its tables.
        """
        words = get_pointer(matrix, 0)
        counts = get_pointer(code_counts, 0)
        fields = get_pointer(tables, 0)
        column_stop = table_range.column_start + table_range.column_count
        for row in range(table_range.row_start, table_range.row_start + table_range.row_count):
            for vector_start in range(table_range.column_start, column_stop, LANE_COUNT):
                if vector_start + LANE_COUNT > max(row + 1, min_column):
                    for column in range(vector_start, vector_start + LANE_COUNT):
                        table = get_pair_table(fields, table_range, row, column)
                        variant = min(column, len(matrix) - 1)
                        count_pair(words, matrix.shape[2], first_case_word, counts, row, variant, table)
                    vector_table = get_pair_table(fields, table_range, row, vector_start)
                    store_margin_terms(vector_table, is_gain, splat(np.float32(0), LANE_COUNT))

    @kernel
    def screen_tile(
        matrix: NDArray[np.uint64],
        segments: NDArray[np.int64],
        first_case_word: int,
        simd_tiles: NDArray[np.uint64],
        pair_tables: tuple[NDArray[np.float32], ...],
        table_ranges: tuple[PairTableRange, ...],
        third_bounds: tuple[int, int, int],
        is_gain: bool,
        cutoff_bits: np.float32,
        masked_planes: NDArray[np.uint64],
        sample_offsets: NDArray[np.uint16],
        list_starts: NDArray[np.int64],
        product_buffer: NDArray[np.int32],
        candidates: NDArray[np.int32],
        counter: NDArray[np.int64],
    ) -> None:
        """Write the triples of `table_ranges` whose approximate score reaches `cutoff_bits` to `candidates`.

        `matrix` is in scan order, and `simd_tiles` has the thirds. It reads whole vectors of `pair_tables`, whose
        columns are padded to `COLUMN_GROUP_SIZE`. `masked_planes`, `sample_offsets`, `list_starts` and `product_buffer`
        are scratch buffers. It returns early when `counter` shows that `candidates` has overflowed.
        """
        min_third, third_stop, min_sparse_thirds = third_bounds
        first_second_range, first_third_range, second_third_range = table_ranges
        first_second_tables = get_pointer(pair_tables[0], 0)
        first_third_tables = get_pointer(pair_tables[1], 0)
        second_third_tables = get_pointer(pair_tables[2], 0)
        first_stop = first_second_range.row_start + first_second_range.row_count
        word_count = matrix.shape[2]
        masked_low = get_pointer(masked_planes, 0)
        masked_high = get_pointer(masked_low, word_count)
        offsets = get_pointer(sample_offsets, 0)
        products = get_pointer(product_buffer, 0)
        product_strides = (class_stride, CLASS_COUNT * class_stride, TILE_WIDTH)
        capacity = len(candidates) // TRIPLE_CANDIDATE_WORD_COUNT
        lanes = splat(np.float32(0), LANE_COUNT)
        for second in range(second_third_range.row_start, second_third_range.row_start + second_third_range.row_count):
            third_start = max(second + 1, min_third)
            is_dense = third_stop - third_start < min_sparse_thirds
            for first in range(first_second_range.row_start, min(first_stop, second)):
                first_planes = get_pointer(matrix, first * STORED_PLANE_COUNT * word_count)
                second_planes = get_pointer(matrix, second * STORED_PLANE_COUNT * word_count)
                # The second variant, masked by each nonzero code of the first, is one row of the product counter.
                for plane in rolled(0 if is_dense else plane_count):
                    for word in range(word_count):
                        mask = select_code(first_planes[word], first_planes[word_count + word], plane + 1)
                        low = second_planes[word] & mask
                        high = second_planes[word_count + word] & mask
                        masked_low[word] = low
                        masked_high[word] = high
                    row_lists = get_pointer(list_starts, plane * (len(segments) - 1) * plane_count)
                    list_samples(masked_low, masked_high, segments, offsets, row_lists)
                first_second_table = get_pair_table(first_second_tables, first_second_range, first, second)
                for simd_start in range(third_start - third_start % TILE_WIDTH, third_stop, TILE_WIDTH):
                    simd_stop = min(simd_start + TILE_WIDTH, third_stop)
                    if is_dense:
                        dense_start = max(simd_start, third_start)
                        _count_dense_products(
                            matrix,
                            first_case_word,
                            first_planes,
                            second_planes,
                            dense_start,
                            simd_stop,
                            plane_count,
                            get_pointer(products, dense_start - simd_start),
                        )
                    else:
                        column_offset = simd_start - second_third_range.column_start
                        simd_tile = get_pointer(
                            simd_tiles, column_offset * simd_tiles.shape[1] * WORDS_PER_SAMPLE // TILE_WIDTH
                        )
                        lists = get_pointer(list_starts, 0)
                        count_products(simd_tile, segments, first_case_word, plane_count, offsets, lists, products)
                    for third in range(max(simd_start, third_start - third_start % LANE_COUNT), simd_stop, LANE_COUNT):
                        triple_tables = (
                            first_second_table,
                            get_pair_table(first_third_tables, first_third_range, first, third),
                            get_pair_table(second_third_tables, second_third_range, second, third),
                        )
                        triple_products = get_pointer(products, third - simd_start)
                        scores = score_triples(triple_products, product_strides, triple_tables, is_gain, lanes)
                        candidate_mask = movemask(scores >= cutoff_bits)
                        candidate_mask &= compute_column_mask(second, third, LANE_COUNT, third_start, third_stop)
                        while candidate_mask:
                            lane = count_trailing_zeros(candidate_mask)
                            candidate_mask &= candidate_mask - 1
                            append_candidate(
                                first,
                                second,
                                third + lane,
                                extract_lane(scores, lane),
                                get_pointer(candidates, 0),
                                capacity,
                                get_pointer(counter, 0),
                            )
                if counter[0] > capacity:
                    return

    return fill_pair_tables, screen_tile
