"""The VCF sites of events, on their normal contigs or on a reference genome."""

from typing import NamedTuple, Protocol

from genokern.dna.kmer_text import reverse_complement
from genokern.kmers.somatic_calling.events import Change, Junction, Locus
from genokern.kmers.somatic_calling.repeats import count_tandem_copies
from genokern.kmers.somatic_calling.support import OtherAllele, Support

_VERIFIED_FLANK_LENGTH = 6
# It exceeds a typical microhomology, across which either side of a true junction aligns.
_JUNCTION_FLANK_LENGTH = 30


class BasePosition(NamedTuple):
    """The 0-based position and the strand to which one base of a sequence maps."""

    chromosome: str
    position: int
    is_reversed: bool
    mapping_quality: int | None = None
    """It is None on an event's normal contig."""

    def flip_strand(self) -> "BasePosition":
        """Return the same position on the other strand."""
        return self._replace(is_reversed=not self.is_reversed)


class Site(NamedTuple):
    """The 1-based position and the alleles of a VCF record."""

    chromosome: str
    position: int
    alleles: tuple[str, ...]
    """The reference's allele is the first."""
    normal_allele: int
    """The index of the normal's allele in `alleles`."""
    tumor_allele: int
    mapping_quality: int | None
    mate: BasePosition | None = None
    shape: str | None = None
    """For a breakpoint on a genome, the rearrangement that its two positions and strands indicate."""
    other_alleles: tuple[int | None, ...] = ()
    """For each of `Support.other_alleles`, its index in `alleles`, or None if it has no position on the reference."""


class Coordinates(Protocol):
    """The named sequences to which VCF records refer."""

    def map_base(self, sequence: str, index: int) -> BasePosition | None:
        """Return the position of base `index` of `sequence`, or None if it is not aligned."""

    def fetch_bases(self, chromosome: str, start: int, stop: int) -> str:
        """Return the upper-case bases of `chromosome` from the 0-based `start` to `stop`."""


class ContigCoordinates:
    """The `Coordinates` of one event's normal sequences, which `contigs` has by name."""

    def __init__(self, contigs: dict[str, str]) -> None:
        self._contigs = contigs

    def map_base(self, sequence: str, index: int) -> BasePosition | None:
        name = next(name for name, bases in self._contigs.items() if bases == sequence)
        return BasePosition(name, index, False) if 0 <= index < len(sequence) else None

    def fetch_bases(self, chromosome: str, start: int, stop: int) -> str:
        return self._contigs[chromosome][start:stop]


def build_change_site(change: Change, locus: Locus, support: Support, coordinates: Coordinates) -> Site:
    """Return the left-aligned record of `change` at `locus`, with every allele that `support` has reads for."""
    normal = change.normal
    mapped_alleles = [allele for allele in support.other_alleles if _is_colinear(allele, normal, locus, coordinates)]
    normal_start = min([locus.normal_start, *(allele.start for allele in mapped_alleles)])
    normal_stop = max([locus.normal_stop, *(allele.stop for allele in mapped_alleles)])
    start = locus.start - (locus.normal_start - normal_start)
    stop = locus.stop + (normal_stop - locus.normal_stop)

    def substitute_bases(allele_start: int, allele_stop: int, bases: str) -> str:
        return normal[normal_start:allele_start] + bases + normal[allele_stop:normal_stop]

    reference_allele = coordinates.fetch_bases(locus.chromosome, start, stop)
    has_normal_reads = support.normal.normal_count or support.tumor.normal_count
    alleles = [
        reference_allele,
        substitute_bases(change.edit.start, change.edit.stop, change.alleles[1]),
        normal[normal_start:normal_stop],
        *(substitute_bases(allele.start, allele.stop, allele.bases) for allele in mapped_alleles),
    ]
    # An allele of the normal's consensus that no read has is not listed.
    if not has_normal_reads and len({*alleles[:2], *alleles[3:]}) > 1:
        alleles[2] = reference_allele
    start, alleles = _normalize_alleles(locus.chromosome, start, alleles, coordinates)
    distinct_alleles = tuple(dict.fromkeys(alleles))
    _, tumor_index, normal_index, *other_indices = map(distinct_alleles.index, alleles)
    indices_by_allele = dict(zip(mapped_alleles, other_indices, strict=True))
    return Site(
        locus.chromosome,
        start + 1,
        distinct_alleles,
        normal_index,
        tumor_index,
        locus.mapping_quality,
        other_alleles=tuple(map(indices_by_allele.get, support.other_alleles)),
    )


def _is_colinear(allele: OtherAllele, normal: str, locus: Locus, coordinates: Coordinates) -> bool:
    """Return whether `normal` aligns to the reference without a gap where `allele` extends beyond `locus`."""
    flanks = []
    if allele.start < locus.normal_start:
        flanks.append((allele.start - _VERIFIED_FLANK_LENGTH, locus.start - locus.normal_start))
    if allele.stop > locus.normal_stop:
        flanks.append((allele.stop, locus.stop - locus.normal_stop))
    return all(
        min(start, start + offset) >= 0
        and coordinates.fetch_bases(locus.chromosome, start + offset, start + offset + _VERIFIED_FLANK_LENGTH)
        == normal[start : start + _VERIFIED_FLANK_LENGTH]
        for start, offset in flanks
    )


def _normalize_alleles(
    chromosome: str, start: int, alleles: list[str], coordinates: Coordinates
) -> tuple[int, list[str]]:
    """Return the 0-based start and the shortest left-aligned form of `alleles`. The first is the reference's."""
    # Trim the last base while all alleles have it, and prepend a reference base whenever an allele is empty.
    while not all(alleles) or len({allele[-1] for allele in alleles}) == 1:
        if all(alleles):
            alleles = [allele[:-1] for allele in alleles]
        elif start:
            start -= 1
            preceding_base = coordinates.fetch_bases(chromosome, start, start + 1)
            alleles = [preceding_base + allele for allele in alleles]
        else:
            following_base = coordinates.fetch_bases(chromosome, len(alleles[0]), len(alleles[0]) + 1)
            alleles = [allele + following_base for allele in alleles]
            break
    while min(map(len, alleles)) > 1 and len({allele[0] for allele in alleles}) == 1:
        start += 1
        alleles = [allele[1:] for allele in alleles]
    return start, alleles


def build_junction_site(junction: Junction, coordinates: Coordinates) -> Site | None:
    """Return the breakend record of `junction`, or None if one of its sides does not map to `coordinates`."""
    breakend = coordinates.map_base(junction.left, junction.left_stop - 1)
    mate = coordinates.map_base(junction.right, junction.right_start) if junction.right else None
    if breakend is None or (junction.right and mate is None):
        return None
    inserted = junction.inserted
    # On a genome, the record is at the lower of the two positions.
    if mate and breakend.mapping_quality is not None and mate < breakend:
        breakend, mate = mate.flip_strand(), breakend.flip_strand()
        inserted = reverse_complement(inserted)
    mate_text = "."
    mapping_quality = breakend.mapping_quality
    shape = None
    if mate:
        bracket = "]" if mate.is_reversed else "["
        mate_text = f"{bracket}{mate.chromosome}:{mate.position + 1}{bracket}"
        if mapping_quality is not None:
            mapping_quality = min(mapping_quality, mate.mapping_quality or 0)
            shape = _classify_rearrangement(breakend, mate)
    base = coordinates.fetch_bases(breakend.chromosome, breakend.position, breakend.position + 1)
    allele = mate_text + reverse_complement(inserted) + base if breakend.is_reversed else base + inserted + mate_text
    return Site(breakend.chromosome, breakend.position + 1, (base, allele), 0, 1, mapping_quality, mate, shape)


def is_junction_unresolved(junction: Junction, genome: Coordinates | None) -> bool:
    """Return whether `junction` is explained without a rearrangement.

    Reads lose their register in a tandem repeat that they do not span. A contig that continues along `genome` has a
    small change, or comes from a copy of a repeat that the normal's reads do not cover.
    """
    if all(count_tandem_copies(normal, position) for _, normal, position in junction.borders):
        return True
    if genome is None:
        return False
    start = max(junction.tumor_stop - _JUNCTION_FLANK_LENGTH, 0)
    stop = min(junction.tumor_stop + len(junction.inserted) + _JUNCTION_FLANK_LENGTH, len(junction.tumor) - 1)
    first = genome.map_base(junction.tumor, start)
    last = genome.map_base(junction.tumor, stop)
    if first is None or last is None or (first.chromosome, first.is_reversed) != (last.chromosome, last.is_reversed):
        return False
    distance = first.position - last.position if first.is_reversed else last.position - first.position
    return abs(distance - (stop - start)) <= _JUNCTION_FLANK_LENGTH


def _classify_rearrangement(breakend: BasePosition, mate: BasePosition) -> str:
    """Return the `Site.shape` of a junction from `breakend` to `mate`, which is at the higher position."""
    if breakend.chromosome != mate.chromosome:
        return "translocation"
    if breakend.is_reversed != mate.is_reversed:
        return "inversion"
    return "duplication" if breakend.is_reversed else "deletion"
