"""Super-k-mers: runs of k-mers that have the same minimizer, which is the minimum hash of their canonical m-mers.

A k-mer has the same minimizer in every read and on both strands, so partitions by minimizer can be counted
independently, and a run takes a fifth of the memory of its k-mers. The value of a run's record is its first 32 bases.
The key has these fields:

    bits 63 to 44   the hash of the minimizer
    bit 43          the sample index
    bits 40 to 36   the number of k-mers
    bits 35 to 0    the tail, which is the next 18 bases

Packed bases are uint32 `words` of 16 bases each, the first base highest, and uint16 `ambiguity_masks` with a bit for
each base, the first lowest. Both are followed by at least four words of ambiguous bases.
"""

import numpy as np

from genokern.dna.encoding import WORD_BASES, WordPair, extract_windows, reverse_complement_word, select_minimum
from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.memory import Pointer
from genokern.jit.vector import Vector, from_lanes, splat, store, where
from genokern.kmers.counting.records import KEY, VALUE
from genokern.kmers.counting.settings import MAX_SUPERKMER_LENGTH, CountingSettings

MINIMIZER_SHIFT = 44
SAMPLE_SHIFT = 43
KMER_COUNT_SHIFT = 36
_KMER_COUNT_MASK = 31
TAIL_BITS = 2 * MAX_SUPERKMER_LENGTH - 64
MAX_KMERS_PER_RECORD = 24
MAX_MMERS_PER_KMER = 32

MMER_HASH_SEED = 0x5BD1E995
MMER_HASH_MULTIPLIER = 0x9E3779B1
PARTITION_HASH_MULTIPLIER = 0xD6E8FEB86659FD93

type RecordBases = tuple[WordPair, WordPair]
"""The two words of a record's bases, and the reverse complement of each word."""


@inline
def count_mmers_per_kmer(settings: CountingSettings) -> int:
    """Return the number of m-mers in a k-mer, for the lengths in `settings`."""
    return settings.k - settings.minimizer + 1


@inline
def get_max_run_length(settings: CountingSettings) -> int:
    """Return the number of k-mers that fit one record, for k in `settings`."""
    return min(MAX_SUPERKMER_LENGTH + 1 - settings.k, MAX_KMERS_PER_RECORD)


@inline
def extract_short_kmers(
    words: Pointer, ambiguity_masks: Pointer, word_index: int, offsets: Vector, length: int
) -> tuple[Vector, Vector, Vector]:
    """Return the k-mers of `length` up to 16 that start at the uint32 `offsets` in the word at `word_index`.

    The vectors are the forward k-mers, the canonical k-mers, and whether each has no ambiguous base.
    """
    reverse_pair = reverse_complement_word(
        np.uint64(words[word_index]) << np.uint64(32) | np.uint64(words[word_index + 1])
    )
    reverse_words = (np.uint32(reverse_pair), np.uint32(reverse_pair >> np.uint64(32)))
    forward_words = (words[word_index], words[word_index + 1])
    forward, reverse = extract_windows(forward_words, reverse_words, offsets * 2, length, 32)
    ambiguity = splat(np.uint32(ambiguity_masks[word_index] | ambiguity_masks[word_index + 1] << WORD_BASES), offsets)
    return forward, select_minimum(forward, reverse), ambiguity >> offsets & (1 << length) - 1 == 0


@inline
def hash_mmers(
    words: Pointer, ambiguity_masks: Pointer, word_index: int, offsets: Vector, settings: CountingSettings
) -> Vector:
    """Return the hashes of the canonical m-mers that start at `offsets` in the word at `word_index`.

    Only an m-mer with an ambiguous base has the hash 0, so only a k-mer with one has the minimizer 0.
    """
    _, mmers, is_valid = extract_short_kmers(words, ambiguity_masks, word_index, offsets, settings.minimizer)
    return where(is_valid, (mmers ^ MMER_HASH_SEED) * MMER_HASH_MULTIPLIER | 1, 0)


@inline
def compute_partition_key(minimizer: int) -> np.uint64:
    """Return a key with only the field of `minimizer`. Minima are biased towards 0, so it is hashed again."""
    minimizer_hash = np.uint64(minimizer) * np.uint64(PARTITION_HASH_MULTIPLIER)
    return minimizer_hash >> np.uint64(MINIMIZER_SHIFT) << np.uint64(MINIMIZER_SHIFT)


@inline
def write_record(
    record: Pointer, words: Pointer, start: int, kmer_count: int, minimizer: int, sample_index: int
) -> None:
    """Write to `record` the run of `kmer_count` k-mers from the base at `start`. It reads five of `words`."""
    word_index = start >> 4
    shift = np.uint64(2 * (start & 15))
    word_bits = np.uint64(32)
    first_pair = np.uint64(words[word_index]) << word_bits | np.uint64(words[word_index + 1])
    second_pair = np.uint64(words[word_index + 2]) << word_bits | np.uint64(words[word_index + 3])
    carry_shift = word_bits - shift
    tail = (second_pair << shift | np.uint64(words[word_index + 4]) >> carry_shift) >> np.uint64(64 - TAIL_BITS)
    partition_key = compute_partition_key(minimizer)
    key = partition_key | np.uint64(sample_index << SAMPLE_SHIFT | kmer_count << KMER_COUNT_SHIFT) | tail
    store(record, 0, from_lanes((key, first_pair << shift | second_pair >> word_bits >> carry_shift)))


@inline
def get_kmer_count(record: Pointer) -> int:
    """Return the number of k-mers in `record`."""
    return to_int64(record[KEY]) >> KMER_COUNT_SHIFT & _KMER_COUNT_MASK


@inline
def get_sample_index(record: Pointer) -> int:
    """Return 1 if `record` is from the tumour sample, and otherwise 0."""
    return to_int64(record[KEY]) >> SAMPLE_SHIFT & 1


@inline
def unpack_bases(record: Pointer) -> RecordBases:
    """Return the bases of `record`, for `extract_kmers`."""
    head = record[VALUE]
    tail = record[KEY] << np.uint64(64 - TAIL_BITS)
    return (head, tail), (reverse_complement_word(head), reverse_complement_word(tail))


@inline
def normalize_record(record: Pointer, settings: CountingSettings) -> tuple[np.uint64, np.uint64]:
    """Return the key and value of `record` in a form that is equal for runs that add the same counts.

    The minimizer and the bases after the run are cleared. If `settings` merge the strands, the smaller one is used.
    """
    (head, tail), (reverse_head, reverse_tail) = unpack_bases(record)
    unused_bits = 128 - 2 * (get_kmer_count(record) + settings.k - 1)
    # A shift by 64 bits is undefined, so each shift is made in two halves.
    head_shift = np.uint64(max(unused_bits - 64, 0) >> 1)
    tail_shift = np.uint64(min(unused_bits, 64) >> 1)
    head = head >> head_shift >> head_shift << head_shift << head_shift
    tail = tail >> tail_shift >> tail_shift << tail_shift << tail_shift
    carried_bases = reverse_head >> np.uint64(64) - tail_shift - tail_shift
    other_head = (reverse_tail << tail_shift << tail_shift | carried_bases) << head_shift << head_shift
    other_tail = reverse_head << tail_shift << tail_shift
    if settings.canonical > settings.by_strand:
        tail = other_tail if other_head < head else tail
        head = min(head, other_head)
    one = np.uint64(1)
    sample_and_count = record[KEY] & (one << np.uint64(MINIMIZER_SHIFT)) - (one << np.uint64(TAIL_BITS))
    return sample_and_count | tail >> np.uint64(64 - TAIL_BITS), head


@inline
def extract_kmers(bases: RecordBases, offsets: Vector, settings: CountingSettings) -> tuple[Vector, Vector]:
    """Return the k-mers at the uint64 `offsets` of `bases`: on the read's strand, and as `settings` count them."""
    forward, reverse = extract_windows(bases[0], bases[1], offsets * 2, settings.k, 64)
    return forward, select_minimum(forward, reverse) if settings.canonical else forward
