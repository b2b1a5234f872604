"""Likelihoods through OpenCL. The host prepares each row's terms, and computes the pairs that need float64."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.jit.cpu import kernel
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import allocate_stack, get_pointer
from genokern.jit.vector import splat, store
from genokern.pairhmm import model
from genokern.pairhmm.backends.cpu import compute_in_float64
from genokern.pairhmm.model import FAST_SCALE, MAX_FAST_READ_LENGTH, SPAN_ORIGIN, SPAN_START, SPAN_STOP, SPAN_WORDS
from genokern.pairhmm.postprocessing import convert_sums
from genokern.pairhmm.tasks import LikelihoodTask, LikelihoodTaskLimits
from genokern.runtime.backends.opencl import OpenClKernel, get_queue
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

_TASK_LIMITS = LikelihoodTaskLimits(min_cost=2_000_000_000, max_cost=2_000_000_000, block_scale=8)
_STRIP_ROWS = 16
_WORK_GROUP_SIZE = 64
_MAX_BOUNDARY_BYTES = 2**27
_SPAN_BUFFER_WORDS = SPAN_WORDS * _STRIP_ROWS
# The terms of a row, in the order in which `_prepare_launch` stores them. The first four are `RowWeights`.
_TERM_NAMES = (
    "INSERTION_TO_TOTAL",
    "DELETION_TO_TOTAL",
    "INSERTION_EXTEND",
    "DELETION_EXTEND",
    "MATCH_EMISSION",
    "MISMATCH_EMISSION",
    "READ_CHARACTER",
    "INITIAL_DELETION",
)
_TERM_COUNT = len(_TERM_NAMES)

# A pair is an int4.
_PAIR_FIRST_STRIP = 0
_PAIR_STRIP_COUNT = 1
_PAIR_HAPLOTYPE_START = 2
_PAIR_HAPLOTYPE_LENGTH = 3
_PAIR_WORDS = 4

_SUM_KERNEL = OpenClKernel(
    (Path(__file__).with_name("pair_sums.cl"),),
    "compute_sums",
    _WORK_GROUP_SIZE,
    (
        ("STRIP_ROWS", _STRIP_ROWS),
        ("TERM_COUNT", _TERM_COUNT),
        ("ANY_BASE", model.ANY_BASE),
        *((name, index) for index, name in enumerate(_TERM_NAMES)),
        ("FIRST_STRIP", f"s{_PAIR_FIRST_STRIP}"),
        ("STRIP_COUNT", f"s{_PAIR_STRIP_COUNT}"),
        ("HAPLOTYPE_START", f"s{_PAIR_HAPLOTYPE_START}"),
        ("HAPLOTYPE_LENGTH", f"s{_PAIR_HAPLOTYPE_LENGTH}"),
    ),
)


class LikelihoodImplementation(Implementation[None, LikelihoodTask, NDArray[np.float64]]):
    """Computes one pair at a time on each work-item."""

    def get_task_limits(self, workload: float) -> LikelihoodTaskLimits:
        return _TASK_LIMITS

    def execute_task(self, worker: Worker, inputs: None, task: LikelihoodTask) -> NDArray[np.float64]:
        _, pair_count = task.regions.count_cells_and_pairs()
        sums = worker.get_scratch_buffer("pairhmm sums", (pair_count,), np.float32)
        if pair_count:
            _compute_sums(worker, task.regions, sums)
        return convert_sums(task, sums, functools.partial(compute_in_float64, worker, task.regions))


def _compute_sums(worker: Worker, regions: PackedRegions, sums: NDArray[np.float32]) -> None:
    """Write the scaled sum of each pair of `regions` to `sums`, on the device of `worker`."""
    queue = get_queue(worker)
    pair_count = len(sums)
    max_strip_count = len(regions.bases) // _STRIP_ROWS + len(regions.read_offsets)
    strips = worker.get_scratch_buffer("pairhmm strips", (max_strip_count, _TERM_COUNT, _STRIP_ROWS), np.float32)
    pairs = worker.get_scratch_buffer("pairhmm pairs", (pair_count, _PAIR_WORDS), np.int32)
    strip_count = _prepare_launch(regions, strips, pairs)

    sum_kernel = queue.device.fit_kernel(_SUM_KERNEL)
    max_haplotype_length = int(np.diff(regions.haplotype_offsets).max())
    max_group_count = _MAX_BOUNDARY_BYTES // (8 * max_haplotype_length * sum_kernel.threads)
    group_count = max(min(-(-pair_count // sum_kernel.threads), max_group_count), 1)
    boundary_shape = (max_haplotype_length, group_count, sum_kernel.threads, 2)
    device_sums = queue.get_scratch_buffer("pairhmm sums", (pair_count,), np.float32)
    queue.launch(
        sum_kernel,
        (group_count, 1),
        queue.upload_to_scratch("pairhmm strips", strips[:strip_count]),
        queue.upload_to_scratch("pairhmm haplotypes", regions.haplotype_bases),
        queue.upload_to_scratch("pairhmm pairs", pairs),
        pair_count,
        queue.get_scratch_buffer("pairhmm boundaries", boundary_shape, np.float32),
        device_sums,
    )
    queue.download(device_sums, sums)


@kernel
def _prepare_launch(regions: PackedRegions, strips: NDArray[np.float32], pairs: NDArray[np.int32]) -> int:
    """Fill `strips`, which is [strip, term, row], and `pairs`, which is [pair, _PAIR_WORDS]. Return the strip count.

    A read ends with its last strip, and follows at least one padding row. A read that needs float64 has no strips.
    """
    tracks = model.get_track_pointers(regions)
    probabilities = get_pointer(model.FAST_PROBABILITIES, 0)
    spans = allocate_stack(np.int64, _SPAN_BUFFER_WORDS)
    lanes = splat(np.float32(0), _STRIP_ROWS)
    first_strip = 0
    pair_index = 0
    for region in rolled(len(regions.region_reads) - 1):
        for read in range(regions.region_reads[region], regions.region_reads[region + 1]):
            start = regions.read_offsets[read]
            stop = regions.read_offsets[read + 1]
            strip_count = (stop - start) // _STRIP_ROWS + 1 if stop - start <= MAX_FAST_READ_LENGTH else 0
            for row in rolled(_STRIP_ROWS):
                spans[SPAN_WORDS * row + SPAN_START] = start
                spans[SPAN_WORDS * row + SPAN_STOP] = stop
                spans[SPAN_WORDS * row + SPAN_ORIGIN] = stop - strip_count * _STRIP_ROWS + row
            for strip in rolled(strip_count):
                read_rows = model.gather_row(tracks, probabilities, spans, strip * _STRIP_ROWS, lanes)
                next_rows = model.gather_row(tracks, probabilities, spans, strip * _STRIP_ROWS + 1, lanes)
                terms = (
                    *model.compute_weights(read_rows, next_rows),
                    *model.compute_emissions(read_rows),
                    read_rows[model.ROW_CHARACTER],
                    model.get_initial_deletion(read_rows, FAST_SCALE),
                )
                for term in unrolled(_TERM_COUNT):
                    store(strips, ((first_strip + strip) * _TERM_COUNT + term) * _STRIP_ROWS, terms[term])
            for haplotype in range(regions.region_haplotypes[region], regions.region_haplotypes[region + 1]):
                pair = get_pointer(pairs, _PAIR_WORDS * pair_index)
                haplotype_start = regions.haplotype_offsets[haplotype]
                pair[_PAIR_FIRST_STRIP] = first_strip
                pair[_PAIR_STRIP_COUNT] = strip_count
                pair[_PAIR_HAPLOTYPE_START] = haplotype_start
                pair[_PAIR_HAPLOTYPE_LENGTH] = regions.haplotype_offsets[haplotype + 1] - haplotype_start
                pair_index += 1
            first_strip += strip_count
    return first_strip
