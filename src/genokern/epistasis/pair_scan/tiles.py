"""The tasks of a pair scan: rectangles of the upper triangle of variants x variants, in scan order.

The columns are divided into strips, each strip into bands of rows, and each band into tiles.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.packing import PackedGenotypes
from genokern.epistasis.protocols import CommonCorner
from genokern.epistasis.statistics.chi_square import compute_log_p_value
from genokern.epistasis.statistics.likelihood_ratio import (
    PAIR_HIT_DTYPE,
    POSSIBLE_DEGREES,
    PairThresholds,
    fit_candidates,
)

MAX_CANDIDATES = 2**16
"""The capacity of one task's candidate buffer."""
# A tile's buffer has capacity for this many times the hits that are expected by chance.
_CAPACITY_MARGIN = 3
_MIN_PASS_PROBABILITY = 1e-12
# Fewer complete variants than this do not amortize a separate strip and kernel.
_MIN_COMPLETE_VARIANTS = 2048


class PairTileLimits(NamedTuple):
    """The tile sizes that suit a backend."""

    row_multiple: int
    column_multiple: int
    max_row_count: int
    block_size: int
    """Variants are cached on the device in blocks of this many, and no tile crosses the boundary of a block."""


@dataclass(frozen=True)
class PairTile:
    """The pairs with `row < column` in a rectangle."""

    rows: range
    columns: range
    thresholds: PairThresholds

    @property
    def size(self) -> int:
        """The number of pairs."""
        return self._count_pairs_before(self.columns.stop) - self._count_pairs_before(self.columns.start)

    def _count_pairs_before(self, column_stop: int) -> int:
        """Return the number of pairs of this tile's rows with all columns below `column_stop`."""
        return math.comb(max(column_stop - self.rows.start, 0), 2) - math.comb(max(column_stop - self.rows.stop, 0), 2)


class PairTileResult(NamedTuple):
    """The hits of a tile, and the number of its pairs that are tests."""

    hits: NDArray[np.void]
    test_count: int

    @property
    def nbytes(self) -> int:
        """The size of the hits."""
        return self.hits.nbytes


@dataclass(frozen=True)
class PairTiling:
    """The `protocols.Tiling` of a pair scan."""

    genotypes: PackedGenotypes
    limits: PairTileLimits
    get_thresholds: Callable[[], PairThresholds]

    def generate_tiles(self) -> Iterator[PairTile]:
        """Yield tiles that contain each pair once."""
        for strip in self._list_strips():
            yield from self._generate_strip_tiles(strip, 0)

    def generate_tiles_after(self, tile: PairTile) -> Iterator[PairTile]:
        """Yield tiles of the pairs that follow `tile` in the scan."""
        current_strip, *later_strips = (strip for strip in self._list_strips() if strip.stop >= tile.columns.stop)
        yield from self._generate_band_tiles(tile.rows, range(tile.columns.stop, current_strip.stop), len(tile.columns))
        yield from self._generate_strip_tiles(current_strip, tile.rows.stop)
        for strip in later_strips:
            yield from self._generate_strip_tiles(strip, 0)

    def generate_corner_tiles(self, corner: CommonCorner) -> Iterator[PairTile]:
        """Yield tiles of the pairs in `corner`."""
        for strip in self._list_strips():
            if strip.stop > corner.later_member_start:
                columns = range(max(strip.start, corner.later_member_start), strip.stop)
                yield from self._generate_strip_tiles(columns, corner.first_member_start)

    def split_tile(self, tile: PairTile) -> list[PairTile]:
        """Return the non-empty quarters of `tile`."""
        ranges = itertools.product(_split_range(tile.rows), _split_range(tile.columns))
        quarters = (PairTile(rows, columns, self.get_thresholds()) for rows, columns in ranges)
        return [quarter for quarter in quarters if quarter.size]

    def _list_strips(self) -> list[range]:
        """Return the ranges of columns. None crosses a block, and complete variants have separate ones if many."""
        variant_count = self.genotypes.variant_count
        complete_count = self.genotypes.complete_count
        boundaries = {*range(0, variant_count, self.limits.block_size), variant_count}
        if _MIN_COMPLETE_VARIANTS <= complete_count < variant_count:
            boundaries.add(complete_count - complete_count % self.limits.column_multiple)
        boundaries = {max(boundary, self.genotypes.last_member_start) for boundary in boundaries}
        return [range(start, stop) for start, stop in itertools.pairwise(sorted(boundaries))]

    def _generate_strip_tiles(self, strip: range, row_start: int) -> Iterator[PairTile]:
        """Yield the tiles of the columns `strip` from `row_start` on, sized so that their candidates should fit."""
        limits = self.limits
        row_stop = min(strip.stop - 1, self.genotypes.first_member_stop)
        while row_start < row_stop:
            pass_probability = math.exp(compute_log_p_value(self.get_thresholds()[-1], POSSIBLE_DEGREES[-1]))
            max_area = int(MAX_CANDIDATES / _CAPACITY_MARGIN / max(pass_probability, _MIN_PASS_PROBABILITY))
            height = _clamp_to_multiple(max_area // len(strip), limits.row_multiple, limits.max_row_count)
            width = _clamp_to_multiple(max_area // height, limits.column_multiple, limits.block_size)
            block_stop = (row_start // limits.block_size + 1) * limits.block_size
            rows = range(row_start, min(row_start + height, row_stop, block_stop))
            yield from self._generate_band_tiles(rows, strip, width)
            row_start = rows.stop

    def _generate_band_tiles(self, rows: range, columns: range, width: int) -> Iterator[PairTile]:
        """Yield the non-empty tiles of `rows` and at most `width` of `columns` each."""
        for offset in range(0, len(columns), width):
            tile = PairTile(rows, columns[offset : offset + width], self.get_thresholds())
            if tile.size:
                yield tile


def concatenate_results(results: list[PairTileResult]) -> PairTileResult:
    """Return the result of the union of the tiles that gave `results`."""
    hits = np.concatenate([result.hits for result in results])
    return PairTileResult(hits, sum(result.test_count for result in results))


def fit_tile_candidates(
    genotypes: PackedGenotypes, tile: PairTile, candidates: NDArray[np.int32], untestable_count: int
) -> PairTileResult:
    """Return the result of `tile`, whose screen gave `candidates` and `untestable_count` pairs of `genotypes`."""
    hits = np.empty(len(candidates), PAIR_HIT_DTYPE)
    hit_count = fit_candidates(candidates, genotypes.file_indices, tile.thresholds, hits)
    return PairTileResult(hits[:hit_count].copy(), tile.size - int(untestable_count))


def _clamp_to_multiple(size: int, multiple: int, max_size: int) -> int:
    """Return the smaller of `size` and `max_size`, rounded down to a positive multiple of `multiple`."""
    return max(min(size, max_size) // multiple, 1) * multiple


def _split_range(indices: range) -> tuple[range, range]:
    """Return the two halves of `indices`."""
    return indices[: len(indices) // 2], indices[len(indices) // 2 :]
