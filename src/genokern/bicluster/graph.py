"""The gene graph, whose edges are never stored. An edge's weight is the number of symbols common to its two genes."""

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.bit_counts import count_common_bits, count_genes_by_bit, create_gene_tiles
from genokern.bits.row_sums import TILE_WIDTH
from genokern.bits.words import WORD_BITS


class GeneGraph:
    """The graph of `planes`, with the edges of at least `min_weight`. `thread_count` threads build its tiles.

    `planes` is `[gene, symbol, word]`, and ends with a padding gene that has no symbol.
    """

    def __init__(self, planes: NDArray[np.uint64], min_weight: int, thread_count: int) -> None:
        self.planes = planes
        self.min_weight = min_weight
        self.gene_count = len(planes) - 1
        self.symbol_bits = planes.reshape(len(planes), 1, -1)
        """`[gene, 1, word]`: each gene's planes concatenated, so that a weight is a number of common bits."""
        self.tiles = create_gene_tiles(self.symbol_bits, thread_count)
        self.count_buffer = np.empty(len(self.tiles.rows) * TILE_WIDTH, np.int32)

    def count_matches(self, pattern_bits: NDArray[np.uint64]) -> NDArray[np.int32]:
        """Return how many of `pattern_bits` each gene has, as a view of `count_buffer`, valid until its next use."""
        count_common_bits(self.tiles, pattern_bits.ravel(), 0, self.count_buffer)
        return self.count_buffer[: self.gene_count]

    def count_symbols_by_condition(self, genes: NDArray[np.int64]) -> NDArray[np.int32]:
        """Return how many of `genes` have each symbol in each condition, as `[symbol, padded condition]`."""
        counts = np.empty(self.planes[0].size * WORD_BITS, np.int32)
        count_genes_by_bit(self.symbol_bits, genes, counts)
        return counts.reshape(self.planes.shape[1], -1)

    def create_condition_mask(self, conditions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return a mask with one entry for each bit of a plane, which is true at `conditions`."""
        mask = np.zeros(WORD_BITS * self.planes.shape[2], np.bool_)
        mask[conditions] = True
        return mask
