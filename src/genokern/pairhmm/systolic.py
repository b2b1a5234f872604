"""Computing one pair at a time on a systolic array, each of whose lanes holds a few rows of the read.

In float64 it accepts any pair, however long or unlikely, because each lane has a separate exponent. Rescaling complete
rows would be wrong: across a long deletion, the best alignment is temporarily 1e-1000 times as likely as others in its
row. Within the few cells of one lane, a value that far below the maximum can never become significant.

In float32 it gives the same bits as the stream kernels, for reads that are too few to fill a vector.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import inline
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import Vector, convert, extract_lane, load, reinterpret, shift_lanes, splat, where
from genokern.pairhmm import model
from genokern.pairhmm.model import ANY_BASE, FAST_SCALE, PASS_COLUMNS, SPAN_ORIGIN, SPAN_START, SPAN_STOP, SPAN_WORDS

# A pair is four int64: where its read is in the tracks, and where its haplotype is in the haplotype bases.
PAIR_READ_START = 0
PAIR_READ_STOP = 1
PAIR_HAPLOTYPE_START = 2
PAIR_HAPLOTYPE_STOP = 3
PAIR_WORDS = 4

# Over this many rows, values stay within a factor of 1e-308 of each other for any qualities.
_ROWS_PER_LANE = 8

# For the next strip of rows, each pass stores its totals, then its insertions, then their exponent.
_BOUNDARY_INSERTIONS = PASS_COLUMNS
_BOUNDARY_EXPONENT = 2 * PASS_COLUMNS
_BOUNDARY_WORDS = 2 * PASS_COLUMNS + 1

# The terms of a row start with its four weights.
_TERM_MATCH = 4
_TERM_MISMATCH = 5
_TERM_CHARACTER = 6
_TERM_DIAGONAL = 7
_TERM_DELETION = 8
_TERMS_PER_ROW = 9
_TERMS_PER_LANE = _ROWS_PER_LANE * _TERMS_PER_ROW

_LOG2_ZERO = -(2**50)
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_MAX_BIASED_EXPONENT = 2046


def count_boundary_values(pairs: NDArray[np.int64]) -> int:
    """Return the length of the `boundary` buffer that suffices for any one of `pairs`, which is [pair, PAIR_WORDS]."""
    max_haplotype_length = int((pairs[:, PAIR_HAPLOTYPE_STOP] - pairs[:, PAIR_HAPLOTYPE_START]).max())
    return (max_haplotype_length // PASS_COLUMNS + 2) * _BOUNDARY_WORDS


@inline
def _floor_log2(magnitude: Vector, exponent: Vector) -> Vector:
    """Return the binary logarithm of `magnitude * 2 ** exponent`, rounded down."""
    biased_exponent = reinterpret(magnitude, np.int64) >> _MANTISSA_BITS
    return where(biased_exponent == 0, _LOG2_ZERO, exponent + biased_exponent - _EXPONENT_BIAS)


@inline
def _compute_power_of_two(exponent: Vector) -> Vector:
    """Return `2 ** exponent` as float64, clamped to zero and to the largest finite power."""
    finite_exponent = where(exponent > _EXPONENT_BIAS, _MAX_BIASED_EXPONENT, exponent + _EXPONENT_BIAS)
    return reinterpret(where(exponent < -_EXPONENT_BIAS, 0, finite_exponent) << _MANTISSA_BITS, np.float64)


def create_pair_solver(
    lanes: int, thread_count: int, synchronize: Callable[[], Any], float_type: type[np.floating]
) -> Callable[..., float]:
    """Return the helper `solve_pair` for an array of `thread_count` threads with `lanes` lanes each.

    One of the two counts must be 1. `synchronize` is the threads' barrier. The helper returns the log10 likelihood if
    `float_type` is float64, and the sum scaled by `FAST_SCALE` if it is float32. Only the last thread has the result.
    """
    is_float64 = float_type is np.float64
    scale = 1.0 if is_float64 else FAST_SCALE
    array_width = lanes * thread_count
    span_buffer_words = SPAN_WORDS * lanes
    iterate_rows = unrolled if thread_count > 1 else rolled

    @inline
    def load_strip(tracks: tuple[Pointer, ...], probabilities: Pointer, spans: Pointer, terms: Pointer) -> None:
        """Fill `terms`, which is [_ROWS_PER_LANE, _TERMS_PER_ROW] vectors, with the rows that `spans` select."""
        read_row = model.gather_row(tracks, probabilities, spans, 0, terms[0])
        zeros = splat(float_type(0), lanes)
        for row in iterate_rows(_ROWS_PER_LANE):
            next_row = model.gather_row(tracks, probabilities, spans, row + 1, zeros)
            row_terms = get_pointer(terms, row * _TERMS_PER_ROW)
            row_terms[0], row_terms[1], row_terms[2], row_terms[3] = model.compute_weights(read_row, next_row)
            row_terms[_TERM_MATCH], row_terms[_TERM_MISMATCH] = model.compute_emissions(read_row)
            row_terms[_TERM_CHARACTER] = read_row[model.ROW_CHARACTER]
            row_terms[_TERM_DIAGONAL] = zeros
            row_terms[_TERM_DELETION] = model.get_initial_deletion(read_row, scale)
            read_row = next_row

    @inline
    def run_pass(terms: Pointer, characters: Pointer, factor: Vector, totals: Pointer, insertions: Pointer) -> Vector:
        """Multiply the state in `terms` by `factor`, run a pass over `characters`, and return the new state's sum."""
        magnitude = splat(float_type(0), lanes)
        emissions = allocate_stack(magnitude, PASS_COLUMNS)
        for row in iterate_rows(_ROWS_PER_LANE):
            row_terms = get_pointer(terms, row * _TERMS_PER_ROW)
            for column in unrolled(PASS_COLUMNS):
                is_match = (characters[column] == row_terms[_TERM_CHARACTER]) | (characters[column] == ANY_BASE)
                emissions[column] = where(
                    is_match, row_terms[_TERM_MATCH], where(characters[column] < 0, 0, row_terms[_TERM_MISMATCH])
                )
            weights = row_terms[0], row_terms[1], row_terms[2], row_terms[3]
            diagonal = row_terms[_TERM_DIAGONAL] * factor
            deletion = row_terms[_TERM_DELETION] * factor
            row_terms[_TERM_DIAGONAL], row_terms[_TERM_DELETION] = model.advance_row(
                emissions, weights, diagonal, deletion, totals, insertions
            )
            magnitude += row_terms[_TERM_DIAGONAL] + row_terms[_TERM_DELETION]
        return magnitude

    @inline
    def solve_pair(
        tracks: tuple[Pointer, ...],
        probabilities: Pointer,
        haplotype_bases: Pointer,
        pair: Pointer,
        boundary: Pointer,
        thread: int,
    ) -> float:
        """Return the result of `pair` in `thread`. The threads share `boundary`, of `count_boundary_values` values."""
        read_start = pair[PAIR_READ_START]
        read_stop = pair[PAIR_READ_STOP]
        haplotype = get_pointer(haplotype_bases, pair[PAIR_HAPLOTYPE_START])
        haplotype_length = pair[PAIR_HAPLOTYPE_STOP] - pair[PAIR_HAPLOTYPE_START]
        pass_count = (haplotype_length + PASS_COLUMNS - 1) // PASS_COLUMNS
        strip_count = (read_stop - read_start) // (array_width * _ROWS_PER_LANE) + 1
        zeros = splat(float_type(0), lanes)
        terms = allocate_stack(zeros, _TERMS_PER_LANE)
        spans = allocate_stack(np.int64, span_buffer_words)
        characters = allocate_stack(zeros, PASS_COLUMNS)
        totals = allocate_stack(zeros, PASS_COLUMNS)
        insertions = allocate_stack(zeros, PASS_COLUMNS)
        likelihood = splat(0.0, lanes)
        exponent = splat(0, lanes)
        has_last_row = allocate_stack(np.float64, lanes)
        for strip in rolled(strip_count):
            for lane in unrolled(lanes):
                first_row = read_stop - ((strip_count - strip) * array_width - thread * lanes - lane) * _ROWS_PER_LANE
                spans[SPAN_WORDS * lane + SPAN_START] = read_start
                spans[SPAN_WORDS * lane + SPAN_STOP] = read_stop
                spans[SPAN_WORDS * lane + SPAN_ORIGIN] = first_row
                has_last_row[lane] = first_row + _ROWS_PER_LANE == read_stop
            load_strip(tracks, probabilities, spans, terms)
            for column in unrolled(PASS_COLUMNS):
                characters[column] = zeros - 1
                totals[column] = zeros
                insertions[column] = zeros
            # Only the last row's totals are summed, since the others would keep their lanes' exponents high.
            last_row_mask = load(has_last_row, 0, lanes)
            likelihood = splat(0.0, lanes)
            exponent = splat(0, lanes)
            magnitude = zeros
            for row in iterate_rows(_ROWS_PER_LANE):
                magnitude += terms[row * _TERMS_PER_ROW + _TERM_DELETION]

            # The lanes start one step apart. Each begins with an idle pass, which sets its diagonals.
            for step in rolled(pass_count + array_width):
                input_boundary = get_pointer(boundary, step * _BOUNDARY_WORDS)
                has_input = strip > 0 and step <= pass_count
                input_magnitude = zeros
                for column in unrolled(PASS_COLUMNS):
                    position = (step - 1) * PASS_COLUMNS + column
                    character = haplotype[position] if 0 <= position < haplotype_length else -1
                    characters[column] = shift_lanes(characters[column], character)
                    totals[column] = shift_lanes(totals[column], input_boundary[column] if has_input else 0.0)
                    input_insertion = input_boundary[_BOUNDARY_INSERTIONS + column] if has_input else 0.0
                    insertions[column] = shift_lanes(insertions[column], input_insertion)
                    input_magnitude += totals[column] + insertions[column]
                if is_float64:
                    input_exponent = shift_lanes(exponent, input_boundary[_BOUNDARY_EXPONENT] if has_input else 0.0)
                    state_log2 = _floor_log2(magnitude + likelihood, exponent)
                    input_log2 = _floor_log2(input_magnitude, input_exponent)
                    new_exponent = where(state_log2 > input_log2, state_log2, input_log2)
                    state_factor = _compute_power_of_two(exponent - new_exponent)
                    input_factor = _compute_power_of_two(input_exponent - new_exponent)
                    for column in unrolled(PASS_COLUMNS):
                        totals[column] *= input_factor
                        insertions[column] *= input_factor
                    magnitude = run_pass(terms, characters, state_factor, totals, insertions)
                    exponent = new_exponent
                    likelihood = likelihood * state_factor + last_row_mask * model.sum_pass(totals)
                else:
                    run_pass(terms, characters, splat(float_type(1), lanes), totals, insertions)
                    likelihood += convert(model.sum_pass(totals), np.float64)

                if thread == thread_count - 1 and step >= array_width - 1:
                    output_boundary = get_pointer(boundary, (step - array_width + 1) * _BOUNDARY_WORDS)
                    for column in unrolled(PASS_COLUMNS):
                        output_boundary[column] = extract_lane(totals[column], lanes - 1)
                        output_boundary[_BOUNDARY_INSERTIONS + column] = extract_lane(insertions[column], lanes - 1)
                    output_boundary[_BOUNDARY_EXPONENT] = extract_lane(exponent, lanes - 1)
            synchronize()
        total = extract_lane(likelihood, lanes - 1)
        if is_float64:
            return math.log10(total / haplotype_length) + extract_lane(exponent, lanes - 1) * math.log10(2.0)
        return total

    return solve_pair
