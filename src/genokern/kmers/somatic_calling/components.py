"""Connected components of the candidates' de Bruijn graph, so that long novel sequences need not be assembled."""

import numpy as np
from numpy.typing import NDArray

from genokern.dna import kmer_text
from genokern.kmers.somatic_calling.assembly import MAX_RUN_LENGTH
from genokern.kmers.somatic_calling.candidates import Candidates

# The margin is for the junction k-mers and a few error branches of the longest insertion that is assembled.
_MAX_COMPONENT_SIZE = MAX_RUN_LENGTH + 200
_RETAINED_END_LENGTH = 48


def truncate_long_components(candidates: Candidates) -> tuple[Candidates, NDArray[np.bool_]]:
    """Return `candidates` without the interior of each long component, and a mask of the k-mers at its ends.

    Such a component is foreign sequence, such as a virus, or a region that the normal's reads do not cover. Only its
    ends can be compared with the normal.
    """
    if len(candidates) <= _MAX_COMPONENT_SIZE:
        return candidates, np.zeros(len(candidates), bool)
    sources, targets, is_tip = _list_edges(candidates)
    labels = _label_components(len(candidates), sources, targets)
    is_long = np.bincount(labels)[labels] > _MAX_COMPONENT_SIZE
    if not is_long.any():
        return candidates, is_long
    is_retained = is_tip | ~is_long
    for _ in range(_RETAINED_END_LENGTH):
        is_retained[targets[is_retained[sources]]] = True
    return candidates.select_kmers(is_retained), is_long[is_retained]


def _list_edges(candidates: Candidates) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """Return the index pairs of `candidates` that overlap by k - 1 bases, in both orders, and a mask of the tips."""
    k = candidates.k
    kmers = candidates.kmers
    reversed_kmers = kmer_text.reverse_complement_kmers(kmers, k)
    sources = []
    targets = []
    is_tip = np.zeros(len(kmers), bool)
    for forward, reverse in ((kmers, reversed_kmers), (reversed_kmers, kmers)):
        has_successor = np.zeros(len(kmers), bool)
        for code in range(4):
            forward_successors = ((forward << 2) & (4**k - 1)) | code
            reverse_successors = (reverse >> 2) | ((3 - code) << (2 * k - 2))
            successors = np.minimum(forward_successors, reverse_successors)
            indices = np.searchsorted(kmers, successors).clip(max=len(kmers) - 1)
            is_candidate = kmers[indices] == successors
            has_successor |= is_candidate
            sources.append(np.flatnonzero(is_candidate))
            targets.append(indices[is_candidate])
        is_tip |= ~has_successor
    return np.concatenate(sources), np.concatenate(targets), is_tip


def _label_components(node_count: int, sources: NDArray[np.int64], targets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the lowest node of each node's component, by hooking and pointer jumping.

    The edges from `sources` to `targets` must be symmetric.
    """
    labels = np.arange(node_count)
    while len(sources):
        np.minimum.at(labels, labels[sources], labels[targets])
        parents = labels[labels]
        while not np.array_equal(labels, parents):
            labels = parents
            parents = labels[labels]
        is_unmerged = labels[sources] != labels[targets]
        sources = sources[is_unmerged]
        targets = targets[is_unmerged]
    return labels
