"""Lists of names or paths, one on each line or in sets."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from genokern.errors import InputError
from genokern.formats.tables.dialect import Row, read_rows
from genokern.formats.tables.escaping import remove_formula_guard
from genokern.io.input_files import read_text
from genokern.io.paths import PathLike

_SET_TERMINATOR = "END"


def read_names(path: PathLike) -> list[str]:
    """Return the names in the list at `path`: its first column, or all of its fields if it has only one row."""
    rows = _read_list_rows(path)
    fields = rows[0].fields if len(rows) == 1 else [row.fields[0] for row in rows]
    return [remove_formula_guard(field) for field in fields if field]


def read_paths(source: PathLike) -> Iterator[str]:
    """Yield the file paths in the list `source`. They are relative to its directory, as in COBS, or the current one."""
    directory = os.path.dirname(source)
    for line_number, line in enumerate(read_text(source).splitlines(), 1):
        # A file name need not be valid UTF-8.
        entry = os.fsdecode(line).strip().strip('"')
        if not entry or entry.startswith("#"):
            continue
        path = next(filter(os.path.isfile, (os.path.join(directory, entry), entry)), None)
        if path is None:
            raise InputError(
                f"{source}, line {line_number}: there is no file {entry} beside the list or in {Path.cwd()}"
            )
        yield path


def read_sets(path: PathLike) -> list[list[str]]:
    """Return the sets of the PLINK .set file at `path`, each a title, names and END.

    Any other file is one set. As in PLINK, each of its words is a name, in whichever column.
    """
    rows = _read_list_rows(path)
    words = [remove_formula_guard(word) for row in rows for field in row.fields for word in field.split()]
    if words[-1:] == [_SET_TERMINATOR]:
        groups = itertools.groupby(words, _SET_TERMINATOR.__eq__)
        return [list(group)[1:] for is_terminator, group in groups if not is_terminator]
    if any(row.fields == [_SET_TERMINATOR] for row in rows):
        raise InputError(f"{path}, line {rows[-1].line_number}: the last set has no END; the file may be truncated")
    return [words]


def _read_list_rows(path: PathLike) -> list[Row]:
    """Return the rows at `path` without comments, and without leading columns that are empty or number the rows."""
    rows = [row for row in read_rows(path, allow_whitespace=False) if not row.is_comment]
    while rows and _is_first_column_unused(rows):
        rows = [Row(row.line_number, row.fields[1:]) for row in rows if any(row.fields[1:])]
    return rows


def _is_first_column_unused(rows: list[Row]) -> bool:
    """Return whether the first column of `rows` has no names. R and pandas write row numbers below an empty cell."""
    return not rows[0].fields[0] and all(row.fields[0].isdecimal() or not row.fields[0] for row in rows)
