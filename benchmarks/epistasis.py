"""Time `genokern epistasis`, and PLINK 1.9 and Fiuncho if they are on PATH. See docs/benchmarks.md."""

import argparse
import math
import os
import re
import shutil
from dataclasses import dataclass, replace

from harness import (
    GENOKERN,
    create_parser,
    create_suites,
    format_hardware,
    format_speedup,
    print_header,
    print_row,
    run_command,
    run_suites,
)


@dataclass(frozen=True)
class ScanCase:
    """A simulated study, and how to scan it."""

    sample_count: int
    variant_count: int
    simulation_flags: str = ""
    scan_flags: str = ""
    core_counts: tuple[int | None, ...] = (1,)
    """The scan is timed for each count. None represents all cores."""
    device: str = "cpu"
    order: int = 2
    """It is 2 for pairs and 3 for triples."""


PREFIX = "study"
MISSING_CALLS = "--missing 0.01"
GPU = {"device": "cuda", "core_counts": (None,)}
PAIR_SHAPES = [
    ScanCase(200, 20_000, MISSING_CALLS),
    ScanCase(200_000, 2_000, MISSING_CALLS),
    ScanCase(5_000, 10_000, "--maf 0.001 0.02"),
    ScanCase(5_000, 10_000, "--missing 0.2"),
    ScanCase(20_000, 5_000, "--case-fraction 0.01 --maf 0.005 0.5"),
    ScanCase(5_000, 10_000, scan_flags="--p-value 0.1"),
    ScanCase(5_000, 10_000, scan_flags="--p-value 1 --top 1000"),
]
SUITES = {
    "core": [ScanCase(5_000, 20_000, flags) for flags in ("", MISSING_CALLS)],
    "cores": [
        ScanCase(5_000, variant_count, flags, core_counts=(1, None))
        for variant_count in (20_000, 60_000)
        for flags in ("", MISSING_CALLS)
    ],
    "gpu": [ScanCase(5_000, 500_000, flags, **GPU) for flags in ("", MISSING_CALLS)],
    "shapes": PAIR_SHAPES,
    "triples": [ScanCase(5_000, 800, flags, order=3) for flags in ("", MISSING_CALLS)],
    "triple-shapes": [
        ScanCase(200, 800, order=3),
        ScanCase(200_000, 200, order=3),
        ScanCase(5_000, 800, "--maf 0.001 0.02", order=3),
        ScanCase(5_000, 800, scan_flags="--measure mi", order=3),
        ScanCase(5_000, 800, scan_flags="--top 1000000", order=3),
    ],
    "gpu-triples": [
        ScanCase(5_000, 10_000, order=3, **GPU),
        ScanCase(5_000, 4_000, MISSING_CALLS, order=3, **GPU),
        ScanCase(5_000, 4_000, scan_flags="--top 1000000", order=3, **GPU),
        ScanCase(5_000, 2_000, core_counts=(None,), order=3),
    ],
    # The case with millions of hits is not enlarged, since its output grows with the square of the variants.
    "gpu-shapes": [
        replace(case, variant_count=case.variant_count * (1 if "0.1" in case.scan_flags else 10), **GPU)
        for case in PAIR_SHAPES
    ],
}


def time_baseline(case: ScanCase, options: argparse.Namespace) -> float | None:
    """Return the seconds of PLINK or Fiuncho for `case` on one core, or None if it is absent or lacks the options."""
    if not options.plink:
        return None
    plink = [options.plink, "--bfile", PREFIX]
    if case.order == 2 and "--top" not in case.scan_flags:
        test_flags = ["--fast-epistasis", "boost", *case.scan_flags.replace("--p-value", "--epi1").split()]
        return run_command([*plink, *test_flags, "--threads", 1, "--out", "plink"], 1).seconds
    if case.order == 3 and options.fiuncho and not (case.simulation_flags or case.scan_flags):
        run_command([*plink, "--recode", "transpose", "--out", PREFIX])
        paths = [f"{PREFIX}.{suffix}" for suffix in ("tped", "tfam", "out")]
        return run_command([options.fiuncho, "-o", 3, "-t", 1, "-n", 1000, *paths], 1).seconds
    return None


def measure_case(case: ScanCase, options: argparse.Namespace) -> None:
    """Simulate the study of `case`, and print a row for each of its core counts."""
    size_flags = ["--samples", case.sample_count, "--variants", case.variant_count, "--seed", options.seed]
    run_command([*GENOKERN, "simulate", "epistasis", PREFIX, *size_flags, *case.simulation_flags.split()])
    label = f"{case.sample_count:,} x {case.variant_count:,} {case.simulation_flags} {case.scan_flags}".strip()
    test_count = math.comb(case.variant_count, case.order)
    subcommand = "pairs" if case.order == 2 else "triples"
    command = [*GENOKERN, "epistasis", subcommand, PREFIX, "--device", case.device, "-o", "hits"]
    for core_count in case.core_counts:
        # The median of three or more runs excludes one that compiled kernels.
        measurement = run_command([*command, *case.scan_flags.split()], core_count, options.repeats)
        scan_seconds = float(re.search(r" in ([\d.]+) s ", measurement.output)[1])
        baseline_seconds = time_baseline(case, options) if core_count == 1 else None
        baseline_cells = [""] * 2
        if baseline_seconds:
            baseline_cells = [f"{baseline_seconds:.1f}", format_speedup(baseline_seconds, measurement.seconds)]
        print_row(
            label,
            format_hardware(case.device, core_count or len(os.sched_getaffinity(0))),
            f"{measurement.seconds:.2f}",
            f"{scan_seconds:.2f}",
            f"{test_count / 1e6 / scan_seconds:,.1f}",
            f"{measurement.peak_megabytes:.0f}",
            *baseline_cells,
        )


def main() -> None:
    suites = create_suites(SUITES, measure_case)
    parser = create_parser(__doc__, suites)
    parser.add_argument(
        "--plink", default=shutil.which("plink1.9") or shutil.which("plink"), help="the path of PLINK's executable"
    )
    parser.add_argument("--fiuncho", default=shutil.which("fiuncho"), help="the path of Fiuncho's executable")
    options = parser.parse_args()
    print_header(
        "samples x SNPs", "hardware", "command s", "scan s", "scan M tests/s", "peak MB", "baseline s", "speed-up"
    )
    run_suites(suites, options)


if __name__ == "__main__":
    main()
