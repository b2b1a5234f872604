"""The likelihood operation: its stage, its workload, and its use inside another engine's task."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.pairhmm.model import MAX_FAST_READ_LENGTH
from genokern.pairhmm.tasks import LikelihoodTask, generate_tasks
from genokern.pairhmm.validation import validate_regions
from genokern.runtime.operation import Operation
from genokern.runtime.stage import Progress, ResourceRequest, Stage
from genokern.runtime.workers import Worker

type LikelihoodStage = Stage[None, LikelihoodTask, NDArray[np.float64]]

LIKELIHOODS: Operation[None, LikelihoodTask, NDArray[np.float64]] = Operation.from_package(
    "pairhmm.likelihoods", "genokern.pairhmm.backends", "LikelihoodImplementation"
)
"""A task's result is its log10 likelihoods, read-major. The workload is a number from `estimate_workload`."""

# A cell takes this many times longer if its read needs float64, or if its region's reads leave most lanes empty.
_SLOW_CELL_FACTOR = 3.5
_MIN_FAST_READS_PER_REGION = 4
_INLINE_RESOURCES = ResourceRequest(run_inline=True)
_THREADED_RESOURCES = ResourceRequest()


def estimate_workload(regions: PackedRegions, cell_count: int) -> float:
    """Return the number of full-speed cells that take a CPU as long as the `cell_count` cells of `regions`."""
    read_count = len(regions.read_offsets) - 1
    region_count = len(regions.region_reads) - 1
    has_long_reads = len(regions.bases) > MAX_FAST_READ_LENGTH * read_count
    has_few_reads = read_count < _MIN_FAST_READS_PER_REGION * region_count
    return cell_count * _SLOW_CELL_FACTOR if has_long_reads or has_few_reads else cell_count


def create_stage(tasks: Iterable[LikelihoodTask], cell_count: int | None, run_inline: bool = False) -> LikelihoodStage:
    """Return the stage of `tasks`, which have about `cell_count` cells. `run_inline` is as in `ResourceRequest`."""
    return Stage(
        LIKELIHOODS,
        None,
        tasks,
        Progress("Likelihoods", "cells", cell_count),
        split_task=LikelihoodTask.split,
        to_pure_task=LikelihoodTask.without_output,
        resources=_INLINE_RESOURCES if run_inline else _THREADED_RESOURCES,
    )


def compute_on_worker(worker: Worker, regions: PackedRegions) -> NDArray[np.float64]:
    """Return the log10 likelihoods of `regions`, read-major, computed on the `worker` of another engine's task."""
    regions = validate_regions(regions)
    cell_count, pair_count = regions.count_cells_and_pairs()
    implementation = LIKELIHOODS.get_worker_implementation(worker)
    values = np.empty(pair_count)
    for task in generate_tasks(regions, cell_count, values, implementation.get_task_limits(None), 1):
        implementation.execute_task(worker, None, task)
    return values
