"""Parsing the header and the sections of any KFF 1 file: raw and minimizer sections, in any encoding."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from genokern.dna.encoding import MAX_KMER_LENGTH
from genokern.errors import InputError, format_option
from genokern.formats.indexes import kff
from genokern.formats.indexes.count_rows import ROW_BYTES, ROW_WORDS, CountRows
from genokern.formats.indexes.kff_blocks import BlockLayout, decode_blocks
from genokern.formats.indexes.kff_mapping import KffCursor, KffMapping
from genokern.jit.memory import aligned_empty

CHUNK_ROWS = 2**17
_EXPECTED_KMERS_PER_BLOCK = 64
_MAX_DATA_BYTES = 8


class KffHeader(NamedTuple):
    """The header of a file."""

    encoding: int
    is_canonical: bool
    notes: dict[str, Any] | None
    """genokern's notes, if the free text contains them."""
    byte_count: int

    @property
    def base_codes(self) -> list[int]:
        """The file's codes for A, C, G and T."""
        return [self.encoding >> shift & 3 for shift in (6, 4, 2, 0)]


class KffSection(NamedTuple):
    """A raw or minimizer section."""

    layout: BlockLayout
    start: int
    """The position of the first block."""
    block_count: int
    is_ordered: bool


def parse_header(mapping: KffMapping) -> KffHeader:
    """Return the header of `mapping`, or raise an `InputError` if it is invalid."""
    cursor = KffCursor(mapping, len(kff.MAGIC))
    major_version, _minor_version, encoding, _is_unique, is_canonical = cursor.read_bytes(5)
    if major_version != kff.MAJOR_VERSION:
        raise InputError(f"{mapping.path} has KFF version {major_version}; genokern reads version {kff.MAJOR_VERSION}")
    notes = _parse_notes(cursor)
    header = KffHeader(encoding, bool(is_canonical), notes, cursor.position)
    if sorted(header.base_codes) != [0, 1, 2, 3]:
        raise mapping.create_corruption_error()
    return header


def parse_sections(mapping: KffMapping, start: int, max_block_bytes: int) -> Iterator[KffSection]:
    """Yield the raw and minimizer sections of `mapping` from `start`. `max_block_bytes` is for `decode_section`."""
    cursor = KffCursor(mapping, start)
    variables: dict[bytes, int] = {}
    # The magic number ends the file only if nothing follows it.
    while cursor.peek_bytes(len(kff.MAGIC) + 1) != kff.MAGIC:
        mapping.release_pages_periodically(cursor.position)
        kind = cursor.read_bytes(1)
        if kind == kff.VARIABLES_SECTION:
            variables = {cursor.read_name(): cursor.read_number() for _ in range(cursor.read_number())}
        elif kind == kff.INDEX_SECTION:
            cursor.skip_bytes(kff.INDEX_ENTRY_BYTES * cursor.read_number() + kff.NUMBER_BYTES)
        elif kind in (kff.RAW_SECTION, kff.MINIMIZER_SECTION):
            layout = _parse_layout(cursor, variables, has_minimizer=kind == kff.MINIMIZER_SECTION)
            block_count = cursor.read_number()
            if block_count > len(mapping.data):
                raise mapping.create_corruption_error()
            section = KffSection(layout, cursor.position, block_count, bool(variables.get(b"ordered")))
            if layout.is_single_kmer:
                cursor.skip_bytes(block_count * layout.single_kmer_bytes)
            else:
                for _, end_position in decode_section(mapping, section, max_block_bytes):
                    cursor.position = end_position
            yield section
        else:
            raise mapping.create_corruption_error()


def decode_section(mapping: KffMapping, section: KffSection, max_block_bytes: int) -> Iterator[tuple[CountRows, int]]:
    """Yield the rows of `section` in the file's encoding, in chunks, each with the position after its last block.

    A block whose rows take more than `max_block_bytes` raises an `InputError`.
    """
    position = section.start
    remaining_blocks = section.block_count
    kmers_per_block = 1 if section.layout.is_single_kmer else _EXPECTED_KMERS_PER_BLOCK
    capacity = min(CHUNK_ROWS, section.block_count * kmers_per_block)
    while remaining_blocks:
        rows = aligned_empty((capacity, ROW_WORDS), np.uint64)
        data = mapping.get_array(position)
        byte_count, block_count, row_count = decode_blocks(data, section.layout, remaining_blocks, rows)
        if byte_count < 0:
            raise mapping.create_corruption_error()
        if not block_count:
            capacity *= 2
            if capacity * ROW_BYTES > max_block_bytes:
                raise InputError(
                    f"{mapping.path} has a block of over {len(rows):,} k-mers; raise {format_option('memory')}"
                )
            continue
        position += byte_count
        remaining_blocks -= block_count
        mapping.release_pages_periodically(position)
        yield rows[:row_count], position


def _parse_notes(cursor: KffCursor) -> dict[str, Any] | None:
    """Read the header's free text at `cursor`, and return genokern's notes, or None if it is other text."""
    text_length = cursor.read_number(kff.FREE_TEXT_LENGTH_BYTES)
    prefix = b'{"%s":' % kff.NOTES_KEY.encode()
    if cursor.peek_bytes(min(text_length, len(prefix))) != prefix:
        cursor.skip_bytes(text_length)
        return None
    try:
        notes = json.loads(cursor.read_bytes(text_length))
    except (ValueError, RecursionError):
        raise cursor.mapping.create_corruption_error() from None
    if notes[kff.NOTES_KEY] != kff.NOTES_VERSION:
        raise InputError(f"{cursor.mapping.path} was written by a later version of genokern; upgrade to read it")
    return notes


def _parse_layout(cursor: KffCursor, variables: dict[bytes, int], has_minimizer: bool) -> BlockLayout:
    """Return a section's layout from `variables`. If it `has_minimizer`, that is read from `cursor`."""
    k = variables.get(b"k", 0)
    max_kmer_count = variables.get(b"max", 0)
    data_bytes = variables.get(b"data_size", 0)
    minimizer_length = variables.get(b"m", 0) if has_minimizer else 0
    if k > MAX_KMER_LENGTH or data_bytes > _MAX_DATA_BYTES:
        raise InputError(
            f"{cursor.mapping.path} has k = {k} and {data_bytes} bytes of data; "
            f"the limits are {MAX_KMER_LENGTH} and {_MAX_DATA_BYTES}"
        )
    if not k or not max_kmer_count or minimizer_length > k or (has_minimizer and not minimizer_length):
        raise cursor.mapping.create_corruption_error()
    return BlockLayout(
        k=k,
        data_bytes=data_bytes,
        kmer_count_bytes=_count_field_bytes(max_kmer_count),
        minimizer_length=minimizer_length,
        minimizer=int.from_bytes(cursor.read_bytes(-(-minimizer_length // 4)), signed=True),
        position_bytes=_count_field_bytes(k + max_kmer_count - 1) if has_minimizer else 0,
    )


def _count_field_bytes(value_count: int) -> int:
    """Return the size of a field that can have `value_count` different values."""
    return min(-(-(value_count - 1).bit_length() // 8), kff.NUMBER_BYTES)
