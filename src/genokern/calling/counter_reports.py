"""Reporting the counters of a job: as an `InputSummary`, or as an error if the filters removed every read."""

import numpy as np
from numpy.typing import NDArray

from genokern.calling import read_filters
from genokern.calling.counters import CounterIndex, create_counters
from genokern.calling.downsampling import DEPTH_CAP
from genokern.calling.reads import MAX_READ_LENGTH, MIN_BASE_QUALITY, MIN_READ_LENGTH
from genokern.errors import InputError
from genokern.formats.alignments.bam_fetch_client import BamFetcher
from genokern.formats.alignments.indexed_reads import Alignments
from genokern.input_summary import InputSummary

_FILTER_LABELS = {
    CounterIndex.OTHER_SAMPLE: ("reads", "not in the sample's read groups"),
    CounterIndex.UNMAPPED: ("reads", "unmapped"),
    CounterIndex.SECONDARY: ("reads", "secondary"),
    CounterIndex.QC_FAILED: ("reads", "failed QC"),
    CounterIndex.DUPLICATE: ("reads", "duplicate"),
    CounterIndex.LOW_MAPPING_QUALITY: ("reads", f"mapping quality under {read_filters.MIN_MAPPING_QUALITY}"),
    CounterIndex.MATE_ON_OTHER_CONTIG: ("reads", "mate on another contig"),
    CounterIndex.NO_SEQUENCE: ("reads", "no sequence"),
    CounterIndex.INVALID_CIGAR: ("reads", "invalid CIGAR"),
    CounterIndex.TOO_LONG: ("reads", f"over the read length limit of {MAX_READ_LENGTH:,} bases"),
    CounterIndex.TOO_SHORT: ("reads", f"under {MIN_READ_LENGTH} bases"),
    CounterIndex.LOW_BASE_QUALITY: ("reads", f"all base qualities under {MIN_BASE_QUALITY}"),
    CounterIndex.DOWNSAMPLED: ("reads", f"downsampled to depth {DEPTH_CAP}"),
    CounterIndex.AMBIGUOUS_POSITIONS: ("positions", "ambiguous reference base"),
    CounterIndex.UNASSEMBLED_REGIONS: ("active regions", "repeats prevent assembly"),
}
_INFERENCE_LABELS = {
    CounterIndex.NO_MAPPING_QUALITY: (
        "mapping quality",
        f"{read_filters.ASSUMED_MAPPING_QUALITY} for {{:,}} reads with 255",
    ),
    CounterIndex.NO_BASE_QUALITIES: (
        "base quality",
        f"{read_filters.ASSUMED_BASE_QUALITY} for {{:,}} reads without QUAL",
    ),
    CounterIndex.MASKED: ("masked read ends", "the soft clips of {:,} reads, which match the reference"),
}


class _UsableReadFoundError(Exception):
    """Ends the search for a usable read."""


def summarize_counters(counters: NDArray[np.int64]) -> InputSummary:
    """Return the summary of `counters`, which `CounterIndex` indexes."""
    summary = InputSummary()
    for counter, (unit, reason) in _FILTER_LABELS.items():
        summary.add_filtered(unit, reason, counters[counter])
    for counter, (subject, template) in _INFERENCE_LABELS.items():
        if counters[counter]:
            summary.inferred[subject] = template.format(counters[counter])
    return summary


def require_usable_reads(alignments: Alignments, counters: NDArray[np.int64], is_entire_file: bool) -> None:
    """Raise an `InputError` if the filters remove every read of `alignments`.

    `counters` are those of the job. Unless `is_entire_file`, a job without a usable read searches the file for one.
    """
    if counters[CounterIndex.PASSED] or not counters.any():
        return
    if not is_entire_file:
        try:
            counters = _count_filtered_reads(alignments)
        except _UsableReadFoundError:
            return
    reasons = summarize_counters(counters).format_reasons("reads")
    has_long_reads = counters[CounterIndex.TOO_LONG] > 0
    hint = "this caller is for short reads" if has_long_reads else "check how it was aligned and marked"
    raise InputError(f"the filters remove every read of {alignments.path} ({reasons}); {hint}")


def _count_filtered_reads(alignments: Alignments) -> NDArray[np.int64]:
    """Return the counters of all `alignments`, or raise `_UsableReadFoundError` at a read that passes."""
    counters = create_counters()

    def count_chunk(data: NDArray[np.uint8]) -> None:
        read_filters.count_records(data, counters)
        if counters[CounterIndex.PASSED]:
            raise _UsableReadFoundError

    fetcher = BamFetcher(alignments)
    for contig in alignments.covered_contigs:
        if alignments.is_cram and contig not in alignments.reference.lengths:
            # Its reads cannot be decoded, so they may be usable.
            raise _UsableReadFoundError
        fetcher.fetch_region(contig, 0, alignments.lengths[contig], count_chunk, include_reference=False)
    counters[CounterIndex.UNMAPPED] += alignments.count_reads_without_position()
    return counters
