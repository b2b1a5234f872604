"""Searching and filling Bloom filters on the CPU. A search reads its rows directly from the mapped file."""

import numpy as np
from numpy.typing import NDArray

from genokern.bits.row_sums import TILE_WIDTH
from genokern.bits.words import count_words
from genokern.formats.indexes.cobs import CobsFile, TermParameters
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker
from genokern.search import hashing
from genokern.search.backends.cpu_kernels import MAX_PART_DOCUMENTS, HashedQueries, create_part_view, select_kernels
from genokern.search.operations import HitRows, SearchImplementation, SearchTaskLimits, SearchWorkload
from genokern.search.slabs import PagePart, SlabLimits, split_part
from genokern.search.tasks import HIT_FIELD_COUNT, FillTask, HitField, SearchParameters, SearchTask
from genokern.search.terms import REGULAR

_SECONDS_PER_CHARACTER = 5e-9
_MAX_CACHED_INDEX_BYTES = 2**28
_CACHED_LOOKUPS_PER_SECOND = 2e11
_UNCACHED_LOOKUPS_PER_SECOND = 4e10
_DOCUMENT_BYTES_PER_SECOND = 6e8


class Search(SearchImplementation):
    """Adds up the selected rows of each part in bit-sliced counters."""

    def get_task_limits(self, workload: SearchWorkload) -> SearchTaskLimits:
        return SearchTaskLimits(target_length=2**20, max_pair_count=2**22, max_filter_bytes=2**26)

    def get_slab_limits(self, cache_bytes: int) -> SlabLimits:
        return SlabLimits(MAX_PART_DOCUMENTS)

    def estimate_seconds(self, workload: SearchWorkload) -> float:
        is_cached = workload.index_bytes < _MAX_CACHED_INDEX_BYTES
        lookups_per_second = _CACHED_LOOKUPS_PER_SECOND if is_cached else _UNCACHED_LOOKUPS_PER_SECOND
        return _SECONDS_PER_CHARACTER * workload.character_count + workload.lookup_count / lookups_per_second

    def find_hits(self, worker: Worker, parameters: SearchParameters, task: SearchTask) -> HitRows:
        file = parameters.files[task.slab.file_index]
        term_parameters = file.header.term_parameters
        kinds, hashes = hashing.hash_queries(worker, task.batch, term_parameters)
        queries = HashedQueries(task.batch.offsets, term_parameters.k, kinds, hashes, parameters.threshold)
        # A slab that was sized for an accelerator has wider parts.
        parts = [part for wide_part in task.slab.parts for part in split_part(wide_part, MAX_PART_DOCUMENTS)]
        return np.concatenate([_search_part(worker, file, part, queries, parameters.uses_filters) for part in parts])


class FillFilter(Implementation[TermParameters, FillTask, NDArray[np.uint64]]):
    """Hashes a document on the worker's thread."""

    def estimate_seconds(self, workload: int) -> float:
        return workload / _DOCUMENT_BYTES_PER_SECOND

    def execute_task(self, worker: Worker, inputs: TermParameters, task: FillTask) -> NDArray[np.uint64]:
        return hashing.fill_filter(worker, inputs, task)


def count_set_bits(file: CobsFile, page_index: int, documents: range, rows: NDArray[np.int64]) -> NDArray[np.int32]:
    """Return, for each of `documents` in the page `page_index` of `file`, how many of `rows` have its bit set."""
    # These are the scores at threshold 0 of one query with k = 1, whose hashes are `rows`.
    kinds = np.full(len(rows) + 1, REGULAR, np.uint8)
    hashes = np.zeros((2, len(kinds)), np.uint64)
    hashes[0, 1:] = rows
    queries = HashedQueries(np.array([0, len(kinds)]), 1, kinds, hashes, (0, 1))
    bit_counts = []
    for part in split_part(PagePart(page_index, documents), MAX_PART_DOCUMENTS):
        counts = np.empty((1, len(part.documents) + TILE_WIDTH), np.int32)
        hits = np.empty((len(part.documents), HIT_FIELD_COUNT), np.int32)
        select_kernels(file).look_up_terms(queries, create_part_view(file, part), counts, hits)
        bit_counts.append(hits[np.argsort(hits[:, HitField.DOCUMENT]), HitField.MATCHED_COUNT])
    return np.concatenate(bit_counts)


def _search_part(worker: Worker, file: CobsFile, part: PagePart, queries: HashedQueries, uses_filters: bool) -> HitRows:
    """Return the hits of `queries` in `part` of `file`, which has at most `MAX_PART_DOCUMENTS` documents."""
    kernels = select_kernels(file)
    view = create_part_view(file, part)
    query_count = len(queries.offsets) - 1
    hits = worker.get_scratch_buffer("hits", (query_count * view.document_count, HIT_FIELD_COUNT), np.int32)
    counts_shape = (query_count if uses_filters else 1, view.document_count + TILE_WIDTH)
    counts = worker.get_scratch_buffer("counts", counts_shape, np.int32)
    if uses_filters:
        filters = worker.get_scratch_buffer("filters", (query_count, count_words(view.row_count)), np.uint64)
        filters[:] = 0
        counts[:] = 0
        hit_count = kernels.multiply_filters(queries, view, filters, counts, hits)
    else:
        hit_count = kernels.look_up_terms(queries, view, counts, hits)
    return hits[:hit_count].copy()
