import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import InputError
from genokern.formats.reads import query_tables
from genokern.input_summary import InputSummary

KMER = "ACGTTGCAACGTACG"
OTHER_FIELDS = ["", "7", "probe_000000001", "chr1:100000-200000", "tag", "# note", "a b", "a,b", "µ", "ACGTTGCAACGTA"]
OTHER_FIELDS += [KMER, f"{KMER}\u00a0", f"'{KMER}'", f"{KMER}_1", " ", "ACG TTG CAA CGT ACG"]
SEQUENCE_FIELDS = [KMER, KMER, KMER.lower(), KMER + "NN", KMER + "RY", KMER[1:], KMER.replace("T", "U")]


def create_field_strategy(values):
    return st.builds(str.format, st.sampled_from(["{}", "{}", '"{}"']), st.sampled_from(values))


def read_table(text, k):
    """Return the sequences and the summary of the table `text`, or its error message."""
    summary = InputSummary()
    try:
        return list(query_tables.read_table_sequences([(text, 0)], "table", k, summary)), summary
    except InputError as error:
        return str(error)


@settings(max_examples=500)
@given(
    st.lists(st.tuples(*map(create_field_strategy, [OTHER_FIELDS, SEQUENCE_FIELDS, OTHER_FIELDS])), max_size=3),
    st.sampled_from("\t;,| "),
    st.sampled_from([1, 3, 15]),
)
def test_row_pattern_gives_the_result_of_the_dialect(rows, separator, k):
    text = "".join(separator.join(row) + "\n" for row in [("p1", KMER, "1")] * 4 + rows).encode()
    actual = read_table(text, k)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(query_tables, "_compile_row_pattern", lambda *_: re.compile("(?!)"))
        assert actual == read_table(text, k)


@pytest.mark.parametrize("line", [f"probe_000000001,{KMER},12", f'"7","{KMER}",', f"chr1:100000-200000,{KMER},tag"])
def test_common_rows_match_the_row_pattern(line):
    assert query_tables._compile_row_pattern(",", 3, 1, 15).fullmatch(line)["bases"] == KMER


def test_invalid_utf8_is_error_with_line_number():
    assert "table, line 2: the text is not valid UTF-8" in read_table(f"name,kmer\nµ,{KMER}\n".encode("cp1252"), 15)
