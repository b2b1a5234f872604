"""One block of a result, with its consistency and its p-value."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.equality import have_equal_fields
from genokern.bicluster.heat_map import BlockPlotData, HeatMap, compute_heat_map
from genokern.bicluster.members import BlockMembers
from genokern.bicluster.significance import NullModel
from genokern.bicluster.symbols import Symbols
from genokern.formats.matrices.biclusters import NamedBlock
from genokern.formats.tables.tsv_writer import ExponentialColumn, format_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DECIMALS = 4
"""The precision of fractions and p-values in the output."""
_CELL_BATCH_SIZE = 2**20


@dataclass(frozen=True, eq=False)
class Block:
    """A bicluster: genes that are co-expressed under a subset of the conditions.

    Attributes:
        rows: The indices of the genes in `Blocks.symbols`, in the order in which they were added.
        columns: The indices of the conditions.
        genes: The names of `rows`.
        conditions: The names of `columns`.
        signs: For each gene 1, or -1 if it is negatively correlated with the others.
        pattern: For each condition, the most frequent symbol of the positive genes.
        gene_agreement: For each gene, the fraction of conditions in which its symbol is `pattern` times its sign.
        condition_agreement: For each condition, the fraction of genes whose symbol is `pattern` times their sign.
        log_p_value: The natural logarithm of `p_value`.
    """

    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    genes: list[str]
    conditions: list[str]
    signs: NDArray[np.int8]
    pattern: NDArray[np.int8]
    gene_agreement: NDArray[np.float64]
    condition_agreement: NDArray[np.float64]
    log_p_value: float
    _plot_source: Symbols | HeatMap = field(compare=False)

    @classmethod
    def from_members(cls, members: BlockMembers, symbols: Symbols, null_model: NullModel) -> Self:
        """Return the block of `members`, with its statistics in `symbols` under `null_model`."""
        rows = members.genes
        columns = members.conditions
        positive_count = len(members.positive_genes)
        signs = np.repeat(np.array([1, -1], np.int8), [positive_count, len(members.negative_genes)])
        pattern = np.empty(len(columns), np.int8)
        gene_match_counts = np.zeros(len(rows), np.int64)
        condition_match_counts = np.empty(len(columns), np.int64)
        batch_size = _CELL_BATCH_SIZE // (len(rows) + 8 * symbols.planes.shape[1]) + 1
        for start in range(0, len(columns), batch_size):
            batch = slice(start, start + batch_size)
            signed_symbols = symbols.to_array(rows, columns[batch]) * signs[:, None]
            pattern[batch] = _find_most_frequent_symbols(signed_symbols[:positive_count])
            is_match = (signed_symbols == pattern[batch]) & (pattern[batch] != 0)
            gene_match_counts += is_match.sum(axis=1)
            condition_match_counts[batch] = is_match.sum(axis=0)
        return cls(
            rows=rows,
            columns=columns,
            genes=[symbols.genes[row] for row in rows.tolist()],
            conditions=[symbols.conditions[column] for column in columns.tolist()],
            signs=signs,
            pattern=pattern,
            gene_agreement=gene_match_counts / len(columns),
            condition_agreement=condition_match_counts / len(rows),
            log_p_value=null_model.compute_log_p_value(gene_match_counts, len(columns)),
            _plot_source=symbols,
        )

    def __eq__(self, other: object) -> bool:
        return have_equal_fields(self, other)

    def __hash__(self) -> int:
        return hash((self.rows.tobytes(), self.columns.tobytes()))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plot_source": self._get_heat_map()}

    def __repr__(self) -> str:
        shape = f"{len(self.rows):,} genes x {len(self.columns):,} conditions"
        return f"<Block: {shape}, consistency {self.consistency:.2f}, p {format_p_value(self.log_p_value)}>"

    @property
    def names(self) -> NamedBlock:
        """The names of the positive genes, the negative genes and the conditions."""
        positive_count = int((self.signs > 0).sum())
        return NamedBlock(self.genes[:positive_count], self.genes[positive_count:], self.conditions)

    @property
    def consistency(self) -> float:
        """The fraction of all cells that match the pattern."""
        return float(self.gene_agreement.mean())

    @property
    def p_value(self) -> float:
        """An upper bound on the probability that shuffled data contains a block as good. It is 0 below 1e-308."""
        return math.exp(self.log_p_value)

    def get_plot_data(self, title: str) -> BlockPlotData:
        """Return the data of this block's plot, under `title`."""
        return BlockPlotData(
            title, self._get_heat_map(), self.genes, self.signs, len(self.columns), self.consistency, self.p_value
        )

    def plot(self) -> "Figure":
        """Return a figure with a heat map and the genes' expression profiles."""
        from genokern.bicluster.plots import plot_blocks

        return plot_blocks([self.get_plot_data("Block")])

    def _get_heat_map(self) -> HeatMap:
        if isinstance(self._plot_source, HeatMap):
            return self._plot_source
        return compute_heat_map(self._plot_source, self.rows, self.columns, self.pattern)


def format_p_value(log_p_value: float) -> str:
    """Return the p-value of `log_p_value` in QUBIC's scientific notation, even below the range of a float."""
    line = format_rows([ExponentialColumn(np.array([log_p_value]), DECIMALS)], 1)
    return bytes(line).decode().strip().upper()


def _find_most_frequent_symbols(symbols: NDArray[np.int8]) -> NDArray[np.int8]:
    """Return the most frequent non-zero symbol of each column of `symbols`, or 0 if it has none."""
    ranks = range(1, int(abs(symbols).max()) + 1)
    alphabet = np.array([0, *(sign * rank for rank in ranks for sign in (1, -1))], np.int8)
    symbol_counts = [(symbols == symbol).sum(axis=0) * bool(symbol) for symbol in alphabet]
    return alphabet[np.argmax(symbol_counts, axis=0)]
