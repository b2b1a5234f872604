"""The De Bruijn graph of a padded active region's reference and reads.

A read's aligned ends are continued along the reference, so its differences close as bubbles however large k is, and no
dangling end needs recovery. A symbol is a base code or a marker. The reference has k start markers before it and k end
markers after it. Its k-mers are the first vertices: vertex `v` ends with the `v`th symbol after the start markers.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.calling.reads import AMBIGUOUS_BASE, MAX_READ_LENGTH, MIN_BASE_QUALITY
from genokern.calling.region_reads import RegionReads, get_coordinate_code, get_coordinate_position
from genokern.formats.reads.bam_records import MATCH, SOFT_CLIP
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import bit_length, to_int64
from genokern.jit.memory import Pointer, allocate_stack, get_pointer

MAX_KMER_LENGTH = 256
EDGE_SYMBOL_COUNT = 6
"""An edge appends a base code or the end marker."""
UNREACHABLE_SCORE = -1e30
"""The score of a vertex that has no path to the end."""

_END_MARKER = 5
_START_MARKER = 6
_NO_VERTEX = -1
# At the depth cap, an error rate of 2% adds about 150,000 vertices.
_MAX_VERTEX_COUNT = 2**18
_MAX_SEQUENCE_LENGTH = MAX_READ_LENGTH + 2 * MAX_KMER_LENGTH
_MIN_EDGE_WEIGHT = 2
# The minimum weight grows by one for this many reads.
_READS_PER_ERROR = 60
_HASH_MULTIPLIER = 0x1E3779B97F4A7C15
# The values of `search_state`. `_ON_CYCLE` is a bit that is added to `_ON_STACK`.
_UNVISITED = 0
_ON_STACK = 1
_FINISHED = 2
_ON_CYCLE = 4

# A vertex has the size of a cache line.
_VERTEX_DTYPE = np.dtype(
    [
        ("successors", np.int32, EDGE_SYMBOL_COUNT),  # By symbol. No edge leads to vertex 0, so it represents none.
        ("last_symbol", np.int32),
        ("search_state", np.int32),
        ("weights", np.int32, EDGE_SYMBOL_COUNT),  # By symbol. A pruned edge has weight 0.
        ("best_symbol", np.int32),  # The first edge of the most probable path to the end.
        ("used_symbol_bits", np.int32),  # The edges that a haplotype contains.
    ]
)
_STACK_FRAME_DTYPE = np.dtype([("vertex_index", np.int32), ("next_symbol", np.int32)])
type Vertex = Any
"""An element of `_VERTEX_DTYPE`."""


class AssemblyGraph(NamedTuple):
    """The buffers of one graph."""

    vertices: NDArray[np.void]
    hashes: NDArray[np.int64]
    """The polynomial hash of each vertex's k-mer, which identifies it."""
    slots: NDArray[np.int32]
    """A hash table of vertex indices, with linear probing."""
    scores: NDArray[np.float64]
    """For each vertex, the log probability of the most probable path to the end."""
    search_stack: NDArray[np.void]


def allocate_graph() -> AssemblyGraph:
    """Return buffers for the graph of any region."""
    return AssemblyGraph(
        vertices=np.empty(_MAX_VERTEX_COUNT, _VERTEX_DTYPE),
        hashes=np.empty(_MAX_VERTEX_COUNT, np.int64),
        slots=np.empty(2 * _MAX_VERTEX_COUNT, np.int32),
        scores=np.empty(_MAX_VERTEX_COUNT),
        search_stack=np.empty(_MAX_VERTEX_COUNT, _STACK_FRAME_DTYPE),
    )


@inline
def get_vertex(vertices: NDArray[np.void], index: int) -> Vertex:
    """Return `vertices[index]`. An unsigned index needs no test for wraparound, which would delay each step."""
    return vertices[np.uintp(index)]


@inline
def _find_or_add_vertex(graph: AssemblyGraph, slot_bits: int, vertex_count: int, kmer_hash: int, symbol: int) -> int:
    """Return the index of the vertex with `kmer_hash` in the first `2**slot_bits` slots of `graph`.

    If there is none, add one whose k-mer ends with `symbol`, at the index `vertex_count`.
    """
    slot = to_int64(np.uint64(kmer_hash * _HASH_MULTIPLIER) >> np.uint64(64 - slot_bits))
    while graph.slots[slot] >= 0:
        if graph.hashes[graph.slots[slot]] == kmer_hash:
            return graph.slots[slot]
        slot = slot + 1 & (1 << slot_bits) - 1
    vertex = get_vertex(graph.vertices, vertex_count)
    for edge_symbol in range(EDGE_SYMBOL_COUNT):
        vertex.successors[edge_symbol] = 0
        vertex.weights[edge_symbol] = 0
    vertex.last_symbol = symbol
    vertex.search_state = _UNVISITED
    vertex.best_symbol = 0
    vertex.used_symbol_bits = 0
    graph.hashes[vertex_count] = kmer_hash
    graph.slots[slot] = vertex_count
    return vertex_count


@inline
def _add_sequence(
    graph: AssemblyGraph,
    slot_bits: int,
    vertex_count: int,
    symbols: Pointer,
    length: int,
    k: int,
    hash_power: int,
    first_vertex_index: int,
) -> int:
    """Add the path of the `length` `symbols` to `graph`, which has `vertex_count` vertices, and return the new count.

    `hash_power` is `_HASH_MULTIPLIER**k`. `first_vertex_index` is the vertex of the first `k` symbols, or `_NO_VERTEX`
    if it is unknown.
    """
    vertex_index = first_vertex_index
    if first_vertex_index == _NO_VERTEX:
        kmer_hash = 0
        for index in range(k):
            kmer_hash = kmer_hash * _HASH_MULTIPLIER + symbols[index] + 1
        vertex_index = _find_or_add_vertex(graph, slot_bits, vertex_count, kmer_hash, symbols[k - 1])
        vertex_count += vertex_index == vertex_count
    for index in range(k, length):
        vertex = get_vertex(graph.vertices, vertex_index)
        symbol = symbols[index]
        successor_index = to_int64(vertex.successors[symbol])
        if not successor_index:
            removed_term = (symbols[index - k] + 1) * hash_power
            kmer_hash = graph.hashes[vertex_index] * _HASH_MULTIPLIER + symbol + 1 - removed_term
            successor_index = _find_or_add_vertex(graph, slot_bits, vertex_count, kmer_hash, symbol)
            vertex_count += successor_index == vertex_count
            vertex.successors[symbol] = successor_index
        vertex.weights[symbol] += 1
        vertex_index = successor_index
    return vertex_count


@inline
def _get_reference_symbol(reference: Pointer, length: int, position: int) -> int:
    """Return the base at `position` of `reference`, which has `length` bases, or the marker of the nearer end."""
    if position < 0:
        return _START_MARKER
    return _END_MARKER if position >= length else reference[position]


@inline
def _is_over_ambiguous_base(reference: Pointer, length: int, position: int, code: int) -> bool:
    """Return whether a base at `position` is aligned to an ambiguous base of `reference`, or clipped at a run of them.

    `code` is its CIGAR operation, and `reference` has `length` bases. Such a base is not a variant, and would prevent
    its read from rejoining the reference's path.
    """
    if reference[position] != AMBIGUOUS_BASE:
        return False
    previous_symbol = _get_reference_symbol(reference, length, position - 1)
    next_symbol = _get_reference_symbol(reference, length, position + 1)
    return code == MATCH or (code == SOFT_CLIP and AMBIGUOUS_BASE in (previous_symbol, next_symbol))


@inline
def _write_read_symbols(
    region_reads: RegionReads,
    read_index: int,
    reference: Pointer,
    region_start: int,
    region_length: int,
    k: int,
    symbols: Pointer,
) -> tuple[int, int]:
    """Write read `read_index` to `symbols` from index `k` on, with `k` reference symbols beyond each aligned end.

    `reference` has the `region_length` bases from `region_start`. An unreliable base is replaced by the reference's, or
    truncates its soft clip. Return the stop index in `symbols`, and the vertex of the first `k` symbols, or
    `_NO_VERTEX` if they were not written.
    """
    start_offset = region_reads.offsets[read_index]
    stop_offset = region_reads.offsets[read_index + 1]
    coordinates = get_pointer(region_reads.coordinates, 0)
    length = k
    has_aligned_base = False
    for offset in range(start_offset, stop_offset):
        code = get_coordinate_code(coordinates[offset])
        position = get_coordinate_position(coordinates[offset]) - region_start
        base = region_reads.bases[offset]
        is_over_ambiguous_base = _is_over_ambiguous_base(reference, region_length, position, code)
        if region_reads.qualities[offset] < MIN_BASE_QUALITY or base == AMBIGUOUS_BASE or is_over_ambiguous_base:
            if code == SOFT_CLIP and has_aligned_base:
                stop_offset = offset
                break
            if code == SOFT_CLIP:
                start_offset = offset + 1
                length = k
                continue
            if code == MATCH:
                base = reference[position]
        symbols[length] = base
        length += 1
        has_aligned_base |= code != SOFT_CLIP
    if start_offset >= stop_offset:
        return 0, _NO_VERTEX

    first_vertex_index = _NO_VERTEX
    if get_coordinate_code(coordinates[start_offset]) == MATCH:
        first_vertex_index = get_coordinate_position(coordinates[start_offset]) - region_start
        for index in range(k):
            symbols[index] = _get_reference_symbol(reference, region_length, first_vertex_index - k + index)
    if get_coordinate_code(coordinates[stop_offset - 1]) == MATCH:
        stop_position = get_coordinate_position(coordinates[stop_offset - 1]) - region_start + 1
        for index in range(k):
            symbols[length + index] = _get_reference_symbol(reference, region_length, stop_position + index)
        length += k
    return length, first_vertex_index


@kernel
def build_graph(
    graph: AssemblyGraph,
    region_reads: RegionReads,
    read_count: int,
    task_reference: NDArray[np.uint8],
    start: int,
    stop: int,
    k: int,
) -> bool:
    """Fill `graph` with the `k`-mers of `task_reference[start:stop]` and of the first `read_count` `region_reads`.

    Return False if the reference repeats a k-mer.
    """
    reference = get_pointer(task_reference, start)
    region_length = stop - start
    kmer_count_bound = region_length + region_reads.offsets[read_count] + (read_count + 2) * k + _MAX_SEQUENCE_LENGTH
    slot_bits = bit_length(min(kmer_count_bound, _MAX_VERTEX_COUNT - 1)) + 1
    graph.slots[: 1 << slot_bits] = _NO_VERTEX
    hash_power = 1
    for _ in range(k):
        hash_power *= _HASH_MULTIPLIER

    symbols = allocate_stack(np.uint8, _MAX_SEQUENCE_LENGTH)
    for index in range(region_length + 2 * k):
        symbols[index] = _get_reference_symbol(reference, region_length, index - k)
    vertex_count = _add_sequence(graph, slot_bits, 0, symbols, region_length + 2 * k, k, hash_power, _NO_VERTEX)
    if vertex_count <= region_length + k:
        return False
    for read_index in range(read_count):
        stop_index, first_vertex_index = _write_read_symbols(
            region_reads, read_index, reference, start, region_length, k, symbols
        )
        start_index = k if first_vertex_index == _NO_VERTEX else 0
        length = stop_index - start_index
        if length > k and vertex_count + stop_index < _MAX_VERTEX_COUNT:
            read_symbols = get_pointer(symbols, start_index)
            vertex_count = _add_sequence(
                graph, slot_bits, vertex_count, read_symbols, length, k, hash_power, first_vertex_index
            )
    return True


@inline
def _sum_weights(vertex: Vertex) -> int:
    """Return the total weight of the edges from `vertex`."""
    total_weight = 0
    for symbol in range(EDGE_SYMBOL_COUNT):
        total_weight += vertex.weights[symbol]
    return total_weight


@inline
def compute_edge_score(vertex: Vertex, symbol: int) -> float:
    """Return the log of the fraction of the weight from `vertex` that its edge with `symbol` has."""
    total_weight = _sum_weights(vertex)
    weight = vertex.weights[symbol]
    return 0.0 if weight == total_weight else math.log(weight / total_weight)


@inline
def _compute_min_weight(vertex: Vertex, vertex_index: int, depths: NDArray[np.int32], mean_depth: int) -> int:
    """Return the weight below which an edge from `vertex`, which has `vertex_index`, is a sequencing error.

    It follows `depths` at the vertex where that is below `mean_depth`, so that a deep neighbour hides no variant.
    """
    local_depth = to_int64(depths[vertex_index]) if vertex_index < len(depths) else _sum_weights(vertex)
    return _MIN_EDGE_WEIGHT + min(local_depth, mean_depth) // _READS_PER_ERROR


@inline
def _score_vertex(vertex: Vertex, scores: NDArray[np.float64], is_end: bool) -> float:
    """Prune the edges of `vertex` that cannot reach the end according to `scores`, and set its `best_symbol`.

    Return its score, which is at least 0 if `is_end`.
    """
    for symbol in range(EDGE_SYMBOL_COUNT):
        if vertex.weights[symbol] and scores[vertex.successors[symbol]] == UNREACHABLE_SCORE:
            vertex.weights[symbol] = 0
    best_score = 0.0 if is_end else UNREACHABLE_SCORE
    for symbol in range(EDGE_SYMBOL_COUNT):
        if vertex.weights[symbol]:
            score = compute_edge_score(vertex, symbol) + scores[vertex.successors[symbol]]
            if score > best_score:
                best_score = score
                vertex.best_symbol = symbol
    return best_score


@kernel
def prune_graph(graph: AssemblyGraph, end_index: int, depths: NDArray[np.int32], mean_depth: int) -> bool:
    """Prune the edges of `graph` that have a low weight or no path to the vertex `end_index`, and score the vertices.

    `depths` has the depth at each position of the region, whose mean is `mean_depth`. Return False if a cycle remains.
    """
    stack = graph.search_stack
    stack[0].vertex_index = 0
    stack[0].next_symbol = 0
    graph.vertices[0].search_state = _ON_STACK
    top = 0
    while top >= 0:
        frame = stack[top]
        vertex_index = frame.vertex_index
        vertex = get_vertex(graph.vertices, vertex_index)
        min_weight = _compute_min_weight(vertex, vertex_index, depths, mean_depth)
        has_descended = False
        for symbol in range(frame.next_symbol, EDGE_SYMBOL_COUNT):
            successor_index = vertex.successors[symbol]
            is_reference_edge = successor_index == vertex_index + 1 and successor_index <= end_index
            if vertex.weights[symbol] < min_weight and not is_reference_edge:
                vertex.weights[symbol] = 0
                continue
            successor = get_vertex(graph.vertices, successor_index)
            if successor.search_state == _UNVISITED:
                successor.search_state = _ON_STACK
                frame.next_symbol = symbol + 1
                top += 1
                stack[top].vertex_index = successor_index
                stack[top].next_symbol = 0
                has_descended = True
                break
            if successor.search_state & _ON_STACK:
                vertex.weights[symbol] = 0
                successor.search_state = _ON_STACK | _ON_CYCLE
        if has_descended:
            continue
        score = _score_vertex(vertex, graph.scores, vertex_index == end_index)
        if score > UNREACHABLE_SCORE and vertex.search_state & _ON_CYCLE:
            return False
        graph.scores[vertex_index] = score
        vertex.search_state = _FINISHED
        top -= 1
    return True
