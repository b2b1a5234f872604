"""What the converters from BAM and from SAM to FASTQ share: record filters, framing, and the search for `=`."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.reads import bam_records
from genokern.formats.reads.fastx_parser import FASTQ_MARKER, LINE_FEED, PLUS
from genokern.formats.reads.reference_matches import MATCH_SYMBOL
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.jit.cpu import inline
from genokern.jit.memory import Pointer, get_pointer

_MATCH_ROW_DTYPE = np.dtype([("record_offset", np.int64), ("text_offset", np.int64), ("length", np.int64)])


class _FilterReason(IntEnum):
    """The indices of the filtered counts. The names are the reasons that the summary shows."""

    SECONDARY = 0
    SUPPLEMENTARY = 1
    NO_SEQUENCE = 2


def create_filtered_counts() -> NDArray[np.int64]:
    """Return the zeroed counters that `count_filtered_record` increments."""
    return np.zeros(len(_FilterReason), np.int64)


def create_match_rows(max_record_count: int) -> NDArray[np.void]:
    """Return a buffer in which `append_match_row` can list `max_record_count` records."""
    return np.empty(max_record_count, _MATCH_ROW_DTYPE)


def summarize_filtered_records(
    filtered_counts: NDArray[np.int64], has_reads: bool, path: PathLike, summary: InputSummary
) -> None:
    """Add `filtered_counts` to `summary`. Raise an `InputError` if they are all the records of the file at `path`."""
    for reason in _FilterReason:
        summary.add_filtered("reads", reason.name.lower().replace("_", " "), filtered_counts[reason])
    if filtered_counts.any() and not has_reads:
        raise InputError(f"all reads of {path} were filtered out ({summary.format_reasons('reads')})")


@inline
def count_filtered_record(flags: int, length: int, filtered_counts: NDArray[np.int64]) -> bool:
    """Return whether a record with `flags` and `length` bases is filtered out, and if so count it by its reason."""
    if flags & bam_records.SECONDARY_FLAG:
        filtered_counts[_FilterReason.SECONDARY.value] += 1
    elif flags & bam_records.SUPPLEMENTARY_FLAG:
        filtered_counts[_FilterReason.SUPPLEMENTARY.value] += 1
    elif not length:
        filtered_counts[_FilterReason.NO_SEQUENCE.value] += 1
    else:
        return False
    return True


@inline
def frame_fastq_record(target: Pointer, length: int) -> None:
    """Write the markers and line ends to `target`, around `length` bases at offset 2 and qualities at `length + 5`."""
    target[0] = FASTQ_MARKER
    target[length + 3] = PLUS
    target[1] = target[length + 2] = target[length + 4] = target[2 * length + 5] = LINE_FEED


@inline
def append_match_row(
    text: NDArray[np.uint8], text_offset: int, length: int, record_offset: int, rows: NDArray[np.void], row_count: int
) -> int:
    """Append to `rows` if the `length` bases at `text_offset` of `text` contain `=`, and return the new `row_count`."""
    bases = get_pointer(text, text_offset)
    min_character = np.uint8(255)
    # `=` sorts before every base.
    for index in range(length):
        min_character = min(min_character, bases[index])
    if min_character != MATCH_SYMBOL:
        return row_count
    row = rows[row_count]
    row.record_offset = record_offset
    row.text_offset = text_offset
    row.length = length
    return row_count + 1
