"""The two kinds of event by which a tumour contig differs from the normal."""

from dataclasses import dataclass
from typing import NamedTuple

from genokern.dna.alignment import Edit


class Locus(NamedTuple):
    """The interval of the reference that corresponds to an interval of a change's normal sequence."""

    chromosome: str
    start: int
    stop: int
    normal_start: int
    normal_stop: int
    mapping_quality: int | None
    is_reversed: bool = False
    """Whether the change's sequences are the reverse complement of the assembled contig."""


class Border(NamedTuple):
    """A position at which the tumour's contig leaves or rejoins the sequence `normal`."""

    tumor_position: int
    normal: str
    normal_position: int


@dataclass(frozen=True)
class Change:
    """An SNV, an indel or a short replacement: `edit` transforms a part of `normal` into a part of `tumor`."""

    tumor: str
    normal: str
    edit: Edit
    locus: Locus | None = None
    """If it is set, it contains `edit`, and both sequences are on the reference's forward strand."""

    @property
    def alleles(self) -> tuple[str, str]:
        """The normal's allele and the tumour's."""
        return self.normal[self.edit.start : self.edit.stop], self.tumor[self.edit.target_start : self.edit.target_stop]

    @property
    def kind(self) -> str:
        """`snv`, `insertion`, `deletion` or `complex`."""
        normal_length, tumor_length = map(len, self.alleles)
        if normal_length == tumor_length == 1:
            return "snv"
        if normal_length and tumor_length:
            return "complex"
        return "deletion" if normal_length else "insertion"

    @property
    def borders(self) -> list[Border]:
        """The start and the end of the change."""
        return [
            Border(self.edit.target_start, self.normal, self.edit.start),
            Border(self.edit.target_stop, self.normal, self.edit.stop),
        ]


@dataclass(frozen=True)
class Junction:
    """A breakpoint, at which `tumor` joins `left[:left_stop] + inserted + right[right_start:]`."""

    tumor: str
    left: str
    left_stop: int
    tumor_stop: int
    """The position in `tumor` that corresponds to `left_stop`."""
    inserted: str = ""
    right: str = ""
    """It is empty if the normal has only one side."""
    right_start: int = 0
    kind = "breakpoint"

    @property
    def borders(self) -> list[Border]:
        """The end of the left side and, if there is a right side, its start."""
        borders = [Border(self.tumor_stop, self.left, self.left_stop)]
        if self.right:
            borders.append(Border(self.tumor_stop + len(self.inserted), self.right, self.right_start))
        return borders


type Event = Change | Junction
