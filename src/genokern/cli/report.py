"""`genokern report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from genokern.io.atomic_output import open_atomic_output


def write_report_page(runs: list[Path], /, *, output: Annotated[Path | None, Parameter(alias="-o")] = None) -> None:
    """Compare the time and energy of runs on an HTML page, with each run's stages over time.

    Args:
        runs: Files from --report.
        output: The file to write. The default is standard output.
    """
    from genokern.runtime.html_report import render_reports

    with open_atomic_output(output, runs) as stream:
        # A file name that is not UTF-8 has surrogates.
        stream.write(render_reports(runs).encode(errors="replace"))
