"""Selecting the devices of a job, from the options `device` and `scheduler` or by estimated time."""

import math
from typing import Any

from genokern.runtime import limits
from genokern.runtime.backends.dask import DaskBackend
from genokern.runtime.backends.registry import BACKENDS, find_auto_device, parse_devices
from genokern.runtime.device import CPU, Device
from genokern.runtime.operation import Operation
from genokern.runtime.placement import CPU_TARGET, Target

# Engines estimate for one Zen 5 core. Sixteen server cores do the work of eight of those.
_CORE_SCALING_EXPONENT = 0.75


def list_requested_targets(device_names: str, scheduler: Any) -> tuple[Target, ...]:
    """Return the cluster of `scheduler` if there is one, or else the devices in `device_names`. `auto` gives none."""
    if scheduler is not None:
        cluster = DaskBackend(scheduler, device_names)
        return (Target(cluster, Device(cluster.name)),)
    return tuple(Target(BACKENDS[device.backend_name], device) for device in parse_devices(device_names))


def select_fastest_target(
    operation: Operation[Any, Any, Any], workload: Any, thread_count: int, max_process_bytes: float = math.inf
) -> Target:
    """Return the device that finishes `workload` first, start-up included, among those within `max_process_bytes`."""
    core_count = min(thread_count, limits.get_cpu_limit()) ** _CORE_SCALING_EXPONENT
    min_seconds = operation.get_implementation(CPU.backend_name).estimate_seconds(workload) / core_count
    fastest_target = CPU_TARGET
    for backend in BACKENDS.values():
        is_candidate = backend.is_auto_selectable and backend.is_accelerator
        # These checks come first, since importing an implementation and loading a driver are slow.
        if not is_candidate or backend.startup_seconds >= min_seconds or backend.process_bytes > max_process_bytes:
            continue
        implementation = operation.find_implementation(backend.name)
        seconds = backend.startup_seconds + implementation.estimate_seconds(workload) if implementation else math.inf
        device = find_auto_device(backend.name) if seconds < min_seconds else None
        if device:
            min_seconds = seconds
            fastest_target = Target(backend, device)
    return fastest_target
