"""Energy from the hardware's counters: NVML for NVIDIA GPUs, and RAPL for CPU packages and their memory."""

import contextlib
import threading
from pathlib import Path

from genokern.runtime.device import PciAddress

_POWERCAP_DIRECTORY = Path("/sys/class/powercap")
# A package's counter wraps around in a few minutes.
_SAMPLE_INTERVAL_SECONDS = 20


class GpuEnergyMeter:
    """Measures every NVIDIA GPU from its creation on, since it is not yet known which will be used."""

    def __init__(self) -> None:
        self._start_millijoules = _read_gpu_counters()

    def read_joules(self, address: PciAddress | None) -> float | None:
        """Return the energy of the GPU at `address`, whoever else used it, or None if it has no counter."""
        millijoules = _read_gpu_counters()
        if address is None or address not in millijoules or address not in self._start_millijoules:
            return None
        return (millijoules[address] - self._start_millijoules[address]) / 1000


class CpuEnergyMeter:
    """Measures all of the machine's packages from its creation on. Most systems let only root read them."""

    def __init__(self) -> None:
        self._last_counters: dict[Path, int] = {}
        self._microjoules = 0
        self._stop_event = threading.Event()
        with contextlib.suppress(OSError, ValueError):
            zones = [
                zone
                for zone in _POWERCAP_DIRECTORY.glob("intel-rapl:*")
                if (zone / "name").read_text().startswith(("package", "dram"))
            ]
            self._last_counters = {zone: int((zone / "energy_uj").read_text()) for zone in zones}
        self._sampler = threading.Thread(target=self._sample_counters, daemon=True)
        self._sampler.start()

    def stop_and_read_joules(self) -> float | None:
        """End the measurement and return its energy, or None if there is no readable counter."""
        self._stop_event.set()
        self._sampler.join()
        return self._microjoules / 1e6 or None

    def _sample_counters(self) -> None:
        is_stopped = False
        while not is_stopped:
            is_stopped = self._stop_event.wait(_SAMPLE_INTERVAL_SECONDS)
            for zone, last_counter in self._last_counters.items():
                counter = int((zone / "energy_uj").read_text())
                modulus = int((zone / "max_energy_range_uj").read_text()) + 1
                self._microjoules += (counter - last_counter) % modulus
                self._last_counters[zone] = counter


def _read_gpu_counters() -> dict[PciAddress, int]:
    """Return the millijoules that each GPU has used since its driver was loaded."""
    try:
        import pynvml
    except ImportError:
        return {}
    millijoules: dict[PciAddress, int] = {}
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            # An old GPU without a counter must not hide the ones after it.
            with contextlib.suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                pci = pynvml.nvmlDeviceGetPciInfo(handle)
                millijoules[PciAddress(pci.domain, pci.bus)] = pynvml.nvmlDeviceGetTotalEnergyConsumption(handle)
    return millijoules
