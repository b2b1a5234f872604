import dataclasses

import pytest

from genokern.errors import DeviceMemoryError
from genokern.runtime import stage_runner
from genokern.runtime.backends import cuda
from genokern.runtime.backends.registry import BACKENDS
from genokern.runtime.placement import Placement
from genokern.runtime.scheduler import ScheduledTask, TaskScheduler
from tests.runtime.helpers import JOBS, run_job

# Likelihoods differ between backends by up to 1e-5, which can move a rounded Phred score by one unit.
PHRED_TOLERANCE = 1
ANNOTATION_TOLERANCE = 0.011


def parse_vcf_records(vcf):
    """Return the exact fields, the Phred-scaled integers and the other likelihood-based values of all records."""
    exact_fields = []
    phred_scores = []
    annotations = []
    for line in vcf.decode().splitlines():
        if line.startswith("#"):
            exact_fields.append(line)
            continue
        *site, quality, filters, info, keys, values = line.split("\t")
        info_values = dict(entry.split("=") for entry in info.split(";"))
        sample_values = dict(zip(keys.split(":"), values.split(":"), strict=True))
        annotations += [float(quality), float(info_values.pop("QD"))]
        phred_scores += map(int, [sample_values.pop("GQ"), *sample_values.pop("PL").split(",")])
        exact_fields.append((site, filters, info_values, sample_values))
    return exact_fields, phred_scores, annotations


def assert_outputs_agree(job, actual, expected):
    if job == "pairhmm":
        assert list(map(float, actual.split())) == pytest.approx(list(map(float, expected.split())), abs=1e-5)
    elif job == "call":
        actual_fields, actual_scores, actual_annotations = parse_vcf_records(actual)
        expected_fields, expected_scores, expected_annotations = parse_vcf_records(expected)
        assert expected_scores
        assert actual_fields == expected_fields
        assert actual_scores == pytest.approx(expected_scores, abs=PHRED_TOLERANCE)
        assert actual_annotations == pytest.approx(expected_annotations, abs=ANNOTATION_TOLERANCE)
    else:
        assert actual == expected


@pytest.mark.parametrize("job", JOBS)
def test_cpu_executes_tasks_that_were_sized_for_another_device(inputs, device, job, monkeypatch):
    def create_reversed_scheduler(executors):
        return TaskScheduler([dataclasses.replace(executor, is_throttled=False) for executor in reversed(executors)])

    expected = run_job(job, inputs)
    monkeypatch.setattr(stage_runner, "TaskScheduler", create_reversed_scheduler)
    assert_outputs_agree(job, run_job(job, inputs, device=f"{device},cpu"), expected)


@pytest.mark.parametrize("job", [job for job in JOBS if job != "query"])
def test_every_engine_splits_its_tasks_when_memory_runs_out(inputs, device, job, monkeypatch):
    expected = run_job(job, inputs, device=device)
    submit_task = TaskScheduler.submit_task
    rejected_tasks = []

    def reject_task_and_its_parts(scheduler, task, remaining_split_count=0):
        if remaining_split_count < 7:
            return submit_task(scheduler, task, remaining_split_count)
        rejected = ScheduledTask(task, remaining_split_count)
        rejected.future.set_exception(DeviceMemoryError("out of memory"))
        rejected_tasks.append(rejected)
        return rejected

    monkeypatch.setattr(TaskScheduler, "submit_task", reject_task_and_its_parts)
    if job == "bicluster":
        # This job is so small that it would run inline, without the scheduler.
        monkeypatch.setattr(Placement, "requires_pure_tasks", True)
    assert run_job(job, inputs, device=device) == expected
    assert rejected_tasks


@pytest.mark.parametrize("job", JOBS)
def test_jobs_run_on_a_gpu_with_little_free_memory(inputs, gpu, job):
    expected = run_job(job, inputs, device="cuda")
    BACKENDS["cuda"].release_idle_workers()
    handle = cuda.open_device(gpu)
    reservation = handle.allocate(handle.get_free_memory() - 300 * 2**20)
    assert run_job(job, inputs, device="cuda") == expected
    del reservation
