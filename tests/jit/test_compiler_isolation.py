"""The dependencies that an upgrade of the compilers can break are each in one module."""

import re
from pathlib import Path

import pytest

import genokern

PACKAGE_DIRECTORY = Path(genokern.__file__).parent


@pytest.mark.parametrize(
    ("pattern", "expected_path"),
    [
        (r"from numba\.core|import numba\.core|numba\.core\.|from numba import .*\bcore\b", "jit/numba_internals.py"),
        (r"numba\.cuda\b|from numba import .*\bcuda\b|nvjitlink", "jit/cuda.py"),
    ],
    ids=["private API", "CUDA compiler"],
)
def test_dependency_is_confined_to_one_module(pattern, expected_path):
    paths = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if re.search(pattern, path.read_text())]
    assert paths == [PACKAGE_DIRECTORY / expected_path]
