"""The samples of a study, from PLINK's .fam, .tfam and .psam files."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from genokern.errors import InputError
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.sample_headers import (
    FAM_COLUMNS,
    TableText,
    add_row_name_column,
    count_used_fields,
    find_column,
    is_trait_column,
    parse_header,
)
from genokern.formats.tables.dialect import MISSING_VALUES, Row
from genokern.io.paths import PathLike

MAX_SAMPLES = 2**24
"""The screen of an epistasis scan stores counts in float32, which is exact up to here."""
# Six list entries, and two strings without their characters.
_BYTES_PER_SAMPLE = 170
_ROW_BATCH_SIZE = 256
_SEX_WORDS = MISSING_VALUES | {"m", "f", "u", "male", "female", "unknown", "other"}


@dataclass(frozen=True)
class Samples:
    """The columns of a .fam file."""

    families: list[str]
    names: list[str]
    fathers: list[str]
    mothers: list[str]
    sexes: list[str]
    phenotypes: list[str]
    phenotype_name: str | None = None
    """The column of `phenotypes`, or None if the file has no such column."""
    source_ids: list[str] | None = None
    """The SID column of a .psam file, which distinguishes several samples of one individual."""

    @classmethod
    def from_names(cls, names: list[str]) -> "Samples":
        """Return samples that have `names` and no family, parents, sex or phenotype."""
        zeros = ["0"] * len(names)
        return cls(zeros, names, zeros, zeros, zeros, ["-9"] * len(names))

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]], phenotype_name: str) -> "Samples":
        """Return the samples in `rows`, each of which has the six fields of a .fam file."""
        families, names, fathers, mothers, sexes, phenotypes = map(list, zip(*rows, strict=True))
        return cls(families, names, fathers, mothers, sexes, phenotypes, phenotype_name)


def reserve_samples(context: LoadContext, sample_count: int, text_bytes: int, source: PathLike) -> None:
    """Account for `sample_count` samples of `source` whose fields have `text_bytes` bytes in total."""
    context.reserve_memory(sample_count * _BYTES_PER_SAMPLE + text_bytes, f"the sample list of {source}")


def read_fam(path: PathLike, context: LoadContext, phenotype_name: str | None = None) -> Samples:
    """Return the samples of the .fam or .psam file at `path`, within the memory limit of `context`.

    The phenotype is the column `phenotype_name`. By default it is the sixth column, or under a .psam header the first
    column that PLINK 2 does not reserve.
    """
    text = TableText(path, context)
    reserve_samples(context, text.line_count, text.byte_count, path)
    context.require_memory(text.byte_count, f"reading {path}")
    for separator in text.separators:
        header, rows = _split_header(text.iterate_rows(separator), separator, path)
        first_row = next(rows)
        if header or count_used_fields(first_row.fields) >= len(FAM_COLUMNS) - 1:
            break
    header = header and add_row_name_column(header, first_row.fields)
    field_count = len(header) or max(count_used_fields(first_row.fields), len(FAM_COLUMNS))
    column_indices = _locate_standard_columns(header)
    if phenotype_name is not None:
        column_indices["PHENO1"] = find_column(header or FAM_COLUMNS, phenotype_name, path)

    columns: dict[str, list[str]] = {name: [] for name in column_indices}
    for batch in itertools.batched(itertools.chain([first_row], rows), _ROW_BATCH_SIZE):
        for row in batch:
            if len(row.fields) != field_count and not count_used_fields(row.fields) <= field_count < len(row.fields):
                expected = "the header" if header else "family, name, father, mother, sex and phenotype on every line"
                raise InputError(
                    f"{path}, line {row.line_number}: found {len(row.fields)} fields; "
                    f"expected {field_count}, for {expected}"
                )
        batch_columns = list(zip(*(row.fields for row in batch), strict=False))
        for name, index in column_indices.items():
            # The values of the other columns recur, so interning them saves memory.
            columns[name] += batch_columns[index] if name in ("FID", "IID") else map(sys.intern, batch_columns[index])

    if not header and field_count > len(FAM_COLUMNS) and _has_row_numbers(columns):
        raise InputError(f"{path} has row numbers in its first column; remove them, or add a header with FID and IID")
    zeros = ["0"] * len(columns["IID"])
    families, names, fathers, mothers, sexes = (columns.get(name, zeros) for name in FAM_COLUMNS[:-1])
    phenotypes = columns.get("PHENO1") or ["-9"] * len(names)
    phenotype_index = column_indices.get("PHENO1")
    column_name = None
    if phenotype_index is not None:
        column_name = header[phenotype_index] if header else str(phenotype_index + 1)
    return Samples(families, names, fathers, mothers, sexes, phenotypes, column_name, columns.get("SID"))


def _split_header(rows: Iterator[Row], separator: str, path: PathLike) -> tuple[list[str], Iterator[Row]]:
    """Return the column names in `rows`, which are empty without a header, and the one or more rows of samples."""
    header: list[str] = []
    for row in rows:
        names = parse_header(row, separator)
        if row.is_comment:
            if row.fields[0].upper() in ("#FID", "#IID"):
                header = names
        elif not header and ("IID" in map(str.upper, names[:3]) or _is_generic_header(names)):
            header = names
        else:
            return header, itertools.chain([row], (row for row in rows if not row.is_comment))
    raise InputError(f"{path} lists no samples")


def _is_generic_header(names: list[str]) -> bool:
    """Return whether `names` are a header of a .fam file, such as `V1 V2 ...` from R or `0 1 ...` from pandas."""
    if len(names) < len(FAM_COLUMNS):
        return False
    if names == [str(index) for index in range(len(names))]:
        return True
    return all(name[:1].isalpha() and name.lower() not in _SEX_WORDS for name in names[2:6])


def _locate_standard_columns(header: list[str]) -> dict[str, int]:
    """Return the index of each of `FAM_COLUMNS` and SID in a file with `header`, if it has that column."""
    names = [name.upper() for name in header]
    offset = int(names[:1] == [""])
    has_fam_layout = (
        names[offset : offset + 2] == ["FID", "IID"]
        and len(names) >= offset + len(FAM_COLUMNS)
        and not is_trait_column(names[offset + 4])
        and is_trait_column(names[offset + 5])
        and "SID" not in names
        and names[offset + 4] not in ("PAT", "MAT")
    )
    if "IID" not in names or has_fam_layout:
        return {name: offset + index for index, name in enumerate(FAM_COLUMNS)}
    indices = {name: names.index(name) for name in (*FAM_COLUMNS[:-1], "SID") if name in names}
    trait_indices = [index for index, name in enumerate(names) if name and is_trait_column(name)]
    return indices | ({"PHENO1": trait_indices[0]} if trait_indices else {})


def _has_row_numbers(columns: dict[str, list[str]]) -> bool:
    """Return whether the first of `columns` numbers the rows, which shifts the names into the column of fathers."""
    fathers = columns["PAT"]
    return len(set(fathers)) == len(fathers) > 2 and "0" not in fathers and all(map(str.isdecimal, columns["FID"]))
