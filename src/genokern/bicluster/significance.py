"""A block's p-value: an upper bound on the probability that shuffled data contains any block as good.

The null model permutes each gene's observed values independently. For a fixed pattern over `c` conditions, Chernoff's
bound gives the probability that a gene matches it or its negation in `t` of them, and then the probability that as many
genes do so as in the block. A union bound multiplies that by the number of patterns and the choices of `c` and `t`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.bit_counts import count_symbols_by_gene
from genokern.bicluster.symbols import Symbols

# A gene's match probability is rounded up to one of this many levels, so that genes are processed in groups.
_PROBABILITY_LEVEL_COUNT = 1024
# The values of `t` that are tried are this many quantiles of the block's match counts.
_THRESHOLD_COUNT = 16


class NullModel:
    """The distribution of `symbols` under independent permutations of each gene."""

    def __init__(self, symbols: Symbols) -> None:
        symbol_counts = count_symbols_by_gene(symbols.planes[:-1])
        probabilities = symbol_counts.max(axis=1) / np.maximum(symbols.observed, 1)
        gene_levels = np.ceil(np.sqrt(probabilities[probabilities > 0]) * _PROBABILITY_LEVEL_COUNT)
        levels, group_sizes = np.unique(gene_levels, return_counts=True)
        self._group_probabilities = (levels / _PROBABILITY_LEVEL_COUNT) ** 2
        self._log_group_sizes = np.log(group_sizes)
        self._gene_count = int(group_sizes.sum())
        self._condition_count = len(symbols.conditions)
        self._alphabet_size = int(symbol_counts.any(axis=0).sum())
        self.symbol_fraction = int(symbol_counts.sum()) / int(symbols.observed.sum())
        """The fraction of the observed values that have a symbol."""

    def compute_log_p_value(self, match_counts: NDArray[np.int64], width: int) -> float:
        """Return the log p-value of a block of `width` conditions, whose genes match its pattern in `match_counts`."""
        sorted_counts = np.sort(match_counts[match_counts > 0])
        if len(sorted_counts) < 2:
            return 0.0
        thresholds = np.unique(sorted_counts[np.arange(_THRESHOLD_COUNT) * len(sorted_counts) // _THRESHOLD_COUNT])
        log_one_sided = _compute_log_tail_bound(thresholds[:, None], width, np.log(self._group_probabilities))
        log_two_sided = np.minimum(math.log(2) + log_one_sided, 0)
        log_mean = np.logaddexp.reduce(log_two_sided + self._log_group_sizes, axis=1) - math.log(self._gene_count)
        matching_gene_counts = len(sorted_counts) - np.searchsorted(sorted_counts, thresholds)
        log_probability = float(_compute_log_tail_bound(matching_gene_counts, self._gene_count, log_mean).min())

        condition_count = self._condition_count
        log_subset_count = (
            math.lgamma(condition_count + 1) - math.lgamma(width + 1) - math.lgamma(condition_count - width + 1)
        )
        log_pattern_count = width * math.log(self._alphabet_size)
        return min(log_probability + log_subset_count + log_pattern_count + math.log(condition_count * width), 0.0)


def _compute_log_tail_bound(
    success_counts: NDArray[np.int64], trial_count: int, log_probability: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the log of Chernoff's bound on the probability of at least `success_counts` in `trial_count` trials.

    The bound also holds if `log_probability` is the log of the trials' mean, and for sampling without replacement.
    """
    fraction = success_counts / trial_count
    probability = np.exp(log_probability)
    with np.errstate(divide="ignore", invalid="ignore"):
        failure_term = np.where(fraction < 1, (1 - fraction) * (np.log1p(-probability) - np.log1p(-fraction)), 0)
    success_term = fraction * (log_probability - np.log(fraction))
    return np.where(fraction > probability, trial_count * (success_term + failure_term), 0)
