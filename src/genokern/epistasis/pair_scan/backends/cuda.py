"""The pair scan on an NVIDIA GPU. The 1-bit tensor cores count the tables, which are screened in shared memory."""

import functools
import math
from typing import NamedTuple

import numpy as np

from genokern.bits.products import FRAGMENT_GROUP_SIZE, FRAGMENT_WORDS, to_fragment_layout
from genokern.epistasis.backends.candidates import compute_column_mask
from genokern.epistasis.backends.cuda import (
    FRAGMENT_GROUP_SHIFT,
    QUAD_SIZE,
    WARP_SHIFT,
    count_class_steps,
    create_code_multiplier,
    needs_wide_counts,
)
from genokern.epistasis.packing import CLASS_COUNT, STORED_PLANE_COUNT, PackedGenotypes
from genokern.epistasis.pair_scan.backends.accelerator import (
    VARIANT_MULTIPLE,
    AcceleratorPairScan,
    PairOutputs,
    compute_block_size,
)
from genokern.epistasis.pair_scan.tiles import PairTile, PairTileResult
from genokern.epistasis.statistics.likelihood_ratio_screen import (
    CANDIDATE_COUNTER,
    UNTESTABLE_COUNTER,
    build_margin_table,
    compute_safe_cutoffs,
    create_pair_screen,
)
from genokern.jit.atomics import fetch_add
from genokern.jit.cpu import inline
from genokern.jit.cuda import CudaKernel, PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import WARP_SIZE, get_block_x, get_block_y, get_shared_memory, get_thread_index
from genokern.jit.integer_intrinsics import count_trailing_zeros, popcount
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, get_pointer
from genokern.jit.vector import splat
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.workers import Worker

_ROW_GROUP_COUNT = 2
_COLUMN_WARP_COUNT = 2


class PairKernel(NamedTuple):
    """A kernel, with the numbers of rows and columns that one of its thread blocks covers."""

    kernel: CudaKernel
    block_height: int
    block_width: int


class PairScan(AcceleratorPairScan):
    """Launches one kernel for each tile."""

    def execute_task(self, worker: Worker, genotypes: PackedGenotypes, tile: PairTile) -> PairTileResult:
        queue = get_queue(worker)
        margins = worker.cache.get_or_build(
            "margins", lambda: queue.upload_to_new_buffer(build_margin_table(genotypes, VARIANT_MULTIPLE))
        )
        row_block, row_block_start = _get_variant_block(worker, genotypes, tile.rows.start)
        column_block, column_block_start = _get_variant_block(worker, genotypes, tile.columns.start)
        has_missing_calls = tile.columns.stop > genotypes.complete_count
        kernel, block_height, block_width = create_kernel(has_missing_calls, needs_wide_counts(worker, genotypes))
        outputs = PairOutputs(queue, np.int64)
        queue.launch(
            kernel,
            (_count_thread_blocks(tile.rows, block_height), _count_thread_blocks(tile.columns, block_width)),
            row_block,
            column_block,
            row_block_start,
            column_block_start,
            *count_class_steps(genotypes),
            margins,
            tile.rows.start,
            tile.rows.stop,
            tile.columns.start,
            tile.columns.stop,
            *compute_safe_cutoffs(tile.thresholds),
            *outputs.kernel_arguments,
        )
        return outputs.download_result(worker, genotypes, tile)


def _get_variant_block(worker: Worker, genotypes: PackedGenotypes, variant: int) -> tuple[CudaBuffer, int]:
    """Return the fragments, cached by `worker`, of the block of `genotypes` with `variant`, and the block's start."""
    block_size = compute_block_size(genotypes)
    block_start = variant // block_size * block_size

    def upload_block() -> CudaBuffer:
        file_indices = genotypes.file_indices[block_start : block_start + block_size]
        fragments = to_fragment_layout(
            genotypes.matrix, file_indices, genotypes.class_word_offsets, VARIANT_MULTIPLE, worker.cache.thread_count
        )
        return get_queue(worker).upload_to_new_buffer(fragments)

    return worker.cache.get_or_build(block_start, upload_block), block_start


def _count_thread_blocks(variants: range, variants_per_block: int) -> int:
    """Return the number of aligned runs of `variants_per_block` that overlap `variants`."""
    return math.ceil(variants.stop / variants_per_block) - variants.start // variants_per_block


@functools.cache
def create_kernel(has_missing_calls: bool, has_wide_counts: bool) -> PairKernel:
    """Return the kernel for tiles with or without `has_missing_calls`. `has_wide_counts` selects 32-bit products."""
    plane_count, screen_pairs, refine_candidate = create_pair_screen(has_missing_calls)
    # A warp's sums fill half of its registers: 32 x 32 variants x 4 products, or 32 x 16 x 9.
    column_group_count = 1 if has_missing_calls else 2
    count_type = np.int32 if has_wide_counts else np.uint16
    multiply_groups = create_code_multiplier(_ROW_GROUP_COUNT, column_group_count, plane_count, count_type)
    row_warp_count = 1 if has_wide_counts else 2
    thread_count = WARP_SIZE * row_warp_count * _COLUMN_WARP_COUNT
    block_height = row_warp_count * _ROW_GROUP_COUNT * FRAGMENT_GROUP_SIZE
    block_width = _COLUMN_WARP_COUNT * column_group_count * FRAGMENT_GROUP_SIZE
    # The products are in shared memory, as [quad, class, row plane, column plane, thread, column].
    quad_count = 2 * _ROW_GROUP_COUNT * column_group_count
    plane_stride = QUAD_SIZE * thread_count
    quad_stride = CLASS_COUNT * plane_count * plane_count * plane_stride

    @inline
    def locate_quad(quad: int, first_row: int, first_column: int) -> tuple[int, int]:
        """Return the row and the first column of a thread's `quad`, given `first_row` and `first_column` of quad 0."""
        row = first_row + (quad >> column_group_count) * FRAGMENT_GROUP_SIZE + (quad & 1)
        column = first_column + ((quad >> 1) & (column_group_count - 1)) * FRAGMENT_GROUP_SIZE
        return row, column

    @cuda_kernel(
        *[PointerTo(np.uint32)] * 2,
        *[np.uint32] * 4,
        PointerTo(np.float32),
        *[np.uint32] * 4,
        *[np.float32] * 3,
        PointerTo(np.int32),
        np.uint32,
        PointerTo(np.int64),
        threads=thread_count,
        blocks_per_multiprocessor=2,
        shared_bytes=quad_count * quad_stride * np.dtype(count_type).itemsize,
    )
    def screen_tile(
        row_block: Pointer,
        column_block: Pointer,
        row_block_start: int,
        column_block_start: int,
        control_step_count: int,
        case_step_count: int,
        margins: Pointer,
        row_start: int,
        row_stop: int,
        column_start: int,
        column_stop: int,
        cutoff_df1: np.float32,
        cutoff_df2: np.float32,
        cutoff_df4: np.float32,
        candidates: Pointer,
        capacity: int,
        counters: Pointer,
    ) -> None:
        """Write the pairs of the tile that may reach their cutoff to `candidates[capacity, word]`.

        `row_block` and `column_block` are fragments, [group, step, plane, word]. Thread blocks are aligned, and read
        outside the tile, so the fragments and `margins` are padded to a multiple of `VARIANT_MULTIPLE` variants.
        """
        warp = get_thread_index() >> WARP_SHIFT
        lane = get_thread_index() & (WARP_SIZE - 1)
        block_row = (row_start & -block_height) + get_block_x() * block_height
        warp_row = block_row + (warp >> 1) * _ROW_GROUP_COUNT * FRAGMENT_GROUP_SIZE
        block_column = (column_start & -block_width) + get_block_y() * block_width
        warp_column = block_column + (warp & 1) * column_group_count * FRAGMENT_GROUP_SIZE
        if warp_row >= warp_column + column_group_count * FRAGMENT_GROUP_SIZE:
            return

        group_words = np.int64(control_step_count + case_step_count) * STORED_PLANE_COUNT * FRAGMENT_WORDS
        row_group = (warp_row - row_block_start) >> FRAGMENT_GROUP_SHIFT
        row_fragments = get_pointer(row_block, row_group * group_words + 4 * lane)
        column_group = (warp_column - column_block_start) >> FRAGMENT_GROUP_SHIFT
        column_fragments = get_pointer(column_block, column_group * group_words + 4 * lane)
        products = get_pointer(get_shared_memory(count_type), QUAD_SIZE * get_thread_index())
        for class_index in rolled(CLASS_COUNT):
            class_offset = class_index * control_step_count * STORED_PLANE_COUNT * FRAGMENT_WORDS
            step_count = case_step_count if class_index else control_step_count
            class_products = get_pointer(products, class_index * quad_stride // CLASS_COUNT)
            multiply_groups(
                get_pointer(row_fragments, class_offset),
                get_pointer(column_fragments, class_offset),
                group_words,
                step_count,
                class_products,
                plane_stride,
                quad_stride,
            )

        first_row = warp_row + (lane >> 2) * 2
        first_column = warp_column + (lane & 3) * QUAD_SIZE
        cutoffs = (cutoff_df1, cutoff_df2, cutoff_df4)
        lanes = splat(np.float32(0), QUAD_SIZE)
        candidate_mask = 0
        untestable_count = 0
        for quad in rolled(quad_count):
            row, column = locate_quad(quad, first_row, first_column)
            candidate_bits, untestable_bits = screen_pairs(
                get_pointer(products, quad * quad_stride), plane_stride, margins, row, column, cutoffs, lanes
            )
            column_mask = (
                compute_column_mask(row, column, QUAD_SIZE, column_start, column_stop)
                if row_start <= row < row_stop
                else 0
            )
            candidate_mask |= (candidate_bits & column_mask) << QUAD_SIZE * quad
            untestable_count += popcount(untestable_bits & column_mask)
        if untestable_count:
            fetch_add(get_pointer(counters, UNTESTABLE_COUNTER), untestable_count)
        while candidate_mask and counters[CANDIDATE_COUNTER] <= capacity:
            quad = count_trailing_zeros(candidate_mask) >> 2
            offset = count_trailing_zeros(candidate_mask) & (QUAD_SIZE - 1)
            candidate_mask &= candidate_mask - 1
            row, column = locate_quad(quad, first_row, first_column)
            pair_products = get_pointer(products, quad * quad_stride + offset)
            refine_candidate(
                pair_products, plane_stride, margins, row, column + offset, cutoffs, candidates, capacity, counters
            )

    return PairKernel(screen_tile, block_height, block_width)
