"""What the pair scans on CUDA and OpenCL share: tile sizes, the time estimate and the download of candidates."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from genokern.epistasis.backends.candidates import validate_candidate_count
from genokern.epistasis.packing import PackedGenotypes
from genokern.epistasis.pair_scan import tiles
from genokern.epistasis.pair_scan.tiles import PairTile, PairTileLimits, PairTileResult
from genokern.epistasis.protocols import ScanWorkload
from genokern.epistasis.statistics.likelihood_ratio_screen import (
    CANDIDATE_COUNTER,
    CANDIDATE_WORD_COUNT,
    COUNTER_COUNT,
    UNTESTABLE_COUNTER,
)
from genokern.runtime.device_queue import DeviceQueue
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

VARIANT_MULTIPLE = 64
"""A CUDA thread block covers up to this many rows and columns."""
_MAX_ROW_COUNT = 8192
_MAX_BLOCK_SIZE = 32768
_MAX_BLOCK_CALLS = 2**30
# With CUDA on an H100.
_SECONDS_PER_PAIR = 8e-12
_SECONDS_PER_PAIR_AND_SAMPLE = 2e-15
_MISSING_CALLS_FACTOR = 1.5


class AcceleratorPairScan(Implementation[PackedGenotypes, PairTile, PairTileResult]):
    """Its tiles take a few milliseconds, and their rows stay in the L2 cache while the columns are streamed."""

    def get_task_limits(self, workload: ScanWorkload) -> PairTileLimits:
        return PairTileLimits(
            VARIANT_MULTIPLE, VARIANT_MULTIPLE, _MAX_ROW_COUNT, compute_block_size(workload.genotypes)
        )

    def estimate_seconds(self, workload: ScanWorkload) -> float:
        genotypes = workload.genotypes
        seconds_per_pair = _SECONDS_PER_PAIR + _SECONDS_PER_PAIR_AND_SAMPLE * genotypes.padded_sample_count
        seconds_per_pair *= _MISSING_CALLS_FACTOR if genotypes.has_missing_calls else 1
        return workload.full_scan_count * genotypes.variant_count**2 / 2 * seconds_per_pair


def compute_block_size(genotypes: PackedGenotypes) -> int:
    """Return the number of variants of `genotypes` that are uploaded together."""
    multiple_count = max(_MAX_BLOCK_CALLS // genotypes.padded_sample_count // VARIANT_MULTIPLE, 1)
    return min(multiple_count * VARIANT_MULTIPLE, _MAX_BLOCK_SIZE)


class PairOutputs:
    """The device buffers on `queue` to which a kernel writes its candidates and its counters of `counter_type`."""

    def __init__(self, queue: DeviceQueue[Any, Any], counter_type: DTypeLike) -> None:
        self._queue = queue
        self._counter_type = counter_type
        self._candidate_shape = (tiles.MAX_CANDIDATES, CANDIDATE_WORD_COUNT)
        self._counters = queue.get_zeroed_buffer("counters", (COUNTER_COUNT,), counter_type)
        self._candidates = queue.get_scratch_buffer("candidates", self._candidate_shape, np.int32)

    @property
    def kernel_arguments(self) -> tuple[Any, int, Any]:
        """The last three arguments of a kernel: the candidates, their capacity and the counters."""
        return self._candidates, tiles.MAX_CANDIDATES, self._counters

    def download_result(self, worker: Worker, genotypes: PackedGenotypes, tile: PairTile) -> PairTileResult:
        """Return the result of the launched `tile` of `genotypes`, copied through the scratch buffers of `worker`."""
        counters = worker.get_scratch_buffer("counters", (COUNTER_COUNT,), self._counter_type)
        self._queue.download(self._counters, counters)
        candidate_count = validate_candidate_count(counters[CANDIDATE_COUNTER], tiles.MAX_CANDIDATES)
        candidates = worker.get_scratch_buffer("candidates", self._candidate_shape, np.int32)[:candidate_count]
        self._queue.download(self._candidates, candidates)
        return tiles.fit_tile_candidates(genotypes, tile, candidates, counters[UNTESTABLE_COUNTER])
