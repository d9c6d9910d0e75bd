"""Turning lists, frames and tensors into NumPy arrays, without importing their libraries."""

import itertools
import math
import numbers
import struct
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Index

A = TypeVar("A", bound=Array)

CACHE_LINE = 64

_FRAME_LIBRARIES = {"pandas", "polars", "pyarrow", "modin", "cudf"}


class Unpacked(NamedTuple):
    """An input's values, and what its container knew about them."""

    values: Array
    mask: Bools | None = None
    columns: tuple[str, ...] | None = None
    index: Index | None = None  # type: ignore[assignment]  # of a pandas object


def _libraries(value: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def unpack(data: ArrayLike, name: str) -> Unpacked:
    """Read any array-like, without a copy where that is possible."""
    if type(data) is np.ndarray:
        return Unpacked(data)
    if isinstance(data, Unpacked):
        return data
    if isinstance(data, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(data)
        return Unpacked(np.asarray(data.data), mask if mask.any() else None)
    if type(data) is list and (values := plain_numbers(data)) is not None:
        return Unpacked(values)
    libraries = _libraries(data)
    if "torch" in libraries and hasattr(data, "detach"):
        return Unpacked(_from_tensor(data, name))
    if libraries & _FRAME_LIBRARIES and (unpacked := _from_frame(data, name)):
        return unpacked
    if "scipy" in libraries and hasattr(data, "toarray"):
        return Unpacked(data.toarray())
    if isinstance(data, list | tuple) and data and not np.isscalar(data[0]):
        if "torch" in _libraries(data[0]):
            data = [unpack(item, name).values for item in data]
        elif any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, data))):
            return unpack(np.ma.array(data), name)
    try:
        return Unpacked(np.asarray(data))
    except (TypeError, RuntimeError):  # from a tensor deeper in the list, which NumPy cannot read
        if not isinstance(data, list | tuple):
            raise
        return unpack([unpack(item, name).values for item in data], name)
    except ValueError:
        raise InputError(
            f"The rows of {name} differ in length. Pass a rectangular array."
        ) from None


def plain_numbers(data: list[Any], kinds: tuple[type, ...] = (int, float)) -> Array | None:
    """A list or a list of lists, of floats or of integers from 0 to 255, quicker than by NumPy."""
    is_nested = bool(data) and type(data[0]) is list
    rows = data if is_nested else [data]
    if not rows[0] or (kind := type(rows[0][0])) not in kinds:
        return None
    if set(map(type, rows)) != {list}:
        return None
    code, dtype = ("B", "int64") if kind is int else ("d", "float64")
    layout = struct.Struct(f"{len(rows[0])}{code}")
    try:
        packed = b"".join(itertools.starmap(layout.pack, rows))
    except (struct.error, TypeError, OverflowError):  # other cells, or rows of other lengths
        return None
    values = np.frombuffer(packed, code).astype(dtype)
    return values.reshape(len(rows), -1) if is_nested else values


def index_of(data: ArrayLike) -> Index | None:
    """The index of a pandas Series or frame."""
    return data.index if hasattr(data, "iloc") else None


def counts_rows(index: Index) -> bool:
    """Whether an index is 0, 1, 2, ..., pandas' stand-in for no names."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def holds_texts(index: Index) -> bool:
    """Whether an index holds text or other objects, and not numbers or dates."""
    return index.dtype.kind in "OU" and np.asarray(index[:1]).dtype.kind in "OU"


def _from_tensor(tensor: Any, name: str) -> Array:
    if tensor.is_meta or tensor.is_nested:
        raise InputError(f"{name} is a meta or nested tensor. Pass a rectangular one with values.")
    tensor = tensor.detach().cpu().to_dense()
    if (
        tensor.is_floating_point()
        and tensor.element_size() < 4
        and ".float16" not in str(tensor.dtype)
    ):
        tensor = tensor.float()  # NumPy has no bfloat16; float32 holds it exactly
    return np.asarray(tensor.numpy())


def _from_frame(data: Any, name: str) -> Unpacked | None:
    if hasattr(data, "iloc") and (unpacked := _from_pandas_numbers(data, name)):
        return unpacked
    frame, index = data, index_of(data)
    if not hasattr(type(data), "iter_columns"):  # a Polars frame needs no translation
        import narwhals.stable.v2 as nw

        frame = nw.from_native(data, allow_series=True, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, nw.Series):
            titled = isinstance(frame.name, str) and frame.name
            return Unpacked(frame.to_numpy(), None, (frame.name,) if titled else None, index)
        if not isinstance(frame, nw.DataFrame):
            return None
    if not frame.columns:
        raise InputError(f"{name} has no columns. Select the columns to score.")
    columns = [series.to_numpy() for series in frame.iter_columns()]
    if any(column.dtype.kind not in "biuf" for column in columns):
        columns = [column.astype(object) for column in columns]
    return Unpacked(np.stack(columns).T, None, _column_names(frame.columns), index)


def _from_pandas_numbers(data: Any, name: str) -> Unpacked | None:
    """A pandas frame or Series of NumPy's own numbers is read in one piece."""
    names: tuple[str, ...] | None
    if data.ndim == 1:
        names = (data.name,) if isinstance(data.name, str) and data.name else None
        dtypes = {data.dtype}
    else:
        names, dtypes = _column_names(data.columns.tolist()), set(data.dtypes.tolist())
        if names and len(set(names)) < len(names):
            repeated = sorted(title for title, count in Counter(names).items() if count > 1)
            raise InputError(
                f"{name} has several columns named {listing(repeated)}. Keep one of each."
            )
    if not dtypes or not all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in dtypes):
        return None
    return Unpacked(data.to_numpy(np.result_type(*dtypes)), None, names, data.index)


def _column_names(titles: Sequence[object]) -> tuple[str, ...] | None:
    """None for 0, 1, 2, ..., pandas' stand-in for no names."""
    return None if titles == list(range(len(titles))) else tuple(map(str, titles))


def pick_columns(frame: Unpacked, wanted: Sequence[str], name: str) -> Unpacked:
    """The `wanted` columns of a frame, in that order."""
    assert frame.columns is not None
    if frame.columns == tuple(wanted):
        return frame
    position = {title: column for column, title in enumerate(frame.columns)}
    if absent := [title for title in wanted if title not in position]:
        raise InputError(
            f"{name} has no column {listing(absent)}. It has {listing(frame.columns, 14)}; "
            f"pick from those with {option('labels')}, or rename them."
        )
    picked = frame.values[:, [position[title] for title in wanted]]
    return frame._replace(values=picked, columns=tuple(wanted))


def is_missing(value: object) -> bool:
    """Whether a Python object is None, NaN, or the null of pandas or NumPy."""
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, float | np.floating) and bool(value != value)


def unpack_numbers(data: ArrayLike, name: str) -> Unpacked:
    """Like `unpack`, with values that are real numbers in native byte order; nulls become NaN."""
    unpacked = unpack(data, name)
    values = unpacked.values
    if values.dtype.kind in "biuf" and values.dtype.isnative:
        return unpacked
    if values.dtype.kind in "biuf":
        values = values.astype(values.dtype.newbyteorder("="))
    elif values.dtype.kind == "V" and "float" in values.dtype.name:
        values = values.astype(np.float32)  # bfloat16 and its kin, from ml_dtypes
    else:
        values = _numbers_from_objects(values, name, unpacked.columns)
    return unpacked._replace(values=values)


def _numbers_from_objects(values: Array, name: str, columns: tuple[str, ...] | None) -> Array:
    if values.ndim == 0:
        raise InputError(f"{name} is a {type(values.item()).__name__}. Pass a list or an array.")
    items = values.ravel().tolist()
    for position, item in enumerate(items):
        if is_missing(item):
            items[position] = np.nan
        elif not isinstance(item, numbers.Real | np.bool_) and type(item).__name__ != "Decimal":
            at = [int(axis) for axis in np.unravel_index(position, values.shape)]
            column = f", column {columns[at[1]]!r}" if columns and len(at) == 2 else ""
            raise InputError(
                f"{name} holds {item!r} in row {at[0]}{column}, which is not a real number. "
                "Convert text to numbers, and leave out columns of ids."
            )
    converted = np.array(items).reshape(values.shape)
    return converted.astype(np.float64) if converted.dtype == object else converted


def as_floats(data: ArrayLike, name: str) -> Floats:
    """A fresh float64 copy, with NaN for masked and null cells."""
    unpacked = unpack_numbers(data, name)
    values = np.array(unpacked.values, dtype=np.float64, order="C")
    if unpacked.mask is not None:
        values[unpacked.mask] = np.nan
    return values


def as_weights(data: ArrayLike, name: str) -> Floats:
    """A fresh float64 copy of finite, non-negative numbers."""
    weights = as_floats(data, name)
    if not (valid := np.isfinite(weights) & (weights >= 0)).all():
        at = np.argwhere(~valid)[0].tolist()
        raise InputError(f"{name}{at} is {weights[tuple(at)]}. Use finite numbers, 0 or more.")
    return weights


def frozen(array: A) -> A:
    """Mark an array that we own as read-only."""
    array.flags.writeable = False
    return array


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    aligned: Array = memory[start : start + size].view(dtype)
    return aligned.reshape(shape)
