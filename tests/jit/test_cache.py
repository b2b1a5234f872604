import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import genokern
from genokern.jit.cache import observe_compilation
from genokern.jit.cpu import inline, kernel

PROGRAM = """
import logging
from genokern.dna.kmer_text import kmers_of

logging.basicConfig(level="INFO")
print(kmers_of("ACGT", 3))
"""
COMMAND = [sys.executable, "-c", PROGRAM]
EXPECTED_OUTPUT = "[ 6 27]\n"
DAY_SECONDS = 24 * 3600


def run_program(cache_directory, **variables):
    """Run a program that needs one kernel, with the environment `variables`, and return whether it compiled."""
    environment = os.environ | {"GENOKERN_CACHE": str(cache_directory)} | variables
    process = subprocess.run(COMMAND, env=environment, capture_output=True, text=True, check=True)
    assert process.stdout == EXPECTED_OUTPUT
    return "Compiling" in process.stderr


def test_kernel_is_compiled_once_and_again_if_its_entry_is_corrupt(tmp_path):
    assert run_program(tmp_path)
    assert not run_program(tmp_path)
    (entry,) = tmp_path.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run_program(tmp_path)


def test_edit_to_any_source_file_invalidates_the_cache(tmp_path):
    package_directory = shutil.copytree(Path(genokern.__file__).parent, tmp_path / "genokern")
    python_path = os.pathsep.join([str(tmp_path), *sys.path])
    assert run_program(tmp_path / "cache", PYTHONPATH=python_path)
    (package_directory / "cli" / "demo.py").write_text("")
    assert run_program(tmp_path / "cache", PYTHONPATH=python_path)


def test_kernel_runs_if_the_cache_directory_cannot_be_created(tmp_path):
    (tmp_path / "file").touch()
    assert run_program(tmp_path / "file" / "cache")


@pytest.mark.parametrize("increment", [1, 2])
def test_closure_constants_of_helpers_are_part_of_the_key(increment):
    @inline
    def add_increment(value):
        return value + increment

    @kernel
    def call_helper(value):
        return add_increment(value)

    assert call_helper(10) == 10 + increment


def test_compilation_runs_inside_the_observer_context():
    @kernel
    def negate_value(value):
        return -value

    @contextlib.contextmanager
    def record_events():
        events.append("enter")
        yield
        events.append("exit")

    events = []
    with observe_compilation(record_events):
        assert negate_value(1) == -1
        assert events.count("enter") == events.count("exit") > 0
        events.clear()
        assert negate_value(2) == -2
        assert events == []


def test_concurrent_processes_create_one_entry_and_prune_an_expired_directory(tmp_path):
    expired_directory = tmp_path / ("0" * 20)
    expired_directory.mkdir()
    (expired_directory / f"kernel-{'1' * 20}").touch()
    last_use_time = time.time() - 31 * DAY_SECONDS
    os.utime(expired_directory, (last_use_time, last_use_time))
    environment = os.environ | {"GENOKERN_CACHE": str(tmp_path)}
    processes = [subprocess.Popen(COMMAND, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(20)]
    assert {process.communicate()[0] for process in processes} == {EXPECTED_OUTPUT}
    assert not expired_directory.exists()
    assert len(list(tmp_path.glob("*/*"))) == 1
