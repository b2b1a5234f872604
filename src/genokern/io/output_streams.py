"""Binary streams that write every byte or raise an error that names the output, with optional compression."""

import contextlib
import errno
import io
import os
import select
from collections.abc import Iterator
from typing import Any, BinaryIO

_BGZF_SUFFIXES = (".vcf.gz", ".bgz")
_XOPEN_FORMATS: dict[str, Any] = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


@contextlib.contextmanager
def attribute_errors(name: object) -> Iterator[None]:
    """Make `name` the file name of an `OSError` that has none. Errors from a file descriptor do not have one."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno is not None:
            error.filename = str(name)
        raise


@contextlib.contextmanager
def silence_htslib() -> Iterator[None]:
    """Suppress htslib's log on standard error, whose messages would precede ours and name temporary files."""
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        yield
    finally:
        pysam.set_verbosity(verbosity)


@contextlib.contextmanager
def open_checked_stream(raw: Any, name: str) -> Iterator[BinaryIO]:
    """Yield a buffered stream over `raw`, compressed if `name` has a compression suffix. `raw` stays open.

    A raw stream may accept only part of a write, after a signal or on a full disk. The buffered stream writes the rest.
    """
    if name.lower().endswith(_BGZF_SUFFIXES):
        with _open_bgzf_stream(raw, name) as bgzf_stream:
            yield bgzf_stream
        return
    writer = _CheckedWriter(raw, name)
    with contextlib.ExitStack() as streams:
        stream: Any = streams.enter_context(io.BufferedWriter(writer))
        if compression := _XOPEN_FORMATS.get(os.path.splitext(name)[1].lower()):  # noqa: PTH122
            from xopen import xopen

            stream = streams.enter_context(xopen(stream, "wb", threads=0, format=compression))
        try:
            yield stream
        except BaseException:
            # Closing a compressor writes its trailer, which would make truncated output look complete.
            writer.is_discarding = True
            raise
    if writer.error:
        # A compressor may suppress an error while it closes.
        raise writer.error


class _CheckedWriter(io.RawIOBase):
    """A raw stream whose errors name the output. After the first error it discards writes, so that closing succeeds."""

    def __init__(self, raw: Any, name: str) -> None:
        self._raw = raw
        self._name = name
        self.is_discarding = False
        self.error: OSError | None = None

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._raw.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._raw.seek(offset, whence)

    def fileno(self) -> int:
        return self._raw.fileno()

    def write(self, data: Any) -> int:
        if self.is_discarding:
            return len(data)
        try:
            with attribute_errors(self._name):
                # A non-blocking pipe returns None when it is full.
                while (byte_count := self._raw.write(data)) is None:
                    select.select([], [self._raw], [])
        except OSError as error:
            self.is_discarding = True
            self.error = error
            raise
        return byte_count


@contextlib.contextmanager
def _open_bgzf_stream(raw: Any, name: str) -> Iterator[BinaryIO]:
    """Yield a stream that htslib compresses into the file of `raw`. Errors name `name`."""
    with contextlib.closing(_BgzfWriter(raw, name)) as writer, open_checked_stream(writer, "") as stream:
        yield stream


class _BgzfWriter(io.RawIOBase):
    """pysam's writer of BGZF, whose errors get the operating system's reason and the name of the output."""

    def __init__(self, raw: Any, name: str) -> None:
        import pysam

        self._raw = raw
        self._name = name
        self._file: Any = pysam.BGZFile(f"/dev/fd/{raw.fileno()}", "ab", None)

    def write(self, data: Any) -> int:
        with self._translate_errors():
            return self._file.write(bytes(data))

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._translate_errors():
                self._file.close()

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            with silence_htslib():
                yield
        except OSError:
            # pysam drops the error number, so a write of our own reproduces the error.
            with attribute_errors(self._name):
                if self._raw.seekable():
                    self._raw.seek(0, os.SEEK_END)
                self._raw.write(b"\0")
            raise OSError(errno.EIO, os.strerror(errno.EIO), self._name) from None
