"""The backend for NVIDIA GPUs: memory, copies and launches through the driver's bindings."""

import ctypes
import functools
import importlib.util
import threading
import time
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern import profiling
from genokern.errors import DeviceError, DeviceMemoryError
from genokern.jit.cuda import CudaKernel, PointerTo
from genokern.runtime import limits
from genokern.runtime.backends.base import LocalBackend
from genokern.runtime.device import Device, DeviceDescription, PciAddress
from genokern.runtime.device_queue import DeviceQueue
from genokern.runtime.workers import Worker

MIN_CAPABILITY = (8, 0)
# A driver loads only the machine code of its own major version and earlier ones.
_MIN_DRIVER_VERSION = 13
_NOT_INSTALLED = "CUDA support is not installed; install genokern with its extra `cuda`"


class CudaBackend(LocalBackend):
    """Tasks launch kernels that were compiled from Python."""

    name = "cuda"
    is_auto_selectable = True
    is_accelerator = True
    # Loading the driver and creating a context costs a job 0.3 to 0.4 s on an H100 or H200.
    startup_seconds = 0.28
    process_bytes = limits.PROCESS_BYTES + limits.GPU_DRIVER_BYTES

    def list_devices(self) -> list[Device]:
        return [Device(self.name, index) for index in range(_count_devices())]

    def describe_device(self, device: Device) -> DeviceDescription:
        gpu = open_device(device)
        return DeviceDescription(str(device), gpu.name, gpu.pci_address)

    def format_device_detail(self, device: Device) -> str:
        gpu = open_device(device)
        major, minor = gpu.capability
        return f"{gpu.name}, compute capability {major}.{minor}, {limits.format_size(gpu.memory_bytes)}"

    def get_free_memory(self, device: Device) -> int:
        return open_device(device).get_free_memory()

    def create_queue(self, device: Device) -> "CudaQueue":
        return CudaQueue(open_device(device))


def get_queue(worker: Worker) -> "CudaQueue":
    """Return the queue of `worker`, which executes a task on a CUDA device."""
    assert isinstance(worker.queue, CudaQueue)
    return worker.queue


@functools.cache
def open_device(device: Device) -> "CudaDevice":
    """Return the handle of `device`, or raise a `DeviceError` with the reason why it is not usable."""
    return CudaDevice(device.index or 0)


@functools.cache
def _load_driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise DeviceError(_NOT_INSTALLED) from None
    # Other libraries install the bindings without the compiler.
    if importlib.util.find_spec("numba_cuda") is None:
        raise DeviceError(_NOT_INSTALLED)
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError):
        raise DeviceError("no NVIDIA driver was found") from None
    if status:
        raise DeviceError(f"the NVIDIA driver offers no usable GPU ({status.name})")
    _, version = driver.cuDriverGetVersion()
    if version // 1000 < _MIN_DRIVER_VERSION:
        raise DeviceError(
            f"the NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}; "
            f"genokern needs a driver for CUDA {_MIN_DRIVER_VERSION}"
        )
    return driver


def _call_driver(function_name: str, *arguments: Any) -> Any:
    """Return the result or results of the driver's function `function_name`, or raise a `DeviceError`."""
    status, *results = getattr(_load_driver(), function_name)(*arguments)
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        raise DeviceMemoryError("the GPU ran out of memory; stop other jobs on it, or use the device cpu")
    if status:
        raise DeviceError(f"the GPU failed in {function_name} ({status.name})")
    return results[0] if len(results) == 1 else results


def _count_devices() -> int:
    return _call_driver("cuDeviceGetCount")


class CudaBuffer:
    """`nbytes` of GPU memory at `address`, which are freed with this object."""

    def __init__(self, address: int, nbytes: int) -> None:
        self.address = address
        self.nbytes = nbytes


class CudaDevice:
    """The GPU with the driver's `index`. Describing it is cheap, and the first use creates its context."""

    def __init__(self, index: int) -> None:
        if index >= _count_devices():
            raise DeviceError(f"there is no cuda:{index}; `genokern devices` lists the {_count_devices()} here")
        self._handle = _call_driver("cuDeviceGet", index)
        self.name: str = _call_driver("cuDeviceGetName", 256, self._handle).partition(b"\0")[0].decode()
        major = self._get_attribute("COMPUTE_CAPABILITY_MAJOR")
        minor = self._get_attribute("COMPUTE_CAPABILITY_MINOR")
        self.capability = (major, minor)
        self.pci_address = PciAddress(self._get_attribute("PCI_DOMAIN_ID"), self._get_attribute("PCI_BUS_ID"))
        self.memory_bytes: int = _call_driver("cuDeviceTotalMem", self._handle)
        if self.capability < MIN_CAPABILITY:
            raise DeviceError(f"{self.name} has compute capability {major}.{minor}; genokern needs 8.0")
        self._functions: dict[CudaKernel, Any] = {}
        self._load_lock = threading.Lock()

    def activate(self) -> None:
        """Make this the calling thread's GPU."""
        _call_driver("cuCtxSetCurrent", self._context)

    def get_free_memory(self) -> int:
        """Return the bytes that can be allocated now."""
        self.activate()
        return _call_driver("cuMemGetInfo")[0]

    def load_kernel(self, kernel: CudaKernel) -> Any:
        """Return the driver's handle of `kernel`, which is compiled and loaded on first use."""
        with profiling.record_phase("compile"), self._load_lock:
            if kernel not in self._functions:
                module = _call_driver("cuModuleLoadData", kernel.get_machine_code(self.capability))
                function = _call_driver("cuModuleGetFunction", module, kernel.function.__name__.encode())
                attribute = _load_driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                _call_driver("cuFuncSetAttribute", function, attribute, kernel.shared_bytes)
                self._functions[kernel] = function
            return self._functions[kernel]

    def allocate(self, byte_count: int) -> CudaBuffer:
        """Return `byte_count` uninitialized bytes of GPU memory."""
        address = int(_call_driver("cuMemAlloc", max(byte_count, 1)))
        buffer = CudaBuffer(address, byte_count)
        self._free_with_owner(buffer, "cuMemFree", address)
        return buffer

    def allocate_pinned(self, byte_count: int) -> NDArray[np.uint8]:
        """Return `byte_count` uninitialized bytes of page-locked host memory."""
        address = int(_call_driver("cuMemAllocHost", max(byte_count, 1)))
        memory = (ctypes.c_ubyte * byte_count).from_address(address)
        self._free_with_owner(memory, "cuMemFreeHost", address)
        return np.frombuffer(memoryview(memory), np.uint8)

    @functools.cached_property
    def _context(self) -> Any:
        return _call_driver("cuDevicePrimaryCtxRetain", self._handle)

    def _get_attribute(self, name: str) -> int:
        attribute = getattr(_load_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return _call_driver("cuDeviceGetAttribute", attribute, self._handle)

    def _free_with_owner(self, owner: object, function_name: str, address: int) -> None:
        """Call the driver's `function_name` on `address` when `owner` is collected."""

        def free_memory() -> None:
            # The garbage collector may call this in a thread that is using another GPU.
            driver = _load_driver()
            driver.cuCtxPushCurrent(self._context)
            getattr(driver, function_name)(address)
            driver.cuCtxPopCurrent()

        weakref.finalize(owner, free_memory).atexit = False


class _TimedCall(NamedTuple):
    phase: str
    start_event: Any
    stop_event: Any


class CudaQueue(DeviceQueue[CudaBuffer, CudaKernel]):
    """A CUDA stream on `device`."""

    def __init__(self, device: CudaDevice) -> None:
        super().__init__()
        device.activate()
        driver = _load_driver()
        self.device = device
        self._stream = _call_driver("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        # Waiting for a blocking event leaves the core to other threads.
        self._completion_event = _call_driver("cuEventCreate", driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC)
        self._timed_calls: list[_TimedCall] = []

    def activate(self) -> None:
        self.device.activate()

    def allocate(self, byte_count: int) -> CudaBuffer:
        return self.device.allocate(byte_count)

    def allocate_pinned(self, byte_count: int) -> NDArray[np.uint8]:
        return self.device.allocate_pinned(byte_count)

    def upload(self, source: NDArray[Any], target: CudaBuffer, offset: int = 0) -> None:
        if source.nbytes:
            arguments = (target.address + offset, source.ctypes.data, source.nbytes, self._stream)
            self._enqueue_call("upload", "cuMemcpyHtoDAsync", *arguments)

    def download(self, source: CudaBuffer, target: NDArray[Any], offset: int = 0) -> None:
        if target.nbytes:
            arguments = (target.ctypes.data, source.address + offset, target.nbytes, self._stream)
            self._enqueue_call("download", "cuMemcpyDtoHAsync", *arguments)
        self.synchronize()

    def fill_with_zeros(self, target: CudaBuffer, byte_count: int) -> None:
        _call_driver("cuMemsetD8Async", target.address, 0, byte_count, self._stream)

    def launch(self, kernel: CudaKernel, grid: tuple[int, int], *arguments: Any) -> None:
        values: list[NDArray[Any]] = []
        for parameter_type, argument in zip(kernel.parameters, arguments, strict=True):
            if isinstance(parameter_type, PointerTo):
                values.append(np.array(argument.address, np.uint64))
            elif issubclass(parameter_type, tuple):
                values += [np.array(member, np.int64) for member in argument]
            else:
                values.append(np.array(argument, parameter_type))
        value_addresses = np.array([value.ctypes.data for value in values], np.uint64)
        configuration = (*grid, 1, kernel.threads, 1, 1, kernel.shared_bytes, self._stream)
        function = self.device.load_kernel(kernel)
        self._enqueue_call("kernel", "cuLaunchKernel", function, *configuration, value_addresses.ctypes.data, 0)

    def synchronize(self) -> None:
        _call_driver("cuEventRecord", self._completion_event, self._stream)
        with profiling.record_phase(None):
            _call_driver("cuEventSynchronize", self._completion_event)
        completion_time = time.perf_counter()
        timed_calls = self._timed_calls
        self._timed_calls = []
        profile = profiling.get_active_profile()
        for call in timed_calls:
            start_time = completion_time - self._consume_event(call.start_event)
            stop_time = completion_time - self._consume_event(call.stop_event)
            if profile:
                profile.add_interval(call.phase, start_time, stop_time)

    def _consume_event(self, event: Any) -> float:
        """Destroy `event`, and return the seconds from it to the latest synchronization."""
        milliseconds = _call_driver("cuEventElapsedTime", event, self._completion_event)
        _call_driver("cuEventDestroy", event)
        return milliseconds / 1000

    def _enqueue_call(self, phase: str, function_name: str, *arguments: Any) -> None:
        """Call the driver's asynchronous `function_name`. While a profile is active, it is timed as `phase`."""
        if not profiling.get_active_profile():
            _call_driver(function_name, *arguments)
            return
        call = _TimedCall(phase, _call_driver("cuEventCreate", 0), _call_driver("cuEventCreate", 0))
        _call_driver("cuEventRecord", call.start_event, self._stream)
        _call_driver(function_name, *arguments)
        _call_driver("cuEventRecord", call.stop_event, self._stream)
        self._timed_calls.append(call)
