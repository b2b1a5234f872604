"""The VCF filters of somatic variants, and those of them that depend only on read counts."""

from genokern.kmers.somatic_calling.support import Support

PASS = "PASS"
LOW_SCORE = "LowScore"
NORMAL_UNCOVERED = "NormalUncovered"
ONE_STRAND = "OneStrand"
ONE_FRAGMENT = "OneFragment"
LOW_BASE_QUALITY = "LowBaseQuality"
AMBIGUOUS_MAPPING = "AmbiguousPlace"
UNRESOLVED_JUNCTION = "UnresolvedJunction"

MAX_FALSE_DISCOVERY_RATE = 0.01
_MIN_NORMAL_DEPTH = 6
# This is for each strand, so the test is two-sided at 0.001.
_MIN_ONE_STRAND_PROBABILITY = 5e-4
_MIN_FRAGMENT_COUNT = 2
_MIN_HIGH_QUALITY_READS = 3
_MIN_HIGH_QUALITY_FRACTION = 0.25

FILTER_DESCRIPTIONS = {
    LOW_SCORE: f"Passing this record would raise the expected false discovery rate over {MAX_FALSE_DISCOVERY_RATE:.0%}",
    NORMAL_UNCOVERED: f"The normal sample has a depth below {_MIN_NORMAL_DEPTH}",
    ONE_STRAND: "All supporting reads are on one strand, with a p-value below 0.001",
    ONE_FRAGMENT: "All supporting reads are duplicates of one fragment",
    LOW_BASE_QUALITY: "Most supporting reads have low-quality bases at the allele, and few have high-quality bases",
    AMBIGUOUS_MAPPING: "The normal sequence maps to several loci equally well",
    UNRESOLVED_JUNCTION: "The breakpoint is in a tandem repeat, or the tumour contig aligns to the reference across it",
}


def apply_hard_filters(support: Support, is_quality_informative: bool) -> tuple[str, ...]:
    """Return the names of the filters that `support` fails. Base qualities count only if `is_quality_informative`."""
    tumor = support.tumor
    is_one_strand = not (tumor.forward_count and tumor.reverse_count)
    forward_fraction = support.forward_fraction
    strand_probability = forward_fraction**tumor.forward_count * (1 - forward_fraction) ** tumor.reverse_count
    high_quality_count = tumor.variant_count - tumor.low_quality_count
    min_high_quality_count = max(_MIN_HIGH_QUALITY_READS, _MIN_HIGH_QUALITY_FRACTION * tumor.variant_count)
    # Low-quality errors recur at the same position, so the likelihood, which takes them as independent, overrates them.
    is_low_quality = high_quality_count < min(tumor.low_quality_count, min_high_quality_count)
    failures = {
        NORMAL_UNCOVERED: support.normal.total_count < _MIN_NORMAL_DEPTH,
        ONE_STRAND: is_one_strand and strand_probability < _MIN_ONE_STRAND_PROBABILITY,
        ONE_FRAGMENT: support.fragment_count < _MIN_FRAGMENT_COUNT,
        LOW_BASE_QUALITY: is_quality_informative and is_low_quality,
    }
    return tuple(name for name, has_failed in failures.items() if has_failed)
