"""A haplotype-based caller of one sample's SNPs and indels in short reads."""

from typing import TYPE_CHECKING

from genokern.lazy_exports import create_lazy_getattr

if TYPE_CHECKING:
    from genokern.calling.api import call, stream
    from genokern.calling.results import Calls, CallStream
    from genokern.calling.simulator import simulate

__all__ = ["CallStream", "Calls", "call", "simulate", "stream"]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "CallStream": "genokern.calling.results",
        "Calls": "genokern.calling.results",
        "call": "genokern.calling.api",
        "simulate": "genokern.calling.simulator",
        "stream": "genokern.calling.api",
    },
)


def __dir__() -> list[str]:
    return __all__
