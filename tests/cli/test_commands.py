import io
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from genokern import InputError, epistasis
from genokern.cli import run_command
from genokern.runtime.backends.registry import devices
from tests.helpers import COMMAND, list_messages


@pytest.fixture
def study():
    assert (
        run_command(["simulate", "epistasis", "s", "--samples", "1000", "--variants", "400", "--missing", "0.01"]) == 0
    )
    return "s"


def test_table_goes_to_standard_output_and_messages_to_standard_error(study, capsys):
    assert run_command(["epistasis", "pairs", "s.bed", "--p-value", "1e-3"]) == 0
    output, messages = capsys.readouterr()
    assert output.startswith("CHR1\tSNP1\tCHR2\tSNP2\tSTAT\tDF\tP\tP_BONFERRONI\t")
    actual = pd.read_csv(io.StringIO(output), sep="\t", dtype={"CHR1": str, "CHR2": str})
    expected = epistasis.pairs(study, p_value=1e-3).to_frame()
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-4, atol=0)
    assert "chance alone would give about 80" in messages


@pytest.mark.parametrize("threshold", ["20", "1e4"], ids=["hits", "no hits"])
def test_quiet_run_writes_a_compressed_table_and_a_plot(study, capsys, threshold):
    capsys.readouterr()
    assert (
        run_command(
            ["epistasis", "pairs", study, "--min-stat", threshold, "-o", "o.tsv.gz", "--plot", "p.svg", "--quiet"]
        )
        == 0
    )
    assert capsys.readouterr() == ("", "")
    assert len(pd.read_csv("o.tsv.gz", sep="\t")) == len(epistasis.pairs(study, min_stat=float(threshold)))
    assert "<svg" in Path("p.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nothing"], 1, "nothing.bed does not exist"),
        (["s", "--pheno", "absent"], 1, "cannot read absent"),
        (["s", "-o", "s.fam"], 1, "s.fam is an input"),
        (["s", "-o", "/dev/full", "--quiet"], 1, "No space left"),
        (["s", "--plot", "p.doc"], 1, ".png"),
        (["s", "-o", "o.tsv", "--device", "cuda:99"], 1, "cannot use cuda:99"),
        (["s", "--top", "many"], 2, "--top"),
    ],
)
def test_invalid_input_prints_one_line_and_leaves_no_file(study, capsys, arguments, status, message):
    original_paths = sorted(Path().iterdir())
    capsys.readouterr()
    assert run_command(["epistasis", "pairs", *arguments]) == status
    (line,) = list_messages(capsys.readouterr().err)
    assert message in line
    assert sorted(Path().iterdir()) == original_paths


def test_devices_lists_the_cpu_first(capsys):
    assert run_command(["devices"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")
    assert table.device.tolist() == [status.name for status in devices()]
    assert table.device[1].startswith("cuda")
    assert table.usable[0] == "yes"


def test_demo_finds_the_planted_truth(tmp_path, capsys, device):
    assert run_command(["demo", str(tmp_path / "new"), "--device", device]) == 0
    assert capsys.readouterr().out.count(": ok: ") == 6
    assert (tmp_path / "new" / "demo-epistasis.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_terminal_shows_progress_and_signal_leaves_no_file(tmp_path, signal_number):
    epistasis.simulate(tmp_path / "s", samples=200, variants=300_000)
    original_paths = sorted(tmp_path.iterdir())
    controller, terminal = pty.openpty()
    arguments = [*COMMAND, "epistasis", "pairs", "s", "-o", "o.tsv", "--device", "cpu", "--threads", "1"]
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        terminal_output = b""
        while b"pairs/s" not in terminal_output:
            terminal_output += os.read(controller, 4096)
        process.send_signal(signal_number)
        while b"interrupted" not in terminal_output:
            terminal_output += os.read(controller, 4096)
    os.close(controller)
    assert process.returncode == 128 + signal_number
    assert b"left" in terminal_output
    assert b"Traceback" not in terminal_output
    assert sorted(tmp_path.iterdir()) == original_paths


@pytest.mark.parametrize("command", [[], ["epistasis", "pairs"], ["kmers", "count"], ["simulate"]])
def test_help_does_not_import_numpy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "genokern", *command, "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "cyclopts" in process.stderr
    assert "numpy" not in process.stderr.split()


def test_error_names_a_flag_on_the_command_line_and_a_keyword_in_python(study, capsys):
    assert run_command(["epistasis", "pairs", study, "--maf", "3"]) == 1
    assert "--maf must" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"^maf must"):
        epistasis.pairs(study, maf=3)
    with pytest.raises(TypeError, match=r"^pairs\(\) got an unexpected keyword argument 'permutation'"):
        epistasis.pairs(study, permutation=3)
