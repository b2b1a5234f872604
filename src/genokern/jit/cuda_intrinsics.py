"""Intrinsics that exist only in CUDA kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from genokern.jit.llvm_builder import INT32, INT64, emit_assembly, emit_call
from genokern.jit.vector import VectorType

WARP_SIZE = 32
_SHARED_ADDRESS_SPACE = 3


def _define_register_reader(name: str) -> Any:
    """Return an intrinsic that reads the PTX special register `name` as int64."""

    @intrinsic
    def read_register(typing_context: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.zext(emit_call(builder, f"llvm.nvvm.read.ptx.sreg.{name}", INT32, []), INT64)

        return types.int64(), emit

    return read_register


get_thread_index = _define_register_reader("tid.x")
get_block_x = _define_register_reader("ctaid.x")
get_block_y = _define_register_reader("ctaid.y")
get_block_count = _define_register_reader("nctaid.x")


@intrinsic
def get_shared_memory(typing_context: Any, element_type: Any) -> Any:
    """Return a pointer to the block's uninitialized `shared_bytes`, as the NumPy scalar type `element_type`."""
    pointer_type = types.CPointer(element_type.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = builder.module.globals.get("shared_memory")
        if memory is None:
            memory = ir.GlobalVariable(
                builder.module, ir.ArrayType(ir.IntType(8), 0), "shared_memory", _SHARED_ADDRESS_SPACE
            )
            memory.linkage = "external"
            memory.align = 16
        generic_pointer = builder.addrspacecast(memory, memory.value_type.as_pointer())
        return builder.bitcast(generic_pointer, context.get_value_type(pointer_type))

    return pointer_type(element_type), emit


def _define_barrier(instruction: str) -> Any:
    """Return an intrinsic that executes the PTX `instruction`, across which no memory access is moved."""

    @intrinsic
    def wait_at_barrier(typing_context: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            emit_assembly(builder, ir.VoidType(), instruction, "~{memory}", [], has_side_effects=True)

        return types.void(), emit

    return wait_at_barrier


# All threads of the warp or block must call it. Afterwards each sees the others' earlier writes.
sync_warp = _define_barrier("bar.warp.sync -1;")
sync_block = _define_barrier("bar.sync 0;")


@intrinsic
def add_bit_products(typing_context: Any, sums: Any, rows: Any, columns: Any) -> Any:
    """Return `sums` plus the popcount of each AND of 16 `rows` and 8 `columns` of 256 bits, on the tensor cores.

    All threads of the warp must call it, each with its fragments of the matrices: 4 int32, 4 uint32 and 2 uint32.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sum_fragment, row_fragment, column_fragment = arguments
        inputs = [
            builder.extract_element(fragment, INT32(lane))
            for fragment in (row_fragment, column_fragment, sum_fragment)
            for lane in range(fragment.type.count)
        ]
        text = (
            "mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
            "{$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"
        )
        constraints = ",".join(["=r"] * 4 + ["r"] * 10)
        outputs = emit_assembly(
            builder, ir.LiteralStructType([INT32] * 4), text, constraints, inputs, has_side_effects=True
        )
        result = sum_fragment
        for lane in range(4):
            result = builder.insert_element(result, builder.extract_value(outputs, lane), INT32(lane))
        return result

    return VectorType(types.int32, 4)(sums, rows, columns), emit
