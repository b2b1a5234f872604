import io

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genokern.formats.tables.escaping import escape_name, remove_formula_guard
from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import FixedColumn, format_header, format_rows


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rs12-3", "rs12-3"),
        ("-", "-"),
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("+x", "'+x"),
        ("-x", "'-x"),
        ("a\tb\r\n", r"a\tb\r\n"),
        ('"5 prime', '"""5 prime"'),
        ('=HYPERLINK("x")', '"\'=HYPERLINK(""x"")"'),
    ],
)
def test_formulas_control_characters_and_quotes_are_escaped(name, expected):
    assert escape_name(name) == expected


@pytest.mark.parametrize("name", ["=1+1", "-x", "'quoted'", "'", "gene"])
def test_formula_guard_is_reversible(name):
    assert remove_formula_guard(escape_name(name)) == name


@given(st.lists(st.text('aaaaaaé =+-@"\t\n\r', min_size=1, max_size=80), min_size=1, max_size=9))
def test_table_with_any_names_is_rectangular(names):
    columns = [Strings.from_values(names), FixedColumn(np.arange(len(names)))]
    table = format_header(["name", "index"]) + bytes(format_rows(columns, len(names)))
    assert table.decode().split("\n")[1:-1] == [f"{escape_name(name)}\t{index}" for index, name in enumerate(names)]
    assert pandas.read_csv(io.BytesIO(table), sep="\t")["index"].tolist() == list(range(len(names)))
