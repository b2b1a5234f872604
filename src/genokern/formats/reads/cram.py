"""CRAM files as BAM streams. htslib decodes them in a child process, whose crash or messages cannot disturb the job."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from genokern.errors import InputError, format_option
from genokern.io import input_streams
from genokern.io.input_files import open_raw
from genokern.io.paths import PathLike
from genokern.runtime.spill import attribute_temporary_errors

_VIEW_PROGRAM = """import sys, pysam
try:
    pysam.view(*sys.argv[1:], "-u", "-o", "-", "-", catch_stdout=False)
except pysam.SamtoolsError as error:
    sys.exit(error.value.partition("stderr=")[2])
"""
_MAX_REASON_LENGTH = 300


def convert_cram_to_bam(head: bytes, raw: BinaryIO, path: PathLike, reference: PathLike | None) -> Iterator[bytes]:
    """Yield decompressed BAM chunks for the CRAM stream `raw`, from which `head` has been read.

    `reference` is the FASTA file that the reads were aligned to. Errors name `path`.
    """
    with contextlib.ExitStack() as stack:
        stderr_file = stack.enter_context(tempfile.TemporaryFile())
        file = raw
        if not raw.seekable():
            stack.enter_context(attribute_temporary_errors())
            file = stack.enter_context(tempfile.TemporaryFile(prefix="genokern-"))
            shutil.copyfileobj(input_streams.prepend_bytes(head, raw), file)
            file.flush()
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        options = ["--reference", stack.enter_context(_open_indexable_reference(reference))] if reference else []
        command = [sys.executable, "-P", "-c", _VIEW_PROGRAM, *options]
        child = stack.enter_context(subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, stderr=stderr_file))
        stack.callback(child.kill)
        assert child.stdout is not None
        try:
            yield from input_streams.read_chunks(child.stdout, path)  # type: ignore[arg-type]
            has_failed = bool(child.wait())
        except InputError:  # The standard error of the child names the cause.
            has_failed = True
        stderr_file.seek(0)
        reason = " ".join(stderr_file.read().decode(errors="replace").split())
        # htslib only warns of a file that lacks its EOF container.
        if has_failed or "truncated" in reason:
            raise InputError(
                f"cannot read {path} ({reason[:_MAX_REASON_LENGTH]}); "
                f"a CRAM file must be complete, and needs its {format_option('reference')}"
            )


@contextlib.contextmanager
def _open_indexable_reference(reference: PathLike) -> Iterator[str]:
    """Yield a path of `reference` that has a .fai index, or beside which htslib can write one."""
    open_raw(reference).close()
    path = Path(reference).absolute()
    if Path(f"{path}.fai").exists() or os.access(path.parent, os.W_OK):
        yield str(path)
        return
    with tempfile.TemporaryDirectory(prefix="genokern-") as directory:
        link = Path(directory, path.name)
        link.symlink_to(path)
        yield str(link)
