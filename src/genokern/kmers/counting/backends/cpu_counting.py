"""Counting super-k-mers on a CPU, in groups of a few minimizers whose hash table fits the core's private cache."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import scale_hash
from genokern.errors import TaskTooLargeError
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import bit_length, to_int64
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import create_lane_indices, splat, store
from genokern.kmers.counting import hash_table, scratch_buffers, superkmers
from genokern.kmers.counting.chunks import partition_records
from genokern.kmers.counting.hash_table import HASH_MULTIPLIER, MAX_PROBES, CountingPass
from genokern.kmers.counting.records import KEY, RECORD_WORDS, VALUE, Records, copy_record, get_record, group_records
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.superkmers import MAX_KMERS_PER_RECORD, MINIMIZER_SHIFT, PARTITION_HASH_MULTIPLIER
from genokern.kmers.counting.tasks import (
    CountingInputs,
    CountingResult,
    CountingTask,
    create_counting_result,
    fill_table,
)
from genokern.runtime.workers import Worker

_RECORDS_PER_GROUP = 512
_MAX_GROUP_BITS = 13
_MAX_GROUP_OFFSETS = 2**_MAX_GROUP_BITS + 1
_SLOTS_PER_RECORD = 48
# A large group is usually a repeat with few distinct k-mers, so its table starts small.
_MAX_INITIAL_SLOTS = 2**17

_DEDUPLICATION_BATCH_SIZE = 2048
_DEDUPLICATION_BATCH_WORDS = RECORD_WORDS * _DEDUPLICATION_BATCH_SIZE
_MAX_DEDUPLICATION_BUCKETS = 2 * _DEDUPLICATION_BATCH_SIZE
_INSERTION_BATCH_SIZE = 32
_INSERTION_BATCH_KMERS = _INSERTION_BATCH_SIZE * MAX_KMERS_PER_RECORD
_LANE_COUNT = 8


class _Workspace(NamedTuple):
    """The buffers of a task. All but `statistics` have at least as many rows as `table`."""

    table: Records
    occupied_slots: NDArray[np.uint32]
    """The indices of the slots that are not empty. It has one more row, for a branchless append."""
    retained_kmers: Records
    """The output. During the passes that prune, it contains the Bloom filter of repeated k-mers."""
    statistics: NDArray[np.int64]
    large_counts: NDArray[np.int64]


def count_key_range(worker: Worker, inputs: CountingInputs, task: CountingTask) -> CountingResult:
    """Return the counts of the k-mers of `task`, or raise `TaskTooLargeError`."""
    max_record_count = task.key_range.max_record_count
    buffer_shape = (min(max_record_count, inputs.buffer_records), RECORD_WORDS)
    buffer = worker.get_scratch_buffer(scratch_buffers.GATHERED_RECORDS, buffer_shape, np.uint64)
    temporary_buffer = worker.get_scratch_buffer(scratch_buffers.GROUPED_RECORDS, buffer_shape, np.uint64)
    max_slot_count = min(2 * max_record_count * MAX_KMERS_PER_RECORD, inputs.max_slot_count)
    workspace = _create_workspace(worker, max_slot_count + MAX_PROBES)

    retained_count = _count_in_groups(inputs.settings, task, buffer, temporary_buffer, workspace)
    if retained_count < 0:
        retained_count = _count_in_passes(inputs._replace(max_slot_count=max_slot_count), task, buffer, workspace)
    chunk = partition_records(workspace.retained_kmers[:retained_count])
    return create_counting_result(task, chunk, workspace.statistics, workspace.large_counts)


def _create_workspace(worker: Worker, row_count: int) -> _Workspace:
    """Return a workspace in the scratch buffers of `worker`, for a table of `row_count` slots with its padding."""
    return _Workspace(
        table=worker.get_scratch_buffer(scratch_buffers.HASH_TABLE, (row_count, RECORD_WORDS), np.uint64),
        occupied_slots=worker.get_scratch_buffer("occupied slots", (row_count + 1,), np.uint32),
        retained_kmers=worker.get_scratch_buffer(scratch_buffers.RETAINED_KMERS, (row_count, RECORD_WORDS), np.uint64),
        statistics=np.zeros(hash_table.STATISTICS_WORDS, np.int64),
        large_counts=worker.get_scratch_buffer("large counts", (row_count,), np.int64),
    )


def _count_in_groups(
    settings: CountingSettings, task: CountingTask, buffer: Records, temporary_buffer: Records, workspace: _Workspace
) -> int:
    """Count `task` with all its records in `buffer`. Return the number of retained k-mers, or -1 if it needs passes."""
    if task.shard_count > 1:
        return -1
    key_range = task.key_range
    try:
        records = key_range.read_records(buffer, temporary_buffer)
    except TaskTooLargeError:
        # The runtime splits a range of several minimizers.
        if task.has_one_minimizer:
            return -1
        raise
    first_key = np.uint64(key_range.first_key)
    last_key = np.uint64(key_range.last_key)
    return _count_groups(records, temporary_buffer, first_key, last_key, settings, workspace)


def _count_in_passes(inputs: CountingInputs, task: CountingTask, buffer: Records, workspace: _Workspace) -> int:
    """Count `task` in one table, streaming its records through `buffer`. Return the number of retained k-mers."""

    def run_pass(counting_pass: CountingPass) -> bool:
        workspace.statistics[:] = 0
        workspace.table[: counting_pass.slot_count + MAX_PROBES] = 0
        if counting_pass.action == hash_table.FILL_FILTERS:
            workspace.retained_kmers[: counting_pass.filter_words // RECORD_WORDS + 1] = 0
        batches = task.key_range.read_batches(buffer)
        return all(_process_records(batch, inputs.settings, counting_pass, workspace) for batch in batches)

    last_pass = fill_table(inputs, task, run_pass)
    return _extract_all_entries(last_pass.slot_count + MAX_PROBES, inputs.settings, workspace)


@inline
def _deduplicate_records(
    records: Pointer, record_count: int, settings: CountingSettings, unique_records: Pointer, multiplicities: Pointer
) -> int:
    """Normalize `records` in place, write them to `unique_records` with `multiplicities`, and return their number.

    At 30x depth, two k-mers in three are in a run that another read has too. Each hash bucket remembers only its latest
    record, which misses a few duplicates but needs no branch.
    """
    buckets = allocate_stack(np.uint16, _MAX_DEDUPLICATION_BUCKETS)
    bucket_count = 2 * record_count
    for index in range(bucket_count):
        buckets[index] = 0
    for index in range(record_count):
        record = get_record(records, index)
        record[KEY], record[VALUE] = superkmers.normalize_record(record, settings)
    unique_count = 0
    for index in rolled(record_count):
        record = get_record(records, index)
        key = record[KEY]
        value = record[VALUE]
        record_hash = (key * np.uint64(PARTITION_HASH_MULTIPLIER) ^ value) * np.uint64(HASH_MULTIPLIER)
        bucket = get_pointer(buckets, scale_hash(record_hash, bucket_count))
        unique_index = to_int64(bucket[0])
        new_record = get_record(unique_records, unique_count)
        new_record[KEY] = key
        new_record[VALUE] = value
        multiplicities[unique_count] = 0
        candidate = get_record(unique_records, unique_index)
        is_different = to_int64(candidate[KEY] ^ key | candidate[VALUE] ^ value != 0)
        unique_index += unique_count - unique_index & -is_different
        multiplicity = multiplicities[unique_index] + 1
        bucket[0] = unique_index
        multiplicities[unique_index] = multiplicity
        unique_count += unique_index == unique_count
    return unique_count


@inline
def _insert_kmers(
    kmers: Pointer,
    increments: Pointer,
    kmer_count: int,
    by_strand: int,
    table: Pointer,
    slot_count: int,
    new_slots: Pointer,
) -> int:
    """Add `increments` to the values of `kmer_count` `kmers` in `table`, and list the claimed slots in `new_slots`.

    Return the number of those slots, or -1 if the table is full.
    """
    home_slots = allocate_stack(np.uint32, _INSERTION_BATCH_KMERS)
    collisions = allocate_stack(np.uint32, _INSERTION_BATCH_KMERS)
    new_count = 0
    collision_count = 0
    for index in range(kmer_count):
        home_slots[index] = hash_table.compute_home_slot(kmers[index], slot_count)
    # Nearly all k-mers are in their home slots, so this loop handles those without a branch.
    for index in rolled(kmer_count):
        home_slot = home_slots[index]
        slot = get_record(table, to_int64(home_slot))
        value = slot[VALUE]
        is_new = to_int64(value == 0)
        stored_kmer = slot[KEY] | kmers[index] & np.uint64(-is_new)
        is_collision = to_int64(stored_kmer != kmers[index])
        increment = increments[index] & np.uint64(is_collision - 1)
        slot[KEY] = stored_kmer
        slot[VALUE] = hash_table.add_values(value, increment, by_strand)
        new_slots[new_count] = home_slot
        collisions[collision_count] = index
        new_count += is_new
        collision_count += is_collision
    for index in rolled(collision_count):
        slot_index = hash_table.find_slot(table, slot_count, kmers[collisions[index]])
        if slot_index < 0:
            return -1
        slot = get_record(table, slot_index)
        value = slot[VALUE]
        slot[VALUE] = hash_table.add_values(value, increments[collisions[index]], by_strand)
        new_slots[new_count] = slot_index
        new_count += value == 0
    return new_count


@inline
def _expand_record(
    record: Pointer, multiplicity: int, settings: CountingSettings, kmers: Pointer, increments: Pointer
) -> None:
    """Write `MAX_KMERS_PER_RECORD` `kmers` and `increments`, of which those past the run of `record` are arbitrary."""
    offsets = create_lane_indices(np.uint64, _LANE_COUNT)
    bases = superkmers.unpack_bases(record)
    sample_index = superkmers.get_sample_index(record)
    for vector_index in unrolled(MAX_KMERS_PER_RECORD // _LANE_COUNT):
        start = _LANE_COUNT * vector_index
        forward, counted = superkmers.extract_kmers(bases, offsets + start, settings)
        store(kmers, start, counted)
        store(increments, start, hash_table.compute_increments(multiplicity, sample_index, forward, counted, settings))


@inline
def _count_group(
    records: Pointer,
    record_count: int,
    settings: CountingSettings,
    table: Pointer,
    slot_count: int,
    occupied_slots: Pointer,
) -> int:
    """Count `records`, which are normalized in place, in the empty `table`, and list its `occupied_slots`.

    Return the number of distinct k-mers, or -1 if they exceed three quarters of `slot_count`.
    """
    unique_records = allocate_stack(np.uint64, _DEDUPLICATION_BATCH_WORDS)
    multiplicities = allocate_stack(np.int64, _DEDUPLICATION_BATCH_SIZE)
    kmers = allocate_stack(np.uint64, _INSERTION_BATCH_KMERS)
    increments = allocate_stack(np.uint64, _INSERTION_BATCH_KMERS)
    distinct_count = 0
    for start in range(0, record_count, _DEDUPLICATION_BATCH_SIZE):
        batch = get_record(records, start)
        batch_size = min(_DEDUPLICATION_BATCH_SIZE, record_count - start)
        unique_count = _deduplicate_records(batch, batch_size, settings, unique_records, multiplicities)
        for first_index in range(0, unique_count, _INSERTION_BATCH_SIZE):
            kmer_count = 0
            for offset in rolled(min(_INSERTION_BATCH_SIZE, unique_count - first_index)):
                record = get_record(unique_records, first_index + offset)
                multiplicity = multiplicities[first_index + offset]
                _expand_record(
                    record, multiplicity, settings, get_pointer(kmers, kmer_count), get_pointer(increments, kmer_count)
                )
                kmer_count += superkmers.get_kmer_count(record)
            new_slots = get_pointer(occupied_slots, distinct_count)
            new_count = _insert_kmers(kmers, increments, kmer_count, settings.by_strand, table, slot_count, new_slots)
            if new_count < 0 or 4 * (distinct_count + new_count) > 3 * slot_count:
                return -1
            distinct_count += new_count
    return distinct_count


@inline
def _extract_entries(distinct_count: int, settings: CountingSettings, workspace: _Workspace, start: int) -> int:
    """Clear `distinct_count` occupied slots of `workspace`, and add their k-mers to its spectrum.

    The retained k-mers are written to its output from the row `start`. Return the new row count.
    """
    table = get_pointer(workspace.table, 0)
    occupied_slots = get_pointer(workspace.occupied_slots, 0)
    statistics = get_pointer(workspace.statistics, 0)
    output = get_pointer(workspace.retained_kmers, 0)
    histogram = hash_table.get_histogram(statistics)

    # Most distinct k-mers are singletons, which this loop drops unless they are to be retained.
    min_total_count = min(settings.min_count, 2)
    stop = start
    for index in rolled(distinct_count):
        slot = get_record(table, to_int64(occupied_slots[index]))
        copy_record(slot, get_record(output, stop))
        stop += hash_table.get_total_count(slot[VALUE], settings) >= min_total_count
        store(slot, 0, splat(np.uint64(0), RECORD_WORDS))
    histogram[1] += distinct_count - (stop - start)

    retained_count = start
    for index in rolled(stop - start):
        entry = get_record(output, start + index)
        value = entry[VALUE]
        total_count = hash_table.get_total_count(value, settings)
        hash_table.add_to_spectrum(total_count, histogram, statistics, get_pointer(workspace.large_counts, 0))
        store(get_record(output, retained_count), 0, hash_table.to_sortable_record(entry, settings))
        retained_count += hash_table.is_retained(value, settings)
    return retained_count


@kernel
def _count_groups(
    records: Records,
    grouped_records: Records,
    first_key: np.uint64,
    last_key: np.uint64,
    settings: CountingSettings,
    workspace: _Workspace,
) -> int:
    """Count `records`, whose keys are from `first_key` to `last_key`, one group of minimizers at a time.

    `grouped_records` is a buffer at least as large as `records`. Return the number of retained k-mers, or -1 if
    `workspace` is too small.
    """
    offsets = allocate_stack(np.int64, _MAX_GROUP_OFFSETS)
    table = get_pointer(workspace.table, 0)
    occupied_slots = get_pointer(workspace.occupied_slots, 0)
    max_slot_count = len(workspace.table) - MAX_PROBES
    key_span = last_key - first_key
    group_bits = min(bit_length(len(records) // _RECORDS_PER_GROUP), _MAX_GROUP_BITS)
    shift = min(max(bit_length(key_span) - group_bits, MINIMIZER_SHIFT), 63)
    group_count = to_int64(key_span >> np.uint64(shift)) + 1
    groups = get_pointer(grouped_records, 0)
    group_records(get_pointer(records, 0), len(records), first_key, shift, group_count, offsets, groups)

    retained_count = 0
    cleared_slot_count = 0
    for group_index in rolled(group_count):
        group = get_record(groups, offsets[group_index])
        record_count = offsets[group_index + 1] - offsets[group_index]
        slot_count = min(record_count * _SLOTS_PER_RECORD, _MAX_INITIAL_SLOTS, max_slot_count)
        while True:
            for word_index in range(RECORD_WORDS * cleared_slot_count, RECORD_WORDS * (slot_count + MAX_PROBES)):
                table[word_index] = 0
            distinct_count = _count_group(group, record_count, settings, table, slot_count, occupied_slots)
            if distinct_count >= 0 or slot_count == max_slot_count:
                break
            slot_count = min(4 * slot_count, max_slot_count)
            cleared_slot_count = 0
        cleared_slot_count = max(cleared_slot_count, slot_count + MAX_PROBES)
        used_row_count = max(retained_count, workspace.statistics[hash_table.LARGE_COUNTS_LENGTH])
        if distinct_count < 0 or used_row_count + distinct_count > len(workspace.retained_kmers):
            return -1
        retained_count = _extract_entries(distinct_count, settings, workspace, retained_count)
    return retained_count


@kernel
def _process_records(
    records: Records, settings: CountingSettings, counting_pass: CountingPass, workspace: _Workspace
) -> bool:
    """Apply `counting_pass` to `records`, and return whether the table of `workspace` did not overflow."""
    table = get_pointer(workspace.table, 0)
    repeat_filter = get_pointer(workspace.retained_kmers, 0)
    statistics = get_pointer(workspace.statistics, 0)
    for index in rolled(len(records)):
        statistics[hash_table.PRUNED_COUNT] += hash_table.process_record(
            get_record(records, index), settings, counting_pass, table, repeat_filter, statistics
        )
        if statistics[hash_table.OVERFLOW_FLAG]:
            return False
    return True


@kernel
def _extract_all_entries(row_count: int, settings: CountingSettings, workspace: _Workspace) -> int:
    """Extract the entries among the first `row_count` slots of `workspace`. Return the number of retained k-mers."""
    distinct_count = 0
    for index in rolled(row_count):
        workspace.occupied_slots[distinct_count] = index
        distinct_count += workspace.table[index, VALUE] != 0
    return _extract_entries(distinct_count, settings, workspace, 0)
