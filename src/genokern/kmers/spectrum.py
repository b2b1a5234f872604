"""The k-mer spectrum: the number of distinct k-mers for each count."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_MAX_PEAK_COUNT = 2**16


class Spectrum:
    """A histogram without its empty rows, from the mapping `rows` of counts to numbers of k-mers.

    Attributes:
        counts: The counts that occur, in ascending order.
        distinct: The number of k-mers with each of `counts`.
    """

    def __init__(self, rows: Mapping[int, int]) -> None:
        self.counts, self.distinct = np.array(sorted(rows.items()), np.uint64).reshape(-1, 2).T

    def __repr__(self) -> str:
        return f"<Spectrum: {self.total:,} k-mers, {int(self.distinct.sum()):,} distinct>"

    @property
    def total(self) -> int:
        """The number of occurrences of all k-mers."""
        return int(self.counts @ self.distinct)

    @property
    def rows(self) -> list[tuple[int, int]]:
        """The pairs of a count and its number of k-mers."""
        return list(zip(self.counts.tolist(), self.distinct.tolist(), strict=True))

    def count_distinct(self, min_count: int) -> int:
        """Return the number of k-mers that occur at least `min_count` times."""
        return int(self.distinct[self.counts >= min_count].sum())

    def find_valley_and_peak(self) -> tuple[int, int] | None:
        """Return the count that separates erroneous from genomic k-mers, and the mode of the genomic ones.

        Return None if the spectrum has no peak.
        """
        is_in_range = self.counts < _MAX_PEAK_COUNT
        distinct = np.bincount(self.counts[is_in_range].astype(np.int64), self.distinct[is_in_range], minlength=2)
        occurrences = distinct * np.arange(len(distinct))
        increasing_counts = np.flatnonzero(np.diff(occurrences[1:]) > 0) + 1
        if not len(increasing_counts):
            return None
        first_minimum = int(increasing_counts[0])
        # At a high depth, errors recur and form a peak too. The genome's is wider, so this compares complete octaves.
        cumulative_occurrences = np.cumsum(occurrences)
        octave_starts = np.arange(first_minimum + 1, len(occurrences))
        octave_ends = np.minimum(2 * octave_starts, octave_starts[-1])
        octave_sums = cumulative_occurrences[octave_ends] - cumulative_occurrences[octave_starts - 1]
        start = int(octave_starts[octave_sums.argmax()])
        peak = start + int(occurrences[start : 2 * start + 1].argmax())
        valley = first_minimum + int(occurrences[first_minimum:peak].argmin())
        return valley, peak

    def to_frame(self) -> "DataFrame":
        """Return a table with the columns `count` and `distinct`."""
        import pandas

        return pandas.DataFrame({"count": self.counts, "distinct": self.distinct})

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write lines of `count distinct` to `target`, as GenomeScope reads them."""
        with open_atomic_output(target) as stream:
            stream.writelines(b"%d %d\n" % row for row in self.rows)

    def plot(self) -> "Figure":
        """Return a figure of the spectrum around its peak, and of all of it on logarithmic axes."""
        from genokern.kmers.plots import plot_spectrum

        return plot_spectrum(self.counts, self.distinct, self.find_valley_and_peak())
