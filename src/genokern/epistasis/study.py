"""A case/control study, from files or arrays, under PLINK's rules for samples and variants."""

import dataclasses
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genokern.epistasis import filters
from genokern.epistasis.arrays import RowAligner, create_array_aligner, load_genotype_array, load_phenotype_array
from genokern.epistasis.chromosomes import DEFAULT_AUTOSOME_COUNT, describe_numeric_codes
from genokern.epistasis.options import StudySettings, format_study_option
from genokern.epistasis.phenotypes import find_coding, select_statuses
from genokern.errors import InputError, format_option
from genokern.formats.genotypes.genotype_files import GenotypeFiles
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.sample_files import MAX_SAMPLES, Samples, read_fam
from genokern.formats.genotypes.sample_tables import SampleColumn, read_phenotypes
from genokern.formats.genotypes.variant_table import Variants
from genokern.io.paths import PathLike

# Counts, masks and sort keys while the variants are filtered and packed, and their margins in a scan.
BYTES_PER_VARIANT = 200
# The phenotype as text, and the indices of the two classes while they are packed.
TEMPORARY_BYTES_PER_SAMPLE = 80


@dataclass(frozen=True)
class Study:
    """All samples and variants of the input, with the masks of those that are excluded."""

    calls: NDArray[np.uint8]
    """[variant, byte], in the layout of a .bed file."""
    statuses: NDArray[np.int8]
    """`CONTROL`, `CASE` or `UNKNOWN` for each sample."""
    variants: Variants
    aligner: RowAligner
    autosome_count: int
    exclusion_masks: dict[str, NDArray[np.bool_]]
    """For each reason, the mask of the variants that it excludes."""
    set_memberships: NDArray[np.int8]
    """The `SetMembership` of each variant."""

    @property
    def samples(self) -> Samples:
        """All samples, in the order of the calls."""
        return self.aligner.samples


def load_study(
    genotypes: PathLike | ArrayLike,
    phenotype: PathLike | ArrayLike | None,
    settings: StudySettings,
    context: LoadContext,
) -> Study:
    """Return the validated study of `genotypes` and `phenotype`, as `pairs` takes them, under `settings`."""
    is_phenotype_array = not (phenotype is None or isinstance(phenotype, str | os.PathLike))
    if settings.phenotype_name is not None and is_phenotype_array:
        raise _create_missing_table_error(settings.phenotype_name)
    if isinstance(genotypes, str | os.PathLike):
        source = str(genotypes)
        files = GenotypeFiles.from_path(genotypes)
        dataset = files.read_genotypes(context)
        aligner = RowAligner(dataset.samples, is_from_file=True)
    elif is_phenotype_array:
        source = "the array"
        dataset = load_genotype_array(genotypes, context)
        aligner = create_array_aligner(dataset.samples, genotypes, phenotype)
    else:
        raise InputError("genotypes in an array need the phenotype in an array, with one value for each sample")
    sample_count = len(dataset.samples.names)
    if sample_count > MAX_SAMPLES:
        raise InputError(f"{source} has {sample_count:,} samples; the limit is {MAX_SAMPLES:,}")
    context.reserve_memory(len(dataset.calls) * BYTES_PER_VARIANT, "this study")
    context.require_memory(sample_count * TEMPORARY_BYTES_PER_SAMPLE, "this study")

    if phenotype is None or isinstance(phenotype, str | os.PathLike):
        column = load_phenotype_column(files, dataset.samples, phenotype, settings.phenotype_name, context)
    else:
        column = load_phenotype_array(phenotype, aligner, context)
    coding = find_coding(column, settings.phenotype_coding, is_plink_file=phenotype is None)
    selection_mask = filters.select_samples(aligner.samples, settings, context)
    statuses = select_statuses(column, coding, selection_mask, context.input_summary)

    autosome_count = settings.autosomes
    if autosome_count is None:
        autosome_count = dataset.autosome_count or DEFAULT_AUTOSOME_COUNT
    if numeric_codes := describe_numeric_codes(dataset.variants.chromosomes, autosome_count, source):
        description = f"{numeric_codes} ({format_option('autosomes')} {autosome_count})"
        context.input_summary.inferred["chromosome codes"] = description
    set_memberships, is_in_no_set = filters.find_set_memberships(dataset.variants, settings, context.input_summary)
    exclusion_masks = filters.find_excluded_variants(
        dataset.variants, settings, autosome_count, source, context.input_summary
    )
    exclusion_masks["in no set"] = is_in_no_set
    return Study(dataset.calls, statuses, dataset.variants, aligner, autosome_count, exclusion_masks, set_memberships)


def load_phenotype_column(
    files: GenotypeFiles, samples: Samples, path: PathLike | None, column_name: str | None, context: LoadContext
) -> SampleColumn:
    """Return the column `column_name` of the table at `path`, or without a path, of the study's `files`."""
    if path is not None:
        return read_phenotypes(path, samples, column_name, context)
    if column_name is not None:
        if files.sample_file is None:
            raise _create_missing_table_error(column_name)
        # The second list of samples is temporary, so a copy of the context accounts for it.
        samples = read_fam(files.sample_file, dataclasses.replace(context), column_name)
    source = str(files.sample_file or files.paths[0])
    if samples.phenotype_name is None or set(samples.phenotypes) == {"-9"}:
        raise InputError(
            f"{source} has no phenotypes, and the test needs both classes; "
            f"give them with {format_study_option('phenotype')}"
        )
    return SampleColumn(source, samples.phenotype_name, samples.phenotypes)


def _create_missing_table_error(column_name: str) -> InputError:
    """Return the error for a request of the column `column_name` without a phenotype file."""
    return InputError(
        f"the phenotype name {column_name!r} needs a phenotype file; give one with {format_study_option('phenotype')}"
    )
