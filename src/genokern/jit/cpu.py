"""The decorators that compile Python functions for the CPU, and the features of its vector unit."""

from collections.abc import Callable
from typing import Any, NamedTuple

from genokern.jit import cache
from genokern.jit.numba_internals import create_helper_dispatcher, create_kernel_dispatcher, get_cpu_features

_CPU_FEATURES = get_cpu_features()
VECTOR_BITS = 512 if "+avx512bw" in _CPU_FEATURES else 256 if "+avx2" in _CPU_FEATURES else 128
CAN_COMPRESS = "+avx512vbmi2" in _CPU_FEATURES
"""Whether `vector.compress` is available."""


class _CacheStore(NamedTuple):
    """The entries of `function` in the kernel cache."""

    function: Callable[..., Any]

    def read_code(self, variant: tuple[object, ...]) -> bytes | None:
        return cache.read_entry(cache.get_entry_path(self.function, *variant))

    def write_code(self, variant: tuple[object, ...], code: bytes) -> None:
        cache.write_entry(cache.get_entry_path(self.function, *variant), code)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` compiled for calls from Python. It releases the GIL, is cached, and cannot allocate arrays."""
    return create_kernel_dispatcher(function, _CacheStore(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` as a helper that is inlined into CPU and CUDA kernels. Python cannot call it."""
    return create_helper_dispatcher(function)


def get_python_function[Function: Callable[..., Any]](helper: Function) -> Function:
    """Return the uncompiled function of `helper`, which Python can call if it uses only arithmetic."""
    return helper.py_func  # type: ignore[attr-defined]
