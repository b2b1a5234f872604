"""Counting super-k-mers on an NVIDIA GPU, in one hash table in its global memory."""

import functools

import numpy as np

from genokern.errors import TaskTooLargeError
from genokern.jit.atomics import fetch_add
from genokern.jit.cuda import PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import (
    get_block_count,
    get_block_x,
    get_block_y,
    get_shared_memory,
    get_thread_index,
    sync_block,
)
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer, pointer_from_address
from genokern.jit.vector import extract_lane, store
from genokern.kmers.counting import hash_table, scratch_buffers
from genokern.kmers.counting.backends.cuda_binning import (
    compute_bin_offsets,
    download_records,
    reserve_record,
    write_bins,
)
from genokern.kmers.counting.backends.cuda_grid import THREADS, compute_grid, count_blocks
from genokern.kmers.counting.chunks import Chunk
from genokern.kmers.counting.hash_table import HISTOGRAM_SIZE, MAX_PROBES, STATISTICS_WORDS, CountingPass
from genokern.kmers.counting.partitions import SLICE_RECORD_COUNT, SLICE_START, SLICE_WORDS, Slices
from genokern.kmers.counting.records import KEY, RECORD_WORDS, VALUE, copy_record, get_record
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.superkmers import MAX_KMERS_PER_RECORD
from genokern.kmers.counting.tasks import (
    CountingInputs,
    CountingResult,
    CountingTask,
    create_counting_result,
    fill_table,
)
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.workers import Worker

_SLOTS_PER_BLOCK = 64 * THREADS
_MAX_BLOCKS_PER_SLICE = 2**12
_MAX_TRANSFER_BATCH_SIZE = 2**21
# These scratch buffers retain their content from one pass of a task to the next.
_TABLE_BUFFER = "hash table"
_STATISTICS_BUFFER = "counting statistics"
_REPEAT_FILTER_BUFFER = "repeat filter"


def count_key_range(worker: Worker, inputs: CountingInputs, task: CountingTask) -> CountingResult:
    """Return the counts of the k-mers of `task`, or raise `TaskTooLargeError`."""
    queue = get_queue(worker)
    last_pass = fill_table(inputs, task, functools.partial(_run_pass, worker, inputs, task))
    row_count = last_pass.slot_count + MAX_PROBES
    table = queue.get_scratch_buffer(_TABLE_BUFFER, (row_count, RECORD_WORDS), np.uint64)
    statistics = queue.get_scratch_buffer(_STATISTICS_BUFFER, (STATISTICS_WORDS,), np.int64)
    max_kmer_count = task.key_range.max_record_count * MAX_KMERS_PER_RECORD
    large_counts = queue.get_scratch_buffer("large counts", (max_kmer_count // HISTOGRAM_SIZE + 1,), np.int64)

    def launch_extraction(cursors: CudaBuffer, records: CudaBuffer, is_writing: bool) -> None:
        source = (table, row_count, inputs.settings, statistics, large_counts)
        queue.launch(extract_entries, compute_grid(row_count, _SLOTS_PER_BLOCK), *source, cursors, records, is_writing)

    offsets, _ = compute_bin_offsets(worker, launch_extraction)
    retained_count = int(offsets[-1])
    if retained_count > inputs.buffer_records:
        raise TaskTooLargeError
    device_records = queue.get_scratch_buffer("output records", (retained_count, RECORD_WORDS), np.uint64)
    write_bins(worker, launch_extraction, offsets, device_records)

    host_statistics = worker.get_scratch_buffer(_STATISTICS_BUFFER, (STATISTICS_WORDS,), np.int64)
    queue.download(statistics, host_statistics)
    host_large_counts = np.empty(host_statistics[hash_table.LARGE_COUNTS_LENGTH], np.int64)
    queue.download(large_counts, host_large_counts)
    records = download_records(worker, device_records, retained_count, _get_transfer_batch_size(inputs))
    return create_counting_result(task, Chunk(records, offsets), host_statistics, host_large_counts)


def _get_transfer_batch_size(inputs: CountingInputs) -> int:
    """Return the number of records in one upload or download, within the buffer size of `inputs`."""
    return min(inputs.buffer_records, _MAX_TRANSFER_BATCH_SIZE)


def _run_pass(worker: Worker, inputs: CountingInputs, task: CountingTask, counting_pass: CountingPass) -> bool:
    """Clear the table, apply `counting_pass` to all records of `task`, and return whether there was no overflow."""
    queue = get_queue(worker)
    table = queue.get_zeroed_buffer(_TABLE_BUFFER, (counting_pass.slot_count + MAX_PROBES, RECORD_WORDS), np.uint64)
    statistics = queue.get_zeroed_buffer(_STATISTICS_BUFFER, (STATISTICS_WORDS,), np.int64)
    is_filling_filters = counting_pass.action == hash_table.FILL_FILTERS
    get_filter_buffer = queue.get_zeroed_buffer if is_filling_filters else queue.get_scratch_buffer
    repeat_filter = get_filter_buffer(_REPEAT_FILTER_BUFFER, (counting_pass.filter_words,), np.uint64)

    def launch_pass(slices: Slices) -> None:
        blocks_per_slice = min(count_blocks(int(slices[:, SLICE_RECORD_COUNT].max())), _MAX_BLOCKS_PER_SLICE)
        source = (queue.upload_to_scratch("slices", slices), blocks_per_slice, inputs.settings, counting_pass)
        queue.launch(process_slices, (len(slices), blocks_per_slice), *source, table, repeat_filter, statistics)

    device_slices = task.key_range.get_device_slices()
    if len(device_slices):
        launch_pass(device_slices)
    buffer_shape = (_get_transfer_batch_size(inputs), RECORD_WORDS)
    pinned_buffer = worker.get_scratch_buffer(scratch_buffers.GATHERED_RECORDS, buffer_shape, np.uint64)
    for batch in task.key_range.read_batches(pinned_buffer):
        device_batch = queue.upload_to_scratch(scratch_buffers.DEVICE_UPLOADED_RECORDS, batch)
        launch_pass(np.array([[device_batch.address, len(batch)]]))
        # The next batch overwrites the pinned buffer.
        queue.synchronize()
    host_statistics = worker.get_scratch_buffer(_STATISTICS_BUFFER, (STATISTICS_WORDS,), np.int64)
    queue.download(statistics, host_statistics[: hash_table.OVERFLOW_FLAG + 1])
    return not host_statistics[hash_table.OVERFLOW_FLAG]


@cuda_kernel(
    PointerTo(np.int64),
    np.int64,
    CountingSettings,
    CountingPass,
    PointerTo(np.uint64),
    PointerTo(np.uint64),
    PointerTo(np.int64),
    threads=THREADS,
)
def process_slices(
    slices: Pointer,
    blocks_per_slice: int,
    settings: CountingSettings,
    counting_pass: CountingPass,
    table: Pointer,
    repeat_filter: Pointer,
    statistics: Pointer,
) -> None:
    """Apply `counting_pass` to the records at the GPU addresses in `slices`, with one thread for each record.

    The grid is (slice count, `blocks_per_slice`). `table` has the pass's slots and `MAX_PROBES` more.
    """
    records = pointer_from_address(slices[SLICE_WORDS * get_block_x() + SLICE_START], np.uint64)
    record_count = slices[SLICE_WORDS * get_block_x() + SLICE_RECORD_COUNT]
    index = get_block_y() * THREADS + get_thread_index()
    record = allocate_stack(np.uint64, RECORD_WORDS)
    pruned_count = 0
    while index < record_count and not statistics[hash_table.OVERFLOW_FLAG]:
        copy_record(get_record(records, index), record)
        pruned_count += hash_table.process_record(record, settings, counting_pass, table, repeat_filter, statistics)
        index += blocks_per_slice * THREADS
    if pruned_count:
        fetch_add(get_pointer(statistics, hash_table.PRUNED_COUNT), pruned_count)


@cuda_kernel(
    PointerTo(np.uint64),
    np.int64,
    CountingSettings,
    PointerTo(np.int64),
    PointerTo(np.int64),
    PointerTo(np.int64),
    PointerTo(np.uint64),
    np.int64,
    threads=THREADS,
    shared_bytes=4 * HISTOGRAM_SIZE,
)
def extract_entries(
    table: Pointer,
    row_count: int,
    settings: CountingSettings,
    statistics: Pointer,
    large_counts: Pointer,
    cursors: Pointer,
    records: Pointer,
    is_writing: int,
) -> None:
    """Reserve a record in `cursors` for each retained k-mer among `row_count` slots of `table`.

    If `is_writing`, write those to `records`, and add all k-mers to `statistics` and `large_counts`. Each thread block
    accumulates its histogram in shared memory first.
    """
    histogram = get_shared_memory(np.int32)
    thread = get_thread_index()
    slot = allocate_stack(np.uint64, RECORD_WORDS)
    for iteration in rolled(HISTOGRAM_SIZE // THREADS):
        histogram[iteration * THREADS + thread] = 0
    sync_block()

    slot_index = get_block_x() * THREADS + thread
    while slot_index < row_count:
        copy_record(get_record(table, slot_index), slot)
        if is_writing and slot[VALUE]:
            total_count = hash_table.get_total_count(slot[VALUE], settings)
            hash_table.add_to_spectrum(total_count, histogram, statistics, large_counts)
        if hash_table.is_retained(slot[VALUE], settings):
            record = hash_table.to_sortable_record(slot, settings)
            record_index = reserve_record(cursors, extract_lane(record, KEY))
            if is_writing:
                store(records, RECORD_WORDS * record_index, record)
        slot_index += get_block_count() * THREADS
    sync_block()

    for iteration in rolled(HISTOGRAM_SIZE // THREADS):
        count = iteration * THREADS + thread
        if histogram[count]:
            fetch_add(get_pointer(hash_table.get_histogram(statistics), count), histogram[count])
