from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import InputError, search
from tests.helpers import generate_bases
from tests.search.helpers import INDEX_KINDS, write_documents


@pytest.fixture(params=INDEX_KINDS)
def index_bytes(request):
    path = Path(f"i.cobs_{request.param}")
    directory = write_documents([[generate_bases(20, seed)] for seed in range(11)])
    search.build(directory, path, k=15, page_size=1 if request.param == "compact" else None)
    return path.read_bytes()


def test_index_of_any_other_length_is_rejected(index_bytes):
    prefixes = [index_bytes[:length] for length in range(len(index_bytes))]
    for data in [*prefixes, index_bytes + b"\0"]:
        Path("corrupt").write_bytes(data)
        with pytest.raises(InputError, match=r"^corrupt is (corrupt or truncated|not a COBS index)"):
            search.Index("corrupt")


@pytest.mark.parametrize("kind", INDEX_KINDS)
def test_index_with_a_zeroed_end_is_rejected(kind):
    path = Path(f"i.cobs_{kind}")
    search.build(write_documents([[generate_bases(1000, seed)] for seed in range(40)]), path)
    path.write_bytes(path.read_bytes()[:-4096] + bytes(4096))
    with pytest.raises(InputError, match=f"^{path} is corrupt or truncated"):
        search.Index(path)


@settings(max_examples=200)
@given(position=st.integers(0, 160), byte=st.integers(0, 255))
def test_index_with_one_changed_byte_is_rejected_or_can_be_queried(index_bytes, position, byte):
    data = bytearray(index_bytes)
    data[position % len(data)] = byte
    # The previous example's file may still be mapped.
    Path("changed").unlink(missing_ok=True)
    Path("changed").write_bytes(data)
    try:
        index = search.Index("changed")
    except InputError:
        return
    assert len(index.query(generate_bases(1100), threshold=0)) == len(index)
