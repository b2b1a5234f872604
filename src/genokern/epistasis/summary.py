"""The summary of hits by variant."""

from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from genokern.formats.genotypes.variant_table import Variants
from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import (
    Column,
    ExponentialColumn,
    FixedColumn,
    format_header,
    format_rows,
    to_data_frame,
)
from genokern.input_summary import InputSummary
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

_WRITE_BATCH_SIZE = 2**13


class VariantSummary:
    """One row for each variant that is in a hit. Among hits with equal scores, the earliest is its best.

    Attributes:
        input_summary: What was filtered out of the scan's input, and what was inferred about it.
    """

    def __init__(self, columns: dict[str, Column], input_summary: InputSummary) -> None:
        # Copying the strings releases the buffer with the names of all variants.
        self._columns = {
            name: Strings.concatenate([column]) if isinstance(column, Strings) else column
            for name, column in columns.items()
        }
        self.input_summary = input_summary

    def to_frame(self) -> "DataFrame":
        """Return the table that `write` writes, as a DataFrame."""
        return to_data_frame(self._columns)

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write a tab-separated table to `target`: a binary stream, or a path that is replaced atomically."""
        columns = list(self._columns.values())
        row_count = len(cast("Strings", self._columns["SNP"]))
        with open_atomic_output(target) as stream:
            stream.write(format_header(self._columns))
            for start in range(0, row_count, _WRITE_BATCH_SIZE):
                rows = slice(start, min(start + _WRITE_BATCH_SIZE, row_count))
                stream.write(format_rows([_slice_column(column, rows) for column in columns], rows.stop - start))


def _slice_column(column: Column, rows: slice) -> Column:
    """Return the `rows` of `column`."""
    if isinstance(column, Strings):
        return column[rows]
    if isinstance(column, FixedColumn):
        return FixedColumn(column.values[rows], column.decimals)
    return ExponentialColumn(column.logarithms[rows], column.decimals)


class SummaryBuilder:
    """Counts the hits of each of `variants` and retains its best. `get_members` and `get_scores` decode records."""

    def __init__(
        self,
        variants: Variants,
        record_dtype: np.dtype[np.void],
        get_members: Callable[[NDArray[np.void]], NDArray[np.int64]],
        get_scores: Callable[[NDArray[np.void]], NDArray[np.float64]],
    ) -> None:
        self._variants = variants
        self._get_members = get_members
        self._get_scores = get_scores
        self._hit_counts = np.zeros(len(variants.names), np.int64)
        self._best_records = np.zeros(len(variants.names), record_dtype)

    def add_records(self, records: NDArray[np.void]) -> None:
        """Add the hits `records`, which follow all earlier ones in the output."""
        records = records[np.argsort(-self._get_scores(records), kind="stable")]
        members = self._get_members(records)
        variant_indices, first_offsets, hit_counts = np.unique(members, return_index=True, return_counts=True)
        best_records = records[first_offsets // members.shape[1]]
        is_better = self._get_scores(best_records) > self._get_scores(self._best_records[variant_indices])
        is_better |= self._hit_counts[variant_indices] == 0
        self._best_records[variant_indices[is_better]] = best_records[is_better]
        self._hit_counts[variant_indices] += hit_counts

    def build_columns(
        self, build_statistic_columns: Callable[[NDArray[np.void]], dict[str, Column]]
    ) -> dict[str, Column]:
        """Return the columns of the summary. `build_statistic_columns` gives those of the best hits' records."""
        variants = self._variants
        variant_indices = np.flatnonzero(self._hit_counts)
        best_records = self._best_records[variant_indices]
        columns: dict[str, Column] = {
            "CHR": variants.chromosomes[variant_indices],
            "SNP": variants.names[variant_indices],
            "BP": FixedColumn(variants.positions[variant_indices]),
            "HITS": FixedColumn(self._hit_counts[variant_indices]),
        }
        members = self._get_members(best_records)
        partners = members[members != variant_indices[:, None]].reshape(len(members), members.shape[1] - 1)
        for suffix, partner_indices in zip(("", "2"), partners.T, strict=False):
            columns[f"BEST_CHR{suffix}"] = variants.chromosomes[partner_indices]
            columns[f"BEST_SNP{suffix}"] = variants.names[partner_indices]
        return columns | {f"BEST_{name}": column for name, column in build_statistic_columns(best_records).items()}
