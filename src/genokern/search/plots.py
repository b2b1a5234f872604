"""Plots of hits."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.search.document_table import DocumentTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PLOT_SIZE = 50
"""The maximum number of queries, and of documents, in a heat map."""
_MAX_LABEL_LENGTH = 32
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


class PlotRow(NamedTuple):
    """The hits of one query, in narrow types, since a stream retains them."""

    query_name: str
    documents: NDArray[np.int32]
    corrected: NDArray[np.float32]


def plot_heat_map(rows: Sequence[PlotRow], document_table: DocumentTable) -> "Figure":
    """Return a heat map of `rows` in their top documents, named from `document_table`. Other pairs are white."""
    from matplotlib.figure import Figure

    documents = _select_documents(rows)
    matrix = np.full((len(rows), len(documents)), np.nan)
    for row, cells in zip(rows, matrix, strict=True):
        mask = np.isin(row.documents, documents)
        cells[np.searchsorted(documents, row.documents[mask])] = row.corrected[mask]

    figure = Figure(figsize=(5 + 0.16 * len(documents), 3 + 0.16 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="document", ylabel="query")
    if matrix.size:
        figure.colorbar(axes.imshow(matrix, vmin=0, vmax=1, aspect="auto"), label="k-mers present, corrected")
    query_names = [row.query_name for row in rows]
    for axis, names in ((axes.xaxis, document_table.get_names(documents).tolist()), (axes.yaxis, query_names)):
        labels = [_CONTROL_CHARACTER.sub(" ", name[:_MAX_LABEL_LENGTH]) for name in names]
        axis.set_ticks(range(len(labels)), labels, fontsize=8, parse_math=False, rotation=90 * (axis is axes.xaxis))
    return figure


def _select_documents(rows: Sequence[PlotRow]) -> NDArray[np.int64]:
    """Return the ascending numbers of the documents with the highest corrected fractions in `rows`."""
    candidates: list[tuple[float, int]] = []
    for row in rows:
        top_hits = np.argsort(-row.corrected, kind="stable")[:MAX_PLOT_SIZE]
        candidates += zip(row.corrected[top_hits].tolist(), row.documents[top_hits].tolist(), strict=True)
    candidates.sort(key=lambda candidate: -candidate[0])
    ranked_documents = list(dict.fromkeys(document for _, document in candidates))
    return np.sort(np.array(ranked_documents[:MAX_PLOT_SIZE], np.int64))
