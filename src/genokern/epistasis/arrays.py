"""Genotypes and phenotypes from NumPy and pandas. Rows that have labels are matched by label."""

import dataclasses
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genokern.errors import InputError
from genokern.formats.genotypes.genotype_data import Genotypes
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.packed_calls import DOSAGE_TO_CODE, MISSING_CODE, count_row_bytes, pack_codes
from genokern.formats.genotypes.sample_files import Samples, reserve_samples
from genokern.formats.genotypes.sample_matching import MATCHING_BYTES_PER_SAMPLE, UNMATCHED, match_samples
from genokern.formats.genotypes.sample_tables import SampleColumn
from genokern.formats.genotypes.variant_table import Variants, reserve_variants
from genokern.formats.tables.fields import Strings

_CALL_BATCH_SIZE = 2**20


def load_genotype_array(genotypes: Any, context: LoadContext) -> Genotypes:
    """Return the calls of the array `genotypes` (samples x variants), and reserve their memory in `context`.

    NaN, negative and masked calls are missing.
    """
    dosages = _convert_to_array(genotypes)
    if dosages.ndim != 2 or dosages.dtype.kind not in "biuf" or not dosages.size:
        raise InputError(f"genotypes must be numbers, samples x variants, got {dosages.dtype} of shape {dosages.shape}")
    sample_count, variant_count = dosages.shape
    reserve_samples(context, sample_count, 0, "the array")
    context.reserve_memory(variant_count * count_row_bytes(sample_count), "packing the array")
    calls = np.empty((variant_count, count_row_bytes(sample_count)), np.uint8)
    mask = np.ma.getmask(genotypes) if np.ma.isMaskedArray(genotypes) else np.ma.nomask
    batch_size = max(_CALL_BATCH_SIZE // sample_count, 1)
    for start in range(0, variant_count, batch_size):
        block = dosages[:, start : start + batch_size].T
        is_called = block >= 0
        if mask is not np.ma.nomask:
            is_called &= ~np.asarray(mask)[:, start : start + batch_size].T
        codes = MISSING_CODE * (~is_called).view(np.uint8)
        for dosage in range(3):
            has_dosage = (block == dosage) & is_called
            codes |= DOSAGE_TO_CODE[dosage] * has_dosage.view(np.uint8)
            is_called ^= has_dosage
        if is_called.any():
            variant, sample = np.argwhere(is_called)[0]
            raise InputError(
                f"genotypes[{sample}, {start + variant}] is {block[variant, sample]}; "
                "calls are 0, 1 or 2, and missing ones NaN or negative"
            )
        calls[start : start + batch_size] = pack_codes(codes)
    variants = Variants.from_names(Strings.from_values(getattr(genotypes, "columns", range(variant_count))))
    reserve_variants(context, variants, "the array")
    labels = get_labels(genotypes)
    samples = Samples.from_names(list(map(str, range(sample_count)))) if labels is None else create_samples(labels)
    return Genotypes(calls, variants, samples)


def _convert_to_array(genotypes: Any) -> NDArray[Any]:
    """Return `genotypes` as an array. pandas would give objects for its nullable types and for mixed ones."""
    if get_labels(genotypes) is not None and genotypes.ndim == 2:
        dtypes = set(genotypes.dtypes)
        is_uniform = len(dtypes) == 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes)
        if not is_uniform and all(dtype.kind in "biuf" for dtype in dtypes):
            return np.asarray(genotypes.to_numpy(np.float32, na_value=np.nan))
    return np.asarray(genotypes)


def get_labels(values: Any) -> Any:
    """Return the index of a pandas Series or DataFrame, or None for other `values`."""
    return values.index if hasattr(values, "iloc") else None


def has_default_labels(labels: Any) -> bool:
    """Return whether the pandas index `labels` is the 0-based row numbers."""
    return labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))


def create_samples(labels: Any) -> Samples:
    """Return samples that are named by the pandas index `labels`. The first of two levels is the family."""
    names, families = split_labels(labels)
    samples = Samples.from_names(names)
    return samples if families is None else dataclasses.replace(samples, families=families)


def split_labels(labels: Any) -> tuple[list[str], list[str] | None]:
    """Return the names and any families in the pandas index `labels`."""
    if labels.nlevels == 2:
        return _format_labels(labels.get_level_values(1)), _format_labels(labels.get_level_values(0))
    return _format_labels(labels), None


def _format_labels(labels: Any) -> list[str]:
    """Return the pandas index `labels` as text."""
    # pandas turns integer IDs into floats if one of them is missing.
    return [str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in labels.tolist()]


@dataclass(frozen=True)
class RowAligner:
    """Finds the row of an array, Series or DataFrame that belongs to each sample of a study."""

    samples: Samples
    is_from_file: bool
    labels: Any = None
    """The pandas index of the samples, if they have one."""

    @property
    def has_sample_names(self) -> bool:
        """Whether the samples have names, rather than only row numbers."""
        return self.is_from_file or (self.labels is not None and not has_default_labels(self.labels))

    def find_rows(self, labels: Any, row_count: int, subject: str, context: LoadContext) -> NDArray[np.int64]:
        """Return each sample's index among the `row_count` rows of `subject`, which have `labels`, or `UNMATCHED`."""
        sample_count = len(self.samples.names)
        has_sample_labels = self.is_from_file or self.labels is not None
        if labels is None or not has_sample_labels:
            is_positional = True
        elif self.is_from_file:
            is_positional = has_default_labels(labels) and labels.name is None
        else:
            is_positional = labels.equals(self.labels)
        if not is_positional:
            context.require_memory(2 * MATCHING_BYTES_PER_SAMPLE * max(sample_count, row_count), f"the {subject}")
            row_indices = self._match_labels(labels, subject, context)
            if row_indices is not None:
                return row_indices
        if row_count != sample_count:
            raise InputError(
                f"the {subject} table must have a row for each of {sample_count:,} samples, got {row_count:,}; "
                "rows with sample names as labels may differ in number"
            )
        return np.arange(sample_count)

    def _match_labels(self, labels: Any, subject: str, context: LoadContext) -> NDArray[np.int64] | None:
        """Return each sample's index in `labels`, or None if one side has row numbers and the other has names."""
        sample_count = len(self.samples.names)
        match = match_samples(self.samples, *split_labels(labels))
        if self.is_from_file:
            may_be_row_numbers = labels.dtype.kind in "iu" and labels.name is None
        else:
            may_be_row_numbers = has_default_labels(labels) or has_default_labels(self.labels)
        if may_be_row_numbers and len(labels) == sample_count:
            if not match.matched_count:
                context.input_summary.inferred[f"{subject} IDs"] = "row order"
                return None
            if match.matched_count < sample_count:
                raise InputError(
                    f"only {match.matched_count:,} of the {sample_count:,} labels of the {subject} table name a "
                    "sample, and they may be row numbers; label the rows with sample names, or pass .to_numpy()"
                )
        if not match.matched_count:
            raise InputError(
                f"no label of the {subject} table names a sample (such as {self.samples.names[0]}); "
                "label the rows with sample names, or pass .to_numpy() for row order"
            )
        matched_rows = np.flatnonzero(match.sample_indices != UNMATCHED)
        sample_indices = match.sample_indices[matched_rows]
        is_repeated = (np.bincount(sample_indices) > 1)[sample_indices]
        is_repeated |= (np.bincount(match.representatives) > 1)[sample_indices]
        if is_repeated.any():
            name = self.samples.names[sample_indices[is_repeated][0]]
            raise InputError(f"the {subject} table cannot be matched by label, as {name} is repeated")
        context.input_summary.add_filtered(f"{subject} rows", "matching no sample", len(labels) - len(matched_rows))
        context.input_summary.inferred[f"{subject} IDs"] = "labels"
        row_indices = np.full(sample_count, UNMATCHED)
        row_indices[sample_indices] = matched_rows
        return row_indices


def create_array_aligner(samples: Samples, genotypes: Any, phenotype: Any) -> RowAligner:
    """Return the aligner for the `samples` of `genotypes`. If those have no labels, the labels of `phenotype` apply."""
    labels = get_labels(genotypes)
    phenotype_labels = get_labels(phenotype)
    if phenotype_labels is not None and len(phenotype_labels) == len(samples.names):
        has_only_row_numbers = labels is not None and has_default_labels(labels)
        if labels is None or (has_only_row_numbers and phenotype_labels.dtype.kind not in "iuf"):
            return RowAligner(create_samples(phenotype_labels), is_from_file=False, labels=phenotype_labels)
    return RowAligner(samples, is_from_file=False, labels=labels)


def load_phenotype_array(phenotype: ArrayLike, aligner: RowAligner, context: LoadContext) -> SampleColumn:
    """Return `phenotype` as a column in the order of the samples of `aligner`. Masked values are missing."""
    values = np.asanyarray(phenotype)
    if values.ndim != 1:
        raise InputError(f"the phenotype must have one value for each sample, got the shape {values.shape}")
    row_indices = aligner.find_rows(get_labels(phenotype), len(values), "phenotype", context)
    return SampleColumn("the phenotype array", "", format_values(values, row_indices))


def format_values(values: NDArray[Any], row_indices: NDArray[np.int64]) -> list[str]:
    """Return `values[row_indices]` as text, which is empty for None, a masked value and the index `UNMATCHED`."""
    items = [*values.tolist(), None]
    # Equal values share one string.
    return [sys.intern(_format_value(items[index])) for index in row_indices.tolist()]


def _format_value(value: object) -> str:
    """Return `value` as a sample table would contain it."""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode()
    return "" if value is None else str(value)
