"""The task of variant calling: assemble a window of the genome, compute likelihoods, and genotype its sites."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.assembly import assemble_window
from genokern.calling.call_table import CallTable, concatenate_tables
from genokern.calling.calling_windows import CallingWindow
from genokern.calling.genotyping import genotype_batch
from genokern.formats.alignments.indexed_reads import Alignments
from genokern.formats.variants.intervals import Intervals
from genokern.pairhmm.operation import LIKELIHOODS, compute_on_worker
from genokern.runtime.operation import Operation
from genokern.runtime.workers import Worker


class CallingInputs(NamedTuple):
    """What all tasks of a job read."""

    alignments: Alignments
    haploid_intervals: Intervals
    contig_indices: dict[str, int]
    """The index of each requested contig in the VCF header."""


class WindowResult(NamedTuple):
    """The calls of one window, and its counters, which `CounterIndex` indexes."""

    table: CallTable
    counters: NDArray[np.int64]


def _call_window(worker: Worker, inputs: CallingInputs, window: CallingWindow) -> WindowResult:
    """Return the variants of `inputs` in the spans of `window`. The PairHMM runs on the device of `worker`."""
    assembly = assemble_window(worker, inputs.alignments, window)
    origin = assembly.origin
    contig_spans = inputs.haploid_intervals.get(window.contig, [])
    first_span = bisect.bisect_right(contig_spans, origin, key=lambda span: span[1])
    stop_span = bisect.bisect_left(contig_spans, origin + len(assembly.reference), key=lambda span: span[0])
    haploid_spans = contig_spans[first_span:stop_span]
    tables = []
    for batch in assembly.batches:
        likelihoods = compute_on_worker(worker, batch.to_packed_regions())
        positions = batch.sites["position"] + origin
        ploidies = _compute_membership(positions, window.spans) * (2 - _compute_membership(positions, haploid_spans))
        tables.append(genotype_batch(batch, likelihoods, ploidies, assembly.reference, origin))
    table = concatenate_tables(tables)
    table.records["contig_index"] = inputs.contig_indices[window.contig]
    return WindowResult(table, assembly.counters)


def _compute_membership(positions: NDArray[np.int64], spans: Sequence[tuple[int, int]]) -> NDArray[np.int64]:
    """Return 1 for each of `positions` that lies in one of the sorted, disjoint `spans`, and 0 for the others."""
    return np.searchsorted(np.ravel(spans), positions, "right") % 2


CALL_VARIANTS = Operation.from_function("calling.call_variants", _call_window, delegate=LIKELIHOODS)
