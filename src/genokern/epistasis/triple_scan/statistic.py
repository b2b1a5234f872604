"""The mutual information or information gain of triples, as a statistic of the scan driver."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.backends.cpu import estimate_simd_tile_bytes
from genokern.epistasis.options import MAX_TOP_TRIPLES, Measure
from genokern.epistasis.packing import STORED_PLANE_COUNT, PackedGenotypes
from genokern.epistasis.protocols import RESULTS_PER_THREAD, CollectorContext, ScanKind, ScanMemory
from genokern.epistasis.statistics.information_screen import TRIPLE_CANDIDATE_DTYPE
from genokern.epistasis.triple_scan import tiles
from genokern.epistasis.triple_scan.collector import TripleCollector
from genokern.epistasis.triple_scan.tiles import TripleScanInputs, TripleTileLimits, TripleTiling
from genokern.errors import InputError, format_option
from genokern.runtime.operation import Operation

TRIPLE_SCAN = Operation.from_package("epistasis.triples", "genokern.epistasis.triple_scan.backends", "TripleScan")
# A candidate with its members, its exact score, and the copies that ranking creates.
_BYTES_PER_RANKED_TRIPLE = 150
# The exact scorer's table of n ln n, with its temporary arrays.
_SCORER_BYTES_PER_SAMPLE = 40
_THREAD_BYTES_PER_SAMPLE = 4
_PAIR_TABLE_BYTES = 16 << 20


@dataclass(frozen=True)
class InformationStatistic:
    """The `protocols.Statistic` that reports the `top` triples by `measure`, among those that reach `min_score`."""

    measure: Measure
    top: int
    min_score: float = -math.inf

    kind = ScanKind(
        TRIPLE_SCAN,
        member_count=3,
        unit="triples",
        progress_label="Scoring triples",
        min_sample_size=2**17,
        sample_size_per_hit=256,
    )

    def __post_init__(self) -> None:
        if self.measure not in get_args(Measure):
            raise InputError(f"{format_option('measure')} must be ig or mi, got {self.measure!r}")
        if not 1 <= self.top <= MAX_TOP_TRIPLES:
            raise InputError(f"{format_option('top')} must be from 1 to {MAX_TOP_TRIPLES:,}, got {self.top}")

    @property
    def _is_gain(self) -> bool:
        return self.measure == "ig"

    def estimate_pass_fraction(self, genotypes: PackedGenotypes) -> float:
        """Return 1 for any `genotypes`, or 0 with a `min_score`, which is set near the best score of a permutation."""
        return 1 if self.min_score == -math.inf else 0

    def estimate_memory(self, genotypes: PackedGenotypes) -> ScanMemory:
        """Return the memory for a scan of `genotypes`."""
        triple_count = genotypes.count_combinations(3)
        sample_count = genotypes.padded_sample_count
        ordered_matrix_bytes = genotypes.variant_count * sample_count * STORED_PLANE_COUNT // 8
        # Ties can leave one task's candidates unscored.
        ranked_count = min(triple_count, self.top + tiles.MAX_CANDIDATES)
        result_bytes = min(triple_count, tiles.MAX_CANDIDATES) * TRIPLE_CANDIDATE_DTYPE.itemsize * RESULTS_PER_THREAD
        return ScanMemory(
            cached_bytes=ordered_matrix_bytes + estimate_simd_tile_bytes(genotypes),
            collector_bytes=ranked_count * _BYTES_PER_RANKED_TRIPLE + sample_count * _SCORER_BYTES_PER_SAMPLE,
            bytes_per_thread=_PAIR_TABLE_BYTES + sample_count * _THREAD_BYTES_PER_SAMPLE + result_bytes,
        )

    def create_inputs(self, genotypes: PackedGenotypes) -> TripleScanInputs:
        """Return what all tiles of a scan of `genotypes` read."""
        return TripleScanInputs(genotypes, self._is_gain)

    def create_tiling(
        self, genotypes: PackedGenotypes, limits: TripleTileLimits, get_threshold: Callable[[], float]
    ) -> TripleTiling:
        """Return the tiling of `genotypes` within `limits`, whose tiles call `get_threshold`."""
        return TripleTiling(genotypes, limits, get_threshold)

    def create_collector(self, context: CollectorContext) -> TripleCollector:
        """Return an empty collector for the scan that `context` describes."""
        return TripleCollector(context, self._is_gain, self.top, self.min_score)

    def merge_results(self, results: list[NDArray[np.void]]) -> NDArray[np.void]:
        """Return the concatenation of the candidates in `results`."""
        return np.concatenate(results)

    def get_scores(self, records: NDArray[np.void]) -> NDArray[np.float64]:
        """Return the score in nats of each of `records`."""
        return records["score"]

    def restrict_to_best(self, min_score: float) -> Self:
        """Return the statistic that reports the best triple, if its score reaches `min_score`."""
        return replace(self, top=1, min_score=min_score)
