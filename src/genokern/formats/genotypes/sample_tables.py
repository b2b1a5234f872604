"""Phenotypes, covariates and lists of samples: PLINK's `FID IID value...` or `IID value...`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.sample_files import Samples
from genokern.formats.genotypes.sample_headers import (
    RESERVED_COLUMNS,
    TableText,
    count_used_fields,
    find_column,
    find_columns,
    is_trait_column,
    parse_header,
)
from genokern.formats.genotypes.sample_layout import SampleLayout, detect_layout
from genokern.formats.genotypes.sample_matching import MATCHING_BYTES_PER_SAMPLE, UNMATCHED, match_samples
from genokern.formats.tables.dialect import Row
from genokern.io.paths import PathLike

_ID_BYTES_PER_ROW = 340
_BYTES_PER_VALUE = 72
_INSPECTED_ROW_COUNT = 99


@dataclass(frozen=True)
class SampleColumn:
    """One column of a table, in the order of the study's samples."""

    source: str
    name: str
    values: list[str]
    """For each sample, its field, which is empty if the table lacks the sample."""
    line_numbers: NDArray[np.int64] | None = None
    """For each sample, its line in `source`, or 0 if it has none."""

    @property
    def label(self) -> str:
        """The description of the column in messages."""
        return f"column {self.name} of {self.source}" if self.name else self.source

    def locate_value(self, value: str) -> str:
        """Return the start of an error message about the first occurrence of `value`."""
        if self.line_numbers is None:
            return self.label
        line_number = min(self.line_numbers[index] for index, text in enumerate(self.values) if text == value)
        return f"{self.source}, line {line_number}, column {self.name}"


def read_phenotypes(path: PathLike, samples: Samples, column_name: str | None, context: LoadContext) -> SampleColumn:
    """Return the column `column_name` of the table at `path`, by default the first that PLINK does not reserve."""
    table = _SampleTable(path, samples, "phenotype", [column_name] if column_name else [], context)
    if column_name is not None:
        return table.read_columns([find_column(table.get_column_names("PHENO"), column_name, path)])[0]
    names = table.get_column_names("PHENO")
    indices = [index for index in table.list_value_columns() if is_trait_column(names[index])]
    if not indices:
        raise InputError(
            f"{path} has no phenotype column, only {', '.join(filter(None, names)) or 'IDs'}; "
            f"to test a column that PLINK reserves, name it with {format_option('phenotype_name', '--pheno-name')}"
        )
    return table.read_columns(indices[:1])[0]


def read_covariates(
    path: PathLike, samples: Samples, column_names: Sequence[str], context: LoadContext
) -> list[SampleColumn]:
    """Return the columns or ranges `column_names` of the table at `path`, by default all but IDs and call counts."""
    table = _SampleTable(path, samples, "covariate", column_names, context)
    names = table.get_column_names("COVAR")
    if column_names:
        return table.read_columns(find_columns(names, column_names, path))
    indices = []
    for index in table.list_value_columns():
        if names[index].upper() in RESERVED_COLUMNS:
            context.input_summary.add_filtered("covariate columns", f"{names[index]} is reserved by PLINK", 1)
        else:
            indices.append(index)
    return table.read_columns(indices)


def read_sample_mask(path: PathLike, samples: Samples, option_name: str, context: LoadContext) -> NDArray[np.bool_]:
    """Return, for each of `samples`, whether the list at `path` names it. The list may be empty.

    Rows that name other samples are counted in the summary of `context`, under `option_name`.
    """
    text = _read_text(path, samples, context)
    layout = detect_layout(text, samples, has_values=False)
    unmatched_rows = [row for row, sample_index in _iterate_body(text, layout) if sample_index == UNMATCHED]
    # A whole line may be one name, also if the name has spaces or the other lines have families.
    single_match = match_samples(samples, [" ".join(filter(None, row.fields)) for row in unmatched_rows])
    unmatched_count = len(unmatched_rows) - single_match.matched_count
    context.input_summary.add_filtered(f"rows of the {option_name} list", "matching no sample", unmatched_count)
    return layout.match.sample_mask | single_match.sample_mask


def _read_text(path: PathLike, samples: Samples, context: LoadContext) -> TableText:
    """Return the text at `path`, after checking that `context` has the memory to match it to `samples`."""
    text = TableText(path, context)
    context.require_memory(_estimate_matching_bytes(text, samples), f"reading {path}")
    return text


def _estimate_matching_bytes(text: TableText, samples: Samples) -> int:
    """Return the peak memory for matching the rows of `text` to `samples`."""
    return text.byte_count + text.line_count * _ID_BYTES_PER_ROW + len(samples.names) * MATCHING_BYTES_PER_SAMPLE


def _iterate_body(text: TableText, layout: SampleLayout) -> Iterator[tuple[Row, int]]:
    """Yield each row of `text` below the header of `layout` with the index of its sample."""
    rows = text.iterate_rows(layout.separator)
    body = (row for row in rows if row.line_number >= layout.first_line_number and not row.is_comment)
    return zip(body, map(int, layout.match.sample_indices), strict=True)


class _SampleTable:
    """A table of values whose rows are matched to the samples of a study."""

    def __init__(
        self, path: PathLike, samples: Samples, subject: str, requested_names: Sequence[str], context: LoadContext
    ) -> None:
        self._path = path
        self._samples = samples
        self._subject = subject
        self._context = context
        self._text = _read_text(path, samples, context)
        self._layout = detect_layout(self._text, samples, has_values=True, requested_names=requested_names)
        if not self._layout.match.matched_count:
            leading_rows = itertools.islice(_iterate_body(self._text, self._layout), _INSPECTED_ROW_COUNT)
            self._validate_unmatched_rows([row for row, _ in leading_rows])
            raise InputError(
                f"{path} names no sample of the study; each line needs a family and a name, or a name alone, "
                f"as in the study (such as {samples.families[0]} {samples.names[0]}), then the values"
            )

    def list_value_columns(self) -> list[int]:
        """Return the indices of the columns that contain no IDs, those after the IDs first."""
        layout = self._layout
        indices = [index for index in range(layout.field_count) if index not in layout.id_indices]
        named_indices = [index for index in indices if not layout.header or layout.header[index]]
        return sorted(named_indices, key=lambda index: index < max(layout.id_indices))

    def get_column_names(self, default_prefix: str) -> list[str]:
        """Return the header. Without one, the value columns are numbered after `default_prefix`, as in PLINK 2."""
        id_count = len(self._layout.id_indices)
        default_names = [f"{default_prefix}{index + 1}" for index in range(self._layout.field_count - id_count)]
        return self._layout.header or [""] * id_count + default_names

    def read_columns(self, indices: list[int]) -> list[SampleColumn]:
        """Return the columns `indices`. A row with the wrong number of fields raises an `InputError`."""
        layout = self._layout
        sample_count = len(self._samples.names)
        value_bytes = len(indices) * sample_count * _BYTES_PER_VALUE
        purpose = f"reading {len(indices):,} columns of {self._path}"
        self._context.require_memory(_estimate_matching_bytes(self._text, self._samples) + value_bytes, purpose)
        is_shared_id = np.bincount(layout.match.representatives, minlength=sample_count) > 1
        columns = [[""] * sample_count for _ in indices]
        line_numbers = np.zeros(sample_count, np.int64)
        irregular_rows = []
        for row, sample_index in _iterate_body(self._text, layout):
            is_ragged = len(row.fields) != layout.field_count and not self._can_pad(row.fields)
            if sample_index == UNMATCHED:
                if is_ragged or not {"IID", "iid"}.isdisjoint(row.fields):
                    irregular_rows.append(row)
                continue
            if is_ragged:
                raise self._create_field_count_error(row)
            values = [row.fields[index] if index < len(row.fields) else "" for index in indices]
            if is_shared_id[sample_index]:
                raise InputError(
                    f"{self._path}, line {row.line_number}: several samples are named "
                    f"{self._samples.names[sample_index]}; make their IDs unique"
                )
            if line_numbers[sample_index] and values != [column[sample_index] for column in columns]:
                raise InputError(
                    f"{self._path}, line {row.line_number}: a second, different value for the sample "
                    f"{self._samples.names[sample_index]} of line {line_numbers[sample_index]}; remove one of them"
                )
            line_numbers[sample_index] = row.line_number
            for column, value in zip(columns, values, strict=True):
                column[sample_index] = value
        self._validate_unmatched_rows(irregular_rows)

        summary = self._context.input_summary
        unmatched_count = len(layout.match.sample_indices) - layout.match.matched_count
        summary.add_filtered(f"{self._subject} rows", "matching no sample", unmatched_count)
        summary.inferred[f"{self._subject} IDs"] = layout.match.method
        names = [layout.header[index] if layout.header else str(index + 1) for index in indices]
        source = str(self._path)
        return [SampleColumn(source, name, column, line_numbers) for name, column in zip(names, columns, strict=True)]

    def _can_pad(self, fields: list[str]) -> bool:
        """Return whether `fields` fit the columns although their number differs: no value can have shifted."""
        used_count = count_used_fields(fields)
        has_only_ids = sorted(self._layout.id_indices) == list(range(used_count))
        return has_only_ids or used_count <= self._layout.field_count < len(fields)

    def _validate_unmatched_rows(self, rows: list[Row]) -> None:
        """Raise an `InputError` if one of `rows` is a different header, or a sample whose fields are shifted."""
        layout = self._layout
        expected_names = [name.upper() for name in layout.header if name]
        ragged_rows = []
        for row in rows:
            names = [name.upper() for name in parse_header(row, layout.separator) if name]
            if "IID" in names and names != expected_names:
                raise InputError(
                    f"{self._path}, line {row.line_number}: a second, different header; remove one of them"
                )
            if len(row.fields) != layout.field_count and not self._can_pad(row.fields):
                ragged_rows.append(row)
        candidates = [(row, field) for row in ragged_rows for field in row.fields[: max(layout.id_indices) + 2]]
        if candidates:
            match = match_samples(self._samples, [field for _, field in candidates])
            if match.matched_count:
                raise self._create_field_count_error(candidates[np.argmax(match.sample_indices != UNMATCHED)][0])

    def _create_field_count_error(self, row: Row) -> InputError:
        """Return the error for a `row` with the wrong number of fields."""
        reference = "the header has" if self._layout.header else "most lines have"
        return InputError(
            f"{self._path}, line {row.line_number}: found {len(row.fields)} fields, but {reference} "
            f"{self._layout.field_count}; write NA for a missing value, and quote a field that contains the separator"
        )
