"""The stages of a count: encode reads as super-k-mers in partitions, then count each partition."""

import functools
import logging
import operator
import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.reads.read_blocks import ReadBlock
from genokern.formats.reads.read_files import ReadFiles
from genokern.formats.tables.name_lists import read_paths
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike, to_path_list
from genokern.kmers.counting import dense, operations
from genokern.kmers.counting.chunks import Chunk, partition_records, verify_chunk_file
from genokern.kmers.counting.memory_budget import plan_memory_budget
from genokern.kmers.counting.partitions import Partitions
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.superkmers import MINIMIZER_SHIFT
from genokern.kmers.counting.tasks import (
    CountingInputs,
    CountingTask,
    CountingWorkload,
    EncodingTask,
    encode_and_store,
)
from genokern.runtime.operation import Operation
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress, Stage

log = logging.getLogger(__name__)

_MAX_ENCODING_ATTEMPTS = 100
_DENSE_BATCH_SIZE = 2**20
# Until tasks have reported, their sizes rest on a prior with the weight of this many records.
_PRIOR_RECORD_COUNT = 1000
_PRIOR_DISTINCT_PER_RECORD = 3.0
_PRIOR_KMERS_PER_RECORD = 10
_TARGET_BUFFER_OCCUPANCY = 0.8


@dataclass
class SampleTotals:
    """The totals of one sample's reads."""

    read_count: int = 0
    dropped_read_count: int = 0
    """The part of `read_count` that the quality filter excluded."""
    kmer_count: int = 0


class CountingJob:
    """A count of `files` with `settings`. The files after the first `normal_file_count` are a tumour sample's.

    Attributes:
        runtime: The argument `runtime`, with as many threads as the budget allows.
        placement: The devices that execute the job.
        budget: The division of the job's memory.
        samples: The totals of the normal or only sample, and of the tumour sample.
        spectrum: For each count, the number of k-mers that have it.
        input_summary: The filtered reads. It is complete after the reads are encoded, also from a checkpoint.
        pruned_count: The number of k-mers that Bloom filters dropped as singletons.
        spilled_bytes: The size of the partitions' temporary files.
        exit_stack: Closing it deletes a cluster's partition files. Close it when the partitions are counted.
    """

    def __init__(
        self,
        runtime: Runtime,
        files: ReadFiles,
        normal_file_count: int,
        settings: CountingSettings,
        preset: str | None = None,
    ) -> None:
        self.files = files
        self.normal_file_count = normal_file_count
        self.settings = settings
        self.samples = (SampleTotals(), SampleTotals())
        self.spectrum: Counter[int] = Counter()
        self.input_summary = InputSummary()
        self.pruned_count = 0
        self.spilled_bytes = 0

        runtime.begin_job(
            "kmers", files.list_input_paths(), **settings._asdict(), normal_files=normal_file_count, preset=preset
        )
        workload = CountingWorkload(files.estimate_text_bytes(), settings.k)
        self.placement = runtime.select_placement(operations.ENCODING, workload)
        with ExitStack() as exit_stack:
            self._shared_directory = exit_stack.enter_context(runtime.open_shared_directory("partitions"))
            self.budget = plan_memory_budget(runtime, self.placement, self._shared_directory is not None)
            self.exit_stack = exit_stack.pop_all()
        self.runtime = runtime.with_max_threads(self.budget.thread_count)

    def require_memory(self, byte_count: int, purpose: str) -> None:
        """Raise an `InputError` that names `purpose` unless `byte_count` fits the memory that the partitions used."""
        used_bytes = self.runtime.memory_bytes - self.budget.free_bytes
        self.runtime.require_memory(used_bytes + byte_count, f"storing {purpose}")

    def open_blocks(self, files: ReadFiles) -> AbstractContextManager[Iterator[ReadBlock]]:
        """Return a context with an iterator over the blocks of `files`, in the sizes that the budget allows."""
        return closing(
            files.read_blocks(self.runtime.thread_count, self.budget.block_bytes, self.budget.max_record_bytes)
        )

    def count_kmers(self) -> Partitions:
        """Run the whole job. Return the k-mers that the settings retain, partitioned by their first bases."""
        with self.exit_stack:
            dense_counts = self._count_densely()
            if dense_counts is None:
                return self.count_partitions(self.partition_reads(), self.settings)
        return self._partition_dense_counts(dense_counts)

    def partition_reads(self) -> Partitions:
        """Return the super-k-mers of all reads, partitioned by their minimizers."""
        partitions = Partitions(self.budget.partition_bytes)
        operation = operations.ENCODING.wrap(encode_and_store)

        def has_device_capacity() -> bool:
            return partitions.device_bytes < self.budget.device_partition_bytes

        def encode_reads(directory: str | None) -> Iterator[Chunk]:
            return self._process_reads(operation, self.settings, has_device_capacity, directory)

        chunks: Iterable[Chunk]
        if self._shared_directory is None:
            chunks = encode_reads(None)
        elif self._shared_directory.is_persistent:
            chunks = self._encode_with_reuse(self._shared_directory.path, encode_reads)
        else:
            chunks = encode_reads(str(self._shared_directory.path))
        for chunk in chunks:
            partitions.add_chunk(chunk)
        return partitions

    def count_partitions(self, partitions: Partitions, settings: CountingSettings) -> Partitions:
        """Count the super-k-mers in `partitions`. Return the k-mers that `settings` retain, by their first bases."""
        budget = self.budget
        retained_kmers = Partitions(budget.partition_bytes // 2)
        max_slot_count = budget.device_table_slots or budget.buffer_records
        record_count = _PRIOR_RECORD_COUNT
        distinct_count = _PRIOR_RECORD_COUNT * _PRIOR_DISTINCT_PER_RECORD
        prior_retained_count = _PRIOR_RECORD_COUNT * _PRIOR_KMERS_PER_RECORD if settings.min_count == 1 else 0

        def estimate_max_records() -> int:
            """Return the record count of a task whose retained k-mers are expected to fit a buffer."""
            retained_count = len(retained_kmers) + prior_retained_count + 1
            max_records = int(_TARGET_BUFFER_OCCUPANCY * budget.buffer_records * record_count / retained_count)
            # A GPU streams the records through a buffer, so only its table limits their number.
            return max(min(max_records, max_slot_count), 1)

        def generate_tasks() -> Iterator[CountingTask]:
            task_records = self.placement.get_implementation(operations.PARTITION_COUNTING).get_task_limits(None)
            for key_range in partitions.generate_ranges(task_records, estimate_max_records, MINIMIZER_SHIFT):
                yield CountingTask(key_range, distinct_count / record_count)

        stage = Stage(
            operations.PARTITION_COUNTING,
            CountingInputs(settings, budget.buffer_records, max_slot_count),
            generate_tasks(),
            Progress("Counting", "runs", len(partitions)),
            split_task=CountingTask.split,
        )
        for result in self.runtime.run(stage, self.placement):
            retained_kmers.add_chunk(result.chunk)
            self.spectrum.update(result.spectrum)
            self.pruned_count += result.pruned_count
            record_count += result.record_count
            distinct_count += result.spectrum.total()
        self.spilled_bytes = partitions.spilled_bytes + retained_kmers.spilled_bytes
        return retained_kmers

    def _count_densely(self) -> NDArray[np.uint64] | None:
        """Return the count of every possible k-mer, or None if k is too large for an array of them."""
        k = self.settings.k
        if self._can_accumulate_per_worker():
            counts = dense.PerWorkerCounts(self.settings)
            deque(self._process_reads(operations.DENSE_ACCUMULATION, counts), maxlen=0)
            return counts.sum_arrays()
        if k > dense.MAX_PER_BLOCK_KMER_LENGTH:
            return None
        block_counts = self._process_reads(operations.DENSE_COUNTING, self.settings)
        return self._load_or_read(
            "totals", lambda: functools.reduce(operator.iadd, block_counts, np.zeros(4**k, np.uint64))
        )

    def _can_accumulate_per_worker(self) -> bool:
        """Return whether an array of counts for each thread is possible, and smaller than the partitions would be."""
        k = self.settings.k
        if k > dense.MAX_PER_WORKER_KMER_LENGTH or not self.placement.supports(operations.DENSE_ACCUMULATION):
            return False
        # Partition records need about twice `files.get_total_bytes()` of memory.
        max_bytes = min(self.budget.partition_bytes, 2 * (self.files.get_total_bytes() or 0))
        return dense.estimate_per_worker_bytes(k, self.runtime.thread_count) <= max_bytes

    def _partition_dense_counts(self, dense_counts: NDArray[np.uint64]) -> Partitions:
        """Add `dense_counts`, which are indexed by k-mer, to the spectrum, and return the retained k-mers."""
        retained_kmers = Partitions(self.budget.partition_bytes)
        for start in range(0, len(dense_counts), _DENSE_BATCH_SIZE):
            batch = dense_counts[start : start + _DENSE_BATCH_SIZE]
            counts, frequencies = np.unique(batch[batch > 0], return_counts=True)
            self.spectrum.update(dict(zip(counts.tolist(), frequencies.tolist(), strict=True)))
            indices = np.flatnonzero(batch >= self.settings.min_count)
            keys = (indices + start).astype(np.uint64) << np.uint64(64 - 2 * self.settings.k)
            retained_kmers.add_chunk(partition_records(np.stack([keys, batch[indices]], axis=1)))
        return retained_kmers

    def _encode_with_reuse(self, root: Path, encode_reads: Callable[[str], Iterator[Chunk]]) -> list[Chunk]:
        """Return the chunks of `encode_reads` as files under `root`, reusing those of earlier runs if all are intact.

        The directory is part of each task's key in the checkpoint, so another directory recomputes all files.
        """
        for attempt in range(_MAX_ENCODING_ATTEMPTS):
            directory = root / f"attempt-{attempt + 1}" if attempt else root
            directory.mkdir(parents=True, exist_ok=True)
            earlier_paths = set(map(str, directory.iterdir()))
            self.samples = (SampleTotals(), SampleTotals())
            list_chunks: Callable[[], list[Chunk]] = functools.partial(list, encode_reads(str(directory)))
            chunks = self._load_or_read(str(directory), list_chunks)
            new_paths = set(map(str, directory.iterdir())) - earlier_paths
            earlier_chunks = [chunk for chunk in chunks if chunk.records not in new_paths]
            if all(list(self.runtime.map(verify_chunk_file, earlier_chunks))):
                return chunks
            if earlier_paths & {chunk.records for chunk in chunks}:
                log.warning("%s has a corrupt or missing file, so the reads are partitioned again", directory)
            for chunk in chunks:
                Path(str(chunk.records)).unlink(missing_ok=True)
        raise InputError(f"the files in {root} were corrupt {_MAX_ENCODING_ATTEMPTS} times; use another checkpoint")

    def _load_or_read[Content](self, key: str, read_files: Callable[[], Content]) -> Content:
        """Return the result of `read_files`. It is checkpointed under `key`, so a resumed run decompresses nothing."""
        result_cache = self.runtime.get_result_cache("reads")
        content, self.samples, self.input_summary = result_cache.get_or_compute(
            key, lambda: (read_files(), self.samples, self.input_summary)
        )
        return content

    def _process_reads(
        self,
        operation: Operation[Any, Any, Any],
        inputs: CountingSettings | dense.PerWorkerCounts,
        has_device_capacity: Callable[[], bool] = lambda: False,
        output_directory: str | None = None,
    ) -> Iterator[Any]:
        """Yield the content of the `BlockResult` of `operation` for each block, and update the samples' totals.

        A task's records remain on its GPU while `has_device_capacity()`, or are written to `output_directory`.
        """
        blocks = self.files.read_batches(
            self.runtime.thread_count,
            self.budget.block_bytes,
            self.budget.max_record_bytes,
            self.normal_file_count,
            self.settings.min_quality,
        )
        tasks = (
            EncodingTask(
                block, int(block.file_index >= self.normal_file_count), has_device_capacity(), output_directory
            )
            for block in blocks
        )
        stage = Stage(
            operation,
            inputs,
            tasks,
            Progress("Reading", "B", self.files.get_total_bytes()),
            split_task=lambda task: task.split(self.settings.k - 1),
            to_pure_task=EncodingTask.with_host_result,
        )
        with closing(blocks):
            for result in self.runtime.run(stage, self.placement):
                sample = self.samples[result.sample_index]
                sample.read_count += result.parse_result.read_count
                sample.dropped_read_count += result.parse_result.filtered_count
                sample.kmer_count += result.kmer_count
                yield result.content
        self.input_summary = self.files.input_summary
        dropped_read_count = sum(sample.dropped_read_count for sample in self.samples)
        self.input_summary.add_filtered("reads", "low quality", dropped_read_count)


def list_read_files(reads: PathLike | Sequence[PathLike]) -> list[PathLike]:
    """Return the paths in `reads`, with each `.list` file replaced by its paths. There must be at least one."""
    paths: list[PathLike] = []
    for path in to_path_list(reads):
        paths += read_paths(path) if os.fspath(path).lower().endswith(".list") else [path]
    if not paths:
        raise InputError("expected at least one file of reads, got none")
    return paths
