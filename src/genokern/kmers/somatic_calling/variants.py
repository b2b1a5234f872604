"""Somatic variants, which are scored events with their VCF sites."""

from typing import NamedTuple

from genokern.input_summary import InputSummary
from genokern.kmers.somatic_calling import mapping
from genokern.kmers.somatic_calling.candidates import MIN_TUMOR_COUNT
from genokern.kmers.somatic_calling.events import Event, Junction, Locus
from genokern.kmers.somatic_calling.filters import AMBIGUOUS_MAPPING, NORMAL_UNCOVERED, UNRESOLVED_JUNCTION
from genokern.kmers.somatic_calling.genome import Genome
from genokern.kmers.somatic_calling.mapping import Site
from genokern.kmers.somatic_calling.scoring import EventScore
from genokern.kmers.somatic_calling.support import Support, SupportedEvent

_MIN_QUALITY = 0.5


class SomaticVariant(NamedTuple):
    """The content of one VCF record."""

    name: str
    kind: str
    site: Site
    quality: float
    filters: tuple[str, ...]
    support: Support
    contig: str
    """The bases of the tumour's contig."""

    @property
    def fraction(self) -> float:
        """The fraction of the tumour's reads that have the variant allele."""
        return self.support.tumor.variant_count / max(self.support.tumor.total_count, 1)


def build_variants(
    events: list[SupportedEvent], scores: list[EventScore], genome: Genome | None, input_summary: InputSummary
) -> tuple[list[SomaticVariant], dict[str, str], dict[str, int]]:
    """Return the sorted variants of `events`, their contigs by name, and the lengths of the VCF's sequences.

    A variant is on `genome` if it maps, and otherwise on its normal contig. `input_summary` counts the omitted events.
    """
    variants_by_site: dict[tuple[str, int, frozenset[str]], SomaticVariant] = {}
    contigs: dict[str, str] = {}
    lengths = dict(genome.lengths) if genome else {}
    for (event, support), (quality, filters) in sorted(
        zip(events, scores, strict=True), key=lambda pair: -pair[1].quality
    ):
        lacks_only_normal_depth = NORMAL_UNCOVERED in filters and support.tumor.variant_count >= MIN_TUMOR_COUNT
        if quality < _MIN_QUALITY and not lacks_only_normal_depth:
            input_summary.add_filtered("events", f"QUAL below {_MIN_QUALITY}", 1)
            continue
        name = f"event{len(variants_by_site) + 1}"
        distinct_normals = dict.fromkeys(border.normal for border in event.borders)
        normal_contigs = dict(zip((name, f"{name}_mate"), distinct_normals, strict=False))
        site = _build_genome_site(event, support, genome) if genome else None
        if site is None:
            site = _build_contig_site(event, support, name, normal_contigs)
            if site is None:
                input_summary.add_filtered("events", "no flanking base", 1)
                continue
            lengths |= {contig_name: len(bases) for contig_name, bases in normal_contigs.items()}
        site_key = (site.chromosome, site.position, frozenset(site.alleles))
        if site_key in variants_by_site:
            continue
        if site.mapping_quality == 0:
            filters += (AMBIGUOUS_MAPPING,)
        if isinstance(event, Junction) and mapping.is_junction_unresolved(event, genome):
            filters += (UNRESOLVED_JUNCTION,)
        variants_by_site[site_key] = SomaticVariant(name, event.kind, site, quality, filters, support, event.tumor)
        contigs |= normal_contigs | {f"{name}_tumor": event.tumor}
    ranks = {name: rank for rank, name in enumerate(lengths)}
    variants = list(variants_by_site.values())
    variants.sort(key=lambda variant: (ranks[variant.site.chromosome], variant.site.position))
    return variants, contigs, lengths


def _build_genome_site(event: Event, support: Support, genome: Genome) -> Site | None:
    """Return the site of `event` on `genome`, with the alleles of `support`, or None if it does not map."""
    if isinstance(event, Junction):
        return mapping.build_junction_site(event, genome)
    return mapping.build_change_site(event, event.locus, support, genome) if event.locus else None


def _build_contig_site(event: Event, support: Support, name: str, normal_contigs: dict[str, str]) -> Site | None:
    """Return the site of `event` on its `normal_contigs`, of which the first is called `name`."""
    coordinates = mapping.ContigCoordinates(normal_contigs)
    if isinstance(event, Junction):
        return mapping.build_junction_site(event, coordinates)
    start, stop = event.edit.start, event.edit.stop
    return mapping.build_change_site(event, Locus(name, start, stop, start, stop, None), support, coordinates)
