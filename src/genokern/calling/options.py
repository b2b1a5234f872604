"""The options of variant calling, for the API and the command line. This module imports neither Numba nor NumPy."""

from collections.abc import Iterable

from genokern.errors import InputError, format_option
from genokern.io.paths import PathLike

type Regions = PathLike | Iterable[PathLike]
"""Contigs, spans like `chr1:100-200`, or paths of files of regions."""
DEFAULT_PLOIDY = 2


def validate_ploidy(ploidy: int) -> None:
    """Raise an `InputError` unless the genotype model supports `ploidy`."""
    if ploidy not in (1, 2):
        raise InputError(f"{format_option('ploidy')} must be 1 or 2, got {ploidy}")
