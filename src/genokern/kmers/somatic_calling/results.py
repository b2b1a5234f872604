"""The result of somatic calling."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from genokern.formats.reads.fasta import write_fasta
from genokern.formats.variants.vcf_writer import write_vcf
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.kmers.somatic_calling.candidates import Candidates
from genokern.kmers.somatic_calling.coverage import Coverage
from genokern.kmers.somatic_calling.filters import PASS
from genokern.kmers.somatic_calling.variants import SomaticVariant
from genokern.kmers.somatic_calling.vcf_records import QUALITY_DECIMALS, create_header, create_records

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_COLUMN_NAMES = (
    *("chrom", "pos", "id", "ref", "alt", "qual", "filter", "type"),
    *("normal_ref", "normal_alt", "tumor_ref", "tumor_alt", "fraction", "contig"),
)


@dataclass(frozen=True)
class SomaticVariants:
    """The variants that a tumour has and its normal sample lacks.

    Attributes:
        variants: All variants in the order of their positions, including those that fail a filter.
        contigs: Each variant's normal sequence under its name, and its tumour sequence under NAME_tumor.
        candidates: The k-mers from which the contigs were assembled.
        coverage: The estimated depths and error rate.
        lengths: The length of each sequence that the VCF header declares, by its name.
        input_summary: The reads, k-mers, contigs and events that were filtered out, by reason.
    """

    variants: list[SomaticVariant]
    contigs: dict[str, str]
    candidates: Candidates
    coverage: Coverage
    lengths: dict[str, int]
    input_summary: InputSummary

    def __repr__(self) -> str:
        return f"<SomaticVariants: {len(self.passing):,} of {len(self.variants):,} pass>"

    @property
    def passing(self) -> list[SomaticVariant]:
        """The variants that fail no filter."""
        return [variant for variant in self.variants if not variant.filters]

    def to_frame(self) -> "DataFrame":
        """Return a table with one row for each variant."""
        import pandas

        return pandas.DataFrame(list(map(_create_row, self.variants)), columns=list(_COLUMN_NAMES))

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write the variants to `target` as VCF, with the samples NORMAL and TUMOR."""
        header = create_header(self.lengths)
        write_vcf(target, header, [create_records(header, self.variants)])

    def write_contigs(self, target: PathLike | BinaryIO) -> None:
        """Write `contigs` to `target` as FASTA. Without a reference, this is the file that the VCF refers to."""
        write_fasta(target, self.contigs)

    def plot(self) -> "Figure":
        """Return a scatter plot of each variant's allele fraction and quality."""
        from genokern.kmers.plots import plot_variants

        return plot_variants(self.to_frame())


def _create_row(variant: SomaticVariant) -> tuple[object, ...]:
    """Return the values of `_COLUMN_NAMES` for `variant`."""
    return (
        variant.site.chromosome,
        variant.site.position,
        variant.name,
        variant.site.alleles[0],
        ",".join(variant.site.alleles[1:]),
        round(variant.quality, QUALITY_DECIMALS),
        ";".join(variant.filters) or PASS,
        variant.kind,
        variant.support.normal.normal_count,
        variant.support.normal.variant_count,
        variant.support.tumor.normal_count,
        variant.support.tumor.variant_count,
        variant.fraction,
        variant.contig,
    )
