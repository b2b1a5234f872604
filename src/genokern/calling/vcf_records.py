"""The VCF header of germline calls, and the conversion of a `CallTable` to VCF columns."""

import numpy as np

from genokern.calling.call_table import CallTable, count_record_genotypes, get_reference_allele_indices
from genokern.errors import InputError, format_option
from genokern.formats.alignments.indexed_reads import Alignments
from genokern.formats.tables.fields import Strings
from genokern.formats.variants.vcf_columns import VcfColumn
from genokern.formats.variants.vcf_header import FieldDeclaration, FieldType, VcfHeader, find_unwritable_character
from genokern.formats.variants.vcf_writer import VcfRecords

_COUNT_FIELDS = (
    FieldDeclaration("AC", "A", FieldType.INTEGER, "Count of each ALT allele in the genotype"),
    FieldDeclaration("AF", "A", FieldType.FLOAT, "Frequency of each ALT allele in the genotype", decimals=1),
    FieldDeclaration("AN", 1, FieldType.INTEGER, "Total number of alleles in the genotype"),
    FieldDeclaration("DP", 1, FieldType.INTEGER, "Number of reads used at the site"),
)
ANNOTATION_FIELDS = {
    record_field: FieldDeclaration(name, 1, FieldType.FLOAT, description, decimals)
    for record_field, name, decimals, description in (
        ("fisher_strand", "FS", 3, "Phred-scaled p-value of Fisher's exact test for strand bias"),
        ("rms_mapping_quality", "MQ", 2, "Root mean square of the mapping qualities"),
        ("quality_by_depth", "QD", 2, "QUAL divided by the number of informative reads"),
        ("strand_odds_ratio", "SOR", 3, "Symmetric odds ratio of strand bias"),
        ("base_quality_rank_sum", "BaseQRankSum", 3, "Rank-sum z-score of ALT against REF base qualities"),
        ("mapping_quality_rank_sum", "MQRankSum", 3, "Rank-sum z-score of ALT against REF mapping qualities"),
        ("read_position_rank_sum", "ReadPosRankSum", 3, "Rank-sum z-score of ALT against REF distances to a read end"),
    )
}
"""The INFO field of each annotation, by its name in `CALL_DTYPE`."""
_FORMAT_FIELDS = (
    FieldDeclaration("GT", 1, FieldType.STRING, "Genotype"),
    FieldDeclaration("AD", "R", FieldType.INTEGER, "Number of informative reads for each allele"),
    FieldDeclaration("DP", 1, FieldType.INTEGER, "Number of informative reads"),
    FieldDeclaration("GQ", 1, FieldType.INTEGER, "Genotype quality"),
    FieldDeclaration("PL", "G", FieldType.INTEGER, "Phred-scaled genotype likelihoods"),
)


def validate_contig_name(name: str, alignments_path: str) -> None:
    """Raise an `InputError` if VCF cannot represent the contig `name` of the file at `alignments_path`."""
    character = find_unwritable_character(name)
    if character:
        raise InputError(
            f"the contig {name!r} of {alignments_path} has the character {character!r}, which VCF does not allow "
            "there; rename it in the reference and with `samtools reheader`, or select other contigs with "
            f"{format_option('regions', '--region')}"
        )


def create_header(alignments: Alignments) -> VcfHeader:
    """Return the header for the sample of `alignments`, with every contig that the reads and the reference share."""
    return VcfHeader(
        contig_lengths={
            name: length
            for name, length in alignments.lengths.items()
            if name in alignments.reference.lengths and not find_unwritable_character(name)
        },
        sample_names=(alignments.sample,),
        filters={"PASS": "All filters passed"},
        info_fields=(*_COUNT_FIELDS, *ANNOTATION_FIELDS.values()),
        format_fields=_FORMAT_FIELDS,
    )


def to_vcf_records(table: CallTable) -> VcfRecords:
    """Return the calls of `table` as columns for the header of `create_header`."""
    records = table.records
    ploidies = records["ploidy"]
    allele_stops = np.cumsum(table.allele_lengths, dtype=np.int64)
    alleles = Strings(table.allele_characters, allele_stops - table.allele_lengths, allele_stops)
    reference_indices = get_reference_allele_indices(records)
    is_alternate = np.ones(len(alleles), np.bool_)
    is_alternate[reference_indices] = False
    alternate_counts = records["allele_count"] - 1

    allele_pairs = np.column_stack([records["first_allele"], records["second_allele"]])
    genotype_alleles = allele_pairs[np.arange(2) < ploidies[:, None]]
    called_allele_indices = np.repeat(reference_indices, ploidies) + genotype_alleles
    copy_counts = np.bincount(called_allele_indices, minlength=len(alleles))[is_alternate]
    return VcfRecords(
        contig_indices=records["contig_index"],
        positions=records["position"],
        reference_alleles=VcfColumn(alleles[reference_indices]),
        alternate_alleles=VcfColumn(alleles[is_alternate], alternate_counts),
        qualities=VcfColumn(records["quality"]),
        info_columns={
            "AC": VcfColumn(copy_counts, alternate_counts),
            "AF": VcfColumn(copy_counts / np.repeat(ploidies, alternate_counts), alternate_counts),
            "AN": VcfColumn(ploidies),
            "DP": VcfColumn(records["read_count"]),
            **{declaration.name: VcfColumn(records[name]) for name, declaration in ANNOTATION_FIELDS.items()},
        },
        format_columns={
            "GT": VcfColumn(genotype_alleles, ploidies),
            "AD": VcfColumn(table.allele_depths, records["allele_count"]),
            "DP": VcfColumn(records["informative_read_count"]),
            "GQ": VcfColumn(records["genotype_quality"]),
            "PL": VcfColumn(table.genotype_likelihoods, count_record_genotypes(records)),
        },
    )
