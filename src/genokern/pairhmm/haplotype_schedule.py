"""The order of work of the float32 kernels: each region's haplotypes as streams of passes, and its reads by length.

A stream is a sequence of sorted haplotypes. Where a later one branches off, the state is saved in a slot, so that a
shared prefix is computed once. A pass is two uint32: four base codes, and the events that follow the pass. The events'
bits 0-3 are the slot to save to, bits 4-7 the slot to resume from, and the others 1 + the haplotype that ends.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, copy_values, get_pointer
from genokern.jit.vector import Vector, load, movemask, splat, store, where
from genokern.pairhmm.model import ANY_BASE, MAX_FAST_READ_LENGTH, PASS_COLUMNS
from genokern.runtime.workers import Worker

CODE_CHARACTERS = (*b"ACGTN",)
NO_BASE_CODE = len(CODE_CHARACTERS)
"""The code past a haplotype's end, whose emission is zero."""
CODE_COUNT = NO_BASE_CODE + 1
SLOT_COUNT = 6
"""Slot 0 holds the initial state."""

PASS_CODES = 0
PASS_EVENTS = 1
PASS_WORDS = 2

STREAM_REGION = 0
STREAM_FIRST_PASS = 1
STREAM_PASS_COUNT = 2
STREAM_FIRST_RESULT = 3
"""The index of the first result of the stream's region."""
_STREAM_WORDS = 4

_PASS_BYTES = 4 * PASS_WORDS
_SLOT_MASK = 15
_RESUME_SHIFT = 4
_HAPLOTYPE_SHIFT = 8
# It is a bit that no other code has.
_UNSUPPORTED_CODE = 8
_ENCODE_LANES = 32
_COMPARE_LANES = 16
_SORT_BATCH_SIZE = 256
# Longer streams would be too few to balance a GPU's load.
_FULL_STREAM_PASSES = 768
# Reads are sorted by a quarter of their length. The last bucket is for those that are too long.
_LENGTH_BUCKET_COUNT = MAX_FAST_READ_LENGTH // 4 + 2


class HaplotypeSchedule(NamedTuple):
    """What the float32 kernels compute. It excludes long reads, and haplotypes with characters other than ACGTN."""

    streams: NDArray[np.int64]
    """[stream, field], with the fields `STREAM_*`."""
    passes: NDArray[np.uint32]
    """[pass, PASS_WORDS]. Pass 0 is idle: it has no bases and no events, and preserves the initial state."""
    read_order: NDArray[np.int64]
    """In each region's index range, its reads from long to short, then -1 for each excluded read."""
    pair_count: int
    max_job_count: int
    """An upper bound of the number of combinations of a read and a stream."""
    max_stream_passes: int


def create_schedule(worker: Worker, regions: PackedRegions) -> HaplotypeSchedule:
    """Return the schedule of `regions`. It is in the scratch buffers of `worker`, so it is valid for one task."""
    max_stream_count = len(regions.haplotype_offsets)
    base_count = len(regions.haplotype_bases)
    max_pass_count = base_count // PASS_COLUMNS + max_stream_count
    streams = worker.get_scratch_buffer("pairhmm streams", (max_stream_count, _STREAM_WORDS), np.int64)
    passes = worker.get_scratch_buffer("pairhmm passes", (max_pass_count, PASS_WORDS), np.uint32)
    read_order = worker.get_scratch_buffer("pairhmm read order", regions.read_offsets.shape, np.int64)
    codes = worker.get_scratch_buffer("pairhmm haplotype codes", (base_count + _ENCODE_LANES,), np.uint8)
    stream_count, pass_count, *totals = _fill_schedule(regions, codes, streams, passes, read_order)
    return HaplotypeSchedule(streams[:stream_count], passes[:pass_count], read_order, *totals)


@inline
def select_emissions(code: int, characters: Vector, match: Vector, mismatch: Vector) -> Vector:
    """Return `match` or `mismatch` for each of the read's `characters` against the haplotype base `code`."""
    if code == NO_BASE_CODE:
        return splat(np.float32(0), match)
    return match if CODE_CHARACTERS[code] == ANY_BASE else where(characters == CODE_CHARACTERS[code], match, mismatch)


@inline
def get_save_slot(events: int) -> int:
    """Return the slot that stores the state after the pass with `events`, or 0 for none."""
    return events & _SLOT_MASK


@inline
def get_finished_haplotype(events: int) -> int:
    """Return the index in its region of the haplotype that ends with the pass with `events`, or -1 for none."""
    return (events >> _HAPLOTYPE_SHIFT) - 1


@inline
def get_resume_slot(events: int) -> int:
    """Return the slot from which the next haplotype continues, if one ends with the pass with `events`."""
    return events >> _RESUME_SHIFT & _SLOT_MASK


@inline
def _measure_common_prefix(codes: Pointer, offsets: Pointer, first: int, second: int) -> int:
    """Return the length of the common prefix of the haplotypes `first` and `second`, at `offsets` in `codes`."""
    first_codes = get_pointer(codes, offsets[first])
    second_codes = get_pointer(codes, offsets[second])
    max_length = min(offsets[first + 1] - offsets[first], offsets[second + 1] - offsets[second])
    length = 0
    while length + _COMPARE_LANES <= max_length:
        difference_mask = movemask(
            load(first_codes, length, _COMPARE_LANES) != load(second_codes, length, _COMPARE_LANES)
        )
        if difference_mask:
            return length + count_trailing_zeros(difference_mask)
        length += _COMPARE_LANES
    while length < max_length and first_codes[length] == second_codes[length]:
        length += 1
    return length


@inline
def _sort_haplotypes(codes: Pointer, offsets: Pointer, start: int, stop: int, order: Pointer) -> int:
    """Write the supported haplotypes from `start` to `stop` to `order`, lexicographically, and return their count."""
    sorted_count = 0
    for haplotype in range(start, stop):
        haplotype_codes = get_pointer(codes, offsets[haplotype])
        length = offsets[haplotype + 1] - offsets[haplotype]
        code_bits = np.uint8(0)
        for index in range(length):
            code_bits = np.uint8(code_bits | haplotype_codes[index])
        if code_bits & _UNSUPPORTED_CODE:
            continue
        low = 0
        high = sorted_count
        while low < high:
            middle = (low + high) >> 1
            pivot = order[middle]
            prefix_length = _measure_common_prefix(codes, offsets, haplotype, pivot)
            pivot_position = offsets[pivot] + prefix_length
            is_pivot_prefix = pivot_position == offsets[pivot + 1]
            if is_pivot_prefix or (prefix_length < length and codes[pivot_position] < haplotype_codes[prefix_length]):
                low = middle + 1
            else:
                high = middle
        for step in rolled(sorted_count - low):
            order[sorted_count - step] = order[sorted_count - step - 1]
        order[low] = haplotype
        sorted_count += 1
    return sorted_count


@inline
def _write_stream(
    codes: Pointer,
    offsets: Pointer,
    order: Pointer,
    shared_depths: Pointer,
    haplotype_count: int,
    first_haplotype: int,
    passes: Pointer,
) -> tuple[int, int]:
    """Write up to `haplotype_count` haplotypes of `order` to `passes`. Return the numbers of haplotypes and passes.

    A depth is a number of passes from a haplotype's start. `shared_depths[rank]` is the depth up to which
    `order[rank]` equals its predecessor. `first_haplotype` is the region's. `codes` needs 3 bytes of padding.
    """
    slot_depths = allocate_stack(np.int64, SLOT_COUNT)
    branch_depths = allocate_stack(np.int64, _SORT_BATCH_SIZE)
    slot_depths[0] = 0
    top_slot = 0
    pass_count = 0
    rank = 0
    while rank < haplotype_count and pass_count < _FULL_STREAM_PASSES:
        while rank and slot_depths[top_slot] > shared_depths[rank]:
            top_slot -= 1
        if rank:
            passes[PASS_WORDS * (pass_count - 1) + PASS_EVENTS] |= top_slot << _RESUME_SHIFT
        haplotype = order[rank]
        haplotype_codes = get_pointer(codes, offsets[haplotype])
        length = offsets[haplotype + 1] - offsets[haplotype]
        start_depth = slot_depths[top_slot]
        stop_depth = (length + PASS_COLUMNS - 1) // PASS_COLUMNS
        last_depth = stop_depth - 1
        # It is indexed by depth, and valid from `start_depth` on.
        haplotype_passes = get_pointer(passes, PASS_WORDS * (pass_count - start_depth))
        pass_bytes = cast_pointer(haplotype_passes, np.uint8)
        for depth in range(start_depth, stop_depth):
            store(pass_bytes, _PASS_BYTES * depth, load(haplotype_codes, PASS_COLUMNS * depth, PASS_COLUMNS))
            haplotype_passes[PASS_WORDS * depth + PASS_EVENTS] = 0
        for column in range(length - PASS_COLUMNS * last_depth, PASS_COLUMNS):
            pass_bytes[_PASS_BYTES * last_depth + column] = NO_BASE_CODE
        haplotype_passes[PASS_WORDS * last_depth + PASS_EVENTS] = (haplotype - first_haplotype + 1) << _HAPLOTYPE_SHIFT
        pass_count += stop_depth - start_depth

        # The depths at which later haplotypes branch off, deepest first. Without a free slot, they resume earlier.
        branch_count = 0
        min_branch_depth = stop_depth + 1
        for later_rank in range(rank + 1, haplotype_count):
            if shared_depths[later_rank] <= start_depth:
                break
            if shared_depths[later_rank] < min_branch_depth:
                min_branch_depth = shared_depths[later_rank]
                branch_depths[branch_count] = min_branch_depth
                branch_count += 1
        while branch_count and top_slot + 1 < SLOT_COUNT:
            branch_count -= 1
            top_slot += 1
            slot_depths[top_slot] = branch_depths[branch_count]
            haplotype_passes[PASS_WORDS * (slot_depths[top_slot] - 1) + PASS_EVENTS] |= top_slot
        rank += 1
    return rank, pass_count


@inline
def _sort_reads(offsets: Pointer, start: int, stop: int, read_order: Pointer) -> None:
    """Fill `read_order[start:stop]` with those reads from long to short, by counting sort, and -1 for too long ones."""
    bucket_offsets = allocate_stack(np.int64, _LENGTH_BUCKET_COUNT)
    for bucket in range(_LENGTH_BUCKET_COUNT):
        bucket_offsets[bucket] = 0
    for read in range(start, stop):
        bucket_offsets[min((offsets[read + 1] - offsets[read]) >> 2, _LENGTH_BUCKET_COUNT - 1)] += 1
        read_order[read] = -1
    next_offset = start
    for bucket in range(_LENGTH_BUCKET_COUNT - 2, -1, -1):
        bucket_size = bucket_offsets[bucket]
        bucket_offsets[bucket] = next_offset
        next_offset += bucket_size
    for read in range(start, stop):
        length = offsets[read + 1] - offsets[read]
        if length <= MAX_FAST_READ_LENGTH:
            read_order[bucket_offsets[length >> 2]] = read
            bucket_offsets[length >> 2] += 1


@inline
def _encode_haplotypes(bases: Pointer, base_count: int, codes: Pointer) -> None:
    """Write the code of each of `base_count` `bases` to `codes`, which needs `_ENCODE_LANES` bytes of padding."""
    copy_values(bases, codes, base_count)
    for start in range(0, base_count, _ENCODE_LANES):
        characters = load(codes, start, _ENCODE_LANES)
        encoded = splat(np.uint8(_UNSUPPORTED_CODE), _ENCODE_LANES)
        for code in unrolled(NO_BASE_CODE):
            encoded = where(characters == CODE_CHARACTERS[code], code, encoded)
        store(codes, start, encoded)


@kernel
def _fill_schedule(
    regions: PackedRegions,
    code_buffer: NDArray[np.uint8],
    streams: NDArray[np.int64],
    passes: NDArray[np.uint32],
    read_order: NDArray[np.int64],
) -> tuple[int, int, int, int, int]:
    """Fill `streams`, `passes` and `read_order` of `regions`, which have the sizes that `create_schedule` allocates.

    Returns the numbers of streams and passes, and the three counts of a `HaplotypeSchedule`.
    """
    codes = get_pointer(code_buffer, 0)
    offsets = get_pointer(regions.haplotype_offsets, 0)
    _encode_haplotypes(get_pointer(regions.haplotype_bases, 0), len(regions.haplotype_bases), codes)
    order = allocate_stack(np.int64, _SORT_BATCH_SIZE)
    shared_depths = allocate_stack(np.int64, _SORT_BATCH_SIZE)
    passes[0, PASS_CODES] = NO_BASE_CODE * 0x01010101
    passes[0, PASS_EVENTS] = 0
    stream_count = 0
    pass_count = 1
    pair_count = 0
    max_job_count = 0
    max_stream_passes = 0
    for region in rolled(len(regions.region_reads) - 1):
        read_start = regions.region_reads[region]
        read_stop = regions.region_reads[region + 1]
        haplotype_start = regions.region_haplotypes[region]
        haplotype_stop = regions.region_haplotypes[region + 1]
        _sort_reads(get_pointer(regions.read_offsets, 0), read_start, read_stop, get_pointer(read_order, 0))
        has_fast_read = read_start < read_stop and read_order[read_start] >= 0
        scheduled_stop = haplotype_stop if has_fast_read else haplotype_start
        for batch_start in range(haplotype_start, scheduled_stop, _SORT_BATCH_SIZE):
            batch_stop = min(batch_start + _SORT_BATCH_SIZE, haplotype_stop)
            sorted_count = _sort_haplotypes(codes, offsets, batch_start, batch_stop, order)
            for rank in range(1, sorted_count):
                # Each haplotype computes at least its last pass, whose events report its end.
                max_shared_length = offsets[order[rank] + 1] - offsets[order[rank]] - 1
                prefix_length = _measure_common_prefix(codes, offsets, order[rank - 1], order[rank])
                shared_depths[rank] = min(prefix_length, max_shared_length) // PASS_COLUMNS
            scheduled_count = 0
            while scheduled_count < sorted_count:
                stream_haplotypes, stream_passes = _write_stream(
                    codes,
                    offsets,
                    get_pointer(order, scheduled_count),
                    get_pointer(shared_depths, scheduled_count),
                    sorted_count - scheduled_count,
                    haplotype_start,
                    get_pointer(passes, PASS_WORDS * pass_count),
                )
                stream = get_pointer(streams, _STREAM_WORDS * stream_count)
                stream[STREAM_REGION] = region
                stream[STREAM_FIRST_PASS] = pass_count
                stream[STREAM_PASS_COUNT] = stream_passes
                stream[STREAM_FIRST_RESULT] = pair_count
                stream_count += 1
                pass_count += stream_passes
                scheduled_count += stream_haplotypes
                max_job_count += read_stop - read_start
                max_stream_passes = max(max_stream_passes, stream_passes)
        pair_count += (read_stop - read_start) * (haplotype_stop - haplotype_start)
    return stream_count, pass_count, pair_count, max_job_count, max_stream_passes
