"""Executing one stage on a placement, with progress, profiling and checkpointing."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from genokern import profiling
from genokern.runtime.checkpoints import Checkpoint, ResultCache
from genokern.runtime.placement import CPU_TARGET, Placement
from genokern.runtime.progress import open_progress_bar
from genokern.runtime.resumption import run_resumable_stage
from genokern.runtime.scheduler import Executor, TaskScheduler
from genokern.runtime.stage import Progress, Stage
from genokern.runtime.task_batches import batch_stage

_NO_PROGRESS = Progress("", "")


@dataclass(frozen=True)
class StageRunner:
    """Executes stages on `placement`, within a job's limits."""

    placement: Placement
    thread_count: int
    memory_bytes: int
    shows_progress: bool
    checkpoint: Checkpoint | None

    def run_stage(self, stage: Stage[Any, Any, Any]) -> Iterator[Any]:
        """Return an iterator over the results of `stage`, in the order of its tasks."""
        if stage.resources.is_local:
            return replace(self, placement=Placement((CPU_TARGET,)), checkpoint=None)._schedule_tasks(stage)
        if stage.to_pure_task and self.placement.requires_pure_tasks:
            stage = replace(stage, tasks=map(stage.to_pure_task, stage.tasks), to_pure_task=None)
        if self.checkpoint and stage.resume_policy:
            result_cache = ResultCache(self.checkpoint, stage.operation.name, stage.inputs, stage.resume_policy.scope)
            run_rest = replace(self, checkpoint=None)._run_in_batches
            return run_resumable_stage(stage, stage.resume_policy, result_cache, run_rest)
        return self._run_in_batches(stage)

    def _run_in_batches(self, stage: Stage[Any, Any, Any]) -> Iterator[Any]:
        """Return the results of `stage`. Its tasks are batched if they are too short for the backend."""
        min_seconds = self.placement.primary.backend.min_task_seconds
        if not (min_seconds and stage.resources.seconds_per_unit):
            return self._schedule_tasks(stage)
        batched_stage = batch_stage(stage, lambda task: task.size, min_seconds / stage.resources.seconds_per_unit)
        return itertools.chain.from_iterable(self._schedule_tasks(batched_stage))

    def _schedule_tasks(self, stage: Stage[Any, Any, Any]) -> Iterator[Any]:
        """Yield the results of the tasks of `stage`."""
        placement = self.placement.restrict_to(stage.operation)
        executors = self._create_executors(stage, placement)
        if not stage.resources.is_local:
            profiling.record_devices(backend.describe_device(device) for backend, device in placement.targets)
        label, unit, total = stage.progress or _NO_PROGRESS
        with (
            contextlib.closing(TaskScheduler(executors)) as scheduler,
            open_progress_bar(label if self.shows_progress else None, total, unit) as advance_progress,
            profiling.record_stage(label, unit) as record_amount,
        ):
            is_reading = not stage.resources.is_local
            for task, result in scheduler.generate_results(stage.tasks, stage.split_task, is_reading):
                yield result
                task_size = task.size
                record_amount(task_size)
                advance_progress(task_size)

    def _create_executors(self, stage: Stage[Any, Any, Any], placement: Placement) -> list[Executor]:
        """Return one executor of `stage` for each device of `placement`."""
        resources = stage.resources
        worker_counts = placement.count_workers(self.thread_count, resources.uses_all_threads)
        result_cache = self.checkpoint and ResultCache(self.checkpoint, stage.operation.name, stage.inputs)
        executors = []
        for target, worker_count in zip(placement.targets, worker_counts, strict=True):
            backend, device = target
            device_cache = resources.device_cache if target == self.placement.primary else None
            if device_cache is None:
                free_bytes = self.memory_bytes - resources.host_memory_bytes
                device_cache = backend.create_device_cache(device, free_bytes, self.thread_count)
            executor = backend.create_executor(device, stage, device_cache, worker_count)
            executor.is_throttled = backend is not placement.primary.backend
            if result_cache:
                executor.execute_task = functools.partial(result_cache.get_or_execute_task, executor.execute_task)
            executors.append(executor)
        return executors
