"""The operation that finds the reads of one block that contain target k-mers."""

from abc import abstractmethod
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.dna import bloom
from genokern.dna.encoding import extract_last_bases, mix_hash
from genokern.dna.kmer_text import CHARACTER_TO_CODE
from genokern.formats.reads.fastx_parser import FASTA_MARKER, FASTQ_MARKER
from genokern.formats.reads.read_blocks import ReadBlock
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import Pointer, get_pointer
from genokern.kmers.counting.backends import cpu_encoding
from genokern.kmers.counting.scratch_buffers import SOMATIC_HITS
from genokern.runtime.operation import Implementation, Operation
from genokern.runtime.workers import Worker

READ_SCAN = Operation.from_package("kmers.read_scan", "genokern.kmers.somatic_calling.backends", "ReadScan")
# Bases below this quality are parsed into lower case.
_MIN_HIGH_QUALITY = 20
_MIN_FILTER_WORDS = 4096


class HitColumn(IntEnum):
    """The columns of an int32 array of hits. A hit is an occurrence of a target k-mer in a read."""

    TARGET = 0
    """The index of the k-mer in the targets."""
    READ = 1
    """The index of the read. In the kernel's output, it is the offset of the read's first base in the block."""
    OFFSET = 2
    """The offset of the k-mer in the read."""
    IS_REVERSED = 3
    """Whether the read contains the reverse complement of the canonical k-mer."""


HIT_COLUMN_COUNT = len(HitColumn)
# The kernel's output has one further column, the offset of the read's end in the block.
_READ_STOP_COLUMN = HIT_COLUMN_COUNT
_KERNEL_COLUMN_COUNT = HIT_COLUMN_COUNT + 1


class ScanInputs(NamedTuple):
    """The k-mers to search for."""

    k: int
    min_quality: int
    targets: NDArray[np.uint64]
    """Sorted canonical k-mers."""
    bloom_filter: NDArray[np.uint64]
    is_saturated: NDArray[np.bool_]
    """Whether each target has exceeded its hit limit.

    The caller updates it during the stage. A task that sees an older state only returns hits that are discarded.
    """


class BlockHits(NamedTuple):
    """The reads of one block that contain a target."""

    file_index: int
    reads: list[str]
    hits: NDArray[np.int32]
    """One row of `HitColumn` for each hit, whose read index refers to `reads`."""


class ReadScanBase(Implementation[ScanInputs, ReadBlock, BlockHits]):
    """The host's part of the scan. A backend decides which parts of a block it needs to search."""

    @abstractmethod
    def select_spans(self, worker: Worker, inputs: ScanInputs, bases: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Return (start, stop) rows of `bases` that consist of complete reads and contain all hits."""

    def execute_task(self, worker: Worker, inputs: ScanInputs, task: ReadBlock) -> BlockHits:
        bases, _ = cpu_encoding.parse_block(worker, task, inputs.min_quality, _MIN_HIGH_QUALITY)
        spans = self.select_spans(worker, inputs, bases)
        hits = worker.get_scratch_buffer(SOMATIC_HITS, (len(bases), _KERNEL_COLUMN_COUNT), np.int32)
        hit_count = _find_hits(bases, spans, CHARACTER_TO_CODE, inputs, hits)
        hits = hits[:hit_count]
        read_starts, first_hits, read_indices = np.unique(
            hits[:, HitColumn.READ], return_index=True, return_inverse=True
        )
        hits[:, HitColumn.READ] = read_indices
        read_spans = zip(read_starts.tolist(), hits[first_hits, _READ_STOP_COLUMN].tolist(), strict=True)
        reads = [bases[start:stop].tobytes().decode("ascii", "replace") for start, stop in read_spans]
        if not task.is_fastq:
            # In FASTA, lower case is soft-masking and does not mean low quality.
            reads = [read.upper() for read in reads]
        return BlockHits(task.file_index, reads, hits[:, :HIT_COLUMN_COUNT].copy())


def create_scan_inputs(k: int, min_quality: int, targets: NDArray[np.uint64]) -> ScanInputs:
    """Return the inputs for the sorted canonical k-mers `targets`, with a Bloom filter of 32 bits for each."""
    bloom_filter = np.zeros(len(targets) // 2 + _MIN_FILTER_WORDS, np.uint64)
    _fill_bloom_filter(targets, bloom_filter)
    return ScanInputs(k, min_quality, targets, bloom_filter, np.zeros(len(targets), bool))


def list_read_spans(bases: NDArray[np.uint8], positions: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return a (start, stop) row for each read in the parsed `bases` that contains one of the sorted `positions`."""
    spans = np.empty((len(positions), 2), np.int64)
    return spans[: _find_read_spans(bases, positions, spans)]


@kernel
def _fill_bloom_filter(targets: NDArray[np.uint64], bloom_filter: NDArray[np.uint64]) -> None:
    """Add each of `targets` to the zeroed words of `bloom_filter`."""
    for target in targets:
        bloom.add_key(get_pointer(bloom_filter, 0), len(bloom_filter), mix_hash(target))


@inline
def _is_read_boundary(bases: Pointer, position: int) -> bool:
    """Return whether `position` of the parsed `bases` is the marker that precedes a read, or the final padding."""
    return bases[position] in (FASTA_MARKER, FASTQ_MARKER, 0)


@kernel
def _find_read_spans(bases: NDArray[np.uint8], positions: NDArray[np.int64], spans: NDArray[np.int64]) -> int:
    """Write the rows of `list_read_spans` to `spans`, of shape (len(positions), 2), and return their count.

    `bases` starts with a marker and ends with zero padding, which bound both searches. A span includes its marker.
    """
    span_count = 0
    stop = 0
    for position in positions:
        if position >= stop:
            start = stop = position
            while not _is_read_boundary(get_pointer(bases, 0), start):
                start -= 1
            while not _is_read_boundary(get_pointer(bases, 0), stop):
                stop += 1
            spans[span_count, 0], spans[span_count, 1] = start, stop
            span_count += 1
    return span_count


@inline
def _find_target(kmer: np.uint64, targets: NDArray[np.uint64]) -> int:
    """Return the index of `kmer` in the sorted, non-empty `targets`, or -1."""
    low, high = 0, len(targets) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if targets[middle] < kmer else (low, middle)
    return low if targets[low] == kmer else -1


@kernel
def _find_hits(
    bases: NDArray[np.uint8],
    spans: NDArray[np.int64],
    character_to_code: NDArray[np.uint8],
    inputs: ScanInputs,
    hits: NDArray[np.int32],
) -> int:
    """Write a row to `hits` for each target k-mer in the (start, stop) rows `spans` of `bases`, and return their count.

    `hits` is C-contiguous with shape (len(bases), `_KERNEL_COLUMN_COUNT`). Each span starts with a marker, and `bases`
    ends with zero padding, which terminates the last read. Palindromic k-mers are skipped, since they have no strand.
    """
    k = inputs.k
    characters = get_pointer(bases, 0)
    filter_words = get_pointer(inputs.bloom_filter, 0)
    forward = reverse = np.uint64(0)
    valid_base_count = 0
    hit_count = 0
    read_start = read_stop = 0
    for span in spans:
        for position in range(span[0], span[1]):
            code = np.uint64(get_pointer(character_to_code, 0)[characters[position]])
            if code > 3:
                valid_base_count = 0
                if _is_read_boundary(characters, position):
                    read_start = position + 1
                continue
            forward = extract_last_bases(forward << np.uint64(2) | code, k)
            reverse = reverse >> np.uint64(2) | (np.uint64(3) - code) << np.uint64(2 * k - 2)
            valid_base_count += 1
            kmer = min(forward, reverse)
            if valid_base_count < k or not bloom.contains_key(filter_words, len(inputs.bloom_filter), mix_hash(kmer)):
                continue
            target_index = _find_target(kmer, inputs.targets)
            if target_index < 0 or forward == reverse or inputs.is_saturated[target_index]:
                continue
            read_stop = max(read_stop, position)
            while not _is_read_boundary(characters, read_stop):
                read_stop += 1
            hit = get_pointer(hits, _KERNEL_COLUMN_COUNT * hit_count)
            hit[HitColumn.TARGET.value] = target_index
            hit[HitColumn.READ.value] = read_start
            hit[HitColumn.OFFSET.value] = position + 1 - k - read_start
            hit[HitColumn.IS_REVERSED.value] = reverse < forward
            hit[_READ_STOP_COLUMN] = read_stop
            hit_count += 1
    return hit_count
