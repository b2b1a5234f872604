"""The core of a block: QUBIC's greedy extension of a seed, by the gene that retains the most common symbols."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.options import BiclusterOptions
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.memory import Pointer, get_pointer

# These are QUBIC's constants. Only genes that match a seed as well as the gene of `_CANDIDATE_RANK` can join its core.
_CANDIDATE_RANK = 100
_WIDTH_BOUND_FRACTION = 0.05
_LOG_POISSON_SCALE = math.log(300)


class CoreParameters(NamedTuple):
    """The options of `build_core`. The flags are 0 or 1."""

    min_width: int
    min_match_count: int
    """A candidate that matches fewer of the core's symbols is removed."""
    maximizes_area: int
    bounds_width: int
    uses_poisson_score: int

    @classmethod
    def from_options(cls, options: BiclusterOptions, min_width: int) -> "CoreParameters":
        """Return the parameters for `options`, and for cores of at least `min_width` conditions."""
        min_match_count = max(2, math.floor(min_width * options.consistency))
        return cls(min_width, min_match_count, int(options.area), int(options.bound_width), int(options.poisson))


class CoreWorkspace(NamedTuple):
    """The buffers of `build_core`, each with two more entries than the matrix has genes."""

    core_genes: NDArray[np.int64]
    scores: NDArray[np.int64]
    """For each prefix of `core_genes`, its area or its shorter side."""
    log_poisson_scores: NDArray[np.float64]
    """QUBIC retains these between seeds, and reads them at an offset of two from where it writes them."""
    candidate_genes: NDArray[np.int64]
    match_counts: NDArray[np.int64]
    """For each of `candidate_genes`, how many of the core's common symbols it has."""

    @classmethod
    def allocate(cls, gene_count: int) -> "CoreWorkspace":
        """Return a workspace for a matrix of `gene_count` genes."""
        capacity = gene_count + 2
        core_genes, scores, candidate_genes, match_counts = np.empty((4, capacity), np.int64)
        return cls(core_genes, scores, np.full(capacity, np.inf), candidate_genes, match_counts)


@inline
def _count_common_bits(first_bits: Pointer, second_bits: Pointer, word_count: int) -> int:
    bit_count = 0
    for word in range(word_count):
        bit_count += popcount(first_bits[word] & second_bits[word])
    return bit_count


@inline
def _select_by_rank(values: NDArray[np.int32], rank: int, max_value: int) -> int:
    """Return the `rank`-th largest of `values`, which are from 0 to `max_value`. `rank` is 1-based."""
    low = 0
    high = max_value
    while low < high:
        middle = (low + high + 1) >> 1
        value_count = np.int32(0)
        for index in range(len(values)):
            value_count = np.int32(value_count + (values[index] >= np.int32(middle)))
        if value_count >= rank:
            low = middle
        else:
            high = middle - 1
    return low


@kernel
def build_core(
    symbol_bits: NDArray[np.uint64],
    common_bits: NDArray[np.uint64],
    seed_match_counts: NDArray[np.int32],
    is_allowed: NDArray[np.bool_],
    parameters: CoreParameters,
    workspace: CoreWorkspace,
) -> tuple[int, float]:
    """Extend the seed in `workspace.core_genes[:2]`. Return the core's gene count and its minimum log Poisson score.

    `symbol_bits` is `[gene, 1, word]`. `common_bits` is `[word]`: the seed's common symbols, which this kernel
    overwrites. `seed_match_counts` has the number of those that each gene has, and `is_allowed` is also `[gene]`.
    """
    core_genes, scores, log_poisson_scores, candidate_genes, match_counts = workspace
    gene_count = len(is_allowed)
    word_count = len(common_bits)
    seed_width = seed_match_counts[core_genes[0]]
    has_candidate_limit = gene_count > _CANDIDATE_RANK
    min_width = parameters.min_width
    bound_rank = math.floor(_WIDTH_BOUND_FRACTION * gene_count)
    if parameters.bounds_width and bound_rank:
        if has_candidate_limit:
            min_width = max(min_width, _select_by_rank(seed_match_counts, bound_rank, seed_width))
        else:
            # QUBIC does not sort the counts of a small matrix.
            min_width = max(min_width, seed_match_counts[gene_count - bound_rank])
    min_seed_matches = _select_by_rank(seed_match_counts, _CANDIDATE_RANK, seed_width) if has_candidate_limit else 0
    candidate_count = 0
    for gene in range(gene_count):
        is_match = seed_match_counts[gene] >= min_seed_matches
        if is_match and is_allowed[gene] and gene != core_genes[0] and gene != core_genes[1]:
            candidate_genes[candidate_count] = gene
            candidate_count += 1

    core_size = 2
    scores[0] = 1
    scores[1] = 2
    max_score = 2
    min_log_score = 0.0
    while True:
        core_bits = get_pointer(common_bits, 0)
        width = _count_common_bits(core_bits, core_bits, word_count)
        max_matches = 0
        total_matches = 0
        for index in range(candidate_count):
            candidate_bits = get_pointer(symbol_bits, candidate_genes[index] * word_count)
            match_counts[index] = _count_common_bits(candidate_bits, core_bits, word_count)
            max_matches = max(max_matches, match_counts[index])
            total_matches += match_counts[index]
        if max_matches < min_width:
            break
        removed_matches = 0
        for index in range(candidate_count):
            removed_matches += match_counts[index] * (match_counts[index] < parameters.min_match_count)
        retained_count = 0
        has_added_gene = False
        for index in range(candidate_count):
            # Genes that match in every condition leave the common symbols unchanged, so one iteration adds them all.
            if match_counts[index] == max_matches and (max_matches == width or not has_added_gene):
                mean = np.float64(np.float32(total_matches) / np.float32(gene_count))
                log_score = _LOG_POISSON_SCALE - mean + max_matches * math.log(mean) - math.lgamma(max_matches + 1.0)
                log_poisson_scores[core_size - 2] = log_score
                min_log_score = min(min_log_score, log_score)
                core_genes[core_size] = candidate_genes[index]
                core_size += 1
                score = core_size * max_matches if parameters.maximizes_area else min(core_size, max_matches)
                scores[core_size - 1] = score
                max_score = max(max_score, score)
                total_matches -= max_matches + removed_matches
                removed_matches = 0
                has_added_gene = True
            elif match_counts[index] >= parameters.min_match_count:
                candidate_genes[retained_count] = candidate_genes[index]
                retained_count += 1
        candidate_count = retained_count
        for word in range(word_count):
            common_bits[word] &= symbol_bits[core_genes[core_size - 1], 0, word]

    # Truncate the core at the end of the first run of optimal scores.
    scores[core_size] = -1
    for index in range(core_size):
        is_poisson_optimum = parameters.uses_poisson_score and index >= 2 and log_poisson_scores[index] == min_log_score
        if scores[index] != scores[index + 1] and (is_poisson_optimum or scores[index] == max_score):
            return index + 1, min_log_score
    return core_size, min_log_score
