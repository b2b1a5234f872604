"""The reads of SAM text as FASTQ text, under the same rules as those of BAM files. The header is not needed."""

import itertools
import re
from collections.abc import Iterator
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.likelihoods.packed_regions import MAX_TEXT_QUALITY, PHRED_OFFSET
from genokern.formats.reads.bam_records import REVERSE_STRAND_FLAG
from genokern.formats.reads.fastq_conversion import (
    append_match_row,
    count_filtered_record,
    create_filtered_counts,
    create_match_rows,
    frame_fastq_record,
    summarize_filtered_records,
)
from genokern.formats.reads.fastx_parser import CARRIAGE_RETURN, FASTQ_MARKER, LINE_FEED, PADDING, SPACE
from genokern.formats.reads.reference_matches import AlignedRead, MatchResolver
from genokern.input_summary import InputSummary
from genokern.io.input_files import validate_text
from genokern.jit.cpu import VECTOR_BITS, inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros, to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import load, movemask

_TAB = ord("\t")
_ABSENT = ord("*")
_ZERO = ord("0")
_FIELD_COUNT = 11
_BOUND_COUNT = _FIELD_COUNT + 1
_FLAG_FIELD = 1
_SEQ_FIELD = 9
_QUAL_FIELD = 10
_MIN_RECORD_BYTES = 2 * _FIELD_COUNT
_VECTOR_BYTES = VECTOR_BITS // 8
_MAX_QUALITY_SYMBOL = PHRED_OFFSET + MAX_TEXT_QUALITY
_CIGAR_OPERATION = re.compile(rb"(\d{1,10})([MIDNSHP=X])")


class _SamErrorCode(IntEnum):
    MISSING_FIELDS = 1
    INVALID_FLAG = 2
    INVALID_QUALITIES = 3


_ERROR_MESSAGES: dict[int, str] = {
    _SamErrorCode.MISSING_FIELDS: (
        f"a SAM record needs {_FIELD_COUNT} tab-separated fields; the file is truncated or corrupt"
    ),
    _SamErrorCode.INVALID_FLAG: "the FLAG of this SAM record is not a decimal number",
    _SamErrorCode.INVALID_QUALITIES: (
        "SEQ and QUAL of this SAM record differ in length; the file is truncated or corrupt"
    ),
}


def _build_base_table(bases: bytes) -> NDArray[np.uint8]:
    """Return a table that maps `ACGTU=` in either case to `bases`, and any other byte to N."""
    table = np.full(256, ord("N"), np.uint8)
    table[list(b"ACGTU=acgtu=")] = list(2 * bases)
    return table


_BASES = _build_base_table(b"ACGTT=")
_COMPLEMENTS = _build_base_table(b"TGCAA=")


def convert_sam_to_fastq(
    source: Iterator[bytes], resolver: MatchResolver, max_record_bytes: int, summary: InputSummary
) -> Iterator[bytes]:
    """Yield FASTQ text for the SAM chunks of `source`, and add the filtered records to `summary`.

    `resolver` replaces `=` in the bases. A line of over `max_record_bytes` raises an `InputError`.
    """
    path = resolver.path
    filtered_counts = create_filtered_counts()
    pending = b""
    line_number = 1
    has_reads = False
    for chunk in itertools.chain(source, [b"\n"]):
        validate_text(chunk, path)
        if len(pending) > max_record_bytes:
            raise InputError(
                f"{path}, line {line_number}: this record is too long for {format_option('memory')}; raise that limit"
            )
        data = b"".join([pending, chunk, bytes(PADDING)])
        data_length = data.rfind(b"\n") + 1
        pending = data[data_length:-PADDING]
        text = np.empty(2 * data_length + PADDING, np.uint8)
        match_rows = create_match_rows(data_length // _MIN_RECORD_BYTES)
        error_code, line_count, text_length, match_count = _convert_lines(
            np.frombuffer(data, np.uint8), data_length, text, filtered_counts, match_rows
        )
        line_number += line_count
        if error_code:
            raise InputError(f"{path}, line {line_number}: {_ERROR_MESSAGES[error_code]}")
        if match_count:
            reads = (_parse_alignment(data, *row) for row in match_rows[:match_count].tolist())
            resolver.resolve_matches(text[:text_length], reads)
        has_reads |= text_length > 0
        yield text[:text_length].tobytes()
    summarize_filtered_records(filtered_counts, has_reads, path, summary)


def _parse_alignment(data: bytes, record_offset: int, text_offset: int, length: int) -> AlignedRead:
    """Return the alignment of the record at `record_offset` of `data`, with `length` bases at `text_offset`."""
    line = data[record_offset : data.index(b"\n", record_offset)]
    name, flags, contig, position, _, cigar, _ = line.split(b"\t", 6)
    operations = [(int(digits), operator[0]) for digits, operator in _CIGAR_OPERATION.findall(cigar)]
    start = int(position[:20]) - 1 if position.isdigit() else -1
    return AlignedRead(name, contig, start, operations, bool(int(flags) & REVERSE_STRAND_FLAG), text_offset, length)


@inline
def _split_line(source: Pointer, start: int, bounds: Pointer) -> tuple[int, int]:
    """Return the number of fields on the line at `start`, and the offset of the next line.

    Mandatory field `i` gets the bytes from `bounds[i]` up to `bounds[i + 1] - 1`.
    """
    bounds[0] = start
    field_count = 0
    offset = start
    while True:
        chunk = load(source, offset, _VECTOR_BYTES)
        separator_bits = movemask((chunk == _TAB) | (chunk == LINE_FEED))
        while separator_bits:
            end = offset + count_trailing_zeros(separator_bits)
            separator_bits &= separator_bits - 1
            field_count += 1
            if field_count <= _FIELD_COUNT:
                bounds[field_count] = end + 1
            if source[end] == LINE_FEED:
                return field_count, end + 1
        offset += _VECTOR_BYTES


@inline
def _parse_flags(source: Pointer, start: int, stop: int) -> int:
    """Return the decimal number from `start` up to `stop`, or -1 if it is not one of up to five digits."""
    if not 0 < stop - start <= 5:
        return -1
    flags = 0
    for offset in rolled(stop - start):
        digit = to_int64(source[start + offset]) - _ZERO
        if not 0 <= digit <= 9:
            return -1
        flags = 10 * flags + digit
    return flags


@inline
def _get_field_length(source: Pointer, bounds: Pointer, field_index: int) -> int:
    """Return the length of field `field_index` without trailing whitespace such as CR."""
    length = bounds[field_index + 1] - 1 - bounds[field_index]
    while length and source[bounds[field_index] + length - 1] in (CARRIAGE_RETURN, SPACE):
        length -= 1
    return length


@inline
def _write_read(
    bases: Pointer, qualities: Pointer, length: int, has_qualities: bool, flags: int, target: Pointer
) -> None:
    """Write `length` `bases` and `qualities` as a FASTQ record at `target`, on the sequenced strand given by `flags`.

    Unless `has_qualities`, all bases get the maximum quality.
    """
    target_bases = get_pointer(target, 2)
    target_qualities = get_pointer(target, length + 5)
    if flags & REVERSE_STRAND_FLAG:
        for index in rolled(length):
            target_bases[index] = _COMPLEMENTS[bases[length - 1 - index]]
    else:
        for index in rolled(length):
            target_bases[index] = _BASES[bases[index]]
    if not has_qualities:
        for index in range(length):
            target_qualities[index] = _MAX_QUALITY_SYMBOL
    elif flags & REVERSE_STRAND_FLAG:
        for index in range(length):
            target_qualities[index] = qualities[length - 1 - index]
    else:
        for index in range(length):
            target_qualities[index] = qualities[index]
    frame_fastq_record(target, length)


@kernel
def _convert_lines(
    data: NDArray[np.uint8],
    data_length: int,
    text: NDArray[np.uint8],
    filtered_counts: NDArray[np.int64],
    match_rows: NDArray[np.void],
) -> tuple[int, int, int, int]:
    """Convert the SAM lines of `data` to FASTQ records, up to the first invalid line.

    Args:
        data: [data_length + PADDING or more]. The SAM text, whose first `data_length` bytes end with a line feed.
        data_length: The number of bytes to convert.
        text: [2 * data_length + PADDING]. Receives the FASTQ text.
        filtered_counts: [reason]. Incremented for each filtered record.
        match_rows: [record]. Receives the records whose bases contain `=`.

    Returns:
        The value of a `_SamErrorCode` or 0, the number of valid lines, the length of the FASTQ text, and the number of
        `match_rows`.
    """
    source = get_pointer(data, 0)
    bounds = allocate_stack(np.int64, _BOUND_COUNT)
    next_line_start = 0
    line_count = 0
    text_length = 0
    match_count = 0
    while next_line_start < data_length:
        start = next_line_start
        field_count, next_line_start = _split_line(source, start, bounds)
        is_header = source[start] == FASTQ_MARKER and source[start + 3] == _TAB
        is_blank = field_count == 1 and not _get_field_length(source, bounds, 0)
        if not (is_header or is_blank):
            if field_count < _FIELD_COUNT or next_line_start - start < _MIN_RECORD_BYTES:
                return _SamErrorCode.MISSING_FIELDS.value, line_count, 0, 0
            flags = _parse_flags(source, bounds[_FLAG_FIELD], bounds[_FLAG_FIELD + 1] - 1)
            if flags < 0:
                return _SamErrorCode.INVALID_FLAG.value, line_count, 0, 0
            bases = get_pointer(source, bounds[_SEQ_FIELD])
            qualities = get_pointer(source, bounds[_QUAL_FIELD])
            length = 0 if bases[0] == _ABSENT else _get_field_length(source, bounds, _SEQ_FIELD)
            quality_count = _get_field_length(source, bounds, _QUAL_FIELD)
            has_qualities = quality_count != 1 or qualities[0] != _ABSENT
            if has_qualities and quality_count != length:
                return _SamErrorCode.INVALID_QUALITIES.value, line_count, 0, 0
            if not count_filtered_record(flags, length, filtered_counts):
                _write_read(bases, qualities, length, has_qualities, flags, get_pointer(text, text_length))
                match_count = append_match_row(text, text_length + 2, length, start, match_rows, match_count)
                text_length += 2 * length + 6
        line_count += 1
    return 0, line_count, text_length, match_count
