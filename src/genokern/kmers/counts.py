"""The result of a count: k-mers with their counts, computed from reads or stored in a KFF file."""

import functools
import itertools
import mmap
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from genokern.dna import kmer_text
from genokern.formats.indexes.count_rows import COUNT, KMER, CountRows
from genokern.formats.indexes.kff_blocks import BlockLayout, encode_blocks
from genokern.formats.indexes.kff_mapping import KffMapping
from genokern.formats.indexes.kff_reader import KffReader
from genokern.formats.indexes.kff_writer import write_kff
from genokern.formats.indexes.kmer_lines import format_lines
from genokern.input_summary import InputSummary
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_ordered
from genokern.kmers.count_stores import ArrayStore, CountStore, KffStore, PartitionStore, StoreLimits
from genokern.kmers.counting.partitions import Partitions
from genokern.kmers.counting.pipeline import CountingJob
from genokern.kmers.options import DEFAULT_DUMP_MIN_COUNT
from genokern.kmers.query_batches import batch_query_kmers
from genokern.kmers.spectrum import Spectrum
from genokern.runtime.runtime import Runtime
from genokern.runtime.spill import attribute_temporary_errors

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_MAX_QUERY_BATCH_BASES = 2**20
_MEMORY_BYTES_PER_QUERY_BASE = 2**10
"""A base takes about 200 bytes in a thread's arrays and queued output, and the process needs the rest."""


class Counts:
    """K-mers with their counts, in alphabetical order. Only `kmers`, `counts`, `to_frame` and pickling load them all.

    Attributes:
        k: The k-mer length.
        canonical: Whether each k-mer represents both strands.
        min_count: The threshold below which k-mers were excluded.
        input_summary: What was filtered out of the input.
    """

    k: int
    canonical: bool
    min_count: int
    input_summary: InputSummary
    _limits: StoreLimits | None = None
    """None after unpickling, since the limits of another process do not apply."""
    _store: CountStore

    @property
    def spectrum(self) -> Spectrum:
        """The spectrum of all k-mers, including those below `min_count`."""
        return self._store.get_spectrum()

    def __len__(self) -> int:
        return self.spectrum.count_distinct(self.min_count)

    def __getstate__(self) -> dict[str, Any]:
        """Return the public attributes and the k-mers, which depend on no file or address of this process."""
        columns = vars(self)["_columns"] if "_columns" in vars(self) else self._load_columns()
        attributes = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return attributes | {"_store": ArrayStore(columns[KMER], columns[COUNT], self.spectrum)}

    def __repr__(self) -> str:
        return f"<Counts of {self.k}-mers>"

    @property
    def kmers(self) -> NDArray[np.uint64]:
        """The encoded k-mers. `genokern.kmers.decode` converts them to text."""
        return self._columns[KMER]

    @property
    def counts(self) -> NDArray[np.uint64]:
        """The count of each of `kmers`."""
        return self._columns[COUNT]

    def pieces(self) -> Iterator[tuple[NDArray[np.uint64], NDArray[np.uint64]]]:
        """Return an iterator over consecutive chunks of `kmers` and `counts`."""
        return self._store.map_sorted(lambda rows: (rows[:, KMER].copy(), rows[:, COUNT].copy()))

    def query(self, kmers: str | Iterable[str | bytes] | NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Return the count of each of `kmers`, as text or encoded, or 0 if it is absent or below `min_count`."""
        queries: Any = [kmers] if isinstance(kmers, str | bytes) else kmers
        if hasattr(queries, "dtype") and queries.dtype.kind in "iu":
            encoded_kmers = kmer_text.validate_encoded_kmers(queries, self.k)
        else:
            encoded_kmers = kmer_text.encode(queries, self.k)
        if self.canonical:
            encoded_kmers = kmer_text.canonicalize_kmers(encoded_kmers, self.k)
        distinct_kmers, indices = np.unique(encoded_kmers, return_inverse=True)
        return self._store.look_up_counts(distinct_kmers)[indices]

    def write_query(self, target: PathLike | BinaryIO, sequences: Iterable[str | bytes]) -> InputSummary:
        """Write `KMER<tab>count` to `target` for each k-mer along `sequences`, on their strand.

        U is read as T, and whitespace and `-` are ignored. Return a summary of what was filtered out.
        """
        if isinstance(sequences, str | bytes):
            sequences = [sequences]
        elif isinstance(sequences, Mapping):
            sequences = sequences.values()
        summary = InputSummary()
        limits = self._limits or StoreLimits.from_runtime(Runtime())
        max_buffered_bases = limits.memory_bytes // _MEMORY_BYTES_PER_QUERY_BASE
        batch_bases = min(max_buffered_bases, _MAX_QUERY_BATCH_BASES)
        batches = batch_query_kmers(sequences, self.k, batch_bases, summary)
        with open_atomic_output(target) as stream:
            first_batches = list(itertools.islice(batches, 2))
            has_several_batches = len(first_batches) > 1
            # Each batch would otherwise sort all k-mers again.
            needs_sorted_copy = has_several_batches and not self._store.is_single_array
            table = self._copy_to_temporary_file(limits) if needs_sorted_copy else self

            def format_batch(kmers: NDArray[np.uint64]) -> memoryview:
                return format_lines(np.stack([kmers, table.query(kmers)], axis=1), self.k)

            if has_several_batches:
                thread_count = min(limits.budget.thread_count, 2 * max_buffered_bases // batch_bases - 1)
                stream.writelines(map_ordered(format_batch, itertools.chain(first_batches, batches), thread_count))
            else:
                stream.writelines(map(format_batch, first_batches))
        return summary

    def to_frame(self) -> "DataFrame":
        """Return a table with the columns `kmer`, as text, and `count`."""
        import pandas

        return pandas.DataFrame({"kmer": kmer_text.decode_to_strings(self.kmers, self.k), "count": self.counts})

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write a sorted KFF file to `target`, with the complete spectrum in its header."""
        max_count = int(self.spectrum.counts.max(initial=1))
        layout = BlockLayout(self.k, data_bytes=-(-max_count.bit_length() // 8))
        notes = {"min_count": self.min_count, "spectrum": self.spectrum.rows}
        with open_atomic_output(target) as stream:
            encoded_blocks = self._store.map_sorted(functools.partial(encode_blocks, layout))
            write_kff(stream, layout, self.canonical, notes, len(self), encoded_blocks)

    def dump(self, target: PathLike | BinaryIO, min_count: int = DEFAULT_DUMP_MIN_COUNT) -> None:
        """Write a line of `KMER<tab>count` to `target` for each k-mer with a count of at least `min_count`."""

        def format_chunk(rows: CountRows) -> memoryview:
            selected_rows = rows[rows[:, COUNT] >= min_count] if min_count > self.min_count else rows
            return format_lines(selected_rows, self.k)

        with open_atomic_output(target) as stream:
            stream.writelines(self._store.map_sorted(format_chunk))

    def plot(self) -> "Figure":
        """Return a figure of the spectrum."""
        return self.spectrum.plot()

    @functools.cached_property
    def _columns(self) -> NDArray[np.uint64]:
        return self._load_columns()

    def _load_columns(self) -> NDArray[np.uint64]:
        """Return an array with a row of all k-mers and a row of their counts."""
        columns = np.empty((2, len(self)), np.uint64)
        stop = 0
        for kmers, counts in self.pieces():
            start = stop
            stop += len(kmers)
            columns[KMER, start:stop] = kmers
            columns[COUNT, start:stop] = counts
        return columns[:, :stop]

    def _copy_to_temporary_file(self, limits: StoreLimits) -> "Counts":
        """Return these counts, within `limits`, in an anonymous sorted KFF file that is deleted with the result."""
        with attribute_temporary_errors(), tempfile.TemporaryFile(prefix="genokern-") as file:
            self.write(file)
            file.flush()
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return StoredCounts(KffMapping("the sorted copy of the counts", data), limits)


class ComputedCounts(Counts):
    """The result of `job`. Its `partitions` stay unsorted, in memory or on disk, until the k-mers are read.

    Attributes:
        reads: The number of reads.
        dropped_reads: The part of `reads` that the quality filter excluded.
        pruned: The number of k-mers that Bloom filters dropped as singletons.
        spilled_bytes: The size of the job's temporary files.
    """

    def __init__(self, job: CountingJob, partitions: Partitions) -> None:
        self.k = job.settings.k
        self.canonical = bool(job.settings.canonical)
        self.min_count = job.settings.min_count
        self.reads = job.samples[0].read_count
        self.dropped_reads = job.samples[0].dropped_read_count
        self.pruned = job.pruned_count
        self.spilled_bytes = job.spilled_bytes
        self.input_summary = job.input_summary
        self._limits = StoreLimits(job.budget, job.runtime.memory_bytes, job.runtime.shows_progress)
        self._store = PartitionStore(partitions, Spectrum(job.spectrum), self.k, self._limits)


class StoredCounts(Counts):
    """The KFF file in `mapping`. The spectrum of another program's file includes only the k-mers that it lists.

    Attributes:
        max_record_bytes: The size limit of a read or line in a file of queries, which follows from `limits`.
    """

    def __init__(self, mapping: KffMapping, limits: StoreLimits) -> None:
        reader = KffReader(mapping, limits.budget.max_record_bytes)
        store = KffStore(reader, limits)
        self.k = reader.k
        self.canonical = reader.is_canonical
        self.min_count = store.min_count
        self.input_summary = store.input_summary
        self.max_record_bytes = limits.budget.max_record_bytes
        self._limits = limits
        self._store = store
