"""Short sequences by which a read is assigned to one allele of an event."""

from collections.abc import Sequence
from typing import NamedTuple

from genokern.dna.alignment import list_differences
from genokern.kmers.somatic_calling.events import Event, Junction
from genokern.kmers.somatic_calling.repeats import measure_shift_range

_FLANK_LENGTHS = range(5, 41)
_INDEL_FLANK_LENGTH = 5
_JUNCTION_FLANK_LENGTH = 16
_MAX_INSERTION_SHIFT = 3
_MAX_SPANNED_LENGTH = 32


class Probe(NamedTuple):
    """A sequence that only reads with the tumour's allele contain."""

    bases: str
    origin: int
    """The index in `bases` of the first base of the allele. It is negative if the allele starts before `bases`."""
    informative_offsets: Sequence[Sequence[int]]
    """Groups of ascending offsets from `origin`. Sequencing errors in one group could produce the allele."""


class _Interval(NamedTuple):
    """The part of a haplotype that a probe must span. `origin` is where the allele starts."""

    haplotype: str
    start: int
    stop: int
    origin: int


def build_probes(event: Event, max_span: int) -> tuple[list[Probe], list[list[str]]]:
    """Return the probes of the tumour's allele of `event`, and for each border those of the normal allele.

    An indel in a tandem repeat of up to `max_span` bases has one border, the whole repeat. A read that ends inside the
    repeat could have an allele of any greater length.
    """
    normals = [border.normal for border in event.borders]
    informative_offsets = _list_informative_offsets(event)
    variant_probes: list[Probe] = []
    normal_probes = []
    for variant_intervals, normal_intervals in _list_borders(event, max_span):
        origins = _find_unique_sequences(variant_intervals, normals)
        variant_probes += [Probe(bases, origin, informative_offsets) for bases, origin in origins.items()]
        # A duplication keeps the normal's borders as well, so any read across one counts if it lacks the new one.
        origins = _find_unique_sequences(normal_intervals, [event.tumor])
        normal_probes.append(list(origins or _find_unique_sequences(normal_intervals, [])))
    return variant_probes, normal_probes


def find_probe(read: str, probes: list[Probe]) -> Probe | None:
    """Return the first of `probes` that the upper-case `read` contains, or None."""
    for probe in probes:
        if probe.bases in read:
            return probe
    return None


def count_crossed_borders(read: str, probes_by_border: list[list[str]]) -> int:
    """Return the number of lists in `probes_by_border` of which the upper-case `read` contains a probe."""
    # This runs for every read of every event, where generator expressions take several times as long.
    border_count = 0
    for probes in probes_by_border:
        for bases in probes:
            if bases in read:
                border_count += 1
                break
    return border_count


def is_low_quality(bases: str, probe: Probe, origin: int) -> bool:
    """Return whether the allele of `probe`, at index `origin` of a read's `bases`, depends on low-quality bases."""
    for offsets in probe.informative_offsets:
        if not offsets or bases[max(origin + offsets[0], 0) : origin + offsets[-1] + 1].isupper():
            continue
        low_quality_flags = [
            bases[origin + offset].islower() for offset in offsets if 0 <= origin + offset < len(bases)
        ]
        if low_quality_flags and 2 * sum(low_quality_flags) >= len(low_quality_flags):
            return True
    return False


def _list_informative_offsets(event: Event) -> list[Sequence[int]]:
    """Return `Probe.informative_offsets` for `event`."""
    if isinstance(event, Junction):
        stop = len(event.inserted)
        return [range(-_JUNCTION_FLANK_LENGTH, 0), range(stop), range(stop, stop + _JUNCTION_FLANK_LENGTH)]
    normal_allele, tumor_allele = event.alleles
    if event.kind == "snv":
        return [[0]]
    if event.kind == "complex":
        differences = list_differences(normal_allele, tumor_allele)
        offsets = [offset for edit in differences for offset in range(edit.target_start, edit.target_stop)]
        # Errors can align by chance with gaps, which hides some of them among the matches.
        base_pairs = enumerate(zip(normal_allele, tumor_allele, strict=False))
        mismatches = [offset for offset, (normal_base, tumor_base) in base_pairs if normal_base != tumor_base]
        return [offsets, mismatches, range(len(tumor_allele))]
    left_shift, right_shift = measure_shift_range(event.normal, event.edit.start, event.edit.stop, tumor_allele)
    stop = len(tumor_allele) + right_shift
    groups: list[Sequence[int]] = [
        range(-left_shift - _INDEL_FLANK_LENGTH, -left_shift),
        range(stop, stop + _INDEL_FLANK_LENGTH),
    ]
    shifts = range(-left_shift, right_shift + 1) if left_shift + right_shift <= _MAX_INSERTION_SHIFT else [0]
    return groups + [
        range(shift, shift + len(tumor_allele)) if tumor_allele else [shift - 1, shift] for shift in shifts
    ]


def _list_borders(event: Event, max_span: int) -> list[tuple[list[_Interval], list[_Interval]]]:
    """Return, for each border of `event`, its intervals in haplotypes with the tumour's and the normal's allele."""
    if isinstance(event, Junction):
        return [
            (
                [_Interval(event.tumor, tumor_position, tumor_position, event.tumor_stop)],
                [_Interval(normal, normal_position, normal_position, normal_position)],
            )
            for tumor_position, normal, normal_position in event.borders
        ]
    start, stop, tumor_start, tumor_stop = event.edit
    normal_allele, tumor_allele = event.alleles
    # Each allele is also tried in the other's context, since a neighbouring change need not be in phase with this one.
    variant_haplotypes = [
        (event.tumor, tumor_start),
        (event.normal[:start] + tumor_allele + event.normal[stop:], start),
    ]
    normal_haplotypes = [
        (event.normal, start),
        (event.tumor[:tumor_start] + normal_allele + event.tumor[tumor_stop:], tumor_start),
    ]

    def list_intervals(haplotypes: list[tuple[str, int]], start_offset: int, stop_offset: int) -> list[_Interval]:
        return [_Interval(bases, origin + start_offset, origin + stop_offset, origin) for bases, origin in haplotypes]

    left_shift, right_shift = measure_shift_range(event.normal, start, stop, tumor_allele)
    allele_length = max(len(normal_allele), len(tumor_allele))
    is_tandem_repeat = left_shift + right_shift >= min(allele_length, _FLANK_LENGTHS[0])
    if event.kind == "snv" or (is_tandem_repeat and left_shift + allele_length + right_shift <= max_span):
        variant_intervals = list_intervals(variant_haplotypes, -left_shift, len(tumor_allele) + right_shift)
        return [(variant_intervals, list_intervals(normal_haplotypes, -left_shift, len(normal_allele) + right_shift))]
    # The other inherited haplotype may share one border of a short allele, so a read must have all of it. A complex
    # allele may be a true change merged with a low-quality tail, so one border is not enough there either.
    is_spanned = event.kind == "complex" or len(tumor_allele) <= _MAX_SPANNED_LENGTH
    spanned_length = min(len(tumor_allele), _MAX_SPANNED_LENGTH) if is_spanned else 0
    variant_spans = [(0, spanned_length), (len(tumor_allele) - spanned_length, len(tumor_allele))]
    return [
        (list_intervals(variant_haplotypes, *variant_span), list_intervals(normal_haplotypes, offset, offset))
        for variant_span, offset in zip(variant_spans, (0, len(normal_allele)), strict=True)
    ]


def _find_unique_sequences(intervals: list[_Interval], competitors: list[str]) -> dict[str, int]:
    """Return the shortest sequence around each of `intervals` that no competitor contains, with its `Probe.origin`."""
    origins = {}
    for haplotype, start, stop, origin in intervals:
        for flank_length in _FLANK_LENGTHS:
            probe_start = max(start - flank_length, 0)
            bases = haplotype[probe_start : stop + flank_length]
            if not any(bases in competitor for competitor in competitors):
                origins[bases] = origin - probe_start
                break
    return origins
