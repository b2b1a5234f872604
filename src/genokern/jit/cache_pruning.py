"""Deleting the kernel cache's directories of other versions of the sources.

It needs no lock: a process whose entry or directory disappears compiles the kernel again.
"""

import contextlib
import os
import re
import stat
import time
from pathlib import Path

DIGEST_LENGTH = 20
"""The number of hexadecimal digits in a directory's name, and at the end of an entry's name."""
MAX_UNUSED_SECONDS = 30 * 24 * 3600
MAX_OLD_DIRECTORY_COUNT = 4
GRACE_PERIOD_SECONDS = 24 * 3600
"""A directory that was used within this time is never deleted."""

_DIRECTORY_PATTERN = re.compile(rf"[0-9a-f]{{{DIGEST_LENGTH}}}")
# The suffix is that of a temporary file, which a killed process may have left.
_ENTRY_PATTERN = re.compile(rf".+-{_DIRECTORY_PATTERN.pattern}(\.[0-9a-f]{{32}})?")


def prune_sibling_directories(current_directory: Path) -> None:
    """Delete the unused digest directories beside `current_directory`. File system errors are ignored.

    The `MAX_OLD_DIRECTORY_COUNT` most recently used ones expire after `MAX_UNUSED_SECONDS`, and the others after
    `GRACE_PERIOD_SECONDS`.
    """
    with contextlib.suppress(OSError):
        for rank, (unused_seconds, directory) in enumerate(sorted(_list_sibling_directories(current_directory))):
            max_seconds = MAX_UNUSED_SECONDS if rank < MAX_OLD_DIRECTORY_COUNT else GRACE_PERIOD_SECONDS
            if unused_seconds > max_seconds:
                _delete_digest_directory(directory)


def _list_sibling_directories(current_directory: Path) -> list[tuple[float, Path]]:
    """Return the seconds since the last use, and the path, of this user's digests beside `current_directory`."""
    now = time.time()
    siblings = []
    for path in current_directory.parent.iterdir():
        if path != current_directory and _DIRECTORY_PATTERN.fullmatch(path.name):
            with contextlib.suppress(OSError):
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
                    siblings.append((now - status.st_mtime, path))
    return siblings


def _delete_digest_directory(directory: Path) -> None:
    """Delete `directory` if it contains only cache entries, since `GENOKERN_CACHE` may also contain other data."""
    with contextlib.suppress(OSError):
        paths = list(directory.iterdir())
        if all(_ENTRY_PATTERN.fullmatch(path.name) for path in paths):
            for path in paths:
                path.unlink(missing_ok=True)
            directory.rmdir()
