"""Maps in memory, which kernels read where they lie, be that in one array or in many."""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.types import Array, Ints


class KernelMaps(NamedTuple):
    """In a kernel, job j's map is `array_at(maps.addresses[j], maps.like)`."""

    addresses: Ints
    like: Array


class LoadedMaps:
    """A contiguous map for each job. All have one shape and dtype, and several may be the same."""

    def __init__(self, arrays: Array | Sequence[Array], which: Ints, starts: Ints) -> None:
        """Job j has `arrays[which[j]]`, whose address is `starts[j]`."""
        self._arrays = arrays
        self._which = which
        self._starts = starts
        self._first: Array = arrays[0]
        self.shape = self._first.shape
        self.dtype = self._first.dtype

    @classmethod
    def of_stack(cls, stack: Array, which: Ints | None = None) -> "LoadedMaps":
        """From (maps, h, w). By default, each map is a job."""
        stack = np.ascontiguousarray(stack)
        which = np.arange(len(stack)) if which is None else which
        return cls(stack, which, _address_of(stack) + which.astype(np.int64) * stack[0].nbytes)

    @classmethod
    def of_list(cls, maps: Sequence[Array], shape: tuple[int, ...]) -> "LoadedMaps":
        """Only a map that is strided, or of another dtype than they all fit in, is copied."""
        dtype = np.result_type(*{one.dtype for one in maps})
        maps = [one if is_plain(one, dtype) else np.array(one, dtype, order="C") for one in maps]
        maps = [one if one.shape == shape else one.reshape(shape) for one in maps]
        return cls(maps, np.arange(len(maps)), np.array(list(map(_address_of, maps)), np.int64))

    def __len__(self) -> int:
        return len(self._which)

    def __getitem__(self, job: int) -> Array:
        one: Array = self._arrays[self._which[job]]
        return one

    def part(self, jobs: slice) -> "LoadedMaps":
        return LoadedMaps(self._arrays, self._which[jobs], self._starts[jobs])

    def stacked(self) -> Array:
        """A copy, as (jobs, h, w)."""
        if isinstance(self._arrays, np.ndarray):
            return self._arrays[self._which]
        return np.array([self._arrays[position] for position in self._which.tolist()])

    def astype(self, dtype: Any) -> "LoadedMaps":
        return LoadedMaps.of_stack(self.stacked().astype(dtype))

    def at(self, y: int, x: int) -> Array:
        """One pixel of each job's map."""
        if isinstance(self._arrays, np.ndarray):
            return np.asarray(self._arrays[self._which, y, x])
        return np.array([self._arrays[position][y, x] for position in self._which.tolist()])

    def for_kernel(self, dtype: Any = None, *, flat: bool = False) -> KernelMaps:
        """Valid while this object lives. The bytes may be read as another, equally wide `dtype`."""
        like = self._first if dtype is None else self._first.view(dtype)
        return KernelMaps(self._starts, like.reshape(-1) if flat else like)


def _address_of(array: Any) -> int:
    if array.flags.writeable:  # then ctypes finds it in a third of NumPy's time
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    return int(array.ctypes.data)


def is_plain(array: Array, dtype: Any) -> bool:
    """Whether a kernel that expects `dtype` can read the array as it is."""
    flags = array.flags
    return array.dtype == dtype and flags.c_contiguous and flags.aligned
