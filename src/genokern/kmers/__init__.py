"""Exact k-mer counting, and reference-free calling of somatic variants from tumour and normal reads."""

from typing import TYPE_CHECKING

from genokern.lazy_exports import create_lazy_getattr

if TYPE_CHECKING:
    from genokern.dna.kmer_text import decode, encode, kmers_of
    from genokern.kmers.api import count, load
    from genokern.kmers.counts import Counts
    from genokern.kmers.simulator import simulate
    from genokern.kmers.somatic_calling.api import somatic
    from genokern.kmers.somatic_calling.results import SomaticVariants
    from genokern.kmers.spectrum import Spectrum

__all__ = [
    "Counts",
    "SomaticVariants",
    "Spectrum",
    "count",
    "decode",
    "encode",
    "kmers_of",
    "load",
    "simulate",
    "somatic",
]

__getattr__ = create_lazy_getattr(
    __name__,
    {
        "Counts": "genokern.kmers.counts",
        "SomaticVariants": "genokern.kmers.somatic_calling.results",
        "Spectrum": "genokern.kmers.spectrum",
        "count": "genokern.kmers.api",
        "decode": "genokern.dna.kmer_text",
        "encode": "genokern.dna.kmer_text",
        "kmers_of": "genokern.dna.kmer_text",
        "load": "genokern.kmers.api",
        "simulate": "genokern.kmers.simulator",
        "somatic": "genokern.kmers.somatic_calling.api",
    },
)


def __dir__() -> list[str]:
    return __all__
