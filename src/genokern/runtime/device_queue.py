"""The interface through which a task uses an accelerator."""

import math
from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray


class HasByteCount(Protocol):
    """A buffer or array that knows its size."""

    @property
    def nbytes(self) -> int: ...


class DeviceQueue[Buffer: HasByteCount, Kernel](ABC):
    """Copies and kernel launches that execute in order, concurrently with other queues. It is not thread-safe."""

    def __init__(self) -> None:
        self._scratch_buffers: dict[str, Buffer] = {}

    @abstractmethod
    def activate(self) -> None:
        """Prepare the calling thread for using this queue."""

    @abstractmethod
    def allocate(self, byte_count: int) -> Buffer:
        """Return `byte_count` uninitialized bytes of device memory, or raise `DeviceMemoryError`."""

    @abstractmethod
    def allocate_pinned(self, byte_count: int) -> NDArray[np.uint8]:
        """Return `byte_count` uninitialized bytes of host memory that the device copies at full speed."""

    @abstractmethod
    def upload(self, source: NDArray[Any], target: Buffer, offset: int = 0) -> None:
        """Enqueue a copy of the contiguous array `source` to `offset` bytes into `target`."""

    @abstractmethod
    def download(self, source: Buffer, target: NDArray[Any], offset: int = 0) -> None:
        """Fill the contiguous array `target` from `offset` bytes into `source`, after all enqueued operations."""

    @abstractmethod
    def fill_with_zeros(self, target: Buffer, byte_count: int) -> None:
        """Enqueue the clearing of the first `byte_count` bytes of `target`. OpenCL needs a multiple of 4."""

    @abstractmethod
    def launch(self, kernel: Kernel, grid: tuple[int, int], *arguments: Any) -> None:
        """Enqueue `kernel` with `arguments` on a `grid` of thread blocks."""

    @abstractmethod
    def synchronize(self) -> None:
        """Return when all enqueued operations are complete, and add their times to the active profile."""

    def get_scratch_buffer(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """Return uninitialized device memory for `shape` and `dtype`, valid until the next request for `name`."""
        byte_count = math.prod(shape) * np.dtype(dtype).itemsize
        if name not in self._scratch_buffers or self._scratch_buffers[name].nbytes < byte_count:
            # The margin avoids a new allocation for each slightly larger task.
            self._scratch_buffers[name] = self.allocate(byte_count + byte_count // 4 + 4)
        return self._scratch_buffers[name]

    def get_zeroed_buffer(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """Return the scratch buffer `name` for `shape` and `dtype`, with its clearing enqueued."""
        buffer = self.get_scratch_buffer(name, shape, dtype)
        self.fill_with_zeros(buffer, math.prod(shape) * np.dtype(dtype).itemsize)
        return buffer

    def upload_to_scratch(self, name: str, source: NDArray[Any]) -> Buffer:
        """Enqueue a copy of the contiguous array `source` to the scratch buffer `name`, and return that buffer."""
        buffer = self.get_scratch_buffer(name, source.shape, source.dtype)
        self.upload(source, buffer)
        return buffer

    def upload_to_new_buffer(self, source: NDArray[Any]) -> Buffer:
        """Return a complete copy of the contiguous array `source` in new device memory, which any queue may read."""
        buffer = self.allocate(source.nbytes)
        self.upload(source, buffer)
        self.synchronize()
        return buffer

    def release_scratch_buffers(self) -> None:
        """Free all scratch buffers."""
        self._scratch_buffers.clear()
