"""The exact genotype tables of selected pairs and triples."""

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS
from genokern.epistasis.packing import CLASS_COUNT, GENOTYPE_COUNT, STORED_PLANE_COUNT, PackedGenotypes
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, get_pointer

type _CodeSelector = tuple[Pointer, Pointer, np.uint64, np.uint64]
"""The low and high planes of a variant, and the words to XOR them with so that one code becomes two set bits."""


def count_tables(genotypes: PackedGenotypes, members: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the tables of `genotypes` for the rows of file indices `members`, as [row, class, code, code...]."""
    row_count, member_count = members.shape
    tables = np.empty((row_count, CLASS_COUNT, GENOTYPE_COUNT**member_count), np.int64)
    _fill_tables(
        genotypes.matrix, genotypes.class_word_offsets, genotypes.class_sizes, np.ascontiguousarray(members), tables
    )
    return tables.reshape(row_count, CLASS_COUNT, *[GENOTYPE_COUNT] * member_count)


def split_members(members: NDArray[np.int64], batch_size: int) -> list[NDArray[np.int64]]:
    """Return the rows of `members` in at least one batch of at most `batch_size`."""
    return np.split(members, range(batch_size, len(members), batch_size))


def order_by_dosage(table: NDArray[np.int64], dosages: NDArray[np.int8]) -> NDArray[np.int64]:
    """Return one `table` of codes indexed by copies of the minor alleles, given each member's `dosages` by code."""
    return table[np.ix_(range(CLASS_COUNT), *np.argsort(dosages))]


@inline
def _create_selector(matrix: NDArray[np.uint64], variant: int, code: int) -> _CodeSelector:
    """Return the selector of the samples that have `code` at `variant` of `matrix`."""
    low = get_pointer(matrix, variant * STORED_PLANE_COUNT * matrix.shape[2])
    return low, get_pointer(low, matrix.shape[2]), np.uint64((code & 1) - 1), np.uint64((code >> 1) - 1)


@inline
def _select_samples(selector: _CodeSelector, word: int) -> np.uint64:
    """Return the mask of the samples in the index `word` that `selector` selects."""
    low, high, low_inversion, high_inversion = selector
    return (low[word] ^ low_inversion) & (high[word] ^ high_inversion)


@kernel
def _fill_tables(
    matrix: NDArray[np.uint64],
    class_word_offsets: NDArray[np.int64],
    class_sizes: NDArray[np.int64],
    members: NDArray[np.int64],
    tables: NDArray[np.int64],
) -> None:
    """Fill `tables[row, class, cell]` for `members[row, member]`, which are 2 or 3 variants of `matrix`.

    The padding of `matrix` has code 0 at every variant, so it is subtracted from the first cell.
    """
    member_count = members.shape[1]
    cell_count = tables.shape[2]
    word_count = matrix.shape[2]
    for row in rolled(len(members)):
        last_planes = get_pointer(matrix, members[row, member_count - 1] * STORED_PLANE_COUNT * word_count)
        # A prefix is the codes of all members but the last.
        for prefix in rolled(cell_count // GENOTYPE_COUNT):
            # For a pair, the two selectors are equal.
            first_selector = _create_selector(matrix, members[row, 0], GENOTYPE_COUNT**2 * prefix // cell_count)
            second_selector = _create_selector(matrix, members[row, member_count - 2], prefix % GENOTYPE_COUNT)
            for class_index in rolled(CLASS_COUNT):
                start = class_word_offsets[class_index]
                stop = class_word_offsets[class_index + 1]
                total_count = 0 if prefix else class_sizes[class_index] - (stop - start) * WORD_BITS
                low_count = high_count = both_count = 0
                for word in range(start, stop):
                    mask = _select_samples(first_selector, word) & _select_samples(second_selector, word)
                    last_words = get_pointer(last_planes, word)
                    total_count += popcount(mask)
                    low_count += popcount(mask & last_words[0])
                    high_count += popcount(mask & last_words[word_count])
                    both_count += popcount(mask & last_words[0] & last_words[word_count])
                cells = get_pointer(tables, (CLASS_COUNT * row + class_index) * cell_count + GENOTYPE_COUNT * prefix)
                cells[0] = total_count - low_count - high_count + both_count
                cells[1] = low_count - both_count
                cells[2] = high_count - both_count
