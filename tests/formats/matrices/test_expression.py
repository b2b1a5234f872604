"""Matrices from tables in common dialects, from Matrix Market and from objects in memory."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from genokern import InputError
from genokern.io import input_streams
from tests.formats.matrices.helpers import assert_same_matrix, parse_table, read_matrix

FRAME = pd.DataFrame(
    [[1.5, -2.25, 0, 7], [np.nan, 3e-5, 12, -1], [4, 5, np.nan, np.nan], [0.125, 1e20, 2, 3]],
    ["a", "b c", 'd,"e"', "f;é"],
    ["w", "x 1", "y,2", "z"],
)
TSV = FRAME.to_csv(sep="\t")
CSV = FRAME.to_csv(index_label="gene")
DIALECTS = {
    "pandas": TSV,
    "commas": CSV,
    "R": FRAME.to_csv(sep=" ", index_label=False, na_rep="NA", quoting=2),
    "R with tabs": FRAME.to_csv(sep="\t", index_label=False, na_rep="NA"),
    "decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(decimal=","),
    "all quoted": FRAME.to_csv(quoting=1, na_rep="NaN"),
    "other missing value": FRAME.to_csv(na_rep="#N/A"),
    "CRLF and a BOM": "\ufeff" + CSV.replace("\n", "\r\n"),
    "CR": TSV.replace("\n", "\r"),
    "no last line feed": TSV.rstrip("\n"),
    "titles and empty rows": "Counts, May, by lane, raw\n,,,,\n\n" + CSV.replace("\nb c", "\n,,,,\n\nb c") + ",,\n",
    "comments": "!note\tone\ttwo\tthree\tfour\n" * 200 + "!begin\n#" + TSV + "!end\n",
    "trailing separators": TSV.replace("\n", "\t\n"),
    "trailing separators in rows only": CSV.replace("\n", ",\n").replace("z,", "z"),
    "padding": FRAME.to_csv(sep="|").replace("|", " | "),
    "leading text column": FRAME.assign(about="text").iloc[:, [4, 0, 1, 2, 3]].to_csv(),
    "trailing text column": FRAME.assign(note=["a, b", "", "c", "d"]).to_csv(),
    "row numbers": FRAME.reset_index().to_csv(),
    "gzip": gzip.compress(TSV.encode()),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialect_gives_the_same_matrix(dialect):
    assert_same_matrix(parse_table(DIALECTS[dialect])[0], FRAME)


def test_values_and_line_numbers_are_correct_across_blocks(monkeypatch):
    monkeypatch.setattr(input_streams, "CHUNK_BYTES", 999)
    expected = pd.DataFrame(np.random.default_rng(1).normal(size=(9000, 4)))
    text = expected.to_csv(lineterminator="\r\n")
    assert_same_matrix(parse_table(text)[0], expected)
    with pytest.raises(InputError, match="line 9002 has 2 values"):
        parse_table(text + "x,1,2\r\n")


@given(
    numbers=st.lists(st.floats(allow_nan=False) | st.floats(-99, 99, width=32), min_size=3),
    format_spec=st.sampled_from(["", ".3e", ".25f"]),
)
def test_numbers_are_rounded_to_float64_and_then_float32(numbers, format_spec):
    with np.errstate(over="ignore"):
        singles = np.array(numbers, np.float32)
        ties = (singles.astype(np.float64) + np.nextafter(singles, np.float32(0))) / 2
        cells = [format(number, format_spec) for number in numbers + ties.tolist()]
        expected = np.array([float(cell) for cell in cells], np.float32)
    lines = [["gene", *(f"c{column}" for column in range(len(cells)))], ["a", *cells], ["b", *cells]]
    actual, _ = parse_table("\n".join(map("\t".join, lines)))
    np.testing.assert_array_equal(actual.iloc[1], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a b\nc d\n", "not a table of numbers"),
        (TSV.replace("12.0", "twelve"), "line 3, column y,2: 'twelve' is not a number"),
        (TSV.replace("12.0", "1,234.5"), "without thousands separators"),
        ("g\ta\tb\tc\nx\t1,234\t5\t6\ny\t7\t8\t9\n", "may separate thousands"),
        ("g;a;b;c\nx;1.234;5,5;6\ny;7;8;9\n", "may separate thousands"),
        (CSV + "g,1,2,3,4,5\n", "line 6 has 5 values, but the header names 4"),
        ("a\t1.5\t0.2\t3\nb\t1\t2\t3\nc\t4\t5\t6\n", "line 1: this line appears to be data"),
        (TSV.encode("utf-16"), "UTF-16"),
        ("%%MatrixMarket matrix coordinate real general\n3 3 2\n1 1 1\n", "as Matrix Market"),
        ("%%MatrixMarket matrix coordinate real general\n3 3 99999999999999\n", "memory"),
    ],
)
def test_invalid_file_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text)


@pytest.fixture
def counts():
    values = np.random.default_rng(2).poisson(0.4, (6, 9)).astype(np.float32)
    return pd.DataFrame(values, [f"G{row}" for row in range(6)], [f"cell-{column}" for column in range(9)])


@pytest.mark.parametrize("prefix", ["", "GSM1_"])
def test_compressed_10x_directory_is_read(counts, prefix):
    matrix_stream = io.BytesIO()
    scipy.io.mmwrite(matrix_stream, scipy.sparse.coo_array(counts.astype(int)))
    contents_by_name = {
        "matrix.mtx": matrix_stream.getvalue(),
        "features.tsv": "".join(f"ID{gene}\t{gene}\tGene Expression\n" for gene in counts.index).encode(),
        "barcodes.tsv": "\r\n".join(counts).encode(),
    }
    Path("10x").mkdir()
    for name, content in contents_by_name.items():
        Path("10x", f"{prefix}{name}.gz").write_bytes(gzip.compress(content))
    assert_same_matrix(read_matrix("10x")[0], counts)
    with pytest.raises(InputError, match="has 6 lines"):
        read_matrix("10x", transpose=True)


@pytest.mark.filterwarnings("ignore")
def test_anndata_has_genes_as_columns(counts):
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(scipy.sparse.csr_matrix(counts.T), counts.T[[]], counts[[]])
    cells.write_h5ad("cells.h5ad")
    assert_same_matrix(read_matrix(cells)[0], counts)
    assert_same_matrix(read_matrix("cells.h5ad")[0], counts)


def test_sparse_dataframe_is_read(counts):
    assert_same_matrix(read_matrix(counts.astype(pd.SparseDtype(np.float32, 0)))[0], counts)


def test_transpose_swaps_the_axes(counts):
    assert_same_matrix(read_matrix(counts.T, transpose=True)[0], counts)
    assert_same_matrix(parse_table(counts.T.to_csv(), transpose=True)[0], counts)
