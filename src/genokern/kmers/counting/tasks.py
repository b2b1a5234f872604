"""The tasks and results of the encoding and counting stages, and the task logic that all backends share."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import TaskTooLargeError
from genokern.formats.reads.fastx_parser import ParseResult
from genokern.formats.reads.read_blocks import BlockBatch, ReadBlock
from genokern.kmers.counting import hash_table
from genokern.kmers.counting.chunks import Chunk, write_chunk
from genokern.kmers.counting.hash_table import CountingPass
from genokern.kmers.counting.partitions import KeyRange
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.superkmers import MINIMIZER_SHIFT
from genokern.runtime.workers import Worker

_SLOTS_PER_DISTINCT_KMER = 2.5


class CountingWorkload(NamedTuple):
    """What the time of a count depends on."""

    text_bytes: int
    """The estimated size of the input after decompression."""
    k: int


@dataclass(frozen=True)
class EncodingTask:
    """Convert a block of reads to super-k-mers, or to an array of counts."""

    block: ReadBlock | BlockBatch
    sample_index: int
    stays_on_device: bool
    """Whether a GPU may leave the records in its memory."""
    output_directory: str | None = None
    """The directory for the records' file, if other processes or a later run must read them."""

    @property
    def size(self) -> int:
        """The size of the block on disk, in bytes."""
        return self.block.size

    def with_host_result(self) -> "EncodingTask":
        """Return the same task with its records returned to the host."""
        return replace(self, stays_on_device=False)

    def split(self, overlap: int) -> list["EncodingTask"]:
        """Return tasks for the block's halves, which share `overlap` bases, for a GPU that is out of memory."""
        return [replace(self.with_host_result(), block=half) for half in self.block.split_in_half(overlap)]


class BlockResult[Content](NamedTuple):
    """The result of an `EncodingTask`."""

    content: Content
    parse_result: ParseResult
    sample_index: int
    kmer_count: int


class CountingInputs(NamedTuple):
    """The inputs of all `CountingTask`s."""

    settings: CountingSettings
    buffer_records: int
    """The capacity of a host buffer."""
    max_slot_count: int


@dataclass(frozen=True)
class CountingTask:
    """Count the k-mers of a range of minimizers, or one shard of those k-mers."""

    key_range: KeyRange
    distinct_per_record: float
    """The expected number of distinct k-mers for each record, from earlier tasks."""
    shard_index: int = 0
    shard_count: int = 1

    @property
    def size(self) -> int:
        """The record count."""
        return self.key_range.size

    @property
    def first_minimizer(self) -> int:
        """The minimizer field of the first key."""
        return self.key_range.first_key >> MINIMIZER_SHIFT

    @property
    def last_minimizer(self) -> int:
        """The minimizer field of the last key."""
        return self.key_range.last_key >> MINIMIZER_SHIFT

    @property
    def has_one_minimizer(self) -> bool:
        """Whether the records cannot be divided by their keys."""
        return self.first_minimizer == self.last_minimizer

    def split(self) -> list["CountingTask"]:
        """Return two tasks for half of the minimizers each, or for half of the k-mers if there is one minimizer."""
        if not self.has_one_minimizer:
            return [replace(self, key_range=half) for half in self.key_range.split()]
        lower_shard = replace(
            self, key_range=self.key_range._replace(size=self.size // 2), shard_count=2 * self.shard_count
        )
        return [lower_shard, replace(lower_shard, shard_index=self.shard_index + self.shard_count)]


class CountingResult(NamedTuple):
    """The result of a `CountingTask`."""

    chunk: Chunk
    """The retained k-mers."""
    spectrum: Counter[int]
    pruned_count: int
    record_count: int


def encode_and_store(
    encode_block: Callable[..., BlockResult[Chunk]], worker: Worker, settings: CountingSettings, task: EncodingTask
) -> BlockResult[Chunk]:
    """Return the result of a backend's `encode_block`, with its records in a file if `task` has an output directory."""
    result = encode_block(worker, settings, task)
    if task.output_directory is None:
        return result
    return result._replace(content=write_chunk(result.content, task.output_directory))


def fill_table(inputs: CountingInputs, task: CountingTask, run_pass: Callable[[CountingPass], bool]) -> CountingPass:
    """Call `run_pass` until the k-mers of `task` fit a table, and return the last pass.

    `run_pass` clears the table first, and returns whether it did not overflow. The table grows up to the limit of
    `inputs`. Then singletons are pruned if they are not to be retained, and only then is `TaskTooLargeError` raised.
    """
    expected_slot_count = int(task.size * task.distinct_per_record * _SLOTS_PER_DISTINCT_KMER) + hash_table.MAX_PROBES
    counting_pass = CountingPass(
        action=hash_table.COUNT_ALL,
        first_minimizer=task.first_minimizer,
        last_minimizer=task.last_minimizer,
        shard_index=task.shard_index,
        shard_count=task.shard_count,
        slot_count=min(expected_slot_count, inputs.max_slot_count),
        filter_words=0,
    )
    while not run_pass(counting_pass):
        slot_count = counting_pass.slot_count
        if slot_count < inputs.max_slot_count:
            counting_pass = counting_pass._replace(slot_count=min(4 * slot_count, inputs.max_slot_count))
        elif counting_pass.action == hash_table.COUNT_ALL and inputs.settings.min_count > 1:
            counting_pass = counting_pass._replace(action=hash_table.COUNT_REPEATED, filter_words=slot_count)
            run_pass(counting_pass._replace(action=hash_table.FILL_FILTERS))
        else:
            raise TaskTooLargeError
    return counting_pass


def create_counting_result(
    task: CountingTask, chunk: Chunk, statistics: NDArray[np.int64], large_counts: NDArray[np.int64]
) -> CountingResult:
    """Return the result of `task` with the k-mers in `chunk`, from its kernels' `statistics` and `large_counts`."""
    histogram = statistics[hash_table.HISTOGRAM_START :]
    pruned_count = int(statistics[hash_table.PRUNED_COUNT])
    histogram[0] = 0
    histogram[1] += pruned_count
    counts = np.flatnonzero(histogram)
    spectrum = Counter(dict(zip(counts.tolist(), histogram[counts].tolist(), strict=True)))
    spectrum.update(large_counts[: statistics[hash_table.LARGE_COUNTS_LENGTH]].tolist())
    return CountingResult(chunk, spectrum, pruned_count, task.size)
