"""The changes between a normal and a tumour haplotype, expressed as differences of both from the reference.

The normal may itself differ from the reference at a change. Aligning both haplotypes to the same reference interval
gives the records that a caller of aligned reads would write, also where the tumour reverts to the reference.
"""

from typing import Any, NamedTuple

from genokern.dna.alignment import Edit, list_differences
from genokern.dna.kmer_text import reverse_complement
from genokern.kmers.somatic_calling.events import Change, Locus
from genokern.kmers.somatic_calling.genome import Genome
from genokern.kmers.somatic_calling.unique_matches import MATCH_LENGTH, find_unique_match

_MAX_GERMLINE_DELETION_LENGTH = 200


class _Position(NamedTuple):
    """Indices that correspond to each other in the three aligned sequences."""

    reference: int
    normal: int
    tumor: int


class _AlignedInterval(NamedTuple):
    """An interval of the three aligned sequences."""

    start: _Position
    stop: _Position


def project_changes(changes: list[Change], genome: Genome) -> list[Change]:
    """Return the `changes` of one contig with their loci on `genome`, or unchanged if the normal does not map."""
    normal = changes[0].normal
    tumor = changes[0].tumor
    span = Edit(
        changes[0].edit.start, changes[-1].edit.stop, changes[0].edit.target_start, changes[-1].edit.target_stop
    )
    hit = _select_hit(genome.map_sequence(normal), span.start, span.stop)
    if hit is None:
        return changes
    mapping_quality = 0 if _has_better_locus(hit, _apply_edit(normal, tumor, span), span, genome) else hit.mapq
    aligned_start, aligned_stop = hit.q_st, hit.q_en
    if hit.strand < 0:
        normal = reverse_complement(normal)
        tumor = reverse_complement(tumor)
        span = Edit(
            len(normal) - span.stop,
            len(normal) - span.start,
            len(tumor) - span.target_stop,
            len(tumor) - span.target_start,
        )
        aligned_start, aligned_stop = len(normal) - hit.q_en, len(normal) - hit.q_st

    offset = max(hit.r_st - aligned_start - _MAX_GERMLINE_DELETION_LENGTH, 0)
    reference = genome.fetch_bases(
        hit.ctg, offset, hit.r_en + len(normal) - aligned_stop + _MAX_GERMLINE_DELETION_LENGTH
    )
    # The compared window extends to unique matches beside `span`, or else to the ends of the mapped interval.
    left: tuple[int, int] | None = find_unique_match(normal, reference, range(span.start - MATCH_LENGTH, -1, -1))
    if left is None and aligned_start < span.start:
        left = aligned_start, hit.r_st - offset
    right = None
    if match := find_unique_match(normal, reference, range(span.stop, len(normal) - MATCH_LENGTH + 1)):
        right = match.query_start + MATCH_LENGTH, match.target_start + MATCH_LENGTH
    elif aligned_stop > span.stop:
        right = aligned_stop, hit.r_en - offset
    if left is None or right is None:
        return changes
    normal_start, reference_start = left
    normal_stop, reference_stop = right
    if reference_stop < reference_start:
        return changes

    # Outside `span`, the tumour's contig may have errors or may end early, so the normal's flanks are aligned instead.
    haplotype = _apply_edit(normal, tumor, span)
    intervals = _list_distinct_intervals(
        reference[reference_start:reference_stop],
        normal[normal_start:normal_stop],
        haplotype[normal_start : normal_stop + len(haplotype) - len(normal)],
    )
    projected_changes = []
    for start, stop in _merge_closest(intervals, len(changes)):
        locus = Locus(
            chromosome=hit.ctg,
            start=offset + reference_start + start.reference,
            stop=offset + reference_start + stop.reference,
            normal_start=normal_start + start.normal,
            normal_stop=normal_start + stop.normal,
            mapping_quality=mapping_quality,
            is_reversed=hit.strand < 0,
        )
        edit = Edit(start.normal, stop.normal, start.tumor, stop.tumor).shift(normal_start, normal_start)
        change = Change(haplotype, normal, _trim_edit(normal, haplotype, edit), locus)
        if any(change.alleles):
            projected_changes.append(_restore_contig(change, tumor, span.target_start - span.start))
    return projected_changes


def _apply_edit(normal: str, tumor: str, edit: Edit) -> str:
    """Return `normal` with the bases that `tumor` has in `edit`."""
    return normal[: edit.start] + tumor[edit.target_start : edit.target_stop] + normal[edit.stop :]


def _restore_contig(change: Change, contig: str, offset: int) -> Change:
    """Return `change` with the tumour's `contig`, whose indices are higher by `offset`, if that has the same allele."""
    edit = change.edit.shift(0, offset)
    restored = Change(contig, change.normal, edit, change.locus)
    is_inside = edit.target_start > 0 and edit.target_stop < len(contig)
    return restored if is_inside and restored.alleles == change.alleles else change


def _select_hit(hits: list[Any], start: int, stop: int) -> Any:
    """Return the first of `hits` that is nearest to containing the query's interval from `start` to `stop`, or None."""
    return min(hits, key=lambda hit: max(hit.q_st - start, 0) + max(stop - hit.q_en, 0), default=None)


def _has_better_locus(normal_hit: Any, haplotype: str, span: Edit, genome: Genome) -> bool:
    """Return whether the tumour's `haplotype` maps to another copy of a repeat than the normal does.

    The copies then differ only by the change itself, and either could be the one that the reads come from.
    """
    for hit in genome.map_sequence(haplotype):
        is_spanning = hit.q_st < span.start and hit.q_en > span.start + span.target_stop - span.target_start
        is_same_locus = hit.ctg == normal_hit.ctg and hit.r_st < normal_hit.r_en and normal_hit.r_st < hit.r_en
        if is_spanning and hit.mapq and not (is_same_locus and hit.strand == normal_hit.strand):
            return True
    return False


def _list_distinct_intervals(reference: str, normal: str, tumor: str) -> list[_AlignedInterval]:
    """Return the intervals in which `normal` and `tumor` align differently to `reference`."""
    normal_edits, tumor_edits = (
        {
            (edit.start, edit.stop, bases[edit.target_start : edit.target_stop])
            for edit in list_differences(reference, bases)
        }
        for bases in (normal, tumor)
    )
    intervals: list[_AlignedInterval] = []
    normal_shift = 0
    tumor_shift = 0
    for edit in sorted(normal_edits | tumor_edits):
        start, stop, bases = edit
        interval_start = _Position(start, start + normal_shift, start + tumor_shift)
        normal_shift += (len(bases) - (stop - start)) * (edit in normal_edits)
        tumor_shift += (len(bases) - (stop - start)) * (edit in tumor_edits)
        if edit in normal_edits and edit in tumor_edits:
            continue
        if intervals and start <= intervals[-1].stop.reference:
            interval_start, previous_stop = intervals.pop()
            stop = max(stop, previous_stop.reference)
        intervals.append(_AlignedInterval(interval_start, _Position(stop, stop + normal_shift, stop + tumor_shift)))
    return intervals


def _merge_closest(intervals: list[_AlignedInterval], max_count: int) -> list[_AlignedInterval]:
    """Return `intervals` with the closest neighbours merged until at most `max_count` remain.

    One change must not become several records because the reference differs from the normal inside it.
    """
    merged = list(intervals)
    while len(merged) > max_count:
        index = min(
            range(1, len(merged)), key=lambda index: merged[index].start.reference - merged[index - 1].stop.reference
        )
        merged[index - 1 : index + 1] = [_AlignedInterval(merged[index - 1].start, merged[index].stop)]
    return merged


def _trim_edit(normal: str, tumor: str, edit: Edit) -> Edit:
    """Return `edit` without the bases that both alleles end with, and then without those that both start with."""
    start, stop, tumor_start, tumor_stop = edit
    while start < stop and tumor_start < tumor_stop and normal[stop - 1] == tumor[tumor_stop - 1]:
        stop -= 1
        tumor_stop -= 1
    while start < stop and tumor_start < tumor_stop and normal[start] == tumor[tumor_start]:
        start += 1
        tumor_start += 1
    return Edit(start, stop, tumor_start, tumor_stop)
