"""NumPy's .npy and .npz files and the tables in them. Nothing is unpickled."""

import io
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.types import Array
from fastcxr.data.findings import name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.grids import Grid
from fastcxr.io.formats.sources import PathLike, opened, pickle_refusal
from fastcxr.io.sheets.id_columns import ID_KEYS

NPY = b"\x93NUMPY"


@contextmanager
def _checked(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        ValueError,
        EOFError,
        RuntimeError,
        SyntaxError,
        tokenize.TokenError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(
            f"{name} is damaged, or was not written by NumPy ({error}). Save it again with "
            "numpy.save or numpy.savez.",
            kind="damaged_file",
        ) from None


def _check_header(name: str, stream: IO[bytes], available: int) -> int:
    """The size of the array's data, which must all be there."""
    if stream.read(1) == b"\x80":
        raise pickle_refusal(name)
    stream.seek(0)
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    if dtype.hasobject:
        raise pickle_refusal(name)
    size = math.prod(shape) * max(dtype.itemsize, 1)
    if size > available - stream.tell():
        problem = f"{name} is cut short of its shape {shape}. Copy or save it again."
        raise InputError(problem, kind="damaged_file")
    stream.seek(0)
    return size


def read_npy(name: str, stream: IO[bytes], available: int) -> Array:
    with _checked(name):
        limits.check_bytes(name, _check_header(name, stream, available))
        return np.lib.format.read_array(stream, allow_pickle=False)


def map_npy(path: PathLike) -> Array:
    """A .npy file of any size, read in place."""
    name = os.fspath(path)
    with opened(path) as stream, _checked(name):
        size = _check_header(name, stream, os.fstat(stream.fileno()).st_size)
        array: Array = np.load(path, mmap_mode="r" if size else None, allow_pickle=False)
    return array


class Npz(Mapping[str, Array]):
    """The arrays of a .npz file, each read when it is asked for."""

    def __init__(self, name: str, file: PathLike | IO[bytes]) -> None:
        self._name = name
        with _checked(name):
            self._archive = zipfile.ZipFile(file)
        members = self._archive.infolist()
        if any(member.filename.endswith("data.pkl") for member in members):
            raise pickle_refusal(name)
        self._members = {m.filename[:-4]: m for m in members if m.filename.endswith(".npy")}

    def __getitem__(self, key: str) -> Array:
        member, name = self._members[key], f"{self._name}, array {key!r},"
        with _checked(name), self._archive.open(member) as stream:
            return read_npy(name, stream, member.file_size)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


_NAME_KEYS = {"labels", "labelnames", "classes", "classnames", "findings", "columns", "pathologies"}


def read_arrays(name: str, data: bytes) -> Grid:
    stream = io.BytesIO(data)
    if not data.startswith(NPY):
        archive = Npz(name, stream)
        limits.check_limit(name, len(archive), limits.MAX_COLUMNS, "arrays")
        return _from_named(name, {key: array for key, array in archive.items() if array.ndim})
    array = read_npy(name, stream, len(data))
    if array.dtype.names:
        return _from_named(name, {field: array[field] for field in array.dtype.names})
    return _grid(None, _columns(name, array))


def _from_named(name: str, arrays: dict[str, Array]) -> Grid:
    """Vectors are columns, and a matrix has a column for each name in a vector such as `labels`."""
    texts = {key: array for key, array in arrays.items() if array.dtype.kind in "US"}
    named_by = next((key for key in texts if name_key(key) in _NAME_KEYS), None)
    matrices = [key for key, array in arrays.items() if array.ndim > 1]
    findings = None
    if named_by and matrices:
        findings = _series(name, arrays.pop(named_by).ravel()).to_list()
    names, columns = [], []
    for key, array in arrays.items():
        array_columns = _columns(name, array)
        columns += array_columns
        if array.ndim == 1:
            singular = name_key(key).removesuffix("s")
            names.append("" if key.startswith("arr_") else singular if singular in ID_KEYS else key)
            continue
        if findings is not None and len(findings) != len(array_columns):
            raise InputError(
                f"{name}: {key!r} has {len(array_columns):,} columns and {named_by!r} has "
                f"{len(findings):,} names. Save one name for each column.",
                kind="array_shape",
            )
        prefix = f"{key}_" if len(matrices) > 1 else ""
        names += [f"{prefix}{finding}" for finding in findings or range(len(array_columns))]
    if len({len(column) for column in columns}) != 1:
        shapes = listing(f"{key} {array.shape}" for key, array in arrays.items()) or "no arrays"
        raise InputError(
            f"{name} holds {shapes}, which do not form a table. Save `ids` (rows), `labels` "
            "(the findings' names) and `y_score` (rows, findings).",
            kind="array_shape",
        )
    return _grid(names, columns)


def _columns(name: str, array: Array) -> list[pl.Series]:
    if array.ndim not in (1, 2) or not array.size:
        problem = f"{name} has an array of shape {array.shape}. Save (rows, findings)."
        raise InputError(problem, kind="array_shape")
    matrix = array.reshape(len(array), -1)
    limits.check_shape(name, *matrix.shape)
    return [_series(name, column) for column in matrix.T]


def _series(name: str, values: Array) -> pl.Series:
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    if values.dtype.kind not in "biufU":
        problem = f"{name} holds values of type {values.dtype}. Save real numbers or text."
        raise InputError(problem, kind="array_type")
    if values.dtype.char in "eg":
        values = values.astype(np.float64)
    return pl.Series(values.astype(values.dtype.newbyteorder("=")))


def _grid(names: list[str] | None, columns: list[pl.Series]) -> Grid:
    cells = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    return Grid(names, cells, np.arange(1, cells.height + 1), "row")
