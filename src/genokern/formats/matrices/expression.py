"""Matrices of genes by conditions, from text, Matrix Market, AnnData or memory, in batches of rows."""

import codecs
import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from genokern.errors import InputError
from genokern.formats.matrices.h5ad import read_h5ad
from genokern.formats.matrices.matrix_market import NamedMatrix, find_matrix_files, read_matrix_market
from genokern.formats.matrices.matrix_reader import read_table
from genokern.formats.matrices.matrix_types import NAME_BYTES, ExpressionMatrix, ReadContext, RowBatch, format_names
from genokern.formats.matrices.reserved_names import find_reserved_conditions, find_reserved_genes
from genokern.io import input_streams
from genokern.io.input_files import open_raw

_SIGNATURE_BYTES = 64
_MATRIX_MARKET_SIGNATURE = b"%%matrixmarket"
_HDF5_SIGNATURE = b"\x89HDF"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_VALUES_PER_BATCH = 2**18
_MAX_BATCH_ROWS = 2**14
_BYTES_PER_CSR_ENTRY = 16
_GENE_FEATURE_TYPE = "gene expression"


def get_source_name(matrix: Any) -> str:
    """Return the name of `matrix` in messages."""
    return os.fspath(matrix) if isinstance(matrix, str | os.PathLike) else "the matrix"


@contextlib.contextmanager
def open_expression(matrix: Any, transpose: bool, context: ReadContext) -> Iterator[ExpressionMatrix]:
    """Open `matrix`: a path, an array, a DataFrame, a sparse matrix or an AnnData.

    The genes are the rows, except in an AnnData, and `transpose` swaps the axes. `context` limits the reader's threads
    and memory, and receives what it filtered and inferred.
    """
    source = get_source_name(matrix)
    if not isinstance(matrix, str | os.PathLike):
        yield _split_into_batches(source, _convert_object(source, matrix, transpose, context), context)
        return
    files = find_matrix_files(matrix)
    path = files.matrix
    with open_raw(path) as raw_stream:
        chunks = input_streams.read_chunks(raw_stream, path, context.thread_count)
        head, chunks = input_streams.peek_chunks(chunks, _SIGNATURE_BYTES)
        if head.removeprefix(codecs.BOM_UTF8)[:_SIGNATURE_BYTES].lower().startswith(_MATRIX_MARKET_SIGNATURE):
            yield _split_into_batches(str(path), read_matrix_market(files, transpose, context), context)
        elif head.startswith(_HDF5_SIGNATURE):
            context.summary.inferred["format"] = "AnnData's X"
            named_matrix = _convert_object(str(path), read_h5ad(path, context), transpose, context)
            yield _split_into_batches(str(path), named_matrix, context)
        elif head.startswith(_WORKBOOK_SIGNATURES):
            raise InputError(f"{path} is a workbook or a ZIP archive; save the sheet as CSV or tab-separated text")
        elif transpose:
            yield _split_into_batches(str(path), _read_transposed_table(chunks, path, context), context)
        else:
            yield ExpressionMatrix(str(path), *read_table(chunks, path, False, context))


def _read_transposed_table(chunks: Iterator[bytes], path: Path, context: ReadContext) -> NamedMatrix:
    """Return the table in `chunks`, whose columns are genes, transposed. All its values are buffered."""
    genes, batches = read_table(chunks, path, True, context)
    conditions = []
    value_batches = [np.empty((0, len(genes)), np.float32)]
    for names, values in batches:
        # The concatenation copies each batch.
        context.budget.increase("input", 2 * values.nbytes + NAME_BYTES * len(names))
        conditions += names
        value_batches.append(values)
    matrix = np.concatenate(value_batches)
    del value_batches
    if reasons := find_reserved_conditions(conditions, str(path)):
        context.add_filtered_names("rows", ((conditions[index], reason) for index, reason in reasons.items()))
        conditions = [name for index, name in enumerate(conditions) if index not in reasons]
        matrix = np.delete(matrix, list(reasons), axis=0)
    return NamedMatrix(matrix.T, genes, conditions)


def _convert_object(source: str, matrix: Any, transpose: bool, context: ReadContext) -> NamedMatrix:
    """Return `matrix`, an object in memory, as genes by conditions."""
    feature_types = None
    is_frame = hasattr(matrix, "iloc") and matrix.ndim == 2
    if hasattr(matrix, "var_names"):
        if matrix.isbacked:
            raise InputError(f"{source} is a backed AnnData; pass its path, or call to_memory()")
        if not transpose and "feature_types" in matrix.var:
            feature_types = list(map(str, matrix.var["feature_types"]))
        labels = [matrix.obs_names, matrix.var_names]
        values = matrix.X
        transpose = not transpose
    elif is_frame:
        labels = [matrix.index, matrix.columns]
        values = _convert_frame(matrix, context)
    else:
        # Unlike `np.asarray`, this keeps the masks of a list of masked rows.
        has_masked_rows = isinstance(matrix, list | tuple) and any(map(np.ma.isMaskedArray, matrix))
        values = matrix if hasattr(matrix, "tocsr") else (np.ma.array if has_masked_rows else np.asanyarray)(matrix)
        labels = [range(size) for size in values.shape]
    if values is None or values.ndim != 2:
        raise InputError(f"{source} must have two dimensions, genes x conditions")
    needs_conversion = hasattr(values, "tocsr") and values.format != ("csc" if transpose else "csr")
    copy_bytes = _BYTES_PER_CSR_ENTRY * values.nnz if needs_conversion else 0
    context.budget.increase("input", NAME_BYTES * sum(values.shape) + copy_bytes)
    row_names, column_names = (list(map(str, axis_labels)) for axis_labels in labels)
    genes, conditions = (column_names, row_names) if transpose else (row_names, column_names)
    if is_frame:
        _reject_reserved_labels(genes, conditions)
    return NamedMatrix(values.T if transpose else values, genes, conditions, feature_types)


def _convert_frame(frame: Any, context: ReadContext) -> Any:
    """Return the values of `frame` as an array, or as a sparse matrix if its columns are sparse."""
    if text_columns := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
        raise InputError(
            f"the column {text_columns[0]!r} is not numeric; drop it, or make it the index if it names genes"
        )
    if hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        return frame.sparse.to_coo()
    context.budget.increase("input", 4 * frame.size)
    with np.errstate(over="ignore"):
        return frame.to_numpy(np.float32, na_value=np.nan)


def _reject_reserved_labels(genes: list[str], conditions: list[str]) -> None:
    """Reject the labels that would be filtered from a file. Filtering them would shift the result's indices."""
    for kind, names, reasons in (
        ("conditions", conditions, find_reserved_conditions(conditions, "the DataFrame")),
        ("genes", genes, find_reserved_genes(genes)),
    ):
        if reasons:
            raise InputError(
                f"the DataFrame has annotations or summaries among its {kind}: "
                f"{format_names([names[index] for index in reasons])}; drop them, or rename them if they are data"
            )


def _select_gene_features(feature_types: list[str] | None, context: ReadContext) -> None:
    """Set `context.gene_mask` if genes are mixed with other features, such as antibodies or peaks."""
    type_counts = Counter(feature_types or ())
    other_types = [name for name in type_counts if name.lower() != _GENE_FEATURE_TYPE]
    if feature_types and 0 < len(other_types) < len(type_counts):
        context.gene_mask = np.array([name.lower() == _GENE_FEATURE_TYPE for name in feature_types])
        for name in other_types:
            context.summary.add_filtered("features", name or "no type", type_counts[name])


def _split_into_batches(source: str, matrix: NamedMatrix, context: ReadContext) -> ExpressionMatrix:
    """Return the genes of `matrix` in batches of float32 rows."""
    if matrix.values.dtype.kind not in "biuf":
        raise InputError(f"{source} must contain real numbers, got {matrix.values.dtype}")
    _select_gene_features(matrix.feature_types, context)
    genes = matrix.genes
    is_sparse = hasattr(matrix.values, "tocsr")
    values = matrix.values.tocsr() if is_sparse else matrix.values
    batch_size = min(max(_VALUES_PER_BATCH * len(genes) // max(values.size, 1), 1), _MAX_BATCH_ROWS)

    def generate_batches() -> Iterator[RowBatch]:
        for start in range(0, len(genes), batch_size):
            rows = slice(start, start + batch_size)
            names = genes[rows]
            batch = values[rows]
            if context.gene_mask is not None:
                names = list(itertools.compress(names, context.gene_mask[rows]))
                batch = batch[np.flatnonzero(context.gene_mask[rows])]
            with np.errstate(over="ignore"):
                if is_sparse:
                    batch = batch.astype(np.float32)
                    batch.sum_duplicates()
                else:
                    batch = np.asarray(np.ma.filled(batch.astype(np.float32, order="C"), np.nan))
            if names:
                yield RowBatch(names, batch)

    return ExpressionMatrix(source, matrix.conditions, generate_batches())
