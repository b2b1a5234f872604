"""The division of a job's memory, so that the memory limit holds for any input."""

from dataclasses import dataclass

from genokern.kmers.counting.operations import ENCODING, PARTITION_COUNTING
from genokern.kmers.counting.records import RECORD_BYTES
from genokern.runtime.placement import CPU_TARGET, MAX_ACCELERATOR_WORKERS, Placement
from genokern.runtime.runtime import Runtime

_MIN_BYTES_PER_THREAD = 64 * 2**20
# A thread has four scratch buffers, each with a margin of a quarter, and up to four results in flight.
_BUFFERS_PER_THREAD = 10
# While encoding, the unit is a block of text. The records of short k-mers take up to six times the bytes of a block.
_BLOCKS_PER_THREAD = 40
# Each block's records then have a file, which is opened again for every partition, so fewer blocks are faster.
_FILE_BACKED_BLOCK_BYTES = 16 * 2**20
_MAX_READ_BYTES = 2**29
_MAX_BUFFER_RECORDS = 2**24
_MAX_DEVICE_TABLE_SLOTS = 2**27
_HOST_PLACEMENT = Placement((CPU_TARGET,))


@dataclass(frozen=True)
class CountingBudget:
    """The sizes of a job's buffers and stores."""

    thread_count: int
    block_bytes: int
    """The size of a task's block of reads."""
    max_record_bytes: int
    """The size limit of one record of an input file."""
    buffer_records: int
    """The capacity of one scratch buffer of a thread."""
    partition_bytes: int
    """The host memory for super-k-mers until they are counted. The counted k-mers get half as much."""
    free_bytes: int
    """The host memory for other data of the job, after it has counted."""
    device_partition_bytes: int = 0
    """The GPU memory for super-k-mers until they are counted."""
    device_table_slots: int = 0
    """The size limit of a hash table in GPU memory, or 0 if the tables are in host memory."""


def plan_memory_budget(
    runtime: Runtime, placement: Placement = _HOST_PLACEMENT, has_partition_files: bool = False
) -> CountingBudget:
    """Return the budget of a job on `placement`, or raise an `InputError` if `runtime` has too little memory.

    Half of the usable memory goes to the threads, whose number is reduced if necessary, and half to the partitions.
    `has_partition_files` is whether each block's super-k-mers are written to a file.
    """
    min_bytes = placement.process_bytes + 2 * _MIN_BYTES_PER_THREAD * placement.min_worker_count
    runtime.require_memory(min_bytes, f"counting k-mers on {placement}")
    half_bytes = (runtime.get_usable_memory(min_bytes) - placement.process_bytes) // 2
    thread_count = min(runtime.thread_count, half_bytes // _MIN_BYTES_PER_THREAD)
    worker_bytes = half_bytes // max(thread_count, placement.min_worker_count)

    max_block_bytes = placement.get_implementation(ENCODING).get_task_limits(None)
    if has_partition_files:
        max_block_bytes = max(max_block_bytes, _FILE_BACKED_BLOCK_BYTES)
    device_bytes = (placement.get_device_memory() or 0) if placement.supports(PARTITION_COUNTING) else 0
    return CountingBudget(
        thread_count=thread_count,
        block_bytes=min(worker_bytes // _BLOCKS_PER_THREAD, max_block_bytes),
        max_record_bytes=min(worker_bytes // 8, _MAX_READ_BYTES),
        buffer_records=min(worker_bytes // (_BUFFERS_PER_THREAD * RECORD_BYTES), _MAX_BUFFER_RECORDS),
        partition_bytes=half_bytes * 2 // 3,
        free_bytes=runtime.memory_bytes - placement.process_bytes - half_bytes,
        device_partition_bytes=device_bytes // 3,
        device_table_slots=min(device_bytes // (8 * MAX_ACCELERATOR_WORKERS * RECORD_BYTES), _MAX_DEVICE_TABLE_SLOTS),
    )
