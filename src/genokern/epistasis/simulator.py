"""Case/control studies with planted interactions."""

import contextlib
import math
import os

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.genotypes.packed_calls import DOSAGE_TO_CODE, MAGIC, MISSING_CODE, pack_codes
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_parallel
from genokern.runtime import limits

_PLANTED_STATISTIC = 150
_CALL_BATCH_SIZE = 2**20
_MAX_BUFFERED_BATCHES = 128
_CHROMOSOME_COUNT = 22
_VARIANT_SPACING_BASES = 1000


def simulate(
    prefix: PathLike,
    *,
    samples: int = 5000,
    variants: int = 20000,
    maf: tuple[float, float] = (0.05, 0.5),
    missing: float = 0.0,
    case_fraction: float = 0.5,
    planted: int = 3,
    seed: int = 1,
) -> list[tuple[str, str]]:
    """Write a case/control study with planted interactions.

    Args:
        prefix: Write the study to PREFIX.bed, .bim and .fam, and the interacting pairs to PREFIX.truth.tsv.
        samples: The total number of cases and controls.
        variants: The number of SNPs. They are independent and in Hardy-Weinberg equilibrium.
        maf: The minimum and maximum minor allele frequency.
        missing: The fraction of calls that are missing.
        case_fraction: The fraction of samples that are cases.
        planted: The number of pairs of common variants that interact without a main effect. They are detectable with
            1,000 samples or more.
        seed: The random seed. The same seed gives the same files.

    Returns:
        The variant names of the planted pairs.
    """
    case_count = round(samples * case_fraction) if 0 < case_fraction < 1 else 0
    if min(case_count, samples - case_count) < 2:
        raise InputError(
            f"{format_option('samples')} and {format_option('case_fraction')} must give at least 2 cases and "
            f"2 controls, got {samples} and {case_fraction}"
        )
    for keyword, value, min_value in (("planted", planted, 0), ("seed", seed, 0), ("variants", variants, 2)):
        if value < min_value:
            raise InputError(f"{format_option(keyword)} must be at least {min_value}, got {value}")
    if variants < 2 * planted:
        raise InputError(f"{format_option('variants')} must be at least 2 for each of {planted} pairs, got {variants}")
    if not 0 <= maf[0] <= maf[1] <= 0.5:
        raise InputError(f"{format_option('maf')} must be a range within 0 to 0.5, got {maf[0]} to {maf[1]}")
    if not 0 <= missing < 1:
        raise InputError(f"{format_option('missing')} must be at least 0 and below 1, got {missing}")

    random = np.random.default_rng(seed)
    is_case = random.permutation(samples) < case_count
    frequencies = random.uniform(*maf, variants)
    planted_pairs = np.sort(random.choice(variants, (planted, 2), replace=False), axis=1)
    planted_dosages = {
        int(variant): dosages
        for pair in planted_pairs
        for variant, dosages in zip(pair, _generate_interacting_dosages(random, is_case), strict=True)
    }
    batch_size = max(_CALL_BATCH_SIZE // samples, 1)

    def generate_bed_rows(start: int) -> NDArray[np.uint8]:
        batch_random = np.random.default_rng([seed, start])
        codes = _generate_independent_codes(batch_random, frequencies[start : start + batch_size], samples)
        for variant in planted_dosages.keys() & range(start, start + batch_size):
            codes[variant - start] = DOSAGE_TO_CODE[planted_dosages[variant]]
        missing_count = batch_random.binomial(codes.size, missing)
        missing_indices = batch_random.choice(codes.size, missing_count, replace=False, shuffle=False)
        codes.ravel()[missing_indices] = MISSING_CODE
        return pack_codes(codes)

    planted_names = [(f"snp{first + 1}", f"snp{second + 1}") for first, second in sorted(planted_pairs.tolist())]
    lines_by_suffix = {
        "bim": (_format_bim_line(index, variants) for index in range(variants)),
        "fam": (
            f"family{number} sample{number} 0 0 {1 + number % 2} {1 + status}\n"
            for number, status in enumerate(is_case.tolist(), 1)
        ),
        "truth.tsv": (f"{first}\t{second}\n" for first, second in [("SNP1", "SNP2"), *planted_names]),
    }
    with contextlib.ExitStack() as outputs:
        for suffix, lines in lines_by_suffix.items():
            outputs.enter_context(open_atomic_output(f"{os.fspath(prefix)}.{suffix}")).write("".join(lines).encode())
        bed_stream = outputs.enter_context(open_atomic_output(f"{os.fspath(prefix)}.bed"))
        bed_stream.write(MAGIC)
        batch_starts = range(0, variants, batch_size)
        for index in range(0, len(batch_starts), _MAX_BUFFERED_BATCHES):
            starts = batch_starts[index : index + _MAX_BUFFERED_BATCHES]
            bed_stream.writelines(rows.data for rows in map_parallel(generate_bed_rows, starts, limits.get_cpu_limit()))
    return planted_names


def _format_bim_line(index: int, variant_count: int) -> str:
    """Return the .bim line of the variant `index`, with `variant_count` variants spread evenly over the autosomes."""
    chromosome = 1 + index * _CHROMOSOME_COUNT // variant_count
    return f"{chromosome}\tsnp{index + 1}\t0\t{_VARIANT_SPACING_BASES * (index + 1)}\tA\tC\n"


def _generate_independent_codes(
    random: np.random.Generator, frequencies: NDArray[np.float64], sample_count: int
) -> NDArray[np.uint8]:
    """Return `random` .bed codes as [variant, sample], for the allele `frequencies` and `sample_count` samples."""
    draws = random.integers(2**16, size=(len(frequencies), sample_count), dtype=np.uint16)
    carrier_limits, homozygote_limits = (
        np.rint(2**16 * probabilities[:, None]).astype(np.uint16)
        for probabilities in (1 - (1 - frequencies) ** 2, frequencies**2)
    )
    # The .bed code is 3 for no copy, 2 for one copy and 0 for two.
    return 3 - (draws < carrier_limits).view(np.uint8) - 2 * (draws < homozygote_limits).view(np.uint8)


def _generate_interacting_dosages(random: np.random.Generator, is_case: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return two rows of `random` dosages that correlate positively where `is_case`, and negatively elsewhere."""
    correlation = min(math.sqrt(_PLANTED_STATISTIC / (len(is_case) * is_case.var())) / 2, 1)
    first_alleles = random.integers(2, size=(2, len(is_case)))
    is_flipped = random.random(first_alleles.shape) < np.where(is_case, 1 - correlation, 1 + correlation) / 2
    return np.stack([first_alleles.sum(axis=0), (first_alleles ^ is_flipped).sum(axis=0)])
