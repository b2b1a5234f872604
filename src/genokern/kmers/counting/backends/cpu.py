"""The counting operations on a CPU."""

import numpy as np
from numpy.typing import NDArray

from genokern.kmers.counting.backends import cpu_counting, cpu_dense, cpu_encoding
from genokern.kmers.counting.chunks import Chunk
from genokern.kmers.counting.dense import MAX_PER_WORKER_KMER_LENGTH, PerWorkerCounts
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.tasks import (
    BlockResult,
    CountingInputs,
    CountingResult,
    CountingTask,
    CountingWorkload,
    EncodingTask,
)
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

_MAX_BLOCK_BYTES = 4 * 2**20
_TASK_RECORDS = 2**17
_TEXT_BYTES_PER_CORE_SECOND = 3.2e8
_DENSE_SPEEDUP = 7


class SuperkmerEncoder(Implementation[CountingSettings, EncodingTask, BlockResult[Chunk]]):
    """Converts reads to super-k-mers. Its time estimate is for the whole count."""

    def get_task_limits(self, workload: None) -> int:
        return _MAX_BLOCK_BYTES

    def estimate_seconds(self, workload: CountingWorkload) -> float:
        speedup = _DENSE_SPEEDUP if workload.k < MAX_PER_WORKER_KMER_LENGTH else 1
        return workload.text_bytes / (_TEXT_BYTES_PER_CORE_SECOND * speedup)

    def execute_task(self, worker: Worker, inputs: CountingSettings, task: EncodingTask) -> BlockResult[Chunk]:
        return cpu_encoding.encode_block(worker, inputs, task)


class PartitionCounter(Implementation[CountingInputs, CountingTask, CountingResult]):
    """Counts super-k-mers in hash tables that fit a core's cache."""

    def get_task_limits(self, workload: None) -> int:
        return _TASK_RECORDS

    def execute_task(self, worker: Worker, inputs: CountingInputs, task: CountingTask) -> CountingResult:
        return cpu_counting.count_key_range(worker, inputs, task)


class DenseCounter(Implementation[CountingSettings, EncodingTask, BlockResult[NDArray[np.uint32]]]):
    """Counts the short k-mers of a block in a new array."""

    def execute_task(
        self, worker: Worker, inputs: CountingSettings, task: EncodingTask
    ) -> BlockResult[NDArray[np.uint32]]:
        counts = np.zeros(4**inputs.k, np.uint32)
        parse_result, kmer_count = cpu_dense.add_block_counts(worker, inputs, task.block, counts)
        return BlockResult(counts, parse_result, task.sample_index, kmer_count)


class DenseAccumulator(Implementation[PerWorkerCounts, EncodingTask, BlockResult[None]]):
    """Adds the short k-mers of a block to the worker's array."""

    def execute_task(self, worker: Worker, inputs: PerWorkerCounts, task: EncodingTask) -> BlockResult[None]:
        counts = inputs.reserve_array(worker, task.block.padded_length)
        parse_result, kmer_count = cpu_dense.add_block_counts(worker, inputs.settings, task.block, counts)
        inputs.record_added_kmers(worker, kmer_count)
        return BlockResult(None, parse_result, task.sample_index, kmer_count)
