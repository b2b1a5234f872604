import errno
import gzip
import io
import os
import resource
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pysam
import pytest

from genokern import InputError, epistasis
from genokern.cli import run_command
from genokern.io.atomic_output import commit_together, open_atomic_output
from tests.helpers import COMMAND, list_messages

VCF = b"##fileformat=VCFv4.2\n##contig=<ID=c,length=900>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
UNBUFFERED = os.environ | {"PYTHONUNBUFFERED": "1"}
WRITE_TO_STDOUT = (
    "from genokern.io.atomic_output import open_atomic_output\n"
    "with open_atomic_output(None) as stream: stream.write(bytes(range(256)) * 4096)"
)
needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


def write_vcf(path, position):
    with open_atomic_output(path) as stream:
        stream.write(VCF + b"c\t%d\t.\tA\tC\t.\t.\t.\n" % position)


def fetch_positions(path):
    with pysam.VariantFile(path) as vcf:
        return [record.pos for record in vcf.fetch("c")]


def run_with_file_size_limit(arguments, max_bytes, **options):
    def set_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    return subprocess.run([*COMMAND, *arguments], preexec_fn=set_limit, stderr=subprocess.PIPE, text=True, **options)


@pytest.fixture
def pairs_command():
    epistasis.simulate("study", samples=100, variants=150)
    return ["epistasis", "pairs", "study", "--p-value", "1", "--quiet"]


def test_unbuffered_stdout_is_complete_after_stop_and_continue():
    with subprocess.Popen([sys.executable, "-c", WRITE_TO_STDOUT], stdout=subprocess.PIPE, env=UNBUFFERED) as process:
        first_byte = process.stdout.read(1)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        assert first_byte + process.stdout.read() == bytes(range(256)) * 4096
    assert process.returncode == 0


def test_non_blocking_stdout_is_complete():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with subprocess.Popen([sys.executable, "-c", WRITE_TO_STDOUT], stdout=writer), os.fdopen(reader, "rb") as pipe:
        os.close(writer)
        first_byte = pipe.read(1)
        time.sleep(0.1)
        assert first_byte + pipe.read() == bytes(range(256)) * 4096


def test_raw_stream_with_short_writes_gets_all_bytes():
    class ShortWriter(io.RawIOBase):
        content = b""

        def write(self, data):
            self.content += bytes(data[:1000])
            return min(len(data), 1000)

    raw = ShortWriter()
    with open_atomic_output(raw) as stream:
        stream.write(np.arange(50_000))
    assert raw.content == np.arange(50_000).tobytes()
    assert not raw.closed


@pytest.mark.parametrize("is_table", [True, False])
def test_unbuffered_stdout_on_full_disk_exits_with_1(pairs_command, is_table):
    with Path("out").open("wb") as output:
        arguments = pairs_command if is_table else ["--help"]
        process = run_with_file_size_limit(arguments, 500, stdout=output, env=UNBUFFERED)
    assert process.returncode == 1
    assert "File too large" in process.stderr


@pytest.mark.parametrize("max_bytes", [20, 20_000])
@pytest.mark.parametrize("name", ["out.tsv", "out.gz", "out.bz2", "out.xz", "out.zst", "out.bgz"])
def test_full_disk_error_is_one_line_that_names_the_output(pairs_command, name, max_bytes):
    process = run_with_file_size_limit([*pairs_command, "-o", name], max_bytes)
    assert list_messages(process.stderr) == [f"genokern: {name}: File too large"]
    assert process.returncode == 1
    assert not list(Path().glob(".*"))
    assert not Path(name).exists()


def test_full_disk_error_names_the_checkpoint(pairs_command):
    process = run_with_file_size_limit([*pairs_command, "--checkpoint", "state", "-o", "out"], 1000)
    assert list_messages(process.stderr) == [f"genokern: {Path('state/results').absolute()}: File too large"]


@needs_dev_full
@pytest.mark.parametrize("report", ["/dev/full", "absent/run.json", "."])
def test_unwritable_report_is_rejected_before_the_work(pairs_command, report, monkeypatch, capsys):
    monkeypatch.setattr(epistasis, "pairs", lambda *arguments, **options: pytest.fail("the work started"))
    Path("out").write_text("old")
    assert run_command([*pairs_command, "-o", "out", "--report", report]) == 1
    assert report in capsys.readouterr().err
    assert Path("out").read_text() == "old"


def test_report_that_fails_at_the_end_replaces_no_output(pairs_command):
    Path("out").write_text("old")
    process = run_with_file_size_limit([*pairs_command, "--top", "1", "-o", "out", "--report", "run.json"], 1000)
    assert list_messages(process.stderr) == ["genokern: run.json: File too large"]
    assert Path("out").read_text() == "old"


def test_commit_together_delays_only_its_paths():
    with commit_together(["first"]):
        for name in ("first", "other"):
            with open_atomic_output(name) as stream:
                stream.write(b"new")
        assert (Path("first").exists(), Path("other").exists()) == (False, True)
    assert sorted(path.name for path in Path().iterdir()) == ["first", "other"]


def test_failed_compressed_output_to_a_pipe_has_no_trailer():
    def write_and_fail():
        with open_atomic_output("pipe.gz") as stream:
            stream.write(b"partial")
            raise InputError

    os.mkfifo("pipe.gz")
    reader = os.open("pipe.gz", os.O_RDONLY | os.O_NONBLOCK)
    with open_atomic_output("pipe.gz") as stream:
        stream.write(b"complete")
    assert gzip.decompress(os.read(reader, 1000)) == b"complete"
    with pytest.raises(InputError):
        write_and_fail()
    assert os.read(reader, 1000) == b""
    os.close(reader)


def test_replacement_and_its_index_get_the_old_group_and_mode():
    other_groups = [4242] if os.geteuid() == 0 else list(set(os.getgroups()) - {os.getegid()})
    group = (other_groups or [os.getegid()])[0]
    Path("calls.vcf.gz").touch()
    Path("calls.vcf.gz").chmod(0o640)
    os.chown("calls.vcf.gz", -1, group)
    write_vcf("calls.vcf.gz", 5)
    for name in ("calls.vcf.gz", "calls.vcf.gz.tbi"):
        status = Path(name).stat()
        assert (status.st_gid, stat.S_IMODE(status.st_mode)) == (group, 0o640)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can create a file in a foreign group")
def test_group_bits_are_dropped_if_the_group_cannot_be_preserved(monkeypatch):
    def reject_chown(*arguments):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    Path("out").touch()
    Path("out").chmod(0o660)
    os.chown("out", -1, 4242)
    monkeypatch.setattr(os, "chown", reject_chown)
    with open_atomic_output("out"):
        assert [stat.S_IMODE(path.stat().st_mode) for path in Path().glob(".*.partial")] == [0o600]
    assert stat.S_IMODE(Path("out").stat().st_mode) == 0o600


@pytest.mark.parametrize("is_target_indexed", [False, True])
def test_index_is_beside_a_link_and_never_stale(is_target_indexed):
    Path("store").mkdir()
    write_vcf("store/calls.vcf.gz", 5)
    if not is_target_indexed:
        Path("store/calls.vcf.gz.tbi").unlink()
    Path("link.vcf.gz").symlink_to("store/calls.vcf.gz")
    Path("link.vcf.gz.csi").write_text("stale")
    write_vcf("link.vcf.gz", 700)
    assert Path("link.vcf.gz").is_symlink()
    assert fetch_positions("link.vcf.gz") == [700]
    indexes = {path.read_bytes() for path in Path().rglob("*.??i")}
    assert (len(indexes), Path("store/calls.vcf.gz.tbi").exists()) == (1, is_target_indexed)
