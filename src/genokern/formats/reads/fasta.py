"""Reading and writing sequences as Python strings, for small outputs and for the simulators."""

from collections.abc import Iterator, Mapping
from typing import BinaryIO

from genokern.formats.reads.read_files import ReadFiles
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike

_LINE_LENGTH = 80
_BLOCK_BYTES = 2**22
_MAX_RECORD_BYTES = 2**29


def write_fasta(target: PathLike | BinaryIO, records: Mapping[str, str]) -> None:
    """Write `records`, which map a name with an optional description to its bases, to the path or stream `target`."""
    with open_atomic_output(target) as stream:
        for name, bases in records.items():
            lines = (bases[start : start + _LINE_LENGTH] + "\n" for start in range(0, len(bases), _LINE_LENGTH))
            stream.write(f">{name}\n{''.join(lines)}".encode())


def read_sequences(path: PathLike) -> Iterator[str]:
    """Yield the sequence of each record of the file of reads at `path`, with one character for each byte."""
    chunks: list[bytes] = []
    for block in ReadFiles([path], overlap=0).read_blocks(1, _BLOCK_BYTES, _MAX_RECORD_BYTES):
        for record_index, chunk in enumerate(block.list_sequences()):
            if chunks and (record_index or not block.is_continuation):
                yield b"".join(chunks).decode("ascii", "replace")
                chunks = []
            chunks.append(chunk)
    if chunks:
        yield b"".join(chunks).decode("ascii", "replace")
