"""The base and gap qualities with which the PairHMM scores a read."""

import math

import numpy as np

from genokern.calling.batches import EXPECTED_LOSS_SCALE
from genokern.formats.likelihoods.packed_regions import MAX_TEXT_QUALITY
from genokern.jit.cpu import inline
from genokern.jit.memory import Pointer

# GATK lowers a base quality under `_MIN_TRUSTED_QUALITY` to `_MIN_QUALITY`.
_MIN_TRUSTED_QUALITY = 18
_MIN_QUALITY = 6
_MAX_REPEAT_UNIT_LENGTH = 8
_MAX_REPEAT_COPY_COUNT = 20
# GATK's conservative model of PCR slippage, by the number of copies in a tandem repeat.
_GAP_QUALITIES = np.array(
    [round(41 - math.exp(copy_count / (3 * math.pi))) for copy_count in range(_MAX_REPEAT_COPY_COUNT + 1)], np.uint8
)
_ERROR_RATES = 10.0 ** (-np.maximum(np.arange(256), _MIN_QUALITY) / 10)
# For each base quality, the expected -log10 of the PairHMM's emission probability.
_EXPECTED_LOSSES = (
    -EXPECTED_LOSS_SCALE * ((1 - _ERROR_RATES) * np.log10(1 - _ERROR_RATES) + _ERROR_RATES * np.log10(_ERROR_RATES / 3))
).astype(np.int32)


@inline
def compute_gap_qualities(bases: Pointer, length: int, gap_qualities: Pointer) -> None:
    """Write the `gap_qualities` of the `length` `bases`. They are lower in a tandem repeat of at least four copies."""
    for index in range(length):
        gap_qualities[index] = _GAP_QUALITIES[1]
    for unit_length in range(1, _MAX_REPEAT_UNIT_LENGTH + 1):
        # The number of consecutive bases that equal the base one unit before them.
        run_length = 0
        for index in range(unit_length, length + 1):
            continues_run = index < length and bases[index] == bases[index - unit_length]
            if run_length >= 3 * unit_length and not continues_run:
                repeat_quality = _GAP_QUALITIES[min(run_length // unit_length + 1, _MAX_REPEAT_COPY_COUNT)]
                for repeat_index in range(index - run_length - unit_length, index):
                    gap_qualities[repeat_index] = min(gap_qualities[repeat_index], repeat_quality)
            run_length = (run_length + 1) * continues_run


@inline
def has_many_low_qualities(qualities: Pointer, length: int) -> bool:
    """Return whether over a third of the `length` `qualities` are under `_MIN_TRUSTED_QUALITY`.

    Lowering so many to `_MIN_QUALITY` can by itself disqualify a read that has no error.
    """
    low_quality_count = 0
    for index in range(length):
        low_quality_count += qualities[index] < _MIN_TRUSTED_QUALITY
    return 3 * low_quality_count > length


@inline
def convert_base_qualities(qualities: Pointer, length: int, mapping_quality: int, target: Pointer) -> None:
    """Write the `length` `qualities` of a read with `mapping_quality` to `target`, as the PairHMM takes them."""
    min_trusted_quality = _MIN_QUALITY if has_many_low_qualities(qualities, length) else _MIN_TRUSTED_QUALITY
    for index in range(length):
        quality = min(qualities[index], mapping_quality, MAX_TEXT_QUALITY)
        target[index] = quality if quality >= min_trusted_quality else _MIN_QUALITY


@inline
def compute_expected_loss(qualities: Pointer, length: int) -> int:
    """Return the -log10 likelihood that the `length` converted `qualities` predict, times `EXPECTED_LOSS_SCALE`."""
    expected_loss = 0
    for index in range(length):
        expected_loss += _EXPECTED_LOSSES[qualities[index]]
    return expected_loss
