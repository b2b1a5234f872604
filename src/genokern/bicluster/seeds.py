"""Lazy enumeration of seeds, by descending weight and then in index order. A seed is an edge of the gene graph.

Each gene has an upper bound on the weight of the remaining seeds in which it is the first gene. When the search reaches
that weight, the gene's edge weights are recomputed, which gives those seeds and a smaller bound.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.bit_counts import GeneTiles, count_common_bits
from genokern.bicluster.graph import GeneGraph
from genokern.jit.cpu import kernel
from genokern.jit.memory import get_pointer

# The bits of a gene's flags.
IN_BLOCK = 1
"""A seed is skipped if both its genes are in earlier blocks."""
NOT_IN_QUERY = 2
"""A seed is skipped if both its genes are outside the query."""
EXCLUDED = 4
"""A seed is skipped if either of its genes is excluded."""


class SeedGroup(NamedTuple):
    """The seeds of `weight` that pair `first_gene` with each of `partner_genes`."""

    weight: int
    first_gene: int
    partner_genes: NDArray[np.int64]


def create_gene_flags(is_allowed: NDArray[np.bool_], query_genes: list[int] | None) -> NDArray[np.uint8]:
    """Return each gene's initial flags. `query_genes` is None if the search has no query."""
    gene_flags = np.where(is_allowed, 0, EXCLUDED).astype(np.uint8)
    if query_genes is not None:
        gene_flags |= NOT_IN_QUERY
        gene_flags[query_genes] &= EXCLUDED
    return gene_flags


def compute_query_bounds(graph: GeneGraph, gene_flags: NDArray[np.uint8]) -> NDArray[np.int32]:
    """Return each gene's maximum weight to a query gene, which avoids the pass over all pairs."""
    weight_bounds = np.zeros(graph.gene_count, np.int32)
    for query_gene in np.flatnonzero(gene_flags & NOT_IN_QUERY == 0):
        np.maximum(weight_bounds, graph.count_matches(graph.planes[query_gene]), out=weight_bounds)
    return weight_bounds


def generate_seed_groups(
    graph: GeneGraph, gene_flags: NDArray[np.uint8], weight_bounds: NDArray[np.int32]
) -> Iterator[SeedGroup]:
    """Yield the remaining seeds of `graph` in order, and lower `weight_bounds` past them.

    Between groups, the caller may set `IN_BLOCK` in `gene_flags`, or stop and resume with the same `weight_bounds`.
    """
    partner_buffer = np.empty(graph.gene_count, np.int64)
    while (weight := int(weight_bounds.max())) >= graph.min_weight:
        gene = 0
        while gene < graph.gene_count:
            gene, partner_count = _find_next_seed_group(
                graph.symbol_bits,
                graph.tiles,
                gene_flags,
                weight,
                gene,
                weight_bounds,
                graph.count_buffer,
                partner_buffer,
            )
            if partner_count:
                yield SeedGroup(weight, gene, partner_buffer[:partner_count].copy())
            gene += 1


@kernel
def _find_next_seed_group(
    symbol_bits: NDArray[np.uint64],
    tiles: GeneTiles,
    gene_flags: NDArray[np.uint8],
    weight: int,
    start_gene: int,
    weight_bounds: NDArray[np.int32],
    count_buffer: NDArray[np.int32],
    partner_genes: NDArray[np.int64],
) -> tuple[int, int]:
    """Return the next gene from `start_gene` on that is first in seeds of `weight`, and the number of those seeds.

    Their second genes are written to `partner_genes`, and each visited gene's entry of `weight_bounds` is lowered.
    Without such a gene, return the gene count and 0. `symbol_bits` is `[gene, 1, word]`, `count_buffer` is padded to
    complete tiles, and the other arrays are `[gene]`.
    """
    for gene in range(start_gene, len(weight_bounds)):
        if weight_bounds[gene] != weight:
            continue
        count_common_bits(tiles, symbol_bits[gene, 0], gene, count_buffer)
        later_weights = get_pointer(count_buffer, gene + 1)
        later_flags = get_pointer(gene_flags, gene + 1)
        later_gene_count = len(weight_bounds) - gene - 1
        skipped_flags = np.uint8(gene_flags[gene] | EXCLUDED)
        seed_weight = np.int32(weight)
        next_bound = np.int32(0)
        has_seed = False
        for index in range(later_gene_count):
            edge_weight = np.int32(0) if later_flags[index] & skipped_flags else later_weights[index]
            next_bound = max(next_bound, edge_weight if edge_weight < seed_weight else np.int32(0))
            has_seed |= edge_weight == seed_weight
        weight_bounds[gene] = next_bound
        if has_seed:
            partner_count = 0
            for index in range(later_gene_count):
                if later_weights[index] == seed_weight and not later_flags[index] & skipped_flags:
                    partner_genes[partner_count] = gene + 1 + index
                    partner_count += 1
            return gene, partner_count
    return len(weight_bounds), 0
