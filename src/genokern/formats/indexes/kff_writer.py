"""Writing a KFF file with one sorted raw section."""

import json
from collections.abc import Iterable
from typing import Any, BinaryIO

from genokern.errors import InputError
from genokern.formats.indexes import kff
from genokern.formats.indexes.kff_blocks import BlockLayout


def write_kff(
    stream: BinaryIO,
    layout: BlockLayout,
    is_canonical: bool,
    notes: dict[str, Any],
    kmer_count: int,
    encoded_blocks: Iterable[memoryview],
) -> None:
    """Write a file with `notes` to `stream`. `encoded_blocks` are `kmer_count` sorted k-mers in `layout`."""
    header = _format_header(is_canonical, notes)
    variables = _format_variables(k=layout.k, max=1, data_size=layout.data_bytes, ordered=1)
    section_header = kff.RAW_SECTION + _format_number(kmer_count)
    stream.write(header + variables + section_header)
    block_bytes = sum(map(stream.write, encoded_blocks))
    if block_bytes != kmer_count * layout.single_kmer_bytes:
        raise InputError("the KFF file of these counts changed while it was read")

    section_starts = {kff.VARIABLES_SECTION: len(header), kff.RAW_SECTION: len(header) + len(variables)}
    index_start = section_starts[kff.RAW_SECTION] + len(section_header) + block_bytes
    footer_bytes = len(_format_variables(first_index=0, footer_size=0))
    footer = _format_variables(first_index=index_start, footer_size=footer_bytes)
    stream.write(_format_index(index_start, section_starts) + footer + kff.MAGIC)


def _format_header(is_canonical: bool, notes: dict[str, Any]) -> bytes:
    """Return the header of a file of unique k-mers, with `is_canonical` and with `notes` as its free text."""
    minor_version = 0
    is_unique = True
    fields = bytes([kff.MAJOR_VERSION, minor_version, kff.ALPHABETICAL_ENCODING, is_unique, is_canonical])
    text = json.dumps({kff.NOTES_KEY: kff.NOTES_VERSION, **notes}, separators=(",", ":")).encode()
    return kff.MAGIC + fields + len(text).to_bytes(kff.FREE_TEXT_LENGTH_BYTES) + text


def _format_variables(**values: int) -> bytes:
    """Return a section that defines `values`."""
    entries = b"".join(name.encode() + b"\0" + _format_number(value) for name, value in values.items())
    return kff.VARIABLES_SECTION + _format_number(len(values)) + entries


def _format_index(index_start: int, section_starts: dict[bytes, int]) -> bytes:
    """Return the last index, for the position `index_start`, of the sections at `section_starts`."""
    header = kff.INDEX_SECTION + _format_number(len(section_starts))
    next_index_offset = _format_number(0)
    index_end = index_start + len(header) + kff.INDEX_ENTRY_BYTES * len(section_starts) + len(next_index_offset)
    entries = b"".join(kind + _format_number(start - index_end) for kind, start in section_starts.items())
    return header + entries + next_index_offset


def _format_number(value: int) -> bytes:
    """Return `value` as a big-endian, signed 64-bit number."""
    return value.to_bytes(kff.NUMBER_BYTES, signed=True)
