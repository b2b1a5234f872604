"""Large inputs as streams of decompressed chunks. BGZF, the gzip of bgzip and BAM, is decompressed in parallel."""

import codecs
import io
import itertools
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

from genokern.errors import InputError, format_option
from genokern.io.input_files import open_decompressed, open_raw, read_block, validate_text
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_ordered

CHUNK_BYTES = 2**20
_MAX_LINE_BYTES = 2**28
_BGZF_HEADER_BYTES = 18
# This bounds the number of members in a chunk, even if they are empty.
_MIN_MEMBER_WEIGHT = 1024
# glibc retains freed memory only up to twice the largest block that it has seen freed. Without this allocation, it
# would return each chunk to the system and fault it in again, which stalls all threads.
bytes(2**24)


class _PrefixedReader(io.RawIOBase):
    def __init__(self, prefix: bytes, stream: BinaryIO) -> None:
        self._prefix = io.BytesIO(prefix)
        self._stream: Any = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._prefix.readinto(buffer) or self._stream.readinto(buffer)


def prepend_bytes(prefix: bytes, stream: BinaryIO) -> BinaryIO:
    """Return a stream of `prefix` followed by `stream`. Unlike seeking back, this also works for pipes."""
    return io.BufferedReader(_PrefixedReader(prefix, stream))


def create_missing_eof_error(path: PathLike) -> InputError:
    """Return the error for a BGZF file at `path` that ends without its EOF block."""
    return InputError(f"{path} is truncated, as it lacks BGZF's end marker; copy or create it again")


def read_chunks(
    raw: BinaryIO, path: PathLike, thread_count: int = 1, on_missing_eof: Callable[[], None] | None = None
) -> Iterator[bytes]:
    """Yield the rest of `raw`, decompressed on up to `thread_count` threads. Errors name `path`.

    BGZF without its EOF block raises an `InputError`, or calls `on_missing_eof` if that is given.
    """
    header = raw.read(_BGZF_HEADER_BYTES)

    def read_member_batches() -> Iterator[bytes]:
        nonlocal header
        parts: list[bytes] = []
        batch_bytes = 0
        decompressed_bytes = 0
        while _is_bgzf_header(header):
            member_bytes = int.from_bytes(header[-2:], "little") + 1
            body = raw.read(max(member_bytes - _BGZF_HEADER_BYTES, 0))
            parts += [header, body]
            decompressed_bytes = int.from_bytes(body[-4:], "little")
            batch_bytes += max(decompressed_bytes, len(body), _MIN_MEMBER_WEIGHT)
            header = raw.read(_BGZF_HEADER_BYTES)
            if batch_bytes >= CHUNK_BYTES:
                yield b"".join(parts)
                parts = []
                batch_bytes = 0
        if decompressed_bytes and not header:
            if on_missing_eof is None:
                raise create_missing_eof_error(path)
            on_missing_eof()
        if parts:
            yield b"".join(parts)

    def decompress_members(members: bytes) -> bytes:
        with open_decompressed(prepend_bytes(members, io.BytesIO())) as stream:
            return read_block(stream, path)

    batches = read_member_batches()
    if thread_count > 1:
        yield from filter(None, map_ordered(decompress_members, batches, thread_count))
    else:
        yield from filter(None, map(decompress_members, batches))
    with open_decompressed(prepend_bytes(header, raw)) as stream:
        yield from iter(lambda: read_block(stream, path, CHUNK_BYTES), b"")


def peek_chunks(chunks: Iterator[bytes], min_bytes: int) -> tuple[bytes, Iterator[bytes]]:
    """Return the first `min_bytes` or more of `chunks`, if there are that many, and an iterator over all of them."""
    head = b""
    while len(head) < min_bytes:
        chunk = next(chunks, None)
        if chunk is None:
            break
        head += chunk
    return head, itertools.chain([head], chunks)


def read_line_blocks(path: PathLike, thread_count: int) -> Iterator[tuple[bytes, int]]:
    """Yield what `split_line_blocks` does for the file at `path`, decompressed on up to `thread_count` threads."""
    with open_raw(path) as raw:
        yield from split_line_blocks(read_chunks(raw, path, thread_count), path)


def split_line_blocks(
    chunks: Iterator[bytes], path: PathLike, max_line_bytes: int = _MAX_LINE_BYTES
) -> Iterator[tuple[bytes, int]]:
    """Yield the text of `chunks` in blocks of complete lines, each with the number of lines before it.

    A line of over `max_line_bytes` raises an `InputError` that names `path`.
    """
    preceding_line_count = 0
    for block in _align_to_lines(chunks, path, max_line_bytes):
        if not preceding_line_count:
            block = block.removeprefix(codecs.BOM_UTF8)
            validate_text(block, path)
        yield block, preceding_line_count
        preceding_line_count += count_lines(block, len(block))


def count_lines(text: bytes, stop: int) -> int:
    """Return the number of line endings in `text[:stop]`. A CRLF counts at its LF."""
    line_feed_count = int(np.count_nonzero(np.frombuffer(text, np.uint8, stop) == ord("\n")))
    if b"\r" not in text:
        return line_feed_count
    return line_feed_count + text.count(b"\r", 0, stop) - text.count(b"\r\n", 0, stop + 1)


def _is_bgzf_header(header: bytes) -> bool:
    """Return whether `header` starts a gzip member whose only extra field is BGZF's member size."""
    return header[:4] == b"\x1f\x8b\x08\x04" and header[10:16] == b"\x06\0BC\x02\0"


def _align_to_lines(chunks: Iterator[bytes], path: PathLike, max_line_bytes: int) -> Iterator[bytes]:
    """Yield the text of `chunks` in blocks that each end with a line ending."""
    pending_parts: list[bytes | memoryview] = []
    for chunk in chunks:
        # A carriage return at the very end may be followed by a line feed in the next chunk.
        lines_end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if lines_end:
            yield b"".join([*pending_parts, memoryview(chunk)[:lines_end]])
            pending_parts = []
        pending_parts.append(chunk[lines_end:])
        if sum(map(len, pending_parts)) > max_line_bytes:
            hint = f"raise {format_option('memory')}" if max_line_bytes < _MAX_LINE_BYTES else "is it text?"
            raise InputError(f"{path} has a line of over {max_line_bytes:,} bytes; {hint}")
    yield b"".join([*pending_parts, b"\n"])
