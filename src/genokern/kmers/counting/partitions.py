"""Records that are buffered between two stages, in bins by their key: on a GPU, in host memory or in files."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from genokern.errors import TaskTooLargeError
from genokern.jit.cpu import kernel
from genokern.jit.loops import rolled
from genokern.jit.memory import aligned_empty, copy_values, pointer_from_address, prefetch
from genokern.kmers.counting.chunks import Chunk, DeviceRecords, partition_records, read_chunk_file
from genokern.kmers.counting.records import (
    BIN_BITS,
    BIN_COUNT,
    BIN_SHIFT,
    KEY,
    RECORD_BYTES,
    RECORD_WORDS,
    Records,
    allocate_records,
    copy_record,
    get_record,
)
from genokern.runtime.spill import SpillFile

type Slices = NDArray[np.int64]
"""An array of shape (slice count, `SLICE_WORDS`). A slice is a run of records, at an address or a byte offset."""
SLICE_START = 0
SLICE_RECORD_COUNT = 1
SLICE_WORDS = 2

_COPY_BATCH_SIZE = 2**16
_MAX_PASSES_PER_BIN = 4
_SPILL_BATCH_BINS = 32
_PREFETCH_DISTANCE = 4


class _FileSlice(NamedTuple):
    path: str
    byte_offset: int
    record_count: int


class KeyRange(NamedTuple):
    """The records of `partitions` with keys from `first_key` to `last_key`, inclusive."""

    partitions: "Partitions"
    first_key: int
    last_key: int
    size: int
    """The record count, which is an estimate if the range was split."""
    file_slices: list[_FileSlice] | None = None
    """The locations of the records, if the range was unpickled."""

    @property
    def identity(self) -> tuple[int, int, int]:
        """What represents the range in a checkpoint's key."""
        return self.first_key, self.last_key, self.size

    @property
    def bins(self) -> range:
        """The indices of the bins that the range overlaps."""
        base_key = self.partitions.base_key
        shift = self.partitions.shift
        return range(self.first_key - base_key >> shift, (self.last_key - base_key >> shift) + 1)

    @property
    def max_record_count(self) -> int:
        """The record count of all `bins`."""
        return int(self.partitions.bin_sizes[self.bins].sum())

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the locations of the records. Only records in chunk files are readable in another process."""
        return _unpickle_key_range, (self.partitions.bin_sizes, *self.identity, self._list_file_slices())

    def split(self) -> tuple["KeyRange", "KeyRange"]:
        """Return the two halves of the range, divided at a bin boundary if it overlaps several bins."""
        bins = self.bins
        if len(bins) > 1:
            middle_key = self.partitions.base_key + (bins[len(bins) // 2] << self.partitions.shift)
        else:
            middle_key = (self.first_key + self.last_key + 1) // 2
        lower_half = self._replace(last_key=middle_key - 1, size=self.size // 2)
        upper_half = self._replace(first_key=middle_key, size=self.size - lower_half.size)
        return lower_half, upper_half

    def get_device_slices(self) -> Slices:
        """Return the addresses and record counts of the records of `bins` that are in GPU memory."""
        return self.partitions.device_chunks.get_slices(self.bins)

    def read_batches(self, buffer: Records) -> Iterator[Records]:
        """Yield the records of `bins` that are not in GPU memory, in batches that each overwrite `buffer`."""
        host_slices = self.partitions.host_chunks.get_slices(self.bins)
        while (buffered_count := _gather_slices(host_slices, buffer)) == len(buffer):
            yield buffer
        for read_records, byte_offset, remaining_count in self._list_disk_reads():
            while remaining_count:
                target = buffer[buffered_count : buffered_count + remaining_count]
                read_records(byte_offset, target)
                byte_offset += target.nbytes
                remaining_count -= len(target)
                buffered_count += len(target)
                if buffered_count == len(buffer):
                    yield buffer
                    buffered_count = 0
        if buffered_count:
            yield buffer[:buffered_count]

    def read_records(self, target: Records, temporary_buffer: Records) -> Records:
        """Return the range's records that are not in GPU memory, copied to the start of `target`.

        Raise `TaskTooLargeError` if they do not fit. `temporary_buffer` is overwritten.
        """
        has_complete_bins = self.last_key - self.first_key + 1 >= 1 << self.partitions.shift
        if has_complete_bins and self.max_record_count <= len(target):
            return next(self.read_batches(target), target[:0])
        record_count = 0
        for batch in self.read_batches(temporary_buffer[:_COPY_BATCH_SIZE]):
            match_count = _filter_by_key(batch, np.uint64(self.first_key), np.uint64(self.last_key))
            if record_count + match_count > len(target):
                raise TaskTooLargeError
            target[record_count : record_count + match_count] = batch[:match_count]
            record_count += match_count
        return target[:record_count]

    def _list_file_slices(self) -> list[_FileSlice]:
        """Return the locations of the records of `bins` that are in chunk files."""
        if self.file_slices is not None:
            return self.file_slices
        table = self.partitions.file_chunks
        bins = self.bins
        starts = table.byte_offsets[:, bins.start].tolist()
        stops = table.byte_offsets[:, bins.stop].tolist()
        return [
            _FileSlice(path, start, (stop - start) // RECORD_BYTES)
            for path, start, stop in zip(table.owners, starts, stops, strict=True)
            if stop > start
        ]

    def _list_disk_reads(self) -> list[tuple[Callable[[int, Records], None], int, int]]:
        """Return a read function, a byte offset and a record count for each slice of `bins` that is on disk."""
        reads: list[Any] = [
            (self.partitions.spill_file.read, byte_offset, record_count)
            for byte_offset, record_count in self.partitions.spilled_chunks.get_slices(self.bins).tolist()
        ]
        for path, byte_offset, record_count in self._list_file_slices():
            reads.append((functools.partial(read_chunk_file, path), byte_offset, record_count))
        return reads


class _BinOffsetTable:
    """The address or byte offset of each bin of each chunk in one kind of storage.

    Attributes:
        owners: For each chunk, the object that keeps its memory allocated, or the path of its file.
        nbytes: The size of the chunks and of their offsets.
    """

    def __init__(self) -> None:
        self._byte_offsets = np.empty((0, BIN_COUNT + 1), np.int64)
        self.owners: list[Any] = []
        self.nbytes = 0

    @property
    def byte_offsets(self) -> NDArray[np.int64]:
        """An array of shape (chunk count, `BIN_COUNT + 1`). The last column is the end of each chunk."""
        return self._byte_offsets[: len(self.owners)]

    def add_chunk(self, start: int, record_offsets: NDArray[np.int64], owner: object = None) -> None:
        """Add a chunk of `owner` at the address or byte offset `start`, whose bins begin at `record_offsets`."""
        row_count = len(self.owners)
        if row_count == len(self._byte_offsets):
            enlarged_offsets = aligned_empty((2 * row_count + 1, BIN_COUNT + 1), np.int64)
            enlarged_offsets[:row_count] = self._byte_offsets
            self._byte_offsets = enlarged_offsets
        self._byte_offsets[row_count] = start + RECORD_BYTES * record_offsets
        self.owners.append(owner)
        # While the table grows, it takes three times the size of its rows.
        self.nbytes += RECORD_BYTES * int(record_offsets[-1]) + 3 * record_offsets.nbytes

    def get_slices(self, bins: range) -> Slices:
        """Return the slice of `bins` in each chunk that has records in them."""
        starts = self.byte_offsets[:, bins.start]
        record_counts = (self.byte_offsets[:, bins.stop] - starts) // RECORD_BYTES
        return np.stack([starts, record_counts], axis=1)[record_counts > 0]


class Partitions:
    """Records in the bins `(key - base_key) >> shift`. Past `max_host_bytes`, those in host memory spill to disk.

    One thread adds all chunks, and any thread may then read key ranges.
    """

    def __init__(self, max_host_bytes: int, base_key: int = 0, shift: int = BIN_SHIFT) -> None:
        self.base_key = base_key
        self.shift = shift
        self.bin_sizes = np.zeros(BIN_COUNT, np.int64)
        self.device_chunks = _BinOffsetTable()
        self.host_chunks = _BinOffsetTable()
        self.spilled_chunks = _BinOffsetTable()
        self.file_chunks = _BinOffsetTable()
        self.spill_file = SpillFile()
        self._max_host_bytes = max_host_bytes

    def __len__(self) -> int:
        return int(self.bin_sizes.sum())

    def __reduce__(self) -> NoReturn:
        raise TypeError("Partitions cannot be pickled or copied, since they contain memory addresses")

    @property
    def device_bytes(self) -> int:
        """The size of the chunks in GPU memory."""
        return self.device_chunks.nbytes

    @property
    def spilled_bytes(self) -> int:
        """The size of the temporary file."""
        return self.spill_file.size

    def add_chunk(self, chunk: Chunk) -> None:
        """Add the records of `chunk`, without copying them."""
        if not chunk.offsets[-1]:
            return
        self.bin_sizes += np.diff(chunk.offsets)
        if isinstance(chunk.records, str):
            self.file_chunks.add_chunk(0, chunk.offsets, chunk.records)
        elif isinstance(chunk.records, DeviceRecords):
            self.device_chunks.add_chunk(chunk.records.address, chunk.offsets, chunk.records.owner)
        else:
            self.host_chunks.add_chunk(chunk.records.ctypes.data, chunk.offsets, chunk.records)
        if self.host_chunks.nbytes > self._max_host_bytes:
            self._spill_host_chunks()

    def generate_ranges(
        self, target_records: int, get_max_records: Callable[[], int], ignored_key_bits: int = 0
    ) -> Iterator[KeyRange]:
        """Yield ranges that cover all records, in the order of their keys.

        A range is adjacent bins with up to `target_records`, or a part of a bin that exceeds `get_max_records()`.
        Keys that differ only in their lowest `ignored_key_bits` are in the same range.
        """
        cumulative_sizes = np.append(0, np.cumsum(self.bin_sizes))
        is_bin_divisible = self.shift >= ignored_key_bits + BIN_BITS
        can_refine = is_bin_divisible and not self.device_chunks.owners and not self.file_chunks.owners
        stop_bin = 0
        while stop_bin < BIN_COUNT:
            start_bin = stop_bin
            max_records = get_max_records()
            max_cumulative_size = cumulative_sizes[start_bin] + min(target_records, max_records)
            stop_bin = max(int(np.searchsorted(cumulative_sizes, max_cumulative_size, "right")) - 1, start_bin + 1)
            key_range = KeyRange(
                self,
                first_key=self.base_key + (start_bin << self.shift),
                last_key=self.base_key + (stop_bin << self.shift) - 1,
                size=int(cumulative_sizes[stop_bin] - cumulative_sizes[start_bin]),
            )
            if can_refine and key_range.size > _MAX_PASSES_PER_BIN * max_records:
                refined_partitions = self._refine_bin(key_range, max_records)
                yield from refined_partitions.generate_ranges(target_records, get_max_records, ignored_key_bits)
            elif key_range.size:
                # Skew makes the sizes of the parts estimates, so the runtime splits tasks that are still too large.
                parts = [key_range]
                while is_bin_divisible and parts[-1].size > max_records and len(parts) < _MAX_PASSES_PER_BIN:
                    parts = [half for part in parts for half in part.split()]
                yield from parts

    def _refine_bin(self, key_range: KeyRange, max_records: int) -> "Partitions":
        """Return the single bin `key_range` in finer bins on disk, so that each of its many parts is read only once."""
        refined = Partitions(max_records * RECORD_BYTES, key_range.first_key, self.shift - BIN_BITS)
        for batch in key_range.read_batches(allocate_records(_COPY_BATCH_SIZE)):
            refined.add_chunk(partition_records(batch, refined.base_key, refined.shift))
        refined._spill_host_chunks()
        return refined

    def _spill_host_chunks(self) -> None:
        """Write all host chunks to the temporary file as one chunk, so that reading a bin takes few, large reads."""
        file_offset = self.spill_file.size
        buffer = allocate_records(_COPY_BATCH_SIZE)
        addresses = self.host_chunks.byte_offsets
        for first_bin in range(0, BIN_COUNT, _SPILL_BATCH_BINS):
            bounds = addresses[:, first_bin : first_bin + _SPILL_BATCH_BINS + 1].T
            slices = np.stack([bounds[:-1].ravel(), np.diff(bounds, axis=0).ravel() // RECORD_BYTES], axis=1)
            while buffered_count := _gather_slices(slices, buffer):
                self.spill_file.append(buffer[:buffered_count])
                first_unread_slice = (slices[:, SLICE_RECORD_COUNT] > 0).argmax()
                slices = slices[first_unread_slice:]
        record_offsets = (addresses.sum(axis=0) - addresses[:, 0].sum()) // RECORD_BYTES
        self.spilled_chunks.add_chunk(file_offset, record_offsets)
        self.host_chunks = _BinOffsetTable()


def _unpickle_key_range(bin_sizes: NDArray[np.int64], *fields: Any) -> KeyRange:
    """Return a range with `fields`, in partitions that have only `bin_sizes`."""
    partitions = Partitions(0)
    partitions.bin_sizes = bin_sizes
    return KeyRange(partitions, *fields)


@kernel
def _gather_slices(slices: Slices, buffer: Records) -> int:
    """Copy records from the host addresses in `slices` until `buffer` is full, and return their number.

    Each slice is advanced past its copied records, so the next call continues there.
    """
    buffered_count = 0
    for row in rolled(len(slices)):
        prefetched_row = min(row + _PREFETCH_DISTANCE, len(slices) - 1)
        prefetch(pointer_from_address(slices[prefetched_row, SLICE_START], np.uint64))
        record_count = min(slices[row, SLICE_RECORD_COUNT], len(buffer) - buffered_count)
        source = pointer_from_address(slices[row, SLICE_START], np.uint64)
        copy_values(source, get_record(buffer, buffered_count), RECORD_WORDS * record_count)
        slices[row, SLICE_START] += RECORD_BYTES * record_count
        slices[row, SLICE_RECORD_COUNT] -= record_count
        buffered_count += record_count
        if buffered_count == len(buffer):
            break
    return buffered_count


@kernel
def _filter_by_key(records: Records, first_key: np.uint64, last_key: np.uint64) -> int:
    """Move the `records` with keys from `first_key` to `last_key` to the front, and return their number."""
    match_count = 0
    for index in rolled(len(records)):
        record = get_record(records, index)
        is_match = record[KEY] - first_key <= last_key - first_key
        copy_record(record, get_record(records, match_count))
        match_count += is_match
    return match_count
