"""Encoding, dense counting and Bloom filter look-ups through OpenCL. The host parses and packs the reads.

OpenCL 1.2 has no 64-bit atomics, so there is no `PartitionCounter`, and the CPU counts the partitions.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import WORD_BASES
from genokern.formats.reads.fastx_parser import PADDING
from genokern.jit.cpu import get_python_function
from genokern.kmers.counting import scratch_buffers, superkmers
from genokern.kmers.counting.backends.cpu_encoding import pack_bases, parse_block
from genokern.kmers.counting.chunks import Chunk
from genokern.kmers.counting.records import BIN_COUNT, BIN_SHIFT, KEY, RECORD_WORDS, VALUE, allocate_records
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.tasks import BlockResult, EncodingTask
from genokern.runtime.backends.opencl import OpenClKernel, OpenClQueue, get_queue
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

_MAX_BLOCK_BYTES = 8 * 2**20
_THREADS = 256
# Runs end at multiples of this, which bounds the work of one work-item.
_TILE_BASES = 1024
_SOURCES = (Path(__file__).with_name("superkmers.cl"),)
_MACROS = (
    ("WORD_BASES", WORD_BASES),
    ("TILE_BASES", _TILE_BASES),
    ("HALO_BASES", superkmers.MAX_MMERS_PER_KMER),
    ("RECORD_WORDS", RECORD_WORDS),
    ("KEY", KEY),
    ("VALUE", VALUE),
    ("BIN_COUNT", BIN_COUNT),
    ("BIN_SHIFT", BIN_SHIFT),
    ("MINIMIZER_SHIFT", superkmers.MINIMIZER_SHIFT),
    ("SAMPLE_SHIFT", superkmers.SAMPLE_SHIFT),
    ("KMER_COUNT_SHIFT", superkmers.KMER_COUNT_SHIFT),
    ("TAIL_BITS", superkmers.TAIL_BITS),
    ("MMER_HASH_SEED", f"{superkmers.MMER_HASH_SEED}u"),
    ("MMER_HASH_MULTIPLIER", f"{superkmers.MMER_HASH_MULTIPLIER}u"),
    ("PARTITION_HASH_MULTIPLIER", f"{superkmers.PARTITION_HASH_MULTIPLIER}ul"),
    ("MIX_HASH_MULTIPLIER", "0xD6E8FEB86659FD93ul"),
)


class _PackedBases(NamedTuple):
    """Packed bases in device memory. The fields are the first three arguments of the kernels that read them."""

    words: Any
    ambiguity_masks: Any
    base_count: int


class SuperkmerEncoder(Implementation[CountingSettings, EncodingTask, BlockResult[Chunk]]):
    """Converts reads to super-k-mers: one launch counts each bin's records, and a second writes them."""

    def get_task_limits(self, workload: None) -> int:
        return _MAX_BLOCK_BYTES

    def execute_task(self, worker: Worker, inputs: CountingSettings, task: EncodingTask) -> BlockResult[Chunk]:
        queue = get_queue(worker)
        bases, parse_result = parse_block(worker, task.block, inputs.min_quality)
        packed_bases = _upload_bases(worker, bases)
        base_count = packed_bases.base_count
        minimizers = queue.get_scratch_buffer(scratch_buffers.DEVICE_MINIMIZERS, (base_count + _THREADS,), np.uint32)
        _launch_kernel(queue, "find_minimizers", base_count, *packed_bases, inputs.k, inputs.minimizer, minimizers)

        def bin_superkmers(cursors: Any, records: Any, is_writing: bool) -> None:
            max_run_length = get_python_function(superkmers.get_max_run_length)(inputs)
            source = (packed_bases.words, minimizers, base_count, max_run_length, task.sample_index)
            _launch_kernel(queue, "bin_superkmers", base_count, *source, cursors, records, int(is_writing))

        host_cursors = worker.get_scratch_buffer("cursors", (BIN_COUNT + 1,), np.int32)
        cursors = queue.get_zeroed_buffer("cursors", host_cursors.shape, np.int32)
        bin_superkmers(cursors, cursors, is_writing=False)
        queue.download(cursors, host_cursors)
        kmer_count = int(host_cursors[BIN_COUNT])
        offsets = np.append(0, np.cumsum(host_cursors[:BIN_COUNT], dtype=np.int64))

        host_cursors[:] = offsets
        records = allocate_records(int(offsets[-1]))
        device_records = queue.get_scratch_buffer("output records", records.shape, np.uint64)
        bin_superkmers(queue.upload_to_scratch("cursors", host_cursors), device_records, is_writing=True)
        pinned_records = worker.get_scratch_buffer(scratch_buffers.SUPERKMER_RECORDS, records.shape, np.uint64)
        queue.download(device_records, pinned_records)
        records[:] = pinned_records
        return BlockResult(Chunk(records, offsets), parse_result, task.sample_index, kmer_count)


class DenseCounter(Implementation[CountingSettings, EncodingTask, BlockResult[NDArray[np.uint32]]]):
    """Counts the short k-mers of a block with atomic increments."""

    def execute_task(
        self, worker: Worker, inputs: CountingSettings, task: EncodingTask
    ) -> BlockResult[NDArray[np.uint32]]:
        queue = get_queue(worker)
        bases, parse_result = parse_block(worker, task.block, inputs.min_quality)
        counts = np.empty(4**inputs.k, np.uint32)
        device_counts = queue.get_zeroed_buffer("counts", counts.shape, np.uint32)
        packed_bases = _upload_bases(worker, bases)
        arguments = (*packed_bases, inputs.k, inputs.canonical, device_counts)
        _launch_kernel(queue, "count_densely", packed_bases.base_count, *arguments)
        queue.download(device_counts, counts)
        return BlockResult(counts, parse_result, task.sample_index, int(counts.sum()))


def find_filter_hits(
    worker: Worker, bases: NDArray[np.uint8], k: int, filter_words: NDArray[np.uint64]
) -> NDArray[np.int64]:
    """Return the sorted positions in `bases` of the canonical `k`-mers that the Bloom filter `filter_words` contains.

    `bases` is from `parse_block`. The filter is uploaded once for each stage.
    """
    queue = get_queue(worker)
    device_filter = worker.cache.get_or_build("filter", lambda: queue.upload_to_new_buffer(filter_words))
    device_positions = queue.get_scratch_buffer(scratch_buffers.DEVICE_HIT_POSITIONS, bases.shape, np.int32)
    hit_count = np.empty(1, np.int32)
    device_hit_count = queue.get_zeroed_buffer("hit count", hit_count.shape, np.int32)
    packed_bases = _upload_bases(worker, bases)
    arguments = (*packed_bases, k, device_filter, len(filter_words), device_positions, device_hit_count)
    _launch_kernel(queue, "find_filter_hits", len(bases), *arguments)
    queue.download(device_hit_count, hit_count)
    positions = np.empty(hit_count[0], np.int32)
    queue.download(device_positions, positions)
    return np.sort(positions).astype(np.int64)


def _upload_bases(worker: Worker, bases: NDArray[np.uint8]) -> _PackedBases:
    """Return `bases` from `parse_block`, packed and uploaded to the device of `worker`."""
    queue = get_queue(worker)
    words, ambiguity_masks = pack_bases(worker, bases)
    return _PackedBases(
        queue.upload_to_scratch("words", words),
        queue.upload_to_scratch("ambiguity masks", ambiguity_masks),
        len(bases) - PADDING,
    )


def _launch_kernel(queue: OpenClQueue, kernel_name: str, item_count: int, *arguments: Any) -> None:
    """Enqueue the kernel `kernel_name` with `arguments` on more than `item_count` work-items."""
    kernel = queue.device.fit_kernel(OpenClKernel(_SOURCES, kernel_name, _THREADS, _MACROS))
    queue.launch(kernel, (item_count // kernel.threads + 1, 1), *arguments)
