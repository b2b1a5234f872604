"""The sequences of k-mer queries, streamed from command-line arguments, files of reads and tables."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from genokern.dna.kmer_text import normalize_query
from genokern.errors import InputError
from genokern.formats.reads import signatures
from genokern.formats.reads.query_tables import parse_sequence, read_table_sequences
from genokern.formats.reads.read_files import ReadFiles
from genokern.input_summary import InputSummary
from genokern.io import input_streams
from genokern.io.input_files import open_input, open_raw, read_block

_HEAD_BYTES = 2**14
_BLOCK_BYTES = 2**20
_DEFAULT_MAX_RECORD_BYTES = 2**28
_MAX_FILE_NAME_LENGTH = 255
_RECORD_LINE = re.compile(rb"^[ \t]*>|^@.*\n.*\n\+", re.MULTILINE)


def read_query_sequences(
    arguments: Iterable[str],
    k: int,
    summary: InputSummary | None = None,
    max_record_bytes: int = _DEFAULT_MAX_RECORD_BYTES,
) -> Iterator[bytes]:
    """Yield the sequences of `arguments`, and add what was filtered or inferred to `summary`.

    An argument is a sequence, a file of reads, or a table or list with a sequence on each line. A long sequence comes
    in chunks that overlap by `k - 1` bases. An argument with sequences but no k-mer raises an `InputError`, and so
    does a read or line of over `max_record_bytes`.
    """
    summary = InputSummary() if summary is None else summary
    for argument in arguments:
        literal_sequence = parse_sequence(argument)
        if literal_sequence and not Path(argument[:_MAX_FILE_NAME_LENGTH]).is_file():
            if len(literal_sequence) < k:
                raise InputError(f"{argument} has {len(literal_sequence)} bases, and a k-mer here has {k}")
            yield literal_sequence
        elif Path(argument).is_file() and _starts_with_records(_read_head(argument)):
            yield from _require_kmer(_read_record_chunks(argument, k, summary, max_record_bytes), argument, k)
        else:
            sequences = read_table_sequences(_read_table_blocks(argument, max_record_bytes), argument, k, summary)
            yield from _require_kmer(sequences, argument, k)


def _require_kmer(sequences: Iterator[bytes], path: str, k: int) -> Iterator[bytes]:
    """Yield `sequences`, and raise an `InputError` that names `path` if there are some but none has `k` bases."""
    kmer_pattern = re.compile(rb"[ACGTacgt]{%d}" % k)
    has_sequences = False
    for sequence in sequences:
        yield sequence
        has_sequences = True
        if kmer_pattern.search(sequence):
            yield from sequences
            return
    if has_sequences:
        raise InputError(f"no sequence of {path} has {k} consecutive bases of A, C, G and T")


def _read_head(path: str) -> bytes:
    """Return the first bytes of the decompressed file at `path`."""
    with open_input(path) as stream:
        return read_block(stream, path, _HEAD_BYTES)


def _starts_with_records(head: bytes) -> bool:
    """Return whether `head` starts a file of reads, possibly below a title that its reader will reject."""
    text = signatures.replace_lone_carriage_returns(head)
    return (
        head.startswith((signatures.BAM_MAGIC, signatures.CRAM_MAGIC))
        or text.startswith((b">", b"@"), signatures.find_content_offset(text))
        or signatures.is_sam(text)
        or _RECORD_LINE.search(text) is not None
    )


def _read_record_chunks(path: str, k: int, summary: InputSummary, max_record_bytes: int) -> Iterator[bytes]:
    """Yield the sequences of the file of reads at `path`. Long sequences are split into chunks.

    A chunk is shorter than `k` only if its complete sequence is.
    """
    files = ReadFiles([path], overlap=0)
    tail: bytes | None = None
    is_tail_repeated = False
    with closing(files.read_file_blocks(0, _BLOCK_BYTES, max_record_bytes, 1)) as blocks:
        for block in blocks:
            text = normalize_query(block.read_sequence_buffer()[0].tobytes())
            sequences = text.split(b"@" if block.is_fastq else b">")[1:]
            if not sequences:
                continue
            if tail is not None and block.is_continuation:
                sequences[0] = tail + sequences[0]
            elif tail is not None:
                sequences.insert(0, tail)
            # The last sequence may continue in the next block.
            tail = sequences.pop()
            if sequences:
                is_first_redundant = is_tail_repeated and len(sequences[0]) < k
                yield from sequences[1:] if is_first_redundant else sequences
                is_tail_repeated = False
            if len(tail) >= k:
                yield tail
                tail = tail[len(tail) - k + 1 :]
                is_tail_repeated = True
    if tail is not None and not is_tail_repeated:
        yield tail
    summary.merge(files.input_summary)


def _read_table_blocks(path: str, max_line_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Yield blocks of complete lines of the table at `path`, each with the number of lines before it."""
    with open_raw(path) as raw:
        chunks = input_streams.read_chunks(raw, path)
        for text, line_offset in input_streams.split_line_blocks(chunks, path, max_line_bytes):
            if not line_offset and _starts_with_records(text[:_HEAD_BYTES]):
                raise InputError(
                    f"{path} is a pipe, which may contain only a list of k-mers; pass FASTA or FASTQ as a file"
                )
            yield text, line_offset
