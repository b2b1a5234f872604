"""The cores and memory that the machine, its cgroups and SLURM make available to this process."""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from genokern.errors import InputError, format_option

PROCESS_BYTES = 280 * 2**20
"""The memory of the Python process while the compiler runs."""
GPU_DRIVER_BYTES = 620 * 2**20
"""The host memory that a GPU's driver adds."""
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")


@functools.cache
def get_cpu_limit() -> int:
    """Return how many threads can run concurrently."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += _read_environment_limit("SLURM_CPUS_PER_TASK")
    for quota, period in _read_cgroup_limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        limits.append(math.ceil(quota / period))
    return min(limits)


def get_physical_memory() -> int:
    """Return the machine's memory in bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@functools.cache
def get_memory_limit() -> int:
    """Return how many bytes this process may use."""
    limits = [get_physical_memory()]
    limits += [megabytes << 20 for megabytes in _read_environment_limit("SLURM_MEM_PER_NODE")]
    limits += [get_cpu_limit() * megabytes << 20 for megabytes in _read_environment_limit("SLURM_MEM_PER_CPU")]
    limits += [values[0] for values in _read_cgroup_limits("memory", ["memory.max"], ["memory.limit_in_bytes"])]
    return min(limits)


def require_memory(byte_count: int, limit_bytes: int, purpose: str) -> None:
    """Raise an `InputError` that names `purpose` if `byte_count` exceeds `limit_bytes`."""
    if byte_count > limit_bytes:
        raise InputError(
            f"{purpose} needs at least {format_size(byte_count)} of memory but may use {format_size(limit_bytes)}; "
            f"raise {format_option('memory')} or the job's allocation"
        )


def parse_size(size: int | str) -> int:
    """Return `size`, a number or text such as `8G`, `500 MB` or `1.5GiB`, in bytes. Units are powers of 1,024."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*(?:([KMGT])I?)?B?", str(size).strip().upper())
    if match is None:
        raise InputError(f"{size!r} is not a valid size; write it like 500M or 8G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def format_size(byte_count: int) -> str:
    """Return `byte_count`, rounded up, as text that `parse_size` accepts."""
    if byte_count >= 2**30:
        return f"{math.ceil(byte_count / 2**30 * 10) / 10}G"
    return f"{math.ceil(byte_count / 2**20)}M"


def _read_environment_limit(name: str) -> list[int]:
    """Return a list with the positive integer in the environment variable `name`, or an empty list."""
    value = os.environ.get(name, "")
    return [int(value)] if value.isdecimal() and int(value) > 0 else []


def _read_cgroup_limits(controller: str, v2_files: list[str], v1_files: list[str]) -> Iterator[list[int]]:
    """Yield the integers in the files of `controller`, for this process's cgroup and each ancestor with a limit."""
    if not _CGROUP_MEMBERSHIP_FILE.exists():
        return
    for line in _CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
        _, v1_controllers, path = line.split(":", 2)
        if v1_controllers and controller not in v1_controllers.split(","):
            continue
        cgroup = Path(path.lstrip("/"))
        root = _CGROUP_ROOT / controller if v1_controllers else _CGROUP_ROOT
        file_names = v1_files if v1_controllers else v2_files
        for level in (cgroup, *cgroup.parents):
            with contextlib.suppress(OSError):
                words = [word for name in file_names for word in (root / level / name).read_text().split()]
                if all(word.isdecimal() for word in words):
                    yield [int(word) for word in words]
