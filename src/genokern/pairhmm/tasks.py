"""Dividing regions into tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import Pointer, get_pointer
from genokern.pairhmm.model import MAX_FAST_READ_LENGTH

# The cost of a task is in cells. A read base and a result add this much, which also bounds the task's memory.
_BASE_COST = 200
PAIR_COST = 1000
MIN_TASK_READS = 16
_TASKS_PER_THREAD = 4
_SPLIT_TASK_COUNT = 4
_TASK_BATCH_SIZE = 64

# The cursor is where the next task starts.
_CURSOR_REGION = 0
_CURSOR_READ = 1
_CURSOR_HAPLOTYPE = 2
_CURSOR_WORDS = 3

# A task's bounds are the arguments of `_slice_regions`, then its cell count and pair count.
_BOUNDS_FIRST_REGION = 0
_BOUNDS_LAST_REGION = 1
_BOUNDS_READ_START = 2
_BOUNDS_READ_STOP = 3
_BOUNDS_HAPLOTYPE_START = 4
_BOUNDS_HAPLOTYPE_STOP = 5
_BOUNDS_CELL_COUNT = 6
_BOUNDS_PAIR_COUNT = 7
_BOUNDS_WORDS = 8


class LikelihoodTaskLimits(NamedTuple):
    """The task sizes that suit a backend. A cost is in cells."""

    min_cost: int
    max_cost: int
    max_counted_read_length: int = 2**40
    """Longer reads cost as much as this length, for a device that needs many pairs at once, whatever their size."""
    block_scale: int = 1
    """The size of a file's blocks as a multiple of `BLOCK_BYTES`, which fits a CPU's cache."""

    @property
    def max_pairs(self) -> int:
        """The number of pairs that fill a task, however few cells they have."""
        return self.max_cost // PAIR_COST + 1


@dataclass
class LikelihoodTask:
    """Consecutive regions, or a part of one region, whose results are contiguous."""

    regions: PackedRegions
    size: int
    """The number of cells."""
    output: NDArray[np.float64] | None
    """The array to which the results are written, which avoids a copy. With None, the task allocates one."""

    def without_output(self) -> "LikelihoodTask":
        """Return the same task without `output`, so that it has no side effects."""
        return LikelihoodTask(self.regions, self.size, None)

    def split(self) -> list["LikelihoodTask"]:
        """Return smaller tasks with the same pairs, for a device that ran out of memory."""
        cost = self.size // _SPLIT_TASK_COUNT
        return list(generate_tasks(self.regions, self.size, self.output, LikelihoodTaskLimits(cost, cost), 1))


def generate_tasks(
    regions: PackedRegions,
    cell_count: int,
    output: NDArray[np.float64] | None,
    limits: LikelihoodTaskLimits,
    thread_count: int,
) -> Iterator[LikelihoodTask]:
    """Yield the tasks of `regions`, which have `cell_count` cells, in result order and enough for `thread_count`.

    Each task gets its slice of `output`. A task without pairs is yielded only if it is the only task.
    """
    if cell_count <= limits.min_cost and (
        cell_count <= limits.max_pairs or regions.count_cells_and_pairs()[1] <= limits.max_pairs
    ):
        yield LikelihoodTask(regions, cell_count, output)
        return
    task_cost = min(max(cell_count // (_TASKS_PER_THREAD * thread_count), limits.min_cost), limits.max_cost)
    cursor = np.zeros(_CURSOR_WORDS, np.int64)
    bounds = np.empty((_TASK_BATCH_SIZE, _BOUNDS_WORDS), np.int64)
    output_offset = 0
    while task_count := _find_task_bounds(regions, cursor, task_cost, limits.max_counted_read_length, bounds):
        for *slice_bounds, task_cell_count, pair_count in bounds[:task_count].tolist():
            if pair_count:
                task_output = None if output is None else output[output_offset : output_offset + pair_count]
                yield LikelihoodTask(_slice_regions(regions, *slice_bounds), task_cell_count, task_output)
            output_offset += pair_count


def _slice_regions(
    regions: PackedRegions,
    first_region: int,
    last_region: int,
    read_start: int,
    read_stop: int,
    haplotype_start: int,
    haplotype_stop: int,
) -> PackedRegions:
    """Return `first_region` to `last_region` inclusive, reduced to a range of reads and a range of haplotypes."""
    read_offsets = regions.read_offsets[read_start : read_stop + 1]
    haplotype_offsets = regions.haplotype_offsets[haplotype_start : haplotype_stop + 1]
    bases, qualities, *gap_tracks = (track[read_offsets[0] : read_offsets[-1]] for track in regions.tracks)
    region_reads = regions.region_reads[first_region : last_region + 2] - read_start
    region_reads[0] = 0
    region_reads[-1] = read_stop - read_start
    region_haplotypes = regions.region_haplotypes[first_region : last_region + 2] - haplotype_start
    region_haplotypes[0] = 0
    region_haplotypes[-1] = haplotype_stop - haplotype_start
    return PackedRegions(
        bases,
        qualities,
        read_offsets - read_offsets[0],
        regions.haplotype_bases[haplotype_offsets[0] : haplotype_offsets[-1]],
        haplotype_offsets - haplotype_offsets[0],
        region_reads,
        region_haplotypes,
        *gap_tracks,
    )


@inline
def _measure_tile(
    regions: PackedRegions, read: int, read_count: int, start: int, stop: int, max_counted_length: int
) -> tuple[int, int, int]:
    """Return the cost, cells and pairs of `read_count` reads from `read` against the haplotypes `start` to `stop`."""
    row_count = regions.read_offsets[read + read_count] - regions.read_offsets[read]
    column_count = regions.haplotype_offsets[stop] - regions.haplotype_offsets[start]
    pair_count = read_count * (stop - start)
    counted_cells = min(row_count, read_count * max_counted_length) * column_count
    return counted_cells + _BASE_COST * row_count + PAIR_COST * pair_count, row_count * column_count, pair_count


@inline
def _is_fast_read(regions: PackedRegions, read: int) -> bool:
    return regions.read_offsets[read + 1] - regions.read_offsets[read] <= MAX_FAST_READ_LENGTH


@inline
def _select_tile(
    regions: PackedRegions, cursor: Pointer, remaining_cost: int, task_cost: int, max_counted_length: int
) -> tuple[int, int]:
    """Return the read count and the haplotype stop of the tile at `cursor`, for a task with `remaining_cost`."""
    region = cursor[_CURSOR_REGION]
    read = cursor[_CURSOR_READ]
    start = cursor[_CURSOR_HAPLOTYPE]
    remaining_reads = regions.region_reads[region + 1] - read
    region_stop = regions.region_haplotypes[region + 1]
    if start == regions.region_haplotypes[region]:
        if _measure_tile(regions, read, remaining_reads, start, region_stop, max_counted_length)[0] <= remaining_cost:
            return remaining_reads, region_stop
        if _is_fast_read(regions, read):
            # Short reads are taken in complete vectors.
            read_count = 1
            while read_count < min(remaining_reads, MIN_TASK_READS) and _is_fast_read(regions, read + read_count):
                read_count += 1
            return read_count, region_stop
        if _measure_tile(regions, read, 1, start, region_stop, max_counted_length)[0] <= task_cost:
            return 1, region_stop
    # One long read exceeds a task, so its haplotypes are divided.
    stop = min(start + 1, region_stop)
    while stop < region_stop and _measure_tile(regions, read, 1, start, stop, max_counted_length)[0] < remaining_cost:
        stop += 1
    return 1, stop


@kernel
def _find_task_bounds(
    regions: PackedRegions,
    cursor: NDArray[np.int64],
    task_cost: int,
    max_counted_length: int,
    bounds: NDArray[np.int64],
) -> int:
    """Fill `bounds`, which is [task, _BOUNDS_WORDS], from `cursor` on. Advance `cursor`, and return the task count."""
    task_count = 0
    remaining_cost = task_cost
    is_task_open = False
    while task_count < len(bounds) and cursor[_CURSOR_READ] < len(regions.read_offsets) - 1:
        while regions.region_reads[cursor[_CURSOR_REGION] + 1] <= cursor[_CURSOR_READ]:
            cursor[_CURSOR_REGION] += 1
            cursor[_CURSOR_HAPLOTYPE] = regions.region_haplotypes[cursor[_CURSOR_REGION]]
        region = cursor[_CURSOR_REGION]
        read = cursor[_CURSOR_READ]
        start = cursor[_CURSOR_HAPLOTYPE]
        region_start = regions.region_haplotypes[region]
        region_stop = regions.region_haplotypes[region + 1]
        read_count, stop = _select_tile(regions, get_pointer(cursor, 0), remaining_cost, task_cost, max_counted_length)
        # A subset of a read's haplotypes is a separate task, since all reads of a region have the same haplotypes.
        is_partial = stop - start < region_stop - region_start
        if not (is_partial and is_task_open):
            cost, cell_count, pair_count = _measure_tile(regions, read, read_count, start, stop, max_counted_length)
            task_bounds = get_pointer(bounds, _BOUNDS_WORDS * task_count)
            if not is_task_open:
                task_bounds[_BOUNDS_FIRST_REGION] = region
                task_bounds[_BOUNDS_READ_START] = read
                task_bounds[_BOUNDS_HAPLOTYPE_START] = start
                task_bounds[_BOUNDS_CELL_COUNT] = 0
                task_bounds[_BOUNDS_PAIR_COUNT] = 0
            task_bounds[_BOUNDS_LAST_REGION] = region
            task_bounds[_BOUNDS_READ_STOP] = read + read_count
            task_bounds[_BOUNDS_HAPLOTYPE_STOP] = stop
            task_bounds[_BOUNDS_CELL_COUNT] += cell_count
            task_bounds[_BOUNDS_PAIR_COUNT] += pair_count
            if stop == region_stop:
                cursor[_CURSOR_READ] = read + read_count
                cursor[_CURSOR_HAPLOTYPE] = region_start
            else:
                cursor[_CURSOR_HAPLOTYPE] = stop
            remaining_cost -= cost
            is_task_open = True
        if is_partial or remaining_cost <= 0:
            task_count += 1
            remaining_cost = task_cost
            is_task_open = False
    return task_count + is_task_open
