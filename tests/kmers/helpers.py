import io
from collections import Counter
from pathlib import Path

import pysam

from genokern import kmers


def dump_to_bytes(counts):
    """Return the lines that `counts.dump` writes."""
    stream = io.BytesIO()
    counts.dump(stream)
    return stream.getvalue()


def assert_counts_equal(counts, expected, min_count=1):
    """Assert that every view of `counts` matches `expected`, which includes counts below `min_count`."""
    rows = sorted((kmer, count) for kmer, count in expected.items() if count >= min_count)
    assert list(zip(kmers.decode(counts.kmers, counts.k), counts.counts.tolist(), strict=True)) == rows
    assert dump_to_bytes(counts).decode() == "".join(f"{kmer}\t{count}\n" for kmer, count in rows)
    assert counts.spectrum.rows == sorted(Counter(expected.values()).items())


def format_sam_record(bases, flag=4, qualities="*", contig="*", position=0, cigar="*", name="read"):
    """Return the SAM line of a read with `bases`, which is unmapped by default."""
    return f"{name}\t{flag}\t{contig}\t{position}\t0\t{cigar}\t*\t0\t0\t{bases}\t{qualities}\n"


def compress_bgzf(content):
    """Return `content` as BGZF, in small blocks that end inside records."""
    block_bytes = 999
    with pysam.BGZFile("compressed.gz", "wb") as file:
        for start in range(0, len(content), block_bytes):
            file.write(content[start : start + block_bytes])
            file.flush()
    return Path("compressed.gz").read_bytes()
