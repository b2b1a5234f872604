"""Offsets at which FASTA and FASTQ text can be split into blocks, found without parsing all of it."""

import os
import re
from typing import BinaryIO

import numpy as np

from genokern.formats.reads.fastx_parser import NO_RECORD_OFFSETS, PADDING, ParseErrorCode, parse_fastq

# The first distance suffices for short reads, and the others are for long reads.
_SEARCH_DISTANCES = (2**14, 2**17, 2**20)
# Three records of four lines. If wrapped qualities ever match this, the block before them fails to parse.
_FASTQ_START = re.compile(rb"\n(?=(?:@[^\n]*+\n[ACGTNacgtn]*+\r?\n\+[^\n]*+\n[^\n]*+\n){3}@)")
_COMMENT_LINE = re.compile(rb"\n[;#][^\n]*")


def find_fastq_boundary_in_file(file: BinaryIO, offset: int, block_bytes: int) -> int | None:
    """Return the start of a record shortly after `offset` of the uncompressed `file`, or None if none is recognized.

    The search distance grows with `block_bytes`. The position of `file` does not change.
    """
    for distance in _list_search_distances(block_bytes):
        if match := _FASTQ_START.search(os.pread(file.fileno(), distance, offset)):
            return offset + match.end()
    return None


def find_fastq_boundary(text: bytes) -> int:
    """Return the start of a record near the end of `text`, which is 0 if the first record is incomplete."""
    for distance in _list_search_distances(len(text)):
        if match := _FASTQ_START.search(text, max(len(text) - distance, len(text) // 2)):
            return match.end()
    # The reads are very long or wrapped, so only the parser can determine where they start.
    text_length = text.rfind(b"\n") + 1
    padded_text = np.frombuffer(bytearray().join([memoryview(text)[:text_length], b"\n" * PADDING]), np.uint8)
    parsed = parse_fastq(padded_text, text_length, np.empty_like(padded_text), NO_RECORD_OFFSETS, 0, 0)
    return parsed.stop_offset if parsed.error_code == ParseErrorCode.TRUNCATED else text_length


def find_fasta_boundary(text: bytes, overlap: int | None) -> tuple[int, bytes]:
    """Return the offset at which to split `text`, and the prefix that the next block needs.

    The prefix is empty between records. Inside a record, it is a name line and the last `overlap` bases.
    If `overlap` is None, records are not split.
    """
    # A search for one byte is many times faster than a search for two.
    name_start = text.rfind(b"\n>", 0, text.rfind(b">") + 1) + 1
    name_stop = text.find(b"\n", name_start)
    ends_in_comment = text.startswith((b";", b"#"), text.rfind(b"\n") + 1)
    if overlap is None or name_stop < 0 or name_start > len(text) // 2 or ends_in_comment:
        return name_start, b""
    for distance in (_SEARCH_DISTANCES[0], len(text)):
        start = max(name_stop, text.rfind(b"\n", 0, max(len(text) - distance, 0)))
        bases = b"".join(_COMMENT_LINE.sub(b"", text[start:]).split())
        if len(bases) >= overlap:
            break
    line_ending = b"\n" if text.endswith(b"\n") else b""
    return len(text), b">\n" + bases[max(len(bases) - overlap, 0) :] + line_ending


def _list_search_distances(block_bytes: int) -> list[int]:
    """Return the first search distance, and the others that do not exceed half of `block_bytes`."""
    return [_SEARCH_DISTANCES[0], *(distance for distance in _SEARCH_DISTANCES[1:] if distance <= block_bytes // 2)]
