"""The results of variant calling, in memory or as a stream."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO, NoReturn

import numpy as np

from genokern.calling.call_table import CallTable, concatenate_tables, get_reference_allele_indices, split_table
from genokern.calling.vcf_records import ANNOTATION_FIELDS, to_vcf_records
from genokern.formats.tables.fields import Strings
from genokern.formats.variants.vcf_columns import format_column, format_field, round_as_written
from genokern.formats.variants.vcf_header import VcfHeader
from genokern.formats.variants.vcf_writer import get_contig_names, write_vcf
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_MAX_PLOTTED_RECORD_COUNT = 20_000
# Formatting a batch has a fixed cost of about 1 ms under the GIL, which would be too much for each window.
_WRITE_BATCH_SIZE = 4096


class Calls:
    """Variants in the order of the genome.

    Attributes:
        header: The VCF declarations, with the contigs that `table` refers to.
        table: The calls as arrays.
        input_summary: The reads, positions and regions that were filtered, and what was inferred about the input.
    """

    def __init__(self, header: VcfHeader, table: CallTable, input_summary: InputSummary | None = None) -> None:
        self.header = header
        self.table = table
        self.input_summary = input_summary or InputSummary()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Calls):
            return NotImplemented
        has_equal_records = self._get_table_bytes() == other._get_table_bytes()
        return has_equal_records and self.header == other.header and self.input_summary == other.input_summary

    def __hash__(self) -> int:
        return hash(self._get_table_bytes())

    def __len__(self) -> int:
        return len(self.table.records)

    def __repr__(self) -> str:
        return f"<Calls: {len(self):,} variants>"

    def to_frame(self) -> "DataFrame":
        """Return one row for each record, with the sample's fields and the annotations, rounded as in the VCF."""
        import pandas

        def to_text_column(strings: Strings) -> object:
            return pandas.array(strings.tolist(), dtype="str")

        records = self.table.records
        columns = to_vcf_records(self.table)
        declarations = {declaration.name: declaration for declaration in self.header.format_fields}
        sample_texts = {
            name: to_text_column(format_field(declarations[name], columns.format_columns[name]))
            for name in ("GT", "AD", "PL")
        }
        annotations = {
            declaration.name: round_as_written(records[name], declaration.decimals)
            for name, declaration in ANNOTATION_FIELDS.items()
        }
        return pandas.DataFrame(
            {
                "CHROM": to_text_column(get_contig_names(self.header, columns.contig_indices)),
                "POS": records["position"],
                "REF": to_text_column(format_column(columns.reference_alleles)),
                "ALT": to_text_column(format_column(columns.alternate_alleles)),
                "QUAL": round_as_written(records["quality"], self.header.quality_decimals),
                "GT": sample_texts["GT"],
                "AD": sample_texts["AD"],
                "DP": records["informative_read_count"].astype(np.int64),
                "GQ": records["genotype_quality"].astype(np.int64),
                "PL": sample_texts["PL"],
                **annotations,
            }
        )

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write VCF to `target`. A path that ends in `.vcf.gz` is bgzipped and indexed."""
        write_vcf(target, self.header, map(to_vcf_records, split_table(self.table, _WRITE_BATCH_SIZE)))

    def plot(self) -> "Figure":
        """Return a figure of each call's depth and variant allele fraction."""
        from genokern.calling.plots import plot_allele_balance

        reference_indices = get_reference_allele_indices(self.table.records)
        return plot_allele_balance(
            depths=self.table.records["informative_read_count"],
            reference_depths=self.table.allele_depths[reference_indices],
            is_snp=np.maximum.reduceat(self.table.allele_lengths, reference_indices) == 1,
        )

    def _get_table_bytes(self) -> tuple[bytes, ...]:
        """Return the bytes of the arrays of `table`, in which NaN equals NaN."""
        return tuple(array.tobytes() for array in self.table)


class CallStream(Iterator[Calls]):
    """A single-pass iterator over the calls of consecutive windows of the genome.

    Attributes:
        input_summary: The summary of the entire job, which is complete once the iterator is exhausted.
    """

    def __init__(
        self, header: VcfHeader, chunks: Iterator[tuple[CallTable, InputSummary]], summary: InputSummary
    ) -> None:
        self.input_summary = summary
        self._header = header
        self._chunks = chunks
        self._plotted_tables: list[CallTable] = []
        self._plotted_record_count = 0

    def __next__(self) -> Calls:
        table, summary = next(self._chunks)
        if len(table.records) and self._plotted_record_count < _MAX_PLOTTED_RECORD_COUNT:
            self._plotted_tables.append(table)
            self._plotted_record_count += len(table.records)
        return Calls(self._header, table, summary)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a CallStream is a single-pass iterator and cannot be pickled or copied; use its collect()")

    def collect(self) -> Calls:
        """Return the remaining calls, with the summary of the entire job."""
        tables = [table for table, _ in self._chunks if len(table.records)]
        return Calls(self._header, concatenate_tables(tables), self.input_summary)

    def write(self, target: PathLike | BinaryIO) -> None:
        """Call the remaining windows, and write them to `target` as `Calls.write` does."""
        batches = _merge_small_tables(calls.table for calls in self if len(calls))
        write_vcf(target, self._header, map(to_vcf_records, batches))

    def plot(self) -> "Figure":
        """Return the figure of `Calls.plot` for about the first 20,000 calls that were iterated or written."""
        return Calls(self._header, concatenate_tables(self._plotted_tables)).plot()


def _merge_small_tables(tables: Iterable[CallTable]) -> Iterator[CallTable]:
    """Yield the records of `tables` in tables of at least `_WRITE_BATCH_SIZE` records, except for the last."""
    pending_tables = []
    pending_record_count = 0
    for table in tables:
        pending_tables.append(table)
        pending_record_count += len(table.records)
        if pending_record_count >= _WRITE_BATCH_SIZE:
            yield concatenate_tables(pending_tables)
            pending_tables = []
            pending_record_count = 0
    if pending_tables:
        yield concatenate_tables(pending_tables)
