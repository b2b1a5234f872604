"""The values that the plot of a block shows. A pickled block contains these instead of the input matrix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.symbols import Symbols

_MAX_GENE_COUNT = 300
_MAX_CONDITION_COUNT = 200
_MIN_OTHER_CONDITION_COUNT = 10
_VALUE_BATCH_SIZE = 2**18


class HeatMap(NamedTuple):
    """The standard scores of a sample of a block's genes, under its conditions and then under as many others."""

    member_indices: NDArray[np.int64]
    """The genes, as indices into the block's `rows`."""
    conditions: list[str]
    block_condition_count: int
    scores: NDArray[np.float16]
    shows_symbols: bool
    """Whether the scores are those of the symbols, because the input was not retained."""


class BlockPlotData(NamedTuple):
    """The data for one row of a figure. `genes` and `signs` cover all genes of the block."""

    title: str
    heat_map: HeatMap
    genes: list[str]
    signs: NDArray[np.int8]
    condition_count: int
    consistency: float
    p_value: float


def sample_evenly(length: int, max_count: int) -> NDArray[np.int64]:
    """Return up to `max_count` evenly spaced indices below `length`."""
    return np.linspace(0, length - 1, min(length, max_count)).astype(np.int64)


def compute_heat_map(
    symbols: Symbols, rows: NDArray[np.int64], columns: NDArray[np.int64], pattern: NDArray[np.int8]
) -> HeatMap:
    """Return the heat map of the block at `rows` and `columns`, whose conditions are ordered by `pattern`."""
    member_indices = sample_evenly(len(rows), _MAX_GENE_COUNT)
    block_columns = columns[np.argsort(pattern, kind="stable")][sample_evenly(len(columns), _MAX_CONDITION_COUNT)]
    other_columns = np.delete(np.arange(len(symbols.conditions)), columns)
    other_count = max(len(block_columns), _MIN_OTHER_CONDITION_COUNT)
    plotted_columns = np.append(block_columns, other_columns[sample_evenly(len(other_columns), other_count)])

    scores = np.empty((len(member_indices), len(plotted_columns)), np.float16)
    batch_size = _VALUE_BATCH_SIZE // len(symbols.conditions) + 1
    for start in range(0, len(member_indices), batch_size):
        batch = slice(start, start + batch_size)
        values = np.ma.masked_invalid(symbols.get_values(rows[member_indices[batch]]).astype(np.float64))
        deviations = values[:, plotted_columns] - values.mean(axis=1, keepdims=True)
        scores[batch] = (deviations / values.std(axis=1, keepdims=True)).filled(np.nan)
    conditions = [symbols.conditions[column] for column in plotted_columns.tolist()]
    return HeatMap(member_indices, conditions, len(block_columns), scores, not symbols.values)
