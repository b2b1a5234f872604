"""The public functions that count k-mers and open stored counts."""

import logging
import time
from collections.abc import Iterable, Sequence
from typing import Unpack

from genokern.errors import InputError, format_option
from genokern.formats.indexes.kff_mapping import map_kff_file
from genokern.formats.reads.read_files import InMemorySequences, ReadFiles
from genokern.io.paths import PathLike
from genokern.kmers.count_stores import StoreLimits
from genokern.kmers.counting.pipeline import CountingJob, list_read_files
from genokern.kmers.counting.settings import validate_settings
from genokern.kmers.counts import ComputedCounts, StoredCounts
from genokern.kmers.options import DEFAULT_KMER_LENGTH, DEFAULT_MIN_COUNT, DEFAULT_MIN_QUALITY
from genokern.run_options import RunOptions, validate_keywords
from genokern.runtime.limits import format_size
from genokern.runtime.progress import format_count
from genokern.runtime.runtime import Runtime

log = logging.getLogger(__name__)


def count(
    reads: PathLike | Sequence[PathLike] | None = None,
    *,
    sequences: Iterable[str | bytes] | None = None,
    k: int = DEFAULT_KMER_LENGTH,
    min_count: int = DEFAULT_MIN_COUNT,
    canonical: bool = True,
    min_quality: int = DEFAULT_MIN_QUALITY,
    reference: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> ComputedCounts:
    """Count k-mers exactly. Case is ignored, and no k-mer spans a character other than A, C, G and T, or U in RNA.

    Args:
        reads: FASTA, FASTQ, BAM, CRAM or SAM files or pipes, compressed or not; `-` is standard input.
            A `.list` file has the path of one such file on each line.
        sequences: Strings or bytes to count, instead of `reads`.
        k: The k-mer length, from 1 to 32.
        min_count: Exclude k-mers with a lower count. The spectrum still includes them.
        canonical: Count a k-mer and its reverse complement together, as the one that sorts first.
        min_quality: Exclude each read that has more than a tenth of its bases below this Phred quality.
        reference: The genome as FASTA, for CRAM files and for records that store bases as `=`.
        **options: See `RunOptions`.

    Returns:
        The k-mers with their counts, and the spectrum.

    Raises:
        InputError: A file is malformed or truncated, all its reads are filtered out, no read has a k-mer,
            or `memory` is too small.
        DeviceError: The requested device is not usable.
    """
    validate_keywords("count", options)
    start_time = time.perf_counter()
    settings = validate_settings(k, canonical, min_count, min_quality)
    sources: Sequence[PathLike | InMemorySequences]
    if reads is not None and sequences is None:
        sources = list_read_files(reads or [])
    elif sequences is not None and reads is None:
        sources = [InMemorySequences(sequences)]
    else:
        raise InputError("pass either `reads` or `sequences`, and not both")
    files = ReadFiles(sources, k - 1, reference, converts_rna=True)
    job = CountingJob(Runtime(**options), files, len(sources), settings)
    counts = ComputedCounts(job, job.count_kmers())

    if reads is not None and counts.reads and not job.samples[0].kmer_count:
        source_names = sources[0] if len(sources) == 1 else f"{sources[0]} and {len(sources) - 1:,} more files"
        raise InputError(
            f"none of the {counts.reads - counts.dropped_reads:,} reads of {source_names} has {k} consecutive bases of "
            f"A, C, G and T; lower {format_option('k', '-k')}, or check that the sequences are nucleotides"
        )
    _log_summary(job, counts, time.perf_counter() - start_time)
    return counts


def load(path: PathLike, **options: Unpack[RunOptions]) -> StoredCounts:
    """Return the counts in the KFF file at `path`, from any program, without loading them. See `RunOptions`."""
    validate_keywords("load", options)
    limits = StoreLimits.from_runtime(Runtime(**options))
    return StoredCounts(map_kff_file(path), limits)


def _log_summary(job: CountingJob, counts: ComputedCounts, elapsed_seconds: float) -> None:
    """Log what `job` filtered and how many k-mers it counted in `elapsed_seconds`, with the result `counts`."""
    kmer_count = job.samples[0].kmer_count
    counts.input_summary.log_messages()
    log.info(
        f"Counted {kmer_count:,} {counts.k}-mers of {counts.reads:,} reads on {job.placement} "
        f"in {elapsed_seconds:.2f} s ({format_count(kmer_count / elapsed_seconds)} k-mers/s)"
    )
    distinct_count = counts.spectrum.distinct.sum()
    log.info(f"{distinct_count:,} are distinct, and {len(counts):,} have a count of {counts.min_count} or more")
    if counts.spilled_bytes or counts.pruned:
        log.info(
            f"To save memory, {format_size(counts.spilled_bytes)} were spilled to disk "
            f"and {counts.pruned:,} k-mers were pruned"
        )
