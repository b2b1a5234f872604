"""The public functions of variant calling: they validate the inputs, and run one task for each calling window."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Unpack

from genokern.calling import vcf_records
from genokern.calling.call_table import CallTable
from genokern.calling.calling_windows import CallingWindow, divide_intervals
from genokern.calling.counter_reports import require_usable_reads, summarize_counters
from genokern.calling.counters import CounterIndex, create_counters
from genokern.calling.memory_budget import CallingMemoryBudget
from genokern.calling.operation import CALL_VARIANTS, CallingInputs
from genokern.calling.options import DEFAULT_PLOIDY, Regions, validate_ploidy
from genokern.calling.results import Calls, CallStream
from genokern.formats.alignments.indexed_reads import open_alignments
from genokern.formats.variants.intervals import Intervals, read_intervals
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.run_options import RunOptions, validate_keywords
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress, ResourceRequest, Stage

log = logging.getLogger(__name__)
# Within these limits, windows are sized so that each thread gets `_WINDOWS_PER_THREAD`.
_MIN_WINDOW_EXTENT = 2**15
_MAX_WINDOW_EXTENT = 2**17
_WINDOWS_PER_THREAD = 4


class _CallingJob(NamedTuple):
    """The validated inputs of a job, and its runtime."""

    runtime: Runtime
    inputs: CallingInputs
    requested_intervals: Intervals
    is_entire_file: bool


def call(
    alignments: PathLike,
    reference: PathLike,
    *,
    regions: Regions = (),
    sample: str | None = None,
    ploidy: int = DEFAULT_PLOIDY,
    haploid: Regions = (),
    **options: Unpack[RunOptions],
) -> Calls:
    """Call one sample's SNPs and indels from short reads, and return them in memory.

    Args:
        alignments: A sorted and indexed BAM or CRAM file.
        reference: The FASTA file that the reads were aligned to, uncompressed or bgzipped.
        regions: Contigs, spans like `chr1:100-200`, or files of regions. The default is every contig with reads.
        sample: The sample to call, if the file has several.
        ploidy: The ploidy of all regions, 1 or 2.
        haploid: Regions to call with a ploidy of 1, such as chrY.
        **options: See `RunOptions`.

    Raises:
        InputError: A file is invalid, the reads do not match the reference, or the filters remove every read.
        DeviceError: The requested device is unavailable.
    """
    validate_keywords("call", options)
    return stream(
        alignments, reference, regions=regions, sample=sample, ploidy=ploidy, haploid=haploid, **options
    ).collect()


def stream(
    alignments: PathLike,
    reference: PathLike,
    *,
    regions: Regions = (),
    sample: str | None = None,
    ploidy: int = DEFAULT_PLOIDY,
    haploid: Regions = (),
    **options: Unpack[RunOptions],
) -> CallStream:
    """Return an iterator over the calls of consecutive windows, whose memory does not grow with the genome.

    The parameters and errors are those of `call`.
    """
    validate_keywords("stream", options)
    validate_ploidy(ploidy)
    budget = CallingMemoryBudget(Runtime(**options))
    summary = InputSummary()
    reads = open_alignments(alignments, reference, sample, summary, budget.reserve_indexes)
    selected_intervals = read_intervals(regions, reads.lengths, summary, budget.reserve_bytes)
    requested_intervals = selected_intervals or reads.list_covered_intervals()
    haploid_intervals = read_intervals(haploid, reads.lengths, summary, budget.reserve_bytes)
    unknown_haploid_contigs = [contig for contig in haploid_intervals if contig not in reads.lengths]
    for contig in (*requested_intervals, *unknown_haploid_contigs):
        reads.validate_contig(contig)
        vcf_records.validate_contig_name(contig, reads.path)

    runtime = budget.runtime
    job_inputs = [Path(reads.path), Path(reads.reference.path), requested_intervals, haploid_intervals]
    runtime.begin_job("call", job_inputs, sample=reads.sample, ploidy=ploidy)
    header = vcf_records.create_header(reads)
    contig_indices = {name: index for index, name in enumerate(header.contig_lengths) if name in requested_intervals}
    inputs = CallingInputs(reads, requested_intervals if ploidy == 1 else haploid_intervals, contig_indices)
    job = _CallingJob(runtime, inputs, requested_intervals, is_entire_file=not selected_intervals)
    return CallStream(header, _generate_calls(job, summary), summary)


def _generate_calls(job: _CallingJob, summary: InputSummary) -> Iterator[tuple[CallTable, InputSummary]]:
    """Yield the calls and the summary of each window of `job`, and then add the job's totals to `summary`."""
    start_time = time.perf_counter()
    runtime = job.runtime
    alignments = job.inputs.alignments
    base_count = sum(stop - start for spans in job.requested_intervals.values() for start, stop in spans)
    balanced_extent = base_count // (_WINDOWS_PER_THREAD * runtime.thread_count)
    max_extent = min(max(balanced_extent, _MIN_WINDOW_EXTENT), _MAX_WINDOW_EXTENT)
    stage = Stage(
        CALL_VARIANTS,
        job.inputs,
        divide_intervals(job.requested_intervals, max_extent),
        Progress("Calling", "bases", base_count),
        split_task=CallingWindow.split,
        resources=ResourceRequest(uses_all_threads=True),
    )
    # The PairHMM is too small a part of the work to amortize a GPU, so one is used only on request.
    placement = runtime.get_default_placement()
    variant_count = 0
    counters = create_counters()
    for result in runtime.run(stage, placement):
        variant_count += len(result.table.records)
        counters += result.counters
        yield result.table, summarize_counters(result.counters)

    if job.is_entire_file:
        counters[CounterIndex.UNMAPPED] += alignments.count_reads_without_position()
    require_usable_reads(alignments, counters, job.is_entire_file)
    summary.merge(summarize_counters(counters))
    summary.log_messages()
    log.info(
        f"Called {variant_count:,} variants of {alignments.sample} in {base_count:,} bases "
        f"on {placement} in {time.perf_counter() - start_time:.2f} s"
    )
