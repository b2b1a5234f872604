"""Estimates of both samples' depth and error rate from their joint k-mer spectrum."""

from typing import NamedTuple

from genokern.kmers.spectrum import Spectrum

_MIN_ERROR_RATE = 1e-4


class Coverage(NamedTuple):
    """The estimated sequencing parameters of both samples."""

    normal_depth: float
    """The count of a k-mer that is unique in the genome."""
    tumor_depth: float
    error_rate: float
    """The probability that a base is wrong."""
    genome_size: float


def estimate_coverage(spectrum: Spectrum, k: int, tumor_fraction: float) -> Coverage:
    """Return the estimates from the `spectrum` of both samples, of whose k-mers the tumour has `tumor_fraction`."""
    valley, peak = spectrum.find_valley_and_peak() or (0, 1)
    is_error = spectrum.counts <= valley
    error_free_count = spectrum.total - int(spectrum.counts[is_error] @ spectrum.distinct[is_error])
    error_rate = 1 - (error_free_count / spectrum.total) ** (1 / k) if error_free_count else 0
    return Coverage(
        normal_depth=peak * (1 - tumor_fraction),
        tumor_depth=peak * tumor_fraction,
        error_rate=max(error_rate, _MIN_ERROR_RATE),
        genome_size=max(error_free_count / peak, 1),
    )
