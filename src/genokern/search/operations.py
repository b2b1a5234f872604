"""The operations of searching and of building an index, and the logic that their implementations share."""

import itertools
from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import DeviceMemoryError
from genokern.formats.indexes.cobs import TermParameters
from genokern.formats.reads.fastx_parser import FASTA_MARKER, PADDING
from genokern.runtime.operation import Implementation, Operation
from genokern.runtime.placement import MAX_ACCELERATOR_WORKERS, Placement
from genokern.runtime.workers import Worker
from genokern.search.slabs import SlabLimits
from genokern.search.tasks import HIT_FIELD_COUNT, FillTask, HitField, SearchParameters, SearchTask

type HitRows = NDArray[np.int32]
"""The result of a search task, with the columns of `HitField`."""

_BACKENDS_PACKAGE = "genokern.search.backends"
_ACCELERATOR_SLAB_DOCUMENTS = 2**16

SEARCH: Operation[SearchParameters, SearchTask, HitRows] = Operation.from_package(
    "search.find_hits", _BACKENDS_PACKAGE, "Search"
)
"""Its workload is a `SearchWorkload`."""
FILL_FILTER: Operation[TermParameters, FillTask, NDArray[np.uint64]] = Operation.from_package(
    "search.fill_filter", _BACKENDS_PACKAGE, "FillFilter"
)
"""Its workload is the number of bytes of the documents."""


class SearchWorkload(NamedTuple):
    """The size of a search. The counts are 0 if they are unknown before the queries are read."""

    character_count: int
    lookup_count: int
    index_bytes: int


class SearchTaskLimits(NamedTuple):
    """The batch of queries that suits a backend."""

    target_length: int
    """The characters of a batch, for an index with one hash."""
    max_pair_count: int
    """The maximum product of queries and documents, since each pair may be a hit."""
    max_filter_bytes: int
    bytes_per_hash: int = 17
    """The host memory for each hash of a character: 8 bytes for each strand variant, and the term's kind."""


class SearchImplementation(Implementation[SearchParameters, SearchTask, HitRows]):
    """The base class of `SEARCH`'s implementations. It divides a task that exceeds host or device memory."""

    @abstractmethod
    def find_hits(self, worker: Worker, parameters: SearchParameters, task: SearchTask) -> HitRows:
        """Return the hits of `task` under `parameters`, with all of its characters hashed at once."""

    @abstractmethod
    def get_task_limits(self, workload: SearchWorkload) -> SearchTaskLimits:
        """Return the limits of a batch of queries in `workload`."""

    def get_slab_limits(self, cache_bytes: int) -> SlabLimits:
        """Return the limits of a slab for a device cache of `cache_bytes`. The default suits an accelerator."""
        # Each worker may still use a slab that the cache has evicted.
        return SlabLimits(_ACCELERATOR_SLAB_DOCUMENTS, cache_bytes // MAX_ACCELERATOR_WORKERS)

    def execute_task(self, worker: Worker, inputs: SearchParameters, task: SearchTask) -> HitRows:
        if task.batch.length <= task.max_length:
            return self._search_batch(worker, inputs, task)
        if inputs.uses_filters:
            # A filter counts repeats once, so it has no windows. A temporary worker frees its large scratch buffers.
            return self._search_batch(worker if worker.queue else Worker(worker.device), inputs, task)
        return self._search_windows(worker, inputs, task)

    def _search_batch(self, worker: Worker, parameters: SearchParameters, task: SearchTask) -> HitRows:
        """Return the hits of `task`, from the halves of its batch if the device runs out of memory."""
        query_count = len(task.batch.names)
        try:
            return self.find_hits(worker, parameters, task)
        except DeviceMemoryError:
            if query_count < 2 or worker.queue is None:
                raise
        worker.queue.synchronize()
        worker.queue.release_scratch_buffers()
        results = []
        for start, stop in itertools.pairwise((0, query_count // 2, query_count)):
            hits = self._search_batch(worker, parameters, SearchTask(task.batch.select_queries(start, stop), task.slab))
            hits[:, HitField.QUERY] += start
            results.append(hits)
        return np.concatenate(results)

    def _search_windows(self, worker: Worker, parameters: SearchParameters, task: SearchTask) -> HitRows:
        """Return the hits of the only query of `task`, by adding the scores of windows of `task.max_length` terms."""
        batch = task.batch
        overlap = parameters.files[task.slab.file_index].header.term_parameters.k - 1
        numerator, denominator = parameters.threshold
        # At threshold 0, every document is a hit, unless the window has no usable term.
        window_parameters = parameters._replace(threshold=(0, 1))
        count_fields = [HitField.MATCHED_COUNT, HitField.USABLE_COUNT]
        totals = np.empty((0, HIT_FIELD_COUNT), np.int32)
        for start in range(1, batch.length - overlap, task.max_length):
            stop = min(start + task.max_length + overlap, batch.length)
            characters = np.concatenate(
                [[np.uint8(FASTA_MARKER)], batch.characters[start:stop], np.zeros(PADDING, np.uint8)]
            )
            window = batch._replace(characters=characters, offsets=np.array([0, len(characters) - PADDING]))
            scores = self._search_batch(worker, window_parameters, SearchTask(window, task.slab))
            if not len(scores):
                continue
            scores = scores[np.argsort(scores[:, HitField.DOCUMENT])]
            if len(totals):
                scores[:, count_fields] += totals[:, count_fields]
            totals = scores
            remaining_count = batch.length - stop
            max_matched_count = int(totals[:, HitField.MATCHED_COUNT].max()) + remaining_count
            max_usable_count = int(totals[0, HitField.USABLE_COUNT]) + remaining_count
            if max_matched_count * denominator < max_usable_count * numerator:
                break
        matched_counts, usable_counts = totals[:, count_fields].astype(np.int64).T
        return totals[matched_counts * denominator >= usable_counts * numerator]


def get_search_implementation(placement: Placement) -> SearchImplementation:
    """Return the implementation of `SEARCH` that determines the sizes of batches and slabs on `placement`."""
    implementation = placement.get_implementation(SEARCH)
    assert isinstance(implementation, SearchImplementation)
    return implementation
