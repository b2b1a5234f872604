"""Ranking the blocks that the search found, and discarding those that overlap a better block."""

import math

import numpy as np

from genokern.bicluster.graph import GeneGraph
from genokern.bicluster.members import BlockMembers
from genokern.bicluster.options import BiclusterOptions


def select_blocks(
    blocks: list[BlockMembers], options: BiclusterOptions, graph: GeneGraph
) -> tuple[list[BlockMembers], list[BlockMembers]]:
    """Return the best of `blocks` that have several conditions, and the best of all `blocks`.

    The second list is QUBIC's result. Its rules can shrink a block to one condition, which shows no co-expression.
    """

    def compute_score(block: BlockMembers) -> int:
        if options.poisson:
            return math.trunc(-100 * block.log_poisson_score)
        return block.gene_count * len(block.conditions)

    ranked_blocks = sorted(blocks, key=compute_score, reverse=True)
    qubic_blocks = _filter_overlaps(ranked_blocks, options, graph)
    if all(len(block.conditions) > 1 for block in qubic_blocks):
        return qubic_blocks, qubic_blocks
    multi_condition_blocks = [block for block in ranked_blocks if len(block.conditions) > 1]
    return _filter_overlaps(multi_condition_blocks, options, graph), qubic_blocks


def _filter_overlaps(
    ranked_blocks: list[BlockMembers], options: BiclusterOptions, graph: GeneGraph
) -> list[BlockMembers]:
    """Return the first `options.max_blocks` of `ranked_blocks` within `options.overlap` of each one selected before."""
    selected_blocks: list[BlockMembers] = []
    for block in ranked_blocks:
        if options.overlap == 1 or not _exceeds_overlap(block, selected_blocks, options.overlap, graph):
            selected_blocks.append(block)
    return selected_blocks[: options.max_blocks]


def _exceeds_overlap(
    block: BlockMembers, other_blocks: list[BlockMembers], max_fraction: float, graph: GeneGraph
) -> bool:
    """Return whether more than `max_fraction` of the cells of `block` lie in one of `other_blocks`."""
    gene_mask = np.zeros(graph.gene_count, np.bool_)
    gene_mask[block.genes] = True
    condition_mask = graph.create_condition_mask(block.conditions)
    max_cell_count = max_fraction * block.gene_count * len(block.conditions)
    return any(
        gene_mask[other.genes].sum() * condition_mask[other.conditions].sum() > max_cell_count for other in other_blocks
    )
