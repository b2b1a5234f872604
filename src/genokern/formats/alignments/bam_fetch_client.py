"""The parent's side of `bam_fetch_process.py`: starting the process, and receiving its records."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.alignments.indexed_reads import Alignments
from genokern.formats.reads.bam_records import read_uint_le
from genokern.jit.cpu import kernel
from genokern.jit.memory import aligned_empty, get_pointer
from genokern.jit.vector import load, store

OTHER_SAMPLE_FLAG = 0x8000
"""A bit of FLAG that SAM does not use. It marks the records that are not in the sample's read groups."""
# A stored BGZF block has a gzip header, which ends with the block's size less one, a deflate header with the size of
# the content, the content, and a gzip trailer.
_BLOCK_SIZE_OFFSET = 16
_CONTENT_SIZE_OFFSET = 19
_CONTENT_OFFSET = 23
_BLOCK_OVERHEAD_BYTES = 31
_VECTOR_BYTES = 32
_COMPRESSED = -1
_MAX_REASON_LENGTH = 300
_CLOSE_ON_EXEC = 1
# The same as in `bam_fetch_process.py`, which is not imported because it imports pysam.
_REFERENCE_ERROR_STATUS = 3
_STORAGE_ERROR_STATUS = 64


class BamFetcher:
    """Fetches regions for one thread at a time, through a process that ends with this object."""

    def __init__(self, alignments: Alignments) -> None:
        self._alignments = alignments
        self._record_buffer = np.empty(0, np.uint8)
        self._resources = contextlib.ExitStack()
        self._is_running = False
        weakref.finalize(self, self._resources.close)

    def fetch_region(
        self,
        contig: str,
        start: int,
        stop: int,
        consume_chunk: Callable[[NDArray[np.uint8]], None],
        include_reference: bool = True,
    ) -> bytes:
        """Pass the BAM records that overlap `contig` from `start` to `stop` to `consume_chunk`, in chunks.

        Return the reference of that region if `include_reference` is set and the region has a record.
        """
        try:
            if not self._is_running:
                self._start_process()
            self._send_request([contig, start, stop, include_reference])
            while size := int(self._read_line()):
                if len(self._record_buffer) < size:
                    self._record_buffer = aligned_empty((2 * size,), np.uint8)
                os.preadv(self._shared_file.fileno(), [self._record_buffer[:size].data], 0)
                self._send_request([])
                length = _unwrap_stored_blocks(self._record_buffer[:size])
                if length == _COMPRESSED:
                    raise InputError(f"cannot read {self._alignments.path} with this version of pysam; install another")
                consume_chunk(self._record_buffer[:length])
            return self._read_line()
        except BaseException:
            # The process is in the middle of a region, so the next call starts another.
            self._is_running = False
            self._resources.close()
            raise

    def _start_process(self) -> None:
        """Start the process, and send it the paths and the descriptor of the shared file."""
        alignments = self._alignments
        enter_context = self._resources.enter_context
        reference_path = enter_context(alignments.reference.open_indexed_path())
        self._stderr_file = enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._shared_file = enter_context(_create_shared_file())
        descriptor = self._shared_file.fileno()
        self._process = enter_context(
            subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("bam_fetch_process.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr_file,
                # Without this, htslib would look for a CRAM's reference on the internet.
                env=os.environ | {"REF_PATH": os.devnull},
                pass_fds=[descriptor],
            )
        )
        self._resources.callback(self._process.kill)
        self._is_running = True
        paths = alignments.path, alignments.index_path, reference_path
        self._send_request([*paths, alignments.read_groups, OTHER_SAMPLE_FLAG, descriptor])

    def _send_request(self, request: list[Any]) -> None:
        """Send `request` to the process as a line of JSON."""
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # The next read finds the cause.
            os.write(self._process.stdin.fileno(), json.dumps(request).encode() + b"\n")

    def _read_line(self) -> bytes:
        """Return the next line of the process, or raise an `InputError` with its messages if it has ended."""
        assert self._process.stdout
        line = self._process.stdout.readline()
        if line.endswith(b"\n"):
            return line[:-1]
        status = self._process.wait()
        if status > _STORAGE_ERROR_STATUS:
            error_number = status - _STORAGE_ERROR_STATUS
            raise OSError(error_number, os.strerror(error_number), "the temporary file for fetched reads")
        self._stderr_file.seek(0)
        messages = self._stderr_file.read().decode(errors="replace").splitlines()
        # htslib's warning about the age of an index is irrelevant: copies have old timestamps.
        reason = " ".join(message for message in messages if "is older than" not in message)[:_MAX_REASON_LENGTH]
        if status == _REFERENCE_ERROR_STATUS:
            raise InputError(
                f"cannot read {self._alignments.reference.path} ({reason}); it must be complete, with a current index"
            )
        raise InputError(
            f"cannot read {self._alignments.path} ({reason or f'its reader ended with status {status}'}); "
            "it must be complete, with a current index and its reference"
        )


def _create_shared_file() -> IO[bytes]:
    """Return an anonymous file, in memory on Linux. A file system's journal would cost 10% of a run on 16 cores."""
    if sys.platform != "linux":
        return tempfile.TemporaryFile()
    # Portable builds of Python lack os.memfd_create.
    return os.fdopen(ctypes.CDLL(None).memfd_create(b"genokern", _CLOSE_ON_EXEC), "r+b")


@kernel
def _unwrap_stored_blocks(data: NDArray[np.uint8]) -> int:
    """Concatenate the contents of the stored BGZF blocks of `data` in place, except the first, which is the header.

    Return their total length, or `_COMPRESSED` if a block is not stored. The end-of-file block pads the vector loads.
    """
    offset = 0
    output_length = 0
    while offset + _BLOCK_OVERHEAD_BYTES < len(data):
        block = get_pointer(data, offset)
        content_bytes = read_uint_le(block, _CONTENT_SIZE_OFFSET, 2)
        if read_uint_le(block, _BLOCK_SIZE_OFFSET, 2) + 1 != content_bytes + _BLOCK_OVERHEAD_BYTES:
            return _COMPRESSED
        if offset:
            # The target is behind the source by more than a vector, so a store overwrites only bytes that were read.
            for start in range(0, content_bytes, _VECTOR_BYTES):
                store(data, output_length + start, load(block, _CONTENT_OFFSET + start, _VECTOR_BYTES))
            output_length += content_bytes
        offset += content_bytes + _BLOCK_OVERHEAD_BYTES
    return output_length
