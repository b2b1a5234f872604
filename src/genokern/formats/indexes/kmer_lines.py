"""Formatting k-mers and their counts as lines of `KMER<tab>count`."""

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import MAX_KMER_LENGTH
from genokern.dna.kmer_text import FOUR_BASE_TABLE, write_kmer
from genokern.formats.indexes.count_rows import COUNT, KMER, ROW_WORDS, CountRows
from genokern.formats.tables.text_output import write_digits
from genokern.jit.cpu import kernel
from genokern.jit.loops import rolled
from genokern.jit.memory import get_pointer

_TAB = ord("\t")
_LINE_FEED = ord("\n")


def format_lines(rows: CountRows, k: int) -> memoryview:
    """Return a line for each of `rows`, whose k-mers have `k` bases."""
    max_line_length = k + len(str(rows[:, COUNT].max(initial=0))) + 2
    text = np.empty(len(rows) * max_line_length + MAX_KMER_LENGTH, np.uint8)
    return text[: _write_lines(rows, k, FOUR_BASE_TABLE, text)].data


@kernel
def _write_lines(rows: CountRows, k: int, four_base_table: NDArray[np.uint32], text: NDArray[np.uint8]) -> int:
    """Write the lines of `rows` to `text`, which has `MAX_KMER_LENGTH` bytes of padding. Return their length."""
    source = get_pointer(rows, 0)
    target = get_pointer(text, 0)
    position = 0
    for index in rolled(len(rows)):
        row = get_pointer(source, ROW_WORDS * index)
        write_kmer(row[KMER], k, get_pointer(four_base_table, 0), get_pointer(target, position))
        target[position + k] = _TAB
        position = write_digits(text, position + k + 1, row[COUNT], 1) + 1
        target[position - 1] = _LINE_FEED
    return position
