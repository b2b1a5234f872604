"""The discretized matrix, as one bit plane for each symbol."""

from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.discretization import get_plane_symbol
from genokern.bicluster.equality import have_equal_fields
from genokern.formats.matrices.biclusters import encode_name, format_symbol_lines
from genokern.input_summary import InputSummary
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.jit.cpu import kernel
from genokern.jit.integer_intrinsics import to_int64


@dataclass(frozen=True, eq=False)
class Symbols:
    """The discretized matrix. A symbol is 0, or a rank that is negative for low values. 1 and -1 are the most extreme.

    Attributes:
        source: The path of the input, or `the matrix` for an object in memory.
        genes: The names of the rows.
        conditions: The names of the columns.
        bounds: For each gene, the lower and the upper bound outside which a value gets a symbol.
        observed: For each gene, the number of values that are not missing.
        input_summary: What was filtered from the input and inferred about it.
        gene_mask: If features were filtered by their type, whether each feature of the input is among `genes`.
    """

    source: str
    genes: list[str]
    conditions: list[str]
    planes: NDArray[np.uint64]
    """`[gene, symbol, word]`, followed by a padding gene that has no symbol."""
    bounds: NDArray[np.float32]
    observed: NDArray[np.int64]
    values: list[Any] = field(compare=False)
    """The input in batches of rows, if it was retained. A pickled or copied instance does not have it."""
    input_summary: InputSummary
    gene_mask: NDArray[np.bool_] | None

    def __eq__(self, other: object) -> bool:
        return have_equal_fields(self, other)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"values": []}

    def __repr__(self) -> str:
        return f"<Symbols: {len(self.genes):,} genes x {len(self.conditions):,} conditions>"

    def to_array(
        self, genes: NDArray[np.int64] | None = None, conditions: NDArray[np.int64] | None = None
    ) -> NDArray[np.int8]:
        """Return the symbols at the indices `genes` and `conditions`. None selects the entire axis."""
        rows = _resolve_indices(genes, len(self.genes))
        columns = _resolve_indices(conditions, len(self.conditions))
        symbols = np.zeros((len(rows), len(columns)), np.int8)
        _decode_symbols(self.planes, rows, columns, symbols)
        return symbols

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write QUBIC's `.chars` table to `target`. It can be read again as discrete input."""

        def get_symbols(rows: slice) -> NDArray[np.int8]:
            return self.to_array(np.arange(rows.start, rows.stop))

        with open_atomic_output(target) as stream:
            stream.write(b"\t".join([b"o", *map(encode_name, self.conditions)]) + b"\n")
            stream.writelines(format_symbol_lines(self.genes, b"%s", len(self.conditions), get_symbols))

    def get_values(self, genes: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the input's rows at the indices `genes`, or their symbols if the input was not retained."""
        if not self.values:
            return self.to_array(genes).astype(np.float32)
        batch_starts = np.cumsum([0, *(batch.shape[0] for batch in self.values)])
        batch_indices = np.searchsorted(batch_starts, genes, "right") - 1
        values = np.empty((len(genes), len(self.conditions)), np.float32)
        for batch_index in np.unique(batch_indices).tolist():
            gene_mask = batch_indices == batch_index
            rows = self.values[batch_index][genes[gene_mask] - batch_starts[batch_index]]
            values[gene_mask] = rows.toarray() if hasattr(rows, "toarray") else rows
        return values


def _resolve_indices(selection: Any, length: int) -> NDArray[np.int64]:
    """Return the indices that `selection` selects from `length` items. None selects all."""
    is_index_array = isinstance(selection, np.ndarray) and selection.dtype == np.int64 and selection.ndim == 1
    if is_index_array and selection.min(initial=0) >= 0 and selection.max(initial=0) < length:
        # This avoids an array of `length` items for each batch of rows.
        return selection.copy()
    return np.arange(length) if selection is None else np.arange(length)[selection]


@kernel
def _decode_symbols(
    planes: NDArray[np.uint64], genes: NDArray[np.int64], conditions: NDArray[np.int64], symbols: NDArray[np.int8]
) -> None:
    """Decode `planes[gene, symbol, word]` at `genes` and `conditions` into `symbols`, which is initially zeros."""
    for row, gene in enumerate(genes):
        for plane in range(planes.shape[1]):
            for column, condition in enumerate(conditions):
                bit = (to_int64(planes[gene, plane, condition >> 6]) >> (condition & 63)) & 1
                symbols[row, column] += bit * get_plane_symbol(plane)
