"""The options of `find`, `expand`, `Qubic` and the command. This module imports no compiler, so `--help` can use it."""

from dataclasses import dataclass
from typing import Literal

from genokern.errors import InputError, format_option
from genokern.run_options import RunOptions

OutputFormat = Literal["table", "qubic"]
DEFAULT_FORMAT: OutputFormat = "table"
MAX_RANK = 127
"""A symbol is an int8."""


@dataclass(eq=False, kw_only=True)
class BiclusterOptions:
    """QUBIC's parameters and their defaults. These descriptions are also the command line's help.

    Attributes:
        quantile: Of a gene's lower and upper quantile, the one nearer to the median is a bound, and its mirror image is
            the other. Values beyond the bounds get a symbol: about this fraction in one tail, and more in the other.
        ranks: The number of symbols in each tail.
        discrete: The matrix already contains symbols, with 0 for none.
        consistency: The fraction of a block that must match its pattern, in each gene and each condition.
        overlap: Discard a block if more than this fraction of it lies in a better block.
        min_width: The minimum number of conditions of a seed and of a core. The default is 5% of all, and at least 2.
        max_blocks: The maximum number of blocks to report.
        area: Maximize the area of a core, instead of its shorter side.
        bound_width: Keep a core at least as wide as the number of its seed's symbols that 5% of all genes match.
        poisson: Truncate cores and rank blocks by the Poisson score, which QUBIC calls a p-value.
    """

    quantile: float = 0.06
    ranks: int = 1
    discrete: bool = False
    consistency: float = 0.95
    overlap: float = 1.0
    min_width: int | None = None
    max_blocks: int = 100
    area: bool = False
    bound_width: bool = False
    poisson: bool = False

    def validate(self) -> None:
        """Raise an `InputError` for an option out of range. scikit-learn requires that the constructor does not."""
        constraints = {
            "quantile": (0 < self.quantile <= 0.5, "above 0 and at most 0.5"),
            "ranks": (1 <= self.ranks <= MAX_RANK, f"from 1 to {MAX_RANK}"),
            "consistency": (0.5 < self.consistency <= 1, "above 0.5 and at most 1"),
            "overlap": (0 <= self.overlap <= 1, "from 0 to 1"),
            "min_width": (self.min_width is None or self.min_width >= 2, "at least 2"),
            "max_blocks": (self.max_blocks >= 1, "at least 1"),
        }
        for name, (is_valid, valid_range) in constraints.items():
            if not is_valid:
                raise InputError(f"{format_option(name)} must be {valid_range}, got {getattr(self, name):g}")

    def get_min_width(self, condition_count: int) -> int:
        """Return QUBIC's k for a matrix of `condition_count` conditions: `min_width`, or its default."""
        return min(self.min_width or max(2, condition_count // 20), condition_count + 1)


class ExpandKeywords(RunOptions, total=False):
    """The keyword arguments that `expand` accepts: `RunOptions`, and these fields of `BiclusterOptions`."""

    quantile: float
    ranks: int
    discrete: bool
    consistency: float


class FindKeywords(ExpandKeywords, total=False):
    """The keyword arguments that `find` accepts: `RunOptions`, and all fields of `BiclusterOptions`."""

    overlap: float
    min_width: int | None
    max_blocks: int
    area: bool
    bound_width: bool
    poisson: bool
