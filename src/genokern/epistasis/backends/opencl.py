"""Building the OpenCL kernels of the scans, and the inputs that they share."""

from pathlib import Path
from typing import Any

from genokern.bits.columns import OPENCL_SOURCE
from genokern.epistasis.packing import CLASS_COUNT, CODE_COUNT, GENOTYPE_COUNT, PackedGenotypes
from genokern.runtime.backends.opencl import OpenClKernel, get_queue
from genokern.runtime.workers import Worker

SLOWDOWN_FACTOR = 10
"""How many times longer a scan takes than with CUDA on the same GPU, which uses tensor cores."""
_WORK_GROUP_SIZE = 128
_SHARED_SOURCES = (OPENCL_SOURCE, Path(__file__).with_name("pair_tables.cl"))


def count_table_codes(has_missing_calls: bool) -> int:
    """Return the number of codes on an axis of a kernel's table, with that of missing calls if `has_missing_calls`."""
    return CODE_COUNT if has_missing_calls else GENOTYPE_COUNT


def get_kernel(worker: Worker, source: Path, name: str, has_missing_calls: bool, **constants: int) -> OpenClKernel:
    """Return the kernel `name` in `source` for the device of `worker`, with `constants` as additional macros."""
    macros = {
        "CLASS_COUNT": CLASS_COUNT,
        "GENOTYPE_COUNT": GENOTYPE_COUNT,
        "STORED_CODE_COUNT": CODE_COUNT,
        "CODE_COUNT": count_table_codes(has_missing_calls),
        **constants,
    }
    kernel = OpenClKernel((*_SHARED_SOURCES, source), name, _WORK_GROUP_SIZE, tuple(macros.items()))
    return get_queue(worker).device.fit_kernel(kernel)


def get_code_counts(worker: Worker, genotypes: PackedGenotypes) -> Any:
    """Return the buffer with the `code_counts` of `genotypes` on the device of `worker`."""
    return worker.cache.get_or_build(
        "code counts", lambda: get_queue(worker).upload_to_new_buffer(genotypes.code_counts)
    )
