"""The interface between the scan driver and a statistic.

A combination is a pair or a triple of variants. A tile is a task: the combinations in ranges of the scan order.
A threshold is what a combination must reach to be reported. It rises while a scan searches for the top hits.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.distance import DistanceFilter
from genokern.epistasis.packing import PackedGenotypes
from genokern.runtime.operation import Operation
from genokern.runtime.spill import SortedRecords

type RecordChunks = SortedRecords | list[NDArray[np.void]]
"""The records of hits in output order, in chunks that can be iterated repeatedly."""

RESULTS_PER_THREAD = 5
"""The number of results that a thread holds or has queued, for estimates of memory."""


class ScanKind(NamedTuple):
    """The constants of a statistic's scan."""

    operation: Operation[Any, Any, Any]
    """It scores one tile. Its implementations take a `ScanWorkload`."""
    member_count: int
    """The number of variants in a combination."""
    unit: str
    progress_label: str
    min_sample_size: int
    """The minimum number of combinations in the sample that precedes a search for the top hits."""
    sample_size_per_hit: int


class ScanWorkload(NamedTuple):
    """What an implementation needs for sizing tiles and for estimating time."""

    genotypes: PackedGenotypes
    combination_count: int
    """The number of combinations in one scan."""
    full_scan_count: float
    """The work of the job, in scans of all combinations. Sets lower it, and permutations raise it."""
    thread_count: int


class ScanMemory(NamedTuple):
    """Upper estimates of the host memory that a scan needs beside its packed genotypes."""

    cached_bytes: int
    """The genotypes in the layout of the kernels."""
    collector_bytes: int
    bytes_per_thread: int


class CollectorContext(NamedTuple):
    """What the driver provides to a collector."""

    genotypes: PackedGenotypes
    distance_filter: DistanceFilter
    thread_count: int
    require_memory: Callable[[int, str], None]
    """Raise an `InputError` that names a purpose unless a collector of that many bytes fits beside the scan."""


class CommonCorner(NamedTuple):
    """The combinations of the most common variants, which come last in scan order."""

    first_member_start: int
    later_member_start: int


class ScanOutcome(NamedTuple):
    """The hits of a complete scan."""

    record_chunks: RecordChunks
    test_count: int


class Tiling[Tile](Protocol):
    """The division of a scan into tiles. Each tile gets the threshold that is current when the tile is created."""

    def generate_tiles(self) -> Iterator[Tile]:
        """Yield tiles that contain each combination once."""

    def generate_tiles_after(self, tile: Tile) -> Iterator[Tile]:
        """Yield tiles of the combinations that `generate_tiles` has not covered when it has yielded `tile`."""

    def generate_corner_tiles(self, corner: CommonCorner) -> Iterator[Tile]:
        """Yield tiles that cover `corner` and contain no combination twice."""

    def split_tile(self, tile: Tile) -> list[Tile]:
        """Return smaller tiles that together contain the combinations of `tile`."""


class Collector[Result, Threshold](Protocol):
    """The accumulator of one scan's hits."""

    def get_threshold(self) -> Threshold:
        """Return what a combination must now reach to be among the hits."""

    def add_result(self, result: Result) -> None:
        """Add the `result` of a tile, which may raise the threshold."""

    def clear_hits(self) -> None:
        """Discard all results, but retain the threshold."""

    def finalize_scan(self) -> ScanOutcome:
        """Return the hits, after the results of all tiles are added."""


class Statistic[Inputs, Tile, Result, Threshold](Protocol):
    """A statistic with the rule that selects its hits. It is a frozen dataclass, whose fields key its checkpoints."""

    @property
    def kind(self) -> ScanKind: ...

    @property
    def top(self) -> int | None:
        """The maximum number of hits, or None for all that reach the threshold."""

    def estimate_pass_fraction(self, genotypes: PackedGenotypes) -> float:
        """Return the fraction of the combinations of `genotypes` that reach the initial threshold by chance."""

    def estimate_memory(self, genotypes: PackedGenotypes) -> ScanMemory:
        """Return the memory for a scan of `genotypes`."""

    def create_inputs(self, genotypes: PackedGenotypes) -> Inputs:
        """Return what all tiles of a scan of `genotypes` read."""

    def create_tiling(
        self, genotypes: PackedGenotypes, limits: Any, get_threshold: Callable[[], Threshold]
    ) -> Tiling[Tile]:
        """Return the tiling of `genotypes` within an implementation's `limits`. Its tiles call `get_threshold`."""

    def create_collector(self, context: CollectorContext) -> Collector[Result, Threshold]:
        """Return an empty collector for the scan that `context` describes."""

    def merge_results(self, results: list[Result]) -> Result:
        """Return one result that is equivalent to the `results` of several tiles."""

    def get_scores(self, records: NDArray[np.void]) -> NDArray[np.float64]:
        """Return the scores by which the hits in `records` are compared with permutations. Higher is better."""

    def restrict_to_best(self, min_score: float) -> Self:
        """Return this statistic with only one hit: the best combination, if its score reaches `min_score`."""
