"""Batches of tasks that are too small to amortize being scheduled one by one."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from genokern.runtime.stage import Stage
from genokern.runtime.workers import Worker


@dataclass(frozen=True)
class TaskBatch:
    """Consecutive tasks. The result of a batch is the list of their results."""

    tasks: list[Any]

    @property
    def size(self) -> int:
        """The total size of the tasks."""
        return sum(task.size for task in self.tasks)


def batch_tasks(tasks: Iterable[Any], get_weight: Callable[[Any], int], min_weight: float) -> Iterator[TaskBatch]:
    """Yield `tasks` in batches. The sum of `get_weight` over each batch but the last is at least `min_weight`."""
    members = []
    weight = 0
    for task in tasks:
        members.append(task)
        weight += get_weight(task)
        if weight >= min_weight:
            yield TaskBatch(members)
            members = []
            weight = 0
    if members:
        yield TaskBatch(members)


def batch_stage(
    stage: Stage[Any, Any, Any], get_weight: Callable[[Any], int], min_weight: float
) -> Stage[Any, TaskBatch, list[Any]]:
    """Return `stage` with its tasks in batches, as `batch_tasks` forms them from `get_weight` and `min_weight`."""
    return replace(
        stage,
        operation=stage.operation.wrap(_execute_batch),
        tasks=batch_tasks(stage.tasks, get_weight, min_weight),
        split_task=stage.split_task and functools.partial(_split_batch, stage.split_task),
        to_pure_task=stage.to_pure_task and functools.partial(_map_batch, stage.to_pure_task),
    )


def _execute_batch(execute_task: Callable[..., Any], worker: Worker, inputs: Any, batch: TaskBatch) -> list[Any]:
    return [execute_task(worker, inputs, task) for task in batch.tasks]


def _map_batch(convert_task: Callable[[Any], Any], batch: TaskBatch) -> TaskBatch:
    return TaskBatch([convert_task(task) for task in batch.tasks])


def _split_batch(split_task: Callable[[Any], Iterable[Any]], batch: TaskBatch) -> list[TaskBatch]:
    """Return one batch for each task of `batch`, or for each part of its only task."""
    tasks = batch.tasks if len(batch.tasks) > 1 else split_task(batch.tasks[0])
    return [TaskBatch([task]) for task in tasks]
