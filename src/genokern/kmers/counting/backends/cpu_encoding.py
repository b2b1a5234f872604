"""Converting reads to super-k-mers on a CPU, with adjacent positions in the SIMD lanes."""

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import WORD_BASES, pack_word, select_minimum
from genokern.formats.reads.fastx_parser import PADDING, ParseResult
from genokern.formats.reads.read_blocks import BlockBatch, ReadBlock
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros, to_int64
from genokern.jit.loops import rolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import create_lane_indices, load, movemask, store
from genokern.kmers.counting import scratch_buffers, superkmers
from genokern.kmers.counting.chunks import Chunk, partition_records
from genokern.kmers.counting.records import RECORD_WORDS, Records, get_record
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.tasks import BlockResult, EncodingTask
from genokern.runtime.workers import Worker

_TILE_BASES = 1024
# One vector precedes a tile's minimizers, and the windows of its last k-mers read past them.
_TILE_BUFFER_SIZE = _TILE_BASES + 6 * WORD_BASES
_MASK_BITS = 64


def parse_block(
    worker: Worker, block: ReadBlock | BlockBatch, min_quality: int, lowercase_below: int = 0
) -> tuple[NDArray[np.uint8], ParseResult]:
    """Return the bases of `block`, followed by `PADDING` zeros, and the parser's result.

    Reads that fail `min_quality` are excluded, and bases with a quality below `lowercase_below` are in lower case.
    """
    text = worker.get_scratch_buffer(scratch_buffers.TEXT, (block.padded_length,), np.uint8)
    bases = worker.get_scratch_buffer(scratch_buffers.PARSED_BASES, text.shape, np.uint8)
    block.load_text(text)
    parse_result = block.parse_text(text, bases, min_quality, lowercase_below)
    return bases[: parse_result.output_length + PADDING], parse_result


def pack_bases(worker: Worker, bases: NDArray[np.uint8]) -> tuple[NDArray[np.uint32], NDArray[np.uint16]]:
    """Return the packed words and the ambiguity masks of `bases` from `parse_block`."""
    words = worker.get_scratch_buffer(scratch_buffers.PACKED_BASES, (len(bases) // WORD_BASES,), np.uint32)
    ambiguity_masks = worker.get_scratch_buffer(scratch_buffers.AMBIGUITY_MASKS, words.shape, np.uint16)
    _pack_words(bases, words, ambiguity_masks)
    return words, ambiguity_masks


def encode_block(worker: Worker, settings: CountingSettings, task: EncodingTask) -> BlockResult[Chunk]:
    """Return the super-k-mers of the block of `task`."""
    bases, parse_result = parse_block(worker, task.block, settings.min_quality)
    # The worst case is a record for each base, but untouched pages take no memory.
    records = worker.get_scratch_buffer(scratch_buffers.SUPERKMER_RECORDS, (len(bases), RECORD_WORDS), np.uint64)
    words, ambiguity_masks = pack_bases(worker, bases)
    record_count, kmer_count = _find_superkmers(
        words, ambiguity_masks, parse_result.output_length, settings, task.sample_index, records
    )
    return BlockResult(partition_records(records[:record_count]), parse_result, task.sample_index, kmer_count)


@kernel
def _pack_words(bases: NDArray[np.uint8], words: NDArray[np.uint32], ambiguity_masks: NDArray[np.uint16]) -> None:
    """Fill `words` and `ambiguity_masks`, which have equal lengths, from 16 of `bases` for each element."""
    source = get_pointer(bases, 0)
    word_target = get_pointer(words, 0)
    mask_target = get_pointer(ambiguity_masks, 0)
    for word_index in rolled(len(words)):
        word_target[word_index], mask_target[word_index] = pack_word(source, WORD_BASES * word_index)


@inline
def _find_minimizers(
    words: Pointer, ambiguity_masks: Pointer, position_count: int, settings: CountingSettings, minimizers: Pointer
) -> None:
    """Write the `minimizers` of the k-mers at `position_count` positions, by doubling the width of a minimum filter."""
    offsets = create_lane_indices(np.uint32, WORD_BASES)
    window_width = superkmers.count_mmers_per_kmer(settings)
    vector_count = position_count // WORD_BASES + 2
    for word_index in rolled(vector_count):
        hashes = superkmers.hash_mmers(words, ambiguity_masks, word_index, offsets, settings)
        store(minimizers, WORD_BASES * word_index, hashes)
    filter_width = 1
    while filter_width < window_width:
        step = min(filter_width, window_width - filter_width)
        for word_index in rolled(vector_count):
            window = get_pointer(minimizers, WORD_BASES * word_index)
            store(window, 0, select_minimum(load(window, 0, offsets), load(window, step, offsets)))
        filter_width += step


@kernel
def _find_superkmers(
    words: NDArray[np.uint32],
    ambiguity_masks: NDArray[np.uint16],
    base_count: int,
    settings: CountingSettings,
    sample_index: int,
    records: Records,
) -> tuple[int, int]:
    """Write the super-k-mers of `base_count` packed bases to `records`. Return the record and k-mer counts.

    `words` and `ambiguity_masks` cover the parser's `PADDING` too, and `records` has a row for each of their bases.
    """
    tile_buffer = allocate_stack(np.uint32, _TILE_BUFFER_SIZE)
    minimizers = get_pointer(tile_buffer, WORD_BASES)
    source = get_pointer(words, 0)
    target = get_pointer(records, 0)
    max_run_length = superkmers.get_max_run_length(settings)
    run_start = 0
    minimizer = 0
    record_count = 0
    kmer_count = 0
    for tile_start in range(0, base_count + 1, _TILE_BASES):
        tile_length = min(_TILE_BASES, (base_count - tile_start | _MASK_BITS - 1) + 1)
        word_index = tile_start // WORD_BASES
        tile_masks = get_pointer(ambiguity_masks, word_index)
        _find_minimizers(get_pointer(source, word_index), tile_masks, tile_length, settings, minimizers)
        minimizers[-1] = minimizer
        for mask_start in range(0, tile_length, _MASK_BITS):
            change_mask = movemask(
                load(minimizers, mask_start, _MASK_BITS) != load(minimizers, mask_start - 1, _MASK_BITS)
            )
            while change_mask:
                offset = mask_start + count_trailing_zeros(change_mask)
                change_mask &= change_mask - 1
                run_length = tile_start + offset - run_start if minimizer else 0
                kmer_count += run_length
                while run_length > max_run_length:
                    record = get_record(target, record_count)
                    superkmers.write_record(record, source, run_start, max_run_length, minimizer, sample_index)
                    run_start += max_run_length
                    run_length -= max_run_length
                    record_count += 1
                # Writing the empty record of an ambiguous run and overwriting it is faster than a branch.
                record = get_record(target, record_count)
                superkmers.write_record(record, source, run_start, run_length, minimizer, sample_index)
                record_count += run_length > 0
                run_start = tile_start + offset
                minimizer = to_int64(minimizers[offset])
    return record_count, kmer_count
