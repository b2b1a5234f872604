"""The runtime: an engine's access to devices, threads, memory and the checkpoint."""

import contextlib
import copy
import itertools
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from genokern import profiling
from genokern.errors import InputError, format_option
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_ordered
from genokern.run_options import RunOptions
from genokern.runtime import limits
from genokern.runtime.backends.registry import AUTO
from genokern.runtime.checkpoints import Checkpoint, ResultCache
from genokern.runtime.device_selection import list_requested_targets, select_fastest_target
from genokern.runtime.operation import Operation
from genokern.runtime.placement import CPU_TARGET, Placement, Target
from genokern.runtime.stage import HasSize, Stage
from genokern.runtime.stage_runner import StageRunner
from genokern.runtime.task_batches import batch_stage
from genokern.runtime.workers import DeviceCache


class SharedDirectory(NamedTuple):
    """A directory for task results that other processes or later runs read."""

    path: Path
    is_persistent: bool
    """Whether it may contain the files of an earlier run."""


@dataclass
class _JobState:
    """The state that a runtime shares with its copies."""

    checkpoint_directory: PathLike | None
    checkpoint: Checkpoint | None = None


class Runtime:
    """Executes a job's stages within the limits of its options. The limits are read-only; `with_*` return copies."""

    def __init__(self, **options: Unpack[RunOptions]) -> None:
        threads = options.get("threads")
        memory = options.get("memory")
        if threads is not None and threads < 1:
            raise InputError(f"{format_option('threads')} must be at least 1, got {threads}")
        self._thread_count = threads or limits.get_cpu_limit()
        self._memory_bytes = limits.get_memory_limit() if memory is None else limits.parse_size(memory)
        self._shows_progress = options.get("progress", False)
        self._requested_targets = list_requested_targets(options.get("device", AUTO), options.get("scheduler"))
        self._job = _JobState(options.get("checkpoint"))

    @property
    def thread_count(self) -> int:
        """The number of CPU threads."""
        return self._thread_count

    @property
    def memory_bytes(self) -> int:
        """The host memory limit."""
        return self._memory_bytes

    @property
    def shows_progress(self) -> bool:
        """Whether progress bars were requested."""
        return self._shows_progress

    def with_max_threads(self, max_thread_count: int) -> "Runtime":
        """Return a runtime for the same job with at most `max_thread_count` threads, and at least one."""
        runtime = copy.copy(self)
        runtime._thread_count = max(min(self._thread_count, max_thread_count), 1)
        return runtime

    def with_reserved_memory(self, byte_count: int) -> "Runtime":
        """Return a runtime for the same job whose memory limit is lower by `byte_count`, which the caller uses."""
        runtime = copy.copy(self)
        runtime._memory_bytes = self._memory_bytes - byte_count
        return runtime

    def without_progress(self) -> "Runtime":
        """Return a runtime for the same job whose stages show no progress bar, for a caller that shows its own."""
        runtime = copy.copy(self)
        runtime._shows_progress = False
        return runtime

    def begin_job(self, job_name: str, inputs: Iterable[Any], **options: Any) -> None:
        """Identify the job to the report and the checkpoint, before its first stage.

        Each of `inputs` is data, a `Path`, or None for a stream. `options` are those that affect the result.
        """
        profile = profiling.get_active_profile()
        if profile:
            profile.jobs.append({"job": job_name, **options, "threads": self.thread_count, "memory": self.memory_bytes})
        if self._job.checkpoint_directory is not None:
            # Closing an earlier checkpoint after opening the new one would release the new one's lock.
            self._job.checkpoint = None
            self._job.checkpoint = Checkpoint(self._job.checkpoint_directory, job_name, list(inputs), options)

    def get_result_cache(self, *scope: Any) -> ResultCache:
        """Return the checkpoint's storage for a step outside a stage. Without a checkpoint, it stores nothing."""
        return ResultCache(self._job.checkpoint, *scope)

    @contextlib.contextmanager
    def open_shared_directory(self, name: str) -> Iterator[SharedDirectory | None]:
        """Yield the directory in which tasks must store large results, or None if they can return them in memory."""
        if self._job.checkpoint:
            yield SharedDirectory(self._job.checkpoint.directory / name, is_persistent=True)
        elif all(target.backend.is_local for target in self._requested_targets):
            yield None
        else:
            # A cluster's workers share the current directory.
            with tempfile.TemporaryDirectory(prefix=".genokern-", dir=Path.cwd(), ignore_cleanup_errors=True) as path:
                yield SharedDirectory(Path(path), is_persistent=False)

    def require_memory(self, byte_count: int, purpose: str) -> None:
        """Raise an `InputError` that names `purpose` if `byte_count` exceeds the memory limit."""
        limits.require_memory(byte_count, self._memory_bytes, purpose)

    def get_usable_memory(self, min_bytes: int) -> int:
        """Return the bytes for a job that can fill any memory: the limit, or half of a machine that sets none."""
        has_limit = self._memory_bytes != limits.get_physical_memory()
        return self._memory_bytes if has_limit else max(min_bytes, self._memory_bytes // 2)

    def select_placement(
        self, operation: Operation[Any, Any, Any], workload: Any, max_process_bytes: float = math.inf
    ) -> Placement:
        """Return the requested devices, or for `auto` the one that finishes `workload` of `operation` first.

        `auto` skips a device whose `process_bytes` exceed `max_process_bytes`.
        """
        if self._requested_targets:
            return self._create_placement(self._requested_targets)
        target = select_fastest_target(operation, workload, self._thread_count, max_process_bytes)
        return self._create_placement((target,))

    def get_default_placement(self) -> Placement:
        """Return the requested devices, or the CPU for `auto`."""
        return self._create_placement(self._requested_targets or (CPU_TARGET,))

    def create_device_cache(self, placement: Placement, host_memory_bytes: int = 0) -> DeviceCache:
        """Return a cache on the primary device of `placement`, for a job that needs `host_memory_bytes` beside it."""
        backend, device = placement.primary
        return backend.create_device_cache(device, self._memory_bytes - host_memory_bytes, self._thread_count)

    def run[Inputs, Task: HasSize, Result](
        self, stage: Stage[Inputs, Task, Result], placement: Placement | None = None
    ) -> Iterator[Result]:
        """Return an iterator over the results of `stage` in task order. `placement` defaults to the default one."""
        placement = placement or self.get_default_placement()
        if stage.resources.run_inline and not placement.requires_pure_tasks and not profiling.get_active_profile():
            return self._run_inline(stage, placement.restrict_to(stage.operation))
        runner = StageRunner(
            placement, self._thread_count, self._memory_bytes, self._shows_progress, self._job.checkpoint
        )
        return runner.run_stage(stage)

    def run_batched[Inputs, Task: HasSize, Result](
        self,
        stage: Stage[Inputs, Task, Result],
        placement: Placement | None,
        get_weight: Callable[[Task], int],
        min_weight: float,
    ) -> Iterator[Result]:
        """Return the same as `run`, but schedule batches of tasks whose `get_weight` adds up to `min_weight`."""
        return itertools.chain.from_iterable(self.run(batch_stage(stage, get_weight, min_weight), placement))

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Return an iterator over `function(item)` for `items` in order, computed on this machine's threads."""
        return map_ordered(function, items, self._thread_count)

    def _run_inline(self, stage: Stage[Any, Any, Any], placement: Placement) -> Iterator[Any]:
        """Return the results of `stage`, computed in the calling thread. A scheduler would dominate a tiny job."""
        backend, device = placement.primary
        cache = stage.resources.device_cache or self.create_device_cache(placement, stage.resources.host_memory_bytes)
        return map(backend.create_executor(device, stage, cache, 1).execute_task, stage.tasks)

    def _create_placement(self, targets: tuple[Target, ...]) -> Placement:
        return Placement(targets, is_checkpointed=self._job.checkpoint_directory is not None)
