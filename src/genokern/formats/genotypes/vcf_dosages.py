"""The most likely genotype of a VCF sample from its DS or GP field, as helpers for the kernel that parses records."""

import math

from genokern.jit.cpu import inline
from genokern.jit.memory import Pointer

NO_ALLELE = 255
MAX_VALUE_COUNT = 256
"""The capacity for the values of one subfield. With DS, the first is reserved for the reference allele."""
_TAB = ord("\t")
_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")
_SPACE = ord(" ")
_COLON = ord(":")
_COMMA = ord(",")
_POINT = ord(".")
_ZERO = ord("0")
_MINUS = ord("-")
_PLUS = ord("+")
_LOWER_E = ord("e")
_CASE_BIT = 0x20
# Dosages and probabilities are printed with few digits, so their sums can exceed the limit slightly.
_TOLERANCE = 0.02


@inline
def is_field_end(character: int) -> bool:
    """Return whether `character` ends a column of a record."""
    return (character == _TAB) | (character == _LINE_FEED) | (character == _CARRIAGE_RETURN)


@inline
def _is_subfield_end(character: int) -> bool:
    """Return whether `character` ends a key of FORMAT or a value of a sample."""
    return is_field_end(character) | (character == _COLON)


@inline
def find_format_key(text: Pointer, offset: int, key: tuple[int, ...]) -> int:
    """Return the index of the two-character `key` in the FORMAT column at `offset` of `text`, or -1."""
    key_index = 0
    while True:
        start = offset
        while not _is_subfield_end(text[offset]):
            offset += 1
        if offset - start == 2 and text[start] == key[0] and text[start + 1] == key[1]:
            return key_index
        if text[offset] != _COLON:
            return -1
        offset += 1
        key_index += 1


@inline
def _parse_float(text: Pointer, offset: int) -> tuple[int, float]:
    """Return the end and the value of the number at `offset`: -1 if it has no digits, and infinity if negative."""
    value = 0.0
    scale = 1.0
    has_point = False
    has_digits = False
    # Rounding errors give -0 and -0.000.
    is_negative = text[offset] == _MINUS
    offset += is_negative
    while _ZERO <= text[offset] <= _ZERO + 9 or (text[offset] == _POINT and not has_point):
        if text[offset] == _POINT:
            has_point = True
        else:
            value = 10 * value + (text[offset] - _ZERO)
            scale *= 10 if has_point else 1
            has_digits = True
        offset += 1
    if text[offset] | _CASE_BIT == _LOWER_E:
        factor = 10.0 if text[offset + 1] == _MINUS else 0.1
        offset += 2 if text[offset + 1] in (_MINUS, _PLUS) else 1
        exponent = 0
        while _ZERO <= text[offset] <= _ZERO + 9:
            exponent = min(10 * exponent + text[offset] - _ZERO, 99)
            offset += 1
        for _ in range(exponent):
            scale *= factor
    if is_negative and value > _TOLERANCE * scale:
        return offset, math.inf
    return offset, value / scale if has_digits else -1.0


@inline
def _call_from_dosages(dosages: Pointer, alternate_count: int) -> tuple[int, int]:
    """Return the two alleles nearest to the ALT `dosages`, or -1 twice if their sum exceeds 2.

    There are `alternate_count` dosages, from index 1 on, and they are overwritten. A tie gives the heterozygote.
    """
    dosages[0] = 2.0
    for allele in range(1, alternate_count + 1):
        dosages[0] -= dosages[allele]
    if dosages[0] < -_TOLERANCE:
        return -1, -1
    first = 0
    for allele in range(alternate_count + 1):
        first = allele if dosages[allele] > dosages[first] else first
    dosages[first] -= 1
    second = first
    for allele in range(alternate_count + 1):
        is_tie_with_homozygote = dosages[allele] == dosages[second] and second == first
        second = allele if dosages[allele] > dosages[second] or is_tie_with_homozygote else second
    return first, second


@inline
def _call_from_probabilities(probabilities: Pointer, genotype_count: int) -> tuple[int, int]:
    """Return the two alleles with the highest of the `probabilities`, or -1 twice if that exceeds 1.

    There are `genotype_count` probabilities, from index 1 on. A tie gives a missing call.
    """
    best_index = 0
    tie_count = 0
    for index in range(genotype_count):
        if probabilities[1 + index] > probabilities[1 + best_index]:
            best_index = index
            tie_count = 0
        tie_count += probabilities[1 + index] == probabilities[1 + best_index]
    if probabilities[1 + best_index] > 1 + _TOLERANCE:
        return -1, -1
    if tie_count > 1:
        return NO_ALLELE, NO_ALLELE
    # VCF lists the genotype j/k at the index k (k + 1) / 2 + j.
    second = 0
    while best_index > second:
        second += 1
        best_index -= second
    return best_index, second


@inline
def parse_imputed_call(text: Pointer, offset: int, key_index: int, is_dosage: bool, values: Pointer) -> tuple[int, int]:
    """Return the alleles from subfield `key_index` of the sample at `offset`, which is DS if `is_dosage`, else GP.

    They are `NO_ALLELE` if the subfield is missing, and -1 if it is invalid. `values` is a buffer of `MAX_VALUE_COUNT`.
    """
    for _ in range(key_index):
        while not _is_subfield_end(text[offset]):
            offset += 1
        if text[offset] != _COLON:
            return NO_ALLELE, NO_ALLELE
        offset += 1
    value_count = 0
    is_missing = False
    while value_count < MAX_VALUE_COUNT - 2:
        value_count += 1
        offset, value = _parse_float(text, offset)
        values[value_count] = value
        is_missing |= value < 0
        if text[offset] != _COMMA:
            break
        offset += 1
    if text[offset] > _SPACE and text[offset] != _COLON:
        return -1, -1
    if is_missing:
        return NO_ALLELE, NO_ALLELE
    return _call_from_dosages(values, value_count) if is_dosage else _call_from_probabilities(values, value_count)
