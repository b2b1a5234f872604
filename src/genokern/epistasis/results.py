"""The results of scans."""

import abc
import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.hit_details import REFIT_BATCH_SIZE, ComputedDetails, StoredDetails
from genokern.epistasis.protocols import RecordChunks
from genokern.epistasis.statistics.covariate_refits import format_refits
from genokern.epistasis.statistics.information import SCORE_DECIMALS, TRIPLE_HIT_DTYPE
from genokern.epistasis.statistics.likelihood_ratio import (
    P_VALUE_DECIMALS,
    PAIR_HIT_DTYPE,
    STATISTIC_DECIMALS,
    get_pair_members,
    get_pair_scores,
)
from genokern.epistasis.summary import SummaryBuilder, VariantSummary
from genokern.errors import InputError
from genokern.formats.genotypes.variant_table import Variants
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
from genokern.runtime.spill import SortedRecords

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_FAMILY_WISE_LEVEL = 0.05
_BATCH_SIZE = 2**13


class _HitBatch(NamedTuple):
    first_hit_index: int
    records: NDArray[np.void]


class _ScoreScale(NamedTuple):
    """How a plot shows the scores."""

    factor: float
    label: str
    significance_threshold: float
    """Hits with a higher score, before `factor` is applied, are highlighted."""
    correction_method: str


class ScanHits(abc.ABC):
    """Pairs or triples. Many hits spill to a temporary file: arrays and `to_frame` load them, other methods stream.

    Attributes:
        input_summary: What was filtered out of the input, and what was inferred about it.
        skipped: The number of variants that were not tested, by reason.
        tests: The number of pairs or triples that were tested.
        permuted: The best score of each permutation, ascending: -ln P for pairs, and the score for triples.
    """

    _RECORD_DTYPE: np.dtype[np.void]

    def __init__(
        self,
        record_chunks: RecordChunks,
        details: ComputedDetails | StoredDetails,
        input_summary: InputSummary,
        skipped_counts: dict[str, int],
        test_count: int,
        permuted_scores: NDArray[np.float64],
    ) -> None:
        self._record_chunks = record_chunks
        self._details = details
        self.input_summary = input_summary
        self.skipped = skipped_counts
        self.tests = test_count
        self.permuted = permuted_scores

    def __len__(self) -> int:
        chunks = self._record_chunks
        return len(chunks) if isinstance(chunks, SortedRecords) else sum(map(len, chunks))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} of {self.tests:,}>"

    def __getstate__(self) -> dict[str, Any]:
        """Return the state of a copy that has the hits and their details instead of the genotypes."""
        state = {name: value for name, value in vars(self).items() if name != "_records"}
        return state | {"_record_chunks": [self._records], "_details": self._details.store_details(self.members)}

    @property
    def variants(self) -> Variants:
        """The chromosomes, names and positions of the variants in the input. A copy has only those in a hit."""
        return self._details.variants

    @property
    def members(self) -> NDArray[np.int64]:
        """For each hit, the ascending 0-based indices of its variants: rows of the .bim file, or array columns."""
        return self._get_members(self._records)

    def to_frame(self) -> "DataFrame":
        """Return the table that `write` writes, as a DataFrame."""
        import pandas

        def create_frame(batch: _HitBatch) -> "DataFrame":
            return to_data_frame(self._build_columns(batch))

        frames = list(self._details.map_items(create_frame, self._generate_output_batches()))
        return pandas.concat(frames or [create_frame(_HitBatch(0, self._records))], ignore_index=True)

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write a tab-separated table to `target`: a binary stream, or a path that is replaced atomically."""
        with open_atomic_output(target) as stream:
            stream.write(format_header(self._build_columns(_HitBatch(0, np.empty(0, self._RECORD_DTYPE)))))
            stream.writelines(self._details.map_items(self._format_batch, self._generate_output_batches()))

    def summary(self) -> VariantSummary:
        """Return the number of hits and the best hit of each variant that is in a hit."""
        builder = SummaryBuilder(self.variants, self._RECORD_DTYPE, self._get_members, self._get_scores)
        for batch in self._generate_batches(_BATCH_SIZE):
            builder.add_records(batch.records)
        return VariantSummary(builder.build_columns(self._build_statistic_columns), self.input_summary)

    def table(self, hit: int | None = None) -> NDArray[np.int64]:
        """Return the counts of the index `hit` or of the best hit, as `[control or case, minor allele copies...]`."""
        return self._details.get_table(*self._find_hit(hit))

    def plot(self) -> "Figure":
        """Return a genome-by-genome scatter plot of the hits. A triple appears as its three pairs."""
        from genokern.epistasis.plots import plot_hit_map

        scale = self._get_score_scale()
        hit_batches = (
            (self._get_members(batch.records), scale.factor * self._get_scores(batch.records))
            for batch in self._generate_batches(_BATCH_SIZE)
        )
        return plot_hit_map(
            hit_batches,
            self._details.get_layout(),
            title=f"{len(self):,} hits among {self.tests:,} tests",
            score_label=scale.label,
            highlight_threshold=scale.factor * scale.significance_threshold,
            highlight_label=f"family-wise p < {_FAMILY_WISE_LEVEL}, by {scale.correction_method}",
        )

    def plot_table(self, hit: int | None = None) -> "Figure":
        """Return a plot of the controls and cases by genotype, for the index `hit` or for the best hit."""
        from genokern.epistasis.plots import plot_genotype_table

        if not len(self):
            return plot_genotype_table(np.empty(0, np.int64), [])
        hit_index, members = self._find_hit(hit)
        return plot_genotype_table(self._details.get_table(hit_index, members), self.variants.names[members].tolist())

    @staticmethod
    @abc.abstractmethod
    def _get_members(records: NDArray[np.void]) -> NDArray[np.int64]:
        """Return the variant indices of `records`, as [hit, member]."""

    @staticmethod
    @abc.abstractmethod
    def _get_scores(records: NDArray[np.void]) -> NDArray[np.float64]:
        """Return the scores of `records`, in the unit of `permuted`. Higher is better."""

    @abc.abstractmethod
    def _build_statistic_columns(self, records: NDArray[np.void]) -> dict[str, Column]:
        """Return the output columns with the statistics of `records`."""

    @abc.abstractmethod
    def _get_score_scale(self) -> _ScoreScale:
        """Return how `plot` shows the scores."""

    @functools.cached_property
    def _records(self) -> NDArray[np.void]:
        return np.concatenate(list(self._record_chunks))

    def _compute_family_wise_score(self) -> float | None:
        """Return the score above which a hit is significant family-wise, or None with too few permutations."""
        rank = math.floor(_FAMILY_WISE_LEVEL * (len(self.permuted) + 1))
        return float(self.permuted[-rank]) if rank else None

    def _find_hit(self, hit: int | None) -> tuple[int, NDArray[np.int64]]:
        """Return the index and the members of `hit`, or of the best hit if it is None."""
        if not -len(self) <= (hit or 0) < len(self):
            raise InputError(f"there are only {len(self):,} hits, so the index {hit or 0} is out of range")
        if hit is not None:
            return hit, self._get_members(self._records[[hit]])[0]
        batch_maxima = []
        for first_hit_index, records in self._generate_batches(_BATCH_SIZE):
            offset = int(self._get_scores(records).argmax())
            batch_maxima.append(_HitBatch(first_hit_index + offset, records[[offset]]))
        best_hit = max(batch_maxima, key=lambda batch: self._get_scores(batch.records)[0])
        return best_hit.first_hit_index, self._get_members(best_hit.records)[0]

    def _generate_batches(self, batch_size: int) -> Iterator[_HitBatch]:
        """Yield all hits in order, in batches of at most `batch_size`."""
        chunk_start = 0
        for chunk in self._record_chunks:
            for offset in range(0, len(chunk), batch_size):
                yield _HitBatch(chunk_start + offset, chunk[offset : offset + batch_size])
            chunk_start += len(chunk)

    def _generate_output_batches(self) -> Iterator[_HitBatch]:
        """Return an iterator over all hits, in batches for one thread, which are smaller with the slow refits."""
        return self._generate_batches(REFIT_BATCH_SIZE if self._details.has_refits else _BATCH_SIZE)

    def _format_batch(self, batch: _HitBatch) -> memoryview:
        """Return the output lines of `batch`."""
        return format_rows(list(self._build_columns(batch).values()), len(batch.records))

    def _build_columns(self, batch: _HitBatch) -> dict[str, Column]:
        """Return all output columns of `batch`, by name."""
        records = batch.records
        members = self._get_members(records)
        columns: dict[str, Column] = {}
        for member_number, variant_indices in enumerate(members.T, 1):
            columns[f"CHR{member_number}"] = self.variants.chromosomes[variant_indices]
            columns[f"SNP{member_number}"] = self.variants.names[variant_indices]
        columns |= self._build_statistic_columns(records)
        columns["N"] = FixedColumn(records["sample_count"])
        for member_number, variant_indices in enumerate(members.T, 1):
            columns[f"BP{member_number}"] = FixedColumn(self.variants.positions[variant_indices])
        if permutation_count := len(self.permuted):
            exceedance_counts = permutation_count - np.searchsorted(self.permuted, self._get_scores(records))
            log_p_values = np.log((exceedance_counts + 1) / (permutation_count + 1))
            columns["P_FWER"] = ExponentialColumn(log_p_values, P_VALUE_DECIMALS)
        refits = self._details.get_refits(batch.first_hit_index, members)
        return columns if refits is None else columns | format_refits(refits)


class PairHits(ScanHits):
    """The pairs that passed: in file order, or best first under `top`.

    Attributes:
        expected_by_chance: The approximate number of pairs that would pass if none interacted.
    """

    _RECORD_DTYPE = PAIR_HIT_DTYPE
    expected_by_chance: float

    @property
    def first(self) -> NDArray[np.int64]:
        """The index of the earlier variant of each pair."""
        return self.members[:, 0]

    @property
    def second(self) -> NDArray[np.int64]:
        """The index of the later variant of each pair."""
        return self.members[:, 1]

    @property
    def stat(self) -> NDArray[np.float64]:
        """The likelihood-ratio statistic of each pair."""
        return self._records["statistic"]

    @property
    def df(self) -> NDArray[np.int32]:
        """The degrees of freedom of each pair."""
        return self._records["degrees"]

    @property
    def p(self) -> NDArray[np.float64]:
        """The p-value of each pair. It underflows to 0 below 1e-308."""
        return np.exp(self._records["log_p"])

    @property
    def threshold(self) -> float | None:
        """The p-value below which a pair is significant at 5% family-wise, or None with under 19 permutations."""
        score = self._compute_family_wise_score()
        return None if score is None else math.exp(-score)

    @staticmethod
    def _get_members(records: NDArray[np.void]) -> NDArray[np.int64]:
        return get_pair_members(records)

    @staticmethod
    def _get_scores(records: NDArray[np.void]) -> NDArray[np.float64]:
        return get_pair_scores(records)

    def _build_statistic_columns(self, records: NDArray[np.void]) -> dict[str, Column]:
        corrected_log_p = np.minimum(records["log_p"] + math.log(max(self.tests, 1)), 0)
        return {
            "STAT": FixedColumn(records["statistic"], STATISTIC_DECIMALS),
            "DF": FixedColumn(records["degrees"]),
            "P": ExponentialColumn(records["log_p"], P_VALUE_DECIMALS),
            "P_BONFERRONI": ExponentialColumn(corrected_log_p, P_VALUE_DECIMALS),
        }

    def _get_score_scale(self) -> _ScoreScale:
        threshold = self._compute_family_wise_score()
        correction_method = "permutation"
        if threshold is None:
            threshold = math.log(max(self.tests, 1) / _FAMILY_WISE_LEVEL)
            correction_method = "Bonferroni"
        return _ScoreScale(1 / math.log(10), r"$-\log_{10}\,p$", threshold, correction_method)


class TripleHits(ScanHits):
    """The best triples, best first."""

    _RECORD_DTYPE = TRIPLE_HIT_DTYPE

    @property
    def score(self) -> NDArray[np.float64]:
        """The score of each triple, in nats."""
        return self._records["score"]

    @property
    def threshold(self) -> float | None:
        """The score above which a triple is significant at 5% family-wise, or None with under 19 permutations."""
        return self._compute_family_wise_score()

    @staticmethod
    def _get_members(records: NDArray[np.void]) -> NDArray[np.int64]:
        return records["members"].astype(np.int64)

    @staticmethod
    def _get_scores(records: NDArray[np.void]) -> NDArray[np.float64]:
        return records["score"]

    def _build_statistic_columns(self, records: NDArray[np.void]) -> dict[str, Column]:
        return {"SCORE": FixedColumn(records["score"], SCORE_DECIMALS)}

    def _get_score_scale(self) -> _ScoreScale:
        return _ScoreScale(1, "score in nats", math.inf if self.threshold is None else self.threshold, "permutation")
