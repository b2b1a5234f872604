"""Validating a caller's `PackedRegions`, and counting the sequences that are in no pair."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genokern.errors import InputError
from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.input_summary import InputSummary
from genokern.jit.cpu import kernel
from genokern.pairhmm.containers import reject_masked, to_byte_array
from genokern.pairhmm.inputs import QUALITY_TRACK_NAMES


def validate_regions(regions: PackedRegions) -> PackedRegions:
    """Return `regions` in the array types of the kernels, which do not check offsets, or raise an `InputError`."""
    bases = to_byte_array(regions.bases, "bases")
    haplotype_bases = to_byte_array(regions.haplotype_bases, "haplotype_bases")
    tracks = {}
    for name in QUALITY_TRACK_NAMES:
        track = getattr(regions, name)
        if isinstance(track, (int, np.integer)):
            track = np.repeat(to_byte_array(track, name), len(bases))
        tracks[name] = to_byte_array(track, name)
        if len(tracks[name]) != len(bases):
            raise InputError(f"{name} has {len(tracks[name])} values for {len(bases)} bases; each base needs one")
    read_offsets = _validate_offsets(regions.read_offsets, len(bases), 1, "read_offsets")
    haplotype_offsets = _validate_offsets(regions.haplotype_offsets, len(haplotype_bases), 1, "haplotype_offsets")
    region_reads = _validate_offsets(regions.region_reads, len(read_offsets) - 1, 0, "region_reads")
    region_haplotypes = _validate_offsets(regions.region_haplotypes, len(haplotype_offsets) - 1, 0, "region_haplotypes")
    if len(region_reads) != len(region_haplotypes):
        raise InputError(
            "region_reads and region_haplotypes must have the same length, "
            f"got {len(region_reads)} and {len(region_haplotypes)}"
        )
    return PackedRegions(
        bases=bases,
        read_offsets=read_offsets,
        haplotype_bases=haplotype_bases,
        haplotype_offsets=haplotype_offsets,
        region_reads=region_reads,
        region_haplotypes=region_haplotypes,
        **tracks,
    )


def count_unpaired(shapes: NDArray[np.int64], summary: InputSummary) -> None:
    """Count in `summary` the reads and haplotypes that have no likelihood, from the `shapes` of their regions."""
    if not shapes.all():
        read_counts, haplotype_counts = shapes.T
        summary.add_filtered("reads", "no haplotype in the region", read_counts[haplotype_counts == 0].sum())
        summary.add_filtered("haplotypes", "no read in the region", haplotype_counts[read_counts == 0].sum())


def _validate_offsets(values: ArrayLike, total: int, min_step: int, name: str) -> NDArray[np.int64]:
    """Return the field `name` as int64, if its `values` increase from 0 to `total` in steps of at least `min_step`."""
    reject_masked(values, name)
    array = np.asarray(values)
    if array.ndim == 1 and array.size and array.dtype.kind in "iu":
        offsets = np.require(array, np.int64, ["C", "W"])
        if offsets[0] == 0 and offsets[-1] == total and _is_increasing(offsets, min_step):
            return offsets
    hint = ", and no sequence may be empty" if min_step else ""
    raise InputError(f"{name} must be integers that increase from 0 to {total}{hint}")


@kernel
def _is_increasing(offsets: NDArray[np.int64], min_step: int) -> bool:
    """Return whether each step of `offsets` is at least `min_step`. A negative offset fails, so steps cannot wrap."""
    sign_bits = 0
    for index in range(len(offsets) - 1):
        sign_bits |= (offsets[index + 1] - offsets[index] - min_step) | offsets[index + 1]
    return sign_bits >= 0
