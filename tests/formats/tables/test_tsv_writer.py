import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genokern.formats.tables.fields import Strings
from genokern.formats.tables.tsv_writer import ExponentialColumn, FixedColumn, format_rows

ROWS = st.tuples(st.text("aé.", max_size=50), st.integers(-(2**50), 2**50), st.integers(1, 99_999))


@given(st.lists(ROWS, max_size=9))
def test_format_rows_matches_python_formatting(rows):
    names = [row[0] for row in rows]
    integers = np.array([row[1] for row in rows])
    fractions = integers // 99 / 1000
    p_values = np.array([row[2] for row in rows]) * 1e-30
    columns = [
        Strings.from_values(names),
        FixedColumn(integers),
        FixedColumn(fractions, 3),
        ExponentialColumn(np.log(p_values), 4),
    ]
    expected = "".join(map("{}\t{}\t{:.3f}\t{:.4e}\n".format, names, integers, fractions, p_values))
    assert bytes(format_rows(columns, len(rows))).decode() == expected


@pytest.mark.parametrize("decimals", [0, 3, 7, 12])
def test_numbers_of_every_digit_count_match_printf(decimals):
    integers = np.array([value for power in range(16) for value in (10**power - 1, 10**power, 7 * 10**power + 5)])
    values = integers[integers < 2**50] / 10**decimals
    actual = bytes(format_rows([FixedColumn(values, decimals)], len(values))).split()
    assert actual == [b"%.*f" % (decimals, value) for value in values]


def test_underflowing_infinite_and_missing_values_are_formatted():
    columns = [
        ExponentialColumn(np.array([math.log(2.5) - 5000 * math.log(10), -1e-9, np.nan]), 2),
        FixedColumn(np.array([-np.inf, 0, np.nan]), 1),
    ]
    assert bytes(format_rows(columns, 3)) == b"2.50e-5000\t-inf\n1.00e+00\t0.0\nNA\tNA\n"
