"""The public scans of pairs and triples."""

import logging
import time
from typing import Unpack

from numpy.typing import ArrayLike

from genokern.epistasis.driver import ScanDriver, begin_scan_job
from genokern.epistasis.hit_details import ComputedDetails
from genokern.epistasis.options import DEFAULT_MEASURE, DEFAULT_TOP_TRIPLES, Measure, StudyOptions, split_options
from genokern.epistasis.pair_scan.statistic import LikelihoodRatioStatistic
from genokern.epistasis.prepared_study import PreparedStudy, prepare_study
from genokern.epistasis.protocols import ScanKind
from genokern.epistasis.results import PairHits, TripleHits
from genokern.epistasis.triple_scan.statistic import InformationStatistic
from genokern.errors import InputError, format_option
from genokern.io.paths import PathLike
from genokern.run_options import validate_keywords
from genokern.runtime.progress import format_count
from genokern.runtime.runtime import Runtime

log = logging.getLogger(__name__)

_UNTESTABLE_REASON = "whose missing calls leave a variant with one genotype"


def pairs(
    genotypes: PathLike | ArrayLike,
    phenotype: PathLike | ArrayLike | None = None,
    *,
    p_value: float | None = None,
    min_stat: float | None = None,
    top: int | None = None,
    **options: Unpack[StudyOptions],
) -> PairHits:
    """Test every pair of variants for interaction, and return exactly those that pass.

    The statistic is the likelihood ratio of logistic regression on both genotypes, with and without interaction.

    Args:
        genotypes: Any file of a .bed, .pgen, .tped or .ped set, or its prefix; VCF or BCF; or BOOST's text. Or an array
            or DataFrame of samples x variants with 0, 1 or 2 copies of an allele, and NaN, a negative number or a mask
            for a missing call.
        phenotype: One value for each sample: 1/2 or 0/1 for control/case, and NaN or -9 if unknown. A Series is matched
            to the samples by label. With files, it may be the path of a phenotype file, and defaults to the study's.
        p_value: Report pairs with this p-value or less. The default is 5e-6.
        min_stat: Report pairs with this statistic or more, instead of using `p_value`.
        top: Report only this many of the pairs that pass. They are ranked by p-value, or by statistic under
            `min_stat`, and then by position in the file.
        **options: See `StudyOptions`.

    Raises:
        InputError: A file, array or option is invalid, or no pair is left to test.
        DeviceError: The device is not usable.
    """
    validate_keywords("pairs", options, StudyOptions)
    statistic = LikelihoodRatioStatistic(p_value, min_stat, top)
    runtime, study = _load_inputs(genotypes, phenotype, options, statistic.kind)
    pair_count = study.genotypes.count_combinations(2)
    near_pair_count = study.distance_filter.count_near_tests(study.genotypes)
    if near_pair_count == pair_count:
        raise _create_no_pairs_error(near_pair_count)
    study.input_summary.add_filtered("pairs", f"closer than {format_option('min_distance')}", near_pair_count)
    begin_scan_job(runtime, "epistasis pairs", study, p_value=p_value, min_stat=min_stat, top=top)
    driver = ScanDriver(runtime, study, statistic)

    start_time = time.perf_counter()
    outcome = driver.scan_study()
    seconds = time.perf_counter() - start_time
    test_count = outcome.test_count - near_pair_count
    if not test_count:
        raise _create_no_pairs_error(near_pair_count)
    untestable_count = pair_count - outcome.test_count
    study.input_summary.add_filtered("pairs", _UNTESTABLE_REASON, untestable_count)
    log.info(
        f"Tested {test_count:,} pairs of {study.genotypes.variant_count:,} variants on {driver.placement} "
        f"in {seconds:.2f} s ({format_count(test_count / seconds)} pairs/s)"
        + (f"; filtered out {untestable_count:,} pairs {_UNTESTABLE_REASON}" if untestable_count else "")
    )

    hits = PairHits(
        outcome.record_chunks,
        _create_details(runtime, study, driver.thread_count),
        study.input_summary,
        study.genotypes.skipped_counts,
        test_count,
        driver.scan_permutations(),
    )
    hits.expected_by_chance = test_count * statistic.estimate_pass_fraction(study.genotypes)
    _log_pair_hits(hits, top)
    return hits


def triples(
    genotypes: PathLike | ArrayLike,
    phenotype: PathLike | ArrayLike | None = None,
    *,
    measure: Measure = DEFAULT_MEASURE,
    top: int = DEFAULT_TOP_TRIPLES,
    **options: Unpack[StudyOptions],
) -> TripleHits:
    """Score every triple of variants, and return exactly the best. Ties are ranked by position in the file.

    Args:
        genotypes: The study's files or an array, as described for `pairs`.
        phenotype: The phenotype's values or file, as described for `pairs`.
        measure: `ig` is the information about the phenotype that the triple adds to its pairs and its single
            variants. `mi` is its total mutual information with the phenotype.
        top: The number of triples to report, up to a million.
        **options: See `StudyOptions`.

    Raises:
        InputError: A file, array or option is invalid, or no triple is left to test.
        DeviceError: The device is not usable.
    """
    validate_keywords("triples", options, StudyOptions)
    statistic = InformationStatistic(measure, top)
    runtime, study = _load_inputs(genotypes, phenotype, options, statistic.kind)
    begin_scan_job(runtime, "epistasis triples", study, measure=measure, top=top)
    driver = ScanDriver(runtime, study, statistic)

    start_time = time.perf_counter()
    outcome = driver.scan_study()
    seconds = time.perf_counter() - start_time
    if not any(map(len, outcome.record_chunks)):
        raise InputError(
            f"no triples are left to test, as each has variants closer than {format_option('min_distance')}; lower it"
        )
    rate = format_count(outcome.test_count * study.genotypes.sample_count / seconds)
    log.info(
        f"Scored {outcome.test_count:,} triples of {study.genotypes.variant_count:,} variants on {driver.placement} "
        f"in {seconds:.2f} s ({rate} triples x samples/s)"
    )

    hits = TripleHits(
        outcome.record_chunks,
        _create_details(runtime, study, driver.thread_count),
        study.input_summary,
        study.genotypes.skipped_counts,
        outcome.test_count,
        driver.scan_permutations(),
    )
    if hits.threshold is not None:
        log.info(f"{(hits.score > hits.threshold).sum():,} exceed the 5% family-wise threshold of {hits.threshold:.6g}")
    return hits


def _load_inputs(
    genotypes: PathLike | ArrayLike, phenotype: PathLike | ArrayLike | None, options: StudyOptions, kind: ScanKind
) -> tuple[Runtime, PreparedStudy]:
    """Return the runtime of `options`, and the study of `genotypes` and `phenotype` for a scan of `kind`."""
    settings, run_options = split_options(options)
    runtime = Runtime(**run_options)
    study = prepare_study(genotypes, phenotype, settings, runtime)
    study.require_combinations(kind.member_count, kind.unit)
    return runtime, study


def _create_details(runtime: Runtime, study: PreparedStudy, thread_count: int) -> ComputedDetails:
    """Return the source of the details of hits in `study`, which stores refits in the checkpoint of `runtime`."""
    refit_cache = runtime.get_result_cache("refits")
    return ComputedDetails(
        study.variants, study.autosome_count, study.genotypes, study.refitter, refit_cache, thread_count
    )


def _create_no_pairs_error(near_pair_count: int) -> InputError:
    """Return the error for a scan without a test, in which `near_pair_count` pairs are too close."""
    if near_pair_count:
        return InputError(
            f"no pairs are left to test, as {near_pair_count:,} are closer than {format_option('min_distance')}; "
            "lower it"
        )
    return InputError(f"no pairs are left to test: all are pairs {_UNTESTABLE_REASON}")


def _log_pair_hits(hits: PairHits, top: int | None) -> None:
    """Log the number of `hits`, of which at most `top` were requested, beside the number expected by chance."""
    if hits.threshold is not None:
        log.info(f"The 5% family-wise threshold is p < {hits.threshold:.3g}")
    description = f"Kept the best {top:,} of the pairs that pass" if len(hits) == top else f"{len(hits):,} pairs pass"
    number_format = ",.0f" if hits.expected_by_chance >= 10 else ".2g"
    log.info(f"{description}; chance alone would give about {hits.expected_by_chance:{number_format}}")
    if top is not None and len(hits) < min(top, hits.tests):
        log.info(f"That is fewer than the top {top:,}; to rank all pairs, set {format_option('p_value')} to 1")
