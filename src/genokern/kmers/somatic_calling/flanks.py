"""The normal's sequence at one flank of a tumour contig."""

from typing import NamedTuple

import numpy as np

from genokern.kmers.somatic_calling.assembly import FLANK_LENGTH, TumorContig, compute_canonical_kmers
from genokern.kmers.somatic_calling.consensus import compute_consensus
from genokern.kmers.somatic_calling.read_extraction import ReadIndex
from genokern.kmers.somatic_calling.segments import EMPTY_SEGMENT, ContigRead, Segment


class Flank(NamedTuple):
    """The left flank of a contig. Its right flank is the left flank of its reverse complement."""

    reads: dict[int, ContigRead]
    """The reads of both samples that contain one of the flank's anchors, by their index."""
    normal: Segment
    """The consensus of the normal's reads. It is empty if none of them contains an anchor."""
    origin: int
    """A position at which `normal` and the contig agree."""


def align_flank_reads(contig: TumorContig, read_index: ReadIndex) -> dict[int, ContigRead]:
    """Return the reads in `read_index` that contain a left anchor of `contig`, aligned to it, by their index."""
    kmers, is_reversed = compute_canonical_kmers(contig.bases, read_index.k)
    positions, _ = contig.list_anchors(read_index.k)
    target_indices = np.searchsorted(read_index.targets, kmers[positions])
    return read_index.align_reads(target_indices, positions, is_reversed[positions])


def assemble_flank(contig: TumorContig, reads: dict[int, ContigRead], k: int, is_guided: bool) -> Flank:
    """Return the left flank of `contig`, whose consensus starts at the nearest anchor that the normal's `reads` have.

    If `is_guided`, the consensus prefers the contig's base wherever enough of the normal's reads have it.
    """
    normal_reads = [read for read in reads.values() if not read.is_tumor]
    normal_text = "\n".join(read.bases for read in normal_reads).upper()
    anchor_starts, _ = contig.list_anchors(k)
    for start in anchor_starts.tolist():
        if contig.bases[start : start + k] in normal_text:
            origin = start + k // 2
            guide = Segment(0, contig.bases) if is_guided else EMPTY_SEGMENT
            consensus = compute_consensus(normal_reads, origin, origin - FLANK_LENGTH, origin + 2 * FLANK_LENGTH, guide)
            return Flank(reads, consensus, origin)
    return Flank(reads, EMPTY_SEGMENT, 0)
