"""The matrix layout for OpenCL. Adjacent work-items read adjacent items, so those are adjacent in memory."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genokern.io.thread_pool import map_parallel
from genokern.jit.cpu import kernel
from genokern.jit.memory import get_pointer

OPENCL_SOURCE = Path(__file__).with_name("common.cl")
COLUMN_PADDING = 256
_ITEMS_PER_TASK = 1024
_ITEMS_PER_BLOCK = 64


def to_column_layout(matrix: NDArray[np.uint64], items: NDArray[np.int64], thread_count: int) -> NDArray[np.uint64]:
    """Return `items` of `matrix` as `[word, item, plane]`, followed by `COLUMN_PADDING` items of zeros."""
    _, plane_count, word_count = matrix.shape
    columns = np.zeros((word_count, len(items) + COLUMN_PADDING, plane_count), np.uint64)

    def copy_items(start: int) -> None:
        _copy_to_columns(matrix, items[start : start + _ITEMS_PER_TASK], start, columns)

    map_parallel(copy_items, range(0, len(items), _ITEMS_PER_TASK), thread_count)
    return columns


@kernel
def _copy_to_columns(
    matrix: NDArray[np.uint64], items: NDArray[np.int64], first_column: int, columns: NDArray[np.uint64]
) -> None:
    """Copy `items` of `matrix[item, plane, word]` to `columns[word, item, plane]`, from `first_column` on."""
    word_count, column_count, plane_count = columns.shape
    for block_start in range(0, len(items), _ITEMS_PER_BLOCK):
        for word in range(word_count):
            for index in range(block_start, min(block_start + _ITEMS_PER_BLOCK, len(items))):
                for plane in range(plane_count):
                    source = get_pointer(matrix, (items[index] * plane_count + plane) * word_count + word)
                    target = get_pointer(columns, (word * column_count + first_column + index) * plane_count)
                    target[plane] = source[0]
