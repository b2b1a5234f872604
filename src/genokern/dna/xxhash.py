"""XXH64 of one input in each lane of a vector."""

from collections.abc import Callable
from typing import Any

import numpy as np

from genokern.jit.cpu import inline
from genokern.jit.loops import rolled
from genokern.jit.vector import Vector, splat

_PRIME_1 = np.uint64(0x9E3779B185EBCA87)
_PRIME_2 = np.uint64(0xC2B2AE3D27D4EB4F)
_PRIME_3 = np.uint64(0x165667B19E3779F9)
_PRIME_4 = np.uint64(0x85EBCA77C2B2AE63)
_PRIME_5 = np.uint64(0x27D4EB2F165667C5)
_STRIPE_BYTES = 32


@inline
def _rotate_left(value: Vector, bit_count: int) -> Vector:
    return value << bit_count | value >> 64 - bit_count


@inline
def _apply_round(state: Vector, word: Vector) -> Vector:
    return _rotate_left(word * _PRIME_2 + state, 31) * _PRIME_1


def create_hasher(read_word: Callable[[Any, int], Vector]) -> Callable[[Any, int, int], Vector]:
    """Return a helper `(source, length, seed)` that hashes `length` bytes of each lane of `source`.

    `read_word(source, offset)` returns eight bytes of each lane as a little-endian uint64. The last word may extend
    past `length`, and those bytes are ignored.
    """

    @inline
    def hash_lanes(source: Any, length: int, seed: int) -> Vector:
        seeds = splat(np.uint64(seed), read_word(source, 0))
        zeros = seeds & 0
        state = seeds + _PRIME_5
        offset = length & -_STRIPE_BYTES
        if offset:
            first = seeds + _PRIME_1 + _PRIME_2
            second = seeds + _PRIME_2
            third = seeds
            fourth = seeds - _PRIME_1
            for stripe in rolled(length // _STRIPE_BYTES):
                first = _apply_round(first, read_word(source, _STRIPE_BYTES * stripe))
                second = _apply_round(second, read_word(source, _STRIPE_BYTES * stripe + 8))
                third = _apply_round(third, read_word(source, _STRIPE_BYTES * stripe + 16))
                fourth = _apply_round(fourth, read_word(source, _STRIPE_BYTES * stripe + 24))
            state = (
                _rotate_left(first, 1) + _rotate_left(second, 7) + _rotate_left(third, 12) + _rotate_left(fourth, 18)
            )
            for accumulator in (first, second, third, fourth):
                state = (state ^ _apply_round(zeros, accumulator)) * _PRIME_1 + _PRIME_4
        state += length
        for _ in rolled(length - offset >> 3):
            state = _rotate_left(state ^ _apply_round(zeros, read_word(source, offset)), 27) * _PRIME_1 + _PRIME_4
            offset += 8
        if length & 7:
            tail = read_word(source, offset)
            if length & 4:
                state = _rotate_left(state ^ (tail & 0xFFFFFFFF) * _PRIME_1, 23) * _PRIME_2 + _PRIME_3
                tail = tail >> 32
            for _ in rolled(length & 3):
                state = _rotate_left(state ^ (tail & 0xFF) * _PRIME_5, 11) * _PRIME_1
                tail = tail >> 8
        state = (state ^ state >> 33) * _PRIME_2
        state = (state ^ state >> 29) * _PRIME_3
        return state ^ state >> 32

    return hash_lanes
