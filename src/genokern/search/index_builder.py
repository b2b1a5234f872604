"""Writing an index within the memory limit: each page's filters are computed as columns, and transposed to rows."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import TRANSPOSE_BLOCK_ROWS, TRANSPOSE_PADDING_BYTES, WORD_BITS, transpose_columns_to_rows
from genokern.formats.indexes.cobs import CobsFile, CobsHeader
from genokern.jit.memory import aligned_empty
from genokern.runtime.placement import MIN_ACCELERATOR_WORKERS, Placement
from genokern.runtime.runtime import Runtime
from genokern.runtime.spill import SpillFile
from genokern.runtime.stage import Progress, Stage
from genokern.search.document_reader import BLOCK_BYTES, MAX_RECORD_BYTES
from genokern.search.documents import Document
from genokern.search.operations import FILL_FILTER
from genokern.search.page_layout import PageLayout
from genokern.search.tasks import FillTask

# A GPU is limited by the reading of the files, so it is faster only than a few threads, and only on large documents.
_MAX_THREADS_FOR_ACCELERATOR = 4
_MIN_THREAD_BYTES = 2**25
_MIN_WORKING_BYTES = 4 * _MIN_THREAD_BYTES
# For both filters and rows, a thread has one buffer in use, one to copy from a GPU, and four queued results.
_BUFFERS_PER_THREAD = 12
# Python code takes most of the time for a small file, so more threads would only contend for the GIL.
_DOCUMENT_BYTES_PER_THREAD = 2**15
_MAX_TRANSPOSE_BYTES = 2**21
# The reader joins a record's chunks into up to twice its size, and the parser has two buffers and two copies.
_COPIES_PER_RECORD = 8
# These are the columns and the rows of each of three queued tasks, and two temporary arrays of a running one.
_COPIES_PER_ROW = 8
_BYTES_PER_NEW_DOCUMENT = 1000
_COPIES_PER_PATH = 4
_BYTES_PER_OLD_DOCUMENT = 200
_COPIES_PER_OLD_NAME = 6
_BLOCK_WORDS = TRANSPOSE_BLOCK_ROWS // WORD_BITS


@dataclass(frozen=True)
class BuildPlan:
    """The devices, threads and memory for writing one index."""

    runtime: Runtime
    """The job's runtime, with no more threads than fit the memory limit."""
    placement: Placement
    fixed_bytes: int
    """The memory of the process and of the documents' metadata."""
    column_bytes: int
    """Half of the remaining memory. A page whose filters exceed it is spilled to disk."""
    thread_pool_bytes: int
    """The other half, for all threads together."""
    buffer_bytes: int
    """The maximum size of one task's result."""

    @property
    def max_record_bytes(self) -> int:
        """The size of the longest FASTQ record that fits the memory limit."""
        return min(self.thread_pool_bytes // _COPIES_PER_RECORD, MAX_RECORD_BYTES)


class _ColumnChunk(NamedTuple):
    """The rows from `first_row` on of all new filters of a page, as `words[document, word]`."""

    first_row: int
    words: NDArray[np.uint64]


def plan_build(runtime: Runtime, documents: list[Document], old_file: CobsFile | None = None) -> BuildPlan:
    """Return the plan for indexing `documents` within the limits of `runtime`, in addition to those of `old_file`.

    Raises:
        InputError: Not even one thread fits the memory limit.
    """
    metadata_bytes = sum(_BYTES_PER_NEW_DOCUMENT + _COPIES_PER_PATH * len(document.path) for document in documents)
    if old_file:
        metadata_bytes += _BYTES_PER_OLD_DOCUMENT * len(old_file.names)
        metadata_bytes += _COPIES_PER_OLD_NAME * len(old_file.header.name_lines)
    document_bytes = sum(document.size for document in documents)
    if runtime.thread_count <= _MAX_THREADS_FOR_ACCELERATOR and document_bytes > BLOCK_BYTES * len(documents):
        max_process_bytes = runtime.memory_bytes - metadata_bytes - _MIN_WORKING_BYTES
        placement = runtime.select_placement(FILL_FILTER, document_bytes, max_process_bytes)
    else:
        placement = runtime.get_default_placement()
    placement = placement.restrict_to(FILL_FILTER)

    fixed_bytes = placement.process_bytes + metadata_bytes
    runtime.require_memory(fixed_bytes + _MIN_WORKING_BYTES, f"building an index on {placement}")
    half_bytes = (runtime.get_usable_memory(fixed_bytes + _MIN_WORKING_BYTES) - fixed_bytes) // 2
    runtime = runtime.with_max_threads(half_bytes // _MIN_THREAD_BYTES)
    runtime = runtime.with_max_threads(document_bytes // len(documents) // _DOCUMENT_BYTES_PER_THREAD + 1)
    buffer_bytes = half_bytes // (max(runtime.thread_count, MIN_ACCELERATOR_WORKERS) * _BUFFERS_PER_THREAD)
    return BuildPlan(runtime, placement, fixed_bytes, half_bytes, half_bytes, buffer_bytes)


def write_index(stream: BinaryIO, plan: BuildPlan, header: CobsHeader, pages: list[PageLayout]) -> int:
    """Write `header` and `pages` to `stream` as `plan` allows, and return the number of bytes written."""
    plan = _limit_threads(plan, header, pages)
    byte_count = stream.write(header.encode())
    total_bytes = sum(document.size for page in pages for document in page.new_documents)
    tasks = _generate_fill_tasks(pages, plan.buffer_bytes)
    progress = Progress("Indexing", "B", total_bytes)
    stage = Stage(FILL_FILTER, header.term_parameters, tasks, progress, split_task=FillTask.split)
    filter_parts = plan.runtime.run_batched(
        stage, plan.placement, lambda task: task.size + len(task.rows) // 8, BLOCK_BYTES
    )
    for page in pages:
        chunks = _generate_column_chunks(plan, page, filter_parts, header.row_bytes)
        for rows in plan.runtime.map(functools.partial(_transpose_chunk, page, header.row_bytes), chunks):
            byte_count += stream.write(rows)
    # Exhausting the iterator ends the stage.
    next(filter_parts, None)
    return byte_count


def _limit_threads(plan: BuildPlan, header: CobsHeader, pages: list[PageLayout]) -> BuildPlan:
    """Return `plan` with fewer threads, or raise an `InputError`, if `header` has wide rows or `pages` long reads."""
    row_buffer_bytes = _COPIES_PER_ROW * TRANSPOSE_BLOCK_ROWS * header.row_bytes
    purpose = f"a page of {header.documents_per_page:,} documents"
    plan.runtime.require_memory(plan.fixed_bytes + 2 * row_buffer_bytes, purpose)
    max_block_bytes = max(document.max_block_bytes for page in pages for document in page.new_documents)
    thread_bytes = max(row_buffer_bytes, _COPIES_PER_RECORD * max_block_bytes)
    return replace(plan, runtime=plan.runtime.with_max_threads(plan.thread_pool_bytes // thread_bytes))


def _pad_row_count(row_count: int) -> int:
    return -(-row_count // TRANSPOSE_BLOCK_ROWS) * TRANSPOSE_BLOCK_ROWS


def _generate_fill_tasks(pages: list[PageLayout], max_bytes: int) -> Iterator[FillTask]:
    """Yield the tasks for the new documents of `pages`. A filter of over `max_bytes` takes several passes."""
    step = max(8 * max_bytes // TRANSPOSE_BLOCK_ROWS, 1) * TRANSPOSE_BLOCK_ROWS
    for page in pages:
        padded_rows = range(_pad_row_count(page.row_count))
        row_ranges = [padded_rows[start : start + step] for start in padded_rows[::step]]
        for document in page.new_documents:
            for rows in row_ranges:
                yield FillTask(document.absolute_path, page.row_count, rows, 0 if rows.start else document.size)


def _generate_column_chunks(
    plan: BuildPlan, page: PageLayout, filter_parts: Iterator[NDArray[np.uint64]], row_bytes: int
) -> Iterator[_ColumnChunk]:
    """Consume the results of the tasks of `page` from `filter_parts`, and yield them in chunks of ascending rows."""
    document_count = len(page.new_documents)
    filter_words = _pad_row_count(page.row_count) // WORD_BITS
    is_spilled = 8 * document_count * filter_words > plan.column_bytes
    if is_spilled:
        window_words = max(plan.column_bytes // (8 * document_count * _BLOCK_WORDS), 1) * _BLOCK_WORDS
    else:
        window_words = filter_words
    window = aligned_empty((document_count, window_words), np.uint64)
    flat_window = window.reshape(-1)
    spill_file = SpillFile()
    word_count = 0
    while word_count < document_count * filter_words:
        words = next(filter_parts)
        if is_spilled:
            spill_file.append(words)
        else:
            flat_window[word_count : word_count + len(words)] = words
        word_count += len(words)

    chunk_blocks = min(_MAX_TRANSPOSE_BYTES, plan.buffer_bytes) // (row_bytes * TRANSPOSE_BLOCK_ROWS)
    chunk_words = max(chunk_blocks, 1) * _BLOCK_WORDS
    for first_word in range(0, filter_words, window_words):
        length = min(window_words, filter_words - first_word)
        if is_spilled:
            for column in range(document_count):
                spill_file.read(8 * (column * filter_words + first_word), window[column, :length])
        for start in range(0, length, chunk_words):
            words = window[:, start : min(start + chunk_words, length)]
            # The next window overwrites this one while its chunks are queued.
            yield _ColumnChunk(WORD_BITS * (first_word + start), words.copy() if is_spilled else words)


def _transpose_chunk(page: PageLayout, row_bytes: int, chunk: _ColumnChunk) -> memoryview:
    """Return the rows of `page` in `chunk`, of `row_bytes` each, including the columns of its old documents."""
    old_file = page.old_file
    old_document_count = len(old_file.get_page_documents(page.old_page_index)) if old_file else 0
    buffer = np.empty(WORD_BITS * chunk.words.shape[1] * row_bytes + TRANSPOSE_PADDING_BYTES, np.uint8)
    transpose_columns_to_rows(np.ascontiguousarray(chunk.words), old_document_count, row_bytes, buffer)
    rows = buffer[:-TRANSPOSE_PADDING_BYTES].reshape(-1, row_bytes)[: page.row_count - chunk.first_row]
    if old_file:
        old_rows = old_file.pages[page.old_page_index]
        row_indices = np.arange(chunk.first_row, chunk.first_row + len(rows)) % len(old_rows)
        rows[:, : old_rows.shape[1]] |= old_rows[row_indices]
        old_file.release_mapped_memory()
    return rows.reshape(-1).data
