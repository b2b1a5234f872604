"""The operations of a count. Their implementations are in `backends`."""

from genokern.runtime.operation import Operation

_BACKENDS = "genokern.kmers.counting.backends"

ENCODING = Operation.from_package("kmers.encoding", _BACKENDS, "SuperkmerEncoder")
"""Convert reads to super-k-mers. The task limit is a block's size in bytes, and the workload is `CountingWorkload`."""

PARTITION_COUNTING = Operation.from_package("kmers.partition_counting", _BACKENDS, "PartitionCounter")
"""Count the k-mers of a range of minimizers. The task limit is the record count that amortizes a task."""

DENSE_COUNTING = Operation.from_package("kmers.dense_counting", _BACKENDS, "DenseCounter")
"""Return an array with the count of every short k-mer in a block of reads."""

DENSE_ACCUMULATION = Operation.from_package(
    "kmers.dense_accumulation", _BACKENDS, "DenseAccumulator", has_side_effects=True
)
"""Add the short k-mers of a block of reads to the worker's array in the caller's `PerWorkerCounts`."""
