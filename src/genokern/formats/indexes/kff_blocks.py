"""The blocks inside a section of a KFF file.

A block has its k-mer count, its minimizer's position, its packed bases without the minimizer, and a count for each
k-mer. Numbers are big-endian, and a field of size 0 is absent. The kernels read up to 8 bytes before their `data`,
which the file's header provides.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import extract_last_bases
from genokern.formats.indexes.count_rows import COUNT, KMER, ROW_WORDS, CountRows
from genokern.jit.cpu import get_python_function, inline, kernel
from genokern.jit.integer_intrinsics import swap_bytes, to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, cast_pointer, get_pointer

_WRITE_PADDING = 8


class BlockLayout(NamedTuple):
    """The sizes of the fields of a section's blocks, and the minimizer that is omitted from each block, if any."""

    k: int
    data_bytes: int
    """The size of one k-mer's count. Without that field, the count is 1."""
    kmer_count_bytes: int = 0
    minimizer_length: int = 0
    minimizer: int = 0
    position_bytes: int = 0

    @property
    def is_single_kmer(self) -> bool:
        """Whether each block is one complete k-mer."""
        return get_python_function(_is_single_kmer)(self)

    @property
    def single_kmer_bytes(self) -> int:
        """The size of a block that is one complete k-mer."""
        return -(-self.k // 4) + self.data_bytes


def encode_blocks(layout: BlockLayout, rows: CountRows) -> memoryview:
    """Return a block in the single-k-mer `layout` for each of `rows`."""
    blocks = np.empty(len(rows) * layout.single_kmer_bytes + _WRITE_PADDING, np.uint8)
    _write_blocks(rows, layout, blocks)
    return blocks[:-_WRITE_PADDING].data


@inline
def _is_single_kmer(layout: BlockLayout) -> bool:
    """Return whether each block of `layout` is one complete k-mer."""
    return not (layout.kmer_count_bytes or layout.minimizer_length)


@inline
def _count_packed_bytes(base_count: int) -> int:
    """Return the size of `base_count` bases at two bits each."""
    return base_count + 3 >> 2


@inline
def _write_uint(target: Pointer, value: np.uint64, byte_count: int) -> Pointer:
    """Write `value` as `byte_count` bytes, overwriting 8 at `target`. Return a pointer past the number."""
    cast_pointer(target, np.uint64)[0] = swap_bytes(value << np.uint64(64 - 8 * byte_count))
    return get_pointer(target, byte_count)


@inline
def _read_uint(source: Pointer, byte_count: int) -> np.uint64:
    """Return the number of `byte_count` bytes at `source`, by loading the 8 bytes that end with it."""
    word = swap_bytes(cast_pointer(get_pointer(source, byte_count - 8), np.uint64)[0])
    return word & ~np.uint64(0) >> np.uint64(64 - 8 * byte_count) if byte_count else np.uint64(0)


@inline
def _read_count(source: Pointer, layout: BlockLayout) -> np.uint64:
    """Return the count of a k-mer whose data in `layout` is at `source`."""
    return _read_uint(source, layout.data_bytes) if layout.data_bytes else np.uint64(1)


@inline
def _read_kmer(data: NDArray[np.uint8], layout: BlockLayout, block_index: int) -> np.uint64:
    """Return the k-mer of the block at `block_index` of `data`, in the single-k-mer `layout`."""
    kmer_bytes = _count_packed_bytes(layout.k)
    block = get_pointer(data, block_index * (kmer_bytes + layout.data_bytes))
    return extract_last_bases(_read_uint(block, kmer_bytes), layout.k)


@kernel
def _write_blocks(rows: CountRows, layout: BlockLayout, blocks: NDArray[np.uint8]) -> None:
    """Write `rows` to `blocks`, which has `_WRITE_PADDING` further bytes, in the single-k-mer `layout`."""
    source = get_pointer(rows, 0)
    target = get_pointer(blocks, 0)
    for index in rolled(len(rows)):
        row = get_pointer(source, ROW_WORDS * index)
        target = _write_uint(target, row[KMER], _count_packed_bytes(layout.k))
        target = _write_uint(target, row[COUNT], layout.data_bytes)


@inline
def _decode_single_kmers(
    data: NDArray[np.uint8], layout: BlockLayout, block_count: int, rows: Pointer
) -> tuple[int, int, int]:
    """Implement `decode_blocks` for a single-k-mer `layout`. One bounds check for all makes it three times as fast."""
    kmer_bytes = _count_packed_bytes(layout.k)
    block_bytes = kmer_bytes + layout.data_bytes
    if block_count * block_bytes > len(data):
        return -1, 0, 0
    for index in rolled(block_count):
        kmer = _read_kmer(data, layout, index)
        count = _read_count(get_pointer(data, index * block_bytes + kmer_bytes), layout)
        rows[ROW_WORDS * index + KMER] = kmer
        rows[ROW_WORDS * index + COUNT] = count
    return block_count * block_bytes, block_count, block_count


@kernel
def decode_blocks(
    data: NDArray[np.uint8], layout: BlockLayout, block_count: int, rows: CountRows
) -> tuple[int, int, int]:
    """Decode as many of the `block_count` blocks at the start of `data` as fit `rows`.

    Return the numbers of bytes, blocks and rows. The first is -1 if a block is corrupt or truncated.
    """
    if _is_single_kmer(layout):
        return _decode_single_kmers(data, layout, min(block_count, len(rows)), get_pointer(rows, 0))
    k = layout.k
    minimizer_length = layout.minimizer_length
    header_bytes = layout.kmer_count_bytes + layout.position_bytes
    byte_count = 0
    row_count = 0
    for block_index in rolled(block_count):
        if byte_count + header_bytes > len(data):
            return -1, 0, 0
        block = get_pointer(data, byte_count)
        kmer_count = to_int64(_read_uint(block, layout.kmer_count_bytes)) if layout.kmer_count_bytes else 1
        minimizer_start = to_int64(_read_uint(get_pointer(block, layout.kmer_count_bytes), layout.position_bytes))
        stored_base_count = kmer_count + k - 1 - minimizer_length
        sequence_bytes = _count_packed_bytes(stored_base_count)
        block_bytes = header_bytes + sequence_bytes + kmer_count * layout.data_bytes
        if not (
            0 < kmer_count <= 4 * len(data)
            and 0 <= minimizer_start <= stored_base_count
            and byte_count + block_bytes <= len(data)
        ):
            return -1, 0, 0
        if row_count + kmer_count > len(rows):
            return byte_count, block_index, row_count

        sequence = get_pointer(block, header_bytes)
        counts = get_pointer(block, header_bytes + sequence_bytes)
        padding_bases = 4 * sequence_bytes - stored_base_count
        minimizer_stop = minimizer_start + minimizer_length
        kmer = np.uint64(0)
        for position in rolled(kmer_count + k - 1):
            base_index = padding_bases + (position if position < minimizer_start else position - minimizer_length)
            if minimizer_start <= position < minimizer_stop:
                code = layout.minimizer >> 2 * (minimizer_stop - 1 - position)
            else:
                code = to_int64(sequence[base_index >> 2]) >> 6 - 2 * (base_index & 3)
            kmer = extract_last_bases(kmer << np.uint64(2) | np.uint64(code & 3), k)
            if position >= k - 1:
                kmer_index = position - k + 1
                count = _read_count(get_pointer(counts, kmer_index * layout.data_bytes), layout)
                rows[row_count + kmer_index, KMER] = kmer
                rows[row_count + kmer_index, COUNT] = count
        byte_count += block_bytes
        row_count += kmer_count
    return byte_count, block_count, row_count


@kernel
def add_matching_counts(
    data: NDArray[np.uint8],
    layout: BlockLayout,
    block_count: int,
    kmers: NDArray[np.uint64],
    counts: NDArray[np.uint64],
) -> None:
    """Add to `counts` the count of each of `kmers` in the `block_count` sorted single-k-mer blocks of `data`.

    An exponential search starts from the previous k-mer's block, so ascending `kmers` are found fastest.
    """
    kmer_bytes = _count_packed_bytes(layout.k)
    block_bytes = kmer_bytes + layout.data_bytes
    low = 0
    for index in rolled(len(kmers)):
        kmer = kmers[index]
        step = block_count // len(kmers) + 1
        low *= index > 0 and kmers[index - 1] <= kmer
        while low + step < block_count and _read_kmer(data, layout, low + step) <= kmer:
            low += step
            step *= 2
        range_size = min(step, block_count - low)
        while range_size > 1:
            half_size = range_size >> 1
            low += half_size * (_read_kmer(data, layout, low + half_size) <= kmer)
            range_size -= half_size
        if block_count and _read_kmer(data, layout, low) == kmer:
            counts[index] += _read_count(get_pointer(data, low * block_bytes + kmer_bytes), layout)
