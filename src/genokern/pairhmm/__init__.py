"""The likelihood of each read under each haplotype, with GATK's pair hidden Markov model."""

from typing import TYPE_CHECKING

from genokern.lazy_exports import create_lazy_getattr

if TYPE_CHECKING:
    from genokern.formats.likelihoods.packed_regions import PackedRegions
    from genokern.pairhmm.api import likelihoods, stream
    from genokern.pairhmm.inputs import Region, pack
    from genokern.pairhmm.results import Likelihoods, LikelihoodStream
    from genokern.pairhmm.simulator import simulate

__all__ = ["LikelihoodStream", "Likelihoods", "PackedRegions", "Region", "likelihoods", "pack", "simulate", "stream"]
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "LikelihoodStream": "genokern.pairhmm.results",
        "Likelihoods": "genokern.pairhmm.results",
        "PackedRegions": "genokern.formats.likelihoods.packed_regions",
        "Region": "genokern.pairhmm.inputs",
        "likelihoods": "genokern.pairhmm.api",
        "pack": "genokern.pairhmm.inputs",
        "simulate": "genokern.pairhmm.simulator",
        "stream": "genokern.pairhmm.api",
    },
)


def __dir__() -> list[str]:
    return __all__
