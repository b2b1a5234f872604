"""The backend for devices with OpenCL 1.2. Kernels assume neither float64 nor sub-groups."""

import contextlib
import functools
import threading
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern import profiling
from genokern.errors import DeviceError, DeviceMemoryError
from genokern.runtime import limits
from genokern.runtime.backends.base import LocalBackend
from genokern.runtime.device import Device, DeviceDescription, PciAddress
from genokern.runtime.device_queue import DeviceQueue
from genokern.runtime.workers import Worker

_MAX_ERROR_LENGTH = 1500
_MIN_BUFFER_BYTES = 4


@dataclass(frozen=True)
class OpenClKernel:
    """The function `name` in `sources`, built with `constants` as macros. A work-group is a row of `threads` items."""

    sources: tuple[Path, ...]
    name: str
    threads: int
    constants: tuple[tuple[str, object], ...] = ()


class OpenClBackend(LocalBackend):
    """Tasks launch kernels in OpenCL C. `auto` never selects it, since many of its devices are slower than the CPU."""

    name = "opencl"
    is_accelerator = True
    process_bytes = limits.PROCESS_BYTES + limits.GPU_DRIVER_BYTES

    def list_devices(self) -> list[Device]:
        return [Device(self.name, index) for index in range(len(_list_platform_devices()))]

    def describe_device(self, device: Device) -> DeviceDescription:
        handle = open_device(device)
        return DeviceDescription(str(device), handle.name, handle.pci_address)

    def format_device_detail(self, device: Device) -> str:
        handle = open_device(device)
        return f"{handle.name}, {limits.format_size(handle.memory_bytes)}"

    def get_free_memory(self, device: Device) -> int:
        return open_device(device).estimate_free_memory()

    def create_queue(self, device: Device) -> "OpenClQueue":
        return OpenClQueue(open_device(device))


def get_queue(worker: Worker) -> "OpenClQueue":
    """Return the queue of `worker`, which executes a task on an OpenCL device."""
    assert isinstance(worker.queue, OpenClQueue)
    return worker.queue


@functools.cache
def open_device(device: Device) -> "OpenClDevice":
    """Return the handle of `device`, or raise a `DeviceError` with the reason why it is not usable."""
    return OpenClDevice(device.index or 0)


@functools.cache
def _import_pyopencl() -> Any:
    try:
        import pyopencl
    except ImportError:
        raise DeviceError("OpenCL support is not installed; install genokern with its extra `opencl`") from None
    return pyopencl


@functools.cache
def _list_platform_devices() -> list[Any]:
    """Return the devices of all platforms, GPUs first, or raise a `DeviceError` if there is none."""
    cl = _import_pyopencl()
    devices = []
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += platform.get_devices()
    if not devices:
        raise DeviceError("no OpenCL driver offers a device")
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise PyOpenCL's errors as `DeviceError` or `DeviceMemoryError`."""
    cl = _import_pyopencl()
    try:
        yield
    except cl.Error as error:
        if isinstance(error, cl.MemoryError) or error.code == cl.status_code.INVALID_BUFFER_SIZE:
            raise DeviceMemoryError("the OpenCL device ran out of memory; use the device cpu") from None
        reason = " ".join(str(error).split())[:_MAX_ERROR_LENGTH]
        raise DeviceError(f"the OpenCL device failed ({reason})") from None


@functools.cache
def _get_buffer_class() -> type:
    """Return PyOpenCL's buffer class with the `nbytes` that caches and scratch buffers need."""
    return type("Buffer", (_import_pyopencl().Buffer,), {"nbytes": property(lambda buffer: buffer.size)})


class OpenClDevice:
    """The device at `index` among those of all platforms, with its context and its built programs."""

    def __init__(self, index: int) -> None:
        devices = _list_platform_devices()
        if index >= len(devices):
            raise DeviceError(f"there is no opencl:{index}; `genokern devices` lists the {len(devices)} here")
        handle = devices[index]
        self._handle = handle
        self.name: str = handle.name.strip()
        self.memory_bytes: int = handle.global_mem_size
        is_nvidia = "cl_nv_device_attribute_query" in handle.extensions
        self.pci_address = PciAddress(handle.pci_domain_id_nv, handle.pci_bus_id_nv) if is_nvidia else None
        self._fitted_kernels: dict[OpenClKernel, OpenClKernel] = {}
        self._programs: dict[tuple[Any, ...], Any] = {}
        self._build_lock = threading.Lock()
        self._context = _import_pyopencl().Context([handle])
        self._shared_queue = self._create_command_queue()

    def get_command_queue(self) -> Any:
        """Return a command queue. A CPU has only one, since PoCL can abort when two kernels run concurrently."""
        is_cpu = self._handle.type & _import_pyopencl().device_type.CPU
        return self._shared_queue if is_cpu else self._create_command_queue()

    def estimate_free_memory(self) -> int:
        """Return most of the memory, but no more than four of the largest buffers. OpenCL cannot report free memory."""
        return min(self.memory_bytes * 3 // 4, 4 * self._handle.max_mem_alloc_size)

    def fit_kernel(self, kernel: OpenClKernel) -> OpenClKernel:
        """Return `kernel` with its `threads` halved until this device can run a work-group of that size."""
        if kernel not in self._fitted_kernels:
            fitted_kernel = kernel
            while fitted_kernel.threads > 1 and not self._can_launch(fitted_kernel):
                fitted_kernel = replace(fitted_kernel, threads=fitted_kernel.threads // 2)
            self._fitted_kernels[kernel] = fitted_kernel
        return self._fitted_kernels[kernel]

    def create_kernel(self, kernel: OpenClKernel) -> Any:
        """Return a new PyOpenCL object for `kernel`, whose program is built on first use."""
        cl = _import_pyopencl()
        key = (kernel.sources, kernel.threads, kernel.constants)
        with profiling.record_phase("compile"), self._build_lock, _translate_errors(), warnings.catch_warnings():
            # PyOpenCL warns about every non-empty build log.
            warnings.simplefilter("ignore")
            if key not in self._programs:
                macros = [f"#define {name} {value}" for name, value in (("THREADS", kernel.threads), *kernel.constants)]
                text = "\n".join(macros + [source.read_text() for source in kernel.sources])
                self._programs[key] = cl.Program(self._context, text).build(["-cl-std=CL1.2"])
            return cl.Kernel(self._programs[key], kernel.name)

    def allocate(self, byte_count: int) -> Any:
        """Return an uninitialized buffer of `byte_count` bytes."""
        with _translate_errors():
            flags = _import_pyopencl().mem_flags.READ_WRITE
            return _get_buffer_class()(self._context, flags, max(byte_count, _MIN_BUFFER_BYTES))

    def allocate_pinned(self, byte_count: int) -> NDArray[np.uint8]:
        """Return `byte_count` bytes of host memory that the driver copies at full speed."""
        cl = _import_pyopencl()
        with _translate_errors():
            buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, byte_count)
            flags = cl.map_flags.READ | cl.map_flags.WRITE
            array, _ = cl.enqueue_map_buffer(self._shared_queue, buffer, flags, 0, byte_count, np.uint8)
        return array

    def _create_command_queue(self) -> Any:
        cl = _import_pyopencl()
        return cl.CommandQueue(self._context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def _can_launch(self, kernel: OpenClKernel) -> bool:
        """Return whether `kernel` is within the work-group limit, which also depends on the registers that it uses."""
        if kernel.threads > min(self._handle.max_work_group_size, self._handle.max_work_item_sizes[0]):
            return False
        parameter = _import_pyopencl().kernel_work_group_info.WORK_GROUP_SIZE
        with _translate_errors():
            return kernel.threads <= self.create_kernel(kernel).get_work_group_info(parameter, self._handle)


class OpenClQueue(DeviceQueue[Any, OpenClKernel]):
    """A command queue on `device`. It launches kernels from `device.fit_kernel`, and passes an integer as `int`."""

    def __init__(self, device: OpenClDevice) -> None:
        super().__init__()
        self.device = device
        self._cl = _import_pyopencl()
        self._command_queue = device.get_command_queue()
        # A kernel object holds its arguments, so queues cannot share one.
        self._kernel_objects: dict[OpenClKernel, Any] = {}
        self._pending_events: list[tuple[str, Any]] = []

    def activate(self) -> None:
        """Do nothing, since OpenCL has no current device."""

    def allocate(self, byte_count: int) -> Any:
        return self.device.allocate(byte_count)

    def allocate_pinned(self, byte_count: int) -> NDArray[np.uint8]:
        return self.device.allocate_pinned(byte_count)

    def upload(self, source: NDArray[Any], target: Any, offset: int = 0) -> None:
        if source.size:
            self._enqueue_copy("upload", target, source.reshape(-1).view(np.uint8), dst_offset=offset)

    def download(self, source: Any, target: NDArray[Any], offset: int = 0) -> None:
        if target.size:
            self._enqueue_copy("download", target.reshape(-1).view(np.uint8), source, src_offset=offset)
        self.synchronize()

    def fill_with_zeros(self, target: Any, byte_count: int) -> None:
        byte_count = max(byte_count, _MIN_BUFFER_BYTES)
        with _translate_errors():
            event = self._cl.enqueue_fill_buffer(self._command_queue, target, np.uint32(0), 0, byte_count)
        self._pending_events.append(("kernel", event))

    def launch(self, kernel: OpenClKernel, grid: tuple[int, int], *arguments: Any) -> None:
        if kernel not in self._kernel_objects:
            self._kernel_objects[kernel] = self.device.create_kernel(kernel)
        kernel_object = self._kernel_objects[kernel]
        global_size = (grid[0] * kernel.threads, grid[1])
        with _translate_errors():
            kernel_object.set_args(*(np.int32(value) if isinstance(value, int) else value for value in arguments))
            event = self._cl.enqueue_nd_range_kernel(
                self._command_queue, kernel_object, global_size, (kernel.threads, 1)
            )
        self._pending_events.append(("kernel", event))

    def synchronize(self) -> None:
        events = self._pending_events
        self._pending_events = []
        with _translate_errors(), profiling.record_phase(None):
            for _, event in events:
                event.wait()
        profile = profiling.get_active_profile()
        if profile and events:
            _, last_event = events[-1]
            clock_offset = time.perf_counter() - last_event.profile.end / 1e9
            for phase, event in events:
                start_time = clock_offset + event.profile.start / 1e9
                stop_time = clock_offset + event.profile.end / 1e9
                profile.add_interval(phase, start_time, stop_time)

    def _enqueue_copy(self, phase: str, target: Any, source: Any, **offset: int) -> None:
        with _translate_errors():
            event = self._cl.enqueue_copy(self._command_queue, target, source, is_blocking=False, **offset)
        self._pending_events.append((phase, event))
