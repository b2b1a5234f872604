"""The inputs, tasks and results of the pass that finds each gene's maximum edge weight to a later gene."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import VECTOR_BITS

CPU_TASK_ROW_COUNT = 128
"""The number of genes whose row lists a CPU thread buffers."""
THREAD_BLOCK_SIDE = 128
"""A GPU's thread block computes the weights between two groups of this many genes."""


class GraphInputs(NamedTuple):
    """The data that all tasks read."""

    symbol_bits: NDArray[np.uint64]
    """`[gene, 1, word]`: each gene's planes concatenated. The last gene is padding, and has no bits."""
    min_weight: int
    """A smaller weight may be reported as 0."""
    plane_count: int

    def estimate_core_seconds(self) -> float:
        """Return the approximate time of the pass on one Zen 5 core."""
        gene_count, _, word_count = self.symbol_bits.shape
        return gene_count**2 / 2 * (1e-10 + 4e-12 * word_count) * 512 / VECTOR_BITS


class GeneTileLimits(NamedTuple):
    """The maximum size of a task, in genes."""

    row_count: int
    column_count: int


@dataclass(frozen=True)
class GenePairTile:
    """A task: the pairs of a gene in `rows` and a later gene in `columns`."""

    rows: range
    columns: range

    @property
    def size(self) -> int:
        """The number of pairs, including those below the diagonal."""
        return len(self.rows) * len(self.columns)

    def split(self) -> list["GenePairTile"]:
        """Return the quadrants of this tile that are not empty and not entirely below the diagonal."""
        quadrants = (
            GenePairTile(rows, columns) for rows in _bisect_genes(self.rows) for columns in _bisect_genes(self.columns)
        )
        return [tile for tile in quadrants if tile.size and tile.rows.start < tile.columns.stop]


class MaxWeights(NamedTuple):
    """A task's result: for each gene in `rows`, its maximum weight within the tile."""

    rows: range
    weights: NDArray[np.int32]


def generate_tiles(gene_count: int, limits: GeneTileLimits) -> Iterator[GenePairTile]:
    """Yield tiles that cover the upper triangle of `gene_count` genes. None crosses a multiple of its `limits`."""
    for column_start in range(0, gene_count, limits.column_count):
        column_stop = min(column_start + limits.column_count, gene_count)
        for row_start in range(0, column_stop, limits.row_count):
            rows = range(row_start, min(row_start + limits.row_count, column_stop))
            yield GenePairTile(rows, range(max(column_start, row_start), column_stop))


def _bisect_genes(genes: range) -> tuple[range, range]:
    """Return two halves of `genes`. The boundary is rounded up to a multiple of `THREAD_BLOCK_SIDE`."""
    middle = -(-len(genes) // (2 * THREAD_BLOCK_SIDE)) * THREAD_BLOCK_SIDE
    return genes[:middle], genes[middle:]
