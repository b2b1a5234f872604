"""Single cells of a table of numbers: their types, and the values that the compiled parser leaves to Python."""

import math
import re
from collections.abc import Iterable

from genokern.formats.matrices.float_parser import (
    HAS_COMMA,
    HAS_DECIMAL_COMMA,
    HAS_DECIMAL_POINT,
    HAS_POINT,
    IS_INTEGER,
)
from genokern.formats.tables.dialect import MISSING_VALUES
from genokern.formats.tables.escaping import remove_formula_guard

_MISSING_NUMBERS = MISSING_VALUES | {"none", "missing", "-", "--", "?"}
_DECIMAL = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)", re.ASCII)
_POSSIBLE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_DIGITS = r"\d{1,3}(?:[ '\u00a0\u202f\u2019]\d{3})+(?:[.,]\d*)?"
_NUMBER_PATTERN = rf"[-+\u2212]?(?:(?:{_GROUPED_DIGITS}|\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"
_ERROR_PATTERN = r"#(?:div/0!|[^\W\d]+[!?]|#{2,}|nv)|err:\d{3}"
_SPREADSHEET_ERROR = re.compile(_ERROR_PATTERN, re.IGNORECASE)
_NUMBER = re.compile(f"{_NUMBER_PATTERN}|{_ERROR_PATTERN}", re.IGNORECASE)
_DECORATED_NUMBER = re.compile(
    rf"[<>\u2264\u2265~($'=]* ?{_NUMBER_PATTERN}(?:[-)*]|\s?%|\s[^\W\d]{{1,6}}(?:/\w+)?)?", re.IGNORECASE
)


def unescape_field(field: str) -> str:
    """Return the raw `field` without its quotes, and without the formula guard that genokern's output adds."""
    if len(field) > 1 and field[0] == field[-1] == '"':
        field = field[1:-1].replace('""', '"').strip()
    return remove_formula_guard(field)


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or a marker of a missing number."""
    return cell.lower() in _MISSING_NUMBERS


def is_number(cell: str) -> bool:
    """Return whether `cell` is numeric, including invalid numbers with thousands separators, and formula errors."""
    return _NUMBER.fullmatch(cell) is not None


def is_spreadsheet_error(cell: str) -> bool:
    """Return whether `cell` is the result of a failed formula, such as `#DIV/0!`."""
    return _SPREADSHEET_ERROR.fullmatch(cell) is not None


def is_text_column(cells: Iterable[str]) -> bool:
    """Return whether `cells` have more distinct texts than numbers.

    Cells such as `<0.1` and `12 mg` count as numbers, and a repeated `n.d.` counts once. A condition with such cells
    is therefore parsed and rejected, where a column of text would be skipped.
    """
    number_count = 0
    texts = set()
    for cell in cells:
        if is_number(cell) or _DECORATED_NUMBER.fullmatch(cell):
            number_count += 1
        elif not is_missing(cell):
            texts.add(cell)
    return len(texts) > number_count


def parse_number(cell: str) -> tuple[float, int] | None:
    """Return the value of `cell`, NaN if it is missing, and its `float_parser` flags, or None if it is invalid."""
    text = cell.lower().replace("\u2212", "-")
    if text in _MISSING_NUMBERS:
        return math.nan, 0
    if not _DECIMAL.fullmatch(text):
        return None
    value = float(text.replace(",", "."))
    if "." in text:
        return value, HAS_POINT if _POSSIBLE_THOUSANDS.fullmatch(text) else HAS_POINT | HAS_DECIMAL_POINT
    if "," in text:
        return value, HAS_COMMA if _POSSIBLE_THOUSANDS.fullmatch(text) else HAS_COMMA | HAS_DECIMAL_COMMA
    return value, IS_INTEGER if value and math.isfinite(value) else 0
