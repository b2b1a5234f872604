"""A block as indices into the matrix, before it is measured and named."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class BlockMembers(NamedTuple):
    """The gene indices and condition indices of a block. The first positive gene defines its pattern."""

    positive_genes: NDArray[np.int64]
    negative_genes: NDArray[np.int64]
    conditions: NDArray[np.int64]
    log_poisson_score: float = 0.0
    """The logarithm of the score that QUBIC calls a p-value."""

    @property
    def genes(self) -> NDArray[np.int64]:
        """The positive genes, followed by the negative genes."""
        return np.concatenate([self.positive_genes, self.negative_genes])

    @property
    def gene_count(self) -> int:
        """The number of genes of either sign."""
        return len(self.positive_genes) + len(self.negative_genes)
