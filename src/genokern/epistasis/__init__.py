"""Exhaustive search for interacting pairs and triples of SNPs in a case/control study."""

from typing import TYPE_CHECKING

from genokern.lazy_exports import create_lazy_getattr

if TYPE_CHECKING:
    from genokern.epistasis.api import pairs, triples
    from genokern.epistasis.conversion import convert
    from genokern.epistasis.options import StudyOptions
    from genokern.epistasis.results import PairHits, TripleHits
    from genokern.epistasis.simulator import simulate

__all__ = ["PairHits", "StudyOptions", "TripleHits", "convert", "pairs", "simulate", "triples"]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "PairHits": "genokern.epistasis.results",
        "StudyOptions": "genokern.epistasis.options",
        "TripleHits": "genokern.epistasis.results",
        "convert": "genokern.epistasis.conversion",
        "pairs": "genokern.epistasis.api",
        "simulate": "genokern.epistasis.simulator",
        "triples": "genokern.epistasis.api",
    },
)


def __dir__() -> list[str]:
    return __all__
