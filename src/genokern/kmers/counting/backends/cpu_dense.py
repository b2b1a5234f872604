"""Dense counting of short k-mers on a CPU."""

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import WORD_BASES
from genokern.formats.reads.fastx_parser import ParseResult
from genokern.formats.reads.read_blocks import BlockBatch, ReadBlock
from genokern.jit.cpu import kernel
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import allocate_stack, get_pointer, prefetch
from genokern.kmers.counting.backends.cpu_encoding import pack_bases, parse_block
from genokern.kmers.counting.dense import add_word_kmers, extract_word_kmers
from genokern.kmers.counting.settings import CountingSettings
from genokern.runtime.workers import Worker

# From this k on, the array of counts exceeds a core's cache.
_MIN_PREFETCH_KMER_LENGTH = 10
_PREFETCH_WORDS = 4
_PREFETCH_KMERS = _PREFETCH_WORDS * WORD_BASES


def add_block_counts(
    worker: Worker, settings: CountingSettings, block: ReadBlock | BlockBatch, counts: NDArray[np.uint32]
) -> tuple[ParseResult, int]:
    """Add the k-mers of `block` to `counts`. Return the parser's result and the number of k-mers."""
    bases, parse_result = parse_block(worker, block, settings.min_quality)
    words, ambiguity_masks = pack_bases(worker, bases)
    word_count = parse_result.output_length // WORD_BASES + 1
    return parse_result, _count_kmers(words, ambiguity_masks, word_count, settings, counts)


@kernel
def _count_kmers(
    words: NDArray[np.uint32],
    ambiguity_masks: NDArray[np.uint16],
    word_count: int,
    settings: CountingSettings,
    counts: NDArray[np.uint32],
) -> int:
    """Add the k-mers that start in `word_count` words to the 4^k `counts`, and return their number.

    `words` and `ambiguity_masks` have at least one more element. A ring buffer delays each word's increments by
    `_PREFETCH_WORDS`, while their counts are prefetched.
    """
    pending_kmers = allocate_stack(np.uint32, _PREFETCH_KMERS)
    valid_masks = allocate_stack(np.int64, _PREFETCH_WORDS)
    kmer_count = 0
    for word_index in rolled(word_count + _PREFETCH_WORDS):
        ring_index = word_index % _PREFETCH_WORDS
        kmers = get_pointer(pending_kmers, ring_index * WORD_BASES)
        if word_index >= _PREFETCH_WORDS:
            add_word_kmers(kmers, valid_masks[ring_index], get_pointer(counts, 0))
        if word_index < word_count:
            valid_masks[ring_index] = extract_word_kmers(
                get_pointer(words, 0), get_pointer(ambiguity_masks, 0), word_index, settings, kmers
            )
            kmer_count += popcount(valid_masks[ring_index])
            if settings.k >= _MIN_PREFETCH_KMER_LENGTH:
                for offset in unrolled(WORD_BASES):
                    prefetch(get_pointer(counts, kmers[offset]))
    return kmer_count
