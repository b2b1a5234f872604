"""The public functions: finding blocks, and expanding known blocks."""

import dataclasses
import logging
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack

from genokern.bicluster import seeds
from genokern.bicluster.expansion import BiclusterExpander
from genokern.bicluster.graph import GeneGraph
from genokern.bicluster.loading import load_symbols
from genokern.bicluster.max_weights import compute_max_weights
from genokern.bicluster.memory import reserve_block_memory, reserve_search_memory
from genokern.bicluster.name_lookup import find_query_genes, resolve_blocks, select_allowed_genes
from genokern.bicluster.options import BiclusterOptions, ExpandKeywords, FindKeywords
from genokern.bicluster.results import Blocks
from genokern.bicluster.seed_search import SeedSearch
from genokern.bicluster.selection import select_blocks
from genokern.bicluster.significance import NullModel
from genokern.bicluster.symbols import Symbols
from genokern.errors import format_option
from genokern.formats.matrices.biclusters import read_blocks
from genokern.formats.matrices.expression import get_source_name
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike
from genokern.run_options import validate_keywords
from genokern.runtime.device import CPU
from genokern.runtime.memory_budget import MemoryBudget
from genokern.runtime.runtime import Runtime

log = logging.getLogger(__name__)
_SIGNIFICANCE_LEVEL = 0.05


def find(
    matrix: Any,
    *,
    query: str | Iterable[str] | Path | None = None,
    genes: PathLike | Iterable[str] | None = None,
    transpose: bool = False,
    keep_values: bool = True,
    **keywords: Unpack[FindKeywords],
) -> Blocks:
    """Return the blocks of genes that are extreme together under a subset of the conditions, by QUBIC's method.

    Args:
        matrix: Genes x conditions: an array, a DataFrame, a sparse matrix, or the path of a table or of Matrix Market.
            An AnnData or its `.h5ad` has cells x genes.
        query: Expand only seeds that contain one of these genes: a name, several names, or the `Path` of a list.
        genes: The only genes that may seed or join a block: names, or the path of a list.
        transpose: Whether the genes are on the other axis.
        keep_values: Whether to retain the input values for plots, which otherwise show symbols.
        **keywords: `RunOptions`, and the fields of `genokern.bicluster.options.BiclusterOptions`, which
            `genokern bicluster --help` also describes.

    Raises:
        InputError: The matrix or an option is invalid.
        DeviceError: The requested device is not usable.
    """
    validate_keywords("find", keywords, FindKeywords)
    options, runtime = _parse_keywords(keywords)
    start_time = time.perf_counter()
    budget = MemoryBudget(runtime.memory_bytes, f"biclustering {get_source_name(matrix)}")
    symbols = load_symbols(matrix, transpose, keep_values, options, runtime.thread_count, budget)
    null_model, summary = _prepare_search(symbols, runtime.thread_count, budget)
    is_allowed = select_allowed_genes(genes, symbols, summary)
    query_genes = None if query is None else find_query_genes(query, symbols, is_allowed)
    gene_flags = seeds.create_gene_flags(is_allowed, query_genes)
    runtime.begin_job("bicluster", [symbols.planes, gene_flags], **vars(options))

    graph = GeneGraph(symbols.planes, options.get_min_width(len(symbols.conditions)), runtime.thread_count)
    if (gene_flags & seeds.NOT_IN_QUERY).any():
        weight_bounds = seeds.compute_query_bounds(graph, gene_flags)
        device_names = str(CPU)
    else:
        weight_bounds, device_names = compute_max_weights(graph, runtime, budget)
    search = SeedSearch(graph, options, gene_flags, weight_bounds, budget)
    members, qubic_members = select_blocks(search.find_blocks(runtime.get_result_cache("blocks")), options, graph)
    # The search's tables are not needed while the blocks are measured.
    del search

    single_condition_count = sum(len(block.conditions) == 1 for block in qubic_members)
    summary.add_filtered("blocks", "one condition, written only in QUBIC's format", single_condition_count)
    blocks = Blocks.from_members(
        members, qubic_members, symbols, null_model, summary, options, runtime.thread_count, runtime.memory_bytes
    )
    summary.log_messages()
    significant_count = sum(block.p_value < _SIGNIFICANCE_LEVEL for block in blocks)
    log.info(
        f"Found {len(blocks):,} blocks on {device_names} in {time.perf_counter() - start_time:.2f} s; "
        f"{significant_count:,} have p < {_SIGNIFICANCE_LEVEL}"
    )
    if not qubic_members:
        log.warning(
            f"No block was found from seeds with at least {graph.min_weight:,} common symbols; "
            f"lower {format_option('min_width', '-k')} or raise {format_option('quantile', '-q')}"
        )
    return blocks


def expand(
    matrix: Any,
    blocks: Blocks | PathLike,
    *,
    genes: PathLike | Iterable[str] | None = None,
    transpose: bool = False,
    keep_values: bool = True,
    **keywords: Unpack[ExpandKeywords],
) -> Blocks:
    """Return `blocks` with the matching genes of `matrix` added, and with the same conditions.

    `blocks` is an earlier result, or its file in either format. The other arguments are those of `find`, without the
    options of the seed search.
    """
    validate_keywords("expand", keywords, ExpandKeywords)
    options, runtime = _parse_keywords(keywords)
    budget = MemoryBudget(runtime.memory_bytes, f"biclustering {get_source_name(matrix)}")
    symbols = load_symbols(matrix, transpose, keep_values, options, runtime.thread_count, budget)
    null_model, summary = _prepare_search(symbols, runtime.thread_count, budget)
    is_allowed = select_allowed_genes(genes, symbols, summary)
    if isinstance(blocks, Blocks):
        named_blocks = [block.names for block in blocks]
    else:
        named_blocks = read_blocks(blocks, symbols.conditions)
    known_blocks = resolve_blocks(named_blocks, symbols, summary)
    runtime.begin_job("bicluster expand", [symbols.planes, is_allowed, known_blocks], **vars(options))

    graph = GeneGraph(symbols.planes, options.get_min_width(len(symbols.conditions)), runtime.thread_count)
    expander = BiclusterExpander(graph, options, is_allowed)
    members = []
    for known_block in known_blocks:
        block = expander.add_matching_genes(known_block, has_fixed_conditions=True)
        if block is not None:
            reserve_block_memory(budget, block)
            members.append(block)
    summary.log_messages()
    return Blocks.from_members(
        members, members, symbols, null_model, summary, options, runtime.thread_count, runtime.memory_bytes
    )


def _parse_keywords(keywords: Mapping[str, Any]) -> tuple[BiclusterOptions, Runtime]:
    """Return the validated options among `keywords`, and a runtime for the other keywords."""
    option_names = {field.name for field in dataclasses.fields(BiclusterOptions)}
    options = BiclusterOptions(**{name: value for name, value in keywords.items() if name in option_names})
    options.validate()
    return options, Runtime(**{name: value for name, value in keywords.items() if name not in option_names})


def _prepare_search(symbols: Symbols, thread_count: int, budget: MemoryBudget) -> tuple[NullModel, InputSummary]:
    """Reserve the search's memory and log the size of `symbols`. Return its null model and a copy of its summary."""
    reserve_search_memory(budget, symbols.planes, thread_count)
    null_model = NullModel(symbols)
    log.info(
        f"{len(symbols.genes):,} genes x {len(symbols.conditions):,} conditions in {symbols.source}; "
        f"{null_model.symbol_fraction:.0%} of the values have a symbol"
    )
    summary = InputSummary()
    summary.merge(symbols.input_summary)
    return null_model, summary
