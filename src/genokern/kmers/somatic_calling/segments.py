"""Sequences and reads in the coordinates of one contig."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna.kmer_text import reverse_complement


class Segment(NamedTuple):
    """A sequence whose first base is at position `start`."""

    start: int
    bases: str

    @property
    def stop(self) -> int:
        """The position after the last base."""
        return self.start + len(self.bases)

    def get_bases(self, start: int, stop: int) -> str:
        """Return the bases that this segment has at the positions from `start` to `stop`."""
        return self.bases[max(start - self.start, 0) : max(stop - self.start, 0)]


EMPTY_SEGMENT = Segment(0, "")


class ContigRead(NamedTuple):
    """A read that is aligned to a contig without gaps, on the contig's strand. Low-quality bases are in lower case."""

    start: int
    bases: str
    is_tumor: bool
    is_reversed: bool
    """Whether `bases` are the reverse complement of the read as it was sequenced."""

    def reverse_complement(self) -> "ContigRead":
        """Return this read on the other strand, where its `start` is undefined."""
        return ContigRead(0, reverse_complement(self.bases), self.is_tumor, not self.is_reversed)


def build_pileup(rows: Sequence[Segment | ContigRead], start: int, stop: int) -> NDArray[np.uint8]:
    """Return the characters of `rows` from `start` to `stop`, with shape (rows, positions) and padded with spaces."""
    width = stop - start
    lines = [(" " * (row.start - start) + row.bases[max(start - row.start, 0) :])[:width].ljust(width) for row in rows]
    return np.frombuffer("".join(lines).encode("ascii", "replace"), np.uint8).reshape(len(rows), width)
