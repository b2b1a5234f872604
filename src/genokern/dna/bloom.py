"""Blocked Bloom filters. A key's three bits are in one uint64, so it needs one memory access, atomic on a GPU."""

import numpy as np

from genokern.dna.encoding import scale_hash
from genokern.jit.atomics import fetch_or
from genokern.jit.cpu import inline
from genokern.jit.memory import Pointer, get_pointer


@inline
def _compute_key_mask(key_hash: np.uint64) -> np.uint64:
    """Return a word with the bits that the three lowest 6-bit fields of `key_hash` select."""
    one = np.uint64(1)
    field_mask = np.uint64(63)
    return (
        one << (key_hash & field_mask)
        | one << (key_hash >> np.uint64(6) & field_mask)
        | one << (key_hash >> np.uint64(12) & field_mask)
    )


@inline
def add_key(words: Pointer, word_count: int, key_hash: np.uint64) -> bool:
    """Add `key_hash` to the filter of `word_count` `words`, and return whether its bits were already set."""
    word = get_pointer(words, scale_hash(key_hash, word_count))
    key_mask = _compute_key_mask(key_hash)
    return fetch_or(word, key_mask) & key_mask == key_mask


@inline
def contains_key(words: Pointer, word_count: int, key_hash: np.uint64) -> bool:
    """Return whether the filter of `word_count` `words` contains `key_hash`. False positives are possible."""
    word = words[scale_hash(key_hash, word_count)]
    key_mask = _compute_key_mask(key_hash)
    return word & key_mask == key_mask
