"""Columns of VCF values, and their conversion to text. An empty string represents a missing value throughout."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.formats.tables.fields import Strings
from genokern.formats.tables.text_output import write_fixed, write_text
from genokern.formats.variants.vcf_header import FieldDeclaration, FieldType
from genokern.jit.cpu import kernel

GENOTYPE_FIELD_NAME = "GT"
MISSING_INTEGER = -(2**31)
"""The missing value of an integer array, as in BCF. That of a floating-point array is NaN."""

_MISSING_MARKER = ord(".")
_LINE_FEED = ord("\n")
# A sign, 19 digits and a decimal point.
_MAX_NUMBER_LENGTH = 21
# The vector stores of `write_text` and `write_fixed` overwrite up to 32 bytes after their text.
_OUTPUT_PADDING_BYTES = 64
# VCF 4.3, section 1.2.
_RESERVED_CHARACTERS = "%:;=,\r\n\t"
_PERCENT_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in _RESERVED_CHARACTERS}
_IS_RESERVED_BYTE = np.isin(np.arange(256), list(_PERCENT_ESCAPES))


class VcfColumn(NamedTuple):
    """The values of one field for consecutive rows. A row is a record, or in a FORMAT field one sample of a record."""

    values: NDArray[Any] | Strings
    """The values of all rows in one dimension. A flag is a boolean, and a genotype is a list of allele indices."""
    value_counts: NDArray[np.integer] | None = None
    """The number of values in each row. By default, each row has one."""

    @classmethod
    def from_values(cls, values: Iterable[str | float | None]) -> "VcfColumn":
        """Return a column with one of `values` in each row. They are all strings or all numbers, or None if missing."""
        values = list(values)
        if any(isinstance(value, str) for value in values):
            return cls(Strings.from_values(value or "" for value in values))
        return cls(np.array(values, np.float64))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[str | float | None]]) -> "VcfColumn":
        """Return a column with the values of each list of `rows` in one row. The values are as for `from_values`."""
        values = cls.from_values(itertools.chain.from_iterable(rows)).values
        return cls(values, np.array([len(row) for row in rows], np.int64))


def format_field(declaration: FieldDeclaration, column: VcfColumn, includes_key: bool = False) -> Strings:
    """Return the text of each row of `column`, a field with `declaration`. It starts with `NAME=` if `includes_key`."""
    values = column.values
    if isinstance(values, Strings):
        values = _escape_strings(values)
    elif declaration.type == FieldType.FLAG:
        return Strings.from_values(["", declaration.name])[(values > 0).astype(np.intp)]
    elif declaration.significant_digits is not None:
        values = _format_significant_digits(values, declaration.significant_digits)
    separator = "/" if declaration.name == GENOTYPE_FIELD_NAME else ","
    prefix = f"{declaration.name}=" if includes_key else ""
    return format_column(VcfColumn(values, column.value_counts), separator, declaration.decimals, prefix)


def format_column(column: VcfColumn, separator: str = ",", decimals: int = 0, prefix: str = "") -> Strings:
    """Return the text of each row of `column`: `prefix`, and its values with `decimals`, joined by `separator`."""
    values = column.values if isinstance(column.values, Strings) else _format_fixed_decimals(column.values, decimals)
    if column.value_counts is None and not prefix:
        return values
    value_counts = np.ones(len(values), np.int64) if column.value_counts is None else column.value_counts
    return join_values(values, value_counts, separator, prefix)


def join_values(
    values: Strings, value_counts: NDArray[np.integer], separator: str, prefix: str = "", skips_missing: bool = False
) -> Strings:
    """Return one string for each of `value_counts`: `prefix`, and that many of `values` joined by `separator`.

    A missing value is written as `.`, or is omitted if `skips_missing`. A row without values, or whose only value is
    missing, is missing itself. The result's buffer contains exactly the rows, each followed by a line feed.
    """
    value_offsets = np.append(0, np.cumsum(value_counts, dtype=np.int64))
    if value_offsets[-1] != len(values) or value_counts.min(initial=0) < 0:
        raise ValueError(f"value_counts must be nonnegative and add up to {len(values)}, got {value_offsets[-1]}")
    prefix_bytes = np.frombuffer(prefix.encode(), np.uint8)
    value_bytes = int(values.stops.sum() - values.starts.sum())
    # Each value can add a separator and a missing marker, and each row a prefix and a line feed.
    capacity = value_bytes + 2 * len(values) + len(value_counts) * (len(prefix_bytes) + 1)
    text = np.empty(capacity + _OUTPUT_PADDING_BYTES, np.uint8)
    row_offsets = np.zeros(len(value_offsets), np.int64)
    _write_rows(
        _make_read_only(values.text),
        values.starts,
        values.stops,
        value_offsets,
        prefix_bytes,
        ord(separator),
        skips_missing,
        text,
        row_offsets,
    )
    return Strings(_make_read_only(text[: row_offsets[-1]]), row_offsets[:-1], row_offsets[1:] - 1)


def round_as_written(values: NDArray[np.float64], decimals: int) -> NDArray[np.float64]:
    """Return the numbers that a reader parses after `values` were written with `decimals`."""
    scale = 10.0**decimals
    magnitudes = np.floor(np.abs(values) * scale + 0.5) / scale
    return np.where(values < 0, -magnitudes, magnitudes)


def _make_read_only(text: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a read-only view of `text`. Numba would compile a second kernel for a writable one."""
    view = text.view()
    view.flags.writeable = False
    return view


def _escape_strings(strings: Strings) -> Strings:
    """Return `strings` with percent-encoding for the characters that delimit VCF fields."""
    if not _IS_RESERVED_BYTE[strings.text].any():
        return strings
    return Strings.from_values(string.translate(_PERCENT_ESCAPES) for string in strings.tolist())


def _to_floats(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return a contiguous copy of `values` in which each missing one is NaN."""
    floats = np.array(values, np.float64)
    if values.dtype.kind == "i":
        floats[floats == MISSING_INTEGER] = math.nan
    return floats


def _format_significant_digits(values: NDArray[Any], digit_count: int) -> Strings:
    """Return `values` as `%g` formats them with `digit_count` digits. Each distinct value is formatted once."""
    distinct_values, indices = np.unique(_to_floats(values), return_inverse=True)
    texts = ("" if math.isnan(value) else f"{value:.{digit_count}g}" for value in distinct_values.tolist())
    return Strings.from_values(texts)[indices]


def _format_fixed_decimals(values: NDArray[Any], decimals: int) -> Strings:
    """Return `values` as text with `decimals` decimals."""
    text = np.empty(len(values) * _MAX_NUMBER_LENGTH + _OUTPUT_PADDING_BYTES, np.uint8)
    offsets = np.zeros(len(values) + 1, np.int64)
    _write_numbers(_to_floats(values), decimals, text, offsets)
    return Strings(_make_read_only(text[: offsets[-1]]), offsets[:-1], offsets[1:])


@kernel
def _write_numbers(
    values: NDArray[np.float64], decimals: int, text: NDArray[np.uint8], offsets: NDArray[np.int64]
) -> None:
    """Write `values` with `decimals` to `text`, which is padded. Value `i` ends at `offsets[i + 1]`; NaN is empty."""
    cursor = 0
    for index in range(len(values)):
        if not math.isnan(values[index]):
            cursor = write_fixed(text, cursor, values[index], decimals)
        offsets[index + 1] = cursor


@kernel
def _write_rows(
    source: NDArray[np.uint8],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    value_offsets: NDArray[np.int64],
    prefix: NDArray[np.uint8],
    separator: int,
    skips_missing: bool,
    text: NDArray[np.uint8],
    row_offsets: NDArray[np.int64],
) -> None:
    """Write the rows of `join_values` to `text`, which is padded, and their ends to `row_offsets[1:]`.

    Value `i` is `source[starts[i]:stops[i]]`. Row `r` has the values from `value_offsets[r]` to `value_offsets[r + 1]`.
    """
    cursor = 0
    for row in range(len(value_offsets) - 1):
        omits_missing = skips_missing or value_offsets[row + 1] - value_offsets[row] == 1
        is_first_value = True
        for index in range(value_offsets[row], value_offsets[row + 1]):
            is_missing = starts[index] == stops[index]
            if is_missing and omits_missing:
                continue
            if is_first_value:
                cursor = write_text(prefix, 0, len(prefix), text, cursor)
                is_first_value = False
            else:
                text[cursor] = separator
                cursor += 1
            if is_missing:
                text[cursor] = _MISSING_MARKER
                cursor += 1
            else:
                cursor = write_text(source, starts[index], stops[index], text, cursor)
        text[cursor] = _LINE_FEED
        cursor += 1
        row_offsets[row + 1] = cursor
