"""Expression tables that are recognized by their signature: GCT, PCL, CDT, GEO's tables and featureCounts."""

import itertools
import re
from collections.abc import Iterator

from genokern.errors import InputError
from genokern.formats.matrices.reserved_names import ANNOTATION
from genokern.formats.matrices.table_head import Line, TableHead
from genokern.formats.matrices.table_header import trim_empty_fields
from genokern.formats.matrices.table_layout import TableLayout, infer_layout
from genokern.formats.tables.dialect import Row, detect_separators, split_rows
from genokern.io.input_files import decode_lines

_GCT_VERSION = re.compile(rb'"?#(1\.[23])"?[\s,;]*')
_GEO_PREFIXES = (b"!", b"^", b"#", b'"!', b'"^', b'"#')
_GEO_TABLE_START = re.compile(rb'"?!(\w+)_table_begin', re.IGNORECASE)
_GEO_FORMATS = {"series_matrix": "GEO series matrix", "dataset": "GEO SOFT dataset"}
_GEO_SAMPLE = re.compile(r"GSM\d+")
_CLUSTER_KEYWORD = re.compile(rb"\bG(?:WEIGHT|ORDER)\b|^\W?(?:EWEIGHT|EORDER|AID\b.*\bARRY\d+X)\b")
_CLUSTER_COLUMNS = frozenset(["NAME", "GWEIGHT", "GORDER"])
_CLUSTER_ROWS = frozenset(["AID", "EWEIGHT", "EORDER"])
_MAX_CLUSTER_ANNOTATION_ROWS = 100
_FEATURECOUNTS_COLUMNS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]
_FEATURECOUNTS_ATTRIBUTES = re.compile(rb'"--extraAttributes"\s+"([^"]*)"')


def detect_layout(head: TableHead, transpose: bool) -> TableLayout:
    """Return the layout that the format of `head` specifies, or else the result of `infer_layout` with `transpose`."""
    first_lines = list(itertools.islice(_iterate_nonblank_lines(head), 3))
    if not first_lines:
        raise InputError(f"{head.path} is empty")
    if version := _GCT_VERSION.fullmatch(first_lines[0].text):
        return _read_gct_layout(head, first_lines[0].line_number, version[1].decode())
    for line in itertools.takewhile(lambda line: line.text.startswith(_GEO_PREFIXES), _iterate_nonblank_lines(head)):
        if table_start := _GEO_TABLE_START.match(line.text):
            return _read_geo_layout(head, line.line_number, table_start[1].decode().lower())
    # The substring test avoids a regular expression search in the long lines of a wide table.
    keyword_lines = [
        line.text for line in first_lines if any(word in line.text for word in (b"WEIGHT", b"ORDER", b"AID"))
    ]
    cluster_layout = _read_cluster_layout(head) if any(map(_CLUSTER_KEYWORD.search, keyword_lines)) else None
    if cluster_layout:
        return cluster_layout

    # The command line in featureCounts' comment names the attributes between Length and the counts.
    attributes = _FEATURECOUNTS_ATTRIBUTES.search(first_lines[0].text)
    layout = infer_layout(head, transpose, attributes[1].decode("ascii", "replace").split(",") if attributes else ())
    if layout.column_names[: len(_FEATURECOUNTS_COLUMNS)] == _FEATURECOUNTS_COLUMNS:
        layout.format_name = "featureCounts"
        # Unless they were renamed, the samples are the paths of their alignments.
        is_sample = [name.lower().endswith((".bam", ".sam")) for name in layout.column_names]
        if True in is_sample and all(is_sample[is_sample.index(True) :]):
            layout.filtered_columns |= dict.fromkeys(range(1, is_sample.index(True)), ANNOTATION)
    return layout


def _iterate_nonblank_lines(head: TableHead, first_line_number: int = 1) -> Iterator[Line]:
    return (line for line in head.iterate_lines(first_line_number) if line.text.strip(b" \t,;"))


def _open_rows(head: TableHead, first_line_number: int) -> tuple[str, Iterator[Row]]:
    """Return the separator, which a spreadsheet may have changed, and the rows from `first_line_number` on."""
    sample = head.read_sample(first_line_number)
    has_tabs = "\t" in next(filter(str.strip, sample), "\t")
    separator = "\t" if has_tabs else detect_separators(sample)[0]

    def iterate_rows() -> Iterator[Row]:
        for line in head.iterate_lines(first_line_number):
            lines = decode_lines(line.text, head.path, line.line_number)
            yield from split_rows(lines, separator, head.path, line.line_number)

    return separator, iterate_rows()


def _read_gct_layout(head: TableHead, version_line_number: int, version: str) -> TableLayout:
    """Return the layout of GCT `version`, whose signature is at `version_line_number`.

    The next line has the numbers of rows and samples and, in version 1.3, of metadata columns and metadata rows.
    """
    size_line = next(_iterate_nonblank_lines(head, version_line_number + 1), Line(version_line_number + 1, b""))
    dimensions = re.findall(rb'[^\s,;"]+', size_line.text)
    dimension_count = 4 if version == "1.3" else 2
    if len(dimensions) not in (2, dimension_count) or not all(word.isdigit() and len(word) < 12 for word in dimensions):
        raise InputError(f"{head.path}, line {size_line.line_number}: GCT {version} needs {dimension_count} dimensions")
    # Version 1.2 always has one metadata column, Description.
    row_count, sample_count, metadata_column_count, metadata_row_count = [*map(int, dimensions), 1, 0][:4]

    separator, rows = _open_rows(head, size_line.line_number + 1)
    header_rows = list(itertools.islice(rows, 1 + metadata_row_count))
    if len(header_rows) <= metadata_row_count:
        raise InputError(f"{head.path} is truncated: it ends inside its GCT header")
    names = trim_empty_fields(header_rows[0].fields)
    column_count = 1 + metadata_column_count + sample_count
    if len(names) != column_count:
        raise InputError(
            f"{head.path}, line {header_rows[0].line_number}: the header has {len(names):,} fields, but line "
            f"{size_line.line_number} declares {column_count:,}, of which {sample_count:,} are samples"
        )
    return TableLayout(
        format_name=f"GCT {version}",
        separator=separator,
        header_line_number=header_rows[0].line_number,
        skipped_line_count=header_rows[-1].line_number,
        column_names=names,
        name_column=0,
        filtered_columns=dict.fromkeys(range(1, 1 + metadata_column_count), ANNOTATION),
        filtered_rows=[(row.fields[0], ANNOTATION) for row in header_rows[1:]],
        row_count=row_count,
    )


def _read_geo_layout(head: TableHead, marker_line_number: int, table_kind: str) -> TableLayout:
    """Return the layout of the GEO table of `table_kind`, whose start marker is at `marker_line_number`.

    A dataset has annotations before and after the columns of its samples.
    """
    if table_kind not in _GEO_FORMATS:
        raise InputError(
            f"{head.path}, line {marker_line_number}: a GEO {table_kind} table is not an expression matrix; "
            "use the series matrix file or the GDS file"
        )
    separator, rows = _open_rows(head, marker_line_number + 1)
    header = next(rows, None)
    if header is None:
        raise InputError(f"{head.path} is truncated: it ends at the start of its table")
    first_row = next(rows, None)
    if first_row is not None and first_row.fields[0].lower() == f"!{table_kind}_table_end":
        raise InputError(f"{head.path} contains no values; GEO stores those of sequencing in supplementary files")
    names = trim_empty_fields(header.fields)
    annotation_columns = []
    if table_kind == "dataset":
        annotation_columns = [index for index in range(1, len(names)) if not _GEO_SAMPLE.fullmatch(names[index])]
        if len(annotation_columns) == len(names) - 1:
            # The samples were renamed.
            annotation_columns = [1]
    return TableLayout(
        format_name=_GEO_FORMATS[table_kind],
        separator=separator,
        header_line_number=header.line_number,
        skipped_line_count=header.line_number,
        column_names=names,
        name_column=0,
        filtered_columns=dict.fromkeys(annotation_columns, ANNOTATION),
        end_marker=f"!{table_kind}_table_end".encode(),
    )


def _read_cluster_layout(head: TableHead) -> TableLayout | None:
    """Return the layout of PCL or CDT, whose annotations end at the column GWEIGHT and the row EWEIGHT.

    Return None if the first line is not their header.
    """
    separator, rows = _open_rows(head, 1)
    header, *next_rows = list(itertools.islice(rows, 1 + _MAX_CLUSTER_ANNOTATION_ROWS)) or [Row(1, [])]
    names = trim_empty_fields(header.fields)
    keyword_columns = [index for index, name in enumerate(names) if index and name in _CLUSTER_COLUMNS]
    if not keyword_columns:
        return None
    # AID is also a gene. As a keyword, it labels the IDs of the array tree, such as ARRY0X.
    keyword_rows = [
        index
        for index, row in enumerate(next_rows)
        if row.fields[0] in _CLUSTER_ROWS and (row.fields[0] != "AID" or "ARRY" in "".join(row.fields))
    ]
    annotation_rows = next_rows[: max(keyword_rows, default=-1) + 1]
    name_column = int(names[0] == "GID")
    return TableLayout(
        format_name="CDT" if name_column else "PCL",
        separator=separator,
        header_line_number=header.line_number,
        skipped_line_count=[header, *annotation_rows][-1].line_number,
        column_names=names,
        name_column=name_column,
        filtered_columns={index: ANNOTATION for index in range(keyword_columns[-1] + 1) if index != name_column},
        filtered_rows=[(row.fields[0], ANNOTATION) for row in annotation_rows],
    )
