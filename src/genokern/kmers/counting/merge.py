"""Merging the partitions' k-mers into one sorted stream, one range of first bases at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import bit_length, to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, copy_values, get_pointer
from genokern.jit.vector import load, store
from genokern.kmers.counting import scratch_buffers
from genokern.kmers.counting.partitions import KeyRange, Partitions
from genokern.kmers.counting.records import KEY, RECORD_WORDS, VALUE, Records, copy_record, get_record, group_records
from genokern.runtime.operation import Operation
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress, ResourceRequest, Stage
from genokern.runtime.workers import Worker

_TASK_RECORDS = 2**15
_MAX_INSERTION_SORT_RECORDS = 24
# A radix pass uses up to this many bits if that completes the sort.
_FINAL_RADIX_BITS = 16
# Otherwise it makes only as many groups as the cache serves well.
_PARTIAL_RADIX_BITS = 10

# The columns of the stack of unsorted ranges.
_RANGE_START = 0
_RANGE_SIZE = 1
_RANGE_WORDS = 2


@dataclass(frozen=True)
class _MergeInputs[Result]:
    k: int
    max_records: int
    convert_chunk: Callable[[Records], Result]


def merge_partitions[Result](
    partitions: Partitions, k: int, runtime: Runtime, buffer_records: int, convert_chunk: Callable[[Records], Result]
) -> Iterator[Result]:
    """Return an iterator over `convert_chunk` of each sorted chunk of the (k-mer, value) rows of `partitions`.

    The values of equal k-mers are summed. A chunk is in a buffer of `buffer_records`, which `convert_chunk` must not
    retain.
    """
    # A chunk as text takes over twice the memory of its records.
    max_records = max(buffer_records // 2, 1)
    stage = Stage(
        Operation.from_function("kmers.sorting", _sort_key_range),
        _MergeInputs(k, max_records, convert_chunk),
        partitions.generate_ranges(_TASK_RECORDS, lambda: max_records),
        Progress("Sorting", "k-mers", len(partitions)),
        split_task=_split_key_range,
        resources=ResourceRequest(is_local=True),
    )
    return runtime.run(stage)


def _split_key_range(key_range: KeyRange) -> tuple[KeyRange, KeyRange]:
    """Return the halves of `key_range`, or raise an `InputError` if it is a single k-mer."""
    if key_range.first_key == key_range.last_key:
        raise InputError(f"a file has more entries for one k-mer than fit in memory; raise {format_option('memory')}")
    return key_range.split()


def _sort_key_range(worker: Worker, inputs: _MergeInputs[Any], key_range: KeyRange) -> Any:
    """Return the result of the conversion in `inputs` for the sorted records of `key_range`."""
    capacity = min(key_range.max_record_count, inputs.max_records)
    buffer = worker.get_scratch_buffer(scratch_buffers.GATHERED_RECORDS, (capacity, RECORD_WORDS), np.uint64)
    temporary_buffer = worker.get_scratch_buffer(scratch_buffers.GROUPED_RECORDS, buffer.shape, np.uint64)
    records = key_range.read_records(buffer, temporary_buffer)
    offsets = worker.get_scratch_buffer(scratch_buffers.GROUP_OFFSETS, (2**_FINAL_RADIX_BITS + 1,), np.int64)
    stack_shape = (capacity // _MAX_INSERTION_SORT_RECORDS + 1, _RANGE_WORDS)
    stack = worker.get_scratch_buffer(scratch_buffers.UNSORTED_RANGES, stack_shape, np.int64)
    distinct_count = _sort_and_sum(records, temporary_buffer, offsets, stack, inputs.k)
    return inputs.convert_chunk(buffer[:distinct_count])


@kernel
def _sort_and_sum(
    records: Records, temporary_buffer: Records, offsets: NDArray[np.int64], stack: NDArray[np.int64], k: int
) -> int:
    """Sort `records`, sum the values of equal keys, shift the keys of `k` bases down, and return the distinct count.

    `temporary_buffer` is at least as large as `records`, and `offsets` has `2**_FINAL_RADIX_BITS + 1` elements.
    `stack` has a row for every `_MAX_INSERTION_SORT_RECORDS` records, and one more.
    """
    source = get_pointer(records, 0)
    _sort_by_radix(source, len(records), get_pointer(temporary_buffer, 0), get_pointer(offsets, 0), stack)
    _sort_by_insertion(source, len(records))
    return _sum_equal_kmers(source, len(records), k)


@inline
def _find_key_bounds(records: Pointer, record_count: int) -> tuple[np.uint64, np.uint64]:
    """Return the minimum and maximum key of `record_count` `records`, of which there is at least one."""
    min_key = records[KEY]
    max_key = records[KEY]
    for index in range(record_count):
        key = get_record(records, index)[KEY]
        min_key = min(min_key, key)
        max_key = max(max_key, key)
    return min_key, max_key


@inline
def _sort_by_radix(
    records: Pointer, record_count: int, temporary_buffer: Pointer, offsets: Pointer, stack: NDArray[np.int64]
) -> None:
    """Group `records` by the highest bits in which their keys differ, until each group is small or has one key."""
    stack[0, _RANGE_START] = 0
    stack[0, _RANGE_SIZE] = record_count
    stack_size = int(record_count > _MAX_INSERTION_SORT_RECORDS)
    while stack_size:
        stack_size -= 1
        start = stack[stack_size, _RANGE_START]
        range_size = stack[stack_size, _RANGE_SIZE]
        range_records = get_record(records, start)
        min_key, max_key = _find_key_bounds(range_records, range_size)
        if min_key == max_key:
            continue
        radix_bits = bit_length(range_size) + 1 if range_size < 2**_FINAL_RADIX_BITS else _PARTIAL_RADIX_BITS
        shift = max(bit_length(max_key - min_key) - min(radix_bits, _FINAL_RADIX_BITS), 0)
        group_count = to_int64(max_key - min_key >> np.uint64(shift)) + 1
        group_records(range_records, range_size, min_key, shift, group_count, offsets, temporary_buffer)
        copy_values(temporary_buffer, range_records, RECORD_WORDS * range_size)
        for group in rolled(group_count):
            group_size = offsets[group + 1] - offsets[group]
            if group_size > _MAX_INSERTION_SORT_RECORDS:
                stack[stack_size, _RANGE_START] = start + offsets[group]
                stack[stack_size, _RANGE_SIZE] = group_size
                stack_size += 1


@inline
def _sort_by_insertion(records: Pointer, record_count: int) -> None:
    """Sort `record_count` nearly sorted `records` by key."""
    for index in rolled(record_count):
        key = get_record(records, index)[KEY]
        record = load(get_record(records, index), 0, RECORD_WORDS)
        target_index = index
        while target_index and get_record(records, target_index - 1)[KEY] > key:
            copy_record(get_record(records, target_index - 1), get_record(records, target_index))
            target_index -= 1
        store(get_record(records, target_index), 0, record)


@inline
def _sum_equal_kmers(records: Pointer, record_count: int, k: int) -> int:
    """Replace the sorted `records` with one row for each k-mer, in the key's low bits. Return the row count."""
    distinct_count = 0
    for index in rolled(record_count):
        record = get_record(records, index)
        kmer = record[KEY] >> np.uint64(64 - 2 * k)
        value = record[VALUE]
        if distinct_count and get_record(records, distinct_count - 1)[KEY] == kmer:
            get_record(records, distinct_count - 1)[VALUE] += value
        else:
            target = get_record(records, distinct_count)
            target[KEY] = kmer
            target[VALUE] = value
            distinct_count += 1
    return distinct_count
