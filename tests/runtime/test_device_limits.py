import importlib.util
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import genokern
from genokern import DeviceError
from genokern.runtime.backends import cuda, registry
from genokern.runtime.device import PciAddress
from genokern.runtime.energy import GpuEnergyMeter
from tests.helpers import get_device_or_skip
from tests.runtime.helpers import JOBS, run_job

RUN_OPENCL_JOBS = """
import pathlib, pickle, sys
from tests.runtime.helpers import run_job
outputs = {job: run_job(job, pathlib.Path(sys.argv[1]), device="opencl") for job in sys.argv[2:]}
pathlib.Path("outputs").write_bytes(pickle.dumps(outputs))
"""


@pytest.fixture
def mock_driver(monkeypatch):
    """Replace NVIDIA's driver with one for CUDA 12.8."""
    driver = pytest.importorskip("cuda.bindings.driver")
    success = driver.CUresult.CUDA_SUCCESS
    monkeypatch.setattr(driver, "cuInit", lambda flags: (success,))
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (success, 12080))
    monkeypatch.setattr(cuda, "_load_driver", cuda._load_driver.__wrapped__)


@pytest.mark.usefixtures("mock_driver")
def test_cuda_12_driver_is_not_usable():
    assert registry.BACKENDS["cuda"].find_usable_device() is None
    (status,) = [status for status in genokern.devices() if status.name == "cuda"]
    assert not status.usable
    assert "supports CUDA 12.8; genokern needs a driver for CUDA 13" in status.detail


@pytest.mark.usefixtures("mock_driver")
def test_bindings_without_the_compiler_are_not_cuda_support(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(DeviceError, match="extra `cuda`"):
        registry.BACKENDS["cuda"].list_devices()


def test_energy_is_read_from_the_gpu_in_the_right_pci_domain(monkeypatch):
    def read_counter(index):
        if index == 0:
            raise OSError
        millijoules[index] += 1000 * index
        return millijoules[index]

    millijoules = [0, 0, 0]
    nvml = SimpleNamespace(
        NVMLError=OSError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 3,
        nvmlDeviceGetHandleByIndex=int,
        nvmlDeviceGetPciInfo=lambda index: SimpleNamespace(domain=index, bus=0),
        nvmlDeviceGetTotalEnergyConsumption=read_counter,
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    assert [GpuEnergyMeter().read_joules(PciAddress(domain, 0)) for domain in range(3)] == [None, 1, 2]


def test_opencl_kernels_respect_a_small_work_group_limit(inputs):
    device = get_device_or_skip("opencl")
    if registry.BACKENDS["opencl"].describe_device(device).pci_address:
        pytest.skip("only PoCL's work-group limit can be set")
    jobs = [job for job in JOBS if job not in ("index", "call")]
    python_path = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"POCL_MAX_WORK_GROUP_SIZE": "24", "PYTHONPATH": python_path}
    subprocess.run([sys.executable, "-c", RUN_OPENCL_JOBS, inputs, *jobs], env=environment, check=True)
    actual = pickle.loads(Path("outputs").read_bytes())
    assert actual == {job: run_job(job, inputs, device="opencl" if job == "pairhmm" else "cpu") for job in jobs}
