"""Keeping items that are too large for a pipeline's queues out of them."""

import itertools
from collections.abc import Callable, Iterable, Iterator


def isolate_oversized[Item](items: Iterable[Item], is_oversized: Callable[[Item], bool]) -> Iterator[Iterator[Item]]:
    """Yield `items` in order as runs, in which an oversized item is alone. Consume each run before the next.

    A stage queues several tasks for each thread, whatever their size. One pipeline for each run bounds its memory.
    """
    for is_run_oversized, run in itertools.groupby(items, is_oversized):
        if is_run_oversized:
            yield from (iter([item]) for item in run)
        else:
            yield run
