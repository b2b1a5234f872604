"""Logistic regression on covariates and on features that are constant within each cell of a genotype table.

A vector of effects has the covariates' first, and then the features'.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import VECTOR_BITS, inline, kernel
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import Vector, extract_lane, fma, load, splat, store, where

LANE_COUNT = VECTOR_BITS // 64
# A chunk's product of factors up to 2 stays within the range of float64.
_CHUNK_SIZE = 256
# exp(-x) is the Taylor series of exp(-x / 2**6), squared 6 times.
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_SQUARING_COUNT = 6
_EXPONENT_FACTOR = -1 / 2**_SQUARING_COUNT
_MAX_EXPONENT = 40
_DEVIANCE_TOLERANCE = 1e-8
_MAX_EFFECT_CHANGE = 4.0
_MIN_STEP_SCALE = 1e-9
_MAX_ITERATIONS = 100
# An effect whose pivot is below this fraction of its diagonal element depends linearly on earlier effects.
_RANK_TOLERANCE = 1e-11


class SortedSamples(NamedTuple):
    """The samples of one table, sorted by cell. Each cell is padded to a multiple of `LANE_COUNT`."""

    columns: NDArray[np.float64]
    """[1 + covariate, padded sample]. The first row is 1 for a sample. All rows are 0 for padding."""
    signs: NDArray[np.float64]
    """[padded sample]: 1 for a case, -1 for a control, and any finite number for padding."""
    cell_starts: NDArray[np.int64]
    """The index of each cell's first padded sample, followed by the end of the last cell."""


class FitWorkspace(NamedTuple):
    """The scratch buffers of `fit_model`."""

    gradient: NDArray[np.float64]
    hessian: NDArray[np.float64]
    step: NDArray[np.float64]
    cell_sums: NDArray[np.float64]
    """One cell's information matrix for the rows of `SortedSamples.columns`, followed by a row of its score vector."""


def create_workspace(covariate_count: int, max_feature_count: int) -> FitWorkspace:
    """Return the buffers for models with `covariate_count` covariates and up to `max_feature_count` features."""
    effect_count = covariate_count + max_feature_count
    return FitWorkspace(
        gradient=np.empty(effect_count),
        hessian=np.empty((effect_count, effect_count)),
        step=np.empty(effect_count),
        cell_sums=np.empty((covariate_count + 2, covariate_count + 1)),
    )


@inline
def compute_step_scale(step: Pointer, effect_count: int) -> float:
    """Return the factor, at most 1, that limits the `effect_count` elements of `step` to `_MAX_EFFECT_CHANGE`."""
    max_change = _MAX_EFFECT_CHANGE
    for index in range(effect_count):
        max_change = max(max_change, abs(step[index]))
    return _MAX_EFFECT_CHANGE / max_change


@inline
def _sum_lanes(vector: Vector) -> float:
    """Return the sum of the lanes of `vector`."""
    total = 0.0
    for lane in unrolled(LANE_COUNT):
        total += extract_lane(vector, lane)
    return total


@inline
def _compute_negative_exp(exponent: Vector) -> Vector:
    """Return exp(-`exponent`) for non-negative lanes, which are clipped to `_MAX_EXPONENT`."""
    reduced_exponent = where(exponent < _MAX_EXPONENT, exponent, _MAX_EXPONENT) * _EXPONENT_FACTOR
    value = splat(0.0, exponent)
    for index in unrolled(len(_TAYLOR_COEFFICIENTS)):
        value = fma(value, reduced_exponent, _TAYLOR_COEFFICIENTS[index])
    for _ in unrolled(_SQUARING_COUNT):
        value *= value
    return value


@inline
def _compute_dot_product(first: Pointer, second: Pointer, length: int) -> float:
    """Return the dot product of `first` and `second`, whose `length` is a multiple of `LANE_COUNT`."""
    # Two alternating accumulators hide the latency of the addition.
    older_sum = newer_sum = splat(0.0, LANE_COUNT)
    for index in range(0, length, LANE_COUNT):
        updated_sum = fma(load(first, index, LANE_COUNT), load(second, index, LANE_COUNT), older_sum)
        older_sum = newer_sum
        newer_sum = updated_sum
    return _sum_lanes(older_sum + newer_sum)


@inline
def _accumulate_chunk(
    samples: SortedSamples, start: int, length: int, intercept: float, slopes: Pointer, cell_sums: NDArray[np.float64]
) -> float:
    """Return the negative log likelihood of `length` `samples` from `start` on, under `intercept` and `slopes`.

    It adds their information to the lower triangle of `cell_sums`, and their score vector to its last row.
    """
    column_count, stride = samples.columns.shape
    weights = allocate_stack(np.float64, _CHUNK_SIZE)
    residuals = allocate_stack(np.float64, _CHUNK_SIZE)
    weighted_values = allocate_stack(np.float64, _CHUNK_SIZE)
    # The loss is a linear part plus the logarithm of a product, so that a chunk needs one logarithm.
    products = splat(1.0, LANE_COUNT)
    linear_losses = splat(0.0, LANE_COUNT)
    for index in range(0, length, LANE_COUNT):
        is_sample = load(samples.columns, start + index, LANE_COUNT)
        log_odds = splat(intercept, LANE_COUNT)
        for column in range(1, column_count):
            covariate = load(samples.columns, column * stride + start + index, LANE_COUNT)
            log_odds = fma(covariate, slopes[column - 1], log_odds)
        sign = load(samples.signs, start + index, LANE_COUNT)
        margin = sign * log_odds
        minority_odds = _compute_negative_exp(where(margin < 0, 0 - margin, margin)) * is_sample
        majority_probability = is_sample / (1 + minority_odds)
        minority_probability = minority_odds * majority_probability
        products = products * (1 + minority_odds)
        linear_losses = linear_losses - where(margin < 0, margin, 0) * is_sample
        store(residuals, index, sign * where(margin < 0, majority_probability, minority_probability))
        store(weights, index, minority_probability * majority_probability)
    for column in range(column_count):
        values = get_pointer(samples.columns, column * stride + start)
        cell_sums[column_count, column] += _compute_dot_product(values, residuals, length)
        for index in range(length):
            weighted_values[index] = weights[index] * values[index]
        for other_column in range(column + 1):
            other_values = get_pointer(samples.columns, other_column * stride + start)
            cell_sums[column, other_column] += _compute_dot_product(weighted_values, other_values, length)
    product = 1.0
    for lane in unrolled(LANE_COUNT):
        product *= extract_lane(products, lane)
    return _sum_lanes(linear_losses) + math.log(product)


@inline
def _locate_effect(effect: int, covariate_count: int, features: NDArray[np.float64], cell: int) -> tuple[int, float]:
    """Return the row of `SortedSamples.columns` and the factor whose product is the predictor `effect` in `cell`."""
    if effect < covariate_count:
        return effect + 1, 1.0
    return 0, features[cell, effect - covariate_count]


@inline
def _evaluate_model(
    samples: SortedSamples, features: NDArray[np.float64], effects: NDArray[np.float64], workspace: FitWorkspace
) -> float:
    """Return the negative log likelihood of `samples` under `features` and `effects`.

    It fills the gradient of `workspace` and the lower triangle of its Hessian.
    """
    covariate_count = len(samples.columns) - 1
    cell_count, feature_count = features.shape
    cell_sums = workspace.cell_sums
    loss = 0.0
    workspace.gradient[:] = 0.0
    workspace.hessian[:] = 0.0
    for cell in range(cell_count):
        intercept = 0.0
        cell_stop = samples.cell_starts[cell + 1]
        cell_sums[:] = 0.0
        for feature in range(feature_count):
            intercept += features[cell, feature] * effects[covariate_count + feature]
        for start in range(samples.cell_starts[cell], cell_stop, _CHUNK_SIZE):
            length = min(_CHUNK_SIZE, cell_stop - start)
            loss += _accumulate_chunk(samples, start, length, intercept, get_pointer(effects, 0), cell_sums)
        for row in range(covariate_count + feature_count):
            row_index, row_factor = _locate_effect(row, covariate_count, features, cell)
            workspace.gradient[row] += row_factor * cell_sums[covariate_count + 1, row_index]
            for column in range(row + 1 if row_factor else 0):
                column_index, column_factor = _locate_effect(column, covariate_count, features, cell)
                information = cell_sums[max(row_index, column_index), min(row_index, column_index)]
                workspace.hessian[row, column] += row_factor * column_factor * information
    return loss


@inline
def _solve_newton_step(effect_count: int, workspace: FitWorkspace) -> tuple[float, int]:
    """Fill the step of `workspace` for `effect_count` effects. Return the predicted decrease in deviance and the rank.

    It overwrites the Hessian with its LDL factors, with 1 / D on the diagonal. Dependent effects get a step of 0.
    """
    hessian = workspace.hessian
    step = workspace.step
    predicted_decrease = 0.0
    rank = 0
    for row in range(effect_count):
        diagonal = hessian[row, row]
        step[row] = workspace.gradient[row]
        for column in range(row + 1):
            for pivot in range(column):
                hessian[row, column] -= hessian[row, pivot] * hessian[column, pivot] * hessian[pivot, pivot]
        for column in range(row):
            step[row] -= hessian[row, column] * hessian[column, column] * step[column]
        is_independent = hessian[row, row] > _RANK_TOLERANCE * diagonal
        hessian[row, row] = 1 / hessian[row, row] if is_independent else 0.0
        rank += is_independent
        predicted_decrease += step[row] * step[row] * hessian[row, row]
    for row in range(effect_count - 1, -1, -1):
        for later_row in range(row + 1, effect_count):
            step[row] -= hessian[later_row, row] * step[later_row]
        step[row] *= hessian[row, row]
    return predicted_decrease, rank


@kernel
def fit_model(
    samples: SortedSamples, features: NDArray[np.float64], effects: NDArray[np.float64], workspace: FitWorkspace
) -> tuple[float, int, float]:
    """Optimize `effects` in place for `samples` and `features[cell, feature]`, by Newton's method with step halving.

    It returns the deviance, the rank of the design, and the variance of the last effect, or 0 if that is dependent.
    """
    effect_count = len(samples.columns) - 1 + features.shape[1]
    # The rank is that of the first iteration, before diverging effects make weights vanish.
    design_rank = -1
    deviance = math.inf
    step_scale = 0.0
    variance = 0.0
    for _ in rolled(_MAX_ITERATIONS):
        trial_deviance = 2 * _evaluate_model(samples, features, effects, workspace)
        if trial_deviance < deviance:
            deviance = trial_deviance
            predicted_decrease, rank = _solve_newton_step(effect_count, workspace)
            if design_rank < 0:
                design_rank = rank
            variance = workspace.hessian[effect_count - 1, effect_count - 1]
            if predicted_decrease < _DEVIANCE_TOLERANCE:
                break
            step_scale = compute_step_scale(get_pointer(workspace.step, 0), effect_count)
            step_factor = step_scale
        else:
            step_scale /= 2
            step_factor = -step_scale
            if step_scale < _MIN_STEP_SCALE:
                break
        for index in range(effect_count):
            effects[index] += step_factor * workspace.step[index]
    return deviance, design_rank, variance
