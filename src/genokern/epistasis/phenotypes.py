"""Decoding a phenotype column into cases, controls and unknown samples."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.options import format_study_option
from genokern.errors import InputError
from genokern.formats.genotypes.sample_tables import SampleColumn
from genokern.formats.genotypes.sample_values import MISSING_CODE, is_missing_word
from genokern.formats.tables.dialect import parse_number
from genokern.input_summary import InputSummary

CONTROL = 0
CASE = 1
UNKNOWN = -1
_CLASS_WORDS = {
    **dict.fromkeys(["control", "controls", "ctrl", "unaffected", "false", "f", "no", "n"], CONTROL),
    **dict.fromkeys(["case", "cases", "affected", "true", "t", "yes", "y"], CASE),
}
# In a .fam file, 0 is defined as unknown, so its column is ambiguous only if 2 is this many times rarer than 0 and 1.
_RARE_CASE_FACTOR = 10
_MAX_REPORTED_VALUES = 3


class PhenotypeCoding(NamedTuple):
    """The meaning of each value of a column."""

    statuses: dict[str, int]
    """`CONTROL` or `CASE` by value. Other values are unknown."""
    control_label: str
    case_label: str


def is_quantitative(column: SampleColumn) -> bool:
    """Return whether `column` has a number that codes neither a class nor an unknown value."""
    return any(_is_measurement(value) for value in set(column.values))


def find_coding(column: SampleColumn, requested_coding: str | None, is_plink_file: bool) -> PhenotypeCoding:
    """Return the coding of `column`: `requested_coding`, such as `0/1`, or else the only one that fits its values."""
    value_counts = Counter(column.values)
    numbers = {value: _parse_code(value) for value in value_counts}
    if requested_coding is not None:
        return _apply_labels(numbers, *_split_coding(requested_coding))
    measurement = next(filter(_is_measurement, value_counts), None)
    if measurement is not None:
        raise InputError(
            f"{column.locate_value(measurement)} holds {measurement}, so the trait is quantitative; this test needs "
            f"controls and cases, coded 1/2 or 0/1, with -9 or NA for unknown, or as {_format_coding_option()} states"
        )
    code_counts = [sum(value_counts[value] for value in numbers if numbers[value] == code) for code in range(3)]
    words = {value: _CLASS_WORDS[value.lower()] for value in value_counts if value.lower() in _CLASS_WORDS}
    if words and any(code_counts):
        word = next(iter(words))
        raise InputError(
            f"{column.locate_value(word)} holds {word!r} beside numbers; "
            f"use one coding, or state it with {_format_coding_option()}, like 1/2"
        )
    if words:
        labels = [[word for word in words if words[word] == status] for status in (CONTROL, CASE)]
        return PhenotypeCoding(words, " or ".join(labels[CONTROL]) or "control", " or ".join(labels[CASE]) or "case")
    _validate_zero_code(column, code_counts, is_plink_file)
    if code_counts[0] and not code_counts[2]:
        return _apply_labels(numbers, "0", "1")
    return _apply_labels(numbers, "1", "2")


def decode_statuses(column: SampleColumn, coding: PhenotypeCoding) -> NDArray[np.int8]:
    """Return `CONTROL`, `CASE` or `UNKNOWN` for each sample of `column`."""
    return np.array([coding.statuses.get(value, UNKNOWN) for value in column.values], np.int8)


def select_statuses(
    column: SampleColumn, coding: PhenotypeCoding, selection_mask: NDArray[np.bool_], summary: InputSummary
) -> NDArray[np.int8]:
    """Return the statuses of the samples, `UNKNOWN` outside `selection_mask`, and record their counts in `summary`.

    Raises:
        InputError: A class has fewer than 2 samples.
    """
    statuses = decode_statuses(column, coding)
    unknown_mask = selection_mask & (statuses == UNKNOWN)
    if column.line_numbers is not None:
        absent_mask = unknown_mask & (column.line_numbers == 0)
        summary.add_filtered("samples", "not in the phenotype table", int(np.count_nonzero(absent_mask)))
        unknown_mask &= ~absent_mask
    other_values = []
    for value, count in Counter(column.values[index] for index in np.flatnonzero(unknown_mask).tolist()).items():
        if is_missing_word(value) or _parse_code(value) in (0, MISSING_CODE):
            summary.add_filtered("samples", "with no phenotype", count)
        else:
            other_values.append(value)
            is_reported = len(other_values) <= _MAX_REPORTED_VALUES
            reason = f"with the phenotype {value[:30]!r}" if is_reported else "with another phenotype"
            summary.add_filtered("samples", reason, count)

    statuses[~selection_mask] = UNKNOWN
    class_description = describe_classes(statuses, coding)
    if min(np.count_nonzero(statuses == CASE), np.count_nonzero(statuses == CONTROL)) < 2:
        filter_reasons = summary.format_reasons("samples")
        raise InputError(
            f"{column.label} has {class_description}; the test needs both classes, with at least 2 samples in each"
            + (f" (samples filtered out: {filter_reasons})" if filter_reasons else "")
            + (f"; give other codes as CONTROL/CASE with {_format_coding_option()}" if other_values else "")
        )
    summary.inferred["phenotype"] = f"{column.label}, with {class_description}"
    return statuses


def describe_classes(statuses: NDArray[np.int8], coding: PhenotypeCoding) -> str:
    """Return the numbers of cases and controls among `statuses`, with their codes."""
    return (
        f"{np.count_nonzero(statuses == CASE):,} cases (coded {coding.case_label}) and "
        f"{np.count_nonzero(statuses == CONTROL):,} controls (coded {coding.control_label})"
    )


def _format_coding_option() -> str:
    """Return the name of the option that states the coding, for a message."""
    return format_study_option("phenotype_coding")


def _parse_code(value: str) -> float:
    """Return the number in `value`, which may have a decimal comma, or NaN."""
    return parse_number(value.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _is_measurement(value: str) -> bool:
    """Return whether `value` is a number that codes neither a class nor an unknown value."""
    number = _parse_code(value)
    return not math.isnan(number) and number not in (0, 1, 2, MISSING_CODE)


def _split_coding(coding: str) -> tuple[str, str]:
    """Return the labels of controls and of cases in `coding`, which is like `0/1`."""
    control_label, _, case_label = (label.strip() for label in coding.partition("/"))
    if not control_label or not case_label or control_label.casefold() == case_label.casefold():
        raise InputError(
            f"{_format_coding_option()} must be the values of controls and cases, like 0/1 or 1/2, got {coding!r}"
        )
    return control_label, case_label


def _apply_labels(numbers: Mapping[str, float], control_label: str, case_label: str) -> PhenotypeCoding:
    """Return the coding in which each value of `numbers` has the status of the label that it equals."""
    statuses = {}
    for status, label in ((CONTROL, control_label), (CASE, case_label)):
        for value, number in numbers.items():
            if value.casefold() == label.casefold() or number == _parse_code(label):
                statuses[value] = status
    return PhenotypeCoding(statuses, control_label, case_label)


def _validate_zero_code(column: SampleColumn, code_counts: list[int], is_plink_file: bool) -> None:
    """Raise an `InputError` if the counts of 0, 1 and 2 suggest that 0 codes the controls although 2 occurs."""
    zero_count, one_count, two_count = code_counts
    is_ambiguous = (
        min(zero_count, one_count) > _RARE_CASE_FACTOR * two_count if is_plink_file else zero_count > two_count
    )
    if one_count and two_count and is_ambiguous:
        raise InputError(
            f"{column.label} holds 0 for {zero_count:,} samples, 1 for {one_count:,} and 2 for {two_count:,}, so it is "
            f"unclear whether 0 is a control or unknown; set {_format_coding_option()} to 0/1 or 1/2"
        )
