"""The genotypes of a study, as the reader of every format returns them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.packed_calls import count_row_bytes
from genokern.formats.genotypes.sample_files import Samples
from genokern.formats.genotypes.variant_table import Variants, concatenate_variants, reserve_variants

THIRD_ALLELE_REASON = "with a third allele"
"""The reason under which the input summary counts a call that has neither of a variant's two most frequent alleles."""


class Genotypes(NamedTuple):
    """The calls, variants and samples of a study."""

    calls: NDArray[np.uint8]
    """The packed calls, [variant, byte]."""
    variants: Variants
    samples: Samples
    autosome_count: int | None = None
    """The species' number of autosomes, if the file declares it."""


class GenotypeCollector:
    """Collects the blocks of variants of the file at `path` within the memory limit of `context`."""

    def __init__(self, samples: Samples, path: Path, context: LoadContext) -> None:
        self._samples = samples
        self._path = path
        self._context = context
        self._variant_blocks: list[Variants] = []
        # A bytearray grows in place, whereas concatenation would store all calls twice.
        self._calls = bytearray()

    def add_block(self, variants: Variants, calls: NDArray[np.uint8]) -> None:
        """Append `variants` and their packed `calls`."""
        reserve_variants(self._context, variants, self._path)
        self._context.reserve_memory(calls.nbytes, f"reading {self._path}")
        self._variant_blocks.append(variants)
        self._calls += calls.tobytes()

    def build_genotypes(self) -> Genotypes:
        """Return all blocks as one study."""
        calls = np.frombuffer(self._calls, np.uint8).reshape(-1, count_row_bytes(len(self._samples.names)))
        return Genotypes(calls, concatenate_variants(self._variant_blocks), self._samples)
