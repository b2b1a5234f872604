"""Dividing the memory limit between the tasks of all threads and the largest batch."""

from typing import NamedTuple

import numpy as np

from genokern.errors import format_option
from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.pairhmm.tasks import MIN_TASK_READS, PAIR_COST, LikelihoodTaskLimits
from genokern.runtime.placement import Placement
from genokern.runtime.runtime import Runtime

# Three queued results, the sum, and the indices of a pair that is computed again in float64.
_BYTES_PER_TASK_PAIR = 140
# The vector of boundary values that a CPU has for each base of a stream of haplotypes.
_BYTES_PER_STREAM_BASE = 160
_BYTES_PER_HAPLOTYPE_BASE = 4
_BYTES_PER_HAPLOTYPE = 50
_MIN_WORKER_BYTES = 2**25
_MIN_BLOCK_LIMIT_BYTES = 2**24
_QUEUED_BLOCKS_PER_WORKER = 6


class MemoryPlan(NamedTuple):
    """The limits that keep a job within the memory limit of `runtime`."""

    runtime: Runtime
    """The job's runtime, with no more threads than fit."""
    fixed_bytes: int
    """The memory of the process, and of tasks and blocks of ordinary size."""
    worker_bytes: int
    """The memory of one worker: half for its tasks, and half for its blocks."""
    worker_count: int

    @property
    def max_block_bytes(self) -> int:
        """The memory above which a block is computed while no other is queued."""
        return max(self.worker_bytes // 2 // _QUEUED_BLOCKS_PER_WORKER, _MIN_BLOCK_LIMIT_BYTES)

    @property
    def free_bytes(self) -> int:
        """The memory for an oversized block and for the results that the caller receives at once."""
        return self.runtime.memory_bytes - self.fixed_bytes

    def reduce_task_limits(self, limits: LikelihoodTaskLimits) -> LikelihoodTaskLimits:
        """Return `limits`, reduced until the pairs of a task fit a worker's memory."""
        max_cost = self.worker_bytes // 2 // _BYTES_PER_TASK_PAIR * PAIR_COST
        return limits._replace(min_cost=min(limits.min_cost, max_cost), max_cost=min(limits.max_cost, max_cost))

    def estimate_extra_bytes(self, regions: PackedRegions) -> int:
        """Return the bytes that the tasks of `regions` need beyond `worker_bytes`, for long or many haplotypes."""
        if not len(regions.haplotype_bases):
            return 0
        haplotype_count = int(np.diff(regions.region_haplotypes).max())
        base_count = int(np.diff(regions.haplotype_offsets[regions.region_haplotypes]).max())
        read_count = len(regions.read_offsets) - 1
        task_bytes = (
            _BYTES_PER_STREAM_BASE * int(np.diff(regions.haplotype_offsets).max())
            + _BYTES_PER_HAPLOTYPE_BASE * base_count
            + (_BYTES_PER_HAPLOTYPE + _BYTES_PER_TASK_PAIR * min(read_count, MIN_TASK_READS)) * haplotype_count
        )
        return max(task_bytes - self.worker_bytes // 2, 0) * min(self.worker_count, read_count * haplotype_count)

    def require_bytes(self, byte_count: int, purpose: str) -> None:
        """Raise an `InputError` that names `purpose` if `byte_count` exceeds `free_bytes`."""
        if byte_count > self.free_bytes:
            # A third of a higher limit would go to the workers.
            process_bytes = self.fixed_bytes - self.worker_bytes * self.worker_count
            required_bytes = max(process_bytes + byte_count * 3 // 2, self.runtime.memory_bytes + 1)
            threads_option = f"{format_option('threads')} {self.runtime.thread_count}"
            self.runtime.require_memory(required_bytes, f"with {threads_option}, {purpose}")


def plan_memory(runtime: Runtime, placement: Placement) -> MemoryPlan:
    """Return the plan for `runtime` on `placement`. The workers get a third of what the process does not need.

    Raises:
        InputError: The limit is too low for one worker.
    """
    process_bytes = placement.process_bytes
    runtime.require_memory(process_bytes + 3 * _MIN_WORKER_BYTES, f"PairHMM on {placement}")
    pipeline_bytes = (runtime.memory_bytes - process_bytes) // 3
    runtime = runtime.with_max_threads(pipeline_bytes // _MIN_WORKER_BYTES)
    worker_count = max(runtime.thread_count, placement.min_worker_count)
    return MemoryPlan(runtime, process_bytes + pipeline_bytes, pipeline_bytes // worker_count, worker_count)
