"""Counting on the 1-bit tensor cores of an NVIDIA GPU. `bits.products` defines fragments, steps and quads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from genokern.bits import products as bit_products
from genokern.bits.products import FRAGMENT_WORDS
from genokern.epistasis.packing import STORED_PLANE_COUNT, PackedGenotypes
from genokern.jit.cpu import inline
from genokern.jit.memory import Pointer
from genokern.jit.vector import Vector
from genokern.runtime.workers import Worker

WARP_SHIFT = 5
FRAGMENT_GROUP_SHIFT = 4
QUAD_SIZE = 4
"""The number of adjacent columns whose products one thread holds."""
STEP_WORDS = STORED_PLANE_COUNT * FRAGMENT_WORDS
"""The size of one step of one group of variants, in 32-bit words."""


def count_class_steps(genotypes: PackedGenotypes) -> tuple[int, int]:
    """Return the numbers of steps of the controls and of the cases of `genotypes`."""
    case_word_count = genotypes.word_count - genotypes.first_case_word
    return bit_products.count_steps(genotypes.first_case_word), bit_products.count_steps(case_word_count)


def needs_wide_counts(worker: Worker, genotypes: PackedGenotypes) -> bool:
    """Return whether a product of `genotypes` can exceed 16 bits. The cache of `worker` stores the maximum count."""
    max_count = worker.cache.get_or_build("max count", lambda: genotypes.code_counts[:, :, 1:].max())
    return bool(max_count > np.iinfo(np.uint16).max)


@inline
def _derive_code_plane(stored_planes: Pointer, plane: int) -> Vector:
    """Return the mask of the samples in `stored_planes` whose code is `plane + 1`."""
    missing_mask = stored_planes[0] & stored_planes[1]
    return missing_mask if plane == 2 else stored_planes[plane] ^ missing_mask


def create_code_multiplier(
    row_group_count: int, column_group_count: int, plane_count: int, count_type: type[np.integer[Any]]
) -> Callable[..., None]:
    """Return a warp's helper that counts the codes from 1 to `plane_count`, as `count_type`.

    It multiplies `row_group_count` groups of variants with `column_group_count` groups.
    """
    derive_plane = bit_products.get_stored_plane if plane_count == STORED_PLANE_COUNT else _derive_code_plane
    return bit_products.create_warp_multiplier(
        row_group_count, column_group_count, STORED_PLANE_COUNT, plane_count, derive_plane, count_type
    )
