"""Genotype calls in the layout of a .bed file: a 2-bit code for each call, with the first in the lowest bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import inline

MAGIC = b"\x6c\x1b\x01"
"""The first bytes of a variant-major .bed file."""
CALLS_PER_BYTE = 4
MISSING_CODE = 1
DOSAGE_TO_CODE = np.array([3, 2, 0, MISSING_CODE], np.uint8)
"""The codes for 0, 1 and 2 copies of the first allele. The last, which the index -1 selects, is for a missing call."""
TRANSPOSITION_BYTES = 64 << 20
"""The size of the temporary buffers of `transpose_calls`."""

_CODE_SHIFTS = np.arange(0, 8, 2, dtype=np.uint8)
_TRANSPOSITION_BATCH_BYTES = 2**22


@inline
def encode_dosage(dosage: Any) -> int:
    """Return `DOSAGE_TO_CODE[dosage]` for a `dosage` from 0 to 2, by arithmetic that the compiler can vectorize."""
    return 3 - dosage - (dosage >> 1)


def count_row_bytes(call_count: int) -> int:
    """Return the number of bytes in a row of `call_count` calls."""
    return -(-call_count // CALLS_PER_BYTE)


def pack_codes(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return `codes`, which are [row, call], as [row, byte] with zeros in the unused bits."""
    padded_codes = np.zeros((len(codes), CALLS_PER_BYTE * count_row_bytes(codes.shape[1])), np.uint8)
    padded_codes[:, : codes.shape[1]] = codes
    # The product gathers the codes of four bytes in the highest one.
    return (padded_codes.view("<u4") * np.uint32(0x01041040) >> 24).astype(np.uint8)


def unpack_codes(calls: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return `calls`, which are [row, byte], as codes [row, call], including those in the unused bits."""
    return np.bitwise_and(calls[:, :, None] >> _CODE_SHIFTS, 3).reshape(len(calls), -1)


def transpose_calls(calls: NDArray[np.uint8], variant_count: int) -> NDArray[np.uint8]:
    """Return `calls`, which have a row of `variant_count` calls for each sample, with a row for each variant."""
    variant_rows = np.empty((CALLS_PER_BYTE * calls.shape[1], count_row_bytes(len(calls))), np.uint8)
    batch_size = max(_TRANSPOSITION_BATCH_BYTES // len(calls), 1)
    for start in range(0, calls.shape[1], batch_size):
        stop = start + batch_size
        variant_rows[CALLS_PER_BYTE * start : CALLS_PER_BYTE * stop] = pack_codes(unpack_codes(calls[:, start:stop]).T)
    return variant_rows[:variant_count]
