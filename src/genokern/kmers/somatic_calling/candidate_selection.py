"""Joint counting of both samples, and the rules that select candidate k-mers."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from genokern.dna import kmer_text
from genokern.errors import InputError
from genokern.input_summary import InputSummary
from genokern.kmers.counting.merge import merge_partitions
from genokern.kmers.counting.partitions import Partitions
from genokern.kmers.counting.pipeline import CountingJob
from genokern.kmers.counting.records import KEY, VALUE, Records
from genokern.kmers.somatic_calling.candidates import MIN_TUMOR_COUNT, Candidates
from genokern.kmers.somatic_calling.coverage import Coverage, estimate_coverage
from genokern.kmers.spectrum import Spectrum

# The probability that one of the three wrong bases at a position recurs often enough to become a candidate.
_ERROR_CANDIDATE_PROBABILITY = 1e-4
# The probability that errors in the normal exceed what is tolerated there.
_NORMAL_ERROR_PROBABILITY = 0.01
_MAX_NORMAL_ERROR_COUNT = 2
# The normal may have a k-mer at up to this fraction of its allele fraction in the tumour.
_MAX_CONTAMINATION = 0.2
_BYTES_PER_CANDIDATE = 400
_MAX_SAMPLE_COUNT = 2 * (2**16 - 1)
_MEMORY_PURPOSE = "the k-mers that only the tumour has (are both samples of one person, and of the same regions?)"

type _SelectionRule = Callable[[NDArray[np.int64]], NDArray[np.bool_]]


def find_candidates(job: CountingJob, uses_smufin_rule: bool) -> tuple[Candidates, Coverage, InputSummary]:
    """Return the candidate k-mers of `job`, the samples' coverage, and the summary of filtered reads.

    The thresholds follow the depth and the error rate, or are SMUFIN's fixed ones if `uses_smufin_rule`.
    """
    k = job.settings.k
    enriched_kmers = _count_enriched_kmers(job)
    normal_total, tumor_total = (sample.kmer_count for sample in job.samples)
    coverage = estimate_coverage(Spectrum(job.spectrum), k, tumor_total / (normal_total + tumor_total))
    coverage = _correct_depths(coverage, enriched_kmers, job)
    rule = _apply_smufin_rule if uses_smufin_rule else _create_adaptive_rule(coverage)

    def select_records(records: Records) -> Records:
        return records[rule(_get_strand_counts(records, k).astype(np.int64))]

    chunks = [np.empty((0, 2), np.uint64)]
    candidate_count = 0
    for chunk in merge_partitions(enriched_kmers, k, job.runtime, job.budget.buffer_records, select_records):
        chunks.append(chunk)
        candidate_count += len(chunk)
        job.require_memory(candidate_count * _BYTES_PER_CANDIDATE, _MEMORY_PURPOSE)
    records = np.concatenate(chunks)
    return Candidates(k, records[:, KEY].copy(), _get_strand_counts(records, k)), coverage, job.input_summary


def _count_enriched_kmers(job: CountingJob) -> Partitions:
    """Count both samples of `job`, and return the k-mers that the tumour has far more often than the totals predict."""
    with job.exit_stack:
        partitions = job.partition_reads()
        normal_total, tumor_total = (sample.kmer_count for sample in job.samples)
        if not (normal_total and tumor_total):
            sample_name = "tumour" if normal_total else "normal"
            raise InputError(
                f"the {sample_name} sample has no read with {job.settings.k} consecutive usable bases; check its files"
            )
        tumor_weight = min(int(256 * tumor_total / normal_total / _MAX_CONTAMINATION), 2**32)
        return job.count_partitions(partitions, job.settings._replace(tumor_weight=tumor_weight))


def _correct_depths(coverage: Coverage, enriched_kmers: Partitions, job: CountingJob) -> Coverage:
    """Return `coverage` with the depths in the tumour's regions, if the normal covers many more regions than those.

    The samples' totals then understate the tumour's depth, and most of its k-mers are among `enriched_kmers`, although
    the normal has them too.
    """
    k = job.settings.k

    def select_shared_counts(records: Records) -> NDArray[np.int64]:
        counts = _get_strand_counts(records, k).reshape(-1, 2, 2).sum(axis=2, dtype=np.int64)
        return counts[counts[:, 0] > _MAX_NORMAL_ERROR_COUNT]

    # Each k-mer is weighted by its count in the tumour, so that recurring errors do not move the medians.
    histograms = np.zeros((2, _MAX_SAMPLE_COUNT + 1), np.int64)
    for counts in merge_partitions(enriched_kmers, k, job.runtime, job.budget.buffer_records, select_shared_counts):
        for histogram, sample_counts in zip(histograms, counts.T, strict=True):
            np.add.at(histogram, sample_counts, counts[:, 1])
    occurrence_count = int(histograms[0].sum())
    if 2 * occurrence_count < job.samples[1].kmer_count:
        return coverage
    normal_depth, tumor_depth = (2 * histograms.cumsum(axis=1) >= occurrence_count).argmax(axis=1).tolist()
    return coverage._replace(
        normal_depth=normal_depth, tumor_depth=tumor_depth, genome_size=occurrence_count / tumor_depth
    )


def _get_strand_counts(records: Records, k: int) -> NDArray[np.uint16]:
    """Return the counts of `records` in the layout of `Candidates.counts`."""
    counts = records[:, VALUE:].copy().view(np.uint16)
    # A k-mer that equals its reverse complement occurs on both strands at once.
    is_palindrome = records[:, KEY] == kmer_text.reverse_complement_kmers(records[:, KEY], k)
    counts[is_palindrome, 1::2] = counts[is_palindrome, ::2]
    return counts


def _apply_smufin_rule(strand_counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return which rows of `strand_counts` pass SMUFIN's thresholds, with either strand as the first."""
    normal_counts = strand_counts[:, :2]
    tumor_counts = strand_counts[:, 2:]
    passes_first_strand = (tumor_counts >= 4) & (normal_counts <= 1)
    passes_second_strand = (tumor_counts >= 1) & (normal_counts == 0)
    return np.logical_or.reduce(passes_first_strand & passes_second_strand[:, ::-1], axis=1)


def _create_adaptive_rule(coverage: Coverage) -> _SelectionRule:
    """Return the default rule for strand counts, whose thresholds follow `coverage`."""
    tumor_error_count = coverage.tumor_depth * coverage.error_rate / 3
    normal_error_count = coverage.normal_depth * coverage.error_rate / 3
    min_tumor_count = max(_compute_poisson_threshold(tumor_error_count, _ERROR_CANDIDATE_PROBABILITY), MIN_TUMOR_COUNT)
    max_error_count = _compute_poisson_threshold(normal_error_count, _NORMAL_ERROR_PROBABILITY) - 1
    max_error_count = min(max_error_count, _MAX_NORMAL_ERROR_COUNT)

    def apply_rule(strand_counts: NDArray[np.int64]) -> NDArray[np.bool_]:
        normal_counts = strand_counts[:, :2].sum(axis=1)
        tumor_counts = strand_counts[:, 2:].sum(axis=1)
        # The cap keeps inherited k-mers out where the tumour is amplified or sequenced more deeply than elsewhere.
        allele_fractions = np.minimum(tumor_counts / coverage.tumor_depth, 1)
        contamination_counts = _MAX_CONTAMINATION * coverage.normal_depth * allele_fractions
        # The normal's depth is underestimated if it covers only part of the tumour, so one read is always tolerated.
        error_counts = np.maximum(max_error_count, _MAX_CONTAMINATION * tumor_counts >= 2)
        return (tumor_counts >= min_tumor_count) & (normal_counts <= np.maximum(contamination_counts, error_counts))

    return apply_rule


def _compute_poisson_threshold(mean: float, probability: float) -> int:
    """Return the lowest count that a Poisson variable with `mean` reaches with less than `probability`."""
    count = 0
    tail_probability = 1.0
    while tail_probability >= probability:
        tail_probability -= math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))
        count += 1
    return count
