"""Excluding combinations of nearby variants, whose linkage can resemble interaction."""

import itertools

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.chromosomes import index_chromosomes
from genokern.epistasis.packing import MISSING_CALL_CODE, PackedGenotypes
from genokern.epistasis.statistics.contingency_tables import count_tables
from genokern.errors import InputError, format_option
from genokern.formats.genotypes.variant_table import Variants


class DistanceFilter:
    """Rejects combinations with two `variants` on one chromosome that are fewer than `min_distance` bases apart."""

    def __init__(self, variants: Variants, min_distance: int, autosome_count: int) -> None:
        self._min_distance = min_distance
        self._coordinates = _compute_coordinates(variants, min_distance, autosome_count) if min_distance else None

    @property
    def identity(self) -> NDArray[np.int64] | None:
        """The value that represents this filter in a checkpoint."""
        return self._coordinates

    def compute_pass_mask(self, members: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return whether each row of `members`, which are variant indices in the file, passes the filter."""
        pass_mask = np.ones(len(members), np.bool_)
        if self._coordinates is not None:
            for first_coordinates, second_coordinates in itertools.combinations(self._coordinates[members].T, 2):
                pass_mask &= np.abs(first_coordinates - second_coordinates) >= self._min_distance
        return pass_mask

    def count_near_tests(self, genotypes: PackedGenotypes) -> int:
        """Return how many of the pairs that a scan of `genotypes` counts as tests are too close."""
        if self._coordinates is None:
            return 0
        coordinates = self._coordinates[genotypes.file_indices]
        return (
            self._count_near_pairs(coordinates)
            - self._count_near_pairs(coordinates[: genotypes.last_member_start])
            - self._count_near_pairs(coordinates[genotypes.first_member_stop :])
            - self._count_untestable_near_pairs(genotypes, coordinates)
        )

    def _count_near_pairs(self, coordinates: NDArray[np.int64]) -> int:
        """Return the number of pairs among `coordinates` that are too close."""
        sorted_coordinates = np.sort(coordinates)
        window_stops = np.searchsorted(sorted_coordinates, sorted_coordinates + self._min_distance)
        return int((window_stops - np.arange(len(coordinates)) - 1).sum())

    def _count_untestable_near_pairs(self, genotypes: PackedGenotypes, coordinates: NDArray[np.int64]) -> int:
        """Return the number of near pairs in which one variant's missing calls leave the other with one genotype.

        `coordinates` are those of `genotypes`, in scan order.
        """
        pooled_counts = genotypes.code_counts.sum(axis=1)
        minor_counts = pooled_counts[:, 1] + pooled_counts[:, 2]
        missing_counts = pooled_counts[:, MISSING_CALL_CODE]
        sort_order = np.argsort(coordinates)
        sorted_coordinates = coordinates[sort_order]
        window_offsets = np.array([1 - self._min_distance, self._min_distance])
        untestable_pairs = set()
        for variant in np.flatnonzero(minor_counts <= missing_counts.max(initial=0)).tolist():
            window_start, window_stop = np.searchsorted(sorted_coordinates, coordinates[variant] + window_offsets)
            partners = sort_order[window_start:window_stop]
            is_scanned = np.minimum(partners, variant) < genotypes.first_member_stop
            is_scanned &= np.maximum(partners, variant) >= genotypes.last_member_start
            partners = partners[
                is_scanned & (partners != variant) & (missing_counts[partners] >= minor_counts[variant])
            ]
            members = genotypes.file_indices[np.stack([np.full_like(partners, variant), partners], axis=1)]
            genotype_counts = np.count_nonzero(count_tables(genotypes, members).sum(axis=(1, 3)), axis=1)
            for partner in partners[genotype_counts < 2].tolist():
                untestable_pairs.add((min(variant, partner), max(variant, partner)))
        return len(untestable_pairs)


def _compute_coordinates(variants: Variants, min_distance: int, autosome_count: int) -> NDArray[np.int64]:
    """Return coordinates of `variants` on one axis, with distances between neighbors clipped to `min_distance`.

    Chromosomes are `min_distance` apart, and a variant without a locus is near no other.
    """
    chromosome_names, chromosome_indices = index_chromosomes(variants.chromosomes, autosome_count)
    lacks_locus = (np.array(chromosome_names) == "0")[chromosome_indices] | (variants.positions <= 0)
    if lacks_locus.all():
        raise InputError(
            f"no variant has a chromosome and a position, so {format_option('min_distance')} cannot be used"
        )
    chromosome_indices[lacks_locus] = len(chromosome_names) + np.arange(np.count_nonzero(lacks_locus))
    sort_order = np.lexsort((variants.positions, chromosome_indices))
    clipped_distances = np.diff(variants.positions[sort_order]).clip(max=min_distance)
    distances = np.where(np.diff(chromosome_indices[sort_order]), min_distance, clipped_distances)
    coordinates = np.zeros(len(sort_order), np.int64)
    coordinates[sort_order[1:]] = np.cumsum(distances)
    return coordinates
