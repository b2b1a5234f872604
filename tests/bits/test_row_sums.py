import numpy as np
import pytest

from genokern.bits import row_sums
from genokern.bits.row_sums import LIST_PADDING, TILE_WIDTH, TILE_WORDS, get_first_row_index, list_row_offsets
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import get_pointer
from genokern.jit.vector import load


@inline
def read_plane(row, plane):
    return load(row, 0, TILE_WORDS)


sum_rows = row_sums.create_row_summer(read_plane, plane_count=1)


@kernel
def count_common_bits(tile, segments, selection, offsets, counts):
    for segment in range(len(segments) - 1):
        word_count = segments[segment + 1] - segments[segment]
        length = list_row_offsets(get_pointer(selection, segments[segment]), word_count, 1, get_pointer(offsets, 0))
        first_row = get_pointer(tile, get_first_row_index(segments, segment) * TILE_WORDS)
        sum_rows(first_row, get_pointer(offsets, 0), length, get_pointer(counts, 0), segment > 0)


def generate_words(generator, shape, density):
    bits = generator.random((*shape[:-1], 64 * shape[-1])) < density
    return np.packbits(bits, axis=-1).view(np.uint64)


@pytest.mark.parametrize("item_count", [1, TILE_WIDTH - 1, TILE_WIDTH])
@pytest.mark.parametrize("word_count", [1, 63, 64, 200])
@pytest.mark.parametrize("density", [0, 0.01, 0.5, 1])
def test_row_sums_equal_popcount_of_common_bits(item_count, word_count, density):
    generator = np.random.default_rng(0)
    matrix = generate_words(generator, (item_count, 1, word_count), max(density, 0.3))
    selection = generate_words(generator, (word_count,), density)
    items = generator.permutation(item_count)
    segments = row_sums.split_into_segments([0, word_count])
    [tile] = row_sums.to_tile_layout(matrix, items, segments, 1)
    counts = np.full(TILE_WIDTH, -1, np.int32)
    count_common_bits(tile, segments, selection, np.empty(64 * word_count + LIST_PADDING, np.uint16), counts)
    expected = np.bitwise_count(matrix[items, 0] & selection).sum(axis=1)
    np.testing.assert_array_equal(counts[:item_count], expected)
    assert not counts[item_count:].any()
