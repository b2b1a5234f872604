"""Building an index, and adding documents to one."""

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from genokern.errors import InputError, format_option
from genokern.formats.indexes.cobs import (
    CLASSIC_SUFFIX,
    COMPACT_SUFFIX,
    MAX_HASH_COUNT,
    MAX_TERM_LENGTH,
    CobsFile,
    CobsHeader,
    TermParameters,
)
from genokern.input_summary import InputSummary
from genokern.io.atomic_output import open_atomic_output
from genokern.io.locks import lock_path
from genokern.io.paths import PathLike
from genokern.run_options import RunOptions, validate_keywords
from genokern.runtime.limits import format_size
from genokern.runtime.placement import Placement
from genokern.runtime.runtime import Runtime
from genokern.search import rates
from genokern.search.documents import Document, find_documents, measure_documents
from genokern.search.index_builder import plan_build, write_index
from genokern.search.options import DEFAULT_FALSE_POSITIVE_RATE, DEFAULT_HASH_COUNT, DEFAULT_K
from genokern.search.page_layout import (
    PageLayout,
    create_compact_pages,
    extend_compact_pages,
    format_name_lines,
    select_row_bytes,
)

log = logging.getLogger(__name__)

_SMALL_PAGE_SIZES = (1, 2, 4, 8)
_LARGE_PAGE_SIZES = range(16, 2**20 + 1)
# An inferred rate is an estimate, so a classic index accepts a document with this many times the k-mers that fit.
_INFERRED_RATE_TOLERANCE = 1.1


def build(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    k: int = DEFAULT_K,
    num_hashes: int = DEFAULT_HASH_COUNT,
    false_positive_rate: float = DEFAULT_FALSE_POSITIVE_RATE,
    canonicalize: bool = True,
    page_size: int | None = None,
    sig_size: int | None = None,
    **options: Unpack[RunOptions],
) -> InputSummary:
    """Write a COBS index in which each file is a document, and return the counts of what was filtered out.

    Args:
        sources: FASTA or FASTQ files, directories of them, or `.list` files with a path on each line.
        output: The index's path. With the suffix `.cobs_classic`, all filters have one size. With `.cobs_compact`,
            documents of similar size share a page.
        k: The length of a term, up to 1,000.
        num_hashes: The number of bits that each term sets, up to 64.
        false_positive_rate: The rate per term of the document with the most terms in its page.
        canonicalize: Whether to index DNA, regardless of strand and case. Otherwise, raw characters are indexed, as
            for proteins.
        page_size: The bytes in a row of a compact index's page. A page has eight documents for each byte.
        sig_size: The bits in each filter of a classic index. It overrides `false_positive_rate`.
        **options: See `RunOptions`.

    Raises:
        InputError: There are no documents, one is malformed, or an option is out of range.
        DeviceError: The requested device is not usable.
    """
    validate_keywords("build", options)
    if not os.fspath(output).endswith((CLASSIC_SUFFIX, COMPACT_SUFFIX)):
        raise InputError(f"the output {output} must end in {CLASSIC_SUFFIX} or {COMPACT_SUFFIX}, to select the format")
    is_compact = os.fspath(output).endswith(COMPACT_SUFFIX)
    runtime = Runtime(**options)
    parameters = TermParameters(k, int(canonicalize), num_hashes)
    _validate_term_parameters(parameters)
    _validate_sizes(is_compact, page_size, sig_size)
    rates.validate_rate(false_positive_rate)
    summary = InputSummary()
    documents = find_documents(sources, summary)
    paths = [document.path for document in documents]
    runtime.begin_job(
        "search index",
        map(Path, paths),
        k=k,
        canonical=parameters.is_canonical,
        hashes=num_hashes,
        compact=is_compact,
        false_positive_rate=false_positive_rate,
        page_size=page_size,
        sig_size=sig_size,
    )
    # Without the lock, a concurrent `add` would replace this index with a copy of its predecessor.
    with lock_path(output), open_atomic_output(output, paths) as stream:
        start_time = time.perf_counter()
        plan = plan_build(runtime, documents)
        documents = measure_documents(documents, parameters, plan.max_record_bytes, plan.runtime, summary)
        if is_compact:
            row_bytes = page_size or select_row_bytes(len(documents))
            pages = create_compact_pages(documents, row_bytes, parameters, false_positive_rate)
        else:
            row_bytes = -(-len(documents) // 8)
            row_count = sig_size or rates.compute_row_count(documents, parameters, false_positive_rate)
            pages = [PageLayout(documents, row_count)]
        row_counts = tuple(page.row_count for page in pages)
        header = CobsHeader(is_compact, parameters, format_name_lines(pages), row_bytes, row_counts)
        index_bytes = write_index(stream, plan, header, pages)
    summary.log_messages()
    _log_completion(f"Indexed {len(documents):,} documents", plan.placement, index_bytes, start_time)
    return summary


def add(
    index: PathLike,
    sources: PathLike | Sequence[PathLike],
    *,
    output: PathLike | None = None,
    false_positive_rate: float | None = None,
    **options: Unpack[RunOptions],
) -> InputSummary:
    """Add documents to an index, without its old documents' files, and return what was filtered out and inferred.

    The scores of old documents do not change. A compact index gets new pages. A classic index has only one page, so
    it rejects a document that would exceed the rate. Concurrent calls with the same output are serialized.

    Args:
        index: The index's path. Unless there is an `output`, it is replaced when the new index is complete.
        sources: FASTA or FASTQ files, directories of them, or `.list` files with a path on each line.
        output: The path of the extended index.
        false_positive_rate: The rate of the new documents. By default, it is inferred from the filters of `index`.
        **options: See `RunOptions`.
    """
    validate_keywords("add", options)
    if false_positive_rate is not None:
        rates.validate_rate(false_positive_rate)
    runtime = Runtime(**options)
    summary = InputSummary()
    # An invalid `index` is reported before waiting for the lock. It is opened again under the lock.
    suffix = COMPACT_SUFFIX if CobsFile(index).header.is_compact else CLASSIC_SUFFIX
    if output and not os.fspath(output).endswith(suffix):
        raise InputError(f"the output {output} must end in {suffix}, which is the format of {index}")
    documents = find_documents(sources, summary)
    paths = [document.path for document in documents]
    with lock_path(output or index), open_atomic_output(output or index, paths) as stream:
        start_time = time.perf_counter()
        old_file = CobsFile(index)
        old_header = old_file.header
        runtime.begin_job("search add", [old_file, *map(Path, paths)], false_positive_rate=false_positive_rate)
        plan = plan_build(runtime, documents, old_file)
        _validate_new_names(old_file, documents)
        documents = measure_documents(
            documents, old_header.term_parameters, plan.max_record_bytes, plan.runtime, summary
        )
        pages = _extend_pages(old_file, documents, false_positive_rate, plan.runtime, summary)
        classic_row_bytes = -(-(len(old_file.names) + len(documents)) // 8)
        header = replace(
            old_header,
            name_lines=old_header.name_lines + format_name_lines(pages),
            row_bytes=old_header.row_bytes if old_header.is_compact else classic_row_bytes,
            row_counts=tuple(page.row_count for page in pages),
        )
        index_bytes = write_index(stream, plan, header, pages)
    summary.log_messages()
    action = f"Added {len(documents):,} documents to {len(old_file.names):,}"
    _log_completion(action, plan.placement, index_bytes, start_time)
    return summary


def _extend_pages(
    file: CobsFile, documents: list[Document], rate: float | None, runtime: Runtime, summary: InputSummary
) -> list[PageLayout]:
    """Return the pages of `file` with `documents` added. A `rate` of None is inferred, and named in `summary`."""
    header = file.header
    tolerance = 1.0
    if rate is None and rates.has_explicit_size(file):
        rate = DEFAULT_FALSE_POSITIVE_RATE
        summary.inferred["false-positive rate"] = f"up to {rate:g}, as {file.path} has an explicit filter size"
    elif rate is None:
        rate = rates.infer_rate(file)
        summary.inferred["false-positive rate"] = f"{rate:g}, from the filters of {file.path}"
        documents = rates.discount_repeats(documents, header.term_parameters, rate, header.row_counts[-1], runtime)
        if rate != DEFAULT_FALSE_POSITIVE_RATE:
            tolerance = _INFERRED_RATE_TOLERANCE
    if header.is_compact:
        return extend_compact_pages(file, documents, rate)
    _validate_classic_rate(file, documents, rate, tolerance)
    return [PageLayout(documents, header.row_counts[0], file)]


def _validate_term_parameters(parameters: TermParameters) -> None:
    if not 1 <= parameters.k <= MAX_TERM_LENGTH:
        raise InputError(f"{format_option('k', '-k')} must be from 1 to {MAX_TERM_LENGTH}, got {parameters.k}")
    if not 1 <= parameters.hash_count <= MAX_HASH_COUNT:
        option = format_option("num_hashes")
        raise InputError(f"{option} must be from 1 to {MAX_HASH_COUNT}, got {parameters.hash_count}")


def _validate_sizes(is_compact: bool, page_size: int | None, sig_size: int | None) -> None:
    """Raise an `InputError` if `page_size` or `sig_size` is out of range, or does not apply to the index's format."""
    if sig_size and is_compact:
        raise InputError(f"{format_option('sig_size')} applies only to classic indexes")
    if sig_size and not 0 < sig_size <= rates.MAX_ROW_COUNT:
        raise InputError(f"{format_option('sig_size')} must be from 1 to {rates.MAX_ROW_COUNT:,}, got {sig_size}")
    if page_size and not is_compact:
        raise InputError(f"{format_option('page_size')} applies only to compact indexes")
    if page_size and page_size not in _SMALL_PAGE_SIZES and page_size not in _LARGE_PAGE_SIZES:
        raise InputError(
            f"{format_option('page_size')} must be 1, 2, 4, 8, or from 16 to {_LARGE_PAGE_SIZES[-1]:,}, "
            f"since COBS can query no other size, got {page_size}"
        )


def _validate_new_names(file: CobsFile, documents: list[Document]) -> None:
    """Raise an `InputError` if one of `documents` has the name of a document in `file`."""
    old_names = set(file.header.name_lines.splitlines())
    duplicate = next((document for document in documents if document.name in old_names), None)
    if duplicate:
        name = os.fsdecode(duplicate.name)
        raise InputError(f"{file.path} already has a document {name}; exclude or rename {duplicate.path}")


def _validate_classic_rate(file: CobsFile, documents: list[Document], rate: float, tolerance: float) -> None:
    """Raise an `InputError` if one of `documents` needs over `tolerance` times the rows of `file` at `rate`."""
    parameters = file.header.term_parameters
    [row_count] = file.header.row_counts
    largest_document = max(documents, key=lambda document: document.term_count)
    if rates.compute_row_count([largest_document], parameters, rate) > tolerance * row_count:
        actual_rate = rates.compute_rate(largest_document, parameters, row_count)
        raise InputError(
            f"{largest_document.path} would have a false-positive rate of {actual_rate:.3g} in {file.path}, above "
            f"{rate:g}; put it in a separate index and query both, or raise {format_option('false_positive_rate')}"
        )


def _log_completion(action: str, placement: Placement, index_bytes: int, start_time: float) -> None:
    seconds = time.perf_counter() - start_time
    log.info(f"{action} on {placement} in {seconds:.2f} s; the index size is {format_size(index_bytes)}")
