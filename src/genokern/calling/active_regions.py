"""Active regions: where the pileup suggests a variant. Each depends only on the reads near it, never on the task."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.reads import (
    AMBIGUOUS_BASE,
    MIN_BASE_QUALITY,
    DecodedReads,
    Read,
    consumes_read,
    consumes_reference,
    get_read_operation,
)
from genokern.formats.reads.bam_records import DELETION, INSERTION, MATCH, SOFT_CLIP
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros, popcount, to_int64
from genokern.jit.memory import Pointer, get_pointer
from genokern.jit.vector import load, movemask

MAX_INFLUENCE_DISTANCE = 1216
"""The regions that overlap a span are determined by the reads within this distance of it."""
_REGION_DTYPE = np.dtype([("start", np.int64), ("stop", np.int64)])
_LANE_COUNT = 32

# Evidence is a log10 likelihood ratio of a heterozygote against the reference, in hundredths. Each base costs a factor
# of 2, a mismatch gains its quality and a factor of 3, and a position is active if the sum exceeds the prior.
_BASE_COST = 30
_MISMATCH_BONUS = round(100 * math.log10(3))
_PRIOR_COST = 274
_EVIDENCE_PER_PHRED = 10
_INDEL_QUALITY = 30
# A region extends this far from an active position.
_REGION_RADIUS = 38
# It extends further by the mean number of soft-clipped bases above the quality threshold, if that is above the length
# threshold, and at most by `_MAX_CLIP_EXTENSION`.
_CLIP_QUALITY_THRESHOLD = 28
_CLIP_LENGTH_THRESHOLD = 6
_MAX_CLIP_EXTENSION = 50
# A longer run is split once in each cell of a grid on the contig, so no region exceeds two cells.
_MAX_UNSPLIT_LENGTH = 300
_GRID_CELL_LENGTH = 200


class Pileup(NamedTuple):
    """Arrays with one position more than the task's reference."""

    depth_changes: NDArray[np.int32]
    """The difference between the depth at each position and at the one before."""
    evidence: NDArray[np.int32]
    """The evidence for a variant, without the cost of the depth."""
    clip_counts: NDArray[np.int32]
    """The number of soft clips beside each position."""
    clipped_base_counts: NDArray[np.int32]
    """The number of high-quality bases in those clips."""
    distances: NDArray[np.int32]
    """The distance to the nearest active position, less its clip extension. `find_active_regions` computes it."""


@kernel
def compute_pileup(reads: DecodedReads, reference: NDArray[np.uint8], pileup: Pileup) -> tuple[int, int]:
    """Add `reads` to the zeroed `pileup`. Vector loads read past the end of `reference`, so it must be padded.

    Return the number of bases that were compared with `reference`, and the number of mismatches among them.
    """
    compared_count = 0
    mismatch_count = 0
    depth_changes = get_pointer(pileup.depth_changes, 0)
    for read in reads.table:
        depth_changes[read.start] += 1
        depth_changes[read.stop] -= 1
        qualities = get_pointer(reads.data, read.qualities_offset)
        position = to_int64(read.start)
        offset = 0
        for index in range(read.operation_count):
            code, length = get_read_operation(reads, read, index)
            if code == MATCH:
                added_compared_count, added_mismatch_count = _add_match_evidence(
                    get_pointer(reference, position),
                    get_pointer(reads.data, read.bases_offset + offset),
                    get_pointer(qualities, offset),
                    length,
                    get_pointer(pileup.evidence, position),
                )
                compared_count += added_compared_count
                mismatch_count += added_mismatch_count
            elif code in (INSERTION, DELETION) or (code == SOFT_CLIP and _is_inside_fragment(read, position)):
                _add_gap_evidence(read, qualities, code, length, position, offset, pileup)
            position += length * consumes_reference(code)
            offset += length * consumes_read(code)
    return compared_count, mismatch_count


@inline
def _is_inside_fragment(read: Read, position: int) -> bool:
    """Return whether `position` is not at an end of the fragment of `read`, where a soft clip is an adapter."""
    return read.fragment_start == read.fragment_stop or read.fragment_start < position < read.fragment_stop


@inline
def _add_match_evidence(
    reference: Pointer, bases: Pointer, qualities: Pointer, length: int, evidence: Pointer
) -> tuple[int, int]:
    """Add the `length` `bases` with `qualities`, which are aligned to `reference`, to `evidence`.

    Return the number of bases that were compared, and the number of mismatches among them.
    """
    compared_count = 0
    mismatch_count = 0
    for start in range(0, length, _LANE_COUNT):
        in_range_bits = (1 << min(length - start, _LANE_COUNT)) - 1
        reference_vector = load(reference, start, _LANE_COUNT)
        base_vector = load(bases, start, _LANE_COUNT)
        has_quality = load(qualities, start, _LANE_COUNT) >= MIN_BASE_QUALITY
        is_usable = has_quality & (base_vector < AMBIGUOUS_BASE) & (reference_vector < AMBIGUOUS_BASE)
        usable_bits = movemask(is_usable) & in_range_bits
        mismatch_bits = movemask(base_vector != reference_vector) & usable_bits
        compared_count += popcount(usable_bits)
        mismatch_count += popcount(mismatch_bits)
        # An unusable base counts in the depth, so its cost is cancelled here.
        pending_bits = mismatch_bits | in_range_bits & ~usable_bits
        while pending_bits:
            lane = count_trailing_zeros(pending_bits)
            pending_bits &= pending_bits - 1
            if mismatch_bits >> lane & 1:
                evidence[start + lane] += _EVIDENCE_PER_PHRED * qualities[start + lane] + _MISMATCH_BONUS
            else:
                evidence[start + lane] += _BASE_COST
    return compared_count, mismatch_count


@inline
def _add_gap_evidence(
    read: Read, qualities: Pointer, code: int, length: int, position: int, offset: int, pileup: Pileup
) -> None:
    """Add an indel or a soft clip of `read` to `pileup`, at the positions that it deletes and those beside it.

    The operation has `code` and `length`, and begins at `position` of the reference and `offset` of `qualities`.
    """
    deleted_length = length if code == DELETION else 0
    for affected_position in range(max(position - 1, read.start), min(position + deleted_length + 1, read.stop)):
        quality = _INDEL_QUALITY
        if code == SOFT_CLIP:
            adjacent_offset = offset + length - 1 if affected_position >= position else offset
            quality = to_int64(qualities[min(adjacent_offset, read.length - 1)])
            pileup.clip_counts[affected_position] += 1
            for index in range(length):
                pileup.clipped_base_counts[affected_position] += qualities[offset + index] > _CLIP_QUALITY_THRESHOLD
        pileup.evidence[affected_position] += _EVIDENCE_PER_PHRED * quality + _MISMATCH_BONUS


def find_active_regions(pileup: Pileup, origin: int) -> NDArray[np.void]:
    """Return the `start` and `stop` of each active region of `pileup`, whose position 0 is `origin` of the contig."""
    # Regions are longer than 32 positions on average, since each extends by `_REGION_RADIUS` or spans a grid cell.
    regions = np.empty((len(pileup.evidence) - 1) // 32 + 2, _REGION_DTYPE)
    return regions[: _list_active_regions(pileup, origin, regions)]


@kernel
def _list_active_regions(pileup: Pileup, origin: int, regions: NDArray[np.void]) -> int:
    """Fill `regions` with the runs of positions near an active one in `pileup`, and return their number.

    The grid on which long runs are split is aligned to the contig, in which `pileup` starts at `origin`.
    """
    reference_length = len(pileup.evidence) - 1
    _compute_distances(pileup)
    distances = get_pointer(pileup.distances, 0)
    region_count = 0
    start = 0
    while start < reference_length:
        stop = start
        while stop < reference_length and distances[stop] <= _REGION_RADIUS:
            stop += 1
        if stop - start > _MAX_UNSPLIT_LENGTH:
            next_cell_start = start + -(start + origin) % _GRID_CELL_LENGTH
            for cell_start in range(next_cell_start - _GRID_CELL_LENGTH, stop, _GRID_CELL_LENGTH):
                cell_stop = min(cell_start + _GRID_CELL_LENGTH, reference_length)
                split_position = _find_max_position(distances, max(cell_start, 0), cell_stop)
                if start < split_position < stop:
                    regions[region_count].start = start
                    regions[region_count].stop = split_position
                    region_count += 1
                    start = split_position
        if stop > start:
            regions[region_count].start = start
            regions[region_count].stop = stop
            region_count += 1
        start = stop + 1
    return region_count


@inline
def _compute_distances(pileup: Pileup) -> None:
    """Fill `pileup.distances` from its other arrays, in a forward and a backward pass."""
    reference_length = len(pileup.evidence) - 1
    distances = get_pointer(pileup.distances, 0)
    depth = 0
    distance = _GRID_CELL_LENGTH
    for position in range(reference_length):
        depth += pileup.depth_changes[position]
        distance = min(distance + 1, _GRID_CELL_LENGTH)
        if pileup.evidence[position] - _BASE_COST * depth > _PRIOR_COST:
            mean_clip_length = pileup.clipped_base_counts[position] // max(pileup.clip_counts[position], 1)
            extension = min(mean_clip_length, _MAX_CLIP_EXTENSION) if mean_clip_length > _CLIP_LENGTH_THRESHOLD else 0
            distance = min(distance, -extension)
        distances[position] = distance
    for position in range(reference_length - 2, -1, -1):
        distances[position] = min(distances[position], distances[position + 1] + 1)


@inline
def _find_max_position(values: Pointer, start: int, stop: int) -> int:
    """Return the position of the first maximum of `values` from `start` to `stop`."""
    max_position = start
    for position in range(start, stop):
        if values[position] > values[max_position]:
            max_position = position
    return max_position
