"""Files of biclusters: genokern's table with a row for each member, and QUBIC's `.blocks`."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.matrices.number_cells import parse_number, unescape_field
from genokern.formats.tables.dialect import Row, detect_separators, split_rows
from genokern.formats.tables.escaping import escape_name, remove_formula_guard
from genokern.io.input_files import read_lines
from genokern.io.paths import PathLike

MEMBER_COLUMNS = ("block", "kind", "name", "sign")
_FIELD_BY_SYMBOL_BYTE = np.array([b"\t%d" % symbol for symbol in np.arange(256).astype(np.int8)], "S8")
_SYMBOL_BATCH_SIZE = 2**18
_QUBIC_BLOCK_START = re.compile(r"BC\d+\tS=")
_QUBIC_LIST = re.compile(r" ?(Genes|Conds) \[(\d{1,18})\]:(.*)")
_QUBIC_ROW = re.compile(r"(.*):(?:\t-?\d+)+\s*")


class NamedBlock(NamedTuple):
    """The names of a block's positive genes, negative genes and conditions."""

    positive: list[str]
    negative: list[str]
    conditions: list[str]


def encode_name(name: str) -> bytes:
    """Return `name` as a field of an output file."""
    return escape_name(name).encode(errors="surrogateescape")


def format_symbol_lines(
    names: Sequence[str], label_format: bytes, column_count: int, get_symbols: Callable[[slice], NDArray[np.int8]]
) -> Iterator[bytes]:
    """Yield a line for each of `names`: the name in `label_format`, then its row of `get_symbols` after tabs."""
    batch_size = _SYMBOL_BATCH_SIZE // (column_count + 16) + 1
    for batch_start in range(0, len(names), batch_size):
        rows = slice(batch_start, min(batch_start + batch_size, len(names)))
        symbols = get_symbols(rows)
        characters = _FIELD_BY_SYMBOL_BYTE[symbols.view(np.uint8)].view(np.uint8).reshape(len(symbols), -1)
        text = characters[characters > 0].tobytes()
        spans = itertools.pairwise([0, *np.cumsum(np.count_nonzero(characters, axis=1)).tolist()])
        yield b"".join(
            b"%s%s\n" % (label_format % encode_name(name), text[start:stop])
            for name, (start, stop) in zip(names[rows], spans, strict=True)
        )


def format_qubic_block(
    block_index: int, block: NamedBlock, get_symbols: Callable[[slice], NDArray[np.int8]], p_value: str
) -> Iterator[bytes]:
    """Yield `block` in QUBIC's format. `get_symbols` returns a slice of its rows, the positive genes first."""
    genes = block.positive + block.negative
    width = len(block.conditions)
    yield b"BC%03d\tS=%d\tPvalue:%s \n" % (block_index, len(genes) * width, p_value.encode())
    for title, names in ((b"Genes", genes), (b"Conds", block.conditions)):
        yield b" %s [%d]: %s \n" % (title, len(names), b" ".join(map(encode_name, names)))
    yield from format_symbol_lines(block.positive, b"%10s:", width, get_symbols)
    yield b"\n"
    offset = len(block.positive)
    yield from format_symbol_lines(
        block.negative, b"%10s:", width, lambda rows: get_symbols(slice(offset + rows.start, offset + rows.stop))
    )


def read_blocks(path: PathLike, condition_names: Sequence[str] = ()) -> list[NamedBlock]:
    """Return the blocks in `path`, in either format.

    QUBIC separates conditions with spaces, so `condition_names` are needed to recognize names that contain one.
    """
    lines = read_lines(path)
    block_starts = [index for index, line in enumerate(lines) if _QUBIC_BLOCK_START.match(line)]
    if block_starts or any(line.startswith("# QUBIC") for line in lines):
        names_by_words = {tuple(escape_name(name).split()): name for name in condition_names if " " in name}
        return [
            _parse_qubic_block(lines[start + 1 : stop], names_by_words, f"{path}, line {start + 1}")
            for start, stop in itertools.pairwise([*block_starts, len(lines)])
        ]
    for separator in detect_separators(lines):
        rows = split_rows(lines, separator, path)
        for row in rows:
            header = [field.lower().lstrip("# ") for field in row.fields]
            if set(MEMBER_COLUMNS) <= set(header):
                return _parse_table_blocks(header, rows, path)
    raise InputError(f"{path} contains no blocks; expected QUBIC's .blocks, or a table of {', '.join(MEMBER_COLUMNS)}")


def _parse_qubic_block(lines: list[str], names_by_words: dict[tuple[str, ...], str], location: str) -> NamedBlock:
    """Return the block in the `lines` that follow the line `BC...` at `location`."""
    gene_list, condition_list = (_QUBIC_LIST.fullmatch(line) for line in [*lines, "", ""][:2])
    if not gene_list or not condition_list:
        raise InputError(f"{location}: the block is truncated, or lacks its lists of genes and conditions")
    conditions = [unescape_field(word) for word in condition_list[3].split()]
    if len(conditions) != int(condition_list[2]):
        conditions = _group_words_into_names(condition_list[3].split(), names_by_words)
    if len(conditions) != int(condition_list[2]):
        raise InputError(
            f"{location}: the block declares {condition_list[2]} conditions, but lists {len(conditions):,}; "
            "if their names contain spaces, use the table format"
        )
    # The rows name each gene in full, whereas spaces in the list are ambiguous.
    block = NamedBlock([], [], conditions)
    genes = block.positive
    for line in lines[2:]:
        if row := _QUBIC_ROW.fullmatch(line):
            genes.append(unescape_field(row[1].strip()))
        elif not line.strip():
            genes = block.negative
    gene_count = len(block.positive) + len(block.negative)
    if gene_count != int(gene_list[2]):
        raise InputError(f"{location}: the block declares {gene_list[2]} genes, but has rows for {gene_count:,}")
    return block


def _group_words_into_names(words: list[str], names_by_words: dict[tuple[str, ...], str]) -> list[str]:
    """Return the names in `words`, by greedy longest match in `names_by_words` first."""
    lengths = sorted({len(key) for key in names_by_words if key}, reverse=True)
    names = []
    index = 0
    while index < len(words):
        keys = (tuple(words[index : index + length]) for length in lengths)
        key = next((key for key in keys if key in names_by_words), None)
        names.append(names_by_words[key] if key else unescape_field(words[index]))
        index += len(key) if key else 1
    return names


def _parse_table_blocks(header: list[str], rows: Iterator[Row], path: PathLike) -> list[NamedBlock]:
    """Return the blocks in `rows`, which follow `header` in the member table at `path`."""
    column_indices = [header.index(name) for name in MEMBER_COLUMNS]
    header_field_count = max(index for index, name in enumerate(header) if name) + 1
    blocks: defaultdict[str, NamedBlock] = defaultdict(lambda: NamedBlock([], [], []))
    has_row_names = None
    for row in rows:
        if row.is_comment:
            continue
        if has_row_names is None:
            # R writes no header for its row names.
            has_row_names = len(row.fields) == len(header) + 1 and bool(row.fields[-1])
        fields = row.fields[has_row_names:]
        location = f"{path}, line {row.line_number}"
        if len(fields) <= max(column_indices) or any(fields[header_field_count:]):
            raise InputError(f"{location} has {len(fields)} fields, but the header has {header_field_count}")
        block_id, kind, name, sign_text = (fields[index] for index in column_indices)
        sign, _ = parse_number(sign_text) or (0, 0)
        block = blocks[block_id]
        if block_id and kind.lower() == "condition":
            block.conditions.append(remove_formula_guard(name))
        elif block_id and kind.lower() == "gene" and abs(sign) > 0:
            (block.positive if sign > 0 else block.negative).append(remove_formula_guard(name))
        else:
            raise InputError(f"{location}: expected a block, `gene` or `condition`, a name, and a sign of 1 or -1")
    return list(blocks.values())
