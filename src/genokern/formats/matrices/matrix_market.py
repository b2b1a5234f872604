"""Matrix Market files, with the lists of features and barcodes that 10x Genomics writes beside them."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from genokern.errors import InputError, format_option
from genokern.formats.matrices.matrix_types import MAX_SIDE_LENGTH, NAME_BYTES, ReadContext, format_name
from genokern.formats.tables.dialect import split_rows
from genokern.io import input_streams
from genokern.io.input_files import read_lines, validate_text
from genokern.io.input_streams import count_lines
from genokern.io.paths import PathLike

_COMPRESSION_SUFFIX = r"(?:\.(?:gz|bz2|xz|zst))?"
# Coordinates and float64 values, their copy as CSR, and the parser's buffers.
_BYTES_PER_ENTRY = 32
_SCIPY_BYTES = 32 * 2**20
_BANNER_AND_COMMENTS = re.compile(rb"(?:[ \t]*(?:%[^\n]*|\r)?\n)*")
_NUMBER = rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_SPACE = ord(" ")
_NINE = ord("9")
_LOWERCASE_BIT = 0x20


class MatrixFiles(NamedTuple):
    """The path of a matrix, and the paths of its lists of names if it has them."""

    matrix: Path
    features: Path | None = None
    barcodes: Path | None = None


class NamedMatrix(NamedTuple):
    """A matrix of genes by conditions in memory."""

    values: Any
    genes: list[str]
    conditions: list[str]
    feature_types: list[str] | None = None
    """10x's type of each row, such as `Gene Expression`."""


def find_matrix_files(matrix_path: PathLike) -> MatrixFiles:
    """Return the files of the matrix at `matrix_path`. A directory represents the one Matrix Market file in it."""
    path = Path(matrix_path)
    if path.is_dir():
        matrix_paths = _find_files(path, r".*\.mtx")
        if len(matrix_paths) != 1:
            raise InputError(
                f"{path} is a directory with {len(matrix_paths)} .mtx files; pass the path of the matrix file"
            )
        path = matrix_paths[0]
    name_match = re.fullmatch(rf"(.*?)(?:matrix)?\.mtx{_COMPRESSION_SUFFIX}", path.name, re.IGNORECASE)
    if not name_match or not path.exists():
        return MatrixFiles(path)
    prefix = rf"{re.escape(name_match[1])}[._]?"
    features = _find_files(path.parent, rf"{prefix}(?:features|genes)\.tsv")
    barcodes = _find_files(path.parent, rf"{prefix}barcodes\.tsv")
    return MatrixFiles(path, next(iter(features), None), next(iter(barcodes), None))


def read_matrix_market(files: MatrixFiles, transpose: bool, context: ReadContext) -> NamedMatrix:
    """Return the matrix in `files`. If `transpose` is true, the genes are the columns of the file."""
    values = _read_values(files.matrix, context)
    values = values.T if transpose else values
    gene_count, condition_count = values.shape
    context.summary.inferred["format"] = "Matrix Market"
    name_sources = [path.name if path else "numbers" for path in (files.features, files.barcodes)]
    context.summary.inferred["names"] = f"{name_sources[0]} for genes, {name_sources[1]} for conditions"

    features = _read_names(files.features, gene_count, files.matrix, context)
    # 10x lists a feature's ID, its symbol and its type.
    genes = [fields[1] if len(fields) > 1 and fields[1] else fields[0] for fields in features]
    feature_types = [fields[2] if len(fields) > 2 else "" for fields in features]
    del features
    conditions = [fields[0] for fields in _read_names(files.barcodes, condition_count, files.matrix, context)]
    return NamedMatrix(values, genes, conditions, feature_types)


def _find_files(directory: Path, pattern: str) -> list[Path]:
    """Return the files in `directory` whose name matches `pattern`, with or without a compression suffix."""
    name_pattern = re.compile(pattern + _COMPRESSION_SUFFIX, re.IGNORECASE)
    return sorted(path for path in directory.iterdir() if name_pattern.fullmatch(path.name))


def _read_names(path: Path | None, expected_count: int, matrix_path: Path, context: ReadContext) -> list[list[str]]:
    """Return the fields of each line of `path`. Without a file, the names are the numbers from 1."""
    context.budget.require((3 if path else 1) * NAME_BYTES * expected_count)
    if path is None:
        return [[str(index + 1)] for index in range(expected_count)]
    rows = [row.fields for row in split_rows(read_lines(path), "\t", path)]
    if len(rows) != expected_count:
        raise InputError(
            f"{path} has {len(rows):,} lines, but {matrix_path} needs {expected_count:,}; "
            f"remove any header line, and use {format_option('transpose')} only if the genes are its columns"
        )
    return rows


def _read_values(path: Path, context: ReadContext) -> Any:
    """Return the matrix at `path` as a dense or sparse array, after reserving its memory."""
    import scipy.io

    if not path.is_file():
        raise InputError(f"{path} is a pipe; save Matrix Market to a file first")
    try:
        row_count, column_count, entry_count, storage, value_type, symmetry = scipy.io.mminfo(
            _create_scipy_stream(_read_blocks(path))
        )
        if max(row_count, column_count) > MAX_SIDE_LENGTH:
            raise ValueError(f"it has over {MAX_SIDE_LENGTH:,} rows or columns")
        if value_type == "complex":
            raise ValueError("its values are complex")
        entry_count *= 1 if symmetry == "general" else 2
        name_bytes = NAME_BYTES * (row_count + column_count)
        context.budget.reserve("input", _SCIPY_BYTES + _BYTES_PER_ENTRY * entry_count + name_bytes)
        field_count = 2 * (storage == "coordinate") + (value_type != "pattern")
        return scipy.io.mmread(
            _create_scipy_stream(_validate_entries(_read_blocks(path), field_count, path)), spmatrix=False
        )
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot read {path} as Matrix Market: {error}") from None


def _read_blocks(path: Path) -> Iterator[tuple[bytes, int]]:
    """Yield blocks of complete lines of `path`, each with the number of lines before it."""
    for text, lines_before in input_streams.read_line_blocks(path, 1):
        # SciPy's parser crashes the process on a zero byte, and on a last line without a line feed.
        validate_text(text, path)
        if not lines_before:
            # Its integer parser reads `2.5` as 2, and R's `1e+05` as 1.
            text = re.sub(rb"(?i)\A(.*?[ \t])(?:unsigned-)?integer\b", rb"\1real", text, count=1)
        yield text, lines_before


def _validate_entries(blocks: Iterator[tuple[bytes, int]], field_count: int, path: Path) -> Iterator[tuple[bytes, int]]:
    """Yield `blocks`, whose entries must be `field_count` numbers. SciPy ignores the rest of a line, as in `1,5`."""
    index_patterns = [rb"\d+"] * (field_count // 2 * 2)
    entry_pattern = rb"[ \t]+".join(index_patterns + [_NUMBER] * (field_count % 2))
    invalid_line = re.compile(rb"^(?![ \t]*(?:%s)?[ \t\r]*$).*" % entry_pattern, re.MULTILINE | re.IGNORECASE)
    is_in_header = True
    for text, lines_before in blocks:
        start = 0
        if is_in_header:
            comments = _BANNER_AND_COMMENTS.match(text)
            size_line_end = text.find(b"\n", comments.end() if comments else 0)
            is_in_header = size_line_end < 0
            start = len(text) if is_in_header else size_line_end + 1
        match = None if _has_only_plain_numbers(text[start:], field_count) else invalid_line.search(text, start)
        if match:
            line = match[0].decode(errors="replace").strip()
            raise InputError(
                f"{path}, line {lines_before + count_lines(text, match.start()) + 1}: expected {field_count} plain "
                f"numbers without decimal commas or thousands separators, got {format_name(line)}"
            )
        yield text, lines_before


def _has_only_plain_numbers(text: bytes, field_count: int) -> bool:
    """Return whether `text` has `field_count` fields for each line, and no comma or word. This test is vectorized."""
    characters = np.frombuffer(text, np.uint8)
    is_whitespace = characters <= _SPACE
    actual_count = np.count_nonzero(is_whitespace[1:] > is_whitespace[:-1])
    has_words = (characters > _NINE).any() and ((characters > _NINE) & (characters | _LOWERCASE_BIT != ord("e"))).any()
    has_separators = b"," in text or b"'" in text
    return actual_count == field_count * count_lines(text, len(text)) and not has_words and not has_separators


def _create_scipy_stream(blocks: Iterator[tuple[bytes, int]]) -> object:
    """Return a stream of `blocks` that has only `read`, because a failed seek crashes SciPy's parser."""
    buffer = io.BytesIO()

    def read(size: int) -> bytes:
        nonlocal buffer
        while not (chunk := buffer.read(size)):
            block = next(blocks, None)
            if block is None:
                break
            buffer = io.BytesIO(block[0])
        return chunk

    return SimpleNamespace(read=read)
