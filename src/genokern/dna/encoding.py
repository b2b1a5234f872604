"""Two-bit codes: A, C, G and T are 0 to 3, and the first base is most significant, so codes sort like text."""

import numpy as np

from genokern.jit.cpu import inline
from genokern.jit.integer_intrinsics import swap_bytes, to_int64
from genokern.jit.memory import Pointer
from genokern.jit.vector import Vector, convert, extract_lane, load, movemask, reinterpret, splat, where

MAX_KMER_LENGTH = 32
BASE_CHARACTERS = (*b"ACGT",)
WORD_BASES = 16
"""The number of bases in a packed uint32."""
type WordPair = tuple[np.unsignedinteger, np.unsignedinteger]
_UPPER_CASE_MASK = 0xDF


@inline
def pack_word(characters: Pointer, start: int) -> tuple[np.uint32, np.uint16]:
    """Return the codes of the 16 `characters` from `start`, all of which must be readable, and their ambiguity mask.

    Bit i of the mask is set if character i is not A, C, G or T in either case. Its code is then arbitrary.
    """
    upper_case = load(characters, start, WORD_BASES) & _UPPER_CASE_MASK
    is_base = (
        (upper_case == BASE_CHARACTERS[0])
        | (upper_case == BASE_CHARACTERS[1])
        | (upper_case == BASE_CHARACTERS[2])
        | (upper_case == BASE_CHARACTERS[3])
    )
    quads = reinterpret(upper_case, np.uint32)
    codes = (quads >> 1 ^ quads >> 2) & 0x03030303
    # The multiplication gathers the four codes of each quad in its highest byte.
    packed = convert(codes * 0x40100401 >> 24, np.uint8)
    return swap_bytes(extract_lane(reinterpret(packed, np.uint32), 0)), np.uint16(~movemask(is_base))


@inline
def extract_last_bases(bases: np.uint64, k: int) -> np.uint64:
    """Return the k-mer in the lowest 2 `k` bits of `bases`. `k` must be from 1 to 32."""
    return bases & ~np.uint64(0) >> np.uint64(64 - 2 * k)


@inline
def reverse_complement_word(word: np.uint64) -> np.uint64:
    """Return the reverse complement of the 32 bases in `word`."""
    nibble_mask = np.uint64(0x0F0F0F0F0F0F0F0F)
    pair_mask = np.uint64(0x3333333333333333)
    bits = swap_bytes(~word)
    bits = (bits & nibble_mask) << np.uint64(4) | bits >> np.uint64(4) & nibble_mask
    return (bits & pair_mask) << np.uint64(2) | bits >> np.uint64(2) & pair_mask


@inline
def reverse_complement_kmer(kmer: np.uint64, k: int) -> np.uint64:
    """Return the reverse complement of `kmer`, which has `k` bases."""
    return reverse_complement_word(kmer) >> np.uint64(64 - 2 * k)


@inline
def extract_windows(
    words: WordPair, reversed_words: WordPair, shifts: Vector, length: int, word_bits: int
) -> tuple[Vector, Vector]:
    """Return the `length` bases that start `shifts` bits into two adjacent `words`, and their reverse complements.

    Each word has `word_bits` bits, and `reversed_words` are their reverse complements, in the same order.
    """
    # The second word is shifted in two steps, since a shift by `word_bits` is undefined.
    carry_shifts = word_bits - 1 - shifts
    unused_bits = word_bits - 2 * length
    forward = (words[0] << shifts | splat(words[1], shifts) >> 1 >> carry_shifts) >> unused_bits
    backward = reversed_words[0] >> shifts | splat(reversed_words[1], shifts) << 1 << carry_shifts
    return forward, backward << unused_bits >> unused_bits


@inline
def select_minimum(first: Vector, second: Vector) -> Vector:
    """Return the lane-wise minimum of `first` and `second`. For a k-mer's two strands, it is the canonical k-mer."""
    return where(second < first, second, first)


@inline
def mix_hash(word: np.uint64) -> np.uint64:
    """Return a bijective hash of `word`, each of whose bits depends on all bits of `word`."""
    mixed = (word ^ word >> np.uint64(31)) * np.uint64(0xD6E8FEB86659FD93)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return mixed ^ mixed >> np.uint64(32)


@inline
def scale_hash(hash_value: np.uint64, size: int) -> int:
    """Return an index below `size`, which must be less than 2**32, from the high bits of `hash_value`."""
    return to_int64((hash_value >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))
