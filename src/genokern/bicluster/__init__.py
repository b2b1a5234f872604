"""Biclustering by QUBIC's method: genes that are co-expressed under a subset of the conditions."""

from typing import TYPE_CHECKING

from genokern.lazy_exports import create_lazy_getattr

if TYPE_CHECKING:
    from genokern.bicluster.api import expand, find
    from genokern.bicluster.block import Block
    from genokern.bicluster.estimator import Qubic
    from genokern.bicluster.results import Blocks
    from genokern.bicluster.simulator import simulate
    from genokern.bicluster.symbols import Symbols

__all__ = ["Block", "Blocks", "Qubic", "Symbols", "expand", "find", "simulate"]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "Block": "genokern.bicluster.block",
        "Blocks": "genokern.bicluster.results",
        "Qubic": "genokern.bicluster.estimator",
        "Symbols": "genokern.bicluster.symbols",
        "expand": "genokern.bicluster.api",
        "find": "genokern.bicluster.api",
        "simulate": "genokern.bicluster.simulator",
    },
)


def __dir__() -> list[str]:
    return __all__
