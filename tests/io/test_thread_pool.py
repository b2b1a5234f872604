import itertools
import time

import pytest

from genokern.io.concurrent_readers import interleave_sources
from genokern.io.thread_pool import QUEUED_ITEMS_PER_THREAD, map_ordered


@pytest.mark.parametrize("thread_count", [1, 4])
def test_map_ordered_preserves_order_and_consumes_items_lazily(thread_count):
    def square_slowly(value):
        time.sleep(value % 3 / 1000)
        return value**2

    items = itertools.count()
    results = map_ordered(square_slowly, items, thread_count)
    assert list(itertools.islice(results, 20)) == [value**2 for value in range(20)]
    assert next(items) <= 20 + QUEUED_ITEMS_PER_THREAD * thread_count


def test_map_ordered_raises_an_error_after_the_results_before_it():
    results = map_ordered(lambda value: 6 // value, [3, 2, 0, 1], 2)
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_interleave_sources_preserves_order_within_a_source(thread_count):
    def generate_items(source_index):
        for item_index in range(source_index):
            yield source_index, item_index

    items = list(interleave_sources([generate_items(index) for index in range(7)], thread_count))
    expected = [item for index in range(7) for item in generate_items(index)]
    assert sorted(items, key=lambda item: item[0]) == expected
