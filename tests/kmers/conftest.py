from dataclasses import replace

import pytest

from genokern.formats.reads import read_files
from genokern.io import input_streams
from genokern.kmers import count_stores
from genokern.kmers.counting import memory_budget, pipeline


@pytest.fixture
def override_budget(monkeypatch):
    """Return a function that overrides fields of the memory budget, so that small inputs reach its limits."""

    def override_fields(**sizes):
        def plan_memory_budget(*arguments):
            budget = memory_budget.plan_memory_budget(*arguments)
            has_device_tables = budget.device_table_slots > 0
            overrides = {name: size for name, size in sizes.items() if has_device_tables or "device" not in name}
            return replace(budget, **overrides)

        monkeypatch.setattr(pipeline, "plan_memory_budget", plan_memory_budget)
        monkeypatch.setattr(count_stores, "plan_memory_budget", plan_memory_budget)
        if "block_bytes" in sizes:
            monkeypatch.setattr(input_streams, "CHUNK_BYTES", sizes["block_bytes"])
            monkeypatch.setattr(read_files, "_PROBE_BYTES", 2000)

    return override_fields
