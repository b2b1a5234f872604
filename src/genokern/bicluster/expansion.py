"""Expanding a seed to a block: a greedy core, then every gene that matches its pattern or the negated pattern."""

import math

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.core import CoreParameters, CoreWorkspace, build_core
from genokern.bicluster.failed_seed_cache import FailedSeedCache
from genokern.bicluster.graph import GeneGraph
from genokern.bicluster.members import BlockMembers
from genokern.bicluster.options import BiclusterOptions


class BiclusterExpander:
    """Expands seeds and blocks with the genes of `graph` for which `is_allowed` is true."""

    def __init__(self, graph: GeneGraph, options: BiclusterOptions, is_allowed: NDArray[np.bool_]) -> None:
        self.failed_seeds = FailedSeedCache(graph.symbol_bits)
        self._graph = graph
        self._consistency = options.consistency
        self._is_allowed = is_allowed
        self._parameters = CoreParameters.from_options(options, graph.min_weight)
        self._workspace = CoreWorkspace.allocate(graph.gene_count)

    @property
    def log_poisson_scores(self) -> NDArray[np.float64]:
        """The only state through which one seed can change the block of a later seed."""
        return self._workspace.log_poisson_scores

    def expand_seed(self, first_gene: int, second_gene: int) -> BlockMembers | None:
        """Return the block of the seed of `first_gene` and `second_gene`, or None if it has no condition."""
        graph = self._graph
        seed_bits = graph.planes[first_gene] & graph.planes[second_gene]
        match_counts = graph.count_matches(seed_bits)
        self._workspace.core_genes[:2] = (first_gene, second_gene)
        core_size, log_poisson_score = build_core(
            graph.symbol_bits, seed_bits.flatten(), match_counts, self._is_allowed, self._parameters, self._workspace
        )
        core_genes = self._workspace.core_genes[:core_size]
        conditions = self._find_consistent_conditions(core_genes)
        core = BlockMembers(core_genes, core_genes[:0], conditions, log_poisson_score)
        block = self.add_matching_genes(core, has_fixed_conditions=False)
        # Truncation by the Poisson score depends on earlier seeds, so such a failure does not predict another.
        if block is None and not self._parameters.uses_poisson_score:
            seed_condition_bits = np.bitwise_or.reduce(seed_bits)
            has_only_seed_conditions = not (self._pack_conditions(conditions) & ~seed_condition_bits).any()
            self.failed_seeds.add_seed(first_gene, second_gene, ignores_first_gene=has_only_seed_conditions)
        return block

    def add_matching_genes(self, block: BlockMembers, has_fixed_conditions: bool) -> BlockMembers | None:
        """Return `block` with the genes that match its first gene, or that gene's negation, in enough conditions.

        Unless `has_fixed_conditions`, the conditions are recomputed from all positive genes. If there are none, return
        None.
        """
        graph = self._graph
        is_available = self._is_allowed.copy()
        is_available[block.genes] = False
        first_gene_bits = graph.planes[block.positive_genes[0]]
        condition_bits = self._pack_conditions(block.conditions)
        pattern_bits = first_gene_bits & condition_bits
        min_match_count = math.floor(self._consistency * len(block.conditions))

        new_positive_genes = np.flatnonzero((graph.count_matches(pattern_bits) >= min_match_count) & is_available)
        positive_genes = np.concatenate([block.positive_genes, new_positive_genes])
        is_available[new_positive_genes] = False
        conditions = block.conditions if has_fixed_conditions else self._find_consistent_conditions(positive_genes)
        if not len(conditions):
            return None

        min_negated_matches = np.int32(min_match_count)
        plane_count, word_count = first_gene_bits.shape
        zero_bits = condition_bits & ~np.bitwise_or.reduce(first_gene_bits)
        if zero_bits.any():
            # Where the first gene has the symbol 0, QUBIC counts another 0 as its negation.
            nonzero_counts = graph.count_matches(np.tile(zero_bits, plane_count))
            min_negated_matches += nonzero_counts - np.bitwise_count(zero_bits).sum(dtype=np.int32)
        # The planes of a symbol and of its negation are adjacent.
        negated_matches = graph.count_matches(pattern_bits.reshape(-1, 2, word_count)[:, ::-1])
        new_negative_genes = np.flatnonzero((negated_matches >= min_negated_matches) & is_available)
        negative_genes = np.concatenate([block.negative_genes, new_negative_genes])
        return BlockMembers(positive_genes, negative_genes, conditions, block.log_poisson_score)

    def _pack_conditions(self, conditions: NDArray[np.int64]) -> NDArray[np.uint64]:
        """Return a bit plane whose bits at `conditions` are set."""
        return np.packbits(self._graph.create_condition_mask(conditions), bitorder="little").view(np.uint64)

    def _find_consistent_conditions(self, genes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the conditions in which the required fraction of `genes` has the same non-zero symbol."""
        min_gene_count = math.ceil(self._consistency * len(genes))
        return np.flatnonzero(self._graph.count_symbols_by_condition(genes).max(axis=0) >= min_gene_count)
