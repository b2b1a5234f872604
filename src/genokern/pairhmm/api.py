"""The public functions, which compute the likelihoods of regions or of a file."""

import os
from collections.abc import Iterable
from typing import Unpack, overload

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.pairhmm.alphabet import normalize_bases
from genokern.pairhmm.file_pipeline import compute_blocks
from genokern.pairhmm.inputs import Region, pack
from genokern.pairhmm.memory_plan import plan_memory
from genokern.pairhmm.operation import LIKELIHOODS, create_stage, estimate_workload
from genokern.pairhmm.results import BYTES_PER_VALUE, Likelihoods, LikelihoodStream, copy_chunks
from genokern.pairhmm.tasks import LikelihoodTask, generate_tasks
from genokern.pairhmm.validation import count_unpaired, validate_regions
from genokern.run_options import RunOptions, validate_keywords
from genokern.runtime.runtime import Runtime

# Below this many pairs and haplotype bases, planning the memory would take a noticeable part of a call.
_MIN_PLANNED_SIZE = 2**16
# Up to this size `auto` means the CPU, and selecting a placement and task sizes would take a noticeable part of a call.
_MAX_SINGLE_TASK_CELLS = 2**18


@overload
def likelihoods(regions: Region, **options: Unpack[RunOptions]) -> NDArray[np.float64]: ...  # type: ignore[overload-overlap]
@overload
def likelihoods(regions: Iterable[Region] | PackedRegions | PathLike, **options: Unpack[RunOptions]) -> Likelihoods: ...
def likelihoods(
    regions: Region | Iterable[Region] | PackedRegions | PathLike, **options: Unpack[RunOptions]
) -> NDArray[np.float64] | Likelihoods:
    """Compute the log10 likelihood of each read under each haplotype of its region.

    A value depends only on its pair and on the kind of device. It is -inf only if the likelihood is exactly zero.

    Args:
        regions: One `Region`, an iterable of them, `PackedRegions`, or the path of a file of batches or pair lines.
        **options: See `RunOptions`.

    Returns:
        For one `Region`, a reads x haplotypes matrix. Otherwise a sequence with one such matrix for each region.

    Raises:
        InputError: A sequence is empty, its qualities differ from it in length, or a file is malformed.
        DeviceError: The requested device is not usable.
    """
    validate_keywords("likelihoods", options)
    summary = InputSummary()
    if isinstance(regions, Region):
        packed = pack([regions])
        values = _compute_values(Runtime(**options), normalize_bases(packed, summary))
        summary.log_messages()
        return values.reshape(len(packed.read_offsets) - 1, len(packed.haplotype_offsets) - 1)
    if isinstance(regions, (str, os.PathLike)):
        return stream(regions, **options).collect_results()
    runtime = Runtime(**options)
    packed = validate_regions(regions) if isinstance(regions, PackedRegions) else pack(regions)
    result = Likelihoods(_compute_values(runtime, normalize_bases(packed, summary)), packed.shapes, summary)
    count_unpaired(result.shapes, summary)
    summary.log_messages()
    return result


def stream(path: PathLike, **options: Unpack[RunOptions]) -> LikelihoodStream:
    """Compute the likelihoods of a file a few regions at a time, in memory that does not grow with the file.

    Args:
        path: A file of batches or pair lines, or - for standard input.
        **options: See `RunOptions`.

    Returns:
        A single-pass iterator of `Likelihoods`, which can also write all values.
    """
    validate_keywords("stream", options)
    runtime = Runtime(**options)
    summary = InputSummary()
    blocks = compute_blocks(runtime, path, summary)
    return LikelihoodStream(blocks, summary, runtime.thread_count, runtime.require_memory)


def _compute_values(runtime: Runtime, regions: PackedRegions) -> NDArray[np.float64]:
    """Return the log10 likelihoods of all `regions` as one flat, read-major array."""
    runtime.begin_job("pairhmm", [regions])
    cell_count, pair_count = regions.count_cells_and_pairs()
    is_memory_negligible = pair_count + len(regions.haplotype_bases) < _MIN_PLANNED_SIZE
    if is_memory_negligible and cell_count <= _MAX_SINGLE_TASK_CELLS:
        stage = create_stage([LikelihoodTask(regions, cell_count, None)], cell_count, run_inline=True)
        results = list(runtime.run(stage))
        # A device that runs out of memory splits the task.
        return results[0] if len(results) == 1 else np.concatenate(results)
    workload = estimate_workload(regions, cell_count)
    placement = runtime.select_placement(LIKELIHOODS, workload)
    task_limits = placement.get_implementation(LIKELIHOODS).get_task_limits(workload)
    if not is_memory_negligible:
        memory_plan = plan_memory(runtime, placement)
        required_bytes = BYTES_PER_VALUE * pair_count + memory_plan.estimate_extra_bytes(regions)
        memory_plan.require_bytes(required_bytes, f"a result of {pair_count:,} likelihoods")
        task_limits = memory_plan.reduce_task_limits(task_limits)
        runtime = memory_plan.runtime
    values = np.empty(pair_count)
    tasks = generate_tasks(regions, cell_count, values, task_limits, runtime.thread_count)
    stage = create_stage(tasks, cell_count, run_inline=cell_count <= task_limits.min_cost)
    copy_chunks(runtime.run(stage, placement), values)
    return values
