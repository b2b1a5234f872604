"""Parsing one block of lines of a table of numbers, and filtering the rows that contain no data."""

import csv
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.matrices import float_parser
from genokern.formats.matrices.float_parser import HAS_COMMA, HAS_POINT, ROW_INFO, FieldLayout
from genokern.formats.matrices.matrix_types import RowBatch, format_name
from genokern.formats.matrices.number_cells import is_spreadsheet_error, parse_number, unescape_field
from genokern.formats.matrices.reserved_names import find_reserved_genes
from genokern.formats.matrices.table_layout import TableLayout
from genokern.formats.tables.dialect import split_fields
from genokern.io.input_files import decode_lines
from genokern.io.input_streams import count_lines
from genokern.io.paths import PathLike

COMMENT = "comment"
_QUOTE = ord('"')
_APOSTROPHE = ord("'")
_DEFERRED_BATCH_SIZE = 2**12
_MAX_REPORTED_LINE_BYTES = 2**22


@dataclass
class ParsedBlock:
    """The rows of one block, with what the checks on the entire table need."""

    rows: RowBatch
    filtered_rows: list[tuple[str, str]]
    """The name and reason of each row that contains no data."""
    comment_count: int
    flags: int
    """The union of the `float_parser` flags of all values."""
    first_line_numbers: dict[int, int]
    """For `HAS_POINT` and `HAS_COMMA`, the first line with that character in a number."""
    unnamed_count: int
    unnamed_first_line: int | None
    """The line number of the first row, if it has no name."""
    unnamed_last_line: int | None
    """The line number of the last row, if it has no name."""


class BlockParser:
    """Parses blocks of the table at `path`. If `rows_are_genes`, rows with reserved names are filtered."""

    def __init__(self, layout: TableLayout, path: PathLike, rows_are_genes: bool) -> None:
        self._layout = layout
        self._path = path
        self._rows_are_genes = rows_are_genes
        is_value = np.ones(len(layout.column_names), np.bool_)
        is_value[list(layout.filtered_columns)] = False
        if layout.name_column is not None:
            is_value[layout.name_column] = False
        self.value_columns = np.flatnonzero(is_value)
        if not len(self.value_columns):
            raise InputError(f"{path}, line {layout.header_line_number}: the header names no column of values")
        value_start = int(self.value_columns[0])
        value_stop = int(self.value_columns[-1]) + 1
        # The kernel parses a contiguous range of fields, from which this mask selects.
        self._value_mask = is_value[value_start:value_stop]
        self._fields = FieldLayout(
            separator=ord(layout.separator),
            name_index=-1 if layout.name_column is None else layout.name_column,
            value_start=value_start,
            value_stop=value_stop,
            min_field_count=layout.min_field_count,
            field_count=len(layout.column_names),
            padding_count=layout.padding_count,
        )

    def parse_block(self, block: tuple[bytes, int]) -> ParsedBlock:
        """Return the rows of `block`, which is complete lines and the number of lines before them."""
        text = block[0]
        value_count = len(self._value_mask)
        max_row_count = min(count_lines(text, len(text)), len(text) // value_count) + 1
        values = np.empty((max_row_count, value_count), np.float32)
        row_info = np.zeros(max_row_count, ROW_INFO)
        deferred_cells = np.empty((values.size, 3), np.int64)
        row_count, deferred_count, comment_count, ragged_offset = float_parser.parse_rows(
            np.frombuffer(text, np.uint8), self._fields, values, row_info, deferred_cells
        )
        values = values[:row_count]
        row_info = row_info[:row_count]
        names = self._decode_names(block, row_info)
        reasons = find_reserved_genes(names) if self._rows_are_genes else {}
        self._parse_deferred_cells(block, deferred_cells[:deferred_count], values, row_info, reasons)
        if ragged_offset >= 0:
            raise self._create_ragged_error(block, ragged_offset)

        if not self._value_mask.all():
            values = values.compress(self._value_mask, axis=1)
        has_names = self._layout.name_column is not None
        if has_names:
            reasons |= _find_empty_rows(names, values)
        filtered_rows = [(names[index], reason) for index, reason in sorted(reasons.items())]
        if reasons:
            names = [name for index, name in enumerate(names) if index not in reasons]
            values = np.delete(values, list(reasons), axis=0)
            row_info = np.delete(row_info, list(reasons))

        def get_line_number(row_index: int) -> int:
            return _get_line_number(block, int(row_info["line_start"][row_index]))

        flags = int(np.bitwise_or.reduce(row_info["flags"]))
        unnamed_count = names.count("") if has_names else 0
        first_line_numbers = {
            flag: get_line_number(int(np.argmax(row_info["flags"] & flag)))
            for flag in (HAS_POINT, HAS_COMMA)
            if flags & flag
        }
        return ParsedBlock(
            rows=RowBatch(names, values),
            filtered_rows=filtered_rows,
            comment_count=comment_count,
            flags=flags,
            first_line_numbers=first_line_numbers,
            unnamed_count=unnamed_count,
            unnamed_first_line=get_line_number(0) if unnamed_count and not names[0] else None,
            unnamed_last_line=get_line_number(-1) if unnamed_count and not names[-1] else None,
        )

    def _decode_names(self, block: tuple[bytes, int], row_info: NDArray[np.void]) -> list[str]:
        """Return the name of each row of `row_info` in `block`, without quotes or formula guard."""
        text, lines_before = block
        characters = np.frombuffer(text, np.uint8)
        starts = row_info["name_start"]
        stops = row_info["name_stop"]
        is_quoted = characters[starts] == _QUOTE
        needs_unescaping = bool(is_quoted.any()) and (
            b'""' in text or (characters[stops - 1][is_quoted] != _QUOTE).any()
        )
        if not needs_unescaping:
            # R quotes every name, so the simple case avoids a call for each.
            starts = starts + is_quoted
            stops = stops - is_quoted
            needs_unescaping = (characters[starts] == _APOSTROPHE).any()
        spans = zip(starts.tolist(), stops.tolist(), strict=True)
        try:
            names = [text[start:stop].decode().strip() for start, stop in spans]
        except UnicodeDecodeError:
            # This raises the error that names the line.
            decode_lines(text, self._path, lines_before + 1)
            raise
        return list(map(unescape_field, names)) if needs_unescaping else names

    def _parse_deferred_cells(
        self,
        block: tuple[bytes, int],
        deferred_cells: NDArray[np.int64],
        values: NDArray[np.float32],
        row_info: NDArray[np.void],
        filtered_rows: dict[int, str],
    ) -> None:
        """Store the values and flags of `deferred_cells`, except those in filtered rows and columns."""
        row_indices, column_indices = np.divmod(deferred_cells[:, 0], values.shape[1])
        is_data = self._value_mask[column_indices] & (row_indices < len(values))
        is_data &= ~np.isin(row_indices, list(filtered_rows))
        deferred_cells = deferred_cells[is_data]
        for batch_start in range(0, len(deferred_cells), _DEFERRED_BATCH_SIZE):
            batch = deferred_cells[batch_start : batch_start + _DEFERRED_BATCH_SIZE]
            numbers = []
            for cell_index, start, stop in batch.tolist():
                cell = unescape_field(block[0][start:stop].decode(errors="replace").strip())
                number = parse_number(cell)
                if number is None:
                    raise self._create_cell_error(block, start, cell_index % values.shape[1], cell)
                numbers.append(number)
            cell_values, cell_flags = zip(*numbers, strict=True)
            with np.errstate(over="ignore"):
                values.flat[batch[:, 0]] = cell_values
            np.bitwise_or.at(row_info["flags"], batch[:, 0] // values.shape[1], cell_flags)

    def _create_cell_error(self, block: tuple[bytes, int], offset: int, value_index: int, cell: str) -> InputError:
        """Return the error for the invalid `cell` at `offset` in `block`, which is its row's value `value_index`."""
        column_name = self._layout.column_names[self._fields.value_start + value_index]
        location = f"{self._path}, line {_get_line_number(block, offset)}, column {column_name[:80]}"
        if is_spreadsheet_error(cell):
            return InputError(f"{location}: {cell} is a spreadsheet error; correct the formula, or write NA")
        if any(map(str.isdigit, cell)) and not cell[:1].isalpha():
            hint = "write plain numbers without thousands separators or units, and NA if one is missing"
        else:
            hint = "write NA for a missing value, or remove the row or column of text"
        return InputError(f"{location}: {format_name(cell)} is not a number; {hint}")

    def _create_ragged_error(self, block: tuple[bytes, int], offset: int) -> InputError:
        """Return the error for the line at `offset` in `block`, which has the wrong number of fields."""
        location = f"{self._path}, line {_get_line_number(block, offset)}"
        line = block[0][offset : offset + _MAX_REPORTED_LINE_BYTES].splitlines()[0].decode(errors="replace")
        try:
            field_count = len(split_fields(line, self._layout.separator))
        except csv.Error:
            return InputError(f"{location}: a quoted field does not end at a separator; remove the stray quote")
        expected_count = len(self.value_columns)
        actual_count = max(field_count - self._fields.padding_count - self._fields.field_count + expected_count, 0)
        return InputError(
            f"{location} has {actual_count:,} values, but the header names {expected_count:,}; write NA for a missing "
            "value, use no thousands separators, and quote names that contain the separator"
        )


def _get_line_number(block: tuple[bytes, int], offset: int) -> int:
    text, lines_before = block
    return lines_before + count_lines(text[: offset + 1], offset) + 1


def _find_empty_rows(names: list[str], values: NDArray[np.float32]) -> dict[int, str]:
    """Return the reason by index for the rows without values whose name is empty or a comment.

    These are unit rows that contain only dashes, and comments that a spreadsheet padded with separators.
    """
    indices = np.flatnonzero(np.isnan(values[:, 0]) & np.isnan(values[:, -1])).tolist()
    return {
        index: COMMENT if names[index] else "no name or values"
        for index in indices
        if names[index][:1] in ("", "#", "!") and np.isnan(values[index]).all()
    }
