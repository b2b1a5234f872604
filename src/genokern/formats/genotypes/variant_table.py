"""The names, positions and alleles of the variants of a study, in any format."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.tables.fields import Strings, split_lines
from genokern.formats.tables.tsv_writer import Column, FixedColumn, format_rows
from genokern.io.paths import PathLike

# The offsets of five strings and the position. They exist twice while the blocks of a file are concatenated.
_BYTES_PER_VARIANT = 2 * 48
_NAME_BATCH_SIZE = 2**14


class Variants(NamedTuple):
    """The columns of a .bim file."""

    chromosomes: Strings
    names: Strings
    distances: Strings
    """The genetic distances, which are only copied to converted files."""
    positions: NDArray[np.int64]
    first_alleles: Strings
    second_alleles: Strings

    @classmethod
    def from_names(cls, names: Strings) -> "Variants":
        """Return variants with `names` on chromosome 0, with their indices as positions and with alleles A and B."""
        zero_indices = np.zeros(len(names), np.int64)
        zeros, first_alleles, second_alleles = (Strings.from_values([text])[zero_indices] for text in "0AB")
        return cls(zeros, names, zeros, np.arange(len(names)), first_alleles, second_alleles)


def reserve_variants(context: LoadContext, variants: Variants, path: PathLike) -> None:
    """Account in `context` for the memory of `variants`, which are a block of `path` in compact buffers."""
    text_bytes = sum(len(column.text) for column in variants if isinstance(column, Strings))
    context.reserve_memory(_BYTES_PER_VARIANT * len(variants.names) + 3 * text_bytes, f"the variant list of {path}")


def concatenate_variants(parts: list[Variants]) -> Variants:
    """Return the variants of all `parts` in compact buffers, so that the text that they came from can be freed."""
    return Variants._make(
        Strings.concatenate(column_parts) if isinstance(column_parts[0], Strings) else np.concatenate(column_parts)
        for column_parts in zip(*parts, strict=True)
    )


def fill_missing_names(variants: Variants) -> Variants:
    """Return `variants` with each name `.` replaced by `CHROM:POS:REF:ALT`. The second allele is PLINK's REF."""
    names = variants.names
    short_indices = np.flatnonzero(names.stops - names.starts == 1)
    unnamed_indices = short_indices[names.text[names.starts[short_indices]] == ord(".")]
    if not len(unnamed_indices):
        return variants
    parts = []
    for start in range(0, len(unnamed_indices), _NAME_BATCH_SIZE):
        indices = unnamed_indices[start : start + _NAME_BATCH_SIZE]
        columns: list[Column] = [
            variants.chromosomes[indices],
            FixedColumn(variants.positions[indices]),
            variants.second_alleles[indices],
            variants.first_alleles[indices],
        ]
        text = bytes(format_rows(columns, len(indices), escape=False)).replace(b"\t", b":")
        parts.append(Strings.concatenate([split_lines(text, 0).fields]))
    return variants._replace(names=names.replace_items(unnamed_indices, Strings.concatenate(parts)))
