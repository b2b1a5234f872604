"""Writing VCF from columns. The cost of a call is amortized over its records, so callers pass thousands at a time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from genokern.formats.tables.fields import Strings
from genokern.formats.variants.vcf_columns import VcfColumn, format_column, format_field, join_values
from genokern.formats.variants.vcf_header import FieldDeclaration, VcfHeader
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike


@dataclass(frozen=True)
class VcfRecords:
    """Consecutive records as columns. A fixed column that is None is missing in every record."""

    contig_indices: NDArray[np.integer]
    """Indices into the header's `contig_names`."""
    positions: NDArray[np.integer]
    """1-based positions."""
    reference_alleles: VcfColumn
    alternate_alleles: VcfColumn
    ids: VcfColumn | None = None
    qualities: VcfColumn | None = None
    filters: VcfColumn | None = None
    """The names of the filters that each record fails, or `PASS`."""
    info_columns: Mapping[str, VcfColumn] = field(default_factory=dict)
    """Declared INFO fields by name. A record omits each field that is missing in its row."""
    format_columns: Mapping[str, VcfColumn] = field(default_factory=dict)
    """Declared FORMAT fields by name. The row of a sample is `record_index * sample_count + sample_index`."""

    def __len__(self) -> int:
        return len(self.positions)


def write_vcf(target: PathLike | BinaryIO, header: VcfHeader, record_batches: Iterable[VcfRecords]) -> None:
    """Write `header` and `record_batches` to `target`. A path that ends in `.vcf.gz` is bgzipped and indexed."""
    with open_atomic_output(target) as stream:
        stream.write(header.to_bytes())
        for records in record_batches:
            stream.write(format_records(header, records))


def format_records(header: VcfHeader, records: VcfRecords) -> bytes:
    """Return the VCF lines of `records`, whose contigs, samples and fields are declared in `header`."""
    record_count = len(records)
    if not record_count:
        return b""
    missing = _repeat_string("", record_count)
    info_texts = [
        format_field(declaration, records.info_columns[declaration.name], includes_key=True)
        for declaration in _select_declarations(header.info_fields, records.info_columns)
    ]
    columns = [
        get_contig_names(header, records.contig_indices),
        format_column(VcfColumn(records.positions)),
        format_column(records.ids, ";") if records.ids else missing,
        format_column(records.reference_alleles),
        format_column(records.alternate_alleles),
        format_column(records.qualities, decimals=header.quality_decimals) if records.qualities else missing,
        format_column(records.filters, ";") if records.filters else missing,
        _join_columns(info_texts or [missing], record_count, ";", skips_missing=True),
    ]
    if header.sample_names:
        columns += _format_samples(header, records)
    return _join_columns(columns, record_count, "\t").text.tobytes()


def get_contig_names(header: VcfHeader, contig_indices: NDArray[np.integer]) -> Strings:
    """Return the name in `header` of each of `contig_indices`."""
    distinct_indices, name_indices = np.unique(contig_indices, return_inverse=True)
    return Strings.from_values(header.contig_names[index] for index in distinct_indices.tolist())[name_indices]


def _format_samples(header: VcfHeader, records: VcfRecords) -> list[Strings]:
    """Return two columns for `records`: FORMAT, and the tab-separated values of all samples of `header`."""
    sample_count = len(header.sample_names)
    row_count = len(records) * sample_count
    declarations = _select_declarations(header.format_fields, records.format_columns)
    field_texts = [format_field(declaration, records.format_columns[declaration.name]) for declaration in declarations]
    sample_texts = _join_columns(field_texts or [_repeat_string("", row_count)], row_count, ":")
    keys = ":".join(declaration.name for declaration in declarations)
    return [_repeat_string(keys, len(records)), join_values(sample_texts, np.full(len(records), sample_count), "\t")]


def _select_declarations(
    declarations: Sequence[FieldDeclaration], columns: Mapping[str, VcfColumn]
) -> list[FieldDeclaration]:
    """Return those of `declarations` that have one of `columns`. Raise a `ValueError` for an undeclared column."""
    undeclared_names = columns.keys() - {declaration.name for declaration in declarations}
    if undeclared_names:
        raise ValueError(f"the header does not declare the fields {sorted(undeclared_names)}")
    return [declaration for declaration in declarations if declaration.name in columns]


def _repeat_string(string: str, count: int) -> Strings:
    """Return `count` copies of `string`."""
    return Strings.from_values([string])[np.zeros(count, np.intp)]


def _join_columns(columns: Sequence[Strings], row_count: int, separator: str, skips_missing: bool = False) -> Strings:
    """Return `row_count` strings, each with its row of all `columns`. `join_values` explains the other parameters."""
    starts = np.empty((row_count, len(columns)), np.int64)
    stops = np.empty((row_count, len(columns)), np.int64)
    text_offset = 0
    for index, column in enumerate(columns):
        if len(column) != row_count:
            raise ValueError(f"each column must have {row_count} rows, got {len(column)}")
        starts[:, index] = column.starts + text_offset
        stops[:, index] = column.stops + text_offset
        text_offset += len(column.text)
    values = Strings(np.concatenate([column.text for column in columns]), starts.ravel(), stops.ravel())
    return join_values(values, np.full(row_count, len(columns)), separator, skips_missing=skips_missing)
