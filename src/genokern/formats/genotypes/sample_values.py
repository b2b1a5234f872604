"""The numbers and categories in a column of a sample table."""

import math
import re
import unicodedata
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.genotypes.sample_tables import SampleColumn
from genokern.formats.tables.dialect import MISSING_VALUES

MISSING_CODE = -9
PARSING_BYTES_PER_SAMPLE = 400
"""The temporary memory of `parse_column` if all values differ."""
_MISSING_WORDS = MISSING_VALUES | {"missing", "-", "--", "?"}
# A column with more distinct numbers than this is a measurement, in which a word is an error.
_MAX_NUMERIC_CATEGORIES = 12
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?", re.ASCII)
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,' _\u2019])\d{3}(?:\1\d{3})*(?:[.,]\d+)?", re.ASCII)
_NUMBER_WITH_UNIT = re.compile(r"[$€£]? ?[-+]?\d[\d.,]*(\D*)", re.ASCII)
_SPREADSHEET_ERROR = re.compile(r"#[a-z/0]+[!?]|[-+]?inf(inity)?")


def is_missing_word(value: str) -> bool:
    """Return whether `value` marks a missing value."""
    return value.lower() in _MISSING_WORDS


def parse_column(
    column: SampleColumn, sample_indices: NDArray[np.int64], needs_scale: bool = False
) -> tuple[NDArray[np.float64], int]:
    """Return the values of `column` for `sample_indices`, with NaN for missing ones, and its number of categories.

    The number of categories is 0 for a column of numbers. Otherwise the values are the indices of the categories.
    Unless `needs_scale` is true, numbers that are certain only up to a common factor are accepted.

    Raises:
        InputError: A number is ambiguous, or a column of measurements contains text.
    """
    values = [column.values[index] for index in sample_indices.tolist()]
    levels = {value: _normalize_value(value) for value in dict.fromkeys(values)}
    numbers = {value: float(level.replace(",", ".")) for value, level in levels.items() if _NUMBER.fullmatch(level)}
    words = [value for value, level in levels.items() if value not in numbers and level not in _MISSING_WORDS]
    numbers = {value: number for value, number in numbers.items() if number != MISSING_CODE}
    # Among numbers, these are the missing values of Python and of PLINK 2.
    if not words or (numbers and set(words) <= {"None", "NONE"}):
        _validate_separators(column, {value: levels[value] for value in numbers}, needs_scale)
        return np.array([numbers.get(value, math.nan) for value in values]), 0
    _validate_categories(column, numbers, words, levels)
    categories = {level: index for index, level in enumerate(sorted({levels[value] for value in (*numbers, *words)}))}
    return np.array([categories.get(levels[value], math.nan) for value in values], np.float64), len(categories)


def _normalize_value(value: str) -> str:
    """Return `value` in lower case, with ASCII for compatibility characters and for the minus sign."""
    return value.lower() if value.isascii() else unicodedata.normalize("NFKC", value).lower().replace("\u2212", "-")


def _validate_separators(column: SampleColumn, numbers: dict[str, str], needs_scale: bool) -> None:
    """Raise an `InputError` if a point or comma in `numbers`, normalized text by value, may separate thousands."""
    for separator, other_separator in (",.", ".,"):
        separated_values = [value for value, text in numbers.items() if separator in text]
        if not separated_values or not all(_GROUPED_NUMBER.fullmatch(numbers[value]) for value in separated_values):
            continue
        # If all numbers have three digits after the separator, both readings differ only by a constant factor.
        unseparated_numbers = [text for text in numbers.values() if separator not in text]
        min_magnitude = 1 if separator == "," else 100
        has_ungrouped = any(
            other_separator in text or abs(float(text)) >= min_magnitude for text in unseparated_numbers
        )
        if has_ungrouped or (needs_scale and separator == ","):
            raise _create_thousands_error(column, separated_values[0])


def _validate_categories(
    column: SampleColumn, numbers: dict[str, float], words: list[str], levels: dict[str, str]
) -> None:
    """Raise an `InputError` unless `numbers` and `words` are labels, rather than measurements with some text."""
    for word in words:
        if _GROUPED_NUMBER.fullmatch(levels[word]):
            raise _create_thousands_error(column, word)
    unit_matches = (_NUMBER_WITH_UNIT.fullmatch(levels[word]) for word in words)
    unit_counts = Counter(match[1] for match in unit_matches if match)
    invalid_words = [word for word in words if _SPREADSHEET_ERROR.fullmatch(levels[word])]
    has_measurements = len(numbers) > len(words) and (
        len(numbers) > _MAX_NUMERIC_CATEGORIES or not all(number.is_integer() for number in numbers.values())
    )
    if invalid_words or has_measurements or max(unit_counts.values(), default=0) > _MAX_NUMERIC_CATEGORIES:
        word = (invalid_words or words)[0]
        raise InputError(
            f"{column.locate_value(word)} contains {word[:30]!r}, and is neither numbers nor a few categories; "
            "write only numbers, with NA for a missing value"
        )


def _create_thousands_error(column: SampleColumn, value: str) -> InputError:
    """Return the error for a `value` of `column` that may have a thousands separator."""
    return InputError(
        f"{column.locate_value(value)} contains {value!r}, which may have a thousands separator; "
        "write numbers without it"
    )
