"""COBS's terms, filters and scores, with Python's integers and sets."""

import functools
import math
import re
from fractions import Fraction

from tests.reference.kmers import reverse_complement

UINT64_MASK = 2**64 - 1
PRIME_1 = 0x9E3779B185EBCA87
PRIME_2 = 0xC2B2AE3D27D4EB4F
PRIME_3 = 0x165667B19E3779F9
PRIME_4 = 0x85EBCA77C2B2AE63
PRIME_5 = 0x27D4EB2F165667C5


def rotate_left(value, bit_count):
    return (value << bit_count | (value & UINT64_MASK) >> 64 - bit_count) & UINT64_MASK


@functools.cache
def compute_xxh64(data, seed):
    """Return the XXH64 hash of the bytes `data` with `seed`."""

    def read_integer(offset, byte_count=8):
        return int.from_bytes(data[offset : offset + byte_count], "little")

    def mix_word(accumulator, word):
        return rotate_left(accumulator + word * PRIME_2, 31) * PRIME_1 & UINT64_MASK

    position = len(data) // 32 * 32
    state = seed + PRIME_5
    if position:
        accumulators = [seed + PRIME_1 + PRIME_2, seed + PRIME_2, seed, seed - PRIME_1]
        for offset in range(0, position, 8):
            index = offset // 8 % 4
            accumulators[index] = mix_word(accumulators[index], read_integer(offset))
        state = sum(map(rotate_left, accumulators, (1, 7, 12, 18)))
        for accumulator in accumulators:
            state = (state ^ mix_word(0, accumulator)) * PRIME_1 + PRIME_4
    state += len(data)
    while position + 8 <= len(data):
        state = rotate_left(state ^ mix_word(0, read_integer(position)), 27) * PRIME_1 + PRIME_4
        position += 8
    if position + 4 <= len(data):
        state = rotate_left(state ^ read_integer(position, 4) * PRIME_1, 23) * PRIME_2 + PRIME_3
        position += 4
    for byte in data[position:]:
        state = rotate_left(state ^ byte * PRIME_5, 11) * PRIME_1
    state &= UINT64_MASK
    state = (state ^ state >> 33) * PRIME_2 & UINT64_MASK
    state = (state ^ state >> 29) * PRIME_3 & UINT64_MASK
    return state ^ state >> 32


def list_terms(sequence, k, is_canonical):
    """Return the strand variants of each usable k-mer of `sequence`. The first is indexed, and a hairpin has two."""
    terms = []
    for run in re.findall("[ACGT]+", sequence.upper()) if is_canonical else [sequence]:
        for start in range(len(run) - k + 1):
            forward = run[start : start + k]
            reverse = reverse_complement(forward) if is_canonical else forward
            is_hairpin = forward != reverse and forward[: k // 2] == reverse[: k // 2]
            terms.append([forward, reverse] if is_hairpin else [min(forward, reverse)])
    return terms


def compute_rows(kmer, hash_count, row_count):
    """Return the rows that the `hash_count` hashes of `kmer` select in a filter of `row_count` bits."""
    return {compute_xxh64(kmer.encode(), seed) % row_count for seed in range(hash_count)}


def build_filter(sequences, k, is_canonical, hash_count, row_count):
    """Return the rows that are set in the Bloom filter of `sequences`."""
    rows = set()
    for sequence in sequences:
        for variants in list_terms(sequence, k, is_canonical):
            rows |= compute_rows(variants[0], hash_count, row_count)
    return rows


def compute_score(query, document_rows, k, is_canonical, hash_count, row_count, method):
    """Return the matched and the usable count of `query` by `method`, in a filter that has `document_rows` set."""
    matched_count = 0
    usable_count = 0
    query_rows = set()
    for variants in list_terms(query, k, is_canonical):
        if method == "filter" and len(variants) == 1:
            query_rows |= compute_rows(variants[0], hash_count, row_count)
        else:
            matched_count += any(compute_rows(kmer, hash_count, row_count) <= document_rows for kmer in variants)
            usable_count += 1
    return matched_count + len(query_rows & document_rows), usable_count + len(query_rows)


def is_hit(matched_count, usable_count, threshold):
    return usable_count > 0 and matched_count >= math.ceil(Fraction(str(threshold)) * usable_count)
