"""Bounds-checked access to the memory-mapped bytes of a KFF file."""

import mmap
import os
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.indexes import kff
from genokern.io.input_files import open_input, read_block
from genokern.io.paths import PathLike
from genokern.runtime.spill import attribute_temporary_errors

_COPY_BUFFER_BYTES = 2**20
_RELEASE_INTERVAL_BYTES = 2**20
_HUGE_PAGE_BYTES = 2**21
_MAX_NAME_BYTES = 2**16


class KffMapping:
    """The bytes `data` of the file at `path`. Mapped pages count as the process's memory, so readers release them."""

    def __init__(self, path: PathLike, data: mmap.mmap) -> None:
        self.path = path
        self.data = data
        self._last_release_position = 0

    def create_corruption_error(self) -> InputError:
        """Return the error for a file that is inconsistent."""
        return InputError(f"{self.path} is corrupt or truncated; copy or create it again")

    def get_array(self, start: int) -> NDArray[np.uint8]:
        """Return a view of the bytes from `start` to the end."""
        return np.frombuffer(self.data, np.uint8)[start:]

    def release_pages(self, start: int, stop: int) -> None:
        """Unmap the bytes from `start` up to `stop`, and those around them that the kernel may have mapped too."""
        aligned_start = max(start - _HUGE_PAGE_BYTES, 0) // _HUGE_PAGE_BYTES * _HUGE_PAGE_BYTES
        self.data.madvise(mmap.MADV_DONTNEED, aligned_start, stop + _HUGE_PAGE_BYTES - aligned_start)

    def release_pages_periodically(self, position: int) -> None:
        """Unmap all pages if a sequential pass at `position` has moved far since they were last unmapped."""
        if abs(position - self._last_release_position) > _RELEASE_INTERVAL_BYTES:
            self._last_release_position = position
            self.data.madvise(mmap.MADV_DONTNEED)


class KffCursor:
    """A `position` in `mapping`. Reading past the end raises an `InputError`."""

    def __init__(self, mapping: KffMapping, position: int) -> None:
        self.mapping = mapping
        self.position = position

    def peek_bytes(self, byte_count: int) -> bytes:
        """Return the next `byte_count` bytes, or fewer at the end, without advancing."""
        return self.mapping.data[self.position : self.position + byte_count]

    def skip_bytes(self, byte_count: int) -> None:
        """Advance by `byte_count` bytes."""
        self.position += byte_count
        if self.position > len(self.mapping.data):
            raise self.mapping.create_corruption_error()

    def read_bytes(self, byte_count: int) -> bytes:
        """Return the next `byte_count` bytes."""
        self.skip_bytes(byte_count)
        return self.mapping.data[self.position - byte_count : self.position]

    def read_number(self, byte_count: int = kff.NUMBER_BYTES) -> int:
        """Return the next `byte_count` bytes as a big-endian number."""
        return int.from_bytes(self.read_bytes(byte_count))

    def read_name(self) -> bytes:
        """Return the next zero-terminated name."""
        terminator_position = self.mapping.data.find(b"\0", self.position, self.position + _MAX_NAME_BYTES)
        if terminator_position < 0:
            raise self.mapping.create_corruption_error()
        return self.read_bytes(terminator_position + 1 - self.position)[:-1]


def map_kff_file(path: PathLike) -> KffMapping:
    """Return a mapping of the file at `path`, or of a temporary copy if it is compressed or a pipe."""
    with open_input(path) as stream:
        head = read_block(stream, path, _COPY_BUFFER_BYTES)
        if not head.startswith(kff.MAGIC):
            raise InputError(f"{path} is not a KFF file; create one with `genokern kmers count` or `kmc -okff`")
        if Path(path).is_file() and os.pread(stream.fileno(), len(kff.MAGIC), 0) == kff.MAGIC:
            return KffMapping(path, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        with attribute_temporary_errors(), tempfile.TemporaryFile(prefix="genokern-") as copy:
            copy.write(head)
            copy.writelines(iter(lambda: read_block(stream, path, _COPY_BUFFER_BYTES), b""))
            copy.flush()
            return KffMapping(path, mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))
