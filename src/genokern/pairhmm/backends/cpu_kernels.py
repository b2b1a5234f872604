"""The CPU's kernels: one read in each lane of a float32 vector, and one pair at a time in float64."""

import numpy as np
from numpy.typing import NDArray

from genokern.formats.likelihoods.packed_regions import PackedRegions
from genokern.jit.cpu import VECTOR_BITS, inline, kernel
from genokern.jit.denormals import flush_denormals, restore_denormals
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer
from genokern.jit.vector import convert, extract_lane, load, splat, store
from genokern.pairhmm import haplotype_schedule as schedule
from genokern.pairhmm import model, systolic
from genokern.pairhmm.haplotype_schedule import CODE_COUNT, PASS_EVENTS, PASS_WORDS, SLOT_COUNT
from genokern.pairhmm.model import FAST_SCALE, PASS_COLUMNS, SPAN_ORIGIN, SPAN_START, SPAN_STOP, SPAN_WORDS
from genokern.pairhmm.systolic import PAIR_WORDS

_LANES = VECTOR_BITS // 32
BOUNDARY_WORDS = 2 * PASS_COLUMNS * _LANES
"""The float32 values that a pass stores for the next block of rows: its totals, then its insertions."""
# This many rows, with their state, stay in the L1 cache during a complete stream.
_BLOCK_ROWS = 64 if VECTOR_BITS < 512 else 48
# A row of the table has its four weights, then its emission for each code.
_FIRST_EMISSION = model.WEIGHT_COUNT
_TERMS_PER_ROW = _FIRST_EMISSION + CODE_COUNT
_TABLE_VECTORS = _BLOCK_ROWS * _TERMS_PER_ROW
# A state has a diagonal and a deletion for each row.
_STATE_VECTORS = 2 * _BLOCK_ROWS
_WORKING_SLOT = SLOT_COUNT
_ALL_STATE_VECTORS = (SLOT_COUNT + 1) * _STATE_VECTORS
_SPAN_BUFFER_WORDS = SPAN_WORDS * _LANES
# With more reads or haplotypes, idle lanes cost less than losing the shared prefixes and tables.
_MAX_PAIRWISE_READS = _LANES // 4
_MAX_PAIRWISE_HAPLOTYPES = 2


@inline
def _fill_table(
    tracks: tuple[Pointer, ...], spans: Pointer, first_row: int, row_count: int, table: Pointer, state: Pointer
) -> None:
    """Fill `table` and the initial `state` with `row_count` rows from `first_row` of the reads in `spans`."""
    probabilities = get_pointer(model.FAST_PROBABILITIES, 0)
    # The preceding row provides the first diagonal.
    read_row = model.gather_row(tracks, probabilities, spans, first_row - 1, table[0])
    for row in rolled(row_count + 1):
        next_row = model.gather_row(tracks, probabilities, spans, first_row + row, table[0])
        weights = model.compute_weights(read_row, next_row)
        deletion = model.get_initial_deletion(read_row, FAST_SCALE)
        if row < row_count:
            state[2 * row] = deletion * weights[model.DELETION_TO_TOTAL]
        if row:
            state[2 * row - 1] = deletion
            row_terms = get_pointer(table, (row - 1) * _TERMS_PER_ROW)
            row_terms[0], row_terms[1], row_terms[2], row_terms[3] = weights
            match, mismatch = model.compute_emissions(read_row)
            characters = read_row[model.ROW_CHARACTER]
            for code in unrolled(CODE_COUNT):
                row_terms[_FIRST_EMISSION + code] = schedule.select_emissions(code, characters, match, mismatch)
        read_row = next_row


@inline
def _run_pass(
    table: Pointer, row_count: int, codes: Pointer, source_state: Pointer, target_state: Pointer, boundary: Pointer
) -> None:
    """Advance the rows of `table` by four `codes`, from `source_state` to `target_state`, and update `boundary`."""
    totals = allocate_stack(table[0], PASS_COLUMNS)
    insertions = allocate_stack(table[0], PASS_COLUMNS)
    emissions = allocate_stack(table[0], PASS_COLUMNS)
    emission_columns = (
        get_pointer(table, _FIRST_EMISSION + codes[0]),
        get_pointer(table, _FIRST_EMISSION + codes[1]),
        get_pointer(table, _FIRST_EMISSION + codes[2]),
        get_pointer(table, _FIRST_EMISSION + codes[3]),
    )
    for column in unrolled(PASS_COLUMNS):
        totals[column] = load(boundary, column * _LANES, _LANES)
        insertions[column] = load(boundary, (PASS_COLUMNS + column) * _LANES, _LANES)
    for row in rolled(row_count):
        row_offset = row * _TERMS_PER_ROW
        row_terms = get_pointer(table, row_offset)
        emissions[0] = emission_columns[0][row_offset]
        emissions[1] = emission_columns[1][row_offset]
        emissions[2] = emission_columns[2][row_offset]
        emissions[3] = emission_columns[3][row_offset]
        weights = row_terms[0], row_terms[1], row_terms[2], row_terms[3]
        target_state[2 * row], target_state[2 * row + 1] = model.advance_row(
            emissions, weights, source_state[2 * row], source_state[2 * row + 1], totals, insertions
        )
    for column in unrolled(PASS_COLUMNS):
        store(boundary, column * _LANES, totals[column])
        store(boundary, (PASS_COLUMNS + column) * _LANES, insertions[column])


@inline
def _run_stream(
    tracks: tuple[Pointer, ...], spans: Pointer, row_count: int, passes: Pointer, pass_count: int, boundaries: Pointer
) -> None:
    """Run `passes` over `row_count` rows of the reads in `spans`, and leave the last row's values in `boundaries`."""
    zeros = splat(np.float32(0), _LANES)
    table = allocate_stack(zeros, _TABLE_VECTORS)
    states = allocate_stack(zeros, _ALL_STATE_VECTORS)
    for index in rolled(pass_count * 2 * PASS_COLUMNS):
        store(boundaries, index * _LANES, zeros)
    block_count = (row_count + _BLOCK_ROWS - 1) // _BLOCK_ROWS
    for block in rolled(block_count):
        first_row = row_count * block // block_count
        block_rows = row_count * (block + 1) // block_count - first_row
        _fill_table(tracks, spans, first_row, block_rows, table, states)
        source_state = states
        for index in rolled(pass_count):
            events = passes[PASS_WORDS * index + PASS_EVENTS]
            codes = cast_pointer(get_pointer(passes, PASS_WORDS * index), np.uint8)
            target_state = get_pointer(states, (schedule.get_save_slot(events) or _WORKING_SLOT) * _STATE_VECTORS)
            boundary = get_pointer(boundaries, index * BOUNDARY_WORDS)
            _run_pass(table, block_rows, codes, source_state, target_state, boundary)
            if schedule.get_finished_haplotype(events) >= 0:
                source_state = get_pointer(states, schedule.get_resume_slot(events) * _STATE_VECTORS)
            else:
                source_state = target_state


@inline
def _collect_sums(
    passes: Pointer, pass_count: int, boundaries: Pointer, result_offsets: Pointer, read_count: int, sums: Pointer
) -> None:
    """Sum the totals in `boundaries` for each haplotype of `passes`, into `sums` at each lane's `result_offsets`."""
    total = splat(0.0, _LANES)
    saved_totals = allocate_stack(total, SLOT_COUNT)
    pass_totals = allocate_stack(splat(np.float32(0), _LANES), PASS_COLUMNS)
    saved_totals[0] = total
    for index in rolled(pass_count):
        for column in unrolled(PASS_COLUMNS):
            pass_totals[column] = load(boundaries, index * BOUNDARY_WORDS + column * _LANES, _LANES)
        total += convert(model.sum_pass(pass_totals), np.float64)
        events = passes[PASS_WORDS * index + PASS_EVENTS]
        save_slot = schedule.get_save_slot(events)
        if save_slot:
            saved_totals[save_slot] = total
        haplotype = schedule.get_finished_haplotype(events)
        if haplotype >= 0:
            for lane in rolled(read_count):
                sums[result_offsets[lane] + haplotype] = extract_lane(total, lane)
            total = saved_totals[schedule.get_resume_slot(events)]


@inline
def _skip_barrier() -> None:
    """Do nothing, since a CPU's systolic array is one thread."""


_solve_float32 = systolic.create_pair_solver(_LANES, 1, _skip_barrier, np.float32)
_solve_float64 = systolic.create_pair_solver(_LANES // 2, 1, _skip_barrier, np.float64)


@inline
def _run_pairwise(
    regions: PackedRegions, region: int, read: int, passes: Pointer, pass_count: int, boundary: Pointer, sums: Pointer
) -> None:
    """Write the `sums` of `read` under each haplotype of `passes`, with the read's rows distributed over the lanes."""
    pair = allocate_stack(np.int64, PAIR_WORDS)
    pair[systolic.PAIR_READ_START] = regions.read_offsets[read]
    pair[systolic.PAIR_READ_STOP] = regions.read_offsets[read + 1]
    offsets = get_pointer(regions.haplotype_offsets, regions.region_haplotypes[region])
    tracks = model.get_track_pointers(regions)
    probabilities = get_pointer(model.FAST_PROBABILITIES, 0)
    haplotype_bases = get_pointer(regions.haplotype_bases, 0)
    for index in rolled(pass_count):
        haplotype = schedule.get_finished_haplotype(passes[PASS_WORDS * index + PASS_EVENTS])
        if haplotype >= 0:
            pair[systolic.PAIR_HAPLOTYPE_START] = offsets[haplotype]
            pair[systolic.PAIR_HAPLOTYPE_STOP] = offsets[haplotype + 1]
            sums[haplotype] = _solve_float32(tracks, probabilities, haplotype_bases, pair, boundary, 0)


@kernel
def compute_sums(
    regions: PackedRegions,
    streams: NDArray[np.int64],
    all_passes: NDArray[np.uint32],
    read_order: NDArray[np.int64],
    boundary_buffer: NDArray[np.float32],
    sums: NDArray[np.float32],
) -> None:
    """Write the scaled sum of each scheduled pair of `regions` to `sums`, which has one value for every pair.

    `streams`, `all_passes` and `read_order` are those of a `HaplotypeSchedule`. `boundary_buffer` is scratch memory of
    [max_stream_passes, BOUNDARY_WORDS].
    """
    float_mode = flush_denormals()
    spans = allocate_stack(np.int64, _SPAN_BUFFER_WORDS)
    result_offsets = allocate_stack(np.int64, _LANES)
    boundaries = get_pointer(boundary_buffer, 0)
    for stream in rolled(len(streams)):
        region = streams[stream, schedule.STREAM_REGION]
        pass_count = streams[stream, schedule.STREAM_PASS_COUNT]
        passes = get_pointer(all_passes, PASS_WORDS * streams[stream, schedule.STREAM_FIRST_PASS])
        first_result = streams[stream, schedule.STREAM_FIRST_RESULT]
        read_start = regions.region_reads[region]
        read_stop = regions.region_reads[region + 1]
        haplotype_count = regions.region_haplotypes[region + 1] - regions.region_haplotypes[region]
        while read_order[read_stop - 1] < 0:
            read_stop -= 1
        for group_start in range(read_start, read_stop, _LANES):
            read_count = min(read_stop - group_start, _LANES)
            row_count = 0
            # Unused lanes repeat the last read.
            for lane in rolled(_LANES):
                read = read_order[group_start + min(lane, read_count - 1)]
                span = get_pointer(spans, SPAN_WORDS * lane)
                span[SPAN_START] = regions.read_offsets[read]
                span[SPAN_STOP] = regions.read_offsets[read + 1]
                result_offsets[lane] = first_result + (read - read_start) * haplotype_count
                row_count = max(row_count, span[SPAN_STOP] - span[SPAN_START] + 1)
            if read_count <= _MAX_PAIRWISE_READS and haplotype_count <= _MAX_PAIRWISE_HAPLOTYPES:
                for lane in rolled(read_count):
                    read = read_order[group_start + lane]
                    read_sums = get_pointer(sums, result_offsets[lane])
                    _run_pairwise(regions, region, read, passes, pass_count, boundaries, read_sums)
                continue
            # All reads end in the last row, so shorter ones have more padding rows.
            for lane in rolled(_LANES):
                spans[SPAN_WORDS * lane + SPAN_ORIGIN] = spans[SPAN_WORDS * lane + SPAN_STOP] - row_count
            _run_stream(model.get_track_pointers(regions), spans, row_count, passes, pass_count, boundaries)
            _collect_sums(passes, pass_count, boundaries, result_offsets, read_count, get_pointer(sums, 0))
    restore_denormals(float_mode)


@kernel
def compute_float64_values(
    regions: PackedRegions, pairs: NDArray[np.int64], boundary: NDArray[np.float64], values: NDArray[np.float64]
) -> None:
    """Write the log10 likelihood of each of `pairs`, which is [pair, PAIR_WORDS] and refers to `regions`, to `values`.

    `boundary` is scratch memory of `count_boundary_values(pairs)` values.
    """
    float_mode = flush_denormals()
    tracks = model.get_track_pointers(regions)
    probabilities = get_pointer(model.PROBABILITIES, 0)
    haplotype_bases = get_pointer(regions.haplotype_bases, 0)
    for index in rolled(len(pairs)):
        pair = get_pointer(pairs, index * PAIR_WORDS)
        values[index] = _solve_float64(tracks, probabilities, haplotype_bases, pair, get_pointer(boundary, 0), 0)
    restore_denormals(float_mode)
