import os

import pytest

from genokern import InputError
from genokern.runtime import limits

CGROUP_V2_FILES = {
    "membership": "0::/job/step",
    "job/cpu.max": "150000 100000",
    "job/memory.max": "4096",
    "job/step/memory.max": "max",
}
CGROUP_V1_FILES = {
    "membership": "4:cpu,cpuacct:/job\n3:memory:/job",
    "cpu/job/cpu.cfs_quota_us": "200",
    "cpu/job/cpu.cfs_period_us": "100",
    "memory/memory.limit_in_bytes": "4096",
}


@pytest.mark.parametrize("files", [CGROUP_V2_FILES, CGROUP_V1_FILES])
def test_cgroup_and_slurm_limits_are_respected(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(limits, "get_cpu_limit", limits.get_cpu_limit.__wrapped__)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    assert limits.get_cpu_limit() == 2
    assert limits.get_memory_limit.__wrapped__() == 4096
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert limits.get_cpu_limit() == 1


def test_parse_size():
    assert [limits.parse_size(size) for size in (12, "2k", "1.5 GiB", "500MB")] == [12, 2048, 3 << 29, 500 << 20]
    with pytest.raises(InputError, match="like 500M"):
        limits.parse_size("lots")
