"""Simulating batches of reads that are sampled from known haplotypes."""

import os

import numpy as np
from numpy.typing import NDArray

from genokern.dna.kmer_text import CODE_TO_CHARACTER
from genokern.errors import InputError, format_option
from genokern.formats.likelihoods.packed_regions import DEFAULT_CONTINUATION, PHRED_OFFSET
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.pairhmm import options

_VARIANT_RATE = 0.01
_MIN_BASE_QUALITY = 15
_MIN_GAP_QUALITY = 35
_MAX_QUALITY = 45
# This many bases encode the index of up to 256 haplotypes.
_DISTINCT_PREFIX_LENGTH = 4


def simulate(
    path: PathLike,
    *,
    regions: int = options.DEFAULT_REGION_COUNT,
    reads: int = options.DEFAULT_READ_COUNT,
    haplotypes: int = options.DEFAULT_HAPLOTYPE_COUNT,
    read_length: int = options.DEFAULT_READ_LENGTH,
    haplotype_length: int = options.DEFAULT_HAPLOTYPE_LENGTH,
    distinct_starts: bool = False,
    seed: int = options.DEFAULT_SEED,
) -> NDArray[np.int64]:
    """Write a file of batches whose reads are sampled from their haplotypes.

    Args:
        path: The output file. PATH.truth.tsv lists the true haplotype of each read.
        regions: The number of batches.
        reads: The number of reads in a batch. They have errors at the rates that their qualities state.
        haplotypes: The number of haplotypes in a batch. They differ from a common ancestor at 1% of the bases.
        read_length: The length of a read in bases.
        haplotype_length: The length of a haplotype in bases, at least the read length.
        distinct_starts: Make the first bases differ, so that up to 256 haplotypes share no computation.
        seed: The random seed. The same seed gives the same files.

    Returns:
        The index of each read's true haplotype, as regions x reads.
    """
    _validate_minimum("regions", regions, 0)
    _validate_minimum("reads", reads, 0)
    _validate_minimum("haplotypes", haplotypes, 1)
    _validate_minimum("read_length", read_length, 1)
    _validate_minimum("haplotype_length", haplotype_length, read_length)
    _validate_minimum("seed", seed, 0)
    random = np.random.default_rng(seed)
    true_haplotypes = random.integers(haplotypes, size=(regions, reads))
    truth_path = f"{os.fspath(path)}.truth.tsv"
    with open_atomic_output(path) as batch_stream, open_atomic_output(truth_path) as truth_stream:
        truth_stream.write(b"region\tread\thaplotype\n")
        for region, source_haplotypes in enumerate(true_haplotypes):
            haplotype_codes = _generate_haplotypes(random, haplotypes, haplotype_length, distinct_starts)
            read_fields = _sample_reads(random, haplotype_codes, source_haplotypes, read_length)
            batch_stream.write(f"{reads} {haplotypes}\n".encode())
            batch_stream.write(_format_lines(read_fields) + _format_lines([CODE_TO_CHARACTER[haplotype_codes]]))
            truth_lines = (f"{region}\t{read}\t{haplotype}\n" for read, haplotype in enumerate(source_haplotypes))
            truth_stream.write("".join(truth_lines).encode())
    return true_haplotypes


def _validate_minimum(keyword: str, value: int, minimum: int) -> None:
    if value < minimum:
        raise InputError(f"{format_option(keyword)} must be at least {minimum}, got {value}")


def _generate_haplotypes(
    random: np.random.Generator, haplotype_count: int, length: int, has_distinct_starts: bool
) -> NDArray[np.int64]:
    """Return the codes of `haplotype_count` descendants of a random sequence, as [haplotype, length]."""
    ancestor = random.integers(4, size=length)
    codes = _mutate_codes(random, np.tile(ancestor, (haplotype_count, 1)), np.array(_VARIANT_RATE))
    if has_distinct_starts:
        index_digits = np.arange(haplotype_count)[:, None] >> 2 * np.arange(_DISTINCT_PREFIX_LENGTH) & 3
        codes[:, :_DISTINCT_PREFIX_LENGTH] = index_digits[:, :length]
    return codes


def _sample_reads(
    random: np.random.Generator, haplotype_codes: NDArray[np.int64], source_haplotypes: NDArray[np.int64], length: int
) -> list[NDArray[np.integer]]:
    """Return the five text fields, as [read, length], of one read from each of `source_haplotypes`."""
    starts = random.integers(haplotype_codes.shape[1] - length + 1, size=(len(source_haplotypes), 1))
    positions = starts + np.arange(length)
    qualities = random.integers(_MIN_BASE_QUALITY, _MAX_QUALITY + 1, positions.shape)
    insertion = random.integers(_MIN_GAP_QUALITY, _MAX_QUALITY + 1, positions.shape)
    deletion = random.integers(_MIN_GAP_QUALITY, _MAX_QUALITY + 1, positions.shape)
    continuation = np.full_like(qualities, DEFAULT_CONTINUATION)
    codes = _mutate_codes(random, haplotype_codes[source_haplotypes[:, None], positions], 10 ** (qualities / -10))
    quality_fields = [track + PHRED_OFFSET for track in (qualities, insertion, deletion, continuation)]
    return [CODE_TO_CHARACTER[codes], *quality_fields]


def _mutate_codes(
    random: np.random.Generator, codes: NDArray[np.int64], rates: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Return `codes` with each replaced by a different one with the probability in `rates`."""
    return (codes + (random.random(codes.shape) < rates) * random.integers(1, 4, codes.shape)) & 3


def _format_lines(fields: list[NDArray[np.integer]]) -> bytes:
    """Return lines of space-separated `fields`, each of which is [line, width] ASCII codes."""
    line_count, width = fields[0].shape
    text = np.full((line_count, len(fields), width + 1), ord(" "), np.uint8)
    text[:, :, :width] = np.stack(fields, axis=1)
    text[:, -1, -1] = ord("\n")
    return text.tobytes()
