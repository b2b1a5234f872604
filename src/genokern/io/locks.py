"""Exclusive locks for updating a file, across threads, processes and machines."""

import contextlib
import errno
import fcntl
import logging
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from genokern.errors import InputError
from genokern.io.paths import PathLike

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)
UNSUPPORTED_LOCK_ERRORS = frozenset([errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
"""What a file system without locks returns, such as Lustre without its `flock` option, or NFS without `lockd`."""


def get_hidden_prefix(target: Path) -> str:
    """Return the start of the names of the hidden files beside `target`. It is short, whatever the name's length."""
    return f".{zlib.crc32(os.fsencode(target.name)):08x}"


def try_lock_file(file: BinaryIO) -> bool:
    """Lock `file` until it is closed. Return false if another holds the lock, or the file system has no locks."""
    # Every output file needs this lock, and importing filelock would add 16 ms to every command.
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def lock_path(path: PathLike) -> Iterator[None]:
    """Hold the exclusive lock for updating `path`, after waiting for any other holder. Symbolic links are resolved.

    The lock is a hidden file beside `path`, because an update replaces `path` itself.
    """
    from filelock import FileLock, SoftFileLock

    target = Path(path).resolve()
    native_path = target.with_name(f"{get_hidden_prefix(target)}.update-lock")
    lock: BaseFileLock = FileLock(native_path, fallback_to_soft=False)
    try:
        # filelock would create a missing directory.
        target.parent.stat()
        try:
            _acquire_lock(lock, path)
        except OSError as error:
            if error.errno not in UNSUPPORTED_LOCK_ERRORS:
                raise
            native_path.unlink(missing_ok=True)
            lock = SoftFileLock(f"{native_path}-marker")
            _acquire_lock(lock, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another directory") from None
    try:
        yield
    finally:
        # A waiter that locks the unlinked file detects that and tries again.
        native_path.unlink(missing_ok=True)
        lock.release()


def _acquire_lock(lock: "BaseFileLock", path: PathLike) -> None:
    """Acquire `lock`, and log a message that names `path` if that needs waiting."""
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        log.warning("Waiting for another run that is updating %s; if there is none, delete %s", path, lock.lock_file)
        lock.acquire()
