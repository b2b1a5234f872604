"""The triple scan through OpenCL."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.bits.columns import COLUMN_PADDING, to_column_layout
from genokern.epistasis.backends.opencl import SLOWDOWN_FACTOR, count_table_codes, get_code_counts, get_kernel
from genokern.epistasis.packing import CLASS_COUNT
from genokern.epistasis.protocols import ScanWorkload
from genokern.epistasis.triple_scan.backends.accelerator import AcceleratorTripleScan, TripleOutputs
from genokern.epistasis.triple_scan.tiles import TripleScanInputs, TripleTile, list_pair_axes
from genokern.runtime.backends.opencl import get_queue
from genokern.runtime.workers import Worker

_SOURCE = Path(__file__).with_name("screen_triples.cl")


class TripleScan(AcceleratorTripleScan):
    """Counts a tile's three arrays of pair tables, and then counts and scores one triple in each work-item."""

    def estimate_seconds(self, workload: ScanWorkload) -> float:
        return SLOWDOWN_FACTOR * super().estimate_seconds(workload)

    def execute_task(self, worker: Worker, inputs: TripleScanInputs, tile: TripleTile) -> NDArray[np.void]:
        genotypes, is_gain = inputs
        queue = get_queue(worker)

        def upload_variants() -> Any:
            columns = to_column_layout(genotypes.matrix, genotypes.file_indices, worker.cache.thread_count)
            return queue.upload_to_new_buffer(columns)

        variants = worker.cache.get_or_build("variants", upload_variants)
        code_counts = get_code_counts(worker, genotypes)
        stride = genotypes.variant_count + COLUMN_PADDING
        variant_arguments = (variants, stride, genotypes.first_case_word, genotypes.word_count)
        has_missing_calls = tile.thirds.stop > genotypes.complete_count
        cell_count = count_table_codes(has_missing_calls) ** 2
        pair_kernel = get_kernel(worker, _SOURCE, "fill_pair_tables", has_missing_calls)
        triple_kernel = get_kernel(worker, _SOURCE, "screen_triples", has_missing_calls)
        thirds = range(tile.min_third, tile.thirds.stop)

        pair_tables = []
        for name, rows, columns in list_pair_axes(tile.firsts, tile.seconds, thirds):
            tables = queue.get_scratch_buffer(name, (len(rows), CLASS_COUNT, cell_count, len(columns)), np.int32)
            grid = (math.ceil(len(columns) / pair_kernel.threads), len(rows))
            queue.launch(
                pair_kernel, grid, *variant_arguments, code_counts, rows.start, columns.start, len(columns), tables
            )
            pair_tables.append(tables)

        outputs = TripleOutputs(queue, np.int32)
        queue.launch(
            triple_kernel,
            (math.ceil(len(thirds) / triple_kernel.threads) * len(tile.firsts), len(tile.seconds)),
            *variant_arguments,
            *pair_tables,
            tile.firsts.start,
            tile.seconds.start,
            len(tile.seconds),
            thirds.start,
            len(thirds),
            int(is_gain),
            np.float32(tile.cutoff_bits),
            outputs.candidates,
            outputs.capacity,
            outputs.counter,
        )
        return outputs.download_candidates(worker)
