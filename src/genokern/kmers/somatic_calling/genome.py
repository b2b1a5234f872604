"""A reference genome with its minimap2 index."""

import itertools
import tempfile
from collections.abc import Iterator
from enum import IntEnum
from typing import IO, Any

import numpy as np

from genokern.errors import InputError, format_option
from genokern.formats.reads.read_files import ReadFiles
from genokern.formats.variants.vcf_header import escape_contig_name
from genokern.io.paths import PathLike
from genokern.kmers.somatic_calling.mapping import BasePosition
from genokern.runtime import limits
from genokern.runtime.runtime import Runtime

_BLOCK_BYTES = 2**20
_MAX_HEADER_BYTES = 2**24
_MAX_SEQUENCE_LENGTH = 2**31 - 1
# Contigs are longer and more accurate than reads, so they need fewer minimizers than the preset's window of 11 gives.
_MINIMIZER_WINDOW = 25
# The peak of indexing random sequence, which has the most distinct minimizers, is 4.0 to 5.2 bytes a base.
_INDEX_BYTES_PER_BASE = 5.5
_INDEX_BYTES_PER_SEQUENCE = 600
_MIN_COUNTING_BYTES = limits.PROCESS_BYTES + 128 * 2**20


class _CigarOperation(IntEnum):
    """The operations in mappy's alignments, with SAM's codes."""

    MATCH = 0
    INSERTION = 1
    DELETION = 2


class Genome:
    """The sequences of a FASTA file, in upper case and with N for every other IUPAC code.

    Attributes:
        lengths: The length of each sequence by its name, in the order of the file. Characters that VCF forbids in a
            name are percent-encoded.
        encoded_names: The new name of each sequence whose name had such characters, by its original name.
        index_bytes: The estimated peak memory of the index.
    """

    def __init__(self, path: PathLike, runtime: Runtime) -> None:
        """Index the FASTA file at `path`, with the threads of `runtime` and within its memory limit."""
        try:
            import mappy
        except ImportError:
            hint = "install genokern with its extra `mapping`"
            raise InputError(f"{format_option('reference')} needs mappy; {hint}") from None
        self.lengths: dict[str, int] = {}
        self.encoded_names: dict[str, str] = {}
        # minimap2 reads only gzip, accepts a truncated file, and counts white space as bases, so it gets a clean copy.
        with tempfile.NamedTemporaryFile(prefix="genokern-", suffix=".fa") as copy:
            self._copy_sequences(path, copy)
            self.index_bytes = int(
                _INDEX_BYTES_PER_BASE * sum(self.lengths.values()) + _INDEX_BYTES_PER_SEQUENCE * len(self.lengths)
            )
            runtime.require_memory(self.index_bytes + _MIN_COUNTING_BYTES, f"the job with the index of {path}")
            self._aligner = mappy.Aligner(copy.name, preset="sr", w=_MINIMIZER_WINDOW, n_threads=runtime.thread_count)

    def _copy_sequences(self, path: PathLike, target: IO[bytes]) -> None:
        """Write the sequences of `path` to `target` as uncompressed FASTA, and fill `lengths` and `encoded_names`."""
        name = ""
        for header, bases in _read_chunks(path):
            if header is not None:
                name = self._add_sequence(path, header)
                target.write(f"\n>{name}\n".encode())
            self.lengths[name] += len(bases)
            if self.lengths[name] > _MAX_SEQUENCE_LENGTH:
                raise InputError(f"{path}: sequence {name} exceeds the limit of {_MAX_SEQUENCE_LENGTH:,} bases")
            target.write(bases)
        target.write(b"\n")
        target.flush()
        if not any(self.lengths.values()):
            raise InputError(f"{path} contains no sequence; the reference must be FASTA")

    def _add_sequence(self, path: PathLike, header: bytes) -> str:
        """Register the sequence with the FASTA `header` line, without its marker, and return its name in the VCF."""
        sequence_number = len(self.lengths) + 1
        if not header.strip():
            raise InputError(f"{path}: sequence {sequence_number} has no name")
        try:
            original_name = header.split()[0].decode()
        except UnicodeDecodeError:
            raise InputError(f"{path}: the name of sequence {sequence_number} is not valid UTF-8") from None
        name = escape_contig_name(original_name)
        if name in self.lengths:
            raise InputError(f"{path} has more than one sequence named {name}; each name must be unique")
        if name != original_name:
            self.encoded_names[original_name] = name
        self.lengths[name] = 0
        return name

    def map_sequence(self, sequence: str) -> list[Any]:
        """Return the primary alignments of `sequence` as `mappy.Alignment` objects, the best first."""
        return [hit for hit in self._aligner.map(sequence) if hit.is_primary]

    def map_base(self, sequence: str, index: int) -> BasePosition | None:
        """Return the position in the genome of base `index` of `sequence`, or None if it is not aligned."""
        for hit in self.map_sequence(sequence):
            query_offset = index - hit.q_st if hit.strand > 0 else hit.q_en - 1 - index
            position = hit.r_st
            for length, operation in hit.cigar:
                if operation == _CigarOperation.MATCH and 0 <= query_offset < length:
                    return BasePosition(hit.ctg, position + query_offset, hit.strand < 0, hit.mapq)
                query_offset -= length * (operation != _CigarOperation.DELETION)
                position += length * (operation != _CigarOperation.INSERTION)
        return None

    def fetch_bases(self, chromosome: str, start: int, stop: int) -> str:
        """Return the bases of `chromosome` from the 0-based `start` to `stop`, or to its end if that comes first."""
        stop = min(stop, self.lengths[chromosome])
        return self._aligner.seq(chromosome, start, stop) if stop > start else ""


def _read_chunks(path: PathLike) -> Iterator[tuple[bytes | None, bytes]]:
    """Yield the bases of the FASTA file at `path` in chunks, each with its header line if it starts a sequence."""
    for block in ReadFiles([path], overlap=0).read_blocks(1, _BLOCK_BYTES, _MAX_HEADER_BYTES):
        if block.is_fastq:
            raise InputError(f"{path} contains no FASTA sequence; the reference must be FASTA")
        text, bases = np.empty((2, block.padded_length), np.uint8)
        record_offsets = np.empty((block.length // 2 + 2, 2), np.int64)
        block.load_text(text)
        parsed = block.parse_text(text, bases, record_offsets=record_offsets)
        text_bytes = text.tobytes()
        sequences = bases[: parsed.output_length].tobytes()
        offsets = [*record_offsets[: parsed.read_count + block.is_continuation].tolist(), (0, parsed.output_length)]
        # Each record has its offset in the text and in the parsed bases. It starts with a marker in both.
        for index, ((header_start, start), (_, stop)) in enumerate(itertools.pairwise(offsets)):
            is_continuation = block.is_continuation and index == 0
            header = text_bytes[header_start + 1 : text_bytes.index(b"\n", header_start)]
            yield None if is_continuation else header, sequences[start + 1 : stop]
