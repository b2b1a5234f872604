"""The reference model of k-mer counting, with strings and a Counter."""

import re
from collections import Counter

PHRED_OFFSET = 33


def reverse_complement(bases):
    """Return the opposite strand of the upper-case `bases`."""
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def count_kmers(sequences, k, canonical=True):
    """Return the count of each `k`-mer of `sequences`. If `canonical`, the smaller strand represents both."""
    strand_counts = Counter()
    for sequence in sequences:
        for segment in re.findall("[ACGT]+", sequence.upper()):
            strand_counts.update(segment[start : start + k] for start in range(len(segment) - k + 1))
    if not canonical:
        return strand_counts
    canonical_counts = Counter()
    for kmer, kmer_count in strand_counts.items():
        canonical_counts[min(kmer, reverse_complement(kmer))] += kmer_count
    return canonical_counts


def passes_quality_filter(qualities, min_quality):
    """Return whether at most a tenth of the FASTQ string `qualities` is below `min_quality`."""
    return sum(ord(symbol) - PHRED_OFFSET < min_quality for symbol in qualities) <= len(qualities) // 10


def find_smufin_candidates(normal_reads, tumor_reads, k):
    """Return SMUFIN's canonical candidate `k`-mers, each with its forward and reverse counts in normal and tumour."""
    normal_counts = count_kmers(normal_reads, k, canonical=False)
    tumor_counts = count_kmers(tumor_reads, k, canonical=False)
    candidates = {}
    for kmer in tumor_counts:
        opposite_kmer = reverse_complement(kmer)
        is_in_tumor = tumor_counts[kmer] >= 4 and tumor_counts[opposite_kmer] >= 1
        is_absent_from_normal = normal_counts[kmer] <= 1 and normal_counts[opposite_kmer] == 0
        if is_in_tumor and is_absent_from_normal:
            forward, reverse = sorted([kmer, opposite_kmer])
            candidates[forward] = (
                normal_counts[forward],
                normal_counts[reverse],
                tumor_counts[forward],
                tumor_counts[reverse],
            )
    return candidates
