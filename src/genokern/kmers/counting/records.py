"""The record that partitions store: two uint64 words, of which the first is the key.

The highest bits of the key select the record's bin. A record is a super-k-mer, whose bit fields `superkmers` defines,
or a counted k-mer. A slot of a hash table has the same two words.
"""

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import inline
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, aligned_empty, get_pointer
from genokern.jit.vector import load, store

KEY = 0
VALUE = 1
RECORD_WORDS = 2
RECORD_BYTES = 8 * RECORD_WORDS

BIN_BITS = 10
BIN_COUNT = 2**BIN_BITS
BIN_SHIFT = 64 - BIN_BITS

type Records = NDArray[np.uint64]
"""A contiguous array of shape (record count, `RECORD_WORDS`)."""


def allocate_records(record_count: int) -> Records:
    """Return `record_count` uninitialized records."""
    return aligned_empty((record_count, RECORD_WORDS), np.uint64)


@inline
def get_record(records: Pointer, index: int) -> Pointer:
    """Return a pointer to the record at `index` of `records`."""
    return get_pointer(records, RECORD_WORDS * index)


@inline
def copy_record(source: Pointer, target: Pointer) -> None:
    """Copy the record at `source` to `target`, as one vector."""
    store(target, 0, load(source, 0, RECORD_WORDS))


@inline
def group_records(
    source: Pointer,
    record_count: int,
    base_key: np.uint64,
    shift: int,
    group_count: int,
    offsets: Pointer,
    target: Pointer,
) -> None:
    """Copy `record_count` records from `source` to `target`, stably sorted by the group `(key - base_key) >> shift`.

    Each group must be below `group_count`. `offsets` receives the start of each group, followed by `record_count`.
    """
    cursors = get_pointer(offsets, 1)
    for group in range(group_count + 1):
        offsets[group] = 0
    for index in rolled(record_count):
        cursors[get_record(source, index)[KEY] - base_key >> np.uint64(shift)] += 1
    start = 0
    for group in rolled(group_count):
        group_size = cursors[group]
        cursors[group] = start
        start += group_size
    for index in rolled(record_count):
        record = get_record(source, index)
        cursor = get_pointer(cursors, record[KEY] - base_key >> np.uint64(shift))
        target_index = cursor[0]
        cursor[0] = target_index + 1
        copy_record(record, get_record(target, target_index))
