"""What the tests of several engines share."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from genokern import DeviceError
from genokern.runtime.backends.registry import parse_devices

COMMAND = [sys.executable, "-m", "genokern"]


def get_device_or_skip(name):
    try:
        return parse_devices(name)[0]
    except DeviceError as error:
        pytest.skip(str(error))


def list_messages(stderr):
    """Return the lines of `stderr`, without the one about compiling that a first run adds."""
    return [line for line in stderr.splitlines() if not line.startswith("Compiling")]


def create_pipe(data):
    """Return the name of a new FIFO, to which a thread writes `data`."""
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[data], daemon=True).start()
    return "pipe"


def generate_bases(length, seed=0, alphabet="ACGT"):
    return "".join(np.random.default_rng(seed).choice(list(alphabet), length))


def sample_reads(genome, read_count, length=100, seed=0):
    starts = np.random.default_rng(seed).integers(len(genome) - length + 1, size=read_count)
    return [genome[start : start + length] for start in starts]


def format_fastq(reads, qualities=None):
    qualities = qualities or ["I" * len(read) for read in reads]
    records = enumerate(zip(reads, qualities, strict=True))
    return "".join(f"@r{index} x\n{read}\n+\n{quality}\n" for index, (read, quality) in records)


def run_shell_examples(script):
    """Run the genokern commands in `script`, and assert that they succeed and create their outputs."""
    lines = [line for line in script.splitlines() if line.startswith("genokern ")]
    if not importlib.util.find_spec("mappy"):
        lines = [line for line in lines if not re.search("somatic.*--reference", line)]
    function = f'genokern() {{ {shlex.join(COMMAND)} "$@"; }}'
    subprocess.run(["sh", "-e"], input="\n".join([function, *lines]), text=True, check=True, stdout=subprocess.DEVNULL)
    output_names = re.findall(r"(?:-o|--plot) (\S+)", "\n".join(lines))
    assert [name for name in output_names if not Path(name).exists()] == []
