"""Records which phase each thread is in while a report is written. Otherwise these functions do nothing."""

import contextlib
import threading
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

PHASES = ("compile", "read", "upload", "kernel", "download", "host", "merge", "write")
"""`compile` includes loading from the cache, and `host` is the CPU's part of a GPU's task."""


@dataclass
class StageRecord:
    """The amount of work that one stage did between two readings of `time.perf_counter`."""

    label: str
    unit: str
    amount: int
    start_time: float
    stop_time: float


@dataclass
class Profile:
    """Everything that has been recorded for one report."""

    intervals: dict[str, "array[float]"] = field(default_factory=lambda: {phase: array("d") for phase in PHASES})
    """For each phase, start and stop times in alternation."""
    jobs: list[dict[str, Any]] = field(default_factory=list)
    stages: list[StageRecord] = field(default_factory=list)
    device_descriptions: dict[str, Any] = field(default_factory=dict)
    """The `DeviceDescription` of each device that was used, by name."""

    def add_interval(self, phase: str, start_time: float, stop_time: float) -> None:
        """Record that a thread or device was in `phase` from `start_time` to `stop_time`. Any thread may call it."""
        self.intervals[phase].extend((start_time, stop_time))


class _ThreadState(threading.local):
    phase: str | None = None
    start_time = 0.0
    nesting_depth = 0


_active_profile: Profile | None = None
_thread_state = _ThreadState()
_NULL_CONTEXT = contextlib.nullcontext()


def get_active_profile() -> Profile | None:
    """Return the profile that is being recorded, if there is one."""
    return _active_profile


@contextlib.contextmanager
def record_profile() -> Iterator[Profile]:
    """Yield a new active profile. The calling thread starts in the phase `read`."""
    global _active_profile
    _switch_phase("read")
    _active_profile = Profile()
    try:
        yield _active_profile
    finally:
        _switch_phase(None)
        _active_profile = None


def get_current_phase() -> str | None:
    """Return the calling thread's phase. None means that it is waiting."""
    return _thread_state.phase


def record_phase(phase: str | None) -> contextlib.AbstractContextManager[None]:
    """Return a context that counts its block as `phase` instead of the enclosing phase. The block must not yield."""
    return _enter_phase(phase) if _active_profile else _NULL_CONTEXT


@contextlib.contextmanager
def record_stage(label: str | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Record a stage if it has a `label`. Yield a function to call with each amount of finished work, in `unit`."""
    start_time = time.perf_counter()
    total_amount = 0

    def add_amount(amount: int) -> None:
        nonlocal total_amount
        total_amount += amount

    yield add_amount
    if _active_profile and label:
        _active_profile.stages.append(StageRecord(label, unit, total_amount, start_time, time.perf_counter()))


def record_devices(descriptions: Iterable[Any]) -> None:
    """Record the devices of a stage. From a job's first such stage on, its own thread is merging instead of reading."""
    if _active_profile:
        _active_profile.device_descriptions.update((description.name, description) for description in descriptions)
        if _thread_state.phase and not _thread_state.nesting_depth:
            _switch_phase("merge")


def _switch_phase(phase: str | None) -> None:
    """End the calling thread's current interval, and start one of `phase`."""
    now = time.perf_counter()
    if _active_profile and _thread_state.phase:
        _active_profile.add_interval(_thread_state.phase, _thread_state.start_time, now)
    _thread_state.phase = phase
    _thread_state.start_time = now


@contextlib.contextmanager
def _enter_phase(phase: str | None) -> Iterator[None]:
    outer_phase = _thread_state.phase
    _switch_phase(phase)
    _thread_state.nesting_depth += 1
    try:
        yield
    finally:
        _thread_state.nesting_depth -= 1
        _switch_phase(outer_phase)
