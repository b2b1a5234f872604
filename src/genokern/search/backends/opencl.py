"""Searching through OpenCL. For both methods, the host hashes the queries and lists their rows.

There is no kernel for hashing, so `FILL_FILTER` falls back to the CPU.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS, count_words
from genokern.errors import DeviceMemoryError
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros
from genokern.jit.memory import Pointer, get_pointer
from genokern.runtime.backends.opencl import OpenClKernel, get_queue
from genokern.runtime.workers import Worker
from genokern.search.backends.cpu_kernels import HashedQueries, get_term_positions
from genokern.search.hashing import hash_queries, set_filter_bits
from genokern.search.operations import HitRows, SearchImplementation, SearchTaskLimits, SearchWorkload
from genokern.search.slabs import PagePart, get_padded_row_bytes, get_part_rows, upload_rows
from genokern.search.tasks import HIT_FIELD_COUNT, SearchParameters, SearchTask
from genokern.search.terms import HAIRPIN, REGULAR, compute_min_score, create_divisor, get_row_index

_WORK_GROUP_SIZE = 128
_DEVICE_WORD_BITS = 32
_COUNTER_LEVELS = 10
# The kernel adds terms in pairs, so this is the largest even count that fits its counters.
_MAX_CHUNK_TERMS = 2**_COUNTER_LEVELS - 2
_CHUNK_FIELD_COUNT = 4
_MAX_ROW_COUNT = 2**31 - 1
_SOURCES = (Path(__file__).with_name("row_sums.cl"),)
_MACROS = (("WORD_BITS", _DEVICE_WORD_BITS), ("COUNTER_LEVELS", _COUNTER_LEVELS))
_SUM_ROWS = OpenClKernel(_SOURCES, "sum_rows", _WORK_GROUP_SIZE, _MACROS)
_COLLECT_HITS = OpenClKernel(_SOURCES, "collect_hits", _WORK_GROUP_SIZE, _MACROS)


class _RowLists(NamedTuple):
    """The host's arrays for the kernels in row_sums.cl, which describes their layouts."""

    row_list: NDArray[np.uint32]
    chunks: NDArray[np.int32]
    query_limits: NDArray[np.int32]


class Search(SearchImplementation):
    """Adds up the listed rows of each part, which stays in the worker's device cache."""

    def get_task_limits(self, workload: SearchWorkload) -> SearchTaskLimits:
        # Each hash also has entries in the row list, on the host and on the device.
        return SearchTaskLimits(target_length=2**21, max_pair_count=2**24, max_filter_bytes=2**28, bytes_per_hash=64)

    def find_hits(self, worker: Worker, parameters: SearchParameters, task: SearchTask) -> HitRows:
        queue = get_queue(worker)
        file = parameters.files[task.slab.file_index]
        term_parameters = file.header.term_parameters
        query_count = len(task.batch.names)
        kinds, hashes = hash_queries(worker, task.batch, term_parameters)
        queries = HashedQueries(task.batch.offsets, term_parameters.k, kinds, hashes, parameters.threshold)
        lists = _get_row_lists(worker, query_count, term_parameters.hash_count * task.batch.length)
        results = []
        for part in task.slab.parts:
            rows = get_part_rows(file, part)
            if max(len(rows), len(lists.row_list)) > _MAX_ROW_COUNT:
                raise DeviceMemoryError("this index or query is too large for OpenCL; use another device")
            upload_part = functools.partial(upload_rows, worker, queue, rows)
            device_rows = worker.cache.get_or_build((task.slab.file_index, part), upload_part)
            row_words = get_padded_row_bytes(rows) * 8 // _DEVICE_WORD_BITS
            counts = _compute_scores(worker, queries, lists, device_rows, len(rows), row_words, parameters.uses_filters)
            results.append(_collect_hits(worker, part, counts, row_words, lists.query_limits))
        return np.concatenate(results)


def _get_row_lists(worker: Worker, query_count: int, hash_count: int) -> _RowLists:
    """Return scratch buffers for `query_count` queries that have `hash_count` hashes in total."""
    max_chunk_count = hash_count // _MAX_CHUNK_TERMS + 2 * query_count + 2
    return _RowLists(
        worker.get_scratch_buffer("row list", (2 * hash_count + 1,), np.uint32),
        worker.get_scratch_buffer("chunks", (max_chunk_count, _CHUNK_FIELD_COUNT), np.int32),
        worker.get_scratch_buffer("query limits", (query_count, 2), np.int32),
    )


def _compute_scores(
    worker: Worker,
    queries: HashedQueries,
    lists: _RowLists,
    device_rows: Any,
    row_count: int,
    row_words: int,
    uses_filters: bool,
) -> Any:
    """Return the device's counts of `queries` in `device_rows[row_count, row_words]`, and fill `lists.query_limits`."""
    queue = get_queue(worker)
    sum_rows = queue.device.fit_kernel(_SUM_ROWS)
    counts = queue.get_zeroed_buffer("counts", (len(lists.query_limits), _DEVICE_WORD_BITS, row_words), np.int32)
    lists.query_limits[:] = 0
    for kind in (REGULAR, HAIRPIN):
        # A hairpin matches through either of two sets of bits, so both methods look it up.
        lists_filter_bits = uses_filters and kind == REGULAR
        filter_words = np.zeros(count_words(row_count) if lists_filter_bits else 0, np.uint64)
        list_length, chunk_count = _list_rows(queries, kind, row_count, filter_words, lists)
        if chunk_count:
            row_list = queue.upload_to_scratch("row list", lists.row_list[:list_length])
            chunks = queue.upload_to_scratch("chunks", lists.chunks[:chunk_count])
            hash_count = 1 if lists_filter_bits else len(queries.hashes) // 2
            grid = (chunk_count * row_words // sum_rows.threads + 1, 1)
            queue.launch(sum_rows, grid, device_rows, row_words, row_list, hash_count, chunks, chunk_count, counts)
            # The next call of `_list_rows` overwrites the arrays that are being uploaded.
            queue.synchronize()
    _set_min_scores(lists.query_limits, *queries.threshold)
    return counts


def _collect_hits(
    worker: Worker, part: PagePart, counts: Any, row_words: int, query_limits: NDArray[np.int32]
) -> HitRows:
    """Return the hits in `part`, from the `counts` and `query_limits` of `_compute_scores`."""
    queue = get_queue(worker)
    collect_hits = queue.device.fit_kernel(_COLLECT_HITS)
    pair_count = len(query_limits) * _DEVICE_WORD_BITS * row_words
    device_limits = queue.upload_to_scratch("query limits", query_limits)
    device_hits = queue.get_scratch_buffer("hits", (pair_count, HIT_FIELD_COUNT), np.int32)
    device_hit_count = queue.get_zeroed_buffer("hit count", (1,), np.int32)
    grid = (pair_count // collect_hits.threads + 1, 1)
    layout = (row_words, len(query_limits), part.documents.start, len(part.documents))
    queue.launch(collect_hits, grid, counts, *layout, device_limits, device_hits, device_hit_count)
    hit_count = worker.get_scratch_buffer("hit count", (1,), np.int32)
    queue.download(device_hit_count, hit_count)
    hits = worker.get_scratch_buffer("hits", (int(hit_count[0]), HIT_FIELD_COUNT), np.int32)
    queue.download(device_hits, hits)
    return hits.copy()


@inline
def _append_chunks(
    chunks: Pointer, chunk_count: int, query: int, list_start: int, term_count: int, kind: int, rows_per_term: int
) -> int:
    """Append the chunks of `term_count` terms whose rows are listed from `list_start` on. Return the new count."""
    for first_term in range(0, term_count, _MAX_CHUNK_TERMS):
        chunk = get_pointer(chunks, _CHUNK_FIELD_COUNT * chunk_count)
        chunk[0] = query
        chunk[1] = list_start + first_term * rows_per_term
        chunk[2] = min(term_count - first_term, _MAX_CHUNK_TERMS)
        chunk[3] = kind
        chunk_count += 1
    return chunk_count


@kernel
def _list_rows(
    queries: HashedQueries, kind: int, row_count: int, filter_words: NDArray[np.uint64], lists: _RowLists
) -> tuple[int, int]:
    """List the rows of the terms of `kind` in a page of `row_count` rows. Return the list's length and the chunk count.

    If `filter_words` is not empty, it is a zeroed buffer for one filter, and each set bit of a query's filter is listed
    as a term. The number of listed terms is added to `lists.query_limits[query, 0]`. The list needs one extra entry.
    """
    kinds = get_pointer(queries.kinds, 0)
    hashes = queries.hashes
    row_list = get_pointer(lists.row_list, 0)
    chunks = get_pointer(lists.chunks, 0)
    modulus, reciprocal = create_divisor(row_count)
    rows_per_term = 1 if len(filter_words) else len(hashes) // 2 * kind
    length = 0
    chunk_count = 0
    for query in range(len(queries.offsets) - 1):
        start, stop = get_term_positions(queries, query)
        list_start = length
        if len(filter_words):
            set_filter_bits(kinds, hashes, (start, stop), REGULAR, row_count, 0, filter_words)
            for word in range(len(filter_words)):
                while filter_words[word]:
                    row_list[length] = WORD_BITS * word + count_trailing_zeros(filter_words[word])
                    length += 1
                    filter_words[word] &= filter_words[word] - np.uint64(1)
        elif rows_per_term == 1:
            for position in range(start, stop):
                row_list[length] = get_row_index(get_pointer(hashes, 0)[position], modulus, reciprocal)
                length += kinds[position] == kind
        else:
            # This loop is vectorized, and most queries have no hairpin.
            selected_count = 0
            for position in range(start, stop):
                selected_count += kinds[position] == kind
            for position in range(start, stop if selected_count else start):
                for hash_index in range(rows_per_term * (kinds[position] == kind)):
                    row_list[length] = get_row_index(hashes[hash_index, position], modulus, reciprocal)
                    length += 1
        term_count = (length - list_start) // rows_per_term
        lists.query_limits[query, 0] += term_count
        chunk_count = _append_chunks(chunks, chunk_count, query, list_start, term_count, kind, rows_per_term)
    return length, chunk_count


@kernel
def _set_min_scores(query_limits: NDArray[np.int32], numerator: int, denominator: int) -> None:
    """Set column 1 of `query_limits[query, 2]` to the minimum score for the usable count in its column 0."""
    for query in range(len(query_limits)):
        query_limits[query, 1] = compute_min_score(query_limits[query, 0], numerator, denominator)
