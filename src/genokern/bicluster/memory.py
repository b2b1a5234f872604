"""The host memory that the search for blocks needs in addition to the discretized matrix."""

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.bit_counts import count_symbols_by_gene
from genokern.bicluster.failed_seed_cache import FAILURE_TABLE_BYTES
from genokern.bicluster.members import BlockMembers
from genokern.bicluster.tasks import CPU_TASK_ROW_COUNT
from genokern.bits.row_sums import TILE_WIDTH
from genokern.bits.words import WORD_BITS
from genokern.runtime.memory_budget import MemoryBudget

# For each gene and condition of a block: its index, name, sign and agreement.
_BYTES_PER_MEMBER = 40
# Weights, flags, candidates and the temporary arrays of one seed.
_BYTES_PER_GENE = 128


def estimate_graph_bytes(gene_count: int, planes: NDArray[np.uint64]) -> int:
    """Return the memory of a `GeneGraph` of `gene_count` genes of `planes`, padded to tiles of `TILE_WIDTH` genes."""
    padded_gene_count = -(-(gene_count + 1) // TILE_WIDTH) * TILE_WIDTH
    return padded_gene_count * (planes[0].nbytes + planes[0].nbytes // 1000 + 8)


def reserve_block_memory(budget: MemoryBudget, block: BlockMembers) -> None:
    """Reserve in `budget` the memory of `block` as part of a result."""
    budget.increase("blocks", _BYTES_PER_MEMBER * (block.gene_count + len(block.conditions)))


def reserve_search_memory(budget: MemoryBudget, planes: NDArray[np.uint64], thread_count: int) -> None:
    """Reserve in `budget` the memory for the edge weights of `planes` on `thread_count` threads, and for one seed."""
    gene_count, plane_count, word_count = planes.shape
    # Counts of each symbol: for each condition while a seed is expanded, and for each gene in the null model.
    count_bytes = (4 * plane_count + 32) * word_count * WORD_BITS + 8 * plane_count * gene_count
    graph_bytes = estimate_graph_bytes(gene_count, planes)
    budget.reserve("search", graph_bytes + count_bytes + _BYTES_PER_GENE * gene_count + FAILURE_TABLE_BYTES)
    # Each thread lists the set bits of one task's rows as 16-bit offsets, in a buffer with a margin.
    task_starts = np.arange(0, gene_count, CPU_TASK_ROW_COUNT)
    max_task_bit_count = int(np.add.reduceat(count_symbols_by_gene(planes).sum(axis=1), task_starts).max())
    bytes_per_row = planes[0].nbytes // 3 + 4 * TILE_WIDTH
    task_bytes = 3 * max_task_bit_count + min(CPU_TASK_ROW_COUNT, gene_count) * bytes_per_row
    budget.reserve("tasks", thread_count * task_bytes)
