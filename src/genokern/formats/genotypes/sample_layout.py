"""Which lines and columns of a phenotype file, covariate file or sample list contain its header and its sample IDs."""

import array
import os
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.genotypes.sample_files import Samples
from genokern.formats.genotypes.sample_headers import (
    FAM_COLUMNS,
    TableText,
    add_row_name_column,
    count_used_fields,
    is_id_column,
    is_trait_column,
    parse_header,
)
from genokern.formats.genotypes.sample_matching import UNMATCHED, SampleMatch, match_qualified_names, match_samples
from genokern.formats.tables.dialect import MISSING_VALUES, Row

_LEADING_ROW_COUNT = 200
# R and pandas write a row number before the family and the name.
_MAX_ID_COLUMNS = 3
_FAM_SUFFIX = re.compile(r"\.(t?fam|psam)(\.\w+)?$", re.IGNORECASE)
_NUMBER_START = re.compile(r"[-+]?[.,]?\d")


@dataclass(frozen=True)
class SampleLayout:
    """The structure of a sample table. Its rows are the lines from `first_line_number` on that are not comments."""

    separator: str
    header: list[str]
    """The column names, which are empty without a header."""
    first_line_number: int
    field_count: int
    id_indices: list[int]
    """The indices of the columns that contain IDs or row numbers."""
    match: SampleMatch


@dataclass(frozen=True)
class _IdFields:
    """The fields of each row that may be IDs."""

    columns: list[list[str]]
    line_numbers: NDArray[np.int64]
    field_counts: NDArray[np.int64]
    """The number of fields in each row, without empty fields at the end."""


def detect_layout(
    text: TableText, samples: Samples, has_values: bool, requested_names: Sequence[str] = ()
) -> SampleLayout:
    """Return the layout of `text`. If several separators fit its lines, the first that yields a sample's ID applies.

    Args:
        text: The table.
        samples: The samples of the study.
        has_values: Whether a value must follow the IDs, which is not the case in a list.
        requested_names: Columns that the header must have.
    """
    layouts = []
    for separator in text.separators:
        leading_rows = _read_leading_rows(text, separator)
        if header_row := _find_plink_header(leading_rows, separator):
            layouts.append(_apply_plink_header(text, separator, samples, header_row, leading_rows))
        else:
            layouts.append(_infer_layout(text, separator, samples, has_values, requested_names, leading_rows))
        if layouts[-1].match.matched_count:
            return layouts[-1]
    return layouts[0]


def _read_leading_rows(text: TableText, separator: str) -> list[Row]:
    """Return the first rows of `text` split at `separator`, with the comments among them."""
    rows = []
    remaining_count = _LEADING_ROW_COUNT
    for row in text.iterate_rows(separator):
        rows.append(row)
        remaining_count -= not row.is_comment
        if not remaining_count:
            break
    return rows


def _find_plink_header(rows: list[Row], separator: str) -> Row | None:
    """Return the header among `rows` that has IID. A title that mentions IID is superseded by the header below it."""
    header_row = None
    for row in rows:
        names = [name.upper() for name in parse_header(row, separator)]
        if "IID" in names and (not row.is_comment or names[0] in ("FID", "IID")):
            header_row = row
        elif header_row and not row.is_comment:
            break
    return header_row


def _apply_plink_header(
    text: TableText, separator: str, samples: Samples, header_row: Row, leading_rows: list[Row]
) -> SampleLayout:
    """Return the layout of a table whose `header_row` names the ID columns."""
    header = parse_header(header_row, separator)
    body = [row.fields for row in leading_rows if row.line_number > header_row.line_number and not row.is_comment]
    if body:
        # The first row can contain units, and any row can end in missing values.
        header = add_row_name_column(header, sorted(body, key=count_used_fields)[len(body) * 3 // 4])
    names = [name.upper() for name in header]
    indices = {name: names.index(name) for name in ("FID", "IID", "SID") if name in names}
    id_fields = _read_id_fields(text, separator, list(indices.values()), header_row.line_number + 1)
    columns = dict(zip(indices, id_fields.columns, strict=True))
    match = match_samples(samples, columns["IID"], columns.get("FID"), columns.get("SID"))
    id_indices = [*indices.values(), *([] if header[0] else [0])]
    return SampleLayout(separator, header, header_row.line_number + 1, len(header), id_indices, match)


def _infer_layout(
    text: TableText,
    separator: str,
    samples: Samples,
    has_values: bool,
    requested_names: Sequence[str],
    leading_rows: list[Row],
) -> SampleLayout:
    """Return the layout of a table without a column named IID, whose IDs are in its first columns."""
    data_rows = [row for row in leading_rows if not row.is_comment]
    modal_field_count = max(statistics.multimode(len(row.fields) for row in data_rows), default=1)
    id_fields = _read_id_fields(text, separator, range(_MAX_ID_COLUMNS), 1)
    max_field_count = int(id_fields.field_counts.max(initial=1))
    field_count = min(modal_field_count, max_field_count)
    id_column_count = max(field_count - 1, 1) if has_values else max_field_count
    name_index, match = _find_name_column(text, samples, id_fields, id_column_count, has_values)

    matched_line_numbers = id_fields.line_numbers[match.sample_indices != UNMATCHED]
    first_match_line_number = int(matched_line_numbers.min(initial=text.line_count + 1))
    if has_values and len(data_rows) == _LEADING_ROW_COUNT:
        # A biobank's table can start with many samples of other studies, whose rows show the layout as well.
        first_match_line_number = min(first_match_line_number, data_rows[_LEADING_ROW_COUNT // 2].line_number)
    matched_rows = [row for row in data_rows if row.line_number >= first_match_line_number]
    preceding_rows = [row for row in leading_rows if row.line_number < first_match_line_number]
    header_row = _find_generic_header(preceding_rows, matched_rows, separator, name_index, requested_names)
    # A list of one column has no values that could distinguish a header from a name.
    if header_row and not has_values:
        first_fields = [row.fields[0] for row in preceding_rows if row.line_number <= header_row.line_number]
        header_row = None if match_samples(samples, first_fields).matched_count else header_row
    header: list[str] = []
    if header_row:
        header = parse_header(header_row, separator)
        if matched_rows:
            header = add_row_name_column(header, max((row.fields for row in matched_rows), key=count_used_fields))
        first_line_number = header_row.line_number + 1
    else:
        full_line_numbers = (row.line_number for row in data_rows if count_used_fields(row.fields) == field_count)
        first_line_number = min(next(full_line_numbers, 1), first_match_line_number) if has_values else 1
        if name_index == 1 and _is_fam_file(text, matched_rows, field_count):
            header = [*FAM_COLUMNS, *(f"PHENO{number}" for number in range(2, field_count - 4))]
    match = match._replace(sample_indices=match.sample_indices[id_fields.line_numbers >= first_line_number])
    id_indices = list(range(name_index + 1))
    return SampleLayout(separator, header, first_line_number, len(header) or field_count, id_indices, match)


def _read_id_fields(text: TableText, separator: str, indices: Sequence[int], first_line_number: int) -> _IdFields:
    """Return the columns `indices` of the rows from `first_line_number` on. Absent fields are empty."""
    columns: list[list[str]] = [[] for _ in indices]
    line_numbers = array.array("q")
    field_counts = array.array("q")
    for line_number, fields in text.iterate_rows(separator):
        if line_number >= first_line_number and not fields[0].startswith("#"):
            line_numbers.append(line_number)
            field_counts.append(count_used_fields(fields))
            for column, index in zip(columns, indices, strict=True):
                column.append(fields[index] if index < len(fields) else "")
    return _IdFields(columns, np.array(line_numbers, np.int64), np.array(field_counts, np.int64))


def _find_name_column(
    text: TableText, samples: Samples, id_fields: _IdFields, id_column_count: int, has_values: bool
) -> tuple[int, SampleMatch]:
    """Return the index of the column of sample names among the first `id_column_count`, and the match of the rows.

    PLINK's layout of a family and a name applies if it identifies a sample. Otherwise exactly one column must contain
    names of samples.
    """
    columns = id_fields.columns[:id_column_count]
    if not has_values and len(columns) > 1:
        # A list may mix single names with pairs. `read_listed` matches the single names.
        single_mask = (id_fields.field_counts == 1).tolist()
        columns[0] = ["" if is_single else field for is_single, field in zip(single_mask, columns[0], strict=True)]
    for name_index in range(1, len(columns)):
        match = match_qualified_names(samples, columns[name_index], columns[name_index - 1])
        if match.matched_count:
            # With numeric IDs, a name and a value can equal a family and a name by chance.
            previous_match = _match_name_column(samples, columns[name_index - 1])
            if has_values and previous_match and previous_match.matched_count > 2 * match.matched_count:
                raise _create_ambiguity_error(text, [name_index - 1, name_index])
            return name_index, match

    matches = {}
    for name_index, column in enumerate(columns):
        if name_match := _match_name_column(samples, column, columns[name_index - 1] if name_index else None):
            matches[name_index] = name_match
    if not has_values and len(columns) == 2 and (1 in matches or _lists_families(samples, columns[0])):
        matches.pop(0, None)
    titled_indices = [index for index in matches if any(map(is_id_column, columns[index][:_LEADING_ROW_COUNT]))]
    matches = {index: matches[index] for index in titled_indices} or matches
    matches = {index: match for index, match in matches.items() if not _has_repeated_samples(match)} or matches
    if not matches:
        return 0, match_samples(samples, [""] * len(columns[0]) if len(columns) > 1 else columns[0])
    name_index = max(matches)
    if not all(np.array_equal(match.sample_indices, matches[name_index].sample_indices) for match in matches.values()):
        raise _create_ambiguity_error(text, list(matches))
    return name_index, matches[name_index]


def _match_name_column(samples: Samples, column: list[str], families: list[str] | None = None) -> SampleMatch | None:
    """Return the match of `column`, or None if it names no sample or has too few distinct values to be IDs."""
    if 2 * len(set(column) - {""}) < len(column) - column.count(""):
        return None
    match = match_samples(samples, column, families)
    return match if match.matched_count else None


def _has_repeated_samples(match: SampleMatch) -> bool:
    """Return whether several rows of `match` name the same sample."""
    return len(np.setdiff1d(match.sample_indices, [UNMATCHED])) < match.matched_count


def _lists_families(samples: Samples, column: list[str]) -> bool:
    """Return whether `column` has the ID of a family with a member of another name, such as a proband's relative."""
    families = {family for family, name in zip(samples.families, samples.names, strict=True) if family != name}
    return not families.isdisjoint(column)


def _create_ambiguity_error(text: TableText, indices: list[int]) -> InputError:
    """Return the error for a table `text` whose columns `indices` could each contain the sample names."""
    numbers = " and ".join(str(index + 1) for index in indices)
    return InputError(
        f"{text.path}: columns {numbers} could each contain the sample names; "
        "write one line for each sample, under a header that names their column IID"
    )


def _find_generic_header(
    rows: list[Row], matched_rows: list[Row], separator: str, name_index: int, requested_names: Sequence[str]
) -> Row | None:
    """Return the header among `rows`, which precede the first sample and may be titles, units or other samples."""
    values = {field for row in matched_rows for field in row.fields[name_index + 1 :]}
    field_counts = {len(row.fields) for row in matched_rows} | {count_used_fields(row.fields) for row in matched_rows}
    upper_requested_names = {part.strip().upper() for name in requested_names for part in (name, *name.split("-"))}

    def rank_header(row: Row) -> tuple[bool, bool, bool]:
        """Return whether `row` has a requested name, has a known name, and has only text, in order of priority."""
        names = parse_header(row, separator)
        has_full_width = len(names) in field_counts or (len(names) + 1 in field_counts and not row.is_comment)
        titles = names[name_index + 1 :] or names[-1:] * (len(names) + 1 in field_counts)
        is_text = bool(titles) and not any(
            title in values or title.lower() in MISSING_VALUES or _NUMBER_START.match(title) for title in titles
        )
        has_known_name = any(is_id_column(name) or not is_trait_column(name) for name in names if name not in values)
        is_title_of_ids = bool(names) and is_id_column(names[0]) and not row.is_comment
        return (
            (has_full_width or is_title_of_ids) and not upper_requested_names.isdisjoint(map(str.upper, names)),
            (has_full_width or not matched_rows) and has_known_name,
            has_full_width and is_text,
        )

    header_row = max(reversed(rows), key=rank_header, default=None)
    return header_row if header_row and any(rank_header(header_row)) else None


def _is_fam_file(text: TableText, rows: list[Row], field_count: int) -> bool:
    """Return whether the headerless `rows` have parents and sex after their IDs."""
    if field_count < len(FAM_COLUMNS):
        return False
    if _FAM_SUFFIX.search(os.fspath(text.path)):
        return True
    parents = {field for row in rows for field in row.fields[2:4]}
    sexes = {field for row in rows for field in row.fields[4:5]}
    has_parent_ids = "0" in parents and not any(_NUMBER_START.match(parent) for parent in parents - {"0"})
    return has_parent_ids and sexes <= {"0", "1", "2", "-9", "NA"} and parents.isdisjoint(["NA", "nan", ""])
