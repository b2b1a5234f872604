"""Edits of decoded reads that need the reference: resolving `=`, and removing ends that are not evidence.

A `direction` is `_LEFT` or `_RIGHT`. It names an end of a read, and is the step from the read towards that end.
"""

import numpy as np
from numpy.typing import NDArray

from genokern.calling.read_decoding import INTRON_START, INTRON_STOP
from genokern.calling.reads import (
    AMBIGUOUS_BASE,
    COUNTED_FLAG,
    MIN_BASE_QUALITY,
    REFERENCE_BASE,
    REFERENCE_BASES_FLAG,
    DecodedReads,
    Read,
    consumes_read,
    consumes_reference,
    get_read_cigar,
    get_read_operation,
)
from genokern.formats.reads.bam_records import INSERTION, MATCH, OPERATION_BYTES, SOFT_CLIP, pack_operation
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.memory import get_pointer

_LEFT = -1
_RIGHT = 1
# BWA-MEM's scores: 1 for a match and -4 for a mismatch. An aligner clips only where no extension scores above 0.
_MISMATCH_PENALTY = 4
# The score that identifies a primer even if an adapter follows it.
_MIN_PRIMER_SCORE = 8
# An aligner extends a read into an intron if too few bases remain to anchor them in the next exon.
_MAX_OVERHANG_LENGTH = 10


@kernel
def mask_reads(reads: DecodedReads, reference: NDArray[np.uint8], junctions: NDArray[np.int32]) -> int:
    """Resolve `=` in `reads`, and remove their masked soft clips and their overhangs into introns.

    `junctions` is empty, or that of `DecoderState` with `len(reference) + 1` positions. Removing an overhang can unsort
    the rows. Return the number of rows with `COUNTED_FLAG` that had a masked soft clip.
    """
    masked_count = 0
    for read in reads.table:
        if read.flags & REFERENCE_BASES_FLAG:
            _resolve_reference_bases(reads, read, reference)
        is_masked = False
        for direction in (_LEFT, _RIGHT):
            if read.operation_count > 1 and _is_masked_clip(reads, read, reference, direction):
                _remove_end(reads, read, direction, 0)
                is_masked = True
            if len(junctions):
                _remove_overhang(reads, read, junctions, direction)
        masked_count += is_masked and read.flags & COUNTED_FLAG != 0
    return masked_count


@inline
def _get_reference_base(reference: NDArray[np.uint8], position: int) -> int:
    """Return the code at `position` of `reference`, or `AMBIGUOUS_BASE` outside it."""
    return to_int64(reference[position]) if 0 <= position < len(reference) else AMBIGUOUS_BASE


@inline
def _get_end_operation(reads: DecodedReads, read: Read, direction: int, distance: int) -> tuple[int, int]:
    """Return the code and the length of the operation of `read` at `distance` from its end in `direction`."""
    return get_read_operation(reads, read, distance if direction == _LEFT else read.operation_count - 1 - distance)


@inline
def _resolve_reference_bases(reads: DecodedReads, read: Read, reference: NDArray[np.uint8]) -> None:
    """Replace each `=` of `read` by its base of `reference`. A soft clip continues its alignment without gaps."""
    bases = get_pointer(reads.data, read.bases_offset)
    position = to_int64(read.start)
    offset = 0
    for index in range(read.operation_count):
        code, length = get_read_operation(reads, read, index)
        if consumes_read(code):
            start = position - length * (code == SOFT_CLIP and offset == 0)
            for step in range(length):
                if bases[offset + step] == REFERENCE_BASE:
                    base = _get_reference_base(reference, start + step)
                    bases[offset + step] = AMBIGUOUS_BASE if code == INSERTION else base
            offset += length
        position += length * consumes_reference(code)


@inline
def _is_masked_clip(reads: DecodedReads, read: Read, reference: NDArray[np.uint8], direction: int) -> bool:
    """Return whether the end of `read` in `direction` is a soft clip that matches `reference`.

    An aligner would have aligned such bases, so a later tool clipped them on purpose, as primer trimmers do.
    """
    code, length = _get_end_operation(reads, read, direction, 0)
    if code != SOFT_CLIP:
        return False
    offset = length - 1 if direction == _LEFT else read.length - length
    position = read.start - 1 if direction == _LEFT else to_int64(read.stop)
    score = 0
    for step in range(length):
        base = reads.data[read.bases_offset + offset + direction * step]
        quality = reads.data[read.qualities_offset + offset + direction * step]
        reference_base = _get_reference_base(reference, position + direction * step)
        if base < AMBIGUOUS_BASE and reference_base < AMBIGUOUS_BASE and quality >= MIN_BASE_QUALITY:
            score += 1 if base == reference_base else -_MISMATCH_PENALTY
        if score >= _MIN_PRIMER_SCORE:
            return True
    return score > 0


@inline
def _remove_overhang(reads: DecodedReads, read: Read, junctions: NDArray[np.int32], direction: int) -> None:
    """Remove the soft clip and the last bases of `read` in `direction`, if they lie in an intron of `junctions`."""
    outer_code, _ = _get_end_operation(reads, read, direction, 0)
    code, length = _get_end_operation(reads, read, direction, to_int64(outer_code == SOFT_CLIP))
    if code != MATCH:
        return
    end_position = read.start if direction == _LEFT else read.stop
    junction_bit = INTRON_STOP if direction == _LEFT else INTRON_START
    for overhang_length in range(min(_MAX_OVERHANG_LENGTH + 1, length)):
        if junctions[end_position - direction * overhang_length] & junction_bit:
            _remove_end(reads, read, direction, overhang_length)
            return


@inline
def _remove_end(reads: DecodedReads, read: Read, direction: int, match_count: int) -> None:
    """Remove any soft clip at the end of `read` in `direction`, and `match_count` bases of the match beside it."""
    code, length = _get_end_operation(reads, read, direction, 0)
    has_clip = code == SOFT_CLIP
    removed_length = length * has_clip + match_count
    read.operation_count -= has_clip
    read.length -= removed_length
    if direction == _LEFT:
        read.cigar_offset += OPERATION_BYTES * has_clip
        read.qualities_offset += removed_length
        read.bases_offset += removed_length
        read.start += match_count
    else:
        read.stop -= match_count
    end_index = 0 if direction == _LEFT else read.operation_count - 1
    get_read_cigar(reads, read)[end_index] -= pack_operation(0, match_count)
