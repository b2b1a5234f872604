"""Opening and reading input files, compressed or not."""

import codecs
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

from xopen import xopen

from genokern.errors import InputError
from genokern.io.paths import PathLike

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".bgz")
_EXPECTED_COMPRESSION_RATIO = 4


@contextlib.contextmanager
def open_input(path: PathLike) -> Iterator[BinaryIO]:
    """Yield the decompressed content of the file or pipe at `path`. `-` is standard input."""
    with open_raw(path) as raw, open_decompressed(raw) as stream:
        yield stream


def open_raw(path: PathLike, buffering: int = -1) -> BinaryIO:
    """Return the file or pipe at `path` without decompression, opened with `buffering`. `-` is standard input."""
    try:
        if os.fspath(path) == "-":
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return open(path, "rb", buffering)  # noqa: PTH123
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def open_decompressed(raw: BinaryIO) -> BinaryIO:
    """Return the content of `raw`, decompressed if its signature is that of gzip, bzip2, xz or zstd."""
    return xopen(raw, "rb", threads=0)


def read_block(stream: BinaryIO, path: PathLike, max_bytes: int = -1) -> bytes:
    """Return up to `max_bytes` of `stream`, or the rest of it by default. An error names `path`."""
    try:
        return stream.read(max_bytes)
    except MemoryError:
        raise
    except Exception as error:  # Each decompressor has its own error classes.
        raise InputError(f"{path} is corrupt or truncated ({error}); copy or create it again") from None


def read_bytes(path: PathLike) -> bytes:
    """Return the decompressed content of the file at `path`."""
    with open_input(path) as stream:
        return read_block(stream, path)


def read_text(path: PathLike) -> bytes:
    """Return the content of the text file at `path`, without its byte-order mark."""
    text = read_bytes(path).removeprefix(codecs.BOM_UTF8)
    validate_text(text, path)
    return text


def read_lines(path: PathLike) -> list[str]:
    """Return the lines of the UTF-8 file at `path`, without their LF, CRLF or CR."""
    return decode_lines(read_text(path), path)


def decode_lines(text: bytes, path: PathLike, first_line_number: int = 1) -> list[str]:
    """Return the lines of the UTF-8 `text`, which starts at `first_line_number` of `path`."""
    lines = []
    try:
        for line in text.splitlines():
            lines.append(line.decode())
    except UnicodeDecodeError:
        line_number = first_line_number + len(lines)
        raise InputError(f"{path}, line {line_number}: the text is not valid UTF-8; save the file as UTF-8") from None
    return lines


def validate_text(text: bytes, path: PathLike) -> None:
    """Raise an `InputError` that names `path` if `text` is binary."""
    if b"\0" in text:
        raise InputError(f"{path} is not plain text (is it UTF-16, or a workbook?); save it as UTF-8 text")


def estimate_text_bytes(path: PathLike, file_size: int) -> int:
    """Return the expected decompressed size of the file of `file_size` bytes at `path`, for selecting a device."""
    is_compressed = os.fspath(path).lower().endswith((*COMPRESSION_SUFFIXES, ".bam", ".cram"))
    return file_size * _EXPECTED_COMPRESSION_RATIO if is_compressed else file_size


def get_read_fraction(stream: BinaryIO) -> float | None:
    """Return the fraction of the file behind `stream` that has been read, or None for a pipe."""
    try:
        return os.lseek(stream.fileno(), 0, os.SEEK_CUR) / os.fstat(stream.fileno()).st_size
    except (OSError, ZeroDivisionError):
        return None
