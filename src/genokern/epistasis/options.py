"""The options of the scans, with their defaults and limits. It imports no compiler, so `--help` can use it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict, cast

from genokern.errors import InputError, format_option
from genokern.io.paths import PathLike
from genokern.run_options import RunOptions

type NameList = PathLike | Iterable[str]
"""The path of a list of names, or the names themselves."""
Measure = Literal["ig", "mi"]

DEFAULT_P_VALUE = 5e-6
DEFAULT_MEASURE: Measure = "ig"
DEFAULT_TOP_TRIPLES = 1000
MAX_TOP_TRIPLES = 10**6
_MAX_VALUES = {
    "maf": 0.5,
    "geno": 1,
    "min_distance": 10**12,
    "permutations": 10**7,
    "seed": 2**63,
    "autosomes": 1000,
}
# These flags follow PLINK, so they differ from their keywords.
_FLAGS_BY_KEYWORD = {
    "phenotype": "--pheno",
    "phenotype_coding": "--pheno-coding",
    "covariates": "--covar",
    "covariate_names": "--covar-name",
}


class ScalarStudyOptions(TypedDict, total=False):
    """The options whose names and types are the same on the command line. These descriptions are also its help.

    Attributes:
        autosomes: The species' number of autosomes, 22 by default. The next two numbers are X and Y, which are skipped.
        maf: Skip variants whose minor allele frequency among the tested samples is below this.
        geno: Skip variants whose fraction of missing calls among the tested samples is above this.
        min_distance: Skip a pair or triple with two variants on one chromosome that are fewer bases apart.
        set_by_all: With one set, test every pair or triple that has a member in it.
        permutations: Scan this many permutations of the phenotype, for family-wise p-values.
        seed: The random seed of the permutations, 1 by default.
    """

    autosomes: int | None
    maf: float
    geno: float
    min_distance: int
    set_by_all: bool
    permutations: int
    seed: int


class StudyOptions(ScalarStudyOptions, RunOptions, total=False):
    """The keyword arguments of `pairs` and `triples`. A list of names is a path, or the names themselves.

    They include `autosomes`, `maf`, `geno`, `min_distance`, `set_by_all`, `permutations`, `seed` and the `RunOptions`.

    Attributes:
        phenotype_name: The column of the phenotype file or of the study's .psam file. The default is the first trait.
        phenotype_coding: The values of controls and cases, like `0/1` or `healthy/T2D`. All other values are unknown.
        extract: A list of the only variants to test.
        exclude: A list of variants to skip.
        keep: A list of the only samples to test.
        remove: A list of samples to skip.
        chromosomes: The only chromosomes to test, like `1-4,22`.
        sets: One set of variants to test within, or two sets that must each have a member of a pair or triple.
        covariates: A sample table, or an array or DataFrame with one row for each sample, for refitting the hits.
        covariate_names: The columns of `covariates`, or ranges like `PC1-PC10`. The default is all columns.
    """

    phenotype_name: str | None
    phenotype_coding: str | None
    extract: NameList | None
    exclude: NameList | None
    keep: NameList | None
    remove: NameList | None
    chromosomes: str | None
    sets: PathLike | Sequence[NameList]
    covariates: Any
    covariate_names: Sequence[str]


@dataclass(frozen=True)
class StudySettings:
    """The validated `StudyOptions` that describe the study, with their defaults."""

    autosomes: int | None = None
    maf: float = 0.0
    geno: float = 1.0
    min_distance: int = 0
    set_by_all: bool = False
    permutations: int = 0
    seed: int = 1
    phenotype_name: str | None = None
    phenotype_coding: str | None = None
    extract: NameList | None = None
    exclude: NameList | None = None
    keep: NameList | None = None
    remove: NameList | None = None
    chromosomes: str | None = None
    sets: PathLike | Sequence[NameList] = ()
    covariates: Any = None
    covariate_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        for keyword, max_value in _MAX_VALUES.items():
            value = getattr(self, keyword)
            if value is not None and not 0 <= value <= max_value:
                raise InputError(f"{format_option(keyword)} must be from 0 to {max_value:,}, got {value}")
        if len(self.covariate_names) and self.covariates is None:
            raise InputError(f"{format_study_option('covariate_names')} requires {format_study_option('covariates')}")


def split_options(options: StudyOptions) -> tuple[StudySettings, RunOptions]:
    """Return the settings of the study in `options`, and the remaining options, which are the runtime's."""
    remaining_options: dict[str, Any] = dict(options)
    keywords = [field.name for field in fields(StudySettings) if field.name in options]
    settings = StudySettings(**{keyword: remaining_options.pop(keyword) for keyword in keywords})
    return settings, cast("RunOptions", remaining_options)


def format_study_option(keyword: str) -> str:
    """Return the name of the option `keyword` for a message, which on the command line is PLINK's flag."""
    return format_option(keyword, _FLAGS_BY_KEYWORD.get(keyword))
