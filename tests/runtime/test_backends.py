"""A new backend needs only its class, one registry entry, and one module in each engine that implements it."""

import importlib
import pickle
import sys
from pathlib import Path

import pytest

import genokern
from genokern import InputError
from genokern.runtime.backends import registry
from genokern.runtime.backends.base import LocalBackend
from genokern.runtime.device import Device, DeviceDescription, DeviceStatus
from genokern.runtime.operation import Operation
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Stage
from tests.helpers import get_device_or_skip
from tests.runtime.helpers import Span

IMPLEMENTATION_SOURCE = """
from genokern.runtime.operation import Implementation

class {class_name}(Implementation):
    def execute_task(self, worker, inputs, task):
        return "{backend_name}", str(worker.device), task.start

    def get_task_limits(self, workload):
        return "{backend_name} limits"

    def estimate_seconds(self, workload):
        return workload["{backend_name}"]
"""


class MockBackend(LocalBackend):
    name = "mock"
    is_auto_selectable = True
    is_accelerator = True
    startup_seconds = 1
    process_bytes = 2**30

    def list_devices(self):
        return [Device(self.name, 0)]

    def describe_device(self, device):
        return DeviceDescription(str(device), "model")

    def format_device_detail(self, device):
        return "detail"

    def create_queue(self, device):
        return None


@pytest.fixture
def operations(monkeypatch, tmp_path):
    """Register the mock backend. Return an operation that it implements, and one that only the CPU does."""
    backends = {"mock": MockBackend(), **registry.BACKENDS}
    original_backends = dict(registry.BACKENDS)
    registry.BACKENDS.clear()
    registry.BACKENDS.update(backends)
    Path("mock_engine").mkdir()
    for backend_name, class_names in {"cpu": ["Shared", "HostOnly"], "mock": ["Shared"]}.items():
        sources = [IMPLEMENTATION_SOURCE.format(class_name=name, backend_name=backend_name) for name in class_names]
        Path("mock_engine", f"{backend_name}.py").write_text("".join(sources))
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()
    yield [Operation.from_package(name, "mock_engine", name) for name in ("Shared", "HostOnly")]
    registry.BACKENDS.clear()
    registry.BACKENDS.update(original_backends)
    registry.parse_devices.cache_clear()
    sys.modules.pop("mock_engine", None)


def test_registered_backend_is_listed_and_executes_tasks(operations):
    assert DeviceStatus("mock:0", True, "detail") in genokern.devices()
    operation = pickle.loads(pickle.dumps(operations[0]))
    runtime = Runtime(device="mock")
    assert runtime.get_default_placement().get_implementation(operation).get_task_limits(None) == "mock limits"
    assert list(runtime.run(Stage(operation, None, [Span(7, 1)]))) == [("mock", "mock:0", 7)]


def test_operation_without_an_implementation_falls_back_to_the_cpu(operations):
    operation = operations[1]
    runtime = Runtime(device="mock")
    placement = runtime.select_placement(operation, None)
    assert not placement.supports(operation)
    assert placement.get_implementation(operation).get_task_limits(None) == "cpu limits"
    assert list(runtime.run(Stage(operation, None, [Span(7, 1)]), placement)) == [("cpu", "cpu", 7)]


@pytest.mark.parametrize(
    ("seconds", "max_process_bytes", "expected"),
    [
        ({"cpu": 0.9, "mock": 0}, 2**40, "cpu"),
        ({"cpu": 3, "mock": 1}, 2**40, "mock:0"),
        ({"cpu": 3, "mock": 2.5}, 2**40, "cpu"),
        ({"cpu": 3, "mock": 1}, 2**29, "cpu"),
    ],
)
def test_auto_selects_the_fastest_device_that_fits(operations, seconds, max_process_bytes, expected):
    assert str(Runtime(threads=1).select_placement(operations[0], seconds, max_process_bytes)) == expected


@pytest.mark.parametrize(
    ("options", "allows_side_effects"),
    [({"device": "mock"}, True), ({"device": "mock,cpu"}, False), ({"device": "mock", "checkpoint": "state"}, False)],
)
def test_side_effects_are_allowed_only_if_tasks_run_once(operations, options, allows_side_effects):
    runtime = Runtime(**options)
    runtime.begin_job("test", [])
    stage = Stage(operations[0], None, [Span(7, 1)], to_pure_task=lambda span: Span(0, 1))
    assert [start for _, _, start in runtime.run(stage)] == [7 if allows_side_effects else 0]
    impure_operation = Operation.from_package("impure", "mock_engine", "Shared", has_side_effects=True)
    assert runtime.get_default_placement().supports(impure_operation) == allows_side_effects


@pytest.mark.parametrize("name", ["gpu", "cpu:1", "cuda:x", "cuda:", ""])
def test_unknown_device_name_is_rejected(name):
    with pytest.raises(InputError, match="unknown device"):
        registry.parse_devices(name)


def test_one_gpu_through_two_backends_is_used_once(gpu):
    opencl_device = get_device_or_skip("opencl")
    addresses = {
        registry.BACKENDS[device.backend_name].describe_device(device).pci_address for device in (gpu, opencl_device)
    }
    expected = (gpu,) if len(addresses) == 1 else (gpu, opencl_device)
    assert registry.parse_devices("opencl,cuda") == expected
