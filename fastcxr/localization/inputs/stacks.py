"""Maps wherever they are kept, read a few at a time."""

import itertools
import math
import mmap
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from fastcxr._runtime.arrays import unpack_numbers
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.threads import map_threads, thread_count
from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.localization.inputs.loaded_maps import LoadedMaps, is_plain

# Neighbours in an unchunked file are fetched together up to this size.
_FETCH_BYTES = 1 << 20

# Work is measured in pixels read. A task this large takes milliseconds and copies little.
TASK_PIXELS = 4_000_000
TASK_PIXELS_IN_PLACE = 32_000_000

NO_VOLUMES = "Three-dimensional volumes are not scored"

R = TypeVar("R")


class Stack(ABC):
    """Maps at the flat positions of `shape`: (maps,) or (images, classes)."""

    shape: tuple[int, ...]
    in_place = False  # whether `read` copies nothing
    by_reference = False  # whether it pickles to an address from which a worker can read it

    @abstractmethod
    def sizes(self, positions: Ints) -> Ints:
        """(positions, 2): the height and width of each map."""

    @abstractmethod
    def read(self, positions: Ints) -> LoadedMaps:
        """These maps, which must be equally large."""

    def one(self, position: int) -> Array:
        return self.read(np.array([position]))[0]

    def blocks(self, positions: Ints) -> Ints:
        """A number for each map, the same for those that are stored, and so read, together."""
        return positions

    def in_batches(
        self, task: Callable[[LoadedMaps, int], R], positions: Ints, n_threads: int | None
    ) -> list[R]:
        """`task(maps, first)` for each batch that is read, from `positions[first]` on."""
        heights, widths = self.sizes(positions).T
        work = heights * widths
        threads = thread_count(n_threads, elements=int(work.sum()) // 16)
        limit = TASK_PIXELS_IN_PLACE if self.in_place else TASK_PIXELS
        edges = task_edges(work, (heights << 32) + widths, self.blocks(positions), limit, threads)
        batches = [slice(*ends) for ends in itertools.pairwise(edges)]
        return map_threads(
            lambda batch: task(self.read(positions[batch]), batch.start), batches, threads
        )

    def excerpt(self, positions: Ints) -> "Stack":
        """These maps alone, to be sent to a worker."""
        maps = self.read(positions)
        each = [maps[job] for job in range(len(maps))]
        return MapList(each, positions.shape, self.sizes(positions))


def task_edges(work: Ints, kind: Ints, block: Ints, limit: int, threads: int) -> list[int]:
    """Where tasks begin: at every new kind, and never within a block.

    Tasks shrink toward the end, so that the threads finish together.
    """
    total = int(work.sum())
    if total <= (limit if threads == 1 else limit // 8) and (kind == kind[0]).all():
        return [0, len(work)]
    firsts = np.flatnonzero(np.diff(block, prepend=-1) | np.diff(kind, prepend=-1))
    before = np.cumsum(work) - work
    ahead = before[firsts]
    edges = {0, len(work), *(np.flatnonzero(np.diff(kind)) + 1).tolist()}
    task = 0
    while task < len(firsts):
        edges.add(int(firsts[task]))
        left = total - int(ahead[task])
        size = limit if threads == 1 else min(limit, max(left // (2 * threads), limit // 8))
        task = int(np.searchsorted(ahead, ahead[task] + size))
    return sorted(edges)


def library_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _holds_numbers(array: Array) -> bool:
    return array.dtype.kind in "biuf" and array.dtype.isnative


def numbers_of(data: ArrayLike, name: str) -> Array:
    """An array of real numbers, without a copy where that is possible."""
    if type(data) is np.ndarray and _holds_numbers(data):
        return data
    if library_of(data) == "fastcxr" and hasattr(data, "__array__"):
        data = np.asarray(data)  # a stand-in for a file, whose errors must come through
    values, mask, _, _ = unpack_numbers(data, name)
    if mask is not None:
        raise InputError(f"{name} has masked pixels. Give them a value, with .filled().")
    return values


def as_stack(maps: ArrayLike, name: str) -> Stack:
    if isinstance(maps, Stack):
        return maps
    if isinstance(maps, str | os.PathLike):
        raise InputError(f"{name} is a path. Pass the maps, as from np.load(path, mmap_mode='r').")
    if isinstance(maps, np.ndarray) and maps.dtype == object and maps.ndim == 1:
        maps = list(maps)
    if isinstance(maps, list | tuple) and maps and len(shape_of(maps[0], name)) >= 2:
        return MapList.of(maps, name)
    stored = library_of(maps) in ("dask", "zarr", "h5py") and hasattr(maps, "dtype")
    if not (stored or (type(maps) in (np.ndarray, np.memmap) and maps.dtype.kind in "biuf")):
        maps = numbers_of(maps, name)
    if len(maps.shape) == 2:
        maps = numbers_of(maps, name)[None]
    if len(maps.shape) not in (3, 4) or not all(side > 0 for side in maps.shape):
        raise InputError(
            f"{name} has shape {tuple(maps.shape)}. Pass (maps, height, width), (images, classes, "
            "height, width) or a list of maps." + f" {NO_VOLUMES}." * (len(maps.shape) > 4)
        )
    return MapArray(maps, name)


def shape_of(item: Any, name: str) -> tuple[int, ...]:
    return tuple(item.shape if hasattr(item, "shape") else numbers_of(item, name).shape)


class MapList(Stack):
    """Separate maps. One may be a stand-in that has a `shape`, and is read by `np.asarray`."""

    def __init__(self, items: Sequence[Any], shape: tuple[int, ...], sizes: Ints) -> None:
        self._items = items
        self._sizes = sizes
        self.shape = shape
        dtype = getattr(items[0], "dtype", None)
        self.in_place = all(
            type(item) is np.ndarray and is_plain(item, dtype) for item in items
        ) and _holds_numbers(items[0])

    @classmethod
    def of(cls, items: Sequence[Any], name: str) -> "MapList":
        """From maps (h, w), or from the maps (classes, h, w) of each image."""
        shapes = [shape_of(item, name) for item in items]
        classes = math.prod(shapes[0][:-2])
        for shape in dict.fromkeys(shapes):
            has_depth = sum(side > 1 for side in shape[:-2]) > 1
            if len(shape) < 2 or 0 in shape or math.prod(shape[:-2]) != classes or has_depth:
                raise InputError(
                    f"Item {shapes.index(shape)} of {name} has shape {shape}. Pass (height, "
                    "width) for every item, or (classes, height, width) with the same classes."
                    + f" {NO_VOLUMES}."
                    * (len(shape) > 2)
                )
        sizes = np.array([shape[-2:] for shape in shapes], np.int64)
        if classes == 1:
            return cls(items, (len(items),), sizes)
        layers = [layer for item in items for layer in _layers_of(item, classes)]
        return cls(layers, (len(items), classes), sizes.repeat(classes, axis=0))

    def sizes(self, positions: Ints) -> Ints:
        return self._sizes[positions]

    def read(self, positions: Ints) -> LoadedMaps:
        listed = positions.tolist()
        maps = {at: numbers_of(self._items[at], "maps") for at in dict.fromkeys(listed)}
        size = tuple(self._sizes[listed[0]].tolist())
        return LoadedMaps.of_list([maps[at] for at in listed], size)

    def excerpt(self, positions: Ints) -> Stack:
        items = [self._items[position] for position in positions]
        if any(library_of(item) in ("h5py", "torch") or isinstance(item, _Layer) for item in items):
            return super().excerpt(positions)
        return MapList(items, (len(items),), self._sizes[positions])


def _layers_of(item: Any, classes: int) -> list[Any]:
    if type(item) is np.ndarray:
        return list(item.reshape(classes, *item.shape[-2:]))
    return [_Layer(item, position) for position in range(classes)]


class _Layer:
    """One class of an image's maps, not yet read."""

    def __init__(self, item: Any, position: int) -> None:
        self._item = item
        shape = shape_of(item, "maps")
        self._index = np.unravel_index(position, shape[:-2])
        self.shape = shape[-2:]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        sliceable = hasattr(self._item, "__getitem__") and hasattr(self._item, "shape")
        source = self._item if sliceable else numbers_of(self._item, "maps")
        return numbers_of(source[tuple(map(int, self._index))], "maps")


class MapArray(Stack):
    """One array of equally large maps: NumPy, memory-mapped, Dask, Zarr or HDF5."""

    def __init__(self, array: Any, name: str) -> None:
        self._array = array
        self._name = name
        self.shape = tuple(array.shape[:-2])
        numpy = isinstance(array, np.ndarray)
        self.in_place = numpy and array.flags.c_contiguous and array.dtype.isnative
        self._on_cluster = library_of(array) == "dask" and _holds_futures(array)
        self.by_reference = _address(array) is not None or (
            library_of(array) in ("dask", "zarr") and not self._on_cluster
        )

    def __reduce__(self) -> tuple[Any, ...]:
        address = _address(self._array)
        return (
            (_reopen, (*address, self._name)) if address else (MapArray, (self._array, self._name))
        )

    def sizes(self, positions: Ints) -> Ints:
        return np.full((len(positions), 2), self._array.shape[-2:], np.int64)

    def blocks(self, positions: Ints) -> Ints:
        if isinstance(self._array, np.ndarray):
            return positions
        block = np.zeros(len(positions), np.int64)
        for axis, index in enumerate(np.unravel_index(positions, self.shape)):
            block = block * self.shape[axis] + self._chunk_along(axis, index)
        return block

    def _chunk_along(self, axis: int, index: Ints) -> Ints:
        chunks = self._array.chunks
        if chunks is None:
            each = math.prod(self._array.shape[axis + 1 :]) * self._array.dtype.itemsize
            return index // max(1, _FETCH_BYTES // each)
        if isinstance(chunks[axis], tuple):
            return np.searchsorted(np.cumsum(chunks[axis]), index, side="right")
        return index // int(chunks[axis])

    def read(self, positions: Ints) -> LoadedMaps:
        size = self._array.shape[-2:]
        if self.in_place:
            return LoadedMaps.of_stack(np.asarray(self._array).reshape(-1, *size), positions)
        distinct, which = np.unique(positions, return_inverse=True)
        index = np.array(np.unravel_index(distinct, self.shape))
        if isinstance(self._array, np.ndarray):
            picked = np.asarray(self._array)[tuple(index)]
            return LoadedMaps.of_stack(numbers_of(picked, self._name), which)
        block = self.blocks(distinct)
        maps = None
        for in_block in (block == number for number in np.unique(block)):
            first, last = index[:, in_block].min(axis=1), index[:, in_block].max(axis=1)
            fetched = self._fetch(tuple(map(slice, first.tolist(), (last + 1).tolist())))
            if in_block.all() and fetched.size == len(distinct) * math.prod(size):
                return LoadedMaps.of_stack(fetched.reshape(-1, *size), which)
            maps = np.empty((len(distinct), *size), fetched.dtype) if maps is None else maps
            maps[in_block] = fetched[tuple(index[:, in_block] - first[:, None])]
        assert maps is not None
        return LoadedMaps.of_stack(maps, which)

    def _fetch(self, where: tuple[slice, ...]) -> Array:
        part = self._array[where]
        if library_of(part) == "dask" and not self._on_cluster:
            part = part.compute(scheduler="synchronous")  # we are already one of many tasks
        return numbers_of(part, self._name)


def _holds_futures(array: Any) -> bool:
    """Whether a Dask array has been persisted on a cluster, so that only its client can read it."""
    distributed = sys.modules.get("distributed")
    return distributed is not None and bool(distributed.futures_of(array))


def _address(array: Any) -> tuple[Any, ...] | None:
    """How another process finds an array that lies in a file."""
    if library_of(array) == "h5py":
        # A file that is open for writing is locked, and may not have been flushed.
        file = array.file
        readable = file.mode == "r" and file.driver in ("sec2", "windows") and array.name
        return (os.path.abspath(file.filename), array.name) if readable else None
    if not (isinstance(array, np.memmap) and array.flags.c_contiguous and array.mode != "c"):
        return None
    whole: Any = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not (
        isinstance(whole.base, mmap.mmap) and array.filename and os.path.isfile(array.filename)
    ):
        return None
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    return os.path.abspath(array.filename), (array.dtype, offset, array.shape)


def _reopen(path: str, inside: Any, name: str) -> MapArray:
    if not os.path.isfile(path):
        raise InputError(
            f"A worker cannot find {path}. Put it where all workers can read it, under one path."
        )
    if isinstance(inside, str):
        import h5py

        return MapArray(h5py.File(path, "r")[inside], name)
    dtype, offset, shape = inside
    return MapArray(np.memmap(path, dtype, "r", offset, shape), name)
