"""Read-modify-write operations on a table that belongs to one CPU thread, or to all threads of a GPU launch.

They are atomic only on a GPU, with relaxed ordering. Each returns the previous value.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from genokern.jit.llvm_builder import is_gpu_target


def _define_update(atomic_name: str, emit_operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Return the intrinsic `(pointer, operand)` that is LLVM's `atomic_name` on a GPU, and else `emit_operation`."""

    @intrinsic
    def update_value(typing_context: Any, pointer: Any, operand: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if is_gpu_target(builder):
                return builder.atomic_rmw(atomic_name, *arguments, "monotonic")
            address, operand_value = arguments
            previous_value = builder.load(address)
            builder.store(emit_operation(builder, previous_value, operand_value), address)
            return previous_value

        return pointer.dtype(pointer, pointer.dtype), emit

    return update_value


def _emit_signed_max(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed(">", first, second), first, second)


fetch_add = _define_update("add", ir.IRBuilder.add)
fetch_or = _define_update("or", ir.IRBuilder.or_)
fetch_max = _define_update("max", _emit_signed_max)
"""It compares as signed integers, whatever the pointer's type."""


@intrinsic
def compare_and_swap(typing_context: Any, pointer: Any, expected: Any, value: Any) -> Any:
    """Store `value` at `pointer` if that contains `expected`, and return the previous value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if is_gpu_target(builder):
            return builder.extract_value(builder.cmpxchg(*arguments, "monotonic", "monotonic"), 0)
        address, expected_value, new_value = arguments
        previous_value = builder.load(address)
        is_expected = builder.icmp_unsigned("==", previous_value, expected_value)
        builder.store(builder.select(is_expected, new_value, previous_value), address)
        return previous_value

    return pointer.dtype(pointer, pointer.dtype, pointer.dtype), emit
