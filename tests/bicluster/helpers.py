"""Inputs and conversions that the tests of the biclustering engine share."""

import numpy as np

from tests.reference.bicluster import ModelBlock


def to_model_blocks(blocks):
    """Return `blocks` in the representation of the reference model."""
    return [
        ModelBlock(block.rows[block.signs > 0].tolist(), block.rows[block.signs < 0].tolist(), block.columns.tolist())
        for block in blocks
    ]


def create_planted_symbols(seed, gene_count, condition_count, ranks=1, density=0.15):
    """Return random symbols, of which the fraction `density` is not 0, with six noisy blocks that may overlap."""
    random = np.random.default_rng(seed)
    alphabet = [sign * rank for rank in range(1, ranks + 1) for sign in (1, -1)]
    shape = (gene_count, condition_count)
    symbols = random.choice(alphabet, shape) * (random.random(shape) < density)
    for _ in range(6):
        row_mask = random.random(gene_count) < 0.15
        column_mask = random.random(condition_count) < 0.3
        block = np.outer(random.choice([1, 1, 1, -1], row_mask.sum()), random.choice(alphabet, column_mask.sum()))
        symbols[np.ix_(row_mask, column_mask)] = block * (random.random(block.shape) < 0.96)
    return symbols.astype(np.int8)
