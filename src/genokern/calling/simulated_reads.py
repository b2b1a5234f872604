"""Simulated read pairs of a haplotype, with sequencing errors and the alignments that BWA-MEM would give them."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna.kmer_text import CODE_TO_CHARACTER
from genokern.formats.likelihoods.packed_regions import PHRED_OFFSET

INSERTED = -1
"""The position of a base that the reference lacks."""

_UNALIGNED = -1
_PAIR_BATCH_SIZE = 2**16
_MIN_ALIGNED_LENGTH = 20
# An aligner clips a flank whose matches do not amortize its gap: 6 to open it and 1 a base, against 5 for a clip.
_GAP_OPEN_MINUS_CLIP_PENALTY = 1
_CORRECT_BASE_QUALITIES = np.array([37] * 12 + [30, 30, 25, 14], np.uint8)
_ERROR_BASE_QUALITIES = (8, 14, 14, 25, 37)
# The SAM flags of the left and the right mate of a proper pair, for each strand of the fragment.
_PAIR_FLAGS = ((99, 147), (163, 83))


class SimulatedHaplotype(NamedTuple):
    """One copy of the genome."""

    bases: NDArray[np.uint8]
    """Characters."""
    positions: NDArray[np.int64]
    """The 0-based position on the reference of each base, or `INSERTED`."""


def generate_sam_pairs(
    random: np.random.Generator,
    haplotype: SimulatedHaplotype,
    contig: str,
    name_prefix: str,
    depth: float,
    read_length: int,
    error_rate: float,
) -> Iterator[str]:
    """Yield the SAM lines of pairs drawn from `random` that cover `haplotype` of `contig` to `depth`.

    The reads have `read_length` and `error_rate`, and their names start with `name_prefix`.
    """
    positions = haplotype.positions
    # Two bases are in the same block if no indel lies between them.
    block_indices = np.append(0, np.cumsum((np.diff(positions) != 1) | (positions[:-1] == INSERTED)))
    pair_count = int(depth * len(positions) / (2 * read_length))
    for first_pair in range(0, pair_count, _PAIR_BATCH_SIZE):
        batch_size = min(_PAIR_BATCH_SIZE, pair_count - first_pair)
        normal_lengths = random.normal(2.7 * read_length, 0.5 * read_length, batch_size)
        fragment_lengths = normal_lengths.clip(read_length, 5 * read_length).astype(int)
        fragment_starts = random.integers(len(positions) - fragment_lengths + 1)
        starts = np.stack([fragment_starts, fragment_starts + fragment_lengths - read_length], axis=1).ravel()
        base_text, quality_text = _sequence_reads(random, haplotype.bases, starts, read_length, error_rate)
        is_gapless = (block_indices[starts] == block_indices[starts + read_length - 1]).tolist()
        alignments = [
            (position, f"{read_length}M") if has_no_gap else _align_read(positions[start : start + read_length])
            for start, position, has_no_gap in zip(starts.tolist(), positions[starts].tolist(), is_gapless, strict=True)
        ]
        for read_index, (position, cigar) in enumerate(alignments):
            mate_position = alignments[read_index ^ 1][0]
            if min(position, mate_position) < 0:
                continue
            pair_index, is_right_mate = divmod(read_index, 2)
            template_length = (abs(mate_position - position) + read_length) * (-1 if is_right_mate else 1)
            flags = _PAIR_FLAGS[pair_index & 1][is_right_mate]
            text_slice = slice(read_index * read_length, (read_index + 1) * read_length)
            yield (
                f"{name_prefix}{first_pair + pair_index}\t{flags}\t{contig}\t{position + 1}\t60\t{cigar}\t=\t"
                f"{mate_position + 1}\t{template_length}\t{base_text[text_slice]}\t{quality_text[text_slice]}\tRG:Z:a\n"
            )


def _sequence_reads(
    random: np.random.Generator,
    bases: NDArray[np.uint8],
    starts: NDArray[np.int64],
    read_length: int,
    error_rate: float,
) -> tuple[str, str]:
    """Return the concatenated bases and qualities of the reads of `read_length` at `starts` of `bases`.

    `random` draws the qualities, and substitutions at `error_rate`.
    """
    reads = np.lib.stride_tricks.sliding_window_view(bases, read_length)[starts]
    qualities = _CORRECT_BASE_QUALITIES[random.integers(len(_CORRECT_BASE_QUALITIES), size=reads.shape, dtype=np.uint8)]
    # A quarter of the random bases equal the original.
    error_indices = random.integers(reads.size, size=random.binomial(reads.size, error_rate * 4 / 3))
    reads.flat[error_indices] = CODE_TO_CHARACTER[random.integers(4, size=len(error_indices))]
    qualities.flat[error_indices] = random.choice(_ERROR_BASE_QUALITIES, len(error_indices))
    return reads.tobytes().decode(), (qualities + PHRED_OFFSET).tobytes().decode()


def _align_read(positions: NDArray[np.int64]) -> tuple[int, str]:
    """Return the 0-based start and the CIGAR of a read whose bases have `positions`. The start may be `_UNALIGNED`."""
    aligned_offsets = np.flatnonzero(positions != INSERTED)
    if len(aligned_offsets) < _MIN_ALIGNED_LENGTH:
        return _UNALIGNED, ""
    is_before_gap = (np.diff(aligned_offsets) > 1) | (np.diff(positions[aligned_offsets]) > 1)
    blocks = np.split(aligned_offsets, np.flatnonzero(is_before_gap) + 1)

    def measure_gap(left_block: NDArray[np.intp], right_block: NDArray[np.intp]) -> tuple[int, int]:
        """Return the inserted and the deleted length between the offsets in `left_block` and in `right_block`."""
        inserted_length = int(right_block[0] - left_block[-1] - 1)
        deleted_length = int(positions[right_block[0]] - positions[left_block[-1]] - 1)
        return inserted_length, deleted_length

    def compute_gap_penalty(left_block: NDArray[np.intp], right_block: NDArray[np.intp]) -> int:
        """Return how much more than a clip the gap between `left_block` and `right_block` costs."""
        return sum(measure_gap(left_block, right_block)) + _GAP_OPEN_MINUS_CLIP_PENALTY

    while len(blocks) > 1 and len(blocks[0]) <= min(compute_gap_penalty(*blocks[:2]), len(aligned_offsets) // 2):
        blocks.pop(0)
    while len(blocks) > 1 and len(blocks[-1]) <= compute_gap_penalty(*blocks[-2:]):
        blocks.pop()
    operations = [(int(blocks[0][0]), "S"), (len(blocks[0]), "M")]
    for left_block, right_block in itertools.pairwise(blocks):
        inserted_length, deleted_length = measure_gap(left_block, right_block)
        operations += [(inserted_length, "I"), (deleted_length, "D"), (len(right_block), "M")]
    operations.append((len(positions) - 1 - int(blocks[-1][-1]), "S"))
    return int(positions[blocks[0][0]]), "".join(f"{length}{operator}" for length, operator in operations if length)
