"""The tasks of a triple scan: cuboids of the tetrahedron of variants x variants x variants, in scan order."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from genokern.epistasis.packing import PackedGenotypes
from genokern.epistasis.protocols import CommonCorner

MAX_CANDIDATES = 2**20
"""The capacity of one task's candidate buffer."""
_SPLIT_PART_COUNT = 8


class TripleScanInputs(NamedTuple):
    """What all tiles of a triple scan read."""

    genotypes: PackedGenotypes
    is_gain: bool
    """Whether the score is the information gain rather than the mutual information."""


class TripleTileLimits(NamedTuple):
    """The numbers of first, second and third variants in a tile that suit a backend."""

    first_count: int
    second_count: int
    third_count: int


@dataclass(frozen=True)
class TripleTile:
    """The triples with `first < second < third` in a cuboid. `thirds` starts at a multiple of the tile limit."""

    firsts: range
    seconds: range
    thirds: range
    min_third: int
    """Triples with a lower third variant are excluded, since they lack a member of the second set."""
    cutoff_bits: float
    """The minimum approximate score of a candidate."""

    @property
    def size(self) -> int:
        """The number of triples."""
        seconds = np.arange(self.seconds.start, self.seconds.stop)
        first_counts = (seconds - self.firsts.start).clip(0, len(self.firsts))
        third_counts = (self.thirds.stop - 1 - seconds).clip(0, self.thirds.stop - self.min_third)
        return int((first_counts * third_counts).sum())


@dataclass(frozen=True)
class TripleTiling:
    """The `protocols.Tiling` of a triple scan. The first variants change fastest, and the thirds slowest."""

    genotypes: PackedGenotypes
    limits: TripleTileLimits
    get_cutoff: Callable[[], float]

    def generate_tiles(self) -> Iterator[TripleTile]:
        """Return an iterator over tiles that contain each triple once."""
        return self._generate_tiles_from(0, 0, self._align_third(self.genotypes.last_member_start))

    def generate_tiles_after(self, tile: TripleTile) -> Iterator[TripleTile]:
        """Return an iterator over the tiles that follow `tile` in the scan."""
        return self._generate_tiles_from(tile.firsts.stop, tile.seconds.start, tile.thirds.start)

    def generate_corner_tiles(self, corner: CommonCorner) -> Iterator[TripleTile]:
        """Return an iterator over the aligned tiles that cover `corner`."""
        second_start = corner.later_member_start // self.limits.second_count * self.limits.second_count
        third_start = self._align_third(max(corner.later_member_start, self.genotypes.last_member_start))
        return self._generate_tiles_from(corner.first_member_start, second_start, third_start, is_corner=True)

    def split_tile(self, tile: TripleTile) -> list[TripleTile]:
        """Return the non-empty slices of `tile` along its first variants, or along its seconds if it has one first."""
        cutoff_bits = self.get_cutoff()
        if len(tile.firsts) > 1:
            parts = [replace(tile, firsts=firsts, cutoff_bits=cutoff_bits) for firsts in _split_range(tile.firsts)]
        else:
            parts = [replace(tile, seconds=seconds, cutoff_bits=cutoff_bits) for seconds in _split_range(tile.seconds)]
        return [part for part in parts if part.size]

    def _align_third(self, variant: int) -> int:
        """Return the start of the range of thirds that contains `variant`."""
        return variant // self.limits.third_count * self.limits.third_count

    def _generate_tiles_from(
        self, min_first: int, min_second: int, min_third: int, is_corner: bool = False
    ) -> Iterator[TripleTile]:
        """Yield the tiles from the one at `min_first`, `min_second` and `min_third` on.

        If `is_corner`, the minima apply to all later tiles too.
        """
        first_count, second_count, third_count = self.limits
        genotypes = self.genotypes
        for third_start in range(min_third, genotypes.variant_count, third_count):
            thirds = range(third_start, min(third_start + third_count, genotypes.variant_count))
            tile_min_third = max(third_start, genotypes.last_member_start)
            for second_start in range(min_second, thirds.stop - 1, second_count):
                seconds = range(second_start, min(second_start + second_count, thirds.stop - 1))
                first_stop = min(seconds.stop - 1, genotypes.first_member_stop)
                for first_start in range(min_first, first_stop, first_count):
                    firsts = range(first_start, min(first_start + first_count, first_stop))
                    yield TripleTile(firsts, seconds, thirds, tile_min_third, self.get_cutoff())
                if not is_corner:
                    min_first = 0
            if not is_corner:
                min_second = 0


def list_pair_axes(firsts: range, seconds: range, thirds: range) -> list[tuple[str, range, range]]:
    """Return the buffer name, rows and columns of the three arrays of pair tables of `firsts`, `seconds`, `thirds`."""
    return [
        ("first-second tables", firsts, seconds),
        ("first-third tables", firsts, thirds),
        ("second-third tables", seconds, thirds),
    ]


def _split_range(indices: range) -> list[range]:
    """Return `indices` in at most `_SPLIT_PART_COUNT` consecutive parts."""
    part_size = math.ceil(len(indices) / _SPLIT_PART_COUNT)
    return [indices[offset : offset + part_size] for offset in range(0, len(indices), part_size)]
