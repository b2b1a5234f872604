"""The kernel that converts the calls of VCF records to .bed codes."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from genokern.formats.genotypes.packed_calls import MISSING_CODE, encode_dosage
from genokern.formats.genotypes.vcf_dosages import (
    MAX_VALUE_COUNT,
    NO_ALLELE,
    find_format_key,
    is_field_end,
    parse_imputed_call,
)
from genokern.jit.cpu import inline, kernel
from genokern.jit.loops import unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer

FIXED_FIELD_COUNT = 9
_ALT_FIELD_INDEX = 4
_ALLELE_COUNTER_COUNT = NO_ALLELE + 1
# A call such as `0/1` with its tab.
_SIMPLE_CALL_BYTES = 4
_TAB = ord("\t")
_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")
_SPACE = ord(" ")
_ZERO = ord("0")
_POINT = ord(".")
_SLASH = ord("/")
_BAR = ord("|")
_COLON = ord(":")
_HASH = ord("#")
_GENOTYPE_KEY = tuple(b"GT")
_DOSAGE_KEY = tuple(b"DS")
_PROBABILITY_KEY = tuple(b"GP")


class RecordColumn(IntEnum):
    """The columns that `encode_records` fills for each record."""

    START = 0
    """The offset of CHROM in the text."""
    ALT_STOP = 1
    """The offset of the tab after ALT."""
    MINOR_ALLELE = 2
    MAJOR_ALLELE = 3


class CallCounter(IntEnum):
    """The counters that `encode_records` increments."""

    HALF_CALLS = 0
    THIRD_ALLELE_CALLS = 1
    IMPUTED_CALLS = 2
    RECORDS_WITHOUT_CALLS = 3


class _VcfErrorCode(IntEnum):
    WRONG_FIELD_COUNT = 1
    GT_NOT_FIRST = 2
    INVALID_GT = 3
    INVALID_DOSAGE = 4


ERROR_MESSAGES: dict[int, str] = {
    _VcfErrorCode.WRONG_FIELD_COUNT: "the number of fields differs from the header's, or tabs do not separate them",
    _VcfErrorCode.GT_NOT_FIRST: "GT is not the first key of FORMAT",
    _VcfErrorCode.INVALID_GT: "a genotype is not like 0/1, 0|1, 1 or ./.; only haploid and diploid calls can be tested",
    _VcfErrorCode.INVALID_DOSAGE: "a value of DS is not a dosage from 0 to 2, or one of GP is not a probability",
}


@inline
def _is_phase_separator(character: int) -> bool:
    """Return whether `character` separates the alleles of a call."""
    return (character == _SLASH) | (character == _BAR)


@inline
def _parse_allele(text: Pointer, start: int) -> tuple[int, int]:
    """Return the end and the index of the allele at `start` of `text`. A missing allele is `NO_ALLELE`."""
    if text[start] == _POINT:
        return start + 1, NO_ALLELE
    stop = start
    allele = 0
    while _ZERO <= text[stop] <= _ZERO + 9:
        allele = min(10 * allele + text[stop] - _ZERO, NO_ALLELE)
        stop += 1
    return stop, allele


@inline
def _parse_simple_calls(text: Pointer, call_count: int, alleles: Pointer) -> bool:
    """Parse `call_count` calls of `text` into `alleles` in a vectorized loop, and return whether that succeeded.

    It does if all are like `0/1`, `1|1` or `./.`, each followed by a tab.
    """
    is_simple = text[3] == _TAB
    # Comparing bytes rather than shifted words keeps the SIMD lanes narrow.
    for sample in range(call_count if is_simple else 0):
        call = get_pointer(text, _SIMPLE_CALL_BYTES * sample)
        is_simple &= (call[3] == _TAB) & _is_phase_separator(call[1])
        for copy_index in unrolled(2):
            character = call[2 * copy_index]
            is_simple &= (character | 1 == _ZERO + 1) | (character == _POINT)
            alleles[2 * sample + copy_index] = NO_ALLELE if character == _POINT else character & 1
    return is_simple


@inline
def _find_most_frequent_allele(allele_counts: Pointer, excluded_allele: int) -> int:
    """Return the first allele other than `excluded_allele` with the maximum of `allele_counts`."""
    best_allele = 1 if excluded_allele == 0 else 0
    for allele in range(NO_ALLELE):
        is_better = allele != excluded_allele and allele_counts[allele] > allele_counts[best_allele]
        best_allele = allele if is_better else best_allele
    return best_allele


@inline
def _select_two_alleles(alleles: Pointer, sample_count: int, allele_counts: Pointer) -> tuple[int, int]:
    """Return the second most and the most frequent of the `alleles` of `sample_count` samples.

    `allele_counts` is a buffer of `_ALLELE_COUNTER_COUNT` integers.
    """
    for allele in range(_ALLELE_COUNTER_COUNT):
        allele_counts[allele] = 0
    for index in range(2 * sample_count):
        allele_counts[alleles[index]] += 1
    major_allele = _find_most_frequent_allele(allele_counts, -1)
    return _find_most_frequent_allele(allele_counts, major_allele), major_allele


@inline
def _encode_calls(alleles: Pointer, sample_count: int, minor_allele: int, major_allele: int, codes: Pointer) -> bool:
    """Write the `codes` for the copies of `minor_allele` in the `alleles` of `sample_count` samples.

    Return whether a call became missing although it has an allele, since it is incomplete or has a third allele.
    """
    minor = np.uint8(minor_allele)
    major = np.uint8(major_allele)
    has_filtered_calls = False
    for sample in range(sample_count):
        first = alleles[2 * sample]
        second = alleles[2 * sample + 1]
        dosage = np.uint8(np.uint8(first == minor) + np.uint8(second == minor))
        is_called = ((first == minor) | (first == major)) & ((second == minor) | (second == major))
        codes[sample] = np.uint8(encode_dosage(dosage)) if is_called else np.uint8(MISSING_CODE)
        has_filtered_calls |= (not is_called) & (first & second != NO_ALLELE)
    return has_filtered_calls


@inline
def _count_filtered_calls(
    alleles: Pointer, sample_count: int, minor_allele: int, major_allele: int, counters: Pointer
) -> None:
    """Add to `counters` the pairs of `alleles` that are half missing or include a third allele."""
    for sample in range(sample_count):
        first = alleles[2 * sample]
        second = alleles[2 * sample + 1]
        if (first == NO_ALLELE) != (second == NO_ALLELE):
            counters[CallCounter.HALF_CALLS.value] += 1
        elif first != NO_ALLELE:
            is_first_other = (first != minor_allele) & (first != major_allele)
            is_second_other = (second != minor_allele) & (second != major_allele)
            counters[CallCounter.THIRD_ALLELE_CALLS.value] += is_first_other | is_second_other


@kernel
def encode_records(
    buffer: NDArray[np.uint8],
    is_plink_export: bool,
    allele_buffer: NDArray[np.uint8],
    codes: NDArray[np.uint8],
    records: NDArray[np.int64],
    counters: NDArray[np.int64],
) -> tuple[int, int]:
    """Convert the calls of the records in `buffer`, up to the first invalid record. Header lines are skipped.

    Args:
        buffer: [byte]. VCF text that ends with a line ending, which stops every scan. It needs no padding.
        is_plink_export: Whether PLINK 2 wrote the file. It exports an uncertain call as a missing GT beside its DS.
            From other sources, a missing GT stays missing.
        allele_buffer: [sample, 2]. Scratch space for the alleles of one record.
        codes: [record, sample]. Receives the unpacked .bed codes, with the minor allele as the first.
        records: [record, RecordColumn]. An invalid record gets at least its `START`.
        counters: [CallCounter].

    Returns:
        A key of `ERROR_MESSAGES` or 0, and the number of valid records.
    """
    text = get_pointer(buffer, 0)
    alleles = get_pointer(allele_buffer, 0)
    allele_counts = allocate_stack(np.int64, _ALLELE_COUNTER_COUNT)
    values = allocate_stack(np.float64, MAX_VALUE_COUNT)
    sample_count = len(allele_buffer)
    offset = 0
    row = 0
    while offset < len(buffer):
        while text[offset] == _SPACE:
            offset += 1
        if is_field_end(text[offset]) or text[offset] == _HASH:
            while text[offset] != _LINE_FEED and text[offset] != _CARRIAGE_RETURN:
                offset += 1
            offset += 1
            continue

        records[row, RecordColumn.START.value] = offset
        format_start = offset
        for field_index in range(FIXED_FIELD_COUNT):
            format_start = offset
            while not is_field_end(text[offset]):
                offset += 1
            if text[offset] != _TAB:
                return _VcfErrorCode.WRONG_FIELD_COUNT.value, row
            if field_index == _ALT_FIELD_INDEX:
                records[row, RecordColumn.ALT_STOP.value] = offset
            offset += 1

        genotype_index = find_format_key(text, format_start, _GENOTYPE_KEY)
        if genotype_index > 0:
            return _VcfErrorCode.GT_NOT_FIRST.value, row
        has_genotypes = genotype_index == 0
        dosage_index = find_format_key(text, format_start, _DOSAGE_KEY)
        imputed_index = dosage_index if dosage_index >= 0 else find_format_key(text, format_start, _PROBABILITY_KEY)
        uses_imputed = imputed_index >= 0 and (is_plink_export or not has_genotypes)
        counters[CallCounter.RECORDS_WITHOUT_CALLS.value] += not (has_genotypes or uses_imputed)

        # The last call has no tab, so the general loop always parses it.
        simple_count = sample_count - 1
        may_be_simple = has_genotypes and offset + _SIMPLE_CALL_BYTES * sample_count <= len(buffer)
        if not (may_be_simple and _parse_simple_calls(get_pointer(text, offset), simple_count, alleles)):
            simple_count = 0
        offset += _SIMPLE_CALL_BYTES * simple_count
        allele_limit = 0
        for sample in range(simple_count, sample_count):
            stop = offset
            first = NO_ALLELE
            second = NO_ALLELE
            if has_genotypes:
                # Since VCF 4.4, a phase separator may also precede the first allele.
                allele_start = offset + _is_phase_separator(text[offset])
                stop, first = _parse_allele(text, allele_start)
                second = first
                if stop > allele_start and _is_phase_separator(text[stop]):
                    allele_start = stop + 1
                    stop, second = _parse_allele(text, allele_start)
                if stop == allele_start or not (is_field_end(text[stop]) or text[stop] in (_COLON, _SPACE)):
                    return _VcfErrorCode.INVALID_GT.value, row
            elif is_field_end(text[offset]):
                return _VcfErrorCode.WRONG_FIELD_COUNT.value, row
            if uses_imputed and first == NO_ALLELE:
                first, second = parse_imputed_call(text, offset, imputed_index, dosage_index >= 0, values)
                if first < 0:
                    return _VcfErrorCode.INVALID_DOSAGE.value, row
                counters[CallCounter.IMPUTED_CALLS.value] += first != NO_ALLELE
            while not is_field_end(text[stop]):
                stop += 1
            if (text[stop] == _TAB) != (sample < sample_count - 1):
                return _VcfErrorCode.WRONG_FIELD_COUNT.value, row
            alleles[2 * sample] = first
            alleles[2 * sample + 1] = second
            offset = stop + 1
            # This is one more than the maximum allele, where `NO_ALLELE` wraps around to 0.
            allele_limit = max(allele_limit, (first + 1) & NO_ALLELE, (second + 1) & NO_ALLELE)

        minor_allele, major_allele = 1, 0
        if allele_limit > 2:
            minor_allele, major_allele = _select_two_alleles(alleles, sample_count, allele_counts)
        if _encode_calls(alleles, sample_count, minor_allele, major_allele, get_pointer(codes, row * sample_count)):
            _count_filtered_calls(alleles, sample_count, minor_allele, major_allele, get_pointer(counters, 0))
        records[row, RecordColumn.MINOR_ALLELE.value] = minor_allele
        records[row, RecordColumn.MAJOR_ALLELE.value] = major_allele
        row += 1
    return 0, row
