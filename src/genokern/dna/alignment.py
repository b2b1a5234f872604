"""Global alignment of two short sequences, with affine gaps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import kernel

# The states of a cell: the best alignment of all, the best that ends in a deletion, and that in an insertion.
_BEST = 0
_DELETION = 1
_INSERTION = 2
_STATE_COUNT = 3
_INFINITE_COST = 2**28


class AlignmentCosts(NamedTuple):
    """The costs of edits. A gap of n bases costs `gap_open + n * gap_extend`."""

    mismatch: int
    gap_open: int
    gap_extend: int


_DEFAULT_COSTS = AlignmentCosts(mismatch=8, gap_open=12, gap_extend=1)


class Edit(NamedTuple):
    """`source[start:stop]` becomes `target[target_start:target_stop]`."""

    start: int
    stop: int
    target_start: int
    target_stop: int

    def shift(self, offset: int, target_offset: int) -> "Edit":
        """Return this edit with `offset` added to its source positions and `target_offset` to its target positions."""
        return Edit(
            self.start + offset, self.stop + offset, self.target_start + target_offset, self.target_stop + target_offset
        )


def list_differences(source: str, target: str) -> list[Edit]:
    """Return each mismatch and each gap of the lowest-cost alignment, in order, with gaps left-aligned."""
    if source == target:
        return []
    source_bytes, target_bytes = (np.frombuffer(text.encode(), np.uint8) for text in (source, target))
    costs = np.empty((len(source_bytes) + 1, len(target_bytes) + 1, _STATE_COUNT), np.int32)
    edits = np.empty((len(source_bytes) + len(target_bytes), len(Edit._fields)), np.int64)
    edit_count = align_sequences(source_bytes, target_bytes, _DEFAULT_COSTS, costs, edits)
    return list(map(Edit._make, edits[:edit_count][::-1].tolist()))


def list_edits(source: str, target: str) -> list[Edit]:
    """Return the lowest-cost edits from `source` to `target`, with gaps left-aligned and adjacent edits merged."""
    merged_edits: list[Edit] = []
    for edit in list_differences(source, target):
        if merged_edits and (merged_edits[-1].stop, merged_edits[-1].target_stop) == (edit.start, edit.target_start):
            merged_edits[-1] = merged_edits[-1]._replace(stop=edit.stop, target_stop=edit.target_stop)
        else:
            merged_edits.append(edit)
    return merged_edits


_EDIT_START = Edit._fields.index("start")
_EDIT_STOP = Edit._fields.index("stop")
_EDIT_TARGET_START = Edit._fields.index("target_start")
_EDIT_TARGET_STOP = Edit._fields.index("target_stop")


@kernel
def align_sequences(
    source: NDArray[np.uint8],
    target: NDArray[np.uint8],
    scoring: AlignmentCosts,
    costs: NDArray[np.int32],
    edits: NDArray[np.int64],
) -> int:
    """Write the mismatches and gaps from `source` to `target` under `scoring` to `edits`, and return their count.

    `costs` is scratch memory of at least [len(source) + 1, len(target) + 1, 3]. `edits` needs len(source) + len(target)
    rows, and gets the fields of an `Edit` in each, the last edit first.
    """
    mismatch, gap_open, gap_extend = scoring
    for row in range(len(source) + 1):
        for column in range(len(target) + 1):
            border_cost = _INFINITE_COST if row or column else 0
            diagonal_cost = border_cost
            deletion_cost = border_cost
            insertion_cost = border_cost
            if row:
                open_cost = costs[row - 1, column, _BEST] + gap_open
                deletion_cost = min(open_cost, costs[row - 1, column, _DELETION]) + gap_extend
            if column:
                open_cost = costs[row, column - 1, _BEST] + gap_open
                insertion_cost = min(open_cost, costs[row, column - 1, _INSERTION]) + gap_extend
            if row and column:
                diagonal_cost = costs[row - 1, column - 1, _BEST] + mismatch * (source[row - 1] != target[column - 1])
            costs[row, column, _BEST] = min(diagonal_cost, deletion_cost, insertion_cost)
            costs[row, column, _DELETION] = deletion_cost if row else _INFINITE_COST
            costs[row, column, _INSERTION] = insertion_cost if column else _INFINITE_COST

    row = len(source)
    column = len(target)
    state = _BEST
    edit_count = 0
    while row or column:
        stop = row
        target_stop = column
        cost = costs[row, column, state]
        is_gap_extension = state != _BEST
        is_edit = not (row and column) or source[row - 1] != target[column - 1]
        if state == _BEST and row and column and cost == costs[row - 1, column - 1, _BEST] + mismatch * is_edit:
            row -= 1
            column -= 1
        else:
            if state == _BEST:
                state = _DELETION if cost == costs[row, column, _DELETION] else _INSERTION
            row -= state == _DELETION
            column -= state == _INSERTION
            is_edit = True
            if cost != costs[row, column, state] + gap_extend:
                state = _BEST
        if is_edit:
            if not is_gap_extension:
                edits[edit_count, _EDIT_STOP] = stop
                edits[edit_count, _EDIT_TARGET_STOP] = target_stop
                edit_count += 1
            edits[edit_count - 1, _EDIT_START] = row
            edits[edit_count - 1, _EDIT_TARGET_START] = column
    return edit_count
