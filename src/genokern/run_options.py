"""The keyword arguments that all engines share. This module imports no compiler, so `--help` can use it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict


class ResourceLimits(TypedDict, total=False):
    """The limits of a job on this machine. These descriptions are also the command line's help.

    Attributes:
        threads: The number of CPU threads. The default is all that are available to the process.
        memory: The host memory limit, in bytes or like 8G. The default is all that is available to the process.
    """

    threads: int | None
    memory: int | str | None


class DeviceSelection(TypedDict, total=False):
    """Where a job's tasks are executed and stored. These descriptions are also the command line's help.

    Attributes:
        device: auto (the default), or a comma-separated list of cpu, cuda[:N] and opencl[:N].
        scheduler: The address of a Dask scheduler whose workers execute the tasks.
        checkpoint: A directory that stores finished work, so that the same job can resume.
    """

    device: str
    scheduler: Any
    checkpoint: Path | str | None


class RunOptions(ResourceLimits, DeviceSelection, total=False):
    """The keyword arguments that every engine takes: `threads`, `memory`, `device`, `scheduler` and `checkpoint`.

    From Python, `scheduler` may also be a `distributed.Client`.

    Attributes:
        progress: Whether to show a progress bar, if standard error is a terminal.
    """

    progress: bool


def validate_keywords(function_name: str, keywords: Mapping[str, object], options_type: Any = RunOptions) -> None:
    """Raise Python's usual `TypeError` for `function_name` if `keywords` has a key that `options_type` lacks."""
    for keyword in keywords:
        if keyword not in options_type.__annotations__:
            raise TypeError(f"{function_name}() got an unexpected keyword argument {keyword!r}")
