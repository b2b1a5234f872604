"""Trimming a region's haplotypes and reads to the span of its events, for the PairHMM."""

import numpy as np
from numpy.typing import NDArray

from genokern.calling.batches import BatchSizes, RegionBatch
from genokern.calling.events import RegionEvents
from genokern.calling.haplotypes import Haplotypes
from genokern.calling.read_qualities import (
    compute_expected_loss,
    compute_gap_qualities,
    convert_base_qualities,
    has_many_low_qualities,
)
from genokern.calling.reads import MIN_READ_LENGTH, DecodedReads
from genokern.calling.region_reads import RegionReads, get_coordinate_position
from genokern.dna.kmer_text import write_bases
from genokern.formats.reads.bam_records import REVERSE_STRAND_FLAG
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import Pointer, get_pointer

_SNP_PADDING = 20
_INDEL_PADDING = 75
# Haplotypes extend this far beyond the reads.
_HAPLOTYPE_PADDING = 10
_INFINITE_POSITION = 2**40


@inline
def compute_event_span(events: RegionEvents, event_count: int, start: int, stop: int) -> tuple[int, int]:
    """Return the padded span of those of the first `event_count` `events` that lie from `start` to `stop`.

    If there are none, the span's start is after its stop.
    """
    span_start = _INFINITE_POSITION
    span_stop = -_INFINITE_POSITION
    for event in events.table[:event_count]:
        if start <= event.position < stop:
            padding = _INDEL_PADDING if event.is_indel else _SNP_PADDING
            span_start = min(span_start, event.position - padding)
            span_stop = max(span_stop, event.repeat_stop + padding)
    return span_start, span_stop


@inline
def _is_duplicate_haplotype(bases: Pointer, offsets: Pointer, index: int) -> bool:
    """Return whether the haplotype `index`, among those at `offsets` of `bases`, equals an earlier one."""
    length = offsets[index + 1] - offsets[index]
    for earlier_index in range(index):
        if offsets[earlier_index + 1] - offsets[earlier_index] == length:
            difference_bits = 0
            for offset in range(length):
                difference_bits |= bases[offsets[earlier_index] + offset] ^ bases[offsets[index] + offset]
            if not difference_bits:
                return True
    return False


@kernel
def append_haplotypes(
    haplotypes: Haplotypes,
    haplotype_count: int,
    reference: NDArray[np.uint8],
    span: tuple[int, int],
    retained_indices: NDArray[np.int64],
    batch: RegionBatch,
    sizes: BatchSizes,
) -> int:
    """Append those of the first `haplotype_count` `haplotypes` that are distinct near `span` to `batch` and `sizes`.

    They get flanks of `reference` for reads whose alignment missed a deletion. Write their indices to
    `retained_indices`, and return their number.
    """
    padded_start = span[0] - _HAPLOTYPE_PADDING
    padded_stop = span[1] + _HAPLOTYPE_PADDING
    flanked_start = padded_start
    flanked_stop = padded_stop
    for haplotype_index in range(haplotype_count):
        for edit in haplotypes.edits[haplotype_index, : haplotypes.edit_counts[haplotype_index]]:
            if edit.stop >= padded_start and edit.start < padded_stop:
                replaced_length = edit.stop - edit.start
                flanked_start = min(flanked_start, padded_start - replaced_length, edit.start)
                flanked_stop = max(flanked_stop, padded_stop + replaced_length, edit.stop)
    flanked_start = max(flanked_start, 0)
    flanked_stop = min(flanked_stop, len(reference))

    target = get_pointer(batch.haplotype_bases, 0)
    offsets = get_pointer(batch.haplotype_offsets, sizes.haplotype_count)
    retained_count = 0
    for haplotype_index in range(haplotype_count):
        position = flanked_start
        cursor = offsets[retained_count]
        for edit in haplotypes.edits[haplotype_index, : haplotypes.edit_counts[haplotype_index]]:
            if edit.stop >= padded_start and edit.start < padded_stop:
                cursor = write_bases(get_pointer(reference, position), edit.start - position, target, cursor)
                edit_bases = get_pointer(haplotypes.bases[haplotype_index], edit.bases_offset)
                cursor = write_bases(edit_bases, edit.length, target, cursor)
                position = edit.stop
        cursor = write_bases(get_pointer(reference, position), flanked_stop - position, target, cursor)
        offsets[retained_count + 1] = cursor
        if cursor > offsets[retained_count] and not _is_duplicate_haplotype(target, offsets, retained_count):
            retained_indices[retained_count] = haplotype_index
            retained_count += 1
    sizes.haplotype_count += retained_count
    return retained_count


@kernel
def append_reads(
    reads: DecodedReads,
    region_reads: RegionReads,
    read_count: int,
    span: tuple[int, int],
    batch: RegionBatch,
    sizes: BatchSizes,
) -> None:
    """Append the first `read_count` `region_reads`, parts of `reads`, to `batch` and `sizes`, trimmed to `span`."""
    span_start, span_stop = span
    coordinates = get_pointer(region_reads.coordinates, 0)
    # Among good reads, one with many errors is an artefact. Only if low qualities are the norm are errors expected.
    expects_errors = has_many_low_qualities(get_pointer(region_reads.qualities, 0), region_reads.offsets[read_count])
    for read_index in range(read_count):
        start_offset = region_reads.offsets[read_index]
        stop_offset = region_reads.offsets[read_index + 1]
        if get_coordinate_position(coordinates[stop_offset - 1]) < span_start:
            continue
        if get_coordinate_position(coordinates[start_offset]) >= span_stop:
            continue
        while get_coordinate_position(coordinates[start_offset]) < span_start:
            start_offset += 1
        while stop_offset > start_offset and get_coordinate_position(coordinates[stop_offset - 1]) >= span_stop:
            stop_offset -= 1
        length = stop_offset - start_offset
        if length < MIN_READ_LENGTH:
            continue

        read = reads.table[region_reads.row_indices[read_index]]
        output_offset = batch.read_offsets[sizes.read_count]
        bases = get_pointer(region_reads.bases, start_offset)
        qualities = get_pointer(region_reads.qualities, start_offset)
        target_qualities = get_pointer(batch.read_qualities, output_offset)
        write_bases(bases, length, get_pointer(batch.read_bases, 0), output_offset)
        compute_gap_qualities(bases, length, get_pointer(batch.gap_qualities, output_offset))
        convert_base_qualities(qualities, length, read.mapping_quality, target_qualities)

        batch_read = batch.reads[sizes.read_count]
        batch_read.first_position = get_coordinate_position(coordinates[start_offset])
        batch_read.last_position = get_coordinate_position(coordinates[stop_offset - 1])
        batch_read.alignment_start = read.start
        batch_read.alignment_stop = read.stop
        batch_read.mapping_quality = read.mapping_quality
        batch_read.is_reverse_strand = read.flags & REVERSE_STRAND_FLAG != 0
        batch_read.max_depth = read.max_depth
        batch_read.expected_loss = compute_expected_loss(target_qualities, length) if expects_errors else 0
        sizes.read_count += 1
        batch.read_offsets[sizes.read_count] = output_offset + length
