"""Validating the characters of reads and haplotypes, and converting soft-masked regions to upper case."""

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.formats.reads.fastx_parser import CASE_BIT
from genokern.input_summary import InputSummary
from genokern.jit.cpu import inline, kernel
from genokern.jit.loops import rolled

# GATK's model distinguishes `a` from `A`. This many lower-case bases in a row are a repeat mask, not distinct symbols.
_MIN_MASKED_RUN_LENGTH = 8
_A, _C, _G, _T, _N, _Z = b"ACGTNZ"


def normalize_bases(regions: PackedRegions, summary: InputSummary) -> PackedRegions:
    """Return `regions` with the soft-masked ones in upper case, and describe unusual characters in `summary`.

    Raises:
        InputError: A base is not a letter.
    """
    if _has_only_standard_bases(regions.bases, regions.haplotype_bases):
        return regions
    _validate_characters(regions.bases, regions.read_offsets, regions.region_reads, "read")
    _validate_characters(regions.haplotype_bases, regions.haplotype_offsets, regions.region_haplotypes, "haplotype")
    bases = regions.bases.copy()
    haplotype_bases = regions.haplotype_bases.copy()
    if _unmask_regions(regions, bases, haplotype_bases):
        summary.inferred["soft-masked bases"] = "read as upper case"
    # Kernels are compiled for read-only sequences.
    bases.flags.writeable = False
    haplotype_bases.flags.writeable = False
    if not _has_only_standard_bases(bases, haplotype_bases):
        summary.inferred["bases other than A, C, G, T and N"] = "match only the same character and N"
    return regions._replace(bases=bases, haplotype_bases=haplotype_bases)


def _validate_characters(
    bases: NDArray[np.uint8], offsets: NDArray[np.int64], region_starts: NDArray[np.int64], unit: str
) -> None:
    """Raise an `InputError` that names the region and the `unit` of the first non-alphabetic one of `bases`."""
    position = _find_non_alphabetic(bases)
    if position >= 0:
        sequence = np.searchsorted(offsets, position, "right") - 1
        region = np.searchsorted(region_starts, sequence, "right") - 1
        raise InputError(
            f"region {region}: {unit} {sequence - region_starts[region]} contains {chr(bases[position])!r}; bases must "
            "be ASCII letters, so remove gaps, padding and white space, and replace = by the reference base"
        )


@inline
def _has_unusual_base(bases: NDArray[np.uint8]) -> int:
    """Return 1 if `bases` has a character other than upper-case A, C, G, T and N, or else 0."""
    has_unusual = np.uint8(0)
    for index in range(len(bases)):
        base = bases[index]
        is_unusual = np.uint8((base != _A) & (base != _C) & (base != _G) & (base != _T) & (base != _N))
        has_unusual = np.uint8(has_unusual | is_unusual)
    return int(has_unusual)


@kernel
def _has_only_standard_bases(bases: NDArray[np.uint8], haplotype_bases: NDArray[np.uint8]) -> bool:
    """Return whether `bases` and `haplotype_bases` contain only upper-case A, C, G, T and N."""
    return _has_unusual_base(bases) + _has_unusual_base(haplotype_bases) == 0


@kernel
def _find_non_alphabetic(bases: NDArray[np.uint8]) -> int:
    """Return the index of the first of `bases` that is not an ASCII letter, or -1."""
    for index in rolled(len(bases)):
        if not _A <= bases[index] & ~CASE_BIT <= _Z:
            return index
    return -1


@inline
def _measure_case(bases: NDArray[np.uint8], offsets: NDArray[np.int64], start: int, stop: int) -> tuple[int, int]:
    """Return the longest lower-case run in the sequences from `start` to `stop`, and their upper-case base count."""
    max_run_length = 0
    upper_count = 0
    for sequence in range(start, stop):
        run_length = 0
        for index in range(offsets[sequence], offsets[sequence + 1]):
            run_length = run_length + 1 if bases[index] & CASE_BIT else 0
            max_run_length = max(max_run_length, run_length)
            upper_count += run_length == 0
    return max_run_length, upper_count


@kernel
def _unmask_regions(regions: PackedRegions, bases: NDArray[np.uint8], haplotype_bases: NDArray[np.uint8]) -> int:
    """Convert the `regions` with a masked run or no upper-case base to upper case, and return their count.

    `bases` and `haplotype_bases` are writable copies of the fields of `regions`.
    """
    read_offsets = regions.read_offsets
    haplotype_offsets = regions.haplotype_offsets
    masked_count = 0
    for region in rolled(len(regions.region_reads) - 1):
        read_start = regions.region_reads[region]
        read_stop = regions.region_reads[region + 1]
        haplotype_start = regions.region_haplotypes[region]
        haplotype_stop = regions.region_haplotypes[region + 1]
        read_run_length, read_upper_count = _measure_case(bases, read_offsets, read_start, read_stop)
        haplotype_run_length, haplotype_upper_count = _measure_case(
            haplotype_bases, haplotype_offsets, haplotype_start, haplotype_stop
        )
        max_run_length = max(read_run_length, haplotype_run_length)
        is_all_lower_case = max_run_length > 0 and read_upper_count + haplotype_upper_count == 0
        if max_run_length >= _MIN_MASKED_RUN_LENGTH or is_all_lower_case:
            masked_count += 1
            for index in range(read_offsets[read_start], read_offsets[read_stop]):
                bases[index] &= ~CASE_BIT
            for index in range(haplotype_offsets[haplotype_start], haplotype_offsets[haplotype_stop]):
                haplotype_bases[index] &= ~CASE_BIT
    return masked_count
