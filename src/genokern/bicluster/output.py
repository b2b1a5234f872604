"""The output formats of blocks: the table with a row for each member, and QUBIC's `.blocks`."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.block import DECIMALS, Block, format_p_value
from genokern.bicluster.options import BiclusterOptions
from genokern.bicluster.symbols import Symbols
from genokern.formats.matrices.biclusters import MEMBER_COLUMNS, format_qubic_block
from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import Column, ExponentialColumn, FixedColumn, format_header, format_rows

_COLUMN_NAMES = (*MEMBER_COLUMNS, "agreement", "genes", "conditions", "consistency", "p_value")
_ROW_BATCH_SIZE = 2**15


class MemberTable:
    """Converts blocks of `symbols` to the table with one row for each gene and each condition of each block."""

    def __init__(self, symbols: Symbols) -> None:
        self._gene_count = len(symbols.genes)
        self._member_names = Strings.from_values(symbols.genes + symbols.conditions)

    def create_columns(self, blocks: Sequence[Block], first_block_index: int = 0) -> dict[str, Column]:
        """Return the columns by name for `blocks`, which are numbered from `first_block_index`."""
        shapes = np.array([(len(block.rows), len(block.columns)) for block in blocks], np.int64).reshape(-1, 2)
        block_indices = np.repeat(np.arange(len(blocks)), shapes.sum(axis=1))
        name_indices = _concatenate_pairs((block.rows, self._gene_count + block.columns) for block in blocks)
        is_condition = name_indices >= self._gene_count
        signs = _concatenate_pairs((block.signs, block.pattern) for block in blocks)
        agreements = _concatenate_pairs((block.gene_agreement, block.condition_agreement) for block in blocks)
        columns: list[Column] = [
            FixedColumn(first_block_index + block_indices),
            Strings.from_values(["gene", "condition"])[is_condition.astype(np.int64)],
            self._member_names[name_indices],
            FixedColumn(signs),
            FixedColumn(agreements, DECIMALS),
            FixedColumn(shapes[block_indices, 0]),
            FixedColumn(shapes[block_indices, 1]),
            FixedColumn(np.array([block.consistency for block in blocks])[block_indices], DECIMALS),
            ExponentialColumn(np.array([block.log_p_value for block in blocks])[block_indices], DECIMALS),
        ]
        return dict(zip(_COLUMN_NAMES, columns, strict=True))

    def write_blocks(self, stream: BinaryIO, blocks: Sequence[Block]) -> None:
        """Write the table of `blocks` to `stream`, as tab-separated text."""
        stream.write(format_header(_COLUMN_NAMES))
        for block_index, block in enumerate(blocks):
            columns = self.create_columns([block], block_index).values()
            row_count = len(block.rows) + len(block.columns)
            for start in range(0, row_count, _ROW_BATCH_SIZE):
                batch = slice(start, min(start + _ROW_BATCH_SIZE, row_count))
                stream.write(format_rows([_slice_column(column, batch) for column in columns], batch.stop - start))


def write_qubic_blocks(stream: BinaryIO, blocks: Sequence[Block], symbols: Symbols, options: BiclusterOptions) -> None:
    """Write `blocks`, which were found in `symbols` with `options`, to `stream` in QUBIC's format."""

    def get_symbols(block: Block, rows: slice) -> NDArray[np.int8]:
        return symbols.to_array(block.rows[rows], block.columns)

    stream.write(_format_qubic_header(symbols, options))
    for block_index, block in enumerate(blocks):
        p_value = format_p_value(block.log_p_value)
        stream.writelines(format_qubic_block(block_index, block.names, functools.partial(get_symbols, block), p_value))


def _format_qubic_header(symbols: Symbols, options: BiclusterOptions) -> bytes:
    source = " ".join(symbols.source.splitlines())
    data_type = "discrete" if options.discrete else "continuous"
    min_width = options.get_min_width(len(symbols.conditions))
    flags = f"-k {min_width} -f {options.overlap:.2f} -c {options.consistency:.2f} -o {options.max_blocks}"
    if not options.discrete:
        flags += f" -q {options.quantile:.2f} -r {options.ranks}"
    header = f"# QUBIC version 1.0 output\n# Datafile {source}: {data_type} type\n# Parameters: {flags}\n\n"
    return header.encode(errors="surrogateescape")


def _concatenate_pairs(array_pairs: Iterable[tuple[NDArray[Any], NDArray[Any]]]) -> NDArray[Any]:
    """Return the concatenation of all arrays in `array_pairs`, which may be empty."""
    return np.concatenate([np.empty(0, np.int64), *(array for pair in array_pairs for array in pair)])


def _slice_column(column: Column, rows: slice) -> Column:
    if isinstance(column, FixedColumn):
        return FixedColumn(column.values[rows], column.decimals)
    if isinstance(column, ExponentialColumn):
        return ExponentialColumn(column.logarithms[rows], column.decimals)
    return column[rows]
