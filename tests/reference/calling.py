"""The genotype and annotations of one SNP, from its pileup. The model is valid if there is no other variant nearby."""

import numpy as np
from scipy import stats


def compute_genotype_likelihoods(is_variant, qualities):
    """Return the Phred-scaled likelihoods of 0/0, 0/1 and 1/1, for bases with `qualities` that `is_variant` marks."""
    error_rates = 10.0 ** (-np.asarray(qualities) / 10)
    mismatch_ratios = np.maximum(error_rates / 3 / (1 - error_rates), 10**-4.5)
    reference_likelihoods = np.where(is_variant, mismatch_ratios, 1)
    variant_likelihoods = np.where(is_variant, 1, mismatch_ratios)
    heterozygous_likelihoods = (reference_likelihoods + variant_likelihoods) / 2
    phred = -10 * np.log10([reference_likelihoods, heterozygous_likelihoods, variant_likelihoods]).sum(axis=1)
    return phred - phred.min()


def compute_site_quality(phred_likelihoods):
    """Return GATK's QUAL for a diploid SNP with the genotype likelihoods `phred_likelihoods`."""
    frequencies = np.array([0.5, 0.5])
    for _ in range(20):
        priors = np.array([frequencies[0] ** 2, 2 * frequencies.prod(), frequencies[1] ** 2])
        log_weights = np.log(priors) - np.asarray(phred_likelihoods) / 10 * np.log(10)
        log_posteriors = log_weights - np.logaddexp.reduce(log_weights)
        copy_count = np.exp(log_posteriors) @ [0, 1, 2]
        frequencies = np.array([10 + 2 - copy_count, 0.01 + copy_count]) / 12.01
    return -10 * log_posteriors[0] / np.log(10)


def compute_rank_sum(values, is_variant):
    """Return the Mann-Whitney z-score of the `values` that `is_variant` marks against the others."""
    test = stats.mannwhitneyu(
        values[is_variant], values[~is_variant], alternative="less", method="asymptotic", use_continuity=False
    )
    return stats.norm.ppf(test.pvalue)
