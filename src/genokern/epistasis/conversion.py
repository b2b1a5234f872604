"""Writing a study as PLINK's binary files, so that it is parsed once."""

import dataclasses
import logging
import math
import os
import re
from typing import Unpack

import numpy as np

from genokern.epistasis.options import format_study_option
from genokern.epistasis.phenotypes import (
    CASE,
    CONTROL,
    UNKNOWN,
    decode_statuses,
    describe_classes,
    find_coding,
    is_quantitative,
)
from genokern.epistasis.study import load_phenotype_column
from genokern.errors import InputError
from genokern.formats.genotypes.genotype_files import GenotypeFiles
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.plink_writer import write_plink_files
from genokern.formats.genotypes.sample_tables import SampleColumn
from genokern.formats.genotypes.sample_values import PARSING_BYTES_PER_SAMPLE, parse_column
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.run_options import RunOptions, validate_keywords
from genokern.runtime.runtime import Runtime

log = logging.getLogger(__name__)
_FAM_CODES = {CONTROL: "1", CASE: "2", UNKNOWN: "-9"}


def convert(
    genotypes: PathLike,
    output: PathLike,
    phenotype: PathLike | None = None,
    *,
    phenotype_name: str | None = None,
    phenotype_coding: str | None = None,
    **options: Unpack[RunOptions],
) -> InputSummary:
    """Write every sample and variant as .bed, .bim and .fam.

    Args:
        genotypes: The study's files, as described for `pairs`.
        output: The prefix of the three files, or the name of the .bed file.
        phenotype: A phenotype file, whose values are written to the .fam file. Controls and cases become 1 and 2.
        phenotype_name: The column of that file or of the study's .psam file. The default is the first trait.
        phenotype_coding: The values of controls and cases, like `0/1`. All other values are unknown.
        **options: `threads`, `memory` and `progress`.

    Returns:
        What was inferred about the input, and the calls and table rows that were dropped.
    """
    validate_keywords("convert", options)
    context = LoadContext(Runtime(**options))
    summary = context.input_summary
    prefix = re.sub(r"\.bed$", "", os.fspath(output), flags=re.IGNORECASE)
    files = GenotypeFiles.from_path(genotypes)
    study = files.read_genotypes(context)
    if (phenotype, phenotype_name, phenotype_coding) != (None, None, None):
        column = load_phenotype_column(files, study.samples, phenotype, phenotype_name, context)
        values = _format_phenotypes(column, phenotype_coding, phenotype is None, context)
        study = study._replace(samples=dataclasses.replace(study.samples, phenotypes=values))
    elif study.samples.phenotype_name is not None:
        summary.inferred["phenotype"] = (
            f"column {study.samples.phenotype_name} of {files.sample_file or files.paths[0]}"
        )
    write_plink_files(prefix, study, filter(None, (*files.paths, phenotype)))
    summary.log_messages()
    log.info(
        f"Wrote {len(study.calls):,} variants of {len(study.samples.names):,} samples to {prefix}.bed, .bim and .fam"
    )
    return summary


def _format_phenotypes(
    column: SampleColumn, requested_coding: str | None, is_plink_file: bool, context: LoadContext
) -> list[str]:
    """Return `column` as PLINK reads it: 1 and 2 for controls and cases, or measurements, and -9 if unknown."""
    if requested_coding is None and is_quantitative(column):
        context.require_memory(PARSING_BYTES_PER_SAMPLE * len(column.values), f"reading {column.source}")
        numbers, category_count = parse_column(column, np.arange(len(column.values)), needs_scale=True)
        if category_count:
            raise InputError(f"{column.label} has both measurements and words; write NA for a missing value")
        values = [_FAM_CODES[UNKNOWN] if math.isnan(number) else f"{number:.15g}" for number in numbers.tolist()]
        description = "quantitative"
    else:
        coding = find_coding(column, requested_coding, is_plink_file)
        statuses = decode_statuses(column, coding)
        description = f"with {describe_classes(statuses, coding)}"
        if (statuses == UNKNOWN).all():
            raise InputError(
                f"{column.label} has no case or control; "
                f"give its codes as CONTROL/CASE with {format_study_option('phenotype_coding')}"
            )
        values = [_FAM_CODES[status] for status in statuses.tolist()]
    unknown_count = values.count(_FAM_CODES[UNKNOWN])
    context.input_summary.inferred["phenotype"] = (
        f"{column.label}, {description}, unknown for {unknown_count:,} samples"
    )
    return values
