"""Dense counting. Short k-mers are so few that an array indexed by k-mer replaces partitions and hash tables."""

import threading
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import WORD_BASES
from genokern.jit.atomics import fetch_add
from genokern.jit.cpu import inline
from genokern.jit.loops import unrolled
from genokern.jit.memory import Pointer, aligned_empty, get_pointer
from genokern.jit.vector import create_lane_indices, movemask, store
from genokern.kmers.counting import superkmers
from genokern.kmers.counting.settings import CountingSettings
from genokern.runtime.workers import Worker

MAX_PER_BLOCK_KMER_LENGTH = 10
"""For longer k-mers, clearing and summing an array for each block costs more than partitions do."""
MAX_PER_WORKER_KMER_LENGTH = 13
_MAX_KMERS_PER_ARRAY = 2**32 - 1


class PerWorkerCounts:
    """The counts of a job with `settings`, in a uint32 array for each worker that persists from task to task."""

    def __init__(self, settings: CountingSettings) -> None:
        self.settings = settings
        self._totals = aligned_empty((4**settings.k,), np.uint64)
        self._totals[:] = 0
        self._totals_lock = threading.Lock()
        self._arrays: dict[Worker, NDArray[np.uint32]] = {}
        self._kmer_counts: Counter[Worker] = Counter()

    def reserve_array(self, worker: Worker, max_kmer_count: int) -> NDArray[np.uint32]:
        """Return the array of `worker`, first flushed to the totals if adding `max_kmer_count` could overflow it."""
        if worker not in self._arrays:
            self._arrays[worker] = np.zeros(len(self._totals), np.uint32)
        counts = self._arrays[worker]
        if self._kmer_counts[worker] + max_kmer_count > _MAX_KMERS_PER_ARRAY:
            with self._totals_lock:
                self._totals += counts
            counts[:] = 0
            self._kmer_counts[worker] = 0
        return counts

    def record_added_kmers(self, worker: Worker, kmer_count: int) -> None:
        """Record that `worker` added `kmer_count` k-mers to its array."""
        self._kmer_counts[worker] += kmer_count

    def sum_arrays(self) -> NDArray[np.uint64]:
        """Return the count of each k-mer, and free the workers' arrays. All tasks must be complete."""
        while self._arrays:
            _, counts = self._arrays.popitem()
            self._totals += counts
        return self._totals


def estimate_per_worker_bytes(k: int, worker_count: int) -> int:
    """Return the size of a `PerWorkerCounts` for `k` and `worker_count` workers."""
    return 4**k * (4 * worker_count + 8)


@inline
def extract_word_kmers(
    words: Pointer, ambiguity_masks: Pointer, word_index: int, settings: CountingSettings, kmers: Pointer
) -> int:
    """Write the 16 k-mers that start in the word at `word_index` to `kmers`. Return a bit for each that is valid."""
    offsets = create_lane_indices(np.uint32, WORD_BASES)
    forward, canonical, is_valid = superkmers.extract_short_kmers(
        words, ambiguity_masks, word_index, offsets, settings.k
    )
    store(kmers, 0, canonical if settings.canonical else forward)
    return movemask(is_valid)


@inline
def add_word_kmers(kmers: Pointer, valid_mask: int, counts: Pointer) -> None:
    """Increment `counts` for each of the 16 `kmers` whose bit is set in `valid_mask`."""
    for offset in unrolled(WORD_BASES):
        fetch_add(get_pointer(counts, kmers[offset]), valid_mask >> offset & 1)
