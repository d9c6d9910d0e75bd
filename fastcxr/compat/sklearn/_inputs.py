"""Recognising ordinary inputs. Each function raises `Unusual` for everything else."""

import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.classification.inputs import MAX_ROWS
from fastcxr.compat._dispatch import Unusual

SHAPES = "shapes that differ or are unusual"
ONE_CLASS = "a label with only one class"
NOT_FINITE = "NaN or infinite values"

NUMBERS = frozenset({int, float, bool, np.bool_, np.int32, np.int64, np.float64})

_EXACT_INTEGERS = 2**53
_NUMERIC_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))  # in native byte order


def numbers(data: ArrayLike, name: str) -> Array:
    """A vector or matrix of plain numbers, not empty. A single column counts as a vector."""
    array = data if type(data) is np.ndarray else _converted(data, name)
    if array.dtype not in _NUMERIC_TYPES:
        raise Unusual(f"{name} holds text, objects or rare number types")
    if not 0 < array.size <= MAX_ROWS or not 0 < array.ndim <= 2:
        raise Unusual(SHAPES)
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def _converted(data: Any, name: str) -> Array:
    kind = type(data)
    library = kind.__module__.partition(".")[0]
    if library == "pandas" and kind.__name__ in ("Series", "DataFrame"):
        dtypes = [data.dtype] if data.ndim == 1 else data.dtypes.tolist()
        plain = all(isinstance(dtype, np.dtype) for dtype in dtypes)
    elif library == "torch" and kind.__name__ == "Tensor":
        # With array API dispatch, scikit-learn answers tensors with tensors.
        sklearn = sys.modules.get("sklearn")
        plain = not (sklearn and sklearn.get_config()["array_api_dispatch"])
    else:
        plain = kind in (list, tuple, np.memmap) or (library, kind.__name__) == ("polars", "Series")
    if plain:
        try:
            return np.asarray(data.to_numpy() if library == "pandas" else data)
        except (ValueError, TypeError, RuntimeError):  # ragged; on a GPU; with a gradient
            pass
    raise Unusual(f"{name} is an unusual {kind.__name__}")


def as_scores(values: Array) -> Array:
    """The same numbers as float32 or float64. Whether they are finite is checked later."""
    if values.dtype.char in "fd":
        return values
    if values.itemsize == 8 and not _exact(values.min(), values.max()):
        raise Unusual("integers too large for a float")
    return values.astype(np.float64)


def _exact(low: Any, high: Any) -> bool:
    return float(low) > -_EXACT_INTEGERS and float(high) < _EXACT_INTEGERS


def as_weights(sample_weight: ArrayLike, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    given = numbers(sample_weight, "sample_weight")
    if given.shape != (n_rows,) or np.ndim(sample_weight) != 1:
        raise Unusual(SHAPES)
    # Sums of the narrowest types round or overflow in scikit-learn, and so does its guard
    # against a total of zero.
    if given.dtype.char in "?e" or not (given.min() >= 0 and 1e-6 < float(given.max()) < 1e30):
        raise Unusual("weights that are negative, extreme or all zero")
    return np.ascontiguousarray(given, np.float64)


def zeros_and_ones(values: Array) -> Bools | None:
    """Where the values are 1, if all the others are 0."""
    if values.dtype.char == "?":
        return values.view(np.uint8).astype(bool)  # True may be stored as 255
    ones: Bools = values == 1
    return ones if np.count_nonzero(ones) == np.count_nonzero(values) else None


def indicator(values: Array) -> Bools:
    ones = zeros_and_ones(values)
    if ones is None:
        raise Unusual("a matrix of labels other than 0 and 1")
    return ones


def whole_numbers(values: Array) -> Array:
    """Class numbers as int64."""
    if values.dtype.kind == "f" or values.itemsize == 8:
        if not _exact(values.min(), values.max()):
            raise Unusual("labels that are NaN or very large")
        if values.dtype.kind == "f" and (values != np.floor(values)).any():
            raise Unusual("labels that are not whole numbers")
    return values.astype(np.int64, copy=False)


def class_number(pos_label: Any) -> int:
    if type(pos_label) not in NUMBERS or not _exact(pos_label, pos_label) or pos_label % 1:
        raise Unusual("a pos_label that is not a whole number")
    return int(pos_label)


def positives(truth: Array, pos_label: int | None) -> Bools:
    """Where a vector of at most two classes is `pos_label`, or with None the greater class."""
    if pos_label in (None, 1) and (ones := zeros_and_ones(truth)) is not None:
        return ones
    classes = whole_numbers(truth)
    low, high = classes.min(), classes.max()
    if ((classes != low) & (classes != high)).any():
        raise Unusual("more than two classes")
    found: Bools = classes == (high if pos_label is None else pos_label)
    return found


def check_option(name: str, value: object, choices: Collection[str | None]) -> None:
    if not (value is None or type(value) is str) or value not in choices:
        raise Unusual(f"an unusual value of {name}")
