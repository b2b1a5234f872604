import gzip
import subprocess
import sys
from pathlib import Path

import pysam
import pytest

from genokern import InputError
from genokern.io import atomic_output
from genokern.io.atomic_output import open_atomic_output

KILL_WHILE_WRITING = """
import os
from genokern.io.atomic_output import open_atomic_output
with open_atomic_output("out"), open_atomic_output("other"):
    os.kill(os.getpid(), 9)
"""


def test_failed_write_preserves_the_old_file():
    def write_and_interrupt():
        with open_atomic_output(path) as stream:
            stream.write(b"new")
            raise KeyboardInterrupt

    path = Path("out.tsv")
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert path.read_text() == "old"
    assert list(Path().iterdir()) == [path]


def test_partial_file_of_a_killed_run_is_removed_but_not_that_of_a_live_run(monkeypatch):
    subprocess.run([sys.executable, "-c", KILL_WHILE_WRITING])
    monkeypatch.setattr(atomic_output, "_MIN_ABANDONED_AGE_SECONDS", -1)
    with open_atomic_output("out") as first_stream:
        first_stream.write(b"first")
        with open_atomic_output("out") as second_stream:
            second_stream.write(b"second")
    assert Path("out").read_bytes() == b"first"
    # Those of the output "other" remain.
    assert sorted(path.suffix for path in Path().glob(".*")) == [".lock", ".partial"]


def test_output_through_a_link_is_compressed_and_preserves_link_and_mode():
    target = Path("target.gz")
    link = Path("link.gz")
    target.touch(0o600)
    link.symlink_to(target)
    with open_atomic_output(link) as stream:
        stream.write(b"text")
    assert gzip.decompress(target.read_bytes()) == b"text"
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600


def test_bgz_output_is_bgzf_with_an_eof_block():
    content = b"".join(b"line %d\n" % index for index in range(50_000))
    with open_atomic_output("out.bgz") as stream:
        stream.write(content)
    compressed = Path("out.bgz").read_bytes()
    assert gzip.decompress(compressed) == content
    assert compressed[12:14] == compressed[-16:-14] == b"BC"
    with pysam.BGZFile("out.bgz") as stream:
        assert stream.read() == content


@pytest.mark.parametrize(
    ("name", "message"), [("in", "is an input"), (".", "is a directory"), ("absent/out", "cannot write")]
)
def test_invalid_output_path_is_rejected(name, message):
    Path("in").touch()
    with pytest.raises(InputError, match=message), open_atomic_output(name, ["in"]):
        pass
