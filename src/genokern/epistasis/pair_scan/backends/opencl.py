"""The pair scan through OpenCL."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from genokern.bits.columns import COLUMN_PADDING, to_column_layout
from genokern.epistasis.backends.opencl import SLOWDOWN_FACTOR, get_code_counts, get_kernel
from genokern.epistasis.packing import PackedGenotypes
from genokern.epistasis.pair_scan.backends.accelerator import AcceleratorPairScan, PairOutputs, compute_block_size
from genokern.epistasis.pair_scan.tiles import PairTile, PairTileResult
from genokern.epistasis.protocols import ScanWorkload
from genokern.epistasis.statistics.likelihood_ratio_screen import (
    CANDIDATE_COUNTER,
    CANDIDATE_TABLE_OFFSET,
    CANDIDATE_WORD_COUNT,
    UNTESTABLE_COUNTER,
    compute_marginal_odds,
    compute_safe_cutoffs,
)
from genokern.runtime.backends.opencl import get_queue
from genokern.runtime.workers import Worker

_SOURCE = Path(__file__).with_name("screen_pairs.cl")
_ROWS_PER_ITEM = 4
_CONSTANTS = {
    "ROWS_PER_ITEM": _ROWS_PER_ITEM,
    "CANDIDATE_COUNTER": CANDIDATE_COUNTER,
    "UNTESTABLE_COUNTER": UNTESTABLE_COUNTER,
    "CANDIDATE_TABLE_OFFSET": CANDIDATE_TABLE_OFFSET,
    "CANDIDATE_WORD_COUNT": CANDIDATE_WORD_COUNT,
}


class PairScan(AcceleratorPairScan):
    """Launches one kernel for each tile."""

    def estimate_seconds(self, workload: ScanWorkload) -> float:
        return SLOWDOWN_FACTOR * super().estimate_seconds(workload)

    def execute_task(self, worker: Worker, genotypes: PackedGenotypes, tile: PairTile) -> PairTileResult:
        queue = get_queue(worker)
        odds = worker.cache.get_or_build(
            "odds", lambda: queue.upload_to_new_buffer(compute_marginal_odds(genotypes).astype(np.float32))
        )
        control_count, case_count = genotypes.class_sizes
        has_missing_calls = tile.columns.stop > genotypes.complete_count
        kernel = get_kernel(worker, _SOURCE, "screen_pairs", has_missing_calls, **_CONSTANTS)
        # These buffers must stay referenced until the kernel has finished, since the cache may evict them.
        row_arguments = _get_block_arguments(worker, genotypes, tile.rows.start)
        column_arguments = _get_block_arguments(worker, genotypes, tile.columns.start)
        code_counts = get_code_counts(worker, genotypes)
        outputs = PairOutputs(queue, np.int32)
        queue.launch(
            kernel,
            (math.ceil(len(tile.columns) / kernel.threads), math.ceil(len(tile.rows) / _ROWS_PER_ITEM)),
            *row_arguments,
            *column_arguments,
            genotypes.first_case_word,
            genotypes.word_count,
            code_counts,
            odds,
            np.float32(math.sqrt(case_count / control_count)),
            tile.rows.start,
            tile.rows.stop,
            tile.columns.start,
            tile.columns.stop,
            *compute_safe_cutoffs(tile.thresholds),
            *outputs.kernel_arguments,
        )
        return outputs.download_result(worker, genotypes, tile)


def _get_block_arguments(worker: Worker, genotypes: PackedGenotypes, variant: int) -> tuple[Any, int, int]:
    """Return the buffer, cached by `worker`, of the block of `genotypes` with `variant`, its start and its stride."""
    block_size = compute_block_size(genotypes)
    block_start = variant // block_size * block_size
    file_indices = genotypes.file_indices[block_start : block_start + block_size]

    def upload_block() -> Any:
        columns = to_column_layout(genotypes.matrix, file_indices, worker.cache.thread_count)
        return get_queue(worker).upload_to_new_buffer(columns)

    return worker.cache.get_or_build(block_start, upload_block), block_start, len(file_indices) + COLUMN_PADDING
