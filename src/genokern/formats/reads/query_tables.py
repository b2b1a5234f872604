"""The nucleotide sequences in the fields of a table or list, such as a spreadsheet of probes."""

import csv
import functools
import itertools
import re
from collections.abc import Iterable, Iterator

from genokern.dna.kmer_text import normalize_query
from genokern.errors import InputError
from genokern.formats.tables import dialect
from genokern.input_summary import InputSummary
from genokern.io.input_files import decode_lines

_UNAMBIGUOUS_BASES = b"ACGTNacgtn"
_SEQUENCE_CHARACTERS = "ACGTUNRYSWKMBDHVacgtunryswkmbdhv' -"
_NON_NUCLEOTIDE = re.compile(f"[^{_SEQUENCE_CHARACTERS}]")
_MIN_DISTINCTIVE_LENGTH = 12
"""A shorter field of nucleotide codes may be a word, such as `strand` or `tag`."""
_MAX_TITLE_WORD_LENGTH = 3
_MAX_IUPAC_FRACTION = 0.5
_SAMPLE_LINE_COUNT = 1000
_MAX_REPORTED_COLUMNS = 10
_BASE_RUN = re.compile(rf"[ACGTUacgtu]{{{_MIN_DISTINCTIVE_LENGTH}}}")
# Suppliers and GenBank print sequences in groups of 3 or 10 bases.
_GROUPED_BASES = re.compile(r"(?:\S{3} )++\S{1,3}|(?:\S{10} )++\S{1,10}")


def read_table_sequences(
    blocks: Iterable[tuple[bytes, int]], path: str, k: int, summary: InputSummary
) -> Iterator[bytes]:
    """Yield the sequences in the line `blocks` of the table at `path`, and note their columns in `summary`.

    Each row needs a sequence of at least `k` bases, except for the titles above the first such row.
    """
    # Lists of k-mers with optional counts have millions of lines, and need no dialect.
    kmer_list_pattern = re.compile(rb"(?:[ACGTNacgtn]{%d,}+(?:[\t ,;]\d++)?+\r?\n)++\n?" % k)
    row_pattern = None
    separator = None
    column_indices: set[int] = set()
    has_text = False
    has_other_columns = False
    for text, line_offset in blocks:
        if kmer_list_pattern.fullmatch(text):
            column_indices.add(0)
            row_pattern = None
            yield from text.translate(None, b",;0123456789").split()
            continue
        lines = decode_lines(text, path, line_offset + 1)
        separator = separator or _detect_separator(lines, k)
        for line_number, line in enumerate(lines, line_offset + 1):
            if row_pattern and (match := row_pattern.fullmatch(line)):
                yield match["bases"].encode()
                continue
            row = next(dialect.split_rows([line], separator or "\t", path, line_number), None)
            if row is None or row.is_comment:
                continue
            has_text = True
            sequences = _select_sequences(row, column_indices, path, k)
            has_other_columns |= bool(sequences) and len(row.fields) > 1
            column_indices.update(sequences)
            row_pattern = None
            if separator and len(sequences) == len(column_indices) == 1:
                row_pattern = _compile_row_pattern(separator, len(row.fields), min(column_indices), k)
            yield from sequences.values()
    if has_text and not column_indices:
        raise InputError(f"{path} has no sequence of {k} or more bases")
    if has_other_columns:
        column_numbers = " and ".join(str(index + 1) for index in sorted(column_indices)[:_MAX_REPORTED_COLUMNS])
        summary.inferred[f"sequences of {path}"] = f"column {column_numbers}"


@functools.lru_cache
def _compile_row_pattern(separator: str, field_count: int, column_index: int, k: int) -> re.Pattern[str]:
    """Return a pattern for lines of `field_count` fields whose only sequence has `k` or more bases in `column_index`.

    It is a fast path, which matches only lines for which `_select_sequences` returns exactly the group `bases`.
    """
    delimiter = re.escape(separator)
    field_character = rf'[^"\t{delimiter}]'
    sequence_character = f"[{_SEQUENCE_CHARACTERS.replace(separator, '')}]"
    non_sequence = rf"{sequence_character}*+(?=[!-~]){field_character}++"
    # Consecutive spaces are one separator, so they delimit no empty field.
    min_length = int(separator == dialect.WHITESPACE)
    max_length = min(k, _MIN_DISTINCTIVE_LENGTH) - 1
    value = rf"(?:{non_sequence}|{field_character}{{{min_length},{max_length}}}+)" if k > 1 else non_sequence
    other_field = f'(?:{value}|"{value}")'
    return re.compile(
        rf'(?!["\s]*#)(?:{other_field}{delimiter}){{{column_index}}}+'
        rf'(?P<quote>"?)(?P<bases>[ACGTNacgtn]{{{k},}}+)(?P=quote)'
        rf"(?:{delimiter}{other_field}){{{field_count - column_index - 1}}}"
    )


def _select_sequences(row: dialect.Row, column_indices: set[int], path: str, k: int) -> dict[int, bytes]:
    """Return the sequences of `row` by column index, or none for a title. Earlier rows had them in `column_indices`."""
    min_length = min(k, _MIN_DISTINCTIVE_LENGTH)
    sequences = {}
    max_length = 0
    for column_index, field in enumerate(row.fields):
        if len(field) >= min_length and (sequence := parse_sequence(field)):
            sequences[column_index] = sequence
            max_length = max(max_length, len(sequence))
    is_data = max_length >= k
    if is_data and len(sequences) == 1 and sequences.keys() == column_indices:
        return sequences
    for column_index, field in enumerate(row.fields):
        # In the other columns of a data row, a field with a run of bases is a name that contains a barcode.
        needs_sequence = column_index in column_indices or not is_data
        if needs_sequence and column_index not in sequences and _BASE_RUN.search(field):
            raise InputError(f"{path}, line {row.line_number}: expected only nucleotide codes, got {field[:80]!r}")
    if is_data:
        min_length = min(max_length, _MIN_DISTINCTIVE_LENGTH)
        return {index: sequence for index, sequence in sequences.items() if len(sequence) >= min_length}
    if column_indices or any(len(parse_sequence(field)) > _MAX_TITLE_WORD_LENGTH for field in row.fields):
        raise InputError(f"{path}, line {row.line_number}: expected a sequence of {k} or more bases")
    return {}


def _detect_separator(lines: list[str], k: int) -> str | None:
    """Return the dialect's separator for `lines`, or None if none has a sequence of about `k` bases.

    Titles and notes are excluded from the sample, since they would outnumber a list of one or two rows.
    """
    sequence_pattern = re.compile(rf"(?:[ACGTUNacgtun][ -]*+){{{min(k, _MIN_DISTINCTIVE_LENGTH // 2)}}}")
    sample = list(itertools.islice(filter(sequence_pattern.search, lines), _SAMPLE_LINE_COUNT))
    if not sample:
        return None
    separators = dialect.detect_separators(sample)
    return max(separators, key=lambda separator: sum(_has_sequence(line, separator, k) for line in sample))


def _has_sequence(line: str, separator: str, k: int) -> bool:
    """Return whether a field of `line` is a sequence of at least `k` bases."""
    try:
        return any(len(parse_sequence(field)) >= k for field in dialect.split_fields(line, separator))
    except csv.Error:
        return False


def parse_sequence(field: str) -> bytes:
    """Return the bases of `field`, or no bytes if it is not a nucleotide sequence."""
    if _NON_NUCLEOTIDE.search(field):
        return b""
    if " " in field and not _GROUPED_BASES.fullmatch(field):
        return b""
    bases = normalize_query(field.strip("'").encode())
    iupac_codes = bases.translate(None, _UNAMBIGUOUS_BASES)
    if not iupac_codes:
        return bases
    is_degenerate = len(bases) >= _MIN_DISTINCTIVE_LENGTH and len(iupac_codes) <= _MAX_IUPAC_FRACTION * len(bases)
    return bases if is_degenerate else b""
