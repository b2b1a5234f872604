"""The read scan with OpenCL."""

import numpy as np
from numpy.typing import NDArray

from genokern.kmers.counting.backends.opencl import find_filter_hits
from genokern.kmers.somatic_calling.read_scan import ReadScanBase, ScanInputs, list_read_spans
from genokern.runtime.workers import Worker


class ReadScan(ReadScanBase):
    """Queries the Bloom filter on the device, so that the host scans only the reads with a positive."""

    def select_spans(self, worker: Worker, inputs: ScanInputs, bases: NDArray[np.uint8]) -> NDArray[np.int64]:
        return list_read_spans(bases, find_filter_hits(worker, bases, inputs.k, inputs.bloom_filter))
