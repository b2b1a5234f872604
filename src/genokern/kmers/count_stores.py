"""The storage of the k-mers of a `Counts`: unsorted partitions, a KFF file, or one array."""

import abc
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna import kmer_text
from genokern.formats.indexes.count_rows import COUNT, KMER, CountRows
from genokern.formats.indexes.kff_reader import KffReader
from genokern.input_summary import InputSummary
from genokern.io.thread_pool import map_ordered
from genokern.kmers.counting.chunks import Chunk, partition_records
from genokern.kmers.counting.memory_budget import CountingBudget, plan_memory_budget
from genokern.kmers.counting.merge import merge_partitions
from genokern.kmers.counting.partitions import Partitions
from genokern.kmers.counting.records import KEY, Records
from genokern.kmers.spectrum import Spectrum
from genokern.runtime.runtime import Runtime

_BISECTION_STEPS = 20
_ARRAY_CHUNK_ROWS = 2**16
_MAPPED_MEMORY_FRACTION = 0.25


class StoreLimits(NamedTuple):
    """The limits within which a result's k-mers are sorted and searched, after its job has ended."""

    budget: CountingBudget
    memory_bytes: int
    shows_progress: bool

    @staticmethod
    def from_runtime(runtime: Runtime) -> "StoreLimits":
        """Return the limits of `runtime` for work on the host, or raise an `InputError` if it has too little memory."""
        return StoreLimits(plan_memory_budget(runtime), runtime.memory_bytes, runtime.shows_progress)


class CountStore(abc.ABC):
    """Distinct k-mers with their counts."""

    is_single_array = False
    """Whether `look_up_counts` takes time in proportion to its argument, and may run on several threads."""

    @abc.abstractmethod
    def get_spectrum(self) -> Spectrum:
        """Return the spectrum, including any k-mers that are below the minimum count and therefore not stored."""

    @abc.abstractmethod
    def map_sorted[Result](self, function: Callable[[CountRows], Result]) -> Iterator[Result]:
        """Yield the result of `function` for each chunk of (k-mer, count) rows in order. It must not retain a chunk."""

    def look_up_counts(self, kmers: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Return the count of each of the sorted `kmers`, or 0 if it is absent."""
        counts = np.zeros(len(kmers), np.uint64)
        for rows in self.map_sorted(np.copy):
            if len(rows):
                span = slice(np.searchsorted(kmers, rows[0, KMER]), np.searchsorted(kmers, rows[-1, KMER], "right"))
                counts[span] = _look_up_in_columns(rows[:, KMER], rows[:, COUNT], kmers[span])
        return counts


class PartitionStore(CountStore):
    """The output of a count: unsorted partitions, in memory or in a temporary file."""

    def __init__(self, partitions: Partitions, spectrum: Spectrum, k: int, limits: StoreLimits) -> None:
        self._partitions = partitions
        self._spectrum = spectrum
        self._k = k
        self._limits = limits

    def get_spectrum(self) -> Spectrum:
        return self._spectrum

    def map_sorted[Result](self, function: Callable[[CountRows], Result]) -> Iterator[Result]:
        return _map_sorted_partitions(self._partitions, self._k, self._limits, function)


class ArrayStore(CountStore):
    """Sorted k-mers and their counts in memory. It is the only store that can be pickled."""

    is_single_array = True

    def __init__(self, kmers: NDArray[np.uint64], counts: NDArray[np.uint64], spectrum: Spectrum) -> None:
        self._kmers = kmers
        self._counts = counts.astype(np.min_scalar_type(counts.max(initial=0)))
        self._spectrum = spectrum

    def get_spectrum(self) -> Spectrum:
        return self._spectrum

    def map_sorted[Result](self, function: Callable[[CountRows], Result]) -> Iterator[Result]:
        for start in range(0, len(self._kmers), _ARRAY_CHUNK_ROWS):
            rows = slice(start, start + _ARRAY_CHUNK_ROWS)
            yield function(np.stack([self._kmers[rows], self._counts[rows]], axis=1))

    def look_up_counts(self, kmers: NDArray[np.uint64]) -> NDArray[np.uint64]:
        if not len(self._kmers):
            return np.zeros(len(kmers), np.uint64)
        return _look_up_in_columns(self._kmers, self._counts, kmers)


class KffStore(CountStore):
    """A KFF file. Another program's claims to be unique and ordered are verified, since some writers always make them.

    Attributes:
        min_count: The minimum count from genokern's notes, or else 1.
        input_summary: The entries that were dropped or merged. It is complete after a pass over all k-mers.
    """

    def __init__(self, reader: KffReader, limits: StoreLimits) -> None:
        self._reader = reader
        self._limits = limits
        self._spectrum: Spectrum | None = None
        self.min_count = 1
        self.input_summary = InputSummary()
        if reader.notes is not None:
            try:
                self.min_count = int(reader.notes["min_count"])
                self._spectrum = Spectrum(dict(reader.notes["spectrum"]))
            except (KeyError, TypeError, ValueError, OverflowError):
                raise reader.mapping.create_corruption_error() from None
            if self._spectrum.count_distinct(self.min_count) != reader.block_count:
                raise reader.mapping.create_corruption_error()

    @functools.cached_property
    def is_single_array(self) -> bool:  # type: ignore[override]
        return self._reader.section_count == 1 and self._reader.is_searchable

    def get_spectrum(self) -> Spectrum:
        if self._spectrum is None:
            histogram: Counter[int] = Counter()
            for counts, distinct in self.map_sorted(lambda rows: np.unique(rows[:, COUNT], return_counts=True)):
                histogram.update(dict(zip(counts.tolist(), distinct.tolist(), strict=True)))
            self._spectrum = Spectrum(histogram)
        return self._spectrum

    def map_sorted[Result](self, function: Callable[[CountRows], Result]) -> Iterator[Result]:
        if self._reader.notes is not None:
            return map_ordered(function, self._reader.read_rows(), self._limits.budget.thread_count)
        return self._sort_entries(function)

    def look_up_counts(self, kmers: NDArray[np.uint64]) -> NDArray[np.uint64]:
        reader = self._reader
        is_scan_faster = len(kmers) * (reader.section_count - 1) * _BISECTION_STEPS > reader.block_count
        if is_scan_faster or not reader.is_searchable:
            return super().look_up_counts(kmers)
        budget = self._limits.budget
        max_mapped_bytes = int(_MAPPED_MEMORY_FRACTION * budget.partition_bytes)
        counts = reader.look_up_counts(kmers, max_mapped_bytes, budget.thread_count)
        if reader.is_canonical and reader.notes is None:
            reverse_complements = kmer_text.reverse_complement_kmers(kmers, reader.k)
            order = np.argsort(reverse_complements)
            reverse_counts = reader.look_up_counts(reverse_complements[order], max_mapped_bytes, budget.thread_count)
            counts[order] += reverse_counts * (reverse_complements != kmers)[order]
        return counts

    def _sort_entries[Result](self, function: Callable[[CountRows], Result]) -> Iterator[Result]:
        """Implement `map_sorted` with `function` for another program's file, summing the counts of equal k-mers."""

        def partition_rows(rows: CountRows) -> tuple[Chunk, int]:
            return partition_records(self._convert_to_records(rows)), len(rows)

        def convert_rows(rows: CountRows) -> tuple[Result, int]:
            return function(rows), len(rows)

        budget = self._limits.budget
        partitions = Partitions(budget.partition_bytes)
        zero_count = 0
        for chunk, entry_count in map_ordered(partition_rows, self._reader.read_rows(), budget.thread_count):
            partitions.add_chunk(chunk)
            zero_count += entry_count - int(chunk.offsets[-1])
        duplicate_count = len(partitions)
        for result, kmer_count in _map_sorted_partitions(partitions, self._reader.k, self._limits, convert_rows):
            duplicate_count -= kmer_count
            yield result
        self.input_summary.filtered.clear()
        self.input_summary.add_filtered("entries", "count of 0", zero_count)
        if duplicate_count:
            self.input_summary.inferred["the sum for repeated k-mers"] = f"{duplicate_count:,} entries were merged"

    def _convert_to_records(self, rows: CountRows) -> Records:
        """Convert `rows` in place to records with sortable keys, and return those with a positive count."""
        kmers = rows[:, KMER]
        # A program that orders the bases differently selects other strands as canonical.
        if self._reader.is_canonical:
            kmers = kmer_text.canonicalize_kmers(kmers, self._reader.k)
        rows[:, KEY] = kmers << np.uint64(64 - 2 * self._reader.k)
        return rows if rows[:, COUNT].all() else rows[rows[:, COUNT] > 0]


def _map_sorted_partitions[Result](
    partitions: Partitions, k: int, limits: StoreLimits, function: Callable[[CountRows], Result]
) -> Iterator[Result]:
    """Return an iterator over `function` of each sorted chunk of `partitions` of `k`-mers, within `limits`."""
    runtime = Runtime(threads=limits.budget.thread_count, memory=limits.memory_bytes, progress=limits.shows_progress)
    return merge_partitions(partitions, k, runtime, limits.budget.buffer_records, function)


def _look_up_in_columns(
    sorted_kmers: NDArray[np.uint64], counts: NDArray[np.uint64], kmers: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    """Return the count of each of `kmers` among the non-empty `sorted_kmers`, or 0 if it is absent."""
    indices = np.minimum(np.searchsorted(sorted_kmers, kmers), len(sorted_kmers) - 1)
    return (counts[indices] * (sorted_kmers[indices] == kmers)).astype(np.uint64, copy=False)
