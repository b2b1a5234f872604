"""QUBIC's main loop: expanding each eligible seed to a block, with checkpoints."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster import seeds
from genokern.bicluster.expansion import BiclusterExpander
from genokern.bicluster.graph import GeneGraph
from genokern.bicluster.members import BlockMembers
from genokern.bicluster.memory import reserve_block_memory
from genokern.bicluster.options import BiclusterOptions
from genokern.runtime import checkpoints
from genokern.runtime.checkpoints import ResultCache
from genokern.runtime.memory_budget import MemoryBudget

# Up to this gene count, QUBIC compares a seed with each earlier block. Above it, a seed needs one gene outside them.
_MAX_SMALL_GENE_COUNT = 250
# QUBIC finds this multiple of `max_blocks` before it ranks them.
_CANDIDATE_BLOCK_FACTOR = 2


class _SearchState(NamedTuple):
    """The arrays that the search mutates. With the blocks found so far, they determine the rest of the search."""

    weight_bounds: NDArray[np.int32]
    gene_flags: NDArray[np.uint8]
    log_poisson_scores: NDArray[np.float64]


class _BlockExtent(NamedTuple):
    genes: set[int]
    condition_count: int

    @classmethod
    def from_members(cls, block: BlockMembers) -> "_BlockExtent":
        return cls(set(block.genes.tolist()), len(block.conditions))


class SeedSearch:
    """One search of `graph`. It mutates `gene_flags` and `weight_bounds`, which `seeds` describes."""

    def __init__(
        self,
        graph: GeneGraph,
        options: BiclusterOptions,
        gene_flags: NDArray[np.uint8],
        weight_bounds: NDArray[np.int32],
        budget: MemoryBudget,
    ) -> None:
        is_allowed = gene_flags & seeds.EXCLUDED == 0
        weight_bounds[~is_allowed] = 0
        self._graph = graph
        self._budget = budget
        self._max_block_count = _CANDIDATE_BLOCK_FACTOR * options.max_blocks
        self._expander = BiclusterExpander(graph, options, is_allowed)
        self._state = _SearchState(weight_bounds, gene_flags, self._expander.log_poisson_scores)
        self._blocks: list[BlockMembers] = []

    def find_blocks(self, result_cache: ResultCache) -> list[BlockMembers]:
        """Return the blocks in the order of their seeds. `result_cache` stores each checkpoint interval's result."""
        while len(self._blocks) < self._max_block_count and self._state.weight_bounds.max() >= self._graph.min_weight:
            new_blocks, next_state = result_cache.get_or_compute(self._state, self._search_interval)
            self._blocks += new_blocks
            self._state.weight_bounds[:] = next_state.weight_bounds
            self._state.gene_flags[:] = next_state.gene_flags
            self._state.log_poisson_scores[:] = next_state.log_poisson_scores
        return self._blocks

    def _search_interval(self) -> tuple[list[BlockMembers], _SearchState]:
        """Continue the search for one checkpoint interval, and return the new blocks and the state after them."""
        seed_groups = seeds.generate_seed_groups(self._graph, self._state.gene_flags, self._state.weight_bounds)
        blocks = self._expand_seeds(_limit_to_checkpoint_interval(seed_groups))
        new_blocks = []
        for block in itertools.islice(blocks, self._max_block_count - len(self._blocks)):
            reserve_block_memory(self._budget, block)
            new_blocks.append(block)
        return new_blocks, self._state

    def _expand_seeds(self, seed_groups: Iterator[seeds.SeedGroup]) -> Iterator[BlockMembers]:
        """Yield the block of each eligible seed in `seed_groups` that has one."""
        gene_flags = self._state.gene_flags
        is_small_matrix = self._graph.gene_count <= _MAX_SMALL_GENE_COUNT
        earlier_blocks = list(map(_BlockExtent.from_members, self._blocks)) if is_small_matrix else []
        for weight, first_gene, partner_genes in seed_groups:
            while True:
                partner_genes = self._expander.failed_seeds.skip_failed_seeds(first_gene, partner_genes)
                if not len(partner_genes):
                    break
                second_gene = int(partner_genes[0])
                partner_genes = partner_genes[1:]
                if earlier_blocks and not _is_eligible_seed(first_gene, second_gene, weight, earlier_blocks):
                    continue
                block = self._expander.expand_seed(first_gene, second_gene)
                if block is None:
                    continue
                yield block
                if is_small_matrix:
                    earlier_blocks.append(_BlockExtent.from_members(block))
                else:
                    gene_flags[block.genes] |= seeds.IN_BLOCK
                    partner_genes = partner_genes[gene_flags[partner_genes] & seeds.IN_BLOCK == 0]


def _limit_to_checkpoint_interval(seed_groups: Iterator[seeds.SeedGroup]) -> Iterator[seeds.SeedGroup]:
    """Yield `seed_groups` until the checkpoint interval has elapsed, and at least one."""
    deadline = time.monotonic() + checkpoints.CHECKPOINT_INTERVAL_SECONDS
    for seed_group in seed_groups:
        yield seed_group
        if time.monotonic() >= deadline:
            break


def _is_eligible_seed(first_gene: int, second_gene: int, weight: int, earlier_blocks: list[_BlockExtent]) -> bool:
    """Return whether QUBIC's rule for a small matrix expands the seed of `weight` after `earlier_blocks`."""
    first_block = next((block for block in earlier_blocks if first_gene in block.genes), None)
    second_block = next((block for block in earlier_blocks if second_gene in block.genes), None)
    if first_block is None or second_block is None:
        return True
    if any(first_gene in block.genes and second_gene in block.genes for block in earlier_blocks):
        return False
    max_condition_count = max(first_block.condition_count, second_block.condition_count)
    return first_block.genes.isdisjoint(second_block.genes) and weight >= max_condition_count
