"""Compiling a kernel with Numba, and keeping the machine code between processes.

Numba's own cache shares an index between signatures, misses edits to helpers and raises on a
read-only disk. Here each signature has its own checksummed file, named by everything that the
machine code depends on, and any failure of the cache means compiling in memory.
"""

import contextlib
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types

from fastcxr._runtime import numba_private
from fastcxr._runtime.cache import cache_folder, cache_writer, open_cached
from fastcxr._runtime.errors import warn
from fastcxr._runtime.fingerprint import digest, fingerprint
from fastcxr._runtime.messages import Message

_DIGEST_SIZE = hashlib.sha256().digest_size

_use_plain_njit = False


def load_or_compile(
    function: Any, args: tuple[Any, ...], writes: tuple[str, ...], helpers: list[Any]
) -> Callable[..., Any]:
    """Machine code for `function` on arguments of these types. It checks no types itself."""
    global _use_plain_njit
    names = inspect.signature(function).parameters
    signature = tuple(_type_of(arg, name in writes) for name, arg in zip(names, args, strict=True))
    recipe = digest(signature, fingerprint(function), fingerprint(_tuple_classes(args)))
    function = _renamed(function, f"{function.__name__}_{recipe}")
    if not _use_plain_njit:
        try:
            return _cached(function, signature, helpers)
        except numba_private.NumbaChangedError as error:
            # A fault of the kernel itself raises here, and is not blamed on Numba.
            _dispatcher(function, helpers, lean=False).compile(signature)
            _use_plain_njit = True
            text = (
                f"fastcxr cannot cache its kernels with Numba {numba.__version__} ({error}). "
                "Results are the same, but every process compiles them again. Upgrade fastcxr, "
                "or install an earlier Numba."
            )
            warn(Message(text, "numba_changed"))
    dispatcher: Callable[..., Any] = _dispatcher(function, helpers, lean=False)
    return dispatcher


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


def _tuple_classes(value: tuple[Any, ...]) -> tuple[Any, ...]:
    """Numba's name for a named tuple's type leaves out its fields, so the key needs the class."""
    return type(value), *(_tuple_classes(item) for item in value if isinstance(item, tuple))


def _renamed(function: FunctionType, name: str) -> FunctionType:
    """LLVM links by name, so two loaded kernels of one name would both run the same code."""
    copy = FunctionType(
        function.__code__, function.__globals__, name, function.__defaults__, function.__closure__
    )
    copy.__qualname__ = name
    return copy


def _dispatcher(function: FunctionType, helpers: list[Any], *, lean: bool) -> Any:
    from numba.extending import register_jitable

    from fastcxr._runtime import simd_lowering  # noqa: F401  (teaches Numba the vector type)

    for_kernels, for_helpers = numba_private.lean_options() if lean else ({}, {})
    while helpers:
        register_jitable(forceinline=True, error_model="numpy", **for_helpers)(helpers.pop())
    return numba.njit(nogil=True, error_model="numpy", **for_kernels)(function)


def _cached(
    function: FunctionType, signature: tuple[Any, ...], helpers: list[Any]
) -> Callable[..., Any]:
    path = cache_folder() / f"kernels-{_toolchain()}" / f"{function.__name__}.bin"
    if payload := _read(path):
        return numba_private.restore(payload)
    entry_point, payload = numba_private.build(_dispatcher(function, helpers, lean=True), signature)
    if payload:
        with contextlib.suppress(OSError), cache_writer(path) as stream:
            stream.write(_checksum(path, payload) + payload)
    return entry_point


def _read(path: Path) -> bytes | None:
    """A file's machine code, unless it is absent or damaged."""
    try:
        with open_cached(path) as stream:
            checksum, payload = stream.read(_DIGEST_SIZE), stream.read()
    except OSError:
        return None
    return payload if checksum == _checksum(path, payload) else None


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


@functools.cache
def _toolchain() -> str:
    sources = ("compiler.py", "numba_private.py", "simd_lowering.py")
    return digest(
        sys.version,
        np.__version__,
        numba.__version__,
        llvmlite.__version__,
        numba_private.machine(),
        *(Path(__file__).with_name(name).read_bytes() for name in sources),
    )
