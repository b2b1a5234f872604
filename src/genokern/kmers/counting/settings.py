"""The parameters of a count, in the form that kernels take."""

from typing import NamedTuple

from genokern.dna.kmer_text import validate_kmer_length
from genokern.errors import InputError, format_option
from genokern.formats.likelihoods.packed_regions import MAX_TEXT_QUALITY

MAX_SUPERKMER_LENGTH = 50
"""The number of bases that fit a super-k-mer's record."""
TUMOR_WEIGHT_SCALE = 256
# Shorter m-mers give too few and too uneven partitions for a large genome.
_DEFAULT_MINIMIZER_LENGTH = 11


class CountingSettings(NamedTuple):
    """All fields are integers, so that a CUDA kernel can take the tuple. Their names are keys of a run's report."""

    k: int
    minimizer: int
    """The minimizer length m."""
    canonical: int
    min_count: int
    min_quality: int
    by_strand: int = 0
    """Whether each k-mer has four counts: in the normal and the tumour sample, on either strand."""
    tumor_weight: int = 0
    """With `by_strand`, the minimum ratio of a retained k-mer's tumour to normal count, times `TUMOR_WEIGHT_SCALE`."""


def validate_settings(k: int, canonical: bool, min_count: int, min_quality: int) -> CountingSettings:
    """Return the settings for a user's `k`, `canonical`, `min_count` and `min_quality`, or raise an `InputError`."""
    validate_kmer_length(k)
    if min_count < 1:
        raise InputError(f"{format_option('min_count')} must be at least 1, got {min_count}")
    if not min_count < 2**63:
        raise InputError(f"{format_option('min_count')} must be less than 2^63, got {min_count}")
    if not 0 <= min_quality <= MAX_TEXT_QUALITY:
        raise InputError(f"{format_option('min_quality')} must be from 0 to {MAX_TEXT_QUALITY}, got {min_quality}")
    minimizer_length = max(min(k // 2, _DEFAULT_MINIMIZER_LENGTH), 2 * k - MAX_SUPERKMER_LENGTH)
    return CountingSettings(int(k), int(minimizer_length), int(canonical), int(min_count), int(min_quality))
