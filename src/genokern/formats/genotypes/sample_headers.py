"""The text of a table with one row per sample, and PLINK's rules for its header."""

import re
from collections.abc import Iterator, Sequence

from genokern.errors import InputError
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.tables.dialect import WHITESPACE, Row, detect_separators, split_rows
from genokern.io.input_files import decode_lines
from genokern.io.input_streams import read_line_blocks
from genokern.io.paths import PathLike

FAM_COLUMNS = ("FID", "IID", "PAT", "MAT", "SEX", "PHENO1")
SEX_COLUMNS = frozenset(["SEX", "GENDER"])
RESERVED_COLUMNS = frozenset(
    {"FID", "IID", "SID", "PAT", "MAT", "PID", "MID", "FATHER", "MOTHER"}
    # The call counts of PLINK's .sscore and .profile files, and of Oxford's .sample file.
    | {"ALLELE_CT", "NMISS_ALLELE_CT", "DENOM", "NAMED_ALLELE_DOSAGE_SUM", "CNT", "CNT2", "MISSING"}
)
"""Columns that are a trait or a covariate only on request. `SEX_COLUMNS` are covariates, but not traits."""

_FIELD_BYTES_PER_TEXT_BYTE = 32
_ID_COLUMN_NAME = re.compile(
    r"(?=.)(SAMPLE|SUBJECT|INDIVIDUAL|PARTICIPANT|PATIENT|FAMILY|[EFI](?=ID))?[_. ]?(ID(_[12])?|NAME)?"
)


class TableText:
    """The text of a table. It stays in memory, undecoded, so that a pipe can be parsed twice."""

    def __init__(self, path: PathLike, context: LoadContext) -> None:
        self.path = path
        self.byte_count = 0
        self._blocks: list[tuple[bytes, int]] = []
        for text, line_offset in read_line_blocks(path, 1):
            self._blocks.append((text, line_offset))
            self.byte_count += len(text)
            context.require_memory(self.byte_count + _FIELD_BYTES_PER_TEXT_BYTE * len(text), f"reading {path}")
        self.line_count = self._blocks[-1][1] + 1
        self.separators = detect_separators(self._iterate_lines())

    def iterate_rows(self, separator: str) -> Iterator[Row]:
        """Yield the non-empty rows, split at `separator`."""
        return split_rows(self._iterate_lines(), separator, self.path)

    def _iterate_lines(self) -> Iterator[str]:
        """Yield the decoded lines."""
        for text, line_offset in self._blocks:
            yield from decode_lines(text, self.path, line_offset + 1)


def count_used_fields(fields: Sequence[str]) -> int:
    """Return the number of `fields` up to and including the last non-empty one."""
    field_count = len(fields)
    while field_count and not fields[field_count - 1]:
        field_count -= 1
    return field_count


def parse_header(row: Row, separator: str) -> list[str]:
    """Return the column names in `row`, without the leading `#` and without empty names at the end."""
    names = [row.fields[0].lstrip("# "), *row.fields[1:]]
    if separator == WHITESPACE and row.is_comment and not names[0]:
        del names[0]
    return names[: count_used_fields(names)]


def is_id_column(name: str) -> bool:
    """Return whether `name` is a common name of a column of sample or family IDs."""
    return _ID_COLUMN_NAME.fullmatch(name.upper()) is not None


def add_row_name_column(names: list[str], first_fields: list[str]) -> list[str]:
    """Return the header `names`, with an empty first name if `first_fields` start with the row name that R writes."""
    if not names or count_used_fields(first_fields) != len(names) + 1:
        return names
    upper_names = [name.upper() for name in names]
    if "IID" in upper_names:
        has_row_name = first_fields[0].isdecimal() or first_fields[0] == first_fields[upper_names.index("IID") + 1]
    else:
        has_row_name = bool(names[0]) and not is_id_column(names[0])
    return ["", *names] if has_row_name else names


def find_column(names: Sequence[str], requested_name: str, source: PathLike) -> int:
    """Return the index of `requested_name` in the header `names` of `source`. Exact letter case takes precedence."""
    indices = [index for index, name in enumerate(names) if name == requested_name] or [
        index for index, name in enumerate(names) if name.upper() == requested_name.lstrip("#").upper()
    ]
    if len(indices) > 1:
        raise InputError(f"{source} has {len(indices)} columns named {requested_name!r}; make the names unique")
    if not indices:
        listed_names = ", ".join([name for name in names if name][:50]) or "nothing"
        raise InputError(f"{source} has no column {requested_name!r}; its header contains: {listed_names}")
    return indices[0]


def find_columns(names: Sequence[str], requested_names: Sequence[str], source: PathLike) -> list[int]:
    """Return the indices of `requested_names` in the header `names`. A name may be a range, such as `PC1-PC10`."""
    upper_names = {name.upper() for name in names if name}
    indices: list[int] = []
    for requested_name in requested_names:
        first_name = last_name = requested_name
        if requested_name.upper() not in upper_names:
            for hyphen in re.finditer("-", requested_name):
                bounds = requested_name[: hyphen.start()].strip(), requested_name[hyphen.end() :].strip()
                if all(bound.upper() in upper_names for bound in bounds):
                    first_name, last_name = bounds
        first_index = find_column(names, first_name, source)
        last_index = find_column(names, last_name, source)
        if first_index > last_index:
            raise InputError(f"{source}: the range {requested_name} is empty, as {last_name} precedes {first_name}")
        indices += range(first_index, last_index + 1)
    return list(dict.fromkeys(indices))


def is_trait_column(name: str) -> bool:
    """Return whether the column `name` can be the phenotype without being requested."""
    return name.upper() not in RESERVED_COLUMNS and name.upper() not in SEX_COLUMNS
