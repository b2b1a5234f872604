"""Decoding BAM records into rows of `DecodedReads`, one for each segment between introns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling import read_filters
from genokern.calling.counters import CounterIndex, create_counters
from genokern.calling.downsampling import compute_max_depth
from genokern.calling.read_filters import get_normalized_operation, is_first_overlap
from genokern.calling.reads import (
    AMBIGUOUS_BASE,
    COUNTED_FLAG,
    MAX_READ_LENGTH,
    REFERENCE_BASE,
    REFERENCE_BASES_FLAG,
    UNBOUNDED,
    VECTOR_PADDING_BYTES,
    DecodedReads,
    Read,
    consumes_read,
    consumes_reference,
    get_next_data_offset,
    get_read_cigar,
)
from genokern.dna.encoding import mix_hash
from genokern.formats.reads import bam_records
from genokern.formats.reads.bam_records import (
    DELETION,
    FIXED_RECORD_BYTES,
    HARD_CLIP,
    MATCH,
    MATE_REVERSE_STRAND_FLAG,
    MATE_UNMAPPED_FLAG,
    OPERATION_BYTES,
    PAIRED_FLAG,
    REVERSE_STRAND_FLAG,
    SKIP,
    UNAVAILABLE_QUALITY,
)
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.memory import Pointer, allocate_stack, copy_values, get_pointer

# The bits of `DecoderState.junctions`.
INTRON_START = 1
INTRON_STOP = 2
UNSORTED = -1

# A BAM record has under 2**16 operations. Each segment has a base, so a read has at most `MAX_READ_LENGTH` rows.
_MAX_READ_BYTES = OPERATION_BYTES * 2**16 + 6 * MAX_READ_LENGTH + VECTOR_PADDING_BYTES
_CODE_BY_CHARACTER = {ord("="): REFERENCE_BASE, **{character: code for code, character in enumerate(b"ACGT")}}
_CODE_PAIRS = bam_records.create_pair_table(
    [_CODE_BY_CHARACTER.get(character, AMBIGUOUS_BASE) for character in bam_records.SEQUENCE_CHARACTERS]
)
_CODE_BUFFER_SIZE = MAX_READ_LENGTH + 2
_NAME_HASH_BITS = 31
_CURSOR_DTYPE = np.dtype(
    [
        ("row_count", np.int64),  # The used parts of `DecodedReads`.
        ("data_bytes", np.int64),
        ("junction_count", np.int64),
        ("previous_start", np.int64),  # These describe the last read that passed the filters.
        ("previous_name_polynomial", np.int64),
        ("name_repeat_count", np.int64),
    ]
)
type _Cursor = Any
"""An element of `_CURSOR_DTYPE`."""


class DecoderState(NamedTuple):
    """What persists between the chunks of records of one task.

    `depth_changes`, `long_read_depth_changes` and `junctions` have one position more than the task's reference.
    """

    origin: int
    boundaries: NDArray[np.int64]
    """The argument of `is_first_overlap`, relative to `origin`."""
    depth_changes: NDArray[np.int32]
    """The difference between the depth of usable reads at each position and at the one before."""
    long_read_depth_changes: NDArray[np.int32]
    """The same differences for the reads over `MAX_READ_LENGTH`."""
    junctions: NDArray[np.int32]
    cursor: NDArray[np.void]
    """One element of `_CURSOR_DTYPE`."""
    counters: NDArray[np.int64]


def create_decoder_state(origin: int, reference_length: int, boundaries: NDArray[np.int64]) -> DecoderState:
    """Return the initial state of a task with `boundaries`, whose reference has `reference_length` from `origin`."""
    depth_changes, long_read_depth_changes, junctions = np.zeros((3, reference_length + 1), np.int32)
    cursor = np.zeros(1, _CURSOR_DTYPE)
    cursor["previous_start"] = np.iinfo(np.int64).min
    counters = create_counters()
    return DecoderState(origin, boundaries, depth_changes, long_read_depth_changes, junctions, cursor, counters)


@kernel
def decode_records(data: NDArray[np.uint8], offset: int, reads: DecodedReads, state: DecoderState) -> int:
    """Filter the BAM records in `data` from `offset` on, append the rest to `reads`, and update `state`.

    Return the offset of the first record for which `reads` has no capacity, `len(data)`, or `UNSORTED`.
    """
    cursor = state.cursor[0]
    while offset + FIXED_RECORD_BYTES <= len(data):
        if cursor.row_count + MAX_READ_LENGTH >= len(reads.table):
            return offset
        if cursor.data_bytes + _MAX_READ_BYTES > len(reads.data):
            return offset
        record = get_pointer(data, offset)
        offset += bam_records.get_record_bytes(record)
        if offset > len(data):
            break
        start = bam_records.get_position(record) - state.origin
        counter, span = read_filters.classify_record(record)
        is_counted = is_first_overlap(state.boundaries, start, start + span)
        state.counters[counter.value] += is_counted
        if counter == CounterIndex.PASSED:
            if start < cursor.previous_start:
                return UNSORTED
            lacks_mapping_quality = bam_records.get_mapping_quality(record) == UNAVAILABLE_QUALITY
            lacks_base_qualities = bam_records.get_qualities(record)[0] == UNAVAILABLE_QUALITY
            state.counters[CounterIndex.NO_MAPPING_QUALITY.value] += is_counted and lacks_mapping_quality
            state.counters[CounterIndex.NO_BASE_QUALITIES.value] += is_counted and lacks_base_qualities
            _append_read(record, start, span, reads, state)
        elif counter == CounterIndex.TOO_LONG:
            _add_long_read_depth(record, start, state.long_read_depth_changes)
    return len(data)


@inline
def _add_depth(depth_changes: NDArray[np.int32], start: int, stop: int) -> None:
    """Increment the depth from `start` to `stop` in the differences `depth_changes`."""
    reference_length = len(depth_changes) - 1
    depth_changes[min(max(start, 0), reference_length)] += 1
    depth_changes[min(max(stop, 0), reference_length)] -= 1


@inline
def _add_long_read_depth(record: Pointer, start: int, depth_changes: NDArray[np.int32]) -> None:
    """Add the matches of `record`, which begins at `start`, to `depth_changes`."""
    position = start
    for index in range(bam_records.get_operation_count(record)):
        code, length = get_normalized_operation(record, index)
        if code == MATCH:
            _add_depth(depth_changes, position, position + length)
        position += length * (code in (MATCH, DELETION, SKIP))


@inline
def _append_read(record: Pointer, start: int, span: int, reads: DecodedReads, state: DecoderState) -> None:
    """Append a row to `reads` for each segment of `record` that starts in the task's reference.

    The record covers `span` positions from `start`.
    """
    cursor = state.cursor[0]
    name_hash = _hash_name(record, start, cursor)
    bases = allocate_stack(np.uint8, _CODE_BUFFER_SIZE)
    bam_records.decode_sequence(record, get_pointer(_CODE_PAIRS, 0), bases)
    qualities = bam_records.get_qualities(record)
    has_qualities = qualities[0] != UNAVAILABLE_QUALITY

    reference_length = len(state.junctions) - 1
    operation_count = bam_records.get_operation_count(record)
    position = start
    read_offset = 0
    first_operation = 0
    while first_operation < operation_count and position < reference_length:
        read = reads.table[cursor.row_count]
        _copy_fixed_fields(record, start, span, state.origin, read)
        read.name_hash = name_hash & (1 << _NAME_HASH_BITS) - 1
        read.max_depth = compute_max_depth(name_hash >> _NAME_HASH_BITS)
        read.cigar_offset = cursor.data_bytes
        stop_operation, stop, has_match = _copy_operations(
            record, first_operation, position, reference_length, get_read_cigar(reads, read), read
        )
        if has_match:
            _add_depth(state.depth_changes, position, stop)
        if has_match and position >= 0:
            read.start = position
            read.stop = stop
            if position == start and is_first_overlap(state.boundaries, position, stop):
                read.flags |= COUNTED_FLAG
            _copy_bases(
                get_pointer(bases, read_offset), get_pointer(qualities, read_offset), has_qualities, reads, read
            )
            cursor.row_count += 1
            cursor.data_bytes = get_next_data_offset(read)
        if stop_operation == operation_count:
            break
        _, intron_length = bam_records.get_operation(record, stop_operation)
        position = stop + intron_length
        read_offset += read.length
        first_operation = stop_operation + 1
        cursor.junction_count += 1
        if 0 <= stop <= reference_length:
            state.junctions[stop] |= INTRON_START
        if 0 <= position <= reference_length:
            state.junctions[position] |= INTRON_STOP


@inline
def _hash_name(record: Pointer, start: int, cursor: _Cursor) -> int:
    """Return a 62-bit hash of the name of `record`, which begins at `start`, and store the record in `cursor`."""
    name = bam_records.get_name(record)
    polynomial = 0
    for index in range(bam_records.get_name_length(record)):
        polynomial = polynomial * 131 + name[index]
    # In a file whose names were removed, consecutive reads must not share one hash. Two may, since they can be mates.
    is_repeat = polynomial == cursor.previous_name_polynomial and start == cursor.previous_start
    cursor.name_repeat_count = cursor.name_repeat_count + 1 if is_repeat else 0
    cursor.previous_name_polynomial = polynomial
    cursor.previous_start = start
    return to_int64(mix_hash(np.uint64(polynomial + (cursor.name_repeat_count // 2 << 40))) >> np.uint64(2))


@inline
def _copy_fixed_fields(record: Pointer, start: int, span: int, origin: int, read: Read) -> None:
    """Set the flags, mapping quality, mate and fragment of `read` from `record`, which covers `span` from `start`.

    All positions but those of `record` are relative to `origin`.
    """
    flags = bam_records.get_flags(record)
    read.flags = flags
    mapping_quality = bam_records.get_mapping_quality(record)
    is_unavailable = mapping_quality == UNAVAILABLE_QUALITY
    read.mapping_quality = read_filters.ASSUMED_MAPPING_QUALITY if is_unavailable else mapping_quality
    mate_start = min(max(bam_records.get_mate_position(record) - origin, 0), UNBOUNDED)
    read.mate_start = mate_start

    read.fragment_start = 0
    read.fragment_stop = 0
    fragment_length = bam_records.get_template_length(record)
    strand_flags = flags & (PAIRED_FLAG | MATE_UNMAPPED_FLAG | REVERSE_STRAND_FLAG | MATE_REVERSE_STRAND_FLAG)
    if strand_flags == PAIRED_FLAG | REVERSE_STRAND_FLAG and fragment_length != 0 and start + span > mate_start:
        read.fragment_start = mate_start
        read.fragment_stop = UNBOUNDED
    elif strand_flags == PAIRED_FLAG | MATE_REVERSE_STRAND_FLAG and fragment_length > 0:
        read.fragment_start = -UNBOUNDED
        read.fragment_stop = min(max(start + fragment_length, 0), UNBOUNDED)


@inline
def _copy_operations(
    record: Pointer, first_operation: int, start: int, max_stop: int, cigar: Pointer, read: Read
) -> tuple[int, int, bool]:
    """Write the segment of `record` that begins at `first_operation` and `start` to `cigar`, up to `max_stop`.

    Set the length and the operation count of `read`. Return the index of the operation after the segment, the
    segment's stop position, and whether it has a match.
    """
    operation_count = bam_records.get_operation_count(record)
    index = first_operation
    position = start
    copied_count = 0
    previous_code = SKIP
    read.length = 0
    has_match = False
    while index < operation_count:
        code, length = get_normalized_operation(record, index)
        if code == SKIP and length > 0:
            break
        index += 1
        if consumes_reference(code):
            if position + length > max_stop:
                length = max_stop - position
                index = operation_count
            position += length
        if code == HARD_CLIP or length == 0:
            continue
        if code == previous_code:
            cigar[copied_count - 1] += bam_records.pack_operation(0, length)
        else:
            cigar[copied_count] = bam_records.pack_operation(code, length)
            copied_count += 1
        previous_code = code
        read.length += length * consumes_read(code)
        has_match |= code == MATCH
    read.operation_count = copied_count
    return index, position, has_match


@inline
def _copy_bases(bases: Pointer, qualities: Pointer, has_qualities: bool, reads: DecodedReads, read: Read) -> None:
    """Store the `bases` of `read` in `reads`, and its `qualities` if `has_qualities`, or else the assumed quality."""
    length = to_int64(read.length)
    read.qualities_offset = read.cigar_offset + OPERATION_BYTES * read.operation_count
    read.bases_offset = read.qualities_offset + length
    target_qualities = get_pointer(reads.data, read.qualities_offset)
    copy_values(qualities, target_qualities, length)
    copy_values(bases, get_pointer(reads.data, read.bases_offset), length)
    if not has_qualities:
        for index in range(length):
            target_qualities[index] = read_filters.ASSUMED_BASE_QUALITY
    has_reference_base = False
    for index in range(length):
        has_reference_base |= bases[index] == REFERENCE_BASE
    read.flags |= REFERENCE_BASES_FLAG * has_reference_base
