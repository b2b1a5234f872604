"""Finding, naming and measuring the documents of an index."""

import codecs
import logging
import operator
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.indexes.cobs import TermParameters
from genokern.formats.reads.read_files import get_file_size
from genokern.formats.tables.name_lists import read_paths
from genokern.input_summary import InputSummary
from genokern.io.input_files import open_input, read_block
from genokern.io.paths import PathLike, to_path_list
from genokern.runtime.operation import Operation
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress, Stage
from genokern.runtime.workers import Worker
from genokern.search.directories import COMPRESSION_SUFFIX, SEQUENCE_SUFFIX, list_sequence_files
from genokern.search.document_reader import BLOCK_BYTES, open_document, parse_document
from genokern.search.hashing import count_terms

log = logging.getLogger(__name__)

_OTHER_SUFFIX = re.compile(rf"(?<=.)(?:\.(?:bam|cram|txt|seq))?{COMPRESSION_SUFFIX}", re.IGNORECASE)
_SEPARATOR = re.compile(r"[\t\r\n]")
_PROBE_BYTES = 2**16
# X is excluded, since it masks bases. About 70% of a protein's characters are among these, and 25% of RNA's.
_NON_DNA_CHARACTERS = np.frombuffer(b"BDEFHIJKLMOPQRSUVWYZbdefhijklmopqrsuvwyz", np.uint8)
_MAX_NON_DNA_FRACTION = 0.1
# Collections contain a few failed assemblies that are nearly empty. A larger file without k-mers is invalid input.
_MAX_EMPTY_DOCUMENT_LENGTH = 1000


class Document(NamedTuple):
    """One file of sequences. `measure_documents` sets the fields that have defaults."""

    path: str
    absolute_path: str
    """The path for tasks, which may run in another working directory."""
    name: bytes
    """The file's name without its format's suffixes."""
    sort_key: bytes
    """The encoded `path`, by which COBS orders columns."""
    size: int
    """The file's size in bytes."""
    text_bytes: int = 0
    """The decompressed size, by which COBS assigns documents to pages."""
    term_count: int = 0
    character_count: int = 0
    max_block_bytes: int = 0
    """A FASTQ record is never split, so this grows with the longest read."""
    input_summary: InputSummary | None = None
    """The reads that the parser filtered out, if any."""


class _MeasurementInputs(NamedTuple):
    term_parameters: TermParameters
    max_record_bytes: int


def find_documents(sources: PathLike | Sequence[PathLike], summary: InputSummary) -> list[Document]:
    """Return the sorted documents in the files, directories and lists of `sources`, and count the rest in `summary`."""
    source_paths = [os.fspath(source) for source in to_path_list(sources)]
    working_directory = os.getcwd()
    documents = [
        _create_document(path, working_directory) for source in source_paths for path in _expand_source(source, summary)
    ]
    if not documents:
        raise InputError(f"no documents in {', '.join(source_paths) or 'the list of sources'}")
    unique_documents = _remove_duplicates(documents)
    summary.add_filtered("files", "reached twice", len(documents) - len(unique_documents))
    return sorted(unique_documents, key=operator.attrgetter("sort_key"))


def measure_documents(
    documents: list[Document],
    parameters: TermParameters,
    max_record_bytes: int,
    runtime: Runtime,
    summary: InputSummary,
) -> list[Document]:
    """Return `documents` with their sizes and their term counts under `parameters`, and update `summary`.

    Raises:
        InputError: A document has no usable term, or a FASTQ record of over `max_record_bytes`.
    """
    inputs = _MeasurementInputs(parameters, max_record_bytes)
    progress = Progress("Measuring", "B", sum(document.size for document in documents))
    stage = Stage(_MEASURE_DOCUMENT, inputs, documents, progress)
    results = list(runtime.run_batched(stage, None, operator.attrgetter("size"), BLOCK_BYTES))
    empty_documents = [document for document in results if not document.term_count]
    if empty_documents:
        _validate_empty_documents(empty_documents, len(results), parameters.k)
    summary.add_filtered("documents", "no usable k-mer", len(empty_documents))
    for document in results:
        if document.input_summary:
            summary.merge(document.input_summary)
    [(name, name_count)] = Counter(document.name for document in documents).most_common(1)
    if name_count > 1:
        log.warning(f"{name_count} documents are named {os.fsdecode(name)}; rename the files to distinguish their hits")
    return results


def _expand_source(source: str, summary: InputSummary) -> Iterator[str]:
    """Yield the paths of the documents in the directory, list or file `source`, and count the rest in `summary`."""
    if os.path.isdir(source):
        yield from list_sequence_files(source, summary)
    elif source.lower().endswith(".list") or (source.lower().endswith(".txt") and not _starts_with_record(source)):
        yield from read_paths(source)
    else:
        yield source


def _starts_with_record(path: str) -> bool:
    """Return whether the file at `path` is blank or starts like FASTA or FASTQ."""
    with open_input(path) as stream:
        head = read_block(stream, path, _PROBE_BYTES)
    return head.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in b">@;"


def _create_document(path: str, working_directory: str) -> Document:
    """Return the unmeasured document at `path`, which is absolute or relative to `working_directory`."""
    size = get_file_size(path)
    if size is None:
        raise InputError(f"cannot read {path} twice, as it is not a regular file; save it first")
    file_name = path.rpartition(os.sep)[2]
    if _SEPARATOR.search(file_name):
        raise InputError(f"the name of {path!r} contains a tab or a line break; rename the file")
    suffix = SEQUENCE_SUFFIX.search(file_name)
    name = file_name[: suffix.start()] if suffix else _OTHER_SUFFIX.sub("", file_name)
    # Unlike `abspath`, `join` leaves the resolution of `link/..` to the file system.
    return Document(path, os.path.join(working_directory, path), os.fsencode(name), os.fsencode(path), size)


def _remove_duplicates(documents: list[Document]) -> list[Document]:
    """Return `documents` without repeats of one file under one name. A link with another name is another document."""
    name_counts = Counter(document.name for document in documents)
    if len(name_counts) == len(documents):
        return documents
    unique_documents: dict[bytes | tuple[bytes, str], Document] = {}
    for document in documents:
        key = document.name if name_counts[document.name] == 1 else (document.name, os.path.realpath(document.path))
        unique_documents.setdefault(key, document)
    return list(unique_documents.values())


def _measure_document(worker: Worker, inputs: _MeasurementInputs, document: Document) -> Document:
    """Return `document` with all of its fields."""
    parameters = inputs.term_parameters
    reader = open_document(document.absolute_path, parameters.k)
    text_bytes = 0
    term_count = 0
    character_count = 0
    max_block_bytes = 0
    for characters, length, block in parse_document(worker, reader, inputs.max_record_bytes):
        block_term_count = count_terms(characters, length, parameters)
        has_few_terms = length > parameters.k and block_term_count < length // 2
        if has_few_terms and parameters.is_canonical and not character_count:
            _validate_alphabet(characters[: min(length, _PROBE_BYTES)], document)
        term_count += block_term_count
        character_count += length
        max_block_bytes = max(max_block_bytes, block.length)
        # COBS counts a final line feed even if it is absent.
        lacks_line_feed = not (block.text or b"\n").endswith(b"\n", 0, block.length or 1)
        text_bytes = block.offset + block.length + lacks_line_feed
    summary = reader.input_summary
    return Document(
        document.path,
        document.absolute_path,
        document.name,
        document.sort_key,
        document.size,
        text_bytes,
        term_count,
        character_count,
        max_block_bytes,
        summary if summary.filtered else None,
    )


_MEASURE_DOCUMENT = Operation.from_function("search.measure_document", _measure_document)


def _validate_alphabet(characters: NDArray[np.uint8], document: Document) -> None:
    """Raise an `InputError` if `characters`, the start of `document`, are protein or RNA."""
    non_dna_fraction = np.bincount(characters, minlength=256)[_NON_DNA_CHARACTERS].sum() / len(characters)
    if non_dna_fraction > _MAX_NON_DNA_FRACTION:
        option = format_option("canonicalize=False", "--no-canonicalize")
        raise InputError(
            f"{document.path} is not DNA: {non_dna_fraction:.0%} of its first characters are not A, C, G, T or N; "
            f"index proteins with {option}, and replace U with T"
        )


def _validate_empty_documents(empty_documents: list[Document], document_count: int, k: int) -> None:
    """Raise an `InputError` if `empty_documents` are all of `document_count` or one is large. Otherwise, warn."""
    first_path = empty_documents[0].path
    option = format_option("k", "-k")
    if len(empty_documents) == document_count:
        raise InputError(
            f"none of {document_count:,} documents has a usable {k}-mer, such as {first_path}; "
            f"check the files, or lower {option}"
        )
    largest_document = max(empty_documents, key=lambda document: document.character_count)
    if largest_document.character_count > _MAX_EMPTY_DOCUMENT_LENGTH:
        raise InputError(f"{largest_document.path} has sequences but no usable {k}-mer; exclude it, or lower {option}")
    log.warning(
        f"{len(empty_documents):,} documents have no usable {k}-mer, and can never be a hit; the first is {first_path}"
    )
