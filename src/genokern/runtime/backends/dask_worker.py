"""The part of the Dask backend that runs on its workers."""

from typing import Any

from genokern.runtime import limits
from genokern.runtime.backends.registry import BACKENDS, find_auto_device, parse_devices
from genokern.runtime.device import CPU, Device
from genokern.runtime.operation import Operation
from genokern.runtime.workers import DeviceCache


class OpaquePayload:
    """A wrapper for `content`. Dask would otherwise traverse tuples and lists, and rebuild them as other types."""

    def __init__(self, content: Any) -> None:
        self.content = content


class SharedPayload(OpaquePayload):
    """The inputs of consecutive stages. Each replica owns its device caches, so they are freed when Dask drops it."""

    def __init__(self, content: Any) -> None:
        super().__init__(content)
        self.caches_by_operation: dict[str, DeviceCache] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedPayload, (self.content,)


def select_worker_device(device_names: str) -> Device:
    """Return this worker's fastest device among `device_names`, or among all that `auto` may select."""
    requested_devices = parse_devices(device_names)
    if requested_devices:
        return requested_devices[0]
    return next(filter(None, map(find_auto_device, BACKENDS)))


def execute_remote_task(inputs: SharedPayload, request: OpaquePayload) -> OpaquePayload:
    """Return the result of `request`, which holds an operation, the requested device names and a task."""
    from distributed import get_worker

    operation: Operation[Any, Any, Any]
    operation, device_names, task = request.content
    device = select_worker_device(device_names)
    if operation.find_implementation(device.backend_name) is None:
        device = CPU
    backend = BACKENDS[device.backend_name]
    cache = inputs.caches_by_operation.get(operation.name)
    if cache is None:
        worker = get_worker()
        memory_bytes = worker.memory_manager.memory_limit or limits.get_memory_limit()
        new_cache = backend.create_device_cache(device, memory_bytes // 2, worker.state.nthreads)
        cache = inputs.caches_by_operation.setdefault(operation.name, new_cache)
    implementation = operation.get_implementation(backend.name)
    return OpaquePayload(backend.execute_task(device, cache, implementation, inputs.content, task))
