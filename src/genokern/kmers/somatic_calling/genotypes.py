"""The allele depths and genotypes of both samples at a site."""

from genokern.kmers.somatic_calling.mapping import Site
from genokern.kmers.somatic_calling.support import Support

_MIN_ALLELE_READS = 2
# A heterozygous allele is in about half of the normal's reads. In the tumour, it can have any fraction.
_MIN_GERMLINE_FRACTION = 0.2
_MIN_TUMOR_FRACTION = 0.05
_MIN_SINGLE_READ_FRACTION = 0.1


def count_allele_depths(site: Site, support: Support) -> tuple[list[int], list[int]]:
    """Return the read count in `support` of each of `site.alleles`, in the normal and in the tumour."""
    normal_depths = [0] * len(site.alleles)
    tumor_depths = [0] * len(site.alleles)
    for allele_depths, depths in ((normal_depths, support.normal), (tumor_depths, support.tumor)):
        allele_depths[site.normal_allele] += depths.normal_count
        allele_depths[site.tumor_allele] += depths.variant_count
    for index, allele in zip(site.other_alleles, support.other_alleles, strict=True):
        if index is not None:
            normal_depths[index] += allele.normal_count
            tumor_depths[index] += allele.tumor_count
    return normal_depths, tumor_depths


def call_genotypes(normal_depths: list[int], tumor_depths: list[int], tumor_allele: int) -> tuple[list[int], list[int]]:
    """Return the sorted allele indices of the normal and of the tumour. A sample without reads has none.

    The normal is diploid. The tumour has `tumor_allele`, and up to two more if it is a mixture of clones.
    """
    normal_ranking = _rank_alleles(normal_depths)
    normal_alleles = normal_ranking[:1] + [
        index for index in normal_ranking[1:2] if _is_present(normal_depths, index, _MIN_GERMLINE_FRACTION)
    ]
    tumor_ranking = [index for index in _rank_alleles(tumor_depths) if index != tumor_allele]
    tumor_alleles = [tumor_allele] if any(tumor_depths) else []
    for index, min_fraction in zip(tumor_ranking, (_MIN_TUMOR_FRACTION, _MIN_GERMLINE_FRACTION), strict=False):
        is_shallow = tumor_depths[index] >= max(min_fraction, _MIN_SINGLE_READ_FRACTION) * sum(tumor_depths)
        if is_shallow or _is_present(tumor_depths, index, min_fraction):
            tumor_alleles.append(index)
    return _complete_genotype(normal_alleles), _complete_genotype(tumor_alleles)


def _rank_alleles(depths: list[int]) -> list[int]:
    """Return the indices of the alleles with reads, in descending order of `depths`."""
    return sorted((index for index, depth in enumerate(depths) if depth), key=lambda index: -depths[index])


def _is_present(depths: list[int], index: int, min_fraction: float) -> bool:
    """Return whether allele `index` has several reads and at least `min_fraction` of all `depths`."""
    return depths[index] >= max(_MIN_ALLELE_READS, min_fraction * sum(depths))


def _complete_genotype(alleles: list[int]) -> list[int]:
    """Return `alleles` sorted, with a single allele repeated as a homozygous genotype."""
    return 2 * alleles if len(alleles) == 1 else sorted(alleles)
