"""Converting the sums of a float32 kernel to log10 likelihoods, with float64 for the sums that underflowed."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.jit.cpu import kernel
from genokern.jit.loops import rolled
from genokern.jit.memory import get_pointer
from genokern.pairhmm.model import FAST_SCALE
from genokern.pairhmm.tasks import LikelihoodTask

# float32 flushes values below 1e-38. Above this sum, their total is far below the tolerance.
_MIN_LOG10_SUM = -28


def convert_sums(
    task: LikelihoodTask,
    sums: NDArray[np.float32],
    compute_in_float64: Callable[[NDArray[np.int64]], NDArray[np.float64]],
) -> NDArray[np.float64]:
    """Return the log10 likelihoods of `task` from its scaled `sums`, which are 0 for pairs that were not computed.

    `compute_in_float64` gets the pairs whose sum is unreliable, as [pair, PAIR_WORDS], and returns their likelihoods.
    """
    values = np.empty(len(sums)) if task.output is None else task.output
    with np.errstate(divide="ignore", invalid="ignore"):
        np.log10(sums, out=values, dtype=np.float64)
    if _remove_scale(task.regions, values):
        result_indices = np.flatnonzero(np.isnan(values))
        values[result_indices] = compute_in_float64(_locate_pairs(task.regions, result_indices))
    return values


def _locate_pairs(regions: PackedRegions, result_indices: NDArray[np.intp]) -> NDArray[np.int64]:
    """Return the pairs at `result_indices` of the results of `regions`, as [pair, PAIR_WORDS]."""
    shapes = regions.shapes
    result_stops = np.cumsum(shapes.prod(axis=1))
    region_indices = np.searchsorted(result_stops, result_indices, "right")
    # The quotients are negative, so they are relative to the end of the region's reads.
    reads, haplotypes = np.divmod(result_indices - result_stops[region_indices], shapes[region_indices, 1])
    reads += regions.region_reads[region_indices + 1]
    haplotypes += regions.region_haplotypes[region_indices]
    columns = [
        regions.read_offsets[reads],
        regions.read_offsets[reads + 1],
        regions.haplotype_offsets[haplotypes],
        regions.haplotype_offsets[haplotypes + 1],
    ]
    return np.stack(columns, axis=1)


@kernel
def _remove_scale(regions: PackedRegions, values: NDArray[np.float64]) -> int:
    """Convert `values`, one for each pair of `regions`, from log10 sums to log10 likelihoods in place.

    A sum that is too small or not finite becomes NaN. Returns the number of those.
    """
    first_result = 0
    unreliable_count = 0
    for region in rolled(len(regions.region_reads) - 1):
        read_count = regions.region_reads[region + 1] - regions.region_reads[region]
        haplotype_count = regions.region_haplotypes[region + 1] - regions.region_haplotypes[region]
        offsets = get_pointer(regions.haplotype_offsets, regions.region_haplotypes[region])
        for haplotype in rolled(haplotype_count):
            log10_scale = math.log10(FAST_SCALE * (offsets[haplotype + 1] - offsets[haplotype]))
            column = get_pointer(values, first_result + haplotype)
            for read in rolled(read_count):
                log10_sum = column[read * haplotype_count]
                is_reliable = _MIN_LOG10_SUM <= log10_sum < math.inf
                column[read * haplotype_count] = log10_sum - log10_scale if is_reliable else math.nan
                unreliable_count += not is_reliable
        first_result += read_count * haplotype_count
    return unreliable_count
