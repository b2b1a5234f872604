"""The counters with which tasks report filtered reads and inferred values."""

from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray


class CounterIndex(IntEnum):
    """The indices of a counter array. A kernel indexes with `.value`."""

    # A read increments the first of these reasons that applies, or else `PASSED`.
    OTHER_SAMPLE = 0
    UNMAPPED = auto()
    SECONDARY = auto()
    QC_FAILED = auto()
    DUPLICATE = auto()
    LOW_MAPPING_QUALITY = auto()
    MATE_ON_OTHER_CONTIG = auto()
    NO_SEQUENCE = auto()
    INVALID_CIGAR = auto()
    TOO_LONG = auto()
    TOO_SHORT = auto()
    LOW_BASE_QUALITY = auto()
    PASSED = auto()
    # These count reads that passed.
    DOWNSAMPLED = auto()
    NO_MAPPING_QUALITY = auto()
    NO_BASE_QUALITIES = auto()
    MASKED = auto()
    # These count parts of the reference.
    AMBIGUOUS_POSITIONS = auto()
    UNASSEMBLED_REGIONS = auto()


def create_counters() -> NDArray[np.int64]:
    """Return a zero for each `CounterIndex`."""
    return np.zeros(len(CounterIndex), np.int64)
