"""Inferring which columns of a plain table contain the row names and the values, from its header and first rows."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from genokern.errors import InputError
from genokern.formats.matrices import reserved_names
from genokern.formats.matrices.matrix_types import format_name
from genokern.formats.matrices.number_cells import is_missing, is_number, is_spreadsheet_error, is_text_column
from genokern.formats.matrices.table_head import TableHead
from genokern.formats.matrices.table_header import TableHeader, find_header, trim_empty_fields
from genokern.formats.tables.dialect import WHITESPACE, Row, detect_separators, split_rows
from genokern.io.paths import PathLike

_TEXT = "text"
_EMPTY = "empty"
_SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "vertical bars", WHITESPACE: "spaces"}
_SHARED_PREFIX_LENGTH = 3
_MIN_SORTED_ID_COUNT = 10


@dataclass
class TableLayout:
    """How to parse a table. Column indices are 0-based."""

    format_name: str
    separator: str
    header_line_number: int
    skipped_line_count: int
    """The number of lines above the first row of data."""
    column_names: list[str]
    name_column: int | None
    """The index of the row names, or None if the rows have no names."""
    filtered_columns: dict[int, str]
    """The reason by index for each column that contains neither the names nor values."""
    filtered_rows: list[tuple[str, str]] = field(default_factory=list)
    """The name and reason of each row between the header and the data."""
    min_field_count: int = 0
    """A row can omit trailing columns of text, but not the columns before this index."""
    padding_count: int = 0
    """The number of empty fields that a typical row has after the last column."""
    row_count: int | None = None
    """The number of rows, if the file declares it."""
    end_marker: bytes | None = None
    """The line that must follow the rows, if the format has one."""


def infer_layout(head: TableHead, transpose: bool, annotation_names: Collection[str] = ()) -> TableLayout:
    """Return the layout of the plain table in `head`, whose columns are genes if `transpose` is true.

    Columns with `annotation_names` are filtered regardless of their content.
    """
    lines = head.read_sample()
    for separator in _iterate_separators(lines):
        header = find_header(list(split_rows(lines, separator, head.path)), separator, head.path)
        if header is not None:
            return _infer_columns(header, separator, head.path, transpose, annotation_names)
    raise InputError(
        f"{head.path} is not a table of numbers; it needs a header line, then a line for each gene with its name and "
        "at least 3 values, separated by tabs, commas or semicolons"
    )


def _iterate_separators(lines: list[str]) -> Iterator[str]:
    """Yield the candidate separators of `lines`. Whitespace is late, since it splits at tabs and merges empty cells."""
    delimiters = detect_separators(lines, allow_whitespace=False)
    # A table without any of these delimiters is reported as one column with tabs.
    table_lines = [line for line in lines if line.strip() and not line.startswith(("#", "!"))]
    for delimiter in delimiters:
        if 2 * sum(line.count(delimiter) > 1 for line in table_lines) >= len(table_lines):
            yield delimiter
    yield from detect_separators(lines)


def _get_column(rows: list[Row], index: int) -> list[str]:
    return [row.fields[index] for row in rows if index < len(row.fields)]


def _infer_columns(
    header: TableHeader, separator: str, path: PathLike, transpose: bool, annotation_names: Collection[str]
) -> TableLayout:
    """Return the layout of the columns below `header`. The other arguments are those of `infer_layout`."""
    location = f"{path}, line {header.row.line_number}"
    full_rows = [row for row in header.body if len(row.fields) == header.field_count]
    row_width = max((len(trim_empty_fields(row.fields)) for row in full_rows), default=0)
    names = _align_names(header, full_rows, row_width, location)
    if transpose:
        reasons = reserved_names.find_reserved_genes(names)
    else:
        reasons = reserved_names.find_reserved_conditions(names, location)
    if annotation_names:
        reasons |= {index: reserved_names.ANNOTATION for index, name in enumerate(names) if name in annotation_names}
    if "" in names:
        unnamed_indices = (index for index, name in enumerate(names) if not name)
        reasons |= {index: _EMPTY for index in unnamed_indices if not any(_get_column(header.body, index))}

    first_column = next((index for index in range(len(names)) if reasons.get(index) != _EMPTY), 0)
    value_stop = _skip_text_columns(range(len(names) - 1, first_column, -1), reasons, header.body) + 1
    trailing_name_column = _find_trailing_names(names, range(value_stop, len(names)), reasons, header.body)
    if first_column not in reasons and _is_name_column(
        first_column, names, header.body, trailing_name_column, location
    ):
        reasons[first_column] = reserved_names.IDENTIFIER
    value_start = _skip_text_columns(range(first_column, value_stop), reasons, header.body)
    name_column = _select_name_column(range(first_column, value_start), trailing_name_column, reasons, header.body)

    for index in range(value_start, value_stop):
        if index not in reasons and (not names[index] or is_spreadsheet_error(names[index])):
            raise InputError(f"{location}: column {index + 1} has no valid name; name the column or remove it")
    required_columns = [
        index
        for index in range(value_stop, len(names))
        if index == name_column or (reasons[index] != _TEXT and any(map(is_number, _get_column(header.body, index))))
    ]
    return TableLayout(
        format_name=f"table separated by {_SEPARATOR_NAMES[separator]}",
        separator=separator,
        header_line_number=header.row.line_number,
        skipped_line_count=[header.row, *header.extra_rows][-1].line_number,
        column_names=names,
        name_column=name_column,
        filtered_columns={index: reason for index, reason in sorted(reasons.items()) if index != name_column},
        filtered_rows=[(row.fields[0], "second header") for row in header.extra_rows],
        min_field_count=max(required_columns, default=-1) + 1,
        padding_count=max(header.field_count - max(len(names), row_width), 0),
    )


def _align_names(header: TableHeader, full_rows: list[Row], row_width: int, location: str) -> list[str]:
    """Return the column names for `full_rows`, which fill `row_width` columns. R's header lacks the corner cell."""
    names = trim_empty_fields(header.row.fields)
    if row_width != len(names) + 1:
        return names
    has_row_names = is_text_column(_get_column(full_rows, 1)) or _are_row_numbers(_get_column(full_rows, 0))
    if reserved_names.is_identifier_label(names[0]) and not has_row_names:
        # The corner cell is present, so the parser rejects the first row that is too long.
        return names
    # A spreadsheet pads R's header with an empty cell, which an unnamed last column also has.
    is_padded = len(header.row.fields) >= header.field_count
    last_cells = _get_column(full_rows, len(names))
    is_condition = _resembles_other_names(names[0], names[1:]) and not is_text_column(last_cells)
    if is_padded and not is_condition:
        raise InputError(
            f"{location}: the header has {len(names):,} names, but rows have {len(names) + 1:,} fields; "
            "name the last column, or add a first cell such as `gene`"
        )
    return ["", *names]


def _resembles_other_names(name: str, other_names: list[str]) -> bool:
    """Return whether `name` has the stem or prefix of another name, as `s1` and `s2` have."""
    stem = re.sub(r"\d+", "0", name)
    prefix = name[:_SHARED_PREFIX_LENGTH]
    return any(re.sub(r"\d+", "0", other) == stem or other[:_SHARED_PREFIX_LENGTH] == prefix for other in other_names)


def _are_row_numbers(cells: list[str]) -> bool:
    """Return whether `cells` are the row numbers, from 0 or 1."""
    return any(cells == [str(first + index) for index in range(len(cells))] for first in (0, 1))


def _skip_text_columns(indices: range, reasons: dict[int, str], body: list[Row]) -> int:
    """Return the first of `indices` that contains values, and add the columns of text before it to `reasons`."""
    for index in indices:
        if index not in reasons:
            if not is_text_column(_get_column(body, index)):
                return index
            reasons[index] = _TEXT
    return indices.stop


def _find_trailing_names(names: list[str], indices: range, reasons: dict[int, str], body: list[Row]) -> int | None:
    """Return the last of the columns at `indices` that can name the rows. A known label is preferred."""
    for index in reversed(indices):
        if reasons[index] == reserved_names.IDENTIFIER:
            return index
    for index in reversed(indices):
        cells = _get_column(body, index)
        if reasons[index] == _TEXT and len(set(filter(None, cells))) == len(body):
            return index
    return None


def _is_name_column(
    index: int, names: list[str], body: list[Row], trailing_name_column: int | None, location: str
) -> bool:
    """Return whether the first column, at `index`, names the rows. Integers can be IDs or counts."""
    name = names[index]
    cells = _get_column(body, index)
    if not name or reserved_names.is_corner_label(name) or is_text_column(cells):
        return True
    numbers = [cell for cell in cells if not is_missing(cell)]
    if _resembles_other_names(name, names[index + 1 :]) or not all(map(str.isdecimal, numbers)):
        return False
    if _are_row_numbers(cells):
        return True
    if trailing_name_column is not None and reserved_names.is_identifier_label(names[trailing_name_column]):
        return False
    next_cells = _get_column(body, index + 1)
    has_other_type = not all(cell.isdecimal() or is_missing(cell) for cell in next_cells)
    is_sorted = len(cells) >= _MIN_SORTED_ID_COUNT and cells == sorted(cells, key=lambda cell: (len(cell), cell))
    if len(set(cells)) == len(cells) and (has_other_type or is_sorted):
        return True
    raise InputError(
        f"{location}: the integers in column {format_name(name)} may be gene IDs or values; "
        "rename the column to `gene`, or add a first column of names"
    )


def _select_name_column(
    leading_indices: range, trailing_name_column: int | None, reasons: dict[int, str], body: list[Row]
) -> int | None:
    """Return the first column of identifiers or text. Row numbers and annotations are used only without one."""
    candidates = [index for index in leading_indices if reasons[index] in (reserved_names.IDENTIFIER, _TEXT)]
    for index in candidates:
        cells = _get_column(body, index)
        if any(cells) and not _are_row_numbers(cells):
            return index
    if trailing_name_column is not None and (not candidates or reasons[trailing_name_column] != _TEXT):
        return trailing_name_column
    text_columns = [index for index in leading_indices if is_text_column(_get_column(body, index))]
    return next(iter(candidates + text_columns), None)
