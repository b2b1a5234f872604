"""Explicit vectors for kernels: a Numba type that maps to an LLVM vector.

Operators work lane by lane, and a scalar operand is first converted to the lanes' type, so float32 stays float32.
On a CPU a vector fills registers; on a GPU it is a few values of one thread.
A parameter `lanes` is a constant, or any vector with that many lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from genokern.jit.cpu import VECTOR_BITS
from genokern.jit.llvm_builder import (
    BIT,
    INT32,
    INT64,
    emit_address,
    emit_assembly,
    emit_call,
    emit_per_lane,
    emit_ptx_per_lane,
    is_buffer,
    is_gpu_target,
)
from genokern.jit.numba_internals import unpack_tuple

type Vector = Any

# From the names in the module `operator` to those of LLVM.
_BINARY_INSTRUCTIONS = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "div",
    "lshift": "shl",
    "rshift": "lshr",
    "and": "and_",
    "or": "or_",
    "xor": "xor",
}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}
_MAX_GPU_ALIGNMENT = 16
_FLOAT32_BITS_OF_2_POW_23 = 0x4B000000
_TERNARY_LOGIC = "llvm.x86.avx512.pternlog.q.512"
# Truth tables of vpternlog: a ^ b ^ c, and the majority of a, b and c as a function of b, c and that sum.
_SUM_TRUTH_TABLE = 0x96
_CARRY_TRUTH_TABLE = 0xD4


class VectorType(types.Type):  # type: ignore[misc]
    """The Numba type of `get_lane_count` values of the scalar type `element_type`."""

    def __init__(self, element_type: Any, lane_count: int) -> None:
        self.element_type = element_type
        self.lane_count = lane_count
        super().__init__(f"Vector({element_type}, {lane_count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, model_manager: Any, vector: VectorType) -> None:
        element_type = model_manager.lookup(vector.element_type).get_value_type()
        super().__init__(model_manager, vector, ir.VectorType(element_type, vector.lane_count))


def _resolve_lane_count(lanes: Any) -> int | None:
    """Return the lane count that the Numba type `lanes` specifies, or None if it is not known at compile time."""
    return lanes.lane_count if isinstance(lanes, VectorType) else getattr(lanes, "literal_value", None)


def _emit_shuffle(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    """Return the lanes at `indices` of the concatenation of the vectors `first` and `second`."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(indices)), indices))


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: VectorType) -> Any:
    """Return a scalar `value` converted to each lane of `vector_type`, or a vector `value` unchanged."""
    if isinstance(value_type, VectorType):
        return value
    undefined = context.get_value_type(vector_type)(ir.Undefined)
    lane_value = context.cast(builder, value, value_type, vector_type.element_type)
    first_lane = builder.insert_element(undefined, lane_value, INT32(0))
    return _emit_shuffle(builder, first_lane, undefined, [0] * vector_type.lane_count)


def _find_common_type(*operand_types: Any) -> VectorType | None:
    """Return the one vector type among `operand_types` if all others are scalars, or else None."""
    vector_types = {operand for operand in operand_types if not isinstance(operand, types.Number | types.Boolean)}
    common_type = vector_types.pop() if len(vector_types) == 1 else None
    return common_type if isinstance(common_type, VectorType) else None


def _emit_broadcasts(context: Any, builder: Any, operand_types: Any, operands: Any) -> list[Any]:
    """Return `operands`, which have `operand_types`, as vectors of one type."""
    common_type = _find_common_type(*operand_types)
    assert common_type is not None
    return [
        _emit_broadcast(context, builder, *operand, common_type)
        for operand in zip(operands, operand_types, strict=True)
    ]


def _select_instruction(name: str, element_type: Any) -> Callable[..., Any]:
    """Return the emitter of the LLVM instruction or comparison operator `name`, in its form for `element_type`."""
    is_float = isinstance(element_type, types.Float)
    is_signed = getattr(element_type, "signed", False)
    if name in _COMPARISONS.values():
        method_name = "fcmp_ordered" if is_float else "icmp_signed" if is_signed else "icmp_unsigned"
        return lambda builder, left, right: getattr(builder, method_name)(name, left, right)
    if is_float:
        return lambda builder, left, right: getattr(builder, f"f{name}")(left, right, flags=["contract"])
    method_name = "ashr" if is_signed and name == "lshr" else name
    return lambda builder, left, right: getattr(builder, method_name)(left, right)


def _define_operator(function: Any, name: str) -> None:
    """Implement the Python operator `function` for vectors, as the LLVM instruction or comparison `name`."""

    @type_callable(function)
    def create_typer(typing_context: Any) -> Any:
        def infer_result_type(left: Any, right: Any) -> Any:
            common_type = _find_common_type(left, right)
            if common_type is not None and name in _COMPARISONS.values():
                return VectorType(types.boolean, common_type.lane_count)
            return common_type

        return infer_result_type

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        common_type = _find_common_type(*signature.args)
        assert common_type is not None
        left, right = _emit_broadcasts(context, builder, signature.args, arguments)
        return _select_instruction(name, common_type.element_type)(builder, left, right)

    for operand_types in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *operand_types)(emit)


def _define_operators() -> None:
    for python_name, llvm_name in _BINARY_INSTRUCTIONS.items():
        _define_operator(getattr(operator, f"__{python_name}__"), llvm_name)
        _define_operator(getattr(operator, f"__i{python_name}__"), llvm_name)
    for python_name, symbol in _COMPARISONS.items():
        _define_operator(getattr(operator, python_name), symbol)


_define_operators()


def _emit_vector_address(
    context: Any, builder: Any, signature: Any, arguments: Any, vector: VectorType
) -> tuple[Any, int]:
    """Return the address and alignment of a `vector` at the buffer and index that are the first two `arguments`."""
    address = emit_address(context, builder, signature.args[0], arguments[0], signature.args[1], arguments[1])
    element_bytes = vector.element_type.bitwidth // 8
    # A GPU transfers a vector in one instruction only if it is aligned to its size.
    alignment = min(_MAX_GPU_ALIGNMENT, element_bytes * vector.lane_count) if is_gpu_target(builder) else element_bytes
    return builder.bitcast(address, context.get_value_type(vector).as_pointer()), alignment


@intrinsic(prefer_literal=True)
def load(typing_context: Any, buffer: Any, index: Any, lanes: Any) -> Any:
    """Return `lanes` values from `buffer[index]` on, all of which must be inside the allocation.

    On a GPU the address must be aligned to the vector's size, up to 16 bytes. A CPU needs no alignment.
    """
    count = _resolve_lane_count(lanes)
    if count is None or not is_buffer(buffer):
        return None
    vector = VectorType(buffer.dtype, count)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, alignment = _emit_vector_address(context, builder, signature, arguments, vector)
        return builder.load(source, align=alignment)

    return vector(buffer, index, lanes), emit


@intrinsic
def store(typing_context: Any, buffer: Any, index: Any, vector: Any) -> Any:
    """Write all lanes of `vector` from `buffer[index]` on. The requirements are those of `load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, alignment = _emit_vector_address(context, builder, signature, arguments, vector)
        builder.store(arguments[2], target, align=alignment)

    is_supported = is_buffer(buffer) and buffer.dtype == vector.element_type
    return (types.void(buffer, index, vector), emit) if is_supported else None


@intrinsic(prefer_literal=True)
def splat(typing_context: Any, value: Any, lanes: Any) -> Any:
    """Return a vector of `lanes` copies of `value`."""
    count = _resolve_lane_count(lanes)
    if count is None:
        return None
    vector = VectorType(types.unliteral(value), count)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_broadcast(context, builder, arguments[0], value, vector)

    return vector(value, lanes), emit


@intrinsic
def where(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `condition` holds, and `if_false` in the others."""
    result_type = _find_common_type(if_true, if_false) or VectorType(if_true, condition.lane_count)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        true_values = _emit_broadcast(context, builder, arguments[1], signature.args[1], result_type)
        false_values = _emit_broadcast(context, builder, arguments[2], signature.args[2], result_type)
        return builder.select(arguments[0], true_values, false_values)

    return result_type(condition, if_true, if_false), emit


@intrinsic
def extract_lane(typing_context: Any, vector: Any, lane: Any) -> Any:
    """Return the value in `lane` of `vector`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], context.cast(builder, arguments[1], lane, types.int32))

    return vector.element_type(vector, lane), emit


@intrinsic
def get_lane_count(typing_context: Any, vector: Any) -> Any:
    """Return the number of lanes of `vector`, which is a constant."""
    return types.int64(vector), lambda context, *_: context.get_constant(types.int64, vector.lane_count)


@intrinsic(prefer_literal=True)
def create_lane_indices(typing_context: Any, element_type: Any, lanes: Any) -> Any:
    """Return the vector 0, 1, 2, ... of `lanes` values of the NumPy integer type `element_type`."""
    count = _resolve_lane_count(lanes)
    if count is None:
        return None
    vector = VectorType(element_type.instance_type, count)
    return vector(element_type, lanes), lambda context, *_: context.get_value_type(vector)(list(range(count)))


@intrinsic
def from_lanes(typing_context: Any, values: Any) -> Any:
    """Return a vector of the tuple `values`."""
    vector = VectorType(values.dtype, values.count)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = context.get_value_type(vector)(ir.Undefined)
        for lane, value in enumerate(unpack_tuple(builder, arguments[0])):
            result = builder.insert_element(result, value, INT32(lane))
        return result

    return vector(values), emit


@intrinsic
def movemask(typing_context: Any, condition: Any) -> Any:
    """Return an int64 whose bit k is set if `condition` holds in lane k."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not is_gpu_target(builder):
            return builder.zext(builder.bitcast(arguments[0], ir.IntType(condition.lane_count)), INT64)
        bits = INT64(0)
        for lane in range(condition.lane_count):
            is_set = builder.extract_element(arguments[0], INT32(lane))
            bits = builder.or_(bits, builder.select(is_set, INT64(1 << lane), INT64(0)))
        return bits

    return types.int64(condition), emit


@intrinsic
def convert(typing_context: Any, vector: Any, element_type: Any) -> Any:
    """Return each lane of `vector` converted to the NumPy scalar type `element_type`."""
    source_type = vector.element_type
    target_type = element_type.instance_type
    result_type = VectorType(target_type, vector.lane_count)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        llvm_type = context.get_value_type(result_type)
        if is_gpu_target(builder) and source_type == types.uint16 and target_type == types.float32:
            # The GPU's conversion instruction is four times slower than inserting the bits in the mantissa of 2**23.
            word_type = ir.VectorType(INT32, vector.lane_count)
            words = builder.zext(arguments[0], word_type)
            float_bits = builder.or_(words, word_type([_FLOAT32_BITS_OF_2_POW_23] * vector.lane_count))
            return builder.fsub(builder.bitcast(float_bits, llvm_type), llvm_type([2.0**23] * vector.lane_count))
        return getattr(builder, _select_conversion(source_type, target_type))(arguments[0], llvm_type)

    return result_type(vector, element_type), emit


def _select_conversion(source_type: Any, target_type: Any) -> str:
    """Return the name of the LLVM instruction that converts the scalar type `source_type` to `target_type`."""
    if isinstance(source_type, types.Float):
        if not isinstance(target_type, types.Float):
            return "fptosi"
        return "fpext" if target_type.bitwidth > source_type.bitwidth else "fptrunc"
    if isinstance(target_type, types.Float):
        return "sitofp" if source_type.signed else "uitofp"
    if target_type.bitwidth < source_type.bitwidth:
        return "trunc"
    return "sext" if source_type.signed else "zext"


@intrinsic
def fma(typing_context: Any, first: Any, second: Any, addend: Any) -> Any:
    """Return `first * second + addend`, with one rounding if the hardware has a fused multiply-add."""
    result_type = _find_common_type(first, second, addend)
    if result_type is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _emit_broadcasts(context, builder, signature.args, arguments)
        bit_width = result_type.element_type.bitwidth
        if not is_gpu_target(builder):
            return emit_call(builder, f"llvm.fmuladd.v{result_type.lane_count}f{bit_width}", operands[0].type, operands)

        def emit_lane(values: list[Any]) -> Any:
            return emit_call(builder, f"llvm.fma.f{bit_width}", values[0].type, values)

        return emit_per_lane(builder, emit_lane, operands)

    return result_type(first, second, addend), emit


@intrinsic
def shift_lanes(typing_context: Any, vector: Any, first: Any) -> Any:
    """Return `vector` with each value moved to the next lane, and with `first` in lane 0.

    On a GPU the lanes are the threads of a warp. All of them must call it, each with a vector of one value.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = arguments[0]
        first_values = _emit_broadcast(context, builder, arguments[1], first, vector)
        if not is_gpu_target(builder):
            return _emit_shuffle(builder, values, first_values, [vector.lane_count, *range(vector.lane_count - 1)])

        def emit_warp_shuffle(word: list[Any]) -> Any:
            instruction = "shfl.sync.up.b32 $0, $1, 1, 0, -1;"
            return emit_assembly(builder, INT32, instruction, "=r,r", word, has_side_effects=True)

        words = builder.bitcast(values, ir.VectorType(INT32, vector.element_type.bitwidth // 32))
        shifted_words = emit_per_lane(builder, emit_warp_shuffle, [words])
        lane = emit_call(builder, "llvm.nvvm.read.ptx.sreg.laneid", INT32, [])
        is_first_lane = builder.icmp_signed("==", lane, INT32(0))
        return builder.select(is_first_lane, first_values, builder.bitcast(shifted_words, values.type))

    return vector(vector, first), emit


@intrinsic
def approximate_reciprocal(typing_context: Any, vector: Any) -> Any:
    """Return the reciprocal of each lane of `vector`, a normal float32, within 0.01%."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (values,) = arguments
        if is_gpu_target(builder):
            return emit_ptx_per_lane(builder, "rcp.approx.ftz.f32", values)
        if vector.lane_count == 16 and VECTOR_BITS == 512:
            return emit_call(builder, "llvm.x86.avx512.rcp14.ps.512", values.type, [values, values, ir.IntType(16)(-1)])
        return builder.fdiv(values.type([1.0] * vector.lane_count), values)

    return vector(vector), emit


@intrinsic
def full_add(typing_context: Any, first: Any, second: Any, third: Any) -> Any:
    """Return the bitwise sum and carry of the uint64 vectors `first`, `second` and `third`."""
    result_type = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c = arguments
        if first.lane_count == 8 and VECTOR_BITS == 512:
            # LLVM emits four instructions where two suffice. Deriving the carry from the sum avoids a copy of `a`.
            total = emit_call(builder, _TERNARY_LOGIC, a.type, [a, b, c, INT32(_SUM_TRUTH_TABLE)])
            carry = emit_call(builder, _TERNARY_LOGIC, a.type, [b, c, total, INT32(_CARRY_TRUTH_TABLE)])
        else:
            half_sum = builder.xor(a, b)
            total = builder.xor(half_sum, c)
            carry = builder.or_(builder.and_(a, b), builder.and_(half_sum, c))
        return context.make_tuple(builder, result_type, [total, carry])

    return result_type(first, second, third), emit


@intrinsic
def reinterpret(typing_context: Any, vector: Any, element_type: Any) -> Any:
    """Return the bits of `vector` as lanes of the NumPy scalar type `element_type`."""
    target = element_type.instance_type
    result_type = VectorType(target, vector.lane_count * vector.element_type.bitwidth // target.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result_type))

    return result_type(vector, element_type), emit


@intrinsic
def compress(typing_context: Any, vector: Any, bit_mask: Any) -> Any:
    """Return `vector` with its 16-bit lanes whose bits are set in `bit_mask` moved to the front.

    It requires `CAN_COMPRESS`, and `bit_mask` must have exactly one bit for each lane.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, mask_bits = arguments
        mask = builder.bitcast(mask_bits, ir.VectorType(BIT, vector.lane_count))
        name = f"llvm.x86.avx512.mask.compress.v{vector.lane_count}i16"
        return emit_call(builder, name, values.type, [values, values, mask])

    return vector(vector, bit_mask), emit
