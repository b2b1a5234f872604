"""BOOST's likelihood-ratio test of pairs, as a statistic of the scan driver."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.backends.cpu import estimate_simd_tile_bytes
from genokern.epistasis.options import DEFAULT_P_VALUE
from genokern.epistasis.packing import PackedGenotypes
from genokern.epistasis.pair_scan import tiles
from genokern.epistasis.pair_scan.backends.cpu import estimate_sample_list_bytes
from genokern.epistasis.pair_scan.collector import PairCollector, compute_thresholds, estimate_collector_bytes
from genokern.epistasis.pair_scan.tiles import PairTileLimits, PairTileResult, PairTiling
from genokern.epistasis.protocols import RESULTS_PER_THREAD, CollectorContext, ScanKind, ScanMemory
from genokern.epistasis.statistics.chi_square import compute_log_p_value
from genokern.epistasis.statistics.likelihood_ratio import (
    PAIR_HIT_DTYPE,
    POSSIBLE_DEGREES,
    PairThresholds,
    get_pair_scores,
)
from genokern.epistasis.statistics.likelihood_ratio_screen import CANDIDATE_WORD_COUNT
from genokern.errors import InputError, format_option
from genokern.runtime.operation import Operation

PAIR_SCAN = Operation.from_package("epistasis.pairs", "genokern.epistasis.pair_scan.backends", "PairScan")
# The p-value of a higher score would approach underflow.
_MAX_THRESHOLD_SCORE = 700


@dataclass(frozen=True)
class LikelihoodRatioStatistic:
    """The `protocols.Statistic` that reports the pairs that pass `p_value` or `min_stat`, or the `top` of them."""

    p_value: float | None
    min_stat: float | None
    top: int | None

    kind = ScanKind(
        PAIR_SCAN,
        member_count=2,
        unit="pairs",
        progress_label="Testing pairs",
        min_sample_size=2**15,
        sample_size_per_hit=32,
    )

    def __post_init__(self) -> None:
        if self.p_value is not None and self.min_stat is not None:
            raise InputError(f"give {format_option('p_value')} or {format_option('min_stat')}, not both")
        if self.p_value is not None and not 0 < self.p_value <= 1:
            raise InputError(f"{format_option('p_value')} must be above 0 and at most 1, got {self.p_value:g}")
        if self.min_stat is not None and not 0 <= self.min_stat < math.inf:
            raise InputError(f"{format_option('min_stat')} must be finite and at least 0, got {self.min_stat:g}")
        if self.top is not None and self.top < 1:
            raise InputError(f"{format_option('top')} must be at least 1, got {self.top}")

    @functools.cached_property
    def _thresholds(self) -> PairThresholds:
        if self.min_stat is not None:
            return compute_thresholds(-self.min_stat, ranks_by_statistic=True)
        return compute_thresholds(math.log(self.p_value or DEFAULT_P_VALUE), ranks_by_statistic=False)

    def estimate_pass_fraction(self, genotypes: PackedGenotypes) -> float:
        """Return the probability that a pair of `genotypes` without interaction reaches the thresholds."""
        two_genotype_count = int(np.count_nonzero(genotypes.distinct_genotype_counts == 2))
        three_genotype_count = int(np.count_nonzero(genotypes.distinct_genotype_counts == 3))
        pair_counts_by_degrees = (
            math.comb(two_genotype_count, 2),
            two_genotype_count * three_genotype_count,
            math.comb(three_genotype_count, 2),
        )
        probabilities = map(math.exp, map(compute_log_p_value, self._thresholds, POSSIBLE_DEGREES))
        expected_count = sum(
            pair_count * probability
            for pair_count, probability in zip(pair_counts_by_degrees, probabilities, strict=True)
        )
        return expected_count / max(sum(pair_counts_by_degrees), 1)

    def estimate_memory(self, genotypes: PackedGenotypes) -> ScanMemory:
        """Return the memory for a scan of `genotypes` that gives as many hits as chance does."""
        hit_count = genotypes.count_combinations(2) * self.estimate_pass_fraction(genotypes)
        candidate_bytes = CANDIDATE_WORD_COUNT * np.dtype(np.int32).itemsize
        bytes_per_hit = candidate_bytes + RESULTS_PER_THREAD * PAIR_HIT_DTYPE.itemsize
        result_bytes = int(min(hit_count, tiles.MAX_CANDIDATES)) * bytes_per_hit
        return ScanMemory(
            cached_bytes=estimate_simd_tile_bytes(genotypes),
            collector_bytes=estimate_collector_bytes(hit_count, self.top),
            bytes_per_thread=estimate_sample_list_bytes(genotypes) + result_bytes,
        )

    def create_inputs(self, genotypes: PackedGenotypes) -> PackedGenotypes:
        """Return `genotypes`, which are all that a tile reads."""
        return genotypes

    def create_tiling(
        self, genotypes: PackedGenotypes, limits: PairTileLimits, get_threshold: Callable[[], PairThresholds]
    ) -> PairTiling:
        """Return the tiling of `genotypes` within `limits`, whose tiles call `get_threshold`."""
        return PairTiling(genotypes, limits, get_threshold)

    def create_collector(self, context: CollectorContext) -> PairCollector:
        """Return an empty collector for the scan that `context` describes."""
        return PairCollector(context, self._thresholds, self.top, ranks_by_statistic=self.min_stat is not None)

    def merge_results(self, results: list[PairTileResult]) -> PairTileResult:
        """Return the concatenation of `results`."""
        return tiles.concatenate_results(results)

    def get_scores(self, records: NDArray[np.void]) -> NDArray[np.float64]:
        """Return -ln P for each of `records`."""
        return get_pair_scores(records)

    def restrict_to_best(self, min_score: float) -> Self:
        """Return the statistic that reports the pair with the lowest p-value, if its -ln P reaches `min_score`."""
        p_value = math.exp(-min(max(min_score, 0), _MAX_THRESHOLD_SCORE))
        return type(self)(p_value, min_stat=None, top=1)
