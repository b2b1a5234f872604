"""Matching the IDs in a table or list to the samples of a study."""

import functools
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.formats.genotypes.sample_files import Samples

UNMATCHED = -1
MATCHING_BYTES_PER_SAMPLE = 260
"""The size of the temporary dictionary of IDs."""
type _Columns = Sequence[Sequence[str]]


class SampleMatch(NamedTuple):
    """The sample that each row names. Of several samples with one ID, the first represents all."""

    sample_indices: NDArray[np.int64]
    """For each row, the index of its sample, or `UNMATCHED`."""
    representatives: NDArray[np.int64]
    """For each sample, the index of the first sample with the same ID."""
    method: str
    """The IDs that were compared, such as `FID and IID`."""

    @property
    def matched_count(self) -> int:
        """The number of rows that name a sample."""
        return int(np.count_nonzero(self.sample_indices != UNMATCHED))

    @property
    def sample_mask(self) -> NDArray[np.bool_]:
        """For each sample, whether a row names it."""
        return np.isin(self.representatives, self.sample_indices)


def match_samples(
    samples: Samples,
    names: Sequence[str],
    families: Sequence[str] | None = None,
    source_ids: Sequence[str] | None = None,
) -> SampleMatch:
    """Match rows with `names` and optional `families` and `source_ids` to `samples`.

    If any row matches by family and name, a name in another family is another individual. Otherwise names alone are
    compared, provided that they distinguish the samples.
    """
    if families is not None:
        match = match_qualified_names(samples, names, families, source_ids)
        if match.matched_count or (_has_families(samples) and len(set(samples.names)) < len(samples.names)):
            return match
    match = _match_columns(samples, [samples.names], [names], source_ids, "IID")
    if match.matched_count or families is not None:
        return match
    return _match_columns(samples, [_join_ids(samples.families, samples.names)], [names], source_ids, "FID_IID")


def match_qualified_names(
    samples: Samples, names: Sequence[str], families: Sequence[str], source_ids: Sequence[str] | None = None
) -> SampleMatch:
    """Match rows by both `families` and `names`. PLINK joins the two as `FID_IID` when it writes a VCF file."""
    if _has_families(samples):
        return _match_columns(samples, [samples.families, samples.names], [families, names], source_ids, "FID and IID")
    return _match_columns(samples, [samples.names], [_join_ids(families, names)], source_ids, "FID_IID")


def _has_families(samples: Samples) -> bool:
    """Return whether the families of `samples` are informative. PLINK's importers write 0 or the names there."""
    return samples.families != samples.names and any(family != "0" for family in samples.families)


def _join_ids(families: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return `FID_IID` for each pair of `families` and `names`."""
    return list(map("_".join, zip(families, names, strict=True)))


def _match_columns(
    samples: Samples, sample_columns: _Columns, row_columns: _Columns, source_ids: Sequence[str] | None, method: str
) -> SampleMatch:
    """Match `row_columns` to `sample_columns`. Letter case is ignored, unless it distinguishes samples."""
    if source_ids is not None and samples.source_ids is not None:
        sample_columns = [*sample_columns, samples.source_ids]
        row_columns = [*row_columns, source_ids]
        method += " with SID"
    sample_count = len(samples.names)
    fold_case: Callable[[str], str] = str.casefold
    first_indices, representatives = _index_keys(_build_keys(sample_columns, fold_case), sample_count)
    folded_count = len(first_indices)
    if folded_count < sample_count and len(set(_build_keys(sample_columns, str))) > folded_count:
        fold_case = str
        first_indices, representatives = _index_keys(_build_keys(sample_columns, fold_case), sample_count)
    sample_indices = map(first_indices.get, _build_keys(row_columns, fold_case), itertools.repeat(UNMATCHED))
    return SampleMatch(np.fromiter(sample_indices, np.int64, len(row_columns[0])), representatives, method)


def _build_keys(columns: _Columns, fold_case: Callable[[str], str]) -> Iterator[str]:
    """Return an iterator over a key for each row of `columns`, in Unicode form NFC and mapped by `fold_case`."""
    keys = map("\t".join, zip(*columns, strict=True))
    return map(fold_case, map(functools.partial(unicodedata.normalize, "NFC"), keys))


def _index_keys(keys: Iterable[str], key_count: int) -> tuple[dict[str, int], NDArray[np.int64]]:
    """Return the first index of each of `keys`, as a dictionary and as an array in the order of `keys`."""
    first_indices: dict[str, int] = {}
    return first_indices, np.fromiter(map(first_indices.setdefault, keys, range(key_count)), np.int64, key_count)
