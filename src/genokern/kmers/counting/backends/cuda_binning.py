"""Producing records in the order of their bins on an NVIDIA GPU.

A producing kernel is launched twice. The first launch advances a zeroed cursor for each bin, which gives the bins'
sizes. The second starts each cursor at its bin's offset and writes the records.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genokern.jit.atomics import fetch_add
from genokern.jit.cpu import inline
from genokern.jit.memory import Pointer, get_pointer
from genokern.kmers.counting import scratch_buffers
from genokern.kmers.counting.records import BIN_COUNT, BIN_SHIFT, RECORD_BYTES, RECORD_WORDS, Records, allocate_records
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.workers import Worker

type BinningLaunch = Callable[[CudaBuffer, CudaBuffer, bool], None]
"""Enqueues a producing kernel with its `BIN_COUNT + 1` cursors, its output records, and whether to write them."""


def compute_bin_offsets(worker: Worker, launch_kernel: BinningLaunch) -> tuple[NDArray[np.int64], int]:
    """Call `launch_kernel` without writing. Return the offsets of a chunk, and the counter after the bins' cursors."""
    queue = get_queue(worker)
    cursors = queue.get_zeroed_buffer("cursors", (BIN_COUNT + 1,), np.int64)
    host_cursors = worker.get_scratch_buffer("cursors", (BIN_COUNT + 1,), np.int64)
    launch_kernel(cursors, cursors, False)
    queue.download(cursors, host_cursors)
    return np.append(0, np.cumsum(host_cursors[:BIN_COUNT])), int(host_cursors[BIN_COUNT])


def write_bins(worker: Worker, launch_kernel: BinningLaunch, offsets: NDArray[np.int64], records: CudaBuffer) -> None:
    """Call `launch_kernel` to write `records`, with the bins at `offsets`."""
    host_cursors = worker.get_scratch_buffer("cursors", offsets.shape, np.int64)
    host_cursors[:] = offsets
    launch_kernel(get_queue(worker).upload_to_scratch("cursors", host_cursors), records, True)


def download_records(worker: Worker, source: CudaBuffer, record_count: int, batch_size: int) -> Records:
    """Return a copy of `record_count` records of `source`, made through a pinned buffer of `batch_size` records."""
    records = allocate_records(record_count)
    pinned_buffer = worker.get_scratch_buffer(scratch_buffers.DOWNLOADED_RECORDS, (batch_size, RECORD_WORDS), np.uint64)
    for start in range(0, record_count, batch_size):
        batch = pinned_buffer[: record_count - start]
        get_queue(worker).download(source, batch, start * RECORD_BYTES)
        records[start : start + batch_size] = batch
    return records


@inline
def reserve_record(cursors: Pointer, key: np.uint64) -> int:
    """Advance the one of `cursors` for the bin of `key`, and return its old value."""
    return fetch_add(get_pointer(cursors, key >> np.uint64(BIN_SHIFT)), 1)
