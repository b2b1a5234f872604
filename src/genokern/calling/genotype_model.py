"""GATK's model of one site: from the likelihoods of haplotypes to those of genotypes, and to the site's quality.

`region_likelihoods` is the PairHMM's log10 likelihood matrix `[read, haplotype]` of the site's region. Genotypes are
pairs of alleles in the order of VCF. At a haploid site, the heterozygous ones are impossible.
"""

import math

import numpy as np

from genokern.calling.batches import EXPECTED_LOSS_SCALE, MAX_ALLELE_COUNT, SPANNING_DELETION, RegionBatch, Site
from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.memory import Pointer, allocate_stack, get_pointer

MAX_GENOTYPE_COUNT = MAX_ALLELE_COUNT * (MAX_ALLELE_COUNT + 1) // 2
MIN_CALL_QUALITY = 30
REFERENCE_ALLELE_MASK = 1
"""The allele mask of a site without a variant. Bit `i` of a mask represents allele `i`."""

# A read may be mismapped, so it contributes at most this log10 likelihood ratio against an allele.
_MAX_READ_PENALTY = 4.5
# A read counts at a site if it comes this close to the site's longest allele.
_SITE_MARGIN = 2
# A read is disqualified if even its best haplotype implies more errors than these allow.
_EXPECTED_ERROR_RATE = 0.02
_MAX_ERROR_COUNT = 2
_LOSS_PER_ERROR = 4
# The Dirichlet prior of the allele frequencies.
_REFERENCE_PSEUDOCOUNT = 10.0
_SNP_PSEUDOCOUNT = 0.01
_INDEL_PSEUDOCOUNT = 0.00125
_MAX_ITERATION_COUNT = 100
_COPY_COUNT_TOLERANCE = 0.1


@inline
def count_genotypes(allele_count: int) -> int:
    """Return the number of unordered pairs of `allele_count` alleles."""
    return allele_count * (allele_count + 1) // 2


@inline
def get_genotype_index(first_allele: int, second_allele: int) -> int:
    """Return the index of the genotype of `first_allele` and `second_allele`, which is not smaller than the first."""
    return count_genotypes(second_allele) + first_allele


@inline
def compute_allele_likelihoods(
    batch: RegionBatch, site: Site, read_index: int, region_likelihoods: Pointer, allele_likelihoods: Pointer
) -> bool:
    """Write the log10 `allele_likelihoods` of the read `read_index` of `batch` at `site`, relative to the highest.

    An allele has the likelihood of its best haplotype. Return False if the read does not count at the site, because it
    is downsampled, does not overlap it, or fits no haplotype.
    """
    read = batch.reads[read_index]
    if read.max_depth < site.depth:
        return False
    last_position = site.position
    for allele in range(site.allele_count):
        allele_likelihoods[allele] = -math.inf
        last_position = max(last_position, site.position + batch.alleles[site.alleles_offset + allele].deleted_length)
    if read.first_position > last_position + _SITE_MARGIN or read.last_position < site.position - _SITE_MARGIN:
        return False

    region = site.region_index
    haplotype_count = batch.region_haplotype_offsets[region + 1] - batch.region_haplotype_offsets[region]
    read_likelihoods = get_pointer(
        region_likelihoods, (read_index - batch.region_read_offsets[region]) * haplotype_count
    )
    max_likelihood = -math.inf
    for haplotype in range(haplotype_count):
        allele = batch.haplotype_alleles[site.haplotype_alleles_offset + haplotype]
        allele_likelihoods[allele] = max(allele_likelihoods[allele], read_likelihoods[haplotype])
        max_likelihood = max(max_likelihood, read_likelihoods[haplotype])
    for allele in range(site.allele_count):
        allele_likelihoods[allele] = max(allele_likelihoods[allele] - max_likelihood, -_MAX_READ_PENALTY)
    read_length = batch.read_offsets[read_index + 1] - batch.read_offsets[read_index]
    max_loss = _LOSS_PER_ERROR * min(_MAX_ERROR_COUNT, math.ceil(_EXPECTED_ERROR_RATE * read_length))
    return -max_likelihood <= max_loss + read.expected_loss / EXPECTED_LOSS_SCALE


@inline
def compute_genotype_likelihoods(
    batch: RegionBatch, site: Site, region_likelihoods: Pointer, ploidy: int, phred_likelihoods: Pointer
) -> None:
    """Write the rounded `phred_likelihoods` of the genotypes of `site` in `batch`, relative to the best.

    If `ploidy` is 1, those of the heterozygous genotypes are infinite.
    """
    allele_count = site.allele_count
    allele_likelihoods = allocate_stack(np.float64, MAX_ALLELE_COUNT)
    linear_likelihoods = allocate_stack(np.float64, MAX_ALLELE_COUNT)
    for genotype in range(count_genotypes(allele_count)):
        phred_likelihoods[genotype] = 0.0
    read_offsets = batch.region_read_offsets
    for read_index in range(read_offsets[site.region_index], read_offsets[site.region_index + 1]):
        if not compute_allele_likelihoods(batch, site, read_index, region_likelihoods, allele_likelihoods):
            continue
        for second in range(allele_count):
            phred_likelihoods[get_genotype_index(second, second)] -= 10 * allele_likelihoods[second]
            linear_likelihoods[second] = math.exp(allele_likelihoods[second] * math.log(10))
            for first in range(second):
                mean_likelihood = (linear_likelihoods[first] + linear_likelihoods[second]) / 2
                phred_likelihoods[get_genotype_index(first, second)] -= 10 * math.log10(mean_likelihood)

    min_phred = math.inf
    for second in range(allele_count):
        for first in range(second + 1):
            genotype = get_genotype_index(first, second)
            if ploidy == 1 and first != second:
                phred_likelihoods[genotype] = math.inf
            min_phred = min(min_phred, phred_likelihoods[genotype])
    for genotype in range(count_genotypes(allele_count)):
        phred_likelihoods[genotype] = np.rint(phred_likelihoods[genotype] - min_phred)


@inline
def _add_log10(first: float, second: float) -> float:
    """Return the log10 of the sum of two numbers whose log10 are `first` and `second`."""
    larger = max(first, second)
    smaller = min(first, second)
    return larger if smaller == -math.inf else larger + math.log10(1 + 10.0 ** (smaller - larger))


@inline
def _compute_posteriors(
    allele_count: int, log_frequencies: Pointer, phred_likelihoods: Pointer, ploidy: int, posteriors: Pointer
) -> None:
    """Write the log10 `posteriors` of the genotypes of `allele_count` alleles with `ploidy` and `phred_likelihoods`.

    The prior is Hardy-Weinberg equilibrium for `log_frequencies`, the unnormalized log10 allele frequencies.
    """
    log_total = -math.inf
    for second in range(allele_count):
        for first in range(second + 1):
            genotype = get_genotype_index(first, second)
            prior = (log_frequencies[first] + log_frequencies[second]) * ploidy / 2
            posteriors[genotype] = prior + math.log10(2) * (first != second) - phred_likelihoods[genotype] / 10
            log_total = _add_log10(log_total, posteriors[genotype])
    for genotype in range(count_genotypes(allele_count)):
        posteriors[genotype] -= log_total


@inline
def _estimate_posteriors(
    site: Site, spanning_allele: int, phred_likelihoods: Pointer, ploidy: int, posteriors: Pointer
) -> None:
    """Write the log10 `posteriors` of the genotypes of `site`, with allele frequencies from expectation maximization.

    The genotypes have `ploidy` and `phred_likelihoods`. `spanning_allele` is the index of `*`, or 0 if there is none.
    """
    log_frequencies = allocate_stack(np.float64, MAX_ALLELE_COUNT)
    copy_counts = allocate_stack(np.float64, MAX_ALLELE_COUNT)
    for allele in range(site.allele_count):
        log_frequencies[allele] = 0.0
        copy_counts[allele] = -1.0
    max_change = math.inf
    for _ in range(_MAX_ITERATION_COUNT):
        _compute_posteriors(site.allele_count, log_frequencies, phred_likelihoods, ploidy, posteriors)
        if max_change <= _COPY_COUNT_TOLERANCE:
            break
        max_change = 0.0
        for allele in range(site.allele_count):
            copy_count = 0.0
            for other_allele in range(site.allele_count):
                genotype = get_genotype_index(min(allele, other_allele), max(allele, other_allele))
                copy_count += 10.0 ** posteriors[genotype] * (ploidy if other_allele == allele else 1)
            max_change = max(max_change, abs(copy_count - copy_counts[allele]))
            copy_counts[allele] = copy_count
            if allele == 0:
                pseudocount = _REFERENCE_PSEUDOCOUNT
            elif site.is_indel or allele == spanning_allele:
                pseudocount = _INDEL_PSEUDOCOUNT
            else:
                pseudocount = _SNP_PSEUDOCOUNT
            log_frequencies[allele] = math.log10(pseudocount + copy_count)


@inline
def select_alleles(batch: RegionBatch, site: Site, phred_likelihoods: Pointer, ploidy: int) -> tuple[float, int]:
    """Return the quality of `site` in `batch`, whose genotypes have `phred_likelihoods` and `ploidy`, and its mask.

    The mask has the reference and each allele whose quality exceeds `MIN_CALL_QUALITY`. A spanning deletion alone is
    not a variant of the site.
    """
    allele_count = site.allele_count
    has_spanning_deletion = batch.alleles[site.alleles_offset + allele_count - 1].deleted_length == SPANNING_DELETION
    spanning_allele = allele_count - 1 if has_spanning_deletion else 0
    posteriors = allocate_stack(np.float64, MAX_GENOTYPE_COUNT)
    _estimate_posteriors(site, spanning_allele, phred_likelihoods, ploidy, posteriors)

    no_variant_posterior = -math.inf
    for second in range(allele_count):
        for first in range(second + 1):
            if first in (0, spanning_allele) and second in (0, spanning_allele):
                no_variant_posterior = _add_log10(no_variant_posterior, posteriors[get_genotype_index(first, second)])
    allele_mask = REFERENCE_ALLELE_MASK
    for allele in range(1, allele_count):
        absence_posterior = -math.inf
        for second in range(allele_count):
            for first in range(second + 1):
                if allele not in (first, second):
                    absence_posterior = _add_log10(absence_posterior, posteriors[get_genotype_index(first, second)])
        if -10 * absence_posterior > MIN_CALL_QUALITY:
            allele_mask |= 1 << allele
    has_variant = allele_mask & ~(REFERENCE_ALLELE_MASK | 1 << spanning_allele)
    return -10 * no_variant_posterior, allele_mask if has_variant else REFERENCE_ALLELE_MASK


@inline
def get_called_allele_index(allele_mask: int, allele: int) -> int:
    """Return the index of a site's `allele` among the alleles of `allele_mask`, which are those of its call."""
    return popcount(allele_mask & (1 << allele) - 1)
