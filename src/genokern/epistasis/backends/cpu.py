"""Counting on a CPU: for one row, sum the samples without code 0 over a SIMD tile of `TILE_WIDTH` column variants.

A row is a variant, or in a triple scan a variant restricted to some samples. `bits.row_sums` defines the SIMD tiles
and the segments into which the samples are divided.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits import row_sums
from genokern.bits.row_sums import SEGMENT_WORDS, TILE_WIDTH, TILE_WORDS, get_first_row_index, list_row_offsets
from genokern.epistasis.packing import CLASS_COUNT, STORED_PLANE_COUNT, PackedGenotypes, select_code
from genokern.jit.cpu import VECTOR_BITS, inline
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import Vector, load, store
from genokern.runtime.workers import Worker

LANE_COUNT = VECTOR_BITS // 32
MAX_PLANE_COUNT = 3
WORDS_PER_SAMPLE = STORED_PLANE_COUNT * TILE_WORDS
"""The size of one sample's calls in a SIMD tile."""
_OVERHEAD_BYTES_PER_VARIANT = 64


class ProductCounter(NamedTuple):
    """The inline helpers that count products. `create_product_counter` documents their arguments."""

    list_samples: Callable[..., None]
    count_products: Callable[..., None]


def estimate_simd_tile_bytes(genotypes: PackedGenotypes) -> int:
    """Return the size of all variants of `genotypes` as SIMD tiles."""
    bytes_per_variant = genotypes.padded_sample_count * STORED_PLANE_COUNT // 8 + _OVERHEAD_BYTES_PER_VARIANT
    return math.ceil(genotypes.variant_count / TILE_WIDTH) * TILE_WIDTH * bytes_per_variant


def get_segments(worker: Worker, genotypes: PackedGenotypes) -> NDArray[np.int64]:
    """Return the word offsets of the segments of `genotypes`, from the cache of `worker`. No segment spans classes."""
    return worker.cache.get_or_build(
        "segments", lambda: row_sums.split_into_segments(genotypes.class_word_offsets.tolist())
    )


def get_product_buffer(worker: Worker, row_count: int) -> NDArray[np.int32]:
    """Return the scratch buffer of `worker` in which `count_products` stores the products of `row_count` rows."""
    shape = (row_count, CLASS_COUNT, MAX_PLANE_COUNT, MAX_PLANE_COUNT, TILE_WIDTH)
    return worker.get_scratch_buffer("products", shape, np.int32)


@inline
def _read_plane(sample_calls: Pointer, plane: int) -> Vector:
    """Return the low bits of `sample_calls` for `plane` 0, the high bits for 1, and their intersection for 2."""
    low = load(sample_calls, 0, TILE_WORDS)
    high = load(sample_calls, TILE_WORDS, TILE_WORDS)
    return low if plane == 0 else high if plane == 1 else low & high


@inline
def _subtract_missing_calls(products: Pointer) -> None:
    """Correct one row's `products`, in which a column's missing calls were also counted with both of its genotypes."""
    for line in rolled(CLASS_COUNT * MAX_PLANE_COUNT):
        counts = get_pointer(products, line * MAX_PLANE_COUNT * TILE_WIDTH)
        for column in range(0, TILE_WIDTH, LANE_COUNT):
            missing_counts = load(counts, 2 * TILE_WIDTH + column, LANE_COUNT)
            store(counts, column, load(counts, column, LANE_COUNT) - missing_counts)
            store(counts, TILE_WIDTH + column, load(counts, TILE_WIDTH + column, LANE_COUNT) - missing_counts)


def create_product_counter(plane_count: int) -> ProductCounter:
    """Return the helpers that count the codes from 1 to `plane_count`, which is 3 if calls may be missing."""
    sum_samples = row_sums.create_row_summer(_read_plane, plane_count)
    class_stride = plane_count * plane_count * TILE_WIDTH

    @inline
    def list_samples(
        low: Pointer, high: Pointer, segments: NDArray[np.int64], sample_offsets: Pointer, list_starts: Pointer
    ) -> None:
        """List the samples of the row with the planes `low` and `high`, for each of `segments` and each nonzero code.

        The lists go to `sample_offsets` from `list_starts[0]` on, and the end of each to the next of `list_starts`.
        Each list touches `row_sums.LIST_PADDING` entries past its samples.
        """
        sample_masks = allocate_stack(np.uint64, SEGMENT_WORDS)
        for segment in rolled(len(segments) - 1):
            first_word = segments[segment]
            word_count = segments[segment + 1] - first_word
            for plane in rolled(plane_count):
                for word in range(word_count):
                    sample_masks[word] = select_code(low[first_word + word], high[first_word + word], plane + 1)
                list_bounds = get_pointer(list_starts, segment * plane_count + plane)
                target = get_pointer(sample_offsets, list_bounds[0])
                list_bounds[1] = list_bounds[0] + list_row_offsets(sample_masks, word_count, STORED_PLANE_COUNT, target)

    @inline
    def count_products(
        simd_tile: Pointer,
        segments: NDArray[np.int64],
        first_case_word: int,
        row_count: int,
        sample_offsets: Pointer,
        list_starts: Pointer,
        products: Pointer,
    ) -> None:
        """Fill `products[row, class, row plane, column plane, column]` for the columns of `simd_tile`.

        `sample_offsets` and `list_starts` are what `list_samples` wrote for `row_count` consecutive rows.
        """
        segment_count = len(segments) - 1
        for segment in rolled(segment_count):
            samples = get_pointer(simd_tile, get_first_row_index(segments, segment) * WORDS_PER_SAMPLE)
            class_index = int(segments[segment] >= first_case_word)
            continues_class = segments[segment] != class_index * first_case_word
            for row in rolled(row_count):
                for plane in rolled(plane_count):
                    list_bounds = get_pointer(list_starts, (row * segment_count + segment) * plane_count + plane)
                    class_offset = (CLASS_COUNT * row + class_index) * class_stride
                    counts = get_pointer(products, class_offset + plane * plane_count * TILE_WIDTH)
                    sample_list = get_pointer(sample_offsets, list_bounds[0])
                    sum_samples(samples, sample_list, list_bounds[1] - list_bounds[0], counts, continues_class)
        if plane_count == MAX_PLANE_COUNT:
            for row in rolled(row_count):
                _subtract_missing_calls(get_pointer(products, CLASS_COUNT * row * class_stride))

    return ProductCounter(list_samples, count_products)
