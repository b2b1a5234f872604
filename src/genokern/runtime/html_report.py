"""Reports of runs as one HTML page, without scripts or external resources."""

import functools
import json
from collections.abc import Iterable
from typing import Any

import jinja2

from genokern.errors import InputError
from genokern.io.input_files import read_bytes
from genokern.io.paths import PathLike
from genokern.runtime.limits import format_size
from genokern.runtime.progress import format_count

_READABLE_FORMAT_VERSIONS = (1,)


def render_reports(paths: Iterable[PathLike]) -> str:
    """Return a page that compares the time and energy of the reports at `paths`, and then shows each one's phases."""
    return _render_runs({str(path): _read_report(path) for path in paths})


def _read_report(path: PathLike) -> dict[str, Any]:
    """Return the report at `path`. One that cannot be rendered raises an `InputError` that names it."""
    content = read_bytes(path)
    try:
        run = json.loads(content)
        if run["format"] in _READABLE_FORMAT_VERSIONS:
            _render_runs({"": run})
            return run
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, jinja2.UndefinedError):
        pass
    raise InputError(f"{path} is not a report that this version can read; create one with --report")


def _render_runs(runs: dict[str, Any]) -> str:
    max_seconds = max(run["seconds"] for run in runs.values())
    max_joules = max(joules or 0 for run in runs.values() for joules in run["joules"].values())
    return _load_template().render(runs=runs, max_seconds=max_seconds, max_joules=max_joules)


@functools.cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("genokern.runtime"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "decimal": "{:,.2f}".format,
        "size": format_size,
        "metric": format_count,
        "svg_path": _format_timeline_path,
    }
    return environment.get_template("report.html.jinja")


def _format_timeline_path(thread_counts: list[float]) -> str:
    """Return the SVG path of a step function over `thread_counts`, one unit wide for each and one unit high."""
    max_count = max(*thread_counts, 1)
    steps = "".join(f"V{1 - count / max_count:.2f}h1" for count in thread_counts)
    return f"M0 1{steps}V1z"
