"""Integer instructions that Numba does not expose."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from genokern.jit.llvm_builder import BIT, emit_call, is_gpu_target

to_int64 = cast(Callable[[Any], int], np.int64)
"""Convert any integer to int64. In Numba, arithmetic that mixes int64 and uint64 does not preserve the type."""


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """Return the number of set bits in `word`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, builder.ctpop(arguments[0]), word, types.int64)

    return types.int64(word), emit


@intrinsic
def count_trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`, or its width if it is zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, builder.cttz(arguments[0], BIT(0)), word, types.int64)

    return types.int64(word), emit


@intrinsic
def bit_length(typing_context: Any, word: Any) -> Any:
    """Return the number of bits of `word` up to the highest set bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        length = builder.sub(arguments[0].type(word.bitwidth), builder.ctlz(arguments[0], BIT(0)))
        return context.cast(builder, length, word, types.int64)

    return types.int64(word), emit


@intrinsic
def swap_bytes(typing_context: Any, word: Any) -> Any:
    """Return `word` with its bytes in reverse order."""
    return word(word), lambda context, builder, signature, arguments: builder.bswap(arguments[0])


@intrinsic
def multiply_high(typing_context: Any, first: Any, second: Any) -> Any:
    """Return the upper 64 bits of the product of the uint64 `first` and `second`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if is_gpu_target(builder):
            return emit_call(builder, "llvm.nvvm.mulhi.ull", arguments[0].type, list(arguments))
        product = builder.mul(*(builder.zext(factor, ir.IntType(128)) for factor in arguments))
        return builder.trunc(builder.lshr(product, product.type(64)), arguments[0].type)

    return types.uint64(types.uint64, types.uint64), emit
