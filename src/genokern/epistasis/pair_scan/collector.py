"""Collecting the hits of a pair scan in bounded memory."""

import numpy as np

from genokern.epistasis.pair_scan.tiles import PairTileResult
from genokern.epistasis.protocols import CollectorContext, ScanOutcome
from genokern.epistasis.statistics.chi_square import find_critical_value
from genokern.epistasis.statistics.likelihood_ratio import (
    PAIR_HIT_DTYPE,
    POSSIBLE_DEGREES,
    STATISTIC_DECIMALS,
    PairThresholds,
    get_pair_members,
)
from genokern.runtime.spill import SortedRecords

MAX_BUFFERED_BYTES = 96 << 20
"""Hits beyond this size spill to disk."""
# Sorting holds the hits, their concatenation and the sorted copy.
_SORTING_COPY_COUNT = 3
# One and a half times the top pairs, their concatenation, the sort keys, and the selected pairs.
_BYTES_PER_TOP_PAIR = 180


def compute_thresholds(sort_key: float, ranks_by_statistic: bool) -> PairThresholds:
    """Return the thresholds at `sort_key`, which is minus the statistic if `ranks_by_statistic`, and else ln P."""
    if ranks_by_statistic:
        return (-float(sort_key),) * len(POSSIBLE_DEGREES)
    return tuple(find_critical_value(float(sort_key), degrees) for degrees in POSSIBLE_DEGREES)


def estimate_collector_bytes(hit_count: float, top: int | None) -> int:
    """Return the memory for collecting `hit_count` pairs, of which the best `top` or all are retained."""
    if top is None:
        return int(min(_SORTING_COPY_COUNT * PAIR_HIT_DTYPE.itemsize * hit_count, MAX_BUFFERED_BYTES))
    return int(min(hit_count, top) * _BYTES_PER_TOP_PAIR)


class PairCollector:
    """The `protocols.Collector` of all pairs that reach `thresholds`, or of the best `top` of them."""

    def __init__(
        self, context: CollectorContext, thresholds: PairThresholds, top: int | None, ranks_by_statistic: bool
    ) -> None:
        self._context = context
        self._initial_thresholds = thresholds
        self._thresholds = thresholds
        self._top = top
        self._ranks_by_statistic = ranks_by_statistic
        self.clear_hits()

    def get_threshold(self) -> PairThresholds:
        """Return what a pair must now reach to be reported."""
        return self._thresholds

    def add_result(self, result: PairTileResult) -> None:
        """Add the hits of `result` that pass the distance filter."""
        self._test_count += result.test_count
        self._received_count += len(result.hits)
        hits = result.hits[self._context.distance_filter.compute_pass_mask(get_pair_members(result.hits))]
        if self._top is None:
            self._all_hits.add(hits)
        elif len(result.hits):
            # Far more pairs can pass than the memory plan, which assumes chance, has allowed for.
            required_bytes = estimate_collector_bytes(self._received_count, self._top)
            self._context.require_memory(required_bytes, f"keeping {self._top:,} pairs")
            self._top_chunks.append(hits)
            self._unranked_count += len(hits)
            if 2 * self._unranked_count >= self._top:
                self._select_top_hits()

    def clear_hits(self) -> None:
        """Discard all results, but retain the thresholds."""
        self._all_hits = SortedRecords(PAIR_HIT_DTYPE, "pair", MAX_BUFFERED_BYTES)
        self._top_chunks = [np.empty(0, PAIR_HIT_DTYPE)]
        self._unranked_count = 0
        self._received_count = 0
        self._test_count = 0

    def finalize_scan(self) -> ScanOutcome:
        """Return the hits in file order, or best first under `top`. The test count includes the near pairs."""
        if self._top is None:
            return ScanOutcome(self._all_hits, self._test_count)
        self._select_top_hits()
        return ScanOutcome(self._top_chunks, self._test_count)

    def _select_top_hits(self) -> None:
        """Retain only the best `top` hits, and raise the thresholds to the last of them."""
        hits = np.concatenate(self._top_chunks)
        sort_keys = -hits["statistic"] if self._ranks_by_statistic else hits["log_p"]
        top_indices = np.lexsort((hits["pair"], sort_keys))[: self._top]
        self._top_chunks = [hits.take(top_indices)]
        self._unranked_count = 0
        if len(top_indices) == self._top:
            # A pair that ties with the last may come earlier in the file, so it must still pass.
            last_thresholds = compute_thresholds(sort_keys[top_indices[-1]], self._ranks_by_statistic)
            tie_thresholds = (threshold - 10.0**-STATISTIC_DECIMALS for threshold in last_thresholds)
            self._thresholds = tuple(map(max, self._initial_thresholds, tie_thresholds))
