"""The pair scan on a CPU."""

import functools
import itertools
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
from genokern.epistasis.packing import CLASS_COUNT, STORED_PLANE_COUNT, PackedGenotypes
from genokern.epistasis.pair_scan import tiles
from genokern.epistasis.pair_scan.tiles import PairTile, PairTileLimits, PairTileResult
from genokern.epistasis.protocols import ScanWorkload
from genokern.epistasis.statistics.likelihood_ratio_screen import (
    CANDIDATE_COUNTER,
    CANDIDATE_WORD_COUNT,
    COUNTER_COUNT,
    UNTESTABLE_COUNTER,
    Cutoffs,
    build_margin_table,
    compute_safe_cutoffs,
    create_pair_screen,
)
from genokern.jit.cpu import VECTOR_BITS, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros, popcount
from genokern.jit.loops import rolled
from genokern.jit.memory import get_pointer
from genokern.jit.vector import splat
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

# A SIMD tile with more than one segment in a class exceeds the L2 cache, so this many rows share each segment.
_ROW_BATCH_SIZE = 32
_MAX_UNBATCHED_SEGMENTS = 2
_MAX_ROW_COUNT = 256
_MAX_LISTED_SAMPLES = 2**22
_MAX_BLOCK_SIZE = 8192
_MAX_BLOCK_CALLS = 2**30
_MASK_BITS = 32
# With 256-bit vectors.
_SECONDS_PER_PAIR = 4e-9
_SECONDS_PER_CALL = 4e-12
_SECONDS_PER_CALL_WITH_MISSING = 6e-12


class PairScan(Implementation[PackedGenotypes, PairTile, PairTileResult]):
    """Counts the products of each row by summing the columns over the row's samples without code 0."""

    def get_task_limits(self, workload: ScanWorkload) -> PairTileLimits:
        return _compute_limits(workload.genotypes)

    def estimate_seconds(self, workload: ScanWorkload) -> float:
        genotypes = workload.genotypes
        visited_call_count = genotypes.code_counts[:, :, 1:].sum()
        seconds_per_call = _SECONDS_PER_CALL_WITH_MISSING if genotypes.has_missing_calls else _SECONDS_PER_CALL
        seconds_per_column = (_SECONDS_PER_PAIR * genotypes.variant_count + seconds_per_call * visited_call_count) / 2
        return workload.full_scan_count * genotypes.variant_count * seconds_per_column * 256 / VECTOR_BITS

    def execute_task(self, worker: Worker, genotypes: PackedGenotypes, tile: PairTile) -> PairTileResult:
        """Return the result of `tile`, which is divided first if it was sized for another backend."""
        limits = _compute_limits(genotypes)
        next_block_start = (tile.columns.start // limits.block_size + 1) * limits.block_size
        block_starts = range(next_block_start, tile.columns.stop, limits.block_size)
        subtiles = (
            PairTile(tile.rows[offset : offset + limits.max_row_count], range(start, stop), tile.thresholds)
            for start, stop in itertools.pairwise([tile.columns.start, *block_starts, tile.columns.stop])
            for offset in range(0, len(tile.rows), limits.max_row_count)
        )
        return tiles.concatenate_results(
            [_scan_tile(worker, genotypes, subtile, limits.block_size) for subtile in subtiles if subtile.size]
        )


def estimate_sample_list_bytes(genotypes: PackedGenotypes) -> int:
    """Return the size of one thread's sample lists in a scan of `genotypes`."""
    row_count = min(_compute_limits(genotypes).max_row_count, genotypes.variant_count)
    return row_count * genotypes.padded_sample_count * np.dtype(np.uint16).itemsize


def _compute_limits(genotypes: PackedGenotypes) -> PairTileLimits:
    """Return tiles of `genotypes` that are wide enough to amortize listing samples, with lists of a few MB."""
    batch_count = max(_MAX_LISTED_SAMPLES // genotypes.padded_sample_count // _ROW_BATCH_SIZE, 1)
    simd_tile_count = max(_MAX_BLOCK_CALLS // genotypes.padded_sample_count // TILE_WIDTH, 1)
    return PairTileLimits(
        row_multiple=1,
        column_multiple=TILE_WIDTH,
        max_row_count=min(batch_count * _ROW_BATCH_SIZE, _MAX_ROW_COUNT),
        block_size=min(simd_tile_count * TILE_WIDTH, _MAX_BLOCK_SIZE),
    )


def _scan_tile(worker: Worker, genotypes: PackedGenotypes, tile: PairTile, block_size: int) -> PairTileResult:
    """Return the result of `tile`, whose columns lie in one block of `block_size` variants of `genotypes`."""
    cache = worker.cache
    segments = get_segments(worker, genotypes)
    margins = cache.get_or_build("margins", lambda: build_margin_table(genotypes, TILE_WIDTH))
    block_start = tile.columns.start // block_size * block_size
    block_indices = genotypes.file_indices[block_start : block_start + block_size]
    block = cache.get_or_build(
        block_start, lambda: row_sums.to_tile_layout(genotypes.matrix, block_indices, segments, cache.thread_count)
    )

    list_count = len(tile.rows) * (len(segments) - 1) * MAX_PLANE_COUNT
    offset_count = len(tile.rows) * genotypes.padded_sample_count + list_count * row_sums.LIST_PADDING
    candidates = worker.get_scratch_buffer("candidates", (tiles.MAX_CANDIDATES, CANDIDATE_WORD_COUNT), np.int32)
    counters = np.zeros(COUNTER_COUNT, np.int64)
    screen_tile = _create_kernel(tile.columns.stop > genotypes.complete_count)
    screen_tile(
        genotypes.matrix,
        genotypes.file_indices,
        segments,
        genotypes.first_case_word,
        block,
        margins,
        (block_start, tile.rows.start, tile.rows.stop, tile.columns.start, tile.columns.stop),
        compute_safe_cutoffs(tile.thresholds),
        worker.get_scratch_buffer("sample offsets", (offset_count,), np.uint16),
        worker.get_scratch_buffer("list starts", (list_count + 1,), np.int64),
        get_product_buffer(worker, _ROW_BATCH_SIZE),
        candidates,
        counters,
    )
    candidate_count = validate_candidate_count(counters[CANDIDATE_COUNTER], len(candidates))
    return tiles.fit_tile_candidates(genotypes, tile, candidates[:candidate_count], counters[UNTESTABLE_COUNTER])


@functools.cache
def _create_kernel(has_missing_calls: bool) -> Callable[..., None]:
    """Return the kernel that screens a tile, whose variants may have missing calls if `has_missing_calls`."""
    plane_count, screen_pairs, refine_candidate = create_pair_screen(has_missing_calls)
    list_samples, count_products = create_product_counter(plane_count)
    row_stride = CLASS_COUNT * plane_count * plane_count * TILE_WIDTH

    @kernel
    def screen_tile(
        matrix: NDArray[np.uint64],
        file_indices: NDArray[np.int64],
        segments: NDArray[np.int64],
        first_case_word: int,
        block: NDArray[np.uint64],
        margin_table: NDArray[np.float32],
        bounds: tuple[int, int, int, int, int],
        cutoffs: Cutoffs,
        sample_offsets: NDArray[np.uint16],
        list_starts: NDArray[np.int64],
        batch_products: NDArray[np.int32],
        candidates: NDArray[np.int32],
        counters: NDArray[np.int64],
    ) -> None:
        """Write the pairs within `bounds` that may reach `cutoffs` to `candidates[candidate, word]`.

        Rows come from `matrix`, and columns from the SIMD tiles of `block`. It reads whole SIMD tiles, so
        `margin_table` needs `TILE_WIDTH` variants of padding. `sample_offsets`, `list_starts` and `batch_products` are
        scratch buffers for the helpers. It returns early when `counters` shows that `candidates` has overflowed.
        """
        block_start, row_start, row_stop, column_start, column_stop = bounds
        margins = get_pointer(margin_table, 0)
        offsets = get_pointer(sample_offsets, 0)
        capacity = len(candidates)
        word_count = matrix.shape[2]
        lists_per_row = (len(segments) - 1) * plane_count
        list_starts[0] = 0
        for row_offset in rolled(row_stop - row_start):
            low = get_pointer(matrix, file_indices[row_start + row_offset] * STORED_PLANE_COUNT * word_count)
            high = get_pointer(low, word_count)
            list_samples(low, high, segments, offsets, get_pointer(list_starts, row_offset * lists_per_row))

        batch_size = _ROW_BATCH_SIZE if len(segments) - 1 > _MAX_UNBATCHED_SEGMENTS else 1
        lanes = splat(np.float32(0), LANE_COUNT)
        for simd_start in range(column_start - column_start % TILE_WIDTH, column_stop, TILE_WIDTH):
            simd_tile = get_pointer(block, (simd_start - block_start) * block.shape[1] * WORDS_PER_SAMPLE // TILE_WIDTH)
            simd_row_stop = min(row_stop, simd_start + TILE_WIDTH - 1)
            for batch_start in range(row_start, simd_row_stop, batch_size):
                row_count = min(batch_size, simd_row_stop - batch_start)
                batch_lists = get_pointer(list_starts, (batch_start - row_start) * lists_per_row)
                products = get_pointer(batch_products, 0)
                count_products(simd_tile, segments, first_case_word, row_count, offsets, batch_lists, products)
                for row in range(batch_start, batch_start + row_count):
                    row_products = get_pointer(products, (row - batch_start) * row_stride)
                    for mask_index in rolled(TILE_WIDTH // _MASK_BITS):
                        mask_start = simd_start + _MASK_BITS * mask_index
                        candidate_mask = 0
                        untestable_mask = 0
                        for vector_index in rolled(_MASK_BITS // LANE_COUNT):
                            column = mask_start + vector_index * LANE_COUNT
                            pair_products = get_pointer(row_products, column - simd_start)
                            candidate_bits, untestable_bits = screen_pairs(
                                pair_products, TILE_WIDTH, margins, row, column, cutoffs, lanes
                            )
                            candidate_mask |= candidate_bits << vector_index * LANE_COUNT
                            untestable_mask |= untestable_bits << vector_index * LANE_COUNT
                        column_mask = compute_column_mask(row, mask_start, _MASK_BITS, column_start, column_stop)
                        counters[UNTESTABLE_COUNTER] += popcount(untestable_mask & column_mask)
                        candidate_mask &= column_mask
                        while candidate_mask:
                            column = mask_start + count_trailing_zeros(candidate_mask)
                            candidate_mask &= candidate_mask - 1
                            refine_candidate(
                                get_pointer(row_products, column - simd_start),
                                TILE_WIDTH,
                                margins,
                                row,
                                column,
                                cutoffs,
                                get_pointer(candidates, 0),
                                capacity,
                                get_pointer(counters, 0),
                            )
                if counters[CANDIDATE_COUNTER] > capacity:
                    return

    return screen_tile
