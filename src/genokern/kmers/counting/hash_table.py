"""The hash table of a partition and the two Bloom filters before it, for CPU and CUDA kernels.

A slot is a record of a k-mer and its value, and starts as zeros. Slot 0 is reserved for the k-mer 0, which elsewhere
cannot be distinguished from an empty slot. A value is a 64-bit count or, by strand, four saturating 16-bit counts.
A table of `slot_count` slots is followed by `MAX_PROBES` more, so that linear probing never wraps around.
"""

from typing import NamedTuple

import numpy as np

from genokern.dna import bloom
from genokern.dna.encoding import mix_hash, scale_hash
from genokern.jit.atomics import compare_and_swap, fetch_add
from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, get_pointer
from genokern.jit.vector import Vector, extract_lane, from_lanes, reinterpret, splat, where
from genokern.kmers.counting import superkmers
from genokern.kmers.counting.records import KEY, RECORD_WORDS, VALUE, get_record
from genokern.kmers.counting.settings import TUMOR_WEIGHT_SCALE, CountingSettings

MAX_PROBES = 128
"""A table is full when a k-mer finds no slot within this many probes."""
HASH_MULTIPLIER = 0x9E3779B97F4A7C15
STRAND_BITS = 16
STRAND_MAX = 2**STRAND_BITS - 1
_MAX_NORMAL_ERROR_COUNT = 2
"""A k-mer with at most this count in the normal sample is retained whatever its ratio."""

# The values of `CountingPass.action`.
COUNT_ALL = 0
FILL_FILTERS = 1
COUNT_REPEATED = 2

# The layout of a task's int64 array `statistics`.
OVERFLOW_FLAG = 0
PRUNED_COUNT = 1
LARGE_COUNTS_LENGTH = 2
HISTOGRAM_START = 3
HISTOGRAM_SIZE = 4096
"""The histogram has the number of k-mers for each count below this. Larger counts are listed in `large_counts`."""
STATISTICS_WORDS = HISTOGRAM_START + HISTOGRAM_SIZE


class CountingPass(NamedTuple):
    """One pass over the records of a range of minimizers. All fields are integers, for CUDA kernels."""

    action: int
    first_minimizer: int
    last_minimizer: int
    shard_index: int
    shard_count: int
    """A power of two. The pass takes only the k-mers whose hash modulo this is `shard_index`."""
    slot_count: int
    filter_words: int
    """The size of the filter of repeated k-mers. The filter of all k-mers is twice as large, in the table's memory."""


@inline
def compute_home_slot(kmer: np.uint64, slot_count: int) -> int:
    """Return the index of the first slot to probe for `kmer`, in a table of `slot_count` slots."""
    return (1 + scale_hash(kmer * np.uint64(HASH_MULTIPLIER), slot_count)) * (kmer != 0)


@inline
def find_slot(table: Pointer, slot_count: int, kmer: np.uint64) -> int:
    """Return the index of the slot of `kmer`, which is claimed atomically if it is new, or -1 if `table` is full."""
    home_slot = compute_home_slot(kmer, slot_count)
    for step in rolled(MAX_PROBES - 1):
        stored_kmer = compare_and_swap(get_record(table, home_slot + step), np.uint64(0), kmer)
        if (stored_kmer if stored_kmer else kmer) == kmer:
            return home_slot + step
    return -1


@inline
def compute_increments(
    multiplicity: int, sample_index: int, forward_kmers: Vector, kmers: Vector, settings: CountingSettings
) -> Vector:
    """Return what to add to the values of `kmers`, which a sample read `multiplicity` times as `forward_kmers`."""
    if not settings.by_strand:
        return splat(np.uint64(multiplicity), kmers)
    increments = splat(np.uint64(min(multiplicity, STRAND_MAX) << 2 * STRAND_BITS * sample_index), kmers)
    return where(forward_kmers == kmers, increments, increments << STRAND_BITS)


@inline
def add_values(value: np.uint64, increment: np.uint64, by_strand: int) -> np.uint64:
    """Return the sum of `value` and `increment`, as four saturating counts if `by_strand`."""
    if not by_strand:
        return value + increment
    counts = reinterpret(splat(value, 1), np.uint16)
    sums = counts + reinterpret(splat(increment, 1), np.uint16)
    return extract_lane(reinterpret(where(sums < counts, STRAND_MAX, sums), np.uint64), 0)


@inline
def _add_atomically(value: Pointer, increment: np.uint64, by_strand: int) -> None:
    """Replace the value at `value` with the result of `add_values`, atomically."""
    if not by_strand:
        fetch_add(value, increment)
        return
    expected = value[0]
    while add_values(expected, increment, by_strand) != expected:
        actual = compare_and_swap(value, expected, add_values(expected, increment, by_strand))
        if actual == expected:
            break
        expected = actual


@inline
def process_record(
    record: Pointer,
    settings: CountingSettings,
    counting_pass: CountingPass,
    table: Pointer,
    repeat_filter: Pointer,
    statistics: Pointer,
) -> int:
    """Apply the action of `counting_pass` to each k-mer of the super-k-mer `record`, and return how many it pruned.

    If `table` is full, this sets the overflow flag in `statistics`.
    """
    minimizer = to_int64(record[KEY] >> np.uint64(superkmers.MINIMIZER_SHIFT))
    if not counting_pass.first_minimizer <= minimizer <= counting_pass.last_minimizer:
        return 0
    bases = superkmers.unpack_bases(record)
    sample_index = superkmers.get_sample_index(record)
    action = counting_pass.action
    filter_words = counting_pass.filter_words
    pruned_count = 0
    for offset in rolled(superkmers.get_kmer_count(record)):
        forward_kmers, kmers = superkmers.extract_kmers(bases, splat(np.uint64(offset), 1), settings)
        kmer = extract_lane(kmers, 0)
        kmer_hash = mix_hash(kmer)
        if to_int64(mix_hash(~kmer)) & counting_pass.shard_count - 1 != counting_pass.shard_index:
            continue
        if action == FILL_FILTERS:
            if bloom.add_key(table, RECORD_WORDS * filter_words, kmer_hash):
                bloom.add_key(repeat_filter, filter_words, mix_hash(kmer_hash))
        elif action == COUNT_REPEATED and not bloom.contains_key(repeat_filter, filter_words, mix_hash(kmer_hash)):
            pruned_count += 1
        else:
            slot_index = find_slot(table, counting_pass.slot_count, kmer)
            if slot_index < 0:
                statistics[OVERFLOW_FLAG] = 1
                break
            increment = extract_lane(compute_increments(1, sample_index, forward_kmers, kmers, settings), 0)
            _add_atomically(get_pointer(table, RECORD_WORDS * slot_index + VALUE), increment, settings.by_strand)
    return pruned_count


@inline
def _get_sample_count(value: np.uint64, sample_index: int) -> int:
    """Return the count of both strands of the sample `sample_index` in the by-strand `value`."""
    strand_counts = to_int64(value) >> 2 * STRAND_BITS * sample_index
    return (strand_counts & STRAND_MAX) + (strand_counts >> STRAND_BITS & STRAND_MAX)


@inline
def get_total_count(value: np.uint64, settings: CountingSettings) -> int:
    """Return the count of all samples and strands in `value`."""
    return _get_sample_count(value, 0) + _get_sample_count(value, 1) if settings.by_strand else to_int64(value)


@inline
def is_retained(value: np.uint64, settings: CountingSettings) -> bool:
    """Return whether `settings` retain a k-mer with `value`. This also drops the Bloom filters' false positives."""
    if not settings.by_strand:
        return to_int64(value) >= settings.min_count
    normal_count = _get_sample_count(value, 0)
    tumor_count = _get_sample_count(value, 1)
    return (tumor_count >= settings.min_count) & (
        (normal_count <= _MAX_NORMAL_ERROR_COUNT)
        | (TUMOR_WEIGHT_SCALE * tumor_count >= settings.tumor_weight * normal_count)
    )


@inline
def add_to_spectrum(count: int, histogram: Pointer, statistics: Pointer, large_counts: Pointer) -> None:
    """Add a k-mer's `count` to `histogram`, or append it to `large_counts`, whose length is in `statistics`."""
    if count < HISTOGRAM_SIZE:
        fetch_add(get_pointer(histogram, count), 1)
    else:
        large_counts[fetch_add(get_pointer(statistics, LARGE_COUNTS_LENGTH), 1)] = count


@inline
def get_histogram(statistics: Pointer) -> Pointer:
    """Return a pointer to the histogram in `statistics`."""
    return get_pointer(statistics, HISTOGRAM_START)


@inline
def to_sortable_record(slot: Pointer, settings: CountingSettings) -> Vector:
    """Return `slot` as a record whose key has the k-mer's first base in its highest bits."""
    return from_lanes((slot[KEY] << np.uint64(64 - 2 * settings.k), slot[VALUE]))
