"""The layout of a task's decoded reads. A spliced read has one row for each of its segments."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.formats.reads.bam_records import DELETION, INSERTION, MATCH, SOFT_CLIP, unpack_operation
from genokern.jit.cpu import inline
from genokern.jit.memory import Pointer, cast_pointer, get_pointer

MAX_READ_LENGTH = 1000
"""The maximum length of a read, and of a segment's span on the reference."""
MIN_READ_LENGTH = 10
MIN_BASE_QUALITY = 10
AMBIGUOUS_BASE = 4
"""The code of every base other than A, C, G and T, which are 0 to 3."""
REFERENCE_BASE = 5
"""The code of `=`, until the reference is available."""
VECTOR_PADDING_BYTES = 64
"""The bytes after the end of a buffer that a vector load may read."""
UNBOUNDED = 2**30
"""A distance beyond any position of a task."""

# These flags extend the 16 of BAM.
COUNTED_FLAG = 0x10000
"""It marks the one row, among those of all tasks, that represents its read in the counters."""
DOWNSAMPLED_FLAG = 0x20000
"""It marks a row whose entire span is deeper than the depth cap."""
REFERENCE_BASES_FLAG = 0x40000
"""It marks a row that contains `REFERENCE_BASE`."""

READ_DTYPE = np.dtype(
    [
        ("start", np.int32),  # All positions are relative to the task's origin.
        ("stop", np.int32),
        ("length", np.int32),
        ("mapping_quality", np.int32),
        ("flags", np.int32),
        ("mate_start", np.int32),
        ("fragment_start", np.int32),  # The fragment's span is empty unless the mates face each other.
        ("fragment_stop", np.int32),
        ("operation_count", np.int32),
        ("cigar_offset", np.int32),  # Offsets into `DecodedReads.data`, where the three parts are in this order.
        ("qualities_offset", np.int32),
        ("bases_offset", np.int32),
        ("name_hash", np.int32),
        ("max_depth", np.int32),  # The maximum depth of a site that uses the read.
    ]
)
type Read = Any
"""An element of `READ_DTYPE`."""


class DecodedReads(NamedTuple):
    """Rows of `READ_DTYPE`, sorted by `start`, with their variable-length data."""

    table: NDArray[np.void]
    data: NDArray[np.uint8]
    """Base qualities, base codes, and CIGARs of matches, insertions, deletions and soft clips. It is padded."""


@inline
def get_read_cigar(reads: DecodedReads, read: Read) -> Pointer:
    """Return the CIGAR words of `read`, a row of `reads`."""
    return cast_pointer(get_pointer(reads.data, read.cigar_offset), np.int32)


@inline
def get_read_operation(reads: DecodedReads, read: Read, index: int) -> tuple[int, int]:
    """Return the code and the length of the CIGAR operation at `index` of `read`, a row of `reads`."""
    return unpack_operation(get_read_cigar(reads, read)[index])


@inline
def consumes_read(code: int) -> bool:
    """Return whether a decoded CIGAR operation with `code` has bases in the read."""
    return code in (MATCH, INSERTION, SOFT_CLIP)


@inline
def consumes_reference(code: int) -> bool:
    """Return whether a decoded CIGAR operation with `code` advances along the reference."""
    return code in (MATCH, DELETION)


@inline
def get_next_data_offset(read: Read) -> int:
    """Return the offset in `DecodedReads.data` after the data of `read`, aligned for the next CIGAR."""
    return (read.bases_offset + read.length + 3) // 4 * 4
