"""Mapping characters to the rows of an index as COBS does, in helpers that CPU and CUDA kernels share.

A term is the k-mer at one position. `words[p]` contains the eight characters from position p on, and
`reverse_words[p]` their reverse complement, so that the terms at adjacent positions are in adjacent SIMD lanes.
A term's hashes are at `hashes[(variant * hash_count + seed) * stride + position]`. Only variant 0 is indexed.
"""

import numpy as np

from genokern.dna.encoding import BASE_CHARACTERS
from genokern.dna.xxhash import create_hasher
from genokern.formats.indexes.cobs import TermParameters
from genokern.formats.reads.fastx_parser import CASE_BIT, FASTA_MARKER, FASTQ_MARKER
from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import multiply_high, to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, cast_pointer, get_pointer
from genokern.jit.vector import Vector, convert, load, movemask, splat, store, where

# The kind of a term is also the number of its strand variants, so kernels use it in arithmetic.
UNUSABLE = 0
REGULAR = 1
HAIRPIN = 2
"""The two arms of a hairpin are reverse complements, so COBS's canonical form of it depends on the strand."""
MARGIN_WORDS = 8
"""The number of entries that `words` and `reverse_words` need before the first position."""

_LOW_BIT_OF_BYTES = np.uint64(0x0101010101010101)
_HIGH_BIT_OF_BYTES = np.uint64(0x8080808080808080)
_REVERSE_IS_FIRST = np.uint64(1)
_FORWARD_IS_FIRST = np.uint64(2)

type RowSource = tuple[Pointer, int, np.uint64, np.uint64]
"""Some columns of a page: their first row, the row stride in bytes, and `create_divisor` of the row count."""


@inline
def normalize_characters(characters: Vector, parameters: TermParameters) -> Vector:
    """Return `characters` as they are hashed under `parameters`, with 0 for those that no term may contain."""
    if not parameters.is_canonical:
        return where((characters == FASTA_MARKER) | (characters == FASTQ_MARKER), 0, characters)
    upper_case = characters & ~CASE_BIT
    is_base = (
        (upper_case == BASE_CHARACTERS[0])
        | (upper_case == BASE_CHARACTERS[1])
        | (upper_case == BASE_CHARACTERS[2])
        | (upper_case == BASE_CHARACTERS[3])
    )
    return where(is_base, upper_case, 0)


@inline
def complement_bases(bases: Vector) -> Vector:
    """Return the complement of the upper-case characters `bases`."""
    is_a_or_t = bases & 2 == 0
    return bases ^ where(
        is_a_or_t,
        np.uint8(BASE_CHARACTERS[0] ^ BASE_CHARACTERS[3]),
        np.uint8(BASE_CHARACTERS[1] ^ BASE_CHARACTERS[2]),
    )


@inline
def _has_invalid_character(words: Pointer, k: int, lanes: Vector) -> Vector:
    """Return, for each of `lanes`, whether the term of length `k` at `words` contains a zero byte."""
    zero_byte_flags = splat(np.uint64(0), lanes)
    for index in rolled(k + 7 >> 3):
        # The bytes past the term's end are set, so that they are not zero.
        word = load(words, 8 * index, lanes) | ~(~np.uint64(0) >> np.uint64(8 * max(8 * index + 8 - k, 0)))
        zero_byte_flags |= word - _LOW_BIT_OF_BYTES & (word ^ -1) & _HIGH_BIT_OF_BYTES
    return zero_byte_flags != 0


@inline
def _compare_strands(words: Pointer, reverse_words: Pointer, k: int, lanes: Vector) -> Vector:
    """Return, for each of `lanes`, which strand's first `k // 2` bases sort first, or 0 if they are equal."""
    order = splat(np.uint64(0), lanes)
    arm_length = k >> 1
    for index in rolled(arm_length + 7 >> 3):
        # Both arms are complemented, with their first base highest. Complementing reverses the order.
        unused_bits = 8 * max(8 * index + 8 - arm_length, 0)
        forward = load(reverse_words, 8 * index, lanes) >> unused_bits
        reverse = load(words, k - 8 - 8 * index, lanes) >> unused_bits
        is_unchanged = (order != 0) | (forward == reverse)
        order = where(is_unchanged, order, where(reverse > forward, _REVERSE_IS_FIRST, _FORWARD_IS_FIRST))
    return order


@inline
def _read_term_word(source: tuple[Pointer, Pointer, Vector], offset: int) -> Vector:
    """Return the eight characters at `offset` of each term in `source`, on the strand that `source` selects."""
    words, last_reverse_word, is_reverse = source
    return where(is_reverse, load(last_reverse_word, -offset, is_reverse), load(words, offset, is_reverse))


_hash_term = create_hasher(_read_term_word)


@inline
def hash_terms(
    words: Pointer,
    reverse_words: Pointer,
    parameters: TermParameters,
    lanes: Vector,
    kinds: Pointer,
    hashes: Pointer,
    stride: int,
) -> bool:
    """Write `kinds` and `hashes` for as many terms as `lanes` has lanes, and return whether any is a hairpin.

    All pointers are at the first term's position. Variant 1 is written only if there is a hairpin.
    """
    k = parameters.k
    order = (
        _compare_strands(words, reverse_words, k, lanes) if parameters.is_canonical else splat(_FORWARD_IS_FIRST, lanes)
    )
    # With an even k, equal arms make a palindrome, which has one variant.
    kind = where(_has_invalid_character(words, k, lanes), UNUSABLE, where(order == 0, REGULAR + (k & 1), REGULAR))
    store(kinds, 0, convert(kind, np.uint8))
    has_hairpin = movemask(kind == HAIRPIN) != 0
    for variant in rolled(1 + has_hairpin):
        # Variant 0 is reversed where the reverse strand sorts first, and variant 1 where the arms are equal.
        source = (words, get_pointer(reverse_words, k - 8), order == 1 - variant)
        for seed in rolled(parameters.hash_count):
            store(hashes, (variant * parameters.hash_count + seed) * stride, _hash_term(source, k, seed))
    return bool(has_hairpin)


@inline
def create_divisor(row_count: int) -> tuple[np.uint64, np.uint64]:
    """Return `row_count` and its fixed-point reciprocal, with which `get_row_index` avoids a division."""
    return np.uint64(row_count), ~np.uint64(0) // np.uint64(row_count)


@inline
def get_row_index(hash_value: np.uint64, modulus: np.uint64, reciprocal: np.uint64) -> int:
    """Return `hash_value % modulus`. `modulus` and `reciprocal` come from `create_divisor`."""
    remainder = hash_value - multiply_high(hash_value, reciprocal) * modulus
    return to_int64(min(remainder, remainder - modulus))


@inline
def find_matching_documents(
    hashes: Pointer, stride: int, hash_count: int, variant_count: int, rows: RowSource, lanes: Vector
) -> Vector:
    """Return the bits of the documents in `rows` that have all rows of any variant of the term at `hashes`.

    The result has one 64-bit word for each of `lanes`.
    """
    first_row, row_stride, modulus, reciprocal = rows
    matches = splat(np.uint64(0), lanes)
    for variant in rolled(variant_count):
        variant_matches = splat(~np.uint64(0), lanes)
        for seed in rolled(hash_count):
            row = get_row_index(hashes[(variant * hash_count + seed) * stride], modulus, reciprocal)
            variant_matches &= load(cast_pointer(get_pointer(first_row, row * row_stride), np.uint64), 0, lanes)
        matches |= variant_matches
    return matches


@inline
def compute_min_score(usable_count: int, numerator: int, denominator: int) -> int:
    """Return the lowest score of a hit, `ceil(usable_count * numerator / denominator)`, or 1 if `usable_count` is 0.

    Floating point could give one more.
    """
    return (usable_count * numerator + denominator - 1) // denominator if usable_count else 1
