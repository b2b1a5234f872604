"""The backends on this machine, and the parsing of device names."""

import functools

from genokern.errors import DeviceError, InputError
from genokern.runtime.backends.base import LocalBackend
from genokern.runtime.backends.cpu import CpuBackend
from genokern.runtime.backends.cuda import CudaBackend
from genokern.runtime.backends.opencl import OpenClBackend
from genokern.runtime.device import CPU, Device, DeviceStatus

AUTO = "auto"
BACKENDS: dict[str, LocalBackend] = {
    backend.name: backend for backend in (CudaBackend(), OpenClBackend(), CpuBackend())
}
"""By name, the fastest first."""


def get_backend_rank(backend_name: str) -> int:
    """Return the position of `backend_name` in `BACKENDS`. A faster backend has a lower rank."""
    return list(BACKENDS).index(backend_name)


@functools.cache
def parse_devices(names: str) -> tuple[Device, ...]:
    """Return the devices in the comma-separated `names`, the fastest first. `auto` gives none.

    A device that is not usable raises a `DeviceError`.
    """
    if names.strip().lower() == AUTO:
        return ()
    requested_devices = {_parse_device(name) for name in names.split(",")}
    devices = []
    backend_names_by_address: dict[object, str] = {}
    for device in sorted(requested_devices, key=lambda device: (get_backend_rank(device.backend_name), device.index)):
        try:
            address = BACKENDS[device.backend_name].describe_device(device).pci_address
        except DeviceError as error:
            raise DeviceError(f"cannot use {device}: {error}") from None
        # A GPU that is requested through two backends would only compete with itself.
        if address is None or backend_names_by_address.setdefault(address, device.backend_name) == device.backend_name:
            devices.append(device)
    return tuple(devices)


@functools.cache
def find_auto_device(backend_name: str) -> Device | None:
    """Return the device of `backend_name` that `auto` may select, if there is one."""
    backend = BACKENDS[backend_name]
    return backend.find_usable_device() if backend.is_auto_selectable else None


def devices() -> list[DeviceStatus]:
    """Return the status of every device on this machine, the CPU first, with the reason for each that is not usable."""
    backends = sorted(BACKENDS.values(), key=lambda backend: backend.name != CPU.backend_name)
    return [status for backend in backends for status in backend.list_device_statuses()]


def _parse_device(name: str) -> Device:
    backend_name, colon, suffix = name.strip().lower().partition(":")
    backend = BACKENDS.get(backend_name)
    device = backend.parse_device(suffix if colon else None) if backend else None
    if device is None:
        raise InputError(
            f"unknown device {name!r}; choose auto, or a comma-separated list of cpu, cuda[:N] and opencl[:N]"
        )
    return device
