"""The comparison of each tumour contig with the normal, from the reads at its flanks to events with their support."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna.kmer_text import reverse_complement
from genokern.kmers.counting.pipeline import CountingJob
from genokern.kmers.somatic_calling.assembly import TumorContig, compute_canonical_kmers
from genokern.kmers.somatic_calling.coverage import Coverage
from genokern.kmers.somatic_calling.event_detection import detect_events
from genokern.kmers.somatic_calling.events import Change, Event
from genokern.kmers.somatic_calling.flanks import Flank, align_flank_reads, assemble_flank
from genokern.kmers.somatic_calling.genome import Genome
from genokern.kmers.somatic_calling.projection import project_changes
from genokern.kmers.somatic_calling.read_extraction import ReadIndex, extract_reads
from genokern.kmers.somatic_calling.read_selection import select_local_reads
from genokern.kmers.somatic_calling.support import SupportedEvent, count_support

# An anchor is in a high-copy repeat if its hits exceed these multiples of the total depth and of its seed's count.
_REPEAT_DEPTH_FACTOR = 10
_REPEAT_SEED_FACTOR = 100
# Two events are the same if they agree in a long flank on one side and a short flank on the other.
_LONG_KEY_FLANK_LENGTH = 24
_SHORT_KEY_FLANK_LENGTH = 6


class ContigComparison(NamedTuple):
    """The result of comparing one contig with the normal."""

    events: list[SupportedEvent]
    base_counts: NDArray[np.int64]
    """The normal's bases at the flanks, in the layout of `read_selection.create_base_counts`."""
    filter_reason: str
    """Why the contig has no event, if `events` is empty."""


def extract_flank_reads(job: CountingJob, contigs: list[TumorContig], coverage: Coverage) -> ReadIndex:
    """Return the reads of both samples that contain an anchor of one of `contigs`, except those of repeats."""
    k = job.settings.k
    min_hit_limit = _REPEAT_DEPTH_FACTOR * (coverage.normal_depth + coverage.tumor_depth)
    anchors = [
        compute_canonical_kmers(contig.bases, k)[0][np.concatenate(contig.list_anchors(k))] for contig in contigs
    ]
    contig_hit_limits = [max(min_hit_limit, _REPEAT_SEED_FACTOR * contig.seed_count) for contig in contigs]
    anchor_hit_limits = np.repeat(contig_hit_limits, list(map(len, anchors))).astype(np.int64)
    targets, target_indices = np.unique(np.concatenate([np.empty(0, np.uint64), *anchors]), return_inverse=True)
    max_hit_counts = np.zeros(len(targets), np.int64)
    np.maximum.at(max_hit_counts, target_indices, anchor_hit_limits)
    return extract_reads(job, targets, max_hit_counts, first_file_index=0)


def compare_contig(contig: TumorContig, flank_reads: ReadIndex, genome: Genome | None) -> ContigComparison:
    """Return the events of `contig` with their support among `flank_reads`. Changes are projected onto `genome`."""
    k = flank_reads.k
    reversed_contig = contig.reverse_complement(k)
    left_reads = align_flank_reads(contig, flank_reads)
    right_reads = align_flank_reads(reversed_contig, flank_reads)
    # A guided consensus can switch between the inherited haplotypes and reproduce the contig, which hides the event.
    for is_guided in (True, False):
        left_flank = assemble_flank(contig, left_reads, k, is_guided)
        right_flank = assemble_flank(reversed_contig, right_reads, k, is_guided)
        events: Sequence[Event] = detect_events(contig, left_flank, right_flank, k)
        if events or not _contains_candidates(contig, left_flank, right_flank, k):
            break
    reads, base_counts = select_local_reads(contig.bases, left_flank, right_flank)
    changes = [event for event in events if isinstance(event, Change)]
    if genome and changes:
        events = project_changes(changes, genome)
    if events and _is_reversed(events[0], contig):
        reads = [read.reverse_complement() for read in reads]
    supported_events = [SupportedEvent(event, count_support(event, reads)) for event in events]
    return ContigComparison(supported_events, base_counts, _get_filter_reason(left_flank, right_flank))


def remove_duplicate_events(events: list[SupportedEvent]) -> Iterator[SupportedEvent]:
    """Yield each of `events` once, in descending order of the tumour's reads with it.

    An event is on several contigs if it is on both haplotypes, or if errors beside it recur.
    """
    seen_keys: set[str] = set()
    for supported_event in sorted(events, key=lambda item: -item.support.tumor.variant_count):
        keys = _compute_event_keys(supported_event.event)
        if seen_keys.isdisjoint(keys):
            yield supported_event
        seen_keys |= keys


def _compute_event_keys(event: Event) -> set[str]:
    """Return strand-independent keys of `event`. A gap can be aligned to either end of a repeat, so there are two."""
    borders = event.borders
    start = borders[0].tumor_position
    stop = borders[-1].tumor_position
    contexts = (
        event.tumor[max(start - _LONG_KEY_FLANK_LENGTH, 0) : stop + _SHORT_KEY_FLANK_LENGTH],
        event.tumor[max(start - _SHORT_KEY_FLANK_LENGTH, 0) : stop + _LONG_KEY_FLANK_LENGTH],
    )
    return {f"{event.kind} {min(bases, reverse_complement(bases))}" for bases in contexts}


def _contains_candidates(contig: TumorContig, left_flank: Flank, right_flank: Flank, k: int) -> bool:
    """Return whether the normal's consensus at either flank contains all candidate k-mers of `contig`."""
    novel_bases = contig.bases[contig.first_candidate : contig.last_candidate + k]
    return novel_bases in left_flank.normal.bases or reverse_complement(novel_bases) in right_flank.normal.bases


def _is_reversed(event: Event, contig: TumorContig) -> bool:
    """Return whether the sequences of `event` are on the opposite strand from `contig`."""
    if isinstance(event, Change):
        return event.locus is not None and event.locus.is_reversed
    return event.tumor != contig.bases


def _get_filter_reason(left_flank: Flank, right_flank: Flank) -> str:
    """Return the reason to report if a contig with `left_flank` and `right_flank` has no event."""
    if left_flank.normal.bases or right_flank.normal.bases:
        return "no allele resolved"
    if left_flank.reads or right_flank.reads:
        return "no normal reads"
    return "no unique flank"
