"""The kernel cache: compiled kernels on disk, in one directory for each digest of genokern's sources.

Numba's cache misses edits to a kernel's helpers, fails without a writable directory, and shares one index between
processes. Here each kernel is one file that is written atomically, and no failure to read or write is an error.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
import os
import sys
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numba
import platformdirs

from genokern.jit.cache_pruning import DIGEST_LENGTH, prune_sibling_directories
from genokern.jit.numba_internals import observe_compiler_lock

log = logging.getLogger(__name__)
# An entry is the SHA-256 of its code, and then the code.
_CHECKSUM_BYTES = 32


def get_cache_directory() -> Path:
    """Return the root of the cache: `GENOKERN_CACHE`, or else genokern's directory in the user's cache."""
    return Path(os.environ.get("GENOKERN_CACHE") or platformdirs.user_cache_dir("genokern"))


def get_entry_path(function: Callable[..., Any], *variant: object) -> Path:
    """Return the path of `function`, compiled for `variant` (argument types and target) and its closure's constants."""
    key = repr((_identify_constant(function), variant))
    key_digest = hashlib.sha256(key.encode()).hexdigest()[:DIGEST_LENGTH]
    return get_cache_directory() / compute_source_digest() / f"{function.__name__}-{key_digest}"


def read_entry(path: Path) -> bytes | None:
    """Return the code stored at `path`, or None if it is absent or corrupt and must be compiled."""
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        code = entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() == entry[:_CHECKSUM_BYTES]:
            _record_use(path.parent)
            return code
    _log_first_compilation()
    return None


def write_entry(path: Path, code: bytes) -> None:
    """Store `code` at `path` if the cache is writable. The process that creates the directory prunes the old ones."""
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        with contextlib.suppress(FileExistsError):
            path.parent.mkdir(mode=0o700, parents=True)
            prune_sibling_directories(path.parent)
        try:
            temporary_path.write_bytes(hashlib.sha256(code).digest() + code)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def observe_compilation(create_context: Callable[[], AbstractContextManager[None]]) -> AbstractContextManager[None]:
    """Return a context within which a thread compiles or loads each CPU kernel inside a new `create_context()`."""
    return observe_compiler_lock(create_context)


@functools.cache
def compute_source_digest() -> str:
    """Return a digest of genokern's .py and .cl files and of the versions of Python and Numba."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for source_path in sorted(Path(__file__).parents[1].rglob("*.[pc][yl]")):
        digest.update(source_path.read_bytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


def _identify_constant(constant: Any) -> object:
    """Return a value whose `repr` identifies `constant` across processes. A function includes its closure."""
    function = getattr(constant, "py_func", constant)
    if not inspect.isfunction(function):
        return constant
    closure = [_identify_constant(cell.cell_contents) for cell in function.__closure__ or ()]
    return function.__module__, function.__qualname__, closure


@functools.cache
def _record_use(directory: Path) -> None:
    """Set the modification time of `directory`, which pruning reads as its last use, once per process."""
    with contextlib.suppress(OSError):
        os.utime(directory)


@functools.cache
def _log_first_compilation() -> None:
    log.info("Compiling kernels for this machine; later runs load them from %s", get_cache_directory())
