"""Measure time and energy by device, the speed-up of two workers, and the cost of resuming. See docs/benchmarks.md."""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness import GENOKERN, create_parser, print_header, print_row, run_command, run_suites


class DeviceJob(NamedTuple):
    """The arguments of `genokern simulate` that write a job's input, and the arguments of `genokern` that run it."""

    simulation: str
    """It is empty if the job reads the input of the preceding job."""
    arguments: str


JOBS = {
    "pairs": DeviceJob("epistasis p --variants 100000", "epistasis pairs p"),
    "triples": DeviceJob("epistasis t --variants 2000", "epistasis triples t"),
    "pairhmm": DeviceJob("pairhmm h --regions 4000 --distinct-starts", "pairhmm h"),
    "call": DeviceJob("calling c --length 4000000", "call c.bam --reference c.fa"),
    "kmers": DeviceJob("kmers k --genome 20000000", "kmers count k.normal.fq"),
    "search": DeviceJob(
        "search s --documents 2048 --length 200000 --queries 1000 --query-length 100000",
        "search query s.cobs_classic s/queries.fa",
    ),
    "bicluster": DeviceJob("bicluster b --genes 100000 --conditions 1000", "bicluster b"),
}
# These also exercise the steps before and after each engine's main stage.
RESUMED_JOBS = [
    DeviceJob("epistasis p --variants 100000", "epistasis pairs p"),
    DeviceJob("epistasis q --variants 10000", "epistasis pairs q --permutations 100"),
    DeviceJob("", "epistasis pairs q --p-value 1e-3 --covar q.cov"),
    DeviceJob("epistasis t --variants 3000 --samples 500", "epistasis triples t"),
    DeviceJob("pairhmm h --regions 4000", "pairhmm h"),
    DeviceJob("calling c --length 10000000", "call c.bam --reference c.fa"),
    DeviceJob("kmers k --genome 10000000 --variants 5000", "kmers count k.normal.fq.gz"),
    DeviceJob("", "kmers somatic --normal k.normal.fq --tumor k.tumor.fq"),
    DeviceJob(
        "search s --documents 1024 --length 1000000 --queries 200000", "search index s/genomes -o s.cobs_classic"
    ),
    DeviceJob("", "search query s.cobs_classic s/queries.fa"),
    DeviceJob("bicluster b --genes 15000 --conditions 24", "bicluster b"),
]
WORKER_STARTUP_SECONDS = 5


def simulate_input(job_name: str) -> None:
    """Write the input of `JOBS[job_name]`."""
    run_command([*GENOKERN, "simulate", *JOBS[job_name].simulation.split()])
    if job_name == "search":
        run_command([*GENOKERN, "search", "index", "s/genomes", "-o", "s.cobs_classic", "--device", "cpu"])


def build_command(job_name: str, device: str, *extra_arguments: str) -> list[str]:
    """Return the command that runs `JOBS[job_name]` on `device` with `extra_arguments`."""
    output_path = f"{job_name}-{device}.out"
    return [*GENOKERN, *JOBS[job_name].arguments.split(), "--device", device, "-o", output_path, *extra_arguments]


def run_with_report(job_name: str, device: str) -> tuple[float, dict]:
    """Return the seconds and the report of one run of `JOBS[job_name]` on `device`."""
    measurement = run_command(build_command(job_name, device, "--report", "run.json"))
    return measurement.seconds, json.loads(Path("run.json").read_text())


def measure_engines(options: argparse.Namespace) -> None:
    """Print the time and energy of each of `options.jobs` on each of `options.devices`."""
    single_devices = [device for device in options.devices if "," not in device]
    with ThreadPoolExecutor() as pool:
        list(pool.map(simulate_input, options.jobs))
        # This fills the kernel caches.
        list(pool.map(run_command, [build_command(name, device) for name in options.jobs for device in single_devices]))
    print_header(
        "job", "device", "command s", "kernel s", "by step", "bottleneck", "CPU J", "GPU J", "active s by phase"
    )
    for job_name in options.jobs:
        for device in options.devices:
            runs = [run_with_report(job_name, device) for _ in range(options.repeats)]
            seconds, report = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
            phase_seconds = {name: round(phase["active_seconds"] or 0, 3) for name, phase in report["stages"].items()}
            step_seconds = {step["name"]: round(step["kernel_seconds"] or 0, 3) for step in report["throughput"]}
            joules = [report["joules"][source] and round(report["joules"][source]) for source in ("cpu", "gpu")]
            time_cells = [f"{seconds:.2f}", phase_seconds["kernel"], step_seconds]
            print_row(job_name, device, *time_cells, report["bottleneck"], *joules, phase_seconds)


def measure_combined_devices(options: argparse.Namespace) -> None:
    """Time triples on a GPU alone and together with the CPU, in alternating runs."""
    device_lists = ("cuda", "cuda,cpu")
    print_header("triples of SNPs", *device_lists)
    for variant_count in (1000, 8000):
        run_command([*GENOKERN, "simulate", "epistasis", "t", "--variants", variant_count])
        seconds_by_run = [
            [run_command(build_command("triples", devices)).seconds for devices in device_lists]
            for _ in range(options.repeats)
        ]
        medians = [statistics.median(seconds) for seconds in zip(*seconds_by_run, strict=True)]
        print_row(variant_count, *(f"{seconds:.2f}" for seconds in medians))


def measure_dask_workers(options: argparse.Namespace) -> None:
    """Time one and two local Dask workers, each pinned to a core. The scheduler and the client are not pinned."""
    run_command([*GENOKERN, "simulate", "epistasis", "t", "--variants", 2000])
    run_command([*GENOKERN, "simulate", "epistasis", "p", "--variants", 80_000])
    job_names = ("triples", "pairs")
    cores = sorted(os.sched_getaffinity(0))
    processes = [start_dask_process("scheduler", "--port", "0")]
    print_header("workers", "triples s", "pairs s")
    try:
        for worker_count, core in enumerate((cores[0], cores[-1]), 1):
            processes.append(start_dask_process("worker", "--nthreads", "1", "--no-nanny"))
            os.sched_setaffinity(processes[-1].pid, [core])
            time.sleep(WORKER_STARTUP_SECONDS)
            address = json.loads(Path("dask.json").read_text())["address"]
            commands = [build_command(job_name, "cpu", "--scheduler", address) for job_name in job_names]
            # This loads the kernels in the new worker.
            for command in commands:
                run_command([*command, "--chr", "1-3"])
            print_row(worker_count, *(f"{run_command(command).seconds:.1f}" for command in commands))
    finally:
        for process in processes:
            process.kill()


def start_dask_process(role: str, *arguments: str) -> subprocess.Popen:
    """Start and return a Dask process with `role`, scheduler or worker, on the loopback interface."""
    connection = ["--scheduler-file", "dask.json", "--host", "127.0.0.1", "--no-dashboard"]
    return subprocess.Popen([sys.executable, "-m", "dask", role, *connection, *arguments], stderr=subprocess.DEVNULL)


def write_covariates(path: str) -> None:
    """Write ten random covariates for each of the simulator's 5,000 samples to `path`."""
    with Path(path).open("w") as stream:
        for number in range(1, 5001):
            print(f"family{number}", f"sample{number}", *(random.random() for _ in range(10)), file=stream)


def measure_resumption(options: argparse.Namespace) -> None:
    """Time each of `RESUMED_JOBS` without a checkpoint, with an empty one, and with a complete one.

    A complete checkpoint represents a job that was killed at its very end, which has the most work to reload.
    """
    print_header("job", "without a checkpoint s", "with a checkpoint s", "resumed s", "checkpoint MB")
    for simulation, arguments in RESUMED_JOBS:
        if simulation:
            run_command([*GENOKERN, "simulate", *simulation.split()])
        if ".gz" in arguments:
            run_command(["gzip", "-1", "-k", "k.normal.fq"])
        if ".cov" in arguments:
            write_covariates("q.cov")
        command = [*GENOKERN, *arguments.split(), *([] if " -o " in arguments else ["-o", "out"])]
        checkpointed_command = [*command, "--checkpoint", "checkpoint"]
        # This fills the kernel cache.
        run_command(command)
        measurements = list(map(run_command, (command, checkpointed_command, checkpointed_command)))
        checkpoint_bytes = sum(path.stat().st_size for path in Path("checkpoint").rglob("*"))
        time_cells = [f"{measurement.seconds:.1f}" for measurement in measurements]
        print_row(f"`{arguments}`", *time_cells, checkpoint_bytes // 10**6)
        shutil.rmtree("checkpoint")


def main() -> None:
    suites = {
        "engines": measure_engines,
        "together": measure_combined_devices,
        "workers": measure_dask_workers,
        "resume": measure_resumption,
    }
    parser = create_parser(__doc__, suites)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS, help="the jobs of `engines`")
    parser.add_argument("--devices", nargs="+", default=["cpu", "opencl", "cuda"], help="the devices of `engines`")
    run_suites(suites, parser.parse_args())


if __name__ == "__main__":
    main()
