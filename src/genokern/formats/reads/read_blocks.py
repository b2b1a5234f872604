"""Blocks of FASTA or FASTQ text that can be parsed independently."""

import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from genokern import profiling
from genokern.errors import InputError, format_option
from genokern.formats.reads import fastx_parser, record_boundaries
from genokern.formats.reads.fastx_parser import LINE_FEED, NO_RECORD_OFFSETS, PADDING, ParseResult
from genokern.io.input_files import open_raw
from genokern.io.paths import PathLike

_MAX_EXCERPT_BYTES = 40


@dataclass(frozen=True)
class ReadBlock:
    """Complete FASTQ records, or FASTA records of which the first may continue the previous block."""

    path: PathLike
    file_index: int
    is_fastq: bool
    offset: int = 0
    """The start of the block in the decompressed file."""
    length: int = 0
    """The number of bytes of text."""
    size: int = 0
    """The number of bytes on disk that the block represents, for the progress bar."""
    text: bytes | None = None
    """A buffer that starts with the block, or None if the block is still in its uncompressed file."""
    is_continuation: bool = False
    """Whether the first record is the rest of the previous block's last record."""
    is_rna: bool = False
    """Whether U is parsed as T."""

    @property
    def padded_length(self) -> int:
        """The size of a text or sequence buffer for this block."""
        return self.length + PADDING

    def load_text(self, text: NDArray[np.uint8]) -> None:
        """Write the block and its padding to the start of the buffer `text`."""
        if self.text is not None:
            text[: self.length] = np.frombuffer(self.text, np.uint8, self.length)
        else:
            with profiling.record_phase("read"), open_raw(self.path) as file:
                if os.preadv(file.fileno(), [text[: self.length].data], self.offset) != self.length:
                    raise InputError(f"{self.path} changed while it was read; wait until it is completely written")
        text[self.length : self.padded_length] = LINE_FEED

    def parse_text(
        self,
        text: NDArray[np.uint8],
        sequences: NDArray[np.uint8],
        min_quality: int = 0,
        min_upper_case_quality: int = 0,
        record_offsets: NDArray[np.int64] = NO_RECORD_OFFSETS,
    ) -> ParseResult:
        """Parse the loaded `text` into `sequences`, append `PADDING` zeros, and return the counts.

        The parameters are those of `fastx_parser.parse_fastq`. An invalid record raises an `InputError`.
        """
        if self.is_fastq:
            parsed = fastx_parser.parse_fastq(
                text, self.length, sequences, record_offsets, min_quality, min_upper_case_quality
            )
        else:
            parsed = fastx_parser.parse_fasta(text, self.length, sequences, record_offsets)
        if parsed.error_code:
            raise self._create_parse_error(text, parsed)
        if self.is_rna:
            fastx_parser.replace_uracil(sequences[: parsed.output_length])
        sequences[parsed.output_length : parsed.output_length + PADDING] = 0
        return parsed._replace(read_count=parsed.read_count - 1) if self.is_continuation else parsed

    def read_sequence_buffer(self, min_quality: int = 0) -> tuple[NDArray[np.uint8], ParseResult]:
        """Return the markers and bases of the reads that pass `min_quality` in a new buffer, and their counts."""
        text, sequences = np.empty((2, self.padded_length), np.uint8)
        self.load_text(text)
        parsed = self.parse_text(text, sequences, min_quality)
        return sequences[: parsed.output_length], parsed

    def list_sequences(self) -> list[bytes]:
        """Return the bases of each record."""
        sequences, _ = self.read_sequence_buffer()
        return sequences.tobytes().split(b"@" if self.is_fastq else b">")[1:]

    def split_in_half(self, overlap: int) -> list["ReadBlock"]:
        """Return this block in parts, or as one part if it cannot be split. Parts of a record share `overlap` bases."""
        padded_text = np.empty(self.padded_length, np.uint8)
        self.load_text(padded_text)
        middle = self.length // 2 + 1
        chunks = iter([padded_text[:middle].tobytes(), padded_text[middle : self.length].tobytes()])
        first_block, *other_blocks = split_into_blocks(self, chunks, middle, self.padded_length, overlap)
        return [first_block, *(replace(block, size=0) for block in other_blocks)]

    def _create_parse_error(self, text: NDArray[np.uint8], parsed: ParseResult) -> InputError:
        """Return the error for the record of `text` that `parsed` reports. Only a first block knows line numbers."""
        if self.offset:
            location = f"byte {self.offset + parsed.stop_offset:,}"
        else:
            location = f"line {np.count_nonzero(text[: parsed.stop_offset] == LINE_FEED) + 1}"
        excerpt = text[parsed.stop_offset :][:_MAX_EXCERPT_BYTES].tobytes().splitlines()[0].decode(errors="replace")
        return InputError(f"{self.path}, {location} ({excerpt!r}): {fastx_parser.ERROR_MESSAGES[parsed.error_code]}")


@dataclass(frozen=True)
class BlockBatch:
    """The blocks of several small files, which are loaded and parsed like one block."""

    blocks: list[ReadBlock]

    @property
    def file_index(self) -> int:
        """The index of the first block's file."""
        return self.blocks[0].file_index

    @property
    def size(self) -> int:
        """The number of bytes on disk that the blocks represent."""
        return sum(block.size for block in self.blocks)

    @property
    def padded_length(self) -> int:
        """The size of a text or sequence buffer for all blocks."""
        return sum(block.padded_length for block in self.blocks)

    def load_text(self, text: NDArray[np.uint8]) -> None:
        """Write the blocks consecutively to the buffer `text`, each with its padding."""
        for block in self.blocks:
            block.load_text(text)
            text = text[block.padded_length :]

    def parse_text(
        self,
        text: NDArray[np.uint8],
        sequences: NDArray[np.uint8],
        min_quality: int = 0,
        min_upper_case_quality: int = 0,
    ) -> ParseResult:
        """Parse each block of the loaded `text` with the quality thresholds into `sequences`, and return the totals."""
        output_length = 0
        read_count = 0
        filtered_count = 0
        for block in self.blocks:
            parsed = block.parse_text(text, sequences[output_length:], min_quality, min_upper_case_quality)
            text = text[block.padded_length :]
            output_length += parsed.output_length
            read_count += parsed.read_count
            filtered_count += parsed.filtered_count
        return ParseResult(output_length, read_count, filtered_count)

    def split_in_half(self, overlap: int) -> list["ReadBlock | BlockBatch"]:
        """Return the first and the second half of the blocks. No record is split, so `overlap` is unused."""
        middle = len(self.blocks) // 2
        return [combine_blocks(self.blocks[:middle]), combine_blocks(self.blocks[middle:])]


def combine_blocks(blocks: list[ReadBlock]) -> ReadBlock | BlockBatch:
    """Return `blocks` as a batch, or the only one of them."""
    return BlockBatch(blocks) if len(blocks) > 1 else blocks[0]


def split_into_blocks(
    template: ReadBlock, chunks: Iterator[bytes], block_bytes: int, max_record_bytes: int, overlap: int | None
) -> Iterator[ReadBlock]:
    """Yield the text of `chunks` as copies of `template` with about `block_bytes` each.

    Parts of a FASTA record share `overlap` bases; with None, records are not split. Text of over `max_record_bytes`
    that cannot be split raises an `InputError`.
    """
    pending_chunks = []
    buffered_bytes = 0
    min_split_bytes = block_bytes
    for chunk in chunks:
        pending_chunks.append(chunk)
        buffered_bytes += len(chunk)
        if buffered_bytes < min_split_bytes:
            continue
        text = b"".join(pending_chunks)
        if template.is_fastq:
            length = record_boundaries.find_fastq_boundary(text)
            prefix = b""
        else:
            length, prefix = record_boundaries.find_fasta_boundary(text, overlap)
        if length:
            yield replace(template, length=length, text=text)
            template = replace(template, offset=template.offset + length - len(prefix), is_continuation=bool(prefix))
        pending_chunks = [prefix + text[length:]]
        buffered_bytes = len(pending_chunks[0])
        if buffered_bytes > max_record_bytes:
            raise InputError(
                f"{template.path}, byte {template.offset:,}: this read or name is too long for "
                f"{format_option('memory')}; raise that limit"
            )
        # Doubling keeps the time linear in the length of a long record.
        min_split_bytes = max(block_bytes, 2 * buffered_bytes)
    yield replace(template, length=buffered_bytes, text=b"".join(pending_chunks))


def locate_fastq_blocks(
    template: ReadBlock, file: BinaryIO, file_size: int, block_bytes: int
) -> Generator[ReadBlock, None, int]:
    """Yield copies of `template` without text for the uncompressed FASTQ `file`, so that each task reads its block.

    The blocks have about `block_bytes`, and end before `file_size`. Seek to the end of the last, and return its offset.
    """
    offset = 0
    while offset + block_bytes < file_size:
        boundary = record_boundaries.find_fastq_boundary_in_file(file, offset + block_bytes, block_bytes)
        if boundary is None:
            break
        yield replace(template, offset=offset, length=boundary - offset, size=boundary - offset)
        offset = boundary
    return file.seek(offset)
