"""The inputs, tasks and results of searching and of filling Bloom filters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS
from genokern.formats.indexes.cobs import CobsFile
from genokern.formats.tables.fields import Strings
from genokern.io.paths import PathLike
from genokern.jit.cpu import inline
from genokern.jit.memory import Pointer
from genokern.search.slabs import Slab


class HitField(IntEnum):
    """The columns of a search task's result, `int32[hit_count, HIT_FIELD_COUNT]`, whose rows are in no fixed order."""

    QUERY = 0
    """The query's index in its batch."""
    DOCUMENT = 1
    """The document's index in its file."""
    MATCHED_COUNT = 2
    USABLE_COUNT = 3


HIT_FIELD_COUNT = len(HitField)


@inline
def write_hit(hit: Pointer, query: int, document: int, matched_count: int, usable_count: int) -> None:
    """Store `query`, `document`, `matched_count` and `usable_count` in the result row at `hit`."""
    hit[HitField.QUERY.value] = query
    hit[HitField.DOCUMENT.value] = document
    hit[HitField.MATCHED_COUNT.value] = matched_count
    hit[HitField.USABLE_COUNT.value] = usable_count


class QueryBatch(NamedTuple):
    """Consecutive queries. Query `q` has a marker at `offsets[q]`, and then its characters up to `offsets[q + 1]`."""

    names: Strings
    characters: NDArray[np.uint8]
    """At least the parser's `PADDING` bytes follow the last offset."""
    offsets: NDArray[np.int64]

    @property
    def identity(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """The values that represent this batch in a checkpoint's keys."""
        return self.characters[: self.length], self.offsets

    @property
    def length(self) -> int:
        """The number of characters, including the markers."""
        return int(self.offsets[-1])

    def select_queries(self, start: int, stop: int) -> "QueryBatch":
        """Return the batch of the queries from `start` to `stop`, which shares this one's characters."""
        first_offset = self.offsets[start]
        offsets = self.offsets[start : stop + 1] - first_offset
        return QueryBatch(self.names[start:stop], self.characters[first_offset:], offsets)


class SearchParameters(NamedTuple):
    """The inputs of all tasks of a search."""

    files: Sequence[CobsFile]
    threshold: tuple[int, int]
    """The numerator and the denominator."""
    uses_filters: bool
    """Whether the method is `filter`."""


@dataclass(frozen=True)
class SearchTask:
    """The search for the queries of `batch` in the documents of `slab`."""

    batch: QueryBatch
    slab: Slab
    max_length: int = 2**62
    """The maximum number of characters to hash at once. Only a batch of one query is longer."""

    @property
    def size(self) -> int:
        """The number of lookups: one for each character and document."""
        return self.batch.length * sum(len(part.documents) for part in self.slab.parts)


@dataclass(frozen=True)
class FillTask:
    """The computation of `rows` of the Bloom filter of the document at `path`. Its result is those bits as `uint64`."""

    path: PathLike
    filter_row_count: int
    rows: range
    """Both bounds are multiples of 64."""
    size: int
    """The file's bytes, which only one of a document's tasks reports as progress."""

    def split(self) -> list["FillTask"]:
        """Return a task for each half of `rows`, or one task if there is only one word."""
        middle = (len(self.rows) // WORD_BITS + 1) // 2 * WORD_BITS
        halves = [replace(self, rows=self.rows[:middle]), replace(self, rows=self.rows[middle:], size=0)]
        return [half for half in halves if half.rows]
