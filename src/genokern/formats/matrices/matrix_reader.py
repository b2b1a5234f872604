"""Tables of numbers as R, pandas, spreadsheets and other tools save them, read in blocks on several threads."""

from collections.abc import Iterator

from genokern.errors import InputError
from genokern.formats.matrices.block_parser import COMMENT, BlockParser
from genokern.formats.matrices.float_parser import (
    HAS_COMMA,
    HAS_DECIMAL_COMMA,
    HAS_DECIMAL_POINT,
    HAS_POINT,
    IS_INTEGER,
)
from genokern.formats.matrices.matrix_types import NAME_BYTES, ReadContext, RowBatch, format_name
from genokern.formats.matrices.table_head import TableHead
from genokern.formats.matrices.table_layout import TableLayout
from genokern.formats.matrices.table_signatures import detect_layout
from genokern.formats.tables.escaping import remove_formula_guard
from genokern.io.input_streams import split_line_blocks
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_ordered

# Blocks are queued for parsing and then for their consumer. Each needs its text, its values and a copy of those.
_QUEUED_BLOCKS_PER_THREAD = 4
_BYTES_PER_QUEUED_BYTE = 5


def read_table(
    chunks: Iterator[bytes], path: PathLike, transpose: bool, context: ReadContext
) -> tuple[list[str], Iterator[RowBatch]]:
    """Return the column names and the rows of the table at `path`, whose content is `chunks`.

    `transpose` states that the columns are genes. It selects the reserved names, and does not transpose the result.
    """
    head = TableHead(split_line_blocks(chunks, path), path, context.budget)
    layout = detect_layout(head, transpose)
    context.budget.reserve("column names", NAME_BYTES * len(layout.column_names))
    parser = BlockParser(layout, path, rows_are_genes=not transpose)
    column_names = [remove_formula_guard(layout.column_names[index]) for index in parser.value_columns.tolist()]
    _summarize_layout(layout, column_names, context)
    blocks = _reserve_and_validate_blocks(head.iterate_blocks(layout.skipped_line_count), layout, path, context)
    return column_names, _parse_blocks(blocks, parser, layout, path, context)


def _summarize_layout(layout: TableLayout, column_names: list[str], context: ReadContext) -> None:
    """Record in `context` what `layout` infers and filters. `column_names` are those of the values."""
    inferred = context.summary.inferred
    inferred["format"] = layout.format_name
    inferred["header"] = f"line {layout.header_line_number}"
    if layout.name_column is None:
        inferred["names"] = "row numbers"
    else:
        label = layout.column_names[layout.name_column]
        inferred["names"] = f"column {layout.name_column + 1}" + (f" ({format_name(label)})" if label else "")
    inferred["values"] = f"columns {format_name(column_names[0])} to {format_name(column_names[-1])}"
    filtered_columns = ((layout.column_names[index], reason) for index, reason in layout.filtered_columns.items())
    context.add_filtered_names("columns", filtered_columns)


def _reserve_and_validate_blocks(
    blocks: Iterator[tuple[bytes, int]], layout: TableLayout, path: PathLike, context: ReadContext
) -> Iterator[tuple[bytes, int]]:
    """Yield `blocks` after reserving memory for them, and check that the format's end marker occurs."""
    max_queued_count = _QUEUED_BLOCKS_PER_THREAD * context.thread_count + 2
    total_bytes = 0
    max_block_bytes = 0
    is_complete = layout.end_marker is None
    for block in blocks:
        text = block[0]
        total_bytes += len(text)
        max_block_bytes = max(max_block_bytes, len(text))
        context.budget.reserve("parser", _BYTES_PER_QUEUED_BYTE * min(total_bytes, max_queued_count * max_block_bytes))
        is_complete = is_complete or (layout.end_marker or b"") in text
        yield block
    if not is_complete:
        raise InputError(f"{path} is truncated: the line {(layout.end_marker or b'').decode()} is missing")


def _parse_blocks(
    blocks: Iterator[tuple[bytes, int]], parser: BlockParser, layout: TableLayout, path: PathLike, context: ReadContext
) -> Iterator[RowBatch]:
    """Yield the rows of `blocks`, and then apply the checks that need the entire table."""
    filtered_rows = []
    row_count = 0
    comment_count = 0
    flags = 0
    first_line_numbers: dict[int, int] = {}
    unnamed_count = 0
    unnamed_first_line = None
    unnamed_last_line = None
    for block in map_ordered(parser.parse_block, blocks, context.thread_count):
        context.budget.increase("filtered rows", NAME_BYTES * len(block.filtered_rows))
        filtered_rows += block.filtered_rows
        comment_count += block.comment_count
        flags |= block.flags
        first_line_numbers = block.first_line_numbers | first_line_numbers
        unnamed_count += block.unnamed_count
        names, values = block.rows
        if not names:
            continue
        if not row_count:
            unnamed_first_line = block.unnamed_first_line
        unnamed_last_line = block.unnamed_last_line
        if layout.name_column is None:
            names = [str(row_count + index + 1) for index in range(len(values))]
        row_count += len(values)
        yield RowBatch(names, values)

    comment_count += sum(reason == COMMENT for _, reason in filtered_rows)
    filtered_rows = [(name, reason) for name, reason in filtered_rows if reason != COMMENT]
    if layout.row_count is not None and layout.row_count != row_count + len(filtered_rows):
        raise InputError(
            f"{path} has {row_count + len(filtered_rows):,} rows, but line 2 declares {layout.row_count:,}; "
            "the file is truncated or was edited"
        )
    unnamed_line_number = unnamed_first_line or unnamed_last_line
    if unnamed_count == 1 and unnamed_line_number:
        raise InputError(
            f"{path}, line {unnamed_line_number}: only this row has no name, like a second header or a total; "
            "name it or remove it"
        )
    _validate_decimal_separators(flags, first_line_numbers, layout.separator, path)
    context.add_filtered_names("rows", layout.filtered_rows + filtered_rows)
    context.summary.add_filtered("rows", COMMENT, max(comment_count - (layout.end_marker is not None), 0))


def _validate_decimal_separators(
    flags: int, first_line_numbers: dict[int, int], separator: str, path: PathLike
) -> None:
    """Reject a point or comma that may be a thousands separator, judging by the union of all numbers' `flags`."""
    if flags & HAS_POINT and flags & HAS_COMMA:
        ambiguous_flag = HAS_COMMA if flags & HAS_DECIMAL_POINT or not flags & HAS_DECIMAL_COMMA else HAS_POINT
    elif flags & IS_INTEGER and flags & HAS_COMMA and not flags & HAS_DECIMAL_COMMA:
        ambiguous_flag = HAS_COMMA
    # Locales that group digits with points do not separate fields with commas.
    elif flags & IS_INTEGER and flags & HAS_POINT and not flags & HAS_DECIMAL_POINT and separator != ",":
        ambiguous_flag = HAS_POINT
    else:
        return
    character_name = "comma" if ambiguous_flag == HAS_COMMA else "point"
    raise InputError(
        f"{path}, line {first_line_numbers[ambiguous_flag]}: the {character_name} in a number may separate thousands; "
        "save the table with one decimal separator and no thousands separators"
    )
