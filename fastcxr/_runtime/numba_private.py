"""Every use of Numba's private interface, which any release of Numba may change.

A function here either works or raises `NumbaChangedError`. The compiler then does without them.
"""

import copy
import functools
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_keep_alive: list[Any] = []  # machine code is freed with the object that owns it

# These serve code that allocates, counts references or defines inner functions. No kernel does.
_NEEDLESS_PASSES = {
    "inline_closure_likes",
    "nopython_rewrites",
    "ir_legalization",
    "annotate_types",
}


class NumbaChangedError(Exception):
    """The installed Numba lacks something that is used here."""


@contextmanager
def _guarded() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise NumbaChangedError(f"{type(error).__name__}: {error}") from error


@_guarded()
def machine() -> tuple[Any, ...]:
    """The CPU that Numba compiles for, and the settings that change its machine code."""
    from numba.core import config
    from numba.core.registry import cpu_target

    return cpu_target.target_context.codegen().magic_tuple(), config.BOUNDSCHECK, config.OPT


@_guarded()
def lean_options() -> tuple[dict[str, Any], dict[str, Any]]:
    """Options for kernels and for helpers: no reference counts, no C wrapper, and less compiling.

    A helper inherits `_nrt` from its caller, so a kernel compiled without these can share it.
    """
    from numba.core.registry import cpu_target

    for_helpers = {"no_cfunc_wrapper": True}
    for_kernels = for_helpers | {"_nrt": False}
    for name in for_kernels:
        getattr(cpu_target.options, name)
    pipeline = {"pipeline_class": _pipeline()}
    return for_kernels | pipeline, for_helpers | pipeline


@functools.cache
def _pipeline() -> type:
    """Numba's compiler, less the work that a kernel does not need. Other functions never see it."""
    from numba.core.compiler import Compiler

    typing_context = _remembering_typing_context()
    kernel_library, helper_library = _library_classes()

    class Pipeline(Compiler):  # type: ignore[misc]
        def define_pipelines(self) -> Any:
            state, (manager,) = self.state, super().define_pipelines()
            if state.flags.nrt:  # a helper of a kernel that plain `njit` took over
                return [manager]
            is_helper = state.flags.no_cpython_wrapper
            library = helper_library if is_helper else kernel_library
            state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
            state.typingctx = typing_context
            if is_helper:  # Numba files it under its entry point, so any new builtin will do
                state.targetctx.get_executable = lambda *_: [].copy
            manager.passes = [
                (step, description)
                for step, description in manager.passes
                if step.name() not in _NEEDLESS_PASSES
            ]
            manager.finalize()
            return [manager]

    return Pipeline


def _remembering_typing_context() -> Any:
    """Numba tries every definition of `+` again at each `+`. This copy remembers the answers."""
    from numba.core.registry import cpu_target
    from numba.core.types import Type

    resolve = cpu_target.typing_context.resolve_function_type
    remembered = functools.cache(lambda function, args: resolve(function, args, {}))

    def resolve_once(function: Any, args: Any, keywords: Any) -> Any:
        if keywords or not all(isinstance(arg, Type) for arg in args):  # such as a constant slice
            return resolve(function, args, keywords)
        return remembered(function, tuple(args))

    context = copy.copy(cpu_target.typing_context)
    context.resolve_function_type = resolve_once
    return context


def _library_classes() -> tuple[type, type]:
    """What holds the LLVM code of a kernel, and of a helper."""
    from numba.core.codegen import JITCodeLibrary

    class KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
        def add_ir_module(self, module: Any) -> None:
            if module.name == "wrapper":  # it only unpacks the arguments, once in a call
                for function in module.functions:
                    if not function.is_declaration:
                        function.attributes.add("noinline")
                        function.attributes.add("optnone")
            super().add_ir_module(module)

        def _optimize_functions(self, module: Any) -> None:
            if module.name != "wrapper":
                super()._optimize_functions(module)

    class HelperLibrary(KernelLibrary):
        """A helper is optimised and made into machine code only as a part of its callers."""

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

    return KernelLibrary, HelperLibrary


@_guarded()
def build(dispatcher: Any, signature: tuple[Any, ...]) -> tuple[Callable[..., Any], bytes | None]:
    """A compiled function without Numba's check of types, and the bytes that `restore` takes."""
    from numba.core import serialize
    from numba.core.compiler_lock import global_compiler_lock

    dispatcher.compile(signature)
    _keep_alive.append(dispatcher)
    result = dispatcher.overloads[signature]
    if result.library.has_dynamic_globals:  # addresses that are valid in this process only
        return result.entry_point, None
    with global_compiler_lock:
        return result.entry_point, serialize.dumps(result._reduce())


@_guarded()
def restore(payload: bytes) -> Callable[..., Any]:
    """The compiled function that `build` gave these bytes for."""
    from numba.core.compiler import CompileResult
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)
        result = CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))
    _keep_alive.append(result)
    entry_point: Callable[..., Any] = result.entry_point
    return entry_point
