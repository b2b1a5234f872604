"""Counting loops with explicit control over unrolling."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from genokern.jit.llvm_builder import INT64
from genokern.jit.numba_internals import alloca_once_value, get_struct_value


class _CounterType(types.SimpleIteratorType):  # type: ignore[misc]
    """An iterator from 0 to a stop, whose loop gets the metadata `llvm.loop.unroll.<unroll_hint>`."""

    def __init__(self, unroll_hint: str) -> None:
        self.unroll_hint = unroll_hint
        super().__init__(f"Counter({unroll_hint})", types.int64)


@register_model(_CounterType)
class _CounterModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, model_manager: Any, counter: _CounterType) -> None:
        super().__init__(model_manager, counter, [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64)])


@lower_builtin("getiter", _CounterType)
def _emit_getiter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return arguments[0]


@lower_builtin("iternext", _CounterType)
def _emit_iternext(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    _annotate_back_edges(builder, signature.args[0].unroll_hint)
    counter = context.make_helper(builder, signature.args[0], arguments[0])
    index = builder.load(counter.next)
    builder.store(builder.add(index, index.type(1), flags=["nsw"]), counter.next)
    result = context.make_helper(builder, signature.return_type)
    # The pair is the value and whether it is valid.
    result.first = index
    result.second = builder.icmp_signed("<", index, counter.stop)
    return get_struct_value(result)


def _annotate_back_edges(builder: Any, unroll_hint: str) -> None:
    """Make `builder` attach `unroll_hint` to the branches back to the current block, which Numba emits later."""
    module = builder.module
    header = builder.block
    emit_branch = builder.branch
    option = module.add_metadata([ir.MetaDataString(module, f"llvm.loop.unroll.{unroll_hint}")])
    loop_metadata = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop_metadata.operands = (loop_metadata, option)

    def emit_annotated_branch(target: Any) -> Any:
        branch = emit_branch(target)
        if target is header:
            branch.set_metadata("llvm.loop", loop_metadata)
        return branch

    builder.branch = emit_annotated_branch


def _define_counter(stop: Any, unroll_hint: str) -> Any:
    """Return the signature and the code generator of a counter from 0 to a value of the type `stop`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter = context.make_helper(builder, signature.return_type)
        counter.next = alloca_once_value(builder, INT64(0))
        counter.stop = context.cast(builder, arguments[0], stop, types.int64)
        return get_struct_value(counter)

    return _CounterType(unroll_hint)(stop), emit


@intrinsic
def unrolled(typing_context: Any, stop: Any) -> Any:
    """Return `range(stop)` for a constant `stop`, fully unrolled, so that indexed stack arrays stay in registers."""
    return _define_counter(stop, "full")


@intrinsic
def rolled(typing_context: Any, stop: Any) -> Any:
    """Return `range(stop)`, never unrolled: for large bodies, and on GPUs, where `range` needs more instructions."""
    return _define_counter(stop, "disable")
