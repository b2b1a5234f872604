"""A placement: the devices that execute a job's stages, and the resources that they imply."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from genokern.runtime.backends.base import Backend
from genokern.runtime.backends.registry import BACKENDS
from genokern.runtime.device import CPU, Device
from genokern.runtime.limits import PROCESS_BYTES
from genokern.runtime.operation import Implementation, Operation

# Each accelerator worker has its own queue. While one's kernel runs, the others pack, copy and finish their tasks.
# More than six lose more to the GIL than they gain (H100, 16 cores).
MIN_ACCELERATOR_WORKERS = 2
MAX_ACCELERATOR_WORKERS = 6


class Target(NamedTuple):
    """A device with its backend."""

    backend: Backend
    device: Device


CPU_TARGET = Target(BACKENDS[CPU.backend_name], CPU)


@dataclass(frozen=True)
class Placement:
    """The devices of a job. The first is the primary one: the fastest, whose implementation sizes the tasks."""

    targets: tuple[Target, ...]
    is_checkpointed: bool = False

    def __str__(self) -> str:
        return ", ".join(str(target.device) for target in self.targets)

    @property
    def primary(self) -> Target:
        """The fastest device."""
        return self.targets[0]

    @property
    def process_bytes(self) -> int:
        """The host memory of this process before it loads any data, with the primary device's driver."""
        return self.primary.backend.process_bytes

    @property
    def driver_bytes(self) -> int:
        """The part of `process_bytes` that a job on the CPU does not need."""
        return self.process_bytes - PROCESS_BYTES

    @property
    def min_worker_count(self) -> int:
        """How many tasks the primary device executes concurrently even with one thread."""
        return MIN_ACCELERATOR_WORKERS if self.primary.backend.is_accelerator else 1

    @property
    def estimate_subject(self) -> str:
        """What the time from `estimate_seconds` refers to, for messages."""
        return str(self.primary.device) if self.primary.backend.is_local else "one worker"

    @property
    def requires_pure_tasks(self) -> bool:
        """Whether a task may be executed twice, in another process, or not at all. Only the runtime reads it."""
        return self.is_checkpointed or len(self.targets) > 1 or not self.primary.backend.is_local

    def get_implementation[Inputs, Task, Result](
        self, operation: Operation[Inputs, Task, Result]
    ) -> Implementation[Inputs, Task, Result]:
        """Return the implementation of `operation` that determines its task sizes here."""
        return operation.get_implementation(self.restrict_to(operation).primary.backend.implementation_name)

    def supports(self, operation: Operation[Any, Any, Any]) -> bool:
        """Return whether the primary device itself can execute `operation`, with the side effects that it has."""
        if operation.has_side_effects and self.requires_pure_tasks:
            return False
        return operation.find_implementation(self.primary.backend.implementation_name) is not None

    def restrict_to(self, operation: Operation[Any, Any, Any]) -> "Placement":
        """Return the placement of the devices that implement `operation`, or of the CPU if none does."""
        if self.targets == (CPU_TARGET,):
            return self
        targets = tuple(
            target
            for target in self.targets
            # Each worker of a cluster falls back to its own CPU.
            if not target.backend.is_local or operation.find_implementation(target.backend.name)
        )
        return replace(self, targets=targets or (CPU_TARGET,))

    def get_device_memory(self) -> int | None:
        """Return the free bytes of the primary accelerator, or None if this process can allocate only host memory."""
        return self.primary.backend.get_free_memory(self.primary.device)

    def count_local_bytes(self, task_bytes: int) -> int:
        """Return how much of `task_bytes`, which executing tasks allocate on their host, this process must provide."""
        return task_bytes if self.primary.backend.is_local else 0

    def estimate_seconds(self, operation: Operation[Any, Any, Any], workload: Any, thread_count: int) -> float:
        """Return the time for `workload` on the primary device with `thread_count` threads, or on one Dask worker."""
        seconds = self.get_implementation(operation).estimate_seconds(workload)
        return seconds / thread_count if self.primary == CPU_TARGET else seconds

    def count_workers(self, thread_count: int, uses_all_threads: bool) -> list[int]:
        """Return the worker count of each target. Accelerators divide `thread_count`, and the CPU gets the rest."""
        accelerator_count = sum(target.backend.is_accelerator for target in self.targets)
        max_workers = thread_count if uses_all_threads else MAX_ACCELERATOR_WORKERS
        accelerator_workers = min(max(thread_count // max(accelerator_count, 1), MIN_ACCELERATOR_WORKERS), max_workers)
        cpu_workers = max(thread_count - accelerator_count * accelerator_workers, 1)
        return [accelerator_workers if target.backend.is_accelerator else cpu_workers for target in self.targets]
