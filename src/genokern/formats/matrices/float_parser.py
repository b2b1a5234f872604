"""The compiled parser for lines of a name and numbers. Each number is rounded to float64 and then to float32.

Every helper takes a pointer to text that ends with a line ending, and relies on that to stop.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer

# The flags that describe a number's decimal separator. A comma's flags are a point's, shifted left by one.
HAS_POINT = 1
HAS_COMMA = 2
HAS_DECIMAL_POINT = 4
"""The point cannot be a thousands separator."""
HAS_DECIMAL_COMMA = 8
"""The comma cannot be a thousands separator."""
IS_INTEGER = 16
"""The number is not zero and has no separator."""
_DEFERRED = -1
"""The value of the flags for a cell that Python must parse."""

_SPACE = ord(" ")
_TAB = ord("\t")
_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")
_QUOTE = ord('"')
_MINUS = ord("-")
_PLUS = ord("+")
_ZERO = ord("0")
_POINT = ord(".")
_COMMA = ord(",")
_HASH = ord("#")
_EXCLAMATION_MARK = ord("!")
_LOWERCASE_A = ord("a")
_LOWERCASE_E = ord("e")
_LOWERCASE_N = ord("n")
_LOWERCASE_BIT = 0x20

_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(81)])
_MAX_MANTISSA_DIGITS = 18
_MAX_EXPONENT_DIGITS = 3
_MAX_EXACT_POWER = 22
_TRUNCATED_BIT_COUNT = 29
"""The low bits of a float64's significand that a float32 lacks."""
ROW_INFO = np.dtype([(name, np.int64) for name in ("line_start", "name_start", "name_stop", "flags")])
"""For each row: the offsets of its line and name in the text, and the union of the flags of its numbers."""


class FieldLayout(NamedTuple):
    """The fields of a row. Indices are 0-based."""

    separator: int
    name_index: int
    """The index of the name, or -1 if rows have no names."""
    value_start: int
    value_stop: int
    min_field_count: int
    """A row can end after this many fields."""
    field_count: int
    padding_count: int
    """The number of empty fields that a typical row has after `field_count`."""


@inline
def _is_line_end(character: int) -> bool:
    return (character == _LINE_FEED) | (character == _CARRIAGE_RETURN)


@inline
def _is_separator(character: int, separator: int) -> bool:
    return (character == separator) | ((separator == _SPACE) & (character == _TAB))


@inline
def _skip_whitespace(text: Pointer, position: int, separator: int) -> int:
    """Return the first offset from `position` on that is not a space, nor a tab unless that is the `separator`."""
    while text[position] == _SPACE or (text[position] == _TAB and separator != _TAB):
        position += 1
    return position


@inline
def _find_field_end(text: Pointer, position: int, separator: int) -> int:
    """Return the offset of the `separator` or line ending after the field at `position`, which may be quoted."""
    is_quoted = text[position] == _QUOTE
    is_inside_quotes = False
    while not _is_line_end(text[position]) and (is_inside_quotes or not _is_separator(text[position], separator)):
        is_inside_quotes ^= is_quoted & (text[position] == _QUOTE)
        position += 1
    return position


@inline
def _parse_digits(text: Pointer, position: int, initial_value: int) -> tuple[int, int]:
    """Return the offset after the digits at `position`, and `initial_value` with those digits appended."""
    stop = to_int64(position)
    value = to_int64(initial_value)
    while _ZERO <= text[stop] <= _ZERO + 9:
        value = 10 * value + to_int64(text[stop]) - _ZERO
        stop += 1
    return stop, value


@inline
def _parse_number(text: Pointer, start: int, other_decimal_separator: int) -> tuple[int, float, int]:
    """Return the stop offset, value and flags of the number at `start`, with a point or `other_decimal_separator`.

    The stop is `start` if there is no number, or if correct rounding needs Python's parser.
    """
    digit_start = start + ((text[start] == _MINUS) | (text[start] == _PLUS))
    integer_stop, mantissa = _parse_digits(text, digit_start, 0)
    stop = integer_stop
    power = 0
    flags = IS_INTEGER * (mantissa > 0)
    if (text[integer_stop] == _POINT) | (text[integer_stop] == other_decimal_separator):
        stop, mantissa = _parse_digits(text, integer_stop + 1, mantissa)
        power = integer_stop + 1 - stop
        # A thousands separator has 1 to 3 digits before it without a leading zero, 3 after it, and no exponent.
        is_decimal = (power != -3) | (text[digit_start] == _ZERO)
        is_decimal = is_decimal | (integer_stop - digit_start > 3) | (integer_stop == digit_start)
        is_decimal |= text[stop] | _LOWERCASE_BIT == _LOWERCASE_E
        flags = (HAS_POINT + HAS_DECIMAL_POINT * is_decimal) << (text[integer_stop] != _POINT)
    digit_count = integer_stop - digit_start - power
    if digit_count > _MAX_MANTISSA_DIGITS:
        # Leading zeros do not overflow the mantissa.
        while text[digit_start] == _ZERO or digit_start == integer_stop:
            digit_count -= digit_start != integer_stop
            digit_start += 1
        digit_count = max(digit_count, 1)
    if text[stop] | _LOWERCASE_BIT == _LOWERCASE_E:
        exponent_start = stop + 1 + ((text[stop + 1] == _MINUS) | (text[stop + 1] == _PLUS))
        exponent_stop, exponent = _parse_digits(text, exponent_start, 0)
        power += -exponent if text[stop + 1] == _MINUS else exponent
        stop = exponent_stop
        digit_count *= 0 < exponent_stop - exponent_start <= _MAX_EXPONENT_DIGITS
    if not (0 < digit_count <= _MAX_MANTISSA_DIGITS and abs(power) < len(_POWERS_OF_TEN)):
        return start, 0.0, 0
    value = allocate_stack(np.float64, 1)
    value[0] = mantissa / _POWERS_OF_TEN[-power] if power <= 0 else mantissa * _POWERS_OF_TEN[power]
    if mantissa >= 2**53 or abs(power) > _MAX_EXACT_POWER:
        # The error is a few ULPs of a float64, which matters only near a tie between two float32, or for a subnormal.
        truncated_bits = cast_pointer(value, np.int64)[0] & ((1 << _TRUNCATED_BIT_COUNT) - 1)
        if abs(truncated_bits - (1 << (_TRUNCATED_BIT_COUNT - 1))) < 8 or value[0] < 1e-37:
            return start, 0.0, 0
    cast_pointer(value, np.int64)[0] |= to_int64(text[start] == _MINUS) << 63
    return stop, value[0], flags


@inline
def _parse_cell(text: Pointer, start: int, separator: int) -> tuple[int, float, int]:
    """Return the stop offset, value and flags of the field at `start`, which may be quoted, empty, NA or NaN.

    The flags are `_DEFERRED` if Python must parse the field.
    """
    is_quoted = text[start] == _QUOTE
    stop, value, flags = _parse_number(text, start + is_quoted, _COMMA if is_quoted or separator != _COMMA else _POINT)
    if stop == start + is_quoted:
        value = np.nan
        if text[stop] | _LOWERCASE_BIT == _LOWERCASE_N and text[stop + 1] | _LOWERCASE_BIT == _LOWERCASE_A:
            stop += 2 + (text[stop + 2] | _LOWERCASE_BIT == _LOWERCASE_N)
    has_end_quote = is_quoted & (text[stop] == _QUOTE)
    field_end = stop + has_end_quote
    if has_end_quote == is_quoted and (text[field_end] == separator or _is_line_end(text[field_end])):
        return field_end, value, flags
    return _find_field_end(text, start, separator), np.nan, _DEFERRED


@inline
def _skip_empty_fields(text: Pointer, position: int, separator: int) -> int:
    """Return the first offset from `position` on that is not whitespace, a quote or the `separator`."""
    while text[position] in (_SPACE, _TAB, _QUOTE) or text[position] == separator:
        position += 1
    return position


@inline
def _skip_comment(text: Pointer, line_start: int, layout: FieldLayout) -> int:
    """Return the end of the line if it is a comment, and else `line_start`. A comment is too short to be a row."""
    if text[line_start] not in (_HASH, _EXCLAMATION_MARK):
        return line_start
    position = line_start
    separator_count = 0
    while not _is_line_end(text[position]):
        separator_count += _is_separator(text[position], layout.separator)
        position += 1
    return position if separator_count < layout.value_stop - 1 or layout.separator == _SPACE else line_start


@inline
def _has_shifted_fields(text: Pointer, start: int, line_end: int, layout: FieldLayout) -> bool:
    """Return whether the empty fields from `start` to `line_end` suggest that a row gained or lost a field."""
    padding_count = 0
    for position in range(start, line_end):
        padding_count += text[position] == layout.separator
    if layout.separator == _SPACE:
        return False
    if layout.field_count > layout.value_stop:
        # A surplus value has moved into a trailing column that is not parsed.
        return padding_count > layout.padding_count
    # The padding has moved into the last value.
    return padding_count < layout.padding_count and text[start - 1] == layout.separator


@kernel
def parse_rows(
    characters: NDArray[np.uint8],
    layout: FieldLayout,
    values: NDArray[np.float32],
    row_info: NDArray[np.void],
    deferred_cells: NDArray[np.int64],
) -> tuple[int, int, int, int]:
    """Parse `characters`, which ends with a line ending, into `values[row, value]` and `row_info` of `ROW_INFO`.

    Both have one more row than the text. `deferred_cells` is `[values.size, 3]`, and receives the flat index, start and
    stop of each cell that Python must parse. Return the numbers of rows, deferred cells and comments, and the offset of
    the first line with the wrong number of fields, or -1.
    """
    text = get_pointer(characters, 0)
    flat_values = get_pointer(values, 0)
    separator = layout.separator
    value_count = layout.value_stop - layout.value_start
    position = 0
    row_count = 0
    deferred_count = 0
    comment_count = 0
    while position < len(characters):
        line_start = position
        comment_end = _skip_comment(text, line_start, layout)
        comment_count += comment_end > line_start
        content_start = _skip_empty_fields(text, comment_end, separator)
        if _is_line_end(text[content_start]):
            position = content_start + 1
            continue
        row = row_info[row_count]
        for field_index in range(layout.value_start):
            start = _skip_whitespace(text, position, separator)
            position = _find_field_end(text, start, separator) + 1
            if field_index == layout.name_index:
                row["name_start"] = start
                row["name_stop"] = position - 1
            if _is_line_end(text[position - 1]):
                return row_count, deferred_count, comment_count, line_start
        row_flags = 0
        for cell_index in range(row_count * value_count, (row_count + 1) * value_count):
            stop, flat_values[cell_index], flags = _parse_number(
                text, position, _POINT if separator == _COMMA else _COMMA
            )
            if (stop == position) | (text[stop] != separator):
                position = _skip_whitespace(text, position, separator)
                stop, flat_values[cell_index], flags = _parse_cell(text, position, separator)
                if flags == _DEFERRED:
                    deferred_cells[deferred_count, 0] = cell_index
                    deferred_cells[deferred_count, 1] = position
                    deferred_cells[deferred_count, 2] = stop
                    deferred_count += 1
                    flags = 0
                if _is_line_end(text[stop]) and (
                    cell_index < (row_count + 1) * value_count - 1 or (separator == _SPACE and stop == position)
                ):
                    return row_count, deferred_count, comment_count, line_start
            row_flags |= flags
            position = stop + 1
        for field_index in range(layout.value_stop, layout.field_count):
            start = position - 1 if _is_line_end(text[position - 1]) else _skip_whitespace(text, position, separator)
            is_absent = start < position or (separator == _SPACE and _is_line_end(text[start]))
            if is_absent and field_index < layout.min_field_count:
                return row_count, deferred_count, comment_count, line_start
            position = _find_field_end(text, start, separator) + 1
            if field_index == layout.name_index:
                row["name_start"] = start
                row["name_stop"] = position - 1
        line_end = _skip_empty_fields(text, position - 1, separator)
        if not _is_line_end(text[line_end]) or _has_shifted_fields(text, position - 1, line_end, layout):
            return row_count, deferred_count, comment_count, line_start
        row["line_start"] = line_start
        row["flags"] = row_flags
        position = line_end
        row_count += 1
    return row_count, deferred_count, comment_count, -1
