"""Refitting hits by logistic regression with covariates."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS
from genokern.epistasis.covariates import load_covariates
from genokern.epistasis.options import StudySettings, format_study_option
from genokern.epistasis.packing import GENOTYPE_COUNT, MISSING_CALL_CODE, PackedGenotypes
from genokern.epistasis.phenotypes import CASE, CONTROL
from genokern.epistasis.statistics.chi_square import compute_log_p_value
from genokern.epistasis.statistics.likelihood_ratio import P_VALUE_DECIMALS, STATISTIC_DECIMALS
from genokern.epistasis.statistics.logistic_regression import (
    LANE_COUNT,
    FitWorkspace,
    SortedSamples,
    create_workspace,
    fit_model,
)
from genokern.epistasis.study import Study
from genokern.errors import InputError
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.tables.tsv_writer import Column, ExponentialColumn, FixedColumn
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import to_int64

# A log odds ratio or a standard error above this indicates that the estimate diverges.
_MAX_FINITE_ESTIMATE = 30
_MIN_SINGULAR_VALUE = 1e-7
_MIN_STANDARD_DEVIATION = 1e-300
_NO_CELL = -1
_WORD_SHIFT = 6


class _ModelFeatures(NamedTuple):
    """The features of the three models of a hit, each as [cell, feature]."""

    reduced: NDArray[np.float64]
    """Genotypes as factors, with every interaction but the highest."""
    full: NDArray[np.float64]
    additive: NDArray[np.float64]
    """The products of each subset of the minor allele dosages. The product of all is last."""


class _Refit(NamedTuple):
    """One row of the result of `CovariateRefitter.refit_hits`."""

    statistic: float
    degrees: int
    log_p: float
    odds_ratio: float
    standard_error: float
    """The standard error of the log odds ratio."""
    sample_count: int


@functools.cache
def _build_model_features(member_count: int) -> _ModelFeatures:
    """Return the features of the models for a hit of `member_count` variants."""
    cell_dosages = np.array(list(itertools.product(range(GENOTYPE_COUNT), repeat=member_count)))
    # A term is an indicator of the dosages of some members, with 0 for the members that it ignores.
    reduced_terms = cell_dosages[(cell_dosages == 0).any(axis=1)]
    reduced = ((reduced_terms[None] == 0) | (reduced_terms[None] == cell_dosages[:, None])).all(axis=2)
    member_masks = itertools.product((False, True), repeat=member_count)
    additive = np.stack([cell_dosages[:, list(mask)].prod(axis=1) for mask in member_masks], axis=1)
    return _ModelFeatures(
        np.array(reduced, np.float64), np.eye(len(cell_dosages)), np.array(additive, np.float64, order="C")
    )


def _orthogonalize_covariates(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return an orthogonal basis, with unit variance, of the centered columns of `values[sample, covariate]`."""
    # Subtracting one row first makes a constant column exactly 0.
    centered_values = values - values[0]
    centered_values -= centered_values.mean(axis=0)
    deviations = np.maximum(centered_values.std(axis=0), _MIN_STANDARD_DEVIATION)
    basis, singular_values, _ = np.linalg.svd(centered_values / deviations, full_matrices=False)
    scale = math.sqrt(len(basis))
    return np.ascontiguousarray(basis[:, singular_values > _MIN_SINGULAR_VALUE * scale] * scale)


class CovariateRefitter:
    """Refits hits in `genotypes` with the covariates that `settings` names for `study`.

    It stores the covariates in an orthogonal basis, which changes no statistic.
    """

    def __init__(self, study: Study, genotypes: PackedGenotypes, settings: StudySettings, context: LoadContext) -> None:
        control_indices = np.flatnonzero(study.statuses == CONTROL)
        case_indices = np.flatnonzero(study.statuses == CASE)
        values = load_covariates(study, settings, np.concatenate([control_indices, case_indices]), context)
        is_complete = np.isfinite(values.sum(axis=1))
        control_count = int(is_complete[: len(control_indices)].sum())
        case_count = int(is_complete[len(control_indices) :].sum())
        if min(control_count, case_count) < 2:
            raise InputError(
                "fewer than 2 cases or 2 controls have all covariates; "
                f"select others with {format_study_option('covariate_names')}"
            )
        case_bit_indices = WORD_BITS * genotypes.first_case_word + np.arange(len(case_indices))
        self._genotypes = genotypes
        self._bit_indices = np.concatenate([np.arange(len(control_indices)), case_bit_indices])[is_complete]
        self._covariates = _orthogonalize_covariates(values[is_complete])
        self._overall_log_odds = math.log(case_count / control_count)

        sample_count, covariate_count = self._covariates.shape
        summary = context.input_summary
        summary.inferred["refits"] = f"{covariate_count} covariates in {sample_count:,} samples"
        summary.add_filtered("samples from the refits", "lacking a covariate", len(values) - sample_count)
        context.reserve_memory(self._covariates.nbytes + self._bit_indices.nbytes, "the covariates")

    @property
    def bytes_per_thread(self) -> int:
        """The memory that each thread needs for refitting."""
        sample_count, covariate_count = self._covariates.shape
        return self._covariates.itemsize * sample_count * (covariate_count + 3)

    @property
    def identity(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The value that represents the covariates in a checkpoint."""
        return self._bit_indices, self._covariates

    def refit_hits(self, members: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return a row for `format_refits` for each row of `members`, which are file indices."""
        features = _build_model_features(members.shape[1])
        sample_count, covariate_count = self._covariates.shape
        cell_count = len(features.full)
        padded_count = sample_count + (cell_count + 1) * LANE_COUNT
        samples = SortedSamples(
            columns=np.zeros((covariate_count + 1, padded_count)),
            signs=np.zeros(padded_count),
            cell_starts=np.zeros(cell_count + 2, np.int64),
        )
        workspace = create_workspace(covariate_count, cell_count)
        sample_cells = np.empty(sample_count, np.int8)
        refits = np.empty((len(members), len(_Refit._fields)))
        for hit_index, hit_members in enumerate(np.ascontiguousarray(members)):
            called_count = _sort_samples_by_cell(
                self._genotypes.matrix,
                self._genotypes.dosages,
                hit_members,
                self._bit_indices,
                self._genotypes.first_case_word,
                self._covariates,
                sample_cells,
                samples,
            )
            refits[hit_index] = self._fit_models(samples, called_count, features, workspace)
        return refits

    def _fit_models(
        self, samples: SortedSamples, sample_count: int, features: _ModelFeatures, workspace: FitWorkspace
    ) -> _Refit:
        """Return the refit of one hit's `sample_count` `samples`, from the three models of `features`."""
        covariate_count = self._covariates.shape[1]
        effects = np.zeros(len(workspace.step))
        feature_effects = effects[covariate_count:]

        def fit_from_overall_odds(model: NDArray[np.float64], intercept_count: int) -> tuple[float, int, float]:
            # The covariates start at their effects in the previous model.
            feature_effects[:] = 0
            feature_effects[:intercept_count] = self._overall_log_odds
            return fit_model(samples, model, effects, workspace)

        _, _, variance = fit_from_overall_odds(features.additive, 1)
        standard_error = math.sqrt(variance)
        log_odds_ratio = feature_effects[features.additive.shape[1] - 1]
        if 0 < standard_error < _MAX_FINITE_ESTIMATE and abs(log_odds_ratio) < _MAX_FINITE_ESTIMATE:
            odds_ratio = math.exp(log_odds_ratio)
        else:
            odds_ratio = standard_error = math.nan
        reduced_deviance, reduced_rank, _ = fit_from_overall_odds(features.reduced, 1)
        full_deviance, full_rank, _ = fit_from_overall_odds(features.full, len(features.full))
        statistic = max(reduced_deviance - full_deviance, 0.0)
        degrees = max(full_rank - reduced_rank, 0)
        log_p = compute_log_p_value(statistic, degrees)
        return _Refit(statistic, degrees, log_p, odds_ratio, standard_error, sample_count)


def format_refits(refits: NDArray[np.float64]) -> dict[str, Column]:
    """Return the output columns of `refits`, which come from `CovariateRefitter.refit_hits`."""
    statistics, degrees, log_p_values, odds_ratios, standard_errors, sample_counts = refits.T
    return {
        "STAT_ADJ": FixedColumn(statistics, STATISTIC_DECIMALS),
        "DF_ADJ": FixedColumn(degrees.astype(np.int64)),
        "P_ADJ": ExponentialColumn(log_p_values, P_VALUE_DECIMALS),
        "OR": FixedColumn(odds_ratios, STATISTIC_DECIMALS),
        "SE": FixedColumn(standard_errors, STATISTIC_DECIMALS),
        "N_ADJ": FixedColumn(sample_counts.astype(np.int64)),
    }


@inline
def _round_up_to_lanes(count: int) -> int:
    """Return the smallest multiple of `LANE_COUNT` that is at least `count`."""
    return (count + LANE_COUNT - 1) & -LANE_COUNT


@kernel
def _sort_samples_by_cell(
    matrix: NDArray[np.uint64],
    dosages: NDArray[np.int8],
    members: NDArray[np.int64],
    bit_indices: NDArray[np.int64],
    first_case_word: int,
    covariates: NDArray[np.float64],
    sample_cells: NDArray[np.int8],
    samples: SortedSamples,
) -> int:
    """Fill `samples` by counting sort with those that have calls at all `members` of `matrix`, and return their number.

    `bit_indices`, `covariates[sample, covariate]` and the scratch buffer `sample_cells` have one row for each sample.
    `samples` has space for `LANE_COUNT` of padding in each cell, and two more `cell_starts` than cells.
    """
    columns, signs, cell_starts = samples
    called_count = 0
    cell_starts[:] = 0
    for sample, bit_index in enumerate(bit_indices):
        word = bit_index >> _WORD_SHIFT
        shift = bit_index & (WORD_BITS - 1)
        cell = 0
        for variant in members:
            low = to_int64(matrix[variant, 0, word])
            high = to_int64(matrix[variant, 1, word])
            code = (low >> shift & 1) + 2 * (high >> shift & 1)
            cell = _NO_CELL if cell < 0 or code == MISSING_CALL_CODE else GENOTYPE_COUNT * cell + dosages[variant, code]
        sample_cells[sample] = cell
        called_count += cell >= 0
        cell_starts[cell + 2] += cell >= 0
    # After this, `cell_starts[cell + 1]` is the cursor of `cell`, which ends as the start of the next cell.
    for cell in range(2, len(cell_starts)):
        cell_starts[cell] = _round_up_to_lanes(cell_starts[cell] + cell_starts[cell - 1])
    columns[:] = 0.0
    for sample, cell in enumerate(sample_cells):
        if cell >= 0:
            sorted_index = cell_starts[cell + 1]
            cell_starts[cell + 1] = sorted_index + 1
            columns[0, sorted_index] = 1.0
            signs[sorted_index] = 1.0 if bit_indices[sample] >> _WORD_SHIFT >= first_case_word else -1.0
            for covariate in range(covariates.shape[1]):
                columns[covariate + 1, sorted_index] = covariates[sample, covariate]
    for cell in range(len(cell_starts)):
        cell_starts[cell] = _round_up_to_lanes(cell_starts[cell])
    return called_count
