"""Flushing denormal numbers to zero on x86, where each costs about 100 cycles. On other CPUs this does nothing."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from genokern.jit.llvm_builder import BYTE_POINTER, INT32, emit_call
from genokern.jit.numba_internals import alloca_once_value

_FLUSH_TO_ZERO = 0x8000


def _emit_mxcsr_access(builder: Any, instruction: str, value: Any) -> Any:
    """Execute `instruction`, which loads or stores MXCSR, on a stack slot with `value`, and return the slot's value."""
    stack_slot = alloca_once_value(builder, value)
    if builder.module.triple.startswith("x86"):
        emit_call(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), [builder.bitcast(stack_slot, BYTE_POINTER)])
    return builder.load(stack_slot)


@intrinsic
def flush_denormals(typing_context: Any) -> Any:
    """Enable flushing in this thread, and return the previous mode for `restore_denormals`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mode = _emit_mxcsr_access(builder, "stmxcsr", INT32(0))
        _emit_mxcsr_access(builder, "ldmxcsr", builder.or_(mode, mode.type(_FLUSH_TO_ZERO)))
        return mode

    return types.int32(), emit


@intrinsic
def restore_denormals(typing_context: Any, mode: Any) -> Any:
    """Restore the `mode` from `flush_denormals`. A kernel must call it before each return."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _emit_mxcsr_access(builder, "ldmxcsr", arguments[0])

    return types.void(types.int32), emit
