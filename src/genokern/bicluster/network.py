"""The subgraph of the gene graph on the genes of blocks, with GraphML output."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from genokern.bicluster.equality import have_equal_fields
from genokern.bicluster.graph import GeneGraph
from genokern.bicluster.memory import estimate_graph_bytes
from genokern.bicluster.symbols import Symbols
from genokern.formats.matrices.matrix_types import NAME_BYTES
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.runtime.memory_budget import MemoryBudget

if TYPE_CHECKING:
    from pandas import DataFrame

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_ELEMENT_BATCH_SIZE = 2**12
# Three integers, and the copies that sorting them makes.
_BYTES_PER_EDGE = 100
# A sparse value has a column index.
_BYTES_PER_SPARSE_VALUE = 12
_BYTES_PER_MEMBERSHIP = 50
_GRAPHML_KEYS = (
    ("node", "name", "string"),
    ("node", "blocks", "string"),
    ("node", "block", "int"),
    ("edge", "weight", "int"),
)


@dataclass(frozen=True, eq=False)
class Network:
    """An undirected, weighted graph of genes.

    Attributes:
        genes: The names of the nodes.
        blocks: For each gene, the indices of the blocks that contain it.
        edges: One row for each edge: two indices into `genes`, and the number of symbols common to those genes.
    """

    genes: list[str]
    blocks: list[list[int]]
    edges: NDArray[np.int64]

    def __eq__(self, other: object) -> bool:
        return have_equal_fields(self, other)

    def to_frame(self) -> "DataFrame":
        """Return a table with one row for each edge."""
        import pandas

        names = np.array(self.genes, object)
        sources, targets, weights = self.edges.T
        return pandas.DataFrame({"source": names[sources], "target": names[targets], "weight": weights})

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write the network to `target` as GraphML, which Cytoscape reads."""
        root = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
        for domain, name, value_type in _GRAPHML_KEYS:
            ElementTree.SubElement(root, "key", {"id": name, "for": domain, "attr.name": name, "attr.type": value_type})
        graph = ElementTree.SubElement(root, "graph", id="blocks", edgedefault="undirected")
        document = ElementTree.tostring(root, "utf-8", xml_declaration=True, short_empty_elements=not self.genes)
        head, end_tag, tail = document.partition(b"</graph>")
        with open_atomic_output(target) as stream:
            stream.write(head)
            # A tree of all elements would need a kilobyte for each edge.
            for elements in itertools.batched(self._create_elements(), _ELEMENT_BATCH_SIZE):
                graph[:] = elements
                graph.attrib.clear()
                text = ElementTree.tostring(graph, "utf-8")
                stream.write(text.removeprefix(b"<graph>").removesuffix(b"</graph>"))
            stream.write(end_tag + tail)

    def _create_elements(self) -> Iterator[ElementTree.Element]:
        """Yield the nodes and then the edges."""

        def create_element(tag: str, attributes: dict[str, str], **data: object) -> ElementTree.Element:
            element = ElementTree.Element(tag, attributes)
            for key, value in data.items():
                ElementTree.SubElement(element, "data", key=key).text = _INVALID_XML_CHARACTERS.sub(
                    "\ufffd", str(value)
                )
            return element

        for index, (name, blocks) in enumerate(zip(self.genes, self.blocks, strict=True)):
            yield create_element(
                "node", {"id": f"n{index}"}, name=name, blocks=" ".join(map(str, blocks)), block=blocks[0]
            )
        for edge in self.edges:
            source, target, weight = edge.tolist()
            yield create_element("edge", {"source": f"n{source}", "target": f"n{target}"}, weight=weight)


def build_network(
    genes_by_block: list[NDArray[np.int64]],
    symbols: Symbols,
    min_weight: int,
    neighbor_count: int,
    thread_count: int,
    memory_bytes: int,
) -> Network:
    """Return the network of `genes_by_block`, built within `thread_count` and `memory_bytes`.

    Each gene contributes its `neighbor_count` edges of the greatest weight, among those of at least `min_weight`. Ties
    are broken in favor of earlier genes.
    """
    _validate_memory(sum(map(len, genes_by_block)), symbols, neighbor_count, memory_bytes)
    blocks_by_gene = defaultdict(list)
    for block_index, genes in enumerate(genes_by_block):
        for gene in genes.tolist():
            blocks_by_gene[gene].append(block_index)
    node_genes = sorted(blocks_by_gene)
    # The last gene of the planes is the padding.
    graph = GeneGraph(symbols.planes[[*node_genes, -1]], min_weight, thread_count)
    names = [symbols.genes[gene] for gene in node_genes]
    return Network(names, [blocks_by_gene[gene] for gene in node_genes], _find_edges(graph, neighbor_count))


def _validate_memory(membership_count: int, symbols: Symbols, neighbor_count: int, memory_bytes: int) -> None:
    """Raise an `InputError` unless the network of blocks with `membership_count` genes fits in `memory_bytes`."""
    budget = MemoryBudget(memory_bytes, "the network")
    value_bytes = sum(
        _BYTES_PER_SPARSE_VALUE * batch.size if hasattr(batch, "tocsr") else batch.nbytes for batch in symbols.values
    )
    name_bytes = NAME_BYTES * (len(symbols.genes) + len(symbols.conditions))
    membership_bytes = _BYTES_PER_MEMBERSHIP * membership_count
    budget.reserve("result", 2 * symbols.planes.nbytes + value_bytes + name_bytes + membership_bytes)
    max_node_count = min(membership_count, len(symbols.genes))
    bytes_per_node = symbols.planes[0].nbytes + NAME_BYTES + _BYTES_PER_EDGE * min(neighbor_count, max_node_count)
    budget.require(max_node_count * bytes_per_node + estimate_graph_bytes(max_node_count, symbols.planes))


def _find_edges(graph: GeneGraph, neighbor_count: int) -> NDArray[np.int64]:
    """Return the union of each gene's `neighbor_count` maximum-weight edges in `graph`, sorted, as `Network.edges`."""
    node_count = graph.gene_count
    edges = np.empty((node_count * min(neighbor_count, node_count), 3), np.int64)
    edge_count = 0
    cutoff_index = max(node_count - neighbor_count, 0)
    for node in range(node_count):
        weights = graph.count_matches(graph.planes[node])
        weights[node] = 0
        cutoff_weight = max(np.partition(weights, cutoff_index)[cutoff_index], graph.min_weight)
        candidates = np.flatnonzero(weights >= cutoff_weight)
        neighbors = candidates[np.argsort(-weights[candidates], kind="stable")[:neighbor_count]]
        node_edges = edges[edge_count : edge_count + len(neighbors)]
        node_edges[:, 0] = np.minimum(node, neighbors)
        node_edges[:, 1] = np.maximum(node, neighbors)
        node_edges[:, 2] = weights[neighbors]
        edge_count += len(neighbors)
    _, unique_indices = np.unique(edges[:edge_count, 0] * node_count + edges[:edge_count, 1], return_index=True)
    return edges[unique_indices]
