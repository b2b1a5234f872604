"""False-positive rates: the rows that a rate needs, and the rate of an existing index, which COBS does not store."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genokern.errors import InputError, format_option
from genokern.formats.indexes.cobs import CobsFile, TermParameters
from genokern.runtime.operation import Operation
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress, Stage
from genokern.runtime.workers import Worker
from genokern.search.backends.cpu import count_set_bits
from genokern.search.document_reader import BLOCK_BYTES
from genokern.search.documents import Document
from genokern.search.hashing import fill_filter
from genokern.search.options import DEFAULT_FALSE_POSITIVE_RATE
from genokern.search.tasks import FillTask

MAX_ROW_COUNT = 2**40
_MAX_INFERRED_RATE = 0.99
# This many set bits estimate a filter's density within 0.5%.
_SAMPLE_BIT_COUNT = 40_000
_CHUNK_BYTES = 2**24
_MAX_CHUNK_ROWS = 2**17
# Filters are sized by all k-mers, of which a bacterial genome repeats up to about 5%.
_REPEAT_FACTOR = 1.05
_LINEAR_COUNTING_ROWS = 2**20


class _RateInterval(NamedTuple):
    """The rate of a page's densest filter, between the bounds of the rate that the page was sized for."""

    lower_bound: float
    estimate: float
    upper_bound: float


def validate_rate(rate: float) -> None:
    """Raise an `InputError` unless `rate` is a probability other than 0 and 1."""
    if not 0 < rate < 1:
        raise InputError(f"{format_option('false_positive_rate')} must be between 0 and 1, such as 0.3, got {rate:g}")


def compute_rate(document: Document, parameters: TermParameters, row_count: int) -> float:
    """Return the expected false-positive rate of `document` in a filter of `row_count` bits, under `parameters`."""
    density = -math.expm1(-parameters.hash_count * document.term_count / row_count)
    return density**parameters.hash_count


def compute_row_count(documents: Sequence[Document], parameters: TermParameters, rate: float) -> int:
    """Return the smallest filter size at which none of `documents` exceeds `rate` under `parameters`."""
    term_count = max((document.term_count for document in documents), default=0)
    row_count = term_count * _compute_rows_per_term(parameters, rate)
    # The negation also rejects NaN.
    if not row_count <= MAX_ROW_COUNT:
        raise InputError(
            f"a false-positive rate of {rate:g} needs over {MAX_ROW_COUNT:,} bits per document; "
            f"raise {format_option('false_positive_rate')} or {format_option('num_hashes')}"
        )
    return max(math.ceil(row_count), 1)


def has_explicit_size(file: CobsFile) -> bool:
    """Return whether `file` was sized by `sig_size`. A rate rarely gives a power of two or a round thousand."""
    row_count = file.header.row_counts[0]
    is_round = row_count % 1000 == 0 and _round_significant(row_count, 3) == row_count
    return not file.header.is_compact and row_count >= 1000 and (is_round or row_count.bit_count() == 1)


def infer_rate(file: CobsFile) -> float:
    """Return the rate that `file` was built with: the roundest one that explains the density of its densest filter."""
    interval = max(_measure_page(file, page_index) for page_index in range(len(file.pages)))
    for rate in (DEFAULT_FALSE_POSITIVE_RATE, _round_significant(interval.estimate, 1)):
        if interval.lower_bound <= rate <= interval.upper_bound and 0 < rate < 1:
            return rate
    return min(_round_significant(interval.estimate, 2), _MAX_INFERRED_RATE) or DEFAULT_FALSE_POSITIVE_RATE


def discount_repeats(
    documents: list[Document], parameters: TermParameters, rate: float, row_count: int, runtime: Runtime
) -> list[Document]:
    """Return `documents`, with `term_count` lowered to the distinct terms in those that exceed `row_count` at `rate`.

    An inferred `rate` reflects distinct terms, so a read set that is sized by all its terms would get many times the
    rows of a similar one in the index. No filter becomes smaller than it is at the default rate.
    """
    default_rows_per_term = _compute_rows_per_term(parameters, DEFAULT_FALSE_POSITIVE_RATE)
    min_fraction = default_rows_per_term / _compute_rows_per_term(parameters, rate)
    large_documents = [
        document for document in documents if compute_row_count([document], parameters, rate) > row_count
    ]
    if min_fraction >= 1 or not large_documents:
        return documents
    rows = range(_LINEAR_COUNTING_ROWS)
    tasks = [
        FillTask(document.absolute_path, len(rows) + document.term_count, rows, document.size)
        for document in large_documents
    ]
    progress = Progress("Counting", "B", sum(task.size for task in tasks))
    stage = Stage(_ESTIMATE_DISTINCT_TERMS, parameters._replace(hash_count=1), tasks, progress)
    distinct_counts = runtime.run_batched(stage, None, lambda task: task.size, BLOCK_BYTES)
    replacements = {}
    for document, distinct_count in zip(large_documents, distinct_counts, strict=True):
        if distinct_count * _REPEAT_FACTOR < document.term_count:
            term_count = max(distinct_count, math.floor(document.term_count * min_fraction))
            replacements[document.absolute_path] = document._replace(term_count=term_count)
    return [replacements.get(document.absolute_path, document) for document in documents]


def _estimate_distinct_terms(worker: Worker, parameters: TermParameters, task: FillTask) -> int:
    """Return a document's distinct terms by linear counting: from the density of part of a filter with one hash."""
    density = np.bitwise_count(fill_filter(worker, parameters, task)).sum() / len(task.rows)
    return round(-math.log1p(-density) * task.filter_row_count)


_ESTIMATE_DISTINCT_TERMS = Operation.from_function("search.estimate_distinct_terms", _estimate_distinct_terms)


def _compute_rows_per_term(parameters: TermParameters, rate: float) -> float:
    """Return the bits per term that give `rate`, by COBS's formula and with its order of operations."""
    density = rate ** (1 / parameters.hash_count)
    log_unset_fraction = math.log(1 - density) if density < 1 else -math.inf
    return -parameters.hash_count / log_unset_fraction if log_unset_fraction else math.inf


def _round_significant(value: float, digit_count: int) -> float:
    return float(f"{value:.{digit_count}g}")


def _measure_page(file: CobsFile, page_index: int) -> _RateInterval:
    """Return the rate of the page `page_index` of `file`, from its first rows, which hashing makes a random sample."""
    row_count = file.header.row_counts[page_index]
    documents = file.get_page_documents(page_index)
    chunk_rows = min(max(_CHUNK_BYTES // file.header.row_bytes, 1), _MAX_CHUNK_ROWS)
    bit_counts = np.zeros(len(documents), np.int64)
    sample_size = 0
    while sample_size < row_count and bit_counts.max() < _SAMPLE_BIT_COUNT:
        rows = np.arange(sample_size, min(sample_size + chunk_rows, row_count))
        bit_counts += count_set_bits(file, page_index, documents, rows)
        sample_size += len(rows)
        file.release_mapped_memory()

    density = int(bit_counts.max()) / sample_size
    unset_fraction = max(1 - density, 1 / row_count / 2)
    collision_variance = unset_fraction * (1 - unset_fraction * (1 - math.log(unset_fraction)))
    sampling_variance = density * unset_fraction * (1 - sample_size / row_count)
    # One more bit covers the rounding of the row count.
    standard_error = math.sqrt((collision_variance + sampling_variance) * sample_size + 1) / sample_size
    # The maximum over many filters is more often above its expectation than below.
    min_density = max(density - 4 * standard_error, 0)
    max_density = 1 - max(unset_fraction - 2 * standard_error, 0) ** _REPEAT_FACTOR
    hash_count = file.header.term_parameters.hash_count
    return _RateInterval(min_density**hash_count, density**hash_count, max_density**hash_count)
