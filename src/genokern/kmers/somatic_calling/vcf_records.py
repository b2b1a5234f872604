"""The VCF header and columns of somatic variants."""

from collections.abc import Mapping, Sequence

import numpy as np

from genokern.formats.variants.vcf_columns import VcfColumn
from genokern.formats.variants.vcf_header import FieldDeclaration, FieldType, VcfHeader
from genokern.formats.variants.vcf_writer import VcfRecords
from genokern.kmers.somatic_calling.filters import FILTER_DESCRIPTIONS, PASS
from genokern.kmers.somatic_calling.genotypes import call_genotypes, count_allele_depths
from genokern.kmers.somatic_calling.variants import SomaticVariant

QUALITY_DECIMALS = 1
_INFO_FIELDS = (
    FieldDeclaration("SOMATIC", 0, FieldType.FLAG, "The record passes all filters"),
    FieldDeclaration(
        "TYPE", 1, FieldType.STRING, "snv, insertion, deletion, complex or breakpoint, from the normal to the tumour"
    ),
    FieldDeclaration("SVTYPE", 1, FieldType.STRING, "BND for a breakpoint"),
    FieldDeclaration("SHAPE", 1, FieldType.STRING, "Rearrangement that a breakpoint's positions and strands indicate"),
    FieldDeclaration("MQ", 1, FieldType.FLOAT, "Mapping quality of the normal sequence"),
    FieldDeclaration("SEQ", 1, FieldType.STRING, "Sequence of the tumour contig"),
)
_FORMAT_FIELDS = (
    FieldDeclaration("GT", 1, FieldType.STRING, "Genotype"),
    FieldDeclaration("AD", "R", FieldType.INTEGER, "Read depth of each allele"),
    FieldDeclaration("DP", 1, FieldType.INTEGER, "Sum of the allele depths"),
    FieldDeclaration("AF", "A", FieldType.FLOAT, "Fraction of DP with each alternate allele", significant_digits=3),
)
_MISSING_GENOTYPE = (None, None)


def create_header(contig_lengths: Mapping[str, int]) -> VcfHeader:
    """Return the header for the samples NORMAL and TUMOR, on the sequences with `contig_lengths`."""
    return VcfHeader(
        contig_lengths,
        sample_names=("NORMAL", "TUMOR"),
        filters=FILTER_DESCRIPTIONS,
        info_fields=_INFO_FIELDS,
        format_fields=_FORMAT_FIELDS,
        quality_decimals=QUALITY_DECIMALS,
        lists_contigs_first=True,
    )


def create_records(header: VcfHeader, variants: Sequence[SomaticVariant]) -> VcfRecords:
    """Return `variants` as the columns of records under `header`."""
    sites = [variant.site for variant in variants]
    info_values: dict[str, list[str | float | None]] = {
        "SOMATIC": [not variant.filters for variant in variants],
        "TYPE": [variant.kind for variant in variants],
        "SVTYPE": ["BND" if variant.kind == "breakpoint" else None for variant in variants],
        "SHAPE": [site.shape for site in sites],
        "MQ": [site.mapping_quality for site in sites],
        "SEQ": [variant.contig for variant in variants],
    }
    return VcfRecords(
        contig_indices=np.array([header.contig_indices[site.chromosome] for site in sites], np.int64),
        positions=np.array([site.position for site in sites], np.int64),
        reference_alleles=VcfColumn.from_values(site.alleles[0] for site in sites),
        alternate_alleles=VcfColumn.from_lists([site.alleles[1:] for site in sites]),
        ids=VcfColumn.from_values(variant.name for variant in variants),
        qualities=VcfColumn.from_values(round(variant.quality, QUALITY_DECIMALS) for variant in variants),
        filters=VcfColumn.from_lists([variant.filters or [PASS] for variant in variants]),
        info_columns={name: VcfColumn.from_values(values) for name, values in info_values.items()},
        format_columns=_create_format_columns(variants),
    )


def _create_format_columns(variants: Sequence[SomaticVariant]) -> dict[str, VcfColumn]:
    """Return the FORMAT columns of `variants` by name, with alternating rows for the normal and the tumour."""
    genotypes: list[list[int]] = []
    allele_depths: list[list[int]] = []
    for variant in variants:
        sample_depths = count_allele_depths(variant.site, variant.support)
        allele_depths += sample_depths
        genotypes += call_genotypes(*sample_depths, variant.site.tumor_allele)
    allele_fractions = [[depth / max(sum(depths), 1) for depth in depths[1:]] for depths in allele_depths]
    return {
        "GT": VcfColumn.from_lists([genotype or _MISSING_GENOTYPE for genotype in genotypes]),
        "AD": VcfColumn.from_lists(allele_depths),
        "DP": VcfColumn.from_values(map(sum, allele_depths)),
        "AF": VcfColumn.from_lists(allele_fractions),
    }
