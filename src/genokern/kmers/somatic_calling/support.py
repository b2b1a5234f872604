"""The read counts of each allele of an event."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from genokern.kmers.somatic_calling.events import Change, Event
from genokern.kmers.somatic_calling.probes import build_probes, count_crossed_borders, find_probe, is_low_quality
from genokern.kmers.somatic_calling.realignment import Realigner, Substitution
from genokern.kmers.somatic_calling.segments import ContigRead

_MIN_OTHER_ALLELE_READS = 2
_MIN_OTHER_ALLELE_FRACTION = 0.2


class SampleDepths(NamedTuple):
    """One sample's read counts at an event. The variant allele is the tumour's."""

    normal_count: int
    forward_count: int
    """The reads with the variant allele on the contig's strand."""
    reverse_count: int
    low_quality_count: int
    """The reads whose variant allele depends on low-quality bases."""
    other_count: int = 0
    """The reads with one of `Support.other_alleles`."""

    @property
    def variant_count(self) -> int:
        """The reads with the variant allele."""
        return self.forward_count + self.reverse_count

    @property
    def total_count(self) -> int:
        """The reads with any allele."""
        return self.normal_count + self.variant_count + self.other_count


class OtherAllele(NamedTuple):
    """A third allele at an event, in which `bases` replace the event's normal sequence from `start` to `stop`."""

    start: int
    stop: int
    bases: str
    normal_count: int
    tumor_count: int


class Support(NamedTuple):
    """The evidence for an event in both samples."""

    normal: SampleDepths
    tumor: SampleDepths
    fragment_count: int
    """The number of distinct sequences among the tumour's reads with the variant allele."""
    forward_fraction: float
    """The fraction of the reads with the normal allele that are on the contig's strand."""
    low_quality_fraction: float = 0
    """The fraction of low-quality bases in the tumour's reads around the event."""
    other_alleles: tuple[OtherAllele, ...] = ()


class SupportedEvent(NamedTuple):
    """An event with its evidence."""

    event: Event
    support: Support


class _VariantRead(NamedTuple):
    """A read with the variant allele, and whether that allele depends on low-quality bases."""

    read: ContigRead
    is_low_quality: bool


def count_support(event: Event, reads: list[ContigRead]) -> Support:
    """Return the counts of the `reads` with each allele of `event`. They must be on the strand of its sequences.

    A read has an allele if it contains one of that allele's probes. One that contains none, because of an error or a
    neighbouring variant or because it has a third allele, is aligned to the normal sequence.
    """
    max_span = max((len(read.bases) for read in reads), default=0) // 2
    variant_probes, normal_probes = build_probes(event, max_span)
    realigner = Realigner(event, max_span) if isinstance(event, Change) else None
    border_count = len(normal_probes)
    probed_reads: list[_VariantRead] = []
    realigned_reads: list[_VariantRead] = []
    # These two are indexed by `is_tumor`.
    crossing_counts = [0, 0]
    substitution_counts: tuple[Counter[Substitution], ...] = (Counter(), Counter())
    # This is indexed by `is_reversed`, and starts with a pseudocount.
    strand_counts = [1, 1]
    for read in reads:
        bases = read.bases.upper()
        if probe := find_probe(bases, variant_probes):
            origin = bases.find(probe.bases) + probe.origin
            probed_reads.append(_VariantRead(read, is_low_quality(read.bases, probe, origin)))
            continue
        crossing_count = count_crossed_borders(bases, normal_probes)
        is_assigned = crossing_count == border_count and realigner and realigner.contains_normal_allele(bases)
        if realigner and not is_assigned and (alignment := realigner.find_allele(bases)):
            substitution, origin = alignment
            crossing_count = border_count if substitution is None else 0
            if substitution is not None and not realigner.is_variant(substitution):
                substitution_counts[read.is_tumor][substitution] += 1
            elif substitution is not None and variant_probes:
                realigned_reads.append(_VariantRead(read, is_low_quality(read.bases, variant_probes[0], origin)))
        crossing_counts[read.is_tumor] += crossing_count
        strand_counts[read.is_reversed] += crossing_count

    # If most reads with the allele differ from the contig beside it, the contig has errors there. The event then has
    # a better contig, and this one must not repeat it at a shifted position.
    if sum(read.is_tumor for read, _ in realigned_reads) > len(probed_reads):
        realigned_reads = [variant_read for variant_read in realigned_reads if not variant_read.read.is_tumor]
    variant_reads = probed_reads + realigned_reads
    # Distant borders are crossed by different reads, so the normal allele's depth is their mean.
    normal, tumor = (
        _count_depths(math.ceil(crossing_counts[is_tumor] / border_count), variant_reads, is_tumor)
        for is_tumor in (False, True)
    )
    other_alleles = _select_other_alleles(substitution_counts, (normal, tumor))
    return Support(
        normal=normal._replace(other_count=sum(allele.normal_count for allele in other_alleles)),
        tumor=tumor._replace(other_count=sum(allele.tumor_count for allele in other_alleles)),
        fragment_count=len({read.bases.upper() for read, _ in variant_reads if read.is_tumor}),
        forward_fraction=strand_counts[0] / sum(strand_counts),
        low_quality_fraction=_compute_low_quality_fraction("".join([read.bases for read in reads if read.is_tumor])),
        other_alleles=other_alleles,
    )


def _count_depths(normal_count: int, variant_reads: list[_VariantRead], is_tumor: bool) -> SampleDepths:
    """Return the depths of the sample `is_tumor` from its `normal_count`, and the `variant_reads` of both samples."""
    sample_reads = [variant_read for variant_read in variant_reads if variant_read.read.is_tumor == is_tumor]
    reverse_count = sum(read.is_reversed for read, _ in sample_reads)
    low_quality_count = sum(variant_read.is_low_quality for variant_read in sample_reads)
    return SampleDepths(normal_count, len(sample_reads) - reverse_count, reverse_count, low_quality_count)


def _select_other_alleles(
    substitution_counts: tuple[Counter[Substitution], ...], depths: tuple[SampleDepths, SampleDepths]
) -> tuple[OtherAllele, ...]:
    """Return the substitutions that are too frequent for errors in either sample. Both arguments are by sample."""
    frequent_substitutions = {
        substitution
        for counts, sample_depths in zip(substitution_counts, depths, strict=True)
        for substitution, count in counts.items()
        if count >= max(_MIN_OTHER_ALLELE_READS, _MIN_OTHER_ALLELE_FRACTION * (sample_depths.total_count + count))
    }
    normal_counts, tumor_counts = substitution_counts
    return tuple(
        OtherAllele(*substitution, normal_counts[substitution], tumor_counts[substitution])
        for substitution in sorted(frequent_substitutions)
    )


def _compute_low_quality_fraction(bases: str) -> float:
    """Return the fraction of `bases` that are in lower case."""
    return int(np.count_nonzero(np.frombuffer(bases.encode(), np.uint8) >= ord("a"))) / max(len(bases), 1)
