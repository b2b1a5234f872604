"""Restoration of the bases that SAM, BAM and CRAM records store as `=`, which represents the reference base."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.reads.signatures import replace_lone_carriage_returns
from genokern.io import input_streams
from genokern.io.input_files import open_raw
from genokern.io.paths import PathLike
from genokern.runtime.spill import SpillFile

MATCH_SYMBOL = ord("=")
_BASES = bytes(byte if byte in b"ACGT" else ord("N") for byte in bytes(range(256)).upper())
_COMPLEMENTS = bytes.maketrans(b"ACGT", b"TGCA")
_NAME_LINE = re.compile(rb"(?<=\n)>[ \t]*+(\S*+)[^\n]*+\n")
_WHITESPACE = b" \t\r\n"


class AlignedRead(NamedTuple):
    """The alignment of a read whose sequence contains `=`."""

    name: bytes
    contig: bytes
    position: int
    """The 0-based position of the first aligned base."""
    cigar: list[tuple[int, int]]
    """Pairs of a length and an operator of `bam_records.CIGAR_OPERATORS`."""
    is_reversed: bool
    text_offset: int
    """The offset of the sequence in the FASTQ text."""
    length: int


class MatchResolver:
    """Replaces `=` in the reads of the file at `path` by the bases of the FASTA file at `reference`.

    The reference is copied to a temporary file at the first `=`, so it needs no index and may have any compression.
    """

    def __init__(self, path: PathLike, reference: PathLike | None) -> None:
        self.path = path
        self.reference = reference
        self._bases = SpillFile()
        self._contig_spans: dict[bytes, range] | None = None

    def resolve_matches(self, text: NDArray[np.uint8], reads: Iterable[AlignedRead]) -> None:
        """Replace each `=` in the sequences of `reads` in the FASTQ `text`."""
        replacements = bytearray(len(text))
        for read in reads:
            replacements[read.text_offset : read.text_offset + read.length] = self._project_reference(read)
        bases = np.frombuffer(replacements, np.uint8)
        np.copyto(text, bases, where=(text == MATCH_SYMBOL) & (bases != 0))
        if (text[bases == MATCH_SYMBOL] == MATCH_SYMBOL).any():
            raise InputError(f"{self.path} has = in SEQ at an inserted or clipped base, which has no reference base")

    def _project_reference(self, read: AlignedRead) -> bytes:
        """Return the reference base for each base of `read` as it was sequenced, or `=` where there is none."""
        contig_span = self._get_contig_span(read)
        position = read.position
        segments = []
        for length, operator in read.cigar:
            if operator in b"M=X" and length <= read.length and 0 <= position <= len(contig_span) - length:
                segments.append(self._bases.read_bytes(contig_span.start + position, length))
            elif operator in b"IS" and length <= read.length:
                segments.append(b"=" * length)
            if operator in b"MDN=X":
                position += length
        bases = b"".join(segments)
        if len(bases) != read.length:
            raise InputError(f"{self._describe_read(read)}, but its POS and CIGAR do not match {self.reference}")
        return bases.translate(_COMPLEMENTS)[::-1] if read.is_reversed else bases

    def _get_contig_span(self, read: AlignedRead) -> range:
        """Return the offsets of the contig of `read` in the temporary file."""
        if self.reference is None:
            raise InputError(
                f"{self._describe_read(read)}, which represents a reference base; pass the genome as "
                f"{format_option('reference')}, or convert the file to one with all bases"
            )
        if self._contig_spans is None:
            self._contig_spans = self._copy_reference(self.reference)
        if read.contig not in self._contig_spans:
            contig = read.contig.decode(errors="replace")
            raise InputError(f"{self._describe_read(read)}, but {self.reference} has no contig {contig!r}")
        return self._contig_spans[read.contig]

    def _describe_read(self, read: AlignedRead) -> str:
        """Return the start of an error message about `read`."""
        return f"{self.path}: the read {read.name.decode(errors='replace')!r} has = in SEQ"

    def _copy_reference(self, reference: PathLike) -> dict[bytes, range]:
        """Append the bases of `reference` to the temporary file, and return the offsets of each contig."""
        contig_spans = {}
        name = None
        start = 0
        for chunk in _read_fasta_chunks(reference):
            for index, part in enumerate(_NAME_LINE.split(chunk)):
                is_name = index % 2
                if is_name:
                    name = part
                    start = self._bases.size
                elif name is not None:
                    self._bases.append(np.frombuffer(part.translate(_BASES, _WHITESPACE), np.uint8))
                    contig_spans[name] = range(start, self._bases.size)
        return contig_spans


def _read_fasta_chunks(path: PathLike) -> Iterator[bytes]:
    """Yield the text at `path` in chunks that contain each name line completely, with the LF before and after it."""
    pending = b"\n"
    with open_raw(path) as raw:
        for chunk in input_streams.read_chunks(raw, path):
            text = pending + replace_lone_carriage_returns(chunk)
            last_line_end = text.rfind(b"\n")
            is_in_name = last_line_end >= 0 and text[last_line_end + 1 : last_line_end + 2] in b">"
            pending = text[last_line_end:] if is_in_name else b""
            yield text[: last_line_end + 1] if is_in_name else text
