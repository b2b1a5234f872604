"""The result types: likelihoods in memory, and a stream that computes them on demand."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, NoReturn, overload

import numpy as np
from numpy.typing import NDArray

from genokern.formats.tables.tsv_writer import FixedColumn, format_rows
from genokern.input_summary import InputSummary
from genokern.io.atomic_output import open_atomic_output
from genokern.io.paths import PathLike
from genokern.io.thread_pool import map_ordered
from genokern.runtime.limits import PROCESS_BYTES

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

BYTES_PER_VALUE = 8
_DECIMAL_COUNT = 7
_CHUNK_ROWS = 2**15
_MAX_PLOT_PAIRS = 2**19


class Likelihoods(Sequence[NDArray[np.float64]]):
    """For each region, a reads x haplotypes matrix of log10 likelihoods.

    Attributes:
        values: The concatenation of all matrices, read-major. The matrices are views of it.
        shapes: The numbers of reads and haplotypes of each region.
        input_summary: The reads and haplotypes that are in no pair, and how unusual bases were interpreted.
    """

    def __init__(
        self, values: NDArray[np.float64], shapes: NDArray[np.int64], input_summary: InputSummary | None = None
    ) -> None:
        self.values = values
        self.shapes = shapes
        self.input_summary = input_summary or InputSummary()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Likelihoods):
            return NotImplemented
        is_equal = np.array_equal(self.shapes, other.shapes) and np.array_equal(self.values, other.values)
        return is_equal and self.input_summary == other.input_summary

    def __len__(self) -> int:
        return len(self.shapes)

    def __repr__(self) -> str:
        return f"<Likelihoods: {len(self.values):,} pairs in {len(self):,} regions>"

    @overload
    def __getitem__(self, index: int) -> NDArray[np.float64]: ...
    @overload
    def __getitem__(self, index: slice) -> list[NDArray[np.float64]]: ...
    def __getitem__(self, index: int | slice) -> NDArray[np.float64] | list[NDArray[np.float64]]:
        selection = range(len(self))[index]
        if isinstance(selection, range):
            return [self[region] for region in selection]
        values = self.values[self._region_offsets[selection] : self._region_offsets[selection + 1]]
        return values.reshape(self.shapes[selection])

    def to_frame(self) -> "DataFrame":
        """Return one row for each pair, with the 0-based indices of its region, read and haplotype."""
        import pandas

        regions = np.repeat(np.arange(len(self)), np.diff(self._region_offsets))
        indices_in_region = np.arange(len(self.values)) - self._region_offsets[regions]
        reads, haplotypes = np.divmod(indices_in_region, self.shapes[regions, 1])
        columns = {"region": regions, "read": reads, "haplotype": haplotypes, "log10_likelihood": self.values}
        return pandas.DataFrame(columns)

    def write(self, target: PathLike | BinaryIO) -> None:
        """Write one value per line to `target`: a binary stream, or a file that is replaced atomically."""
        with open_atomic_output(target) as stream:
            stream.writelines(map(_format_values, _split_values(self.values)))

    def plot(self, region: int = 0) -> "Figure":
        """Return a heat map of the region with the index `region`."""
        from genokern.pairhmm.plots import plot_heat_map

        matrix = self[region] if len(self) else np.empty((0, 0))
        return plot_heat_map(matrix[: _count_plotted_reads(matrix.shape[1])], len(matrix))

    @functools.cached_property
    def _region_offsets(self) -> NDArray[np.int64]:
        return np.append(0, np.cumsum(self.shapes.prod(axis=1)))


class BlockLikelihoods(NamedTuple):
    """The likelihoods of a block of a file. `chunks` computes them, and must be consumed before the next block."""

    shapes: NDArray[np.int64]
    pair_count: int
    chunks: Iterator[NDArray[np.float64]]
    input_summary: InputSummary


class LikelihoodStream(Iterator[Likelihoods]):
    """A single-pass iterator over a file's likelihoods, a few regions at a time.

    Attributes:
        input_summary: The summary of all regions. It is complete once the stream is consumed.
    """

    def __init__(
        self,
        blocks: Iterator[BlockLikelihoods],
        input_summary: InputSummary,
        thread_count: int,
        require_memory: Callable[[int, str], None],
    ) -> None:
        self.input_summary = input_summary
        self._blocks = blocks
        self._thread_count = thread_count
        self._require_memory = require_memory
        self._plot_shape: tuple[int, int] | None = None
        self._plot_values = np.empty(0)

    def __next__(self) -> Likelihoods:
        return self._assemble_block(next(self._blocks), 0)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a LikelihoodStream is a single-pass iterator and cannot be pickled or copied; use likelihoods")

    def collect_results(self) -> Likelihoods:
        """Compute the remaining regions, and return them as one result."""
        results = []
        pair_count = 0
        for block in self._blocks:
            # From the second block on, all values also exist in their concatenation.
            other_value_count = 2 * pair_count + block.pair_count if pair_count else 0
            results.append(self._assemble_block(block, other_value_count))
            pair_count += block.pair_count
        return results[0] if len(results) == 1 else _concatenate_results(results)

    def write(self, target: PathLike | BinaryIO) -> None:
        """Compute the remaining regions and write one value per line to `target`, without retaining them."""
        chunks = (chunk for block in self._blocks for chunk in self._consume_block(block))
        small_chunks = itertools.chain.from_iterable(map(_split_values, chunks))
        with open_atomic_output(target) as stream:
            stream.writelines(map_ordered(_format_values, small_chunks, self._thread_count))

    def plot(self) -> "Figure":
        """Return a heat map of the first region, once that has been computed."""
        from genokern.pairhmm.plots import plot_heat_map

        read_count, haplotype_count = self._plot_shape or (0, 0)
        row_count = min(read_count, _count_plotted_reads(haplotype_count))
        return plot_heat_map(self._plot_values.reshape(row_count, haplotype_count), read_count)

    def _assemble_block(self, block: BlockLikelihoods, other_value_count: int) -> Likelihoods:
        """Return the complete result of `block`, if it fits the memory limit beside `other_value_count` values."""
        required_bytes = PROCESS_BYTES + BYTES_PER_VALUE * (block.pair_count + other_value_count)
        self._require_memory(required_bytes, "the result, unless it is written by stream(path).write,")
        chunks = self._consume_block(block)
        first_chunk = next(chunks, np.empty(0))
        if len(first_chunk) == block.pair_count:
            return Likelihoods(first_chunk, block.shapes, block.input_summary)
        values = np.empty(block.pair_count)
        copy_chunks(itertools.chain([first_chunk], chunks), values)
        return Likelihoods(values, block.shapes, block.input_summary)

    def _consume_block(self, block: BlockLikelihoods) -> Iterator[NDArray[np.float64]]:
        """Yield the chunks of `block`, and copy the values that `plot` needs if it has the first region."""
        missing_count = 0
        if self._plot_shape is None and len(block.shapes):
            read_count, haplotype_count = block.shapes[0].tolist()
            self._plot_shape = read_count, haplotype_count
            missing_count = min(read_count, _count_plotted_reads(haplotype_count)) * haplotype_count
        for chunk in block.chunks:
            if missing_count > 0:
                self._plot_values = np.append(self._plot_values, chunk[:missing_count])
                missing_count -= len(chunk)
            yield chunk


def copy_chunks(chunks: Iterator[NDArray[np.float64]], values: NDArray[np.float64]) -> None:
    """Copy `chunks` until `values` is full. NumPy skips the copy of a chunk that was computed in place."""
    offset = 0
    while offset < len(values):
        chunk = next(chunks)
        values[offset : offset + len(chunk)] = chunk
        offset += len(chunk)


def _concatenate_results(results: Sequence[Likelihoods]) -> Likelihoods:
    """Return the regions of all `results`, in order, as one result."""
    values = np.concatenate([np.empty(0), *(result.values for result in results)])
    shapes = np.concatenate([np.empty((0, 2), np.int64), *(result.shapes for result in results)])
    summary = InputSummary()
    for result in results:
        summary.merge(result.input_summary)
    return Likelihoods(values, shapes, summary)


def _count_plotted_reads(haplotype_count: int) -> int:
    return max(_MAX_PLOT_PAIRS // max(haplotype_count, 1), 1)


def _split_values(values: NDArray[np.float64]) -> Iterator[NDArray[np.float64]]:
    return (values[start : start + _CHUNK_ROWS] for start in range(0, len(values), _CHUNK_ROWS))


def _format_values(values: NDArray[np.float64]) -> memoryview:
    return format_rows([FixedColumn(values, _DECIMAL_COUNT)], len(values))
