import os
import signal
from pathlib import Path

import numpy as np
import pytest

import genokern
from genokern.runtime import stage_runner
from genokern.runtime.backends import dask
from genokern.runtime.runtime import Runtime
from genokern.runtime.scheduler import TaskScheduler
from tests.runtime.helpers import JOBS, create_stage, forbid_local_execution, run_job

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def scattered_payloads(client, monkeypatch):
    """Return the list to which each payload that the client sends is appended."""

    def record_scatter(data, **options):
        payloads.extend(data)
        return scatter(data, **options)

    payloads = []
    scatter = client.scatter
    monkeypatch.setattr(client, "scatter", record_scatter)
    return payloads


@pytest.mark.parametrize("job", JOBS)
def test_cluster_executes_all_tasks_with_the_same_result(inputs, client, job, monkeypatch):
    expected = run_job(job, inputs)
    forbid_local_execution(monkeypatch)
    assert run_job(job, inputs, scheduler=client.scheduler.address if job == "pairs" else client) == expected
    assert not list(Path().glob(".genokern*"))


def test_inputs_are_sent_once_for_consecutive_stages(client, scattered_payloads):
    runtime = Runtime(scheduler=client)
    first_inputs = np.arange(3)
    second_inputs = np.arange(4)
    for stage_inputs in (first_inputs, first_inputs, second_inputs):
        stage = create_stage(lambda worker, values, task: len(values), stage_inputs, [np.array(0)])
        assert list(runtime.run(stage)) == [len(stage_inputs)]
    assert [len(payload.content) for payload in scattered_payloads] == [3, 4]


def test_triple_scan_sends_its_genotypes_once(inputs, client, scattered_payloads):
    run_job("triples", inputs, scheduler=client)
    assert len(scattered_payloads) == 1


def test_executor_grows_when_workers_join(client, monkeypatch):
    def create_scheduler(stage_executors):
        executors.extend(stage_executors)
        thread_counts["later"] = 4
        return TaskScheduler(stage_executors)

    executors = []
    thread_counts = {"first": 1}
    monkeypatch.setattr(client, "nthreads", lambda: thread_counts)
    monkeypatch.setattr(dask, "_RECOUNT_SECONDS", 0)
    monkeypatch.setattr(stage_runner, "TaskScheduler", create_scheduler)
    stage = create_stage(lambda worker, inputs, task: int(task), None, map(np.array, range(60)))
    assert list(Runtime(scheduler=client).run(stage)) == list(range(60))
    assert [executor.worker_count for executor in executors] == [10]


def test_killed_worker_does_not_change_the_result(inputs, client, monkeypatch):
    options = {"chromosomes": "1-7", "top": 50, "device": "cpu"}
    expected = genokern.epistasis.triples(inputs / "study", **options).to_frame()
    worker_pids = list(client.run(os.getpid).values())
    wait_for_task = TaskScheduler.wait_for_task
    completed_tasks = []

    def kill_worker_after_second_task(scheduler, scheduled):
        wait_for_task(scheduler, scheduled)
        completed_tasks.append(scheduled)
        if len(completed_tasks) == 2:
            os.kill(worker_pids[0], signal.SIGKILL)

    monkeypatch.setattr(TaskScheduler, "wait_for_task", kill_worker_after_second_task)
    assert genokern.epistasis.triples(inputs / "study", scheduler=client, **options).to_frame().equals(expected)
    assert len(completed_tasks) > 2


@pytest.mark.parametrize("job", ["triples", "count"])
def test_checkpoint_of_a_cluster_resumes_locally(inputs, client, job):
    expected = run_job(job, inputs)
    assert run_job(job, inputs, scheduler=client, checkpoint="state") == expected
    assert run_job(job, inputs, checkpoint="state") == expected
