"""A directory that stores finished work, under a hash of what was computed.

A resumed job runs from its start and loads those results instead of computing them. `job.json` identifies the job.
In `results`, a record is the hash, the sizes of its JSON and of its whole content, a CRC-32, the JSON and its buffers.
"""

import fcntl
import json
import logging
import os
import struct
import threading
import time
import weakref
import zlib
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from genokern.errors import InputError, TaskTooLargeError
from genokern.io.atomic_output import open_atomic_output
from genokern.io.locks import UNSUPPORTED_LOCK_ERRORS
from genokern.io.output_streams import attribute_errors
from genokern.io.paths import PathLike
from genokern.jit.cache import compute_source_digest
from genokern.runtime import serialization

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
CHECKPOINT_INTERVAL_SECONDS = 10
"""How often work is stored if it is not stored after each task."""
_HEADER_STRUCT = struct.Struct("<32sQQI")
# Linux reads less than 2 GB in one call.
_MAX_READ_BYTES = 2**30
_SYNC_INTERVAL_SECONDS = 10
_TOO_LARGE_MARKER = "too large"


class _RecordHeader(NamedTuple):
    key: bytes
    json_bytes: int
    content_bytes: int
    checksum: int


class Checkpoint:
    """The checkpoint in `directory` of the job `job_name` with `inputs` and `options`. Another job's is rejected."""

    def __init__(self, directory: PathLike, job_name: str, inputs: list[Any], options: dict[str, Any]) -> None:
        self.directory = Path(directory).absolute()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.manifest = {
            "format": FORMAT_VERSION,
            "job": job_name,
            "inputs": serialization.compute_digest([_identify_input(value) for value in inputs]).hex(),
            "options": serialization.compute_digest(options).hex(),
            "source": compute_source_digest(),
        }
        is_manifest_current = self._validate_manifest()
        if not is_manifest_current:
            with open_atomic_output(self.directory / "job.json") as stream:
                stream.write(json.dumps(self.manifest).encode())
        self._descriptor = os.open(self.directory / "results", os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, self._descriptor)
        self._lock_results(directory)
        self._offsets: dict[bytes, int] = {}
        self._end_offset = 0
        self._index_records()
        self._append_lock = threading.Lock()
        self._last_sync_time = time.monotonic()
        if self._offsets and is_manifest_current:
            log.info(f"Resuming from {directory}, which has {len(self._offsets):,} finished results")

    def read_result(self, key: bytes) -> list[Any]:
        """Return a list with the result for `key`, or an empty list if its record is absent or corrupt."""
        offset = self._offsets.get(key)
        header = None if offset is None else self._read_header(offset)
        if offset is None or header is None or header.key != key:
            return []
        content = memoryview(self._read_bytes(offset + _HEADER_STRUCT.size, header.content_bytes))
        if zlib.crc32(content) != header.checksum:
            return []
        # The checksum does not cover `json_bytes`.
        try:
            tree, buffer_sizes = json.loads(bytes(content[: header.json_bytes]))
        except ValueError:
            return []
        if header.json_bytes + sum(buffer_sizes) != header.content_bytes:
            return []
        buffers: deque[bytearray] = deque()
        position = header.json_bytes
        for buffer_size in buffer_sizes:
            buffers.append(bytearray(content[position : position + buffer_size]))
            position += buffer_size
        return [serialization.deserialize_value(tree, buffers)]

    def append_result(self, key: bytes, result: Any) -> None:
        """Store `result` under `key`, for a later run to read."""
        buffers: list[Any] = []
        tree = serialization.serialize_value(result, buffers)
        json_text = json.dumps([tree, list(map(len, buffers))]).encode()
        content = b"".join([json_text, *buffers])
        header = _RecordHeader(key, len(json_text), len(content), zlib.crc32(content))
        unwritten = memoryview(_HEADER_STRUCT.pack(*header) + content)
        with self._append_lock, attribute_errors(self.directory / "results"):
            while unwritten:
                byte_count = os.pwrite(self._descriptor, unwritten, self._end_offset)
                unwritten = unwritten[byte_count:]
                self._end_offset += byte_count
            if time.monotonic() - self._last_sync_time > _SYNC_INTERVAL_SECONDS:
                os.fsync(self._descriptor)
                self._last_sync_time = time.monotonic()

    def _validate_manifest(self) -> bool:
        """Return whether the stored manifest equals this job's. Raise an `InputError` if it is another job's.

        Digests are comparable only between runs of the same source. The records of another release are never read,
        since the manifest is part of every key, so its checkpoint is accepted for any job of the same name.
        """
        path = self.directory / "job.json"
        if not path.exists():
            if any(not entry.name.startswith(".") for entry in self.directory.iterdir()):
                raise InputError(f"{self.directory} contains other files; give the checkpoint a new directory")
            return False
        try:
            stored_manifest = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            stored_manifest = {}
        is_same_source = stored_manifest.get("source") == self.manifest["source"]
        for name in ("format", "job", "inputs", "options") if is_same_source else ("format", "job"):
            if stored_manifest.get(name) != self.manifest[name]:
                raise InputError(
                    f"{self.directory} is a checkpoint that differs in its {name}; "
                    "delete it, or choose another directory"
                )
        return is_same_source

    def _lock_results(self, directory: PathLike) -> None:
        """Raise an `InputError` that names `directory` if another process uses it.

        This is a POSIX lock, which belongs to the process, since an open `search.Index` may still refer to the file.
        """
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"another run is using {directory}; wait for it, or choose another checkpoint") from None
        except OSError as error:
            # Without locks, `read_result` rejects a record that a concurrent run overwrote.
            if error.errno not in UNSUPPORTED_LOCK_ERRORS:
                raise

    def _index_records(self) -> None:
        """Find the offset of each record, and remove the incomplete one that a killed run may have left at the end."""
        file_size = os.fstat(self._descriptor).st_size
        while header := self._read_header(self._end_offset):
            next_offset = self._end_offset + _HEADER_STRUCT.size + header.content_bytes
            if not header.content_bytes or next_offset > file_size:
                break
            self._offsets[header.key] = self._end_offset
            self._end_offset = next_offset
        os.ftruncate(self._descriptor, self._end_offset)

    def _read_header(self, offset: int) -> _RecordHeader | None:
        data = os.pread(self._descriptor, _HEADER_STRUCT.size, offset)
        return _RecordHeader(*_HEADER_STRUCT.unpack(data)) if len(data) == _HEADER_STRUCT.size else None

    def _read_bytes(self, offset: int, byte_count: int) -> bytes:
        stop = offset + byte_count
        starts = range(offset, stop, _MAX_READ_BYTES)
        return b"".join(os.pread(self._descriptor, min(stop - start, _MAX_READ_BYTES), start) for start in starts)


class ResultCache:
    """The part of `checkpoint` for one step, whose results depend only on the job, on `scope` and on their keys.

    Without a checkpoint it stores nothing.
    """

    def __init__(self, checkpoint: Checkpoint | None, *scope: Any) -> None:
        self._checkpoint = checkpoint
        self._prefix = checkpoint and serialization.compute_digest((checkpoint.manifest, scope))

    def load_result(self, key: Any) -> list[Any]:
        """Return a list with the stored result for `key`, or an empty list if there is none."""
        return self._checkpoint.read_result(self._hash_key(key)) if self._checkpoint else []

    def store_result(self, key: Any, result: Any) -> None:
        """Store `result` under `key`, for a later run to load."""
        if self._checkpoint:
            self._checkpoint.append_result(self._hash_key(key), result)

    def get_or_compute[Result](self, key: Any, compute: Callable[..., Result], *arguments: Any) -> Result:
        """Return the result that an earlier run stored for `key`, or else store and return `compute(*arguments)`."""
        if self._checkpoint is None:
            return compute(*arguments)
        # `compute` may modify the contents of `key`.
        hashed_key = self._hash_key(key)
        if stored := self._checkpoint.read_result(hashed_key):
            return stored[0]
        result = compute(*arguments)
        self._checkpoint.append_result(hashed_key, result)
        return result

    def get_or_execute_task(self, execute_task: Callable[[Any], Any], task: Any) -> Any:
        """Return the stored or new result of `task`. That it is too large is stored too, so the same parts follow."""

        def execute_or_mark() -> Any:
            try:
                return execute_task(task)
            except TaskTooLargeError:
                return _TOO_LARGE_MARKER

        result = self.get_or_compute(task, execute_or_mark)
        if isinstance(result, str):
            raise TaskTooLargeError
        return result

    def _hash_key(self, key: Any) -> bytes:
        return serialization.compute_digest((self._prefix, key))


def _identify_input(value: Any) -> Any:
    """Return what represents the input `value` in the manifest: for a file, its name, size and modification time."""
    if value is None or (isinstance(value, Path) and not value.is_file()):
        raise InputError(
            f"a checkpoint needs inputs that can be read again, which {value or 'an iterator'} cannot; use a file"
        )
    if isinstance(value, Path):
        status = value.stat()
        return value.name, status.st_size, status.st_mtime_ns
    return value
