"""A cache of seeds whose block has no condition. A matrix with few conditions has millions, most of them equivalent.

A core depends only on its seed's common symbols. The genes added to it also depend on the first gene's symbols in the
core's conditions, unless those are among the common symbols.
"""

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import to_int64

_SLOT_BITS = 19
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ENTRY_DTYPE = np.dtype([("first_gene", np.int32), ("second_gene", np.int32), ("ignores_first_gene", np.int32)])
FAILURE_TABLE_BYTES = _ENTRY_DTYPE.itemsize << _SLOT_BITS


class FailedSeedCache:
    """A direct-mapped cache of the failed seeds of `symbol_bits`, keyed by a seed's common symbols."""

    def __init__(self, symbol_bits: NDArray[np.uint64]) -> None:
        self._symbol_bits = symbol_bits
        self._failure_table = np.zeros(2**_SLOT_BITS, _ENTRY_DTYPE)

    def add_seed(self, first_gene: int, second_gene: int, ignores_first_gene: bool) -> None:
        """Record a failed seed. If `ignores_first_gene`, every seed with the same common symbols also fails."""
        slot = _find_slot(self._symbol_bits, first_gene, second_gene)
        self._failure_table[slot] = (first_gene, second_gene, ignores_first_gene)

    def skip_failed_seeds(self, first_gene: int, partner_genes: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return `partner_genes` from the first one whose seed with `first_gene` is not known to fail."""
        known_failure_count = _count_known_failures(self._symbol_bits, self._failure_table, first_gene, partner_genes)
        return partner_genes[known_failure_count:]


@inline
def _get_common_bits(symbol_bits: NDArray[np.uint64], first_gene: int, second_gene: int, word: int) -> np.uint64:
    return symbol_bits[first_gene, 0, word] & symbol_bits[second_gene, 0, word]


@inline
def _hash_seed(symbol_bits: NDArray[np.uint64], first_gene: int, second_gene: int) -> int:
    """Return a hash of `_SLOT_BITS` bits of the symbols common to `first_gene` and `second_gene`."""
    state = np.uint64(0)
    for word in range(symbol_bits.shape[2]):
        common_bits = _get_common_bits(symbol_bits, first_gene, second_gene, word)
        state = (state ^ (state >> np.uint64(29)) ^ common_bits) * _HASH_MULTIPLIER
    return to_int64(state >> np.uint64(64 - _SLOT_BITS))


@kernel
def _find_slot(symbol_bits: NDArray[np.uint64], first_gene: int, second_gene: int) -> int:
    """Return the table index of the seed of `first_gene` and `second_gene`. `symbol_bits` is `[gene, 1, word]`."""
    return _hash_seed(symbol_bits, first_gene, second_gene)


@kernel
def _count_known_failures(
    symbol_bits: NDArray[np.uint64], failure_table: NDArray[np.void], first_gene: int, partner_genes: NDArray[np.int64]
) -> int:
    """Return the number of leading `partner_genes` whose seed with `first_gene` is equivalent to a cached failure.

    `symbol_bits` is `[gene, 1, word]`. `failure_table` has the type `_ENTRY_DTYPE`, and an empty slot is all zeros.
    """
    for index, second_gene in enumerate(partner_genes):
        entry = failure_table[_hash_seed(symbol_bits, first_gene, second_gene)]
        cached_first_gene = entry["first_gene"]
        cached_second_gene = entry["second_gene"]
        is_occupied = cached_second_gene > cached_first_gene
        is_equivalent = is_occupied & ((entry["ignores_first_gene"] > 0) | (cached_first_gene == first_gene))
        for word in range(symbol_bits.shape[2]):
            cached_bits = _get_common_bits(symbol_bits, cached_first_gene, cached_second_gene, word)
            is_equivalent &= cached_bits == _get_common_bits(symbol_bits, first_gene, second_gene, word)
        if not is_equivalent:
            return index
    return len(partner_genes)
