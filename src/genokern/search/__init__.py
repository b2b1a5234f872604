"""Finding the genomes that contain a sequence, with bit-sliced Bloom filters in COBS's file format."""

from typing import TYPE_CHECKING

from genokern.lazy_exports import create_lazy_getattr

if TYPE_CHECKING:
    from genokern.search.api import add, build
    from genokern.search.index import Index
    from genokern.search.results import Hits, HitStream
    from genokern.search.simulator import simulate

__all__ = ["HitStream", "Hits", "Index", "add", "build", "simulate"]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "HitStream": "genokern.search.results",
        "Hits": "genokern.search.results",
        "Index": "genokern.search.index",
        "add": "genokern.search.api",
        "build": "genokern.search.api",
        "simulate": "genokern.search.simulator",
    },
)


def __dir__() -> list[str]:
    return __all__
