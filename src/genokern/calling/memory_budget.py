"""The host memory of a calling job, which limits its thread count."""

from genokern.runtime.limits import PROCESS_BYTES
from genokern.runtime.runtime import Runtime

# A thread with full buffers, and its fetch process.
_BYTES_PER_THREAD = 300 * 2**20
# This process and each fetch process load the header, the index and the reference's index.
_BYTES_PER_CONTIG = 1200
_BYTES_PER_INDEX_BYTE = 4


class CallingMemoryBudget:
    """The memory that a job needs beside its threads, validated against the limit of `runtime` as it grows.

    Attributes:
        runtime: The job's runtime, with no more threads than the unreserved memory allows.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._shared_bytes = PROCESS_BYTES
        self._index_bytes = 0
        self.reserve_bytes(0, "calling variants")

    def reserve_bytes(self, byte_count: int, purpose: str) -> None:
        """Reserve `byte_count` bytes. Raise an `InputError` that names `purpose` if no thread fits beside them."""
        self._shared_bytes += byte_count
        process_bytes = self._shared_bytes + self._index_bytes
        thread_bytes = _BYTES_PER_THREAD + self._index_bytes
        self.runtime.require_memory(process_bytes + thread_bytes, purpose)
        self.runtime = self.runtime.with_max_threads((self.runtime.memory_bytes - process_bytes) // thread_bytes)

    def reserve_indexes(self, contig_count: int, index_bytes: int) -> None:
        """Set the memory that every process needs for `contig_count` contigs and an index of `index_bytes`."""
        self._index_bytes = contig_count * _BYTES_PER_CONTIG + index_bytes * _BYTES_PER_INDEX_BYTE
        self.reserve_bytes(0, f"calling variants with {contig_count:,} contigs")
