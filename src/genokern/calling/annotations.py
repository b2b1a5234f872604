"""The depths of a call, and tests of whether the reads of its ALT alleles resemble those of REF."""

import math

import numpy as np

from genokern.calling.batches import MAX_ALLELE_COUNT, RegionBatch, Site
from genokern.calling.call_table import Call
from genokern.calling.genotype_model import compute_allele_likelihoods, get_called_allele_index
from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.memory import Pointer, allocate_stack

# A read is informative if the log10 likelihood of its best allele exceeds that of the second best by more than this.
_MIN_INFORMATIVE_MARGIN = 0.2
# A histogram has the shape `[value, REF or ALT]`. Larger values count in its last bin.
_BIN_COUNT = 128
_HISTOGRAM_SIZE = 2 * _BIN_COUNT


@inline
def annotate_call(
    batch: RegionBatch, site: Site, region_likelihoods: Pointer, allele_mask: int, call: Call, allele_depths: Pointer
) -> None:
    """Set the read counts and annotations of the zeroed `call`, which has a quality, and its zeroed `allele_depths`.

    The call has the alleles in `allele_mask` of `site` in `batch`. `region_likelihoods` is as in `genotype_model`.
    """
    allele_likelihoods = allocate_stack(np.float64, MAX_ALLELE_COUNT)
    strand_counts = allocate_stack(np.int64, 4)
    base_quality_histogram = allocate_stack(np.int64, _HISTOGRAM_SIZE)
    mapping_quality_histogram = allocate_stack(np.int64, _HISTOGRAM_SIZE)
    read_position_histogram = allocate_stack(np.int64, _HISTOGRAM_SIZE)
    for index in range(4):
        strand_counts[index] = 0
    for index in range(_HISTOGRAM_SIZE):
        base_quality_histogram[index] = 0
        mapping_quality_histogram[index] = 0
        read_position_histogram[index] = 0

    mapping_quality_squares = 0.0
    read_offsets = batch.region_read_offsets
    for read_index in range(read_offsets[site.region_index], read_offsets[site.region_index + 1]):
        if not compute_allele_likelihoods(batch, site, read_index, region_likelihoods, allele_likelihoods):
            continue
        read = batch.reads[read_index]
        call.read_count += 1
        mapping_quality_squares += read.mapping_quality**2
        best_allele, margin = _find_best_allele(allele_likelihoods, site.allele_count, allele_mask)
        if margin <= _MIN_INFORMATIVE_MARGIN:
            continue
        call.informative_read_count += 1
        allele_depths[get_called_allele_index(allele_mask, best_allele)] += 1
        is_alternate = best_allele > 0
        strand_counts[2 * is_alternate + read.is_reverse_strand] += 1
        base_offset = batch.read_offsets[read_index] + max(site.position - read.first_position, 0)
        base_quality = batch.read_qualities[min(base_offset, batch.read_offsets[read_index + 1] - 1)]
        end_distance = max(min(site.position - read.alignment_start, read.alignment_stop - 1 - site.position), 0)
        _count_value(base_quality_histogram, to_int64(base_quality), is_alternate)
        _count_value(mapping_quality_histogram, to_int64(read.mapping_quality), is_alternate)
        _count_value(read_position_histogram, end_distance, is_alternate)

    call.quality_by_depth = call.quality / max(call.informative_read_count, 1)
    call.rms_mapping_quality = math.sqrt(mapping_quality_squares / call.read_count)
    call.fisher_strand = _compute_fisher_strand(strand_counts)
    call.strand_odds_ratio = _compute_strand_odds_ratio(strand_counts)
    call.base_quality_rank_sum = _compute_rank_sum(base_quality_histogram)
    call.mapping_quality_rank_sum = _compute_rank_sum(mapping_quality_histogram)
    call.read_position_rank_sum = _compute_rank_sum(read_position_histogram)


@inline
def _find_best_allele(likelihoods: Pointer, allele_count: int, allele_mask: int) -> tuple[int, float]:
    """Return the allele in `allele_mask` with the highest of `allele_count` `likelihoods`, and its margin."""
    best_allele = 0
    best_likelihood = -math.inf
    second_likelihood = -math.inf
    for allele in range(allele_count):
        if allele_mask >> allele & 1:
            second_likelihood = max(second_likelihood, min(best_likelihood, likelihoods[allele]))
            if likelihoods[allele] > best_likelihood:
                best_allele = allele
                best_likelihood = likelihoods[allele]
    return best_allele, best_likelihood - second_likelihood


@inline
def _count_value(histogram: Pointer, value: int, is_alternate: bool) -> None:
    """Count `value` in `histogram`, for ALT if `is_alternate` and else for REF."""
    histogram[2 * min(value, _BIN_COUNT - 1) + is_alternate] += 1


@inline
def _compute_log_binomial(total_count: int, selected_count: int) -> float:
    """Return the natural log of the number of ways to select `selected_count` of `total_count` items."""
    log_total_factorial = math.lgamma(total_count + 1.0)
    return log_total_factorial - math.lgamma(selected_count + 1.0) - math.lgamma(total_count - selected_count + 1.0)


@inline
def _compute_fisher_strand(strand_counts: Pointer) -> float:
    """Return the Phred-scaled two-sided p-value of Fisher's exact test on `strand_counts[REF or ALT, strand]`."""
    reference_count = strand_counts[0] + strand_counts[1]
    alternate_count = strand_counts[2] + strand_counts[3]
    forward_count = strand_counts[0] + strand_counts[2]
    observed_log_weight = _compute_log_binomial(reference_count, strand_counts[0])
    observed_log_weight += _compute_log_binomial(alternate_count, strand_counts[2])
    # The sum over the tables that are no more probable than the observed one, relative to it.
    relative_weight = 0.0
    for forward_references in range(max(forward_count - alternate_count, 0), min(reference_count, forward_count) + 1):
        log_weight = _compute_log_binomial(reference_count, forward_references)
        log_weight += _compute_log_binomial(alternate_count, forward_count - forward_references)
        if log_weight - observed_log_weight < 1e-7:
            relative_weight += math.exp(log_weight - observed_log_weight)
    total_log_weight = _compute_log_binomial(reference_count + alternate_count, forward_count)
    return max(-10 * (math.log(relative_weight) + observed_log_weight - total_log_weight) / math.log(10), 0.0)


@inline
def _compute_strand_odds_ratio(strand_counts: Pointer) -> float:
    """Return GATK's symmetric odds ratio of `strand_counts[REF or ALT, strand]`."""
    reference_odds = (strand_counts[0] + 1) / (strand_counts[1] + 1)
    alternate_odds = (strand_counts[2] + 1) / (strand_counts[3] + 1)
    symmetric_ratio = reference_odds / alternate_odds + alternate_odds / reference_odds
    return math.log(symmetric_ratio) - abs(math.log(reference_odds)) + abs(math.log(alternate_odds))


@inline
def _compute_rank_sum(histogram: Pointer) -> float:
    """Return the Mann-Whitney z-score of the ALT against the REF values in `histogram`, or NaN if either has none."""
    reference_count = 0
    alternate_count = 0
    u_statistic = 0.0
    tie_correction = 0.0
    for value in range(_BIN_COUNT):
        bin_reference_count = histogram[2 * value]
        bin_alternate_count = histogram[2 * value + 1]
        tie_count = bin_reference_count + bin_alternate_count
        u_statistic += bin_alternate_count * (reference_count + bin_reference_count / 2)
        tie_correction = tie_correction + float(tie_count) ** 3 - tie_count
        reference_count += bin_reference_count
        alternate_count += bin_alternate_count
    pair_count = reference_count * alternate_count
    if not pair_count:
        return math.nan
    total_count = reference_count + alternate_count
    variance = pair_count / 12 * (total_count + 1 - tie_correction / (total_count * (total_count - 1)))
    return (u_statistic - pair_count / 2) / math.sqrt(variance) if variance > 1e-9 else 0.0
