"""The launch geometry of the CUDA counting kernels, and the prefix sum over a thread block."""

import numpy as np

from genokern.jit.cpu import inline
from genokern.jit.cuda_intrinsics import get_shared_memory, get_thread_index, sync_block

THREADS = 256
PREFIX_SUM_SHARED_BYTES = 4 * THREADS


def count_blocks(item_count: int, items_per_block: int = THREADS) -> int:
    """Return the number of thread blocks for `item_count` items at `items_per_block`, which is at least 1."""
    return max(-(-item_count // items_per_block), 1)


def compute_grid(item_count: int, items_per_block: int = THREADS) -> tuple[int, int]:
    """Return a grid of one row of thread blocks for `item_count` items at `items_per_block`."""
    return count_blocks(item_count, items_per_block), 1


@inline
def compute_prefix_sum(value: int) -> int:
    """Return the sum of `value` over the block's threads up to and including this one.

    All threads must call it. It overwrites the first `PREFIX_SUM_SHARED_BYTES` of shared memory.
    """
    sums = get_shared_memory(np.int32)
    thread = get_thread_index()
    step = 1
    while step < THREADS:
        sums[thread] = value
        sync_block()
        value += sums[thread - step] if thread >= step else 0
        sync_block()
        step *= 2
    return value
