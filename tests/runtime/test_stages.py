import dataclasses
import itertools
import time

import numpy as np
import pytest

from genokern.errors import DeviceMemoryError, TaskTooLargeError
from genokern.runtime.progress import format_count
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress
from genokern.runtime.workers import DeviceCache
from tests.runtime.helpers import Span, create_stage, split_span


def list_span_values(worker, max_size, span):
    if span.size > max_size:
        raise TaskTooLargeError
    time.sleep(span.start % 3 / 1000)
    return list(range(span.start, span.start + span.size))


def list_span_values_within_memory(worker, max_size, span):
    if span.size > max_size:
        raise DeviceMemoryError("out of memory")
    return list(range(span.start, span.start + span.size))


@pytest.mark.parametrize("threads", [1, 5])
def test_results_are_in_task_order_also_for_split_tasks(threads):
    stage = create_stage(list_span_values, 3, (Span(start, 10) for start in range(0, 200, 10)), split_task=split_span)
    assert list(itertools.chain(*Runtime(threads=threads).run(stage))) == list(range(200))


def test_batched_tasks_give_the_same_results():
    stage = create_stage(list_span_values, 3, [Span(start, 5) for start in range(0, 200, 5)], split_task=split_span)
    results = Runtime().run_batched(stage, None, lambda span: span.size, 30)
    assert list(itertools.chain(*results)) == list(range(200))


def test_tasks_are_consumed_lazily_and_errors_propagate():
    starts = itertools.count()
    stage = create_stage(list_span_values, 1, (Span(start, 1 + (start == 30)) for start in starts))
    with pytest.raises(TaskTooLargeError):
        list(Runtime(threads=2).run(stage))
    assert 30 < next(starts) < 40


def test_task_is_split_when_the_device_runs_out_of_memory():
    stage = create_stage(list_span_values_within_memory, 3, [Span(0, 20)], split_task=split_span)
    assert list(itertools.chain(*Runtime().run(stage))) == list(range(20))
    with pytest.raises(DeviceMemoryError):
        list(Runtime().run(dataclasses.replace(stage, inputs=-1)))


def test_checkpoint_key_is_independent_of_progress():
    def run_stage(function, progress):
        runtime = Runtime(checkpoint="state")
        runtime.begin_job("test", [])
        return list(runtime.run(create_stage(function, 3, [Span(0, 2)], progress=progress)))

    assert run_stage(list_span_values, Progress("Listing", "values")) == [[0, 1]]
    assert run_stage(lambda *arguments: pytest.fail("executed again"), Progress("Renamed", "items")) == [[0, 1]]


def test_limiting_threads_leaves_the_original_runtime_unchanged():
    runtime = Runtime(threads=4)
    assert [runtime.with_max_threads(count).thread_count for count in (0, 2, 9)] == [1, 2, 4]
    assert runtime.thread_count == 4


def test_device_cache_builds_once_and_evicts_the_least_recently_used():
    cache = DeviceCache(capacity_bytes=200, thread_count=1)
    built_keys = []
    for key in "abacab":
        cache.get_or_build(key, lambda key=key: built_keys.append(key) or np.empty(100, np.uint8))
    assert "".join(built_keys) == "abcb"


def test_format_count():
    assert [format_count(count) for count in (0, 12.34, 999_999, 5.4e9)] == ["0", "12.3", "1 M", "5.4 G"]
