import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from genokern.formats.tables.fields import Strings, split_lines


@given(st.text("ab#é \t\r\n", max_size=40))
def test_split_lines_matches_str_split(text):
    numbered_lines = enumerate(re.split("\r\n|\r|\n", text), 1)
    expected = {number: line.split() for number, line in numbered_lines if line.split() and not line.startswith("#")}
    lines = split_lines(text.encode())
    assert lines.line_numbers.tolist() == list(expected)
    assert lines.field_counts.tolist() == list(map(len, expected.values()))
    assert lines.fields.tolist() == [field for fields in expected.values() for field in fields]
    assert lines.fields.to_fixed_width(3).tolist() == [field.encode()[:3] for field in lines.fields.tolist()]


def test_remainder_after_max_splits_is_one_field():
    remainder = "x y\t" * 20 + "z"
    assert split_lines(f"a b {remainder}\r\nc\n".encode(), 2).fields.tolist() == ["a", "b", remainder, "c"]


def test_replace_items_does_not_modify_the_original():
    strings = Strings.from_values(["a", "bb", "c"])
    assert strings.replace_items(np.array([2, 0]), Strings.from_values(["é", ""])).tolist() == ["", "bb", "é"]
    assert strings.tolist() == ["a", "bb", "c"]


def test_file_name_that_is_not_utf8_retains_its_bytes():
    strings = Strings.from_values([b"caf\xe9".decode(errors="surrogateescape")])
    assert strings.text.tobytes() == b"caf\xe9"
    assert strings.tolist() == ["caf\ufffd"]
