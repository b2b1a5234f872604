import os
import pickle
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from genokern import kmers
from genokern.formats.reads.read_files import ReadFiles
from genokern.kmers.counting.partitions import Partitions
from genokern.runtime.spill import SpillFile
from tests.helpers import format_fastq, generate_bases, sample_reads
from tests.kmers.helpers import assert_counts_equal
from tests.reference import kmers as model

READS = sample_reads(generate_bases(3000), 200)
EXPECTED = model.count_kmers(READS, 31)


def test_partitions_cannot_be_pickled():
    with pytest.raises(TypeError, match="memory addresses"):
        pickle.dumps(Partitions(0))


def flip_bit(path, fraction):
    """Flip a bit of the file at `path`, at `fraction` of its length."""
    data = bytearray(path.read_bytes())
    data[int(fraction * (len(data) - 1))] ^= 0x10
    path.write_bytes(data)


CORRUPTIONS = {
    "first byte": partial(flip_bit, fraction=0),
    "middle byte": partial(flip_bit, fraction=0.5),
    "last byte": partial(flip_bit, fraction=1),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-16]),
    "deleted": Path.unlink,
    "directory deleted": lambda path: shutil.rmtree(path.parent),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("retained_fraction", [0.2, 1])
def test_corrupt_partition_file_is_recomputed(corruption, retained_fraction, override_budget, monkeypatch):
    override_budget(block_bytes=8000)
    Path("reads.fq").write_text(format_fastq(READS))
    count_reads = partial(kmers.count, "reads.fq", min_count=1, checkpoint="checkpoint", threads=1)
    count_reads()
    results = Path("checkpoint/results").read_bytes()
    Path("checkpoint/results").write_bytes(results[: int(retained_fraction * len(results))])
    for path in list(Path("checkpoint/partitions").iterdir()):
        if path.exists():
            CORRUPTIONS[corruption](path)
    # Another buffer size makes the counting tasks read the files again.
    override_budget(block_bytes=8000, buffer_records=2000)
    counts = count_reads()
    assert_counts_equal(counts, EXPECTED)
    assert counts.reads == len(READS)

    monkeypatch.delattr(ReadFiles, "read_file_blocks")
    assert_counts_equal(count_reads(), EXPECTED)


def test_spill_file_completes_partial_reads(monkeypatch):
    file = SpillFile()
    file.append(np.arange(100))
    preadv = os.preadv
    monkeypatch.setattr(os, "preadv", lambda descriptor, buffers, offset: preadv(descriptor, [buffers[0][:30]], offset))
    records = np.zeros(90, np.int64)
    file.read(80, records)
    assert records.tolist() == list(range(10, 100))
