"""Hashing terms and filling Bloom filters on the host."""

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS
from genokern.formats.indexes.cobs import MAX_TERM_LENGTH, TermParameters
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros, swap_bytes
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer
from genokern.jit.vector import load, movemask, splat, store
from genokern.runtime.workers import Worker
from genokern.search.document_reader import open_document, parse_document
from genokern.search.tasks import FillTask, QueryBatch
from genokern.search.terms import (
    HAIRPIN,
    MARGIN_WORDS,
    complement_bases,
    create_divisor,
    get_row_index,
    hash_terms,
    normalize_characters,
)

LOAD_BYTES = 64
"""The number of characters that a kernel loads at once."""
# These are several vectors, since each step of a hash has the latency of a multiplication.
_LANE_COUNT = 32
_TILE_LENGTH = 512
_TILE_CAPACITY = MARGIN_WORDS + _TILE_LENGTH + MAX_TERM_LENGTH + 3 * LOAD_BYTES
_FILL_BATCH_SIZE = 2**12


def hash_queries(
    worker: Worker, batch: QueryBatch, parameters: TermParameters
) -> tuple[NDArray[np.uint8], NDArray[np.uint64]]:
    """Return `kinds[position]` and `hashes[variant * hash_count + seed, position]` of `batch`, in scratch buffers."""
    kinds, hashes = _get_hash_buffers(worker, batch.length, parameters)
    _hash_characters(batch.characters, batch.length, batch.length, parameters, kinds, hashes)
    return kinds, hashes


def fill_filter(worker: Worker, parameters: TermParameters, task: FillTask) -> NDArray[np.uint64]:
    """Return the bits of `task.rows` in the Bloom filter of the document at `task.path`, under `parameters`."""
    words = np.zeros(len(task.rows) // WORD_BITS, np.uint64)
    kinds, hashes = _get_hash_buffers(worker, _FILL_BATCH_SIZE // parameters.hash_count, parameters)
    for characters, length, _ in parse_document(worker, open_document(task.path, parameters.k)):
        _insert_terms(characters, length, parameters, kinds, hashes, task.filter_row_count, task.rows.start, words)
    return words


def _get_hash_buffers(
    worker: Worker, position_count: int, parameters: TermParameters
) -> tuple[NDArray[np.uint8], NDArray[np.uint64]]:
    """Return the scratch buffers of `_hash_characters` for `position_count` positions."""
    capacity = position_count + _LANE_COUNT
    kinds = worker.get_scratch_buffer("kinds", (capacity,), np.uint8)
    hashes = worker.get_scratch_buffer("hashes", (2 * parameters.hash_count, capacity), np.uint64)
    return kinds, hashes


@kernel
def count_terms(characters: NDArray[np.uint8], length: int, parameters: TermParameters) -> int:
    """Return the number of usable terms in `characters[:length]`, including repeats. `LOAD_BYTES` zeros must follow."""
    term_count = 0
    run_start = 0
    for offset in range(0, length + 1, LOAD_BYTES):
        invalid_bits = movemask(normalize_characters(load(characters, offset, LOAD_BYTES), parameters) == 0)
        while invalid_bits:
            run_stop = offset + count_trailing_zeros(invalid_bits)
            invalid_bits = invalid_bits & invalid_bits - 1
            term_count += max(run_stop - run_start - parameters.k + 1, 0)
            run_start = run_stop + 1
    return term_count


@inline
def set_filter_bits(
    kinds: Pointer,
    hashes: NDArray[np.uint64],
    positions: tuple[int, int],
    max_kind: int,
    filter_row_count: int,
    first_row: int,
    words: NDArray[np.uint64],
) -> None:
    """Insert the usable terms of up to `max_kind` in the range `positions` into a filter of `filter_row_count` bits.

    `words` is the part of the filter that starts at `first_row`. Other rows are ignored.
    """
    modulus, reciprocal = create_divisor(filter_row_count)
    filter_bytes = cast_pointer(get_pointer(words, 0), np.uint8)
    row_count = np.uint64(WORD_BITS * len(words))
    for seed in rolled(len(hashes) // 2):
        seed_hashes = get_pointer(hashes, seed * hashes.shape[1])
        for position in range(positions[0], positions[1]):
            row = get_row_index(seed_hashes[position], modulus, reciprocal) - first_row
            if 0 < kinds[position] <= max_kind and np.uint64(row) < row_count:
                filter_bytes[row >> 3] |= 1 << (row & 7)


@kernel
def _insert_terms(
    characters: NDArray[np.uint8],
    length: int,
    parameters: TermParameters,
    kinds: NDArray[np.uint8],
    hashes: NDArray[np.uint64],
    filter_row_count: int,
    first_row: int,
    words: NDArray[np.uint64],
) -> None:
    """Insert the terms of the padded `characters[:length]` into `words`, a filter's rows from `first_row` on.

    `kinds` and `hashes` come from `_get_hash_buffers`, and determine how many terms are hashed at once.
    """
    for start in range(0, length, len(kinds) - _LANE_COUNT):
        position_count = min(len(kinds) - _LANE_COUNT, length - start)
        _hash_characters(characters[start:], length - start, position_count, parameters, kinds, hashes)
        set_filter_bits(get_pointer(kinds, 0), hashes, (0, position_count), HAIRPIN, filter_row_count, first_row, words)


@kernel
def _hash_characters(
    characters: NDArray[np.uint8],
    length: int,
    position_count: int,
    parameters: TermParameters,
    kinds: NDArray[np.uint8],
    hashes: NDArray[np.uint64],
) -> None:
    """Write `kinds` and `hashes` for the first `position_count` positions of `characters[:length]`.

    `characters` needs `LOAD_BYTES` bytes of padding with any values. Both outputs need `_LANE_COUNT` more positions.
    """
    normalized = get_pointer(allocate_stack(np.uint8, _TILE_CAPACITY), MARGIN_WORDS)
    complements = get_pointer(allocate_stack(np.uint8, _TILE_CAPACITY), MARGIN_WORDS)
    words = get_pointer(allocate_stack(np.uint64, _TILE_CAPACITY), MARGIN_WORDS)
    reverse_words = get_pointer(allocate_stack(np.uint64, _TILE_CAPACITY), MARGIN_WORDS)
    lanes = splat(np.uint64(0), _LANE_COUNT)
    for tile_start in range(0, position_count, _TILE_LENGTH):
        tile_length = min(_TILE_LENGTH, position_count - tile_start)
        word_count = tile_length + parameters.k + _LANE_COUNT
        for offset in range(0, word_count + 8, LOAD_BYTES):
            vector = normalize_characters(load(characters, min(tile_start + offset, length), LOAD_BYTES), parameters)
            store(normalized, offset, vector)
            store(complements, offset, complement_bases(vector))
        if length - tile_start < word_count:
            # This makes the terms that reach into the padding unusable.
            normalized[length - tile_start] = 0
        for index in rolled(MARGIN_WORDS + word_count):
            position = index - MARGIN_WORDS
            words[position] = cast_pointer(get_pointer(normalized, position), np.uint64)[0]
            reverse_words[position] = swap_bytes(cast_pointer(get_pointer(complements, position), np.uint64)[0])
        for offset in range(0, tile_length, _LANE_COUNT):
            hash_terms(
                get_pointer(words, offset),
                get_pointer(reverse_words, offset),
                parameters,
                lanes,
                get_pointer(kinds, tile_start + offset),
                get_pointer(hashes, tile_start + offset),
                hashes.shape[1],
            )
