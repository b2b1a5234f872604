"""Recognition of the format and the alphabet of a file of reads from its first bytes."""

import codecs
import re

from genokern.errors import InputError
from genokern.io.input_files import validate_text
from genokern.io.paths import PathLike

BAM_MAGIC = b"BAM\1"
CRAM_MAGIC = b"CRAM"

_PREAMBLE = re.compile(rb"(?:%s)?(?:\s++|[#;][^\n]*+)*+" % codecs.BOM_UTF8)
# A FASTQ name can look like a SAM header line, but the line that follows it has no tab.
_SAM_HEADER = rb"@(?:(?:HD|SQ|RG|PG)\t[A-Za-z][A-Za-z0-9]:|CO\t)[^\n]*+\s*+(?:[^\t\n]*+\t|@?[A-Z]{0,2}\Z)"
# QNAME, FLAG, RNAME, POS, MAPQ and the start of CIGAR. The rest of a long read may not have been read yet.
_SAM_RECORD = rb"[^\t\n@>][^\t\n]*+\t\d++\t[^\t\n]++\t\d++\t\d++\t(?:\*|\d++[MIDNSHP=X])"
_SAM_START = re.compile(_SAM_HEADER + b"|" + _SAM_RECORD)
_LONE_CARRIAGE_RETURN = re.compile(rb"\r(?!\n)")
_FIRST_LINE_ENDS_IN_CARRIAGE_RETURN = re.compile(rb"[^\r\n]*+\r++[^\n]")
_THYMINE_ON_SECOND_LINE = re.compile(rb"[^\n]*+\n[ACGNacgn]*+[Tt]")
_SEQUENCE_LINES = re.compile(rb"^[>@].*+\n([A-Za-z.\s-]++)", re.MULTILINE)
_MIN_RNA_BASE_FRACTION = 0.9


def find_content_offset(head: bytes) -> int:
    """Return the offset in `head` that follows any byte-order mark, blank lines and title lines."""
    return _PREAMBLE.match(head).end()  # type: ignore[union-attr]


def is_sam(head: bytes) -> bool:
    """Return whether `head` starts a SAM file, with or without a header."""
    return _SAM_START.match(head, find_content_offset(head)) is not None


def is_fastq(head: bytes, path: PathLike) -> bool:
    """Return whether `head` starts FASTQ rather than FASTA. Other content raises an `InputError` that names `path`."""
    offset = find_content_offset(head)
    if head[offset : offset + 1] not in b">@":
        validate_text(head, path)
        line_number = len(head[: offset + 1].splitlines())
        raise InputError(
            f"{path}, line {line_number}: expected > for FASTA, @ for FASTQ or a SAM record; "
            "start any title line with #"
        )
    return not head.startswith(b">", offset)


def is_rna(head: bytes) -> bool:
    """Return whether the FASTA or FASTQ sequences in `head` consist of A, C, G and U, and contain no T."""
    if _THYMINE_ON_SECOND_LINE.match(head):
        return False
    bases = b"".join(_SEQUENCE_LINES.findall(head)).upper().translate(None, b"N.- \t\r\n")
    base_counts = [bases.count(base) for base in b"ACGU"]
    return b"T" not in bases and all(base_counts) and sum(base_counts) >= _MIN_RNA_BASE_FRACTION * len(bases)


def has_carriage_return_line_endings(head: bytes) -> bool:
    """Return whether the first line of `head` ends in CR without LF."""
    return _FIRST_LINE_ENDS_IN_CARRIAGE_RETURN.match(head) is not None


def replace_lone_carriage_returns(text: bytes) -> bytes:
    """Return `text` with LF for each CR that no LF follows."""
    return _LONE_CARRIAGE_RETURN.sub(b"\n", text) if b"\r" in text else text
