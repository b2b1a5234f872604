"""Searching and filling Bloom filters on an NVIDIA GPU. Slabs stay in the worker's device cache."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits.products import FRAGMENT_WORDS, STEP_BITS
from genokern.bits.words import WORD_BITS
from genokern.formats.indexes.cobs import CobsFile, TermParameters
from genokern.runtime.backends.cuda import CudaBuffer, CudaQueue, get_queue
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker
from genokern.search.backends.cuda_hashing import FilterLayout, HashedTerms, hash_sequences, set_filter_bits
from genokern.search.backends.cuda_kernels import (
    BLOCK_THREADS,
    FRAGMENT_WORD_BITS,
    GROUPS_PER_TILE,
    STEPS_PER_BLOCK,
    TILE_SIZE,
    ColumnField,
    ScoreLayout,
    collect_hits,
    create_lookup_kernel,
    multiply_filters,
    transpose_to_fragments,
)
from genokern.search.document_reader import open_document, parse_document
from genokern.search.operations import HitRows, SearchImplementation, SearchTaskLimits, SearchWorkload
from genokern.search.slabs import STAGING_BUFFER, Slab, get_padded_row_bytes, get_part_rows, upload_rows
from genokern.search.tasks import HIT_FIELD_COUNT, FillTask, SearchParameters, SearchTask
from genokern.search.terms import HAIRPIN, REGULAR

_UPLOAD_BYTES_PER_SECOND = 5e9


class _DeviceSlab(NamedTuple):
    """A slab in GPU memory."""

    parts: list[CudaBuffer]
    columns: CudaBuffer
    """The table of `ColumnField`, whose addresses point into `parts`."""
    column_count: int
    nbytes: int


class _ScoreBuffers(NamedTuple):
    """A task's scores in GPU memory, in the order of the kernels' parameters."""

    layout: ScoreLayout
    counts: CudaBuffer
    usable_counts: CudaBuffer


class Search(SearchImplementation):
    """Hashes the queries on the GPU, and looks up their terms or multiplies their filters on its tensor cores."""

    def get_task_limits(self, workload: SearchWorkload) -> SearchTaskLimits:
        return SearchTaskLimits(target_length=2**23, max_pair_count=2**25, max_filter_bytes=2**28)

    def estimate_seconds(self, workload: SearchWorkload) -> float:
        return workload.index_bytes / _UPLOAD_BYTES_PER_SECOND

    def find_hits(self, worker: Worker, parameters: SearchParameters, task: SearchTask) -> HitRows:
        queue = get_queue(worker)
        file = parameters.files[task.slab.file_index]
        batch = task.batch
        device_slab = worker.cache.get_or_build(task.slab, lambda: _upload_slab(worker, file, task.slab))
        characters = worker.get_scratch_buffer(STAGING_BUFFER, (batch.length,), np.uint8)
        characters[:] = batch.characters[: batch.length]
        terms, hairpin_flag = hash_sequences(worker, characters, batch.offsets, file.header.term_parameters)

        layout = ScoreLayout(len(batch.names), device_slab.column_count, int(parameters.uses_filters))
        pair_count = layout.query_count * TILE_SIZE * layout.column_count
        counts = queue.get_zeroed_buffer("counts", (pair_count,), np.int32)
        usable_counts = queue.get_zeroed_buffer("usable counts", (len(task.slab.parts), layout.query_count), np.int32)
        scores = _ScoreBuffers(layout, counts, usable_counts)
        if parameters.uses_filters:
            _multiply_slab(worker, file, task.slab, device_slab, terms, scores)
        if not parameters.uses_filters or _download_integer(worker, hairpin_flag):
            grid = (terms.chunk_count * layout.column_count // BLOCK_THREADS + 1, 1)
            queue.launch(create_lookup_kernel(terms.hash_count == 1), grid, *terms, device_slab.columns, *scores)

        device_hits = queue.get_scratch_buffer("hits", (pair_count, HIT_FIELD_COUNT), np.int32)
        hit_count = queue.get_zeroed_buffer("hit count", (1,), np.int64)
        grid = (pair_count // BLOCK_THREADS + 1, 1)
        queue.launch(collect_hits, grid, device_slab.columns, *scores, *parameters.threshold, device_hits, hit_count)
        hits = worker.get_scratch_buffer("hits", (_download_integer(worker, hit_count), HIT_FIELD_COUNT), np.int32)
        queue.download(device_hits, hits)
        return hits.copy()


class FillFilter(Implementation[TermParameters, FillTask, NDArray[np.uint64]]):
    """Parses a document on the host, and hashes each of its blocks on the GPU."""

    def execute_task(self, worker: Worker, inputs: TermParameters, task: FillTask) -> NDArray[np.uint64]:
        queue = get_queue(worker)
        words = worker.get_scratch_buffer("filters", (len(task.rows) // WORD_BITS,), np.uint64)
        device_words = queue.get_zeroed_buffer("filters", words.shape, np.uint64)
        unused_weight = queue.get_zeroed_buffer("usable counts", (1,), np.int32)
        layout = FilterLayout(HAIRPIN, task.filter_row_count, task.rows.start, len(task.rows))
        for characters, length, _ in parse_document(worker, open_document(task.path, inputs.k)):
            terms, _hairpin_flag = hash_sequences(worker, characters, np.array([0, length]), inputs)
            queue.launch(set_filter_bits, (terms.chunk_count, 1), *terms, layout, device_words, unused_weight)
            # The next block overwrites `characters`.
            queue.synchronize()
        queue.download(device_words, words)
        return words.copy()


def _download_integer(worker: Worker, buffer: CudaBuffer) -> int:
    """Return the `int64` in `buffer`, after all operations that `worker` has enqueued."""
    value = worker.get_scratch_buffer("integer", (1,), np.int64)
    get_queue(worker).download(buffer, value)
    return int(value[0])


def _upload_slab(worker: Worker, file: CobsFile, slab: Slab) -> _DeviceSlab:
    """Return a copy of `slab` of `file` on the GPU of `worker`."""
    queue = get_queue(worker)
    buffers = []
    column_tables = []
    for part_index, part in enumerate(slab.parts):
        rows = get_part_rows(file, part)
        buffer = upload_rows(worker, queue, rows)
        column_starts = np.arange(0, len(part.documents), TILE_SIZE)
        table = np.empty((len(column_starts), len(ColumnField)), np.int64)
        table[:, ColumnField.ADDRESS] = buffer.address + column_starts // 8
        table[:, ColumnField.ROW_STRIDE] = get_padded_row_bytes(rows)
        table[:, ColumnField.ROW_COUNT] = len(rows)
        table[:, ColumnField.FIRST_DOCUMENT] = part.documents.start + column_starts
        table[:, ColumnField.DOCUMENT_COUNT] = np.minimum(len(part.documents) - column_starts, TILE_SIZE)
        table[:, ColumnField.PART_INDEX] = part_index
        buffers.append(buffer)
        column_tables.append(table)
    columns = np.concatenate(column_tables)
    byte_count = sum(buffer.nbytes for buffer in buffers)
    return _DeviceSlab(buffers, queue.upload_to_new_buffer(columns), len(columns), byte_count)


def _multiply_slab(
    worker: Worker, file: CobsFile, slab: Slab, device_slab: _DeviceSlab, terms: HashedTerms, scores: _ScoreBuffers
) -> None:
    """Add the product of the filters of `terms` and those of `slab` to `scores`, for one part at a time."""
    queue = get_queue(worker)
    query_count = scores.layout.query_count
    query_tile_count = -(-query_count // TILE_SIZE)
    first_column = 0
    for part_index, part in enumerate(slab.parts):
        row_count = file.header.row_counts[part.page_index]
        step_count = -(-row_count // STEP_BITS)
        column_count = -(-len(part.documents) // TILE_SIZE)
        transpose_part = functools.partial(_transpose_part, queue, device_slab, first_column, column_count, step_count)
        document_filters = worker.cache.get_or_build((slab.file_index, part), transpose_part)

        word_count = _count_fragment_words(query_tile_count, step_count)
        query_filters = queue.get_zeroed_buffer("filters", (word_count,), np.uint32)
        layout = FilterLayout(REGULAR, row_count, 0, row_count, step_count, part_index * query_count)
        queue.launch(set_filter_bits, (terms.chunk_count, 1), *terms, layout, query_filters, scores.usable_counts)

        grid = (column_count * -(-step_count // STEPS_PER_BLOCK), query_tile_count)
        operands = (query_filters, document_filters, step_count, first_column, column_count)
        queue.launch(multiply_filters, grid, *operands, scores.layout, scores.counts)
        # If the cache has evicted `document_filters`, they are freed with this reference.
        queue.synchronize()
        first_column += column_count


def _transpose_part(
    queue: CudaQueue, device_slab: _DeviceSlab, first_column: int, column_count: int, step_count: int
) -> CudaBuffer:
    """Return `column_count` columns of `device_slab`, from `first_column` on, as fragments of `step_count` steps."""
    fragments = queue.allocate(FRAGMENT_WORD_BITS // 8 * _count_fragment_words(column_count, step_count))
    grid = (step_count * STEP_BITS // FRAGMENT_WORD_BITS * column_count // BLOCK_THREADS + 1, 1)
    queue.launch(transpose_to_fragments, grid, device_slab.columns, first_column, column_count, step_count, fragments)
    queue.synchronize()
    return fragments


def _count_fragment_words(tile_count: int, step_count: int) -> int:
    """Return the words of `tile_count` tiles of `step_count` steps, and of the next fragment, which a product loads."""
    return (tile_count * GROUPS_PER_TILE * step_count + 1) * FRAGMENT_WORDS
