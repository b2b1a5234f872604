"""The results of a search: all hits in memory, or a stream of batches."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, NoReturn, get_args

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import FixedColumn, format_header, format_rows, to_data_frame
from genokern.input_summary import InputSummary
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_ordered
from genokern.search.cobs_output import format_cobs_lines
from genokern.search.document_table import DocumentTable, get_max_length
from genokern.search.options import DEFAULT_OUTPUT_FORMAT, OutputFormat
from genokern.search.plots import MAX_PLOT_SIZE, PlotRow, plot_heat_map

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_COLUMNS = ("query", "document", "matched", "kmers", "fraction", "corrected", "index")
_DECIMALS = 4
_ARRAY_FIELDS = ("query", "document", "matched", "kmers", "chance")
_EMPTY_TABLE = DocumentTable(Strings.from_values([]), Strings.from_values([]), np.empty(0, np.int64))
_CHUNK_BYTES = 2**22
# These are the widest form of a row's numbers, and its offsets.
_ROW_BYTES = 300
# Names are copied through arrays of indices.
_BYTES_PER_NAME_BYTE = 4


@dataclass(frozen=True, eq=False)
class Hits:
    """Hits as columns, sorted by query, then by descending score, then by index and document.

    Attributes:
        query: The 0-based number of each hit's query.
        document: The 0-based number of its document, over all indexes.
        matched: The number of the query's k-mers in the document's filter, including false positives.
        kmers: The number of the query's usable k-mers. With the method `filter`, both count the bits of its filter.
        chance: The expected fraction that an unrelated query matches in that document.
        is_bare_sequence: Whether the input was one sequence without a name.
        input_summary: The counts of the queries that can have no hit, by reason.
    """

    query: NDArray[np.int64]
    document: NDArray[np.int64]
    matched: NDArray[np.int32]
    kmers: NDArray[np.int32]
    chance: NDArray[np.float64]
    query_names: Strings
    document_table: DocumentTable
    is_bare_sequence: bool = False
    input_summary: InputSummary = field(default_factory=InputSummary)

    @classmethod
    def concatenate(cls, results: Sequence["Hits"]) -> "Hits":
        """Return the hits of one or more `results` of the same indexes, with their queries numbered consecutively."""
        query_offsets = itertools.accumulate((len(hits.query_names) for hits in results), initial=0)
        query = np.concatenate([hits.query + offset for hits, offset in zip(results, query_offsets, strict=False)])
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(hits, name) for hits in results])
            for name in ("document", "matched", "kmers", "chance")
        }
        summary = InputSummary()
        for hits in results:
            summary.merge(hits.input_summary)
        document_table = results[0].document_table
        if any(hits.document_table is not document_table for hits in results):
            document_table = DocumentTable.from_subsets([(hits.document_table, hits.document) for hits in results])
        query_names = Strings.concatenate([hits.query_names for hits in results])
        return replace(
            results[0],
            query=query,
            query_names=query_names,
            document_table=document_table,
            input_summary=summary,
            **columns,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields for pickling, without the names of other batches' queries or of documents without hits."""
        document_table = DocumentTable.from_subsets([(self.document_table, self.document)])
        return vars(self) | {"query_names": Strings.concatenate([self.query_names]), "document_table": document_table}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Hits):
            return NotImplemented
        return (
            all(np.array_equal(getattr(self, name), getattr(other, name)) for name in _ARRAY_FIELDS)
            and self.input_summary == other.input_summary
            and self._list_names() == other._list_names()
        )

    def __len__(self) -> int:
        return len(self.query)

    def __repr__(self) -> str:
        return f"<Hits: {len(self):,} for {len(self.query_names):,} queries>"

    @property
    def fraction(self) -> NDArray[np.float64]:
        """The ratio `matched / kmers` of each hit."""
        return self.matched / self.kmers

    @property
    def corrected(self) -> NDArray[np.float64]:
        """The `fraction` of each hit, corrected for false positives."""
        return np.maximum(self.fraction - self.chance, 0) / np.maximum(1 - self.chance, np.finfo(float).tiny)

    def to_frame(self) -> "DataFrame":
        """Return the table of hits, with the names of queries and documents."""
        return to_data_frame(dict(zip(_COLUMNS, self._get_columns(), strict=False)))

    def write(self, target: PathLike | BinaryIO, format: OutputFormat = DEFAULT_OUTPUT_FORMAT) -> None:
        """Write the hits to `target`, as a table or, with `format="cobs"`, as COBS prints them."""
        HitStream(iter([self]), 1, self.input_summary).write(target, format)

    def plot(self) -> "Figure":
        """Return a heat map of the first queries that have hits, and their highest-scoring documents."""
        return plot_heat_map(self._get_plot_rows(MAX_PLOT_SIZE), self.document_table)

    def _list_names(self) -> list[list[str]]:
        documents = np.unique(self.document)
        columns = (
            self.query_names,
            self.document_table.get_names(documents),
            self.document_table.get_index_paths(documents),
        )
        return [column.tolist() for column in columns]

    def _select_rows(self, rows: slice) -> "Hits":
        return replace(self, **{name: getattr(self, name)[rows] for name in _ARRAY_FIELDS})

    def _get_plot_rows(self, max_count: int) -> list[PlotRow]:
        """Return the hits of the first `max_count` queries that have any."""
        rows: list[PlotRow] = []
        start = 0
        while start < len(self) and len(rows) < max_count:
            query = int(self.query[start])
            hits = self._select_rows(slice(start, np.searchsorted(self.query, query, "right")))
            name = self.query_names.item(query)
            rows.append(PlotRow(name, hits.document.astype(np.int32), hits.corrected.astype(np.float32)))
            start += len(hits)
        return rows

    def _get_columns(self) -> list[Strings | FixedColumn]:
        columns: list[Strings | FixedColumn] = [
            self.query_names[self.query],
            self.document_table.get_names(self.document),
            FixedColumn(self.matched),
            FixedColumn(self.kmers),
            FixedColumn(self.fraction, _DECIMALS),
            FixedColumn(self.corrected, _DECIMALS),
        ]
        if len(self.document_table.index_paths) > 1:
            columns.append(self.document_table.get_index_paths(self.document))
        return columns


class HitStream(Iterator[Hits]):
    """A single-pass iterator over the hits of each batch of queries. There is at least one batch.

    Attributes:
        input_summary: The counts of the queries that can have no hit. It is complete once the stream is consumed.
    """

    def __init__(self, batches: Iterator[Hits], thread_count: int, input_summary: InputSummary) -> None:
        self.input_summary = input_summary
        self._batches = batches
        self._thread_count = thread_count
        self._plot_rows: list[PlotRow] = []
        self._document_table = _EMPTY_TABLE

    def __next__(self) -> Hits:
        hits = next(self._batches)
        self._document_table = hits.document_table
        self._plot_rows += hits._get_plot_rows(MAX_PLOT_SIZE - len(self._plot_rows))
        return hits

    def __reduce__(self) -> NoReturn:
        raise TypeError("a HitStream is a single-pass iterator and cannot be pickled or copied; use Index.query")

    def write(self, target: PathLike | BinaryIO, format: OutputFormat = DEFAULT_OUTPUT_FORMAT) -> None:
        """Search for the remaining queries, and write their hits to `target` in `format`, as `Hits.write` does."""
        if format not in get_args(OutputFormat):
            raise InputError(f"{format_option('format')} must be table or cobs, got {format!r}")
        with open_atomic_output(target) as stream:
            first_hits = next(self, None)
            if first_hits is None:
                raise InputError("this HitStream is already consumed; call Index.stream again, or use Index.query")
            if format == "table":
                column_count = len(first_hits._select_rows(slice(0))._get_columns())
                stream.write(format_header(_COLUMNS[:column_count]))
            chunks = itertools.chain.from_iterable(map(_split_hits, itertools.chain([first_hits], self)))
            format_chunk = _format_table if format == "table" else _format_cobs
            stream.writelines(map_ordered(format_chunk, chunks, self._thread_count))

    def plot(self) -> "Figure":
        """Return the heat map of `Hits.plot` for the batches that have been consumed."""
        return plot_heat_map(self._plot_rows, self._document_table)


class _HitChunk(NamedTuple):
    """Consecutive hits of a batch, and the queries whose lines COBS prints among them."""

    hits: Hits
    rows: slice
    queries: slice


def _split_hits(hits: Hits) -> Iterator[_HitChunk]:
    """Yield chunks of `hits` whose text has a bounded size."""
    name_bytes = get_max_length(hits.query_names) + hits.document_table.max_name_bytes
    row_bytes = _ROW_BYTES + _BYTES_PER_NAME_BYTE * name_bytes
    row_count = max(_CHUNK_BYTES // row_bytes, 1)
    first_query = 0
    for start in range(0, max(len(hits), 1), row_count):
        stop = start + row_count
        query_stop = int(hits.query[stop - 1]) + 1 if stop < len(hits) else len(hits.query_names)
        yield _HitChunk(hits, slice(start, stop), slice(first_query, query_stop))
        first_query = query_stop


def _format_table(chunk: _HitChunk) -> memoryview:
    """Return the table's rows for `chunk`."""
    hits = chunk.hits._select_rows(chunk.rows)
    return format_rows(hits._get_columns(), len(hits))


def _format_cobs(chunk: _HitChunk) -> memoryview:
    """Return the lines that COBS prints for `chunk`."""
    hits = chunk.hits._select_rows(chunk.rows)
    # COBS prints no line for a bare sequence.
    queries = slice(0, 0) if hits.is_bare_sequence else chunk.queries
    hit_counts = np.diff(np.searchsorted(chunk.hits.query, np.arange(queries.start, queries.stop + 1)))
    names = hits.document_table.get_cobs_names(hits.document)
    query_names = hits.query_names[queries]
    return format_cobs_lines(query_names, hit_counts, hits.query - queries.start, names, FixedColumn(hits.matched))
