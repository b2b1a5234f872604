"""Likelihoods on a CPU."""

import functools

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.jit.cpu import VECTOR_BITS
from genokern.pairhmm.backends import cpu_kernels
from genokern.pairhmm.haplotype_schedule import create_schedule
from genokern.pairhmm.postprocessing import convert_sums
from genokern.pairhmm.systolic import count_boundary_values
from genokern.pairhmm.tasks import LikelihoodTask, LikelihoodTaskLimits
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

_TASK_LIMITS = LikelihoodTaskLimits(min_cost=30_000_000, max_cost=300_000_000)
_CELLS_PER_SECOND = 8e9 * VECTOR_BITS / 256
# The float32 and float64 kernels run one after the other, and share this buffer to stay within the memory plan.
_BOUNDARY_BUFFER = "pairhmm boundaries"


class LikelihoodImplementation(Implementation[None, LikelihoodTask, NDArray[np.float64]]):
    """Computes one read in each lane of a vector, against the region's streams of haplotypes."""

    def get_task_limits(self, workload: float) -> LikelihoodTaskLimits:
        return _TASK_LIMITS

    def estimate_seconds(self, workload: float) -> float:
        return workload / _CELLS_PER_SECOND

    def execute_task(self, worker: Worker, inputs: None, task: LikelihoodTask) -> NDArray[np.float64]:
        regions = task.regions
        schedule = create_schedule(worker, regions)
        sums = np.zeros(schedule.pair_count, np.float32)
        if len(schedule.streams):
            boundary_shape = (schedule.max_stream_passes, cpu_kernels.BOUNDARY_WORDS)
            boundaries = worker.get_scratch_buffer(_BOUNDARY_BUFFER, boundary_shape, np.float32)
            cpu_kernels.compute_sums(regions, schedule.streams, schedule.passes, schedule.read_order, boundaries, sums)
        return convert_sums(task, sums, functools.partial(compute_in_float64, worker, regions))


def compute_in_float64(worker: Worker, regions: PackedRegions, pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the log10 likelihood of each of `pairs`, which is [pair, PAIR_WORDS] and refers to `regions`."""
    values = np.empty(len(pairs))
    boundary = worker.get_scratch_buffer(_BOUNDARY_BUFFER, (count_boundary_values(pairs),), np.float64)
    cpu_kernels.compute_float64_values(regions, pairs, boundary, values)
    return values
