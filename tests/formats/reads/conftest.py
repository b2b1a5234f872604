import pytest

from tests.kmers.conftest import override_budget  # noqa: F401


@pytest.fixture(params=[None, 700], ids=["one block", "many blocks"])
def _block_size(request, override_budget):  # noqa: F811
    if request.param:
        override_budget(block_bytes=request.param)
