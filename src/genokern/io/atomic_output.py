"""Output files that appear complete or not at all."""

import contextlib
import glob
import io
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from genokern.errors import InputError
from genokern.io.locks import get_hidden_prefix, try_lock_file
from genokern.io.output_streams import attribute_errors, open_checked_stream
from genokern.io.paths import PathLike
from genokern.io.permissions import copy_permissions
from genokern.io.vcf_index import INDEX_SUFFIXES, INDEXED_SUFFIXES, write_vcf_index

# A new lock file is not locked yet, so it must not count as abandoned.
_MIN_ABANDONED_AGE_SECONDS = 2
_DESCRIPTOR_DIRECTORIES = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


@dataclass
class _Transaction:
    """Complete partial files that wait to replace their targets."""

    targets: set[Path]
    partial_files: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    obsolete_paths: list[Path] = field(default_factory=list)
    renames: list[tuple[Path, Path]] = field(default_factory=list)


_current_transaction: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


@contextlib.contextmanager
def open_atomic_output(path: PathLike | BinaryIO | None, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends without error.

    It is compressed if its name says so, and a .vcf.gz is bgzipped and indexed. None and `-` mean standard output, and
    `path` may be an open stream. A path that is among `inputs` is rejected.
    """
    output: contextlib.AbstractContextManager[BinaryIO]
    if isinstance(path, io.RawIOBase):
        output = open_checked_stream(path, "the output stream")
    elif not isinstance(path, str | os.PathLike | None):
        output = contextlib.nullcontext(path)
    elif path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        output = open_checked_stream(getattr(sys.stdout.buffer, "raw", sys.stdout.buffer), "standard output")
    else:
        path = Path(path)
        _validate_output_path(path, inputs)
        is_special = (path.exists() and not path.is_file()) or path.parent in _DESCRIPTOR_DIRECTORIES
        output = _open_special_file(path) if is_special else _open_regular_file(path)
    with output as stream:
        yield stream


@contextlib.contextmanager
def commit_together(paths: Iterable[PathLike]) -> Iterator[None]:
    """Delay the replacement of each of `paths` to the end of this block, so that a failure replaces none of them."""
    with _open_transaction({Path(path).resolve() for path in paths}) as transaction:
        token = _current_transaction.set(transaction)
        try:
            yield
        finally:
            _current_transaction.reset(token)


@contextlib.contextmanager
def _open_transaction(targets: set[Path]) -> Iterator[_Transaction]:
    """Yield a transaction for `targets`, and commit it if the block ends without error."""
    transaction = _Transaction(targets)
    with transaction.partial_files:
        yield transaction
        for obsolete_path in transaction.obsolete_paths:
            obsolete_path.unlink(missing_ok=True)
        for partial_path, target in transaction.renames:
            try:
                partial_path.replace(target)
            except OSError as error:
                raise InputError(f"cannot replace {target}: {error.strerror}") from None


def _validate_output_path(path: Path, inputs: Iterable[PathLike]) -> None:
    """Raise an `InputError` if `path` is a directory, one of `inputs`, or write-protected."""
    if path.is_dir():
        raise InputError(f"{path} is a directory; give the output a file name")
    if path.is_file():
        if _is_among(path.stat(), inputs):
            raise InputError(f"{path} is an input of this run; choose another name for the output")
        if not os.access(path, os.W_OK):
            raise InputError(f"cannot write {path}: the file is read-only; choose another name for the output")


def _is_among(file_status: os.stat_result, paths: Iterable[PathLike]) -> bool:
    """Return whether one of `paths`, in which `-` is standard input, is the file of `file_status`."""
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            path_status = os.fstat(0) if os.fspath(path) == "-" else os.stat(path)  # noqa: PTH116
            if os.path.samestat(file_status, path_status):
                return True
    return False


@contextlib.contextmanager
def _open_special_file(path: Path) -> Iterator[BinaryIO]:
    """Open a pipe or device, which cannot be replaced. Appending preserves a file that is open behind /dev/stdout."""
    with path.open("ab", buffering=0) as raw, open_checked_stream(raw, str(path)) as stream:
        if path.is_char_device():
            # A device that accepts no data fails here, before the work.
            with attribute_errors(path):
                raw.write(b"")
        yield stream


@contextlib.contextmanager
def _open_regular_file(path: Path) -> Iterator[BinaryIO]:
    """Open a partial file, and add it to the current transaction, or to a new one, once it is complete."""
    target = path.resolve()
    with contextlib.ExitStack() as stack:
        transaction = _current_transaction.get()
        if transaction is None or target not in transaction.targets:
            transaction = stack.enter_context(_open_transaction({target}))
        partial_path = transaction.partial_files.enter_context(_create_partial_file(target, path))
        partial_indexes = {
            data_path: transaction.partial_files.enter_context(_create_partial_file(data_path, path))
            for data_path in _list_indexed_names(path, target)
        }
        with partial_path.open("wb", buffering=0) as raw:
            with open_checked_stream(raw, str(path)) as stream:
                yield stream
            # NFS reports a full disk only when the file is closed.
            with attribute_errors(path):
                raw.close()
        if target.exists():
            copy_permissions(target, partial_path)
        index_renames = _prepare_indexes(partial_path, partial_indexes, str(path))
        transaction.renames += [(partial_path, target), *index_renames]
        # An old index must never be beside the new data.
        for data_path in partial_indexes:
            transaction.obsolete_paths += [Path(f"{data_path}{suffix}") for suffix in INDEX_SUFFIXES]


def _list_indexed_names(path: Path, target: Path) -> list[Path]:
    """Return the names that get an index: `path` if it is VCF, and the `target` of a link if that has an index now."""
    if not path.name.lower().endswith(INDEXED_SUFFIXES):
        return []
    is_target_indexed = path.is_symlink() and any(Path(f"{target}{suffix}").exists() for suffix in INDEX_SUFFIXES)
    return [path.absolute(), target] if is_target_indexed else [path.absolute()]


def _prepare_indexes(vcf_path: Path, partial_indexes: dict[Path, Path], output_name: str) -> list[tuple[Path, Path]]:
    """Fill `partial_indexes`, which is keyed by data path, with the index of `vcf_path`, and return their renames."""
    if not partial_indexes:
        return []
    first_partial_index, *other_partial_indexes = partial_indexes.values()
    suffix = write_vcf_index(vcf_path, first_partial_index, output_name)
    for partial_index in other_partial_indexes:
        shutil.copyfile(first_partial_index, partial_index)
    renames = []
    for data_path, partial_index in partial_indexes.items():
        index_path = Path(f"{data_path}{suffix}")
        copy_permissions(index_path if index_path.exists() else vcf_path, partial_index)
        renames.append((partial_index, index_path))
    return renames


@contextlib.contextmanager
def _create_partial_file(target: Path, path: Path) -> Iterator[Path]:
    """Yield a new hidden file beside `target`. A lock distinguishes it from one that SIGKILL left behind.

    The lock has a file of its own, since on a Windows share it would prevent writing. Errors name `path`.
    """
    prefix = f"{get_hidden_prefix(target)}-"
    _remove_abandoned_files(target.parent, prefix)
    lock_path = target.with_name(f"{prefix}{uuid.uuid4().hex}.lock")
    partial_path = lock_path.with_suffix(".partial")
    with contextlib.ExitStack() as files:
        try:
            lock_path.touch()
            files.callback(lock_path.unlink, missing_ok=True)
            lock_file = files.enter_context(lock_path.open("r+b"))
            files.callback(partial_path.unlink, missing_ok=True)
            # The replacement of an existing file is private until it gets that file's permissions.
            partial_path.touch(0o600 if target.exists() else 0o666)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}; choose another directory") from None
        # Some clusters' file systems have no locks, and then nothing counts as abandoned.
        try_lock_file(lock_file)
        yield partial_path


def _remove_abandoned_files(directory: Path, prefix: str) -> None:
    """Delete the partial files in `directory` whose names start with `prefix` and whose lock no process holds."""
    for lock_path in directory.glob(f"{prefix}*.lock"):
        with contextlib.suppress(OSError), lock_path.open("r+b") as lock_file:
            if time.time() - lock_path.stat().st_mtime > _MIN_ABANDONED_AGE_SECONDS and try_lock_file(lock_file):
                for abandoned_path in list(directory.glob(f"{glob.escape(lock_path.stem)}.*")):
                    abandoned_path.unlink()
