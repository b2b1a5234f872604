"""The parser of FASTA and FASTQ text, wrapped or not, with LF or CRLF line endings.

It converts a block of complete records to a sequence buffer. For each record, that contains its marker, `>` or `@`,
followed by its bases without whitespace. A marker is not a base, so no k-mer spans two records.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PHRED_OFFSET
from genokern.jit.cpu import VECTOR_BITS, inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros, popcount
from genokern.jit.memory import Pointer, get_pointer
from genokern.jit.vector import load, movemask, store

PADDING = 256
"""The bytes that text and sequence buffers need past their end, for vector accesses. In text they are line feeds."""
FASTA_MARKER = ord(">")
FASTQ_MARKER = ord("@")
PLUS = ord("+")
COMMENT_MARKER = ord(";")
TITLE_MARKER = ord("#")
LINE_FEED = ord("\n")
CARRIAGE_RETURN = ord("\r")
SPACE = ord(" ")
CASE_BIT = 0x20
NO_RECORD_OFFSETS = np.empty((0, 2), np.int64)
"""The `record_offsets` of a caller that does not need them."""

_MIN_ALPHABETIC = ord("A")
_LOWER_CASE_URACIL = ord("u")
_VECTOR_BYTES = VECTOR_BITS // 8


class ParseErrorCode(IntEnum):
    """The ways in which a record can be invalid."""

    TRUNCATED = 1
    MISSING_MARKER = 2
    MISSING_PLUS = 3
    LENGTH_MISMATCH = 4
    ZERO_BYTE = 5
    MARKER_IN_SEQUENCE = 6


ERROR_MESSAGES: dict[int, str] = {
    ParseErrorCode.TRUNCATED: "this read is truncated; copy or create the file again",
    ParseErrorCode.MISSING_MARKER: "expected the name line of a read, starting with @",
    ParseErrorCode.MISSING_PLUS: "this read has no + line and no qualities",
    ParseErrorCode.LENGTH_MISMATCH: "the bases and the qualities of this read differ in length",
    ParseErrorCode.ZERO_BYTE: "this record contains zero bytes; the file is corrupt, so copy or create it again",
    ParseErrorCode.MARKER_IN_SEQUENCE: (
        "this FASTA sequence contains > or @; start each name on a new line, and do not mix in FASTQ"
    ),
}


class ParseResult(NamedTuple):
    """The outcome of parsing a block."""

    output_length: int
    """The number of markers and bases in the sequence buffer."""
    read_count: int
    """The number of records, including the filtered ones."""
    filtered_count: int
    """The number of records that the quality filter removed."""
    error_code: int = 0
    """The value of a `ParseErrorCode`, or 0."""
    stop_offset: int = 0
    """The offset in the text at which parsing stopped. After an error, that is the start of the invalid record."""


@inline
def is_low_quality(low_quality_count: int, base_count: int) -> bool:
    """Return whether `low_quality_count` exceeds a tenth of a read's `base_count`, which is SMUFIN's filter."""
    return 10 * low_quality_count > base_count


@inline
def is_marker(byte: np.uint8) -> bool:
    """Return whether `byte` starts a FASTA or FASTQ record."""
    return (byte == FASTA_MARKER) | (byte == FASTQ_MARKER)


@inline
def _find_line_feed(text: Pointer, offset: int) -> int:
    """Return the offset of the first line feed in `text` from `offset` on. The padding guarantees one."""
    while True:
        line_feed_bits = movemask(load(text, offset, _VECTOR_BYTES) == LINE_FEED)
        if line_feed_bits:
            return offset + count_trailing_zeros(line_feed_bits)
        offset += _VECTOR_BYTES


@inline
def _copy_line(text: Pointer, offset: int, target: Pointer, threshold: int) -> tuple[int, int, int]:
    """Copy the line at `offset` of `text` to `target` without its whitespace, overwriting up to one vector more.

    Return the offset of the next line, or -1 if the line contains a zero byte; the number of copied bytes; and the
    number of them that are below `threshold`.
    """
    copied_count = 0
    below_threshold_count = 0
    while True:
        chunk = load(text, offset, _VECTOR_BYTES)
        store(target, copied_count, chunk)
        whitespace_bits = movemask(chunk <= SPACE)
        run_length = min(count_trailing_zeros(whitespace_bits), _VECTOR_BYTES)
        run_bits = (whitespace_bits - 1) & ~whitespace_bits
        below_threshold_count += popcount(movemask(chunk < threshold) & run_bits)
        offset += run_length
        copied_count += run_length
        if whitespace_bits:
            offset += 1
            if text[offset - 1] == LINE_FEED or text[offset - 1] == 0:
                return offset if text[offset - 1] else -1, copied_count, below_threshold_count


@inline
def _contains_marker(bases: Pointer, length: int) -> bool:
    """Return whether the first `length` `bases` contain a marker, as after a file without a final line feed."""
    has_marker = False
    for index in range(length):
        has_marker |= is_marker(bases[index])
    return has_marker


@kernel
def replace_uracil(sequences: NDArray[np.uint8]) -> None:
    """Replace each U in the one-dimensional buffer `sequences` by T, in the same case."""
    for index in range(len(sequences)):
        sequences[index] -= np.uint8(sequences[index] | CASE_BIT == _LOWER_CASE_URACIL)


@kernel
def parse_fasta(
    text: NDArray[np.uint8], text_length: int, sequences: NDArray[np.uint8], record_offsets: NDArray[np.int64]
) -> ParseResult:
    """Parse the FASTA records in `text[:text_length]` into `sequences`, and return the counts or the first error.

    Args:
        text: [text_length + PADDING], padded with line feeds.
        text_length: The number of bytes to parse.
        sequences: [text_length + PADDING]. Receives the markers and bases.
        record_offsets: [record, 2], or empty. Receives the offset of each marker in `text` and in `sequences`.
    """
    source = get_pointer(text, 0)
    offset = 0
    record_start = 0
    output_length = 0
    read_count = 0
    while offset < text_length:
        if source[offset] == FASTA_MARKER:
            sequences[output_length] = FASTA_MARKER
            if len(record_offsets):
                record_offsets[read_count, 0] = offset
                record_offsets[read_count, 1] = output_length
            record_start = offset
            offset = _find_line_feed(source, offset) + 1
            output_length += 1
            read_count += 1
        elif source[offset] in (COMMENT_MARKER, TITLE_MARKER):
            offset = _find_line_feed(source, offset) + 1
        else:
            bases = get_pointer(sequences, output_length)
            offset, copied_count, non_alphabetic_count = _copy_line(source, offset, bases, _MIN_ALPHABETIC)
            if offset < 0:
                return ParseResult(output_length, read_count, 0, ParseErrorCode.ZERO_BYTE.value, record_start)
            if non_alphabetic_count and _contains_marker(bases, copied_count):
                return ParseResult(output_length, read_count, 0, ParseErrorCode.MARKER_IN_SEQUENCE.value, record_start)
            output_length += copied_count
    return ParseResult(output_length, read_count, 0, 0, text_length)


@kernel
def parse_fastq(
    text: NDArray[np.uint8],
    text_length: int,
    sequences: NDArray[np.uint8],
    record_offsets: NDArray[np.int64],
    min_quality: int,
    min_upper_case_quality: int,
) -> ParseResult:
    """Parse the FASTQ records in `text[:text_length]` into `sequences`, and return the counts or the first error.

    Args:
        text: [text_length + PADDING], padded with line feeds.
        text_length: The number of bytes to parse.
        sequences: [text_length + PADDING]. Receives the markers and bases, and temporarily the qualities of one read.
        record_offsets: [record, 2], or empty. Receives the offset of each marker in `text` and in `sequences`.
        min_quality: The Phred threshold of the filter `is_low_quality`.
        min_upper_case_quality: Bases below this Phred quality become lower case, and the others upper case.
            With 0, the case is preserved.
    """
    source = get_pointer(text, 0)
    offset = 0
    output_length = 0
    read_count = 0
    filtered_count = 0
    while offset < text_length:
        record_start = offset
        if source[record_start] != FASTQ_MARKER:
            if not 0 < source[record_start] <= SPACE:
                error_code = ParseErrorCode.MISSING_MARKER if source[record_start] else ParseErrorCode.ZERO_BYTE
                return ParseResult(output_length, read_count, filtered_count, error_code.value, record_start)
            offset += 1
            continue

        offset = _find_line_feed(source, record_start) + 1
        bases = get_pointer(sequences, output_length + 1)
        base_count = 0
        while 0 <= offset < text_length and source[offset] != PLUS:
            if source[offset] == FASTQ_MARKER:
                error_code = ParseErrorCode.MISSING_PLUS
                return ParseResult(output_length, read_count, filtered_count, error_code.value, record_start)
            offset, copied_count, _ = _copy_line(source, offset, get_pointer(bases, base_count), 0)
            base_count += copied_count
        if offset >= text_length:
            return ParseResult(output_length, read_count, filtered_count, ParseErrorCode.TRUNCATED.value, record_start)

        if offset >= 0:
            offset = _find_line_feed(source, offset) + 1
        quality_count = 0
        low_quality_count = 0
        while 0 <= offset < text_length and quality_count < base_count:
            target = get_pointer(bases, base_count + quality_count)
            offset, copied_count, below_threshold_count = _copy_line(source, offset, target, PHRED_OFFSET + min_quality)
            quality_count += copied_count
            low_quality_count += below_threshold_count
        if offset < 0:
            return ParseResult(output_length, read_count, filtered_count, ParseErrorCode.ZERO_BYTE.value, record_start)
        if quality_count != base_count:
            error_code = ParseErrorCode.TRUNCATED if quality_count < base_count else ParseErrorCode.LENGTH_MISMATCH
            return ParseResult(output_length, read_count, filtered_count, error_code.value, record_start)

        if len(record_offsets):
            record_offsets[read_count, 0] = record_start
            record_offsets[read_count, 1] = output_length
        read_count += 1
        if is_low_quality(low_quality_count, base_count):
            filtered_count += 1
        else:
            for index in range(base_count if min_upper_case_quality else 0):
                is_lower_case = bases[base_count + index] < np.uint8(PHRED_OFFSET + min_upper_case_quality)
                bases[index] = bases[index] | CASE_BIT if is_lower_case else bases[index] & ~CASE_BIT
            sequences[output_length] = FASTQ_MARKER
            output_length += 1 + base_count
    return ParseResult(output_length, read_count, filtered_count, 0, text_length)
