"""Collecting the best triples in bounded memory. A candidate is scored exactly as late as possible."""

import math

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.protocols import CollectorContext, ScanOutcome
from genokern.epistasis.statistics.contingency_tables import split_members
from genokern.epistasis.statistics.information import TRIPLE_HIT_DTYPE, ExactTripleScorer
from genokern.epistasis.statistics.information_screen import MAX_SCORE_ERROR_BITS, TRIPLE_CANDIDATE_DTYPE
from genokern.io.thread_pool import map_parallel

_SCORING_BATCH_SIZE = 2**11
# Later tiles mostly outscore the ties of earlier ones, so this many candidates beyond the top may stay unscored.
_MAX_SURPLUS_CANDIDATES = 2**20
_NATS_PER_BIT = math.log(2)


class TripleCollector:
    """The `protocols.Collector` of the best `top` triples whose score in nats is at least `min_score`."""

    def __init__(self, context: CollectorContext, is_gain: bool, top: int, min_score: float) -> None:
        self._context = context
        self._top = top
        self._min_score = min_score
        self._cutoff_bits = min_score / _NATS_PER_BIT - MAX_SCORE_ERROR_BITS
        self._scorer = ExactTripleScorer(context.genotypes, is_gain)
        self.clear_hits()

    def get_threshold(self) -> float:
        """Return the approximate score in bits that a triple must now reach to be a candidate."""
        return self._cutoff_bits

    def add_result(self, result: NDArray[np.void]) -> None:
        """Add the candidates in `result` that reach the cutoff and pass the distance filter."""
        candidates = result[result["score_bits"] >= self._cutoff_bits]
        if len(candidates):
            members = self._context.genotypes.file_indices[candidates["members"]]
            self._candidate_chunks.append(candidates[self._context.distance_filter.compute_pass_mask(members)])
            self._unpruned_count += len(candidates)
        # Pruning takes time in proportion to all candidates, so it waits until a quarter as many are new.
        if 4 * self._unpruned_count >= max(self._top, len(self._candidate_chunks[0])):
            self._prune_candidates()
            if len(self._candidate_chunks[0]) > self._top + _MAX_SURPLUS_CANDIDATES:
                self._score_candidates()

    def clear_hits(self) -> None:
        """Discard all triples, but retain the cutoff."""
        self._candidate_chunks = [np.empty(0, TRIPLE_CANDIDATE_DTYPE)]
        self._unpruned_count = 0
        self._scored_hits = np.empty(0, TRIPLE_HIT_DTYPE)

    def finalize_scan(self) -> ScanOutcome:
        """Return the hits, best first. The test count includes the triples that the distance filter rejects."""
        self._prune_candidates()
        self._score_candidates()
        hits = self._scored_hits[self._scored_hits["score"] >= self._min_score]
        return ScanOutcome([hits], self._context.genotypes.count_combinations(3))

    def _prune_candidates(self) -> None:
        """Raise the cutoff to what `top` triples certainly reach, and merge the remaining candidates into one chunk."""
        candidates = np.concatenate(self._candidate_chunks)
        candidate_bounds = candidates["score_bits"].astype(np.float64) - MAX_SCORE_ERROR_BITS
        lower_bounds = np.append(candidate_bounds, self._scored_hits["score"] / _NATS_PER_BIT)
        if len(lower_bounds) >= self._top:
            last_bound = float(np.partition(lower_bounds, -self._top)[-self._top])
            self._cutoff_bits = max(self._cutoff_bits, last_bound - MAX_SCORE_ERROR_BITS)
        self._candidate_chunks = [candidates[candidates["score_bits"] >= self._cutoff_bits]]
        self._unpruned_count = 0

    def _score_candidates(self) -> None:
        """Score the pruned candidates exactly, and retain the best `top` of all scored triples."""
        (candidates,) = self._candidate_chunks
        members = np.sort(self._context.genotypes.file_indices[candidates["members"]], axis=1)
        member_batches = split_members(members, _SCORING_BATCH_SIZE)
        hit_batches = map_parallel(self._scorer.score_triples, member_batches, self._context.thread_count)
        hits = np.concatenate([self._scored_hits, *hit_batches])
        self._scored_hits = hits.take(_rank_hits(hits)[: self._top])
        self._candidate_chunks = [np.empty(0, TRIPLE_CANDIDATE_DTYPE)]


def _rank_hits(hits: NDArray[np.void]) -> NDArray[np.intp]:
    """Return the indices of `hits` by descending score, and then by position in the file."""
    hit_indices = np.argsort(-hits["score"])
    # Only ties, which are few, need the slower sort by several keys.
    ties_with_next = np.diff(hits["score"][hit_indices], append=-math.inf) == 0
    tied_ranks = np.flatnonzero(ties_with_next | np.roll(ties_with_next, 1))
    tied_indices = hit_indices[tied_ranks]
    tied_hits = hits[tied_indices]
    hit_indices[tied_ranks] = tied_indices[np.lexsort((*tied_hits["members"].T[::-1], -tied_hits["score"]))]
    return hit_indices
