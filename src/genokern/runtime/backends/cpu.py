"""The backend for this machine's CPU."""

import platform

from genokern.jit.cpu import VECTOR_BITS
from genokern.runtime import limits
from genokern.runtime.backends.base import LocalBackend
from genokern.runtime.device import CPU, Device, DeviceDescription


class CpuBackend(LocalBackend):
    """Tasks call compiled kernels directly, one on each thread."""

    name = CPU.backend_name
    is_auto_selectable = True

    def list_devices(self) -> list[Device]:
        return [CPU]

    def parse_device(self, suffix: str | None) -> Device | None:
        return CPU if suffix is None else None

    def describe_device(self, device: Device) -> DeviceDescription:
        return DeviceDescription(str(device), platform.machine())

    def format_device_detail(self, device: Device) -> str:
        memory = limits.format_size(limits.get_memory_limit())
        return f"{limits.get_cpu_limit()} threads, {VECTOR_BITS}-bit vectors, {memory}"

    def create_queue(self, device: Device) -> None:
        return None
