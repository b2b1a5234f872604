"""Open indexes, which can be described and queried."""

import functools
import logging
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, BinaryIO, Unpack, get_args

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.indexes.cobs import CobsFile, CobsHeader
from genokern.formats.tables.escaping import escape_name
from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import format_header
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike, to_path_list
from genokern.run_options import RunOptions, validate_keywords
from genokern.runtime.limits import PROCESS_BYTES
from genokern.runtime.progress import format_count
from genokern.runtime.runtime import Runtime
from genokern.search.densities import DensityCache
from genokern.search.document_table import DocumentTable
from genokern.search.operations import HitRows
from genokern.search.options import DEFAULT_METHOD, DEFAULT_THRESHOLD, Method
from genokern.search.queries import Queries, get_query_path, is_sequence
from genokern.search.query_filter import reject_unusable_input, summarize_batch
from genokern.search.query_planner import BatchResult, QueryPlanner, SearchPlan
from genokern.search.results import Hits, HitStream
from genokern.search.tasks import HIT_FIELD_COUNT, HitField, QueryBatch, SearchParameters

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

_MAX_THRESHOLD_DENOMINATOR = 10**9
# These are the columns of a hit, in its batch and in the concatenated result.
_BYTES_PER_HIT = 2 * 32
# These are the offsets of a document's name, its rate, and the temporary arrays of `describe`.
_BYTES_PER_DOCUMENT = 150
_EMPTY_BATCH = QueryBatch(Strings.from_values([]), np.zeros(1, np.uint8), np.zeros(1, np.int64))
_DOCUMENT_COLUMNS = ("document", "index", "rows", "false_positive_rate")


class Index:
    """One or more COBS indexes, mapped into memory. Any number of threads may query it concurrently.

    What one query uploads to a GPU stays there for later queries.
    """

    def __init__(self, paths: PathLike | Sequence[PathLike], **options: Unpack[RunOptions]) -> None:
        """Open the `.cobs_classic` and `.cobs_compact` files at `paths`, which may differ in k. See `RunOptions`.

        Raises:
            InputError: A file is not an index, or is truncated.
            DeviceError: The requested device is not usable.
        """
        validate_keywords("Index", options)
        self._runtime = Runtime(**options)
        self._options = options
        self.files = [CobsFile(path) for path in to_path_list(paths)]
        if not self.files:
            raise InputError("paths must name at least one index")
        self._prepare_search()

    def _prepare_search(self) -> None:
        document_table_bytes = sum(
            _BYTES_PER_DOCUMENT * len(file.names) + 2 * len(file.header.name_lines) for file in self.files
        )
        self._runtime.require_memory(PROCESS_BYTES + document_table_bytes, "opening the index")
        self._document_table = DocumentTable.from_files(self.files)
        self._term_parameters = {file.header.term_parameters for file in self.files}
        self._hash_counts = np.array([file.header.term_parameters.hash_count for file in self.files])
        self._density_cache = DensityCache(self.files)
        self._planner = QueryPlanner(self.files, self._runtime)

    def __getstate__(self) -> tuple[list[CobsFile], RunOptions]:
        """Return references to the files, and the options, for pickling. A Dask client becomes its address."""
        options = self._options.copy()
        if hasattr(options.get("scheduler"), "scheduler"):
            options["scheduler"] = options["scheduler"].scheduler.address
        return self.files, options

    def __setstate__(self, state: tuple[list[CobsFile], RunOptions]) -> None:
        self.files, self._options = state
        self._runtime = Runtime(**self._options)
        self._prepare_search()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return NotImplemented
        return hash(self) == hash(other) and self._list_headers() == other._list_headers()

    def __hash__(self) -> int:
        return hash(tuple(file.real_path for file in self.files))

    def __len__(self) -> int:
        return len(self._document_table.names)

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} documents>"

    @functools.cached_property
    def names(self) -> list[str]:
        """The names of all documents."""
        return self._document_table.names.tolist()

    @property
    def false_positive_rates(self) -> NDArray[np.float64]:
        """For each document, the probability that it matches an absent k-mer, from a fixed sample of rows."""
        densities = self._density_cache.get_densities(np.arange(len(self)))
        return densities ** self._hash_counts[self._document_table.file_indices]

    def describe(self) -> list[dict[str, object]]:
        """Return the properties of each index, as `genokern search info` prints them."""
        rates_by_file = np.split(self.false_positive_rates, self._planner.document_offsets[1:-1])
        return [_describe_file(file, rates) for file, rates in zip(self.files, rates_by_file, strict=True)]

    def to_frame(self) -> "DataFrame":
        """Return a table with each document's name, index, filter size and false-positive rate."""
        import pandas

        index_paths = self._document_table.index_paths[self._document_table.file_indices].tolist()
        columns = (self.names, index_paths, self._get_row_counts(), self.false_positive_rates)
        return pandas.DataFrame(dict(zip(_DOCUMENT_COLUMNS, columns, strict=True)))

    def write_documents(self, stream: BinaryIO) -> None:
        """Write the table of `to_frame` to `stream`, with escaped names."""
        stream.write(format_header(_DOCUMENT_COLUMNS))
        index_paths = [escape_name(os.fspath(file.path)) for file in self.files]
        names = self._document_table.names
        text = names.text.data
        file_indices = self._document_table.file_indices
        rows = zip(
            names.starts, names.stops, file_indices, self._get_row_counts(), self.false_positive_rates, strict=True
        )
        for start, stop, file_index, row_count, rate in rows:
            name = escape_name(os.fsdecode(bytes(text[start:stop])))
            stream.write(os.fsencode(f"{name}\t{index_paths[file_index]}\t{row_count}\t{rate:.4g}\n"))

    def query(
        self,
        queries: Queries,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        limit: int | None = None,
        method: Method = DEFAULT_METHOD,
    ) -> Hits:
        """Return the documents that contain each query.

        Args:
            queries: A sequence, a list of them, a mapping from names to them, or the path of a FASTA or FASTQ file.
            threshold: The minimum fraction of a query's usable k-mers that a document must match, from 0 to 1.
            limit: The maximum number of hits for each query. Those with the highest scores are retained.
            method: `lookup` counts k-mers as COBS does. `filter` multiplies Bloom filters, and counts their bits.
        """
        stream = self.stream(queries, threshold=threshold, limit=limit, method=method)
        batches = []
        hit_count = 0
        for hits in stream._batches:
            hit_count += len(hits)
            required_bytes = PROCESS_BYTES + _BYTES_PER_HIT * hit_count
            self._runtime.require_memory(required_bytes, "Index.query, unlike Index.stream,")
            batches.append(hits)
        result = batches[0] if len(batches) == 1 else Hits.concatenate(batches)
        return replace(result, input_summary=stream.input_summary)

    def stream(
        self,
        queries: Queries,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        limit: int | None = None,
        method: Method = DEFAULT_METHOD,
    ) -> HitStream:
        """Return the hits of `query` for the same arguments in batches, whose memory does not grow with `queries`."""
        if not 0 <= threshold <= 1:
            raise InputError(f"{format_option('threshold')} must be from 0 to 1, such as 0.8, got {threshold:g}")
        if limit is not None and limit < 0:
            raise InputError(f"{format_option('limit')} must be at least 1, or 0 for no limit, got {limit}")
        if method not in get_args(Method):
            raise InputError(f"{format_option('method')} must be lookup or filter, got {method!r}")
        ratio = Fraction(float(threshold)).limit_denominator(_MAX_THRESHOLD_DENOMINATOR).as_integer_ratio()
        is_data = isinstance(queries, str | bytes | list | tuple | dict)
        job_input = get_query_path(queries) or (queries if is_data else None)
        self._runtime.begin_job(
            "search query", [*self.files, job_input], threshold=threshold, limit=limit, method=method
        )
        start_time = time.perf_counter()
        plan = self._planner.plan_search(queries, SearchParameters(self.files, ratio, method == "filter"))
        summary = InputSummary()
        batches = self._generate_hits(plan, queries, limit, summary, time.perf_counter() - start_time)
        return HitStream(batches, plan.runtime.thread_count, summary)

    def _generate_hits(
        self, plan: SearchPlan, queries: Queries, limit: int | None, summary: InputSummary, planning_seconds: float
    ) -> Iterator[Hits]:
        """Yield up to `limit` ranked hits per query for each batch of `queries`, and fill `summary`."""
        start_time = time.perf_counter() - planning_seconds
        is_bare_sequence = is_sequence(queries)

        def process_result(result: BatchResult) -> tuple[QueryBatch, Hits]:
            return result[0], self._create_hits(result, limit, plan.parameters.uses_filters, is_bare_sequence)

        batch = _EMPTY_BATCH
        query_count = 0
        character_count = 0
        hit_count = 0
        for results in self._planner.execute_plan(plan, queries, summary):
            for batch, hits in plan.map(process_result, results):
                query_count += len(batch.names)
                character_count += batch.length
                hit_count += len(hits)
                summary.merge(hits.input_summary)
                yield hits
        if not query_count:
            yield process_result((_EMPTY_BATCH, []))[1]
        elif sum(summary.filtered.get("queries", {}).values()) == query_count:
            reject_unusable_input(queries, batch, self._term_parameters, summary)
        seconds = time.perf_counter() - start_time
        summary.log_messages()
        log.info(
            f"{hit_count:,} hits for {query_count:,} queries in {len(self):,} documents, on {plan.placement} in "
            f"{seconds:.2f} s ({format_count(character_count * len(self) / seconds)} look-ups/s)"
        )

    def _create_hits(self, result: BatchResult, limit: int | None, uses_filters: bool, is_bare_sequence: bool) -> Hits:
        """Return up to `limit` ranked hits for each query of `result`."""
        batch, slab_hits = result
        rows = _rank_hits(np.concatenate([np.empty((0, HIT_FIELD_COUNT), np.int32), *slab_hits]), len(self), limit)
        documents = rows[:, HitField.DOCUMENT].astype(np.int64)
        rates = self._density_cache.get_densities(documents)
        # The method `filter` counts bits, whose false-positive rate is the density itself.
        if not uses_filters and self._hash_counts.max() > 1:
            rates **= self._hash_counts[self._document_table.file_indices[documents]]
        return Hits(
            query=rows[:, HitField.QUERY].astype(np.int64),
            document=documents,
            matched=rows[:, HitField.MATCHED_COUNT].copy(),
            kmers=rows[:, HitField.USABLE_COUNT].copy(),
            chance=rates,
            query_names=batch.names,
            document_table=self._document_table,
            is_bare_sequence=is_bare_sequence,
            input_summary=summarize_batch(batch, self._term_parameters),
        )

    def _list_headers(self) -> list[CobsHeader]:
        return [file.header for file in self.files]

    def _get_row_counts(self) -> NDArray[np.int64]:
        """Return the size in bits of each document's filter."""
        row_counts = []
        for file in self.files:
            page_indices = np.arange(len(file.names)) // file.header.documents_per_page
            row_counts.append(np.array(file.header.row_counts)[page_indices])
        return np.concatenate(row_counts)


def _describe_file(file: CobsFile, rates: NDArray[np.float64]) -> dict[str, object]:
    """Return the properties of `file`, whose documents have the false-positive `rates`."""
    header = file.header
    return {
        "kind": "compact" if header.is_compact else "classic",
        "k": header.term_parameters.k,
        "canonical": "yes" if header.term_parameters.is_canonical else "no",
        "hashes": header.term_parameters.hash_count,
        "documents": len(file.names),
        "pages": len(file.pages),
        "row_bytes": header.row_bytes,
        "fewest_rows": min(header.row_counts),
        "most_rows": max(header.row_counts),
        "median_false_positive_rate": float(f"{np.median(rates):.3g}"),
        "highest_false_positive_rate": float(f"{rates.max():.3g}"),
    }


def _rank_hits(hits: HitRows, document_count: int, limit: int | None) -> HitRows:
    """Return `hits` sorted by query, descending score and document, with at most `limit` for each query."""
    scores = hits[:, HitField.MATCHED_COUNT]
    score_range = int(scores.max(initial=0)) + 1
    query_keys = hits[:, HitField.QUERY].astype(np.int64) * score_range
    hits = hits.take(np.argsort((query_keys - scores) * document_count + hits[:, HitField.DOCUMENT]), axis=0)
    if not limit:
        return hits
    queries = hits[:, HitField.QUERY]
    ranks = np.arange(len(hits)) - np.searchsorted(queries, queries)
    return hits[ranks < limit]
