"""Counting the queries that can have no hit, and rejecting input that consists of them."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.indexes.cobs import TermParameters
from genokern.input_summary import InputSummary
from genokern.jit.cpu import kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros
from genokern.jit.loops import rolled
from genokern.jit.vector import load, movemask
from genokern.search.hashing import LOAD_BYTES
from genokern.search.queries import Queries, get_query_path
from genokern.search.tasks import QueryBatch
from genokern.search.terms import normalize_characters

_NON_IUPAC_CHARACTER = re.compile(rb"[^ACGTNRYSWKMBDHV>@]", re.IGNORECASE)
_MAX_QUOTED_LENGTH = 40


def summarize_batch(batch: QueryBatch, index_parameters: Collection[TermParameters]) -> InputSummary:
    """Return the counts of the queries in `batch` that have no usable k-mer under any of `index_parameters`."""
    usable_mask = np.zeros(len(batch.names), np.bool_)
    for parameters in index_parameters:
        _mark_usable_queries(batch.characters, batch.offsets, parameters, usable_mask)
    summary = InputSummary()
    unusable_count = len(usable_mask) - int(np.count_nonzero(usable_mask))
    if unusable_count:
        min_k = min(parameters.k for parameters in index_parameters)
        short_count = int(np.count_nonzero(np.diff(batch.offsets) <= min_k))
        summary.add_filtered("queries", f"shorter than {min_k}", short_count)
        summary.add_filtered("queries", "no usable k-mer", unusable_count - short_count)
    return summary


def reject_unusable_input(
    queries: Queries, batch: QueryBatch, index_parameters: Collection[TermParameters], summary: InputSummary
) -> None:
    """Raise an `InputError` if `queries`, which `summary` shows as all filtered, are a file or `batch` is not DNA.

    A short DNA sequence from a caller is a valid query without hits.
    """
    reasons = summary.format_reasons("queries")
    path = get_query_path(queries)
    if path:
        raise InputError(
            f"all queries in {path} were filtered out ({reasons}); a query needs k consecutive bases A, C, G or T, "
            f"unless the index was built with {format_option('canonicalize=False', '--no-canonicalize')}"
        )
    requires_dna = all(parameters.is_canonical for parameters in index_parameters)
    if requires_dna and _NON_IUPAC_CHARACTER.search(batch.characters[: batch.length].data):
        prefix = batch.characters[1 : batch.offsets[1]][:_MAX_QUOTED_LENGTH].tobytes().decode(errors="replace")
        raise InputError(
            f"all queries were filtered out ({reasons}); expected DNA or the path of a file, got {prefix!r}"
        )


@kernel
def _mark_usable_queries(
    characters: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    parameters: TermParameters,
    usable_mask: NDArray[np.bool_],
) -> None:
    """Set `usable_mask[query]` for each query at `offsets` that has `parameters.k` consecutive valid characters.

    `characters` needs `LOAD_BYTES` bytes of padding.
    """
    for query in rolled(len(usable_mask)):
        run_start = offsets[query] + 1
        position = run_start
        stop = offsets[query + 1]
        while position < stop and position - run_start < parameters.k:
            invalid_bits = movemask(normalize_characters(load(characters, position, LOAD_BYTES), parameters) == 0)
            position = min(position + (count_trailing_zeros(invalid_bits) if invalid_bits else LOAD_BYTES), stop)
            if invalid_bits and position - run_start < parameters.k:
                position += 1
                run_start = position
        usable_mask[query] |= position - run_start >= parameters.k
