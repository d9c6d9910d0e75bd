"""Classes named by text, turned into numbers that keep their order."""

from typing import Any

import numpy as np

from fastcxr._runtime.types import Array, ArrayLike
from fastcxr.compat._dispatch import Unusual

# Clear of 0 and 1, so that a default pos_label names no class, as it names no text.
_FIRST_NUMBER = 2


def is_text(data: ArrayLike) -> bool:
    if type(data) is np.ndarray:
        return data.dtype.kind in "UO"
    if type(data) in (list, tuple):
        return bool(data) and isinstance(data[0], str)
    dtype = getattr(data, "dtype", None)
    return getattr(dtype, "kind", "") in ("U", "O")


def numbered(pos_label: Any, *vectors: ArrayLike) -> tuple[Any, ...]:
    """`pos_label` and then the vectors, with one number for each name. None stays None."""
    names = [None if vector is None else _names(vector) for vector in vectors]
    distinct = sorted({name for of_vector in names for name in of_vector or ()})
    number = {name: position for position, name in enumerate(distinct, _FIRST_NUMBER)}
    if isinstance(pos_label, str) and pos_label in number:
        pos_label = number[pos_label]
    elif not (pos_label is None or (type(pos_label) is int and pos_label == 1)):
        raise Unusual("a pos_label that does not occur")
    return pos_label, *(
        None if of_vector is None else _looked_up(of_vector, number) for of_vector in names
    )


def _names(vector: Any) -> list[str]:
    kind = type(vector)
    is_series = kind.__name__ == "Series" and kind.__module__.startswith("pandas")
    if kind is np.ndarray or (is_series and vector.dtype.name in ("object", "str")):
        vector = vector.tolist()
    if type(vector) not in (list, tuple) or not {str, np.str_}.issuperset(map(type, vector)):
        raise Unusual("labels that are neither plain numbers nor plain text")
    return list(vector)


def _looked_up(names: list[str], number: dict[str, int]) -> Array:
    return np.fromiter(map(number.__getitem__, names), np.int64, len(names))
