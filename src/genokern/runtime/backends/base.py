"""The interface of a backend, and the part that all backends on this machine share."""

import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

from genokern import profiling
from genokern.errors import DeviceError, DeviceMemoryError
from genokern.runtime.device import Device, DeviceDescription, DeviceStatus
from genokern.runtime.device_queue import DeviceQueue
from genokern.runtime.limits import PROCESS_BYTES
from genokern.runtime.operation import Implementation
from genokern.runtime.scheduler import Executor
from genokern.runtime.stage import Stage
from genokern.runtime.workers import DeviceCache, Worker


class Backend(ABC):
    """A kind of device that executes tasks."""

    name: str
    implementation_name: str
    """The name of the engines' modules that determine the task sizes. For a local backend, it is `name`."""
    is_auto_selectable = False
    is_accelerator = False
    """Whether its workers are host threads that feed a device."""
    is_local = True
    """Whether tasks are executed in this process."""
    startup_seconds = 0.0
    min_task_seconds = 0.0
    """The duration at which a task amortizes the latency of scheduling it."""
    process_bytes = PROCESS_BYTES
    """The host memory of this process with the backend's driver loaded."""

    @abstractmethod
    def describe_device(self, device: Device) -> DeviceDescription:
        """Return the description of `device`, or raise a `DeviceError` with the reason why it is not usable."""

    @abstractmethod
    def create_executor(
        self, device: Device, stage: Stage[Any, Any, Any], cache: DeviceCache, worker_count: int
    ) -> Executor:
        """Return the executor of `stage` on `device`. A local one uses `cache` and `worker_count` threads."""

    def get_free_memory(self, device: Device) -> int | None:
        """Return the free bytes of the memory of `device`, or None if this process can allocate only host memory."""
        return None

    def create_device_cache(self, device: Device, host_memory_bytes: int, thread_count: int) -> DeviceCache:
        """Return a cache in the memory of `device`, or else in `host_memory_bytes`, built on `thread_count` threads."""
        free_bytes = self.get_free_memory(device)
        # The other half is for scratch buffers, and for evicted entries that tasks still use.
        return DeviceCache((host_memory_bytes if free_bytes is None else free_bytes) // 2, thread_count)


class LocalBackend(Backend):
    """A backend whose workers are threads of this process. The registry has one instance of each."""

    def __init__(self) -> None:
        self.implementation_name = self.name
        self._idle_workers: defaultdict[Device, list[Worker]] = defaultdict(list)

    @abstractmethod
    def list_devices(self) -> list[Device]:
        """Return this backend's devices, usable or not, or raise a `DeviceError` with the reason why there are none."""

    @abstractmethod
    def format_device_detail(self, device: Device) -> str:
        """Return the text for `device` in `genokern devices`, or raise a `DeviceError` if it is not usable."""

    @abstractmethod
    def create_queue(self, device: Device) -> DeviceQueue[Any, Any] | None:
        """Return a new queue on `device`, or None if tasks need none."""

    def parse_device(self, suffix: str | None) -> Device | None:
        """Return the device for the text after the colon in `name:suffix`, or None if `suffix` is invalid."""
        if suffix is None:
            return Device(self.name, 0)
        return Device(self.name, int(suffix)) if suffix.isdecimal() else None

    def find_usable_device(self) -> Device | None:
        """Return the first device that can start a job now, for `auto`."""
        try:
            devices = self.list_devices()
        except DeviceError:
            return None
        for device in devices:
            try:
                # This creates the device's context, which fails if the device is full or reserved.
                self.get_free_memory(device)
            except DeviceError:
                continue
            return device
        return None

    def list_device_statuses(self) -> list[DeviceStatus]:
        """Return the status of each device, or one status with the reason why there is none."""
        try:
            devices = self.list_devices()
        except DeviceError as error:
            return [DeviceStatus(self.name, False, str(error))]
        statuses = []
        for device in devices:
            try:
                statuses.append(DeviceStatus(str(device), True, self.format_device_detail(device)))
            except DeviceError as error:
                statuses.append(DeviceStatus(str(device), False, str(error)))
        return statuses

    def create_executor(
        self, device: Device, stage: Stage[Any, Any, Any], cache: DeviceCache, worker_count: int
    ) -> Executor:
        implementation = stage.operation.get_implementation(self.name)
        return Executor(worker_count, functools.partial(self.execute_task, device, cache, implementation, stage.inputs))

    def execute_task[Inputs, Task, Result](
        self,
        device: Device,
        cache: DeviceCache,
        implementation: Implementation[Inputs, Task, Result],
        inputs: Inputs,
        task: Task,
    ) -> Result:
        """Execute `task` in the calling thread, with an idle worker of `device`, and return its result."""
        idle_workers = self._idle_workers[device]
        try:
            worker = idle_workers.pop()
        except IndexError:
            worker = Worker(device, self.create_queue(device))
        worker.cache = cache
        try:
            if worker.queue:
                worker.queue.activate()
            with profiling.record_phase("host" if worker.queue else "kernel"):
                return implementation.execute_task(worker, inputs, task)
        except DeviceMemoryError:
            if worker.queue:
                worker.queue.synchronize()
                worker.queue.release_scratch_buffers()
            raise
        finally:
            del worker.cache
            idle_workers.append(worker)

    def release_idle_workers(self) -> None:
        """Free the scratch buffers that workers retain between jobs."""
        self._idle_workers.clear()
