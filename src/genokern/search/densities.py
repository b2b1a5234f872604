"""Estimating the fraction of set bits in each document's filter, from a fixed sample of rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from genokern.formats.indexes.cobs import CobsFile
from genokern.search.backends.cpu import count_set_bits
from genokern.search.backends.cpu_kernels import MAX_PART_DOCUMENTS
from genokern.search.slabs import PagePart, split_part

# The sample consists of runs of rows, since a disk reads those faster than as many scattered rows.
_RUN_COUNT = 64
_ROWS_PER_RUN = 256


class DensityCache:
    """The densities of the filters in `files`, each of which is estimated on first use. It is thread-safe."""

    def __init__(self, files: Sequence[CobsFile]) -> None:
        self._files = files
        self._densities = np.full(sum(len(file.names) for file in files), np.nan)

    def get_densities(self, documents: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return the density of each of `documents`, which are numbered over all files."""
        unknown_documents = np.unique(documents[np.isnan(self._densities[documents])])
        if len(unknown_documents):
            first_document = 0
            for file in self._files:
                self._estimate_densities(file, first_document, unknown_documents)
                first_document += len(file.names)
        return self._densities[documents]

    def _estimate_densities(self, file: CobsFile, first_document: int, documents: NDArray[np.int64]) -> None:
        """Sample the parts of `file`, which starts at `first_document`, that contain any of the sorted `documents`."""
        for page_index, row_count in enumerate(file.header.row_counts):
            for part in split_part(PagePart(page_index, file.get_page_documents(page_index)), MAX_PART_DOCUMENTS):
                start = first_document + part.documents.start
                stop = first_document + part.documents.stop
                if np.searchsorted(documents, start) < np.searchsorted(documents, stop):
                    rows = _sample_rows(row_count)
                    self._densities[start:stop] = count_set_bits(file, page_index, part.documents, rows) / len(rows)


def _sample_rows(row_count: int) -> NDArray[np.int64]:
    """Return the indices of the sampled rows of a page of `row_count` rows."""
    if row_count <= _RUN_COUNT * _ROWS_PER_RUN:
        return np.arange(row_count)
    run_starts = np.arange(_RUN_COUNT) * row_count // _RUN_COUNT
    return np.add.outer(run_starts, np.arange(_ROWS_PER_RUN)).ravel()
