"""`genokern search`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import genokern
from genokern.cli.options import DeviceOptions, EngineOptions, OutputOptions
from genokern.search.options import (
    DEFAULT_FALSE_POSITIVE_RATE,
    DEFAULT_HASH_COUNT,
    DEFAULT_K,
    DEFAULT_METHOD,
    DEFAULT_OUTPUT_FORMAT,
    DEFAULT_THRESHOLD,
    Method,
    OutputFormat,
)

app = App(name="search", help="Find the genomes that contain a sequence, with COBS's indexes.")


@app.command(name="index")
def build_index(
    paths: list[Path],
    /,
    *,
    k: Annotated[int, Parameter(name=["--term-size", "-k"])] = DEFAULT_K,
    num_hashes: int = DEFAULT_HASH_COUNT,
    false_positive_rate: Annotated[float, Parameter(alias="-f")] = DEFAULT_FALSE_POSITIVE_RATE,
    no_canonicalize: bool = False,
    page_size: int | None = None,
    sig_size: int | None = None,
    options: DeviceOptions = DeviceOptions(),
) -> None:
    """Build an index in which each file is a document. Name it with -o X.cobs_classic or -o X.cobs_compact.

    Args:
        paths: FASTA or FASTQ files, directories of them, or .list files with a path on each line.
        k: The length of a k-mer.
        num_hashes: The number of bits that each k-mer sets.
        false_positive_rate: The rate per k-mer of the largest document in a page.
        no_canonicalize: Index raw characters on one strand, as for proteins.
        page_size: The bytes in a row of a compact index's page. A page has eight documents for each byte.
        sig_size: The bits in each filter of a classic index.
    """
    if options.output is None:
        raise genokern.InputError("--output is required, as in -o genomes.cobs_compact")
    options.set_verbosity()
    with options.record_report(_generate_input_paths(paths)):
        genokern.search.build(
            paths,
            options.output,
            k=k,
            num_hashes=num_hashes,
            false_positive_rate=false_positive_rate,
            canonicalize=not no_canonicalize,
            page_size=page_size,
            sig_size=sig_size,
            **options.run_options,
        )


@app.command(name="add")
def add_documents(
    index: Path,
    paths: list[Path],
    /,
    *,
    false_positive_rate: Annotated[float | None, Parameter(alias="-f")] = None,
    options: DeviceOptions = DeviceOptions(),
) -> None:
    """Add documents to an index, in place unless -o names another file.

    Args:
        index: The index to extend.
        paths: FASTA or FASTQ files, directories of them, or .list files with a path on each line.
        false_positive_rate: The rate of the new documents. By default, it is inferred from the index.
    """
    options.set_verbosity()
    with options.record_report(itertools.chain([index], _generate_input_paths(paths))):
        genokern.search.add(
            index, paths, output=options.output, false_positive_rate=false_positive_rate, **options.run_options
        )


@app.command(name="query")
def query_indexes(
    indexes_and_queries: list[str],
    /,
    *,
    threshold: Annotated[float, Parameter(alias="-t")] = DEFAULT_THRESHOLD,
    limit: Annotated[int | None, Parameter(alias="-l")] = None,
    method: Method = DEFAULT_METHOD,
    format: OutputFormat = DEFAULT_OUTPUT_FORMAT,
    options: EngineOptions = EngineOptions(),
) -> None:
    """List the documents that contain each query, by descending score.

    Args:
        indexes_and_queries: One or more indexes, then a FASTA or FASTQ file, - for standard input, or a sequence.
        threshold: The minimum fraction of a query's usable k-mers that a document must match, from 0 to 1.
        limit: The maximum number of hits for each query.
        method: Whether to look up each k-mer, or to multiply the queries' Bloom filters by the index.
        format: Whether to write a table, or COBS's output format.
    """
    if len(indexes_and_queries) < 2:
        raise genokern.InputError(
            "expected an index and then the queries, as in `search query genomes.cobs_compact genes.fa`"
        )
    *index_paths, queries = indexes_and_queries
    with options.open_outputs(map(Path, indexes_and_queries)) as save_result:
        index = genokern.search.Index(index_paths, **options.run_options)
        save_result(index.stream(queries, threshold=threshold, limit=limit, method=method), format=format)


@app.command(name="info")
def describe_index(index: Path, /, *, documents: bool = False, options: OutputOptions = OutputOptions()) -> None:
    """Describe an index.

    Args:
        index: A .cobs_classic or .cobs_compact file.
        documents: List each document with its filter size and its false-positive rate instead.
    """
    with options.open_output([index]) as stream:
        open_index = genokern.search.Index(index, **options.run_options)
        if documents:
            open_index.write_documents(stream)
        else:
            [properties] = open_index.describe()
            stream.write(b"property\tvalue\n")
            stream.writelines(f"{name}\t{value}\n".encode() for name, value in properties.items())


def _generate_input_paths(paths: list[Path]) -> Iterator[Path]:
    """Yield `paths` and the documents in them. The result is consumed only if an output would replace a file."""
    from genokern.search.documents import find_documents

    yield from paths
    yield from (Path(document.path) for document in find_documents(paths, genokern.InputSummary()))
