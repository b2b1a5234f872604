"""A reference in FASTA, uncompressed or bgzipped, with a .fai and a .gzi index that match it."""

import contextlib
import gzip
import re
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.alignments.htslib_errors import translate_errors

_FASTA_HINT = "it must be FASTA, uncompressed or bgzipped, and `samtools faidx` must be able to index it"
_LINK_NAME = "reference"
_MAX_SAMPLED_CONTIG_COUNT = 100
# A longer header line fails the sampled check, and the index is then rebuilt for comparison.
_MAX_HEADER_BYTES = 4096
_MAX_BGZF_BLOCK_BYTES = 2**16
_GZIP_MAGIC = b"\x1f\x8b"


class IndexedReference(NamedTuple):
    """A reference whose indexes were validated."""

    path: str
    lengths: dict[str, int]
    """The length of each contig."""
    unsaved_indexes: dict[str, bytes]
    """The contents of the indexes by suffix, if they could not be written beside the file."""

    @contextlib.contextmanager
    def open_indexed_path(self) -> Iterator[str]:
        """Yield a path of the reference that has its indexes beside it, as htslib requires."""
        if not self.unsaved_indexes:
            yield self.path
            return
        with _link_temporarily(self.path) as link:
            for suffix, content in self.unsaved_indexes.items():
                Path(link + suffix).write_bytes(content)
            yield link


class _FaiEntry(NamedTuple):
    """One line of a .fai file."""

    name: bytes
    length: int
    offset: int
    line_bases: int
    line_bytes: int


def open_reference(path: str) -> IndexedReference:
    """Return the FASTA file at `path` with validated indexes. Missing ones are built, and saved if possible."""
    with translate_errors(path, _FASTA_HINT):
        with Path(path).open("rb") as file:
            suffixes = (".gzi", ".fai") if file.read(2) == _GZIP_MAGIC else (".fai",)
        indexes = {suffix: Path(path + suffix).read_bytes() for suffix in suffixes if Path(path + suffix).exists()}
        is_saved = True
        if len(indexes) < len(suffixes) or not _passes_sampled_check(path, indexes):
            built_indexes = _build_indexes(path, suffixes)
            for suffix, content in indexes.items():
                if not _are_equivalent(suffix, content, built_indexes[suffix]):
                    raise InputError(
                        f"the index {path}{suffix} is stale or corrupt: it does not match {path}; "
                        "if that file is complete, run `samtools faidx` on it"
                    )
            missing_indexes = {suffix: built_indexes[suffix] for suffix in suffixes if suffix not in indexes}
            is_saved = _save_indexes(path, missing_indexes)
            indexes = built_indexes
        lengths = {entry.name.decode(): entry.length for entry in _parse_fai(indexes[".fai"])}
    return IndexedReference(path, lengths, {} if is_saved else indexes)


@contextlib.contextmanager
def _link_temporarily(path: str) -> Iterator[str]:
    """Yield a symbolic link to `path` in a temporary directory."""
    with tempfile.TemporaryDirectory(prefix="genokern-") as directory:
        link = Path(directory, _LINK_NAME)
        link.symlink_to(path)
        yield str(link)


def _build_indexes(path: str, suffixes: tuple[str, ...]) -> dict[str, bytes]:
    """Index the FASTA file at `path`, and return the contents of the indexes with `suffixes`."""
    import pysam

    with _link_temporarily(path) as link:
        try:
            pysam.FastaFile(link).close()
        except OSError:
            raise OSError(
                "it is not FASTA, is truncated, is gzipped without bgzip, or has lines of unequal lengths or ends"
            ) from None
        return {suffix: Path(link + suffix).read_bytes() for suffix in suffixes}


def _save_indexes(path: str, indexes: dict[str, bytes]) -> bool:
    """Write `indexes` beside `path`, atomically for concurrent runs. Return whether it succeeded."""
    try:
        for suffix, content in indexes.items():
            with tempfile.TemporaryDirectory(prefix=".genokern-", dir=Path(path).parent) as directory:
                partial_path = Path(directory, _LINK_NAME)
                partial_path.write_bytes(content)
                partial_path.replace(path + suffix)
    except OSError:
        return False
    return True


def _parse_fai(content: bytes) -> Iterator[_FaiEntry]:
    """Yield the entries of the .fai file with `content`. A malformed line raises `ValueError`."""
    for line in content.splitlines():
        name, length, offset, line_bases, line_bytes = line.split()[:5]
        yield _FaiEntry(name, int(length), int(offset), int(line_bases), int(line_bytes))


def _parse_gzi(content: bytes) -> NDArray[np.int64]:
    """Return `[block, compressed or uncompressed offset]` from a .gzi file. Invalid `content` raises `ValueError`."""
    numbers = np.frombuffer(content, "<i8")
    if len(numbers) == 0 or len(numbers) != 1 + 2 * int(numbers[0]):
        raise ValueError("the block count differs from the size")
    return np.concatenate([np.zeros(2, np.int64), numbers[1:]]).reshape(-1, 2)


def _are_equivalent(suffix: str, stored: bytes, built: bytes) -> bool:
    """Return whether the `stored` index with `suffix` gives the same sequences as the newly `built` one."""
    try:
        if suffix == ".fai":
            # Indexers differ in whether they list empty sequences, and in the line width of a sequence of one line.
            stored_entries, built_entries = (
                [entry[: 3 if entry.length <= entry.line_bases else 5] for entry in _parse_fai(content) if entry.length]
                for content in (stored, built)
            )
            return stored_entries == built_entries
        # bgzip may also list the empty block at the end.
        built_blocks = _parse_gzi(built)
        return np.array_equal(_parse_gzi(stored)[: len(built_blocks)], built_blocks)
    except ValueError:
        return False


def _passes_sampled_check(path: str, indexes: dict[str, bytes]) -> bool:
    """Return whether sampled contigs of `indexes` start and end where they do in `path`, and the last one ends it."""
    try:
        entries = list(_parse_fai(indexes[".fai"]))
        blocks = _parse_gzi(indexes[".gzi"]) if ".gzi" in indexes else None
        step = len(entries) // _MAX_SAMPLED_CONTIG_COUNT + 1
        with Path(path).open("rb") as file:
            return bool(entries) and all(
                _is_entry_current(file, blocks, entry, entry is entries[-1]) for entry in entries[::-step]
            )
    except (OSError, ValueError, EOFError, ArithmeticError, zlib.error):
        return False


def _is_entry_current(file: BinaryIO, blocks: NDArray[np.int64] | None, entry: _FaiEntry, is_last: bool) -> bool:
    """Return whether `file` has the header, the first line break and the end of the contig where `entry` says."""
    header_start = max(entry.offset - _MAX_HEADER_BYTES, 0)
    header_lines = _read_text(file, blocks, header_start, entry.offset - header_start).split(b"\n")
    if len(header_lines) < 2 or header_lines[-1] or header_lines[-2].split()[:1] != [b">" + entry.name]:
        return False
    if entry.length > entry.line_bases:
        line_break_size = entry.line_bytes - entry.line_bases
        first_line_end = _read_text(file, blocks, entry.offset + entry.line_bases - 1, min(line_break_size, 8) + 2)
        if not re.fullmatch(rb"\S\s*\n\S", first_line_end):
            return False
    line_count, column = divmod(entry.length - 1, entry.line_bases)
    end = _read_text(file, blocks, entry.offset + line_count * entry.line_bytes + column, _MAX_HEADER_BYTES)
    return bool(re.match(rb"\S\s*\Z" if is_last else rb"\S\s*\n>", end))


def _read_text(file: BinaryIO, blocks: NDArray[np.int64] | None, offset: int, size: int) -> bytes:
    """Return `size` bytes at the uncompressed `offset` of `file`. `blocks` is its .gzi index, if it is compressed."""
    if blocks is None:
        file.seek(offset)
        return file.read(size)
    block_index = np.searchsorted(blocks[:, 1], offset, "right") - 1
    compressed_offset, uncompressed_offset = blocks[block_index].tolist()
    if not 0 <= offset - uncompressed_offset <= _MAX_BGZF_BLOCK_BYTES:
        raise ValueError("the index lacks the block")
    file.seek(compressed_offset)
    with gzip.GzipFile(fileobj=file) as stream:
        stream.read(offset - uncompressed_offset)
        return stream.read(size)
