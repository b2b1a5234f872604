"""GATK's PairHMM as it is published, in float64 logarithms, one row at a time."""

import numpy as np
from numpy import log, logaddexp


def compute_likelihood(read, qualities, insertion, deletion, continuation, haplotype):
    """Return the log10 likelihood of the string `read`, with four arrays of Phred numbers, under `haplotype`."""
    haplotype_bases = np.frombuffer(haplotype.encode(), np.uint8)
    log_zeros = np.full(len(haplotype) + 1, -np.inf)
    matches = log_zeros
    insertions = log_zeros
    deletions = np.full(len(haplotype) + 1, -log(len(haplotype)))
    probabilities = 10 ** (np.array([qualities, insertion, deletion, continuation], float).T / -10)
    with np.errstate(divide="ignore"):
        for base, (error, insertion_open, deletion_open, extend) in zip(read.encode(), probabilities, strict=True):
            is_match = (haplotype_bases == base) | (haplotype_bases == ord("N")) | (base == ord("N"))
            from_match = log(max(0, 1 - insertion_open - deletion_open)) + matches
            from_gap = log(1 - extend) + logaddexp(insertions, deletions)
            insertions = logaddexp(log(insertion_open) + matches, log(extend) + insertions)
            matches = log_zeros.copy()
            matches[1:] = log(np.where(is_match, 1 - error, error / 3)) + logaddexp(from_match, from_gap)[:-1]
            # D[j] = deletion_open M[j-1] + extend D[j-1], with the powers of `extend` factored out of the running sum.
            log_powers = np.arange(len(haplotype)) * log(extend)
            deletions = log_zeros.copy()
            deletions[1:] = log_powers + logaddexp.accumulate(log(deletion_open) + matches[:-1] - log_powers)
    return logaddexp.reduce(logaddexp(matches, insertions)) / log(10)


def compute_matrix(region):
    """Return the reads x haplotypes matrix of `region`, whose sequences are strings and tracks integers or arrays."""
    tracks = region.qualities, region.insertion, region.deletion, region.continuation
    values = np.empty((len(region.reads), len(region.haplotypes)))
    for row, read in enumerate(region.reads):
        read_tracks = [np.full(len(read), track) if np.isscalar(track) else track[row] for track in tracks]
        values[row] = [compute_likelihood(read, *read_tracks, haplotype) for haplotype in region.haplotypes]
    return values
