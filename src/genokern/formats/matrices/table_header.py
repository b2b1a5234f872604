"""The header rule for a plain table of numbers.

The header is the line of text above the numbers that names their columns. Of several such lines, it is the only one
whose names are distinct. A line of numbers is a header only if its first cell shows that it is not a gene.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from genokern.errors import InputError
from genokern.formats.matrices.number_cells import is_missing, is_number, parse_number
from genokern.formats.matrices.reserved_names import is_corner_label, is_identifier_label
from genokern.formats.tables.dialect import WHITESPACE, Row
from genokern.io.paths import PathLike

_COMMENT_PREFIXES = ("#", "!")
_MAX_PROBED_COLUMNS = 20
_PROBED_CELL_COUNT = 10
# Six random values are in increasing order with probability 1/720. Shorter series are not evidence of a header.
_MIN_SERIES_LENGTH = 6


class TableHeader(NamedTuple):
    """The header of a table and the sampled rows below it."""

    row: Row
    extra_rows: list[Row]
    """Lines of text between the header and the numbers, such as group labels or units."""
    body: list[Row]
    """The rows below those, without comments."""
    field_count: int
    """The most frequent number of fields in a line, with trailing empty fields."""


def find_header(rows: list[Row], separator: str, path: PathLike) -> TableHeader | None:
    """Return the header among the first `rows` of the table at `path`, or None if they have no columns of numbers."""
    table_rows = [row for row in rows if not _is_comment(row)]
    field_counts = Counter(len(row.fields) for row in table_rows)
    field_count = max(field_counts, key=lambda count: (count > 2, field_counts[count], count), default=0)
    full_rows = [row for row in table_rows if len(row.fields) == field_count]
    number_columns = _find_number_columns(full_rows)
    if len(number_columns) < 2:
        return None

    candidates, number_row = _find_text_rows(table_rows, number_columns)
    if separator == WHITESPACE:
        # A line with more words than the table has columns is a title.
        candidates = [row for row in candidates if len(row.fields) <= field_count]
    if number_row is not None:
        following_rows = [row for row in full_rows if row.line_number > number_row.line_number]
        is_labeled = is_corner_label(_get_corner_cell(number_row, following_rows))
        if is_labeled or (not candidates and _is_number_header(number_row, following_rows)):
            candidates.append(number_row)
    first_row = candidates[0] if candidates else number_row
    if first_row is None:
        return None
    # With whitespace as the separator, a comment above a line of text may match the column count by chance.
    if not candidates or (separator != WHITESPACE and not any(map(_has_distinct_names, candidates))):
        comment = _find_commented_header(rows[: rows.index(first_row)], separator, number_columns, field_count)
        candidates = [comment, *candidates] if comment else candidates
    if not candidates:
        raise InputError(
            f"{path}, line {first_row.line_number}: this line appears to be data, and no header above it names its "
            "columns; add a header line, or start a header of numbers with the cell `gene`"
        )

    header_row = _select_header(candidates, {row.line_number for row in rows}, field_count, path)
    extra_rows = [row for row in table_rows if header_row.line_number < row.line_number <= candidates[-1].line_number]
    body = [row for row in table_rows if row.line_number > candidates[-1].line_number]
    return TableHeader(header_row, extra_rows, body, field_count)


def trim_empty_fields(fields: list[str]) -> list[str]:
    """Return `fields` without the empty ones at their end."""
    stop = len(fields)
    while stop and not fields[stop - 1]:
        stop -= 1
    return fields[:stop]


def _is_comment(row: Row) -> bool:
    return row.fields[0].startswith(_COMMENT_PREFIXES)


def _find_number_columns(full_rows: Sequence[Row]) -> list[int]:
    """Return the last columns that contain mostly numbers or, if there are none, mostly missing values."""
    column_indices = range(len(full_rows[0].fields) - 1, 0, -1) if full_rows else range(0)

    def has_numbers(column_index: int) -> bool:
        cells = (row.fields[column_index] for row in reversed(full_rows))
        probed_cells = list(itertools.islice(itertools.filterfalse(is_missing, cells), _PROBED_CELL_COUNT))
        return bool(probed_cells) and 2 * sum(map(is_number, probed_cells)) >= len(probed_cells)

    def has_missing_values(column_index: int) -> bool:
        cells = [row.fields[column_index] for row in full_rows]
        return any(cells) and 2 * sum(map(is_missing, cells)) > len(cells)

    columns = list(itertools.islice(filter(has_numbers, column_indices), _MAX_PROBED_COLUMNS))
    if len(columns) < 2:
        columns += itertools.islice(filter(has_missing_values, column_indices), _MAX_PROBED_COLUMNS)
    return sorted(set(columns))


def _get_cells(row: Row, column_indices: Sequence[int]) -> list[str]:
    return [row.fields[index] for index in column_indices if index < len(row.fields) and row.fields[index]]


def _spans_columns(row: Row, number_columns: list[int]) -> bool:
    """Return whether `row` has a cell above most of `number_columns`, with or without a corner cell."""
    shifted_columns = [index - 1 for index in number_columns]
    cell_count = max(len(_get_cells(row, number_columns)), len(_get_cells(row, shifted_columns)))
    return 2 * cell_count > len(number_columns)


def _find_text_rows(table_rows: list[Row], number_columns: list[int]) -> tuple[list[Row], Row | None]:
    """Return the lines of text that span `number_columns`, and the line of values that follows them."""
    text_rows: list[Row] = []
    for row in table_rows:
        cells = _get_cells(row, number_columns)
        spans_columns = _spans_columns(row, number_columns)
        has_values = any(map(is_number, cells)) or (spans_columns and all(map(is_missing, cells)))
        if has_values and (spans_columns or text_rows):
            return text_rows, row
        if spans_columns:
            text_rows.append(row)
    return text_rows, None


def _get_corner_cell(row: Row, following_rows: list[Row]) -> str:
    """Return the cell of `row` in the first column that is not empty."""
    for index, cell in enumerate(row.fields):
        if cell or any(other_row.fields[index] for other_row in following_rows if index < len(other_row.fields)):
            return cell
    return ""


def _is_number_header(row: Row, following_rows: list[Row]) -> bool:
    """Return whether `row`, which contains numbers and starts with no known label, cannot be a gene."""
    corner = _get_corner_cell(row, following_rows)
    fields = trim_empty_fields(row.fields)
    names = fields[1:]
    if not corner or 2 * sum(not is_number(name) and not is_missing(name) for name in names) >= len(names):
        return True
    if not following_rows:
        return False
    next_fields = following_rows[0].fields
    if len(row.fields) < len(next_fields) and (is_number(corner) or not all(map(is_number, names))):
        return len(fields) + 1 == max(len(trim_empty_fields(other_row.fields)) for other_row in following_rows)
    if not _is_increasing(names):
        return False
    if any(map(str.isdigit, corner)):
        # The default column names of pandas.
        return fields == [str(index) for index in range(len(fields))] and _have_fractions(following_rows)
    # Time points or doses increase. A few values of a gene can too, so they must also differ in type.
    if sum(map(is_number, names)) >= _MIN_SERIES_LENGTH:
        return not any(_is_increasing(other_row.fields[1:]) for other_row in following_rows[:_PROBED_CELL_COUNT])
    return not any(map(_has_fraction, names)) and _have_fractions(following_rows)


def _is_increasing(cells: list[str]) -> bool:
    """Return whether the numbers among `cells` strictly increase, and no value is missing."""
    numbers = (number[0] for number in map(parse_number, cells) if number is not None)
    return all(first < second for first, second in itertools.pairwise(numbers))


def _have_fractions(rows: list[Row]) -> bool:
    return all(any(map(_has_fraction, row.fields[1:])) for row in rows[:_PROBED_CELL_COUNT])


def _has_fraction(cell: str) -> bool:
    return is_number(cell) and ("." in cell or "," in cell)


def _has_distinct_names(row: Row) -> bool:
    names = list(filter(None, row.fields))
    return len(set(names)) == len(names)


def _has_table_width(row: Row, field_count: int) -> bool:
    return len(row.fields) >= field_count - 1 and len(trim_empty_fields(row.fields)) <= field_count


def _find_commented_header(rows: list[Row], separator: str, number_columns: list[int], field_count: int) -> Row | None:
    """Return the last comment among `rows` that has the shape of a header, without its comment marker."""
    for row in filter(_is_comment, reversed(rows)):
        corner = row.fields[0].lstrip("#! ")
        fields = [corner, *row.fields[1:]] if corner or separator != WHITESPACE else row.fields[1:]
        candidate = Row(row.line_number, fields)
        if _has_table_width(candidate, field_count) and _spans_columns(candidate, number_columns):
            cells = _get_cells(candidate, number_columns)
            # A gene that is commented out is not a header.
            is_gene = all(map(is_number, cells)) and corner and not is_corner_label(corner)
            return None if is_gene else candidate
    return None


def _select_header(candidates: list[Row], line_numbers: set[int], field_count: int, path: PathLike) -> Row:
    """Return the one of `candidates` that is the header. `line_numbers` are those of all non-empty lines."""
    header_rows = [row for row in candidates if _has_table_width(row, field_count)] or candidates
    # A title can have as many words or commas as a narrow table has columns, but an empty line follows it.
    if header_rows[-1].line_number + 1 in line_numbers:
        header_rows = [row for row in header_rows if row.line_number + 1 in line_numbers]
    header_rows = list(filter(_has_distinct_names, header_rows)) or header_rows
    if is_identifier_label(header_rows[-1].fields[0]):
        # A header with a corner cell has no second header without one above it, so a shorter line is a title.
        header_rows = [row for row in header_rows if len(row.fields) >= len(header_rows[-1].fields)]
    if len(header_rows) > 1:
        raise InputError(
            f"{path}, line {header_rows[1].line_number}: this line and line {header_rows[0].line_number} can both be "
            "the header; keep one header line, and only numbers or NA below it"
        )
    return header_rows[0]
