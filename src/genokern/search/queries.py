"""Reading queries from a file or from Python objects, in batches."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.reads.fastx_parser import FASTA_MARKER, PADDING, SPACE
from genokern.formats.reads.read_blocks import ReadBlock
from genokern.formats.reads.read_files import ReadFiles
from genokern.formats.tables.fields import Strings
from genokern.input_summary import InputSummary
from genokern.io.input_files import estimate_text_bytes
from genokern.io.paths import PathLike
from genokern.jit.cpu import kernel
from genokern.jit.memory import get_pointer, get_text_address, pointer_from_address
from genokern.search.memory_budget import MAX_QUERY_LENGTH
from genokern.search.tasks import QueryBatch

type Queries = PathLike | bytes | Iterable[str | bytes] | Mapping[str, str | bytes]

_SEPARATOR = re.compile(r"[\t\r\n]")
_SEQUENCE_TEXT = re.compile(r"[A-Za-z*\s]*")
# Unlike a file's record, a sequence from Python is copied only once, so it may be this many times longer.
_IN_MEMORY_LENGTH_FACTOR = 4


class QueryBatchLimits(NamedTuple):
    """How queries are divided into batches. A length includes one marker for each query."""

    target_length: int
    max_length: int
    """Only a batch of one query is longer."""
    max_query_count: int
    max_query_length: int
    """A longer query is rejected, since it does not fit the memory limit."""


class PendingBatch(NamedTuple):
    """A batch of `length` characters that any thread can create."""

    create: Callable[[], QueryBatch]
    length: int


def is_sequence(queries: Queries) -> TypeGuard[str | bytes]:
    """Return whether `queries` is one sequence. A string is a path if that exists, or if it is not alphabetic."""
    if isinstance(queries, str):
        return _SEQUENCE_TEXT.fullmatch(queries) is not None and not os.path.exists(queries)  # noqa: PTH110
    return isinstance(queries, bytes)


def get_query_path(queries: Queries) -> Path | None:
    """Return `queries` as a path, or None if they are sequences."""
    return Path(queries) if isinstance(queries, str | os.PathLike) and not is_sequence(queries) else None


def estimate_character_count(queries: Queries) -> int | None:
    """Return the approximate total length of `queries`, or None if it is unknown before they are read."""
    if is_sequence(queries):
        return len(queries)
    if isinstance(queries, str | os.PathLike):
        path = Path(queries)
        return estimate_text_bytes(path, path.stat().st_size) if path.is_file() else None
    if not isinstance(queries, Mapping | list | tuple):
        return None
    sequences = queries.values() if isinstance(queries, Mapping) else queries
    return sum(len(sequence) for sequence in sequences if isinstance(sequence, str | bytes))


def read_batches(queries: Queries, limits: QueryBatchLimits, summary: InputSummary) -> Iterator[list[PendingBatch]]:
    """Yield the batches of `queries` in order, in lists that share a buffer. Count filtered reads in `summary`."""
    if is_sequence(queries):
        yield from _batch_sequences([("query", queries)], limits)
    elif isinstance(queries, str | os.PathLike):
        files = ReadFiles([queries], overlap=None)
        with closing(files.read_file_blocks(0, limits.target_length, limits.max_query_length, 1)) as blocks:
            yield from (_batch_block(block, limits) for block in blocks)
        summary.merge(files.input_summary)
    else:
        # A pandas Series is not a Mapping, but its labels are also names.
        yield from _batch_sequences(queries.items() if hasattr(queries, "items") else enumerate(queries), limits)


def _batch_block(block: ReadBlock, limits: QueryBatchLimits) -> list[PendingBatch]:
    """Return the records of `block` in batches within `limits`."""
    queries = _parse_block(block)
    offsets = queries.offsets
    batches = []
    start = 0
    while start < len(queries.names):
        stop_by_length = int(np.searchsorted(offsets, offsets[start] + limits.max_length, "right")) - 1
        stop = max(min(start + limits.max_query_count, stop_by_length), start + 1)
        create_batch = functools.partial(queries.select_queries, start, stop)
        batches.append(PendingBatch(create_batch, int(offsets[stop] - offsets[start])))
        start = stop
    return batches


def _parse_block(block: ReadBlock) -> QueryBatch:
    """Return all records of `block` as one batch."""
    text = np.empty(block.padded_length, np.uint8)
    characters = np.empty(block.padded_length, np.uint8)
    record_offsets = np.empty((block.length // 2 + 2, 2), np.int64)
    block.load_text(text)
    parse_result = block.parse_text(text, characters, record_offsets=record_offsets)
    text_offsets, character_offsets = record_offsets[: parse_result.read_count].T
    name_buffer = np.empty(block.length - parse_result.output_length + 1, np.uint8)
    name_offsets = np.zeros(parse_result.read_count + 1, np.int64)
    _copy_names(text, text_offsets + 1, name_buffer, name_offsets)
    name_text = np.frombuffer(name_buffer[: name_offsets[-1]].tobytes(), np.uint8)
    names = Strings(name_text, name_offsets[:-1], name_offsets[1:])
    return QueryBatch(names, characters, np.append(character_offsets, parse_result.output_length))


@kernel
def _copy_names(
    text: NDArray[np.uint8], starts: NDArray[np.int64], names: NDArray[np.uint8], name_offsets: NDArray[np.int64]
) -> None:
    """Append the first word from each of `starts` in `text` to `names`, and store its end in `name_offsets[1:]`.

    `text` must end in a line feed.
    """
    length = 0
    for record, position in enumerate(starts):
        while text[position] == SPACE:
            position += 1
        while text[position] > SPACE:
            names[length] = text[position]
            length += 1
            position += 1
        name_offsets[record + 1] = length


def _batch_sequences(items: Iterable[tuple[object, object]], limits: QueryBatchLimits) -> Iterator[list[PendingBatch]]:
    """Yield the names and sequences in `items` as batches within `limits`, with one batch in each list."""
    names: list[object] = []
    sequences: list[str | bytes] = []
    length = 0
    for name, sequence in items:
        if not isinstance(sequence, str | bytes) or len(sequence) > MAX_QUERY_LENGTH:
            raise InputError(f"query {name} must be a string or bytes of at most {MAX_QUERY_LENGTH:,} characters")
        if len(sequence) > _IN_MEMORY_LENGTH_FACTOR * limits.max_query_length:
            raise InputError(
                f"query {name} has {len(sequence):,} characters, which exceed the memory limit; "
                f"raise {format_option('memory')}"
            )
        is_full = length >= limits.target_length or len(names) == limits.max_query_count
        if names and (is_full or length + len(sequence) >= limits.max_length):
            yield [PendingBatch(functools.partial(_pack_sequences, names, sequences), length)]
            names = []
            sequences = []
            length = 0
        names.append(name)
        sequences.append(sequence)
        length += len(sequence) + 1
    if names:
        yield [PendingBatch(functools.partial(_pack_sequences, names, sequences), length)]


def _pack_sequences(names: list[object], sequences: list[str | bytes]) -> QueryBatch:
    """Return the batch of `sequences` with `names`."""
    invalid_name = next(filter(_SEPARATOR.search, map(str, names)), None)
    if invalid_name is not None:
        raise InputError(f"a query name must not contain a tab or a line break, got {invalid_name!r}")
    texts = [
        sequence.encode("ascii", "replace") if isinstance(sequence, str) and not sequence.isascii() else sequence
        for sequence in sequences
    ]
    addresses = np.array(list(map(get_text_address, texts)))
    lengths = np.array(list(map(len, texts)))
    # `np.empty` reuses freed memory. Page faults on new memory would take longer than a GPU's search.
    characters = np.empty(int(lengths.sum()) + len(texts) + PADDING, np.uint8)
    offsets = np.zeros(len(texts) + 1, np.int64)
    _concatenate_sequences(addresses, lengths, characters, offsets)
    return QueryBatch(Strings.from_values(names), characters, offsets)


@kernel
def _concatenate_sequences(
    addresses: NDArray[np.int64], lengths: NDArray[np.int64], characters: NDArray[np.uint8], offsets: NDArray[np.int64]
) -> None:
    """Copy the sequences of `lengths` at `addresses` to `characters`, each with a marker and without white space.

    `offsets[0]` must be 0, and `offsets[1:]` gets the end of each sequence.
    """
    for query, length in enumerate(lengths):
        characters[offsets[query]] = FASTA_MARKER
        source = pointer_from_address(addresses[query], np.uint8)
        target = get_pointer(characters, offsets[query] + 1)
        min_character = np.uint8(255)
        for index in range(length):
            character = source[index]
            target[index] = character
            min_character = min(min_character, character)
        # The first loop is vectorized. The second one runs only if there is white space.
        output_length = length if min_character > SPACE else 0
        for index in range(output_length, length):
            target[output_length] = source[index]
            output_length += source[index] > SPACE
        offsets[query + 1] = offsets[query] + 1 + output_length
