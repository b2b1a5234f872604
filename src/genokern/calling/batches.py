"""The output of assembly: regions for the PairHMM, and the sites to genotype in them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.haplotypes import MAX_HAPLOTYPE_COUNT, MAX_PATH_LENGTH
from genokern.calling.region_reads import MAX_REGION_BASE_COUNT, MAX_REGION_READ_COUNT
from genokern.formats.likelihoods.packed_regions import DEFAULT_CONTINUATION, PackedRegions
from genokern.jit.cpu import inline
from genokern.jit.memory import aligned_empty

MAX_ALLELE_COUNT = 12
"""The maximum number of alleles of a site."""
MAX_EVENT_COUNT = 512
"""The maximum number of events of a region."""
EXPECTED_LOSS_SCALE = 10_000
SPANNING_DELETION = -1
"""The `deleted_length` of the allele `*`, which represents the haplotypes that delete the site."""

# A haplotype is a path with flanks of the reference.
_MAX_REGION_HAPLOTYPE_BASES = MAX_HAPLOTYPE_COUNT * 2 * MAX_PATH_LENGTH
# Each event can add a site with the reference, itself and a spanning deletion.
_MAX_REGION_ALLELE_COUNT = 3 * MAX_EVENT_COUNT
# A batch has the capacity for this many regions of the maximum size.
_CAPACITY_REGION_COUNT = 4
_MAX_BATCH_READ_COUNT = MAX_REGION_READ_COUNT + 3 * 2**12

_BATCH_READ_DTYPE = np.dtype(
    [
        ("first_position", np.int32),  # The positions of the first and the last base after trimming.
        ("last_position", np.int32),
        ("alignment_start", np.int32),  # The span before trimming.
        ("alignment_stop", np.int32),
        ("mapping_quality", np.int32),
        ("is_reverse_strand", np.int32),
        ("max_depth", np.int32),  # The maximum depth of a site that uses the read.
        ("expected_loss", np.int32),  # The -log10 likelihood that its qualities predict, times `EXPECTED_LOSS_SCALE`.
    ]
)
_SITE_DTYPE = np.dtype(
    [
        ("region_index", np.int64),
        ("position", np.int64),  # For an indel, that of the base before it.
        ("is_indel", np.int64),
        ("allele_count", np.int64),
        ("alleles_offset", np.int64),  # The site's first allele is the reference.
        ("haplotype_alleles_offset", np.int64),
        ("depth", np.int64),  # Before downsampling.
    ]
)
# An indel deletes and inserts bases after the site's position. A SNP deletes none, and inserts its one base.
_ALLELE_DTYPE = np.dtype([(name, np.int64) for name in ("deleted_length", "inserted_length", "bases_offset")])
_SIZES_DTYPE = np.dtype(
    [
        ("region_count", np.int64),
        ("read_count", np.int64),
        ("haplotype_count", np.int64),
        ("site_count", np.int64),
        ("allele_count", np.int64),
        ("haplotype_allele_count", np.int64),
        ("allele_base_count", np.int64),
    ]
)
type Site = Any
"""An element of `_SITE_DTYPE`."""
type BatchSizes = Any
"""An element of `_SIZES_DTYPE`: the used lengths of a batch's arrays while assembly appends to them."""


class RegionBatch(NamedTuple):
    """Consecutive assembled regions. Positions are relative to the task's origin."""

    read_bases: NDArray[np.uint8]
    """Characters, as in `haplotype_bases`."""
    read_qualities: NDArray[np.uint8]
    gap_qualities: NDArray[np.uint8]
    read_offsets: NDArray[np.int64]
    haplotype_bases: NDArray[np.uint8]
    haplotype_offsets: NDArray[np.int64]
    region_read_offsets: NDArray[np.int64]
    """The index of each region's first read, followed by the total."""
    region_haplotype_offsets: NDArray[np.int64]
    """The index of each region's first haplotype, followed by the total."""
    reads: NDArray[np.void]
    sites: NDArray[np.void]
    alleles: NDArray[np.void]
    haplotype_alleles: NDArray[np.uint8]
    """For each site, the index among its alleles that each haplotype of its region has."""
    allele_bases: NDArray[np.uint8]
    """The codes of the bases that the alleles insert."""

    def truncate(self, sizes: BatchSizes) -> "RegionBatch":
        """Return views of the parts of the arrays that `sizes` counts."""
        read_count = sizes["read_count"]
        haplotype_count = sizes["haplotype_count"]
        base_count = self.read_offsets[read_count]
        return RegionBatch(
            read_bases=self.read_bases[:base_count],
            read_qualities=self.read_qualities[:base_count],
            gap_qualities=self.gap_qualities[:base_count],
            read_offsets=self.read_offsets[: read_count + 1],
            haplotype_bases=self.haplotype_bases[: self.haplotype_offsets[haplotype_count]],
            haplotype_offsets=self.haplotype_offsets[: haplotype_count + 1],
            region_read_offsets=self.region_read_offsets[: sizes["region_count"] + 1],
            region_haplotype_offsets=self.region_haplotype_offsets[: sizes["region_count"] + 1],
            reads=self.reads[:read_count],
            sites=self.sites[: sizes["site_count"]],
            alleles=self.alleles[: sizes["allele_count"]],
            haplotype_alleles=self.haplotype_alleles[: sizes["haplotype_allele_count"]],
            allele_bases=self.allele_bases[: sizes["allele_base_count"]],
        )

    def to_packed_regions(self) -> PackedRegions:
        """Return the input of the PairHMM. Insertions and deletions have the same qualities."""
        continuation_qualities = np.full(len(self.read_bases), DEFAULT_CONTINUATION, np.uint8)
        return PackedRegions(
            self.read_bases,
            self.read_qualities,
            self.read_offsets,
            self.haplotype_bases,
            self.haplotype_offsets,
            self.region_read_offsets,
            self.region_haplotype_offsets,
            self.gap_qualities,
            self.gap_qualities,
            continuation_qualities,
        )


def allocate_batch() -> RegionBatch:
    """Return the buffers of a batch. Only the pages that assembly writes become resident."""
    base_capacity = _CAPACITY_REGION_COUNT * MAX_REGION_BASE_COUNT
    site_capacity = _CAPACITY_REGION_COUNT * MAX_EVENT_COUNT
    read_bases, read_qualities, gap_qualities = aligned_empty((3, base_capacity), np.uint8)
    haplotype_bases, allele_bases = aligned_empty((2, _CAPACITY_REGION_COUNT * _MAX_REGION_HAPLOTYPE_BASES), np.uint8)
    return RegionBatch(
        read_bases=read_bases,
        read_qualities=read_qualities,
        gap_qualities=gap_qualities,
        read_offsets=np.zeros(_MAX_BATCH_READ_COUNT + 1, np.int64),
        haplotype_bases=haplotype_bases,
        haplotype_offsets=np.zeros(_MAX_BATCH_READ_COUNT + 1, np.int64),
        region_read_offsets=np.zeros(_MAX_BATCH_READ_COUNT + 1, np.int64),
        region_haplotype_offsets=np.zeros(_MAX_BATCH_READ_COUNT + 1, np.int64),
        reads=np.empty(_MAX_BATCH_READ_COUNT, _BATCH_READ_DTYPE),
        sites=np.empty(site_capacity, _SITE_DTYPE),
        alleles=np.empty(_CAPACITY_REGION_COUNT * _MAX_REGION_ALLELE_COUNT, _ALLELE_DTYPE),
        haplotype_alleles=np.empty(site_capacity * MAX_HAPLOTYPE_COUNT, np.uint8),
        allele_bases=allele_bases,
    )


def create_batch_sizes() -> NDArray[np.void]:
    """Return an array whose one element is the `BatchSizes` of an empty batch."""
    return np.zeros(1, _SIZES_DTYPE)


@inline
def has_region_capacity(batch: RegionBatch, sizes: BatchSizes) -> bool:
    """Return whether `batch`, which is used up to `sizes`, can take another region of the maximum size."""
    used_haplotype_bases = max(batch.haplotype_offsets[sizes.haplotype_count], sizes.allele_base_count)
    return (
        sizes.read_count + MAX_REGION_READ_COUNT < _MAX_BATCH_READ_COUNT
        and batch.read_offsets[sizes.read_count] + MAX_REGION_BASE_COUNT < len(batch.read_bases)
        and sizes.haplotype_count + MAX_HAPLOTYPE_COUNT < _MAX_BATCH_READ_COUNT
        and used_haplotype_bases + _MAX_REGION_HAPLOTYPE_BASES < len(batch.haplotype_bases)
        and sizes.site_count + MAX_EVENT_COUNT < len(batch.sites)
        and sizes.allele_count + _MAX_REGION_ALLELE_COUNT < len(batch.alleles)
    )
