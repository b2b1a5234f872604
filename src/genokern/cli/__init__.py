"""The `genokern` command. Each module parses one command, calls the library and prints."""

import contextlib
import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, NoReturn

from cyclopts import App, CycloptsError, Parameter

import genokern
from genokern.cli import bicluster, call, demo, devices, epistasis, kmers, pairhmm, report, search, simulate
from genokern.errors import use_command_line_flags
from genokern.io.output_streams import attribute_errors

_FAILURE_STATUS = 1
_USAGE_STATUS = 2
_SIGNAL_STATUS_OFFSET = 128

app = App(
    name="genokern",
    help=genokern.__doc__,
    version=genokern.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: dict[str, Any] = {
    "epistasis": epistasis.app,
    "pairhmm": pairhmm.compute_likelihoods,
    "call": call.call_variants,
    "kmers": kmers.app,
    "search": search.app,
    "bicluster": bicluster.find_biclusters,
    "demo": demo.run_demo,
    "devices": devices.list_devices,
    "report": report.write_report_page,
    "simulate": simulate.app,
}
for _name, _command in _COMMANDS.items():
    app.command(_command, name=_name)


def run_command(arguments: Sequence[str]) -> int:
    """Run the command line `arguments` and return its exit status: 1 for invalid input or devices, 2 for bad usage."""
    handler = logging.StreamHandler(sys.stderr)
    logger = logging.getLogger("genokern")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with use_command_line_flags():
            app(list(arguments), exit_on_error=False, print_error=False)
        with attribute_errors("standard output"):
            sys.stdout.flush()
    except CycloptsError as error:
        _print_error(f"{' '.join(str(error).split())} See --help.")
        return _USAGE_STATUS
    except BrokenPipeError:
        return _SIGNAL_STATUS_OFFSET + signal.SIGPIPE
    except (genokern.GenokernError, OSError, MemoryError) as error:
        if os.environ.get("GENOKERN_DEBUG"):
            raise
        _print_error(_format_error(error))
        return _FAILURE_STATUS
    finally:
        logger.removeHandler(handler)
    return 0


def main() -> NoReturn:
    """Run the process's command line, and exit with its status."""
    # No kernel uses BLAS, whose idle threads would slow the start on a machine with many cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many objects and no garbage.
    gc.set_threshold(200_000)
    # If standard output is closed, writing to it fails like any other write.
    descriptor = sys.stdout.fileno() if sys.stdout else os.open(os.devnull, os.O_RDONLY)
    # Under PYTHONUNBUFFERED, the original stream ignores a short write.
    sys.stdout = os.fdopen(descriptor, "w", closefd=False)
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _raise_interrupt)
    try:
        status = run_command(sys.argv[1:])
    except KeyboardInterrupt as interrupt:
        _print_error("interrupted")
        status = _SIGNAL_STATUS_OFFSET + interrupt.args[0]
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    # All files are closed. A normal exit would wait for running tasks, then spend 0.1 s destroying the compiler.
    os._exit(status)


def _raise_interrupt(signal_number: int, frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt(signal_number)


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename or 'I/O error'}: {error.strerror or error}"
    if isinstance(error, MemoryError):
        return "out of memory; raise the job's allocation"
    return str(error)


def _print_error(message: str) -> None:
    print(f"genokern: {message}", file=sys.stderr)
