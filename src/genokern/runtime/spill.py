"""Storing and sorting more records than fit in memory."""

import contextlib
import errno
import functools
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray


@contextlib.contextmanager
def attribute_temporary_errors() -> Iterator[None]:
    """Attribute an `OSError` without a file name to the temporary directory, since files there have no name."""
    try:
        yield
    except OSError as error:
        if error.filename is not None:
            raise
        message = f"{error.strerror} for temporary files; set TMPDIR to another directory"
        raise OSError(error.errno, message, tempfile.gettempdir()) from None


class SpillFile:
    """An anonymous temporary file of `size` bytes, deleted however the process ends. Any thread may read it."""

    def __init__(self) -> None:
        self.size = 0

    def append(self, records: NDArray[Any]) -> None:
        """Write the contiguous array `records` at the end."""
        unwritten = records.reshape(-1).view(np.uint8)
        with attribute_temporary_errors():
            while len(unwritten):
                unwritten = unwritten[self._file.write(unwritten.data) :]
        self.size += records.nbytes

    def read(self, offset: int, records: NDArray[Any]) -> None:
        """Fill the contiguous array `records` with the bytes from `offset` on."""
        unread = records.reshape(-1).view(np.uint8)
        # One call reads less than 2 GB.
        while len(unread):
            byte_count = os.preadv(self._file.fileno(), [unread.data], offset)
            if not byte_count:
                raise OSError(errno.EIO, "a temporary file is truncated", tempfile.gettempdir())
            unread = unread[byte_count:]
            offset += byte_count

    def read_bytes(self, offset: int, byte_count: int) -> bytes:
        """Return `byte_count` bytes, less than 2 GB, from `offset` on."""
        return os.pread(self._file.fileno(), byte_count, offset)

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        """The file, which is created on first use."""
        file = tempfile.TemporaryFile(prefix="genokern-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class SortedRecords:
    """An external merge sort of records of `dtype` by the field `key_name`. Past `memory_bytes`, they spill to disk."""

    def __init__(self, dtype: np.dtype[Any], key_name: str, memory_bytes: int) -> None:
        self._dtype = dtype
        # NumPy copies structured records field by field, and opaque ones several times faster.
        self._opaque_dtype = np.dtype((np.void, dtype.itemsize))
        self._key_name = key_name
        # Sorting needs the chunks, their concatenation and the sorted copy.
        self._capacity = max(memory_bytes // (3 * dtype.itemsize), 1)
        self._buffered_chunks: list[NDArray[Any]] = []
        self._buffered_count = 0
        self._runs: list[range] = []
        """The indices of the records of each sorted run in the file."""
        self._file = SpillFile()

    def __len__(self) -> int:
        return self._buffered_count + sum(map(len, self._runs))

    def add(self, records: NDArray[Any]) -> None:
        """Add the array `records`, without copying it."""
        if len(records):
            self._buffered_chunks.append(records)
            self._buffered_count += len(records)
        if self._buffered_count > self._capacity:
            self._spill_run()

    def __iter__(self) -> Iterator[NDArray[Any]]:
        """Yield all records in order, in chunks."""
        if self._runs:
            self._spill_run()
            yield from self._merge_runs()
        else:
            self._buffered_chunks = [self._sort_chunks(self._buffered_chunks)]
            yield self._buffered_chunks[0]

    def _merge_runs(self) -> Iterator[NDArray[Any]]:
        """Yield the records of the file in order, in chunks, with an equal part of the capacity for each run."""
        unread_ranges = list(self._runs)
        buffers = [np.empty(0, self._dtype)] * len(unread_ranges)
        buffer_size = max(self._capacity // len(unread_ranges), 1)
        while any(unread_ranges) or any(map(len, buffers)):
            last_keys = []
            for index, buffer in enumerate(buffers):
                read_count = buffer_size - len(buffer)
                new_records = self._read_records(unread_ranges[index][:read_count])
                buffers[index] = self._concatenate_chunks([buffer, new_records])
                unread_ranges[index] = unread_ranges[index][read_count:]
                if unread_ranges[index]:
                    last_keys.append(buffers[index][self._key_name][-1])
            # No unread record precedes the last one that was read from its run.
            max_key = min(last_keys, default=None)
            chunks = []
            for index, buffer in enumerate(buffers):
                stop = len(buffer) if max_key is None else np.searchsorted(buffer[self._key_name], max_key, "right")
                chunks.append(buffer[:stop])
                buffers[index] = buffer[stop:]
            yield self._sort_chunks(chunks)
            # These views would keep the old buffers allocated while the new ones are read.
            del chunks

    def _sort_chunks(self, chunks: list[NDArray[Any]]) -> NDArray[Any]:
        """Return the records of `chunks` as one sorted array."""
        records = self._concatenate_chunks(chunks)
        order = np.argsort(records[self._key_name].copy())
        return records.view(self._opaque_dtype).take(order).view(self._dtype)

    def _concatenate_chunks(self, chunks: list[NDArray[Any]]) -> NDArray[Any]:
        """Return the records of `chunks`, of which there may be none, as one array."""
        opaque_chunks = [chunk.view(self._opaque_dtype) for chunk in chunks]
        return np.concatenate([np.empty(0, self._opaque_dtype), *opaque_chunks]).view(self._dtype)

    def _spill_run(self) -> None:
        """Move the buffered records to the file, as one sorted run."""
        start = len(self) - self._buffered_count
        self._file.append(self._sort_chunks(self._buffered_chunks))
        self._runs.append(range(start, start + self._buffered_count))
        self._buffered_chunks = []
        self._buffered_count = 0

    def _read_records(self, indices: range) -> NDArray[Any]:
        """Return the records of the file at `indices`."""
        records = np.empty(len(indices), self._dtype)
        self._file.read(indices.start * self._dtype.itemsize, records)
        return records
