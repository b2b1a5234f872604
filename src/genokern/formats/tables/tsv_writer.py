"""Tab-separated output for millions of rows, with text taken from the input and numbers beyond float64's range."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from genokern.formats.tables.escaping import FORMULA_PREFIXES, escape_name
from genokern.formats.tables.fields import Strings
from genokern.formats.tables.text_output import WRITE_PADDING, write_exponential, write_fixed, write_text
from genokern.jit.cpu import kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros
from genokern.jit.vector import load, movemask

if TYPE_CHECKING:
    from pandas import DataFrame

_TAB = ord("\t")
_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")
_QUOTE = ord('"')
_IS_FORMULA_START = np.isin(np.arange(256), [ord(prefix) for prefix in (*FORMULA_PREFIXES, " ")])
_MAX_NUMBER_LENGTH = 28
_VECTOR_BYTES = 32
_MISSING_VALUE = np.frombuffer(b"NA", np.uint8)


@dataclass(frozen=True)
class FixedColumn:
    """Numbers to print with `decimals` digits after the point, or as integers by default. NaN is printed as NA."""

    values: NDArray[np.number]
    decimals: int = 0


@dataclass(frozen=True)
class ExponentialColumn:
    """Positive numbers, given by their natural `logarithms`, to print like `1.2345e-678`. NaN is printed as NA."""

    logarithms: NDArray[np.float64]
    decimals: int


type Column = Strings | FixedColumn | ExponentialColumn


def format_header(names: Iterable[str]) -> bytes:
    """Return the header line for the column `names`."""
    return "\t".join(map(escape_name, names)).encode() + b"\n"


def to_data_frame(columns: Mapping[str, Column]) -> "DataFrame":
    """Return `columns` as a pandas data frame, without escaping or rounding."""
    import pandas

    def convert_column(column: Column) -> object:
        if isinstance(column, Strings):
            # Names recur, and each is decoded once.
            name_indices, _ = pandas.factorize(_compute_span_keys(column))
            first_indices = np.flatnonzero(np.diff(np.maximum.accumulate(name_indices), prepend=-1))
            return pandas.array(column[first_indices].tolist(), dtype="str").take(name_indices)
        return column.values if isinstance(column, FixedColumn) else np.exp(column.logarithms)

    return pandas.DataFrame({name: convert_column(column) for name, column in columns.items()})


def format_rows(columns: Sequence[Column], row_count: int, escape: bool = True) -> memoryview:
    """Return the `row_count` lines of `columns`. Text goes through `escape_name` if `escape` is true."""
    if escape:
        columns = [_escape_strings(column) if isinstance(column, Strings) else column for column in columns]
    # Each row gets a slot of its maximum length. The slots are filled column by column, and then compacted.
    slot_sizes = np.full(row_count, WRITE_PADDING, np.int64)
    for column in columns:
        slot_sizes += 1 + (column.stops - column.starts if isinstance(column, Strings) else _MAX_NUMBER_LENGTH)
    starts = np.cumsum(slot_sizes) - slot_sizes
    cursors = starts.copy()
    text = np.empty(int(slot_sizes.sum()), np.uint8)
    for column in columns:
        if isinstance(column, Strings):
            _append_strings(text, cursors, column.text, column.starts, column.stops)
        elif isinstance(column, FixedColumn):
            _append_numbers(text, cursors, np.array(column.values, np.float64), column.decimals, False)
        else:
            _append_numbers(text, cursors, column.logarithms / math.log(10), column.decimals, True)
    return text[: _compact_rows(text, starts, cursors)].data


def _compute_span_keys(strings: Strings) -> NDArray[np.int64]:
    """Return an integer for each of `strings` that identifies its span of the buffer."""
    return strings.starts + strings.stops * (len(strings.text) + 1)


def _escape_strings(strings: Strings) -> Strings:
    """Return `strings` with `escape_name` applied. Few names need it, so a kernel selects the candidates."""
    candidate_mask = np.empty(len(strings), np.bool_)
    if not _mark_escape_candidates(strings.text, strings.starts, strings.stops, candidate_mask):
        return strings
    candidates = strings[candidate_mask]
    # Names recur, and each is escaped once.
    _, first_indices, name_indices = np.unique(_compute_span_keys(candidates), return_index=True, return_inverse=True)
    escaped_names = Strings.from_values(map(escape_name, candidates[first_indices].tolist()))[name_indices]
    # The buffer can be far larger than these rows, so only their bytes are copied.
    return Strings.concatenate([strings]).replace_items(np.flatnonzero(candidate_mask), escaped_names)


@kernel
def _mark_escape_candidates(
    text: NDArray[np.uint8], starts: NDArray[np.int64], stops: NDArray[np.int64], candidate_mask: NDArray[np.bool_]
) -> int:
    """Set `candidate_mask[row]` if `escape_name` may change `text[starts[row]:stops[row]]`, and return their count.

    `starts`, `stops` and `candidate_mask` are [row]. `text` needs no padding.
    """
    candidate_count = 0
    for row in range(len(starts)):
        offset = starts[row]
        stop = stops[row]
        is_candidate = stop - offset > 1 and _IS_FORMULA_START[text[offset]]
        while offset < stop and offset + _VECTOR_BYTES <= len(text):
            chunk = load(text, offset, _VECTOR_BYTES)
            special_bits = movemask((chunk == _QUOTE) | (chunk <= _CARRIAGE_RETURN))
            first_special_index = count_trailing_zeros(special_bits | 1 << _VECTOR_BYTES)
            is_candidate |= first_special_index < min(stop - offset, _VECTOR_BYTES)
            offset += _VECTOR_BYTES
        while offset < stop:
            is_candidate |= text[offset] == _QUOTE or text[offset] <= _CARRIAGE_RETURN
            offset += 1
        candidate_mask[row] = is_candidate
        candidate_count += is_candidate
    return candidate_count


@kernel
def _append_strings(
    text: NDArray[np.uint8],
    cursors: NDArray[np.int64],
    source: NDArray[np.uint8],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
) -> None:
    """Write `source[starts[row]:stops[row]]` and a tab at `text[cursors[row]]`, and advance the cursor.

    `cursors`, `starts` and `stops` are [row]. Each row's slot in `text` ends with `WRITE_PADDING` unused bytes.
    """
    for row in range(len(cursors)):
        cursor = write_text(source, starts[row], stops[row], text, cursors[row])
        text[cursor] = _TAB
        cursors[row] = cursor + 1


@kernel
def _append_numbers(
    text: NDArray[np.uint8], cursors: NDArray[np.int64], values: NDArray[np.float64], decimals: int, is_log10: bool
) -> None:
    """Write `values[row]` with `decimals` digits and a tab at `text[cursors[row]]`, and advance the cursor.

    If `is_log10`, the values are logarithms of the numbers, which are written with an exponent. `cursors` and `values`
    are [row]. Each row's slot in `text` ends with `WRITE_PADDING` unused bytes.
    """
    for row in range(len(cursors)):
        cursor = cursors[row]
        value = values[row]
        if math.isnan(value):
            cursor = write_text(_MISSING_VALUE, 0, len(_MISSING_VALUE), text, cursor)
        elif is_log10:
            cursor = write_exponential(text, cursor, value, decimals)
        else:
            cursor = write_fixed(text, cursor, value, decimals)
        text[cursor] = _TAB
        cursors[row] = cursor + 1


@kernel
def _compact_rows(text: NDArray[np.uint8], starts: NDArray[np.int64], stops: NDArray[np.int64]) -> int:
    """Move each `text[starts[row]:stops[row]]` forward, with a line feed for its last tab, and return the length.

    `starts` and `stops` are [row]. At least `WRITE_PADDING` unused bytes follow each row.
    """
    cursor = 0
    for row in range(len(starts)):
        cursor = write_text(text, starts[row], stops[row], text, cursor)
        text[cursor - 1] = _LINE_FEED
    return cursor
