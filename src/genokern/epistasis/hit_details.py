"""The details of hits that their records lack: variants, genotype tables and refits."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.genome_layout import GenomeLayout, compute_genome_layout
from genokern.epistasis.packing import PackedGenotypes
from genokern.epistasis.statistics.contingency_tables import count_tables, order_by_dosage, split_members
from genokern.epistasis.statistics.covariate_refits import CovariateRefitter
from genokern.formats.genotypes.variant_table import Variants, concatenate_variants
from genokern.formats.tables.fields import Strings
from genokern.io.thread_pool import map_ordered
from genokern.runtime.checkpoints import ResultCache

REFIT_BATCH_SIZE = 2**6
_TABLE_BATCH_SIZE = 2**13


@dataclass(frozen=True)
class StoredDetails:
    """The details of a fixed list of hits. They contain nothing else of the study, so they can be pickled."""

    variant_count: int
    variant_indices: NDArray[np.int64]
    """The variants that are in a hit, ascending. The next three fields have one entry for each."""
    member_variants: Variants
    member_layout: GenomeLayout
    member_dosages: NDArray[np.int8]
    tables: NDArray[np.unsignedinteger]
    refits: NDArray[np.float64] | None

    @property
    def has_refits(self) -> bool:
        """Whether the hits are refitted with covariates."""
        return self.refits is not None

    @functools.cached_property
    def variants(self) -> Variants:
        """All variants by their index in the input. Those in no hit are empty."""
        return Variants._make(
            Strings(column.text, self._scatter_values(column.starts), self._scatter_values(column.stops))
            if isinstance(column, Strings)
            else self._scatter_values(column)
            for column in self.member_variants
        )

    def get_layout(self) -> GenomeLayout:
        """Return the coordinates of the variants in a plot."""
        return self.member_layout._replace(coordinates=self._scatter_values(self.member_layout.coordinates))

    def get_table(self, hit_index: int, members: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the genotype table of the hit `hit_index`, which consists of `members`."""
        dosages = self.member_dosages[np.searchsorted(self.variant_indices, members)]
        return order_by_dosage(self.tables[hit_index].astype(np.int64), dosages)

    def get_refits(self, first_hit_index: int, members: NDArray[np.int64]) -> NDArray[np.float64] | None:
        """Return the refits of the hits from `first_hit_index` on, which consist of the rows of `members`."""
        return None if self.refits is None else self.refits[first_hit_index : first_hit_index + len(members)]

    def map_items[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Return an iterator over `function(item)` for `items` in order."""
        return map(function, items)

    def store_details(self, members: NDArray[np.int64]) -> "StoredDetails":
        """Return a copy without cached values. It already has exactly the hits `members`."""
        return dataclasses.replace(self)

    def _scatter_values[Value: np.generic](self, member_values: NDArray[Value]) -> NDArray[Value]:
        """Return one value for each variant of the input: `member_values` for those in a hit, and 0 for the others."""
        values = np.zeros(self.variant_count, member_values.dtype)
        values[self.variant_indices] = member_values
        return values


@dataclass(frozen=True)
class ComputedDetails:
    """The details of any hits of a scan, computed on demand. It has the same methods as `StoredDetails`."""

    variants: Variants
    autosome_count: int
    genotypes: PackedGenotypes
    refitter: CovariateRefitter | None
    refit_cache: ResultCache
    thread_count: int

    @property
    def has_refits(self) -> bool:
        """Whether the hits are refitted with covariates."""
        return self.refitter is not None

    def get_layout(self) -> GenomeLayout:
        """Return the coordinates of the variants in a plot."""
        return compute_genome_layout(self.variants, self.autosome_count)

    def get_table(self, hit_index: int, members: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the genotype table of the variants `members`. It does not depend on `hit_index`."""
        return order_by_dosage(count_tables(self.genotypes, members[None])[0], self.genotypes.dosages[members])

    def get_refits(self, first_hit_index: int, members: NDArray[np.int64]) -> NDArray[np.float64] | None:
        """Return the refits of the rows of `members`, or None without covariates. `first_hit_index` is not needed."""
        if self.refitter is None:
            return None
        return self.refit_cache.get_or_compute(members, self.refitter.refit_hits, members)

    def map_items[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Return an iterator over `function(item)` for `items` in order, computed on the job's threads."""
        return map_ordered(function, items, self.thread_count)

    def store_details(self, members: NDArray[np.int64]) -> StoredDetails:
        """Return the details of the hits that are the rows of `members`."""
        indices = np.unique(members)
        layout = self.get_layout()
        count_type = np.min_scalar_type(self.genotypes.class_sizes.max())
        table_batches = split_members(members, _TABLE_BATCH_SIZE)
        refits = None
        if self.has_refits:
            member_batches = split_members(members, REFIT_BATCH_SIZE)
            refit_batches = self.map_items(functools.partial(self.get_refits, 0), member_batches)
            refits = np.concatenate([batch for batch in refit_batches if batch is not None])
        return StoredDetails(
            variant_count=len(self.variants.names),
            variant_indices=indices,
            member_variants=concatenate_variants([Variants._make(column[indices] for column in self.variants)]),
            member_layout=layout._replace(coordinates=layout.coordinates[indices]),
            member_dosages=self.genotypes.dosages[indices],
            tables=np.concatenate([count_tables(self.genotypes, batch).astype(count_type) for batch in table_batches]),
            refits=refits,
        )
