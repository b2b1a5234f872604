"""Reading a matrix and discretizing it in batches of rows, within the memory limit."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.discretization import discretize_rows
from genokern.bicluster.options import MAX_RANK, BiclusterOptions
from genokern.bicluster.symbols import Symbols
from genokern.bits.words import WORD_BITS
from genokern.errors import InputError, format_option
from genokern.formats.matrices.expression import open_expression
from genokern.formats.matrices.matrix_types import MAX_SIDE_LENGTH, NAME_BYTES, ReadContext, RowBatch, format_name
from genokern.input_summary import InputSummary
from genokern.io.thread_pool import map_ordered
from genokern.jit.memory import aligned_empty
from genokern.runtime.memory_budget import MemoryBudget

# Two planes of this many words are a multiple of the vector width.
_WORD_MULTIPLE = 4
_MIN_SIDE_LENGTH = 3
_QUEUED_BATCHES_PER_THREAD = 4
_READER_RESERVATIONS = ("input", "h5ad", "parser", "queued batches", "column names", "filtered rows")


class _DiscretizedBatch(NamedTuple):
    rows: RowBatch
    planes: NDArray[np.uint64]
    bounds: NDArray[np.float32]
    observed_counts: NDArray[np.int64]


def load_symbols(
    matrix: Any, transpose: bool, keep_values: bool, options: BiclusterOptions, thread_count: int, budget: MemoryBudget
) -> Symbols:
    """Return the symbols of `matrix`, read on `thread_count` threads. Their memory stays reserved in `budget`."""
    context = ReadContext(thread_count, budget)
    batches = []
    genes = []
    with open_expression(matrix, transpose, context) as (source, conditions, row_batches):
        tasks = _plan_batches(row_batches, source, keep_values, options, context)
        for batch in map_ordered(functools.partial(_discretize_batch, options), tasks, thread_count):
            genes += batch.rows.names
            batches.append(batch if keep_values else batch._replace(rows=RowBatch([], None)))
    del row_batches, tasks
    for name in _READER_RESERVATIONS:
        budget.reserve(name, 0)
    budget.increase("names", NAME_BYTES * len(conditions))
    summary = context.summary
    _validate_shape(source, len(genes), len(conditions), summary)

    plane_count = max(batch.planes.shape[1] for batch in batches)
    shape = (len(genes) + 1, plane_count, batches[0].planes.shape[2])
    budget.reserve("planes", 8 * np.prod(shape))
    planes = aligned_empty(shape, np.uint64)
    planes[:] = 0
    start = 0
    for batch in batches:
        planes[start : start + len(batch.planes), : batch.planes.shape[1]] = batch.planes
        start += len(batch.planes)
    bounds = np.concatenate([batch.bounds for batch in batches])
    observed_counts = np.concatenate([batch.observed_counts for batch in batches])
    if not observed_counts.any():
        raise InputError(f"all {len(genes) * len(conditions):,} values of {source} are missing or infinite")
    summary.add_filtered("values", "missing or infinite", len(genes) * len(conditions) - int(observed_counts.sum()))
    _summarize_duplicates("gene", genes, summary)
    _summarize_duplicates("condition", conditions, summary)
    values = [batch.rows.values for batch in batches] if keep_values else []
    return Symbols(source, genes, conditions, planes, bounds, observed_counts, values, summary, context.gene_mask)


def _validate_shape(source: str, gene_count: int, condition_count: int, summary: InputSummary) -> None:
    if min(gene_count, condition_count) < _MIN_SIDE_LENGTH or max(gene_count, condition_count) > MAX_SIDE_LENGTH:
        filter_text = "".join(f", without the {unit} ({summary.format_reasons(unit)})" for unit in summary.filtered)
        raise InputError(
            f"{source} has {gene_count:,} genes and {condition_count:,} conditions{filter_text}; "
            f"each must be from {_MIN_SIDE_LENGTH} to {MAX_SIDE_LENGTH:,}"
        )


def _summarize_duplicates(kind: str, names: list[str], summary: InputSummary) -> None:
    """Record in `summary` the `names` that occur more than once. Each occurrence remains a separate `kind`."""
    if len(set(names)) < len(names):
        duplicates = [name for name, count in Counter(names).items() if count > 1]
        summary.inferred[f"duplicate {kind} names"] = (
            f"{len(duplicates):,}, such as {format_name(duplicates[0])}, as separate {kind}s"
        )


def _count_plane_words(condition_count: int) -> int:
    """Return the padded number of words in a bit plane of `condition_count` conditions."""
    return -(-condition_count // (_WORD_MULTIPLE * WORD_BITS)) * _WORD_MULTIPLE


def _plan_batches(
    row_batches: Iterator[RowBatch], source: str, keep_values: bool, options: BiclusterOptions, context: ReadContext
) -> Iterator[tuple[RowBatch, int]]:
    """Yield each of `row_batches` with its number of ranks, after reserving the memory for discretizing it."""
    budget = context.budget
    max_queued_count = _QUEUED_BATCHES_PER_THREAD * context.thread_count
    total_bytes = 0
    max_batch_bytes = 0
    for rows in row_batches:
        gene_count, condition_count = rows.values.shape
        rank_count = _count_discrete_ranks(rows, source) if options.discrete else options.ranks
        word_count = _count_plane_words(condition_count)
        # A sparse value has a column index.
        value_bytes = rows.values.size * (4 if isinstance(rows.values, np.ndarray) else 12)
        # The values, their sorted copy, and two rows of symbols.
        batch_bytes = 2 * value_bytes + 2 * word_count * WORD_BITS
        total_bytes += batch_bytes
        max_batch_bytes = max(max_batch_bytes, batch_bytes)
        budget.reserve("queued batches", min(total_bytes, max_queued_count * max_batch_bytes))
        budget.increase("names", NAME_BYTES * gene_count)
        budget.increase("values", value_bytes * keep_values)
        # The allocator need not return the batches' planes to the system, so they stay reserved.
        budget.increase("batch planes", gene_count * 2 * rank_count * word_count * 8)
        yield rows, rank_count


def _count_discrete_ranks(rows: RowBatch, source: str) -> int:
    """Return the maximum rank among the symbols of `rows`, and reject any value that is not a symbol."""
    is_dense = isinstance(rows.values, np.ndarray)
    values = rows.values.ravel() if is_dense else rows.values.data
    ranks = np.where(np.isnan(values), 0, np.abs(values))
    invalid_indices = np.flatnonzero((ranks > MAX_RANK) | (ranks != np.floor(ranks)))
    if len(invalid_indices):
        index = invalid_indices[0]
        row = index // rows.values.shape[1] if is_dense else np.searchsorted(rows.values.indptr, index, "right") - 1
        raise InputError(
            f"gene {format_name(rows.names[row])} has the value {values[index]:g} in {source}, but symbols are "
            f"integers from -{MAX_RANK} to {MAX_RANK}; omit {format_option('discrete')}"
        )
    return int(ranks.max(initial=1))


def _discretize_batch(options: BiclusterOptions, task: tuple[RowBatch, int]) -> _DiscretizedBatch:
    """Return the symbols of `task`, which is a batch of rows and its number of ranks."""
    rows, rank_count = task
    gene_count, condition_count = rows.values.shape
    if isinstance(rows.values, np.ndarray):
        values = rows.values.ravel()
        row_offsets = np.arange(gene_count + 1) * condition_count
        column_indices = np.empty(0, np.int32)
        sorted_values = np.sort(rows.values, axis=1).ravel()
    else:
        values = rows.values.data
        row_offsets = rows.values.indptr.astype(np.int64)
        column_indices = rows.values.indices.astype(np.int32)
        sorted_values = values.copy()
        for row in np.split(sorted_values, row_offsets[1:-1]):
            row.sort()
    word_count = _count_plane_words(condition_count)
    planes = np.empty((gene_count, 2 * rank_count, word_count), np.uint64)
    symbol_buffers = np.zeros((2, word_count * WORD_BITS), np.int8)
    bounds = np.zeros((gene_count, 2), np.float32)
    observed_counts = np.empty(gene_count, np.int64)
    quantile = 0.0 if options.discrete else float(options.quantile)
    discretize_rows(
        values,
        sorted_values,
        row_offsets,
        column_indices,
        condition_count,
        quantile,
        planes,
        bounds,
        observed_counts,
        symbol_buffers,
    )
    return _DiscretizedBatch(rows, planes, bounds, observed_counts)
