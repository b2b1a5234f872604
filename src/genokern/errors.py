"""The errors that a user can cause. Each message is one line that names the cause and gives a hint."""

import contextlib
from collections.abc import Iterator

_uses_flags = False


class GenokernError(Exception):
    """The base class of every error that is not a bug in genokern."""


class InputError(GenokernError, ValueError):
    """A file, array or option is invalid for the job."""


class DeviceError(GenokernError, RuntimeError):
    """The requested device cannot run the job."""


class DeviceMemoryError(DeviceError):
    """A device ran out of memory. The runtime first tries smaller tasks and other devices."""


class TaskTooLargeError(Exception):
    """A task does not fit its buffers. The runtime splits the task, so no user sees this error."""


def format_option(keyword: str, flag: str | None = None) -> str:
    """Return an option's name as the user wrote it: `keyword` from Python, and `flag` on the command line.

    The default `flag` is `keyword` with hyphens, such as `--min-count` for `min_count`.
    """
    if not _uses_flags:
        return keyword
    return flag or f"--{keyword.replace('_', '-')}"


@contextlib.contextmanager
def use_command_line_flags() -> Iterator[None]:
    """Make `format_option` return flags within this block, in all threads."""
    global _uses_flags
    _uses_flags = True
    try:
        yield
    finally:
        _uses_flags = False
