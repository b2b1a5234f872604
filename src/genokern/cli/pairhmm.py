"""`genokern pairhmm`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import genokern
from genokern.cli.options import EngineOptions


def compute_likelihoods(
    batches: Annotated[Path, Parameter(allow_leading_hyphen=True)], /, *, options: EngineOptions = EngineOptions()
) -> None:
    """Compute GATK's log10 likelihood of each read under each haplotype, one per line.

    Args:
        batches: A file of batches or of pair lines, compressed or not, or - for standard input.
    """
    with options.open_outputs([batches]) as save_result:
        save_result(genokern.pairhmm.stream(batches, **options.run_options))
