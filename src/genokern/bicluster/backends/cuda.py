"""Maximum edge weights on an NVIDIA GPU. The tensor cores' products are reduced to row maxima in registers."""

import numpy as np

from genokern.bicluster.backends.base import MaxWeightsBase
from genokern.bicluster.tasks import THREAD_BLOCK_SIDE, GenePairTile, GraphInputs, MaxWeights
from genokern.bits import products
from genokern.bits.products import FRAGMENT_GROUP_SIZE, FRAGMENT_WORDS
from genokern.jit.atomics import fetch_max
from genokern.jit.cuda import PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import WARP_SIZE, get_block_x, get_block_y, get_thread_index
from genokern.jit.loops import unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.workers import Worker

_WARP_SIDE = THREAD_BLOCK_SIDE // 2
"""A warp computes the weights between two groups of this many genes. A thread block has 2 x 2 warps."""
_GROUP_COUNT = _WARP_SIDE // FRAGMENT_GROUP_SIZE
_WEIGHTS_PER_THREAD = _WARP_SIDE * _WARP_SIDE // WARP_SIZE
_multiply_fragments = products.create_warp_multiplier(
    _GROUP_COUNT, _GROUP_COUNT, 1, 1, products.get_stored_plane, np.int32
)


class MaxWeightsImplementation(MaxWeightsBase):
    """Computes a tile of pairs with one kernel launch."""

    def execute_task(self, worker: Worker, inputs: GraphInputs, task: GenePairTile) -> MaxWeights:
        queue = get_queue(worker)
        row_fragments = _get_fragments(worker, inputs, task.rows)
        column_fragments = _get_fragments(worker, inputs, task.columns)
        grid = (-(-len(task.rows) // THREAD_BLOCK_SIDE), -(-len(task.columns) // THREAD_BLOCK_SIDE))
        device_weights = queue.get_zeroed_buffer("weights", (THREAD_BLOCK_SIDE * grid[0],), np.int32)
        step_count = products.count_steps(inputs.symbol_bits.shape[2])
        column_offset = task.columns.start - task.rows.start
        queue.launch(
            compute_max_weights, grid, row_fragments, column_fragments, step_count, column_offset, device_weights
        )
        host_weights = worker.get_scratch_buffer("weights", (len(task.rows),), np.int32)
        queue.download(device_weights, host_weights)
        return MaxWeights(task.rows, host_weights.copy())


def _get_fragments(worker: Worker, inputs: GraphInputs, genes: range) -> CudaBuffer:
    """Return `genes` in the fragment layout on the device of `worker`, padded to complete thread blocks."""

    def upload_fragments() -> CudaBuffer:
        gene_indices = np.arange(genes.start, genes.stop)
        word_boundaries = np.array([0, inputs.symbol_bits.shape[2]])
        fragments = products.to_fragment_layout(
            inputs.symbol_bits, gene_indices, word_boundaries, THREAD_BLOCK_SIDE, worker.cache.thread_count
        )
        return get_queue(worker).upload_to_new_buffer(fragments)

    return worker.cache.get_or_build(genes, upload_fragments)


@cuda_kernel(
    *[PointerTo(np.uint32)] * 2,
    np.int64,
    np.int64,
    PointerTo(np.int32),
    threads=4 * WARP_SIZE,
    blocks_per_multiprocessor=2,
)
def compute_max_weights(
    row_fragments: Pointer, column_fragments: Pointer, step_count: int, column_offset: int, max_weights: Pointer
) -> None:
    """Raise `max_weights[row]` to the maximum weight from that row's gene to a later gene among the columns.

    The fragments are `[group, step_count, FRAGMENT_WORDS]`. They and `max_weights` are padded with zeros to a multiple
    of `THREAD_BLOCK_SIDE` genes. The first column is `column_offset` genes after the first row.
    """
    warp = get_thread_index() >> 5
    lane = get_thread_index() & (WARP_SIZE - 1)
    row_start = (2 * get_block_x() + (warp >> 1)) * _WARP_SIDE
    column_start = (2 * get_block_y() + (warp & 1)) * _WARP_SIDE
    if row_start > column_start + column_offset:
        return
    weights = allocate_stack(np.int32, _WEIGHTS_PER_THREAD)
    group_words = step_count * FRAGMENT_WORDS
    warp_rows = get_pointer(row_fragments, row_start // FRAGMENT_GROUP_SIZE * group_words)
    warp_columns = get_pointer(column_fragments, column_start // FRAGMENT_GROUP_SIZE * group_words)
    _multiply_fragments(
        get_pointer(warp_rows, 4 * lane), get_pointer(warp_columns, 4 * lane), group_words, step_count, weights, 0, 4
    )
    # In each pair of groups, a thread has 2 consecutive rows by 4 consecutive columns.
    row_start += (lane >> 2) * 2
    # The difference of column and row, relative to this thread's first pair, at which the diagonal lies.
    diagonal_offset = np.int32(max(row_start - column_start - column_offset - (lane & 3) * 4, -_WARP_SIDE))
    for row_index in unrolled(2 * _GROUP_COUNT):
        row = (row_index >> 1) * FRAGMENT_GROUP_SIZE + (row_index & 1)
        max_weight = np.int32(0)
        for column_index in unrolled(4 * _GROUP_COUNT):
            quad = 2 * ((row_index >> 1) * _GROUP_COUNT + (column_index >> 2)) + (row_index & 1)
            weight = weights[4 * quad + (column_index & 3)]
            column = (column_index >> 2) * FRAGMENT_GROUP_SIZE + (column_index & 3)
            max_weight = max(max_weight, weight if column - row > diagonal_offset else np.int32(0))
        if max_weight > max_weights[row_start + row]:
            fetch_max(get_pointer(max_weights, row_start + row), max_weight)
