"""Resolving the names in gene lists, queries and known blocks to indices into the matrix."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.members import BlockMembers
from genokern.bicluster.symbols import Symbols
from genokern.errors import InputError, format_option
from genokern.formats.matrices.biclusters import NamedBlock
from genokern.formats.matrices.matrix_types import format_name
from genokern.formats.tables.escaping import remove_formula_guard
from genokern.formats.tables.name_lists import read_names
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike

_NOT_IN_MATRIX = "not in the matrix"
_CONTROL_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})


def find_name_indices(requested_names: Iterable[Any], names: list[str]) -> dict[str, list[int]]:
    """Return the indices in `names` of each of `requested_names`.

    A name without an exact match is compared ignoring case, Unicode form and the escaping of output files.
    """
    indices_by_name: dict[str, list[int]] = {str(name): [] for name in requested_names}
    for index, name in enumerate(names):
        if name in indices_by_name:
            indices_by_name[name].append(index)
    unmatched_by_key = defaultdict(list)
    for name, indices in indices_by_name.items():
        if not indices:
            unmatched_by_key[_normalize_name(name)].append(indices)
    for index, name in enumerate(names if unmatched_by_key else ()):
        for indices in unmatched_by_key.get(_normalize_name(name), ()):
            indices.append(index)
    return indices_by_name


def _normalize_name(name: str) -> str:
    unescaped = remove_formula_guard(name.translate(_CONTROL_ESCAPES))
    return unicodedata.normalize("NFC", unescaped.strip().casefold())


def select_allowed_genes(
    genes: PathLike | Iterable[str] | None, symbols: Symbols, summary: InputSummary
) -> NDArray[np.bool_]:
    """Return whether each gene may be in a block. `genes` is None for all, or names, or the path of a list."""
    is_allowed = np.full(len(symbols.genes), genes is None)
    if genes is None:
        return is_allowed
    is_path = isinstance(genes, str | os.PathLike)
    indices_by_name = find_name_indices(read_names(genes) if is_path else genes, symbols.genes)  # type: ignore[arg-type]
    is_allowed[[index for indices in indices_by_name.values() for index in indices]] = True
    if not is_allowed.any():
        location = f" in {genes}" if is_path else ""
        raise InputError(
            f"{symbols.source} has none of the listed genes ({len(indices_by_name):,}{location}); "
            f"its names are like {format_name(symbols.genes[0])}"
        )
    summary.add_filtered("genes", "not listed", int((~is_allowed).sum()))
    summary.add_filtered("listed names", _NOT_IN_MATRIX, sum(not indices for indices in indices_by_name.values()))
    return is_allowed


def find_query_genes(query: Any, symbols: Symbols, is_allowed: NDArray[np.bool_]) -> list[int]:
    """Return the indices of the genes in `query`, which is one name, several names, or the `Path` of a list."""
    if isinstance(query, os.PathLike):
        query = read_names(query)
    names = query if isinstance(query, Iterable) and not isinstance(query, str) else [query]
    indices_by_name = find_name_indices(names, symbols.genes)
    if not indices_by_name:
        raise InputError(f"{format_option('query')} must name at least one gene")
    for name, indices in indices_by_name.items():
        if not indices:
            raise InputError(f"{symbols.source} has no gene {name}; its names are like {format_name(symbols.genes[0])}")
        if not is_allowed[indices].any():
            raise InputError(f"the query gene {format_name(name)} is not among the listed genes, so it cannot seed")
    return [index for indices in indices_by_name.values() for index in indices]


def resolve_blocks(known_blocks: list[NamedBlock], symbols: Symbols, summary: InputSummary) -> list[BlockMembers]:
    """Return `known_blocks` as indices into `symbols`. Names that it lacks are counted in `summary`."""
    gene_names = (name for block in known_blocks for name in block.positive + block.negative)
    gene_indices = find_name_indices(gene_names, symbols.genes)
    condition_names = (name for block in known_blocks for name in block.conditions)
    condition_indices = find_name_indices(condition_names, symbols.conditions)
    for unit, indices_by_name in (("genes", gene_indices), ("conditions", condition_indices)):
        if ambiguous_names := [name for name, indices in indices_by_name.items() if len(indices) > 1]:
            raise InputError(
                f"{symbols.source} has several {unit} named {format_name(ambiguous_names[0])}; make the names unique"
            )
        absent_count = sum(not indices for indices in indices_by_name.values())
        summary.add_filtered(f"{unit} of known blocks", _NOT_IN_MATRIX, absent_count)

    def get_indices(names: list[str], indices_by_name: dict[str, list[int]]) -> NDArray[np.int64]:
        return np.array(list(dict.fromkeys(index for name in names for index in indices_by_name[name])), np.int64)

    blocks = []
    for block_index, block in enumerate(known_blocks):
        positive_genes = get_indices(block.positive, gene_indices)
        negative_genes = get_indices(block.negative, gene_indices)
        conditions = get_indices(block.conditions, condition_indices)
        if not len(positive_genes) or not len(conditions):
            raise InputError(
                f"{symbols.source} has no positive gene or no condition of block {block_index}; remove that block"
            )
        conflicting_genes = np.intersect1d(positive_genes, negative_genes)
        if len(conflicting_genes):
            name = format_name(symbols.genes[conflicting_genes[0]])
            raise InputError(f"the gene {name} has both signs in block {block_index}; remove one of its rows")
        blocks.append(BlockMembers(positive_genes, negative_genes, conditions))
    return blocks
