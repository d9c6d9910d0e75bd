"""Compiling a kernel with Numba, and keeping the machine code between processes.

Numba's own cache shares an index between signatures, misses edits to helpers and raises on a
read-only disk. Here each signature has its own checksummed file, named by everything that the
machine code depends on, and any failure of the cache means compiling in memory.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize, types
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from fastcxr._runtime.files import atomic_writer, cache_folder

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_DIGEST_SIZE = hashlib.sha256().digest_size


def load_or_compile(
    function: Any, args: tuple[Any, ...], writes: tuple[str, ...], helpers: list[Any]
) -> Callable[..., Any]:
    """Machine code for `function` on arguments of these types. It checks no types itself."""
    names = inspect.signature(function).parameters
    signature = tuple(_type_of(arg, name in writes) for name, arg in zip(names, args, strict=True))
    recipe = _digest(function.__module__, signature, *_fingerprint(function, set()))
    name = f"{function.__name__}-{recipe}.bin"
    with global_compiler_lock:
        try:
            result = _load(_folder() / name)
        except Exception:
            result = _compile(function, signature, helpers)
            with contextlib.suppress(Exception):
                _save(result, _folder() / name)
    entry_point: Callable[..., Any] = result.entry_point
    return entry_point


def _type_of(value: Any, writable: bool) -> Any:
    if isinstance(value, np.ndarray):
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError("A masked array reached a kernel; convert it first.")
        layout = "C" if value.flags.c_contiguous else "A"
        element = numba.from_dtype(value.dtype)
        return types.Array(element, value.ndim, layout, not writable, aligned=value.flags.aligned)
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(v, writable) for v in value], type(value))
    return types.int64 if type(value) is int else numba.typeof(value)


def _compile(function: Any, signature: tuple[Any, ...], helpers: list[Any]) -> Any:
    from numba.extending import register_jitable

    from fastcxr._runtime import simd_lowering  # noqa: F401  (teaches Numba the vector type)

    while helpers:
        register_jitable(forceinline=True, **_OPTIONS)(helpers.pop())
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher.compile(signature)
    _keep_alive.append(dispatcher)
    return dispatcher.overloads[signature]


_keep_alive: list[Any] = []


def _load(path: Path) -> Any:
    stored = path.read_bytes()
    checksum, payload = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    if checksum != hashlib.sha256(path.name.encode() + payload).digest():
        raise ValueError(f"{path} is damaged")
    rtsys.initialize(cpu_target.target_context)
    result = CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))
    _keep_alive.append(result)
    return result


def _save(result: Any, path: Path) -> None:
    if result.library.has_dynamic_globals:
        return  # the code holds addresses that are valid in this process only
    payload = serialize.dumps(result._reduce())
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic_writer(path) as stream:
        stream.write(hashlib.sha256(path.name.encode() + payload).digest() + payload)


@functools.cache
def _folder() -> Path:
    here = Path(__file__)
    toolchain = _digest(
        sys.version,
        np.__version__,
        numba.__version__,
        llvmlite.__version__,
        cpu_target.target_context.codegen().magic_tuple(),
        numba.config.BOUNDSCHECK,
        numba.config.OPT,
        here.read_bytes(),
        here.with_name("simd_lowering.py").read_bytes(),
    )
    return cache_folder() / f"kernels-{toolchain}"


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(repr, parts)).encode()).hexdigest()[:24]


def _fingerprint(value: Any, seen: set[int]) -> Iterator[object]:
    """The bytecode of a function, and every helper and constant that it reaches."""
    if isinstance(value, FunctionType):
        if id(value) not in seen:
            seen.add(id(value))
            yield value.__qualname__, value.__defaults__
            yield from _code_fingerprint(value.__code__, value.__globals__, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, ModuleType):
        own = value.__name__.startswith("fastcxr.") and value.__file__
        yield Path(own).read_bytes() if own else value.__name__
    else:
        yield value, getattr(value, "_fields", None)


def _code_fingerprint(code: CodeType, scope: dict[str, Any], seen: set[int]) -> Iterator[object]:
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_fingerprint(constant, scope, seen)
        else:
            yield constant
    for name in code.co_names:
        if name in scope:
            yield from _fingerprint(scope[name], seen)
