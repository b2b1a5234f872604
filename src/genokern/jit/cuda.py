"""Compiling Python functions to NVIDIA machine code. No other module imports the CUDA compiler.

Compiling needs no GPU, so tests build exactly the code that a GPU would run. Cached code needs no compiler.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba import types

from genokern.jit import cache
from genokern.jit.numba_internals import global_compiler_lock


@dataclass(frozen=True)
class PointerTo:
    """The type of a kernel parameter that takes an array in GPU memory."""

    element_type: type[np.generic]


type KernelParameter = PointerTo | type[np.generic] | type[tuple[int, ...]]
"""The type of a kernel parameter: an array, a scalar, or a NamedTuple of integers."""


@dataclass(frozen=True)
class CudaKernel:
    """A function that runs once in every thread of a launch."""

    function: Callable[..., None]
    parameters: tuple[KernelParameter, ...]
    threads: int
    """The number of threads in a block."""
    blocks_per_multiprocessor: int
    """The number of blocks that must be resident at once, which limits the registers of a thread."""
    shared_bytes: int
    """The shared memory of a block."""

    def get_machine_code(self, capability: tuple[int, int]) -> bytes:
        """Return the cubin for the compute `capability`. Its only entry point has the name of `function`."""
        path = cache.get_entry_path(
            self.function, self.parameters, self.threads, self.blocks_per_multiprocessor, capability
        )
        code = cache.read_entry(path)
        if code is None:
            code = _assemble_cubin(self.compile_ptx(capability), capability)
            cache.write_entry(path, code)
        return code

    def compile_ptx(self, capability: tuple[int, int]) -> str:
        """Compile the kernel for the compute `capability`, and return its PTX."""
        from unittest import mock

        signature = tuple(map(_to_numba_type, self.parameters))
        launch_bounds = (self.threads, self.blocks_per_multiprocessor)
        with global_compiler_lock:
            # numba-cuda 0.30 refers to this alias, which NumPy 2.5 removed.
            vars(np).setdefault("row_stack", np.vstack)
            from numba import cuda

            # For helpers, numba-cuda queries the current GPU's capability and ignores the argument `cc`.
            device = SimpleNamespace(compute_capability=capability)
            with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
                code, _ = cuda.compile_ptx(
                    self.function, signature, fastmath=True, cc=capability, launch_bounds=launch_bounds
                )
        (mangled_name,) = re.findall(r"\.entry\s+(\w+)", code)
        return code.replace(mangled_name, self.function.__name__)


def cuda_kernel(
    *parameters: KernelParameter, threads: int, blocks_per_multiprocessor: int = 1, shared_bytes: int = 0
) -> Callable[[Callable[..., None]], CudaKernel]:
    """Return a decorator that declares a `CudaKernel` with the types `parameters` and these launch limits."""
    return lambda function: CudaKernel(function, parameters, threads, blocks_per_multiprocessor, shared_bytes)


def _to_numba_type(parameter_type: Any) -> Any:
    """Return the Numba type of the `KernelParameter` `parameter_type`."""
    if isinstance(parameter_type, PointerTo):
        return types.CPointer(numba.from_dtype(parameter_type.element_type))
    if issubclass(parameter_type, tuple):
        return types.NamedUniTuple(types.int64, len(parameter_type._fields), parameter_type)
    return numba.from_dtype(parameter_type)


def _assemble_cubin(ptx: str, capability: tuple[int, int]) -> bytes:
    """Return the machine code of `ptx` for the compute `capability`."""
    # The driver could do this too, but it rejects PTX from a toolkit newer than itself.
    from cuda.bindings import nvjitlink

    options: list[Any] = ["-arch=sm_{}{}".format(*capability)]
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "kernel")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
    finally:
        nvjitlink.destroy(linker)
    return bytes(code)
