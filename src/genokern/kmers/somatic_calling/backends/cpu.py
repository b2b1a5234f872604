"""The read scan on the CPU."""

import numpy as np
from numpy.typing import NDArray

from genokern.formats.reads.fastx_parser import PADDING
from genokern.kmers.somatic_calling.read_scan import ReadScanBase, ScanInputs
from genokern.runtime.workers import Worker


class ReadScan(ReadScanBase):
    """Tests every k-mer of a block on the host."""

    def select_spans(self, worker: Worker, inputs: ScanInputs, bases: NDArray[np.uint8]) -> NDArray[np.int64]:
        return np.array([[0, len(bases) - PADDING]])
