"""The CPU forms of the intrinsics that have a special code path, against NumPy."""

import numpy as np
import pytest

from genokern.jit.atomics import compare_and_swap, fetch_add, fetch_max, fetch_or
from genokern.jit.cpu import CAN_COMPRESS, kernel
from genokern.jit.integer_intrinsics import bit_length, count_trailing_zeros, multiply_high, popcount
from genokern.jit.logarithm import approximate_log2
from genokern.jit.memory import get_pointer, get_text_address, pointer_from_address, prefetch
from genokern.jit.vector import approximate_reciprocal, compress, convert, full_add, load, store


def test_atomic_updates_return_the_previous_value():
    @kernel
    def update_cell(cells):
        cell = get_pointer(cells, 0)
        return (
            fetch_add(cell, 3),
            fetch_or(cell, 16),
            fetch_max(cell, -1),
            fetch_max(cell, 30),
            compare_and_swap(cell, 0, 1),
            compare_and_swap(cell, 30, 2),
        )

    cells = np.array([5])
    assert update_cell(cells) == (5, 8, 24, 24, 30, 30)
    assert cells.tolist() == [2]


@pytest.mark.parametrize(("word", "trailing_zero_count"), [(0, 64), (40, 3), (2**64 - 1, 0)])
def test_integer_intrinsics_match_python(word, trailing_zero_count):
    @kernel
    def apply_intrinsics(value):
        return popcount(value), count_trailing_zeros(value), bit_length(value), multiply_high(value, value)

    expected = (word.bit_count(), trailing_zero_count, word.bit_length(), word * word >> 64)
    assert apply_intrinsics(np.uint64(word)) == expected


def test_approximations_are_within_their_error_bounds():
    @kernel
    def approximate_values(integers, logarithms, reciprocals):
        values = convert(load(integers, 0, 16), np.float32)
        store(logarithms, 0, approximate_log2(values))
        store(reciprocals, 0, approximate_reciprocal(values))

    integers = np.arange(1, 17, dtype=np.uint16) ** 3
    logarithms, reciprocals = np.empty((2, 16), np.float32)
    approximate_values(integers, logarithms, reciprocals)
    np.testing.assert_allclose(logarithms, np.log2(integers.astype(float)), atol=5e-7, rtol=2**-22)
    np.testing.assert_allclose(reciprocals, 1 / integers, rtol=1e-4)


def test_full_add_gives_the_parity_and_the_majority():
    @kernel
    def add_rows(rows, results):
        total, carry = full_add(load(rows, 0, 8), load(rows, 8, 8), load(rows, 16, 8))
        store(results, 0, total)
        store(results, 8, carry)

    rows = np.random.default_rng(0).integers(2**64, size=(3, 8), dtype=np.uint64)
    results = np.empty((2, 8), np.uint64)
    add_rows(rows, results)
    first, second, third = rows
    np.testing.assert_array_equal(results, [first ^ second ^ third, first & second | third & (first | second)])


@pytest.mark.skipif(not CAN_COMPRESS, reason="this CPU lacks AVX-512 VBMI2")
def test_compress_moves_selected_lanes_to_the_front():
    @kernel
    def compress_values(values, bit_mask):
        store(values, 0, compress(load(values, 0, 32), bit_mask))

    values = np.arange(32, dtype=np.uint16)
    compress_values(values, np.uint32(1 << 31 | 0b1010))
    assert values[:3].tolist() == [1, 3, 31]


@pytest.mark.parametrize("text", ["ACGT", b"ACGT"])
def test_kernel_reads_text_through_its_address(text):
    @kernel
    def read_byte(address, index):
        pointer = pointer_from_address(address, np.uint8)
        prefetch(pointer)
        return pointer[index]

    assert read_byte(get_text_address(text), 2) == ord("G")
