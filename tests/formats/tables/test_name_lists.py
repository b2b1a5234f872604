from pathlib import Path

import pytest

from genokern import InputError
from genokern.formats.tables.name_lists import read_names, read_sets


def write_list(text):
    Path("list").write_bytes(text.encode())
    return "list"


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nMYC\nHLA-A\n",
        "\ufeff# up\r\nTP53\r\n\r\n MYC \r\nHLA-A",
        '"TP53";1,5\n"MYC";2\n;\n"HLA-A";0,5\n',
        "TP53\ttumour protein, p53\nMYC\nHLA-A\n",
        ",TP53\n,MYC\n,HLA-A\n",
        "TP53, MYC, HLA-A\n",
        "TP53\tMYC\tHLA-A\n",
    ],
)
def test_read_names_accepts_every_separator_and_line_ending(text):
    assert read_names(write_list(text)) == ["TP53", "MYC", "HLA-A"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"","x"\n"1","TP53"\n"2","MYC"\n', ["x", "TP53", "MYC"]),
        ("TP53|7157\nMYC|4609\n", ["TP53|7157", "MYC|4609"]),
        ("gene A\n'=B\n", ["gene A", "=B"]),
        ("rs1\nrs2;rs3\nrs4\nrs5\n", ["rs1", "rs2;rs3", "rs4", "rs5"]),
        ("\n", []),
    ],
)
def test_read_names_does_not_split_names(text, expected):
    assert read_names(write_list(text)) == expected


def test_read_sets_accepts_plink_sets_and_plain_lists():
    assert read_sets(write_list("first\nrs1 rs2\nEND\n\nsecond\nrs3\nEND\n")) == [["rs1", "rs2"], ["rs3"]]
    assert read_sets(write_list("rs1 rs2\nrs3\trs4\n")) == [["rs1", "rs2", "rs3", "rs4"]]


def test_truncated_set_file_raises_error():
    with pytest.raises(InputError, match="line 5: the last set has no END"):
        read_sets(write_list("first\nrs1\nEND\nsecond\nrs3\n"))
