"""Selection of the flank reads that come from a contig's locus, and not from another copy of its anchors."""

import itertools

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import BASE_CHARACTERS
from genokern.dna.kmer_text import CHARACTER_TO_CODE, reverse_complement
from genokern.formats.reads.fastx_parser import CASE_BIT
from genokern.kmers.somatic_calling.flanks import Flank
from genokern.kmers.somatic_calling.segments import ContigRead, Segment, build_pileup

# A read of the locus has up to this many mismatches, plus this fraction of its overlap.
_MAX_MISMATCH_COUNT = 2
_MAX_MISMATCH_FRACTION = 0.06
_LOW_QUALITY_MISMATCH_WEIGHT = 1 / 3
_READ_BATCH_SIZE = 1024
_BLOCK_LENGTH = 10
_MAX_MISSING_BLOCK_FRACTION = 0.25


def create_base_counts() -> NDArray[np.int64]:
    """Return a zeroed table of the normal's bases, indexed by [is low-quality, mismatches the consensus]."""
    return np.zeros((2, 2), np.int64)


def select_local_reads(tumor: str, left_flank: Flank, right_flank: Flank) -> tuple[list[ContigRead], NDArray[np.int64]]:
    """Return the reads of both flanks that come from the locus of the contig `tumor`, on its strand.

    The second result counts the bases of the normal's reads among them, in the layout of `create_base_counts`.
    """
    reads: dict[int, ContigRead] = {}
    base_counts = create_base_counts()
    for flank, contig in ((left_flank, tumor), (right_flank, reverse_complement(tumor))):
        haplotypes = (flank.normal, Segment(0, contig))
        for batch in itertools.batched(flank.reads.items(), _READ_BATCH_SIZE):
            match_mask = _compare_without_gaps([read for _, read in batch], haplotypes, base_counts)
            for (read_index, read), is_match in zip(batch, match_mask.tolist(), strict=True):
                if read_index in reads:
                    continue
                if is_match or any(_matches_with_gaps(read, haplotype) for haplotype in haplotypes):
                    reads[read_index] = read if flank is left_flank else read.reverse_complement()
    return list(reads.values()), base_counts


def _compare_without_gaps(
    reads: list[ContigRead], haplotypes: tuple[Segment, Segment], base_counts: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return which `reads` match one of `haplotypes`, the normal's and the tumour's, and add to `base_counts`."""
    normal, tumor = haplotypes
    pileup = build_pileup([*haplotypes, *reads], min(normal.start, tumor.start), max(normal.stop, tumor.stop))
    read_characters = pileup[2:]
    codes = CHARACTER_TO_CODE[pileup]
    has_base = codes < len(BASE_CHARACTERS)
    # These have the shape (haplotypes, reads, positions).
    is_compared = has_base[:2, None] & has_base[2:]
    is_mismatch = is_compared & (codes[:2, None] != codes[2:])
    overlap_lengths = is_compared.sum(axis=2)
    mismatch_counts = is_mismatch.sum(axis=2)
    max_mismatch_counts = np.where(overlap_lengths, _MAX_MISMATCH_COUNT + _MAX_MISMATCH_FRACTION * overlap_lengths, -1)
    is_local: NDArray[np.bool_] = np.logical_or.reduce(mismatch_counts <= max_mismatch_counts)

    is_normal_read = np.array([not read.is_tumor for read in reads])
    is_counted = is_compared[0] & (is_local & is_normal_read)[:, None]
    categories = 2 * (read_characters[is_counted] & CASE_BIT > 0) + is_mismatch[0][is_counted]
    base_counts += np.bincount(categories, minlength=4).reshape(2, 2)
    if is_local.all():
        return is_local
    # Otherwise a low-quality tail would count only in the tumour, whose contig may be built from such tails.
    low_quality_counts = (is_mismatch & (read_characters >= ord("a"))).sum(axis=2)
    weighted_counts = mismatch_counts - (1 - _LOW_QUALITY_MISMATCH_WEIGHT) * low_quality_counts
    return np.asarray(np.logical_or.reduce(weighted_counts <= max_mismatch_counts))


def _matches_with_gaps(read: ContigRead, haplotype: Segment) -> bool:
    """Return whether most blocks of `read` occur in `haplotype`, as they do if the read has an inherited indel."""
    overlap = Segment(read.start, read.bases.upper()).get_bases(haplotype.start, haplotype.stop)
    starts = range(0, len(overlap) - _BLOCK_LENGTH + 1, _BLOCK_LENGTH)
    allowed_count = _MAX_MISSING_BLOCK_FRACTION * len(starts)
    for start in starts:
        allowed_count -= overlap[start : start + _BLOCK_LENGTH] not in haplotype.bases
        if allowed_count <= 0:
            break
    return allowed_count > 0
