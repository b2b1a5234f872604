"""The allele of a read that differs from both of a change's haplotypes at or beside the change."""

from typing import NamedTuple

from genokern.dna.alignment import Edit, list_differences
from genokern.kmers.somatic_calling.events import Change
from genokern.kmers.somatic_calling.repeats import measure_shift_range

_ANCHOR_LENGTH = 10
_ANCHOR_DISTANCES = range(1, 50, 6)


class Substitution(NamedTuple):
    """A read has `bases` where the normal sequence has the interval from `start` to `stop`."""

    start: int
    stop: int
    bases: str


class _AnchorMatch(NamedTuple):
    """The start of the same anchor in the normal sequence and in a read."""

    normal_start: int
    read_start: int


class Realigner:
    """Aligns reads to a change's two haplotypes, between the nearest unique anchors that they have on both sides."""

    def __init__(self, change: Change, max_span: int) -> None:
        """Prepare for `change`. If an allele is longer than `max_span`, `find_allele` always returns None."""
        normal_allele, tumor_allele = change.alleles
        start, stop = change.edit.start, change.edit.stop
        self._normal = change.normal
        self._substitution = Substitution(start, stop, tumor_allele)
        self._variant = self._apply_substitution(self._substitution)
        # The record's interval is wider than the change where the normal differs from the reference beside it.
        locus = change.locus
        self._start, self._stop = (locus.normal_start, locus.normal_stop) if locus else (start, stop)
        reference_length = locus.stop - locus.start if locus else len(normal_allele)
        self._has_indel = len(normal_allele) != len(tumor_allele) or reference_length != self._stop - self._start
        left_shift, right_shift = measure_shift_range(self._normal, start, stop, tumor_allele)
        self._repeat_start = min(start - left_shift, self._start)
        self._repeat_stop = max(stop + right_shift, self._stop)
        distances = _ANCHOR_DISTANCES if max(len(normal_allele), len(tumor_allele)) <= max_span else range(0)
        self._left_anchors = self._list_anchors(
            [self._repeat_start - distance - _ANCHOR_LENGTH for distance in distances]
        )
        self._right_anchors = self._list_anchors([self._repeat_stop + distance for distance in distances])

    def contains_normal_allele(self, read: str) -> bool:
        """Return whether the upper-case `read` contains all bases of the normal's allele."""
        return self._normal[self._start : self._stop] in read

    def is_variant(self, substitution: Substitution) -> bool:
        """Return whether `substitution` produces the tumour's allele."""
        return self._apply_substitution(substitution) == self._variant

    def find_allele(self, read: str) -> tuple[Substitution | None, int] | None:
        """Return the allele of the upper-case `read`, None for the normal's, and the index in `read` where it starts.

        The result is None if `read` does not span the change.
        """
        left = _find_anchor(read, self._left_anchors)
        right = left and _find_anchor(read, self._right_anchors)
        if left is None or right is None or right.read_start < left.read_start:
            return None

        def align_read(haplotype: str) -> tuple[list[Edit], list[Edit]]:
            """Return all differences of `read` from `haplotype`, and those that alter the allele."""
            length_change = len(haplotype) - len(self._normal)
            window = haplotype[left.normal_start : right.normal_start + _ANCHOR_LENGTH + length_change]
            read_window = read[left.read_start : right.read_start + _ANCHOR_LENGTH]
            differences = [edit.shift(*left) for edit in list_differences(window, read_window)]
            return differences, [edit for edit in differences if self._alters_allele(edit, haplotype, read)]

        normal_differences, normal_edits = align_read(self._normal)
        if not normal_edits:
            return None, 0
        # A neighbouring variant or error can change how the aligner splits the tumour's allele into edits.
        differences, variant_edits = align_read(self._variant)
        if not variant_edits and len(differences) < len(normal_differences):
            start = self._substitution.start
            offsets = [edit.target_stop - edit.stop for edit in differences if edit.stop <= start]
            return self._substitution, start + (offsets[-1] if offsets else left.read_start - left.normal_start)
        read_start = normal_edits[0].target_start
        bases = read[read_start : normal_edits[-1].target_stop]
        return Substitution(normal_edits[0].start, normal_edits[-1].stop, bases), read_start

    def _alters_allele(self, edit: Edit, haplotype: str, read: str) -> bool:
        """Return whether `edit`, from `haplotype` to `read`, is inside the record and not a neighbouring variant."""
        length_change = len(haplotype) - len(self._normal)
        replacement = read[edit.target_start : edit.target_stop]
        if self._has_indel and len(replacement) != edit.stop - edit.start:
            # A gap at either end of a repeat alters its length.
            _, right_shift = measure_shift_range(haplotype, edit.start, edit.stop, replacement)
            return edit.start <= self._repeat_stop + length_change and edit.stop + right_shift >= self._repeat_start
        return edit.start < self._stop + length_change and edit.stop > self._start

    def _apply_substitution(self, substitution: Substitution) -> str:
        """Return the normal sequence with `substitution`."""
        return self._normal[: substitution.start] + substitution.bases + self._normal[substitution.stop :]

    def _list_anchors(self, starts: list[int]) -> list[tuple[int, str]]:
        """Return the start and the bases of the anchors at `starts` that occur once in the normal sequence."""
        anchors = [(start, self._normal[start : start + _ANCHOR_LENGTH]) for start in starts if start >= 0]
        return [
            (start, bases)
            for start, bases in anchors
            if len(bases) == _ANCHOR_LENGTH and self._normal.find(bases) == self._normal.rfind(bases)
        ]


def _find_anchor(read: str, anchors: list[tuple[int, str]]) -> _AnchorMatch | None:
    """Return the match of the first of `anchors` that `read` contains exactly once, or None."""
    for start, bases in anchors:
        if bases in read and read.find(bases) == read.rfind(bases):
            return _AnchorMatch(start, read.find(bases))
    return None
