"""Simulated reads of a normal sample, and of a tumour with planted variants."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from genokern.dna.encoding import BASE_CHARACTERS, mix_hash, scale_hash
from genokern.dna.kmer_text import CODE_TO_CHARACTER, reverse_complement
from genokern.errors import InputError, format_option
from genokern.formats.likelihoods.packed_regions import PHRED_OFFSET
from genokern.formats.reads.fasta import read_sequences, write_fasta
from genokern.formats.reads.fastx_parser import FASTQ_MARKER, LINE_FEED, PLUS
from genokern.formats.tables.text_output import write_digits
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_ordered
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import get_pointer
from genokern.runtime.limits import get_cpu_limit

_CHROMOSOME = "chr1"
_TUMOR_HAPLOTYPE_COUNT = 20
# Successive variants cycle through these kinds.
_KINDS = ("snv", "insertion", "snv", "deletion", "snv", "large deletion", "snv", "duplication", "snv", "inversion")
_MAX_INDEL_LENGTH = 20
_MIN_REARRANGEMENT_LENGTH = 100
_MAX_REARRANGEMENT_LENGTH = 1000
_VARIANT_MARGIN = 400
_MIN_BASES_PER_VARIANT = _MAX_REARRANGEMENT_LENGTH + 2 * _VARIANT_MARGIN
_NAME_DIGIT_COUNT = 10
# A FASTQ record has its name, a marker, a plus sign and four line feeds beside its bases and qualities.
_RECORD_OVERHEAD_BYTES = _NAME_DIGIT_COUNT + 6
_BASES_PER_BATCH = 2**21
_QUALITIES = (11, 25, 37)


class PlantedSomaticVariant(NamedTuple):
    """A variant in which `allele` replaces the bases from the 0-based `start` to `stop`, at allele `fraction`."""

    kind: str
    start: int
    stop: int
    allele: str
    fraction: float


def simulate(
    prefix: PathLike,
    *,
    genome: int | PathLike = 1_000_000,
    depth: float = 30,
    read_length: int = 150,
    error_rate: float = 0.005,
    variants: int = 0,
    fractions: tuple[float, float] = (0.25, 0.5),
    heterozygosity: float = 0.0,
    seed: int = 1,
) -> list[PlantedSomaticVariant]:
    """Write the reads of a normal sample and, if there are variants, of a tumour.

    Args:
        prefix: Write PREFIX.genome.fa and PREFIX.normal.fq, and with variants PREFIX.tumor.fq and PREFIX.truth.tsv.
        genome: The length of a random genome, or a FASTA file whose longest record is used.
        depth: The mean read depth of each sample.
        read_length: The length of each read in bases.
        error_rate: The fraction of bases that are wrong. Half of them have a low quality.
        variants: The number of somatic variants: SNVs, indels of up to 20 bases, and deletions, duplications and
            inversions of 100 to 1,000 bases.
        fractions: The minimum and maximum allele fraction of the variants, which is rounded to a multiple of 0.05.
        heterozygosity: The fraction of bases at which the two inherited haplotypes of both samples differ.
        seed: The random seed. The same seed gives the same files.

    Returns:
        The tumour's variants.
    """
    random = np.random.default_rng(abs(seed))
    prefix = os.fspath(prefix)
    if isinstance(genome, int):
        bases = CODE_TO_CHARACTER[random.integers(4, size=max(genome, 0), dtype=np.uint8)].tobytes().decode()
    else:
        bases = max(read_sequences(genome), key=len, default="").upper()
    _validate_read_options(len(bases), depth, read_length, error_rate)
    _validate_variant_options(len(bases), variants, fractions, heterozygosity)
    with open_atomic_output(f"{prefix}.genome.fa", [] if isinstance(genome, int) else [genome]) as stream:
        write_fasta(stream, {_CHROMOSOME: bases})

    normal_haplotypes = [bases, _add_snps(random, bases, heterozygosity)] if heterozygosity else [bases]
    haplotypes_by_sample = {"normal": normal_haplotypes}
    planted_variants = list(_generate_variants(random, bases, variants, fractions))
    if planted_variants:
        haplotypes_by_sample["tumor"] = _generate_tumor_haplotypes(random, normal_haplotypes, planted_variants)
        rows = [PlantedSomaticVariant._fields, *planted_variants]
        with open_atomic_output(f"{prefix}.truth.tsv") as stream:
            stream.writelines(("\t".join(map(str, row)) + "\n").encode() for row in rows)
    read_count = round(depth * len(bases) / read_length)
    for sample_name, haplotypes in haplotypes_by_sample.items():
        _write_reads(random, f"{prefix}.{sample_name}.fq", haplotypes, read_count, read_length, error_rate)
    return planted_variants


def _validate_read_options(genome_length: int, depth: float, read_length: int, error_rate: float) -> None:
    """Raise an `InputError` if `depth`, `read_length` or `error_rate` is invalid for `genome_length` bases."""
    if not 1 <= read_length <= genome_length:
        raise InputError(
            f"{format_option('read_length')} must be from 1 to the genome's length of {genome_length:,}, "
            f"got {read_length}"
        )
    if not depth >= 0:
        raise InputError(f"{format_option('depth')} must be at least 0, got {depth}")
    if not 0 <= error_rate <= 1:
        raise InputError(f"{format_option('error_rate')} must be from 0 to 1, got {error_rate}")


def _validate_variant_options(
    genome_length: int, variant_count: int, fractions: tuple[float, float], heterozygosity: float
) -> None:
    """Raise an `InputError` if `variant_count`, `fractions` or `heterozygosity` is invalid for `genome_length`."""
    max_variant_count = genome_length // _MIN_BASES_PER_VARIANT
    if not 0 <= variant_count <= max_variant_count:
        raise InputError(
            f"{format_option('variants')} must be from 0 to {max_variant_count:,}, since each variant needs "
            f"{_MIN_BASES_PER_VARIANT:,} bases of the genome, got {variant_count}"
        )
    if not 0 < fractions[0] <= fractions[1] <= 1:
        raise InputError(f"{format_option('fractions')} must be ascending, above 0 and at most 1, got {fractions}")
    if not 0 <= heterozygosity <= 1:
        raise InputError(f"{format_option('heterozygosity')} must be from 0 to 1, got {heterozygosity}")


def _select_other_base(random: Generator, base: str) -> str:
    """Return a random base other than `base`."""
    return str(random.choice([other_base for other_base in "ACGT" if other_base != base]))


def _add_snps(random: Generator, bases: str, snp_rate: float) -> str:
    """Return `bases` with a substitution at about the fraction `snp_rate` of their positions."""
    positions = np.unique(random.integers(len(bases), size=random.binomial(len(bases), snp_rate))).tolist()
    snps = [
        PlantedSomaticVariant("snv", position, position + 1, _select_other_base(random, bases[position]), 0.5)
        for position in positions
    ]
    return _apply_variants(bases, snps)


def _generate_variants(
    random: Generator, bases: str, variant_count: int, fractions: tuple[float, float]
) -> Iterator[PlantedSomaticVariant]:
    """Yield a variant in each of `variant_count` equal intervals of `bases`, at allele fractions within `fractions`."""
    for index in range(variant_count):
        interval_length = len(bases) // variant_count
        max_offset = interval_length - _VARIANT_MARGIN - _MAX_REARRANGEMENT_LENGTH
        start = index * interval_length + int(random.integers(_VARIANT_MARGIN, max_offset + 1))
        indel_length = min(int(random.geometric(0.25)), _MAX_INDEL_LENGTH)
        rearrangement_stop = start + int(random.integers(_MIN_REARRANGEMENT_LENGTH, _MAX_REARRANGEMENT_LENGTH))
        kind = _KINDS[index % len(_KINDS)]
        stop, allele = {
            "snv": (start + 1, _select_other_base(random, bases[start])),
            "insertion": (start, "".join(random.choice(list("ACGT"), indel_length))),
            "deletion": (start + indel_length, ""),
            "large deletion": (rearrangement_stop, ""),
            "duplication": (rearrangement_stop, 2 * bases[start:rearrangement_stop]),
            "inversion": (rearrangement_stop, reverse_complement(bases[start:rearrangement_stop])),
        }[kind]
        carrier_count = max(round(random.uniform(*fractions) * _TUMOR_HAPLOTYPE_COUNT), 1)
        yield PlantedSomaticVariant(kind, start, stop, allele, carrier_count / _TUMOR_HAPLOTYPE_COUNT)


def _generate_tumor_haplotypes(
    random: Generator, normal_haplotypes: list[str], variants: list[PlantedSomaticVariant]
) -> list[str]:
    """Return alternating copies of `normal_haplotypes`, of which each of `variants` is in its allele fraction."""
    variants_by_haplotype: list[list[PlantedSomaticVariant]] = [[] for _ in range(_TUMOR_HAPLOTYPE_COUNT)]
    for variant in variants:
        # As in real tumours, a variant arises on one inherited haplotype before it spreads to the other.
        is_other_haplotype = (np.arange(_TUMOR_HAPLOTYPE_COUNT) + random.integers(2)) % 2
        haplotype_order = np.argsort(is_other_haplotype + random.random(_TUMOR_HAPLOTYPE_COUNT))
        for index in haplotype_order[: round(variant.fraction * _TUMOR_HAPLOTYPE_COUNT)]:
            variants_by_haplotype[index].append(variant)
    return [
        _apply_variants(normal_haplotypes[index % len(normal_haplotypes)], haplotype_variants)
        for index, haplotype_variants in enumerate(variants_by_haplotype)
    ]


def _apply_variants(bases: str, variants: list[PlantedSomaticVariant]) -> str:
    """Return `bases` with the sorted, disjoint `variants`."""
    segments = []
    position = 0
    for variant in variants:
        segments += [bases[position : variant.start], variant.allele]
        position = variant.stop
    return "".join([*segments, bases[position:]])


def _write_reads(
    random: Generator, path: str, haplotypes: list[str], read_count: int, read_length: int, error_rate: float
) -> None:
    """Write `read_count` reads from both strands of `haplotypes` to `path`, whatever the thread count is."""
    strands = [
        strand
        for haplotype in haplotypes
        if len(haplotype) >= read_length
        for strand in (haplotype, reverse_complement(haplotype))
    ]
    source_bases = np.frombuffer("".join(strands).encode(), np.uint8)
    strand_lengths = np.array(list(map(len, strands)))
    strand_offsets = np.cumsum(strand_lengths) - strand_lengths
    batch_size = max(_BASES_PER_BATCH // read_length, 1)
    seed = int(random.integers(2**62))

    def generate_batch(first_read_index: int) -> memoryview:
        batch_random = np.random.default_rng([seed, first_read_index])
        batch_read_count = min(batch_size, read_count - first_read_index)
        strand_indices = batch_random.choice(len(strands), batch_read_count, p=strand_lengths / strand_lengths.sum())
        starts = strand_offsets[strand_indices] + batch_random.integers(
            strand_lengths[strand_indices] - read_length + 1
        )
        text = np.empty(batch_read_count * (2 * read_length + _RECORD_OVERHEAD_BYTES), np.uint8)
        _format_reads(source_bases, starts, first_read_index, read_length, int(error_rate * 2**32), seed, text)
        return text.data

    with open_atomic_output(path) as stream:
        stream.writelines(map_ordered(generate_batch, range(0, read_count, batch_size), get_cpu_limit()))


@inline
def _simulate_base_call(true_base: int, random_bits: np.uint64, error_threshold: int) -> tuple[int, int]:
    """Return the character that is read for `true_base`, and its quality.

    The high 32 of `random_bits` cause an error if they are below `error_threshold`. The low 16 select the quality,
    which is the lowest for 1 base in 128 and the highest for 15 in 16, and the wrong base.
    """
    low_bits = to_int64(random_bits) & 0xFFFF
    quality = _QUALITIES[(low_bits >= 0x200) + (low_bits >= 0x1000)]
    if scale_hash(random_bits, 2**32 - 1) >= error_threshold:
        return true_base, quality
    # The low two bits of this are the code of A, C, G or T.
    true_code = true_base >> 1 ^ true_base >> 2
    wrong_base = BASE_CHARACTERS[(true_code + 1 + low_bits % 3) & 3]
    return wrong_base, _QUALITIES[0] if low_bits & 0x100 else quality


@kernel
def _format_reads(
    source_bases: NDArray[np.uint8],
    starts: NDArray[np.int64],
    first_read_index: int,
    read_length: int,
    error_threshold: int,
    seed: int,
    text: NDArray[np.uint8],
) -> None:
    """Write a FASTQ record to `text` for the `read_length` characters at each of `starts` in `source_bases`.

    `text` has 2 * `read_length` + `_RECORD_OVERHEAD_BYTES` bytes for each read, and no padding. The reads are numbered
    from `first_read_index`. A base is wrong with the probability `error_threshold` / 2**32, as a function of `seed`.
    """
    offset = 0
    for read in rolled(len(starts)):
        text[offset] = FASTQ_MARKER
        offset = write_digits(text, offset + 1, first_read_index + read, _NAME_DIGIT_COUNT)
        true_bases = get_pointer(source_bases, starts[read])
        # The record's remaining lines are the bases, a plus sign, and the qualities.
        lines = get_pointer(text, offset + 1)
        for index in range(read_length):
            random_bits = mix_hash(np.uint64(seed + (first_read_index + read) * read_length + index))
            base, quality = _simulate_base_call(to_int64(true_bases[index]), random_bits, error_threshold)
            lines[index] = base
            lines[read_length + 3 + index] = quality + PHRED_OFFSET
        lines[-1] = lines[read_length] = lines[read_length + 2] = lines[2 * read_length + 3] = LINE_FEED
        lines[read_length + 1] = PLUS
        offset += 2 * read_length + 5
