"""The base qualities of overlapping mates, which are two observations of one molecule."""

import numpy as np
from numpy.typing import NDArray

from genokern.calling.reads import MAX_READ_LENGTH, DecodedReads, Read
from genokern.calling.region_reads import compute_coordinates, get_coordinate_code, get_coordinate_position
from genokern.formats.reads.bam_records import MATCH, PAIRED_FLAG
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import allocate_stack, get_pointer

# Half of GATK's quality of a PCR error, so that the two bases together count as one.
_MAX_OVERLAP_QUALITY = 20
_NO_MATE = -1


@kernel
def reconcile_mates(reads: DecodedReads) -> None:
    """Lower the qualities where mates in `reads` overlap: to `_MAX_OVERLAP_QUALITY`, or to 0 if they disagree."""
    for row_index in range(len(reads.table)):
        read = reads.table[row_index]
        if read.flags & PAIRED_FLAG and read.mate_start < read.stop:
            mate_index = _find_overlapping_mate(reads.table, row_index)
            if mate_index != _NO_MATE:
                _lower_overlap_qualities(reads, read, reads.table[mate_index])


@inline
def _find_overlapping_mate(table: NDArray[np.void], row_index: int) -> int:
    """Return the index of the later row of `table` that is the overlapping mate of `row_index`, or `_NO_MATE`."""
    read = table[row_index]
    # Segments of spliced mates that follow the same intron have the same start.
    max_start = max(read.mate_start, read.start)
    for candidate_index in range(row_index + 1, len(table)):
        candidate = table[candidate_index]
        if candidate.name_hash == read.name_hash:
            return candidate_index if candidate.start < read.stop else _NO_MATE
        if candidate.start > max_start:
            break
    return _NO_MATE


@inline
def _lower_overlap_qualities(reads: DecodedReads, read: Read, mate: Read) -> None:
    """Lower the qualities of `read` and `mate`, two rows of `reads`, at each position to which both align a base."""
    read_coordinates = allocate_stack(np.int32, MAX_READ_LENGTH)
    mate_coordinates = allocate_stack(np.int32, MAX_READ_LENGTH)
    compute_coordinates(reads, read, read_coordinates)
    compute_coordinates(reads, mate, mate_coordinates)
    read_bases = get_pointer(reads.data, read.bases_offset)
    mate_bases = get_pointer(reads.data, mate.bases_offset)
    read_qualities = get_pointer(reads.data, read.qualities_offset)
    mate_qualities = get_pointer(reads.data, mate.qualities_offset)
    read_offset = 0
    mate_offset = 0
    while read_offset < read.length and mate_offset < mate.length:
        read_coordinate = read_coordinates[read_offset]
        mate_coordinate = mate_coordinates[mate_offset]
        is_read_aligned = get_coordinate_code(read_coordinate) == MATCH
        is_mate_aligned = get_coordinate_code(mate_coordinate) == MATCH
        if read_coordinate == mate_coordinate and is_read_aligned:
            max_quality = _MAX_OVERLAP_QUALITY * (read_bases[read_offset] == mate_bases[mate_offset])
            read_qualities[read_offset] = min(read_qualities[read_offset], max_quality)
            mate_qualities[mate_offset] = min(mate_qualities[mate_offset], max_quality)
        is_read_behind = get_coordinate_position(read_coordinate) <= get_coordinate_position(mate_coordinate)
        advances_read = (is_read_behind & is_mate_aligned) | (not is_read_aligned)
        read_offset += advances_read
        mate_offset += 1 - advances_read
