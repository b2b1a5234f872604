"""Downsampling by site, independent of allele, task and read order.

The hash of a read's name gives it a maximum depth, `DEPTH_CAP / u` for a uniform `u` in (0, 1]. A site of depth `d`
uses the reads whose maximum depth is at least `d`: all of them up to the cap, and about `DEPTH_CAP` above it. A read
is removed only if no position of its span uses it.
"""

import numpy as np
from numpy.typing import NDArray

from genokern.calling.reads import COUNTED_FLAG, DOWNSAMPLED_FLAG, DecodedReads, get_next_data_offset
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import get_pointer

DEPTH_CAP = 500
_HASH_RANGE = 2**31


@inline
def compute_max_depth(name_hash: int) -> int:
    """Return the maximum depth of a site that uses the read with the 31-bit `name_hash`."""
    return int(min(DEPTH_CAP * float(_HASH_RANGE) / (name_hash + 1), _HASH_RANGE - 1.0))


@kernel
def downsample_reads(reads: DecodedReads, row_count: int, depths: NDArray[np.int32]) -> tuple[int, int, int]:
    """Remove those of the first `row_count` rows of `reads` that no site uses, and compact the rest in place.

    `depths[position]` may be a lower bound, so this can run before all reads are decoded. Return the remaining row
    count, the remaining bytes of `reads.data`, and the number of removed rows that had `COUNTED_FLAG`.
    """
    retained_count = 0
    retained_bytes = 0
    removed_count = 0
    for read in reads.table[:row_count]:
        span_depths = get_pointer(depths, read.start)
        min_depth = span_depths[0]
        for offset in range(read.stop - read.start):
            min_depth = min(min_depth, span_depths[offset])
        if min_depth > read.max_depth:
            removed_count += read.flags & COUNTED_FLAG != 0
            continue
        read.flags |= DOWNSAMPLED_FLAG * (min_depth > DEPTH_CAP)
        data_bytes = get_next_data_offset(read) - read.cigar_offset
        shift = read.cigar_offset - retained_bytes
        if shift:
            target = get_pointer(reads.data, retained_bytes)
            for offset in range(data_bytes):
                target[offset] = target[offset + shift]
            read.cigar_offset -= shift
            read.qualities_offset -= shift
            read.bases_offset -= shift
            reads.table[retained_count] = read
        retained_count += 1
        retained_bytes += data_bytes
    return retained_count, retained_bytes, removed_count
