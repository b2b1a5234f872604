"""The covariates of the tested samples as a matrix, from a table, an array or a DataFrame."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.arrays import format_values
from genokern.epistasis.options import StudySettings, format_study_option
from genokern.epistasis.phenotypes import CASE
from genokern.epistasis.study import Study
from genokern.errors import InputError
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.sample_headers import RESERVED_COLUMNS, SEX_COLUMNS, find_columns
from genokern.formats.genotypes.sample_matching import UNMATCHED
from genokern.formats.genotypes.sample_tables import SampleColumn, read_covariates
from genokern.formats.genotypes.sample_values import MISSING_CODE, PARSING_BYTES_PER_SAMPLE, parse_column

MAX_COVARIATES = 200
# The matrix, its centered and scaled copies, and those of the singular value decomposition.
_MATRIX_COPY_COUNT = 7
_BYTES_PER_VALUE = 8


class _Covariate(NamedTuple):
    name: str
    values: NDArray[np.float64]
    """For each tested sample, a number or the index of a category. NaN is missing."""
    category_count: int
    """It is 0 for a numeric covariate."""


def load_covariates(
    study: Study, settings: StudySettings, sample_indices: NDArray[np.int64], context: LoadContext
) -> NDArray[np.float64]:
    """Return the covariates that `settings` names as `[sample, covariate]`, for the `sample_indices` of `study`.

    An unknown value is NaN. Each category becomes an indicator column.
    """
    names = [settings.covariate_names] if isinstance(settings.covariate_names, str) else list(settings.covariate_names)
    if isinstance(settings.covariates, str | os.PathLike):
        source = str(settings.covariates)
        columns = read_covariates(settings.covariates, study.samples, names, context)
        candidates: Iterator[_Covariate] = (
            _Covariate(column.name, *parse_column(column, sample_indices)) for column in columns
        )
    else:
        source = "the covariate table"
        candidates = _load_frame(settings.covariates, names, study, sample_indices, context)
    is_case = study.statuses[sample_indices] == CASE
    covariates: list[_Covariate] = []
    for covariate in candidates:
        bytes_per_sample = PARSING_BYTES_PER_SAMPLE + _BYTES_PER_VALUE * len(covariates)
        context.require_memory(len(is_case) * bytes_per_sample, f"reading {source}")
        reason = _find_exclusion_reason(covariate, is_case, source)
        if reason and names:
            raise InputError(f"{source}: column {covariate.name} {reason}; omit it from {_format_names_option()}")
        if reason:
            context.input_summary.add_filtered("covariate columns", f"{covariate.name} {reason}", 1)
        else:
            covariates.append(_mask_unknown_sex(covariate))

    column_count = sum(covariate.category_count or 1 for covariate in covariates)
    if not 0 < column_count <= MAX_COVARIATES:
        exclusions = "".join(f", {reason}" for reason in context.input_summary.filtered.get("covariate columns", {}))
        raise InputError(
            f"{source} gives {column_count:,} covariates{exclusions}; "
            f"select 1 to {MAX_COVARIATES} with {_format_names_option()}"
        )
    matrix_bytes = _BYTES_PER_VALUE * column_count * len(is_case)
    context.require_memory(_MATRIX_COPY_COUNT * matrix_bytes, f"{column_count} covariates")
    labels = (f"{name} ({count} categories)" if count else name for name, _, count in covariates)
    context.input_summary.inferred["covariates"] = f"columns {', '.join(labels)} of {source}"
    return np.stack([column for covariate in covariates for column in _expand_categories(covariate)], axis=1)


def _format_names_option() -> str:
    """Return the name of the option that selects covariates, for a message."""
    return format_study_option("covariate_names")


def _load_frame(
    table: Any, names: list[Any], study: Study, sample_indices: NDArray[np.int64], context: LoadContext
) -> Iterator[_Covariate]:
    """Yield the columns `names` of the array or DataFrame `table`, for the `sample_indices` of `study`.

    Its columns FID and IID, or else its index, name the rows.
    """
    import pandas

    frame = pandas.DataFrame(table)
    titles = [str(title) for title in frame.columns]
    upper_titles = [title.lstrip("#").upper() for title in titles]
    labels = frame.index if isinstance(table, pandas.DataFrame | pandas.Series) else None
    if "IID" in upper_titles and study.aligner.has_sample_names:
        id_columns = [frame.iloc[:, upper_titles.index(title)] for title in ("FID", "IID") if title in upper_titles]
        labels = pandas.MultiIndex.from_arrays(id_columns) if len(id_columns) == 2 else pandas.Index(id_columns[0])
    row_indices = study.aligner.find_rows(labels, len(frame), "covariate", context)[sample_indices]
    column_indices = find_columns(titles, list(map(str, names)), "the covariate table") or [
        index for index, title in enumerate(upper_titles) if title not in RESERVED_COLUMNS
    ]
    for index in column_indices:
        series = frame.iloc[:, index]
        if isinstance(series.dtype, pandas.CategoricalDtype):
            codes = np.append(series.cat.codes, -1)[row_indices]
            categories = np.unique(codes[codes >= 0])
            yield _Covariate(
                titles[index], np.where(codes < 0, np.nan, np.searchsorted(categories, codes)), len(categories)
            )
        elif series.dtype.kind in "biuf":
            values = series.to_numpy(np.float64, na_value=np.nan)[row_indices]
            is_missing = (row_indices == UNMATCHED) | (values == MISSING_CODE) | np.isinf(values)
            yield _Covariate(titles[index], np.where(is_missing, np.nan, values), 0)
        else:
            texts = format_values(series.to_numpy(object, na_value=None), row_indices)
            column = SampleColumn("the covariate table", titles[index], texts)
            yield _Covariate(titles[index], *parse_column(column, np.arange(len(texts))))


def _find_exclusion_reason(covariate: _Covariate, is_case: NDArray[np.bool_], source: str) -> str | None:
    """Return why `covariate` is excluded, if it is. Raise an `InputError` if no refit with it is possible."""
    is_known = ~np.isnan(covariate.values)
    if not is_known.any():
        return "has no values"
    if covariate.category_count > min(MAX_COVARIATES, len(is_case) // 2):
        raise InputError(
            f"{source}: column {covariate.name} has {covariate.category_count:,} distinct texts, and is neither "
            f"numbers nor a few categories; correct it, or select columns with {_format_names_option()}"
        )
    case_values = np.unique(covariate.values[is_known & is_case])
    control_values = np.unique(covariate.values[is_known & ~is_case])
    if not len(case_values) or not len(control_values):
        raise InputError(
            f"{source}: column {covariate.name} has no values for the {'controls' if len(case_values) else 'cases'}; "
            f"select other columns with {_format_names_option()}"
        )
    if covariate.category_count:
        is_separating = not np.isin(case_values, control_values).any()
    else:
        is_separating = case_values[-1] < control_values[0] or control_values[-1] < case_values[0]
    if is_separating and len(case_values) == len(control_values) == 1:
        return "is the phenotype"
    if is_separating:
        raise InputError(
            f"{source}: column {covariate.name} separates the cases from the controls, so no interaction could add "
            f"to it; select other columns with {_format_names_option()}"
        )
    return None


def _mask_unknown_sex(covariate: _Covariate) -> _Covariate:
    """Return `covariate` without its zeros if it is sex in PLINK's coding: 1, 2, and 0 for unknown."""
    values = covariate.values
    is_sex = covariate.name.upper() in SEX_COLUMNS and not covariate.category_count
    if is_sex and np.array_equal(np.unique(values[~np.isnan(values)]), [0, 1, 2]):
        return covariate._replace(values=np.where(values == 0, np.nan, values))
    return covariate


def _expand_categories(covariate: _Covariate) -> list[NDArray[np.float64]]:
    """Return the column of a numeric `covariate`, or one indicator column for each of its categories."""
    values = covariate.values
    indicators = [np.where(np.isnan(values), np.nan, values == index) for index in range(covariate.category_count)]
    return indicators or [values]
