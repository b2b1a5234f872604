"""The reads and haplotypes of many regions, concatenated in flat arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import kernel

PHRED_OFFSET = 33
MAX_TEXT_QUALITY = 93
DEFAULT_GAP_OPEN = 45
DEFAULT_CONTINUATION = 10


class PackedRegions(NamedTuple):
    """Regions, in each of which every read is paired with every haplotype.

    Read `r` is `bases[read_offsets[r] : read_offsets[r + 1]]`, in ASCII, and has the same span of each quality track,
    as Phred numbers. Region `g` has the reads from `region_reads[g]` up to `region_reads[g + 1]`. Haplotypes have the
    same layout. Every array of offsets starts at 0 and ends with the total. One integer may represent a quality track.
    """

    bases: NDArray[np.uint8]
    qualities: Any
    read_offsets: NDArray[np.int64]
    haplotype_bases: NDArray[np.uint8]
    haplotype_offsets: NDArray[np.int64]
    region_reads: NDArray[np.int64]
    region_haplotypes: NDArray[np.int64]
    insertion: Any = DEFAULT_GAP_OPEN
    deletion: Any = DEFAULT_GAP_OPEN
    continuation: Any = DEFAULT_CONTINUATION

    @property
    def tracks(self) -> tuple[NDArray[np.uint8], ...]:
        """The bases, then the qualities of base, insertion, deletion and gap continuation."""
        return self.bases, self.qualities, self.insertion, self.deletion, self.continuation

    @property
    def shapes(self) -> NDArray[np.int64]:
        """The numbers of reads and haplotypes in each region."""
        return np.stack([np.diff(self.region_reads), np.diff(self.region_haplotypes)], axis=1)

    def count_cells_and_pairs(self) -> tuple[int, int]:
        """Return the number of cells, which is the sum of read length times haplotype length, and that of pairs."""
        return _count_cells_and_pairs(
            self.read_offsets, self.haplotype_offsets, self.region_reads, self.region_haplotypes
        )


@kernel
def _count_cells_and_pairs(
    read_offsets: NDArray[np.int64],
    haplotype_offsets: NDArray[np.int64],
    region_reads: NDArray[np.int64],
    region_haplotypes: NDArray[np.int64],
) -> tuple[int, int]:
    """Return the numbers of cells and pairs. The parameters are the fields of a valid `PackedRegions`."""
    cell_count = 0
    pair_count = 0
    for region in range(len(region_reads) - 1):
        read_start = region_reads[region]
        read_stop = region_reads[region + 1]
        haplotype_start = region_haplotypes[region]
        haplotype_stop = region_haplotypes[region + 1]
        row_count = read_offsets[read_stop] - read_offsets[read_start]
        cell_count += row_count * (haplotype_offsets[haplotype_stop] - haplotype_offsets[haplotype_start])
        pair_count += (read_stop - read_start) * (haplotype_stop - haplotype_start)
    return cell_count, pair_count
