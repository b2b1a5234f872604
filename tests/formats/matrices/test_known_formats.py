"""Formats that are recognized by their signature."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from genokern import InputError
from tests.formats.matrices.helpers import (
    assert_same_matrix,
    create_frame,
    create_planted_frame,
    parse_table,
    read_matrix,
)

COUNTS = create_frame(3, 4, has_integers=True)
GEO_COUNTS = COUNTS.rename(columns=lambda name: f"GSM{name[1:]}")
FEATURECOUNTS_HEADER = "Geneid\tChr\tStart\tEnd\tStrand\tLength"
FEATURECOUNTS_ROW = "{}\tchr1;chr1\t11;51\t30;90\t+;+\t60"


def format_table(header, row, extra_lines=(), frame=COUNTS, header_suffix="", row_suffix=""):
    """Return `frame` after the leading fields `header` and `row`, in which `{}` is the gene."""
    lines = ["\t".join([header, *frame.columns]) + header_suffix, *extra_lines]
    lines += ["\t".join([row.format(gene), *map(str, values)]) + row_suffix for gene, values in frame.iterrows()]
    return "\n".join(lines) + "\n"


GCT_12 = "#1.2\n3\t4\n" + format_table("Name\tDescription", "{}\t7157")
GCT_13 = "#1.3\n3\t4\t2\t2\n" + format_table(
    "id\tx\ty", "{}\tG\t5017", ["a\tna\tna\t0\t0\t10\t10", "b\t-666\t-666\tMCF7\tHL60\tA375\tPC3"]
)
SERIES_MATRIX = (
    '!Series_title\t"A study"\n\n!Sample_title\t"a"\t"b"\t"c"\t"d"\n!series_matrix_table_begin\n'
    + format_table('"ID_REF"', '"{}"', frame=GEO_COUNTS)
    + "!series_matrix_table_end\n"
)
DATASET = (
    "^DATABASE = Geo\n!Database_name = GEO\n^DATASET = GDS1\n#ID_REF = Platform identifier\n!dataset_table_begin\n"
    + format_table("ID_REF\tIDENTIFIER", "{}\t43891", (), GEO_COUNTS, "\tGI\tGene title", "\t1753221\tkinase")
    + "!dataset_table_end\n"
)
TABLES = {
    "GCT 1.2": ("GCT 1.2", GCT_12),
    "GCT 1.2 saved as CSV": ("GCT 1.2", GCT_12.replace("#1.2", "#1.2,,,,,").replace("\t", ",")),
    "GCT 1.3": ("GCT 1.3", GCT_13),
    "GCT 1.3 without metadata": ("GCT 1.3", "#1.3\r\n3\t4\t0\t0\r\n" + format_table("id", "{}")),
    "GCT 1.3 with long metadata": (
        "GCT 1.3",
        "#1.3\n3\t4\t0\t1200\n" + format_table("id", "{}", ["a\t1\t2\t3\t4"] * 1200),
    ),
    "PCL": ("PCL", format_table("YORF\tNAME\tGWEIGHT", "{}\tkinase\t1", ["EWEIGHT\t\t\t1\t1\t1\t1"])),
    "PCL with orders": (
        "PCL",
        format_table("UID\tGWEIGHT\tGORDER", "{}\t1\t2", ["EWEIGHT\t\t\t1\t1\t1\t1", "EORDER\t\t\t1\t2\t3\t4"]),
    ),
    "CDT": (
        "CDT",
        format_table(
            "GID\tYORF\tNAME\tGWEIGHT",
            "GENE1X\t{}\tkinase\t1.0",
            ["AID\t\t\t\tARRY0X\tARRY1X\tARRY2X\tARRY3X", "EWEIGHT\t\t\t\t1\t1\t1\t1"],
        ),
    ),
    "featureCounts": (
        "featureCounts",
        '# Program:featureCounts v2.0.1; Command:"featureCounts"\n'
        + format_table(FEATURECOUNTS_HEADER, FEATURECOUNTS_ROW),
    ),
    "featureCounts without comment": (
        "featureCounts",
        format_table(FEATURECOUNTS_HEADER + "\tgene_name\tlevel", "{}\t1\t11\t30\t+\t20\tTP53\t2"),
    ),
    "featureCounts with attributes": (
        "featureCounts",
        '# Program:featureCounts v2.0.3; Command:"featureCounts" "--extraAttributes" "tag,support" "-o" "x"\n'
        + format_table(FEATURECOUNTS_HEADER + "\ttag\tsupport", FEATURECOUNTS_ROW + "\tbasic\t5"),
    ),
    "series matrix": ("GEO series matrix", SERIES_MATRIX),
    "dataset": ("GEO SOFT dataset", DATASET),
}


@pytest.mark.parametrize("name", TABLES)
def test_format_gives_only_its_samples(name):
    format_name, text = TABLES[name]
    actual, summary = parse_table(text)
    assert_same_matrix(actual, GEO_COUNTS if "GEO" in format_name else COUNTS)
    assert summary.inferred["format"] == format_name
    assert "comment" not in summary.filtered.get("rows", {})


def test_featurecounts_attributes_end_at_the_first_alignment_file():
    expected = COUNTS.add_suffix(".bam")
    text = format_table(FEATURECOUNTS_HEADER + "\tsupport", FEATURECOUNTS_ROW + "\t5", frame=expected)
    assert_same_matrix(parse_table(text)[0], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GCT_12[: GCT_12.index("g2")], "has 2 rows, but line 2 declares 3"),
        (GCT_13.replace("3\t4\t2\t2", "3\t4\t1\t2"), "line 3: the header has 7 fields, but line 2 declares 6"),
        (GCT_13.replace("3\t4\t2\t2", "3\t4\t2\t1"), "line 5, column s1: 'MCF7'"),
        (GCT_13[: GCT_13.index("b\t")], "truncated"),
        ("#1.3\nid\ts1\n", "line 2: GCT 1.3 needs 4 dimensions"),
        (SERIES_MATRIX[: SERIES_MATRIX.index('"g2"')], "truncated: the line !series_matrix_table_end"),
        (SERIES_MATRIX[: SERIES_MATRIX.index('"g0"')] + "!series_matrix_table_end\n", "supplementary files"),
        ("^PLATFORM = GPL1\n!platform_table_begin\nID\ta\tb\tc\n1\t2\t3\t4\n", "line 2: a GEO platform table"),
    ],
)
def test_specification_violation_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text)


def create_features():
    """Return counts whose first rows are not genes, and the type of each row."""
    genes = create_planted_frame()
    others = genes.iloc[:2].set_axis(["CD3_TotalSeqB", "chr1:1-9"])
    return pd.concat([others, genes]), ["Antibody Capture", "Peaks"] + ["Gene Expression"] * len(genes)


def write_10x_directory(frame, feature_types):
    Path("10x").mkdir()
    scipy.io.mmwrite("10x/matrix.mtx", scipy.sparse.coo_array(frame))
    lines = (f"ID{name}\t{name}\t{kind}\n" for name, kind in zip(frame.index, feature_types, strict=True))
    Path("10x/features.tsv").write_text("".join(lines))
    Path("10x/barcodes.tsv").write_text("\n".join(frame.columns))


def test_10x_directory_gives_only_gene_expression():
    frame, feature_types = create_features()
    write_10x_directory(frame, feature_types)
    actual, summary = read_matrix("10x")
    assert_same_matrix(actual, frame[2:])
    assert summary.filtered == {"features": {"Antibody Capture": 1, "Peaks": 1}}


def test_10x_directory_without_genes_is_read():
    write_10x_directory(COUNTS, ["Antibody Capture"] * 3)
    assert_same_matrix(read_matrix("10x")[0], COUNTS)


@pytest.mark.filterwarnings("ignore")
def test_anndata_gives_only_gene_expression():
    anndata = pytest.importorskip("anndata")
    frame, feature_types = create_features()
    cells = anndata.AnnData(frame.T.to_numpy(), frame.T[[]], frame[[]].assign(feature_types=feature_types))
    cells.write_h5ad("cells.h5ad")
    assert_same_matrix(read_matrix("cells.h5ad")[0], frame[2:])


def test_integer_matrix_market_preserves_exponents_and_fractions():
    text = "%%MatrixMarket matrix coordinate integer general\n% a, b\n3 3 3\n1 1 1e+05\n\n2 2 2.5\r\n3 3 NaN"
    np.testing.assert_array_equal(parse_table(text)[0], np.diag([1e5, 2.5, np.nan]))


@pytest.mark.parametrize("entry", ["2 2 2,5", "2 2 1 234", "2 2 1.5x", "2 2 1D3"])
def test_matrix_market_entry_with_trailing_text_is_rejected(entry):
    with pytest.raises(InputError, match="line 4: expected 3 plain numbers"):
        parse_table(f"%%MatrixMarket matrix coordinate real general\n3 3 2\n1 1 1\n{entry}\n")


def test_workbook_is_rejected():
    with zipfile.ZipFile("book.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(InputError, match=r"book\.xlsx is a workbook"):
        read_matrix("book.xlsx")


def test_cell_ranger_hdf5_is_rejected():
    h5py = pytest.importorskip("h5py")
    with h5py.File("matrix.h5", "w") as file:
        file["matrix/data"] = [1, 2, 3]
    with pytest.raises(InputError, match=r"matrix\.h5 is HDF5 but not AnnData.*Matrix Market"):
        read_matrix("matrix.h5")
