"""Limiting a kernel's candidates to its tile and to its buffer."""

from genokern.errors import TaskTooLargeError
from genokern.jit.cpu import inline


def validate_candidate_count(candidate_count: int, capacity: int) -> int:
    """Return a kernel's `candidate_count`, or raise `TaskTooLargeError` if it exceeds the buffer's `capacity`."""
    if candidate_count > capacity:
        raise TaskTooLargeError
    return int(candidate_count)


@inline
def compute_column_mask(row: int, first_column: int, column_count: int, column_start: int, column_stop: int) -> int:
    """Return one bit for each of `column_count` columns from `first_column` on.

    A bit is set if its column is greater than `row` and in `range(column_start, column_stop)`.
    """
    start_bit = min(max(max(column_start, row + 1) - first_column, 0), column_count)
    stop_bit = min(max(column_stop - first_column, 0), column_count)
    return ((1 << stop_bit) - 1) & -(1 << start_bit)
