"""The values that identify and describe a device."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Device:
    """One device of a backend. A backend with a single device, such as the CPU, has no `index`."""

    backend_name: str
    index: int | None = None

    def __str__(self) -> str:
        return self.backend_name if self.index is None else f"{self.backend_name}:{self.index}"


CPU = Device("cpu")


class PciAddress(NamedTuple):
    """What identifies a GPU to CUDA, OpenCL and NVML alike. On cloud machines, GPUs often differ only in domain."""

    domain: int
    bus: int


class DeviceDescription(NamedTuple):
    """What a report states about a device."""

    name: str
    model: str | None
    pci_address: PciAddress | None = None


@dataclass(frozen=True)
class DeviceStatus:
    """Whether a device is usable. `detail` describes the device, or gives the reason why it is not usable."""

    name: str
    usable: bool
    detail: str
