"""The state that the readers of one study share."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from genokern.input_summary import InputSummary
from genokern.io.input_streams import read_line_blocks
from genokern.io.paths import PathLike
from genokern.runtime.runtime import Runtime

BASE_MEMORY_BYTES = 300 << 20
"""The memory of the interpreter, the compiler and buffers of a fixed size."""
_QUEUED_BLOCKS_PER_THREAD = 4


@dataclass
class LoadContext:
    """The runtime of a job, the summary of its input, and the memory that the loaded input occupies."""

    runtime: Runtime
    """Provides the memory limit and the threads."""
    input_summary: InputSummary = field(default_factory=InputSummary)
    reserved_bytes: int = BASE_MEMORY_BYTES

    def require_memory(self, byte_count: int, purpose: str) -> None:
        """Raise an `InputError` that names `purpose` unless a temporary allocation of `byte_count` bytes fits."""
        self.runtime.require_memory(self.reserved_bytes + byte_count, purpose)

    def reserve_memory(self, byte_count: int, purpose: str) -> None:
        """Account for `byte_count` bytes that stay allocated, or raise an `InputError` that names `purpose`."""
        self.require_memory(byte_count, purpose)
        self.reserved_bytes += byte_count

    def read_blocks(self, path: PathLike, expansion: int = 4) -> Iterator[tuple[bytes, int]]:
        """Yield the `read_line_blocks` of `path`, after checking that all threads can parse blocks of their size.

        Parsing a block takes `expansion` times its size in memory.
        """
        max_block_bytes = 0
        total_bytes = 0
        for text, line_offset in read_line_blocks(path, self.runtime.thread_count):
            max_block_bytes = max(max_block_bytes, len(text))
            total_bytes += len(text)
            queued_bytes = min(total_bytes, self.runtime.thread_count * _QUEUED_BLOCKS_PER_THREAD * max_block_bytes)
            self.require_memory(queued_bytes * expansion, f"reading {path}")
            yield text, line_offset
