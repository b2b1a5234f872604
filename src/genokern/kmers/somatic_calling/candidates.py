"""The table of candidate k-mers, which the tumour has and the normal lacks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from numpy.typing import NDArray

from genokern.dna import kmer_text
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

MIN_TUMOR_COUNT = 3
_COLUMN_NAMES = ("normal_fwd", "normal_rev", "tumour_fwd", "tumour_rev")


@dataclass(frozen=True, eq=False)
class Candidates:
    """Sorted canonical k-mers with their counts.

    `counts` has shape (k-mers, 4): the normal's forward and reverse strand, and then the tumour's.
    """

    k: int
    kmers: NDArray[np.uint64]
    counts: NDArray[np.uint16]

    def __len__(self) -> int:
        return len(self.kmers)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Candidates):
            return NotImplemented
        return (
            self.k == other.k and np.array_equal(self.kmers, other.kmers) and np.array_equal(self.counts, other.counts)
        )

    __hash__ = None  # type: ignore[assignment]

    @property
    def tumor_counts(self) -> NDArray[np.int64]:
        """The tumour's count of each k-mer, summed over both strands."""
        return self.counts[:, 2:].sum(axis=1, dtype=np.int64)

    def select_kmers(self, mask: NDArray[np.bool_]) -> "Candidates":
        """Return the candidates for which `mask` is true."""
        return Candidates(self.k, self.kmers[mask], self.counts[mask])

    def to_frame(self) -> "DataFrame":
        """Return a table with one row for each k-mer."""
        import pandas

        count_columns = dict(zip(_COLUMN_NAMES, self.counts.T, strict=True))
        return pandas.DataFrame({"kmer": kmer_text.decode(self.kmers, self.k), **count_columns})

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write the table to `target` as tab-separated text with a header."""
        with open_atomic_output(target) as stream:
            self.to_frame().to_csv(stream, sep="\t", index=False, lineterminator="\n")
