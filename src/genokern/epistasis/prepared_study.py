"""A study that is loaded, filtered and packed for a scan, within the memory limit."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from genokern.epistasis.distance import DistanceFilter
from genokern.epistasis.filters import SEX_CHROMOSOME_REASON
from genokern.epistasis.options import StudySettings
from genokern.epistasis.packing import PackedGenotypes, estimate_matrix_bytes, pack_genotypes
from genokern.epistasis.phenotypes import UNKNOWN
from genokern.epistasis.statistics.covariate_refits import CovariateRefitter
from genokern.epistasis.study import BYTES_PER_VARIANT, TEMPORARY_BYTES_PER_SAMPLE, Study, load_study
from genokern.errors import InputError, format_option
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.variant_table import Variants
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.runtime.runtime import Runtime

_BYTES_PER_PERMUTATION = 48


@dataclass(frozen=True)
class PhenotypePermuter:
    """Packs a study with its phenotypes permuted among the tested samples."""

    study: Study
    settings: StudySettings

    @property
    def identity(self) -> object:
        """The phenotypes in the order of the input, which key the permutations in a checkpoint."""
        return self.study.statuses

    def pack_permutation(self, permutation_index: int, thread_count: int) -> PackedGenotypes:
        """Return the genotypes under the permutation `permutation_index`, packed on `thread_count` threads."""
        statuses = self.study.statuses.copy()
        is_tested = statuses != UNKNOWN
        random = np.random.default_rng([self.settings.seed, permutation_index])
        statuses[is_tested] = random.permutation(statuses[is_tested])
        return pack_genotypes(replace(self.study, statuses=statuses), self.settings, thread_count)


@dataclass(frozen=True)
class PreparedStudy:
    """The inputs of a scan."""

    settings: StudySettings
    variants: Variants
    autosome_count: int
    genotypes: PackedGenotypes
    distance_filter: DistanceFilter
    refitter: CovariateRefitter | None
    permuter: PhenotypePermuter | None
    """None without permutations, so that the mapped .bed file is released."""
    input_summary: InputSummary
    host_memory_bytes: int
    """The memory of the process with this study loaded."""

    def require_combinations(self, member_count: int, unit: str) -> None:
        """Raise an `InputError` with the cause if no combination of `member_count` variants, called `unit`, is left."""
        genotypes = self.genotypes
        if genotypes.count_combinations(member_count):
            return
        message = (
            f"no {unit} are left to test among {genotypes.variant_count:,} of {len(self.variants.names):,} variants"
        )
        if genotypes.skipped_counts:
            message += f" (filtered out: {self.input_summary.format_reasons('variants')})"
        if genotypes.variant_count >= member_count:
            message += "; a set has no variant left"
        if SEX_CHROMOSOME_REASON in genotypes.skipped_counts and "chromosome codes" in self.input_summary.inferred:
            message += (
                f"; if the species has more than {self.autosome_count} autosomes, "
                f"give their number with {format_option('autosomes')}"
            )
        raise InputError(message)


def prepare_study(
    genotypes: PathLike | ArrayLike, phenotype: PathLike | ArrayLike | None, settings: StudySettings, runtime: Runtime
) -> PreparedStudy:
    """Return the study of `genotypes` and `phenotype` under `settings`, within the limits of `runtime`."""
    context = LoadContext(runtime)
    study = load_study(genotypes, phenotype, settings, context)
    matrix_bytes = estimate_matrix_bytes(study)
    packing_bytes = len(study.statuses) * TEMPORARY_BYTES_PER_SAMPLE
    if settings.permutations:
        # Each permutation packs the calls again.
        permutation_bytes = matrix_bytes + packing_bytes + len(study.calls) * BYTES_PER_VARIANT
        context.reserve_memory(permutation_bytes + settings.permutations * _BYTES_PER_PERMUTATION, "this study")
    context.reserve_memory(matrix_bytes, "this study")
    context.require_memory(packing_bytes, "this study")
    packed_genotypes = pack_genotypes(study, settings, runtime.thread_count)
    for reason, variant_count in packed_genotypes.skipped_counts.items():
        context.input_summary.add_filtered("variants", reason, variant_count)
    distance_filter = DistanceFilter(study.variants, settings.min_distance, study.autosome_count)
    refitter = None if settings.covariates is None else CovariateRefitter(study, packed_genotypes, settings, context)
    return PreparedStudy(
        settings=settings,
        variants=study.variants,
        autosome_count=study.autosome_count,
        genotypes=packed_genotypes,
        distance_filter=distance_filter,
        refitter=refitter,
        permuter=PhenotypePermuter(study, settings) if settings.permutations else None,
        input_summary=context.input_summary,
        host_memory_bytes=context.reserved_bytes - (0 if settings.permutations else study.calls.nbytes),
    )
