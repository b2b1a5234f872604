"""PLINK 1's variant lists, .bim and .map, and the parsing of lines that PLINK's other text files share with them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.variant_table import (
    Variants,
    concatenate_variants,
    fill_missing_names,
    reserve_variants,
)
from genokern.formats.tables.dialect import parse_number
from genokern.formats.tables.fields import UNLIMITED_SPLITS, Lines, split_lines
from genokern.io.input_files import decode_lines
from genokern.io.input_streams import read_line_blocks

MAP_FIELD_COUNT = 4
_BIM_FIELD_COUNT = 6
_MAX_POSITION_LENGTH = 32
_MAX_EXACT_INTEGER = 2**53


def read_map(path: Path, context: LoadContext) -> Variants:
    """Return the variants of the .map file at `path`, which is a .bim file without alleles."""
    return _read_variants(path, MAP_FIELD_COUNT, "distance and position", context)


def read_bim(path: Path, context: LoadContext) -> Variants:
    """Return the variants of the .bim file at `path`. The column of genetic distances may be absent."""
    return fill_missing_names(_read_variants(path, _BIM_FIELD_COUNT, "distance, position and two alleles", context))


def _read_variants(path: Path, full_field_count: int, last_field_names: str, context: LoadContext) -> Variants:
    """Return the variants at `path`, whose lines have `full_field_count` fields, or one fewer without distances."""
    parts: list[Variants] = []
    for text, line_offset in read_line_blocks(path, 1):
        lines = split_unquoted_lines(text, line_offset, path)
        if not len(lines):
            continue
        if not parts:
            has_distances = bool((lines.field_counts != full_field_count - 1).any()) or b"\t\t" in text
        field_count = full_field_count if has_distances else full_field_count - 1
        invalid_indices = np.flatnonzero(lines.field_counts != field_count)
        if len(invalid_indices):
            line_index = invalid_indices[0]
            raise InputError(
                f"{path}, line {lines.line_numbers[line_index]}: found {lines.field_counts[line_index]} fields; "
                f"expected chromosome, name, {last_field_names}, separated by tabs or spaces"
            )
        variants = parse_map_columns(lines, has_distances, path)
        if full_field_count == _BIM_FIELD_COUNT:
            variants = variants._replace(
                first_alleles=lines.get_column(field_count - 2), second_alleles=lines.get_column(field_count - 1)
            )
        parts.append(concatenate_variants([variants]))
        reserve_variants(context, parts[-1], path)
    if not parts:
        raise InputError(f"{path} lists no variants")
    return concatenate_variants(parts)


def split_numbered_lines(text: bytes, line_offset: int, path: Path, max_splits: int) -> Lines:
    """Return `split_lines(text, max_splits)` for `text`, which follows `line_offset` lines of `path`.

    The line numbers are those in the file. Text that is not valid UTF-8 raises an `InputError`.
    """
    if not text.isascii():
        decode_lines(text, path, line_offset + 1)
    lines = split_lines(text, max_splits)
    lines.line_numbers[:] += line_offset
    return lines


def split_unquoted_lines(text: bytes, line_offset: int, path: Path, max_splits: int = UNLIMITED_SPLITS) -> Lines:
    """Return what `split_numbered_lines` does for these arguments, without the quotes that R writes around fields."""
    if b'"' in text:
        text = text.removeprefix(b'"')
        for boundary in (b" ", b"\t", b"\n", b"\r"):
            text = text.replace(boundary + b'"', boundary).replace(b'"' + boundary, boundary)
    return split_numbered_lines(text, line_offset, path, max_splits)


def parse_map_columns(lines: Lines, has_distances: bool, path: Path) -> Variants:
    """Return the variants on `lines` of `path`: a chromosome, a name, a distance if `has_distances`, and a position."""
    positions = parse_positions(lines, 3 if has_distances else 2, path)
    variants = Variants.from_names(lines.get_column(1))._replace(chromosomes=lines.get_column(0), positions=positions)
    return variants._replace(distances=lines.get_column(2)) if has_distances else variants


def parse_positions(lines: Lines, column_index: int, path: Path) -> NDArray[np.int64]:
    """Return the column `column_index` of `lines` of `path` as positions. R writes some of them like `1e+05`."""
    fields = lines.get_column(column_index)
    try:
        positions = fields.to_fixed_width(_MAX_POSITION_LENGTH).astype(np.float64)
    except ValueError:
        positions = np.array([parse_number(field) for field in fields.tolist()])
    # A point before the last three digits would be a thousands separator.
    is_grouped = (fields.stops - fields.starts > 4) & (fields.text[fields.stops - 4] == ord("."))
    invalid_indices = np.flatnonzero(is_grouped | ~(np.abs(positions) < _MAX_EXACT_INTEGER))
    if len(invalid_indices):
        line_index = invalid_indices[0]
        raise InputError(
            f"{path}, line {lines.line_numbers[line_index]}: the position {fields.item(line_index)!r} is "
            "not a valid number; this file must have no header and no thousands separators"
        )
    return positions.astype(np.int64)
