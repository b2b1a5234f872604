"""A process that fetches regions of an indexed BAM or CRAM file, since pysam holds the GIL for every read.

It runs as a script and imports nothing from genokern, so it starts quickly. A line of JSON names a region. The records
go to a shared file as uncompressed BAM, in chunks: it prints each chunk's size, and waits for a line before the next.
A size of 0 is followed by the reference, on one line that is empty without records or if it was not requested.
"""

import itertools
import json
import os
import sys
from collections.abc import Iterator
from typing import NoReturn

import pysam

_HEADER_CONTIG_COUNT = 200
_CHUNK_BYTES = 2**23
# The size of a chunk is checked after this many records.
_RECORD_BATCH_SIZE = 64
_REFERENCE_ERROR_STATUS = 3
# If the shared file cannot be written, the exit status is this plus `errno`.
_STORAGE_ERROR_STATUS = 64


def _renumber_contigs(reads: Iterator[pysam.AlignedSegment]) -> Iterator[pysam.AlignedSegment]:
    """Yield `reads` on contig 0, with mates on another contig on contig 1.

    A writer's header must list each read's contig, and writing thousands of contigs would cost more than the reads.
    """
    for read in reads:
        if read.next_reference_id >= 0:
            read.next_reference_id = int(read.next_reference_id != read.reference_id)
        read.reference_id = 0
        yield read


def _flag_other_samples(
    reads: Iterator[pysam.AlignedSegment], read_groups: set[str], flag: int
) -> Iterator[pysam.AlignedSegment]:
    """Yield `reads`, with `flag` set on those that belong to none of `read_groups`."""
    for read in reads:
        if not (read.has_tag("RG") and read.get_tag("RG") in read_groups):
            read.flag |= flag
        yield read


def _exit_with_error(error: Exception, status: int) -> NoReturn:
    """Print `error` and exit with `status`, without the messages that closing the files would add."""
    print(error, file=sys.stderr, flush=True)
    os._exit(status)


def serve_regions(
    path: str,
    index_path: str,
    reference_path: str,
    read_groups: list[str] | None,
    other_sample_flag: int,
    descriptor: int,
) -> None:
    """Serve regions of the file at `path` through the shared file `descriptor`, until standard input ends."""
    contig_names = [str(index) for index in range(_HEADER_CONTIG_COUNT)]
    header = pysam.AlignmentHeader.from_references(contig_names, [1] * len(contig_names))
    with (
        pysam.AlignmentFile(path, index_filename=index_path, reference_filename=reference_path) as source,
        pysam.FastaFile(reference_path) as fasta,
    ):
        for contig, start, stop, include_reference in map(json.loads, sys.stdin):
            reads: Iterator[pysam.AlignedSegment] = source.fetch(contig, start, stop)
            if read_groups is not None:
                reads = _flag_other_samples(reads, set(read_groups), other_sample_flag)
            if source.get_tid(contig) >= _HEADER_CONTIG_COUNT:
                reads = _renumber_contigs(reads)
            has_reads = False
            for first_read in reads:
                has_reads = True
                os.lseek(descriptor, 0, os.SEEK_SET)
                with pysam.AlignmentFile(descriptor, "wbu", header=header) as target:
                    chunk_bytes = batch_bytes = target.write(first_read)
                    while batch_bytes and chunk_bytes < _CHUNK_BYTES:
                        batch_bytes = sum(map(target.write, itertools.islice(reads, _RECORD_BATCH_SIZE)))
                        chunk_bytes += batch_bytes
                print(os.lseek(descriptor, 0, os.SEEK_CUR), flush=True)
                sys.stdin.readline()
            try:
                reference = fasta.fetch(contig, start, stop) if include_reference and has_reads else ""
            except (OSError, ValueError) as error:
                _exit_with_error(error, _REFERENCE_ERROR_STATUS)
            print(0, reference, sep="\n", flush=True)


if __name__ == "__main__":
    # Under PYTHONUNBUFFERED, a write that a signal interrupts would lose its remaining bytes.
    sys.stdout = os.fdopen(sys.stdout.fileno(), "w", closefd=False)
    *arguments, shared_descriptor = json.loads(sys.stdin.readline())
    try:
        serve_regions(*arguments, descriptor=shared_descriptor)  # type: ignore[misc]
    except (OSError, ValueError, KeyError) as error:
        try:
            # pysam does not report why a write failed, so the write is repeated.
            os.write(shared_descriptor, b"\0")
        except OSError as write_error:
            os._exit(_STORAGE_ERROR_STATUS + (write_error.errno or 0))
        _exit_with_error(error, 1)
