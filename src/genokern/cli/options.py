"""The options that the engines' commands share, and the opening of their outputs."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, Protocol, cast

from cyclopts import Parameter

import genokern
from genokern import profiling
from genokern.errors import InputError
from genokern.io.atomic_output import commit_together, open_atomic_output
from genokern.io.paths import PathLike
from genokern.run_options import DeviceSelection, ResourceLimits, RunOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_PLOT_DPI = 150
_FLATTENED = Parameter(name="*")


class Result(Protocol):
    """What an engine returns."""

    def write(self, target: BinaryIO) -> None: ...
    def plot(self) -> "Figure": ...


@Parameter(name="*", group="Running")
@dataclass(frozen=True)
class OutputOptions:
    """The options of a command that needs no device.

    Args:
        output: The file to write, compressed if its suffix names a compression. The default is standard output.
        quiet: Print only warnings and errors on standard error.
    """

    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None
    limits: Annotated[ResourceLimits, _FLATTENED] = field(default_factory=ResourceLimits)
    quiet: bool = False

    @property
    def run_options(self) -> RunOptions:
        """The keyword arguments for the library."""
        return cast(RunOptions, {**self.limits, "progress": not self.quiet})

    def set_verbosity(self) -> None:
        """Apply `quiet` to the logger."""
        if self.quiet:
            logging.getLogger("genokern").setLevel(logging.WARNING)

    def open_output(self, inputs: Iterable[PathLike]) -> AbstractContextManager[BinaryIO]:
        """Open the output, which must not be among `inputs`. Call it first, so that a bad path fails early."""
        self.set_verbosity()
        return open_atomic_output(self.output, inputs)


@Parameter(name="*", group="Running")
@dataclass(frozen=True)
class DeviceOptions(OutputOptions):
    """The options of a command that can use a device.

    Args:
        report: Write the run's time, memory and energy to this JSON file.
    """

    selection: Annotated[DeviceSelection, _FLATTENED] = field(default_factory=DeviceSelection)
    report: Path | None = None

    @property
    def run_options(self) -> RunOptions:
        return {**super().run_options, **self.selection}

    def record_report(self, inputs: Iterable[PathLike], *other_outputs: Path | None) -> AbstractContextManager[None]:
        """Return the context that records `report`. It must differ from `inputs`, and all outputs from each other."""
        paths = [path.resolve() for path in (self.output, self.report, *other_outputs) if path]
        for path in paths:
            if paths.count(path) > 1:
                raise InputError(f"two outputs both name {path}; give each a separate file")
        return genokern.recording(self.report, inputs) if self.report else contextlib.nullcontext()


@Parameter(name="*", group="Running")
@dataclass(frozen=True)
class EngineOptions(DeviceOptions):
    """The options of a command whose result can be plotted.

    Args:
        plot: Also plot the result, as .png, .svg or .pdf.
    """

    plot: Path | None = None

    @contextlib.contextmanager
    def open_outputs(self, inputs: Iterable[PathLike], *other_outputs: Path | None) -> Iterator[Callable[..., None]]:
        """Open the output, plot and report, none of which may be among `inputs`. Yield a function that saves a result.

        The command opens `other_outputs` itself, inside this block. All outputs are replaced together.
        """
        input_paths = list(inputs)
        with (
            commit_together(filter(None, (self.output, self.report, self.plot, *other_outputs))),
            self.record_report(input_paths, self.plot, *other_outputs),
            open_plot(self.plot, input_paths) as save_figure,
            self.open_output(input_paths) as stream,
        ):

            def save_result(result: Result, **write_options: object) -> None:
                with profiling.record_phase("write"):
                    result.write(stream, **write_options)
                    save_figure(result.plot)

            yield save_result


@contextlib.contextmanager
def open_plot(path: Path | None, inputs: Iterable[PathLike]) -> Iterator[Callable[[Callable[[], "Figure"]], None]]:
    """Yield a function that creates a figure and saves it to `path`. If `path` is None, it does nothing."""
    if path is None:
        yield lambda create_figure: None
        return
    suffix = path.suffix.lower()
    if suffix not in _PLOT_SUFFIXES:
        raise InputError(f"cannot plot to {path}; its suffix must be one of {', '.join(_PLOT_SUFFIXES)}")
    with open_atomic_output(path, inputs) as stream:
        yield lambda create_figure: create_figure().savefig(stream, format=suffix[1:], dpi=_PLOT_DPI)
