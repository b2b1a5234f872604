import io
from pathlib import Path

import pytest

from genokern import InputError, pairhmm
from genokern.cli import run_command
from genokern.formats.likelihoods import pairhmm_text
from genokern.pairhmm import results
from genokern.pairhmm.memory_plan import MemoryPlan
from tests.pairhmm.helpers import limit_task_cost


def write_batch(read_count, haplotype_count, haplotype="C"):
    reads = "A I N N +\n" * read_count
    Path("b.in").write_text(f"{read_count} {haplotype_count}\n{reads}" + f"{haplotype}\n" * haplotype_count)


def test_large_batch_is_written_within_the_limit(peak_memory):
    write_batch(10_000, 4_000)
    command = ["pairhmm", "b.in", "-o", "/dev/null", "--plot", "p.png", "--device", "cpu", "--memory", "400M"]
    assert peak_memory(*command) < 400 * 2**20


def test_result_that_cannot_fit_is_rejected():
    write_batch(20_000, 6_000)
    for source in ("b.in", pairhmm.Region(["A"] * 20_000, 30, ["C"] * 6_000)):
        with pytest.raises(InputError, match="needs at least"):
            pairhmm.likelihoods(source, device="cpu", memory="1G")


@pytest.mark.parametrize(
    ("read_count", "haplotype_length", "message"),
    [(2_000_000, 1, "line 1: this batch is too large"), (500_000, 1, "needs at least"), (1, 10**6, "needs at least")],
)
def test_batch_that_cannot_fit_is_rejected(capsys, read_count, haplotype_length, message):
    write_batch(read_count, 1, "C" * haplotype_length)
    assert run_command(["pairhmm", "b.in", "--device", "cpu", "--memory", "400M"]) == 1
    output, messages = capsys.readouterr()
    assert not output
    assert message in messages


def test_chunked_and_isolated_blocks_give_the_same_result(device, monkeypatch):
    pairhmm.simulate("large.in", regions=2, reads=40, haplotypes=3, read_length=9, haplotype_length=70)
    pairhmm.simulate("small.in", regions=9, reads=2, haplotypes=2, read_length=9, haplotype_length=70)
    Path("b.in").write_text((Path("large.in").read_text() + Path("small.in").read_text()) * 2)
    expected = pairhmm.likelihoods("b.in", device=device)
    expected_text = io.BytesIO()
    expected.write(expected_text)
    monkeypatch.setattr(pairhmm_text, "BLOCK_BYTES", 300)
    monkeypatch.setattr(MemoryPlan, "max_block_bytes", 15_000)
    monkeypatch.setattr(results, "_MAX_PLOT_PAIRS", 90)
    limit_task_cost(monkeypatch, device, 20_000)
    assert pairhmm.likelihoods("b.in", device=device) == expected
    stream = pairhmm.stream("b.in", device=device)
    actual_text = io.BytesIO()
    stream.write(actual_text)
    assert actual_text.getvalue() == expected_text.getvalue()
    actual_axes, expected_axes = (result.plot().axes[0] for result in (stream, expected))
    assert actual_axes.get_title() == "The first 30 of 40 reads under 3 haplotypes"
    assert (actual_axes.images[0].get_array() == expected_axes.images[0].get_array()).all()
