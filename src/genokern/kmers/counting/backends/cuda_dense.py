"""Dense counting of short k-mers on an NVIDIA GPU."""

import numpy as np
from numpy.typing import NDArray

from genokern.dna.encoding import WORD_BASES
from genokern.jit.cuda import PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import get_block_x, get_thread_index
from genokern.jit.memory import Pointer, allocate_stack
from genokern.kmers.counting.backends.cuda_encoding import pack_bases
from genokern.kmers.counting.backends.cuda_grid import THREADS, compute_grid
from genokern.kmers.counting.backends.cuda_parsing import parse_block
from genokern.kmers.counting.dense import add_word_kmers, extract_word_kmers
from genokern.kmers.counting.settings import CountingSettings
from genokern.kmers.counting.tasks import BlockResult, EncodingTask
from genokern.runtime.backends.cuda import get_queue
from genokern.runtime.workers import Worker


def count_block(worker: Worker, settings: CountingSettings, task: EncodingTask) -> BlockResult[NDArray[np.uint32]]:
    """Return the count of every k-mer in the block of `task`."""
    queue = get_queue(worker)
    bases, parse_result = parse_block(worker, task.block, settings.min_quality)
    word_count = parse_result.output_length // WORD_BASES + 1
    counts = worker.get_scratch_buffer("counts", (4**settings.k,), np.uint32)
    device_counts = queue.get_zeroed_buffer("counts", counts.shape, np.uint32)
    words, ambiguity_masks = pack_bases(worker, bases, parse_result.output_length)
    queue.launch(count_densely, compute_grid(word_count), words, ambiguity_masks, word_count, settings, device_counts)
    queue.download(device_counts, counts)
    return BlockResult(counts.copy(), parse_result, task.sample_index, int(counts.sum()))


@cuda_kernel(
    PointerTo(np.uint32), PointerTo(np.uint16), np.int64, CountingSettings, PointerTo(np.uint32), threads=THREADS
)
def count_densely(
    words: Pointer, ambiguity_masks: Pointer, word_count: int, settings: CountingSettings, counts: Pointer
) -> None:
    """Add the k-mers that start in `word_count` words to the 4^k `counts`, with one thread for each word.

    `words` and `ambiguity_masks` have at least one more element.
    """
    word_index = get_block_x() * THREADS + get_thread_index()
    if word_index < word_count:
        kmers = allocate_stack(np.uint32, WORD_BASES)
        valid_mask = extract_word_kmers(words, ambiguity_masks, word_index, settings, kmers)
        add_word_kmers(kmers, valid_mask, counts)
