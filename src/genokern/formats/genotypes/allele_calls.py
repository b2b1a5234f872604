"""The kernel that converts the calls of .ped and .tped files, which are pairs of allele names, to .bed codes."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from genokern.formats.genotypes.packed_calls import MISSING_CODE, encode_dosage
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import Pointer, cast_pointer, get_pointer

_CALL_BATCH_SIZE = 32
# A call such as ` A C` with its leading separator.
_SIMPLE_CALL_BYTES = 4
_ZERO = ord("0")
_POINT = ord(".")
_UPPER_N = ord("N")
_LOWER_A = ord("a")
_LOWER_Z = ord("z")
_SPACE = ord(" ")
_CASE_BIT = 0x20


class CallErrorCode(IntEnum):
    """The ways in which the calls of a line can be invalid."""

    THIRD_ALLELE = 1
    HALF_CALL = 2
    WRONG_FIELD_COUNT = 3


ERROR_MESSAGES: dict[int, str] = {
    CallErrorCode.THIRD_ALLELE: "has a third allele; split or remove that variant",
    CallErrorCode.HALF_CALL: "is half missing; write 0 0 for a missing call",
}


@inline
def _compute_allele_key(text: Pointer, start: int, stop: int) -> int:
    """Return a hash of the allele `text[start:stop]` that ignores case, or 0 if the allele is missing.

    The hash is unique for up to eight characters, and is the upper-case character itself for one.
    """
    key = 0
    for offset in range(start, stop):
        key = key * 257 + text[offset] - _CASE_BIT * (_LOWER_A <= text[offset] <= _LOWER_Z)
    return key * ((key != _ZERO) & (key != _POINT) & (key != _UPPER_N))


@inline
def _find_next_field(text: Pointer, offset: int, line_stop: int) -> tuple[int, int]:
    """Return the start and stop of the first field of `text` from `offset` on, which is empty at `line_stop`."""
    while offset < line_stop and text[offset] <= _SPACE:
        offset += 1
    stop = offset
    while text[stop] > _SPACE:
        stop += 1
    return offset, stop


@inline
def _encode_simple_calls(text: Pointer, allele_keys: Pointer, key_stride: int, codes: Pointer) -> bool:
    """Write the `codes` of `_CALL_BATCH_SIZE` calls of `text` in a vectorized loop, and return whether that succeeded.

    It does if each call is like ` A C`, and is missing or consists of the two `allele_keys` at `key_stride * call`.
    """
    is_simple = True
    for call in range(_CALL_BATCH_SIZE):
        word = cast_pointer(text, np.uint32)[call]
        first_key = allele_keys[key_stride * call]
        second_key = allele_keys[key_stride * call + 1]
        left = np.int32(word >> 8 & 255)
        right = np.int32(word >> 24)
        dosage = np.int32(left == first_key) + np.int32(right == first_key)
        is_missing = (left == _ZERO) & (right == _ZERO)
        is_called = dosage + np.int32(left == second_key) + np.int32(right == second_key) == 2
        has_separators = (word & 255 <= _SPACE) & (word >> 16 & 255 <= _SPACE)
        is_simple &= has_separators & (left != 0) & (right != 0) & (is_missing | is_called)
        codes[call] = MISSING_CODE if is_missing else encode_dosage(dosage)
    return is_simple


@kernel
def encode_allele_calls(
    buffer: NDArray[np.uint8],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    is_compound: bool,
    is_variant_major: bool,
    allele_keys: NDArray[np.int64],
    allele_spans: NDArray[np.int64],
    codes: NDArray[np.uint8],
) -> tuple[int, int, int]:
    """Convert the calls in `buffer[starts[line]:stops[line]]` for each line, up to the first invalid call.

    Args:
        buffer: [byte]. A line ending follows the calls of each line, and stops every scan.
        starts: [line].
        stops: [line].
        is_compound: Whether a call is one field of two characters rather than two fields.
        is_variant_major: Whether a line is a variant rather than a sample.
        allele_keys: [variant, 2]. The keys of the known alleles, or 0. New alleles are added.
        allele_spans: [2 * variant, 2]. Receives the start and stop in `buffer` of each new allele.
        codes: [line, call]. Receives the unpacked .bed codes.

    Returns:
        The value of a `CallErrorCode` or 0, with the index of the invalid line and call.
    """
    text = get_pointer(buffer, 0)
    line_count, call_count = codes.shape
    for line in range(line_count):
        offset = starts[line]
        line_stop = stops[line]
        call = 0
        # The first call has no leading separator. After a failed batch, the general code parses all its calls.
        next_batch_call = 1
        while call < call_count:
            first_slot = 2 * (line if is_variant_major else call)
            keys = get_pointer(allele_keys, first_slot)
            batch_stop = offset + _SIMPLE_CALL_BYTES * _CALL_BATCH_SIZE
            if (
                call >= next_batch_call
                and not is_compound
                and call + _CALL_BATCH_SIZE <= call_count
                and batch_stop <= line_stop
                and text[batch_stop] <= _SPACE
            ):
                batch_text = get_pointer(text, offset)
                batch_codes = get_pointer(codes, line * call_count + call)
                next_batch_call = call + _CALL_BATCH_SIZE
                # Each branch has a constant stride, which the vectorizer needs.
                if is_variant_major:
                    is_simple = _encode_simple_calls(batch_text, keys, 0, batch_codes)
                else:
                    is_simple = _encode_simple_calls(batch_text, keys, 2, batch_codes)
                if is_simple:
                    offset = batch_stop
                    call += _CALL_BATCH_SIZE
                    continue

            dosage = 0
            missing_count = 0
            for copy_index in range(2):
                if is_compound and copy_index:
                    start = offset - 1
                else:
                    start, offset = _find_next_field(text, offset, line_stop)
                if start == offset:
                    return CallErrorCode.WRONG_FIELD_COUNT.value, line, call
                if is_compound and not copy_index and offset - start != 2:
                    return CallErrorCode.HALF_CALL.value, line, call
                stop = start + 1 if is_compound else offset
                key = _compute_allele_key(text, start, stop)
                if (key != 0) & (key != keys[0]) & (key != keys[1]):
                    if keys[1]:
                        return CallErrorCode.THIRD_ALLELE.value, line, call
                    allele_index = int(keys[0] != 0)
                    keys[allele_index] = key
                    allele_spans[first_slot + allele_index, 0] = start
                    allele_spans[first_slot + allele_index, 1] = stop
                dosage += key == keys[0]
                missing_count += key == 0
            if missing_count == 1:
                return CallErrorCode.HALF_CALL.value, line, call
            codes[line, call] = MISSING_CODE if missing_count else encode_dosage(dosage)
            call += 1
        if _find_next_field(text, offset, line_stop)[0] < line_stop:
            return CallErrorCode.WRONG_FIELD_COUNT.value, line, call_count
    return 0, 0, 0
