"""What a running task can use: scratch buffers, a device queue, and inputs that are cached on its device."""

import math
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from genokern.jit.memory import aligned_empty
from genokern.runtime.device import Device
from genokern.runtime.device_queue import DeviceQueue, HasByteCount


class DeviceCache:
    """Large inputs in a device's layout, built once for all tasks of a stage.

    Past `capacity_bytes`, the least recently used entries are evicted. A builder may use `thread_count` threads.
    """

    def __init__(self, capacity_bytes: int, thread_count: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.thread_count = thread_count
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self._build_locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()

    def get_or_build[Entry: HasByteCount](self, key: Hashable, build: Callable[[], Entry]) -> Entry:
        """Return the entry for `key`. If it is absent, one thread calls `build` while the others wait."""
        with self._lock:
            build_lock = self._build_locks[key]
        with build_lock:
            with self._lock:
                if key in self._entries:
                    self._entries.move_to_end(key)
                    return self._entries[key]
            entry = build()
            with self._lock:
                self._entries[key] = entry
                while len(self._entries) > 1 and self._count_bytes() > self.capacity_bytes:
                    self._entries.popitem(last=False)
            return entry

    def _count_bytes(self) -> int:
        return sum(entry.nbytes for entry in self._entries.values())


class Worker:
    """The resources of one running task. A worker outlives jobs, since pinned and GPU memory are slow to allocate."""

    cache: DeviceCache
    """The cache of the current task's stage."""

    def __init__(self, device: Device, queue: DeviceQueue[Any, Any] | None = None) -> None:
        self.device = device
        self.queue = queue
        """None on the CPU. An implementation gets its backend's type from that backend's `get_queue`."""
        self._scratch_buffers: dict[str, NDArray[np.uint8]] = {}

    def get_scratch_buffer(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return an uninitialized host array, pinned on an accelerator, valid until the next request for `name`."""
        try:
            return np.ndarray(shape, dtype, self._scratch_buffers[name])
        except (KeyError, TypeError):  # The buffer is absent or too small.
            byte_count = math.prod(shape) * np.dtype(dtype).itemsize * 5 // 4 + 1
        buffer = self.queue.allocate_pinned(byte_count) if self.queue else aligned_empty((byte_count,), np.uint8)
        self._scratch_buffers[name] = buffer
        return np.ndarray(shape, dtype, buffer)
