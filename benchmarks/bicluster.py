"""Time `genokern bicluster`, and QUBIC if it is on PATH. See docs/benchmarks.md."""

import argparse
import functools
import os
import shutil
import timeit
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
from harness import (
    GENOKERN,
    create_parser,
    format_hardware,
    format_speedup,
    print_header,
    print_row,
    run_command,
    run_suites,
)
from xopen import xopen

from genokern import bicluster
from genokern.bicluster import seeds
from genokern.bicluster.graph import GeneGraph
from genokern.bicluster.max_weights import compute_max_weights
from genokern.runtime.memory_budget import MemoryBudget
from genokern.runtime.runtime import Runtime

MATRIX_PATH = "m.tsv"


def simulate_matrix(gene_count: int, condition_count: int, seed: int) -> str:
    """Write a matrix with 50 planted blocks to `MATRIX_PATH`, and return its label for the table."""
    shape = ["--genes", gene_count, "--conditions", condition_count, "--blocks", 50, "--block-genes", gene_count // 200]
    run_command([*GENOKERN, "simulate", "bicluster", MATRIX_PATH, *shape, "--seed", seed])
    return f"{gene_count:,} x {condition_count:,}"


def simulate_sparse_matrix(path: str, seed: int) -> None:
    """Write counts of 20,000 genes in 50,000 cells, about 3% of them nonzero, to `path` as Matrix Market."""
    random = np.random.default_rng(seed)
    cell_counts = 50_000 * random.beta(0.3, 10, 20_000)
    columns_by_row = [np.unique(random.integers(50_000, size=int(cell_count))) for cell_count in cell_counts]
    columns = np.concatenate(columns_by_row)
    row_offsets = np.cumsum([0, *map(len, columns_by_row)])
    scipy.io.mmwrite(path, scipy.sparse.csr_array((random.geometric(0.6, len(columns)), columns, row_offsets)))


def measure_command(
    label: str,
    options: argparse.Namespace,
    path: str = MATRIX_PATH,
    flags: str = "",
    device: str = "cpu",
    core_count: int | None = 1,
    runs_baseline: bool = True,
) -> None:
    """Print a row with the time for the matrix at `path` with `flags`, and on one core also QUBIC's."""
    command = [*GENOKERN, "bicluster", path, *flags.split(), "--device", device, "-o", "out"]
    measurement = run_command(command, core_count, options.repeats)
    baseline_cells = [""] * 3
    if options.qubic and runs_baseline and core_count == 1:
        baseline = run_command([options.qubic, "-i", path, *flags.split()], core_count)
        speedup = format_speedup(baseline.seconds, measurement.seconds)
        baseline_cells = [f"{baseline.seconds:.1f}", f"{baseline.peak_megabytes:.0f}", speedup]
    cells = [f"{measurement.seconds:.2f}", f"{measurement.peak_megabytes:.0f}"]
    print_row(f"{label} {flags}", format_hardware(device, core_count), *cells, *baseline_cells)


def measure_single_core(options: argparse.Namespace) -> None:
    """Time the headline shape on one core."""
    measure_command(simulate_matrix(20_000, 1000, options.seed), options)


def measure_yeast(options: argparse.Namespace) -> None:
    """Time the real matrix `options.yeast`, through the command and from Python."""
    with xopen(options.yeast, "rb") as source:
        Path("yeast.tsv").write_bytes(source.read())
    measure_command("yeast", options, "yeast.tsv")
    seconds = np.median(timeit.repeat(lambda: bicluster.find("yeast.tsv", device="cpu", threads=1), number=1, repeat=9))
    print_row("yeast, from Python", format_hardware("cpu", 1), f"{seconds:.3f}", *[""] * 4)


def measure_shapes(options: argparse.Namespace) -> None:
    """Time matrices of other shapes on one core."""
    measure_command(simulate_matrix(20_000, 100, options.seed), options)
    measure_command(simulate_matrix(5000, 500, options.seed), options, flags="-r 3 -q 0.15 -c 0.8")
    measure_command(simulate_matrix(1000, 24, options.seed), options)
    for gene_count, condition_count in ((20_000, 24), (2000, 20_000), (100_000, 1000)):
        measure_command(simulate_matrix(gene_count, condition_count, options.seed), options, runs_baseline=False)
    simulate_sparse_matrix("m.mtx", options.seed)
    measure_command("20,000 x 50,000, Matrix Market", options, "m.mtx", "-k 50", runs_baseline=False)


def find_first_seeds(symbols: bicluster.Symbols, device: str) -> object:
    """Build the graph of `symbols` on `device` and return its first seeds. The public API does not expose this step."""
    runtime = Runtime(device=device)
    graph = GeneGraph(symbols.planes, 50, runtime.thread_count)
    weight_bounds, _ = compute_max_weights(graph, runtime, MemoryBudget(runtime.memory_bytes, "the benchmark"))
    gene_flags = np.zeros(len(symbols.genes), np.uint8)
    return next(seeds.generate_seed_groups(graph, gene_flags, weight_bounds))


def measure_gpu(options: argparse.Namespace) -> None:
    """Time a large matrix on the GPU and on all cores: the step that the GPU accelerates, and the command."""
    label = simulate_matrix(100_000, 1000, options.seed)
    symbols = bicluster.find(MATRIX_PATH, max_blocks=1, device="cuda").symbols
    for device in ("cuda", "cpu"):
        seconds = np.median(timeit.repeat(functools.partial(find_first_seeds, symbols, device), number=1, repeat=5))
        print_row(f"{label}, graph and first seeds", format_hardware(device, None), f"{seconds:.3f}", *[""] * 4)
        measure_command(label, options, device=device, core_count=None)


def main() -> None:
    suites = {"core": measure_single_core, "yeast": measure_yeast, "shapes": measure_shapes, "gpu": measure_gpu}
    parser = create_parser(__doc__, suites)
    parser.add_argument("--qubic", default=shutil.which("qubic"), help="the path of QUBIC's executable")
    parser.add_argument("--yeast", type=os.path.abspath, help="the yeast matrix of Prelic et al. (2006)")
    options = parser.parse_args()
    print_header("input", "hardware", "seconds", "peak MB", "QUBIC s", "QUBIC MB", "speed-up")
    run_suites(suites, options)


if __name__ == "__main__":
    main()
