"""Every CUDA kernel compiles, which needs no GPU."""

import importlib
import itertools
from pathlib import Path

import pytest

import genokern
from genokern.epistasis.pair_scan.backends import cuda as pair_scan
from genokern.epistasis.triple_scan.backends import cuda as triple_scan
from genokern.jit.cuda import CudaKernel
from genokern.search.backends import cuda_kernels as search

pytest.importorskip("numba_cuda")
PACKAGE_DIRECTORY = Path(genokern.__file__).parent
DECLARATION_COUNTS = {path: path.read_text().count("@cuda_kernel(") for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))}
# The lowest limit of a block's shared memory among the supported GPUs.
MAX_SHARED_BYTES = 99 * 1024
FLAG_PAIRS = list(itertools.product((False, True), repeat=2))


def list_module_kernels(path):
    """Return the kernels that the module at `path` defines as globals, without those that it imports."""
    module_name = ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)
    values = vars(importlib.import_module(module_name)).values()
    return [value for value in values if isinstance(value, CudaKernel) and value.function.__module__ == module_name]


PAIR_SCAN_KERNELS = [pair_scan.create_kernel(*flags).kernel for flags in FLAG_PAIRS]
KERNELS = [
    *(kernel for path, count in DECLARATION_COUNTS.items() if count for kernel in list_module_kernels(path)),
    *PAIR_SCAN_KERNELS,
    *(kernel for flags in FLAG_PAIRS for kernel in triple_scan.create_kernels(*flags)[:2]),
    *map(search.create_lookup_kernel, (False, True)),
]


def test_kernel_list_covers_every_declaration():
    assert len({kernel.function.__code__ for kernel in KERNELS}) == sum(DECLARATION_COUNTS.values())


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.function.__name__)
@pytest.mark.parametrize("capability", [(8, 0), (9, 0)], ids=["sm_80", "sm_90"])
def test_kernel_compiles_within_the_shared_memory_limit(kernel, capability):
    assert kernel.get_machine_code(capability).startswith(b"\x7fELF")
    assert kernel.shared_bytes <= MAX_SHARED_BYTES


@pytest.mark.parametrize("kernel", PAIR_SCAN_KERNELS)
def test_pair_scan_uses_tensor_cores(kernel):
    assert "mma.sync.aligned.m16n8k256" in kernel.compile_ptx((8, 0))
