"""The two text formats of PairHMM input, read in blocks that can be parsed independently.

Batches: a line `R H`, then R lines `read qualities insertion deletion continuation`, then H lines with a haplotype.
Pair lines: `haplotype read qualities insertion deletion continuation`, and an optional likelihood, which is ignored.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.likelihoods.packed_regions import MAX_TEXT_QUALITY, PHRED_OFFSET, PackedRegions
from genokern.formats.tables.fields import Lines, split_lines
from genokern.io.input_files import read_block, validate_text
from genokern.io.input_streams import count_lines
from genokern.io.paths import PathLike
from genokern.jit.cpu import inline, kernel
from genokern.jit.loops import rolled
from genokern.jit.memory import get_pointer

BLOCK_BYTES = 2**20
_HEADER_PATTERN = re.compile(rb"[\r\n][ \t]*\d+[ \t]+\d+[ \t]*[\r\n]")
_FIRST_LINE_PATTERN = re.compile(rb"(?:^|[\r\n])(?!#)[ \t]*(\S[^\r\n]*)")
_INITIAL_SEARCH_BYTES = 2**15
_TRACK_NAMES = ("bases", "base qualities", "insertion qualities", "deletion qualities", "gap continuation qualities")
_READ_FIELD_COUNT = len(_TRACK_NAMES)
_HEADER_FIELD_COUNT = 2
_HAPLOTYPE_FIELD_COUNT = 1
_MAX_COUNT_DIGITS = 18
_DIGIT_ZERO = ord("0")
# The text, the reader's next block, and the packed tracks with their copies in upper case.
_MEMORY_PER_BYTE = 6
# The offsets of up to seven fields and the arrays that index them, or the Python objects of a pair line.
_MEMORY_PER_LINE = 300


class _FieldEncoding(NamedTuple):
    """A byte is valid if it is from `min_byte` to `max_byte` after `case_bit` is set. `offset` is subtracted."""

    min_byte: int
    max_byte: int
    case_bit: int
    offset: int
    description: str


_BASE_ENCODING = _FieldEncoding(ord("a"), ord("z"), ord("a") - ord("A"), 0, "letters, with no quotes, gaps or =")
_QUALITY_ENCODING = _FieldEncoding(PHRED_OFFSET, PHRED_OFFSET + MAX_TEXT_QUALITY, 0, PHRED_OFFSET, "Phred + 33")


@dataclass(frozen=True)
class RegionBlock:
    """Complete batches or pair lines of the file at `path`, from the 1-based `first_line` on."""

    path: PathLike
    first_line: int
    text: bytes
    has_pair_lines: bool
    line_count: int

    @property
    def memory_bytes(self) -> int:
        """An upper bound of the memory for reading and parsing the block."""
        return _MEMORY_PER_BYTE * len(self.text) + _MEMORY_PER_LINE * self.line_count


class _RegionLines(NamedTuple):
    """The indices of the lines with the reads and with the haplotypes, and the shape of each region."""

    read_lines: NDArray[np.int64]
    haplotype_lines: NDArray[np.int64]
    shapes: NDArray[np.int64]


def read_blocks(
    stream: BinaryIO, path: PathLike, get_block_scale: Callable[[], int], max_memory_bytes: int = 2**62
) -> Iterator[RegionBlock]:
    """Yield the text of `stream`, which was opened from `path`, split where a batch or pair line starts.

    `get_block_scale` returns the size of the next block as a multiple of `BLOCK_BYTES`. A batch whose text needs more
    than `max_memory_bytes` is rejected before it has been read to its end.
    """
    text = b""
    line_number = 1
    has_pair_lines = None
    while True:
        if _MEMORY_PER_BYTE * len(text) > max_memory_bytes:
            raise InputError(
                f"{path}, line {line_number}: this batch is too large for the memory limit; "
                f"raise {format_option('memory')}"
            )
        # Geometric growth keeps a batch that spans many blocks from being copied for each.
        chunk = read_block(stream, path, max(BLOCK_BYTES * get_block_scale(), len(text) // 2))
        text += chunk
        if has_pair_lines is None:
            text = text.removeprefix(codecs.BOM_UTF8)
            validate_text(text, path)
            first_line = _FIRST_LINE_PATTERN.search(text)
            if chunk and (first_line is None or first_line.end() == len(text)):
                continue
            has_pair_lines = first_line is not None and _is_pair_line(first_line, path)
        # The tokenizer treats zero bytes as white space, which would hide the lines that they replace.
        if b"\0" in chunk:
            corrupt_line = line_number + count_lines(text, text.index(b"\0"))
            raise InputError(f"{path}, line {corrupt_line}: found zero bytes; the file is corrupt, so copy it again")
        if not chunk:
            block_length = len(text)
        elif has_pair_lines:
            block_length = _find_last_line(text)
        else:
            block_length = _find_last_header(text)
        if block_length:
            block = RegionBlock(path, line_number, text[:block_length], has_pair_lines, count_lines(text, block_length))
            line_number += block.line_count
            text = text[block_length:]
            yield block
        if not chunk:
            return


def parse_block(block: RegionBlock) -> tuple[PackedRegions, NDArray[np.int64]]:
    """Return the regions of `block`, and the shapes of the results as the file has them: 1 x 1 for a pair line."""
    lines = split_lines(block.text)
    find_regions = _find_pair_regions if block.has_pair_lines else _find_batches
    read_lines, haplotype_lines, shapes = find_regions(block, lines)
    read_fields = lines.first_field_indices[read_lines] + block.has_pair_lines
    haplotype_fields = lines.first_field_indices[haplotype_lines]
    field_lengths = lines.fields.stops - lines.fields.starts
    read_lengths = field_lengths[read_fields]

    def pack_fields(
        fields: NDArray[np.int64], line_indices: NDArray[np.int64], encoding: _FieldEncoding, name: str
    ) -> NDArray[np.uint8]:
        lengths = field_lengths[fields]
        packed = np.empty(lengths.sum(), np.uint8)
        min_byte, max_byte, case_bit, offset, description = encoding
        invalid_index = _decode_fields(
            lines.fields.text, lines.fields.starts[fields], lengths, min_byte, max_byte, case_bit, offset, packed
        )
        if invalid_index >= 0:
            raise _create_error(block, lines, line_indices[invalid_index], f"the {name} must be {description}")
        # Kernels are compiled for read-only sequences.
        packed.flags.writeable = False
        return packed

    tracks = []
    for track_index, name in enumerate(_TRACK_NAMES):
        track_lengths = field_lengths[read_fields + track_index]
        mismatched_reads = np.flatnonzero(track_lengths != read_lengths)
        if len(mismatched_reads):
            read = mismatched_reads[0]
            message = f"the read has {read_lengths[read]} bases but {track_lengths[read]} {name}; each base needs one"
            raise _create_error(block, lines, read_lines[read], message)
        encoding = _QUALITY_ENCODING if track_index else _BASE_ENCODING
        tracks.append(pack_fields(read_fields + track_index, read_lines, encoding, name))
    bases, qualities, *gap_tracks = tracks
    regions = PackedRegions(
        bases,
        qualities,
        _compute_offsets(read_lengths),
        pack_fields(haplotype_fields, haplotype_lines, _BASE_ENCODING, "haplotype's bases"),
        _compute_offsets(field_lengths[haplotype_fields]),
        _compute_offsets(shapes[:, 0]),
        _compute_offsets(shapes[:, 1]),
        *gap_tracks,
    )
    return regions, np.ones((len(lines), 2), np.int64) if block.has_pair_lines else shapes


def _compute_offsets(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.append(0, np.cumsum(sizes))


def _is_pair_line(first_line: re.Match[bytes], path: PathLike) -> bool:
    """Return whether `first_line` of `path` is a pair line and not a batch's header. If it is neither, raise."""
    field_count = len(first_line[1].split())
    if field_count <= _READ_FIELD_COUNT and field_count != _HEADER_FIELD_COUNT:
        line_number = count_lines(first_line.string, first_line.start(1)) + 1
        raise InputError(
            f"{path}, line {line_number}: found {field_count} fields; a file starts with a batch's two counts or a "
            "pair's six strings, separated by spaces or tabs, and a comment starts with #"
        )
    return field_count > _READ_FIELD_COUNT


def _find_last_line(text: bytes) -> int:
    """Return the offset after the last line end of `text`. A final CR is ignored, since an LF may follow it."""
    return max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1


def _find_last_header(text: bytes) -> int:
    """Return the offset of the last batch header in `text`, or 0."""
    search_bytes = _INITIAL_SEARCH_BYTES
    while True:
        search_start = max(len(text) - search_bytes, 0)
        header_offsets = [header.start() + 1 for header in _HEADER_PATTERN.finditer(text, search_start)]
        if header_offsets or not search_start:
            return header_offsets[-1] if header_offsets else 0
        search_bytes *= 8


def _create_error(block: RegionBlock, lines: Lines, line_index: int, message: str) -> InputError:
    """Return an error with `message` that names the file's line number of `line_index` in the `lines` of `block`."""
    return InputError(f"{block.path}, line {block.first_line - 1 + lines.line_numbers[line_index]}: {message}")


def _find_batches(block: RegionBlock, lines: Lines) -> _RegionLines:
    """Return the regions in the `lines` of `block`, one for each batch."""
    widths = lines.field_counts
    expected_widths = np.empty(len(lines), np.int64)
    shapes = np.empty((len(lines), 2), np.int64)
    stop_line, batch_count = _parse_headers(
        lines.fields.text, lines.fields.starts, lines.fields.stops, lines.first_field_indices, expected_widths, shapes
    )
    invalid_lines = np.flatnonzero(widths[:stop_line] != expected_widths[:stop_line])
    if len(invalid_lines):
        line_index = invalid_lines[0]
        is_haplotype = expected_widths[line_index] == _HAPLOTYPE_FIELD_COUNT
        expected_content = "a haplotype" if is_haplotype else "a read and its four strings of qualities"
        message = (
            f"expected {expected_content} but found {widths[line_index]} fields; "
            "no sequence may be empty, and the batch must have as many lines as its header states"
        )
        raise _create_error(block, lines, line_index, message)
    if stop_line < len(lines):
        message = "expected a batch's numbers of reads and haplotypes, like `53 2`, separated by a space or tab"
        raise _create_error(block, lines, stop_line, message)
    if stop_line > len(lines):
        read_count, haplotype_count = shapes[batch_count - 1].tolist()
        header_line = stop_line - 1 - read_count - haplotype_count
        message = (
            f"this batch has {read_count} reads and {haplotype_count} haplotypes, "
            f"but only {len(lines) - header_line - 1} lines follow; it may be truncated"
        )
        raise _create_error(block, lines, header_line, message)
    read_lines = np.flatnonzero(widths == _READ_FIELD_COUNT)
    return _RegionLines(read_lines, np.flatnonzero(widths == _HAPLOTYPE_FIELD_COUNT), shapes[:batch_count].copy())


@kernel
def _parse_headers(
    text: NDArray[np.uint8],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    first_fields: NDArray[np.int64],
    expected_widths: NDArray[np.int64],
    shapes: NDArray[np.int64],
) -> tuple[int, int]:
    """Follow the chain of batch headers in `text`, whose fields are as in `Lines`.

    It writes each batch's counts to `shapes`, which is [line, 2], and each line's field count to `expected_widths`.
    Returns the line at which a header is missing, which may be past the end, and the number of batches before it.
    """
    line = 0
    batch_count = 0
    while line < len(expected_widths) and first_fields[line + 1] - first_fields[line] == _HEADER_FIELD_COUNT:
        for column in range(_HEADER_FIELD_COUNT):
            start = starts[first_fields[line] + column]
            shapes[batch_count, column] = 0
            for position in range(start, stops[first_fields[line] + column]):
                if not _DIGIT_ZERO <= text[position] <= _DIGIT_ZERO + 9 or position - start >= _MAX_COUNT_DIGITS:
                    return line, batch_count
                shapes[batch_count, column] = 10 * shapes[batch_count, column] + text[position] - _DIGIT_ZERO
        haplotype_line = line + 1 + shapes[batch_count, 0]
        next_header_line = haplotype_line + shapes[batch_count, 1]
        expected_widths[line] = _HEADER_FIELD_COUNT
        for batch_line in range(line + 1, min(next_header_line, len(expected_widths))):
            expected_widths[batch_line] = _READ_FIELD_COUNT if batch_line < haplotype_line else _HAPLOTYPE_FIELD_COUNT
        line = next_header_line
        batch_count += 1
    return line, batch_count


def _find_pair_regions(block: RegionBlock, lines: Lines) -> _RegionLines:
    """Return the regions in the pair `lines` of `block`. Consecutive reads with the same haplotypes form one region."""
    invalid_lines = np.flatnonzero(
        (lines.field_counts <= _READ_FIELD_COUNT) | (lines.field_counts > _READ_FIELD_COUNT + 2)
    )
    if len(invalid_lines):
        line_index = invalid_lines[0]
        message = (
            f"expected a haplotype, a read and four strings of qualities "
            f"but found {lines.field_counts[line_index]} fields; "
            "no sequence may be empty"
        )
        raise _create_error(block, lines, line_index, message)

    def slice_columns(first_column: int, last_column: int) -> list[bytes]:
        spans = zip(
            lines.get_column(first_column).starts.tolist(), lines.get_column(last_column).stops.tolist(), strict=True
        )
        return [block.text[start:stop] for start, stop in spans]

    haplotypes = slice_columns(0, 0)
    reads = slice_columns(1, _READ_FIELD_COUNT)
    read_lines: list[int] = []
    haplotype_lines: list[int] = []
    shapes = []
    start = 0
    while start < len(reads):
        stop = start + 1
        while stop < len(reads) and reads[stop] == reads[start]:
            stop += 1
        region_haplotypes = haplotypes[start:stop]
        haplotype_count = stop - start
        while (
            haplotypes[stop : stop + haplotype_count] == region_haplotypes
            and len(set(reads[stop : stop + haplotype_count])) == 1
        ):
            stop += haplotype_count
        read_lines += range(start, stop, haplotype_count)
        haplotype_lines += range(start, start + haplotype_count)
        shapes.append(((stop - start) // haplotype_count, haplotype_count))
        start = stop
    return _RegionLines(
        np.array(read_lines, np.int64), np.array(haplotype_lines, np.int64), np.array(shapes, np.int64).reshape(-1, 2)
    )


@inline
def _is_out_of_range(byte: np.uint8, min_byte: int, max_byte: int) -> np.uint8:
    return np.uint8(np.uint8(byte - min_byte) > np.uint8(max_byte - min_byte))


@kernel
def _decode_fields(
    text: NDArray[np.uint8],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    min_byte: int,
    max_byte: int,
    case_bit: int,
    offset: int,
    packed: NDArray[np.uint8],
) -> int:
    """Concatenate the fields at `starts` in `text` into `packed`, which has `lengths.sum()` bytes.

    The scalars are those of a `_FieldEncoding`. Returns the index of the first invalid field, or -1.
    """
    target = get_pointer(packed, 0)
    case_mask = np.uint8(case_bit)
    for field in rolled(len(starts)):
        source = get_pointer(text, starts[field])
        is_invalid = np.uint8(0)
        for index in range(lengths[field]):
            folded_byte = np.uint8(source[index] | case_mask)
            is_invalid = np.uint8(is_invalid | _is_out_of_range(folded_byte, min_byte, max_byte))
            target[index] = source[index] - offset
        if is_invalid:
            return field
        target = get_pointer(target, lengths[field])
    return -1
