"""The reads of one padded active region, trimmed to it, with the coordinate of each base.

A coordinate combines a base's position on the reference with the code of its CIGAR operation. An inserted base has the
position of the next aligned one, and a soft clip continues its alignment without gaps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.reads import (
    DOWNSAMPLED_FLAG,
    MAX_READ_LENGTH,
    MIN_BASE_QUALITY,
    MIN_READ_LENGTH,
    DecodedReads,
    Read,
    consumes_read,
    consumes_reference,
    get_read_operation,
)
from genokern.formats.reads.bam_records import INSERTION, PAIRED_FLAG, SOFT_CLIP
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.memory import Pointer, allocate_stack, get_pointer

# Reads of the minimum length at the depth cap fit a padded region of the maximum length.
MAX_REGION_READ_COUNT = 2**15
MAX_REGION_BASE_COUNT = 2**20
_CODE_BITS = 3
_CODE_MASK = 2**_CODE_BITS - 1
_MAX_DOWNSAMPLING_BITS = 8
_OVERFLOW = -1


class RegionReads(NamedTuple):
    """Concatenated reads. Read `i` has the bases, qualities and coordinates from `offsets[i]` to `offsets[i + 1]`."""

    bases: NDArray[np.uint8]
    qualities: NDArray[np.uint8]
    coordinates: NDArray[np.int32]
    offsets: NDArray[np.int64]
    row_indices: NDArray[np.int64]
    """The row of each read in the task's `DecodedReads`."""


def allocate_region_reads() -> RegionReads:
    """Return buffers for the reads of any region."""
    bases, qualities = np.empty((2, MAX_REGION_BASE_COUNT), np.uint8)
    offsets, row_indices = np.zeros((2, MAX_REGION_READ_COUNT + 1), np.int64)
    return RegionReads(bases, qualities, np.empty(MAX_REGION_BASE_COUNT, np.int32), offsets, row_indices)


@inline
def get_coordinate_position(coordinate: int) -> int:
    """Return the position on the task's reference of the base with `coordinate`."""
    return coordinate >> _CODE_BITS


@inline
def get_coordinate_code(coordinate: int) -> int:
    """Return the code of the CIGAR operation of the base with `coordinate`."""
    return coordinate & _CODE_MASK


@inline
def compute_coordinates(reads: DecodedReads, read: Read, coordinates: Pointer) -> None:
    """Write the coordinate of each base of `read`, a row of `reads`, to `coordinates`."""
    position = to_int64(read.start)
    offset = 0
    for operation_index in range(read.operation_count):
        code, length = get_read_operation(reads, read, operation_index)
        if consumes_read(code):
            start = position - length * (code == SOFT_CLIP and offset == 0)
            step = int(code != INSERTION)
            for index in range(length):
                coordinates[offset + index] = (start + step * index) << _CODE_BITS | code
            offset += length
        position += length * consumes_reference(code)


@kernel
def gather_region_reads(reads: DecodedReads, start: int, stop: int, region_reads: RegionReads) -> int:
    """Fill `region_reads` with the parts of `reads` from `start` to `stop`, and return their number.

    Reads whose entire span exceeds the depth cap are halved by the hash of their names until all fit.
    """
    downsampling_bits = 0
    while True:
        read_count = _copy_reads(reads, start, stop, downsampling_bits, region_reads)
        if read_count != _OVERFLOW:
            return read_count
        downsampling_bits += 1


@inline
def _find_first_row(table: NDArray[np.void], min_start: int) -> int:
    """Return the index of the first read in the sorted `table` that starts at or after `min_start`."""
    low = 0
    high = len(table)
    while low < high:
        middle = low + high >> 1
        if table[middle].start < min_start:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _copy_reads(reads: DecodedReads, start: int, stop: int, downsampling_bits: int, region_reads: RegionReads) -> int:
    """Copy the usable parts of `reads` from `start` to `stop` to `region_reads`.

    Of the downsampled reads, one in `2**downsampling_bits` is used. Return the read count, or `_OVERFLOW`.
    """
    coordinates = allocate_stack(np.int32, MAX_READ_LENGTH)
    read_count = 0
    for row_index in range(_find_first_row(reads.table, start - MAX_READ_LENGTH), len(reads.table)):
        read = reads.table[row_index]
        if read.start >= stop:
            break
        is_dropped = read.flags & DOWNSAMPLED_FLAG and read.name_hash & (1 << downsampling_bits) - 1
        if read.stop <= start or is_dropped:
            continue
        output_offset = region_reads.offsets[read_count]
        if read_count == MAX_REGION_READ_COUNT or output_offset + MAX_READ_LENGTH > MAX_REGION_BASE_COUNT:
            return _OVERFLOW if downsampling_bits < _MAX_DOWNSAMPLING_BITS else read_count
        compute_coordinates(reads, read, coordinates)
        bases = get_pointer(reads.data, read.bases_offset)
        qualities = get_pointer(reads.data, read.qualities_offset)
        start_offset, stop_offset = _find_usable_offsets(read, coordinates, qualities, start, stop)
        length = stop_offset - start_offset
        if length < MIN_READ_LENGTH:
            continue
        target_bases = get_pointer(region_reads.bases, output_offset)
        target_qualities = get_pointer(region_reads.qualities, output_offset)
        target_coordinates = get_pointer(region_reads.coordinates, output_offset)
        for index in range(length):
            target_bases[index] = bases[start_offset + index]
            target_qualities[index] = qualities[start_offset + index]
            target_coordinates[index] = coordinates[start_offset + index]
        region_reads.row_indices[read_count] = row_index
        read_count += 1
        region_reads.offsets[read_count] = output_offset + length
    return read_count


@inline
def _find_usable_offsets(
    read: Read, coordinates: Pointer, qualities: Pointer, start: int, stop: int
) -> tuple[int, int]:
    """Return the range of the bases of `read`, with `coordinates` and `qualities`, that lie from `start` to `stop`.

    It excludes low-quality ends, adapters, and the soft clips of mates that do not face each other.
    """
    min_position = start
    stop_position = stop
    if read.fragment_start != read.fragment_stop:
        min_position = max(read.fragment_start, start)
        stop_position = min(read.fragment_stop, stop)
    elif read.flags & PAIRED_FLAG:
        min_position = max(read.start, start)
        stop_position = min(read.stop, stop)
    min_coordinate = min_position << _CODE_BITS
    stop_coordinate = stop_position << _CODE_BITS
    start_offset = 0
    stop_offset = to_int64(read.length)
    while start_offset < stop_offset and (
        coordinates[start_offset] < min_coordinate or qualities[start_offset] < MIN_BASE_QUALITY
    ):
        start_offset += 1
    while stop_offset > start_offset and (
        coordinates[stop_offset - 1] >= stop_coordinate or qualities[stop_offset - 1] < MIN_BASE_QUALITY
    ):
        stop_offset -= 1
    return start_offset, stop_offset
