"""`genokern bicluster`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import genokern
from genokern.bicluster.options import DEFAULT_FORMAT, BiclusterOptions, ExpandKeywords, OutputFormat
from genokern.cli.options import EngineOptions
from genokern.errors import InputError
from genokern.io.atomic_output import open_atomic_output

_QUBIC_FLAGS = {
    "quantile": ["-q"],
    "ranks": ["-r"],
    "discrete": ["-d", "-s"],
    "consistency": ["-c"],
    "overlap": ["-f"],
    "min_width": ["-k"],
    "area": ["-S"],
    "bound_width": ["-C"],
    "poisson": ["-P"],
}
_DEFAULT_OPTIONS = BiclusterOptions()
_FLATTENED_WITH_QUBIC_FLAGS = Parameter(name="*", short_alias=lambda field, _: _QUBIC_FLAGS.get(field.name))


def find_biclusters(
    matrix: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    options: Annotated[BiclusterOptions, _FLATTENED_WITH_QUBIC_FLAGS] = _DEFAULT_OPTIONS,
    query: Annotated[list[str] | None, Parameter(alias="-T")] = None,
    genes: Annotated[Path | None, Parameter(alias="-l")] = None,
    expand: Annotated[Path | None, Parameter(alias="-b")] = None,
    transpose: bool = False,
    format: OutputFormat = DEFAULT_FORMAT,
    symbols: Path | None = None,
    network: Path | None = None,
    engine_options: EngineOptions = EngineOptions(),
) -> None:
    """Find genes that are co-expressed under a subset of the conditions, by QUBIC's method.

    Args:
        matrix: A table of genes x conditions, Matrix Market or its 10x directory, .h5ad, or - for standard input.
        query: Expand only seeds that contain this gene. It may be repeated.
        genes: A list of the only genes that may seed or join a block.
        expand: Skip the search, and add genes to the blocks in this earlier output.
        transpose: The genes are the columns.
        format: A table with a row for each member of a block, or QUBIC's .blocks, which has one-condition blocks too.
        symbols: Also write the discretized matrix to this file, as QUBIC's .chars.
        network: Also write the network of the blocks' genes to this file, as GraphML for Cytoscape.
    """
    from genokern.formats.matrices.matrix_market import find_matrix_files

    if expand and query:
        raise InputError("--query selects seeds, but --expand uses no seeds; remove one of them")
    input_paths = [path for path in (*find_matrix_files(matrix), genes, expand) if path]
    keywords: dict[str, Any] = {**vars(options), **engine_options.run_options}
    if expand:
        keywords = {name: value for name, value in keywords.items() if name in ExpandKeywords.__annotations__}
    keywords |= {"genes": genes, "transpose": transpose, "keep_values": engine_options.plot is not None}
    with engine_options.open_outputs(input_paths, symbols, network) as save_result, contextlib.ExitStack() as outputs:
        symbols_stream = symbols and outputs.enter_context(open_atomic_output(symbols, input_paths))
        network_stream = network and outputs.enter_context(open_atomic_output(network, input_paths))
        if expand:
            blocks = genokern.bicluster.expand(matrix, expand, **keywords)
        else:
            blocks = genokern.bicluster.find(matrix, query=query, **keywords)
        if format == "qubic":
            # The plot and the network then number the blocks as the output does.
            blocks = blocks.to_qubic()
        save_result(blocks, format=format)
        if symbols_stream:
            blocks.symbols.write(symbols_stream)
        if network_stream:
            blocks.network().write(network_stream)
