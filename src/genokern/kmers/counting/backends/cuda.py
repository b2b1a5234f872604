"""The counting operations on an NVIDIA GPU. Super-k-mers stay in its memory between the stages while they fit."""

import numpy as np
from numpy.typing import NDArray

from genokern.kmers.counting.backends import cuda_counting, cuda_dense, cuda_encoding
from genokern.kmers.counting.chunks import Chunk
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.tasks import BlockResult, CountingInputs, CountingResult, CountingTask, EncodingTask
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

_MAX_BLOCK_BYTES = 32 * 2**20
_TASK_RECORDS = 2**22


class SuperkmerEncoder(Implementation[CountingSettings, EncodingTask, BlockResult[Chunk]]):
    """Parses reads and converts them to super-k-mers."""

    def get_task_limits(self, workload: None) -> int:
        return _MAX_BLOCK_BYTES

    def execute_task(self, worker: Worker, inputs: CountingSettings, task: EncodingTask) -> BlockResult[Chunk]:
        return cuda_encoding.encode_block(worker, inputs, task)


class PartitionCounter(Implementation[CountingInputs, CountingTask, CountingResult]):
    """Counts super-k-mers in one hash table for each task."""

    def get_task_limits(self, workload: None) -> int:
        return _TASK_RECORDS

    def execute_task(self, worker: Worker, inputs: CountingInputs, task: CountingTask) -> CountingResult:
        return cuda_counting.count_key_range(worker, inputs, task)


class DenseCounter(Implementation[CountingSettings, EncodingTask, BlockResult[NDArray[np.uint32]]]):
    """Counts the short k-mers of a block with atomic increments."""

    def execute_task(
        self, worker: Worker, inputs: CountingSettings, task: EncodingTask
    ) -> BlockResult[NDArray[np.uint32]]:
        return cuda_dense.count_block(worker, inputs, task)
