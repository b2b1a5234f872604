"""Real data and edge cases, compared with the outputs of QUBIC."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest

from genokern import InputError, bicluster
from genokern.cli import run_command

BASE_CASE_VARIANTS = [
    "base.tsv",
    "crlf.tsv",
    "no_corner.tsv",
    "empty_corner.tsv",
    "na.tsv",
    "empty_cell.tsv",
    "blank_last_line.tsv",
    "long_names.tsv",
    "space_names.tsv",
    "comma.csv",
    "quoted.csv",
]


@pytest.fixture
def data_directory(reference):
    return reference / "bicluster" / "data"


@pytest.fixture
def case_directory(reference):
    return reference / "bicluster" / "cases"


def read_gzip(path):
    return gzip.decompress(path.read_bytes())


def remove_p_values_and_path(text):
    return re.sub(rb"Pvalue:\S+|Datafile .*:", b"", text)


def test_yeast_blocks_and_symbols_equal_qubic(data_directory, device):
    arguments = ["--format", "qubic", "-o", "blocks", "--symbols", "symbols", "--device", device]
    assert run_command(["bicluster", str(data_directory / "yeast.tsv.gz"), *arguments]) == 0
    assert Path("symbols").read_bytes() == read_gzip(data_directory / "yeast.tsv.chars.gz")
    expected = read_gzip(data_directory / "yeast.tsv.lex.blocks.gz")
    assert remove_p_values_and_path(Path("blocks").read_bytes()) == remove_p_values_and_path(expected)


def test_yeast_bounds_equal_qubic(data_directory):
    expected = re.findall(r"low=(\S+), up=(\S+);", read_gzip(data_directory / "yeast.tsv.rules.gz").decode())
    actual = bicluster.find(data_directory / "yeast.tsv.gz", max_blocks=1).symbols.bounds
    np.testing.assert_allclose(actual, np.array(expected, float), rtol=0, atol=5.1e-6)


@pytest.mark.parametrize("name", BASE_CASE_VARIANTS)
def test_file_variant_gives_the_base_block(case_directory, name):
    (block,) = bicluster.find(case_directory / name, quantile=0.25, min_width=3)
    assert block.rows.tolist() == [0, 1, 2, 3, 4]
    assert block.signs.tolist() == [1, 1, 1, 1, -1]
    assert block.conditions == [f"c{number}" for number in range(1, 7)]
    assert block.pattern.tolist() == [1, 1, 1, -1, -1, -1]
    assert len(block.genes[0]) == {"long_names.tsv": 203, "space_names.tsv": 6}.get(name, 2)


@pytest.mark.parametrize("name", ["sparse.tsv", "sparse.mtx"])
def test_sparse_and_dense_files_give_the_same_block(case_directory, name):
    (block,) = bicluster.find(case_directory / name, quantile=0.25, min_width=3)
    assert block.rows.tolist() == [0, 1, 2, 3]
    assert block.columns.tolist() == [0, 1, 2]
    assert block.pattern.tolist() == [1, 1, 1]


def test_gene_indices_exceed_int16(case_directory):
    (block,) = bicluster.find(case_directory / "many_genes.tsv.gz", discrete=True, min_width=3)
    assert block.genes == [f"g{number}" for number in range(32997, 33001)]
    assert len(block.columns) == 6


def test_short_row_is_rejected(case_directory):
    with pytest.raises(InputError, match=r"line 4 has \d+ values"):
        bicluster.find(case_directory / "short_row.tsv")


def test_matrix_without_seeds_gives_a_header_and_a_warning(case_directory, capsys):
    assert (
        run_command(["bicluster", str(case_directory / "no_seeds.tsv"), "-q", "0.25", "-k", "3", "--plot", "plot.png"])
        == 0
    )
    output, messages = capsys.readouterr()
    assert output == "block\tkind\tname\tsign\tagreement\tgenes\tconditions\tconsistency\tp_value\n"
    assert "No block was found from seeds with at least 3 common symbols; lower -k or raise -q" in messages
