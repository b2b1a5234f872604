"""Headers, names, annotations and summaries of plain tables: each gives the clean matrix or an error with its line."""

import numpy as np
import pandas as pd
import pytest

from genokern import InputError
from genokern.io import input_streams
from tests.formats.matrices.helpers import (
    assert_same_matrix,
    create_frame,
    format_tsv,
    insert_line,
    parse_table,
    read_matrix,
)

FRAME = create_frame()
COUNTS = create_frame(has_integers=True)
TSV = format_tsv(FRAME)
NO_CORNER = format_tsv(FRAME, index_label=False)
ENTREZ_IDS = [7157, 672, 1956, 4609, 348, 7124]


def prepend_columns(frame, **columns):
    return pd.concat([pd.DataFrame(columns, frame.index), frame], axis=1)


def append_rows(frame, **rows):
    return pd.concat([frame, pd.DataFrame(rows, frame.columns).T]).rename_axis("gene")


CLEAN_TABLES = {
    "group row below the header": insert_line(TSV, 2, "group\tctrl\tctrl\ttreat\ttreat"),
    "group row above the header": insert_line(TSV, 1, "group\tctrl\tctrl\ttreat\ttreat"),
    "group row below a commented header": "#" + insert_line(TSV, 2, "group\tctrl\tctrl\ttreat\ttreat"),
    "group row below a header without corner": insert_line(NO_CORNER, 2, "group\tctrl\tctrl\ttreat\ttreat"),
    "merged group cells": insert_line(TSV, 1, "\tctrl\t\ttreat\t"),
    "numeric annotation rows": insert_line(insert_line(TSV, 2, "batch\t1\t1\t2\t2"), 3, "Age\t31\t45\t52\t28"),
    "unit row": insert_line(TSV, 2, "\tTPM\tTPM\tTPM\tTPM"),
    "unit row of dashes": insert_line(TSV, 2, "\t-\t-\t-\t-"),
    "repeated header": insert_line(TSV, 5, "gene\ts1\ts2\ts3\ts4"),
    "summary rows": format_tsv(append_rows(FRAME, Total=FRAME.sum(), Mean=FRAME.mean(), SD=FRAME.std())),
    "range rows": format_tsv(append_rows(FRAME, Max=FRAME.max(), Min=FRAME.min())),
    "failed summary row": TSV + "Average\t#DIV/0!\t1\t2\t3\n",
    "HTSeq counters": TSV + "__no_feature\t9\t8\t7\t6\n__alignment_not_unique\t1\t2\t3\t4\n",
    "STAR counters": insert_line(insert_line(TSV, 2, "N_unmapped\t9\t8\t7\t6"), 3, "N_noFeature\t1\t2\t3\t4"),
    "summary columns": format_tsv(FRAME.assign(Total=FRAME.sum(axis=1), mean=FRAME.mean(axis=1), sd=1.5)),
    "group mean between conditions": format_tsv(FRAME.assign(ctrl_mean=2.5).iloc[:, [0, 1, 4, 2, 3]]),
    "test statistics": format_tsv(FRAME.assign(baseMean=5.5, log2FoldChange=-1.5, pvalue=0.01, padj=np.nan)),
    "coordinates": format_tsv(prepend_columns(FRAME, Start=100, End=900)),
    "numeric chromosome and strand": format_tsv(prepend_columns(FRAME, chr=[1, 2, 3, 4, "X", 6], strand=-1)),
    "length": format_tsv(FRAME.assign(**{"Gene length (bp)": 1500})),
    "Entrez IDs": format_tsv(prepend_columns(FRAME, ENTREZID=ENTREZ_IDS, about="text")),
    "BED columns before the names": format_tsv(
        prepend_columns(FRAME.reset_index(), **{"#chr": "chr1", "start": 5, "end": 9}), index=False
    ),
    "names in the last column": format_tsv(FRAME.assign(gene=FRAME.index), index=False),
    "row numbers saved twice": prepend_columns(FRAME.reset_index(), **{"Unnamed: 0": range(6)}).to_csv(),
    "trailing separators without corner": NO_CORNER.replace("\n", "\t\n"),
    "R's header padded by a spreadsheet": NO_CORNER.replace("\n", "\t\n", 1),
    "empty first column": "".join(f"\t{line}\n" for line in TSV.splitlines()),
    "empty column between conditions": format_tsv(FRAME.assign(**{"": ""}).iloc[:, [0, 1, 4, 2, 3]]),
    "padded comments": "# exported\t\t\t\t\n" + insert_line(TSV, 4, "# checked\t\t\t\t"),
    "title with a number": "Experiment,2024,,,\n" + FRAME.to_csv(),
    "title of as many words": "Counts of the first lane\n\n" + TSV.replace("\t", " "),
    "title of one word fewer": "Counts of lane one\n" + TSV.replace("\t", " "),
    "commented header with spaces": "# seed = 0\n# " + TSV.replace("\t", " "),
    "empty line after each line": TSV.replace("\n", "\r\r\n"),
    "decimal commas between spaces": NO_CORNER.replace("\t", " ").replace(".", ","),
}


@pytest.mark.parametrize("name", CLEAN_TABLES)
def test_table_gives_the_clean_matrix(name):
    assert_same_matrix(parse_table(CLEAN_TABLES[name])[0], FRAME)


INVALID_TABLES = {
    "spreadsheet errors in the first row": (insert_line(TSV, 2, "x" + "\t#DIV/0!" * 4), "line 2.*spreadsheet error"),
    "spreadsheet errors in a column": (format_tsv(FRAME.assign(s4="#REF!")), "line 2, column s4.*spreadsheet error"),
    "two headers with distinct names": (insert_line(TSV, 2, "x\tAnn\tBob\tCy\tDi"), "line 2: this line and line 1"),
    "second header of numbers": (insert_line(TSV, 2, "time\t0\t1\t2\t4"), "line 2: this line and line 1"),
    "unnamed second header": (insert_line(TSV, 2, "\t0\t0\t10\t10"), "line 2: only this row has no name"),
    "unnamed total": (TSV + "\t50\t51\t52\t53\n", "line 8: only this row has no name"),
    "counts without header": (format_tsv(COUNTS, header=False), "line 1: .*add a header"),
    "sorted counts without header": ("A1BG\t0\t0\t0\t0\n" + format_tsv(COUNTS, header=False), "line 1: .*add a header"),
    "increasing counts without header": ("ACTB\t1\t2\t3\t4\n" + format_tsv(COUNTS, header=False), "add a header"),
    "missing values without header": ("x\tNA\tNA\tNA\tNA\n" + format_tsv(FRAME, header=False), "add a header"),
    "title without header": ("Counts of all of our genes\n" + COUNTS.to_csv(sep=" ", header=False), "add a header"),
    "header without one name": (TSV.replace("\ts4", ""), "line 2 has 4 values, but the header names 3"),
    "unnamed column": (TSV.replace("s2", ""), "line 1: column 3 has no valid name"),
    "unnamed last column": (TSV.replace("s4", "").replace("gene", "Compound"), "line 1: the header has 4 names"),
    "integers that may be IDs": (format_tsv(COUNTS.rename(columns={"s1": "liver"}), index=False), "IDs or values"),
    "single coordinate column": (format_tsv(prepend_columns(FRAME, Start=100)), "line 1: 'Start' may be a coordinate"),
    "units in the first condition": (format_tsv(FRAME.assign(s1="12 mg")), "line 2, column s1"),
    "mostly undetected condition": (format_tsv(FRAME.assign(s4=["n.d."] * 5 + [1.5])), "line 2, column s4"),
    "thousands spaces in a condition": (format_tsv(COUNTS.assign(s1="1 234")), "line 2, column s1.*thousands"),
    "thousands commas": (format_tsv(COUNTS) + "x\t1,234\t5\t6\t7\n", "line 8: the comma .* thousands"),
    "padded thousands commas": (format_tsv(COUNTS) + "x\t1,234 \t5\t6\t7\n", "line 8: the comma .* thousands"),
    "thousands points": (format_tsv(COUNTS) + "x\t1.234\t5\t6\t7\n", "line 8: the point .* thousands"),
    "surplus value before remarks": (COUNTS.assign(note="").to_csv() + "x,1,234,5,6,7,\n", "line 8 has 5 values"),
    "short row before a total": (format_tsv(FRAME.assign(Total=9)) + "x\t1\t2\t3\t6\n", "line 8 has 3 values"),
    "short row with a trailing separator": (TSV.replace("\n", "\t\n") + "x\t1\t2\t3\t\n", "line 8 has 3 values"),
    "Latin-1 name": (TSV.encode() + b"caf\xe9\t1\t2\t3\t4\n", "line 8: the text is not valid UTF-8"),
}


@pytest.mark.parametrize("name", INVALID_TABLES)
def test_invalid_or_ambiguous_table_is_rejected(name):
    text, message = INVALID_TABLES[name]
    with pytest.raises(InputError, match=message):
        parse_table(text)


def test_commented_header_above_numbered_rows_is_used():
    expected = create_frame(6, 3).reset_index(drop=True)
    lines = expected.to_csv(sep=" ", header=False).splitlines()
    actual, summary = parse_table("# seed = 0\n# it s1 s2 s3\n" + "".join(f" {line}\n" for line in lines))
    assert_same_matrix(actual, expected)
    assert summary.inferred["header"] == "line 2"


@pytest.mark.parametrize(
    ("corner", "conditions"),
    [
        ("gene", [1001, 998, 1500, 7]),
        ("", [0.5, 0.1, 2.0, 1.0]),
        ("Compound", [0, 2, 4, 8]),
        (False, [4, 3, 9, 1]),
        ("ORF", ["0", "15min", "1", "6"]),
        ("gene", ["ctrl", "ctrl", "treat", "treat"]),
        ("gene", ["SD", "YPD", "GC", "ALL"]),
        ("gene", ["mean_a", "mean_b", "mean_c", "mean_d"]),
        ("gene", ["0 h", "2 h", "4 h", "8 h"]),
    ],
)
def test_unusual_condition_names_are_preserved(corner, conditions):
    expected = FRAME.set_axis(conditions, axis=1).rename_axis(None)
    assert_same_matrix(parse_table(format_tsv(expected, index_label=corner))[0], expected)


def test_long_series_of_time_points_is_a_header():
    expected = create_frame(6, 7, has_integers=True).set_axis([0, 0.5, 1, 2, 4, 8, 24], axis=1)
    assert_same_matrix(parse_table(prepend_columns(expected, about="x").to_csv(index_label="Compound"))[0], expected)


@pytest.mark.parametrize(
    "genes", [ENTREZ_IDS, ["MAX", "sd", "cv", "#N/A", "", "1-Mar"], ["a", "a", "b|7", "b|7", "c", "d"]]
)
@pytest.mark.parametrize("corner", ["Entrez Gene ID", "", False])
def test_unusual_gene_names_are_preserved(genes, corner):
    expected = COUNTS.set_axis(genes)
    assert_same_matrix(parse_table(format_tsv(expected, index_label=corner))[0], expected)


@pytest.mark.parametrize("frame", [FRAME, COUNTS])
def test_table_without_names_retains_its_first_condition(frame):
    actual, summary = parse_table(frame.to_csv(index=False))
    assert_same_matrix(actual, frame.set_axis(range(1, 7)))
    assert summary.inferred["names"] == "row numbers"


@pytest.mark.parametrize(("label", "first_text_row"), [("symbol", 70), ("about", 70), ("symbol", 1100)])
def test_text_column_that_begins_late_is_skipped(label, first_text_row):
    expected = create_frame(first_text_row + 10, 6)
    texts = [""] * first_text_row + [f"G{index}" for index in range(10)]
    assert_same_matrix(parse_table(format_tsv(prepend_columns(expected, **{label: texts})))[0], expected)


def test_text_after_the_sampled_rows_is_rejected_with_its_line():
    frame = prepend_columns(create_frame(1101), about=[""] * 1100 + ["kinase"])
    with pytest.raises(InputError, match="line 1102, column about: 'kinase' is not a number"):
        parse_table(format_tsv(frame))


def test_transposed_table_swaps_the_reserved_names_of_its_axes():
    table = prepend_columns(append_rows(FRAME.T, Length=FRAME.s1, Total=FRAME.s2), age=40, __no_feature=7)
    assert_same_matrix(parse_table(table.to_csv(index_label="sample"), transpose=True)[0], FRAME)


@pytest.mark.parametrize("chunk_bytes", [50, 2**20])
def test_summary_counts_and_names_what_was_filtered(monkeypatch, chunk_bytes):
    monkeypatch.setattr(input_streams, "CHUNK_BYTES", chunk_bytes)
    table = format_tsv(prepend_columns(FRAME, about="text", Length=5))
    text = "Title\n" + table + "# note\n__ambiguous\t\t\t1\t2\t3\t4\nTotal\t\t\t1\t2\t3\t4\n"
    actual, summary = parse_table(text)
    assert_same_matrix(actual, FRAME)
    assert summary.filtered == {
        "columns": {"text": 1, "annotation": 1},
        "rows": {"unassigned reads": 1, "summary": 1, "comment": 1},
    }
    assert summary.inferred == {
        "format": "table separated by tabs",
        "header": "line 2",
        "names": "column 1 ('gene')",
        "values": "columns 's1' to 's4'",
        "columns without data": "'about', 'Length'",
        "rows without data": "'__ambiguous', 'Total'",
    }


@pytest.mark.parametrize(
    ("frame", "label"),
    [
        (prepend_columns(FRAME, Length=900), "Length"),
        (FRAME.assign(Total=FRAME.sum(axis=1)), "Total"),
        (append_rows(FRAME, __no_feature=FRAME.sum()), "__no_feature"),
    ],
)
@pytest.mark.parametrize("transpose", [False, True])
def test_dataframe_with_annotations_is_rejected(frame, label, transpose):
    with pytest.raises(InputError, match=f"'{label}'; drop them"):
        read_matrix(frame.T if transpose else frame, transpose=transpose)
