"""Likelihoods on an NVIDIA GPU: assigning reads to warps, and launching the kernels."""

import functools

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.jit.cpu import kernel
from genokern.jit.cuda_intrinsics import WARP_SIZE
from genokern.jit.loops import rolled
from genokern.jit.memory import copy_values, get_pointer
from genokern.pairhmm import haplotype_schedule, model
from genokern.pairhmm.backends import cuda_kernels
from genokern.pairhmm.backends.cuda_kernels import JOB_WORDS, ROWS_PER_THREAD, WARP_STEP_COUNT, WARP_WORDS
from genokern.pairhmm.postprocessing import convert_sums
from genokern.pairhmm.systolic import count_boundary_values
from genokern.pairhmm.tasks import LikelihoodTask, LikelihoodTaskLimits
from genokern.runtime.backends.cuda import CudaBuffer, get_queue
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import Worker

# On an H100, tasks of half or twice this cost are up to 25% slower.
_TASK_LIMITS = LikelihoodTaskLimits(
    min_cost=4_000_000_000, max_cost=4_000_000_000, max_counted_read_length=model.MAX_FAST_READ_LENGTH, block_scale=8
)
_MAX_FLOAT64_WARPS = 4096
_MAX_BOUNDARY_BYTES = 64 * 2**20


class LikelihoodImplementation(Implementation[None, LikelihoodTask, NDArray[np.float64]]):
    """Computes a few reads on each warp, which is a systolic array."""

    def get_task_limits(self, workload: float) -> LikelihoodTaskLimits:
        return _TASK_LIMITS

    def execute_task(self, worker: Worker, inputs: None, task: LikelihoodTask) -> NDArray[np.float64]:
        queue = get_queue(worker)
        regions = task.regions
        base_count = len(regions.bases)
        schedule = haplotype_schedule.create_schedule(worker, regions)
        tracks = worker.get_scratch_buffer("pairhmm tracks", (len(regions.tracks), base_count), np.uint8)
        jobs = worker.get_scratch_buffer("pairhmm jobs", (schedule.max_job_count, JOB_WORDS), np.uint32)
        warps = worker.get_scratch_buffer("pairhmm warps", (schedule.max_job_count, WARP_WORDS), np.uint32)
        warp_count = _prepare_launch(regions, schedule.streams, schedule.read_order, tracks, jobs, warps)

        device_tracks = queue.upload_to_scratch("pairhmm tracks", tracks)
        device_sums = queue.get_zeroed_buffer("pairhmm sums", (schedule.pair_count,), np.float32)
        if warp_count:
            # Only a copy from pinned memory is asynchronous.
            probabilities = worker.get_scratch_buffer("pairhmm table", model.FAST_PROBABILITIES.shape, np.float32)
            probabilities[:] = model.FAST_PROBABILITIES
            queue.launch(
                cuda_kernels.compute_sums,
                (warp_count, 1),
                device_tracks,
                base_count,
                queue.upload_to_scratch("pairhmm float32 table", probabilities),
                queue.upload_to_scratch("pairhmm passes", schedule.passes),
                queue.upload_to_scratch("pairhmm jobs", jobs),
                queue.upload_to_scratch("pairhmm warps", warps[:warp_count]),
                device_sums,
            )
        sums = worker.get_scratch_buffer("pairhmm sums", (schedule.pair_count,), np.float32)
        queue.download(device_sums, sums)
        return convert_sums(task, sums, functools.partial(_compute_in_float64, worker, regions, device_tracks))


def _compute_in_float64(
    worker: Worker, regions: PackedRegions, device_tracks: CudaBuffer, pairs: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return the log10 likelihood of each of `pairs` of `regions`, whose tracks are already in `device_tracks`."""
    queue = get_queue(worker)
    boundary_length = count_boundary_values(pairs)
    warp_count = min(len(pairs), _MAX_FLOAT64_WARPS, max(_MAX_BOUNDARY_BYTES // (8 * boundary_length), 1))
    device_values = queue.get_scratch_buffer("pairhmm values", (len(pairs),), np.float64)
    queue.launch(
        cuda_kernels.compute_float64_values,
        (warp_count, 1),
        device_tracks,
        len(regions.bases),
        queue.upload_to_scratch("pairhmm float64 table", model.PROBABILITIES),
        queue.upload_to_scratch("pairhmm haplotypes", regions.haplotype_bases),
        queue.upload_to_scratch("pairhmm pairs", pairs),
        len(pairs),
        warp_count,
        queue.get_scratch_buffer("pairhmm boundaries", (warp_count, boundary_length), np.float64),
        boundary_length,
        device_values,
    )
    values = worker.get_scratch_buffer("pairhmm values", (len(pairs),), np.float64)
    queue.download(device_values, values)
    return values


@kernel
def _prepare_launch(
    regions: PackedRegions,
    streams: NDArray[np.int64],
    read_order: NDArray[np.int64],
    tracks: NDArray[np.uint8],
    jobs: NDArray[np.uint32],
    warps: NDArray[np.uint32],
) -> int:
    """Copy the tracks of `regions` to `tracks`, which is [5, base], fill `jobs` and `warps`, and return the warp count.

    `streams` and `read_order` are those of a `HaplotypeSchedule`. `jobs` and `warps` have `max_job_count` rows. Each
    warp gets the longest remaining reads that fit, and then the shortest ones.
    """
    base_count = tracks.shape[1]
    for track, source in enumerate(model.get_track_pointers(regions)):
        copy_values(source, get_pointer(tracks, track * base_count), base_count)
    offsets = regions.read_offsets
    job_count = 0
    warp = -1
    used_threads = WARP_SIZE
    for stream in rolled(len(streams)):
        region = streams[stream, haplotype_schedule.STREAM_REGION]
        pass_count = streams[stream, haplotype_schedule.STREAM_PASS_COUNT]
        first_result = streams[stream, haplotype_schedule.STREAM_FIRST_RESULT]
        haplotype_count = regions.region_haplotypes[region + 1] - regions.region_haplotypes[region]
        read_start = regions.region_reads[region]
        long_rank = read_start
        short_rank = regions.region_reads[region + 1] - 1
        while read_order[short_rank] < 0:
            short_rank -= 1
        # The previous stream's warp is shared only if this stream does not extend its run time much.
        if warp >= 0 and pass_count > 2 * warps[warp, WARP_STEP_COUNT]:
            used_threads = WARP_SIZE
        while long_rank <= short_rank:
            read = read_order[long_rank]
            short_read = read_order[short_rank]
            thread_count = (offsets[read + 1] - offsets[read]) // ROWS_PER_THREAD + 1
            short_thread_count = (offsets[short_read + 1] - offsets[short_read]) // ROWS_PER_THREAD + 1
            if used_threads + thread_count > WARP_SIZE >= used_threads + short_thread_count:
                read = short_read
                thread_count = short_thread_count
                short_rank -= 1
            else:
                long_rank += 1
            if used_threads + thread_count > WARP_SIZE:
                warp += 1
                used_threads = 0
                warps[warp, cuda_kernels.WARP_FIRST_JOB] = job_count
                warps[warp, cuda_kernels.WARP_JOB_START_MASK] = 0
                warps[warp, WARP_STEP_COUNT] = 0
            warps[warp, cuda_kernels.WARP_JOB_START_MASK] |= 1 << used_threads
            warps[warp, WARP_STEP_COUNT] = max(warps[warp, WARP_STEP_COUNT], pass_count + thread_count - 1)
            job = get_pointer(jobs, job_count * JOB_WORDS)
            job[cuda_kernels.JOB_READ_START] = offsets[read]
            job[cuda_kernels.JOB_READ_STOP] = offsets[read + 1]
            job[cuda_kernels.JOB_FIRST_THREAD] = used_threads
            job[cuda_kernels.JOB_FIRST_PASS] = streams[stream, haplotype_schedule.STREAM_FIRST_PASS]
            job[cuda_kernels.JOB_PASS_COUNT] = pass_count
            job[cuda_kernels.JOB_FIRST_RESULT] = first_result + (read - read_start) * haplotype_count
            job_count += 1
            used_threads += thread_count
    return warp + 1
