"""Collecting the reads of one task in buffers of a fixed size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern import profiling
from genokern.calling.counters import CounterIndex
from genokern.calling.downsampling import DEPTH_CAP, downsample_reads
from genokern.calling.read_decoding import UNSORTED, DecoderState, create_decoder_state, decode_records
from genokern.calling.read_masking import mask_reads
from genokern.calling.reads import AMBIGUOUS_BASE, MAX_READ_LENGTH, READ_DTYPE, VECTOR_PADDING_BYTES, DecodedReads
from genokern.dna.kmer_text import CHARACTER_TO_CODE
from genokern.errors import InputError, TaskTooLargeError
from genokern.formats.alignments.bam_fetch_client import BamFetcher
from genokern.formats.alignments.indexed_reads import Alignments
from genokern.jit.memory import aligned_empty

# A window of the maximum extent fits these up to a depth of about 300. Only the written pages become resident.
_MAX_ROW_COUNT = 2**19
_MAX_DATA_BYTES = 80 * 2**20
# Above this occupancy after downsampling, further rounds of downsampling would be too frequent.
_MAX_FILL_FRACTION = 0.75
# Long reads are filtered only where they are too few to change a genotype.
_MAX_LONG_READ_FRACTION = 0.2
_MIN_LONG_READ_DEPTH = 2


class CollectedReads(NamedTuple):
    """The reads of a task with its reference. The arrays are valid until the collector's next task."""

    reads: DecodedReads
    reference: NDArray[np.uint8]
    """Base codes from the task's origin on, followed by `VECTOR_PADDING_BYTES`. It is empty if no read overlaps."""
    depths: NDArray[np.int32]
    """For each position of `reference`, the number of reads before downsampling."""
    counters: NDArray[np.int64]
    """The counters that `CounterIndex` indexes."""


class ReadCollector:
    """Fetches, filters, downsamples and masks reads, for one thread at a time."""

    def __init__(self, alignments: Alignments) -> None:
        self._alignments = alignments
        self._fetcher = BamFetcher(alignments)
        table = aligned_empty((_MAX_ROW_COUNT,), READ_DTYPE)
        self._buffers = DecodedReads(table, aligned_empty((_MAX_DATA_BYTES,), np.uint8))

    def collect_reads(self, contig: str, origin: int, stop: int, boundaries: NDArray[np.int64]) -> CollectedReads:
        """Return the reads of `contig` from `origin` to `stop`. `boundaries` is the argument of `is_first_overlap`.

        Raises:
            TaskTooLargeError: The reads do not fit the buffers after downsampling.
        """
        stop = min(stop, self._alignments.lengths[contig])
        state = create_decoder_state(origin, stop - origin, boundaries)
        with profiling.record_phase("read"):
            text = self._fetcher.fetch_region(contig, origin, stop, lambda data: self._decode_chunk(data, state))
        if text and len(text) != stop - origin:
            raise InputError(
                f"cannot read all of {contig} in {self._alignments.reference.path}; run `samtools faidx` on it"
            )
        reference = CHARACTER_TO_CODE[np.frombuffer(text + b"N" * VECTOR_PADDING_BYTES, np.uint8)][: len(text)]
        if not text:
            no_reads = DecodedReads(self._buffers.table[:0], self._buffers.data)
            return CollectedReads(no_reads, reference, np.empty(0, np.int32), state.counters)
        depths = self._downsample_buffers(state)
        self._validate_long_reads(contig, state, depths)

        cursor = state.cursor[0]
        reads = DecodedReads(self._buffers.table[: cursor["row_count"]], self._buffers.data)
        junctions = state.junctions if cursor["junction_count"] else state.junctions[:0]
        state.counters[CounterIndex.MASKED] = mask_reads(reads, reference, junctions)
        if len(junctions):
            order = np.argsort(reads.table["start"], kind="stable")
            # Sorting one field at a time needs no copy of the table.
            for name in READ_DTYPE.names or ():
                reads.table[name] = reads.table[name][order]
        ambiguous_positions = np.flatnonzero(reference == AMBIGUOUS_BASE)
        covered_positions = ambiguous_positions[depths[ambiguous_positions] > 0]
        requested_positions = _select_requested_positions(covered_positions, boundaries)
        state.counters[CounterIndex.AMBIGUOUS_POSITIONS] = len(requested_positions)
        return CollectedReads(reads, reference, depths, state.counters)

    def _decode_chunk(self, data: NDArray[np.uint8], state: DecoderState) -> None:
        """Append the BAM records in `data` according to `state`, and downsample whenever the buffers are full."""
        offset = decode_records(data, 0, self._buffers, state)
        while offset != len(data):
            if offset == UNSORTED:
                raise InputError(
                    f"{self._alignments.path} is not sorted; run `samtools sort` and then `samtools index` on it"
                )
            self._downsample_buffers(state)
            cursor = state.cursor[0]
            # The decoder needs rows for the maximum number of segments of a read.
            row_fraction = (cursor["row_count"] + MAX_READ_LENGTH) / len(self._buffers.table)
            if max(row_fraction, cursor["data_bytes"] / len(self._buffers.data)) > _MAX_FILL_FRACTION:
                raise TaskTooLargeError
            offset = decode_records(data, offset, self._buffers, state)

    def _downsample_buffers(self, state: DecoderState) -> NDArray[np.int32]:
        """Downsample the buffered reads of `state`, and return the depth at each position before any downsampling."""
        depths = np.cumsum(state.depth_changes[:-1], dtype=np.int32)
        if depths.max() > DEPTH_CAP:
            cursor = state.cursor[0]
            row_count, data_bytes, removed_count = downsample_reads(self._buffers, int(cursor["row_count"]), depths)
            cursor["row_count"] = row_count
            cursor["data_bytes"] = data_bytes
            state.counters[CounterIndex.DOWNSAMPLED] += removed_count
        return depths

    def _validate_long_reads(self, contig: str, state: DecoderState, depths: NDArray[np.int32]) -> None:
        """Raise an `InputError` if the long reads of `state` could change a requested genotype on `contig`.

        `depths` has the depth of the usable reads at each position.
        """
        depth_changes = state.long_read_depth_changes[:-1]
        if not depth_changes.any():
            return
        long_depths = np.cumsum(depth_changes)
        is_affected = long_depths >= np.maximum(_MAX_LONG_READ_FRACTION * (long_depths + depths), _MIN_LONG_READ_DEPTH)
        positions = _select_requested_positions(np.flatnonzero(is_affected), state.boundaries)
        if len(positions):
            position = positions[0]
            raise InputError(
                f"{long_depths[position]:,} of the {long_depths[position] + depths[position]:,} reads at "
                f"{contig}:{state.origin + position + 1} in {self._alignments.path} exceed the read length limit of "
                f"{MAX_READ_LENGTH:,} bases; this caller is for short reads, so remove the long ones with "
                f"`samtools view -e 'qlen <= {MAX_READ_LENGTH}'`"
            )


def _select_requested_positions(positions: NDArray[np.intp], boundaries: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return those of `positions` that lie in the task's spans, which are `boundaries[1:]`."""
    return positions[np.searchsorted(boundaries[1:], positions, "right") % 2 == 1]
