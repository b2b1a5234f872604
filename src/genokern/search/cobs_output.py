"""Hits in the format that COBS prints: a line `*query<TAB>count`, then a line `document<TAB>score` for each hit."""

import numpy as np
from numpy.typing import NDArray

from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import FixedColumn, format_rows

_QUERY_PREFIX = ord("*")


def format_cobs_lines(
    query_names: Strings, hit_counts: NDArray[np.int64], queries: NDArray[np.int64], names: Strings, scores: FixedColumn
) -> memoryview:
    """Return a line for each of `query_names` with its `hit_counts`, among the lines of `names` and `scores`.

    `queries` has the index in `query_names` of each hit's query, or -1 if that query's line was written earlier.
    `names` come from `escape_document_names`.
    """
    labels = Strings.concatenate([_insert_prefix(query_names), names])
    line_order = np.argsort(np.append(np.arange(len(query_names)), queries), kind="stable")
    values = np.append(hit_counts, scores.values)[line_order]
    return format_rows([labels[line_order], FixedColumn(values)], len(line_order), escape=False)


def escape_document_names(names: Strings) -> Strings:
    """Return `names` as COBS prints them, with escapes for a leading `*`, a tab and a carriage return."""
    text = names.text.tobytes()
    if not any(character in text for character in (b"\t", b"\r", b"*")):
        return names
    fields = []
    for start, stop in zip(names.starts, names.stops, strict=True):
        field = text[start:stop].decode(errors="surrogateescape").replace("\t", r"\t").replace("\r", r"\r")
        fields.append(f"\\{field}" if field.startswith("*") else field)
    return Strings.from_values(fields)


def _insert_prefix(query_names: Strings) -> Strings:
    """Return a copy of `query_names` in which each starts with `*`."""
    names = Strings.concatenate([query_names])
    prefix_counts = np.arange(len(names))
    text = np.insert(names.text, names.starts, _QUERY_PREFIX)
    return Strings(text, names.starts + prefix_counts, names.stops + prefix_counts + 1)
