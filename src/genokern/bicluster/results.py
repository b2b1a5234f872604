"""The result of `find` and `expand`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, BinaryIO, Self, get_args

from genokern.bicluster.block import Block
from genokern.bicluster.equality import have_equal_fields
from genokern.bicluster.members import BlockMembers
from genokern.bicluster.network import Network, build_network
from genokern.bicluster.options import DEFAULT_FORMAT, BiclusterOptions, OutputFormat
from genokern.bicluster.output import MemberTable, write_qubic_blocks
from genokern.bicluster.significance import NullModel
from genokern.bicluster.symbols import Symbols
from genokern.errors import InputError, format_option
from genokern.formats.tables.tsv_writer import to_data_frame
from genokern.input_summary import InputSummary
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_DEFAULT_PLOTTED_BLOCK_COUNT = 4


@dataclass(frozen=True, eq=False)
class Blocks(Sequence[Block]):
    """The blocks of a matrix, best first.

    Attributes:
        symbols: The discretized matrix.
        input_summary: What was filtered from the input and inferred about it.
    """

    symbols: Symbols
    input_summary: InputSummary
    _blocks: list[Block]
    _qubic_blocks: list[Block]
    _options: BiclusterOptions = field(compare=False)
    # The job's limits also apply to `network`.
    _thread_count: int = field(compare=False)
    _memory_bytes: int = field(compare=False)

    @classmethod
    def from_members(
        cls,
        members: list[BlockMembers],
        qubic_members: list[BlockMembers],
        symbols: Symbols,
        null_model: NullModel,
        summary: InputSummary,
        options: BiclusterOptions,
        thread_count: int,
        memory_bytes: int,
    ) -> Self:
        """Return the blocks of `members`, with `qubic_members` for `to_qubic`. An item of both is measured once."""
        members_by_id = {id(block): block for block in members + qubic_members}
        blocks_by_id = {key: Block.from_members(block, symbols, null_model) for key, block in members_by_id.items()}
        blocks = [blocks_by_id[id(block)] for block in members]
        qubic_blocks = [blocks_by_id[id(block)] for block in qubic_members]
        return cls(symbols, summary, blocks, qubic_blocks, options, thread_count, memory_bytes)

    def __eq__(self, other: object) -> bool:
        return have_equal_fields(self, other)

    def __hash__(self) -> int:
        return hash(tuple(self._blocks))

    def __len__(self) -> int:
        return len(self._blocks)

    def __getitem__(self, index: Any) -> Any:
        return self._blocks[index]

    def __repr__(self) -> str:
        return f"<Blocks: {len(self):,} among {len(self.symbols.genes):,} genes>"

    def to_qubic(self) -> Self:
        """Return the blocks that QUBIC reports, which include those with one condition."""
        return dataclasses.replace(self, _blocks=self._qubic_blocks)

    def to_frame(self) -> "DataFrame":
        """Return the table with one row for each gene and each condition of each block."""
        return to_data_frame(MemberTable(self.symbols).create_columns(self._blocks))

    def write(self, target: PathLike | BinaryIO, format: OutputFormat = DEFAULT_FORMAT) -> None:
        """Write the table to `target` or, if `format` is `qubic`, the blocks of `to_qubic` as QUBIC's `.blocks`."""
        valid_formats = get_args(OutputFormat)
        if format not in valid_formats:
            raise InputError(f"{format_option('format')} must be {' or '.join(valid_formats)}, got {format!r}")
        with open_atomic_output(target) as stream:
            if format == "table":
                MemberTable(self.symbols).write_blocks(stream, self._blocks)
            else:
                write_qubic_blocks(stream, self._qubic_blocks, self.symbols, self._options)

    def plot(self, numbers: Sequence[int] | None = None) -> "Figure":
        """Return a figure with a heat map and expression profiles for the blocks at `numbers`, or the first four."""
        from genokern.bicluster.plots import plot_blocks

        block_indices = range(min(len(self), _DEFAULT_PLOTTED_BLOCK_COUNT)) if numbers is None else numbers
        return plot_blocks([self[index].get_plot_data(f"Block {index}") for index in dict.fromkeys(block_indices)])

    def network(self, neighbours: int = 10) -> Network:
        """Return the network of the blocks' genes, each with its `neighbours` edges of the greatest weight."""
        if neighbours < 1:
            raise InputError(f"neighbours must be at least 1, got {neighbours}")
        genes_by_block = [block.rows for block in self]
        min_weight = self._options.get_min_width(len(self.symbols.conditions))
        return build_network(
            genes_by_block, self.symbols, min_weight, neighbours, self._thread_count, self._memory_bytes
        )
