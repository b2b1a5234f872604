"""The CUDA kernels. Each block is one warp, which is a systolic array.

In float32, a read occupies as many adjacent threads as its rows need, and they hold those rows in registers. A stream
of haplotypes flows through them, each thread one pass behind its predecessor.
"""

import numpy as np

from genokern.jit.cpu import inline
from genokern.jit.cuda import PointerTo, cuda_kernel
from genokern.jit.cuda_intrinsics import WARP_SIZE, get_block_x, get_shared_memory, get_thread_index, sync_warp
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, get_pointer
from genokern.jit.vector import Vector, convert, extract_lane, from_lanes, load, shift_lanes, splat, store
from genokern.pairhmm import haplotype_schedule as schedule
from genokern.pairhmm import model, systolic
from genokern.pairhmm.haplotype_schedule import CODE_COUNT, PASS_CODES, PASS_EVENTS, PASS_WORDS, SLOT_COUNT
from genokern.pairhmm.model import (
    FAST_SCALE,
    PASS_COLUMNS,
    SPAN_ORIGIN,
    SPAN_START,
    SPAN_STOP,
    SPAN_WORDS,
    WEIGHT_COUNT,
)

ROWS_PER_THREAD = 19
"""Eight threads hold a read of 151 bases, in few enough registers for 12 warps on a multiprocessor."""

# A job is one read against one stream.
JOB_READ_START = 0
JOB_READ_STOP = 1
JOB_FIRST_THREAD = 2
JOB_FIRST_PASS = 3
JOB_PASS_COUNT = 4
JOB_FIRST_RESULT = 5
JOB_WORDS = 6

WARP_FIRST_JOB = 0
WARP_JOB_START_MASK = 1
"""It has a bit for each thread at which a job starts."""
WARP_STEP_COUNT = 2
WARP_WORDS = 3

# Emissions are in shared memory as [code, quad, thread, row], where a quad is the four rows of one 16-byte load.
_QUAD_COUNT = -(-ROWS_PER_THREAD // 4)
_QUAD_STRIDE = 4 * WARP_SIZE
_CODE_STRIDE = _QUAD_COUNT * _QUAD_STRIDE
# A state has a diagonal and a deletion for each row. A thread's buffers are padded to complete quads.
_STATE_WORDS = 2 * ROWS_PER_THREAD
_WEIGHT_CAPACITY = WEIGHT_COUNT * 4 * _QUAD_COUNT
_STATE_CAPACITY = 2 * 4 * _QUAD_COUNT
_SAVED_STATE_CAPACITY = _STATE_CAPACITY * SLOT_COUNT


@inline
def _split_tracks(tracks: Pointer, base_count: int) -> tuple[Pointer, ...]:
    """Return a pointer to each row of `tracks`, which is [5, base_count]."""
    return (
        tracks,
        get_pointer(tracks, base_count),
        get_pointer(tracks, 2 * base_count),
        get_pointer(tracks, 3 * base_count),
        get_pointer(tracks, 4 * base_count),
    )


@inline
def _load_quad(values: Pointer) -> Vector:
    return from_lanes((values[0], values[1], values[2], values[3]))


@inline
def _load_rows(
    tracks: tuple[Pointer, ...],
    probabilities: Pointer,
    span: Pointer,
    emission_table: Pointer,
    weights: Pointer,
    state: Pointer,
) -> Vector:
    """Fill `emission_table`, `weights` and `state` with the thread's rows, and return its last row's initial total."""
    total = splat(np.float32(0), 1)
    characters = allocate_stack(np.float32, 4)
    matches = allocate_stack(np.float32, 4)
    mismatches = allocate_stack(np.float32, 4)
    read_row = model.gather_row(tracks, probabilities, span, 0, total)
    for quad in rolled(_QUAD_COUNT):
        for member in unrolled(4):
            row = 4 * quad + member
            next_row = model.gather_row(tracks, probabilities, span, row + 1, total)
            row_weights = get_pointer(weights, WEIGHT_COUNT * row)
            row_weights[0], row_weights[1], row_weights[2], row_weights[3] = model.compute_weights(read_row, next_row)
            state[2 * row], state[2 * row + 1] = total, model.get_initial_deletion(read_row, FAST_SCALE)
            match, mismatch = model.compute_emissions(read_row)
            characters[member] = extract_lane(read_row[model.ROW_CHARACTER], 0)
            matches[member] = extract_lane(match, 0)
            mismatches[member] = extract_lane(mismatch, 0)
            total = state[2 * row + 1] * row_weights[model.DELETION_TO_TOTAL]
            read_row = next_row
        for code in unrolled(CODE_COUNT):
            emissions = schedule.select_emissions(
                code, _load_quad(characters), _load_quad(matches), _load_quad(mismatches)
            )
            store(emission_table, code * _CODE_STRIDE + quad * _QUAD_STRIDE, emissions)
    if ROWS_PER_THREAD % 4:
        total = state[_STATE_WORDS]
    state[0] = shift_lanes(total, 0)
    return total


@inline
def _run_pass(
    emission_table: Pointer, codes: int, weights: Pointer, state: Pointer, totals: Pointer, insertions: Pointer
) -> None:
    """Advance the thread's rows by the four bytes of `codes`, updating `state`, `totals` and `insertions`."""
    quads = allocate_stack(splat(np.float32(0), 4), PASS_COLUMNS)
    emissions = allocate_stack(totals[0], PASS_COLUMNS)
    for row in unrolled(ROWS_PER_THREAD):
        for column in unrolled(PASS_COLUMNS):
            if row & 3 == 0:
                code = codes >> 8 * column & 255
                quads[column] = load(emission_table, code * _CODE_STRIDE + (row >> 2) * _QUAD_STRIDE, 4)
            emissions[column] = splat(extract_lane(quads[column], row & 3), 1)
        source = get_pointer(weights, WEIGHT_COUNT * row)
        row_weights = source[0], source[1], source[2], source[3]
        state[2 * row], state[2 * row + 1] = model.advance_row(
            emissions, row_weights, state[2 * row], state[2 * row + 1], totals, insertions
        )


@inline
def _copy_state(source: Pointer, target: Pointer) -> None:
    for index in unrolled(_STATE_WORDS):
        target[index] = source[index]


@cuda_kernel(
    PointerTo(np.uint8),
    np.int64,
    PointerTo(np.float32),
    PointerTo(np.uint32),
    PointerTo(np.uint32),
    PointerTo(np.uint32),
    PointerTo(np.float32),
    threads=WARP_SIZE,
    blocks_per_multiprocessor=12,
    shared_bytes=4 * CODE_COUNT * _CODE_STRIDE,
)
def compute_sums(
    tracks: Pointer,
    base_count: int,
    probabilities: Pointer,
    passes: Pointer,
    jobs: Pointer,
    warps: Pointer,
    sums: Pointer,
) -> None:
    """Write the scaled sum of each pair of `jobs` to `sums`. The grid has one block for each row of `warps`.

    `tracks` is [5, base_count], `probabilities` is `FAST_PROBABILITIES`, `jobs` is [job, JOB_WORDS] and `warps` is
    [warp, WARP_WORDS]. `passes` is a schedule's: a thread runs its idle pass 0 before and after its stream. Unused
    threads extend the warp's last job with padding rows, and write nothing.
    """
    warp = get_pointer(warps, get_block_x() * WARP_WORDS)
    thread = get_thread_index()
    job_index = warp[WARP_FIRST_JOB] + popcount(np.uint32(warp[WARP_JOB_START_MASK] << WARP_SIZE - 1 - thread)) - 1
    job = get_pointer(jobs, job_index * JOB_WORDS)
    threads_before = thread - job[JOB_FIRST_THREAD]
    span = allocate_stack(np.int64, SPAN_WORDS)
    read_length = np.uint32(job[JOB_READ_STOP] - job[JOB_READ_START])
    threads_after = np.int32(read_length // np.uint32(ROWS_PER_THREAD)) - threads_before
    span[SPAN_START] = job[JOB_READ_START]
    span[SPAN_STOP] = job[JOB_READ_STOP]
    span[SPAN_ORIGIN] = job[JOB_READ_STOP] - (threads_after + 1) * ROWS_PER_THREAD

    zero = splat(np.float32(0), 1)
    emission_table = get_pointer(get_shared_memory(np.float32), 4 * thread)
    weights = allocate_stack(zero, _WEIGHT_CAPACITY)
    state = allocate_stack(zero, _STATE_CAPACITY)
    saved_states = allocate_stack(zero, _SAVED_STATE_CAPACITY)
    initial_total = _load_rows(_split_tracks(tracks, base_count), probabilities, span, emission_table, weights, state)
    if threads_before == 0:
        state[0] = zero
    _copy_state(state, saved_states)
    totals = allocate_stack(zero, PASS_COLUMNS)
    insertions = allocate_stack(zero, PASS_COLUMNS)
    saved_sums = allocate_stack(np.float64, SLOT_COUNT)
    for column in unrolled(PASS_COLUMNS):
        totals[column] = initial_total
        insertions[column] = zero
    running_sum = 0.0
    saved_sums[0] = running_sum
    first_pass = job[JOB_FIRST_PASS]
    pass_count = job[JOB_PASS_COUNT]
    first_result = job[JOB_FIRST_RESULT]

    # Until the stream reaches this thread, the index has wrapped around and exceeds `pass_count`.
    pass_index = np.uint32(-threads_before)
    remaining_steps = warp[WARP_STEP_COUNT]
    next_pass = load(passes, PASS_WORDS * first_pass if threads_before == 0 else 0, PASS_WORDS)
    while remaining_steps:
        codes = extract_lane(next_pass, PASS_CODES)
        events = extract_lane(next_pass, PASS_EVENTS)
        pass_index = np.uint32(pass_index + 1)
        remaining_steps = np.uint32(remaining_steps - 1)
        next_index = np.uint32(first_pass + pass_index if pass_index < pass_count else 0)
        next_pass = load(passes, PASS_WORDS * next_index, PASS_WORDS)
        for column in unrolled(PASS_COLUMNS):
            input_total = shift_lanes(totals[column], 0)
            input_insertion = shift_lanes(insertions[column], 0)
            totals[column], insertions[column] = (input_total, input_insertion) if threads_before else (zero, zero)
        _run_pass(emission_table, codes, weights, state, totals, insertions)
        running_sum += extract_lane(convert(model.sum_pass(totals), np.float64), 0)
        if events:
            save_slot = schedule.get_save_slot(events)
            if save_slot:
                _copy_state(state, get_pointer(saved_states, save_slot * _STATE_CAPACITY))
                saved_sums[save_slot] = running_sum
            haplotype = schedule.get_finished_haplotype(events)
            if haplotype >= 0:
                if threads_after == 0:
                    sums[first_result + haplotype] = running_sum
                resume_slot = schedule.get_resume_slot(events)
                _copy_state(get_pointer(saved_states, resume_slot * _STATE_CAPACITY), state)
                running_sum = saved_sums[resume_slot]


_solve_float64 = systolic.create_pair_solver(1, WARP_SIZE, sync_warp, np.float64)


@cuda_kernel(
    PointerTo(np.uint8),
    np.int64,
    PointerTo(np.float64),
    PointerTo(np.uint8),
    PointerTo(np.int64),
    np.int64,
    np.int64,
    PointerTo(np.float64),
    np.int64,
    PointerTo(np.float64),
    threads=WARP_SIZE,
)
def compute_float64_values(
    tracks: Pointer,
    base_count: int,
    probabilities: Pointer,
    haplotype_bases: Pointer,
    pairs: Pointer,
    pair_count: int,
    warp_count: int,
    boundaries: Pointer,
    boundary_length: int,
    values: Pointer,
) -> None:
    """Write the log10 likelihood of each of `pairs` to `values`. Each of `warp_count` blocks takes one pair at a time.

    `tracks` is [5, base_count], `probabilities` is `PROBABILITIES`, and `pairs` is [pair_count, PAIR_WORDS].
    `boundaries` is scratch memory of [warp_count, boundary_length].
    """
    index = get_block_x()
    boundary = get_pointer(boundaries, get_block_x() * boundary_length)
    while index < pair_count:
        pair = get_pointer(pairs, index * systolic.PAIR_WORDS)
        track_pointers = _split_tracks(tracks, base_count)
        value = _solve_float64(track_pointers, probabilities, haplotype_bases, pair, boundary, get_thread_index())
        if get_thread_index() == WARP_SIZE - 1:
            values[index] = value
        index += warp_count
