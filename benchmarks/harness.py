"""What the benchmark scripts share: timing of commands, Markdown tables, and the selection of suites."""

import argparse
import contextlib
import functools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

GENOKERN = [sys.executable, "-m", "genokern"]
Suite = Callable[[argparse.Namespace], None]


@dataclass(frozen=True)
class Measurement:
    """The wall time, peak resident memory and output of one run of a command."""

    seconds: float
    peak_megabytes: float
    output: str
    """Standard output and standard error, interleaved."""


def run_command(
    command: Sequence[object],
    core_count: int | None = None,
    repeat_count: int = 1,
    prepare_run: Callable[[], None] = lambda: None,
    timeout_seconds: float = 86400,
) -> Measurement:
    """Run `command` `repeat_count` times, and return the measurement with the median time.

    The command is pinned to `core_count` cores, or to all if that is None. `prepare_run` is called before each run and
    is not timed. A run that exceeds `timeout_seconds` raises `TimeoutError`, and one that fails raises `SystemExit`.
    """
    measurements = []
    for _ in range(repeat_count):
        prepare_run()
        measurements.append(_run_once(list(map(str, command)), core_count, timeout_seconds))
    measurements.sort(key=lambda measurement: measurement.seconds)
    return measurements[repeat_count // 2]


def _run_once(command: list[str], core_count: int | None, timeout_seconds: float) -> Measurement:
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    start_time = time.perf_counter()
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as process:
        timer = threading.Timer(timeout_seconds, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        try:
            output = process.stdout.read()
            _, wait_status, resource_usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGTERM)
            raise
        finally:
            timer.cancel()
    seconds = time.perf_counter() - start_time
    if seconds > timeout_seconds:
        raise TimeoutError
    if wait_status:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    return Measurement(seconds, resource_usage.ru_maxrss / 1024, output)


def read_single_sequence(path: str | Path) -> str:
    """Return the bases of the simulated FASTA file at `path`, which has one record."""
    _, _, lines = Path(path).read_text().partition("\n")
    return lines.replace("\n", "")


def format_hardware(device: str, core_count: int | None) -> str:
    """Return the table cell for a run on `device` with `core_count` cores, or with all if that is None."""
    return f"{device}, cores: {core_count or 'all'}"


def format_speedup(baseline_seconds: float, seconds: float) -> str:
    """Return the table cell for the ratio of a baseline tool's time to genokern's."""
    return f"{baseline_seconds / seconds:.1f}x"


def print_row(*cells: object) -> None:
    """Print `cells` as a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*column_names: str) -> None:
    """Print the header of a Markdown table with `column_names`."""
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def create_parser(description: str, suite_names: Iterable[str]) -> argparse.ArgumentParser:
    """Return a parser with the arguments of every script, which selects among `suite_names`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("suites", nargs="+", choices=list(suite_names))
    parser.add_argument("--repeats", type=int, default=3, help="the number of runs, of which the median is reported")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the simulated inputs")
    return parser


def create_suites[Case](
    cases_by_suite: Mapping[str, Iterable[Case]], measure_case: Callable[[Case, argparse.Namespace], None]
) -> dict[str, Suite]:
    """Return, for each name in `cases_by_suite`, a suite that calls `measure_case` for its cases."""

    def measure_cases(cases: Iterable[Case], options: argparse.Namespace) -> None:
        for case in cases:
            measure_case(case, options)

    return {name: functools.partial(measure_cases, cases) for name, cases in cases_by_suite.items()}


def run_suites(suites: Mapping[str, Suite], options: argparse.Namespace) -> None:
    """Run the `suites` that `options` selects, each in an empty working directory."""
    for name in options.suites:
        # QUBIC has a fixed-size path buffer, so all paths are relative.
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            suites[name](options)
