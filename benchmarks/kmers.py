"""Time `genokern kmers count`, and KMC if it is on PATH. See docs/benchmarks.md."""

import argparse
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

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
from xopen import xopen

from genokern import kmers


@dataclass(frozen=True)
class CountingCase:
    """Simulated reads, and how to count them."""

    label: str
    genome_length: int
    simulation_flags: str = ""
    count_flags: str = ""
    gzip_file_count: int = 0
    """The reads are in one uncompressed file if this is 0."""
    device: str = "cpu"
    core_count: int | None = 1


def list_shape_cases(genome_length: int, **hardware: object) -> list[CountingCase]:
    """Return cases with other k and other reads, at the volume of 30x of `genome_length`, on `hardware`."""
    return [
        *(CountingCase(f"k = {k}", genome_length, count_flags=f"-k {k}", **hardware) for k in (21, 11, 10, 5)),
        CountingCase("--min-count 1", genome_length, count_flags="--min-count 1", **hardware),
        CountingCase("15 kb reads, 0.1% errors", genome_length, "--read-length 15000 --error-rate 0.001", **hardware),
        CountingCase("50 kb reads, 5% errors", genome_length, "--read-length 50000 --error-rate 0.05", **hardware),
        CountingCase("an amplicon of 300 bases", 300, f"--depth {genome_length // 10}", **hardware),
    ]


GPU = {"device": "cuda", "core_count": None}
SUITES = {
    "core": [CountingCase("uncompressed", 20_000_000), CountingCase("gzip", 20_000_000, gzip_file_count=1)],
    "memory": [
        CountingCase("--memory 410M", 600_000_000, "--depth 1.5", "--min-count 1 --memory 410M", core_count=None)
    ],
    "gpu": [
        CountingCase("uncompressed", 150_000_000, **GPU),
        CountingCase("uncompressed", 150_000_000, core_count=None),
        CountingCase("16 gzip files", 150_000_000, gzip_file_count=16, **GPU),
    ],
    "shapes": list_shape_cases(5_000_000),
    "gpu-shapes": list_shape_cases(30_000_000, **GPU),
}
RECORD_BATCH_SIZE = 1000


def split_into_gzip_files(path: Path, file_count: int) -> list[Path]:
    """Compress the FASTQ file at `path` into `file_count` files, and return their paths.

    All simulated records have the same size, so the offsets of the parts can be computed.
    """
    with path.open("rb") as source:
        record_bytes = sum(len(source.readline()) for _ in range(4))
    records_per_file = math.ceil(path.stat().st_size // record_bytes / file_count)

    def write_part(part_index: int) -> Path:
        part_path = path.with_name(f"{part_index}.fq.gz")
        with path.open("rb") as source, xopen(part_path, "wb", threads=0) as target:
            source.seek(part_index * records_per_file * record_bytes)
            for start in range(0, records_per_file, RECORD_BATCH_SIZE):
                target.write(source.read(min(RECORD_BATCH_SIZE, records_per_file - start) * record_bytes))
        return part_path

    with ThreadPoolExecutor() as pool:
        return list(pool.map(write_part, range(file_count)))


def simulate_reads(case: CountingCase, seed: int) -> list[Path]:
    """Return the paths of the reads of `case`, which are simulated unless the preceding case had the same ones."""
    flags = f"--genome {case.genome_length} --seed {seed} {case.simulation_flags}"
    marker_path = Path(flags)
    if not marker_path.exists():
        for stale_path in Path().iterdir():
            stale_path.unlink()
        run_command([*GENOKERN, "simulate", "kmers", "s", *flags.split()])
        marker_path.touch()
    path = Path("s.normal.fq")
    return split_into_gzip_files(path, case.gzip_file_count) if case.gzip_file_count else [path]


def measure_case(case: CountingCase, options: argparse.Namespace) -> None:
    """Print a row with the time for `case`, and on one core also KMC's."""
    paths = simulate_reads(case, options.seed)
    output_path = Path("counts.kff")
    measurement = run_command(
        [*GENOKERN, "kmers", "count", *paths, "--device", case.device, "-o", output_path, *case.count_flags.split()],
        case.core_count,
        options.repeats,
        prepare_run=lambda: output_path.unlink(missing_ok=True),
    )
    spectrum = kmers.load(output_path).spectrum
    baseline_cells = [""] * 3
    if options.kmc and case.core_count == 1:
        kmc_flags = case.count_flags.replace("-k ", "-k").replace("--min-count ", "-ci").split()
        # 2 GB is KMC's minimum memory, and more does not make it faster.
        kmc_command = [options.kmc, "-k31", *kmc_flags, "-m2", "-t1", "-cs65535", "-okff", paths[0], "kmc", "."]
        baseline = run_command(kmc_command, case.core_count)
        speedup = format_speedup(baseline.seconds, measurement.seconds)
        baseline_cells = [f"{baseline.seconds:.1f}", f"{baseline.peak_megabytes:.0f}", speedup]
    print_row(
        case.label,
        format_hardware(case.device, case.core_count),
        f"{spectrum.total / 1e6:,.0f}",
        f"{spectrum.distinct.sum() / 1e6:,.0f}",
        f"{measurement.seconds:.2f}",
        f"{spectrum.total / measurement.seconds / 1e6:,.0f}",
        f"{measurement.peak_megabytes:.0f}",
        *baseline_cells,
    )


def main() -> None:
    suites = create_suites(SUITES, measure_case)
    parser = create_parser(__doc__, suites)
    parser.add_argument("--kmc", default=shutil.which("kmc"), help="the path of KMC's executable")
    options = parser.parse_args()
    column_names = ["input", "hardware", "M k-mers", "M distinct", "command s", "M k-mers/s", "peak MB"]
    print_header(*column_names, "KMC s", "KMC MB", "speed-up")
    run_suites(suites, options)


if __name__ == "__main__":
    main()
