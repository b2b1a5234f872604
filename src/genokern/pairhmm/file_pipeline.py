"""Computing a file's likelihoods block by block, within the memory limit."""

import itertools
import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.likelihoods import pairhmm_text
from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.formats.likelihoods.pairhmm_text import RegionBlock
from genokern.input_summary import InputSummary
from genokern.io.input_files import get_read_fraction, open_input
from genokern.io.paths import PathLike
from genokern.pairhmm.alphabet import normalize_bases
from genokern.pairhmm.memory_plan import plan_memory
from genokern.pairhmm.operation import LIKELIHOODS, create_stage, estimate_workload
from genokern.pairhmm.results import BlockLikelihoods, copy_chunks
from genokern.pairhmm.tasks import LikelihoodTask, LikelihoodTaskLimits, generate_tasks
from genokern.pairhmm.validation import count_unpaired
from genokern.runtime.oversized import isolate_oversized
from genokern.runtime.progress import format_count
from genokern.runtime.runtime import Runtime

log = logging.getLogger(__name__)

# A pipe that has this many blocks is assumed to be long, since they alone would amortize a GPU's start-up.
_PIPE_SAMPLE_BLOCKS = 24
# The last batch of a small file is a separate block.
_FILE_SAMPLE_BLOCKS = 2
# A parsed block of ordinary reads needs up to this many times its size.
_BLOCK_EXPANSION = 12


class _ParsedBlock(NamedTuple):
    regions: PackedRegions
    shapes: NDArray[np.int64]
    cell_count: int
    pair_count: int
    input_summary: InputSummary


def compute_blocks(runtime: Runtime, path: PathLike, summary: InputSummary) -> Iterator[BlockLikelihoods]:
    """Yield the likelihoods of each block of the file at `path`, and merge the blocks' summaries into `summary`."""
    start_time = time.perf_counter()
    runtime.begin_job("pairhmm", [Path(path)])
    pipeline = _FilePipeline(runtime)
    with open_input(path) as source:
        for block in pipeline.compute_file(source, path):
            summary.merge(block.input_summary)
            yield block
    if "reads" in summary.filtered and not pipeline.pair_count:
        raise InputError(f"all reads in {path} were filtered out ({summary.format_reasons('reads')})")
    seconds = time.perf_counter() - start_time
    summary.log_messages()
    log.info(
        f"Computed {pipeline.pair_count:,} likelihoods on {pipeline.placement} in {seconds:.2f} s "
        f"({format_count(pipeline.cell_count / seconds)} cells/s)"
    )


class _FilePipeline:
    """Reads, parses and computes the blocks of one file. The first blocks select the placement."""

    def __init__(self, runtime: Runtime) -> None:
        self.placement = runtime.get_default_placement()
        self.cell_count = 0
        self.pair_count = 0
        self._memory_plan = plan_memory(runtime, self.placement)
        # It is None until the placement is selected.
        self._task_limits: LikelihoodTaskLimits | None = None
        self._estimated_cell_count: int | None = None

    def compute_file(self, source: BinaryIO, path: PathLike) -> Iterator[BlockLikelihoods]:
        """Yield the result of each block of `source`, which was opened from `path`."""
        blocks = pairhmm_text.read_blocks(source, path, self._get_block_scale, self._memory_plan.free_bytes)
        for block_group in isolate_oversized(blocks, self._is_oversized):
            sample_blocks = iter(()) if self._task_limits else self._select_placement(block_group, source)
            later_blocks = self._memory_plan.runtime.map(self._parse_block, block_group)
            yield from self._compute_group(itertools.chain(sample_blocks, later_blocks))

    def _get_block_scale(self) -> int:
        """Return the size of the next block as a multiple of `BLOCK_BYTES`."""
        preferred_scale = self._task_limits.block_scale if self._task_limits else 1
        max_scale = self._memory_plan.max_block_bytes // (_BLOCK_EXPANSION * pairhmm_text.BLOCK_BYTES)
        return max(min(preferred_scale, max_scale), 1)

    def _is_oversized(self, block: RegionBlock) -> bool:
        return block.memory_bytes > self._memory_plan.max_block_bytes

    def _select_placement(self, blocks: Iterator[RegionBlock], source: BinaryIO) -> Iterator[_ParsedBlock]:
        """Set `placement` from the first `blocks` of `source`, and return an iterator that releases each of those."""
        is_pipe = get_read_fraction(source) is None
        # A parsed block retains less than a third of its peak memory.
        max_block_count = 3 * self._memory_plan.free_bytes // self._memory_plan.max_block_bytes
        block_count = min(_PIPE_SAMPLE_BLOCKS if is_pipe else _FILE_SAMPLE_BLOCKS, max_block_count)
        sample_blocks = deque(map(self._parse_block, itertools.islice(blocks, block_count)))
        read_fraction = get_read_fraction(source) or 1
        workload = sum(estimate_workload(block.regions, block.cell_count) for block in sample_blocks) / read_fraction
        if len(sample_blocks) == _PIPE_SAMPLE_BLOCKS:
            workload = math.inf
        if not is_pipe:
            self._estimated_cell_count = int(sum(block.cell_count for block in sample_blocks) / read_fraction)

        runtime = self._memory_plan.runtime
        self.placement = runtime.select_placement(LIKELIHOODS, workload)
        self._memory_plan = plan_memory(runtime, self.placement)
        task_limits = self.placement.get_implementation(LIKELIHOODS).get_task_limits(workload)
        self._task_limits = self._memory_plan.reduce_task_limits(task_limits)
        return (sample_blocks.popleft() for _ in range(len(sample_blocks)))

    def _parse_block(self, block: RegionBlock) -> _ParsedBlock:
        purpose = f"the batch at line {block.first_line} of {block.path}"
        self._memory_plan.require_bytes(block.memory_bytes, purpose)
        regions, shapes = pairhmm_text.parse_block(block)
        self._memory_plan.require_bytes(block.memory_bytes + self._memory_plan.estimate_extra_bytes(regions), purpose)
        summary = InputSummary()
        count_unpaired(shapes, summary)
        return _ParsedBlock(normalize_bases(regions, summary), shapes, *regions.count_cells_and_pairs(), summary)

    def _compute_group(self, blocks: Iterator[_ParsedBlock]) -> Iterator[BlockLikelihoods]:
        """Yield the results of `blocks`, of which several are queued at once."""
        runtime = self._memory_plan.runtime
        task_limits = self._task_limits
        assert task_limits is not None
        pending_blocks: deque[tuple[_ParsedBlock, NDArray[np.float64] | None]] = deque()

        def generate_block_tasks() -> Iterator[LikelihoodTask]:
            for block in blocks:
                # The values of a larger block are yielded task by task.
                values = np.empty(block.pair_count) if block.pair_count <= task_limits.max_pairs else None
                pending_blocks.append((block, values))
                yield from generate_tasks(block.regions, block.cell_count, values, task_limits, runtime.thread_count)

        remaining_cell_count = self._estimated_cell_count and max(self._estimated_cell_count - self.cell_count, 1)
        results = runtime.run(create_stage(generate_block_tasks(), remaining_cell_count), self.placement)
        for first_result in results:
            block, values = pending_blocks.popleft()
            chunks = _take_chunks(itertools.chain([first_result], results), block.pair_count)
            if values is not None:
                copy_chunks(chunks, values)
                chunks = iter([values])
            self.cell_count += block.cell_count
            self.pair_count += block.pair_count
            yield BlockLikelihoods(block.shapes, block.pair_count, chunks, block.input_summary)


def _take_chunks(results: Iterator[NDArray[np.float64]], value_count: int) -> Iterator[NDArray[np.float64]]:
    """Yield `results` until they have `value_count` values."""
    while value_count:
        chunk = next(results)
        value_count -= len(chunk)
        yield chunk
