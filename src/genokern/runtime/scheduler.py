"""The scheduler: executors pull tasks from one queue, each at its own rate.

An idle executor speculatively re-executes a straggler task, and the first result is used. An executor whose results are
repeatedly superseded, or that has no memory even for part of a task, gets no further tasks of the stage. An executor of
a slower backend is throttled: it stays out of a short stage, and gains one worker for each task that it completes.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass, field
from typing import Any

from genokern import profiling
from genokern.errors import DeviceMemoryError, TaskTooLargeError
from genokern.io.thread_pool import QUEUED_ITEMS_PER_THREAD

_STRAGGLER_FACTOR = 2
_POLL_INTERVAL_SECONDS = 0.002
_SECONDARY_DEVICE_DELAY_SECONDS = 2
_MAX_MEMORY_SPLITS = 8
# Threads start on demand, since a cluster's executor can grow.
_MAX_THREAD_COUNT = 4096


@dataclass(eq=False)
class Executor:
    """A device with the number of tasks that it executes concurrently, and its statistics for one stage."""

    worker_count: int
    execute_task: Callable[[Any], Any]
    is_throttled: bool = False
    active_worker_count: int = 0
    completed_count: int = 0
    superseded_count: int = 0
    """How many consecutive tasks another executor finished first."""
    busy_seconds: float = 0
    executed_size: int = 0
    """The total size of the tasks that took `busy_seconds`."""

    @property
    def max_active_worker_count(self) -> int:
        """How many workers may be busy now. It is 0 once the executor is disabled."""
        worker_count = min(self.completed_count + 1, self.worker_count) if self.is_throttled else self.worker_count
        return worker_count if self.superseded_count < worker_count else 0

    @property
    def is_enabled(self) -> bool:
        """Whether the executor may get further tasks."""
        return self.max_active_worker_count > 0


@dataclass(eq=False)
class ScheduledTask:
    """A task that has been submitted."""

    task: Any
    remaining_split_count: int = 0
    """How often it may still be split because a device runs out of memory."""
    future: futures.Future[Any] = field(default_factory=futures.Future)
    executors: list[Executor] = field(default_factory=list)
    """The executors that have started it, the original one first."""
    start_time: float = 0


class TaskScheduler:
    """Executes the tasks of one stage. Each task is offered to `executors` in their order."""

    def __init__(self, executors: list[Executor]) -> None:
        self._executors = executors
        self._lock = threading.Lock()
        self._start_time = time.perf_counter()
        self._pending_tasks: deque[ScheduledTask] = deque()
        self._running_tasks: list[ScheduledTask] = []
        self._pool = futures.ThreadPoolExecutor(_MAX_THREAD_COUNT, thread_name_prefix="genokern")

    def generate_results(
        self, tasks: Iterable[Any], split_task: Callable[[Any], Iterable[Any]] | None, is_reading: bool
    ) -> Iterator[tuple[Any, Any]]:
        """Yield (task, result) in the order of `tasks`. A task that is too large is replaced by its `split_task` parts.

        If `is_reading`, the time spent iterating `tasks` is recorded as the phase `read`.
        """
        remaining_tasks = iter(tasks)
        max_split_count = _MAX_MEMORY_SPLITS if split_task else 0
        queue: deque[ScheduledTask] = deque()
        while True:
            queue_capacity = sum(executor.worker_count for executor in self._executors) * QUEUED_ITEMS_PER_THREAD
            with profiling.record_phase("read" if is_reading else profiling.get_current_phase()):
                next_tasks = itertools.islice(remaining_tasks, max(0, queue_capacity - len(queue)))
                queue.extend(self.submit_task(task, max_split_count) for task in next_tasks)
            if not queue:
                return
            scheduled = queue.popleft()
            with profiling.record_phase(None):
                self.wait_for_task(scheduled)
            error = scheduled.future.exception()
            is_memory_split = isinstance(error, DeviceMemoryError) and scheduled.remaining_split_count > 0
            if split_task and (is_memory_split or isinstance(error, TaskTooLargeError)):
                split_count = scheduled.remaining_split_count - is_memory_split
                parts = [self.submit_task(part, split_count) for part in split_task(scheduled.task)]
                queue.extendleft(reversed(parts))
            else:
                yield scheduled.task, scheduled.future.result()

    def submit_task(self, task: Any, remaining_split_count: int = 0) -> ScheduledTask:
        """Enqueue `task`, and return its handle."""
        scheduled = ScheduledTask(task, remaining_split_count)
        with self._lock:
            self._pending_tasks.append(scheduled)
            self._start_workers()
        return scheduled

    def wait_for_task(self, scheduled: ScheduledTask) -> None:
        """Return when `scheduled` has a result or an error. Meanwhile, stragglers are offered to idle executors."""
        while len(self._executors) > 1 and not futures.wait([scheduled.future], _POLL_INTERVAL_SECONDS).done:
            with self._lock:
                self._start_workers()
        scheduled.future.exception()

    def close(self) -> None:
        """Discard the pending tasks, without waiting for the running ones."""
        with self._lock:
            self._pending_tasks.clear()
            self._running_tasks.clear()
            self._executors = []
        self._pool.shutdown(wait=False)

    def _start_workers(self) -> None:
        """Give a task to each idle worker. The caller holds the lock."""
        for executor in self._executors:
            while executor.active_worker_count < executor.max_active_worker_count:
                scheduled = self._assign_task(executor)
                if scheduled is None:
                    break
                executor.active_worker_count += 1
                self._pool.submit(self._run_worker, executor, scheduled)

    def _assign_task(self, executor: Executor) -> ScheduledTask | None:
        """Return the next task for `executor`, if it may have one. The caller holds the lock."""
        now = time.perf_counter()
        if not executor.is_enabled or (executor.is_throttled and self._is_secondary_delayed(now)):
            return None
        scheduled: ScheduledTask | None
        if self._pending_tasks:
            scheduled = self._pending_tasks.popleft()
            scheduled.start_time = now
            self._running_tasks.append(scheduled)
        else:
            scheduled = self._find_straggler(executor, now)
        if scheduled:
            scheduled.executors.append(executor)
        return scheduled

    def _is_secondary_delayed(self, now: float) -> bool:
        """Return whether throttled executors must still wait: the stage is young, and another executor is enabled."""
        has_primary = any(executor.is_enabled and not executor.is_throttled for executor in self._executors)
        return has_primary and now - self._start_time < _SECONDARY_DEVICE_DELAY_SECONDS

    def _find_straggler(self, executor: Executor, now: float) -> ScheduledTask | None:
        """Return a task of another executor that has run for much longer than `executor` would need."""
        has_known_rate = executor.executed_size > 0 or executor in self._executors[:1]
        if not has_known_rate:
            return None
        seconds_per_unit = executor.busy_seconds / max(executor.executed_size, 1)
        for scheduled in self._running_tasks:
            is_candidate = len(scheduled.executors) == 1 and executor not in scheduled.executors
            if is_candidate and now - scheduled.start_time > _STRAGGLER_FACTOR * seconds_per_unit * scheduled.task.size:
                return scheduled
        return None

    def _run_worker(self, executor: Executor, scheduled: ScheduledTask | None) -> None:
        """Execute `scheduled` and then further tasks, until there is none for `executor`."""
        while scheduled:
            start_time = time.perf_counter()
            result = None
            error = None
            try:
                result = executor.execute_task(scheduled.task)
            except BaseException as caught_error:
                error = caught_error
            # A task's size can be costly, and only stragglers need it.
            task_size = scheduled.task.size if len(self._executors) > 1 else 0
            with self._lock:
                executor.busy_seconds += time.perf_counter() - start_time
                executor.executed_size += task_size
                if scheduled in self._running_tasks:
                    self._complete_task(executor, scheduled, result, error)
                # The consumer alone decides how long a large result lives.
                del result, error
                scheduled = self._assign_task(executor)
                if scheduled is None:
                    executor.active_worker_count -= 1

    def _complete_task(
        self, executor: Executor, scheduled: ScheduledTask, result: Any, error: BaseException | None
    ) -> None:
        """Publish the first outcome of `scheduled`, or move it to another executor. The caller holds the lock."""
        self._running_tasks.remove(scheduled)
        is_out_of_memory = isinstance(error, DeviceMemoryError) and not scheduled.remaining_split_count
        if is_out_of_memory and any(other.is_enabled for other in self._executors if other is not executor):
            executor.superseded_count = executor.worker_count
            scheduled.executors = []
            self._pending_tasks.appendleft(scheduled)
            self._start_workers()
        elif error:
            scheduled.future.set_exception(error)
        else:
            original_executor = scheduled.executors[0]
            if executor.is_enabled and original_executor is not executor:
                original_executor.superseded_count += 1
            elif executor.is_enabled:
                executor.superseded_count = 0
                executor.completed_count += 1
            scheduled.future.set_result(result)
