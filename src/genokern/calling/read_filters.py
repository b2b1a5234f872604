"""The filters on BAM records."""

import numpy as np
from numpy.typing import NDArray

from genokern.calling.counters import CounterIndex
from genokern.calling.reads import MAX_READ_LENGTH, MIN_BASE_QUALITY, MIN_READ_LENGTH, consumes_read
from genokern.formats.alignments.bam_fetch_client import OTHER_SAMPLE_FLAG
from genokern.formats.reads import bam_records
from genokern.formats.reads.bam_records import DELETION, FIXED_RECORD_BYTES, HARD_CLIP, MATCH, SKIP, SOFT_CLIP
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import Pointer, get_pointer

MIN_MAPPING_QUALITY = 20
ASSUMED_MAPPING_QUALITY = 60
ASSUMED_BASE_QUALITY = 30

_INVALID_OPERATION = -1
_EQUIVALENT_CODES = {
    bam_records.PAD: HARD_CLIP,
    bam_records.SEQUENCE_MATCH: MATCH,
    bam_records.SEQUENCE_MISMATCH: MATCH,
}
_NORMALIZED_CODES = tuple(
    _EQUIVALENT_CODES.get(code, code) if code <= bam_records.SEQUENCE_MISMATCH else _INVALID_OPERATION
    for code in range(16)
)
# Assembly cannot call a longer deletion, so it separates segments as an intron does.
_MAX_DELETION_LENGTH = 400


@inline
def get_normalized_operation(record: Pointer, index: int) -> tuple[int, int]:
    """Return the code and the length of the CIGAR operation at `index` of the BAM `record`.

    `=` and `X` become matches, padding becomes a hard clip, and a deletion that is too long to call becomes a skip.
    """
    stored_code, length = bam_records.get_operation(record, index)
    code = _NORMALIZED_CODES[stored_code]
    if code == DELETION and length > _MAX_DELETION_LENGTH:
        code = SKIP
    return code, length


@inline
def classify_record(record: Pointer) -> tuple[CounterIndex, int]:
    """Return the counter of the first filter that rejects `record`, or `PASSED`, and its span on the reference."""
    flags = bam_records.get_flags(record)
    length = bam_records.get_sequence_length(record)
    span, max_segment_span, is_valid = _measure_cigar(record)
    mate_contig_id = bam_records.get_mate_contig_id(record)
    pair_flags = flags & (bam_records.PAIRED_FLAG | bam_records.MATE_UNMAPPED_FLAG)
    has_mapped_mate = pair_flags == bam_records.PAIRED_FLAG and mate_contig_id >= 0
    if flags & bam_records.UNMAPPED_FLAG:
        return CounterIndex.OTHER_SAMPLE if flags & OTHER_SAMPLE_FLAG else CounterIndex.UNMAPPED, 1
    counter = CounterIndex.PASSED
    if flags & OTHER_SAMPLE_FLAG:
        counter = CounterIndex.OTHER_SAMPLE
    elif flags & bam_records.SECONDARY_FLAG:
        counter = CounterIndex.SECONDARY
    elif flags & bam_records.QC_FAILED_FLAG:
        counter = CounterIndex.QC_FAILED
    elif flags & bam_records.DUPLICATE_FLAG:
        counter = CounterIndex.DUPLICATE
    elif bam_records.get_mapping_quality(record) < MIN_MAPPING_QUALITY:
        counter = CounterIndex.LOW_MAPPING_QUALITY
    elif has_mapped_mate and mate_contig_id != bam_records.get_contig_id(record):
        counter = CounterIndex.MATE_ON_OTHER_CONTIG
    elif length == 0:
        counter = CounterIndex.NO_SEQUENCE
    elif max(length, max_segment_span) > MAX_READ_LENGTH:
        counter = CounterIndex.TOO_LONG
    elif not is_valid:
        counter = CounterIndex.INVALID_CIGAR
    elif length < MIN_READ_LENGTH:
        counter = CounterIndex.TOO_SHORT
    elif not _has_usable_base(bam_records.get_qualities(record), length):
        counter = CounterIndex.LOW_BASE_QUALITY
    return counter, max(span, 1)


@kernel
def count_records(data: NDArray[np.uint8], counters: NDArray[np.int64]) -> None:
    """Increment `counters` by the result of `classify_record` for each BAM record in `data`."""
    offset = 0
    while offset + FIXED_RECORD_BYTES <= len(data):
        record = get_pointer(data, offset)
        offset += bam_records.get_record_bytes(record)
        if offset <= len(data):
            counter, _ = classify_record(record)
            counters[counter.value] += 1


@inline
def _measure_cigar(record: Pointer) -> tuple[int, int, bool]:
    """Return the span of `record` on the reference, the maximum span of a segment, and whether its CIGAR is valid."""
    span = 0
    segment_start = 0
    max_segment_span = 0
    read_length = 0
    has_match = False
    has_trailing_clip = False
    is_valid = True
    for index in range(bam_records.get_operation_count(record)):
        code, length = get_normalized_operation(record, index)
        if code == HARD_CLIP or length == 0:
            continue
        is_valid &= code != _INVALID_OPERATION and (code == SOFT_CLIP or not has_trailing_clip)
        has_trailing_clip |= code == SOFT_CLIP and span > 0
        has_match |= code == MATCH
        span += length * (code in (MATCH, DELETION, SKIP))
        read_length += length * consumes_read(code)
        if code == SKIP:
            segment_start = span
        max_segment_span = max(max_segment_span, span - segment_start)
    return span, max_segment_span, is_valid and has_match and read_length == bam_records.get_sequence_length(record)


@inline
def _has_usable_base(qualities: Pointer, length: int) -> bool:
    """Return whether any of the `length` `qualities` reaches `MIN_BASE_QUALITY`."""
    index = 0
    while index < length and qualities[index] < MIN_BASE_QUALITY:
        index += 1
    return index < length


@inline
def is_first_overlap(boundaries: NDArray[np.int64], start: int, stop: int) -> bool:
    """Return whether the first requested position from `start` to `stop` belongs to this task, which then counts it.

    `boundaries` has the stop of the contig's last requested span before this task, then the start and the stop of each
    of this task's spans.
    """
    low = 1
    high = len(boundaries) // 2 + 1
    while low < high:
        middle = low + high >> 1
        if boundaries[2 * middle] <= start:
            low = middle + 1
        else:
            high = middle
    return start >= boundaries[0] and 2 * low < len(boundaries) and boundaries[2 * low - 1] < stop
