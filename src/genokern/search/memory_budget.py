"""Dividing the memory limit of a search between its threads and the query that is being read."""

from collections.abc import Sequence
from typing import NamedTuple

from genokern.formats.indexes.cobs import CobsFile
from genokern.runtime.placement import Placement
from genokern.runtime.runtime import Runtime

MAX_QUERY_LENGTH = 2**30
# These are the offsets of a name, a rate, the sample for a plot, and the scores of a query that has windows.
_BYTES_PER_DOCUMENT = 600
_COPIES_PER_NAME = 4
# A hit is in up to ten queued batches, and has temporary arrays while it is ranked.
_BYTES_PER_PAIR = 400
# Each thread has nine queued blocks, and the reader has three copies of one.
_BYTES_PER_QUEUED_CHARACTER = 12
# A block has up to twice the size of its record, and it exists as read, as padded and as parsed.
_BYTES_PER_READ_CHARACTER = 6
_MIN_THREAD_BYTES = 2**25
_MIN_QUEUED_BLOCK_BYTES = 2**22


class SearchBudget(NamedTuple):
    """The limits that keep a search within the memory limit.

    Hits, hashes, filters and queued blocks each get a quarter of `thread_bytes`.
    """

    free_bytes: int
    """The memory beside the process and the documents' metadata. Half is for the threads, and half for the reader."""
    thread_count: int
    thread_bytes: int
    bytes_per_hashed_character: int

    @property
    def max_pair_count(self) -> int:
        """The maximum product of the queries in a batch and the documents, since each pair may be a hit."""
        return self.thread_bytes // 4 // _BYTES_PER_PAIR

    @property
    def max_batch_length(self) -> int:
        """The maximum number of characters that a task hashes at once."""
        return self.thread_bytes // 4 // self.bytes_per_hashed_character

    @property
    def max_filter_bytes(self) -> int:
        """The maximum total size of the filters of a batch."""
        return self.thread_bytes // 4

    @property
    def max_queued_block_bytes(self) -> int:
        """The size above which a block of queries is searched while no other is queued."""
        return max(self.thread_bytes // 4 // _BYTES_PER_QUEUED_CHARACTER, _MIN_QUEUED_BLOCK_BYTES)

    @property
    def max_query_length(self) -> int:
        """The length of the longest query that can be read."""
        return min(self.free_bytes // 2 // _BYTES_PER_READ_CHARACTER, MAX_QUERY_LENGTH)


def compute_min_search_bytes(files: Sequence[CobsFile]) -> int:
    """Return the memory that searching `files` with one thread needs, beside that of the process."""
    return _count_metadata_bytes(files) + 2 * _compute_min_thread_bytes(files)


def plan_memory_budget(
    files: Sequence[CobsFile], runtime: Runtime, placement: Placement, bytes_per_hash: int
) -> SearchBudget:
    """Return the budget for searching `files` on `placement`, whose tasks need `bytes_per_hash` of host memory.

    Raises:
        InputError: Not even one thread fits the memory limit of `runtime`.
    """
    purpose = f"searching {_count_documents(files):,} documents on {placement}"
    runtime.require_memory(placement.process_bytes + compute_min_search_bytes(files), purpose)
    free_bytes = runtime.memory_bytes - placement.process_bytes - _count_metadata_bytes(files)
    thread_count = min(runtime.thread_count, free_bytes // 2 // _compute_min_thread_bytes(files))
    worker_count = max(thread_count, placement.min_worker_count)
    max_hash_count = max(file.header.term_parameters.hash_count for file in files)
    return SearchBudget(free_bytes, thread_count, free_bytes // 2 // worker_count, bytes_per_hash * max_hash_count)


def _count_documents(files: Sequence[CobsFile]) -> int:
    return sum(len(file.names) for file in files)


def _count_metadata_bytes(files: Sequence[CobsFile]) -> int:
    name_bytes = sum(len(file.header.name_lines) for file in files)
    return _BYTES_PER_DOCUMENT * _count_documents(files) + _COPIES_PER_NAME * name_bytes


def _compute_min_thread_bytes(files: Sequence[CobsFile]) -> int:
    return _MIN_THREAD_BYTES + _BYTES_PER_PAIR * _count_documents(files)
