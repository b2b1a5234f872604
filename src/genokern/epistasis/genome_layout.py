"""The coordinates of variants on the axes of a genome-wide plot."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.chromosomes import index_chromosomes
from genokern.formats.genotypes.variant_table import Variants

_MAX_LABELED_CHROMOSOMES = 60


class GenomeLayout(NamedTuple):
    """The concatenated chromosomes on an axis from 0 to 1."""

    chromosomes: list[str]
    """It is empty if there are too many to label."""
    edges: NDArray[np.float64]
    """The start of each of `chromosomes`, followed by the end of the last."""
    coordinates: NDArray[np.float64]
    """The position of each variant on the axis."""


def compute_genome_layout(variants: Variants, autosome_count: int) -> GenomeLayout:
    """Return the layout of `variants`. Without positions, their order in the file applies."""
    names, indices = index_chromosomes(variants.chromosomes, autosome_count)
    positions = variants.positions.clip(0) if variants.positions.any() else np.arange(len(indices))
    starts = np.full(len(names), np.inf)
    stops = np.zeros(len(names))
    np.minimum.at(starts, indices, positions)
    np.maximum.at(stops, indices, positions + 1)
    edges = np.append(0, np.cumsum(stops - starts))
    coordinates = (edges[indices] + positions - starts[indices]) / edges[-1]
    if len(names) > _MAX_LABELED_CHROMOSOMES:
        return GenomeLayout([], np.empty(0), coordinates)
    return GenomeLayout(names, edges / edges[-1], coordinates)
