"""Reading files of known blocks."""

from pathlib import Path

import pytest

from genokern import InputError
from genokern.formats.matrices.biclusters import NamedBlock, read_blocks

HEADER = "block,kind,name,sign\n"


def test_signs_are_parsed_as_numbers():
    Path("blocks").write_text(HEADER + "0,gene,a,1.0\n0,gene,b,\u22121\n0,condition,c,1\n")
    assert read_blocks("blocks") == [NamedBlock(["a"], ["b"], ["c"])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0,gene,g0,(1)\n", "line 2: expected a block"),
        (HEADER + "0,gene,g0,NA\n", "line 2: expected a block"),
        (HEADER + "0,gene,g0,1,-1\n", "line 2: expected a block"),
        (HEADER + "0,gene,g0,1\n0,gene,g1,1,-1\n", "line 3 has 5 fields"),
        ("BC000\tS=4\tPvalue:1 \n Genes [2]: g0 g1 \n Conds [2]: s1 s2 \n  g0:\t1\t1\n", "line 1: .* declares 2 genes"),
    ],
)
def test_invalid_block_is_rejected(text, message):
    Path("blocks").write_text(text)
    with pytest.raises(InputError, match=message):
        read_blocks("blocks")
