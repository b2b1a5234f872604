"""Selecting the devices and task sizes of a search, and executing it as tasks of one batch and one slab."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genokern.bits.row_sums import TILE_WIDTH
from genokern.bits.words import WORD_BITS
from genokern.errors import format_option
from genokern.formats.indexes.cobs import CobsFile
from genokern.input_summary import InputSummary
from genokern.runtime.oversized import isolate_oversized
from genokern.runtime.placement import Placement
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress, ResourceRequest, Stage
from genokern.runtime.task_batches import batch_tasks
from genokern.runtime.workers import DeviceCache
from genokern.search.backends.cpu_kernels import MAX_PART_DOCUMENTS
from genokern.search.memory_budget import SearchBudget, compute_min_search_bytes, plan_memory_budget
from genokern.search.operations import SEARCH, HitRows, SearchTaskLimits, SearchWorkload, get_search_implementation
from genokern.search.queries import PendingBatch, Queries, QueryBatchLimits, estimate_character_count, read_batches
from genokern.search.slabs import Slab, split_into_slabs
from genokern.search.tasks import HIT_FIELD_COUNT, HitField, QueryBatch, SearchParameters, SearchTask

_MAX_INLINE_LOOKUPS = 10**8
_MAX_BATCHES_PER_PASS = 256
# At a low threshold, most pairs are hits, and the output lines of a larger batch would not fit the CPU's cache.
_MAX_LOW_THRESHOLD_PAIRS = 2**17
# A product of filters amortizes its pass over the index only if many queries share it.
_FILTER_BATCH_FACTOR = 8
_INT32_BYTES = 4

type BatchResult = tuple[QueryBatch, list[HitRows]]
"""A batch, with its unordered hits in each slab. Their documents are numbered over all indexes."""


class _PlacementState(NamedTuple):
    """The slabs of all indexes for one placement, and the cache that retains them between searches."""

    slabs: list[Slab]
    device_cache: DeviceCache


@dataclass(frozen=True)
class SearchPlan:
    """The devices, threads and task sizes of one search."""

    parameters: SearchParameters
    runtime: Runtime
    """The index's runtime, with no more threads than fit the memory limit."""
    placement: Placement
    state: _PlacementState
    budget: SearchBudget
    batch_limits: QueryBatchLimits
    lookup_count: int | None
    """An estimate, or None if it is unknown before the queries are read."""
    runs_inline: bool
    """Whether the search is too small to amortize threads."""

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Return an iterator over `function(item)` for `items` in order, computed on threads unless `runs_inline`."""
        return map(function, items) if self.runs_inline else self.runtime.map(function, items)


class QueryPlanner:
    """Plans and executes searches in `files`, and retains what they upload to a device. It is thread-safe.

    Attributes:
        document_offsets: The number of each file's first document over all files, and then the document count.
    """

    def __init__(self, files: Sequence[CobsFile], runtime: Runtime) -> None:
        self.document_offsets = np.cumsum([0, *(len(file.names) for file in files)])
        self._files = files
        self._runtime = runtime
        self._document_count = int(self.document_offsets[-1])
        self._index_bytes = sum(page.nbytes for file in files for page in file.pages)
        self._max_hash_count = max(file.header.term_parameters.hash_count for file in files)
        self._max_filter_bytes = max(max(file.header.row_counts) for file in files) // 8 + 1
        self._states: dict[Placement, _PlacementState] = {}

    def plan_search(self, queries: Queries, parameters: SearchParameters) -> SearchPlan:
        """Return the plan for searching `queries` under `parameters`, or raise an `InputError` if memory is too low."""
        character_count = estimate_character_count(queries)
        lookup_count = None if character_count is None else character_count * self._document_count
        runs_inline = lookup_count is not None and lookup_count < _MAX_INLINE_LOOKUPS
        workload = SearchWorkload(character_count or 0, lookup_count or 0, self._index_bytes)
        placement = self._select_placement(workload, runs_inline)
        task_limits = get_search_implementation(placement).get_task_limits(workload)
        budget = plan_memory_budget(self._files, self._runtime, placement, task_limits.bytes_per_hash)
        runtime = self._runtime.with_max_threads(budget.thread_count)
        state = self._get_state(runtime, placement)
        batch_limits = self._compute_batch_limits(parameters, task_limits, budget)
        return SearchPlan(parameters, runtime, placement, state, budget, batch_limits, lookup_count, runs_inline)

    def execute_plan(
        self, plan: SearchPlan, queries: Queries, summary: InputSummary
    ) -> Iterator[Iterator[BatchResult]]:
        """Yield the results for `queries` under `plan`, in runs of batches, and count filtered reads in `summary`.

        The caller consumes each run before the next, so that an oversized query is never queued with others.
        """

        def is_oversized(block: list[PendingBatch]) -> bool:
            return sum(batch.length for batch in block) > plan.budget.max_queued_block_bytes

        for blocks in isolate_oversized(read_batches(queries, plan.batch_limits, summary), is_oversized):
            yield self._search_batches(plan, itertools.chain.from_iterable(blocks))

    def _select_placement(self, workload: SearchWorkload, runs_inline: bool) -> Placement:
        """Return the placement for `workload`. Unless it `runs_inline`, a GPU that `auto` has selected is retained."""
        if not runs_inline:
            default_placement = self._runtime.get_default_placement()
            # Another thread may add a state during the iteration.
            for placement in list(self._states):
                if placement != default_placement:
                    return placement
        max_process_bytes = self._runtime.memory_bytes - compute_min_search_bytes(self._files)
        return self._runtime.select_placement(SEARCH, workload, max_process_bytes)

    def _get_state(self, runtime: Runtime, placement: Placement) -> _PlacementState:
        """Return the state of `placement`, which is created with `runtime` on first use."""
        if placement in self._states:
            return self._states[placement]
        device_cache = runtime.create_device_cache(placement)
        limits = get_search_implementation(placement).get_slab_limits(device_cache.capacity_bytes)
        slabs = [slab for index, file in enumerate(self._files) for slab in split_into_slabs(index, file, limits)]
        return self._states.setdefault(placement, _PlacementState(slabs, device_cache))

    def _compute_batch_limits(
        self, parameters: SearchParameters, task_limits: SearchTaskLimits, budget: SearchBudget
    ) -> QueryBatchLimits:
        """Return the batch sizes for `parameters` that are within both `task_limits` and `budget`."""
        numerator, denominator = parameters.threshold
        max_pair_count = min(task_limits.max_pair_count, budget.max_pair_count)
        if 2 * numerator < denominator and not parameters.uses_filters:
            max_pair_count = min(max_pair_count, _MAX_LOW_THRESHOLD_PAIRS)
        target_length = task_limits.target_length // self._max_hash_count
        max_query_count = max_pair_count // max(self._document_count, WORD_BITS)
        if parameters.uses_filters:
            target_length *= _FILTER_BATCH_FACTOR
            count_bytes = _INT32_BYTES * (TILE_WIDTH + min(self._document_count, MAX_PART_DOCUMENTS))
            max_query_count = min(
                max_query_count,
                task_limits.max_filter_bytes // self._max_filter_bytes,
                budget.max_filter_bytes // (self._max_filter_bytes + count_bytes),
            )
        return QueryBatchLimits(
            target_length=min(target_length, budget.max_batch_length // 2),
            max_length=budget.max_batch_length,
            max_query_count=max(max_query_count, 1),
            max_query_length=budget.max_query_length,
        )

    def _search_batches(self, plan: SearchPlan, pending_batches: Iterator[PendingBatch]) -> Iterator[BatchResult]:
        """Yield the result of each of `pending_batches`, from one stage."""
        slabs, device_cache = plan.state
        queued_passes: deque[list[QueryBatch]] = deque()

        def generate_tasks() -> Iterator[SearchTask]:
            for batches in self._group_into_passes(plan, plan.map(lambda batch: batch.create(), pending_batches)):
                if plan.parameters.uses_filters:
                    self._require_filter_memory(plan, max(batch.length for batch in batches))
                queued_passes.append(batches)
                for slab, batch in itertools.product(slabs, batches):
                    yield SearchTask(batch, slab, min(plan.batch_limits.max_length, batch.length))

        progress = Progress("Searching", "look-ups", plan.lookup_count)
        resources = ResourceRequest(device_cache=device_cache, run_inline=plan.runs_inline)
        stage = Stage(SEARCH, plan.parameters, generate_tasks(), progress, resources=resources)
        results = plan.runtime.run(stage, plan.placement)
        for first_result in results:
            batches = queued_passes.popleft()
            pass_results = [first_result, *itertools.islice(results, len(batches) * len(slabs) - 1)]
            for task_index, hits in enumerate(pass_results):
                slab = slabs[task_index // len(batches)]
                hits[:, HitField.DOCUMENT] += self.document_offsets[slab.file_index]
            for batch_index, batch in enumerate(batches):
                yield batch, pass_results[batch_index :: len(batches)]

    def _group_into_passes(self, plan: SearchPlan, batches: Iterator[QueryBatch]) -> Iterator[list[QueryBatch]]:
        """Yield `batches` in groups that share one pass over the slabs. If all slabs fit the cache, a group has one."""
        cached_bytes = self._index_bytes * (2 if plan.parameters.uses_filters else 1)
        # Two passes overlap, within the threads' half of the memory.
        pass_bytes = 0 if cached_bytes <= plan.state.device_cache.capacity_bytes else plan.budget.free_bytes // 4
        hit_bytes_per_query = _INT32_BYTES * HIT_FIELD_COUNT * self._document_count

        def estimate_bytes(batch: QueryBatch) -> int:
            return max(2 * batch.length + hit_bytes_per_query * len(batch.names), pass_bytes // _MAX_BATCHES_PER_PASS)

        return (group.tasks for group in batch_tasks(batches, estimate_bytes, pass_bytes))

    def _require_filter_memory(self, plan: SearchPlan, length: int) -> None:
        """Raise an `InputError` if the hashes and the filter of a batch of `length` characters exceed the limit."""
        budget = plan.budget
        task_bytes = length * budget.bytes_per_hashed_character + self._max_filter_bytes
        if task_bytes <= budget.thread_bytes // 2:
            return
        is_isolated = length > budget.max_queued_block_bytes
        task_count = min(budget.thread_count, len(plan.state.slabs)) if is_isolated else budget.thread_count
        fixed_bytes = plan.runtime.memory_bytes - budget.free_bytes
        reader_bytes = 4 * length
        purpose = f"{format_option('method')} filter for a query of {length - 1:,} bases"
        plan.runtime.require_memory(fixed_bytes + task_count * task_bytes + reader_bytes, purpose)
