"""The exact likelihood-ratio test of a pair's table, in float64. It runs on the host for every device."""

import math

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.statistics.chi_square import compute_log_tail
from genokern.epistasis.statistics.likelihood_ratio_screen import (
    CANDIDATE_TABLE_OFFSET,
    CELLS_PER_CLASS,
    TABLE_SIZE,
    compute_table_degrees,
)
from genokern.epistasis.statistics.logistic_regression import compute_step_scale
from genokern.jit.cpu import inline, kernel
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import extract_lane, splat

type PairThresholds = tuple[float, ...]
"""The minimum statistic of a hit, for each of `POSSIBLE_DEGREES`."""

POSSIBLE_DEGREES = (1, 2, 4)
"""The degrees of freedom that a pair can have."""
STATISTIC_DECIMALS = 6
"""Statistics are rounded, so that a table and its transpose tie."""
P_VALUE_DECIMALS = 4
PAIR_HIT_DTYPE = np.dtype(
    [
        ("pair", np.int64),
        ("statistic", np.float64),
        ("log_p", np.float64),
        ("degrees", np.int32),
        ("sample_count", np.int32),
    ]
)
"""`pair` has the file index of the earlier variant in its high 32 bits, and that of the later one in its low bits."""

# The log odds of cell (i, j) are effects[i] + effects[2 + j], where column 0 has no effect.
_EFFECT_COUNT = 5
_HESSIAN_SIZE = _EFFECT_COUNT * _EFFECT_COUNT
_DIAGONAL_STRIDE = _EFFECT_COUNT + 1
_RIDGE = 1e-14
_DEVIANCE_TOLERANCE = 1e-9
_MIN_STEP_SCALE = 1e-18
_MAX_ITERATIONS = 200


def get_pair_members(hits: NDArray[np.void]) -> NDArray[np.int64]:
    """Return the file indices of the variants of `hits`, as [hit, member]."""
    return np.stack([hits["pair"] >> 32, hits["pair"] & 0xFFFFFFFF], axis=1)


def get_pair_scores(hits: NDArray[np.void]) -> NDArray[np.float64]:
    """Return -ln P for each of `hits`."""
    return -hits["log_p"]


@inline
def _evaluate_model(table: Pointer, effects: Pointer, gradient: Pointer, hessian: Pointer) -> float:
    """Return the negative log likelihood of `table` under `effects`.

    It fills `gradient` with the score vector, and the lower triangle of `hessian` with the information matrix.
    """
    for index in unrolled(_EFFECT_COUNT):
        gradient[index] = 0.0
    for index in unrolled(_HESSIAN_SIZE):
        hessian[index] = 0.0
    loss = 0.0
    for cell in unrolled(CELLS_PER_CLASS):
        control_count = table[cell]
        case_count = table[CELLS_PER_CLASS + cell]
        sample_count = control_count + case_count
        if sample_count == 0:
            continue
        row_effect = cell // 3
        column_effect = 2 + cell % 3
        log_odds = effects[row_effect] + (effects[column_effect] if column_effect > 2 else 0.0)
        # Working with the less likely class retains precision when the odds are extreme.
        minority_odds = math.exp(-abs(log_odds))
        minority_count, sign = (control_count, -1.0) if log_odds > 0 else (case_count, 1.0)
        expected_count = sample_count * minority_odds / (1 + minority_odds)
        loss += sample_count * math.log(1 + minority_odds) + minority_count * abs(log_odds)
        residual = sign * (minority_count - expected_count)
        weight = expected_count / (1 + minority_odds)
        gradient[row_effect] += residual
        hessian[row_effect * _DIAGONAL_STRIDE] += weight
        if column_effect > 2:
            gradient[column_effect] += residual
            hessian[column_effect * _DIAGONAL_STRIDE] += weight
            hessian[column_effect * _EFFECT_COUNT + row_effect] += weight
    return loss


@inline
def _solve_newton_step(gradient: Pointer, hessian: Pointer, step: Pointer) -> float:
    """Solve `hessian @ step = gradient`, overwriting `hessian`, and return the predicted decrease in deviance."""
    for index in unrolled(_EFFECT_COUNT):
        # Empty cells leave some effects undetermined, and a small ridge holds those constant.
        hessian[index * _DIAGONAL_STRIDE] = hessian[index * _DIAGONAL_STRIDE] * (1 + _RIDGE) + _RIDGE
        step[index] = gradient[index]
    predicted_decrease = 0.0
    for pivot in unrolled(_EFFECT_COUNT):
        inverse = 1 / hessian[pivot * _DIAGONAL_STRIDE]
        hessian[pivot * _DIAGONAL_STRIDE] = inverse
        predicted_decrease += step[pivot] * step[pivot] * inverse
        for row in unrolled(_EFFECT_COUNT):
            if row > pivot:
                factor = hessian[row * _EFFECT_COUNT + pivot] * inverse
                step[row] -= factor * step[pivot]
                for column in unrolled(_EFFECT_COUNT):
                    if pivot < column <= row:
                        hessian[row * _EFFECT_COUNT + column] -= factor * hessian[column * _EFFECT_COUNT + pivot]
    for reverse_index in unrolled(_EFFECT_COUNT):
        pivot = _EFFECT_COUNT - 1 - reverse_index
        for row in unrolled(_EFFECT_COUNT):
            if row > pivot:
                step[pivot] -= hessian[row * _EFFECT_COUNT + pivot] * step[row]
        step[pivot] *= hessian[pivot * _DIAGONAL_STRIDE]
    return predicted_decrease


@inline
def _compute_likelihood_ratio(table: Pointer, threshold: float) -> float:
    """Return G2 of `table`, or any value below `threshold` as soon as G2 is known to be below it.

    It uses Newton's method with step halving. Where empty cells put the optimum at infinity, the deviance still
    converges, by a factor of e in each iteration.
    """
    saturated_loss = 0.0
    for cell in rolled(CELLS_PER_CLASS):
        control_count = table[cell]
        case_count = table[CELLS_PER_CLASS + cell]
        if control_count > 0 and case_count > 0:
            control_term = control_count * math.log(control_count / (control_count + case_count))
            case_term = case_count * math.log(case_count / (control_count + case_count))
            saturated_loss -= control_term + case_term
    effects = allocate_stack(np.float64, _EFFECT_COUNT)
    step = allocate_stack(np.float64, _EFFECT_COUNT)
    gradient = allocate_stack(np.float64, _EFFECT_COUNT)
    hessian = allocate_stack(np.float64, _HESSIAN_SIZE)
    for index in unrolled(_EFFECT_COUNT):
        effects[index] = step[index] = 0.0
    for row in unrolled(3):
        controls = get_pointer(table, 3 * row)
        cases = get_pointer(table, CELLS_PER_CLASS + 3 * row)
        row_odds = (cases[0] + cases[1] + cases[2] + 0.5) / (controls[0] + controls[1] + controls[2] + 0.5)
        effects[row] = math.log(row_odds)

    deviance = math.inf
    step_scale = 0.0
    for _ in rolled(_MAX_ITERATIONS):
        trial_deviance = 2 * (_evaluate_model(table, effects, gradient, hessian) - saturated_loss)
        if trial_deviance < deviance:
            deviance = trial_deviance
            if deviance < threshold or _solve_newton_step(gradient, hessian, step) < _DEVIANCE_TOLERANCE:
                break
            step_scale = compute_step_scale(step, _EFFECT_COUNT)
            step_factor = step_scale
        else:
            step_scale /= 2
            step_factor = -step_scale
            if step_scale < _MIN_STEP_SCALE:
                break
        for index in unrolled(_EFFECT_COUNT):
            effects[index] += step_factor * step[index]
    return max(deviance, 0.0)


@kernel
def fit_candidates(
    candidates: NDArray[np.int32], file_indices: NDArray[np.int64], thresholds: PairThresholds, hits: NDArray[np.void]
) -> int:
    """Write the `candidates` that reach `thresholds` to the start of `hits`, and return their number.

    `candidates` is [candidate, `CANDIDATE_WORD_COUNT`], and `hits` has one `PAIR_HIT_DTYPE` record for each.
    `file_indices` maps the scan order to the file.
    """
    table = allocate_stack(np.float64, TABLE_SIZE)
    vector_table = allocate_stack(splat(np.float32(0), 1), TABLE_SIZE)
    hit_count = 0
    for index in rolled(len(candidates)):
        sample_count = 0
        for cell in unrolled(TABLE_SIZE):
            table[cell] = candidates[index, CANDIDATE_TABLE_OFFSET + cell]
            vector_table[cell] = splat(np.float32(table[cell]), 1)
            sample_count += candidates[index, CANDIDATE_TABLE_OFFSET + cell]
        degrees = int(extract_lane(compute_table_degrees(vector_table), 0))
        threshold = thresholds[degrees // 2]
        unrounded_statistic = _compute_likelihood_ratio(table, threshold - 10.0**-STATISTIC_DECIMALS)
        statistic = np.rint(unrounded_statistic * 10**STATISTIC_DECIMALS) / 10**STATISTIC_DECIMALS
        if statistic >= threshold:
            row_variant = file_indices[candidates[index, 0]]
            column_variant = file_indices[candidates[index, 1]]
            hit = hits[hit_count]
            hit["pair"] = min(row_variant, column_variant) << 32 | max(row_variant, column_variant)
            hit["statistic"] = statistic
            hit["log_p"] = compute_log_tail(statistic, degrees)
            hit["degrees"] = degrees
            hit["sample_count"] = sample_count
            hit_count += 1
    return hit_count
