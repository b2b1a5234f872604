"""The layout of a BAM record (SAM specification, section 4.2), as inline helpers for kernels.

A `record` is a pointer to the first byte of its size field. No helper checks bounds: the caller ensures that the fixed
fields are in the buffer before it reads them, and the whole record before it reads the rest.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, cast_pointer, get_pointer

FIXED_FIELDS_DTYPE = np.dtype(
    [
        ("block_size", "<u4"),
        ("contig_id", "<i4"),
        ("position", "<i4"),
        ("name_length", "u1"),
        ("mapping_quality", "u1"),
        ("bin", "<u2"),
        ("operation_count", "<u2"),
        ("flags", "<u2"),
        ("sequence_length", "<u4"),
        ("mate_contig_id", "<i4"),
        ("mate_position", "<i4"),
        ("template_length", "<i4"),
    ]
)
"""The start of a record. The name with its NUL, the CIGAR, the packed sequence and the qualities follow."""
FIXED_RECORD_BYTES = FIXED_FIELDS_DTYPE.itemsize
_BLOCK_SIZE_BYTES = FIXED_FIELDS_DTYPE["block_size"].itemsize

PAIRED_FLAG = 0x1
UNMAPPED_FLAG = 0x4
MATE_UNMAPPED_FLAG = 0x8
REVERSE_STRAND_FLAG = 0x10
MATE_REVERSE_STRAND_FLAG = 0x20
SECONDARY_FLAG = 0x100
QC_FAILED_FLAG = 0x200
DUPLICATE_FLAG = 0x400
SUPPLEMENTARY_FLAG = 0x800

CIGAR_OPERATORS = b"MIDNSHP=X"
"""The character in SAM of each of the following operation codes."""
MATCH = 0
INSERTION = 1
DELETION = 2
SKIP = 3
SOFT_CLIP = 4
HARD_CLIP = 5
PAD = 6
SEQUENCE_MATCH = 7
SEQUENCE_MISMATCH = 8
OPERATION_BYTES = 4
_OPERATION_CODE_BITS = 4
_OPERATION_CODE_MASK = 2**_OPERATION_CODE_BITS - 1

SEQUENCE_CHARACTERS = b"=ACMGRSVTWYHKDBN"
"""The base that each 4-bit code of a sequence represents."""
UNAVAILABLE_QUALITY = 255
"""An unavailable mapping quality, which STAR gives to unique alignments, and each base quality of an absent QUAL."""


@inline
def read_uint_le(data: Pointer, offset: int, byte_count: int) -> int:
    """Return the unsigned little-endian integer of `byte_count` bytes at `offset` of `data`."""
    value = 0
    for index in range(byte_count):
        value |= to_int64(data[offset + index]) << 8 * index
    return value


def _create_field_getter(name: str) -> Callable[[Pointer], int]:
    """Return an inline helper that returns the fixed field `name` of a record."""
    assert FIXED_FIELDS_DTYPE.fields
    field_dtype, offset = FIXED_FIELDS_DTYPE.fields[name][:2]
    byte_count = field_dtype.itemsize
    field_type = field_dtype.type

    @inline
    def get_field(record: Pointer) -> int:
        return to_int64(field_type(read_uint_le(record, offset, byte_count)))

    return get_field


_get_block_size = _create_field_getter("block_size")
get_contig_id = _create_field_getter("contig_id")
get_position = _create_field_getter("position")
get_name_length = _create_field_getter("name_length")
get_mapping_quality = _create_field_getter("mapping_quality")
get_operation_count = _create_field_getter("operation_count")
get_flags = _create_field_getter("flags")
get_sequence_length = _create_field_getter("sequence_length")
get_mate_contig_id = _create_field_getter("mate_contig_id")
get_mate_position = _create_field_getter("mate_position")
get_template_length = _create_field_getter("template_length")


@inline
def get_record_bytes(record: Pointer) -> int:
    """Return the size of `record` in bytes, including its size field."""
    return _BLOCK_SIZE_BYTES + _get_block_size(record)


@inline
def _get_sequence_offset(record: Pointer) -> int:
    """Return the offset of the packed sequence in `record`."""
    return FIXED_RECORD_BYTES + get_name_length(record) + OPERATION_BYTES * get_operation_count(record)


@inline
def _get_packed_sequence_bytes(record: Pointer) -> int:
    """Return the size of the sequence of `record`, which has two bases in each byte."""
    return get_sequence_length(record) + 1 >> 1


@inline
def has_valid_lengths(record: Pointer) -> bool:
    """Return whether the name, CIGAR, sequence and qualities of `record` fit its size. It reads only fixed fields."""
    qualities_offset = _get_sequence_offset(record) + _get_packed_sequence_bytes(record)
    return qualities_offset + get_sequence_length(record) <= get_record_bytes(record)


@inline
def get_name(record: Pointer) -> Pointer:
    """Return the name of `record`, which has `get_name_length` bytes including its NUL."""
    return get_pointer(record, FIXED_RECORD_BYTES)


@inline
def get_qualities(record: Pointer) -> Pointer:
    """Return the base qualities of `record`."""
    return get_pointer(record, _get_sequence_offset(record) + _get_packed_sequence_bytes(record))


@inline
def unpack_operation(word: int) -> tuple[int, int]:
    """Return the code and the length of the CIGAR operation `word`."""
    return word & _OPERATION_CODE_MASK, word >> _OPERATION_CODE_BITS


@inline
def pack_operation(code: int, length: int) -> int:
    """Return the word of the CIGAR operation with `code` and `length`."""
    return length << _OPERATION_CODE_BITS | code


@inline
def get_operation(record: Pointer, index: int) -> tuple[int, int]:
    """Return the code and the length of the CIGAR operation at `index` of `record`."""
    cigar = get_pointer(record, FIXED_RECORD_BYTES + get_name_length(record))
    return unpack_operation(read_uint_le(cigar, OPERATION_BYTES * index, OPERATION_BYTES))


def create_pair_table(byte_by_code: Sequence[int], is_reversed: bool = False) -> NDArray[np.uint16]:
    """Return the two output bytes for each packed byte, where `byte_by_code` has one for each `SEQUENCE_CHARACTERS`.

    The table is for `decode_reversed_sequence` if `is_reversed`, and else for `decode_sequence`.
    """
    pairs = [(byte_by_code[packed >> 4], byte_by_code[packed & 15]) for packed in range(256)]
    return np.array([pair[::-1] if is_reversed else pair for pair in pairs], np.uint8).view(np.uint16).ravel()


@inline
def decode_sequence(record: Pointer, pair_table: Pointer, target: Pointer) -> None:
    """Write the sequence of `record` to `target` through `pair_table`. It may overwrite one byte after the end."""
    packed = get_pointer(record, _get_sequence_offset(record))
    pairs = cast_pointer(target, np.uint16)
    for index in rolled(_get_packed_sequence_bytes(record)):
        pairs[index] = pair_table[packed[index]]


@inline
def decode_reversed_sequence(record: Pointer, pair_table: Pointer, target: Pointer) -> None:
    """Write the sequence of `record` in reverse to `target` through `pair_table`. It may overwrite `target[-1]`."""
    packed = get_pointer(record, _get_sequence_offset(record))
    packed_bytes = _get_packed_sequence_bytes(record)
    pairs = cast_pointer(get_pointer(target, -(get_sequence_length(record) & 1)), np.uint16)
    for index in rolled(packed_bytes):
        pairs[index] = pair_table[packed[packed_bytes - 1 - index]]
