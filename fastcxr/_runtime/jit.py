"""The decorators that make kernels. Numba is imported when the first kernel runs.

A kernel is a serial function of plain loops that releases the GIL. It is compiled once for
each combination of argument types it meets. Arguments are NumPy arrays, numbers and named
tuples of those; arrays are read-only unless the kernel lists them in `writes`. A kernel cannot
allocate: it is handed its outputs and scratch space, which spares it all reference counting.
Nor can it define an inner function.
"""

import contextlib
import functools
import gc
import os
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.forks import KERNEL_LOADING

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

INTERPRETED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

_CONTIGUOUS_AND_ALIGNED = 0x101
_helpers: list[Callable[..., Any]] = []


def helper(function: F) -> F:
    """Let kernels call `function`, which is inlined. From Python it stays a plain function."""
    _helpers.append(function)
    return function


def _type_key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num & _CONTIGUOUS_AND_ALIGNED
    if isinstance(value, tuple):
        return type(value), *map(_type_key, value)
    return type(value)


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Numba makes so many objects that looking for garbage would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Kernel(Generic[P, R]):
    """A function that is compiled, or loaded from the cache, when it is first called."""

    def __init__(self, function: Callable[P, R], writes: tuple[str, ...]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._writes = writes
        self._compiled: dict[Hashable, Callable[..., R]] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.compiled_for(args)(*args, **kwargs)

    def compiled_for(self, args: tuple[Any, ...]) -> Callable[..., R]:
        key = tuple(map(_type_key, args))
        return self._compiled.get(key) or self._load(key, args)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _load(self, key: Hashable, args: tuple[Any, ...]) -> Callable[..., R]:
        if INTERPRETED:
            if (np.uint64(1) + 1).dtype != np.uint64:  # before NumPy 2, that sum is a float
                raise InputError(
                    "With NUMBA_DISABLE_JIT, fastcxr needs the integer rules of NumPy 2. Unset it, "
                    "or set NPY_PROMOTION_STATE=weak."
                )
            # Compiled integers wrap silently, and the generator relies on it.
            return np.errstate(all="ignore")(self._function)
        with KERNEL_LOADING, _without_collections():
            if key not in self._compiled:
                from fastcxr._runtime.compiler import load_or_compile

                self._compiled[key] = load_or_compile(self._function, args, self._writes, _helpers)
        return self._compiled[key]


def kernel(*, writes: str = "") -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """Declare a kernel. `writes` names, with spaces between, the arguments that it changes."""
    return lambda function: Kernel(function, tuple(writes.split()))
