"""Fixed-width vectors for kernels whose running totals must stay in registers.

The functions here are the definitions, and what runs when the JIT is off; `simd_lowering` maps
each to portable LLVM vector code. Vectors of one type support `+`, `-` and `*`; floats also `/`,
and unsigned integers `&`, `|` and `>>`. Integers wrap. A width must be a constant of the module.
"""

import ctypes
from typing import Any, TypeAlias

import numpy as np

from fastcxr._runtime.types import Array

Vector: TypeAlias = Any


class _Value(np.ndarray[Any, Any]):
    """A compiled vector is a value, so `a += b` must not change another name for `a`."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc, unused-ignore]
        return self + other


def splat(value: Any, width: int) -> Vector:
    """`width` copies of a number, in that number's type."""
    return np.full(width, value).view(_Value)


def load(array: Array, start: Any, width: int) -> Vector:
    """`width` elements of a contiguous array, from the flat position `start`."""
    return array.reshape(-1)[int(start) : int(start) + width].copy().view(_Value)


def store(array: Array, start: Any, vector: Vector) -> None:
    """Write a vector into a contiguous array of its type, at the flat position `start`."""
    array.reshape(-1)[int(start) : int(start) + len(vector)] = vector


def convert(vector: Vector, dtype: Any) -> Vector:
    """Widen integers or floats, or turn integers into floats."""
    return vector.astype(dtype)


def widen(vector: Vector) -> Vector:
    """Unsigned integers at twice the size: the even lanes, and then the odd ones.

    No number leaves its place in a register, so this is several times as quick as `convert`.
    """
    return join(vector[::2], vector[1::2]).astype(f"u{2 * vector.itemsize}")


def reinterpret(vector: Vector, dtype: Any) -> Vector:
    """The same bits, as numbers of another type of the same size."""
    return vector.view(dtype)


def clip(vector: Vector, low: Vector, high: Vector) -> Vector:
    """Floats brought within their limits. NaN stays NaN."""
    return np.clip(vector, low, high)


def interleave(first: Vector, second: Vector) -> Vector:
    """first[0], second[0], first[1], second[1], ..."""
    return np.stack([first, second], axis=1).reshape(-1).view(_Value)


def join(first: Vector, second: Vector) -> Vector:
    """All of `first`, then all of `second`."""
    return np.concatenate([first, second]).view(_Value)


def differing(first: Vector, second: Vector) -> np.uint64:
    """Bit i is set where lane i of two vectors differs. They have at most 64 lanes."""
    return np.uint64(sum(1 << lane for lane in np.flatnonzero(first != second).tolist()))


def count_ones(bits: Any) -> int:
    """How many bits of a uint64 are set."""
    return int(bits).bit_count()


def lowest_bit(bits: Any) -> int:
    """The position of the lowest bit that is set in a uint64, or 64 if there is none."""
    return (int(bits) & -int(bits) or 1 << 64).bit_length() - 1


def prefetch(array: Array, start: Any) -> None:
    """Hint that the flat position `start` will soon be read. It may lie outside the array."""


def array_at(address: Any, like: Array) -> Array:
    """The contiguous array at an address, with the type and shape of `like`.

    So one call can read many separate arrays, which the kernel's caller must keep alive.
    """
    memory = memoryview((ctypes.c_char * like.nbytes).from_address(int(address)))
    return np.frombuffer(memory, like.dtype).reshape(like.shape)


def multiply_wide(a: Any, b: Any) -> tuple[np.uint64, np.uint64]:
    """The high and low halves of the 128-bit product of two uint64."""
    high, low = divmod(int(a) * int(b), 1 << 64)
    return np.uint64(high), np.uint64(low)
