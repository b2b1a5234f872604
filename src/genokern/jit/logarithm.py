"""An approximate logarithm of vectors."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from genokern.jit.llvm_builder import INT32, emit_call, emit_ptx_per_lane, is_gpu_target

_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23
# A minimax polynomial for log2(1 + t) / t, from its highest power down, with 1 + t from sqrt(1/2) to sqrt(2).
_COEFFICIENTS = 0.170634351, -0.272697891, 0.297262616, -0.358961855, 0.480465032, -0.721375871, 1.44269973


@intrinsic
def approximate_log2(typing_context: Any, vector: Any) -> Any:
    """Return log2 of each lane of `vector`, a positive normal float32, within 5e-7 plus two units in the last place."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (values,) = arguments
        if is_gpu_target(builder):
            return emit_ptx_per_lane(builder, "lg2.approx.ftz.f32", values)
        lane_count = vector.lane_count
        float_type = values.type
        word_type = ir.VectorType(INT32, lane_count)
        offset = word_type([_SQRT_HALF_BITS] * lane_count)
        bits = builder.sub(builder.bitcast(values, word_type), offset)
        mantissa = builder.add(builder.and_(bits, word_type([2**_MANTISSA_BITS - 1] * lane_count)), offset)
        reduced_argument = builder.fsub(builder.bitcast(mantissa, float_type), float_type([1.0] * lane_count))
        exponent = builder.sitofp(builder.ashr(bits, word_type([_MANTISSA_BITS] * lane_count)), float_type)
        result, *addends = (float_type([coefficient] * lane_count) for coefficient in _COEFFICIENTS)
        for addend in (*addends, exponent):
            result = emit_call(
                builder, f"llvm.fmuladd.v{lane_count}f32", float_type, [result, reduced_argument, addend]
            )
        return result

    return vector(vector), emit
