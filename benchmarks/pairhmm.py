"""Time `genokern pairhmm` and `likelihoods`, and GKL and gpuPairHMM if they are installed. See docs/benchmarks.md."""

import argparse
import functools
import os
import re
import shutil
import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import GENOKERN, create_parser, create_suites, print_header, print_row, run_command, run_suites
from pairhmm_batches import count_cells, read_regions

from genokern import pairhmm

INPUT_PATH = Path("batches.in")
DEBIAN_JAR_DIRECTORY = Path("/usr/share/java")
GKL_JAR_NAMES = ("gkl", "gatk-native-bindings", "commons-io", "commons-logging", "log4j-api", "log4j-core")
NO_SHARED_PREFIXES = {"distinct_starts": True}


@dataclass(frozen=True)
class BatchCase:
    """Batches with about `cell_count` cells, and the device that computes their likelihoods."""

    label: str
    shape: dict[str, int] | None
    """The simulator's keyword arguments, or None for real batches."""
    cell_count: float
    device: str = "cpu"


def list_shape_cases(device: str, scale: int) -> list[BatchCase]:
    """Return cases with other lengths and batch sizes for `device`, with their cell counts multiplied by `scale`."""
    small_batches = {"reads": 20, "haplotypes": 2, "read_length": 101, "haplotype_length": 200}
    longer_reads = NO_SHARED_PREFIXES | {"read_length": 250, "haplotype_length": 400}
    long_reads = {"reads": 8, "haplotypes": 2, "read_length": 5000, "haplotype_length": 6000}
    return [
        BatchCase("150 x 300, shared prefixes", {}, 2e9 * scale, device),
        BatchCase("101 x 200, 20 x 2", small_batches, 4e8 * scale, device),
        BatchCase("250 x 400", longer_reads, 2e9 * scale, device),
        BatchCase("150 x 300, 1 x 1", {"reads": 1, "haplotypes": 1}, 1e8 * scale, device),
        BatchCase("5,000 x 6,000, 8 x 2", long_reads, 2e9 * scale, device),
    ]


SUITES = {
    "core": [BatchCase("150 x 300", NO_SHARED_PREFIXES, 5e9), BatchCase("real batches", None, 5e9)],
    "command": [BatchCase("150 x 300", NO_SHARED_PREFIXES, 5e10)],
    "gpu": [BatchCase("150 x 300", NO_SHARED_PREFIXES, 2e11, "cuda"), BatchCase("real batches", None, 4e10, "cuda")],
    "shapes": list_shape_cases("cpu", 1),
    "gpu-shapes": list_shape_cases("cuda", 30),
}


def time_function(function: Callable[[], object], repeat_count: int, call_count: int = 1) -> float:
    """Return the seconds per call of `function` in the best of `repeat_count` runs of `call_count` warm calls."""
    function()
    return min(timeit.repeat(function, number=call_count, repeat=repeat_count)) / call_count


def write_input(case: BatchCase, seed: int) -> None:
    """Write the batches of `case` to `INPUT_PATH`."""
    if case.shape is None:
        real_path = Path(os.environ["GENOKERN_REFERENCE"], "pairhmm", "data", "10s.in")
        copy_count = round(case.cell_count / count_cells(read_regions(real_path)))
        INPUT_PATH.write_bytes((real_path.read_bytes().rstrip() + b"\n") * copy_count)
    else:
        pairhmm.simulate(INPUT_PATH, regions=1, **case.shape)
        region_count = round(case.cell_count / count_cells(read_regions(INPUT_PATH)))
        pairhmm.simulate(INPUT_PATH, regions=region_count, seed=seed, **case.shape)


def time_gkl(library_directory: Path | None) -> float:
    """Return GKL's seconds for `INPUT_PATH`, with the shared libraries in `library_directory` or else Debian's."""
    class_path = os.pathsep.join(str(DEBIAN_JAR_DIRECTORY / f"{name}.jar") for name in GKL_JAR_NAMES)
    java = ["java"]
    if library_directory:
        java = ["env", "USE_LIBRARY_PATH=1", "java", f"-Djava.library.path={library_directory}"]
    command = [*java, "-cp", class_path, Path(__file__).with_name("GklTimer.java"), INPUT_PATH]
    return float(re.search(r"seconds: (\S+)", run_command(command, core_count=1).output)[1])


def time_baselines(device: str, options: argparse.Namespace) -> dict[str, float]:
    """Return the seconds for `INPUT_PATH` of the baseline tools that are installed for `device`, by their labels."""
    seconds_by_label = {}
    if device == "cpu" and (DEBIAN_JAR_DIRECTORY / "gkl.jar").exists():
        seconds_by_label["Debian's GKL"] = time_gkl(None)
        if options.gkl_libraries:
            seconds_by_label["GKL built for this CPU"] = time_gkl(options.gkl_libraries)
    if device == "cuda" and shutil.which("gpuPairHMM"):
        command = ["gpuPairHMM", "--inputfile", INPUT_PATH, "--outputfile", "baseline.out", "--verbose"]
        runs = [run_command(command) for _ in range(3)]
        processing_seconds = [float(re.search(r"processing time: ([\d.]+)", run.output)[1]) for run in runs]
        seconds_by_label["gpuPairHMM"] = min(processing_seconds)
        seconds_by_label["gpuPairHMM's command"] = statistics.median(run.seconds for run in runs)
    return seconds_by_label


def load_input() -> tuple[pairhmm.PackedRegions, int]:
    """Return the packed regions of `INPUT_PATH`, and their cell count."""
    regions = read_regions(INPUT_PATH)
    return pairhmm.pack(regions), count_cells(regions)


def measure_case(case: BatchCase, options: argparse.Namespace) -> None:
    """Print a row with the GCUPS of `likelihoods`, of the command and of the baseline tools for `case`."""
    write_input(case, options.seed)
    regions, cell_count = load_input()
    gigacells = cell_count / 1e9
    core_count = 1 if case.device == "cpu" else None
    repeat_count = 3 if case.device == "cpu" else 10
    compute_likelihoods = functools.partial(pairhmm.likelihoods, regions, device=case.device, threads=core_count)
    call_seconds = time_function(compute_likelihoods, repeat_count)
    command = [*GENOKERN, "pairhmm", INPUT_PATH, "--device", case.device, "-o", "batches.out"]
    measurement = run_command(command, core_count, repeat_count=3)
    baseline_seconds = {} if options.alone else time_baselines(case.device, options)
    print_row(
        case.label,
        case.device,
        f"{gigacells:.1f}",
        f"{gigacells / call_seconds:,.1f}",
        f"{gigacells / measurement.seconds:,.1f}",
        f"{measurement.peak_megabytes:.0f}",
        "; ".join(f"{label} {gigacells / seconds:.2f}" for label, seconds in baseline_seconds.items()),
    )


def create_region(read_length: int) -> pairhmm.Region:
    """Return a region with 30 reads of `read_length` bases and 8 haplotypes of twice that length."""
    reads = ["ACGT"[index % 4] * read_length for index in range(30)]
    return pairhmm.Region(reads, ["I" * read_length] * 30, ["A" * 2 * read_length] * 8)


def measure_call_overhead(options: argparse.Namespace) -> None:
    """Print the overhead of `likelihoods`: a call with reads of one base, plus the time to pack longer strings."""
    tiny_region = create_region(1)
    typical_region = create_region(150)
    qualities = typical_region.qualities
    typical_region = typical_region._replace(insertion=qualities, deletion=qualities, continuation=qualities)
    call_seconds = time_function(lambda: pairhmm.likelihoods(tiny_region), 20, 200)
    tiny_packing_seconds = time_function(lambda: pairhmm.pack([tiny_region]), 20, 200)
    typical_packing_seconds = time_function(lambda: pairhmm.pack([typical_region]), 20, 200)
    overhead_seconds = call_seconds - tiny_packing_seconds + typical_packing_seconds
    print(f"30 reads x 8 haplotypes: {overhead_seconds * 1e6:.0f} microseconds of overhead")


def main() -> None:
    suites = create_suites(SUITES, measure_case) | {"call": measure_call_overhead}
    parser = create_parser(__doc__, suites)
    parser.add_argument("--alone", action="store_true", help="do not run the baseline tools")
    parser.add_argument("--gkl-libraries", type=os.path.abspath, help="a directory with libgkl_*.so built for this CPU")
    options = parser.parse_args()
    print_header("read x haplotype", "device", "G cells", "call GCUPS", "command GCUPS", "peak MB", "baseline GCUPS")
    run_suites(suites, options)


if __name__ == "__main__":
    main()
