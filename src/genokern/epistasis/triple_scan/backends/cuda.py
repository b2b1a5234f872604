"""The triple scan on an NVIDIA GPU.

The 1-bit tensor cores multiply the second variants, masked by each code of the first, with the thirds. The products
are scored in shared memory.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits.products import FRAGMENT_GROUP_SIZE, FRAGMENT_WORDS, to_fragment_layout
from genokern.epistasis.backends.candidates import compute_column_mask
from genokern.epistasis.backends.cuda import (
    FRAGMENT_GROUP_SHIFT,
    QUAD_SIZE,
    STEP_WORDS,
    WARP_SHIFT,
    count_class_steps,
    create_code_multiplier,
    needs_wide_counts,
)
from genokern.epistasis.packing import CLASS_COUNT, STORED_PLANE_COUNT, select_code
from genokern.epistasis.statistics.information_screen import PairTableRange, append_candidate, create_triple_screen
from genokern.epistasis.triple_scan.backends.accelerator import VARIANT_MULTIPLE, AcceleratorTripleScan, TripleOutputs
from genokern.epistasis.triple_scan.tiles import TripleScanInputs, TripleTile, list_pair_axes
from genokern.jit.cuda import CudaKernel, PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import WARP_SIZE, get_block_x, get_block_y, get_shared_memory, get_thread_index
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, get_pointer
from genokern.jit.vector import extract_lane, from_lanes, load, movemask, splat, store
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.workers import Worker

_THREADS_PER_BLOCK = 128
_FRAGMENT_POINTER = PointerTo(np.uint32)
_TABLE_POINTER = PointerTo(np.float32)


class _TileParameters(NamedTuple):
    """The integer arguments of `screen_tile`. The bounds are those of the tile, before alignment."""

    second_start: int
    second_stop: int
    third_start: int
    third_stop: int
    control_step_count: int
    case_step_count: int
    is_gain: int
    capacity: int


class TripleKernels(NamedTuple):
    """Two kernels, with the numbers of seconds and thirds that one thread block of `screen_tile` covers."""

    fill_pair_tables: CudaKernel
    screen_tile: CudaKernel
    block_height: int
    block_width: int


class TripleScan(AcceleratorTripleScan):
    """Counts a tile's three arrays of pair tables, masks its second variants, and then screens its triples."""

    def execute_task(self, worker: Worker, inputs: TripleScanInputs, tile: TripleTile) -> NDArray[np.void]:
        genotypes, is_gain = inputs
        queue = get_queue(worker)
        cache = worker.cache

        def upload_fragments() -> CudaBuffer:
            word_offsets = genotypes.class_word_offsets
            return queue.upload_to_new_buffer(
                to_fragment_layout(
                    genotypes.matrix, genotypes.file_indices, word_offsets, VARIANT_MULTIPLE, cache.thread_count
                )
            )

        matrix = cache.get_or_build("ordered matrix", lambda: queue.upload_to_new_buffer(genotypes.gather_scan_order()))
        code_counts = cache.get_or_build("code counts", lambda: queue.upload_to_new_buffer(genotypes.code_counts))
        fragments = cache.get_or_build("fragments", upload_fragments)
        has_missing_calls = tile.thirds.stop > genotypes.complete_count
        screen = create_triple_screen(has_missing_calls)
        kernels = create_kernels(has_missing_calls, needs_wide_counts(worker, genotypes))
        seconds = _align_range(tile.seconds)
        thirds = _align_range(tile.thirds)

        table_arguments: list[CudaBuffer | PairTableRange] = []
        for name, rows, columns in list_pair_axes(tile.firsts, seconds, thirds):
            tables = queue.get_scratch_buffer(name, (len(rows), len(columns), screen.field_count), np.float32)
            table_range = PairTableRange(rows.start, len(rows), columns.start, len(columns))
            queue.launch(
                kernels.fill_pair_tables,
                (math.ceil(len(columns) / _THREADS_PER_BLOCK), len(rows)),
                matrix,
                code_counts,
                genotypes.word_count,
                genotypes.first_case_word,
                genotypes.variant_count,
                is_gain,
                tables,
                table_range,
            )
            table_arguments += [tables, table_range]

        control_step_count, case_step_count = count_class_steps(genotypes)
        step_count = control_step_count + case_step_count
        steps_per_first = len(seconds) // FRAGMENT_GROUP_SIZE * step_count
        # The multiplier prefetches one step past the last.
        masked_shape = (len(tile.firsts) * steps_per_first * screen.plane_count + 1, STEP_WORDS)
        masked_fragments = queue.get_scratch_buffer("masked fragments", masked_shape, np.uint32)
        queue.launch(
            mask_fragments,
            (math.ceil(steps_per_first * WARP_SIZE / _THREADS_PER_BLOCK), len(tile.firsts)),
            fragments,
            PairTableRange(tile.firsts.start, len(tile.firsts), seconds.start, len(seconds)),
            step_count,
            screen.plane_count,
            masked_fragments,
        )

        outputs = TripleOutputs(queue, np.int64)
        parameters = _TileParameters(
            second_start=tile.seconds.start,
            second_stop=tile.seconds.stop,
            third_start=tile.min_third,
            third_stop=tile.thirds.stop,
            control_step_count=control_step_count,
            case_step_count=case_step_count,
            is_gain=is_gain,
            capacity=outputs.capacity,
        )
        queue.launch(
            kernels.screen_tile,
            (len(thirds) // kernels.block_width * len(tile.firsts), len(seconds) // kernels.block_height),
            masked_fragments,
            fragments,
            *table_arguments,
            parameters,
            tile.cutoff_bits,
            outputs.candidates,
            outputs.counter,
        )
        return outputs.download_candidates(worker)


def _align_range(variants: range) -> range:
    """Return `variants` with both ends extended to multiples of `VARIANT_MULTIPLE`."""
    return range(variants.start & -VARIANT_MULTIPLE, (variants.stop + VARIANT_MULTIPLE - 1) & -VARIANT_MULTIPLE)


@cuda_kernel(_FRAGMENT_POINTER, PairTableRange, np.int64, np.int64, _FRAGMENT_POINTER, threads=_THREADS_PER_BLOCK)
def mask_fragments(
    fragments: Pointer, pair_range: PairTableRange, step_count: int, code_count: int, masked_fragments: Pointer
) -> None:
    """Mask the column variants of `pair_range` by each of `code_count` nonzero codes of each row variant.

    `fragments` is [group, step, plane, word], padded to `VARIANT_MULTIPLE` variants, and `masked_fragments` is
    [row, column group, code, step, plane, word]. One warp copies one step of one group.
    """
    index = np.uint32(get_block_x() * _THREADS_PER_BLOCK + get_thread_index())
    first = pair_range.row_start + get_block_y()
    group, step = divmod(np.int64(index >> WARP_SHIFT), step_count)
    if group >= pair_range.column_count // FRAGMENT_GROUP_SIZE:
        return
    lane = get_thread_index() & (WARP_SIZE - 1)
    # A lane's four words are two rows at each of two sample positions. These are the first variant's at its positions.
    first_fragment = (first // FRAGMENT_GROUP_SIZE * step_count + step) * STEP_WORDS
    first_words = get_pointer(fragments, first_fragment + (first & 14) * 8 + (first & 1) + 4 * (lane & 3))
    source_group = pair_range.column_start // FRAGMENT_GROUP_SIZE + group
    source = get_pointer(fragments, (source_group * step_count + step) * STEP_WORDS + 4 * lane)
    for code in rolled(code_count):
        lower_mask = np.uint32(select_code(first_words[0], first_words[FRAGMENT_WORDS], code + 1))
        upper_mask = np.uint32(select_code(first_words[2], first_words[FRAGMENT_WORDS + 2], code + 1))
        target_group = get_block_y() * pair_range.column_count // FRAGMENT_GROUP_SIZE + group
        target_offset = ((target_group * code_count + code) * step_count + step) * STEP_WORDS + 4 * lane
        for plane in unrolled(STORED_PLANE_COUNT):
            words = load(source, plane * FRAGMENT_WORDS, 4)
            masked_words = words & from_lanes((lower_mask, lower_mask, upper_mask, upper_mask))
            store(masked_fragments, target_offset + plane * FRAGMENT_WORDS, masked_words)


@functools.cache
def create_kernels(has_missing_calls: bool, has_wide_counts: bool) -> TripleKernels:
    """Return the kernels for tiles with or without `has_missing_calls`. `has_wide_counts` selects 32-bit products."""
    plane_count, _, get_pair_table, count_pair, store_margin_terms, score_triples = create_triple_screen(
        has_missing_calls
    )
    # Without missing calls, a warp multiplies both codes of the first variant in one pass, as two groups of rows.
    group_count = 1 if has_missing_calls else 2
    pass_count = 3 if has_missing_calls else 1
    vector_size = 1 if has_missing_calls else 2
    count_type = np.int32 if has_wide_counts else np.uint16
    multiply_groups = create_code_multiplier(group_count, group_count, plane_count, count_type)
    row_warp_count = 1 if has_wide_counts else 2
    column_warp_count = 1 if has_missing_calls else 2
    thread_count = WARP_SIZE * row_warp_count * column_warp_count
    block_height = row_warp_count * FRAGMENT_GROUP_SIZE
    block_width = column_warp_count * group_count * FRAGMENT_GROUP_SIZE
    # The products are in shared memory, as [class, first plane, quad, second plane, third plane, thread, column].
    quad_count = 2 * group_count
    plane_stride = QUAD_SIZE * thread_count
    quad_stride = plane_count * plane_count * plane_stride
    first_plane_stride = quad_count * quad_stride
    class_stride = plane_count * first_plane_stride
    vectors_per_quad = QUAD_SIZE // vector_size

    @cuda_kernel(
        PointerTo(np.uint64),
        PointerTo(np.int32),
        *[np.int64] * 4,
        _TABLE_POINTER,
        PairTableRange,
        threads=_THREADS_PER_BLOCK,
    )
    def fill_pair_tables(
        matrix: Pointer,
        code_counts: Pointer,
        word_count: int,
        first_case_word: int,
        variant_count: int,
        is_gain: int,
        tables: Pointer,
        table_range: PairTableRange,
    ) -> None:
        """Fill the `tables` of the pairs in `table_range` with `row < column < variant_count`, one in each thread.

        `matrix[variant, plane, word]` and `code_counts[variant, class, code]` are in scan order.
        """
        row = table_range.row_start + get_block_y()
        column = table_range.column_start + get_block_x() * _THREADS_PER_BLOCK + get_thread_index()
        if row < column < min(table_range.column_start + table_range.column_count, variant_count):
            table = get_pair_table(tables, table_range, row, column)
            count_pair(matrix, word_count, first_case_word, code_counts, row, column, table)
            store_margin_terms(table, is_gain, splat(np.float32(0), 1))

    @cuda_kernel(
        *[_FRAGMENT_POINTER] * 2,
        *(_TABLE_POINTER, PairTableRange) * 3,
        _TileParameters,
        np.float32,
        PointerTo(np.int32),
        PointerTo(np.int64),
        threads=thread_count,
        blocks_per_multiprocessor=2,
        shared_bytes=CLASS_COUNT * class_stride * np.dtype(count_type).itemsize,
    )
    def screen_tile(
        masked_fragments: Pointer,
        fragments: Pointer,
        first_second_tables: Pointer,
        first_second_range: PairTableRange,
        first_third_tables: Pointer,
        first_third_range: PairTableRange,
        second_third_tables: Pointer,
        second_third_range: PairTableRange,
        parameters: _TileParameters,
        cutoff_bits: np.float32,
        candidates: Pointer,
        counter: Pointer,
    ) -> None:
        """Write the triples of the tile whose approximate score reaches `cutoff_bits` to `candidates`.

        `masked_fragments` is the output of `mask_fragments`. The seconds and thirds of all inputs are aligned to
        `VARIANT_MULTIPLE`, so it also scores triples outside the tile, from unfilled tables, and discards them.
        """
        warp = get_thread_index() >> WARP_SHIFT
        lane = get_thread_index() & (WARP_SIZE - 1)
        first_offset, strip = divmod(
            np.uint32(get_block_x()), np.uint32(second_third_range.column_count // block_width)
        )
        first = first_second_range.row_start + to_int64(first_offset)
        block_second = second_third_range.row_start + get_block_y() * block_height
        warp_second = block_second + warp // column_warp_count * FRAGMENT_GROUP_SIZE
        block_third = second_third_range.column_start + strip * block_width
        warp_third = block_third + warp % column_warp_count * group_count * FRAGMENT_GROUP_SIZE
        if (
            first >= warp_second + FRAGMENT_GROUP_SIZE - 1
            or warp_second >= warp_third + group_count * FRAGMENT_GROUP_SIZE - 1
        ):
            return

        group_words = (parameters.control_step_count + parameters.case_step_count) * STEP_WORDS
        masked_row = first_offset * second_third_range.row_count + warp_second - second_third_range.row_start
        masked_group = masked_row >> FRAGMENT_GROUP_SHIFT
        row_fragments = get_pointer(masked_fragments, masked_group * plane_count * group_words + 4 * lane)
        column_fragments = get_pointer(fragments, (warp_third >> FRAGMENT_GROUP_SHIFT) * group_words + 4 * lane)
        products = get_pointer(get_shared_memory(count_type), QUAD_SIZE * get_thread_index())
        for pass_index in rolled(CLASS_COUNT * pass_count):
            class_index = pass_index & 1
            first_plane = pass_index >> 1
            class_offset = class_index * parameters.control_step_count * STEP_WORDS
            step_count = parameters.case_step_count if class_index else parameters.control_step_count
            pass_products = get_pointer(products, class_index * class_stride + first_plane * first_plane_stride)
            multiply_groups(
                get_pointer(row_fragments, first_plane * group_words + class_offset),
                get_pointer(column_fragments, class_offset),
                group_words,
                step_count,
                pass_products,
                plane_stride,
                quad_stride,
            )

        lanes = splat(np.float32(0), vector_size)
        product_strides = (class_stride, first_plane_stride, plane_stride)
        # After an overflow, the task is split and repeated, so nothing more is scored.
        for vector_index in rolled(quad_count * vectors_per_quad if counter[0] <= parameters.capacity else 0):
            quad = vector_index // vectors_per_quad
            offset = vector_index % vectors_per_quad * vector_size
            second = warp_second + (lane >> 2) * 2 + (quad & 1)
            third = warp_third + (quad >> 1) * FRAGMENT_GROUP_SIZE + (lane & 3) * QUAD_SIZE + offset
            pair_tables = (
                get_pair_table(first_second_tables, first_second_range, first, second),
                get_pair_table(first_third_tables, first_third_range, first, third),
                get_pair_table(second_third_tables, second_third_range, second, third),
            )
            triple_products = get_pointer(products, quad * quad_stride + offset)
            scores = score_triples(triple_products, product_strides, pair_tables, parameters.is_gain, lanes)
            candidate_mask = movemask(scores >= cutoff_bits)
            if candidate_mask and max(first + 1, parameters.second_start) <= second < parameters.second_stop:
                candidate_mask &= compute_column_mask(
                    second, third, vector_size, parameters.third_start, parameters.third_stop
                )
                for index in unrolled(vector_size):
                    if candidate_mask >> index & 1:
                        score = extract_lane(scores, index)
                        append_candidate(first, second, third + index, score, candidates, parameters.capacity, counter)

    return TripleKernels(fill_pair_tables, screen_tile, block_height, block_width)
