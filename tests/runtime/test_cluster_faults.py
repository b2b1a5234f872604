import contextlib
import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from genokern import DeviceError
from genokern.runtime.backends import dask
from genokern.runtime.runtime import Runtime
from tests.runtime.helpers import create_stage

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore")
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "processes": False}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def run_stage(scheduler, tasks):
    """Return an iterator over each task's value plus 100, which is the stage's shared input."""
    runtime = Runtime(device="cpu", scheduler=scheduler)
    stage = create_stage(lambda worker, inputs, task: inputs + int(task), 100, map(np.array, tasks))
    return runtime.run(stage)


@contextlib.contextmanager
def start_cluster(worker_count):
    with (
        distributed.LocalCluster(n_workers=worker_count, protocol="tcp", **LOCAL) as local_cluster,
        distributed.Client(local_cluster, set_as_default=False) as client,
    ):
        yield local_cluster, client


def stop_workers(local_cluster, addresses):
    """Stop workers without letting them hand over their data."""
    for worker in list(local_cluster.workers.values()):
        if worker.address in addresses:
            local_cluster.sync(worker.close)


def test_losing_the_last_replica_of_the_inputs_changes_nothing():
    def find_replicas():
        return [addresses for key, addresses in client.who_has().items() if key.startswith("SharedPayload")]

    def generate_tasks():
        yield from range(30)
        # The memory manager drops the other replicas while the cluster is idle.
        wait_until(lambda: [len(addresses) for addresses in find_replicas()] == [1])
        stop_workers(local_cluster, find_replicas()[0])
        yield from range(30, 60)

    with start_cluster(3) as (local_cluster, client):
        assert list(run_stage(client, generate_tasks())) == list(range(100, 160))
        assert len(client.nthreads()) == 2


def test_waiting_for_the_first_worker_is_logged(caplog):
    with start_cluster(0) as (local_cluster, client), ThreadPoolExecutor(1) as pool:
        results = pool.submit(lambda: list(run_stage(client, range(3))))
        wait_until(lambda: "has no workers; waiting" in caplog.text)
        local_cluster.scale(1)
        assert results.result() == [100, 101, 102]


def test_losing_all_workers_raises_error(monkeypatch):
    monkeypatch.setattr(dask, "_REPLACEMENT_TIMEOUT_SECONDS", 0)
    with start_cluster(1) as (local_cluster, client):
        results = run_stage(client, range(1000))
        next(results)
        stop_workers(local_cluster, client.nthreads())
        with pytest.raises(DeviceError, match="lost all its workers"):
            list(results)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_losing_the_scheduler_raises_error_that_names_it(signal_number):
    dask_command = [sys.executable, "-m", "dask"]
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as processes:
        scheduler = subprocess.Popen(
            [*dask_command, "scheduler", *options, "--port", "0", "--scheduler-file", "address"]
        )
        processes.enter_context(scheduler)
        processes.callback(scheduler.kill)
        wait_until(lambda: Path("address").exists() and Path("address").read_text().endswith("}"))
        address = json.loads(Path("address").read_text())["address"]
        worker = processes.enter_context(subprocess.Popen([*dask_command, "worker", address, *options, "--no-nanny"]))
        processes.callback(worker.kill)
        results = run_stage(address, range(100_000))
        next(results)
        scheduler.send_signal(signal_number)
        with pytest.raises(DeviceError, match=f"lost the connection to the scheduler {address}"):
            list(results)
