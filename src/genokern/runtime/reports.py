"""The JSON report of a run: its options, devices, time, memory and energy."""

import contextlib
import json
import platform
import resource
import sys
import time
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

import genokern
from genokern import profiling
from genokern.errors import InputError
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.jit import cache
from genokern.runtime.device import CPU
from genokern.runtime.energy import CpuEnergyMeter, GpuEnergyMeter

FORMAT_VERSION = 1
_TIMELINE_BIN_COUNT = 200
_DISTRIBUTIONS_BY_MODULE = {
    "numpy": "numpy",
    "numba": "numba",
    "cuda.bindings": "numba-cuda",
    "pyopencl": "pyopencl",
    "distributed": "distributed",
}


@contextlib.contextmanager
def recording(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[None]:
    """Write a JSON report of all that genokern does in this block to `path`, which must not be among `inputs`.

    A quantity that cannot be measured is null.
    """
    if profiling.get_active_profile():
        raise InputError("a run is already being recorded; record one at a time")
    with open_atomic_output(path, inputs) as stream:
        gpu_meter = GpuEnergyMeter()
        cpu_meter = CpuEnergyMeter()
        start_time = time.perf_counter()
        try:
            with (
                profiling.record_profile() as profile,
                cache.observe_compilation(lambda: profiling.record_phase("compile")),
            ):
                yield
        finally:
            seconds = time.perf_counter() - start_time
            cpu_joules = cpu_meter.stop_and_read_joules()
        devices = [
            {"name": name, "model": description.model, "joules": gpu_meter.read_joules(description.pci_address)}
            for name, description in sorted(profile.device_descriptions.items())
        ]
        phases = {
            phase: _summarize_phase(np.array(intervals) - start_time, seconds)
            for phase, intervals in profile.intervals.items()
        }
        report = {
            "format": FORMAT_VERSION,
            "versions": _list_versions(),
            "jobs": profile.jobs,
            "devices": devices,
            "seconds": seconds,
            "peak_memory_bytes": _get_peak_memory(),
            "throughput": _compute_throughput(profile),
            "stages": phases,
            "bottleneck": max(phases, key=lambda phase: phases[phase]["active_seconds"] or 0),
            "joules": _summarize_energy(cpu_joules, devices),
        }
        stream.write(json.dumps(report, indent=1, default=str).encode() + b"\n")


def _list_versions() -> dict[str, str]:
    """Return the versions of genokern, Python and the libraries that the run imported."""
    versions = {"genokern": genokern.__version__, "python": platform.python_version()}
    for module_name, distribution_name in _DISTRIBUTIONS_BY_MODULE.items():
        if module_name in sys.modules:
            with contextlib.suppress(metadata.PackageNotFoundError):
                versions[distribution_name] = metadata.version(distribution_name)
    return versions


def _get_peak_memory() -> int:
    """Return this process's peak resident set size in bytes."""
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def _summarize_energy(cpu_joules: float | None, devices: list[dict[str, Any]]) -> dict[str, float | None]:
    """Return the energy of the CPU, of the other `devices` and in total. A sum with an unknown term is None."""
    device_joules = [device["joules"] for device in devices if device["name"] != str(CPU)]
    if None in device_joules:
        return {"cpu": cpu_joules, "gpu": None, "total": None}
    return {
        "cpu": cpu_joules,
        "gpu": sum(device_joules) if device_joules else None,
        "total": None if cpu_joules is None else cpu_joules + sum(device_joules),
    }


def _compute_throughput(profile: profiling.Profile) -> list[dict[str, Any]]:
    """Return the totals of the stages of each label. `kernel_seconds` is the time in which any kernel ran."""
    times, thread_counts = _count_busy_threads(np.array(profile.intervals["kernel"]))
    cumulative_kernel_seconds = np.append(0, np.cumsum(np.diff(times) * (thread_counts > 0)))
    rows = []
    for label, unit in dict.fromkeys((stage.label, stage.unit) for stage in profile.stages):
        stages = [stage for stage in profile.stages if stage.label == label]
        amount = sum(stage.amount for stage in stages)
        bounds = np.array([(stage.start_time, stage.stop_time) for stage in stages])
        seconds = float(np.diff(bounds).sum())
        kernel_seconds = None
        if len(times):
            kernel_seconds = float(np.diff(np.interp(bounds, times, cumulative_kernel_seconds)).sum())
        rows.append(
            {
                "name": label,
                "unit": unit,
                "amount": amount,
                "seconds": seconds,
                "kernel_seconds": kernel_seconds,
                "per_second": amount / seconds,
            }
        )
    return rows


def _count_busy_threads(intervals: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the sorted times of `intervals`, which alternates starts and stops, and the busy threads between them."""
    order = np.argsort(intervals, kind="stable")
    count_changes = 1 - 2 * (order % 2)
    return intervals[order], np.cumsum(count_changes)[:-1]


def _summarize_phase(intervals: NDArray[np.float64], run_seconds: float) -> dict[str, Any]:
    """Return the times of a phase with `intervals` in a run of `run_seconds`.

    `busy` adds up all threads, `active` is the time in which any was busy, and `waiting` is the gaps in between.
    """
    if not len(intervals):
        return dict.fromkeys(("busy_seconds", "active_seconds", "waiting_seconds", "timeline"))
    times, thread_counts = _count_busy_threads(intervals)
    cumulative_busy_seconds = np.append(0, np.cumsum(np.diff(times) * thread_counts))
    active_seconds = float(np.diff(times)[thread_counts > 0].sum())
    bin_edges = np.linspace(0, run_seconds, _TIMELINE_BIN_COUNT + 1)
    timeline = np.diff(np.interp(bin_edges, times, cumulative_busy_seconds)) * _TIMELINE_BIN_COUNT / run_seconds
    return {
        "busy_seconds": float(cumulative_busy_seconds[-1]),
        "active_seconds": active_seconds,
        "waiting_seconds": max(float(times[-1] - times[0]) - active_seconds, 0),
        "timeline": timeline.round(2).tolist(),
    }
