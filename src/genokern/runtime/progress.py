"""A progress bar with rate and remaining time, which is shown only on a terminal."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator

_METRIC_PREFIXES = " kMGTPE"
_SECONDS_BY_UNIT = {"years": 365 * 86400, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


def format_count(count: float) -> str:
    """Return `count` with three significant digits and a metric prefix, such as `12.5 M`."""
    rounded_count = float(f"{count:.3g}")
    digit_count = len(f"{rounded_count:.0f}")
    prefix_index = min((digit_count - 1) // 3, len(_METRIC_PREFIXES) - 1)
    return f"{count / 1000**prefix_index:.3g} {_METRIC_PREFIXES[prefix_index]}".strip()


def format_duration(seconds: float) -> str:
    """Return `seconds` with two significant digits in a suitable unit, such as `3 minutes`."""
    unit = next((name for name, unit_seconds in _SECONDS_BY_UNIT.items() if seconds >= 2 * unit_seconds), "seconds")
    rounded_amount = float(f"{seconds / _SECONDS_BY_UNIT[unit]:.2g}")
    return f"{rounded_amount:,.0f} {unit}"


@contextlib.contextmanager
def open_progress_bar(label: str | None, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of finished work, of `total` in `unit`. No `label` means no bar."""
    if not label or not sys.stderr.isatty():
        yield lambda amount: None
        return

    from rich import progress
    from rich.console import Console

    class RateColumn(progress.ProgressColumn):
        def render(self, task: progress.Task) -> str:
            return f"{format_count(task.speed)} {unit}/s" if task.speed else ""

    columns: list[str | progress.ProgressColumn] = [label, progress.BarColumn(), RateColumn()]
    if total is not None:
        columns += [progress.TaskProgressColumn(), progress.TimeRemainingColumn(), "left"]
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield functools.partial(bar.advance, bar.add_task(label, total=total))
