"""Time every command and public function on new inputs of four sizes, and list the missed targets."""

import argparse
import contextlib
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness import GENOKERN, Measurement, create_parser, format_speedup, print_header, print_row, run_command
from jobs import SUITES, Dataset, Job

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
SCALES = {"tiny": 0.0001, "usual": 1, "middle": 3.5, "large": 10}
ACCEPTS_DEVICE = re.compile(
    r"epistasis (pairs|triples)|pairhmm|call|kmers (count|somatic)|search (index|add|query)|bicluster|demo"
    r"|.*\*\*options"
)
COMMANDS_WITHOUT_OUTPUT = ("--help", "devices", "demo", "simulate")
TIMEOUT_SECONDS = 120
# The targets.
MAX_TINY_SECONDS = 1.5
MIN_SPEEDUP = 2
MAX_GROWTH_FACTOR = 12
MAX_AUTO_SLOWDOWN = 1.2


class TargetCheck(NamedTuple):
    """A figure compared with its target."""

    excess_factor: float
    """The target is missed if this is above 1."""
    description: str


def write_dataset(dataset: Dataset, scale: float, seed: int) -> None:
    """Write the files of `dataset` at `scale`, in a subprocess, since a child's peak memory includes its parent's."""
    imports = f"import sys; sys.path.append({str(SCRIPT_DIRECTORY)!r}); import inputs, numpy"
    call = f"inputs.{dataset.writer_name}(numpy.random.default_rng({seed}), {scale}, **{dataset.shape})"
    run_command([sys.executable, "-c", f"{imports}; {call}"])


def delete_outputs() -> None:
    """Delete the files of the previous run, so that replacing them is not timed."""
    for path in filter(Path.is_file, [*Path().glob("out*"), *Path().glob("baseline*")]):
        path.unlink()


def build_command(job: Job, device: str) -> list[object]:
    """Return the command that runs `job` on `device`."""
    if job.is_python:
        return [sys.executable, SCRIPT_DIRECTORY / "time_statement.py", device, job.setup, job.code]
    arguments = job.code.split()
    if ACCEPTS_DEVICE.match(job.code):
        arguments += ["--device", device]
    if "-o" not in arguments and arguments[0] not in COMMANDS_WITHOUT_OUTPUT:
        arguments += ["-o", "out"]
    return [*GENOKERN, *arguments]


def measure_genokern(job: Job, device: str, options: argparse.Namespace) -> Measurement:
    """Return the measurement of `job` on `device`. After a timeout, its peak memory is 0."""
    command = build_command(job, device)
    try:
        measurement = run_command(command, options.cores, options.repeats, delete_outputs, TIMEOUT_SECONDS)
        if "Compiling" in measurement.output:
            measurement = run_command(command, options.cores, options.repeats, delete_outputs, TIMEOUT_SECONDS)
    except TimeoutError:
        return Measurement(TIMEOUT_SECONDS, 0, "")
    return replace(measurement, seconds=float(measurement.output.split()[-1])) if job.is_python else measurement


def measure_baseline(job: Job, options: argparse.Namespace) -> Measurement | None:
    """Return the measurement of the baseline tool of `job`, or None if that is absent or fails.

    After a timeout, the time is the limit and the peak memory is 0.
    """
    programs = re.findall(r"(?:^|;; |\| )(\S+)", job.baseline)
    if not (programs and options.peer_seconds and all(map(shutil.which, programs))):
        return None
    preparation, _, script = job.baseline.rpartition(";;")
    command = ["sh", "-c", f"CORES={options.cores}; {script}"]
    try:
        run_command(["sh", "-c", preparation])
        return run_command(command, options.cores, prepare_run=delete_outputs, timeout_seconds=options.peer_seconds)
    except TimeoutError:
        return Measurement(options.peer_seconds, 0, "")
    except SystemExit:
        return None


def format_baseline_cells(baseline: Measurement | None, seconds: float) -> list[str]:
    """Return the table cells for `baseline`: its time, its peak memory, and the speed-up of genokern's `seconds`."""
    if baseline is None:
        return [""] * 3
    time_cell = f"{baseline.seconds:.2f}" if baseline.peak_megabytes else f"over {baseline.seconds:.2f}"
    return [time_cell, f"{baseline.peak_megabytes:.0f}", format_speedup(baseline.seconds, seconds)]


class Survey:
    """Measures jobs, prints their rows, and collects the comparisons with the targets in `checks`."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.checks: list[TargetCheck] = []
        self._options = options
        self._measurements_by_size: defaultdict[str, dict[tuple[str, str], Measurement]] = defaultdict(dict)

    def measure_dataset(self, dataset: Dataset) -> None:
        """Measure the jobs of `dataset` that the options select, at each selected size."""
        jobs = [job for job in dataset.jobs if re.search(self._options.only, f"{dataset.name}: {job.code}")]
        if not jobs:
            return
        # A dataset without a shape does not depend on the size.
        for size in self._options.sizes if dataset.shape else self._options.sizes[:1]:
            with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
                write_dataset(dataset, SCALES[size], self._options.seed)
                for job in jobs:
                    self._measure_job(dataset, job, size)

    def _measure_job(self, dataset: Dataset, job: Job, size: str) -> None:
        """Print a row for `job` on each device, and compare the best time with the targets."""
        label = f"{dataset.name}: `{job.code.strip()}`"
        baseline = measure_baseline(job, self._options)
        seconds_by_device = {}
        for device in self._options.devices if ACCEPTS_DEVICE.match(job.code) else ["cpu"]:
            measurement = measure_genokern(job, device, self._options)
            self._measurements_by_size[size][label, device] = measurement
            seconds_by_device[device] = measurement.seconds
            cells = [f"{measurement.seconds:.2f}", f"{measurement.peak_megabytes:.0f}"]
            print_row(label, size, device, *cells, *format_baseline_cells(baseline, measurement.seconds))
            if size == "large":
                self._check_growth(label, device, measurement)
        min_seconds = min(seconds_by_device.values())
        if size == "tiny" and dataset.shape:
            self._add_check(min_seconds / MAX_TINY_SECONDS, f"{label}: {min_seconds:.2f} s for a tiny input")
        elif baseline and baseline.peak_megabytes:
            speedup = baseline.seconds / min_seconds
            self._add_check(MIN_SPEEDUP / speedup, f"{label}, {size}: {speedup:.1f}x the baseline tool")
        if "auto" in seconds_by_device and not job.is_python:
            slowdown = seconds_by_device["auto"] / min_seconds
            self._add_check(slowdown / MAX_AUTO_SLOWDOWN, f"{label}, {size}: auto takes {slowdown:.2f}x")

    def _check_growth(self, label: str, device: str, large: Measurement) -> None:
        """Compare `large` with the measurement of the same job and `device` at the size `usual`, if there is one."""
        usual = self._measurements_by_size["usual"].get((label, device))
        if usual is None:
            return
        growth_factors = {
            "time": large.seconds / max(usual.seconds, 0.1),
            "memory": large.peak_megabytes / max(usual.peak_megabytes, 1),
        }
        for resource, factor in growth_factors.items():
            self._add_check(factor / MAX_GROWTH_FACTOR, f"{label} on {device}: {factor:.0f} times the {resource}")

    def _add_check(self, excess_factor: float, description: str) -> None:
        self.checks.append(TargetCheck(excess_factor, description))


def list_default_devices() -> list[str]:
    """Return cpu and, if a CUDA GPU is usable, also auto and cuda."""
    table = subprocess.check_output([*GENOKERN, "devices"], text=True)
    return ["cpu", "auto", "cuda"] if "cuda:0\tyes" in table else ["cpu"]


def main() -> None:
    parser = create_parser(__doc__, ["all", *SUITES])
    parser.set_defaults(seed=random.randrange(10**6), repeats=1)
    parser.add_argument("--sizes", nargs="+", choices=SCALES, default=list(SCALES))
    parser.add_argument("--devices", nargs="+", help="by default cpu, and with a CUDA GPU also auto and cuda")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)), help="the core count of all tools")
    parser.add_argument("--peer-seconds", type=float, default=60, help="the baseline tools' timeout; 0 skips them")
    parser.add_argument("--only", default="", help="a regular expression that `input: job` must match")
    options = parser.parse_args()
    options.devices = options.devices or list_default_devices()
    print(f"Seed {options.seed}, {options.cores} cores\n")
    print_header("job", "size", "device", "seconds", "peak MB", "baseline s", "baseline MB", "speed-up")
    survey = Survey(options)
    for suite_name in SUITES if "all" in options.suites else options.suites:
        for dataset in SUITES[suite_name]:
            survey.measure_dataset(dataset)
    print("\nMissed targets, the worst first:")
    for check in sorted(survey.checks, reverse=True):
        if check.excess_factor > 1:
            print(f"- {check.description}")


if __name__ == "__main__":
    main()
