"""Regions as Python callers provide them, and their packing into flat arrays."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genokern.errors import InputError
from genokern.formats.likelihoods.packed_regions import (
    DEFAULT_CONTINUATION,
    DEFAULT_GAP_OPEN,
    MAX_TEXT_QUALITY,
    PHRED_OFFSET,
    PackedRegions,
)
from genokern.jit.cpu import kernel
from genokern.pairhmm.containers import get_labels, reject_masked, to_byte_array, to_sequence

type Sequences = Sequence[str | bytes | ArrayLike] | NDArray[Any]
QUALITY_TRACK_NAMES = ("qualities", "insertion", "deletion", "continuation")
_UINT8 = np.dtype(np.uint8)


class Region(NamedTuple):
    """Reads, and the haplotypes under which the likelihood of each read is computed.

    Sequences are strings, bytes or arrays of ASCII codes. A quality track has, for each read, a string or bytes in
    Phred + 33, as in FASTQ, or an array of Phred numbers, as from pysam. One integer may represent a complete track.
    If both the reads and a track are mappings or pandas objects, the track is aligned to the reads by label.
    """

    reads: Sequences
    qualities: Sequences | int
    haplotypes: Sequences
    insertion: Sequences | int = DEFAULT_GAP_OPEN
    """The quality of opening an insertion at each base."""
    deletion: Sequences | int = DEFAULT_GAP_OPEN
    """The quality of opening a deletion at each base."""
    continuation: Sequences | int = DEFAULT_CONTINUATION
    """The quality of continuing a gap at each base."""


def pack(regions: Iterable[Region]) -> PackedRegions:
    """Return `regions` as flat arrays, which is the form that `likelihoods` takes with the lowest overhead."""
    # Each list starts with 0, since it is or becomes an array of offsets.
    all_read_lengths = [0]
    all_haplotype_lengths = [0]
    region_reads = [0]
    region_haplotypes = [0]
    region_fields = []
    for region_index, region in enumerate(regions):
        if not isinstance(region, Region):
            raise InputError(f"region {region_index} must be a genokern.pairhmm.Region, got {type(region).__name__}")
        try:
            read_labels = None if type(region.reads) is list else get_labels(region.reads)
            reads = to_sequence(region.reads, "reads")
            haplotypes = to_sequence(region.haplotypes, "haplotypes")
            read_lengths = _list_lengths(reads, "read")
            all_haplotype_lengths += _list_lengths(haplotypes, "haplotype")
            fields: list[bytes | bytearray] = [
                _concatenate_sequences(reads, "reads")[0],
                _concatenate_sequences(haplotypes, "haplotypes")[0],
            ]
            for name in QUALITY_TRACK_NAMES:
                fields.append(_pack_track(getattr(region, name), read_lengths, name, read_labels))
        except InputError as error:
            raise InputError(f"region {region_index}: {error}") from None
        region_fields.append(fields)
        all_read_lengths += read_lengths
        region_reads.append(len(all_read_lengths) - 1)
        region_haplotypes.append(len(all_haplotype_lengths) - 1)
    if not region_fields:
        region_fields.append([b""] * (2 + len(QUALITY_TRACK_NAMES)))
    arrays = [np.frombuffer(b"".join(chunks), _UINT8) for chunks in zip(*region_fields, strict=True)]
    bases, haplotype_bases, qualities, *gap_tracks = arrays
    return PackedRegions(
        bases,
        qualities,
        np.array(list(itertools.accumulate(all_read_lengths)), np.int64),
        haplotype_bases,
        np.array(list(itertools.accumulate(all_haplotype_lengths)), np.int64),
        np.array(region_reads),
        np.array(region_haplotypes),
        *gap_tracks,
    )


def _list_lengths(sequences: Any, unit: str) -> list[int]:
    """Return the length of each of `sequences`, none of which may be empty. Errors call a sequence a `unit`."""
    if isinstance(sequences, (str, bytes)):
        raise InputError(f"pass the {unit}s as a list, even if there is only one")
    try:
        lengths = list(map(len, sequences))
    except TypeError:
        raise InputError(f"each {unit} must be a string, bytes or an array") from None
    if not all(lengths):
        raise InputError(f"{unit} {lengths.index(0)} is empty; remove it")
    return lengths


def _concatenate_sequences(sequences: Any, name: str) -> tuple[bytes, bool]:
    """Return the concatenation of `sequences`, which are the field `name`, and whether they were text."""
    first_sequence = next(iter(sequences), b"")
    try:
        if isinstance(first_sequence, str):
            return "".join(sequences).encode("ascii"), True
        if isinstance(first_sequence, bytes) and set(map(type, sequences)) <= {bytes, np.bytes_}:
            return b"".join(sequences), True
        values = sequences.ravel() if getattr(sequences, "ndim", 1) == 2 else np.concatenate(list(sequences))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be all ASCII strings, all bytes or all arrays") from None
    if values.size != sum(map(len, sequences)):
        raise InputError(f"each array in {name} must have one dimension")
    # Concatenation preserves the type of a masked array, but not its mask.
    if hasattr(values, "mask"):
        for sequence in sequences:
            reject_masked(sequence, name)
    return to_byte_array(values, name).tobytes(), False


def _pack_track(track: Any, read_lengths: list[int], name: str, read_labels: list[Any] | None) -> bytes | bytearray:
    """Return the quality track `name` as one Phred number for each base of the reads with `read_lengths`."""
    if isinstance(track, (int, np.integer)):
        if not 0 <= track <= 255:
            raise InputError(f"{name} must be from 0 to 255, got {track}")
        return bytes([track]) * sum(read_lengths)
    if isinstance(track, (str, bytes)):
        raise InputError(f"pass {name} as one integer, or as a list with an entry for each read")
    track = to_sequence(track, name, read_labels)
    try:
        track_lengths = list(map(len, track))
    except TypeError:
        raise InputError(f"{name} must be one integer, or a string or array for each read") from None
    if len(track_lengths) != len(read_lengths):
        raise InputError(f"{name} has {len(track_lengths)} entries for {len(read_lengths)} reads; each read needs one")
    if track_lengths != read_lengths:
        read = next(read for read, length in enumerate(read_lengths) if length != track_lengths[read])
        raise InputError(
            f"{name} has {track_lengths[read]} values for read {read}, which has {read_lengths[read]} bases"
        )
    packed_track, is_text = _concatenate_sequences(track, name)
    if not is_text:
        return packed_track
    qualities = bytearray(packed_track)
    if not _decode_phred(qualities):
        raise InputError(f"{name} as text must be Phred + 33; pass Phred numbers as arrays")
    return qualities


@kernel
def _decode_phred(text: bytearray) -> bool:
    """Subtract `PHRED_OFFSET` from `text` in place, and return whether all of it was valid Phred + 33."""
    max_quality = np.uint8(0)
    for index in range(len(text)):
        quality = np.uint8(text[index] - PHRED_OFFSET)
        text[index] = quality
        max_quality = max(max_quality, quality)
    return bool(max_quality <= MAX_TEXT_QUALITY)
