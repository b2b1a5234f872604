"""Files of reads in any format and compression, as streams of blocks."""

import contextlib
import functools
import itertools
import os
import stat
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from genokern.errors import InputError, format_option
from genokern.formats.reads import bam, cram, sam, signatures
from genokern.formats.reads.read_blocks import (
    BlockBatch,
    ReadBlock,
    combine_blocks,
    locate_fastq_blocks,
    split_into_blocks,
)
from genokern.formats.reads.reference_matches import MatchResolver
from genokern.input_summary import InputSummary
from genokern.io import input_streams
from genokern.io.concurrent_readers import interleave_sources
from genokern.io.input_files import estimate_text_bytes, open_raw, read_block
from genokern.io.paths import PathLike
from genokern.runtime.task_batches import batch_tasks

_PROBE_BYTES = 2**14
"""The start of a file from which its format and alphabet are detected."""
_MARKERS_TO_N = bytes.maketrans(b">@;#", b"NNNN")
_RNA_SUBJECT = "U as T in RNA"
_MISSING_EOF_SUBJECT = "BGZF FASTQ without an EOF block"


@dataclass(frozen=True)
class InMemorySequences:
    """Sequences that are strings or bytes, as a substitute for a file."""

    items: Iterable[str | bytes]

    def iterate_fasta_chunks(self) -> Iterator[bytes]:
        """Yield the sequences as chunks of FASTA text. A character that would start a name or comment becomes N."""
        items = self.items.values() if isinstance(self.items, Mapping) else self.items
        for item in [items] if isinstance(items, str | bytes) else items:
            if not isinstance(item, str | bytes):
                raise InputError(f"a sequence must be a string or bytes, got {type(item).__name__}")
            yield b">\n"
            for start in range(0, len(item), input_streams.CHUNK_BYTES):
                chunk = item[start : start + input_streams.CHUNK_BYTES]
                text = chunk.encode() if isinstance(chunk, str) else chunk
                if not start and text.startswith((b">", b"@")) and b"\n" in text:
                    raise InputError("a sequence is FASTA or FASTQ text; pass only its bases, or the path of its file")
                yield text.translate(_MARKERS_TO_N)
            yield b"\n"


@dataclass(frozen=True)
class ReadFiles:
    """FASTA, FASTQ, BAM, CRAM or SAM files or pipes, whose format is detected from their content.

    The methods that read them yield blocks of about `block_bytes`, and raise an `InputError` at a record of over
    `max_record_bytes` that cannot be split.
    """

    paths: Sequence[PathLike | InMemorySequences]
    overlap: int | None
    """The number of bases that the parts of a split FASTA record share. With None, records are never split."""
    reference: PathLike | None = None
    """The FASTA file for CRAM files, and for records that store bases as `=`."""
    converts_rna: bool = False
    """Whether U is parsed as T in a FASTA or FASTQ file whose first sequences have U and no T."""
    _file_summaries: dict[int, InputSummary] = field(default_factory=dict, init=False, repr=False, compare=False)
    """The summaries by file index. Each complete pass over a file replaces its entry, so no read is counted twice."""

    @property
    def input_summary(self) -> InputSummary:
        """What was filtered out of the files that have been read to their end, and what was inferred about them."""
        summary = InputSummary()
        paths_by_subject: dict[str, list[str]] = {}
        for _, file_summary in sorted(self._file_summaries.items()):
            summary.merge(file_summary)
            for subject, path in file_summary.inferred.items():
                paths_by_subject.setdefault(subject, []).append(path)
        for subject, paths in paths_by_subject.items():
            summary.inferred[subject] = paths[0] if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1:,} more"
        return summary

    @functools.cached_property
    def _file_sizes(self) -> list[int | None]:
        """The size of each file. All are checked at once, so that a missing file does not fail a job hours later."""
        return [get_file_size(path) for path in self.paths]

    def get_total_bytes(self) -> int | None:
        """Return the total size on disk, or None if there is a pipe. A missing file raises an `InputError`."""
        return None if None in self._file_sizes else sum(filter(None, self._file_sizes))

    def estimate_text_bytes(self) -> int:
        """Return the expected total size after decompression, to which pipes contribute nothing."""
        return sum(
            estimate_text_bytes(path, file_size)
            for path, file_size in zip(self.paths, self._file_sizes, strict=True)
            if file_size and not isinstance(path, InMemorySequences)
        )

    def list_input_paths(self) -> list[Path | None]:
        """Return the paths and the reference for `Runtime.begin_job`, with None for sequences in memory."""
        paths = [*self.paths, self.reference] if self.reference else self.paths
        return [None if isinstance(path, InMemorySequences) else Path(path) for path in paths]

    def read_blocks(self, thread_count: int, block_bytes: int, max_record_bytes: int) -> Generator[ReadBlock]:
        """Yield the blocks of all files, which are decompressed concurrently on `thread_count` threads.

        The blocks of one file are in order, and those of different files are interleaved arbitrarily.
        """
        threads_per_file = max(thread_count // max(len(self.paths), 1), 1)
        sources = [
            self.read_file_blocks(file_index, block_bytes, max_record_bytes, threads_per_file)
            for file_index in range(len(self.paths))
        ]
        return interleave_sources(sources, thread_count)

    def read_batches(
        self, thread_count: int, block_bytes: int, max_record_bytes: int, split_index: int, min_quality: int = 0
    ) -> Generator[ReadBlock | BlockBatch]:
        """Yield the blocks of all files, read on `thread_count` threads, with those of small files in batches.

        No batch mixes files before `split_index` with files from it on. A file of which the filter at `min_quality`
        removes all reads raises an `InputError`.
        """

        def read_file(file_index: int) -> Iterator[ReadBlock]:
            blocks = self.read_file_blocks(file_index, block_bytes, max_record_bytes, threads_per_group)
            return self._require_passing_read(blocks, file_index, min_quality) if min_quality else blocks

        def read_group(file_indices: list[int]) -> Generator[ReadBlock | BlockBatch]:
            blocks = (block for file_index in file_indices for block in read_file(file_index))
            with contextlib.closing(blocks):
                for batch in batch_tasks(blocks, lambda block: block.padded_length, block_bytes // 2):
                    yield combine_blocks(batch.tasks)

        all_indices = range(len(self.paths))
        file_groups = [
            group.tasks
            for file_indices in (all_indices[:split_index], all_indices[split_index:])
            for group in batch_tasks(
                file_indices, lambda index: self._file_sizes[index] or block_bytes, block_bytes // 4
            )
        ]
        threads_per_group = max(thread_count // max(len(file_groups), 1), 1)
        return interleave_sources([read_group(file_indices) for file_indices in file_groups], thread_count)

    def read_file_blocks(
        self, file_index: int, block_bytes: int, max_record_bytes: int, thread_count: int
    ) -> Generator[ReadBlock]:
        """Yield the blocks of the file at `file_index` in order, decompressed on up to `thread_count` threads."""
        path = self.paths[file_index]
        summary = InputSummary()
        if isinstance(path, InMemorySequences):
            head, chunks = input_streams.peek_chunks(path.iterate_fasta_chunks(), _PROBE_BYTES)
            template = ReadBlock("sequences", file_index, False, is_rna=self._detect_rna(head, "sequences", summary))
            for block in split_into_blocks(template, chunks, block_bytes, max_record_bytes, self.overlap):
                yield replace(block, size=block.length)
        elif text := _read_small_file(path, self._file_sizes[file_index], block_bytes):
            is_rna = self._detect_rna(text, path, summary)
            yield ReadBlock(path, file_index, text.startswith(b"@"), 0, len(text), len(text), text, is_rna=is_rna)
        else:
            with open_raw(path) as raw:
                yield from self._read_stream(
                    raw, path, file_index, block_bytes, max_record_bytes, thread_count, summary
                )
        if summary.filtered or summary.inferred:
            self._file_summaries[file_index] = summary

    def _read_stream(
        self,
        raw: BinaryIO,
        path: PathLike,
        file_index: int,
        block_bytes: int,
        max_record_bytes: int,
        thread_count: int,
        summary: InputSummary,
    ) -> Generator[ReadBlock]:
        """Yield the blocks of the open file `raw`, in any format, and fill `summary`."""
        file_size = self._file_sizes[file_index]
        missing_eof = threading.Event()
        magic = raw.read(len(signatures.CRAM_MAGIC))
        if magic == signatures.CRAM_MAGIC:
            chunks = cram.convert_cram_to_bam(magic, raw, path, self.reference)
        else:
            stream = input_streams.prepend_bytes(magic, raw)
            chunks = input_streams.read_chunks(stream, path, thread_count, missing_eof.set)
        head, chunks = input_streams.peek_chunks(chunks, _PROBE_BYTES)
        is_bam = head.startswith(signatures.BAM_MAGIC)
        if not is_bam:
            head, chunks = _normalize_text(head, chunks)
        is_aligned = is_bam or signatures.is_sam(head)
        template = ReadBlock(path, file_index, is_aligned or signatures.is_fastq(head, path))
        # Sequencers write FASTQ without the EOF block, and the parser detects most truncations of FASTQ.
        if is_aligned or not template.is_fastq:
            chunks = _require_eof_block(chunks, missing_eof, path)

        if is_aligned:
            convert_to_fastq = bam.convert_bam_to_fastq if is_bam else sam.convert_sam_to_fastq
            chunks = convert_to_fastq(chunks, MatchResolver(path, self.reference), max_record_bytes, summary)
        else:
            template = replace(template, is_rna=self._detect_rna(head, path, summary))
            if not template.is_fastq:
                # An unrecognized line ending would make the sequence a part of the name line.
                chunks = map(signatures.replace_lone_carriage_returns, chunks)
            elif file_size and file_size > block_bytes and _is_stored_verbatim(head, raw):
                absolute_template = replace(template, path=Path(path).absolute())
                offset = yield from locate_fastq_blocks(absolute_template, raw, file_size, block_bytes)
                template = replace(template, offset=offset)
                chunks = iter(functools.partial(read_block, raw, path, input_streams.CHUNK_BYTES), b"")

        previous_offset = template.offset
        for block in split_into_blocks(template, chunks, block_bytes, max_record_bytes, self.overlap):
            offset = previous_offset + block.length if file_size is None else os.lseek(raw.fileno(), 0, os.SEEK_CUR)
            yield replace(block, size=offset - previous_offset)
            previous_offset = offset
        if missing_eof.is_set():
            summary.inferred[_MISSING_EOF_SUBJECT] = os.fspath(path)

    def _detect_rna(self, head: bytes, path: PathLike, summary: InputSummary) -> bool:
        """Return whether U is parsed as T in the file at `path` that starts with `head`, and note it in `summary`."""
        is_rna = self.converts_rna and signatures.is_rna(head[:_PROBE_BYTES])
        if is_rna:
            summary.inferred[_RNA_SUBJECT] = os.fspath(path)
        return is_rna

    def _require_passing_read(
        self, blocks: Iterator[ReadBlock], file_index: int, min_quality: int
    ) -> Iterator[ReadBlock]:
        """Yield the `blocks` of one file, and raise an `InputError` if the filter at `min_quality` removes all bases.

        Blocks are parsed here only until a read passes, which is usually in the first.
        """
        filtered_count = 0
        for block in blocks:
            parsed = block.read_sequence_buffer(min_quality)[1]
            filtered_count += parsed.filtered_count
            yield block
            marker_count = parsed.read_count - parsed.filtered_count
            if not block.is_fastq or parsed.output_length > marker_count:
                yield from blocks
                return
        if filtered_count:
            summary = InputSummary()
            summary.merge(self._file_summaries.get(file_index, InputSummary()))
            summary.add_filtered("reads", "low quality", filtered_count)
            raise InputError(
                f"all reads of {self.paths[file_index]} were filtered out ({summary.format_reasons('reads')}); "
                f"lower {format_option('min_quality')}, which is {min_quality}"
            )


def get_file_size(path: PathLike | InMemorySequences) -> int | None:
    """Return the size of the file at `path`, or None for a pipe. A missing file or a directory is an `InputError`."""
    if isinstance(path, InMemorySequences) or os.fspath(path) == "-":
        return None
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"{path} is a directory; name the files in it")
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _read_small_file(path: PathLike, file_size: int | None, max_bytes: int) -> bytes | None:
    """Return the text at `path` if it is uncompressed FASTA or FASTQ whose `file_size` is at most `max_bytes`.

    A collection can have hundreds of thousands of such files, so this makes as few system calls as possible.
    """
    if not file_size or file_size > max_bytes:
        return None
    with open_raw(path, buffering=0) as file:
        text = file.read(file_size + 1)
    is_fastx = text.startswith(b">") or (text.startswith(b"@") and not signatures.is_sam(text))
    return signatures.replace_lone_carriage_returns(text) if is_fastx and len(text) == file_size else None


def _is_stored_verbatim(head: bytes, raw: BinaryIO) -> bool:
    """Return whether the file `raw` starts with the FASTQ records `head`, without compression or normalization."""
    return head.startswith(b"@") and os.pread(raw.fileno(), len(head), 0) == head


def _normalize_text(head: bytes, chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return `head` and `chunks`, whose first chunk it is, with LF for CR line endings and without the preamble."""
    if signatures.has_carriage_return_line_endings(head):
        chunks = map(signatures.replace_lone_carriage_returns, chunks)
    head = next(chunks)
    content_offset = signatures.find_content_offset(head)
    # Line feeds replace the preamble, which preserves line numbers.
    head = b"\n" * head.count(b"\n", 0, content_offset) + head[content_offset:]
    return head, itertools.chain([head], chunks)


def _require_eof_block(chunks: Iterator[bytes], missing_eof: threading.Event, path: PathLike) -> Iterator[bytes]:
    """Yield `chunks`, and then raise an `InputError` that names `path` if reading them has set `missing_eof`."""
    yield from chunks
    if missing_eof.is_set():
        raise input_streams.create_missing_eof_error(path)
