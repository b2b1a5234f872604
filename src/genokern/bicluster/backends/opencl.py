"""Maximum edge weights on an OpenCL device."""

from pathlib import Path
from typing import Any

import numpy as np

from genokern.bicluster.backends.base import MaxWeightsBase
from genokern.bicluster.tasks import GenePairTile, GraphInputs, MaxWeights
from genokern.bits.columns import COLUMN_PADDING, OPENCL_SOURCE, to_column_layout
from genokern.runtime.backends.opencl import OpenClKernel, get_queue
from genokern.runtime.workers import Worker

_SOURCES = (OPENCL_SOURCE, Path(__file__).with_name("max_weights.cl"))
# The pairs of one work-item.
_ITEM_ROWS = 8
_ITEM_COLUMNS = 4
_WORK_GROUP_SIZE = COLUMN_PADDING // _ITEM_COLUMNS


class MaxWeightsImplementation(MaxWeightsBase):
    """Computes a tile of pairs with one kernel launch."""

    def execute_task(self, worker: Worker, inputs: GraphInputs, task: GenePairTile) -> MaxWeights:
        queue = get_queue(worker)
        row_bits, row_stride = _get_gene_bits(worker, inputs, task.rows)
        column_bits, column_stride = _get_gene_bits(worker, inputs, task.columns)
        macros = (("PLANE_COUNT", inputs.plane_count), ("ITEM_ROWS", _ITEM_ROWS), ("ITEM_COLUMNS", _ITEM_COLUMNS))
        kernel = queue.device.fit_kernel(OpenClKernel(_SOURCES, "compute_max_weights", _WORK_GROUP_SIZE, macros))
        device_weights = queue.get_zeroed_buffer("weights", (len(task.rows) + _ITEM_ROWS,), np.int32)
        grid = (-(-len(task.rows) // _ITEM_ROWS), -(-len(task.columns) // (_ITEM_COLUMNS * kernel.threads)))
        queue.launch(
            kernel,
            grid,
            row_bits,
            row_stride,
            column_bits,
            column_stride,
            inputs.symbol_bits.shape[2] // inputs.plane_count,
            task.columns.start - task.rows.start,
            inputs.min_weight,
            device_weights,
        )
        host_weights = worker.get_scratch_buffer("weights", (len(task.rows),), np.int32)
        queue.download(device_weights, host_weights)
        return MaxWeights(task.rows, host_weights.copy())


def _get_gene_bits(worker: Worker, inputs: GraphInputs, genes: range) -> tuple[Any, int]:
    """Return the buffer of `genes` as `[plane, word, gene]` on the device of `worker`, and its padded gene count."""
    padding_count = -len(genes) % _ITEM_ROWS

    def upload_genes() -> Any:
        # The last gene of the matrix has no bits.
        padding_genes = np.full(padding_count, len(inputs.symbol_bits) - 1)
        gene_indices = np.append(np.arange(genes.start, genes.stop), padding_genes)
        gene_bits = to_column_layout(inputs.symbol_bits, gene_indices, worker.cache.thread_count)
        return get_queue(worker).upload_to_new_buffer(gene_bits)

    return worker.cache.get_or_build(genes, upload_genes), len(genes) + padding_count + COLUMN_PADDING
