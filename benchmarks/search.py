"""Time `genokern search`, and COBS if it is on PATH. See docs/benchmarks.md."""

import argparse
import functools
import shutil
import timeit
from pathlib import Path

import numpy as np
from harness import (
    GENOKERN,
    create_parser,
    format_speedup,
    print_header,
    print_row,
    read_single_sequence,
    run_command,
    run_suites,
)

from genokern import search

INDEX_KINDS = ("classic", "compact")
K = 31
# The simulator's genomes have, on average, this fraction of the maximum length.
MEAN_LENGTH_FRACTION = 0.9
# The index of the GenoPIM report has 3,584 documents. Here they are 64 genomes, each under 56 names.
GPU_GENOME_COUNT = 64
GPU_DOCUMENT_COUNT = 3584
GPU_GENOME_LENGTH = 3_300_000


def sample_queries(lengths: list[int], seed: int) -> dict[str, str]:
    """Return a query of each of `lengths` by its name. Each is a substring of a random file in `genomes`."""
    random = np.random.default_rng(seed)
    paths = sorted(Path("genomes").glob("*.fa"))
    path_indices = random.integers(len(paths), size=len(lengths))
    queries = [""] * len(lengths)
    for path_index in np.unique(path_indices):
        genome = read_single_sequence(paths[path_index])
        for query_index in np.flatnonzero(path_indices == path_index).tolist():
            start = random.integers(len(genome) - lengths[query_index] + 1)
            queries[query_index] = genome[start : start + lengths[query_index]]
    return {f"q{index}": query for index, query in enumerate(queries)}


def measure_command(
    label: str, unit_count: float, arguments: list, baseline_arguments: list | None, options: argparse.Namespace
) -> None:
    """Print a row with the single-core times of `genokern search` and of COBS for `unit_count` bases or lookups."""
    measurement = run_command([*GENOKERN, "search", *arguments, "--device", "cpu"], 1, options.repeats)
    baseline_cells = [""] * 2
    if options.cobs and baseline_arguments:
        baseline = run_command([options.cobs, *baseline_arguments, "-T", 1], 1)
        baseline_cells = [f"{baseline.seconds:.1f}", format_speedup(baseline.seconds, measurement.seconds)]
    throughput = f"{unit_count / measurement.seconds:.3g}"
    print_row(label, f"{measurement.seconds:.2f}", throughput, f"{measurement.peak_megabytes:.0f}", *baseline_cells)


def measure_builds(document_count: int, length: int, index_kinds: tuple[str, ...], options: argparse.Namespace) -> None:
    """Simulate `document_count` genomes of up to `length` bases, and time building each of `index_kinds`."""
    search.simulate(".", documents=document_count, length=length, queries=0, query_length=1, seed=options.seed)
    for index_kind in index_kinds:
        # COBS would otherwise read the documents' sizes from the cache files of its previous run.
        for cache_path in Path().glob("genomes/*.cobs_cache"):
            cache_path.unlink()
        measure_command(
            f"build {document_count:,} x {length:,}, {index_kind}",
            MEAN_LENGTH_FRACTION * document_count * length,
            ["index", "genomes", "-o", f"i.cobs_{index_kind}"],
            [f"{index_kind}-construct", "-C", "genomes", f"baseline.cobs_{index_kind}"],
            options,
        )


def measure_queries(
    query_count: int, length: int, options: argparse.Namespace, method: str = "lookup", threshold: float = 0.8
) -> None:
    """Time `query_count` queries of `length` bases in each index that `measure_builds` wrote."""
    queries = sample_queries([length] * query_count, options.seed)
    with Path("q.fa").open("w") as stream:
        stream.writelines(f">{name}\n{bases}\n" for name, bases in queries.items())
    # A child process's peak memory includes what its parent has when it forks.
    del queries
    for index_path in sorted(Path().glob("i.cobs_*")):
        measure_command(
            f"{method} {query_count:,} x {length:,}, {index_path.suffix.removeprefix('.cobs_')}, -t {threshold}",
            query_count * (length - K + 1) * len(search.Index(index_path)),
            ["query", index_path, "q.fa", "--method", method, "-t", threshold, "-o", "hits"],
            ["query", "-i", index_path, "-f", "q.fa", "-t", threshold] if method == "lookup" else None,
            options,
        )


def measure_single_core(options: argparse.Namespace) -> None:
    """Time both kinds of index of 1,024 documents, with genes, reads and contigs as queries."""
    measure_builds(1024, 333_333, INDEX_KINDS, options)
    for query_count, length in ((100_000, 1000), (500_000, 150), (500, 200_000)):
        measure_queries(query_count, length, options)
    for query_count, length in ((100_000, 1000), (500, 200_000)):
        measure_queries(query_count, length, options, "filter")


def measure_methods(options: argparse.Namespace) -> None:
    """Time both methods at a threshold so low that lookups cannot terminate early."""
    measure_builds(1024, 333_333, ("classic",), options)
    for method in ("lookup", "filter"):
        measure_queries(500, 200_000, options, method, 0.35)


def measure_long_genomes(options: argparse.Namespace) -> None:
    """Time an index of 64 genomes of 5 Mb."""
    measure_builds(64, 5_555_555, ("classic",), options)
    measure_queries(100_000, 1000, options)


def measure_many_documents(options: argparse.Namespace) -> None:
    """Time indexes of 100,000 documents of 5 kb."""
    measure_builds(100_000, 5555, INDEX_KINDS, options)
    for query_count in (1, 2000):
        measure_queries(query_count, 1000, options)


def measure_large_build(index_path: Path, device: str) -> None:
    """Print a row with the time to index the directory `all` into `index_path`, on `device` with all cores."""
    command = [*GENOKERN, "search", "index", "--device", device, "-o", index_path]
    # This fills the kernel cache.
    run_command([*command, "queries.fa"])
    index_path.unlink()
    measurement = run_command([*command, "all", "--sig-size", 2**23])
    base_count = GPU_DOCUMENT_COUNT * MEAN_LENGTH_FRACTION * GPU_GENOME_LENGTH
    throughput = f"{base_count / measurement.seconds:.3g}"
    print_row(f"build, {device}", f"{measurement.seconds:.2f}", throughput, f"{measurement.peak_megabytes:.0f}", "", "")


def measure_gpu(options: argparse.Namespace) -> None:
    """Time builds and queries with the shape of the GenoPIM report, on the GPU and on all cores."""
    search.simulate(".", documents=GPU_GENOME_COUNT, length=GPU_GENOME_LENGTH, queries=1, seed=options.seed)
    Path("all").mkdir()
    for index, path in enumerate(sorted(Path("genomes").iterdir()) * (GPU_DOCUMENT_COUNT // GPU_GENOME_COUNT)):
        Path("all", f"{index}.fa").symlink_to(path.absolute())
    index_path = Path("i.cobs_classic")
    measure_large_build(index_path, "cpu")
    relative_lengths = np.random.default_rng(options.seed).exponential(size=416).clip(0.03, 4)
    lengths_by_label = {
        "416 contigs": (relative_lengths / relative_lengths.mean() * 329_000).astype(int).tolist(),
        "20,000 genes": [1000] * 20_000,
    }
    for label, lengths in lengths_by_label.items():
        queries = sample_queries(lengths, options.seed)
        for device, method in (("cuda", "lookup"), ("cuda", "filter"), ("cpu", "lookup")):
            run_queries = functools.partial(search.Index(index_path, device=device).query, queries, method=method)
            # The first call loads the index and the kernels.
            seconds = np.median(timeit.repeat(run_queries, number=1, repeat=7)[1:])
            throughput = f"{sum(lengths) * GPU_DOCUMENT_COUNT / seconds:.3g}"
            print_row(f"{label}, {method}, {device}", f"{seconds:.3f}", throughput, "", "", "")
    measure_large_build(index_path, "cuda")


def main() -> None:
    suites = {
        "core": measure_single_core,
        "methods": measure_methods,
        "genomes": measure_long_genomes,
        "many": measure_many_documents,
        "gpu": measure_gpu,
    }
    parser = create_parser(__doc__, suites)
    parser.add_argument("--cobs", default=shutil.which("cobs"), help="the path of COBS's executable")
    options = parser.parse_args()
    print_header("workload", "seconds", "bases or lookups/s", "peak MB", "COBS s", "speed-up")
    run_suites(suites, options)


if __name__ == "__main__":
    main()
