"""The most probable paths through a region's graphs, as edits of the reference."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.graph import (
    EDGE_SYMBOL_COUNT,
    MAX_KMER_LENGTH,
    UNREACHABLE_SCORE,
    AssemblyGraph,
    build_graph,
    compute_edge_score,
    get_vertex,
    prune_graph,
)
from genokern.calling.region_reads import RegionReads
from genokern.dna.alignment import AlignmentCosts, align_sequences
from genokern.jit.cpu import inline, kernel
from genokern.jit.memory import Pointer, get_pointer

_MAX_PATH_COUNT = 64
MAX_HAPLOTYPE_COUNT = 2 * _MAX_PATH_COUNT + 1
"""The paths of two graphs, and the reference."""
MAX_PATH_LENGTH = 2048
_MAX_EDIT_COUNT = 96
_MAX_DETOUR_COUNT = 2**13
_MAX_BUBBLE_LENGTH = 511
# GATK's scores for haplotypes, as costs: match 200, mismatch -150, open -260, extend -11.
_ALIGNMENT_COSTS = AlignmentCosts(mismatch=350, gap_open=249, gap_extend=111)
_SMALL_KMER_LENGTH = 12
_LARGE_KMER_LENGTHS = (25, 35, 45, 60, 80, 110, 160, MAX_KMER_LENGTH)
# It exceeds every difference between the scores of paths.
_UNUSED_EDGE_BONUS = 1e6
_CONSUMED_DETOUR_SCORE = 2 * UNREACHABLE_SCORE
_NO_DETOUR = -1
_NO_SYMBOL = -1

# An edit replaces a span of the task's reference by `length` bases of its haplotype, from `bases_offset` on.
_EDIT_DTYPE = np.dtype([(name, np.int64) for name in ("start", "stop", "bases_offset", "length")])
# A detour leaves a path at a step, along the edge with `symbol`. `score` is that of the most probable such path.
_DETOUR_DTYPE = np.dtype(
    [("score", np.float64), ("path_index", np.int32), ("step", np.int32), ("symbol", np.int32)], align=True
)
type HaplotypeEdit = Any
"""An element of `_EDIT_DTYPE`."""


class Haplotypes(NamedTuple):
    """The haplotypes of a region, and the buffers that find them. Haplotype 0 is the reference, and has no edits."""

    bases: NDArray[np.uint8]
    """`[haplotype, offset]`"""
    edits: NDArray[np.void]
    """`[haplotype, edit]`, in the order of their positions."""
    edit_counts: NDArray[np.int64]
    paths: NDArray[np.int32]
    """The vertex index at `[path, step]` of the current graph."""
    detours: NDArray[np.void]
    alignment_costs: NDArray[np.int32]
    """The matrices of `align_sequences`."""
    alignment_edits: NDArray[np.int64]
    """The output of `align_sequences`."""


def allocate_haplotypes() -> Haplotypes:
    """Return buffers for the haplotypes of any region."""
    return Haplotypes(
        bases=np.empty((MAX_HAPLOTYPE_COUNT, MAX_PATH_LENGTH), np.uint8),
        edits=np.empty((MAX_HAPLOTYPE_COUNT, _MAX_EDIT_COUNT), _EDIT_DTYPE),
        edit_counts=np.zeros(MAX_HAPLOTYPE_COUNT, np.int64),
        paths=np.zeros((_MAX_PATH_COUNT, MAX_PATH_LENGTH + 1), np.int32),
        detours=np.empty(_MAX_DETOUR_COUNT, _DETOUR_DTYPE),
        alignment_costs=np.empty((_MAX_BUBBLE_LENGTH + 1, _MAX_BUBBLE_LENGTH + 1, 3), np.int32),
        alignment_edits=np.empty((2 * _MAX_BUBBLE_LENGTH, 4), np.int64),
    )


@inline
def _add_bubble_edits(
    haplotypes: Haplotypes,
    haplotype_index: int,
    reference: NDArray[np.uint8],
    start: int,
    stop: int,
    start_offset: int,
    stop_offset: int,
) -> bool:
    """Align the bases of `haplotype_index` from `start_offset` to `stop_offset` with `reference[start:stop]`.

    Append the differences to the haplotype's edits. Return False if the bubble or the edits exceed their buffers.
    """
    bases = haplotypes.bases[haplotype_index]
    while start < stop and start_offset < stop_offset and reference[stop - 1] == bases[stop_offset - 1]:
        stop -= 1
        stop_offset -= 1
    while start < stop and start_offset < stop_offset and reference[start] == bases[start_offset]:
        start += 1
        start_offset += 1
    if max(stop - start, stop_offset - start_offset) > _MAX_BUBBLE_LENGTH:
        return False
    added_count = align_sequences(
        reference[start:stop],
        bases[start_offset:stop_offset],
        _ALIGNMENT_COSTS,
        haplotypes.alignment_costs,
        haplotypes.alignment_edits,
    )
    edit_count = haplotypes.edit_counts[haplotype_index]
    if edit_count + added_count > _MAX_EDIT_COUNT:
        return False
    for index in range(added_count):
        # The alignment lists its last edit first.
        source_start, source_stop, target_start, target_stop = haplotypes.alignment_edits[added_count - 1 - index]
        edit = haplotypes.edits[haplotype_index, edit_count + index]
        edit.start = start + source_start
        edit.stop = start + source_stop
        edit.bases_offset = start_offset + target_start
        edit.length = target_stop - target_start
    haplotypes.edit_counts[haplotype_index] += added_count
    return True


@inline
def _store_haplotype(
    vertices: NDArray[np.void],
    haplotypes: Haplotypes,
    haplotype_index: int,
    path: Pointer,
    step_count: int,
    reference: NDArray[np.uint8],
    region: tuple[int, int],
    k: int,
) -> bool:
    """Store the bases and the edits of `path`, which has `step_count` steps through `vertices`, at `haplotype_index`.

    The graph has the `k`-mers of the span `region` of `reference`. Return whether the path differs from the reference
    and fits the buffers.
    """
    region_start, region_stop = region
    region_length = region_stop - region_start
    # The path ends with k end markers.
    base_count = step_count - k
    for step in range(base_count):
        haplotypes.bases[haplotype_index, step] = get_vertex(vertices, path[step + 1]).last_symbol
    haplotypes.edit_counts[haplotype_index] = 0
    previous_step = 0
    for step in range(1, step_count + 1):
        is_reference_vertex = path[step] <= region_length + k
        if not is_reference_vertex:
            continue
        if step > previous_step + 1 or path[step] > path[previous_step] + 1:
            # End markers are not bases, and a bubble has equally many on both of its branches.
            start = region_start + min(path[previous_step], region_length)
            stop = region_start + min(path[step], region_length)
            start_offset = min(previous_step, base_count)
            stop_offset = min(step, base_count)
            if not _add_bubble_edits(haplotypes, haplotype_index, reference, start, stop, start_offset, stop_offset):
                return False
        previous_step = step
    return haplotypes.edit_counts[haplotype_index] > 0


@inline
def _select_detour(vertices: NDArray[np.void], haplotypes: Haplotypes, detour_count: int) -> int:
    """Return the index of the best of the first `detour_count` detours of `haplotypes`, or `_NO_DETOUR`.

    A detour along an edge of `vertices` that no path has used takes precedence, so that every variant gets a haplotype.
    """
    best_index = _NO_DETOUR
    best_score = UNREACHABLE_SCORE
    for index in range(detour_count):
        detour = haplotypes.detours[index]
        vertex = get_vertex(vertices, haplotypes.paths[detour.path_index, detour.step])
        score = detour.score + _UNUSED_EDGE_BONUS * (1 - (vertex.used_symbol_bits >> detour.symbol & 1))
        if score > best_score:
            best_index = index
            best_score = score
    return best_index


@inline
def _add_detours(
    graph: AssemblyGraph,
    detours: NDArray[np.void],
    detour_count: int,
    path_index: int,
    step: int,
    vertex_index: int,
    path_score: float,
) -> int:
    """Append the edges of `vertex_index` other than its best to `detours`, and return the new `detour_count`.

    The vertex is at `step` of the path `path_index` through `graph`, whose score is `path_score`.
    """
    vertex = get_vertex(graph.vertices, vertex_index)
    for symbol in range(EDGE_SYMBOL_COUNT):
        if vertex.weights[symbol] and symbol != vertex.best_symbol and detour_count < _MAX_DETOUR_COUNT:
            successor_score = graph.scores[vertex.successors[symbol]]
            loss = graph.scores[vertex_index] - compute_edge_score(vertex, symbol) - successor_score
            detour = detours[detour_count]
            detour.path_index = path_index
            detour.step = step
            detour.symbol = symbol
            detour.score = path_score - loss
            detour_count += 1
    return detour_count


@inline
def _add_best_paths(
    graph: AssemblyGraph,
    haplotypes: Haplotypes,
    haplotype_count: int,
    reference: NDArray[np.uint8],
    region: tuple[int, int],
    k: int,
) -> int:
    """Append the most probable paths of the pruned `graph` to `haplotypes`, and return the new `haplotype_count`.

    The graph has the `k`-mers of the span `region` of `reference`. Each path follows an earlier one, takes one detour,
    and then takes the most probable path to the end.
    """
    region_start, region_stop = region
    end_index = region_stop - region_start + k
    detour_count = 0
    step = 0
    path_score = graph.scores[0]
    detour_symbol = _NO_SYMBOL
    for path_index in range(_MAX_PATH_COUNT):
        path = get_pointer(haplotypes.paths, path_index * haplotypes.paths.shape[1])
        path[0] = 0
        if path_index:
            detour_index = _select_detour(graph.vertices, haplotypes, detour_count)
            if detour_index == _NO_DETOUR:
                break
            detour = haplotypes.detours[detour_index]
            step = detour.step
            detour_symbol = detour.symbol
            path_score = detour.score
            detour.score = _CONSUMED_DETOUR_SCORE
            for shared_step in range(step + 1):
                path[shared_step] = haplotypes.paths[detour.path_index, shared_step]
        while path[step] != end_index and step < MAX_PATH_LENGTH:
            vertex = get_vertex(graph.vertices, path[step])
            symbol = detour_symbol
            if detour_symbol == _NO_SYMBOL:
                symbol = vertex.best_symbol
                detour_count = _add_detours(
                    graph, haplotypes.detours, detour_count, path_index, step, path[step], path_score
                )
            detour_symbol = _NO_SYMBOL
            vertex.used_symbol_bits |= 1 << symbol
            step += 1
            path[step] = vertex.successors[symbol]
        if path[step] == end_index:
            haplotype_count += _store_haplotype(
                graph.vertices, haplotypes, haplotype_count, path, step, reference, region, k
            )
    return haplotype_count


@kernel
def assemble_haplotypes(
    graph: AssemblyGraph,
    haplotypes: Haplotypes,
    region_reads: RegionReads,
    read_count: int,
    reference: NDArray[np.uint8],
    depths: NDArray[np.int32],
    start: int,
    stop: int,
) -> int:
    """Fill `haplotypes` from the `graph` of the first large k that gives no cycle, and from that of a small k.

    The region is from `start` to `stop` of `reference` and `depths`, and has the first `read_count` `region_reads`.
    Return the number of haplotypes, including the reference, or 0 if every k gives a cycle.
    """
    haplotype_count = 0
    mean_depth = region_reads.offsets[read_count] // (stop - start)
    k_index = 0
    while k_index <= len(_LARGE_KMER_LENGTHS):
        k = _LARGE_KMER_LENGTHS[k_index] if k_index < len(_LARGE_KMER_LENGTHS) else _SMALL_KMER_LENGTH
        k_index += 1
        is_built = build_graph(graph, region_reads, read_count, reference, start, stop, k)
        if is_built and prune_graph(graph, stop - start + k, depths[start:stop], mean_depth):
            haplotype_count = _add_best_paths(graph, haplotypes, max(haplotype_count, 1), reference, (start, stop), k)
            k_index = max(k_index, len(_LARGE_KMER_LENGTHS))
    return haplotype_count
