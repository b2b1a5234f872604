import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from genokern.runtime.spill import SortedRecords

RECORD = np.dtype([("key", np.int64), ("value", np.int64)])


@given(st.lists(st.lists(st.integers(0, 50), max_size=30), max_size=12), st.integers(1, 2000))
def test_sorted_records_are_repeatable_at_any_memory_limit(batches, memory_bytes):
    records = SortedRecords(RECORD, "key", memory_bytes)
    for keys in batches:
        records.add(np.array([(key, -key) for key in keys], RECORD))
    expected = [(key, -key) for key in sorted(key for keys in batches for key in keys)]
    for _ in range(2):
        assert np.concatenate(list(records)).tolist() == expected
        assert len(records) == len(expected)
