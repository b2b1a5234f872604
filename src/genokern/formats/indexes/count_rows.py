"""The rows in which k-mers and their counts are read and written."""

import numpy as np
from numpy.typing import NDArray

KMER = 0
COUNT = 1
ROW_WORDS = 2
ROW_BYTES = 8 * ROW_WORDS

type CountRows = NDArray[np.uint64]
"""A contiguous array of shape (row count, `ROW_WORDS`). A k-mer has two bits for each base, the last base lowest."""
