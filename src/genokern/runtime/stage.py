"""A stage: the tasks of one operation, with what the runtime needs to know to execute them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from genokern.runtime.operation import Operation
from genokern.runtime.workers import DeviceCache


class HasSize(Protocol):
    """A task. Its `size` is in the unit of its stage's progress."""

    @property
    def size(self) -> int: ...


class Progress(NamedTuple):
    """How a stage appears in the progress bar and in reports."""

    label: str
    unit: str
    total: int | None = None
    """The sum of the tasks' `size`, if it is known."""


class ResumePolicy(NamedTuple):
    """How to resume a stage of millions of tasks from the middle. The parts of a split task must add up to its size."""

    scope: Any
    """What the tasks and their results depend on, beside the stage's inputs."""
    list_tasks_after: Callable[[Any], Iterable[Any]]
    """Return the tasks that follow a task."""
    merge_results: Callable[[list[Any]], Any]
    """Return one result that is equivalent to several. A result has `nbytes`."""


@dataclass(frozen=True)
class ResourceRequest:
    """What a stage needs from the runtime."""

    host_memory_bytes: int = 0
    """The host memory that the job needs beside the device cache."""
    device_cache: DeviceCache | None = None
    """A cache from `Runtime.create_device_cache`, for inputs that stay on the device after the stage."""
    run_inline: bool = False
    """Whether the work is too small to amortize threads, so that the calling thread may execute it."""
    is_local: bool = False
    """Whether the tasks need this process. They then run on its CPU threads and are not checkpointed."""
    uses_all_threads: bool = False
    """Whether most of a task is host work, so that an accelerator gets one worker for each thread."""
    seconds_per_unit: float = 0
    """The time for one unit of task size. If it is known, a backend with a high latency gets tasks in batches."""


@dataclass(frozen=True)
class Stage[Inputs, Task: HasSize, Result]:
    """A stream of independent, repeatable tasks.

    The inputs, each task and each result can be pickled, so a task may run in another process. A task should take under
    0.2 s, since Ctrl-C does not interrupt it.
    """

    operation: Operation[Inputs, Task, Result]
    inputs: Inputs
    """What all tasks read. It is immutable: a cluster gets the same object once, also for consecutive stages."""
    tasks: Iterable[Task]
    """They are consumed only a little ahead of the results, so later tasks can depend on earlier results."""
    progress: Progress | None = None
    split_task: Callable[[Task], Iterable[Task]] | None = None
    """Return smaller tasks that together do the work of one that was too large."""
    to_pure_task: Callable[[Task], Task] | None = None
    """Return a task without its optional side effects, such as writing in place or leaving its result on a GPU.

    The runtime applies it if a task may be executed twice, in another process, or be loaded from a checkpoint.
    """
    resume_policy: ResumePolicy | None = None
    """With a policy, a checkpoint stores merged results at intervals. Without one, it stores each task's result."""
    resources: ResourceRequest = ResourceRequest()
