"""Assembly of one tumour contig for each run of overlapping candidate k-mers, from the reads that contain them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna import kmer_text
from genokern.kmers.somatic_calling.candidates import Candidates
from genokern.kmers.somatic_calling.consensus import compute_consensus
from genokern.kmers.somatic_calling.read_extraction import ReadIndex
from genokern.kmers.somatic_calling.segments import ContigRead
from genokern.runtime.checkpoints import ResultCache

FLANK_LENGTH = 150
MAX_RUN_LENGTH = 2000
"""A longer novel sequence, such as a virus, is assembled only at its ends."""
_ANCHOR_STEP = 5


class TumorContig(NamedTuple):
    """A haplotype of the tumour around one run of candidate k-mers."""

    bases: str
    first_candidate: int
    """The position of the first candidate k-mer."""
    last_candidate: int
    seed_count: int
    """The tumour's count of the most frequent candidate k-mer."""

    def list_anchors(self, k: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the positions of the anchors, which are k-mers of the left and the right flank, the nearest first."""
        distances = np.arange(1, 2 * k, _ANCHOR_STEP)
        left_positions = self.first_candidate - distances
        right_positions = self.last_candidate + distances
        return left_positions[left_positions >= 0], right_positions[right_positions <= len(self.bases) - k]

    def reverse_complement(self, k: int) -> "TumorContig":
        """Return this contig on the other strand, with the positions of its candidates of length `k`."""
        last_position = len(self.bases) - k
        return TumorContig(
            kmer_text.reverse_complement(self.bases),
            last_position - self.last_candidate,
            last_position - self.first_candidate,
            self.seed_count,
        )


def compute_canonical_kmers(bases: str, k: int) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """Return the canonical k-mer at each position of `bases`, and whether that is the reverse complement."""
    forward = kmer_text.kmers_of(bases, k)
    reverse = kmer_text.reverse_complement_kmers(forward, k)
    return np.minimum(forward, reverse), reverse < forward


def assemble_contigs(
    candidates: Candidates, is_truncated: NDArray[np.bool_], read_index: ReadIndex, result_cache: ResultCache
) -> Iterator[TumorContig]:
    """Yield contigs from the reads in `read_index`, each seeded by the most frequent of the unused `candidates`.

    All reads of a contig carry its event, so they come from one haplotype and one copy of any repeat.
    `is_truncated` marks the candidates at the ends of a long novel sequence, where a short contig is enough.
    """
    tumor_counts = candidates.tumor_counts
    is_used = np.zeros(len(candidates), bool)
    for seed_index in np.argsort(-tumor_counts, kind="stable").tolist():
        if is_used[seed_index]:
            continue
        max_length = FLANK_LENGTH if is_truncated[seed_index] else MAX_RUN_LENGTH
        run_indices, contig = result_cache.get_or_compute(
            seed_index, _extend_seed, candidates, read_index, seed_index, int(tumor_counts[seed_index]), max_length
        )
        is_used[run_indices] = True
        if contig is not None:
            yield contig


def _extend_seed(
    candidates: Candidates, read_index: ReadIndex, seed_index: int, seed_count: int, max_length: int
) -> tuple[NDArray[np.int64], TumorContig | None]:
    """Return the indices of the run of `candidates` around `seed_index`, and its contig or None.

    Each iteration adds the reads of the run's k-mers, until there are no new reads or the run exceeds `max_length`.
    """
    k = candidates.k
    contig = None
    reads: dict[int, ContigRead] = {}
    # The run's k-mers, their positions relative to the seed, and their strands.
    run_indices = np.array([seed_index])
    positions = np.array([0])
    is_reversed = np.array([False])
    while True:
        run_reads = read_index.align_reads(run_indices, positions, is_reversed)
        if run_reads.keys() <= reads.keys():
            break
        # A read keeps its first alignment.
        reads = run_reads | reads
        consensus = compute_consensus(
            reads.values(), 0, positions.min() - FLANK_LENGTH, positions.max() + k + FLANK_LENGTH
        )
        kmers, is_kmer_reversed = compute_canonical_kmers(consensus.bases, k)
        candidate_indices = np.searchsorted(candidates.kmers, kmers).clip(max=len(candidates) - 1)
        offsets = _select_run(np.flatnonzero(candidates.kmers[candidate_indices] == kmers), -consensus.start, k)
        if not len(offsets):
            break
        contig = TumorContig(consensus.bases, int(offsets[0]), int(offsets[-1]), seed_count)
        run_indices = candidate_indices[offsets]
        positions = offsets + consensus.start
        is_reversed = is_kmer_reversed[offsets]
        if offsets[-1] - offsets[0] > max_length:
            break
    return run_indices, contig


def _select_run(offsets: NDArray[np.int64], seed_offset: int, k: int) -> NDArray[np.int64]:
    """Return those of the sorted k-mer `offsets` that a chain of overlaps connects to `seed_offset`."""
    runs = np.split(offsets, np.flatnonzero(np.diff(offsets) >= k) + 1)
    return next((run for run in runs if seed_offset in run), offsets[:0])
