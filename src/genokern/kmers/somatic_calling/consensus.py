"""The consensus sequence of a pileup of reads, by weighted voting."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import BASE_CHARACTERS
from genokern.dna.kmer_text import CHARACTER_TO_CODE
from genokern.formats.reads.fastx_parser import CASE_BIT
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import popcount, to_int64
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.kmers.somatic_calling.segments import EMPTY_SEGMENT, ContigRead, Segment, build_pileup

_NO_BASE_CODE = 4
_MAX_ROW_COUNT = 4096
# A mismatch removes most of a read's weight, so that reads from another copy of a repeat soon stop counting.
_MISMATCH_WEIGHT_FACTOR = 0.25
_MATCH_WEIGHT_FACTOR = 1.03
_LOW_QUALITY_WEIGHT = 0.5
_MIN_COLUMN_WEIGHT = 0.05
# The guide's base is selected if it has this fraction of a column's votes, and this weight.
_MIN_GUIDE_FRACTION = 0.2
_MIN_GUIDE_WEIGHT = 1.5
# Past an indel or a breakpoint, the guide is out of register. It is dropped at 3 mismatches in 8 columns.
_GUIDE_WINDOW_MASK = 0xFF
_GUIDE_MISMATCH_LIMIT = 3


def compute_consensus(
    reads: Iterable[ContigRead], origin: int, min_start: int, max_stop: int, guide: Segment = EMPTY_SEGMENT
) -> Segment:
    """Return the consensus of `reads`, extended both ways from `origin` up to the limits `min_start` and `max_stop`.

    Where enough reads agree with `guide`, the consensus follows it, which selects a haplotype or a copy of a repeat.
    """
    # Sorting makes the result independent of the order in which files were read.
    rows = sorted(reads)
    # The pileup is dense, so very deep ones are downsampled evenly.
    rows = rows[:: len(rows) // _MAX_ROW_COUNT + 1]
    start = max(min([origin, *(row.start for row in rows)]), min_start)
    stop = min(max([origin, *(row.start + len(row.bases) for row in rows)]), max_stop)
    pileup = build_pileup([guide, *rows], start, stop)
    consensus = np.zeros(stop - start, np.uint8)
    weights = np.empty(len(pileup))
    start_column, stop_column = _extend_both_ways(pileup, CHARACTER_TO_CODE, origin - start, weights, consensus)
    return Segment(start + start_column, consensus[start_column:stop_column].tobytes().decode())


@inline
def _extend_consensus(
    pileup: NDArray[np.uint8],
    character_to_code: Pointer,
    column: int,
    step: int,
    weights: NDArray[np.float64],
    consensus: NDArray[np.uint8],
) -> int:
    """Fill `consensus` from `column` on in the direction `step`, and return the first column that gets no base.

    The arrays are those of `_extend_both_ways`. `weights` is updated after each column.
    """
    votes = allocate_stack(np.float64, 5)
    guide_mismatch_bits = 0
    is_guided = True
    while 0 <= column < pileup.shape[1]:
        for code in range(_NO_BASE_CODE + 1):
            votes[code] = 0
        for row in range(1, len(pileup)):
            character = pileup[row, column]
            votes[character_to_code[character]] += weights[row] * (_LOW_QUALITY_WEIGHT if character & CASE_BIT else 1)
        guide_code = to_int64(character_to_code[pileup[0, column]])
        column_weight = votes[0] + votes[1] + votes[2] + votes[3]
        best_code = 0
        for code in range(1, _NO_BASE_CODE):
            best_code = code if votes[code] > votes[best_code] else best_code
        if column_weight < _MIN_COLUMN_WEIGHT:
            break
        min_guide_votes = min(max(_MIN_GUIDE_FRACTION * column_weight, _MIN_GUIDE_WEIGHT), votes[best_code])
        if is_guided and guide_code != _NO_BASE_CODE and votes[guide_code] >= min_guide_votes:
            best_code = guide_code
        guide_mismatch_bits = (guide_mismatch_bits << 1 | (best_code != guide_code)) & _GUIDE_WINDOW_MASK
        is_guided = is_guided and popcount(guide_mismatch_bits) < _GUIDE_MISMATCH_LIMIT
        for row in range(1, len(pileup)):
            if character_to_code[pileup[row, column]] != _NO_BASE_CODE:
                is_match = character_to_code[pileup[row, column]] == best_code
                weights[row] = min(weights[row] * (_MATCH_WEIGHT_FACTOR if is_match else _MISMATCH_WEIGHT_FACTOR), 1.0)
        consensus[column] = BASE_CHARACTERS[best_code]
        column += step
    return column


@kernel
def _extend_both_ways(
    pileup: NDArray[np.uint8],
    character_to_code: NDArray[np.uint8],
    origin: int,
    weights: NDArray[np.float64],
    consensus: NDArray[np.uint8],
) -> tuple[int, int]:
    """Fill `consensus` on both sides of column `origin`, and return the start and stop of the filled columns.

    `pileup` has shape (1 + reads, columns), and its row 0 is the guide. `weights` is scratch space with an entry for
    each row, and `consensus` has one for each column. No padding is needed. The left side is filled first, so that on
    the right, each read's weight reflects how well it matched on the left.
    """
    for row in range(len(weights)):
        weights[row] = 1
    start = _extend_consensus(pileup, get_pointer(character_to_code, 0), origin - 1, -1, weights, consensus) + 1
    stop = _extend_consensus(pileup, get_pointer(character_to_code, 0), origin, 1, weights, consensus)
    return start, stop
