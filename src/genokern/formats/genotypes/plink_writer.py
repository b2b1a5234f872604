"""Writing PLINK 1's binary file sets: a .bed file with its .bim and .fam files."""

import contextlib
import os
import re
from collections.abc import Iterable

import numpy as np

from genokern.formats.genotypes.genotype_data import Genotypes
from genokern.formats.genotypes.packed_calls import MAGIC
from genokern.formats.genotypes.sample_files import Samples
from genokern.formats.genotypes.variant_table import Variants
from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import FixedColumn, format_rows
from genokern.io.atomic_output import commit_together, open_atomic_output
from genokern.io.paths import PathLike

_ROW_BATCH_SIZE = 2**14
_UNSAFE_CHARACTER = re.compile(r'\s|^["#]')
# What PLINK reads as a missing family, name, father, mother, sex and phenotype.
_MISSING_FAM_VALUES = ("0", "NA", "0", "0", "0", "-9")


def write_plink_files(prefix: PathLike, genotypes: Genotypes, inputs: Iterable[PathLike]) -> None:
    """Write `genotypes` to the three files at `prefix`, of which all appear or none. None may be one of `inputs`.

    A character that would split a field, or start a quote or a comment, becomes `_`.
    """
    paths = [f"{os.fspath(prefix)}.{suffix}" for suffix in ("bed", "bim", "fam")]
    protected_paths = list(inputs)
    with commit_together(paths), contextlib.ExitStack() as stack:
        bed, bim, fam = (stack.enter_context(open_atomic_output(path, protected_paths)) for path in paths)
        bed.writelines([MAGIC, np.ascontiguousarray(genotypes.calls).data])
        for start in range(0, len(genotypes.calls), _ROW_BATCH_SIZE):
            bim.write(_format_bim_lines(genotypes.variants, slice(start, start + _ROW_BATCH_SIZE)))
        for start in range(0, len(genotypes.samples.names), _ROW_BATCH_SIZE):
            fam.write(_format_fam_lines(genotypes.samples, slice(start, start + _ROW_BATCH_SIZE)))


def _format_bim_lines(variants: Variants, rows: slice) -> bytes:
    """Return the .bim lines for `rows` of `variants`, with `.` for an empty field."""
    columns = [column[rows] if isinstance(column, Strings) else FixedColumn(column[rows]) for column in variants]
    text = bytes(format_rows(columns, len(variants.positions[rows]), escape=False))
    return text.replace(b" ", b"_").replace(b"\t\t", b"\t.\t").replace(b"\t\n", b"\t.\n")


def _format_fam_lines(samples: Samples, rows: slice) -> bytes:
    """Return the .fam lines for `rows` of `samples`."""
    columns = samples.families, samples.names, samples.fathers, samples.mothers, samples.sexes, samples.phenotypes
    field_columns = map(_format_fam_fields, (column[rows] for column in columns), _MISSING_FAM_VALUES)
    return "".join(f"{line}\n" for line in map(" ".join, zip(*field_columns, strict=True))).encode()


def _format_fam_fields(values: list[str], missing_value: str) -> list[str]:
    """Return `values` as fields, with `missing_value` for an empty one."""
    fields_by_value = {value: _UNSAFE_CHARACTER.sub("_", value) or missing_value for value in set(values)}
    return [fields_by_value[value] for value in values]
