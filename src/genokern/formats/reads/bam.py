"""The reads of BAM files as FASTQ text.

Secondary and supplementary records and those without a sequence are filtered out. The others are restored to the strand
that was sequenced. A kernel does that, since pysam's record objects would take longer than all the counting.
"""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.likelihoods.packed_regions import MAX_TEXT_QUALITY, PHRED_OFFSET
from genokern.formats.reads import bam_records
from genokern.formats.reads.bam_records import (
    CIGAR_OPERATORS,
    FIXED_FIELDS_DTYPE,
    FIXED_RECORD_BYTES,
    REVERSE_STRAND_FLAG,
)
from genokern.formats.reads.fastq_conversion import (
    append_match_row,
    count_filtered_record,
    create_filtered_counts,
    create_match_rows,
    frame_fastq_record,
    summarize_filtered_records,
)
from genokern.formats.reads.reference_matches import AlignedRead, MatchResolver
from genokern.formats.reads.signatures import BAM_MAGIC
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.jit.cpu import get_python_function, inline, kernel
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.memory import get_pointer

_MAX_CONTIG_NAME_BYTES = 2**16
_CORRUPT = -1
_BASES = bytes(base if base in b"=ACGT" else ord("N") for base in bam_records.SEQUENCE_CHARACTERS)
_FORWARD_PAIRS = bam_records.create_pair_table(_BASES)
_REVERSE_COMPLEMENT_PAIRS = bam_records.create_pair_table(
    _BASES.translate(bytes.maketrans(b"ACGT", b"TGCA")), is_reversed=True
)


def convert_bam_to_fastq(
    source: Iterator[bytes], resolver: MatchResolver, max_record_bytes: int, summary: InputSummary
) -> Iterator[bytes]:
    """Yield FASTQ text for the decompressed BAM chunks of `source`, and add the filtered records to `summary`.

    `resolver` replaces each `=` by its reference base. A record over `max_record_bytes` raises an `InputError`.
    """
    path = resolver.path
    contigs, data = _read_header(source, path, needs_contigs=resolver.reference is not None)
    filtered_counts = create_filtered_counts()
    has_reads = False
    while True:
        text = np.empty(len(data) * 3 // 2 + 8, np.uint8)
        match_rows = create_match_rows(len(data) // FIXED_RECORD_BYTES)
        consumed_bytes, text_length, match_count = _convert_records(
            np.frombuffer(data, np.uint8), text, filtered_counts, match_rows
        )
        if consumed_bytes == _CORRUPT or len(data) - consumed_bytes > max_record_bytes:
            raise InputError(f"{path} has a record that is corrupt, or too long for {format_option('memory')}")
        if match_count:
            resolver.resolve_matches(text[:text_length], _parse_alignments(data, contigs, match_rows[:match_count]))
        has_reads |= text_length > 0
        yield text[:text_length].tobytes()
        chunk = next(source, None)
        if chunk is None:
            break
        data = data[consumed_bytes:] + chunk
    if consumed_bytes < len(data):
        raise InputError(f"{path} is truncated in a record; copy or create it again")
    summarize_filtered_records(filtered_counts, has_reads, path, summary)


def _read_header(source: Iterator[bytes], path: PathLike, needs_contigs: bool) -> tuple[list[bytes], bytes]:
    """Consume the header from `source`. Return its contig names if `needs_contigs`, and the rest of its last chunk."""
    data = b""
    offset = len(BAM_MAGIC)
    error = InputError(f"{path} has a BAM header that is corrupt or truncated; copy or create it again")

    def read_bytes(byte_count: int) -> bytes:
        nonlocal data, offset
        while len(data) < offset + byte_count:
            chunk = next(source, None)
            if chunk is None:
                raise error
            remaining_offset = max(offset - len(data), 0)
            data = data[offset:] + chunk
            offset = remaining_offset
        offset += byte_count
        return data[offset - byte_count : offset]

    def read_length() -> int:
        return int.from_bytes(read_bytes(4), "little")

    text_length = read_length()
    offset += text_length
    contigs = []
    for _ in range(read_length()):
        name_length = read_length()
        if not 0 < name_length <= _MAX_CONTIG_NAME_BYTES:
            raise error
        # The contig's length follows its name.
        name = read_bytes(name_length + 4)[:name_length]
        if needs_contigs:
            contigs.append(name.rstrip(b"\0"))
    return contigs, data[offset:]


def _parse_alignments(data: bytes, contigs: list[bytes], match_rows: NDArray[np.void]) -> Iterator[AlignedRead]:
    """Yield the alignment of each record of `data` that `match_rows` lists. `contigs` are the header's names."""
    unpack_operation = get_python_function(bam_records.unpack_operation)
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data, np.uint8), FIXED_RECORD_BYTES)
    fixed_fields = windows[match_rows["record_offset"]].view(FIXED_FIELDS_DTYPE).ravel()
    field_rows = fixed_fields[["contig_id", "position", "name_length", "operation_count", "flags"]].tolist()
    for fields, (record_offset, text_offset, length) in zip(field_rows, match_rows.tolist(), strict=True):
        contig_id, position, name_length, operation_count, flags = fields
        name_offset = record_offset + FIXED_RECORD_BYTES
        operations = map(unpack_operation, struct.unpack_from(f"<{operation_count}I", data, name_offset + name_length))
        cigar = [(size, CIGAR_OPERATORS[code]) for code, size in operations if code < len(CIGAR_OPERATORS)]
        name = data[name_offset : name_offset + name_length - 1]
        contig = contigs[contig_id] if 0 <= contig_id < len(contigs) else b"*"
        yield AlignedRead(name, contig, position, cigar, bool(flags & REVERSE_STRAND_FLAG), text_offset, length)


@inline
def _encode_quality(quality: np.uint8) -> int:
    """Return the FASTQ character of the base `quality`. An unavailable quality becomes the highest."""
    return to_int64(min(quality, np.uint8(MAX_TEXT_QUALITY))) + PHRED_OFFSET


@kernel
def _convert_records(
    data: NDArray[np.uint8], text: NDArray[np.uint8], filtered_counts: NDArray[np.int64], match_rows: NDArray[np.void]
) -> tuple[int, int, int]:
    """Convert the complete records of `data` to FASTQ in `text`, which is at least half as large again.

    Return the consumed bytes of `data` or `_CORRUPT`, the length of `text`, and the number of `match_rows`.
    """
    offset = 0
    text_length = 0
    match_count = 0
    while offset + FIXED_RECORD_BYTES <= len(data):
        record_offset = offset
        record = get_pointer(data, record_offset)
        if not bam_records.has_valid_lengths(record):
            return _CORRUPT, 0, 0
        record_bytes = bam_records.get_record_bytes(record)
        if offset + record_bytes > len(data):
            break
        offset += record_bytes
        flags = bam_records.get_flags(record)
        length = bam_records.get_sequence_length(record)
        if count_filtered_record(flags, length, filtered_counts):
            continue
        qualities = bam_records.get_qualities(record)
        target_bases = get_pointer(text, text_length + 2)
        target_qualities = get_pointer(text, text_length + length + 5)
        if flags & REVERSE_STRAND_FLAG:
            bam_records.decode_reversed_sequence(record, get_pointer(_REVERSE_COMPLEMENT_PAIRS, 0), target_bases)
            for index in range(length):
                target_qualities[index] = _encode_quality(qualities[length - 1 - index])
        else:
            bam_records.decode_sequence(record, get_pointer(_FORWARD_PAIRS, 0), target_bases)
            for index in range(length):
                target_qualities[index] = _encode_quality(qualities[index])
        # This also repairs the byte beside the bases that decoding may have overwritten.
        frame_fastq_record(get_pointer(text, text_length), length)
        match_count = append_match_row(text, text_length + 2, length, record_offset, match_rows, match_count)
        text_length += 2 * length + 6
    return offset, text_length, match_count
