from pathlib import Path

import numpy as np
import pandas
import pytest

from genokern import InputError, pairhmm
from genokern.cli import run_command
from genokern.formats.likelihoods import pairhmm_text
from genokern.pairhmm import Region

READS = ["ACGTACGTNCGA", "ACGTTCGTACGA"]
QUALITIES = [[30] * 12, [11] * 12]
HAPLOTYPES = ["TTACGTACGTACGATT", "TTACGTTCGTACGATT"]
REGION = Region(READS, QUALITIES, HAPLOTYPES)
MASKED = np.ma.masked_equal(QUALITIES, 11)


def format_batch(reads, haplotypes):
    read_lines = [" ".join([read, *(code * len(read) for code in "?NN+")]) for read in reads]
    return "\n".join([f"{len(reads)} {len(haplotypes)}", *read_lines, *haplotypes, ""])


@pytest.mark.parametrize(
    "region",
    [
        Region(pandas.Series(READS, [5, 3]), pandas.Series(QUALITIES[::-1], [3, 5]), pandas.Series(HAPLOTYPES, [9, 8])),
        Region(pandas.Series(READS, [1, 1]), pandas.Series(QUALITIES, [1, 1]), pandas.Index(HAPLOTYPES)),
        Region(pandas.Series(READS), pandas.DataFrame(QUALITIES).iloc[::-1], HAPLOTYPES),
        Region(READS, pandas.DataFrame(QUALITIES, dtype="Int64"), HAPLOTYPES),
        Region(pandas.DataFrame({"CAT": READS}), QUALITIES, pandas.DataFrame({"GAG": HAPLOTYPES})),
        Region({"A": READS[0], "C": READS[1]}, {"C": QUALITIES[1], "A": QUALITIES[0]}, dict(enumerate(HAPLOTYPES))),
        Region(READS, np.ma.array(QUALITIES), np.array(HAPLOTYPES)),
        Region(tuple(READS), [pandas.Series(row) for row in QUALITIES], HAPLOTYPES),
    ],
)
def test_containers_give_the_same_matrix(region):
    np.testing.assert_array_equal(pairhmm.likelihoods(region), pairhmm.likelihoods(REGION))


def test_iterators_are_read_once():
    actual = pairhmm.likelihoods(Region(iter(READS), iter(QUALITIES), iter(HAPLOTYPES)))
    np.testing.assert_array_equal(actual, pairhmm.likelihoods(REGION))


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (REGION._replace(qualities=MASKED), "qualities has masked values"),
        (REGION._replace(deletion=list(MASKED)), "deletion has masked values"),
        (REGION._replace(reads=np.ma.array(READS, mask=[0, 1])), "reads has masked values"),
        (pairhmm.pack([REGION])._replace(qualities=MASKED.ravel()), "qualities has masked values"),
        (pairhmm.pack([REGION])._replace(read_offsets=np.ma.masked_equal([0, 12, 24], 12)), "masked values"),
        (Region(pandas.Series(READS), pandas.Series(QUALITIES, [1, 2]), HAPLOTYPES), "same unique labels"),
        (REGION._replace(reads=pandas.Series([READS[0], None])), "each read must be a string"),
        (REGION._replace(qualities=pandas.DataFrame([[30] * 12, [None] * 12], dtype="Int64")), "from 0 to 255"),
        (REGION._replace(haplotypes=set(HAPLOTYPES)), "cannot be a set"),
        (REGION._replace(qualities=[np.full((12, 2), 30)] * 2), "one dimension"),
        (Region(["A"], "I", ["A"]), "as a list"),
        ([REGION, REGION._replace(reads=[READS[0], "=" * 12])], "region 1: read 1 contains '='"),
        (REGION._replace(haplotypes=["ACGT\n"]), r"haplotype 0 contains '\\n'"),
        (REGION._replace(haplotypes=["A", "AC-GT"]), "haplotype 1 contains '-'"),
        (REGION._replace(haplotypes=np.array([[65, 67], [65, 0]])), r"haplotype 1 contains '\\x00'"),
    ],
)
def test_ambiguous_input_is_rejected(regions, message):
    with pytest.raises(InputError, match=message):
        pairhmm.likelihoods(regions)


@pytest.mark.parametrize(
    ("reads", "haplotypes"),
    [
        (READS, ["TTacgtacgtACGATT", "TTACGTTCGTACGAtt"]),
        ([read.lower() for read in READS], HAPLOTYPES),
        (["acn"], ["tacg"]),
    ],
)
def test_soft_masked_region_is_read_as_upper_case(device, reads, haplotypes):
    upper_region = Region([read.upper() for read in reads], 30, [haplotype.upper() for haplotype in haplotypes])
    Path("b.in").write_text(format_batch(reads, haplotypes))
    for source in ("b.in", [Region(reads, 30, haplotypes)]):
        result = pairhmm.likelihoods(source, device=device)
        np.testing.assert_array_equal(result[0], pairhmm.likelihoods(upper_region, device=device))
        assert result.input_summary.inferred == {"soft-masked bases": "read as upper case"}


def test_other_characters_mismatch_as_in_gatk_and_are_reported(capsys):
    Path("b.in").write_text(format_batch(["ACGTACGT"], ["ACGTRCGT", "ACGTaCGT", "ACGTGCGT"]))
    assert run_command(["pairhmm", "b.in"]) == 0
    output, messages = capsys.readouterr()
    values = list(map(float, output.split()))
    assert values == pytest.approx([values[2]] * 3, abs=0.01)
    assert "Using bases other than A, C, G, T and N" in messages


@pytest.mark.parametrize("character", "=*-._[`")
def test_file_with_a_non_alphabetic_base_is_rejected(character):
    Path("b.in").write_text(format_batch([f"AC{character}T"], HAPLOTYPES))
    with pytest.raises(InputError, match="line 2: the bases must be letters"):
        pairhmm.likelihoods("b.in")


def test_zero_bytes_after_the_first_block_are_rejected(monkeypatch):
    monkeypatch.setattr(pairhmm_text, "BLOCK_BYTES", 50)
    Path("b.in").write_text("ACGT ACGT IIII NNNN NNNN ++++\n" * 9 + "\0" * 99)
    with pytest.raises(InputError, match="line 10: found zero bytes"):
        pairhmm.likelihoods("b.in")


def test_sequences_in_no_pair_are_counted():
    Path("b.in").write_text(format_batch(READS, []) + format_batch([], ["A"]) + format_batch(READS, HAPLOTYPES))
    expected = {"reads": {"no haplotype in the region": 2}, "haplotypes": {"no read in the region": 1}}
    stream = pairhmm.stream("b.in")
    stream.write("out")
    for result in (
        stream,
        pairhmm.likelihoods("b.in"),
        pairhmm.likelihoods([Region(READS, 30, []), Region([], 30, ["A"])]),
    ):
        assert result.input_summary.filtered == expected
    Path("b.in").write_text(format_batch(READS, []))
    with pytest.raises(InputError, match=r"all reads in b\.in were filtered out"):
        pairhmm.likelihoods("b.in")
