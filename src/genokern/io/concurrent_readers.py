"""Reading from several sources concurrently, for decompressing many files."""

import itertools
import queue
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from genokern import profiling


def interleave_sources[Item](sources: Sequence[Generator[Item]], thread_count: int) -> Generator[Item]:
    """Yield the items of all `sources` in any order, reading up to `thread_count` sources at a time."""
    completed_reads: queue.SimpleQueue[tuple[Generator[Item], Future[Item | None]]] = queue.SimpleQueue()
    unopened_sources = iter(sources)
    pool = ThreadPoolExecutor(thread_count, thread_name_prefix="genokern-read")

    def read_item(source: Generator[Item]) -> Item | None:
        with profiling.record_phase("read"):
            return next(source, None)

    def submit_read(source: Generator[Item]) -> None:
        pool.submit(read_item, source).add_done_callback(lambda future: completed_reads.put((source, future)))

    def close_sources() -> None:
        pool.shutdown(cancel_futures=True)
        for source in sources:
            source.close()

    try:
        if min(thread_count, len(sources)) < 2:
            yield from itertools.chain.from_iterable(sources)
            return
        for source in itertools.islice(unopened_sources, thread_count):
            submit_read(source)
        unfinished_count = len(sources)
        while unfinished_count:
            source, future = completed_reads.get()
            item = future.result()
            if item is not None:
                submit_read(source)
                yield item
                continue
            unfinished_count -= 1
            next_source = next(unopened_sources, None)
            if next_source is not None:
                submit_read(next_source)
    finally:
        # A thread may be blocked on a pipe, and must not delay an error or Ctrl-C.
        threading.Thread(target=close_sources, daemon=True).start()
