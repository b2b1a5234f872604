"""Translating the failures of pysam and htslib into one-line errors."""

import contextlib
import sys
from collections.abc import Iterator

from genokern.errors import InputError
from genokern.io.output_streams import silence_htslib


@contextlib.contextmanager
def silence_destructor_errors() -> Iterator[None]:
    """Discard the tracebacks that pysam prints when it destroys a file that it failed to open."""
    hooks = sys.excepthook, sys.unraisablehook
    sys.excepthook = lambda *arguments: None
    sys.unraisablehook = lambda *arguments: None
    try:
        yield
    finally:
        sys.excepthook, sys.unraisablehook = hooks


@contextlib.contextmanager
def translate_errors(path: str, hint: str) -> Iterator[None]:
    """Silence htslib's log, and raise its errors as an `InputError` that names `path` and ends with `hint`."""
    try:
        with silence_htslib():
            yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f"cannot read {path}: its names or header are not valid UTF-8; {hint}") from None
    except (OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"cannot read {path} ({error}); {hint}") from None
