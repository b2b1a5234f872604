"""Helpers with which the intrinsics emit LLVM instructions.

An intrinsic receives Numba types, and returns its signature and a function `emit(context, builder, signature,
arguments)`, whose `arguments` are LLVM values. It returns None to reject the types.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from genokern.jit.numba_internals import get_or_insert_function

BIT = ir.IntType(1)
INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
BYTE_POINTER = ir.IntType(8).as_pointer()


def is_gpu_target(builder: Any) -> bool:
    """Return whether `builder` emits code for a GPU."""
    return builder.module.triple.startswith("nvptx")


def is_buffer(numba_type: Any) -> bool:
    """Return whether `numba_type` is a pointer or a C-contiguous array, which `emit_address` can index."""
    return isinstance(numba_type, types.CPointer) or (isinstance(numba_type, types.Array) and numba_type.layout == "C")


def emit_address(context: Any, builder: Any, buffer_type: Any, buffer: Any, index_type: Any, index: Any) -> Any:
    """Return the address of element `index` of `buffer`, which is a pointer or an array that is indexed as flat."""
    if isinstance(buffer_type, types.Array):
        buffer = context.make_array(buffer_type)(context, builder, buffer).data
    return builder.gep(buffer, [context.cast(builder, index, index_type, types.int64)], inbounds=True)


def emit_call(builder: Any, name: str, result_type: Any, arguments: list[Any]) -> Any:
    """Return the result of calling the LLVM intrinsic `name` with `arguments`."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, function_type, name), arguments)


def emit_assembly(
    builder: Any, result_type: Any, text: str, constraints: str, arguments: list[Any], has_side_effects: bool = False
) -> Any:
    """Return the result of the inline assembly `text`. With `has_side_effects`, LLVM neither moves nor removes it."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(ir.InlineAsm(function_type, text, constraints, side_effect=has_side_effects), arguments)


def emit_per_lane(builder: Any, emit_lane: Callable[[list[Any]], Any], vectors: Sequence[Any]) -> Any:
    """Return the vector of `emit_lane(values)` for the `values` in each lane of `vectors`, in the first one's type."""
    result = vectors[0]
    for lane in map(INT32, range(result.type.count)):
        value = emit_lane([builder.extract_element(vector, lane) for vector in vectors])
        result = builder.insert_element(result, value, lane)
    return result


def emit_ptx_per_lane(builder: Any, instruction: str, vector: Any) -> Any:
    """Return the unary float32 PTX `instruction` applied to each lane of `vector`."""

    def emit_lane(values: list[Any]) -> Any:
        return emit_assembly(builder, values[0].type, f"{instruction} $0, $1;", "=f,f", values)

    return emit_per_lane(builder, emit_lane, [vector])
