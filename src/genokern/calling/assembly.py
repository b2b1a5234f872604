"""The first step of a task: from a window of the genome to batches of haplotypes and reads."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.active_regions import MAX_INFLUENCE_DISTANCE, Pileup, compute_pileup, find_active_regions
from genokern.calling.batches import BatchSizes, RegionBatch, allocate_batch, create_batch_sizes, has_region_capacity
from genokern.calling.calling_windows import CallingWindow
from genokern.calling.counters import CounterIndex
from genokern.calling.events import RegionEvents, allocate_events, append_sites, list_events
from genokern.calling.graph import AssemblyGraph, allocate_graph
from genokern.calling.haplotypes import MAX_HAPLOTYPE_COUNT, Haplotypes, allocate_haplotypes, assemble_haplotypes
from genokern.calling.mate_overlaps import reconcile_mates
from genokern.calling.read_collection import CollectedReads, ReadCollector
from genokern.calling.reads import MAX_READ_LENGTH
from genokern.calling.region_reads import RegionReads, allocate_region_reads, gather_region_reads
from genokern.calling.trimming import append_haplotypes, append_reads, compute_event_span
from genokern.errors import InputError, TaskTooLargeError
from genokern.formats.alignments.indexed_reads import Alignments
from genokern.jit.cpu import kernel
from genokern.runtime.workers import Worker

_REGION_PADDING = 100
# Each read that affects a region lies in the task's reference with its entire span.
_WINDOW_MARGIN = MAX_INFLUENCE_DISTANCE + MAX_READ_LENGTH
# A higher mismatch rate among more bases shows that the reads were aligned to another reference.
_MAX_MISMATCH_RATE = 0.3
_MIN_COMPARED_BASE_COUNT = 5000
# Below this extent, a task consists mostly of its margins, so splitting it frees no memory.
_MIN_SPLIT_EXTENT = 256


class WindowAssembly(NamedTuple):
    """The input of the PairHMM and of genotyping."""

    origin: int
    """The position on the contig to which all others are relative."""
    reference: NDArray[np.uint8]
    """Base codes from `origin` on."""
    batches: Iterator[RegionBatch]
    """Each is assembled on demand, and is valid until the next."""
    counters: NDArray[np.int64]
    """The counters that `CounterIndex` indexes. They are complete once `batches` is exhausted."""


class _RegionBuffers(NamedTuple):
    """The buffers in which one region is assembled."""

    reads: RegionReads
    graph: AssemblyGraph
    haplotypes: Haplotypes
    events: RegionEvents
    retained_haplotype_indices: NDArray[np.int64]


class _Workspace:
    """One worker's fetch process and buffers for a job on `alignments`."""

    nbytes = 0
    """The memory budget counts a workspace with its thread, so the device cache never evicts it."""

    def __init__(self, alignments: Alignments) -> None:
        self.collector = ReadCollector(alignments)
        self.batch = allocate_batch()
        self.region_buffers = _RegionBuffers(
            allocate_region_reads(),
            allocate_graph(),
            allocate_haplotypes(),
            allocate_events(),
            np.empty(MAX_HAPLOTYPE_COUNT, np.int64),
        )


def assemble_window(worker: Worker, alignments: Alignments, window: CallingWindow) -> WindowAssembly:
    """Collect the `alignments` of `window` on `worker`, find the active regions, and return their batches."""
    workspace = worker.cache.get_or_build(worker, lambda: _Workspace(alignments))
    window_start = window.spans[0][0]
    window_stop = window.spans[-1][1]
    origin = max(window_start - _WINDOW_MARGIN, 0)
    boundaries = np.append(window.previous_stop, window.spans) - origin
    locus = f"{window.contig}:{window_start + 1}"
    try:
        collected = workspace.collector.collect_reads(window.contig, origin, window_stop + _WINDOW_MARGIN, boundaries)
    except TaskTooLargeError:
        if window.extent >= _MIN_SPLIT_EXTENT:
            raise
        raise InputError(
            f"the reads near {locus} in {alignments.path} exceed the buffers even at the depth cap, because most "
            "of their bases are not aligned; trim their adapters, or downsample them with `samtools view --subsample`"
        ) from None

    pileup_buffer = worker.get_scratch_buffer("pileup", (len(Pileup._fields), len(collected.reference) + 1), np.int32)
    pileup_buffer[:] = 0
    pileup = Pileup._make(pileup_buffer)
    compared_count, mismatch_count = compute_pileup(collected.reads, collected.reference, pileup)
    if compared_count > _MIN_COMPARED_BASE_COUNT and mismatch_count > _MAX_MISMATCH_RATE * compared_count:
        raise InputError(
            f"{mismatch_count / compared_count:.0%} of the bases near {locus} differ from {alignments.reference.path}; "
            "use the reference that the reads were aligned to"
        )
    regions = find_active_regions(pileup, origin)
    span_starts = boundaries[1::2]
    span_stops = boundaries[2::2]
    first_spans = np.searchsorted(span_stops, regions["start"], "right")
    overlaps_span = first_spans < np.searchsorted(span_starts, regions["stop"])
    reconcile_mates(collected.reads)
    batches = _generate_batches(workspace, collected, regions[overlaps_span], boundaries[0])
    return WindowAssembly(origin, collected.reference, batches, collected.counters)


def _generate_batches(
    workspace: _Workspace, collected: CollectedReads, regions: NDArray[np.void], previous_stop: int
) -> Iterator[RegionBatch]:
    """Yield the batches of the active `regions` of `collected`, which are assembled in `workspace`.

    An earlier task counts the regions that start before `previous_stop`.
    """
    while len(regions):
        sizes = create_batch_sizes()
        assembled_count = _assemble_regions(
            collected, regions, previous_stop, workspace.region_buffers, workspace.batch, sizes
        )
        regions = regions[assembled_count:]
        if sizes[0]["region_count"]:
            batch = workspace.batch.truncate(sizes[0])
            positions = batch.sites["position"]
            # A read is evidence for an indel only if it covers the bases on both sides of its start.
            next_positions = np.minimum(positions + batch.sites["is_indel"], len(collected.depths) - 1)
            batch.sites["depth"] = np.minimum(collected.depths[positions], collected.depths[next_positions])
            yield batch


@kernel
def _assemble_regions(
    collected: CollectedReads,
    regions: NDArray[np.void],
    previous_stop: int,
    buffers: _RegionBuffers,
    batch: RegionBatch,
    sizes_array: NDArray[np.void],
) -> int:
    """Assemble the `regions` of `collected` in `buffers`, and append them to `batch`, whose sizes are `sizes_array[0]`.

    A region that starts before `previous_stop` is not counted. Return the number of regions that were consumed before
    `batch` was full.
    """
    reference = collected.reference
    sizes: BatchSizes = sizes_array[0]
    for region_index in range(len(regions)):
        if not has_region_capacity(batch, sizes):
            return region_index
        start = regions[region_index].start
        stop = regions[region_index].stop
        padded_start = max(start - _REGION_PADDING, 0)
        padded_stop = min(stop + _REGION_PADDING, len(reference))
        read_count = gather_region_reads(collected.reads, padded_start, padded_stop, buffers.reads)
        haplotype_count = assemble_haplotypes(
            buffers.graph,
            buffers.haplotypes,
            buffers.reads,
            read_count,
            reference,
            collected.depths,
            padded_start,
            padded_stop,
        )
        collected.counters[CounterIndex.UNASSEMBLED_REGIONS.value] += haplotype_count == 0 and start >= previous_stop
        event_count = list_events(
            buffers.haplotypes, haplotype_count, reference, buffers.events, batch.allele_bases, sizes
        )
        span_start, span_stop = compute_event_span(buffers.events, event_count, start, stop)
        if span_start >= span_stop:
            continue
        span = max(span_start, padded_start), min(span_stop, padded_stop)
        previous_read_count = sizes.read_count
        append_reads(collected.reads, buffers.reads, read_count, span, batch, sizes)
        if sizes.read_count == previous_read_count:
            continue
        retained_indices = buffers.retained_haplotype_indices
        retained_count = append_haplotypes(
            buffers.haplotypes, haplotype_count, reference, span, retained_indices, batch, sizes
        )
        append_sites(buffers.events, event_count, retained_indices[:retained_count], start, stop, batch, sizes)
        sizes.region_count += 1
        batch.region_read_offsets[sizes.region_count] = sizes.read_count
        batch.region_haplotype_offsets[sizes.region_count] = sizes.haplotype_count
    return len(regions)
