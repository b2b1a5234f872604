"""The events of a tumour contig, from its alignment to the normal's consensus at both flanks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from genokern.dna.alignment import Edit, list_edits
from genokern.dna.kmer_text import reverse_complement
from genokern.kmers.somatic_calling.assembly import TumorContig
from genokern.kmers.somatic_calling.events import Change, Event, Junction
from genokern.kmers.somatic_calling.flanks import Flank
from genokern.kmers.somatic_calling.unique_matches import MATCH_LENGTH, UniqueMatch, find_unique_match

_MAX_OVERLAP_MISMATCH_FRACTION = 0.05
# In the search for a breakpoint, a match scores 1 and a mismatch scores this much less.
_MISMATCH_PENALTY = 4
_MIN_DIVERGENT_LENGTH = 12
_MIN_DIVERGENT_FRACTION = 0.4
# So many edits, with a mean spacing below this, are one replacement.
_MIN_DENSE_EDIT_COUNT = 4
_MAX_DENSE_EDIT_SPACING = 12


def detect_events(contig: TumorContig, left_flank: Flank, right_flank: Flank, k: int) -> Sequence[Event]:
    """Return the changes or the junction by which `contig` differs from the normal at its two flanks."""
    tumor = contig.bases
    left_normal = left_flank.normal.bases
    right_normal = reverse_complement(right_flank.normal.bases)
    normals = [_join_overlapping(left_normal, right_normal), left_normal, right_normal]
    changes = _find_simplest_changes(contig, normals, k)
    if changes is not None:
        return changes

    reversed_tumor = reverse_complement(tumor)
    left_length = _find_divergence(tumor, left_flank)
    right_length = _find_divergence(reversed_tumor, right_flank)
    # An indel also puts an ungapped comparison out of register. It is no breakpoint if the sequences realign after it.
    if left_length is not None and (changes := _find_changes_across(tumor, left_normal, left_length)):
        return changes
    if right_length is not None and (changes := _find_changes_across(tumor, right_normal, len(tumor) - right_length)):
        return changes

    if left_length is None:
        if right_length is None:
            return []
        normal = right_flank.normal
        return [Junction(reversed_tumor, normal.bases, right_length - normal.start, right_length)]
    left_stop = left_length - left_flank.normal.start
    if right_length is None:
        return [Junction(tumor, left_normal, left_stop, left_length)]
    # A microhomology, which matches both sides, is assigned to the left one.
    insertion_stop = max(len(tumor) - right_length, left_length)
    right_start = insertion_stop - (len(tumor) - right_flank.normal.stop)
    if not 0 <= right_start < len(right_normal):
        return []
    inserted = tumor[left_length:insertion_stop]
    return [Junction(tumor, left_normal, left_stop, left_length, inserted, right_normal, right_start)]


def _compute_mismatch_mask(first: str, second: str) -> NDArray[np.bool_]:
    """Return whether the equally long sequences `first` and `second` differ, for each position."""
    return np.frombuffer(first.encode(), np.uint8) != np.frombuffer(second.encode(), np.uint8)


def _join_overlapping(left: str, right: str) -> str:
    """Return `left` and `right` joined at their overlap, or an empty string if they have no unambiguous overlap."""
    left_starts = {left[start : start + MATCH_LENGTH]: start for start in range(len(left) - MATCH_LENGTH + 1)}
    right_words = [right[start : start + MATCH_LENGTH] for start in range(len(right))]
    offset_votes = Counter(left_starts[word] - start for start, word in enumerate(right_words) if word in left_starts)
    if not offset_votes:
        return ""
    offset, _ = offset_votes.most_common(1)[0]
    start = max(offset, 0)
    stop = min(len(left), offset + len(right))
    mismatch_fraction = _compute_mismatch_mask(left[start:stop], right[start - offset : stop - offset]).mean()
    if mismatch_fraction >= _MAX_OVERLAP_MISMATCH_FRACTION or left.count(left[start : start + MATCH_LENGTH]) != 1:
        return ""
    middle = (start + stop) // 2
    return left[:middle] + right[middle - offset :]


def _find_simplest_changes(contig: TumorContig, normals: list[str], k: int) -> list[Change] | None:
    """Return the changes from the one of `normals` that is closest to `contig`, or None if none spans its candidates.

    Beyond an indel, each flank's consensus may follow the other inherited haplotype, whose variants would be added.
    """
    best_changes = None
    for normal in normals:
        changes = _find_changes_at_candidates(contig, normal, k)
        if changes is not None and (best_changes is None or _count_mutations(changes) < _count_mutations(best_changes)):
            best_changes = changes
        if best_changes is not None and _count_mutations(best_changes) <= 1:
            break
    return best_changes


def _count_mutations(changes: list[Change]) -> int:
    """Return the minimum number of mutations in `changes`, where a complex change takes two."""
    return len(changes) + sum(change.kind == "complex" for change in changes)


def _find_changes_at_candidates(contig: TumorContig, normal: str, k: int) -> list[Change] | None:
    """Return the changes between the unique matches with `normal` that enclose the candidates of `contig`, or None."""
    tumor = contig.bases
    right_starts = range(max(contig.last_candidate + k - MATCH_LENGTH, 0), len(tumor) - MATCH_LENGTH + 1)
    left = find_unique_match(tumor, normal, range(contig.first_candidate, -1, -1))
    right = find_unique_match(tumor, normal, right_starts)
    if left is None or right is None:
        return None
    return _align_between_matches(tumor, normal, left, right)


def _find_changes_across(tumor: str, normal: str, position: int) -> list[Change] | None:
    """Return the changes between the outermost unique matches on either side of `position` of `tumor`.

    The result is None unless both matches exist and an indel lies between them.
    """
    left = find_unique_match(tumor, normal, range(position - MATCH_LENGTH // 2))
    right = find_unique_match(tumor, normal, range(len(tumor) - MATCH_LENGTH, position - MATCH_LENGTH // 2, -1))
    if left is None or right is None or right.query_start - left.query_start == right.target_start - left.target_start:
        return None
    return _align_between_matches(tumor, normal, left, right)


def _align_between_matches(tumor: str, normal: str, left: UniqueMatch, right: UniqueMatch) -> list[Change] | None:
    """Return the changes between the matches `left` and `right` of `tumor`, or None if `normal` has them reversed."""
    if right.target_start < left.target_start:
        return None
    normal_window = normal[left.target_start : right.target_start + MATCH_LENGTH]
    tumor_window = tumor[left.query_start : right.query_start + MATCH_LENGTH]
    edits = [edit.shift(left.target_start, left.query_start) for edit in list_edits(normal_window, tumor_window)]
    return [Change(tumor, normal, edit) for edit in _merge_close_edits(edits)]


def _merge_close_edits(edits: list[Edit]) -> list[Edit]:
    """Return the sorted `edits` with those merged that belong to one replacement, such as a short inversion.

    Chance matches split such a replacement into many close edits or a few large ones.
    """

    def get_length(edit: Edit) -> int:
        return max(edit.stop - edit.start, edit.target_stop - edit.target_start)

    def is_close(first: Edit, second: Edit) -> bool:
        return second.start - first.stop < 2 * min(get_length(first), get_length(second))

    max_dense_span = _MAX_DENSE_EDIT_SPACING * (len(edits) - 1)
    is_dense = len(edits) >= _MIN_DENSE_EDIT_COUNT and edits[-1].start - edits[0].stop < max_dense_span
    merged_edits: list[Edit] = []
    for edit in edits:
        while merged_edits and (is_dense or is_close(merged_edits[-1], edit)):
            previous_edit = merged_edits.pop()
            edit = edit._replace(start=previous_edit.start, target_start=previous_edit.target_start)
        merged_edits.append(edit)
    return merged_edits


def _find_divergence(tumor: str, flank: Flank) -> int | None:
    """Return the position from which `tumor` is unrelated to the normal of `flank`, or None if there is none."""
    stop = min(len(tumor), flank.normal.stop)
    if stop <= flank.origin:
        return None
    is_mismatch = _compute_mismatch_mask(tumor[flank.origin : stop], flank.normal.get_bases(flank.origin, stop))
    prefix_scores = np.append(0, np.cumsum(1 - _MISMATCH_PENALTY * is_mismatch.astype(np.int64)))
    matched_length = int(prefix_scores.argmax())
    tail_mismatches = is_mismatch[matched_length:]
    is_divergent = len(tail_mismatches) >= _MIN_DIVERGENT_LENGTH and tail_mismatches.mean() > _MIN_DIVERGENT_FRACTION
    return flank.origin + matched_length if is_divergent else None
