"""Reading the sequences of a document in blocks."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from genokern.formats.reads.read_blocks import ReadBlock
from genokern.formats.reads.read_files import ReadFiles
from genokern.io.paths import PathLike
from genokern.runtime.workers import Worker

BLOCK_BYTES = 2**20
MAX_RECORD_BYTES = 2**27


def open_document(path: PathLike, k: int) -> ReadFiles:
    """Return the reader of the file at `path`, whose blocks overlap so that each `k`-mer is in exactly one."""
    return ReadFiles([path], k - 1)


def parse_document(
    worker: Worker, reader: ReadFiles, max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[tuple[NDArray[np.uint8], int, ReadBlock]]:
    """Yield the padded characters, their count and the block, for each block of a `reader` from `open_document`.

    The characters are in a scratch buffer of `worker`, and are valid until the next block. A FASTQ record of over
    `max_record_bytes` raises an `InputError`.
    """
    with closing(reader.read_file_blocks(0, BLOCK_BYTES, max_record_bytes, 1)) as blocks:
        for block in blocks:
            shape = (block.padded_length,)
            text = worker.get_scratch_buffer("text", shape, np.uint8)
            characters = worker.get_scratch_buffer("characters", shape, np.uint8)
            block.load_text(text)
            yield characters, block.parse_text(text, characters).output_length, block
