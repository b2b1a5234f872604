"""A pass over the input files that extracts the reads with target k-mers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from genokern.dna.kmer_text import reverse_complement
from genokern.kmers.counting.pipeline import CountingJob
from genokern.kmers.somatic_calling.read_scan import HIT_COLUMN_COUNT, READ_SCAN, HitColumn, create_scan_inputs
from genokern.kmers.somatic_calling.segments import ContigRead
from genokern.runtime.stage import Progress, Stage

_BYTES_PER_READ = 70
_BYTES_PER_HIT = 48
# The reads of the contig that is being compared are copied for each flank and strand.
_WORKING_BYTES_PER_DEPTH = 2500
_MEMORY_PURPOSE = "the reads around the candidates"


@dataclass(frozen=True)
class ReadIndex:
    """Reads, indexed by the target k-mers that they contain."""

    k: int
    targets: NDArray[np.uint64]
    """Sorted canonical k-mers."""
    reads: list[str]
    is_tumor: list[bool]
    """Whether each of `reads` is from the tumour."""
    hits: NDArray[np.int32]
    """Rows of `HitColumn`, sorted by target."""
    hit_offsets: NDArray[np.int64]
    """The first row of `hits` for each target, followed by the row count."""

    def align_reads(
        self, target_indices: NDArray[np.int64], positions: NDArray[np.int64], is_reversed: NDArray[np.bool_]
    ) -> dict[int, ContigRead]:
        """Return the reads that contain one of `target_indices`, aligned to a contig, by their index in `reads`.

        The contig contains those targets at `positions`, as reverse complements where `is_reversed`. A read with
        several of them is aligned by the first in `target_indices`.
        """
        first_rows = self.hit_offsets[target_indices]
        hit_counts = self.hit_offsets[target_indices + 1] - first_rows
        # For each selected hit, the position of its target in `target_indices`.
        target_ranks = np.repeat(np.arange(len(target_indices)), hit_counts)
        row_shifts = first_rows - (np.cumsum(hit_counts) - hit_counts)
        hits = self.hits[np.arange(len(target_ranks)) + row_shifts[target_ranks]]
        read_indices, first_hits = np.unique(hits[:, HitColumn.READ], return_index=True)
        target_ranks = target_ranks[first_hits]
        columns = (
            read_indices,
            positions[target_ranks],
            hits[first_hits, HitColumn.OFFSET],
            hits[first_hits, HitColumn.IS_REVERSED] != is_reversed[target_ranks],
        )
        reads = {}
        for read_index, position, offset, is_read_reversed in zip(*map(np.ndarray.tolist, columns), strict=True):
            bases = self.reads[read_index]
            if is_read_reversed:
                bases = reverse_complement(bases)
                offset = len(bases) - self.k - offset
            reads[read_index] = ContigRead(position - offset, bases, self.is_tumor[read_index], is_read_reversed)
        return reads


def extract_reads(
    job: CountingJob, targets: NDArray[np.uint64], max_hit_counts: NDArray[np.int64] | None, first_file_index: int
) -> ReadIndex:
    """Return the reads with one of the sorted canonical k-mers `targets`, from the files from `first_file_index` on.

    A target with more hits than its entry of `max_hit_counts` gets no hits.
    """
    arguments = (targets, max_hit_counts, first_file_index)
    return job.runtime.get_result_cache("extracted reads").get_or_compute(arguments, _scan_files, job, *arguments)


def _scan_files(
    job: CountingJob, targets: NDArray[np.uint64], max_hit_counts: NDArray[np.int64] | None, first_file_index: int
) -> ReadIndex:
    """Return the result of `extract_reads` for the same arguments, by reading the files."""
    k = job.settings.k
    inputs = create_scan_inputs(k, job.settings.min_quality, targets)
    files = replace(job.files, paths=job.files.paths[first_file_index:] if len(targets) else [])
    reads: list[str] = []
    is_tumor: list[bool] = []
    hit_chunks = [np.empty((0, HIT_COLUMN_COUNT), np.int32)]
    hit_counts = np.zeros(len(targets), np.int64)
    retained_bytes = 0
    with job.open_blocks(files) as blocks:
        progress = Progress("Collecting reads", "B", files.get_total_bytes())
        stage = Stage(READ_SCAN, inputs, blocks, progress, split_task=lambda block: block.split_in_half(k - 1))
        for file_index, block_reads, block_hits in job.runtime.run(stage, job.placement):
            block_hits[:, HitColumn.READ] += len(reads)
            hit_chunks.append(block_hits)
            reads += block_reads
            is_tumor += [first_file_index + file_index >= job.normal_file_count] * len(block_reads)
            if max_hit_counts is not None:
                target_indices = block_hits[:, HitColumn.TARGET]
                np.add.at(hit_counts, target_indices, 1)
                inputs.is_saturated[target_indices] = hit_counts[target_indices] > max_hit_counts[target_indices]
            retained_bytes += sum(map(len, block_reads)) + _BYTES_PER_READ * len(block_reads)
            retained_bytes += _BYTES_PER_HIT * len(block_hits)
            job.require_memory(retained_bytes, _MEMORY_PURPOSE)
    hits = np.concatenate(hit_chunks)
    hits = hits[~inputs.is_saturated[hits[:, HitColumn.TARGET]]]
    hits = hits[np.argsort(hits[:, HitColumn.TARGET], kind="stable")]
    hit_offsets = np.searchsorted(hits[:, HitColumn.TARGET], np.arange(len(targets) + 1))
    max_depth = int(np.diff(hit_offsets).max(initial=0))
    job.require_memory(retained_bytes + _WORKING_BYTES_PER_DEPTH * max_depth, _MEMORY_PURPOSE)
    return ReadIndex(k, targets, reads, is_tumor, hits, hit_offsets)
