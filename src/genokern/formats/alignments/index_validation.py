"""Validating that a .bai, .csi or .crai index is intact and describes its BAM or CRAM file.

Copies have arbitrary timestamps, so only the contents count: sampled entries must point to the records that they
describe, and no aligned record may follow the last entry.
"""

import os
import zlib
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.reads.bam_records import read_uint_le
from genokern.io.input_files import read_bytes
from genokern.jit.cpu import kernel
from genokern.jit.memory import get_pointer

_MAX_SAMPLED_ENTRY_COUNT = 32
_CORRUPT = -1
# One bin of a BAM index: its contig, its span, and the virtual offsets of its records.
_BIN_DTYPE = np.dtype([(name, np.int64) for name in ("contig_id", "start", "stop", "start_offset", "stop_offset")])
# One line of a CRAM index.
_SLICE_DTYPE = np.dtype(
    [(name, np.int64) for name in ("contig_id", "start", "span", "container_offset", "slice_offset", "slice_bytes")]
)
_NO_CONTIG_ID = -1
_MIN_BIN_BYTES = 24
_BAI_MIN_SHIFT = 14
_BAI_DEPTH = 5
_CRAM_DEFINITION_BYTES = 26
_CRAM_EOF_BYTES = 38
_CRAM_EOF_MARKER = b"\xe0EOF"
_CRAM_NO_CONTIG = b"\xff\xff\xff\xff"


class AlignmentIndex(NamedTuple):
    """An index whose structure is valid."""

    path: str
    is_crai: bool
    byte_count: int
    """The size after decompression."""
    checksum: int
    contig_count: int
    """A lower bound for the number of contigs in the header."""
    entries: NDArray[np.void]
    """The bins or slices. Their `contig_id` is the index in the header, or -1 for reads without a position."""

    @property
    def covered_contig_ids(self) -> list[int]:
        """The header indices of the contigs that have an entry, in order."""
        return sorted(set(self.entries["contig_id"].tolist()) - {_NO_CONTIG_ID})


def read_index(alignments_path: str) -> AlignmentIndex | None:
    """Return the index that htslib would select for `alignments_path`, or None if there is none."""
    with open(alignments_path, "rb") as file:  # noqa: PTH123
        is_cram = file.read(4) == b"CRAM"
    suffixes = (".crai",) if is_cram else (".csi", ".bai")
    stems = alignments_path, str(Path(alignments_path).with_suffix(""))
    candidates = (stem + suffix for suffix in suffixes for stem in stems)
    path = next((candidate for candidate in candidates if Path(candidate).is_file()), None)
    if path is None:
        return None
    try:
        if Path(path).stat().st_size == 0:
            raise ValueError("the file is empty")
        content = read_bytes(path)
        contig_count, entries = _parse_crai(content) if is_cram else _parse_bam_index(content)
    except (ValueError, OverflowError):
        raise InputError(
            f"the index {path} is corrupt or truncated; delete it, and run `samtools index` on {alignments_path}"
        ) from None
    return AlignmentIndex(path, is_cram, len(content), zlib.crc32(content), contig_count, entries)


def validate_index(index: AlignmentIndex, alignments_path: str, file: Any) -> None:
    """Raise an `InputError` unless `index` describes `file`, the newly opened pysam file at `alignments_path`."""
    is_current = index.entries["contig_id"].max(initial=_NO_CONTIG_ID) < file.nreferences
    if is_current and index.is_crai:
        is_current = _is_crai_current(index, alignments_path)
    elif is_current:
        is_current = _is_bam_index_current(index, file, Path(alignments_path).stat().st_size)
    if not is_current:
        raise InputError(
            f"the index {index.path} does not match {alignments_path}, which was replaced or is corrupt; "
            "delete the index, and run `samtools index`"
        )


def _sample_evenly(values: NDArray[Any]) -> NDArray[Any]:
    """Return at most `_MAX_SAMPLED_ENTRY_COUNT` of `values`, including the first and the last."""
    sample_count = min(len(values), _MAX_SAMPLED_ENTRY_COUNT)
    return values[np.linspace(0, len(values) - 1, sample_count).round().astype(np.intp)]


def _parse_bam_index(content: bytes) -> tuple[int, NDArray[np.void]]:
    """Return the contig count and the entries of a BAI or CSI index. Invalid `content` raises `ValueError`."""
    is_csi = content.startswith(b"CSI\1")
    if is_csi:
        min_shift, depth, auxiliary_bytes = np.frombuffer(content, "<u4", 3, 4).tolist()
        offset = 16 + auxiliary_bytes
    else:
        min_shift = _BAI_MIN_SHIFT
        depth = _BAI_DEPTH
        offset = 4
    if not (is_csi or content.startswith(b"BAI\1")) or depth > 10 or min_shift + 3 * depth > 62:
        raise ValueError("invalid header")
    (contig_count,) = np.frombuffer(content, "<u4", 1, offset).tolist()
    entries = np.empty(len(content) // _MIN_BIN_BYTES + 1, _BIN_DTYPE)
    data = np.frombuffer(content, np.uint8)[offset + 4 :]
    entry_count = _list_bins(data, contig_count, is_csi, min_shift, depth, entries)
    if entry_count == _CORRUPT:
        raise ValueError("invalid bins")
    return contig_count, entries[:entry_count]


@kernel
def _list_bins(
    data: NDArray[np.uint8], contig_count: int, is_csi: bool, min_shift: int, depth: int, entries: NDArray[np.void]
) -> int:
    """Fill `entries` from `data`, the part of an index after its contig count. Return their number, or `_CORRUPT`."""
    bin_limit = ((1 << 3 * depth + 3) - 1) // 7
    bin_header_bytes = 16 if is_csi else 8
    offset = 0
    entry_count = 0
    for contig_id in range(contig_count):
        if offset + 4 > len(data):
            return _CORRUPT
        bin_count = read_uint_le(get_pointer(data, offset), 0, 4)
        offset += 4
        for _ in range(bin_count):
            if offset + bin_header_bytes > len(data):
                return _CORRUPT
            bin_number = read_uint_le(get_pointer(data, offset), 0, 4)
            chunk_count = read_uint_le(get_pointer(data, offset), bin_header_bytes - 4, 4)
            chunks = get_pointer(data, offset + bin_header_bytes)
            offset += bin_header_bytes + 16 * chunk_count
            if offset > len(data) or bin_number > bin_limit + 1:
                return _CORRUPT
            # The bin after the limit holds statistics.
            if chunk_count == 0 or bin_number >= bin_limit:
                continue
            shift = min_shift + 3 * depth
            level_size = 1
            while bin_number >= level_size:
                bin_number -= level_size
                level_size *= 8
                shift -= 3
            entry = entries[entry_count]
            entry.contig_id = contig_id
            entry.start = bin_number << shift
            entry.stop = bin_number + 1 << shift
            entry.start_offset = read_uint_le(chunks, 0, 8)
            entry.stop_offset = 0
            for chunk in range(chunk_count):
                entry.stop_offset = max(entry.stop_offset, read_uint_le(chunks, 16 * chunk + 8, 8))
            entry_count += 1
        if not is_csi:
            if offset + 4 > len(data):
                return _CORRUPT
            offset += 4 + 8 * read_uint_le(get_pointer(data, offset), 0, 4)
    # The count of reads without a position is optional.
    return entry_count if len(data) == offset or len(data) >= offset + 8 else _CORRUPT


def _is_bam_index_current(index: AlignmentIndex, file: Any, file_size: int) -> bool:
    """Return whether `index` describes the BAM `file` of `file_size` bytes, whose position is after its header."""
    stop_offset = int(index.entries["stop_offset"].max(initial=file.tell()))
    if stop_offset >> 16 > file_size:
        return False
    try:
        for contig_id, bin_start, bin_stop, start_offset, _ in _sample_evenly(index.entries).tolist():
            file.seek(start_offset)
            read = next(file)
            if read.reference_id != contig_id or not bin_start <= max(read.reference_start, 0) < bin_stop:
                return False
        file.seek(stop_offset)
        following_read = next(file, None)
    except (OSError, OverflowError, StopIteration):
        return False
    return following_read is None or bool(following_read.reference_id < 0)


def _parse_crai(content: bytes) -> tuple[int, NDArray[np.void]]:
    """Return the contig count and the entries of a CRAM index. Invalid `content` raises `ValueError`."""
    entries = np.array(content.split(), np.int64).view(_SLICE_DTYPE)
    if entries["contig_id"].min(initial=0) < _NO_CONTIG_ID or entries["container_offset"].min(initial=0) < 0:
        raise ValueError("negative contig or offset")
    return len(np.unique(entries["contig_id"])), entries


def _is_crai_current(index: AlignmentIndex, cram_path: str) -> bool:
    """Return whether sampled containers of `index` are each followed by an indexed one, or by no aligned reads."""
    offsets = np.union1d(index.entries["container_offset"], [_CRAM_DEFINITION_BYTES])
    with open(cram_path, "rb") as file:  # noqa: PTH123
        version = tuple(file.read(6)[4:])
        if version >= (4, 0):
            # Version 4 is a draft, with other integer encodings.
            return True
        file_size = file.seek(0, os.SEEK_END)
        file.seek(max(file_size - _CRAM_EOF_BYTES, 0))
        if version >= (2, 1) and _CRAM_EOF_MARKER not in file.read():
            raise InputError(f"{cram_path} is truncated: it has no end-of-file container; copy or create it again")
        for offset in _sample_evenly(offsets).tolist():
            next_offset = _skip_container(file, offset, version[0], file_size)
            if next_offset is None:
                return False
            file.seek(next_offset + 4)
            # The end-of-file container has no contig, like those of reads without a position.
            is_last_aligned = next_offset == file_size or file.read(4) == _CRAM_NO_CONTIG
            if not is_last_aligned and next_offset not in offsets:
                return False
    return True


def _skip_container(file: BinaryIO, offset: int, major_version: int, file_size: int) -> int | None:
    """Return the offset after the container at `offset` of the CRAM `file`, or None if no container starts there."""
    file.seek(offset)
    content_size = int.from_bytes(file.read(4), "little")
    # The contig, start, span and record count; the record counter and base count, of 64 bits; and the block count.
    for max_size in (5, 5, 5, 5, 9, 9, 5):
        _read_cram_integer(file, max_size)
    landmark_count = _read_cram_integer(file, 5)
    if landmark_count > min(content_size, file_size - offset, 2**16):
        return None
    for _ in range(landmark_count):
        _read_cram_integer(file, 5)
    header_stop = file.tell()
    if major_version >= 3:
        file.seek(offset)
        header = file.read(header_stop - offset)
        if zlib.crc32(header) != int.from_bytes(file.read(4), "little"):
            return None
    next_offset = file.tell() + content_size
    return next_offset if next_offset <= file_size else None


def _read_cram_integer(file: BinaryIO, max_size: int) -> int:
    """Read an ITF8 or LTF8 integer of at most `max_size` bytes. The value is exact for one of under 5 bytes."""
    first_byte = int.from_bytes(file.read(1))
    following_size = min(8 - (first_byte ^ 0xFF).bit_length(), max_size - 1)
    return (first_byte & 0x7F >> following_size) << 8 * following_size | int.from_bytes(file.read(following_size))
