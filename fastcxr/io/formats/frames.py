"""The table in a pandas or Polars data frame. Numbers stay numbers."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import id_text
from fastcxr.io.formats import limits
from fastcxr.io.formats.grids import Grid

# pandas is optional, so its types cannot be named.
DataFrame: TypeAlias = Any


class NamedFrame(NamedTuple):
    """A data frame, and what messages call it."""

    name: str
    frame: DataFrame


def is_frame(value: object) -> bool:
    """Whether it is a data frame or a series, of pandas or Polars."""
    is_pandas = hasattr(value, "iloc") and hasattr(value, "index")
    return is_pandas or isinstance(value, NamedFrame | pl.DataFrame | pl.LazyFrame | pl.Series)


def is_mask(table: object) -> bool:
    """Whether it is a series of True and False."""
    series = table.frame if isinstance(table, NamedFrame) else table
    dtype = None if hasattr(series, "columns") else getattr(series, "dtype", None)
    return str(dtype).lower().startswith("bool")


def read_frame(name: str, frame: DataFrame) -> tuple[Grid, bool]:
    """Its cells, and whether their first column is a pandas index that may hold the ids.

    Rows are counted from 0, as `iloc` and Polars count them.
    """
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not hasattr(frame, "columns"):  # a series
        frame = frame.to_frame("" if frame.name is None else str(frame.name))
    limits.check_shape(name, *frame.shape)
    if isinstance(frame, pl.DataFrame):
        columns = [(column.name, column.alias("")) for column in frame]
    else:
        columns = _pandas_columns(name, frame)
    has_index = len(columns) == frame.shape[1] + 1
    if not columns:
        raise InputError(f"{name} has no columns. Check how it was made.", kind="empty_file")
    cells = pl.DataFrame({str(at): plain(column) for at, (_, column) in enumerate(columns)})
    return Grid([title for title, _ in columns], cells, np.arange(cells.height), "row"), has_index


def plain(column: pl.Series) -> pl.Series:
    """Categories as their text, and NaN as a blank."""
    if column.dtype == pl.Object:
        return _from_objects(column.to_list())
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    return column.fill_nan(None) if column.dtype.is_float() and column.is_nan().any() else column


def _pandas_columns(name: str, frame: DataFrame) -> list[tuple[str, pl.Series]]:
    if frame.columns.nlevels > 1:
        raise InputError(
            f"{name} has {frame.columns.nlevels} levels of column names. Give each column one "
            "name, as with frame.columns = frame.columns.map('_'.join).",
            kind="array_shape",
        )
    columns = [(str(title), _from_pandas(column)) for title, column in frame.items()]
    index = []
    for level, title in enumerate(frame.index.names):
        values = _from_pandas(frame.index.get_level_values(level))
        if title is not None:
            index.append((str(title), values))
        elif values.dtype == pl.String:  # unnamed numbers are what is left of the row numbers
            index.append(("", values))
    return [*index, *columns]


def _from_pandas(column: Any) -> pl.Series:
    """Through NumPy, since Polars' own conversion needs PyArrow."""
    if getattr(column.dtype, "storage", None) == "pyarrow" and column.dtype.type is str:
        return pl.Series(column.array.__arrow_array__()).cast(pl.String)
    if column.dtype.name == "category":
        categories, codes = column.array.categories, pl.Series(column.array.codes)
        return _from_pandas(categories).gather(codes.replace(-1, None))
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    is_blank = np.asarray(column.array.isna())
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        if column.dtype == dtype:
            values = column.to_numpy()
        else:
            values = column.to_numpy(dtype, na_value=dtype.type(0))
        values = values.astype(np.float64) if dtype.char in "eg" else values
        # A copy, so that later edits to the frame do not reach attributes that are read on demand.
        series = pl.Series(values.astype(values.dtype.newbyteorder("=")))
        return series.scatter(np.flatnonzero(is_blank), None) if is_blank.any() else series
    if dtype.kind == "M":  # as to_csv writes dates, without a time of midnight
        column = column.astype(str)
    objects = column.to_numpy(object, copy=True)
    objects[is_blank] = None
    return _from_objects(objects.tolist())


def _from_objects(cells: list[Any]) -> pl.Series:
    """Text, lists, dates and mixed cells, as a file would hold them."""
    if not set(map(type, cells)) <= {str, type(None)}:
        cells = [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
        if float in kinds and kinds <= {float, int}:
            return pl.Series(cells, dtype=pl.Float64, strict=False)
        if kinds == {list} and {type(item) for cell in cells for item in cell or ()} == {float}:
            return pl.Series(cells, dtype=pl.List(pl.Float64))
        cells = [None if cell is None else id_text(cell) for cell in cells]
    return pl.Series(cells, dtype=pl.String)
