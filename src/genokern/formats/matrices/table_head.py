"""The first lines of a table, buffered so that they can be inspected before the entire table is parsed."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from genokern.io.input_files import decode_lines
from genokern.io.paths import PathLike
from genokern.runtime.memory_budget import MemoryBudget

_SAMPLE_BYTES = 2**18
_MAX_SAMPLE_LINES = 1000
# The header and some rows of a table must be in the sample, however long they are.
_EXTRA_SAMPLE_LINES = 3
# Each field of a sample becomes a Python string.
_BYTES_PER_SAMPLE_BYTE = 20
_BYTES_PER_SAMPLE_LINE = 100
_LINE_END = re.compile(rb"\r\n?|\n")


class Line(NamedTuple):
    """A line without its line ending."""

    line_number: int
    text: bytes


class TableHead:
    """Buffers `blocks` of complete lines, each with the number of lines before it, as their lines are requested."""

    def __init__(self, blocks: Iterator[tuple[bytes, int]], path: PathLike, budget: MemoryBudget) -> None:
        self.path = path
        self._blocks = blocks
        self._budget = budget
        self._buffered_blocks: list[tuple[bytes, int]] = []

    def iterate_lines(self, first_line_number: int = 1) -> Iterator[Line]:
        """Yield the lines from `first_line_number` on. Each call returns an independent iterator."""
        for block_index in itertools.count():
            if block_index == len(self._buffered_blocks) and not self._buffer_block():
                return
            text, line_number = self._buffered_blocks[block_index]
            for start, stop, _ in _find_lines(text):
                line_number += 1
                if line_number >= first_line_number:
                    yield Line(line_number, text[start:stop])

    def read_sample(self, first_line_number: int = 1) -> list[str]:
        """Return the decoded lines from `first_line_number` on that suffice to infer the layout."""
        sample = []
        line_count = 0
        byte_count = 0
        extra_line_count = 0
        for line in self.iterate_lines(first_line_number):
            sample.append(line.text)
            if line.text.strip() and not line.text.startswith((b"#", b"!")):
                extra_line_count += byte_count >= _SAMPLE_BYTES
                byte_count += len(line.text)
                line_count += 1
            if line_count == _MAX_SAMPLE_LINES or extra_line_count == _EXTRA_SAMPLE_LINES:
                break
        self._budget.require(_BYTES_PER_SAMPLE_BYTE * sum(map(len, sample)) + _BYTES_PER_SAMPLE_LINE * len(sample))
        return decode_lines(b"\n".join(sample), self.path, first_line_number)

    def iterate_blocks(self, skipped_line_count: int) -> Iterator[tuple[bytes, int]]:
        """Yield all blocks without the first `skipped_line_count` lines, each with the number of lines before it."""
        while self._buffered_blocks:
            text, lines_before = self._buffered_blocks.pop(0)
            offset = 0
            for _, _, next_start in itertools.islice(_find_lines(text), max(skipped_line_count - lines_before, 0)):
                offset = next_start
                lines_before += 1
            yield text[offset:], lines_before
        self._budget.reserve("table head", 0)
        yield from self._blocks

    def _buffer_block(self) -> bool:
        """Read one more block, and return whether there was one."""
        block = next(self._blocks, None)
        if block is not None:
            self._budget.increase("table head", len(block[0]))
            self._buffered_blocks.append(block)
        return block is not None


def _find_lines(text: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the start and stop of each line of `text`, and the start of the next line."""
    start = 0
    for line_end in _LINE_END.finditer(text):
        yield start, line_end.start(), line_end.end()
        start = line_end.end()
