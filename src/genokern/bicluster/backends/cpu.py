"""Maximum edge weights on the CPU. A gene's weights are the sum of the tiles' rows at which it has a bit."""

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.backends.base import MaxWeightsBase
from genokern.bicluster.bit_counts import (
    GeneTiles,
    create_gene_tiles,
    get_segment_pointer,
    list_selected_rows,
    sum_rows,
)
from genokern.bicluster.tasks import CPU_TASK_ROW_COUNT, GenePairTile, GeneTileLimits, GraphInputs, MaxWeights
from genokern.bits.row_sums import LIST_PADDING, TILE_WIDTH
from genokern.jit.cpu import kernel
from genokern.jit.loops import rolled
from genokern.jit.memory import get_pointer
from genokern.runtime.workers import DeviceCache, Worker

_TILES_KEY = "tiles"
_COLUMN_WORDS_PER_TASK = 2**25


class MaxWeightsImplementation(MaxWeightsBase):
    """Computes a tile of pairs with vector instructions on one thread."""

    def get_task_limits(self, workload: GraphInputs) -> GeneTileLimits:
        tile_count = max(_COLUMN_WORDS_PER_TASK // workload.symbol_bits.shape[2] // TILE_WIDTH, 1)
        return GeneTileLimits(CPU_TASK_ROW_COUNT, tile_count * TILE_WIDTH)

    def estimate_seconds(self, workload: GraphInputs) -> float:
        return workload.estimate_core_seconds()

    def count_staging_bytes(self, inputs: GraphInputs) -> int:
        return 0

    def reuse_host_tiles(self, cache: DeviceCache, tiles: GeneTiles) -> None:
        cache.get_or_build(_TILES_KEY, lambda: tiles)

    def execute_task(self, worker: Worker, inputs: GraphInputs, task: GenePairTile) -> MaxWeights:
        cache = worker.cache
        tiles = cache.get_or_build(_TILES_KEY, lambda: create_gene_tiles(inputs.symbol_bits, cache.thread_count))
        # A task that was sized for a GPU has several batches of rows.
        batch_weights = [
            _compute_row_batch(worker, inputs, tiles, task.rows[start : start + CPU_TASK_ROW_COUNT], task.columns)
            for start in range(0, len(task.rows), CPU_TASK_ROW_COUNT)
        ]
        return MaxWeights(task.rows, np.concatenate(batch_weights))


def _compute_row_batch(
    worker: Worker, inputs: GraphInputs, tiles: GeneTiles, rows: range, columns: range
) -> NDArray[np.int32]:
    """Return the maximum weight to a later gene in `columns`, for each of at most `CPU_TASK_ROW_COUNT` `rows`."""
    list_count = len(rows) * (len(tiles.segments) - 1)
    bit_count = int(np.bitwise_count(inputs.symbol_bits[rows.start : rows.stop]).sum())
    row_offsets = worker.get_scratch_buffer("row offsets", (bit_count + (list_count + 1) * LIST_PADDING,), np.uint16)
    edge_weights = worker.get_scratch_buffer("edge weights", (CPU_TASK_ROW_COUNT, TILE_WIDTH), np.int32)
    list_starts = np.zeros(list_count + 1, np.int64)
    max_weights = np.zeros(len(rows), np.int32)
    _compute_max_weights(
        inputs, tiles, rows.start, columns.start, columns.stop, row_offsets, list_starts, edge_weights, max_weights
    )
    return max_weights


@kernel
def _compute_max_weights(
    inputs: GraphInputs,
    tiles: GeneTiles,
    row_start: int,
    column_start: int,
    column_stop: int,
    row_offsets: NDArray[np.uint16],
    list_starts: NDArray[np.int64],
    edge_weights: NDArray[np.int32],
    max_weights: NDArray[np.int32],
) -> None:
    """Raise `max_weights[row]` to the maximum weight from gene `row_start + row` to a later gene among the columns.

    The columns are rounded outward to complete tiles. The other arrays are scratch buffers: `row_offsets` has one list
    for each row and segment, with `LIST_PADDING` entries after each; `list_starts` has their offsets, and starts with
    0; `edge_weights` is `[row, TILE_WIDTH]`.
    """
    segment_count = len(tiles.segments) - 1
    word_count = inputs.symbol_bits.shape[2]
    for index in rolled(len(max_weights) * segment_count):
        gene_bits = get_pointer(inputs.symbol_bits, (row_start + index // segment_count) * word_count)
        row_list = get_pointer(row_offsets, list_starts[index])
        list_length = list_selected_rows(tiles, gene_bits, index % segment_count, row_list)
        list_starts[index + 1] = list_starts[index] + list_length
    for tile in range(column_start // TILE_WIDTH, (column_stop - 1) // TILE_WIDTH + 1):
        for segment in rolled(segment_count):
            for row in rolled(len(max_weights)):
                # A gene's number of bits is an upper bound on its weights.
                if list_starts[(row + 1) * segment_count] - list_starts[row * segment_count] < inputs.min_weight:
                    continue
                list_bounds = get_pointer(list_starts, row * segment_count + segment)
                # With one segment no sums accumulate, so all rows reuse the same cache lines.
                row_weights = get_pointer(edge_weights, row * TILE_WIDTH * (segment_count > 1))
                sum_rows(
                    get_segment_pointer(tiles, tile, segment),
                    get_pointer(row_offsets, list_bounds[0]),
                    list_bounds[1] - list_bounds[0],
                    row_weights,
                    segment > 0,
                )
                if segment == segment_count - 1:
                    # Exclude the columns on and below the diagonal.
                    for column in range(min(row_start + row + 1 - tile * TILE_WIDTH, TILE_WIDTH)):
                        row_weights[column] = 0
                    max_weight = max_weights[row]
                    for column in range(TILE_WIDTH):
                        max_weight = max(max_weight, row_weights[column])
                    max_weights[row] = max_weight
