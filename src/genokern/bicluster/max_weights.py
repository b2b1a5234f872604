"""The only pass over all pairs of genes, and the only stage of this engine that uses a device."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.backends.base import MaxWeightsBase
from genokern.bicluster.graph import GeneGraph
from genokern.bicluster.tasks import GenePairTile, GraphInputs, generate_tiles
from genokern.runtime.limits import PROCESS_BYTES
from genokern.runtime.memory_budget import MemoryBudget
from genokern.runtime.operation import Operation
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress, ResourceRequest, Stage

MAX_WEIGHTS = Operation.from_package("bicluster.max_weights", "genokern.bicluster.backends", "MaxWeightsImplementation")
_MAX_INLINE_SECONDS = 0.002


def compute_max_weights(graph: GeneGraph, runtime: Runtime, budget: MemoryBudget) -> tuple[NDArray[np.int32], str]:
    """Return each gene's maximum edge weight to a later gene in `graph`, and the names of the devices used.

    The host memory of the device's driver and staging copy is reserved in `budget`.
    """
    inputs = GraphInputs(graph.symbol_bits, graph.min_weight, graph.planes.shape[1])
    max_process_bytes = PROCESS_BYTES + budget.free_bytes - graph.planes.nbytes
    placement = runtime.select_placement(MAX_WEIGHTS, inputs, max_process_bytes)
    implementation = cast(MaxWeightsBase, placement.get_implementation(MAX_WEIGHTS))
    staging_bytes = placement.count_local_bytes(implementation.count_staging_bytes(inputs))
    budget.reserve("device", placement.driver_bytes + staging_bytes)
    device_cache = runtime.create_device_cache(placement)
    implementation.reuse_host_tiles(device_cache, graph.tiles)

    limits = implementation.get_task_limits(inputs)
    pair_count = sum(tile.size for tile in generate_tiles(graph.gene_count, limits))
    stage = Stage(
        MAX_WEIGHTS,
        inputs,
        generate_tiles(graph.gene_count, limits),
        Progress("Weighing pairs", "pairs", pair_count),
        split_task=GenePairTile.split,
        resources=ResourceRequest(
            device_cache=device_cache, run_inline=inputs.estimate_core_seconds() < _MAX_INLINE_SECONDS
        ),
    )
    max_weights = np.zeros(graph.gene_count, np.int32)
    for rows, tile_weights in runtime.run(stage, placement):
        row_weights = max_weights[rows.start : rows.stop]
        np.maximum(row_weights, tile_weights, out=row_weights)
    return max_weights, str(placement)
