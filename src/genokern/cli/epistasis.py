"""The commands of `genokern epistasis`."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

import genokern
from genokern.cli.options import EngineOptions, OutputOptions, open_plot
from genokern.epistasis.options import DEFAULT_MEASURE, DEFAULT_TOP_TRIPLES, Measure, ScalarStudyOptions, StudyOptions
from genokern.errors import InputError
from genokern.io.atomic_output import open_atomic_output

if TYPE_CHECKING:
    from genokern.epistasis.results import ScanHits

app = App(name="epistasis", help="Find interacting SNPs in a case/control study.")


@Parameter(name="*", group="Study")
@dataclass(frozen=True)
class StudyArguments:
    """The arguments that select the samples and variants, and that add columns and files to the output.

    Args:
        pheno: A table of family, sample and phenotype (1/2 or 0/1) that replaces the study's phenotype.
        pheno_name: The column of that table or of the .psam file. The default is the first trait.
        pheno_coding: The values of controls and cases, like 0/1. All other values are unknown.
        extract: A list of the only variants to test.
        exclude: A list of variants to skip.
        keep: A list of the only samples to test.
        remove: A list of samples to skip.
        chr: The only chromosomes to test, like 1-4,22.
        sets: A list of variants, or a PLINK .set file. Test within one set, or across two.
        covar: A table of family, sample and covariates, for refitting the hits.
        covar_name: The columns of that table, like AGE,PC1-PC10. The default is all columns.
        summary: Also write each variant's number of hits and its best hit to this file.
        plot_table: Also plot the best hit's genotype table, as .png, .svg or .pdf.
    """

    pheno: Path | None = None
    pheno_name: str | None = None
    pheno_coding: str | None = None
    extract: Path | None = None
    exclude: Path | None = None
    keep: Path | None = None
    remove: Path | None = None
    chr: str | None = None
    sets: Annotated[list[Path], Parameter(name="--set", show_default=False)] = field(default_factory=list)
    scalar_options: Annotated[ScalarStudyOptions, Parameter(name="*")] = field(default_factory=ScalarStudyOptions)
    covar: Path | None = None
    covar_name: str | None = None
    summary: Path | None = None
    plot_table: Path | None = None

    def build_options(self, engine_options: EngineOptions) -> StudyOptions:
        """Return the library's keyword arguments for these arguments and `engine_options`."""
        return {
            **engine_options.run_options,
            **self.scalar_options,
            "phenotype_name": self.pheno_name,
            "phenotype_coding": self.pheno_coding,
            "extract": self.extract,
            "exclude": self.exclude,
            "keep": self.keep,
            "remove": self.remove,
            "chromosomes": self.chr,
            "sets": self.sets,
            "covariates": self.covar,
            "covariate_names": [name.strip() for name in self.covar_name.split(",")] if self.covar_name else [],
        }

    @contextlib.contextmanager
    def open_outputs(self, genotypes: Path, engine_options: EngineOptions) -> Iterator[Callable[["ScanHits"], None]]:
        """Open these outputs and those of `engine_options`, and yield a function that saves the hits of `genotypes`."""
        from genokern.formats.genotypes.genotype_files import GenotypeFiles

        table_paths = (self.pheno, self.extract, self.exclude, self.keep, self.remove, self.covar, *self.sets)
        input_paths = [*GenotypeFiles.from_path(genotypes).paths, *filter(None, table_paths)]
        with (
            engine_options.open_outputs(input_paths, self.summary, self.plot_table) as save_result,
            open_atomic_output(self.summary, input_paths) if self.summary else contextlib.nullcontext() as stream,
            open_plot(self.plot_table, input_paths) as save_figure,
        ):

            def save_hits(hits: "ScanHits") -> None:
                save_result(hits)
                save_figure(hits.plot_table)
                if stream:
                    hits.summary().write(stream)

            yield save_hits


_DEFAULT_STUDY_ARGUMENTS = StudyArguments()


@app.command(name="pairs")
def scan_pairs(
    genotypes: Path,
    /,
    *,
    p_value: float | None = None,
    min_stat: float | None = None,
    top: int | None = None,
    study: StudyArguments = _DEFAULT_STUDY_ARGUMENTS,
    engine_options: EngineOptions = EngineOptions(),
) -> None:
    """Test every pair of SNPs with BOOST's likelihood-ratio test.

    Args:
        genotypes: Any file of a .bed, .pgen, .tped or .ped set, or its prefix; VCF or BCF; or BOOST's text.
        p_value: Report pairs with this p-value or less. The default is 5e-6.
        min_stat: Report pairs with this statistic or more, instead of using a p-value.
        top: Report only this many of the pairs that pass, best first. With --p-value 1, all pairs are ranked.
    """
    options = study.build_options(engine_options)
    with study.open_outputs(genotypes, engine_options) as save_hits:
        hits = genokern.epistasis.pairs(genotypes, study.pheno, p_value=p_value, min_stat=min_stat, top=top, **options)
        save_hits(hits)


@app.command(name="triples")
def scan_triples(
    genotypes: Path,
    /,
    *,
    measure: Measure = DEFAULT_MEASURE,
    top: int = DEFAULT_TOP_TRIPLES,
    study: StudyArguments = _DEFAULT_STUDY_ARGUMENTS,
    engine_options: EngineOptions = EngineOptions(),
) -> None:
    """Score every triple of SNPs, and report the best.

    Args:
        genotypes: Any file of a .bed, .pgen, .tped or .ped set, or its prefix; VCF or BCF; or BOOST's text.
        measure: ig is the information gain over pairs and single SNPs, and mi the total mutual information.
        top: The number of triples to report, up to a million.
    """
    options = study.build_options(engine_options)
    with study.open_outputs(genotypes, engine_options) as save_hits:
        save_hits(genokern.epistasis.triples(genotypes, study.pheno, measure=measure, top=top, **options))


@app.command(name="convert")
def convert_study(
    genotypes: Path,
    /,
    *,
    pheno: Path | None = None,
    pheno_name: str | None = None,
    pheno_coding: str | None = None,
    output_options: OutputOptions = OutputOptions(),
) -> None:
    """Write a study as PLINK's .bed, .bim and .fam under the prefix -o, so that it is parsed once.

    Args:
        genotypes: Any file of a .bed, .pgen, .tped or .ped set, or its prefix; VCF or BCF; or BOOST's text.
        pheno: A table of family, sample and phenotype for the .fam file.
        pheno_name: The column of that table or of the .psam file. The default is the first trait.
        pheno_coding: The values of controls and cases, like 0/1. All other values are unknown.
    """
    prefix = output_options.output
    if prefix is None or str(prefix) == "-":
        raise InputError("give the prefix of the three files with -o")
    output_options.set_verbosity()
    genokern.epistasis.convert(
        genotypes, prefix, pheno, phenotype_name=pheno_name, phenotype_coding=pheno_coding, **output_options.run_options
    )
