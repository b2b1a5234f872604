"""A diploid genome with repeats and planted variants, and its reads as an aligner would align them."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.simulated_reads import INSERTED, SimulatedHaplotype, generate_sam_pairs
from genokern.dna.kmer_text import CODE_TO_CHARACTER
from genokern.errors import InputError, format_option
from genokern.formats.reads.fasta import write_fasta
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike

_CONTIG_NAME = "chr1"
# The ends of the genome have neither repeats nor variants.
_MARGIN_LENGTH = 1000
_REPEAT_SPACING = 2000
_MEAN_VARIANT_SPACING = 800
_DUPLICATION_OFFSET = 500
_DUPLICATION_LENGTH = 300
_MIN_DISTANCE_AFTER_INDEL = 10


class PlantedVariant(NamedTuple):
    """A left-aligned variant as in VCF, with a 1-based position and the number of haplotypes that carry it."""

    position: int
    reference: str
    allele: str
    copies: int


def simulate(
    prefix: PathLike,
    *,
    length: int = 100_000,
    depth: float = 30,
    read_length: int = 150,
    error_rate: float = 0.003,
    longest_indel: int = 50,
    seed: int = 1,
) -> list[PlantedVariant]:
    """Write a diploid genome with repeats and variants, and its aligned reads.

    Args:
        prefix: Write PREFIX.fa, PREFIX.bam with its index, and PREFIX.truth.vcf.
        length: The length of the genome. Every few kb have a tandem repeat and a diverged duplication.
        depth: The mean depth of the paired reads.
        read_length: The length of each read in bases.
        error_rate: The fraction of bases that are sequencing errors.
        longest_indel: The maximum length of an indel. A fifth of the variants are indels, and a tenth of those
            have a uniformly distributed length.
        seed: The random seed. The same seed gives the same files.

    Returns:
        The planted variants, in the order of their positions.
    """
    import pysam

    _validate_parameters(length, depth, read_length, error_rate, longest_indel, seed)
    random = np.random.default_rng(seed)
    prefix = os.fspath(prefix)
    genome, repeat_unit_lengths = _generate_genome(random, length)
    variants = _generate_variants(random, genome, repeat_unit_lengths, longest_indel)
    carrier_indices = random.integers(2, size=len(variants))
    with tempfile.TemporaryDirectory(prefix="genokern-") as directory, contextlib.ExitStack() as outputs:
        with Path(directory, "reads.sam").open("w") as sam_file:
            sam_file.write(f"@SQ\tSN:{_CONTIG_NAME}\tLN:{length}\n@RG\tID:a\tSM:sample\n")
            for haplotype_index in range(2):
                carried_variants = [
                    variant
                    for variant, carrier_index in zip(variants, carrier_indices, strict=True)
                    if variant.copies == 2 or carrier_index == haplotype_index
                ]
                haplotype = _apply_variants(genome, carried_variants)
                name_prefix = f"r{haplotype_index}."
                sam_file.writelines(
                    generate_sam_pairs(random, haplotype, _CONTIG_NAME, name_prefix, depth / 2, read_length, error_rate)
                )
        pysam.sort("--no-PG", "-T", directory, "-o", f"{directory}/bam", f"{directory}/reads.sam")
        pysam.index(f"{directory}/bam")
        for suffix in ("bam", "bam.bai"):
            with Path(directory, suffix).open("rb") as source:
                shutil.copyfileobj(source, outputs.enter_context(open_atomic_output(f"{prefix}.{suffix}")))
        write_fasta(outputs.enter_context(open_atomic_output(f"{prefix}.fa")), {_CONTIG_NAME: genome})
        truth_stream = outputs.enter_context(open_atomic_output(f"{prefix}.truth.vcf"))
        truth_stream.writelines(f"{line}\n".encode() for line in _format_truth_lines(variants, length))
    Path(f"{prefix}.fa.fai").unlink(missing_ok=True)
    # htslib warns of an index that is older than its file.
    Path(f"{prefix}.bam.bai").touch()
    return variants


def _validate_parameters(
    length: int, depth: float, read_length: int, error_rate: float, max_indel_length: int, seed: int
) -> None:
    """Raise an `InputError` that names the first of these parameters of `simulate` that is out of range."""
    requirements = (
        ("length", length, length >= 4 * _MARGIN_LENGTH, f"at least {4 * _MARGIN_LENGTH}"),
        ("depth", depth, depth > 0, "above 0"),
        ("read_length", read_length, 30 <= read_length <= 300, "from 30 to 300"),
        ("error_rate", error_rate, 0 <= error_rate <= 0.2, "from 0 to 0.2"),
        ("longest_indel", max_indel_length, 1 <= max_indel_length <= 200, "from 1 to 200"),
        ("seed", seed, seed >= 0, "at least 0"),
    )
    for keyword, value, is_valid, valid_range in requirements:
        if not is_valid:
            raise InputError(f"{format_option(keyword)} must be {valid_range}, got {value}")


def _format_truth_lines(variants: list[PlantedVariant], genome_length: int) -> Iterator[str]:
    """Yield the lines of a minimal VCF file of `variants` in a genome of `genome_length`."""
    yield "##fileformat=VCFv4.2"
    yield f"##contig=<ID={_CONTIG_NAME},length={genome_length}>"
    yield '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">'
    yield "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tsample"
    for position, reference, allele, copy_count in variants:
        yield f"{_CONTIG_NAME}\t{position}\t.\t{reference}\t{allele}\t99\t.\t.\tGT\t{copy_count - 1}/1"


def _decode_bases(codes: NDArray[np.integer]) -> str:
    """Return the base `codes` as text."""
    return CODE_TO_CHARACTER[codes].tobytes().decode()


def _generate_genome(random: np.random.Generator, length: int) -> tuple[str, dict[int, int]]:
    """Return a genome of `length` drawn from `random`, and the unit length of each tandem repeat by its start."""
    codes = random.integers(4, size=length, dtype=np.uint8)
    repeat_unit_lengths = {}
    for start in range(_MARGIN_LENGTH, length - _REPEAT_SPACING, _REPEAT_SPACING):
        unit_length = int(random.choice([1, 1, 2, 2, 3, 4, 6]))
        repeat_length = min(int(random.integers(10, 50)), 20 * unit_length)
        codes[start : start + repeat_length] = np.resize(random.permutation(8)[:unit_length] % 4, repeat_length)
        repeat_unit_lengths[start] = unit_length
        if random.random() < 0.3:
            source_start = random.integers(length - _DUPLICATION_LENGTH)
            is_substituted = random.random(_DUPLICATION_LENGTH) < 0.1
            duplication = codes[source_start : source_start + _DUPLICATION_LENGTH] ^ is_substituted
            target_start = start + _DUPLICATION_OFFSET
            codes[target_start : target_start + _DUPLICATION_LENGTH] = duplication
    return _decode_bases(codes), repeat_unit_lengths


def _generate_variants(
    random: np.random.Generator, genome: str, repeat_unit_lengths: dict[int, int], max_indel_length: int
) -> list[PlantedVariant]:
    """Return sorted, disjoint variants of `genome` drawn from `random`, with indels of up to `max_indel_length`.

    A variant at the start of a tandem repeat, a key of `repeat_unit_lengths`, inserts or deletes whole units.
    """
    uniform_count = len(genome) // _MEAN_VARIANT_SPACING
    uniform_starts = random.integers(_MARGIN_LENGTH, len(genome) - _MARGIN_LENGTH, size=uniform_count).tolist()
    repeat_starts = [start for start in repeat_unit_lengths if random.random() < 0.2]
    variants = []
    min_start = 0
    for start in sorted({*uniform_starts, *repeat_starts}):
        if random.random() < 0.1:
            indel_length = int(random.integers(1, max_indel_length + 1))
        else:
            indel_length = min(int(random.geometric(0.5)), max_indel_length)
        indel_bases = _decode_bases(random.integers(4, size=indel_length))
        is_repeat = start in repeat_unit_lengths
        if is_repeat:
            indel_bases = genome[start : start + repeat_unit_lengths[start] * int(random.integers(1, 4))]
        if not is_repeat and random.random() > 0.15:
            reference = genome[start]
            allele = str(random.choice([base for base in "ACGT" if base != reference]))
        elif random.random() < 0.5:
            start, reference = _left_align_indel(genome, start, genome[start : start + len(indel_bases)])
            allele = genome[start]
        else:
            start, allele = _left_align_indel(genome, start, indel_bases)
            reference = genome[start]
        if start >= min_start:
            variants.append(PlantedVariant(start + 1, reference, allele, 2 if random.random() < 0.35 else 1))
            min_start = start + len(reference) + (_MIN_DISTANCE_AFTER_INDEL if len(reference) != len(allele) else 0)
    return variants


def _left_align_indel(genome: str, start: int, bases: str) -> tuple[int, str]:
    """Left-align the indel of `bases` at `start` of `genome`. Return its 0-based VCF position and its longer allele."""
    while bases[-1] == genome[start - 1]:
        start -= 1
        bases = genome[start] + bases[:-1]
    return start - 1, genome[start - 1] + bases


def _apply_variants(genome: str, variants: list[PlantedVariant]) -> SimulatedHaplotype:
    """Return the haplotype of `genome` that carries the sorted `variants`."""
    base_chunks = []
    position_chunks = []
    copied_length = 0
    for position, reference, allele, _ in variants:
        base_chunks += [genome[copied_length : position - 1], allele]
        position_chunks += [np.arange(copied_length, position), np.full(len(allele) - 1, INSERTED)]
        copied_length = position - 1 + len(reference)
    base_chunks.append(genome[copied_length:])
    position_chunks.append(np.arange(copied_length, len(genome)))
    return SimulatedHaplotype(np.frombuffer("".join(base_chunks).encode(), np.uint8), np.concatenate(position_chunks))
