"""The names of documents, and of the indexes that contain them."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genokern.formats.indexes.cobs import CobsFile
from genokern.formats.tables.fields import Strings
from genokern.search.cobs_output import escape_document_names


@dataclass(frozen=True, eq=False)
class DocumentTable:
    """The documents of several indexes, numbered consecutively, or a subset of them."""

    names: Strings
    index_paths: Strings
    file_indices: NDArray[np.int64]
    """For each document, the position of its index in `index_paths`."""
    subset_documents: NDArray[np.int64] | None = None
    """For a subset, the number of each of its documents, in ascending order."""

    @classmethod
    def from_files(cls, files: Sequence[CobsFile]) -> "DocumentTable":
        """Return the table of all documents in `files`."""
        file_indices = np.repeat(np.arange(len(files)), [len(file.names) for file in files])
        text_offsets = np.array([0, *itertools.accumulate(len(file.header.name_lines) for file in files)])[file_indices]
        text = np.frombuffer(b"".join(file.header.name_lines for file in files), np.uint8)
        starts = np.concatenate([file.names.starts for file in files]) + text_offsets
        stops = np.concatenate([file.names.stops for file in files]) + text_offsets
        return cls(Strings(text, starts, stops), Strings.from_values(file.path for file in files), file_indices)

    @classmethod
    def from_subsets(cls, subsets: Sequence[tuple["DocumentTable", NDArray[np.int64]]]) -> "DocumentTable":
        """Return a table of only the documents in `subsets`, which pairs tables with document numbers."""
        subset_documents = []
        names = []
        file_indices = []
        for document_table, hit_documents in subsets:
            documents = np.unique(hit_documents)
            subset_documents.append(documents)
            names.append(document_table.get_names(documents))
            file_indices.append(document_table.file_indices[document_table._find_rows(documents)])
        unique_documents, rows = np.unique(np.concatenate(subset_documents), return_index=True)
        return cls(
            Strings.concatenate(names)[rows],
            subsets[0][0].index_paths,
            np.concatenate(file_indices)[rows],
            unique_documents,
        )

    @functools.cached_property
    def max_name_bytes(self) -> int:
        """The length of the longest document name plus that of the longest index path."""
        return get_max_length(self.names) + get_max_length(self.index_paths)

    def get_names(self, documents: NDArray[np.int64]) -> Strings:
        """Return the name of each of `documents`."""
        return self.names[self._find_rows(documents)]

    def get_cobs_names(self, documents: NDArray[np.int64]) -> Strings:
        """Return the name of each of `documents` in COBS's output format."""
        return self._cobs_names[self._find_rows(documents)]

    def get_index_paths(self, documents: NDArray[np.int64]) -> Strings:
        """Return the path of the index of each of `documents`."""
        return self.index_paths[self.file_indices[self._find_rows(documents)]]

    @functools.cached_property
    def _cobs_names(self) -> Strings:
        return escape_document_names(self.names)

    def _find_rows(self, documents: NDArray[np.int64]) -> NDArray[np.int64]:
        return documents if self.subset_documents is None else np.searchsorted(self.subset_documents, documents)


def get_max_length(names: Strings) -> int:
    """Return the length in bytes of the longest of `names`."""
    return int((names.stops - names.starts).max(initial=0))
