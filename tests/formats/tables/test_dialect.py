import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from genokern import InputError
from genokern.formats.tables.dialect import read_rows


def read_fields(text, allow_whitespace=True):
    Path("table").write_bytes(text.encode())
    return [row.fields for row in read_rows("table", allow_whitespace)]


@given(
    st.lists(st.lists(st.text('ab1é"', min_size=1, max_size=4).map("x".__add__), min_size=3, max_size=3), min_size=1),
    st.sampled_from("\t;,| "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_output_of_csv_writer_is_read_back(rows, separator, quoting, line_ending, encoding):
    with Path("table").open("w", newline="", encoding=encoding) as stream:
        csv.writer(stream, delimiter=separator, quoting=quoting, lineterminator=line_ending).writerows(rows)
    assert [row.fields for row in read_rows("table")] == rows


@pytest.mark.parametrize(
    ("text", "expected_last_row"),
    [
        ("id;a;b\ns1;1,5;2,5\ns2;0,5;3,5\n", ["s2", "0,5", "3,5"]),
        ("id a b\ns1 1,5 2,5\ns2 0,5 3,5\n", ["s2", "0,5", "3,5"]),
        ("id,a\nA;B,1\nC;D;E,2\n", ["C;D;E", "2"]),
        ("id a b\nTP53|7157 1 2\nMYC|4609 3 4\n", ["MYC|4609", "3", "4"]),
        ("id\ta\tb\nPatient 1\t\t2\nPatient 2\t\t3\n", ["Patient 2", "", "3"]),
        ("FID IID x\nf1\ts1\t1\nf2  s2\t2\n", ["f2", "s2", "2"]),
        ("Results; final, checked\n\n,,\nid,a,b\ns1,1,2\n", ["s1", "1", "2"]),
        ('id,a\n"Smith, J" , 2\n', ["Smith, J", "2"]),
        ("rs1\nrs2\nrs3\nrs4;rs5\n", ["rs4;rs5"]),
        ("# a, b\n" * 500 + "id;a\ns1;2\n", ["s1", "2"]),
    ],
)
def test_separator_is_the_one_with_consistent_field_counts(text, expected_last_row):
    assert read_fields(text)[-1] == expected_last_row


def test_names_can_contain_spaces():
    assert read_fields("gene A\ngene B\n", allow_whitespace=False) == [["gene A"], ["gene B"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'id,a\n\ns1,1\n"s2,2\ns3,3\n', "line 4: a quoted field"),
        ("id,a\nJosé,1\n".encode("cp1252"), "line 2: the text is not valid UTF-8"),
        ("id,a\ns1,1\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_invalid_text_raises_error_with_cause(content, message):
    Path("table").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_rows("table")
