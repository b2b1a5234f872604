"""Helpers with which kernels write strings and decimal numbers into a text buffer.

Each writes at `text[cursor]` and returns the cursor after its output. It may overwrite `WRITE_PADDING` further bytes.
"""

import math

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import count_trailing_zeros, to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import cast_pointer, get_pointer
from genokern.jit.vector import load, store

WRITE_PADDING = 32
_POINT = ord(".")
_MINUS = ord("-")
_PLUS = ord("+")
_EXPONENT_MARKER = ord("e")
_MAX_DECIMALS = 16
_POWERS_OF_TEN = 10 ** np.arange(_MAX_DECIMALS + 1, dtype=np.uint64)
_INFINITY = np.frombuffer(b"inf", np.uint8)


@inline
def write_text(source: NDArray[np.uint8], start: int, stop: int, text: NDArray[np.uint8], cursor: int) -> int:
    """Write `source[start:stop]` at `text[cursor]`, and return the new cursor. `source` needs no padding."""
    if stop + WRITE_PADDING <= len(source):
        for chunk_index in rolled((stop - start + WRITE_PADDING - 1) // WRITE_PADDING):
            offset = WRITE_PADDING * chunk_index
            store(text, cursor + offset, load(source, start + offset, WRITE_PADDING))
    else:
        for index in rolled(stop - start):
            get_pointer(text, cursor)[index] = get_pointer(source, start)[index]
    return cursor + stop - start


@inline
def _write_digit_group(text: NDArray[np.uint8], cursor: int, value: int, min_digits: int) -> int:
    """Write `value`, which is below 10**8, with at least `min_digits` digits, and return the new cursor.

    The digits are computed in parallel in one word, which is split into fields of 4, then 2, then 1 digits.
    The multiplications by 10486 / 2**20 and 103 / 2**10 divide each field by 100 and by 10.
    """
    quotients = to_int64(np.uint32(value) // np.uint32(10_000))
    word = quotients | (value - 10_000 * quotients) << 32
    quotients = (word * 10486 >> 20) & 0x0000007F0000007F
    word = quotients | (word - 100 * quotients) << 16
    quotients = (word * 103 >> 10) & 0x000F000F000F000F
    word = quotients | (word - 10 * quotients) << 8
    leading_zero_count = min(count_trailing_zeros(word) >> 3, 8 - min_digits)
    cast_pointer(get_pointer(text, cursor), np.int64)[0] = (word | 0x3030303030303030) >> 8 * leading_zero_count
    return cursor + 8 - leading_zero_count


@inline
def write_digits(text: NDArray[np.uint8], cursor: int, value: int, min_digits: int) -> int:
    """Write the non-negative `value`, padded with zeros to `min_digits`, and return the new cursor."""
    remainder = np.uint64(value)
    min_remaining_digits = to_int64(min_digits)
    group_count = 1
    while group_count < 3 and (remainder >= _POWERS_OF_TEN[8 * group_count] or min_remaining_digits > 8 * group_count):
        group_count += 1
    while group_count > 1:
        group_count -= 1
        divisor = _POWERS_OF_TEN[8 * group_count]
        min_group_digits = max(min_remaining_digits - 8 * group_count, 1)
        cursor = _write_digit_group(text, cursor, to_int64(remainder // divisor), min_group_digits)
        remainder = remainder % divisor
        min_remaining_digits = 8 * group_count
    return _write_digit_group(text, cursor, to_int64(remainder), min_remaining_digits)


@inline
def _write_scaled_integer(text: NDArray[np.uint8], cursor: int, value: int, decimals: int) -> int:
    """Write `value / 10**decimals` with `decimals` digits after the point, and return the new cursor."""
    if not decimals:
        return write_digits(text, cursor, value, 1)
    stop = write_digits(text, cursor, value, decimals + 1)
    store(text, stop - decimals + 1, load(text, stop - decimals, _MAX_DECIMALS))
    text[stop - decimals] = _POINT
    return stop + 1


@inline
def write_fixed(text: NDArray[np.uint8], cursor: int, value: float, decimals: int) -> int:
    """Write `value`, which is not NaN, with `decimals` digits after the point, and return the new cursor."""
    text[cursor] = _MINUS
    start = cursor + (value < 0)
    if math.isinf(value):
        return write_text(_INFINITY, 0, len(_INFINITY), text, start)
    return _write_scaled_integer(text, start, int(abs(value) * _POWERS_OF_TEN[decimals] + 0.5), decimals)


@inline
def write_exponential(text: NDArray[np.uint8], cursor: int, log10_value: float, decimals: int) -> int:
    """Write `10**log10_value` like `1.25e-678`, with `decimals` digits after the point, and return the new cursor."""
    scale = to_int64(_POWERS_OF_TEN[decimals])
    exponent = math.floor(log10_value)
    mantissa = int(10.0 ** (log10_value - exponent) * scale + 0.5)
    if mantissa >= 10 * scale:
        mantissa = scale
        exponent += 1
    cursor = _write_scaled_integer(text, cursor, mantissa, decimals)
    text[cursor] = _EXPONENT_MARKER
    text[cursor + 1] = _MINUS if exponent < 0 else _PLUS
    return write_digits(text, cursor + 2, abs(exponent), 2)
