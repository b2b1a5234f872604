"""PLINK 2's .pvar file, whose header names the columns. Without a header it is a .bim file."""

import re
from pathlib import Path

import numpy as np

from genokern.errors import InputError
from genokern.formats.genotypes.bim import parse_positions, read_bim, split_numbered_lines
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.variant_table import (
    Variants,
    concatenate_variants,
    fill_missing_names,
    reserve_variants,
)
from genokern.formats.tables.fields import Lines
from genokern.io.input_files import decode_lines
from genokern.io.input_streams import count_lines, read_line_blocks

_HEADER = re.compile(rb"(?:\A|(?<=[\r\n]))#CHROM[^\r\n]*", re.IGNORECASE)
_REQUIRED_COLUMNS = ("POS", "ID", "REF", "ALT")
_AUTOSOME_COUNT = re.compile(rb"##chrSet=<[^>\r\n]*autosomePairCt=(\d{1,3})\b")


def read_pvar(path: Path, context: LoadContext) -> tuple[Variants, int | None]:
    """Return the variants of `path`, whose first alleles are the entire ALT field, and any declared autosome count."""
    header: list[str] = []
    autosome_count = None
    parts = []
    for text, line_offset in read_line_blocks(path, context.runtime.thread_count):
        if not header:
            autosome_count = autosome_count or find_autosome_count(text)
            if header_match := _HEADER.search(text):
                line_number = line_offset + count_lines(text, header_match.start()) + 1
                header = decode_lines(header_match[0], path, line_number)[0].upper().split()
        # INFO can contain spaces, and it follows the columns that are needed.
        split_count = max((header.index(name) + 1 for name in _REQUIRED_COLUMNS if name in header), default=0)
        lines = split_numbered_lines(text, line_offset, path, split_count)
        if not len(lines):
            continue
        if not header:
            return read_bim(path, context), None
        parts.append(concatenate_variants([_parse_lines(lines, header, split_count, path)]))
        reserve_variants(context, parts[-1], path)
    if not parts:
        raise InputError(f"{path} lists no variants")
    return concatenate_variants(parts), autosome_count


def find_autosome_count(header: bytes) -> int | None:
    """Return the number of autosomes that PLINK 2 declares in the `header` of a .pvar or VCF file, or else None."""
    match = _AUTOSOME_COUNT.search(header)
    return int(match[1]) if match else None


def _parse_lines(lines: Lines, header: list[str], min_field_count: int, path: Path) -> Variants:
    """Return the variants on `lines` of `path`, whose columns `header` names. Each needs `min_field_count` fields."""
    absent_names = [name for name in _REQUIRED_COLUMNS if name not in header]
    if absent_names:
        raise InputError(f"{path}: the header has no column {absent_names[0]}")
    expected_count = min(len(header), min_field_count + 1)
    invalid_indices = np.flatnonzero(lines.field_counts != expected_count)
    if len(invalid_indices):
        raise InputError(
            f"{path}, line {lines.line_numbers[invalid_indices[0]]}: the number of fields differs from the header's "
            f"{len(header)}"
        )
    variants = Variants.from_names(lines.get_column(header.index("ID")))._replace(
        chromosomes=lines.get_column(0),
        positions=parse_positions(lines, header.index("POS"), path),
        first_alleles=lines.get_column(header.index("ALT")),
        second_alleles=lines.get_column(header.index("REF")),
    )
    return fill_missing_names(variants)
