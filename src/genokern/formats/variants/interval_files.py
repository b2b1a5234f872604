"""The formats of a file of regions: BED, Picard's interval list, GATK's list, VCF, and tables with a header."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from genokern.errors import InputError
from genokern.formats.tables.dialect import Row, detect_separators, split_rows

type Interval = tuple[str, int, int]
"""A contig with a 0-based start and an exclusive stop."""
CONTIG_END = 2**31
"""A stop beyond the end of any contig."""

_REGION_PATTERN = re.compile(r"(.+):([\d,]{1,24})(?:(\+)|(-)([\d,]{0,24}))?")
# pandas writes 100000.0 and R writes 1e+05. A spreadsheet's 1.23E+08 has lost digits, and 1.000 may be a thousand.
_POSITION = re.compile(r"[0-9]{1,18}(\.0)?|[1-9](\.[0-9]{1,4})?e\+(0[4-9]|1[0-7])")
_BED_RECORD = re.compile(r'[^\s"]+[ \t]+[0-9]+[ \t]+[0-9]+(\s|$)')
_BED_DIRECTIVE = re.compile(r"(track|browser)( +[a-z]|$)")
_SAM_HEADER = re.compile(r"@(HD|SQ)\s")
_INTERVAL_LIST_RECORD = re.compile(r"[^\t]+\t[0-9]+\t[0-9]+\t[+-]\t[^\t]*$")
_BED_NAME = re.compile(r"\.bed(\.\w+)?$", re.IGNORECASE)
_INTERVAL_LIST_NAME = re.compile(r"\.interval_list(\.\w+)?$", re.IGNORECASE)
_SIGNATURE_LINE_COUNT = 20
_COLUMN_NAMES = (
    ("chrom", "chr", "chromosome", "seqnames", "contig"),
    ("start", "chromstart"),
    ("end", "chromend", "stop"),
)
_INTERVAL_LIST_DESCRIPTION = "an interval list (1-based, inclusive)"


class _TableLayout(NamedTuple):
    """The columns and the coordinate system of a table of intervals."""

    description: str = "BED (0-based, end excluded)"
    columns: tuple[int, ...] = (0, 1, 2)
    """The indices of the contig, the start and the end."""
    first_position: int = 0
    """The coordinate of a contig's first base."""


def parse_region(text: str, lengths: Mapping[str, int]) -> Interval:
    """Return the interval of `text`: a contig, or a 1-based inclusive span like `chr1:5-9`, `chr1:5` or `chr1:5-`."""
    match = None if text in lengths else _REGION_PATTERN.fullmatch(text)
    if not match:
        return text, 0, CONTIG_END
    contig, start_text, plus, hyphen, stop_text = match.groups("")
    start = int(start_text.replace(",", "") or 0)
    stop = int(stop_text.replace(",", "") or (CONTIG_END if plus or hyphen else start))
    if stop == 0 or start > min(stop, lengths.get(contig, CONTIG_END)):
        raise InputError(f"the region {text} starts after its end, or after its contig's; write it like chr1:100-200")
    return contig, max(start - 1, 0), stop


def get_contig_alias(contig: str) -> str:
    """Return the name of `contig` in the other convention: without the prefix `chr` if it has one, else with it."""
    return contig[3:] if contig.lower().startswith("chr") else f"chr{contig}"


def parse_interval_file(lines: list[str], path: str, lengths: Mapping[str, int]) -> tuple[str, list[Interval]]:
    """Return a description of the format of `lines`, which were read from `path`, and their intervals."""
    first_lines = [line for _, line in itertools.islice(_number_data_lines(lines), _SIGNATURE_LINE_COUNT)]
    if lines and lines[0].startswith("##fileformat=VCF"):
        return "the REF alleles of a VCF", [_parse_vcf_record(row, path, lengths) for row in _split_records(lines)]
    has_sam_header = any(map(_SAM_HEADER.match, first_lines))
    is_interval_list_body = bool(first_lines) and all(map(_INTERVAL_LIST_RECORD.match, first_lines))
    if has_sam_header or (is_interval_list_body and not _BED_NAME.search(path)):
        return _INTERVAL_LIST_DESCRIPTION, list(_parse_interval_list(lines, path, lengths))
    has_bed_records = any(map(_BED_RECORD.match, first_lines))
    if not has_bed_records and any(_is_region_text(line.strip('"'), lengths) for line in first_lines):
        return "a list of regions (1-based, inclusive)", list(_parse_region_list(lines, path, lengths))
    if _INTERVAL_LIST_NAME.search(path):
        return _INTERVAL_LIST_DESCRIPTION, list(_parse_interval_list(lines, path, lengths))
    if has_bed_records:
        rows = _split_records(lines, include_comments=True)
    else:
        table_lines = ["" if _BED_DIRECTIVE.match(line) else line for line in lines]
        rows = split_rows(table_lines, detect_separators(table_lines)[0], path)
    return _parse_table(rows, path, lengths)


def _number_data_lines(lines: Iterable[str], include_comments: bool = False) -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and the stripped text of each of `lines` that is not empty or a directive of BED."""
    for line_number, line in enumerate(lines, 1):
        text = line.strip()
        if text.strip(",;\t") and not _BED_DIRECTIVE.match(text) and (include_comments or not text.startswith("#")):
            yield line_number, text


def _split_records(lines: Iterable[str], include_comments: bool = False) -> Iterator[Row]:
    """Yield the rows of `lines` in a format whose fields have no quotes: at tabs, or in BED at any whitespace."""
    for line_number, line in _number_data_lines(lines, include_comments):
        fields = line.split() if "\t" not in line or _BED_RECORD.match(line) else line.split("\t")
        yield Row(line_number, [field.strip() for field in fields])


def _is_region_text(text: str, lengths: Mapping[str, int]) -> bool:
    """Return whether `text` is a span like `chr1:5-9`, or a contig of `lengths` with or without the prefix `chr`."""
    if any(name in lengths for name in (text, f"chr{text}", text.removeprefix("chr"))):
        return True
    match = _REGION_PATTERN.fullmatch(text)
    return bool(match and (match[1] in lengths or (match[4] and re.fullmatch(r"[\w.]+", match[1]))))


def _parse_region_list(lines: list[str], path: str, lengths: Mapping[str, int]) -> Iterator[Interval]:
    """Yield the interval of each of `lines`, which have one region text each."""
    for line_number, line in _number_data_lines(lines):
        yield _parse_listed_region(line.strip('"'), line_number, path, lengths)


def _parse_listed_region(text: str, line_number: int, path: str, lengths: Mapping[str, int]) -> Interval:
    """Return the interval of the region `text`. An error names `path` and `line_number`."""
    if not _is_region_text(text, lengths):
        raise InputError(f"{path}, line {line_number}: expected a contig of the reads or a span like chr1:100-200")
    try:
        interval = parse_region(text, lengths)
    except InputError as error:
        raise InputError(f"{path}, line {line_number}: {error}") from None
    _validate_contig(interval[0], line_number, path, lengths)
    return interval


def _parse_interval_list(lines: list[str], path: str, lengths: Mapping[str, int]) -> Iterator[Interval]:
    """Yield the intervals of Picard's format. The contigs of its SAM header must not contradict `lengths`."""
    header_lengths = {}
    layout = _TableLayout(_INTERVAL_LIST_DESCRIPTION, first_position=1)
    for row in _split_records(lines):
        if row.fields[0] == "@SQ":
            tags = {field[:3]: field[3:] for field in row.fields}
            header_lengths[tags.get("SN:")] = tags.get("LN:")
        elif not row.fields[0].startswith("@"):
            if len(row.fields) == 1:
                interval = _parse_listed_region(row.fields[0], row.line_number, path, lengths)
            else:
                interval = _parse_row(row, layout, path, lengths)
            contig = interval[0]
            if header_lengths.get(contig) not in (None, str(lengths[contig])):
                raise InputError(
                    f"{contig} has {header_lengths[contig]} bases in the header of {path} but {lengths[contig]} in "
                    "that of the reads; use an interval list of the same assembly"
                )
            yield interval


def _parse_vcf_record(row: Row, path: str, lengths: Mapping[str, int]) -> Interval:
    """Return the interval of the REF allele of the VCF record `row`."""
    if len(row.fields) < 4 or not _POSITION.fullmatch(row.fields[1]):
        raise InputError(f"{path}, line {row.line_number}: expected a VCF record with CHROM, POS, ID and REF")
    _validate_contig(row.fields[0], row.line_number, path, lengths)
    start = max(int(Decimal(row.fields[1])) - 1, 0)
    return row.fields[0], start, start + len(row.fields[3])


def _parse_table(rows: Iterator[Row], path: str, lengths: Mapping[str, int]) -> tuple[str, list[Interval]]:
    """Return the description and the intervals of `rows`: any title, comments and header, and then the data."""
    header: list[str] = []
    for row in rows:
        if not row.is_comment and _is_data_row(row, lengths):
            data_rows = itertools.chain([row], (later_row for later_row in rows if not later_row.is_comment))
            first_rows = list(itertools.islice(data_rows, _SIGNATURE_LINE_COUNT))
            layout = _infer_layout(header, first_rows, path, lengths)
            return layout.description, [
                _parse_row(row, layout, path, lengths) for row in itertools.chain(first_rows, data_rows)
            ]
        names = [field.lstrip("# ").lower() for field in row.fields]
        if _find_columns(names) or not (row.is_comment or _find_columns(header)):
            header = names[1:] if row.fields[0] == "#" else names
    return _TableLayout().description, []


def _is_data_row(row: Row, lengths: Mapping[str, int]) -> bool:
    """Return whether `row` is neither a title nor a header: it has a contig of `lengths` or a position."""
    names = row.fields[1:] if not row.fields[0] else row.fields
    if names[:3] == ["0", "1", "2"] and "0" not in lengths:
        # pandas writes this header for a frame without column names.
        return False
    return any(field in lengths for field in row.fields[:2]) or any(map(_POSITION.fullmatch, row.fields[1:3]))


def _find_columns(header: list[str]) -> tuple[int, ...] | None:
    """Return the indices of the contig, start and end among the lower-case names in `header`, if it has all three."""
    columns = [next((index for index, name in enumerate(header) if name in names), None) for names in _COLUMN_NAMES]
    return None if None in columns else tuple(index for index in columns if index is not None)


def _infer_layout(header: list[str], first_rows: list[Row], path: str, lengths: Mapping[str, int]) -> _TableLayout:
    """Return the layout of the table at `path` from its `header`, which may be empty, and its `first_rows`."""
    columns = _find_columns(header) or ((1, 2, 3) if header[:1] == [""] else (0, 1, 2))
    if all(len(row.fields) == len(header) + 1 for row in first_rows):
        # R and pandas write row names without a header field for them.
        has_contigs, has_shifted_contigs = (
            len(header) > columns[0] and all(row.fields[columns[0] + shift] in lengths for row in first_rows)
            for shift in (0, 1)
        )
        if has_contigs and has_shifted_contigs:
            raise InputError(
                f"{path}, line {first_rows[0].line_number}: the row has one field more than the header, and either of "
                "two columns could be the contig; save the table without row names, or name every column"
            )
        if has_shifted_contigs:
            columns = tuple(index + 1 for index in columns)
    if {"seqnames", "start", "end", "width"} <= set(header):
        return _TableLayout("a GRanges table (1-based, inclusive)", columns, first_position=1)
    return _TableLayout(columns=columns)


def _validate_contig(contig: str, line_number: int, path: str, lengths: Mapping[str, int]) -> None:
    """Raise an `InputError` that names `path` and `line_number` unless `lengths` has `contig`."""
    if contig not in lengths:
        alias = get_contig_alias(contig)
        hint = f"they have {alias}, so use matching names" if alias in lengths else "correct or remove the line"
        raise InputError(f"{path}, line {line_number}: the reads have no contig {contig}; {hint}")


def _parse_row(row: Row, layout: _TableLayout, path: str, lengths: Mapping[str, int]) -> Interval:
    """Return the interval in `row` according to `layout`, or raise an `InputError` that names `path` and the line."""
    if len(row.fields) > max(layout.columns):
        contig, start_text, stop_text = (row.fields[index] for index in layout.columns)
        if contig and _POSITION.fullmatch(start_text) and _POSITION.fullmatch(stop_text):
            start = int(Decimal(start_text)) - layout.first_position
            stop = int(Decimal(stop_text))
            if 0 <= start <= stop:
                _validate_contig(contig, row.line_number, path, lengths)
                return contig, start, stop
    raise InputError(
        f"{path}, line {row.line_number}: expected a contig, a start and an end that is not before it, as plain "
        f"integers; the file was read as {layout.description}"
    )
