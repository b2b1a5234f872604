"""The one rule by which every plain table is split into fields.

The separator is the one that splits the most of the first lines into equally many fields. On a tie, the order is tab,
semicolon, comma, vertical bar, whitespace. Fields may be in double quotes, and lose their outer whitespace.
"""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from genokern.errors import InputError
from genokern.io.input_files import read_lines
from genokern.io.paths import PathLike

WHITESPACE = " "
"""The separator that represents any run of spaces and tabs."""
MISSING_VALUES = frozenset(["", "na", "nan", "n/a", "#n/a", "<na>", "null", "."])
"""Lower-case markers of a missing value in any column. Words that can be categories, such as `none`, are absent."""

_NAME_LIST_SEPARATORS = ("\t", ";", ",")
_SEPARATORS = (*_NAME_LIST_SEPARATORS, "|", WHITESPACE)
_SAMPLE_LINE_COUNT = 200
_COMMENT_PREFIXES = ("#", "!")
_NONBLANK = re.compile(r'[^\s;,|"]')
_WORD = re.compile(r"[^ \t]+")


class Row(NamedTuple):
    """One line of a table that has at least one non-empty field."""

    line_number: int
    """The 1-based number of the line."""
    fields: list[str]

    @property
    def is_comment(self) -> bool:
        """Whether the line starts with `#`. Some formats write their header that way."""
        return self.fields[0].startswith("#")


def read_rows(path: PathLike, allow_whitespace: bool = True) -> list[Row]:
    """Return the rows of the table at `path`, including its title, comments and header.

    If `allow_whitespace` is false, neither spaces nor vertical bars separate fields: a list of names may contain both.
    """
    lines = read_lines(path)
    separator = detect_separators(lines, allow_whitespace)[0]
    return list(split_rows(lines, separator, path))


def detect_separators(lines: Iterable[str], allow_whitespace: bool = True) -> list[str]:
    """Return the separators that fit `lines` equally well, the preferred one first. The list is never empty.

    A table of one column gets `WHITESPACE`, or a tab if `allow_whitespace` is false.
    """
    sample = _sample_lines(lines)
    separators = _SEPARATORS if allow_whitespace else _NAME_LIST_SEPARATORS
    line_counts = {separator: _count_consistent_lines(sample, separator) for separator in separators}
    max_line_count = max(line_counts.values())
    unsplit_count = sum(all(_count_fields(line, separator) < 2 for separator in separators) for line in sample)
    if max_line_count == 0 or unsplit_count > max_line_count + 1:
        # Punctuation on a few lines is part of their names. One line without a separator can be a title.
        return [WHITESPACE if allow_whitespace else "\t"]
    return [separator for separator in separators if line_counts[separator] == max_line_count]


def split_rows(lines: Iterable[str], separator: str, path: PathLike, first_line_number: int = 1) -> Iterator[Row]:
    """Yield the non-empty rows of `lines`. Invalid quoting raises an `InputError` that names `path` and the line."""
    for line_number, line in enumerate(lines, first_line_number):
        try:
            fields = split_fields(line, separator)
        except csv.Error:
            if not line.startswith(_COMMENT_PREFIXES):
                raise InputError(
                    f"{path}, line {line_number}: a quoted field does not end at a separator; "
                    "remove the stray quote, or the line break inside the field"
                ) from None
            fields = [line]
        if any(fields):
            yield Row(line_number, fields)


def split_fields(line: str, separator: str) -> list[str]:
    """Return the fields of `line` without quotes and outer whitespace. Invalid quoting raises `csv.Error`."""
    if '"' not in line:
        fields = _WORD.findall(line) if separator == WHITESPACE else line.split(separator)
    else:
        if separator == WHITESPACE:
            line = line.replace("\t", " ").strip()
        else:
            # The strict parser rejects padding after a closing quote.
            line = re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line)
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True), [])
    return [field.strip() for field in fields]


def parse_number(field: str) -> float:
    """Return the number in `field`, or NaN if it is not one."""
    try:
        return float(field)
    except ValueError:
        return math.nan


def _sample_lines(lines: Iterable[str]) -> list[str]:
    """Return the first non-blank lines. Of the comments above them, only the last is included: it may be the header."""
    last_comment: list[str] = []
    nonblank_lines = filter(_NONBLANK.search, lines)
    for line in nonblank_lines:
        if not line.startswith(_COMMENT_PREFIXES):
            following_lines = (line for line in nonblank_lines if not line.startswith(_COMMENT_PREFIXES))
            return [*last_comment, line, *itertools.islice(following_lines, _SAMPLE_LINE_COUNT)]
        last_comment = [line]
    return last_comment


def _count_consistent_lines(lines: Sequence[str], separator: str) -> int:
    """Return how many of `lines` have the most frequent field count, among counts of at least 2."""
    field_counts = Counter(_count_fields(line, separator) for line in lines)
    return max((line_count for field_count, line_count in field_counts.items() if field_count > 1), default=0)


def _count_fields(line: str, separator: str) -> int:
    """Return the number of fields in `line`, or 0 if its quoting is invalid for `separator`."""
    if separator != WHITESPACE and '"' not in line:
        return line.count(separator) + 1
    try:
        return len(split_fields(line, separator))
    except csv.Error:
        return 0
