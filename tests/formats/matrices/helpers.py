"""Inputs and helpers for the tests of the matrix readers."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from genokern.formats.matrices.expression import open_expression
from genokern.formats.matrices.matrix_types import ReadContext
from genokern.runtime.limits import get_memory_limit
from genokern.runtime.memory_budget import MemoryBudget


def create_frame(gene_count=6, condition_count=4, has_integers=False):
    """Return random values with genes g0, g1, ... and conditions s1, s2, ..."""
    random = np.random.default_rng(gene_count)
    shape = (gene_count, condition_count)
    values = random.integers(0, 900, shape) if has_integers else random.normal(8, 2, shape).round(2)
    genes = pd.Index([f"g{index}" for index in range(gene_count)], name="gene")
    return pd.DataFrame(values, genes, [f"s{index + 1}" for index in range(condition_count)])


def create_planted_frame(gene_count=60, condition_count=40):
    """Return noise in which the first 12 genes are high under the first 4 conditions."""
    frame = create_frame(gene_count, condition_count)
    frame.iloc[:12, :4] += 30
    return frame


def read_matrix(source, transpose=False):
    """Return `source` as a DataFrame, and the reader's summary."""
    context = ReadContext(thread_count=2, budget=MemoryBudget(get_memory_limit(), "the test"))
    with open_expression(source, transpose, context) as (_, conditions, batches):
        name_batches, value_batches = zip(*batches, strict=True)
    arrays = [batch.toarray() if scipy.sparse.issparse(batch) else batch for batch in value_batches]
    genes = [name for names in name_batches for name in names]
    return pd.DataFrame(np.concatenate(arrays), genes, conditions), context.summary


def parse_table(text, transpose=False):
    """Return the table in `text` as a DataFrame, and the reader's summary."""
    Path("table").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_matrix("table", transpose)


def assert_same_matrix(actual, expected):
    assert actual.index.tolist() == list(map(str, expected.index))
    assert actual.columns.tolist() == list(map(str, expected.columns))
    np.testing.assert_array_equal(actual, expected.to_numpy(np.float32))


def format_tsv(frame, **options):
    return frame.to_csv(sep="\t", **options)


def insert_line(text, line_number, line):
    """Return `text` with `line` as its 1-based `line_number`."""
    lines = text.splitlines()
    lines.insert(line_number - 1, line)
    return "\n".join(lines) + "\n"
