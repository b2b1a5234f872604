"""A region's events, which are its haplotypes' distinct left-aligned edits, and the sites that group them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.batches import (
    MAX_ALLELE_COUNT,
    MAX_EVENT_COUNT,
    SPANNING_DELETION,
    BatchSizes,
    RegionBatch,
    Site,
)
from genokern.calling.haplotypes import MAX_HAPLOTYPE_COUNT, HaplotypeEdit, Haplotypes
from genokern.calling.reads import AMBIGUOUS_BASE
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import Pointer, get_pointer

_MAX_SHIFT_LENGTH = 400
_EVENT_DTYPE = np.dtype(
    [
        ("position", np.int64),  # For an indel, that of the base before it.
        ("is_indel", np.int64),
        ("deleted_length", np.int64),  # These three are as in an allele of `RegionBatch`.
        ("inserted_length", np.int64),
        ("bases_offset", np.int64),
        ("repeat_stop", np.int64),  # The stop of the event if it were right-aligned.
    ]
)
type Event = Any
"""An element of `_EVENT_DTYPE`."""


class RegionEvents(NamedTuple):
    """The buffers of a region's events. The row after the last event holds a candidate."""

    table: NDArray[np.void]
    is_carried: NDArray[np.bool_]
    """`[event, haplotype]`"""


def allocate_events() -> RegionEvents:
    """Return buffers for the events of any region."""
    row_count = MAX_EVENT_COUNT + 1
    return RegionEvents(np.empty(row_count, _EVENT_DTYPE), np.empty((row_count, MAX_HAPLOTYPE_COUNT), np.bool_))


@inline
def _left_align_edit(
    edit: HaplotypeEdit, haplotype_bases: Pointer, reference: NDArray[np.uint8], event: Event, event_bases: Pointer
) -> bool:
    """Write `edit`, by which `haplotype_bases` differ from `reference`, to `event` and `event_bases`, left-aligned.

    Return False if it inserts or substitutes an ambiguous base, or has no base before it.
    """
    start = edit.start
    stop = edit.stop
    is_indel = stop - start != edit.length
    unit_length = max(stop - start, edit.length)
    unit = get_pointer(haplotype_bases, edit.bases_offset) if edit.length else get_pointer(reference, start)
    left_shift = 0
    right_shift = 0
    if is_indel:
        max_left_shift = min(start - 1, _MAX_SHIFT_LENGTH)
        while (
            left_shift < max_left_shift and reference[start - 1 - left_shift] == unit[(-1 - left_shift) % unit_length]
        ):
            left_shift += 1
        max_right_shift = min(len(reference) - stop, _MAX_SHIFT_LENGTH)
        while right_shift < max_right_shift and reference[stop + right_shift] == unit[right_shift % unit_length]:
            right_shift += 1
    event.position = start - left_shift - is_indel
    event.is_indel = is_indel
    event.deleted_length = (stop - start) * is_indel
    event.inserted_length = edit.length
    event.repeat_stop = stop + right_shift
    is_unambiguous = True
    for index in range(edit.length):
        is_unambiguous &= unit[index] < AMBIGUOUS_BASE
        event_bases[index] = unit[(index - left_shift) % unit_length]
    return is_unambiguous and event.position >= 0 and (is_indel or reference[event.position] < AMBIGUOUS_BASE)


@inline
def _get_site_key(event: Event) -> int:
    """Return the sort key of the site of `event`: twice its position, plus 1 for an indel."""
    return 2 * event.position + event.is_indel


@inline
def _are_equal_events(first: Event, second: Event, allele_bases: NDArray[np.uint8]) -> bool:
    """Return whether the events `first` and `second`, whose bases are in `allele_bases`, are one allele of one site."""
    if _get_site_key(first) != _get_site_key(second):
        return False
    if first.deleted_length != second.deleted_length or first.inserted_length != second.inserted_length:
        return False
    is_equal = True
    for index in range(first.inserted_length):
        is_equal &= allele_bases[first.bases_offset + index] == allele_bases[second.bases_offset + index]
    return is_equal


@kernel
def list_events(
    haplotypes: Haplotypes,
    haplotype_count: int,
    reference: NDArray[np.uint8],
    events: RegionEvents,
    allele_bases: NDArray[np.uint8],
    sizes: BatchSizes,
) -> int:
    """Fill `events` from the edits of `reference` in the first `haplotype_count` `haplotypes`, and return their number.

    Their bases are appended to the batch's `allele_bases`, and counted in `sizes`.
    """
    event_count = 0
    for haplotype_index in range(haplotype_count):
        haplotype_bases = get_pointer(haplotypes.bases[haplotype_index], 0)
        for edit in haplotypes.edits[haplotype_index, : haplotypes.edit_counts[haplotype_index]]:
            candidate = events.table[event_count]
            candidate.bases_offset = sizes.allele_base_count
            candidate_bases = get_pointer(allele_bases, candidate.bases_offset)
            if not _left_align_edit(edit, haplotype_bases, reference, candidate, candidate_bases):
                continue
            events.is_carried[event_count] = False
            # The candidate equals itself, which ends the search.
            event_index = 0
            while not _are_equal_events(events.table[event_index], candidate, allele_bases):
                event_index += 1
            events.is_carried[event_index, haplotype_index] = True
            if event_index == event_count and event_count < MAX_EVENT_COUNT:
                event_count += 1
                sizes.allele_base_count += candidate.inserted_length
    return event_count


@inline
def _append_allele(
    alleles: NDArray[np.void], sizes: BatchSizes, site: Site, deleted_length: int, inserted_length: int, offset: int
) -> None:
    """Append an allele of `site` to `alleles`, and count it in `sizes`. Its inserted bases start at `offset`."""
    allele = alleles[sizes.allele_count]
    allele.deleted_length = deleted_length
    allele.inserted_length = inserted_length
    allele.bases_offset = offset
    sizes.allele_count += 1
    site.allele_count += 1


@inline
def _assign_allele(
    is_carried: NDArray[np.bool_], haplotype_indices: NDArray[np.int64], allele_index: int, haplotype_alleles: Pointer
) -> bool:
    """Give `allele_index` to each haplotype that carries an event and still has the reference in `haplotype_alleles`.

    `haplotype_indices` has the index in `is_carried` of each haplotype. Return whether any haplotype got the allele.
    """
    is_assigned = False
    for index in range(len(haplotype_indices)):
        if is_carried[haplotype_indices[index]] and not haplotype_alleles[index]:
            haplotype_alleles[index] = allele_index
            is_assigned = True
    return is_assigned


@inline
def _append_site(
    events: RegionEvents,
    event_count: int,
    haplotype_indices: NDArray[np.int64],
    site_key: int,
    batch: RegionBatch,
    sizes: BatchSizes,
) -> None:
    """Append the site with `site_key` and its alleles to `batch`. `append_sites` explains the other parameters."""
    site = batch.sites[sizes.site_count]
    site.region_index = sizes.region_count
    site.position = site_key >> 1
    site.is_indel = site_key & 1
    site.allele_count = 0
    site.alleles_offset = sizes.allele_count
    site.haplotype_alleles_offset = sizes.haplotype_allele_count
    sizes.site_count += 1
    sizes.haplotype_allele_count += len(haplotype_indices)
    haplotype_alleles = get_pointer(batch.haplotype_alleles, site.haplotype_alleles_offset)
    for index in range(len(haplotype_indices)):
        haplotype_alleles[index] = 0
    _append_allele(batch.alleles, sizes, site, 0, 0, 0)

    for event_index in range(event_count):
        event = events.table[event_index]
        # The last allele is reserved for a spanning deletion.
        if _get_site_key(event) != site_key or site.allele_count >= MAX_ALLELE_COUNT - 1:
            continue
        if _assign_allele(events.is_carried[event_index], haplotype_indices, site.allele_count, haplotype_alleles):
            _append_allele(batch.alleles, sizes, site, event.deleted_length, event.inserted_length, event.bases_offset)

    has_spanning_deletion = False
    for event_index in range(event_count):
        event = events.table[event_index]
        if event.position < site.position <= event.position + event.deleted_length:
            has_spanning_deletion |= _assign_allele(
                events.is_carried[event_index], haplotype_indices, site.allele_count, haplotype_alleles
            )
    if has_spanning_deletion:
        _append_allele(batch.alleles, sizes, site, SPANNING_DELETION, 0, 0)


@kernel
def append_sites(
    events: RegionEvents,
    event_count: int,
    haplotype_indices: NDArray[np.int64],
    start: int,
    stop: int,
    batch: RegionBatch,
    sizes: BatchSizes,
) -> None:
    """Append the sites of the first `event_count` `events` from `start` to `stop` to `batch` in order; update `sizes`.

    The SNPs and the indels at one position are two sites. `haplotype_indices` has the index in `events.is_carried` of
    each haplotype that `batch` has for the region.
    """
    previous_key = 2 * start - 1
    stop_key = 2 * stop
    while True:
        site_key = stop_key
        for event in events.table[:event_count]:
            event_key = _get_site_key(event)
            if previous_key < event_key < site_key:
                site_key = event_key
        if site_key == stop_key:
            return
        _append_site(events, event_count, haplotype_indices, site_key, batch, sizes)
        previous_key = site_key
