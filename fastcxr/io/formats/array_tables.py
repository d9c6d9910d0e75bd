"""The table in a .npy file, or in the arrays of a .npz file."""

import io

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.types import Array
from fastcxr.data.findings import name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.columns import ID_KEYS
from fastcxr.io.formats.grids import Grid
from fastcxr.io.formats.numpy_files import NPY, Npz, read_npy

_NAME_KEYS = {"labels", "labelnames", "classes", "classnames", "findings", "columns", "pathologies"}


def read_arrays(name: str, data: bytes) -> Grid:
    stream = io.BytesIO(data)
    if not data.startswith(NPY):
        archive = Npz(name, stream)
        limits.check_limit(name, len(archive), limits.MAX_COLUMNS, "arrays")
        return _from_named(name, {key: own for key, own in archive.items() if own.ndim})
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
        own = _columns(name, array)
        columns += own
        if array.ndim == 1:
            singular = name_key(key).removesuffix("s")
            names.append("" if key.startswith("arr_") else singular if singular in ID_KEYS else key)
            continue
        if findings is not None and len(findings) != len(own):
            raise InputError(
                f"{name}: {key!r} has {len(own):,} columns and {named_by!r} has "
                f"{len(findings):,} names. Save one name for each column.",
                kind="array_shape",
            )
        prefix = f"{key}_" if len(matrices) > 1 else ""
        names += [f"{prefix}{finding}" for finding in findings or range(len(own))]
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
