"""COBS's index files. A classic index is one page of any width, and a compact one has several of the same width.

A page is a bit matrix with one column for each document, which is that document's Bloom filter.
"""

import mmap
import os
import struct
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.tables.fields import Strings
from genokern.io.input_files import open_raw
from genokern.io.paths import PathLike
from genokern.runtime import limits

MAX_TERM_LENGTH = 1000
MAX_HASH_COUNT = 64
CLASSIC_SUFFIX = ".cobs_classic"
COMPACT_SUFFIX = ".cobs_compact"

_MAGIC = b"COBS:"
_CLASSIC_TAG = b"CLASSIC_INDEX"
_COMPACT_TAG = b"COMPACT_INDEX"
_FORMAT_VERSION = 1
_PREFIX_STRUCT = struct.Struct("<5s13sIIB")  # magic, tag, version, k, is_canonical
_CLASSIC_STRUCT = struct.Struct("<IQQ")  # document_count, row_count, hash_count
_COMPACT_STRUCT = struct.Struct("<IIQ")  # page_count, document_count, row_bytes
_PAGE_STRUCT = struct.Struct("<QQ")  # row_count, hash_count
_PROBE_ROW_COUNT = 256
_MIN_NONZERO_PROBE_ROWS = 64


class TermParameters(NamedTuple):
    """How a sequence becomes hashes. All fields are integers, so that a CUDA kernel can take the tuple."""

    k: int
    is_canonical: int
    hash_count: int


@dataclass(frozen=True)
class CobsHeader:
    """The part of an index that precedes its pages."""

    is_compact: bool
    term_parameters: TermParameters
    name_lines: bytes
    """The documents' names, each followed by a line feed."""
    row_bytes: int
    row_counts: tuple[int, ...]
    """The number of rows of each page."""

    @property
    def documents_per_page(self) -> int:
        """The number of columns of a page."""
        return 8 * self.row_bytes

    def encode(self) -> bytes:
        """Return the bytes of the file up to its first page."""
        k, is_canonical, hash_count = self.term_parameters
        tag = _COMPACT_TAG if self.is_compact else _CLASSIC_TAG
        document_count = self.name_lines.count(b"\n")
        data = _PREFIX_STRUCT.pack(_MAGIC, tag, _FORMAT_VERSION, k, is_canonical)
        if not self.is_compact:
            return data + _CLASSIC_STRUCT.pack(document_count, self.row_counts[0], hash_count) + self.name_lines + tag
        data += _COMPACT_STRUCT.pack(len(self.row_counts), document_count, self.row_bytes)
        data += b"".join(_PAGE_STRUCT.pack(row_count, hash_count) for row_count in self.row_counts)
        data += self.name_lines
        padding = bytes(-(len(data) + len(tag)) % self.row_bytes)
        return data + padding + tag


class _PageTable(NamedTuple):
    """The fields of a header between its prefix and the documents' names."""

    document_count: int
    row_bytes: int
    row_counts: tuple[int, ...]
    hash_counts: set[int]
    """The distinct values of the pages. A valid index has one."""
    end_offset: int


class CobsFile:
    """The index at `path`, mapped into memory.

    Attributes:
        names: The documents' names, in the order of their columns.
        pages: Each page as `uint8[row_count, row_bytes]`.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.real_path = os.path.realpath(path)
        with open_raw(path) as file:
            prefix = file.read(_PREFIX_STRUCT.size)
            status = os.fstat(file.fileno())
            if not prefix.startswith((_MAGIC + _CLASSIC_TAG, _MAGIC + _COMPACT_TAG)) or not status.st_size:
                raise InputError(f"{path} is not a COBS index; an index must be an uncompressed regular file")
            self._modification_time_ns = status.st_mtime_ns
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if status.st_size > limits.get_memory_limit() // 2:
            # Read-ahead would evict memory pages that are still needed.
            self._mapping.madvise(mmap.MADV_RANDOM)
        try:
            self.header, self.names, offset = self._read_header()
        except struct.error:
            raise self._create_corruption_error() from None
        self.pages: list[NDArray[np.uint8]] = []
        for row_count in self.header.row_counts:
            self.pages.append(np.ndarray((row_count, self.header.row_bytes), np.uint8, self._mapping, offset))
            offset += self.pages[-1].nbytes
        if _has_zeroed_end(self.pages[-1]):
            raise self._create_corruption_error()

    @property
    def identity(self) -> tuple[bytes, int]:
        """The values that represent this index in a checkpoint's keys."""
        return self.header.encode(), self._modification_time_ns

    def __reduce__(self) -> tuple[object, ...]:
        """Return a reference to the file for pickling, so that another process maps it itself."""
        return _reopen_index, (self.real_path, os.fspath(self.path), zlib.crc32(self.header.encode()))

    def get_page_documents(self, page_index: int) -> range:
        """Return the indices in `names` of the documents in the page `page_index`."""
        start = self.header.documents_per_page * page_index
        return range(start, min(start + self.header.documents_per_page, len(self.names)))

    def release_mapped_memory(self) -> None:
        """Remove the bytes that have been read so far from this process's resident set."""
        self._mapping.madvise(mmap.MADV_DONTNEED)

    def _create_corruption_error(self) -> InputError:
        return InputError(f"{self.path} is corrupt or truncated; copy or build it again")

    def _read_header(self) -> tuple[CobsHeader, Strings, int]:
        """Return the header, the documents' names and the offset of the first page. The pages end with the file."""
        _, tag, version, k, is_canonical = _PREFIX_STRUCT.unpack_from(self._mapping)
        if version != _FORMAT_VERSION:
            raise InputError(f"{self.path} has COBS format version {version}; genokern reads version {_FORMAT_VERSION}")
        is_compact = tag == _COMPACT_TAG
        table = self._read_compact_table() if is_compact else self._read_classic_table()
        if not (table.document_count and k and all(table.row_counts) and all(table.hash_counts)):
            raise self._create_corruption_error()
        if len(table.hash_counts) != 1 or is_canonical > 1:
            raise self._create_corruption_error()
        [hash_count] = table.hash_counts
        if k > MAX_TERM_LENGTH or hash_count > MAX_HASH_COUNT:
            raise InputError(
                f"{self.path} has k = {k} and {hash_count} hashes; "
                f"the limits are {MAX_TERM_LENGTH} and {MAX_HASH_COUNT}"
            )

        # The header's length is derived from the file's, so the closing tag of a truncated file is not found.
        pages_offset = len(self._mapping) - sum(table.row_counts) * table.row_bytes
        if pages_offset < table.end_offset or self._mapping[pages_offset - len(tag) : pages_offset] != tag:
            raise self._create_corruption_error()
        if is_compact and pages_offset % table.row_bytes:
            raise self._create_corruption_error()

        names_end = self._mapping.rfind(b"\n", table.end_offset, pages_offset) + 1
        name_lines = self._mapping[table.end_offset : names_end]
        text = np.frombuffer(name_lines, np.uint8)
        line_ends = np.flatnonzero(text == ord("\n"))
        if len(line_ends) != table.document_count:
            raise self._create_corruption_error()
        term_parameters = TermParameters(k, is_canonical, hash_count)
        header = CobsHeader(is_compact, term_parameters, name_lines, table.row_bytes, table.row_counts)
        return header, Strings(text, np.append(0, line_ends[:-1] + 1), line_ends), pages_offset

    def _read_classic_table(self) -> _PageTable:
        document_count, row_count, hash_count = _CLASSIC_STRUCT.unpack_from(self._mapping, _PREFIX_STRUCT.size)
        end_offset = _PREFIX_STRUCT.size + _CLASSIC_STRUCT.size
        return _PageTable(document_count, -(-document_count // 8), (row_count,), {hash_count}, end_offset)

    def _read_compact_table(self) -> _PageTable:
        page_count, document_count, row_bytes = _COMPACT_STRUCT.unpack_from(self._mapping, _PREFIX_STRUCT.size)
        start_offset = _PREFIX_STRUCT.size + _COMPACT_STRUCT.size
        end_offset = start_offset + page_count * _PAGE_STRUCT.size
        if end_offset > len(self._mapping) or not row_bytes or page_count != -(-document_count // (8 * row_bytes)):
            raise self._create_corruption_error()
        entries = list(_PAGE_STRUCT.iter_unpack(self._mapping[start_offset:end_offset]))
        row_counts = tuple(row_count for row_count, _ in entries)
        hash_counts = {hash_count for _, hash_count in entries}
        return _PageTable(document_count, row_bytes, row_counts, hash_counts, end_offset)


def _has_zeroed_end(page: NDArray[np.uint8]) -> bool:
    """Return whether `page` ends in the zeros of an interrupted download into a preallocated file.

    Hashing gives all rows the same distribution, so 64 nonzero rows at the start and none at the end have a
    probability below 2**-64.
    """
    if page[-_PROBE_ROW_COUNT:].any():
        return False
    return int(page[:_PROBE_ROW_COUNT].any(axis=1).sum()) >= _MIN_NONZERO_PROBE_ROWS


def _reopen_index(real_path: str, path: str, header_checksum: int) -> CobsFile:
    """Return the index at `real_path` under the name `path`, or raise an `InputError` if `header_checksum` differs."""
    file = CobsFile(real_path)
    if zlib.crc32(file.header.encode()) != header_checksum:
        raise InputError(f"{path} has changed since it was opened; open it again")
    file.path = path
    return file
