"""The public function, from the reads of two samples to somatic variants."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.reads.read_files import ReadFiles
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.kmers.counting.pipeline import CountingJob, list_read_files
from genokern.kmers.counting.settings import CountingSettings, validate_settings
from genokern.kmers.options import MIN_SOMATIC_KMER_LENGTH, SOMATIC_PRESETS, PresetName
from genokern.kmers.somatic_calling.assembly import TumorContig, assemble_contigs
from genokern.kmers.somatic_calling.candidate_selection import find_candidates
from genokern.kmers.somatic_calling.candidates import MIN_TUMOR_COUNT, Candidates
from genokern.kmers.somatic_calling.comparison import compare_contig, extract_flank_reads, remove_duplicate_events
from genokern.kmers.somatic_calling.components import truncate_long_components
from genokern.kmers.somatic_calling.coverage import Coverage
from genokern.kmers.somatic_calling.genome import Genome
from genokern.kmers.somatic_calling.read_extraction import extract_reads
from genokern.kmers.somatic_calling.read_selection import create_base_counts
from genokern.kmers.somatic_calling.results import SomaticVariants
from genokern.kmers.somatic_calling.scoring import score_events
from genokern.kmers.somatic_calling.support import SupportedEvent
from genokern.kmers.somatic_calling.variants import build_variants
from genokern.run_options import RunOptions, validate_keywords
from genokern.runtime import limits
from genokern.runtime.progress import open_progress_bar
from genokern.runtime.runtime import Runtime

log = logging.getLogger(__name__)


def somatic(
    normal: PathLike | Sequence[PathLike],
    tumor: PathLike | Sequence[PathLike],
    *,
    reference: PathLike | None = None,
    preset: PresetName | None = None,
    k: int | None = None,
    min_quality: int | None = None,
    **options: Unpack[RunOptions],
) -> SomaticVariants:
    """Return the SNVs, indels and breakpoints that the reads of `tumor` have and those of `normal` lack.

    Args:
        normal: Files of short reads, in any format that `count` takes. They are read twice, so they cannot be pipes.
        tumor: The tumour's files, in the same formats. They are read three times.
        reference: A FASTA file to map the variants to, and to decode CRAM with. It needs the extra `mapping`.
        preset: `smufin` selects candidate k-mers by SMUFIN's fixed thresholds, with k = 30 and `min_quality` = 20.
        k: The k-mer length, from 15 to 32. The default is 31.
        min_quality: Exclude each read that has more than a tenth of its bases below this quality.
        **options: See `RunOptions`.

    Raises:
        InputError: A file is malformed or truncated, a sample has no usable reads, or `memory` is too low.
        DeviceError: The device cannot run here.
    """
    validate_keywords("somatic", options)
    settings = _create_settings(preset, k, min_quality)
    normal_paths = list_read_files(normal)
    files = ReadFiles([*normal_paths, *list_read_files(tumor)], settings.k - 1, reference)
    if files.get_total_bytes() is None:
        raise InputError("the reads are needed more than once, so they cannot come from a pipe; save them to a file")
    runtime = Runtime(**options)
    genome = Genome(reference, runtime) if reference else None
    # Without a limit, counting uses only half of the machine's memory.
    if genome and runtime.memory_bytes != limits.get_physical_memory():
        runtime = runtime.with_reserved_memory(genome.index_bytes)
    job = CountingJob(runtime, files, len(normal_paths), settings, preset)

    candidates, coverage, input_summary = runtime.get_result_cache("candidates").get_or_compute(
        (), find_candidates, job, preset == "smufin"
    )
    log.info(
        f"Counted on {job.placement}: k-mer depth {coverage.normal_depth:.0f} in the normal and "
        f"{coverage.tumor_depth:.0f} in the tumour, {coverage.error_rate:.2%} errors, "
        f"{len(candidates):,} candidate k-mers"
    )
    tumor_contigs = _assemble_candidates(job, candidates, input_summary)
    events, base_counts = _compare_contigs(job, tumor_contigs, coverage, genome, input_summary)
    scores = score_events(events, base_counts, coverage)
    variants, contigs, lengths = build_variants(events, scores, genome, input_summary)
    result = SomaticVariants(variants, contigs, candidates, coverage, lengths, input_summary)

    if genome and genome.encoded_names:
        original_name, name = next(iter(genome.encoded_names.items()))
        description = f"{len(genome.encoded_names):,} percent-encoded for VCF, such as {name} for {original_name!r}"
        input_summary.inferred["contig names"] = description
    input_summary.log_messages()
    kind_counts = Counter(variant.kind for variant in result.passing)
    kind_text = "".join(f", {count:,} {kind}" for kind, count in kind_counts.most_common())
    log.info(f"Assembled {len(tumor_contigs):,} contigs; {kind_counts.total():,} variants pass{kind_text}")
    return result


def _create_settings(preset: str | None, k: int | None, min_quality: int | None) -> CountingSettings:
    """Return the counting settings for `preset`, with `k` and `min_quality` overriding it unless they are None."""
    if preset not in SOMATIC_PRESETS:
        raise InputError(f"{format_option('preset')} must be smufin, got {preset!r}")
    if k is None:
        k = SOMATIC_PRESETS[preset].k
    if min_quality is None:
        min_quality = SOMATIC_PRESETS[preset].min_quality
    settings = validate_settings(k, True, MIN_TUMOR_COUNT, min_quality)._replace(by_strand=1)
    if k < MIN_SOMATIC_KMER_LENGTH:
        raise InputError(f"{format_option('k', '-k')} must be at least {MIN_SOMATIC_KMER_LENGTH}, got {k}")
    return settings


def _assemble_candidates(job: CountingJob, candidates: Candidates, input_summary: InputSummary) -> list[TumorContig]:
    """Return the contigs of `candidates` from the tumour's reads. `input_summary` counts the excluded k-mers."""
    seeds, is_truncated = truncate_long_components(candidates)
    excluded_count = len(candidates) - len(seeds)
    input_summary.add_filtered("candidate k-mers", "inside a long sequence that the normal lacks", excluded_count)
    tumor_reads = extract_reads(job, seeds.kmers, max_hit_counts=None, first_file_index=job.normal_file_count)
    return list(assemble_contigs(seeds, is_truncated, tumor_reads, job.runtime.get_result_cache("contigs")))


def _compare_contigs(
    job: CountingJob, contigs: list[TumorContig], coverage: Coverage, genome: Genome | None, input_summary: InputSummary
) -> tuple[list[SupportedEvent], NDArray[np.int64]]:
    """Return the distinct events of `contigs`, and the sum of their `ContigComparison.base_counts`.

    `input_summary` counts the contigs without an event.
    """
    flank_reads = extract_flank_reads(job, contigs, coverage)
    result_cache = job.runtime.get_result_cache("comparisons")
    events: list[SupportedEvent] = []
    base_counts = create_base_counts()
    with open_progress_bar("Comparing" if job.runtime.shows_progress else None, len(contigs), "contigs") as advance:
        for contig in contigs:
            comparison = result_cache.get_or_compute(contig, compare_contig, contig, flank_reads, genome)
            events += comparison.events
            base_counts += comparison.base_counts
            input_summary.add_filtered("contigs", comparison.filter_reason, not comparison.events)
            advance(1)
    return list(remove_duplicate_events(events)), base_counts
