"""Dividing the documents of an index into slabs, and uploading those to an accelerator."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS, count_words
from genokern.formats.indexes.cobs import CobsFile
from genokern.io.thread_pool import map_parallel
from genokern.runtime.device_queue import DeviceQueue
from genokern.runtime.workers import Worker

STAGING_BUFFER = "search staging"
"""Pinned memory is slow to allocate, so one scratch buffer stages first a slab's rows and then the queries."""
_STAGING_BYTES = 2**25


class PagePart(NamedTuple):
    """Adjacent documents of one page. The first one's index is a multiple of eight."""

    page_index: int
    documents: range
    """Their indices in their file."""


class Slab(NamedTuple):
    """Parts of one index that one task searches, and that an accelerator caches together."""

    file_index: int
    parts: tuple[PagePart, ...]


class SlabLimits(NamedTuple):
    """The largest slab that suits a backend."""

    max_document_count: int
    max_bytes: int = 2**62


def split_into_slabs(file_index: int, file: CobsFile, limits: SlabLimits) -> Iterator[Slab]:
    """Yield slabs within `limits` that cover `file`. Regardless of `limits`, a slab may have 64 documents of a page."""
    parts: list[PagePart] = []
    document_count = 0
    slab_bytes = 0
    for page_index, row_count in enumerate(file.header.row_counts):
        documents = file.get_page_documents(page_index)
        max_part_documents = min(limits.max_document_count, limits.max_bytes // row_count * 8)
        step = max(max_part_documents // WORD_BITS, 1) * WORD_BITS
        for start in range(0, len(documents), step):
            part = PagePart(page_index, documents[start : start + step])
            padded_count = count_words(len(part.documents)) * WORD_BITS
            part_bytes = padded_count // 8 * row_count
            has_too_many_documents = document_count + padded_count > limits.max_document_count
            if parts and (has_too_many_documents or slab_bytes + part_bytes > limits.max_bytes):
                yield Slab(file_index, tuple(parts))
                parts = []
                document_count = 0
                slab_bytes = 0
            parts.append(part)
            document_count += padded_count
            slab_bytes += part_bytes
    yield Slab(file_index, tuple(parts))


def split_part(part: PagePart, max_document_count: int) -> Iterator[PagePart]:
    """Yield `part` in parts of up to `max_document_count` documents, which is a multiple of eight."""
    for start in range(0, len(part.documents), max_document_count):
        yield PagePart(part.page_index, part.documents[start : start + max_document_count])


def get_part_rows(file: CobsFile, part: PagePart) -> NDArray[np.uint8]:
    """Return the columns of `part` in `file`, as a view `[row, byte]` of the mapped page."""
    start = part.documents.start // 8 % file.header.row_bytes
    byte_count = -(-len(part.documents) // 8)
    return file.pages[part.page_index][:, start : start + byte_count]


def get_padded_row_bytes(rows: NDArray[np.uint8]) -> int:
    """Return the row stride that `upload_rows` gives `rows`: their width, padded to 64-bit words."""
    return -(-rows.shape[1] // 8) * 8


def upload_rows(worker: Worker, queue: DeviceQueue[Any, Any], rows: NDArray[np.uint8]) -> Any:
    """Return a new buffer of `queue` with `rows`, staged through `worker`. Each row's padding is uninitialized."""
    row_stride = get_padded_row_bytes(rows)
    buffer = queue.allocate(len(rows) * row_stride)
    thread_count = worker.cache.thread_count
    step = _STAGING_BYTES // row_stride
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        staged_rows = worker.get_scratch_buffer(STAGING_BUFFER, (len(chunk), row_stride), np.uint8)
        targets = np.array_split(staged_rows[:, : chunk.shape[1]], thread_count)
        sources = np.array_split(chunk, thread_count)
        map_parallel(lambda pair: np.copyto(*pair), zip(targets, sources, strict=True), thread_count)
        queue.upload(staged_rows, buffer, start * row_stride)
        queue.synchronize()
    return buffer
