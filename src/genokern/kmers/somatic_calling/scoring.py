"""The posterior probability that an event is somatic, and not errors, inherited, or an artefact of both samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.kmers.somatic_calling import repeats
from genokern.kmers.somatic_calling.coverage import Coverage
from genokern.kmers.somatic_calling.events import Event, Junction
from genokern.kmers.somatic_calling.filters import LOW_SCORE, MAX_FALSE_DISCOVERY_RATE, apply_hard_filters
from genokern.kmers.somatic_calling.support import SampleDepths, Support, SupportedEvent

# Prior rates per base of the genome. The somatic rate is estimated from the data, within the range seen in cancers.
_MIN_SOMATIC_RATE = 1e-6
_MAX_SOMATIC_RATE = 1e-4
_INHERITED_RATE = 1e-3
_ARTEFACT_RATE = 1e-5
_RATE_ITERATION_COUNT = 5
# The probability of one particular allele, given an event at a base.
_ALLELE_PRIORS = {"snv": 0.25, "insertion": 0.02, "deletion": 0.02, "complex": 1e-3, "breakpoint": 1e-3}
_ALLELE_FRACTION_GRID = np.linspace(0.01, 0.99, 50)
# An inherited allele is heterozygous twice as often as homozygous.
_INHERITED_ALLELE_FRACTIONS = np.array([0.5, 0.5, 1])
# With this probability, the normal has the somatic allele at this fraction of its allele fraction in the tumour.
_CONTAMINATION_PRIOR = 0.05
_CONTAMINATION_FRACTION = 0.1
_INDEL_ERROR_RATE = 1e-4
# Each copy of a tandem repeat's unit multiplies the indel error rate by this factor.
_SLIPPAGE_FACTOR = 1.7
_MAX_SLIPPAGE_COPY_COUNT = 20
_MAX_SLIPPAGE_RATE = 0.1
_COMPLEX_SLIPPAGE_FRACTION = 0.1
_CHIMERA_RATE = 1e-5
# The error rate from the spectrum has the weight of this many observed bases.
_PSEUDOCOUNT_BASES = 1000
_MAX_QUALITY = 999


class EventScore(NamedTuple):
    """The QUAL and FILTER of an event."""

    quality: float
    """The Phred-scaled probability that the event is not somatic."""
    filters: tuple[str, ...]


class _ErrorRates(NamedTuple):
    """Error probabilities by base quality."""

    high_quality: float
    low_quality: float


def score_events(
    events: Sequence[SupportedEvent], base_counts: NDArray[np.int64], coverage: Coverage
) -> list[EventScore]:
    """Return the score of each of `events`. `base_counts` has the layout of `read_selection.create_base_counts`.

    The best events pass, as long as each is more likely true than false and the expected false discovery rate is low.
    """
    base_error_rates = _estimate_base_error_rates(base_counts, coverage.error_rate)
    log_ratios = np.array([_compute_log_bayes_factor(event, support, base_error_rates) for event, support in events])
    somatic_rate = _estimate_somatic_rate(log_ratios, coverage.genome_size)
    false_probabilities = _compute_false_probabilities(log_ratios, somatic_rate)
    qualities = np.minimum(np.logaddexp(0, log_ratios + math.log(somatic_rate)) * 10 / math.log(10), _MAX_QUALITY)
    # Where most of the tumour's bases have a low quality, that does not distinguish artefacts from variants.
    is_quality_informative = 2 * sum(support.low_quality_fraction for _, support in events) < len(events)
    hard_filters = [apply_hard_filters(support, is_quality_informative) for _, support in events]
    passes_hard_filters = np.array([not filters for filters in hard_filters], bool)
    is_low_score = false_probabilities > _compute_probability_cutoff(false_probabilities[passes_hard_filters])
    return [
        EventScore(float(quality), (*filters, LOW_SCORE) if is_low else filters)
        for quality, filters, is_low in zip(qualities, hard_filters, is_low_score, strict=True)
    ]


def _estimate_base_error_rates(base_counts: NDArray[np.int64], prior_rate: float) -> _ErrorRates:
    """Return the mismatch rates in `base_counts`, shrunk towards `prior_rate`."""
    mismatch_counts = base_counts[:, 1] + _PSEUDOCOUNT_BASES * prior_rate
    high_quality_rate, low_quality_rate = mismatch_counts / (base_counts.sum(axis=1) + _PSEUDOCOUNT_BASES)
    return _ErrorRates(high_quality_rate, max(low_quality_rate, high_quality_rate))


def _estimate_somatic_rate(log_ratios: NDArray[np.float64], genome_size: float) -> float:
    """Return the rate of somatic events per base, by expectation-maximization over the Bayes factors `log_ratios`."""
    somatic_rate = _MIN_SOMATIC_RATE
    for _ in range(_RATE_ITERATION_COUNT):
        expected_event_count = (1 - _compute_false_probabilities(log_ratios, somatic_rate)).sum()
        somatic_rate = float(np.clip(expected_event_count / genome_size, _MIN_SOMATIC_RATE, _MAX_SOMATIC_RATE))
    return somatic_rate


def _compute_false_probabilities(log_ratios: NDArray[np.float64], somatic_rate: float) -> NDArray[np.float64]:
    """Return the probability that each event is not somatic, from its entry of `log_ratios` and `somatic_rate`."""
    return np.exp(-np.logaddexp(0, log_ratios + math.log(somatic_rate)))


def _compute_probability_cutoff(false_probabilities: NDArray[np.float64]) -> float:
    """Return the highest of `false_probabilities` that can pass within `MAX_FALSE_DISCOVERY_RATE`, or that rate."""
    sorted_probabilities = np.sort(false_probabilities)
    max_false_counts = MAX_FALSE_DISCOVERY_RATE * np.arange(1, len(sorted_probabilities) + 1)
    can_pass = (np.cumsum(sorted_probabilities) <= max_false_counts) & (sorted_probabilities < 0.5)
    return float(sorted_probabilities[can_pass].max(initial=MAX_FALSE_DISCOVERY_RATE))


def _compute_allele_error_rates(event: Event, base_error_rates: _ErrorRates) -> _ErrorRates:
    """Return the probabilities that a normal molecule is read as the tumour's allele of `event`."""
    if event.kind == "snv":
        return _ErrorRates(base_error_rates.high_quality / 3, base_error_rates.low_quality / 3)
    if isinstance(event, Junction):
        error_rate = _CHIMERA_RATE
    elif event.kind == "complex":
        copy_count = max(repeats.count_tandem_copies(normal, position) for _, normal, position in event.borders)
        error_rate = _COMPLEX_SLIPPAGE_FRACTION * _compute_slippage_rate(copy_count)
    else:
        error_rate = _compute_slippage_rate(repeats.count_indel_unit_copies(event))
    return _ErrorRates(error_rate, max(error_rate, base_error_rates.low_quality / 3))


def _compute_slippage_rate(copy_count: int) -> float:
    """Return the probability that a polymerase slips in a tandem repeat with `copy_count` copies of its unit."""
    return min(_INDEL_ERROR_RATE * _SLIPPAGE_FACTOR ** min(copy_count, _MAX_SLIPPAGE_COPY_COUNT), _MAX_SLIPPAGE_RATE)


def _compute_log_likelihoods(
    depths: SampleDepths, allele_fractions: NDArray[np.float64], error_rates: _ErrorRates
) -> NDArray[np.float64]:
    """Return the log-likelihood of one sample's `depths` at each of `allele_fractions`, given `error_rates`."""
    high_quality_probabilities, low_quality_probabilities = (
        allele_fractions * (1 - error_rate) + (1 - allele_fractions) * error_rate for error_rate in error_rates
    )
    return (
        (depths.variant_count - depths.low_quality_count) * np.log(high_quality_probabilities)
        + depths.low_quality_count * np.log(low_quality_probabilities)
        + (depths.normal_count + depths.other_count) * np.log1p(-high_quality_probabilities)
    )


def _compute_log_mean(logarithms: NDArray[np.float64]) -> float:
    """Return the logarithm of the mean of the values with `logarithms`."""
    return float(np.logaddexp.reduce(logarithms)) - math.log(len(logarithms))


def _compute_log_bayes_factor(event: Event, support: Support, base_error_rates: _ErrorRates) -> float:
    """Return the log odds that `event` with `support` is somatic, minus the logarithm of the somatic rate."""
    error_rates = _compute_allele_error_rates(event, base_error_rates)
    log_prior = math.log(_ALLELE_PRIORS[event.kind])

    def evaluate_normal(allele_fractions: NDArray[np.float64]) -> NDArray[np.float64]:
        return _compute_log_likelihoods(support.normal, allele_fractions, error_rates)

    # All of these are logarithms.
    present_in_tumor = _compute_log_likelihoods(support.tumor, _ALLELE_FRACTION_GRID, error_rates)
    absent_from_tumor = _compute_log_likelihoods(support.tumor, np.zeros(1), error_rates)[0]
    absent_from_normal = evaluate_normal(np.zeros(1))[0]
    pure_normal = math.log1p(-_CONTAMINATION_PRIOR) + absent_from_normal
    contaminated_normal = math.log(_CONTAMINATION_PRIOR) + evaluate_normal(
        _CONTAMINATION_FRACTION * _ALLELE_FRACTION_GRID
    )
    inherited_in_normal = _compute_log_mean(evaluate_normal(_INHERITED_ALLELE_FRACTIONS))
    equal_in_both = _compute_log_mean(present_in_tumor + evaluate_normal(_ALLELE_FRACTION_GRID))

    somatic = log_prior + _compute_log_mean(present_in_tumor + np.logaddexp(pure_normal, contaminated_normal))
    sequencing_errors = absent_from_normal + absent_from_tumor
    # The tumour may have lost either copy, so an inherited allele can have any fraction in it.
    inherited = log_prior + math.log(_INHERITED_RATE) + _compute_log_mean(present_in_tumor) + inherited_in_normal
    artefact = log_prior + math.log(_ARTEFACT_RATE) + equal_in_both
    return somatic - float(np.logaddexp.reduce([sequencing_errors, inherited, artefact]))
