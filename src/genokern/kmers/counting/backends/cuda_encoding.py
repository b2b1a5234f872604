"""Converting reads to super-k-mers on an NVIDIA GPU."""

import numpy as np

from genokern.dna.encoding import WORD_BASES, pack_word
from genokern.formats.reads.fastx_parser import PADDING
from genokern.jit.atomics import fetch_add
from genokern.jit.cuda import PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import get_block_x, get_shared_memory, get_thread_index, sync_block
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, get_pointer
from genokern.jit.vector import extract_lane, splat
from genokern.kmers.counting import superkmers
from genokern.kmers.counting.backends.cuda_binning import (
    compute_bin_offsets,
    download_records,
    reserve_record,
    write_bins,
)
from genokern.kmers.counting.backends.cuda_grid import THREADS, compute_grid, compute_prefix_sum
from genokern.kmers.counting.backends.cuda_parsing import parse_block
from genokern.kmers.counting.chunks import Chunk, DeviceRecords
from genokern.kmers.counting.records import BIN_COUNT, RECORD_BYTES, RECORD_WORDS, get_record
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.tasks import BlockResult, EncodingTask
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.workers import Worker

_TILE_BASES = 8 * THREADS
_TILE_MMERS = _TILE_BASES + superkmers.MAX_MMERS_PER_KMER


def pack_bases(worker: Worker, bases: CudaBuffer, base_count: int) -> tuple[CudaBuffer, CudaBuffer]:
    """Return the packed words and the ambiguity masks of `base_count` `bases` from `parse_block`."""
    queue = get_queue(worker)
    word_count = (base_count + PADDING) // WORD_BASES
    words = queue.get_scratch_buffer("words", (word_count,), np.uint32)
    ambiguity_masks = queue.get_scratch_buffer("ambiguity masks", (word_count,), np.uint16)
    queue.launch(pack_words, compute_grid(word_count), bases, word_count, words, ambiguity_masks)
    return words, ambiguity_masks


def encode_block(worker: Worker, settings: CountingSettings, task: EncodingTask) -> BlockResult[Chunk]:
    """Return the super-k-mers of the block of `task`, in GPU memory if the task allows it."""
    queue = get_queue(worker)
    bases, parse_result = parse_block(worker, task.block, settings.min_quality)
    base_count = parse_result.output_length
    words, ambiguity_masks = pack_bases(worker, bases, base_count)

    def launch_binning(cursors: CudaBuffer, records: CudaBuffer, is_writing: bool) -> None:
        source = (words, ambiguity_masks, base_count, settings, task.sample_index)
        queue.launch(bin_superkmers, compute_grid(base_count, _TILE_BASES), *source, cursors, records, is_writing)

    offsets, kmer_count = compute_bin_offsets(worker, launch_binning)
    record_count = int(offsets[-1])
    if task.stays_on_device:
        records = queue.allocate(record_count * RECORD_BYTES)
    else:
        records = queue.get_scratch_buffer("output records", (record_count, RECORD_WORDS), np.uint64)
    write_bins(worker, launch_binning, offsets, records)
    queue.synchronize()
    if task.stays_on_device:
        chunk = Chunk(DeviceRecords(records.address, owner=records), offsets)
    else:
        # The batches fit the pinned buffer that the block's text was in.
        chunk = Chunk(
            download_records(worker, records, record_count, task.block.padded_length // RECORD_BYTES), offsets
        )
    return BlockResult(chunk, parse_result, task.sample_index, kmer_count)


@cuda_kernel(PointerTo(np.uint8), np.int64, PointerTo(np.uint32), PointerTo(np.uint16), threads=THREADS)
def pack_words(bases: Pointer, word_count: int, words: Pointer, ambiguity_masks: Pointer) -> None:
    """Fill `word_count` `words` and `ambiguity_masks` from 16 of `bases` each, with one thread for each word."""
    word_index = get_block_x() * THREADS + get_thread_index()
    if word_index < word_count:
        words[word_index], ambiguity_masks[word_index] = pack_word(bases, WORD_BASES * word_index)


@cuda_kernel(
    PointerTo(np.uint32),
    PointerTo(np.uint16),
    np.int64,
    CountingSettings,
    np.int64,
    PointerTo(np.int64),
    PointerTo(np.uint64),
    np.int64,
    threads=THREADS,
    shared_bytes=4 * (_TILE_MMERS + _TILE_BASES),
)
def bin_superkmers(
    words: Pointer,
    ambiguity_masks: Pointer,
    base_count: int,
    settings: CountingSettings,
    sample_index: int,
    cursors: Pointer,
    records: Pointer,
    is_writing: int,
) -> None:
    """Reserve a record in `cursors` for each super-k-mer, and write it to `records` if `is_writing`.

    `words` and `ambiguity_masks` cover `base_count` bases and the parser's `PADDING`. A thread block finds the
    minimizers of one tile, and the thread at the start of each run bins it. `cursors[BIN_COUNT]` counts the k-mers.
    """
    hashes = get_shared_memory(np.uint32)
    minimizers = get_pointer(hashes, _TILE_MMERS)
    tile_start = get_block_x() * _TILE_BASES
    thread = get_thread_index()
    for iteration in rolled((_TILE_MMERS - thread + THREADS - 1) // THREADS):
        position = tile_start + iteration * THREADS + thread
        mmer_hash = np.uint32(0)
        if position < base_count:
            offsets = splat(np.uint32(position & WORD_BASES - 1), 1)
            word_index = position // WORD_BASES
            mmer_hash = extract_lane(superkmers.hash_mmers(words, ambiguity_masks, word_index, offsets, settings), 0)
        hashes[position - tile_start] = mmer_hash
    sync_block()

    for iteration in rolled(_TILE_BASES // THREADS):
        window = get_pointer(hashes, iteration * THREADS + thread)
        min_hash = window[0]
        for offset in rolled(superkmers.count_mmers_per_kmer(settings)):
            min_hash = min(min_hash, window[offset])
        minimizers[iteration * THREADS + thread] = min_hash
    sync_block()

    kmer_count = 0
    for iteration in rolled(_TILE_BASES // THREADS):
        start = iteration * THREADS + thread
        minimizer = minimizers[start]
        stop = start + 1
        if minimizer == 0 or (start and minimizers[start - 1] == minimizer):
            continue
        while stop < _TILE_BASES and minimizers[stop] == minimizer:
            stop += 1
        kmer_count += stop - start
        while start < stop:
            run_length = min(stop - start, superkmers.get_max_run_length(settings))
            record = get_record(records, reserve_record(cursors, superkmers.compute_partition_key(minimizer)))
            if is_writing:
                superkmers.write_record(record, words, tile_start + start, run_length, minimizer, sample_index)
            start += run_length
    block_kmer_count = compute_prefix_sum(kmer_count)
    if thread == THREADS - 1:
        fetch_add(get_pointer(cursors, BIN_COUNT), block_kmer_count)
