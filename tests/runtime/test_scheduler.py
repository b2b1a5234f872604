import threading
import time

import pytest

from genokern.errors import DeviceMemoryError
from genokern.runtime import scheduler
from genokern.runtime.scheduler import Executor, TaskScheduler
from tests.runtime.helpers import Span


def execute_tasks(task_scheduler, tasks):
    scheduled_tasks = [task_scheduler.submit_task(task) for task in tasks]
    for scheduled in scheduled_tasks:
        task_scheduler.wait_for_task(scheduled)
    return [scheduled.future.result() for scheduled in scheduled_tasks]


def test_scheduler_reassigns_task_and_disables_blocked_executor():
    def block_until_released(task):
        blocked_tasks.append(task)
        release_event.wait(20)

    release_event = threading.Event()
    blocked_tasks = []
    task_scheduler = TaskScheduler([Executor(1, block_until_released), Executor(1, lambda task: task.start)])
    assert execute_tasks(task_scheduler, [Span(start, 1) for start in range(50)]) == list(range(50))
    release_event.set()
    assert execute_tasks(task_scheduler, [Span(50, 1)]) == [50]
    task_scheduler.close()
    assert blocked_tasks == [Span(0, 1)]


@pytest.mark.parametrize(("delay_seconds", "is_secondary_used"), [(1000, False), (0, True)])
def test_throttled_executor_joins_only_after_the_delay(monkeypatch, delay_seconds, is_secondary_used):
    def execute_slowly(task):
        time.sleep(0.02)
        return "primary"

    monkeypatch.setattr(scheduler, "_SECONDARY_DEVICE_DELAY_SECONDS", delay_seconds)
    secondary_executor = Executor(2, lambda task: "secondary", is_throttled=True)
    task_scheduler = TaskScheduler([Executor(1, execute_slowly), secondary_executor])
    results = execute_tasks(task_scheduler, [Span(0, 1)] * 5)
    task_scheduler.close()
    assert ("secondary" in results) == is_secondary_used


def test_task_moves_to_another_executor_when_memory_runs_out():
    def raise_memory_error(task):
        raise DeviceMemoryError("out of memory")

    task_scheduler = TaskScheduler([Executor(1, raise_memory_error), Executor(1, lambda task: task.size)])
    assert execute_tasks(task_scheduler, [Span(0, 3)]) == [3]
    task_scheduler.close()
