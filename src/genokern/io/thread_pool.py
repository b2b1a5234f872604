"""Mapping a function on this machine's threads, for parsing, formatting and preparation in shared memory."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from genokern import profiling

QUEUED_ITEMS_PER_THREAD = 3
"""How far a producer runs ahead of its consumer. The engines' memory budgets depend on it."""


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> Iterator[Result]:
    """Return an iterator over `function(item)` in the order of `items`, which are consumed only a little ahead.

    The threads are profiled under the phase of the caller.
    """
    phase = profiling.get_current_phase()

    def call_function(item: Item) -> Result:
        with profiling.record_phase(phase):
            return function(item)

    def generate_results() -> Iterator[Result]:
        remaining_items = iter(items)
        futures: deque[Future[Result]] = deque()
        pool = ThreadPoolExecutor(thread_count, thread_name_prefix="genokern")
        try:
            while True:
                next_items = itertools.islice(remaining_items, QUEUED_ITEMS_PER_THREAD * thread_count - len(futures))
                futures.extend(pool.submit(call_function, item) for item in next_items)
                if not futures:
                    return
                with profiling.record_phase(None):
                    futures[0].exception()
                yield futures.popleft().result()
        finally:
            # An error or Ctrl-C must not wait for running calls.
            pool.shutdown(wait=False, cancel_futures=True)

    return generate_results()


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> list[Result]:
    """Return `function(item)` for all `items`, which are all submitted at once."""
    pool = ThreadPoolExecutor(thread_count)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
