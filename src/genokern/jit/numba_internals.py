"""All use of Numba's private API, which is `numba.core` and members with an underscore. Review it at each upgrade.

The other modules use only `numba.extending`, `numba.types`, and the `context` that Numba passes to an intrinsic.
"""

import contextlib
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numba.core import caching, codegen, compiler, config, event, registry, serialize, types
from numba.core.cgutils import alloca_once_value, get_or_insert_function, raw_memcpy, unpack_tuple
from numba.core.compiler_lock import global_compiler_lock

__all__ = [
    "KernelStore",
    "alloca_once_value",
    "create_helper_dispatcher",
    "create_kernel_dispatcher",
    "get_cpu_features",
    "get_or_insert_function",
    "get_struct_value",
    "global_compiler_lock",
    "observe_compiler_lock",
    "raw_memcpy",
    "unpack_tuple",
]

# Kernels use buffers that their callers allocate, so they need no reference counts (`_nrt`).
_COMMON_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "nopython": True}
_KERNEL_OPTIONS = _COMMON_OPTIONS | {"nogil": True}
_HELPER_OPTIONS = _COMMON_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
# These passes rewrite closures and array expressions, which kernels do not use.
_SKIPPED_PASSES = ("inline_closure_likes", "nopython_rewrites")


class KernelStore(Protocol):
    """Persistent storage for the compiled code of one function. A `variant` is its argument types and its target."""

    def read_code(self, variant: tuple[object, ...]) -> bytes | None: ...
    def write_code(self, variant: tuple[object, ...], code: bytes) -> None: ...


def get_cpu_features() -> set[str]:
    """Return LLVM's feature flags for the CPU that Numba compiles for, such as `+avx2`."""
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return set(features.split(","))


def create_kernel_dispatcher(function: Callable[..., Any], store: KernelStore) -> Any:
    """Return a callable that compiles `function` for each signature, or loads it from `store`."""
    dispatcher = registry.CPUDispatcher(function, {}, dict(_KERNEL_OPTIONS), _KernelCompiler)
    dispatcher._cache = _StoreCache(store)
    return dispatcher


def create_helper_dispatcher(function: Callable[..., Any]) -> Any:
    """Return an object that kernels can call as `function`, and that is inlined into them."""
    return _HelperDispatcher(function, {}, dict(_HELPER_OPTIONS), _KernelCompiler)


def get_struct_value(struct: Any) -> Any:
    """Return the LLVM value of a `struct` from `context.make_helper`."""
    return struct._getvalue()


@contextlib.contextmanager
def observe_compiler_lock(create_context: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Within this block, a thread acquires and holds Numba's compiler lock inside a new `create_context()`."""
    with event.install_listener("numba:compiler_lock", _LockListener(create_context)):
        yield


class _LockListener(event.Listener):  # type: ignore[misc]
    def __init__(self, create_context: Callable[[], AbstractContextManager[None]]) -> None:
        self._create_context = create_context
        # The lock is reentrant, so each thread has a stack.
        self._contexts_by_thread: defaultdict[int, list[AbstractContextManager[None]]] = defaultdict(list)

    def on_start(self, lock_event: object) -> None:
        context = self._create_context()
        self._contexts_by_thread[threading.get_ident()].append(context)
        context.__enter__()

    def on_end(self, lock_event: object) -> None:
        contexts = self._contexts_by_thread[threading.get_ident()]
        # It is empty if the thread acquired the lock before this listener was installed.
        if contexts:
            contexts.pop().__exit__(None, None, None)


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Optimizes once. Numba's two further rounds only remove reference counts, which kernels do not have."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _HelperLibrary(_KernelLibrary):
    """Skips optimization and code generation, which a helper gets as a part of each kernel that calls it."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's compiler with the libraries above and without `_SKIPPED_PASSES`."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        is_helper = self.state.flags.no_cpython_wrapper
        self.state.flags.no_compile = is_helper
        library_class = _HelperLibrary if is_helper else _KernelLibrary
        self.state.library = library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (pass_class, description)
            for pass_class, description in pipeline.passes
            if pass_class().name() not in _SKIPPED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


class _HelperDispatcher(registry.CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, argument_types: Any, keyword_types: Any) -> Any:
        """Ignore literal types in `argument_types`. Numba would compile for each constant, which LLVM folds anyway."""
        return super().get_call_template(tuple(map(types.unliteral, argument_types)), keyword_types)

    def add_overload(self, result: Any) -> None:
        """Register the compilation `result` under its descriptor, since it has no machine code and no entry point."""
        self.overloads[result.signature.args] = result._replace(entry_point=result.fndesc)
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])


class _StoreCache(caching.NullCache):  # type: ignore[misc]
    """Numba's cache interface on top of `store`."""

    def __init__(self, store: KernelStore) -> None:
        self._store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        code = self._store.read_code(_identify_variant(signature, context))
        if code is None:
            return None
        # Numba's cache would first import all registries of the compiler, which takes 0.35 s and is not needed.
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        # Dynamic globals are addresses in this process.
        if not result.library.has_dynamic_globals:
            variant = _identify_variant(signature, result.target_context)
            self._store.write_code(variant, serialize.dumps(result._reduce()))


def _identify_variant(signature: Any, context: Any) -> tuple[object, ...]:
    """Return what determines a function's machine code beside its source: `signature` and the target of `context`."""
    return signature, context.codegen().magic_tuple(), config.BOUNDSCHECK
