"""What the implementations of the maximum edge weights have in common."""

from genokern.bicluster.bit_counts import GeneTiles
from genokern.bicluster.tasks import THREAD_BLOCK_SIDE, GenePairTile, GeneTileLimits, GraphInputs, MaxWeights
from genokern.runtime.operation import Implementation
from genokern.runtime.workers import DeviceCache

_WORDS_PER_TILE_SIDE = 2**24
_MAX_TILE_SIDE = 32768


class MaxWeightsBase(Implementation[GraphInputs, GenePairTile, MaxWeights]):
    """The interface of an implementation. The defaults suit an accelerator, and the CPU overrides them."""

    def get_task_limits(self, workload: GraphInputs) -> GeneTileLimits:
        """Return the limits of square tiles of `workload` that take a few milliseconds."""
        thread_block_count = max(_WORDS_PER_TILE_SIDE // workload.symbol_bits.shape[2] // THREAD_BLOCK_SIDE, 1)
        side = min(thread_block_count * THREAD_BLOCK_SIDE, _MAX_TILE_SIDE)
        return GeneTileLimits(side, side)

    def count_staging_bytes(self, inputs: GraphInputs) -> int:
        """Return the host memory that converting `inputs` to the device's layout needs."""
        return inputs.symbol_bits.nbytes

    def reuse_host_tiles(self, cache: DeviceCache, tiles: GeneTiles) -> None:
        """Add `tiles`, which the seed search also reads, to `cache` if the device uses that layout."""
