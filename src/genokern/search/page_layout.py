"""Assigning documents to the pages of an index, as COBS does."""

import math
import operator
from collections.abc import Iterable
from typing import NamedTuple

from genokern.formats.indexes.cobs import CobsFile, TermParameters
from genokern.search.documents import Document
from genokern.search.rates import compute_row_count

_MIN_DEFAULT_ROW_BYTES = 8
_MAX_DEFAULT_ROW_BYTES = 4096


class PageLayout(NamedTuple):
    """A page to write. Its columns are those of a page of `old_file`, if there is one, followed by `new_documents`."""

    new_documents: list[Document]
    row_count: int
    old_file: CobsFile | None = None
    old_page_index: int = 0


def select_row_bytes(document_count: int) -> int:
    """Return COBS's default page size for a compact index of `document_count` documents."""
    power_of_two = 1 << (math.isqrt(document_count // 8) - 1).bit_length()
    return min(max(power_of_two, _MIN_DEFAULT_ROW_BYTES), _MAX_DEFAULT_ROW_BYTES)


def create_compact_pages(
    documents: list[Document], row_bytes: int, parameters: TermParameters, rate: float
) -> list[PageLayout]:
    """Return pages of `row_bytes` for `documents` in ascending size. No document exceeds the false-positive `rate`."""
    sorted_documents = _sort_by_size(documents)
    pages = []
    for start in range(0, len(sorted_documents), 8 * row_bytes):
        page_documents = sorted(sorted_documents[start : start + 8 * row_bytes], key=operator.attrgetter("sort_key"))
        pages.append(PageLayout(page_documents, compute_row_count(page_documents, parameters, rate)))
    return pages


def extend_compact_pages(file: CobsFile, documents: list[Document], rate: float) -> list[PageLayout]:
    """Return the pages of `file`, the last one filled from `documents`, and then new pages at `rate` for the rest."""
    header = file.header
    *full_pages, last_page = (
        PageLayout([], row_count, file, page_index) for page_index, row_count in enumerate(header.row_counts)
    )
    free_column_count = -len(file.names) % header.documents_per_page
    sorted_documents = _sort_by_size(documents)
    smallest_documents = sorted_documents[:free_column_count]
    # All pages but the last must be full. Repeating a page's rows fits it to larger documents and changes no score.
    repeat_count = -(-compute_row_count(smallest_documents, header.term_parameters, rate) // last_page.row_count)
    last_page = last_page._replace(new_documents=smallest_documents, row_count=last_page.row_count * repeat_count)
    new_pages = create_compact_pages(
        sorted_documents[free_column_count:], header.row_bytes, header.term_parameters, rate
    )
    return [*full_pages, last_page, *new_pages]


def format_name_lines(pages: Iterable[PageLayout]) -> bytes:
    """Return the names of the new documents of `pages`, each followed by a line feed."""
    return b"".join(document.name + b"\n" for page in pages for document in page.new_documents)


def _sort_by_size(documents: list[Document]) -> list[Document]:
    return sorted(documents, key=operator.attrgetter("text_bytes", "sort_key"))
