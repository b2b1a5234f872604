import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from genokern.runtime.backends.registry import BACKENDS
from tests.helpers import COMMAND, get_device_or_skip

# The first example of a test may compile a kernel, so there is no deadline.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A separate process starts the command, since a child's peak includes its parent's memory.
MEASURE_PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.fixture(scope="session")
def gpu():
    return get_device_or_skip("cuda")


@pytest.fixture(scope="session", params=sorted(BACKENDS))
def device(request):
    """Return the name of each backend that has a usable device."""
    get_device_or_skip(request.param)
    return request.param


@pytest.fixture(scope="session")
def reference():
    """Return the directory of real data and other tools' outputs."""
    if not os.environ.get("GENOKERN_REFERENCE"):
        pytest.skip("GENOKERN_REFERENCE does not name the directory of reference data")
    return Path(os.environ["GENOKERN_REFERENCE"]).resolve()


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def peak_memory():
    """Return a function that runs a genokern command and returns its peak resident set size in bytes."""

    def measure_command(*arguments):
        peak = subprocess.check_output([sys.executable, "-c", MEASURE_PEAK_MEMORY, *COMMAND, *arguments])
        return int(peak) * (1 if sys.platform == "darwin" else 1024)

    return measure_command
