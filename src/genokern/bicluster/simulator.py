"""Simulated expression matrices: Gaussian noise with planted blocks."""

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.matrices.biclusters import MEMBER_COLUMNS, NamedBlock
from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import Column, FixedColumn, format_header, format_rows
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_ordered
from genokern.runtime.limits import get_cpu_limit

_CELL_BATCH_SIZE = 2**20
_NEGATIVE_GENE_FRACTION = 0.1
_DECIMALS = 3


def simulate(
    path: PathLike,
    *,
    genes: int = 2000,
    conditions: int = 200,
    blocks: int = 10,
    block_genes: int = 50,
    block_conditions: int | None = None,
    shift: float = 5.0,
    seed: int = 1,
) -> list[NamedBlock]:
    """Write a table of standard normal values with planted blocks, and list their members in PATH.truth.tsv.

    Args:
        path: The table to write.
        genes: The number of rows.
        conditions: The number of columns.
        blocks: The number of planted blocks. They have no gene in common.
        block_genes: The number of genes in each block, of which 10% are negatively correlated with the others.
        block_conditions: The number of conditions in each block, half high and half low. The default is 8% of all.
        shift: The offset of a block's values, in standard deviations.
        seed: The random seed. The same seed gives the same files.

    Returns:
        The planted blocks.
    """
    width = max(conditions * 8 // 100, 2) if block_conditions is None else block_conditions
    for name, value, min_value in (
        ("genes", genes, 1),
        ("conditions", conditions, 1),
        ("blocks", blocks, 0),
        ("block_genes", block_genes, 1),
        ("block_conditions", width, 1),
        ("seed", seed, 0),
    ):
        if value < min_value:
            raise InputError(f"{format_option(name)} must be at least {min_value}, got {value}")
    if blocks * block_genes > genes or width > conditions:
        raise InputError(f"{blocks} blocks of {block_genes} x {width} do not fit in a matrix of {genes} x {conditions}")

    random = np.random.default_rng(seed)
    genes_by_block = random.permutation(genes)[: blocks * block_genes].reshape(blocks, block_genes)
    # The last pattern is all zeros, for the genes outside the blocks.
    patterns = np.zeros((blocks + 1, conditions), np.int8)
    for pattern in patterns[:-1]:
        pattern[random.choice(conditions, width, replace=False)] = 1 - np.arange(width) % 2 * 2
    pattern_indices = np.full(genes, blocks)
    pattern_indices[genes_by_block] = np.arange(blocks)[:, None]
    negative_count = int(block_genes * _NEGATIVE_GENE_FRACTION)
    signs = np.ones(genes)
    signs[genes_by_block[:, :negative_count]] = -1
    batch_size = _CELL_BATCH_SIZE // conditions + 1

    def format_batch(start: int) -> memoryview:
        batch = slice(start, start + batch_size)
        values = shift * signs[batch] * patterns[pattern_indices[batch]].T
        values += np.random.default_rng([seed, start]).standard_normal(values.shape)
        row_count = values.shape[1]
        name_column: Column = Strings.from_values(f"gene{start + row}" for row in range(row_count))
        return format_rows([name_column, *(FixedColumn(column, _DECIMALS) for column in values)], row_count)

    planted_blocks = []
    with open_atomic_output(path) as table_stream, open_atomic_output(f"{path}.truth.tsv") as truth_stream:
        table_stream.write(format_header(["gene", *(f"cond{column}" for column in range(conditions))]))
        table_stream.writelines(map_ordered(format_batch, range(0, genes, batch_size), get_cpu_limit()))
        truth_stream.write(format_header(MEMBER_COLUMNS))
        for block_index, (rows, pattern) in enumerate(zip(genes_by_block, patterns[:-1], strict=True)):
            columns = np.flatnonzero(pattern)
            gene_names = [f"gene{row}" for row in rows]
            condition_names = [f"cond{column}" for column in columns]
            planted_blocks.append(NamedBlock(gene_names[negative_count:], gene_names[:negative_count], condition_names))
            truth_stream.write(_format_members(block_index, "gene", gene_names, signs[rows]))
            truth_stream.write(_format_members(block_index, "condition", condition_names, pattern[columns]))
    return planted_blocks


def _format_members(block_index: int, kind: str, names: list[str], signs: NDArray[np.float64 | np.int8]) -> bytes:
    """Return one line of `MEMBER_COLUMNS` for each of `names`, which are the members of one `kind` in a block."""
    members = zip(names, signs, strict=True)
    return "".join(f"{block_index}\t{kind}\t{name}\t{sign:.0f}\n" for name, sign in members).encode()
