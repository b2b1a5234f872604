"""Parsing FASTA and four-line FASTQ on an NVIDIA GPU, with the same output as the host's `fastx_parser`.

Each line contributes a prefix to the output: a header its marker, a sequence all its bases, and other lines nothing.
A span is the 32 bytes of text that one word of a bit mask covers.
"""

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PHRED_OFFSET
from genokern.formats.reads.fastx_parser import (
    CARRIAGE_RETURN,
    COMMENT_MARKER,
    FASTA_MARKER,
    FASTQ_MARKER,
    LINE_FEED,
    PADDING,
    PLUS,
    SPACE,
    TITLE_MARKER,
    ParseResult,
    is_low_quality,
    is_marker,
)
from genokern.formats.reads.read_blocks import BlockBatch, ReadBlock
from genokern.jit.atomics import fetch_add
from genokern.jit.cpu import inline
from genokern.jit.cuda import PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import get_block_x, get_thread_index
from genokern.jit.integer_intrinsics import count_trailing_zeros, popcount, to_int64
from genokern.jit.memory import Pointer, get_pointer
from genokern.jit.vector import load, movemask
from genokern.kmers.counting import scratch_buffers
from genokern.kmers.counting.backends.cuda_grid import (
    PREFIX_SUM_SHARED_BYTES,
    THREADS,
    compute_grid,
    compute_prefix_sum,
    count_blocks,
)
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.workers import Worker

_SPAN_BYTES = 32

# The layout of the int64 array `statistics`.
_IRREGULAR_FLAG = 0
_READ_COUNT = 1
_DROPPED_READ_COUNT = 2
_STATISTICS_WORDS = 3

# The lines of a FASTQ record.
_HEADER_LINE = 0
_SEQUENCE_LINE = 1
_SEPARATOR_LINE = 2
_QUALITY_LINE = 3
_RECORD_LINE_MASK = 3

_UINT8_ARRAY = PointerTo(np.uint8)
_UINT32_ARRAY = PointerTo(np.uint32)
_INT64_ARRAY = PointerTo(np.int64)


def parse_block(worker: Worker, block: ReadBlock | BlockBatch, min_quality: int) -> tuple[CudaBuffer, ParseResult]:
    """Return the bases of the reads of `block` that pass `min_quality`, followed by `PADDING` zeros, and their totals.

    The host parses batches of files, RNA and irregular text: wrapped FASTQ, whitespace inside lines, and errors.
    """
    host_text = worker.get_scratch_buffer(scratch_buffers.TEXT, (block.padded_length,), np.uint8)
    block.load_text(host_text)
    if isinstance(block, BlockBatch) or block.is_rna:
        return _parse_on_host(worker, block, host_text, min_quality)
    return _parse_on_device(worker, block, host_text, min_quality) or _parse_on_host(
        worker, block, host_text, min_quality
    )


def _parse_on_host(
    worker: Worker, block: ReadBlock | BlockBatch, host_text: NDArray[np.uint8], min_quality: int
) -> tuple[CudaBuffer, ParseResult]:
    """Return the result of `parse_block` for `block`, whose text is in `host_text`, from the host's parser."""
    host_bases = worker.get_scratch_buffer(scratch_buffers.PARSED_BASES, host_text.shape, np.uint8)
    parse_result = block.parse_text(host_text, host_bases, min_quality)
    return get_queue(worker).upload_to_scratch(
        "bases", host_bases[: parse_result.output_length + PADDING]
    ), parse_result


def _parse_on_device(
    worker: Worker, block: ReadBlock, host_text: NDArray[np.uint8], min_quality: int
) -> tuple[CudaBuffer, ParseResult] | None:
    """Return the result of `parse_block` for `block`, whose text is in `host_text`, or None if it is irregular."""
    queue = get_queue(worker)
    # The loaded text is followed by a line feed, which is included if the last line has none.
    text_length = block.length + int(block.length > 0 and host_text[block.length - 1] != LINE_FEED)
    text = queue.upload_to_scratch(scratch_buffers.DEVICE_TEXT, host_text)

    span_count = text_length // _SPAN_BYTES + 1
    span_grid = compute_grid(span_count)
    line_feed_masks = queue.get_scratch_buffer("line feed masks", (span_count,), np.uint32)
    low_quality_masks = queue.get_scratch_buffer("low quality masks", (span_count,), np.uint32)
    span_lines = queue.get_scratch_buffer("span lines", (span_count,), np.uint32)
    line_counts = queue.get_scratch_buffer("block line counts", span_grid, np.int64)
    min_byte = PHRED_OFFSET + min_quality
    queue.launch(mark_bytes, span_grid, text, text_length, min_byte, line_feed_masks, low_quality_masks, line_counts)
    first_lines, line_count = _compute_block_offsets(worker, line_counts, count_blocks(span_count))

    line_grid = compute_grid(line_count)
    line_starts = queue.get_scratch_buffer("line starts", (line_count + 1,), np.uint32)
    output_lengths = queue.get_scratch_buffer("output lengths", (line_count + 1,), np.uint32)
    output_offsets = queue.get_scratch_buffer("output offsets", (line_count + 1,), np.uint32)
    queue.launch(index_lines, span_grid, line_feed_masks, span_count, first_lines, span_lines, line_starts)
    block_lengths = queue.get_scratch_buffer("block output lengths", line_grid, np.int64)
    statistics = queue.get_zeroed_buffer("parser statistics", (_STATISTICS_WORDS,), np.int64)
    lines = (text, line_starts, line_count, block.is_fastq, low_quality_masks)
    queue.launch(measure_lines, line_grid, *lines, output_lengths, output_offsets, block_lengths, statistics)
    block_offsets, base_count = _compute_block_offsets(worker, block_lengths, count_blocks(line_count))

    bases = queue.get_zeroed_buffer("bases", (base_count + PADDING,), np.uint8)
    line_index = (line_feed_masks, span_lines, line_starts, output_lengths, output_offsets, block_offsets)
    queue.launch(
        copy_bases, compute_grid(text_length), text, text_length, block.is_fastq, *line_index, bases, statistics
    )
    host_statistics = worker.get_scratch_buffer("parser statistics", (_STATISTICS_WORDS,), np.int64)
    queue.download(statistics, host_statistics)
    if host_statistics[_IRREGULAR_FLAG]:
        return None
    read_count = int(host_statistics[_READ_COUNT]) - block.is_continuation
    return bases, ParseResult(base_count, read_count, int(host_statistics[_DROPPED_READ_COUNT]))


def _compute_block_offsets(worker: Worker, block_sums: CudaBuffer, block_count: int) -> tuple[CudaBuffer, int]:
    """Return the exclusive prefix sums of `block_count` `block_sums`, valid until the next call, and their total."""
    queue = get_queue(worker)
    offsets = worker.get_scratch_buffer("block offsets", (block_count + 1,), np.int64)
    queue.download(block_sums, offsets[1:])
    offsets[0] = 0
    np.cumsum(offsets, out=offsets)
    return queue.upload_to_scratch("block offsets", offsets), int(offsets[-1])


@cuda_kernel(
    _UINT8_ARRAY,
    np.int64,
    np.int64,
    _UINT32_ARRAY,
    _UINT32_ARRAY,
    _INT64_ARRAY,
    threads=THREADS,
    shared_bytes=PREFIX_SUM_SHARED_BYTES,
)
def mark_bytes(
    text: Pointer,
    text_length: int,
    min_byte: int,
    line_feed_masks: Pointer,
    low_quality_masks: Pointer,
    line_counts: Pointer,
) -> None:
    """Write each span's bit masks of the line feeds and of the bytes below `min_byte`, with one thread for each span.

    `text` has a span of padding after `text_length`. `line_counts` receives each thread block's number of line feeds.
    """
    span_index = get_block_x() * THREADS + get_thread_index()
    span_start = _SPAN_BYTES * span_index
    line_feed_mask = 0
    if span_start <= text_length:
        span = load(text, span_start, _SPAN_BYTES)
        line_feed_mask = movemask(span == LINE_FEED) & (1 << min(text_length - span_start, _SPAN_BYTES)) - 1
        line_feed_masks[span_index] = line_feed_mask
        low_quality_masks[span_index] = movemask(span < min_byte)
    line_count = compute_prefix_sum(popcount(line_feed_mask))
    if get_thread_index() == THREADS - 1:
        line_counts[get_block_x()] = line_count


@cuda_kernel(
    _UINT32_ARRAY,
    np.int64,
    _INT64_ARRAY,
    _UINT32_ARRAY,
    _UINT32_ARRAY,
    threads=THREADS,
    shared_bytes=PREFIX_SUM_SHARED_BYTES,
)
def index_lines(
    line_feed_masks: Pointer, span_count: int, first_lines: Pointer, span_lines: Pointer, line_starts: Pointer
) -> None:
    """Write to `span_lines` the line in which each of `span_count` spans starts, with one thread for each span.

    `first_lines` has that line for each thread block. `line_starts` receives each line's position, then the text's end.
    """
    span_index = get_block_x() * THREADS + get_thread_index()
    line_feed_mask = to_int64(line_feed_masks[span_index]) if span_index < span_count else 0
    line = first_lines[get_block_x()] + compute_prefix_sum(popcount(line_feed_mask)) - popcount(line_feed_mask)
    if span_index < span_count:
        span_lines[span_index] = line
    if span_index == 0:
        line_starts[0] = 0
    while line_feed_mask:
        line += 1
        line_starts[line] = _SPAN_BYTES * span_index + count_trailing_zeros(line_feed_mask) + 1
        line_feed_mask &= line_feed_mask - 1


@inline
def _get_line_length(text: Pointer, line_starts: Pointer, line: int) -> int:
    """Return the length of `line` in `text`, without its LF or CRLF."""
    length = to_int64(line_starts[line + 1]) - to_int64(line_starts[line]) - 1
    return length - (length > 0 and text[to_int64(line_starts[line + 1]) - 2] == CARRIAGE_RETURN)


@inline
def _count_set_bits(masks: Pointer, start: int, stop: int) -> int:
    """Return the number of set bits of `masks` from the position `start` up to `stop`."""
    set_count = 0
    while start < stop:
        bit_offset = start & _SPAN_BYTES - 1
        bit_count = min(_SPAN_BYTES - bit_offset, stop - start)
        set_count += popcount(to_int64(masks[start // _SPAN_BYTES]) >> bit_offset & (1 << bit_count) - 1)
        start += bit_count
    return set_count


@inline
def _measure_fastq_line(
    text: Pointer, line_starts: Pointer, line: int, low_quality_masks: Pointer, statistics: Pointer
) -> int:
    """Return the output length of `line`. A header line also validates its record and counts it in `statistics`."""
    header_line = line & ~_RECORD_LINE_MASK
    line_kind = line & _RECORD_LINE_MASK
    if line_kind > _SEQUENCE_LINE:
        return 0
    quality_line = header_line + _QUALITY_LINE
    base_count = _get_line_length(text, line_starts, header_line + _SEQUENCE_LINE)
    quality_start = to_int64(line_starts[quality_line])
    quality_stop = quality_start + _get_line_length(text, line_starts, quality_line)
    is_dropped = is_low_quality(_count_set_bits(low_quality_masks, quality_start, quality_stop), base_count)
    if line_kind == _HEADER_LINE:
        first_base = text[line_starts[header_line + _SEQUENCE_LINE]]
        has_markers = (
            text[line_starts[header_line]] == FASTQ_MARKER and text[line_starts[header_line + _SEPARATOR_LINE]] == PLUS
        )
        if (
            not has_markers
            or first_base in (FASTQ_MARKER, PLUS)
            or base_count != _get_line_length(text, line_starts, quality_line)
        ):
            statistics[_IRREGULAR_FLAG] = 1
        fetch_add(get_pointer(statistics, _READ_COUNT), 1)
        if is_dropped:
            fetch_add(get_pointer(statistics, _DROPPED_READ_COUNT), 1)
    if is_dropped:
        return 0
    return 1 if line_kind == _HEADER_LINE else base_count


@cuda_kernel(
    _UINT8_ARRAY,
    _UINT32_ARRAY,
    np.int64,
    np.int64,
    _UINT32_ARRAY,
    _UINT32_ARRAY,
    _UINT32_ARRAY,
    _INT64_ARRAY,
    _INT64_ARRAY,
    threads=THREADS,
    shared_bytes=PREFIX_SUM_SHARED_BYTES,
)
def measure_lines(
    text: Pointer,
    line_starts: Pointer,
    line_count: int,
    is_fastq: int,
    low_quality_masks: Pointer,
    output_lengths: Pointer,
    output_offsets: Pointer,
    block_lengths: Pointer,
    statistics: Pointer,
) -> None:
    """Write the `output_lengths` of `line_count` lines, with one thread for each line.

    `output_offsets` receives each line's offset in the output of its thread block, and `block_lengths` the totals.
    """
    line = get_block_x() * THREADS + get_thread_index()
    length = 0
    if is_fastq and line_count & _RECORD_LINE_MASK:
        statistics[_IRREGULAR_FLAG] = 1
    elif line < line_count and is_fastq:
        length = _measure_fastq_line(text, line_starts, line, low_quality_masks, statistics)
    elif line < line_count and text[line_starts[line]] == FASTA_MARKER:
        length = 1
        fetch_add(get_pointer(statistics, _READ_COUNT), 1)
    elif line < line_count and text[line_starts[line]] != COMMENT_MARKER:
        length = _get_line_length(text, line_starts, line)
    end_offset = compute_prefix_sum(length)
    if line < line_count:
        output_lengths[line] = length
        output_offsets[line] = end_offset - length
    if get_thread_index() == THREADS - 1:
        block_lengths[get_block_x()] = end_offset


@cuda_kernel(
    _UINT8_ARRAY,
    np.int64,
    np.int64,
    _UINT32_ARRAY,
    _UINT32_ARRAY,
    _UINT32_ARRAY,
    _UINT32_ARRAY,
    _UINT32_ARRAY,
    _INT64_ARRAY,
    _UINT8_ARRAY,
    _INT64_ARRAY,
    threads=THREADS,
)
def copy_bases(
    text: Pointer,
    text_length: int,
    is_fastq: int,
    line_feed_masks: Pointer,
    span_lines: Pointer,
    line_starts: Pointer,
    output_lengths: Pointer,
    output_offsets: Pointer,
    block_offsets: Pointer,
    bases: Pointer,
    statistics: Pointer,
) -> None:
    """Copy each line's prefix from `text`, which has a byte of padding, to `bases`, with one thread for each byte.

    `block_offsets` has the output position of every `THREADS` lines. An irregular byte sets the flag in `statistics`.
    """
    position = get_block_x() * THREADS + get_thread_index()
    if position >= text_length:
        return
    span_index = position // _SPAN_BYTES
    byte = text[position]
    first_line = to_int64(span_lines[span_index])
    preceding_line_feeds = np.uint32(line_feed_masks[span_index] & (1 << (position & _SPAN_BYTES - 1)) - 1)
    line = first_line + popcount(preceding_line_feeds)
    column = position - to_int64(line_starts[line])
    if column < output_lengths[line]:
        bases[block_offsets[line // THREADS] + to_int64(output_offsets[line]) + column] = byte
    is_whitespace = (
        byte <= SPACE and byte != LINE_FEED and not (byte == CARRIAGE_RETURN and text[position + 1] == LINE_FEED)
    )
    if is_whitespace or (not is_fastq and (is_marker(byte) or byte == TITLE_MARKER)):
        is_header = line & 1 == 0 if is_fastq else text[line_starts[line]] in (FASTA_MARKER, COMMENT_MARKER)
        if not is_header:
            statistics[_IRREGULAR_FLAG] = 1
