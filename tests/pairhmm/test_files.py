import bz2
import gzip
import subprocess

import numpy as np
import pytest

from genokern import InputError, pairhmm
from genokern.cli import run_command
from genokern.formats.likelihoods import pairhmm_text
from tests.helpers import COMMAND

READ_LINE = "ACGT IIII NNNN NNNN ++++"


@pytest.fixture(params=[2**20, 50], ids=["one block", "many blocks"])
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(pairhmm_text, "BLOCK_BYTES", request.param)
    pairhmm.simulate(tmp_path / "b.in", regions=6, reads=3, haplotypes=2, read_length=9, haplotype_length=70)
    return tmp_path / "b.in"


def to_pair_lines(text):
    lines = text.splitlines()
    batches = (lines[start + 1 : start + 6] for start in range(0, len(lines), 6))
    return [b"%s %s" % (haplotype, read) for batch in batches for read in batch[:3] for haplotype in batch[3:]]


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: (
            b"\xef\xbb\xbf# a comment of many words, longer than a block is\n\n" + text.replace(b"\n", b" \n\n")
        ),
        lambda text: text.replace(b" ", b"\t").rstrip(),
        lambda text: b"0 1\nACGT\n" + text + b"0 0\n",
        lambda text: gzip.compress(text[:99]) + gzip.compress(text[99:]),
        bz2.compress,
        lambda text: b"\r\n".join(to_pair_lines(text)),
        lambda text: b"# hap read ...\n" + b"".join(line + b" -1.5e+00\n" for line in to_pair_lines(text)),
    ],
    ids=["CRLF", "CR", "comments", "tabs", "empty batches", "gzip", "bzip2", "pair lines", "with results"],
)
def test_file_variants_give_equal_values(path, transform):
    expected = pairhmm.likelihoods(path)
    assert expected.shapes.tolist() == [[3, 2]] * 6
    path.write_bytes(transform(path.read_bytes()))
    np.testing.assert_array_equal(pairhmm.likelihoods(path).values, expected.values)


def test_pair_lines_in_any_order_give_one_matrix_per_line(path, device):
    expected = pairhmm.likelihoods(path, device=device).values
    lines = to_pair_lines(path.read_bytes())
    order = [*range(0, 36, 2), *np.random.default_rng(0).integers(36, size=99), 0, 0, 1, 2, 3, 2, 1]
    path.write_bytes(b"\n".join(lines[index] for index in order))
    actual = pairhmm.likelihoods(path, device=device)
    np.testing.assert_array_equal(actual.values, expected[order])
    assert len(actual) == len(order)


@pytest.mark.parametrize(
    ("invalid_batch", "message"),
    [
        ("1 1\nACGT IIII NNN NNNN ++++\nACGT\n", "line 38: the read has 4 bases but 3 insertion qualities"),
        ("1 1\n IIII NNNN NNNN ++++\nACGT\n", "line 38: expected a read .* no sequence may be empty"),
        (f"2 1\n{READ_LINE}\nACGT\n", "line 39: expected a read"),
        (f"1 2\n{READ_LINE}\nACGT\n", "line 37: .* only 2 lines follow; it may be truncated"),
        (f"1 2\n{READ_LINE}\nACGT\n\n1 1\n{READ_LINE}\nACGT\n", "line (37|41): .*(truncated|expected a haplotype)"),
        (f"{10**17} 1\n{READ_LINE}\n", "line 37: .* truncated"),
        (f"1,1\n{READ_LINE}\nACGT\n", "line 37: expected a batch's numbers"),
        (f'1 1\n{READ_LINE}\n"ACGT"\n', "line 39: the haplotype's bases must be letters"),
        ("1 1\nACGT IIé NNNN NNNN ++++\nACGT\n", "line 38: the base qualities must be Phred"),
    ],
)
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_errors_name_the_line_number(path, invalid_batch, message, line_end):
    path.write_bytes((path.read_bytes() + invalid_batch.encode()).replace(b"\n", line_end))
    with pytest.raises(InputError, match=message):
        pairhmm.likelihoods(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"ACGT {READ_LINE}\n{READ_LINE}\n".encode(), "line 2: expected a haplotype, a read"),
        (b"\n>read1\nACGT\n", "line 2: found 1 fields"),
        (gzip.compress(f"1 1\n{READ_LINE}\nACGT\n".encode(), mtime=0)[:-9], "truncated"),
        (f"1 1\n{READ_LINE}\nACGT\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_malformed_files_are_rejected(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        pairhmm.likelihoods(path)


def test_command_writes_values_and_plot(path, tmp_path, device):
    output = tmp_path / "out.txt"
    plot = tmp_path / "plot.png"
    assert run_command(["pairhmm", str(path), "-o", str(output), "--plot", str(plot), "--device", device]) == 0
    np.testing.assert_allclose(np.loadtxt(output), pairhmm.likelihoods(path, device=device).values, atol=1e-7, rtol=0)
    assert plot.read_bytes().startswith(b"\x89PNG")
    path.write_bytes(b"")
    assert run_command(["pairhmm", str(path), "-o", str(output), "--plot", str(plot), "--device", device]) == 0
    assert output.read_bytes() == b""


def test_command_reads_standard_input_and_writes_zero_likelihood_as_negative_infinity():
    compressed_batch = gzip.compress(b"1 2\nA ! N N +\nA\nC\n")
    output = subprocess.check_output([*COMMAND, "pairhmm", "-"], input=compressed_batch)
    assert list(map(float, output.splitlines())) == [-np.inf, pytest.approx(np.log10(0.3))]
