"""The commands of `genokern kmers`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import genokern
from genokern.cli.options import EngineOptions, OutputOptions
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.kmers.options import (
    DEFAULT_DUMP_MIN_COUNT,
    DEFAULT_KMER_LENGTH,
    DEFAULT_MIN_COUNT,
    DEFAULT_MIN_QUALITY,
    PresetName,
)

app = App(name="kmers", help="Count k-mers, and call somatic variants from tumour and normal reads.")
_KMER_LENGTH_PARAMETER = Parameter(name=["--kmer-length", "-k"])
_ReadFilePaths = Annotated[list[Path], Parameter(consume_multiple=True)]


@app.command(name="count")
def count_kmers(
    reads: list[Path],
    /,
    *,
    k: Annotated[int, _KMER_LENGTH_PARAMETER] = DEFAULT_KMER_LENGTH,
    min_count: int = DEFAULT_MIN_COUNT,
    no_canonical: bool = False,
    min_quality: int = DEFAULT_MIN_QUALITY,
    reference: Path | None = None,
    options: EngineOptions = EngineOptions(),
) -> None:
    """Count k-mers exactly, and write a sorted KFF file.

    Args:
        reads: FASTA, FASTQ, SAM, BAM or CRAM files, compressed or not, .list files of paths, or - for standard input.
        k: The k-mer length, from 1 to 32.
        min_count: Exclude k-mers with a lower count. The histogram still includes them.
        no_canonical: Count each strand separately.
        min_quality: Exclude each read that has more than a tenth of its bases below this quality.
        reference: The genome as FASTA, for CRAM files and for records that store bases as =.
    """
    if options.output is None and sys.stdout.isatty():
        raise genokern.InputError("the counts are binary, and standard output is a terminal; use -o counts.kff")
    read_paths = _list_read_files(reads)
    with options.open_outputs([*reads, *read_paths, *filter(None, [reference])]) as save_result:
        counts = genokern.kmers.count(
            read_paths,
            k=k,
            canonical=not no_canonical,
            reference=reference,
            min_count=min_count,
            min_quality=min_quality,
            **options.run_options,
        )
        save_result(counts)


@app.command(name="dump")
def dump_counts(
    counts: Path, /, *, min_count: int = DEFAULT_DUMP_MIN_COUNT, options: OutputOptions = OutputOptions()
) -> None:
    """List each k-mer with its count, in alphabetical order.

    Args:
        counts: A KFF file.
        min_count: Exclude k-mers with a lower count.
    """
    with options.open_output([counts]) as stream:
        stored_counts = genokern.kmers.load(counts, **options.run_options)
        stored_counts.dump(stream, min_count)
        stored_counts.input_summary.log_messages()


@app.command(name="histogram")
def write_histogram(counts: Path, /, *, plot: Path | None = None, options: OutputOptions = OutputOptions()) -> None:
    """List the number of k-mers for each count, as GenomeScope reads it.

    Args:
        counts: A KFF file.
        plot: Also plot the spectrum, as .png, .svg or .pdf.
    """
    engine_options = EngineOptions(output=options.output, plot=plot, quiet=options.quiet)
    with engine_options.open_outputs([counts]) as save_result:
        stored_counts = genokern.kmers.load(counts, **options.run_options)
        save_result(stored_counts.spectrum)
        stored_counts.input_summary.log_messages()


@app.command(name="query")
def query_counts(counts: Path, queries: list[str], /, *, options: OutputOptions = OutputOptions()) -> None:
    """Look up k-mers. A k-mer that is not in the file has the count 0.

    Args:
        counts: A KFF file.
        queries: K-mers or longer sequences, or files of them: FASTA, FASTQ, or one on each line.
    """
    from genokern.formats.reads.queries import read_query_sequences
    from genokern.input_summary import InputSummary

    with options.open_output([counts, *map(Path, queries)]) as stream:
        stored_counts = genokern.kmers.load(counts, **options.run_options)
        summary = InputSummary()
        sequences = read_query_sequences(queries, stored_counts.k, summary, stored_counts.max_record_bytes)
        summary.merge(stored_counts.write_query(stream, sequences))
        summary.merge(stored_counts.input_summary)
        summary.log_messages()


@app.command(name="somatic")
def call_somatic_variants(
    *,
    normal: _ReadFilePaths,
    tumor: Annotated[_ReadFilePaths, Parameter(alias="--tumour")],
    reference: Path | None = None,
    contigs: Path | None = None,
    candidates: Path | None = None,
    preset: PresetName | None = None,
    k: Annotated[int | None, _KMER_LENGTH_PARAMETER] = None,
    min_quality: int | None = None,
    options: EngineOptions = EngineOptions(),
) -> None:
    """Call somatic SNVs, indels and breakpoints from tumour and normal reads, and write them as VCF.

    Args:
        normal: The normal sample's FASTQ, FASTA, BAM or CRAM files, or .list files of their paths.
        tumor: The tumour sample's files, in the same formats.
        reference: Map the variants to this genome, instead of to their contigs. It needs the extra `mapping`.
        contigs: Also write each event's normal and tumour sequences, as FASTA.
        candidates: Also write the candidate k-mers with their counts.
        preset: Select candidates by SMUFIN's fixed thresholds, with -k 30 and --min-quality 20.
        k: The k-mer length, from 15 to 32. The default is 31.
        min_quality: Exclude each read that has more than a tenth of its bases below this quality.
    """
    normal_paths = _list_read_files(normal)
    tumor_paths = _list_read_files(tumor)
    input_paths = [*normal, *tumor, *normal_paths, *tumor_paths, *filter(None, [reference])]
    with options.open_outputs(input_paths, contigs, candidates) as save_result, contextlib.ExitStack() as stack:
        contig_stream = contigs and stack.enter_context(open_atomic_output(contigs, input_paths))
        candidate_stream = candidates and stack.enter_context(open_atomic_output(candidates, input_paths))
        variants = genokern.kmers.somatic(
            normal_paths,
            tumor_paths,
            reference=reference,
            preset=preset,
            k=k,
            min_quality=min_quality,
            **options.run_options,
        )
        save_result(variants)
        if contig_stream:
            variants.write_contigs(contig_stream)
        if candidate_stream:
            variants.candidates.write(candidate_stream)


def _list_read_files(reads: list[Path]) -> list[PathLike]:
    """Return the paths in `reads`, with `.list` files expanded. The import is deferred, since it loads the compiler."""
    from genokern.kmers.counting.pipeline import list_read_files

    return list_read_files(reads)
