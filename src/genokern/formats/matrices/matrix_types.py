"""The types that the readers of expression matrices share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.input_summary import InputSummary
from genokern.runtime.memory_budget import MemoryBudget

MAX_SIDE_LENGTH = 2**24
"""The maximum number of genes, and of conditions."""
NAME_BYTES = 200
"""The memory for one name: its string, its references and its entries in temporary sets."""
_MAX_LISTED_NAMES = 6
_MAX_PRINTED_LENGTH = 40


class RowBatch(NamedTuple):
    """Consecutive rows of a matrix."""

    names: list[str]
    values: Any
    """float32, as a contiguous array or in SciPy's CSR. NaN is missing."""


class ExpressionMatrix(NamedTuple):
    """A matrix of genes by conditions, whose `batches` are a single-pass iterator."""

    source: str
    conditions: list[str]
    batches: Iterator[RowBatch]


@dataclass
class ReadContext:
    """The resource limits of a reader, and its summary of the input, which is complete after the last batch."""

    thread_count: int
    budget: MemoryBudget
    summary: InputSummary = field(default_factory=InputSummary)
    gene_mask: NDArray[np.bool_] | None = None
    """If features were filtered by their type: whether each feature of the input is a gene."""

    def add_filtered_names(self, unit: str, names_and_reasons: Iterable[tuple[str, str]]) -> None:
        """Count the filtered rows or columns of `names_and_reasons` under `unit`, and record their names."""
        names_by_reason = defaultdict(list)
        for name, reason in names_and_reasons:
            names_by_reason[reason].append(name)
        for reason, names in names_by_reason.items():
            self.summary.add_filtered(unit, reason, len(names))
        if filtered_names := [name for names in names_by_reason.values() for name in names if name]:
            self.summary.inferred[f"{unit} without data"] = format_names(filtered_names)


def format_names(names: Sequence[str]) -> str:
    """Return the first few of `names` as text for a one-line message."""
    text = ", ".join(map(format_name, names[:_MAX_LISTED_NAMES]))
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_name(name: str) -> str:
    """Return `name` in quotes, truncated and without control characters, for a message."""
    return repr(name if len(name) <= _MAX_PRINTED_LENGTH else name[:_MAX_PRINTED_LENGTH] + "...")
