"""All that Numba freezes into a kernel's machine code, as the key of its cache file."""

import hashlib
from enum import EnumMeta
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(repr, parts)).encode()).hexdigest()[:24]


def fingerprint(value: Any) -> object:
    """A function's bytecode, with every helper and constant that it reaches, closures included."""
    seen: dict[int, int] = {}

    def of_value(value: Any) -> object:
        if isinstance(value, FunctionType):
            if id(value) in seen:
                return "function", seen[id(value)]
            seen[id(value)] = len(seen)
            enclosed = tuple(cell.cell_contents for cell in value.__closure__ or ())
            return (
                value.__module__,
                value.__qualname__,
                of_value((value.__defaults__, enclosed)),
                of_code(value.__code__, value.__globals__),
            )
        if isinstance(value, tuple):
            return of_value(type(value)), *map(of_value, value)
        if isinstance(value, np.ndarray | np.generic):  # their repr is rounded and cut short
            return type(value), value.dtype, value.shape, value.tobytes()
        if isinstance(value, ModuleType):
            our_file = value.__name__.startswith("fastcxr.") and value.__file__
            return Path(our_file).read_bytes() if our_file else value.__name__
        if isinstance(value, EnumMeta):
            return value, list(value)
        return value, getattr(value, "_fields", None)

    def of_code(code: CodeType, scope: dict[str, Any]) -> object:
        constants = [of_code(c, scope) if isinstance(c, CodeType) else c for c in code.co_consts]
        reached = [of_value(scope[name]) for name in code.co_names if name in scope]
        return code.co_code, code.co_names, code.co_varnames, constants, reached

    return of_value(value)
