"""Hashing terms and setting the bits of Bloom filters on an NVIDIA GPU."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits.products import get_fragment_word_index
from genokern.formats.indexes.cobs import MAX_TERM_LENGTH, TermParameters
from genokern.jit.atomics import fetch_add, fetch_or
from genokern.jit.cuda import PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import get_block_x, get_shared_memory, get_thread_index, sync_block
from genokern.jit.integer_intrinsics import swap_bytes
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import extract_lane, load, reinterpret, splat
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.workers import Worker
from genokern.search.terms import (
    MARGIN_WORDS,
    complement_bases,
    create_divisor,
    get_row_index,
    hash_terms,
    normalize_characters,
)

MAX_CHUNK_LENGTH = 2032
"""The largest multiple of 16 terms whose count fits 11 bits."""
UINT8_POINTER = PointerTo(np.uint8)
INT32_POINTER = PointerTo(np.int32)
UINT32_POINTER = PointerTo(np.uint32)
INT64_POINTER = PointerTo(np.int64)
UINT64_POINTER = PointerTo(np.uint64)

_HASHING_THREADS = 256
_FILLING_THREADS = 64
_TILE_LENGTH = 1024
_TILE_CAPACITY = MARGIN_WORDS + _TILE_LENGTH + MAX_TERM_LENGTH


class ChunkField(IntEnum):
    """The columns of `int64[chunk_count, CHUNK_FIELD_COUNT]`. A chunk is a range of one query's term positions."""

    QUERY = 0
    START = 1
    STOP = 2


CHUNK_FIELD_COUNT = len(ChunkField)


class HashedTerms(NamedTuple):
    """Terms in GPU memory, as the first arguments of the kernels that read them."""

    chunks: CudaBuffer
    chunk_count: int
    kinds: CudaBuffer
    hashes: CudaBuffer
    stride: int
    hash_count: int


HASHED_TERMS_TYPES = (INT64_POINTER, np.int64, UINT8_POINTER, UINT64_POINTER, np.int64, np.int64)


class FilterLayout(NamedTuple):
    """Which terms `set_filter_bits` inserts, and where. It stores only `row_count` rows, from `first_row` on."""

    max_kind: int
    filter_row_count: int
    first_row: int
    row_count: int
    step_count: int = 0
    """If it is not 0, each query has a separate filter, in tensor-core fragments of this many steps."""
    first_weight_index: int = 0


def hash_sequences(
    worker: Worker, characters: NDArray[np.uint8], offsets: NDArray[np.int64], parameters: TermParameters
) -> tuple[HashedTerms, CudaBuffer]:
    """Enqueue the hashing of the sequences at `offsets` of the pinned `characters`.

    Return the terms, and a buffer of one `int64` that becomes nonzero if any of them is a hairpin.
    """
    queue = get_queue(worker)
    length = int(offsets[-1])
    kinds = queue.get_scratch_buffer("kinds", (length,), np.uint8)
    hashes = queue.get_scratch_buffer("hashes", (2 * parameters.hash_count, length), np.uint64)
    device_characters = queue.upload_to_scratch("characters", characters[:length])
    hairpin_flag = queue.get_zeroed_buffer("hairpin flag", (1,), np.int64)
    grid = (length // _TILE_LENGTH + 1, 1)
    queue.launch(hash_characters, grid, device_characters, length, parameters, kinds, hashes, hairpin_flag)
    chunks = _split_into_chunks(worker, offsets, parameters.k)
    device_chunks = queue.upload_to_scratch("chunks", chunks)
    return HashedTerms(device_chunks, len(chunks), kinds, hashes, length, parameters.hash_count), hairpin_flag


def _split_into_chunks(worker: Worker, offsets: NDArray[np.int64], k: int) -> NDArray[np.int64]:
    """Return at least one chunk for each sequence at `offsets`, in a scratch buffer. A chunk's range may be empty."""
    chunk_counts = np.diff(offsets) // MAX_CHUNK_LENGTH + 1
    first_chunks = np.cumsum(chunk_counts) - chunk_counts
    queries = np.repeat(np.arange(len(chunk_counts)), chunk_counts)
    starts = offsets[queries] + (np.arange(len(queries)) - first_chunks[queries]) * MAX_CHUNK_LENGTH
    chunks = worker.get_scratch_buffer("chunks", (len(queries), CHUNK_FIELD_COUNT), np.int64)
    chunks[:, ChunkField.QUERY] = queries
    chunks[:, ChunkField.START] = starts
    chunks[:, ChunkField.STOP] = np.minimum(starts + MAX_CHUNK_LENGTH, offsets[queries + 1] - k + 1)
    return chunks


@cuda_kernel(
    UINT8_POINTER,
    np.int64,
    TermParameters,
    UINT8_POINTER,
    UINT64_POINTER,
    INT64_POINTER,
    threads=_HASHING_THREADS,
    shared_bytes=2 * 8 * _TILE_CAPACITY,
)
def hash_characters(
    characters: Pointer, length: int, parameters: TermParameters, kinds: Pointer, hashes: Pointer, hairpin_flag: Pointer
) -> None:
    """Write `kinds[length]` and `hashes[2 * hash_count, length]` for `characters[length]`, which needs no padding.

    A block expands one tile of characters to words in shared memory, and then each thread hashes several positions.
    A hairpin sets `hairpin_flag[0]`.
    """
    tile_start = get_block_x() * _TILE_LENGTH
    thread = get_thread_index()
    word_bytes = allocate_stack(np.uint8, 8)
    words = get_pointer(get_shared_memory(np.uint64), MARGIN_WORDS)
    reverse_words = get_pointer(get_shared_memory(np.uint64), _TILE_CAPACITY + MARGIN_WORDS)
    index = thread - MARGIN_WORDS
    while index < _TILE_LENGTH + parameters.k:
        for byte in unrolled(8):
            position = tile_start + index + byte
            word_bytes[byte] = characters[position] if 0 <= position < length else 0
        normalized = normalize_characters(load(word_bytes, 0, 8), parameters)
        words[index] = extract_lane(reinterpret(normalized, np.uint64), 0)
        reverse_words[index] = swap_bytes(extract_lane(reinterpret(complement_bases(normalized), np.uint64), 0))
        index += _HASHING_THREADS
    sync_block()
    for iteration in rolled(_TILE_LENGTH // _HASHING_THREADS):
        index = iteration * _HASHING_THREADS + thread
        one_lane = splat(np.uint64(0), 1)
        term_kind = get_pointer(kinds, tile_start + index)
        term_hashes = get_pointer(hashes, tile_start + index)
        if tile_start + index < length:
            word = get_pointer(words, index)
            reverse_word = get_pointer(reverse_words, index)
            is_hairpin = hash_terms(word, reverse_word, parameters, one_lane, term_kind, term_hashes, length)
            if is_hairpin:
                hairpin_flag[0] = 1


@cuda_kernel(*HASHED_TERMS_TYPES, FilterLayout, UINT32_POINTER, INT32_POINTER, threads=_FILLING_THREADS)
def set_filter_bits(
    chunks: Pointer,
    chunk_count: int,
    kinds: Pointer,
    hashes: Pointer,
    stride: int,
    hash_count: int,
    layout: FilterLayout,
    filters: Pointer,
    weights: Pointer,
) -> None:
    """Insert the terms of one chunk for each block into `filters`, as `layout` describes.

    The number of bits that were not yet set is added to `weights[layout.first_weight_index + query]`.
    """
    chunk = get_pointer(chunks, get_block_x() * CHUNK_FIELD_COUNT)
    modulus, reciprocal = create_divisor(layout.filter_row_count)
    new_bit_count = 0
    position = chunk[ChunkField.START.value] + get_thread_index()
    while position < chunk[ChunkField.STOP.value]:
        for seed in rolled(hash_count if 0 < kinds[position] <= layout.max_kind else 0):
            row = get_row_index(hashes[seed * stride + position], modulus, reciprocal) - layout.first_row
            if 0 <= row < layout.row_count:
                if layout.step_count:
                    word = get_fragment_word_index(chunk[ChunkField.QUERY.value], row >> 5, layout.step_count)
                else:
                    word = row >> 5
                previous_bits = fetch_or(get_pointer(filters, word), np.uint32(1 << (row & 31)))
                new_bit_count += previous_bits >> (row & 31) & 1 == 0
        position += _FILLING_THREADS
    fetch_add(get_pointer(weights, layout.first_weight_index + chunk[ChunkField.QUERY.value]), new_bit_count)
