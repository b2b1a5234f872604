"""The reference model of QUBIC, with seeds of equal weight in index order."""

import math
from typing import NamedTuple

import numpy as np

CANDIDATE_RANK = 100
MAX_SMALL_GENE_COUNT = 250


class ModelBlock(NamedTuple):
    """A block as lists of indices."""

    positive_genes: list[int]
    negative_genes: list[int]
    conditions: list[int]

    @property
    def genes(self):
        return {*self.positive_genes, *self.negative_genes}


def compute_quantile(sorted_values, fraction):
    """Return the quantile `fraction` of `sorted_values`, interpolated in float32."""
    position = (len(sorted_values) - 1) * fraction
    index = math.floor(position)
    next_weight = np.float32(position - index)
    next_value = np.append(sorted_values, np.float32(0))[index + 1]
    return (np.float32(1) - next_weight) * sorted_values[index] + next_weight * next_value


def discretize_matrix(matrix, quantile=0.06, ranks=1):
    """Return the symbols of `matrix`, with `ranks` symbols in each tail."""
    symbols = np.zeros(matrix.shape, np.int8)
    for values, gene_symbols in zip(matrix.astype(np.float32), symbols, strict=True):
        is_finite = np.isfinite(values)
        sorted_values = np.sort(values[is_finite])
        if not len(sorted_values):
            continue
        lower_bound = compute_quantile(sorted_values, quantile)
        median = compute_quantile(sorted_values, 0.5)
        upper_bound = compute_quantile(sorted_values, 1 - quantile)
        if upper_bound - median >= median - lower_bound:
            upper_bound = 2 * median - lower_bound
        else:
            lower_bound = 2 * median - upper_bound
        lower_tail = sorted_values[sorted_values < lower_bound]
        upper_tail = sorted_values[sorted_values > upper_bound]
        for rank in range(1, ranks + 1):
            fraction = float(np.float32(1 / ranks) * np.float32(rank))
            if len(lower_tail):
                is_low = values <= compute_quantile(lower_tail, fraction)
                gene_symbols[is_finite & (gene_symbols == 0) & is_low] = -rank
            if len(upper_tail):
                is_high = values >= compute_quantile(upper_tail, 1 - fraction)
                gene_symbols[is_finite & (gene_symbols == 0) & is_high] = rank
    return symbols


def compute_edge_weights(symbols):
    """Return, for each pair of genes, the number of conditions in which they have the same non-zero symbol."""
    planes = [(symbols == symbol).astype(np.float32) for symbol in np.unique(symbols) if symbol]
    return sum((plane @ plane.T for plane in planes), np.zeros((len(symbols), len(symbols)))).astype(int)


def find_consistent_conditions(rows, consistency):
    """Return the conditions in which the fraction `consistency` of `rows` has the same non-zero symbol."""
    symbol_counts = [(rows == symbol).sum(axis=0) * (symbol != 0) for symbol in np.unique(rows)]
    return np.flatnonzero(np.max(symbol_counts, axis=0) >= math.ceil(consistency * len(rows)))


def find_matching_genes(symbols, first_gene, conditions, consistency, is_available):
    """Return the available genes that match `first_gene` in `conditions`, and those that match its negation."""
    pattern = symbols[first_gene, conditions]
    min_match_count = math.floor(consistency * len(conditions))
    match_counts = ((symbols[:, conditions] == pattern) & (pattern != 0)).sum(axis=1)
    negated_match_counts = (symbols[:, conditions] == -pattern).sum(axis=1)
    is_positive = is_available & (match_counts >= min_match_count)
    is_negative = is_available & ~is_positive & (negated_match_counts >= min_match_count)
    return np.flatnonzero(is_positive).tolist(), np.flatnonzero(is_negative).tolist()


def build_core(symbols, seed, is_allowed, min_width, consistency, area, bound_width, poisson, log_scores):
    """Return the core genes of `seed` and its minimum log Poisson score. `log_scores` persists between seeds."""
    gene_count = len(symbols)
    matches_first_gene = (symbols == symbols[seed[0]]) & (symbols != 0)
    is_core_condition = matches_first_gene[seed[1]].copy()
    match_counts = matches_first_gene[:, is_core_condition].sum(axis=1)
    has_candidate_limit = gene_count > CANDIDATE_RANK
    ranked_counts = np.sort(match_counts) if has_candidate_limit else match_counts
    is_candidate = is_allowed & (match_counts >= (ranked_counts[-CANDIDATE_RANK] if has_candidate_limit else 0))
    is_candidate[list(seed)] = False
    bound_rank = math.floor(0.05 * gene_count)
    width_bound = ranked_counts[-bound_rank] if bound_width and bound_rank else 0

    core_genes = list(seed)
    scores = [1, 2]
    min_log_score = 0.0
    while True:
        match_counts = matches_first_gene[:, is_core_condition].sum(axis=1) * is_candidate
        best_gene = int(match_counts.argmax())
        width = int(match_counts.max())
        if width < max(min_width, width_bound):
            break
        mean = float(np.float32(match_counts.sum()) / np.float32(gene_count))
        log_score = math.log(300) - mean + width * math.log(mean) - math.lgamma(width + 1)
        log_scores[len(core_genes) - 2] = log_score
        min_log_score = min(min_log_score, log_score)
        is_candidate &= match_counts >= max(2, math.floor(min_width * consistency))
        is_candidate[best_gene] = False
        core_genes.append(best_gene)
        is_core_condition &= matches_first_gene[best_gene]
        scores.append(len(core_genes) * width if area else min(len(core_genes), width))
    for index, (score, next_score) in enumerate(zip(scores, [*scores[1:], None], strict=True)):
        is_poisson_optimum = poisson and index >= 2 and log_scores.get(index) == min_log_score
        if score != next_score and (score == max(scores) or is_poisson_optimum):
            return core_genes[: index + 1], min_log_score
    raise AssertionError("the maximum score always ends a run of equal scores")


def is_eligible_seed(seed, weight, earlier_blocks, gene_count):
    """Return whether QUBIC expands `seed` of `weight` after `earlier_blocks`."""
    first_blocks, second_blocks = ([block for block in earlier_blocks if gene in block.genes] for gene in seed)
    if not first_blocks or not second_blocks:
        return True
    if gene_count > MAX_SMALL_GENE_COUNT or any(seed[1] in block.genes for block in first_blocks):
        return False
    max_width = max(len(first_blocks[0].conditions), len(second_blocks[0].conditions))
    return first_blocks[0].genes.isdisjoint(second_blocks[0].genes) and weight >= max_width


def count_common_cells(first_block, second_block):
    common_conditions = set(first_block.conditions) & set(second_block.conditions)
    return len(first_block.genes & second_block.genes) * len(common_conditions)


def find_blocks(
    symbols,
    min_width=None,
    consistency=0.95,
    overlap=1,
    max_blocks=100,
    area=False,
    bound_width=False,
    poisson=False,
    query=None,
    genes=None,
    min_conditions=2,
):
    """Return the reported blocks of `symbols`, with the options of `bicluster.find`. QUBIC has `min_conditions=1`."""
    gene_count, condition_count = symbols.shape
    min_width = min_width or max(2, condition_count // 20)
    weights = compute_edge_weights(symbols)
    is_allowed = np.isin(np.arange(gene_count), range(gene_count) if genes is None else genes)
    seeds = map(tuple, np.argwhere(np.triu(weights, 1) >= min_width).tolist())
    blocks = []
    block_scores = []
    log_scores = {}
    for seed in sorted(seeds, key=lambda seed: -weights[seed]):
        if len(blocks) == 2 * max_blocks:
            break
        is_requested = is_allowed[list(seed)].all() and (query is None or set(query) & set(seed))
        if not is_requested or not is_eligible_seed(seed, weights[seed], blocks, gene_count):
            continue
        core_genes, min_log_score = build_core(
            symbols, seed, is_allowed, min_width, consistency, area, bound_width, poisson, log_scores
        )
        is_available = is_allowed & ~np.isin(np.arange(gene_count), core_genes)
        core_conditions = find_consistent_conditions(symbols[core_genes], consistency)
        added_genes, negative_genes = find_matching_genes(symbols, seed[0], core_conditions, consistency, is_available)
        conditions = find_consistent_conditions(symbols[core_genes + added_genes], consistency).tolist()
        if conditions:
            block = ModelBlock(core_genes + added_genes, negative_genes, conditions)
            blocks.append(block)
            block_scores.append(math.trunc(-100 * min_log_score) if poisson else len(block.genes) * len(conditions))

    reported_blocks = []
    for index in sorted(range(len(blocks)), key=lambda index: -block_scores[index]):
        block = blocks[index]
        max_cell_count = overlap * len(block.genes) * len(block.conditions)
        is_distinct = all(count_common_cells(block, other_block) <= max_cell_count for other_block in reported_blocks)
        if len(block.conditions) >= min_conditions and is_distinct:
            reported_blocks.append(block)
    return reported_blocks[:max_blocks]
