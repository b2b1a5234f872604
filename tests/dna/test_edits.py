from hypothesis import given
from hypothesis import strategies as st

from genokern.dna.alignment import list_edits


@given(st.text("AC", max_size=30), st.text("AC", max_size=30))
def test_edits_transform_source_into_target(source, target):
    actual = source
    for edit in reversed(list_edits(source, target)):
        actual = actual[: edit.start] + target[edit.target_start : edit.target_stop] + actual[edit.stop :]
    assert actual == target
