"""The behaviour of every command on a full disk, a closed pipe, a signal, and an output that names an input."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import genokern
from genokern.cli import run_command
from tests.helpers import COMMAND, list_messages

# The files that each command line reads.
INPUTS_BY_COMMAND = {
    "epistasis pairs s --p-value 1 --pheno s.txt": "s.bed s.bim s.fam s.txt",
    "epistasis triples s": "s.bed",
    "pairhmm b.in": "b.in",
    "call a.bam -R a.fa": "a.bam a.bam.bai a.fa a.fa.fai",
    "kmers count r.normal.fq r.tumor.fq": "r.tumor.fq",
    "kmers count r.list": "r.list r.tumor.fq",
    "kmers dump r.kff": "r.kff",
    "kmers histogram r.kff": "r.kff",
    "kmers query r.kff r.genome.fa": "r.kff r.genome.fa",
    "kmers somatic --normal r.normal.fq --tumor r.tumor.fq": "r.normal.fq r.tumor.fq",
    "search query i.cobs_compact queries.fa": "i.cobs_compact queries.fa",
    "search info i.cobs_compact": "i.cobs_compact",
    "bicluster m.tsv": "m.tsv",
    "report run.json": "run.json",
}
# The files that each command line replaces.
OUTPUTS_BY_COMMAND = {
    "epistasis convert s -o old": "old.bed",
    "call a.bam -R a.fa -o old.vcf.gz": "old.vcf.gz",
    "search index genomes -o old.cobs_classic": "old.cobs_classic",
    "search add i.cobs_compact a.fa": "",
    "simulate calling a --length 4000": "",
    **{f"{command} -o old": "old" for command in INPUTS_BY_COMMAND},
}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("faults")
    with contextlib.chdir(directory):
        genokern.epistasis.simulate("s", samples=100, variants=40)
        Path("s.txt").write_text("".join(f"sample{n} {n % 2}\n" for n in range(1, 101)))
        genokern.pairhmm.simulate("b.in", regions=2)
        genokern.calling.simulate("a", length=9000)
        genokern.calling.call("a.bam", "a.fa")
        genokern.kmers.simulate("r", genome=9000, variants=2)
        Path("r.list").write_text("r.tumor.fq\n")
        with genokern.recording("run.json"):
            genokern.kmers.count("r.normal.fq").write("r.kff")
        genokern.search.simulate(".", documents=3, length=3000, queries=4)
        genokern.search.build("genomes", "i.cobs_compact")
        genokern.bicluster.simulate("m.tsv", genes=300, blocks=2)
    return directory


@pytest.fixture(autouse=True)
def _copy_inputs(input_directory, _use_empty_directory):
    shutil.copytree(input_directory, ".", dirs_exist_ok=True)


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"), [(command, name) for command, names in INPUTS_BY_COMMAND.items() for name in names.split()]
)
def test_output_never_replaces_an_input(command, name, capsys):
    Path("link").symlink_to(name)
    original_files = read_all_files()
    for output in (name, "link"):
        assert run_command([*command.split(), "-o", output]) == 1
        assert "is an input of this run" in capsys.readouterr().err
    assert read_all_files() == original_files


@pytest.mark.parametrize(
    "command",
    [
        "search add i.cobs_compact a.fa --report i.cobs_compact",
        "search index genomes -o new.cobs_classic --report {document}",
        "kmers somatic --normal r.normal.fq --tumor r.tumor.fq --contigs r.tumor.fq",
        "epistasis convert s -o s",
        "epistasis pairs s --summary s.fam",
        "bicluster m.tsv --symbols m.tsv",
        "bicluster - -o m.tsv",
        "simulate kmers r --genome r.genome.fa",
    ],
)
def test_secondary_output_never_replaces_an_input(command):
    original_files = read_all_files()
    arguments = command.format(document=next(Path("genomes").iterdir())).split()
    with Path("m.tsv").open() as matrix:
        process = subprocess.run([*COMMAND, *arguments], stdin=matrix, capture_output=True, text=True)
    assert (process.returncode, read_all_files()) == (1, original_files)
    assert "is an input of this run" in process.stderr


@pytest.mark.parametrize("command", OUTPUTS_BY_COMMAND)
def test_full_disk_preserves_the_old_files(command):
    for name in OUTPUTS_BY_COMMAND[command].split():
        Path(name).write_text("old")
    original_files = read_all_files()
    process = subprocess.run(
        [*COMMAND, *command.split(), *["--quiet"] * (command.split()[0] not in ("report", "simulate"))],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)),
        capture_output=True,
        text=True,
    )
    (message,) = list_messages(process.stderr)
    assert "File too large" in message
    assert (process.returncode, read_all_files()) == (1, original_files)


@pytest.mark.parametrize("command", INPUTS_BY_COMMAND)
def test_closed_pipe_exits_without_an_error_message(command):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*COMMAND, *command.split()], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert process.returncode == 128 + signal.SIGPIPE
    assert "Error" not in process.stderr


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(
    "command", ["pairhmm -", "kmers count - r.normal.fq --threads 2", "bicluster -", "call a.bam -R a.fa"]
)
def test_signal_leaves_no_file(command, signal_number, tmp_path_factory):
    """The signal arrives while the command waits for its input or compiles."""
    original_files = read_all_files()
    environment = os.environ | {"GENOKERN_CACHE": str(tmp_path_factory.mktemp("cache"))}
    popen_options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*COMMAND, *command.split(), "-o", "new", "--plot", "new.png"], env=environment, **popen_options
    ) as process:
        while len(list(Path().glob(".*partial*"))) < 2:
            time.sleep(0.01)
        time.sleep(0.6)
        process.send_signal(signal_number)
        assert process.wait(60) == 128 + signal_number
        assert list_messages(process.stderr.read()) == ["genokern: interrupted"]
    assert read_all_files() == original_files


def test_concurrent_callers_share_a_new_reference_index():
    Path("a.fa.fai").unlink()
    processes = [subprocess.Popen([*COMMAND, "call", "a.bam", "-R", "a.fa", "-o", f"{n}.vcf"]) for n in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert len({Path(f"{n}.vcf").read_bytes() for n in range(4)}) == 1
    assert not list(Path().glob(".*"))
