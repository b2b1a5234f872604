"""The PairHMM recurrence, shared by every device and precision.

GATK's model, for read base i and haplotype base j, with gap-open probabilities a and b and continuation g:

    M[i, j] = emit(i, j) * ((1 - a[i] - b[i]) * M[i-1, j-1] + (1 - g[i]) * (I[i-1, j-1] + D[i-1, j-1]))
    I[i, j] = a[i] * M[i-1, j] + g[i] * I[i-1, j]
    D[i, j] = b[i] * M[i, j-1] + g[i] * D[i, j-1]

Dividing I by a and D by b, and moving 1 - a - b into the emission, leaves one multiply and four fused multiply-adds per
cell. Each cell passes a `total` to the next diagonal, an `insertion` to the next row, and a `deletion` to the next
column. A pass computes `PASS_COLUMNS` columns of all rows.

One or more padding rows precede the read. Their deletions keep the initial value, so a read may start at any column.
The last row's totals are M + I, and their sum is the likelihood times the haplotype's length.
"""

import numpy as np

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.jit.cpu import inline
from genokern.jit.loops import unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import Vector, fma, get_lane_count, load, where

PASS_COLUMNS = 4
"""Kernels advance by this many haplotype bases at a time."""
ANY_BASE = ord("N")
MAX_FAST_READ_LENGTH = 319
"""The rounding error of float32 grows with the row count. Up to this length it stays below 1e-5 in log10."""
FAST_SCALE = 2.0**110
"""The initial value of the float32 kernels. Totals a few thousand times larger do not overflow."""

# A span is three int64 indices into the tracks: the read's start, its stop, and the position of row 0.
SPAN_START = 0
SPAN_STOP = 1
SPAN_ORIGIN = 2
SPAN_WORDS = 3

# Five tracks of at most 16 lanes.
_MAX_GATHERED_VALUES = 5 * 16
_BEFORE_READ_INDEX = 256
_AFTER_READ_INDEX = 257
PROBABILITIES = np.append(10.0 ** (np.arange(256) / -10), [0, -1])
"""The probability of each Phred quality. Two more entries mark the rows before and after the read as insertion ones."""
# Higher qualities could underflow float32 undetected. NaN sends their pairs to the float64 kernel.
FAST_PROBABILITIES = np.where((PROBABILITIES > 0) & (PROBABILITIES < 4e-10), np.nan, PROBABILITIES).astype(np.float32)
# It replaces a match probability of zero. That is harmless in float64; in float32 it is 0, and results in NaN.
_MIN_MATCH_PROBABILITY = 1e-80

type ReadRow = tuple[Vector, Vector, Vector, Vector, Vector]
"""A read base's character, and its probabilities of error, insertion, deletion and gap continuation."""
type RowWeights = tuple[Vector, Vector, Vector, Vector]
"""The weights of insertion and deletion in a row's totals, and of each in the next cell's insertion and deletion."""
ROW_CHARACTER = 0
DELETION_TO_TOTAL = 1
"""The index in `RowWeights` of the deletion's weight in the total."""
WEIGHT_COUNT = 4


@inline
def get_track_pointers(regions: PackedRegions) -> tuple[Pointer, ...]:
    """Return a pointer to each of the five `tracks` of `regions`."""
    return (
        get_pointer(regions.bases, 0),
        get_pointer(regions.qualities, 0),
        get_pointer(regions.insertion, 0),
        get_pointer(regions.deletion, 0),
        get_pointer(regions.continuation, 0),
    )


@inline
def gather_row(tracks: tuple[Pointer, ...], probabilities: Pointer, spans: Pointer, row: int, lanes: Vector) -> ReadRow:
    """Return `row` of each lane's read in `tracks`, as vectors of the type of `lanes`.

    `spans` is [lane, SPAN_WORDS], and `probabilities` is one of the two tables. `row` may be outside a read, which must
    not be empty; then the nearest base is loaded, so `tracks` need no padding.
    """
    values = allocate_stack(probabilities[0], _MAX_GATHERED_VALUES)
    width = get_lane_count(lanes)
    for lane in unrolled(width):
        start = spans[SPAN_WORDS * lane + SPAN_START]
        stop = spans[SPAN_WORDS * lane + SPAN_STOP]
        position = spans[SPAN_WORDS * lane + SPAN_ORIGIN] + row
        is_inside = start <= position < stop
        clamped_position = min(max(position, start), stop - 1)
        marker_index = _BEFORE_READ_INDEX if position < start else _AFTER_READ_INDEX
        values[lane] = tracks[0][clamped_position]
        values[width + lane] = probabilities[tracks[1][clamped_position]]
        values[2 * width + lane] = probabilities[tracks[2][clamped_position] if is_inside else marker_index]
        values[3 * width + lane] = probabilities[tracks[3][clamped_position] * is_inside]
        values[4 * width + lane] = probabilities[tracks[4][clamped_position] * is_inside]
    return (
        load(values, 0, lanes),
        load(values, width, lanes),
        load(values, 2 * width, lanes),
        load(values, 3 * width, lanes),
        load(values, 4 * width, lanes),
    )


@inline
def _compute_match_probability(read_row: ReadRow) -> Vector:
    """Return the probability of the transition from match to match in `read_row`."""
    _, _, insertion, deletion, _ = read_row
    gap_open = insertion + deletion
    return where(gap_open >= 1, _MIN_MATCH_PROBABILITY, 1 - gap_open)


@inline
def compute_emissions(read_row: ReadRow) -> tuple[Vector, Vector]:
    """Return the factors of a cell of `read_row` whose haplotype base matches, and of one whose base does not."""
    character, error, insertion, deletion, _ = read_row
    gap_open = insertion + deletion
    no_gap = _compute_match_probability(read_row)
    # Near 1 it is rounded only once, because that error is the same in every row and accumulates.
    match = where(
        error + gap_open < 0.25, 1 - fma(0 - error, gap_open, error + gap_open), fma(0 - error, no_gap, no_gap)
    )
    mismatch = where(character == ANY_BASE, match, error * (no_gap * (1 / 3)))
    return where(insertion <= 0, 0, match), where(insertion <= 0, 0, mismatch)


@inline
def compute_weights(read_row: ReadRow, next_row: ReadRow) -> RowWeights:
    """Return the transition weights of `read_row`, which `next_row` follows."""
    _, _, insertion, deletion, continuation = read_row
    _, _, next_insertion, _, next_continuation = next_row
    is_next_outside = next_insertion <= 0
    gap_close = where(is_next_outside, 0, (1 - next_continuation) / _compute_match_probability(next_row))
    gap_extend = where(is_next_outside, 0, next_continuation / next_insertion)
    insertion_close = where(next_insertion < 0, 1, gap_close)
    return insertion * insertion_close, deletion * gap_close, insertion * gap_extend, continuation


@inline
def get_initial_deletion(read_row: ReadRow, scale: float) -> Vector:
    """Return the deletion before the first column of `read_row`: `scale` in a padding row, and otherwise 0."""
    character, _, insertion, _, _ = read_row
    return where(insertion == 0, scale, character * 0)


@inline
def advance_row(
    emissions: Pointer, weights: RowWeights, diagonal: Vector, deletion: Vector, totals: Pointer, insertions: Pointer
) -> tuple[Vector, Vector]:
    """Compute one row of a pass, and return the row's new `diagonal` and `deletion`, which replace the last pass's.

    `emissions`, `totals` and `insertions` have `PASS_COLUMNS` vectors. The latter two are updated in place, from the
    previous row's values to this row's.
    """
    insertion_to_total, deletion_to_total, insertion_extend, deletion_extend = weights
    for column in unrolled(PASS_COLUMNS):
        match = emissions[column] * diagonal
        diagonal = totals[column]
        totals[column] = fma(deletion_to_total, deletion, fma(insertion_to_total, insertions[column], match))
        insertions[column] = fma(insertion_extend, insertions[column], match)
        deletion = fma(deletion_extend, deletion, match)
    return diagonal, deletion


@inline
def sum_pass(totals: Pointer) -> Vector:
    """Return what a pass adds to the likelihood: the sum of the last row's `PASS_COLUMNS` `totals`."""
    return (totals[0] + totals[1]) + (totals[2] + totals[3])
