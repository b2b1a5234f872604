"""Raw pointers and aligned memory for CPU and GPU kernels.

Indexing a pointer has no bounds check and no wraparound of negative indices. A pointer does not keep its buffer alive.
"""

import contextlib
import ctypes
import math
import mmap
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from genokern.jit.llvm_builder import BYTE_POINTER, INT32, emit_address, emit_call, is_buffer, is_gpu_target
from genokern.jit.numba_internals import raw_memcpy

type Pointer = Any
_CACHE_LINE_BYTES = 64
_MIN_MAPPED_BYTES = 2**20
_GPU_STACK_ALIGNMENT = 16
# The operands of llvm.prefetch after the address: a read, with the highest locality, of data.
_PREFETCH_OPTIONS = (0, 3, 1)
_AddressGetter = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
_get_string_address = _AddressGetter(("PyUnicode_AsUTF8", ctypes.pythonapi))
_get_bytes_address = _AddressGetter(("PyBytes_AsString", ctypes.pythonapi))


@intrinsic
def get_pointer(typing_context: Any, buffer: Any, index: Any) -> Any:
    """Return a pointer to `buffer[index]`. `buffer` is a pointer, or a C-contiguous array that is indexed as flat."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_address(context, builder, buffer, arguments[0], index, arguments[1])

    return (types.CPointer(buffer.dtype)(buffer, index), emit) if is_buffer(buffer) else None


@intrinsic
def cast_pointer(typing_context: Any, pointer: Any, element_type: Any) -> Any:
    """Return the address of `pointer` as a pointer to the NumPy scalar type `element_type`."""
    pointer_type = types.CPointer(element_type.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(pointer, element_type), emit


@intrinsic(prefer_literal=True)
def allocate_stack(typing_context: Any, like: Any, length: Any) -> Any:
    """Return a pointer to `length` uninitialized values on the stack. `like` is a NumPy scalar type or a value.

    `length` must be a literal or a named constant. The memory is allocated once, also inside a loop, and is valid until
    the calling function returns. It stays in registers if all indices are constant, as in `unrolled` loops.
    """
    if not isinstance(length, types.IntegerLiteral):
        return None
    element_type = getattr(like, "instance_type", like)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            pointer = builder.alloca(context.get_data_type(element_type), size=INT32(length.literal_value))
        pointer.align = _GPU_STACK_ALIGNMENT if is_gpu_target(builder) else _CACHE_LINE_BYTES
        return pointer

    return types.CPointer(element_type)(like, length), emit


@intrinsic
def copy_values(typing_context: Any, source: Any, target: Any, count: Any) -> Any:
    """Copy `count` values from the pointer `source` to the pointer `target`. The ranges must not overlap."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        raw_memcpy(builder, arguments[1], arguments[0], arguments[2], source.dtype.bitwidth // 8)

    return (types.void(source, target, types.int64), emit) if source == target else None


@intrinsic
def prefetch(typing_context: Any, pointer: Any) -> Any:
    """Start loading the cache line at `pointer` on a CPU. An invalid address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        operands = [builder.bitcast(arguments[0], BYTE_POINTER), *map(INT32, _PREFETCH_OPTIONS)]
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), operands)

    return types.void(pointer), emit


@intrinsic
def pointer_from_address(typing_context: Any, address: Any, element_type: Any) -> Any:
    """Return the integer `address` as a pointer to the NumPy scalar type `element_type`."""
    pointer_type = types.CPointer(element_type.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(types.int64, element_type), emit


def get_text_address(text: str | bytes) -> int:
    """Return the address of the bytes of `text`, which is valid and read-only while `text` is referenced.

    A string must be ASCII. Only a terminating zero follows the bytes, so a vector load must not pass their end.
    """
    return _get_string_address(text) if isinstance(text, str) else _get_bytes_address(text)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialized array of `shape` and `dtype` that is aligned to a cache line, for vector loads.

    A large array is mapped, so that freeing returns it to the system, whereas malloc would retain it for its thread.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count >= _MIN_MAPPED_BYTES:
        pages = mmap.mmap(-1, byte_count, flags=mmap.MAP_PRIVATE)
        with contextlib.suppress(AttributeError, OSError):  # Not every system has huge pages.
            pages.madvise(mmap.MADV_HUGEPAGE)
        return np.ndarray(shape, dtype, pages)
    buffer = np.empty(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)
