"""The driver of every exhaustive scan: placement, memory, tiles, top-k thresholds, permutations and resumption.

It depends on neither the number of variants in a combination nor the type of the phenotype. See `protocols`.
"""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.packing import PackedGenotypes
from genokern.epistasis.prepared_study import PhenotypePermuter, PreparedStudy
from genokern.epistasis.protocols import (
    CollectorContext,
    CommonCorner,
    ScanMemory,
    ScanOutcome,
    ScanWorkload,
    Statistic,
)
from genokern.runtime.limits import PROCESS_BYTES
from genokern.runtime.progress import format_duration, open_progress_bar
from genokern.runtime.runtime import Runtime
from genokern.runtime.stage import Progress, ResourceRequest, ResumePolicy, Stage

log = logging.getLogger(__name__)

type AnyStatistic = Statistic[Any, Any, Any, Any]

_MIN_ANNOUNCED_SECONDS = 3
# If more combinations than this pass the initial threshold, a search for the top hits starts with a sample.
_MAX_UNSAMPLED_HITS = 2**19
# The scan tests the sample's combinations again, so the sample is at most this fraction of it.
_MAX_SAMPLE_FRACTION = 1 / 16
# A permutation is first scanned with this fraction of the lowest best score so far as its threshold.
_PERMUTATION_THRESHOLD_FACTOR = 0.9
# The other settings show in the packed genotypes.
_JOB_SETTING_NAMES = ("maf", "geno", "min_distance", "permutations", "seed")


def begin_scan_job(runtime: Runtime, job_name: str, study: PreparedStudy, **statistic_options: object) -> None:
    """Identify to `runtime` the job `job_name`, which scans `study` with `statistic_options`."""
    settings = {name: getattr(study.settings, name) for name in _JOB_SETTING_NAMES}
    inputs = (study.genotypes, study.distance_filter, study.refitter)
    runtime.begin_job(job_name, [inputs], **statistic_options, **settings)


def find_common_corner(genotypes: PackedGenotypes, member_count: int, combination_count: int) -> CommonCorner:
    """Return the corner of `genotypes` that has about `combination_count` combinations of `member_count` variants."""
    variant_count = math.ceil((math.factorial(member_count) * combination_count) ** (1 / member_count))
    return CommonCorner(
        first_member_start=max(genotypes.first_member_stop - variant_count, 0),
        later_member_start=max(genotypes.variant_count - variant_count, 0),
    )


class ScanDriver:
    """Scans `study` for `statistic` on `runtime`, whose job has begun.

    Creating it selects the devices and the thread count, and raises an `InputError` if the scan exceeds the memory.
    """

    def __init__(self, runtime: Runtime, study: PreparedStudy, statistic: AnyStatistic) -> None:
        self._study = study
        self._statistic = statistic
        self._kind = statistic.kind
        self._scan_count = 1 + study.settings.permutations
        self._combination_count = study.genotypes.count_combinations(self._kind.member_count)

        memory = statistic.estimate_memory(study.genotypes)
        max_driver_bytes = runtime.memory_bytes - study.host_memory_bytes - sum(memory)
        workload = self._create_workload(study.genotypes, runtime.thread_count)
        self.placement = runtime.select_placement(self._kind.operation, workload, PROCESS_BYTES + max_driver_bytes)
        self._plan_memory(runtime, memory)

        serial_seconds = self.placement.estimate_seconds(self._kind.operation, workload, 1)
        self._seconds_per_combination = serial_seconds / (self._scan_count * self._combination_count)
        study.input_summary.log_messages()
        self._announce_duration(workload)

    @property
    def thread_count(self) -> int:
        """The number of threads whose buffers fit in the memory limit."""
        return self._runtime.thread_count

    def scan_study(self) -> ScanOutcome:
        """Return the hits of the study's actual phenotype."""
        return self._run_scan(self._runtime, self._study.genotypes, self._statistic)

    def scan_permutations(self) -> NDArray[np.float64]:
        """Return the best score under each permutation of the phenotype, in ascending order."""
        permuter = self._study.permuter
        if permuter is None:
            return np.empty(0)
        permutation_count = self._study.settings.permutations
        result_cache = self._runtime.get_result_cache("permutations", permuter)
        label = "Permuting" if self._runtime.shows_progress else None
        best_scores = []
        lowest_best_score = math.inf
        with open_progress_bar(label, permutation_count, "permutations") as advance_progress:
            for index in range(permutation_count):
                score = result_cache.get_or_compute(index, self._scan_permutation, permuter, index, lowest_best_score)
                best_scores.append(score)
                lowest_best_score = min(lowest_best_score, score)
                advance_progress(1)
        return np.sort(best_scores)

    def _create_workload(self, genotypes: PackedGenotypes, thread_count: int) -> ScanWorkload:
        """Return the workload of this job's scans of `genotypes` on `thread_count` threads."""
        unrestricted_count = math.comb(genotypes.variant_count, self._kind.member_count)
        full_scan_count = self._scan_count * self._combination_count / unrestricted_count
        return ScanWorkload(genotypes, self._combination_count, full_scan_count, thread_count)

    def _plan_memory(self, runtime: Runtime, memory: ScanMemory) -> None:
        """Limit `runtime` to the threads that fit beside `memory`, or raise an `InputError` if one does not fit."""
        refitter = self._study.refitter
        cached_bytes = self.placement.count_local_bytes(memory.cached_bytes)
        bytes_per_thread = self.placement.count_local_bytes(memory.bytes_per_thread)
        bytes_per_thread += refitter.bytes_per_thread if refitter else 0
        fixed_bytes = self._study.host_memory_bytes + self.placement.driver_bytes + memory.collector_bytes
        runtime.require_memory(fixed_bytes + cached_bytes + bytes_per_thread, "this study")
        free_bytes = runtime.memory_bytes - fixed_bytes - cached_bytes
        self._runtime = runtime.with_max_threads(free_bytes // max(bytes_per_thread, 1))
        self._host_memory_bytes = fixed_bytes + self.thread_count * bytes_per_thread
        self._bytes_beside_collector = self._host_memory_bytes + cached_bytes - memory.collector_bytes

    def _require_collector_memory(self, byte_count: int, purpose: str) -> None:
        """Raise an `InputError` that names `purpose` unless a collector of `byte_count` bytes fits beside the scan."""
        self._runtime.require_memory(self._bytes_beside_collector + byte_count, purpose)

    def _announce_duration(self, workload: ScanWorkload) -> None:
        """Log the estimated time of `workload`, if it is long."""
        seconds = self.placement.estimate_seconds(self._kind.operation, workload, self.thread_count)
        if seconds > _MIN_ANNOUNCED_SECONDS:
            repetitions = f", {self._scan_count:,} times," if self._scan_count > 1 else ""
            log.info(
                f"Testing {self._combination_count:,} {self._kind.unit}{repetitions} "
                f"should take about {format_duration(seconds)} on {self.placement.estimate_subject}"
            )

    def _run_scan(self, runtime: Runtime, genotypes: PackedGenotypes, statistic: AnyStatistic) -> ScanOutcome:
        """Return the hits of `statistic` in `genotypes`, from stages that `runtime` executes."""
        kind = self._kind
        collector = statistic.create_collector(
            CollectorContext(genotypes, self._study.distance_filter, self.thread_count, self._require_collector_memory)
        )
        workload = self._create_workload(genotypes, self.thread_count)
        limits = self.placement.get_implementation(kind.operation).get_task_limits(workload)
        tiling = statistic.create_tiling(genotypes, limits, collector.get_threshold)
        stage = Stage(
            kind.operation,
            statistic.create_inputs(genotypes),
            tiling.generate_tiles(),
            Progress(kind.progress_label, kind.unit, self._combination_count),
            split_task=tiling.split_tile,
            resume_policy=ResumePolicy((limits, statistic), tiling.generate_tiles_after, statistic.merge_results),
            resources=ResourceRequest(
                host_memory_bytes=self._host_memory_bytes,
                device_cache=runtime.create_device_cache(self.placement, self._host_memory_bytes),
                seconds_per_unit=self._seconds_per_combination,
            ),
        )
        sample_size = self._compute_sample_size(genotypes, statistic)
        if sample_size:
            # The scan starts with rare variants, whose scores are low or tied and would leave the threshold low.
            # Both stages have the same inputs and device cache, so a device or a cluster receives the genotypes once.
            sample_tiles = tiling.generate_corner_tiles(find_common_corner(genotypes, kind.member_count, sample_size))
            sample_stage = replace(stage, tasks=sample_tiles, progress=None, resume_policy=None)
            for result in runtime.run(sample_stage, self.placement):
                collector.add_result(result)
            collector.clear_hits()
        for result in runtime.run(stage, self.placement):
            collector.add_result(result)
        return collector.finalize_scan()

    def _compute_sample_size(self, genotypes: PackedGenotypes, statistic: AnyStatistic) -> int:
        """Return how many combinations of `genotypes` to test for an initial threshold of `statistic`, or 0."""
        if statistic.top is None:
            return 0
        if self._combination_count * statistic.estimate_pass_fraction(genotypes) <= _MAX_UNSAMPLED_HITS:
            return 0
        max_sample_size = int(self._combination_count * _MAX_SAMPLE_FRACTION)
        return max(self._kind.min_sample_size, min(self._kind.sample_size_per_hit * statistic.top, max_sample_size))

    def _scan_permutation(self, permuter: PhenotypePermuter, index: int, lowest_best_score: float) -> float:
        """Return the best score under permutation `index` of `permuter`, given the earlier `lowest_best_score`."""
        genotypes = permuter.pack_permutation(index, self.thread_count)
        if 0 < lowest_best_score < math.inf:
            best_score = self._find_best_score(genotypes, _PERMUTATION_THRESHOLD_FACTOR * lowest_best_score)
            if best_score > -math.inf:
                return best_score
        return self._find_best_score(genotypes, -math.inf)

    def _find_best_score(self, genotypes: PackedGenotypes, min_score: float) -> float:
        """Return the best score in `genotypes`, or -inf if none reaches `min_score`, which makes the scan faster."""
        statistic = self._statistic.restrict_to_best(min_score)
        outcome = self._run_scan(self._runtime.without_progress(), genotypes, statistic)
        scores = (score for records in outcome.record_chunks for score in statistic.get_scores(records).tolist())
        return max(scores, default=-math.inf)
