"""What the triple scans on CUDA and OpenCL share: tile sizes, the time estimate and the download of candidates."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from genokern.epistasis.backends.candidates import validate_candidate_count
from genokern.epistasis.protocols import ScanWorkload
from genokern.epistasis.statistics.information_screen import TRIPLE_CANDIDATE_DTYPE
from genokern.epistasis.triple_scan import tiles
from genokern.epistasis.triple_scan.tiles import TripleScanInputs, TripleTile, TripleTileLimits
from genokern.runtime.device_queue import DeviceQueue
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

VARIANT_MULTIPLE = 64
"""The CUDA kernels extend a tile's seconds and thirds to multiples of this."""
_MAX_FIRSTS_PER_TILE = 128
_THIRDS_PER_TILE = 1024
_SECONDS_TO_FIRSTS_RATIO = 8
_MAX_MASKED_BYTES = 2**28
# With CUDA on an H100.
_SECONDS_PER_TRIPLE = 2.5e-11
_SECONDS_PER_TRIPLE_AND_SAMPLE = 4e-15
_MISSING_CALLS_FACTOR = 4


class AcceleratorTripleScan(Implementation[TripleScanInputs, TripleTile, NDArray[np.void]]):
    """Its tiles are as large as the CUDA buffer of masked second variants allows."""

    def get_task_limits(self, workload: ScanWorkload) -> TripleTileLimits:
        # A pair of a first and a second variant takes two masked copies of two bits for each sample.
        max_pair_count = _MAX_MASKED_BYTES // (workload.genotypes.padded_sample_count // 2)
        multiple_count = max(math.isqrt(_SECONDS_TO_FIRSTS_RATIO * max_pair_count) // VARIANT_MULTIPLE, 1)
        second_count = min(multiple_count * VARIANT_MULTIPLE, _THIRDS_PER_TILE)
        first_count = min(max(max_pair_count // second_count, 1), _MAX_FIRSTS_PER_TILE)
        return TripleTileLimits(first_count, second_count, _THIRDS_PER_TILE)

    def estimate_seconds(self, workload: ScanWorkload) -> float:
        genotypes = workload.genotypes
        seconds_per_triple = _SECONDS_PER_TRIPLE + _SECONDS_PER_TRIPLE_AND_SAMPLE * genotypes.padded_sample_count
        seconds_per_triple *= _MISSING_CALLS_FACTOR if genotypes.has_missing_calls else 1
        return workload.full_scan_count * math.comb(genotypes.variant_count, 3) * seconds_per_triple


class TripleOutputs:
    """The device buffers on `queue` to which a kernel writes its candidates and their count, of `counter_type`."""

    def __init__(self, queue: DeviceQueue[Any, Any], counter_type: DTypeLike) -> None:
        self._queue = queue
        self._counter_type = counter_type
        self.capacity = tiles.MAX_CANDIDATES
        self.counter = queue.get_zeroed_buffer("counters", (1,), counter_type)
        self.candidates = queue.get_scratch_buffer("candidates", (self.capacity,), TRIPLE_CANDIDATE_DTYPE)

    def download_candidates(self, worker: Worker) -> NDArray[np.void]:
        """Return the candidates of the launched kernel, copied through the scratch buffers of `worker`."""
        counter = worker.get_scratch_buffer("counters", (1,), self._counter_type)
        self._queue.download(self.counter, counter)
        candidate_count = validate_candidate_count(counter[0], self.capacity)
        candidates = worker.get_scratch_buffer("candidates", (self.capacity,), TRIPLE_CANDIDATE_DTYPE)[:candidate_count]
        self._queue.download(self.candidates, candidates)
        return candidates.copy()
