"""Chunks: the records of one task, sorted by bin, in host memory, on a GPU or in a file."""

import os
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.io.output_streams import attribute_errors
from genokern.jit.cpu import kernel
from genokern.jit.memory import get_pointer
from genokern.kmers.counting.records import (
    BIN_COUNT,
    BIN_SHIFT,
    RECORD_BYTES,
    Records,
    allocate_records,
    group_records,
)

_VERIFY_BUFFER_BYTES = 2**20


class DeviceRecords(NamedTuple):
    """Records at `address` in a GPU's memory, which are valid while `owner` is referenced."""

    address: int
    owner: object


class Chunk(NamedTuple):
    """A task's records, in the order of their bins."""

    records: Records | DeviceRecords | str
    """The records, or the path of their file."""
    offsets: NDArray[np.int64]
    """The index of each bin's first record, followed by the record count."""
    checksum: int = 0
    """The CRC-32 of the file, if the records are in one."""


def partition_records(records: Records, base_key: int = 0, shift: int = BIN_SHIFT) -> Chunk:
    """Return a chunk with a copy of `records`, in the bins `(key - base_key) >> shift`."""
    target = allocate_records(len(records))
    offsets = np.empty(BIN_COUNT + 1, np.int64)
    _sort_by_bin(records, np.uint64(base_key), shift, target, offsets)
    return Chunk(target, offsets)


def write_chunk(chunk: Chunk, directory: str) -> Chunk:
    """Write the host records of `chunk` durably to a new file in `directory`, and return the chunk of that file."""
    assert isinstance(chunk.records, np.ndarray)
    path = Path(directory, uuid.uuid4().hex)
    content = chunk.records.reshape(-1).data
    with attribute_errors(path), path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return Chunk(str(path), chunk.offsets, isal_zlib.crc32(content))


def verify_chunk_file(chunk: Chunk) -> bool:
    """Return whether the file of `chunk` exists and has the content that `write_chunk` wrote."""
    assert isinstance(chunk.records, str)
    checksum = 0
    try:
        with Path(chunk.records).open("rb") as file:
            while data := file.read(_VERIFY_BUFFER_BYTES):
                checksum = isal_zlib.crc32(data, checksum)
            return checksum == chunk.checksum and file.tell() == RECORD_BYTES * chunk.offsets[-1]
    except FileNotFoundError:
        return False


def read_chunk_file(path: str, byte_offset: int, target: Records) -> None:
    """Fill `target` with the records from `byte_offset` of the file at `path`."""
    # Each key range reads a small part of every file, for which a file object would cost more than the read.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if os.preadv(descriptor, [target], byte_offset) < target.nbytes:
            raise InputError(f"{path} is truncated; delete its checkpoint, and run again")
    finally:
        os.close(descriptor)


@kernel
def _sort_by_bin(
    records: Records, base_key: np.uint64, shift: int, target: Records, offsets: NDArray[np.int64]
) -> None:
    """Copy `records` to `target`, of the same shape, by bin. `offsets` receives the `BIN_COUNT + 1` bin bounds."""
    source = get_pointer(records, 0)
    group_records(source, len(records), base_key, shift, BIN_COUNT, get_pointer(offsets, 0), get_pointer(target, 0))
