"""The k-mers along query sequences, in batches of bounded size."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from genokern.dna import kmer_text
from genokern.errors import InputError
from genokern.input_summary import InputSummary


def batch_query_kmers(
    sequences: Iterable[str | bytes], k: int, batch_bases: int, summary: InputSummary
) -> Iterator[NDArray[np.uint64]]:
    """Yield the encoded k-mers of about `batch_bases` bases of `sequences` at a time.

    Sequences shorter than `k` and k-mers with an ambiguous base are counted in `summary`.
    """
    pending: list[bytes] = []
    pending_bases = 0
    short_count = 0
    ambiguous_count = 0

    def encode_pending() -> NDArray[np.uint64]:
        nonlocal pending_bases, ambiguous_count
        kmers = kmer_text.kmers_of(b" ".join(pending), k)
        ambiguous_count += pending_bases - (k - 1) * len(pending) - len(kmers)
        pending.clear()
        pending_bases = 0
        return kmers

    for sequence in sequences:
        bases = kmer_text.normalize_query(sequence if isinstance(sequence, bytes) else _encode_sequence(sequence))
        if len(bases) < k:
            short_count += 1
            continue
        chunks = (bases,) if len(bases) <= batch_bases else _split_bases(bases, k, batch_bases)
        for chunk in chunks:
            pending.append(chunk)
            pending_bases += len(chunk)
            if pending_bases >= batch_bases:
                yield encode_pending()
    if pending:
        yield encode_pending()
    summary.add_filtered("queries", "shorter than k", short_count)
    summary.add_filtered("k-mers", "ambiguous base", ambiguous_count)


def _encode_sequence(sequence: object) -> bytes:
    """Return the string `sequence` as bytes, or raise an `InputError` if it has another type."""
    if not isinstance(sequence, str):
        raise InputError(f"a sequence must be a string or bytes, got {type(sequence).__name__}")
    return sequence.encode()


def _split_bases(bases: bytes, k: int, kmer_count: int) -> Iterator[bytes]:
    """Yield overlapping chunks of `bases` that have up to `kmer_count` k-mers each."""
    for start in range(0, len(bases) - k + 1, kmer_count):
        yield bases[start : start + kmer_count + k - 1]
