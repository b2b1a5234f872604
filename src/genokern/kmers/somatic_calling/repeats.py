"""Tandem repeats at an event, in which an indel has several equivalent positions and polymerases slip."""

import re

from genokern.kmers.somatic_calling.events import Change

_TANDEM_REPEAT = re.compile(r"(.{1,6}?)\1{3,}")
_MIN_REPEAT_LENGTH = 10
_SEARCH_DISTANCE = 60
_MAX_BORDER_DISTANCE = 2


def measure_shift_range(sequence: str, start: int, stop: int, replacement: str) -> tuple[int, int]:
    """Return how far left and right an indel can shift with the same result, or (0, 0) if it is not a pure indel.

    The indel substitutes `replacement` for `sequence[start:stop]`.
    """
    if (stop > start) == bool(replacement):
        return 0, 0
    unit = replacement or sequence[start:stop]
    left_shift = 0
    while left_shift < start and sequence[start - left_shift - 1] == unit[(-left_shift - 1) % len(unit)]:
        left_shift += 1
    right_shift = 0
    while stop + right_shift < len(sequence) and sequence[stop + right_shift] == unit[right_shift % len(unit)]:
        right_shift += 1
    return left_shift, right_shift


def count_indel_unit_copies(change: Change) -> int:
    """Return how many tandem copies of the shortest unit of the indel `change` its normal sequence has there."""
    normal_allele, tumor_allele = change.alleles
    allele = normal_allele or tumor_allele
    unit_length = (allele + allele).find(allele, 1)
    shift_range = measure_shift_range(change.normal, change.edit.start, change.edit.stop, tumor_allele)
    return (len(normal_allele) + sum(shift_range)) // unit_length


def count_tandem_copies(sequence: str, position: int) -> int:
    """Return the highest copy number of a short tandem repeat at `position` of `sequence`, or 0 if there is none."""
    matches = _TANDEM_REPEAT.finditer(sequence, max(position - _SEARCH_DISTANCE, 0), position + _SEARCH_DISTANCE)
    copy_counts = (
        len(match[0]) // len(match[1])
        for match in matches
        if len(match[0]) >= _MIN_REPEAT_LENGTH
        and match.start() - _MAX_BORDER_DISTANCE <= position <= match.end() + _MAX_BORDER_DISTANCE
    )
    return max(copy_counts, default=0)
