"""Checkpointing a stage of millions of tasks at intervals, so that a resumed run need not look up each task.

An interval's record is keyed by the last task of the preceding interval, so the records form a chain.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from genokern.runtime import checkpoints
from genokern.runtime.checkpoints import ResultCache
from genokern.runtime.stage import ResumePolicy, Stage
from genokern.runtime.workers import Worker

_MAX_INTERVAL_BYTES = 2**24


class _IntervalRecord(NamedTuple):
    last_task: Any
    completed_size: int
    """The total size of all tasks up to and including `last_task`."""
    merged_result: Any


class _TaskEnd(NamedTuple):
    task: Any
    completed_size: int


def run_resumable_stage(
    stage: Stage[Any, Any, Any],
    policy: ResumePolicy,
    result_cache: ResultCache,
    run_stage: Callable[[Stage[Any, Any, Any]], Iterator[Any]],
) -> Iterator[Any]:
    """Yield the merged results in `result_cache`, and then those that `run_stage` gives for the rest of `stage`."""
    last_task = None
    completed_size = 0
    while stored := result_cache.load_result(last_task):
        last_task, completed_size, merged_result = stored[0]
        yield merged_result

    task_ends: deque[_TaskEnd] = deque()
    remaining_tasks = stage.tasks if last_task is None else policy.list_tasks_after(last_task)
    progress = stage.progress
    if progress and progress.total:
        progress = progress._replace(total=progress.total - completed_size)
    remaining_stage = replace(
        stage,
        operation=stage.operation.wrap(_execute_with_size),
        tasks=_record_task_ends(remaining_tasks, completed_size, task_ends),
        progress=progress,
    )

    interval_results = []
    interval_bytes = 0
    interval_start_time = time.monotonic()
    for task_size, result in run_stage(remaining_stage):
        interval_results.append(result)
        interval_bytes += result.nbytes
        completed_size += task_size
        # An interval cannot end between the parts of a split task.
        if completed_size == task_ends[0].completed_size:
            completed_task = task_ends.popleft().task
            is_due = time.monotonic() - interval_start_time >= checkpoints.CHECKPOINT_INTERVAL_SECONDS
            if is_due or not task_ends or interval_bytes > _MAX_INTERVAL_BYTES:
                record = _IntervalRecord(completed_task, completed_size, policy.merge_results(interval_results))
                result_cache.store_result(last_task, record)
                last_task = completed_task
                interval_results = []
                interval_bytes = 0
                interval_start_time = time.monotonic()
        yield result


def _record_task_ends(tasks: Iterable[Any], completed_size: int, task_ends: deque[_TaskEnd]) -> Iterator[Any]:
    """Yield the non-empty `tasks`, and append to `task_ends` the total size at which each is complete."""
    for task in tasks:
        if task_size := task.size:
            completed_size += task_size
            task_ends.append(_TaskEnd(task, completed_size))
            yield task


def _execute_with_size(execute_task: Callable[..., Any], worker: Worker, inputs: Any, task: Any) -> tuple[int, Any]:
    return task.size, execute_task(worker, inputs, task)
