"""Recognising ordinary inputs. Each function raises `Unusual` for everything else."""

import math
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import plain_numbers
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification.inputs.prepare import MAX_ROWS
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
    if kind.__name__ == "Series" and kind.__module__.startswith("pandas"):
        if type(values := data.values) is np.ndarray:
            return values
        raise Unusual(f"{name} is an unusual Series")
    # Not floats, among which `plain_numbers` would accept objects that scikit-learn refuses.
    if kind is list and (small := plain_numbers(data, (int,))) is not None:
        return small
    library = kind.__module__.partition(".")[0]
    if library == "pandas" and kind.__name__ == "DataFrame":
        plain = all(isinstance(dtype, np.dtype) for dtype in data.dtypes.tolist())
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
    if given.itemsize <= 2 or not (given.min() >= 0 and 1e-6 < float(given.max()) < 1e30):
        raise Unusual("weights that are negative, extreme, all zero or of a narrow type")
    return np.ascontiguousarray(given, np.float64)


def plain_weights(sample_weight: ArrayLike, n_rows: int) -> Array | None:
    """Weights as int64 or float64, for a result whose type and rounding follow theirs."""
    if as_weights(sample_weight, n_rows) is None:
        return None
    weight = numbers(sample_weight, "sample_weight")
    if weight.dtype not in (np.int64, np.float64) or weight.max() > 1e6:
        raise Unusual("weights of a narrow type, or very large ones")
    return weight


def decisions(
    y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike, pos_label: Any = None
) -> tuple[Array, Array, Array | None, Any]:
    """The same four as numbers: true and predicted classes of one shape, and distinct labels."""
    if is_text(y_true):
        pos_label, y_true, y_pred, labels = numbered(pos_label, y_true, y_pred, labels)
    truth, decided = numbers(_dense(y_true), "y_true"), numbers(_dense(y_pred), "y_pred")
    if truth.shape != decided.shape:
        raise Unusual(SHAPES)
    if truth.ndim == 2 and (
        tuple in (type(y_true), type(y_pred)) or np.float16 in (truth.dtype, decided.dtype)
    ):
        raise Unusual("a matrix that is a tuple or float16")  # which it cannot make sparse
    return truth, decided, None if labels is None else class_list(labels), pos_label


def _dense(data: ArrayLike) -> ArrayLike:
    """`classification_report` passes a matrix of labels on as a sparse one, five times."""
    if type(data).__name__ not in ("csr_matrix", "csr_array"):
        return data
    if len(data.shape) != 2 or data.shape[1] < 2 or math.prod(data.shape) > 200 * data.nnz:
        raise Unusual("a sparse matrix of one column, or nearly empty")
    if not (data.has_canonical_format and data.data.all()):
        raise Unusual("a sparse matrix that stores zeros, or a cell twice")
    return data.toarray()


def class_list(labels: ArrayLike) -> Array:
    listed = numbers(labels, "labels")
    classes = listed.tolist()
    if np.ndim(labels) != 1 or len(set(classes)) != len(classes):
        raise Unusual("labels= that repeats or is not a vector")
    if not all(abs(label) < _EXACT_INTEGERS and label % 1 == 0 for label in classes):
        raise Unusual("labels that are not whole numbers")
    return listed


def check_few_classes(n_classes: int, n_rows: int) -> None:
    if n_rows > 20 and 2 * n_classes >= n_rows:
        raise Unusual("so many classes that scikit-learn may warn")


def check_flag(name: str, value: object) -> None:
    if type(value) is not bool:
        raise Unusual(f"an unusual value of {name}")


def zeros_and_ones(values: Array) -> Bools | None:
    """Where the values are 1, if all the others are 0."""
    if values.dtype.char == "?":
        return values.view(np.uint8).astype(bool)  # True may be stored as 255
    ones: Bools = values == 1
    # NumPy counts booleans quickly, and other numbers one at a time.
    others = values != 0 if values.size > 1000 else values
    return ones if np.count_nonzero(ones) == np.count_nonzero(others) else None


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


def total_or_mean(values: Array, sample_weight: ArrayLike, mean: bool) -> float:
    if sample_weight is None:
        total = np.count_nonzero(values) if values.dtype.char == "?" else values.sum()
        return float(total) / len(values) if mean else float(total)
    weight = plain_weights(sample_weight, len(values))
    assert weight is not None
    return float((values * weight).sum() / (weight.sum() if mean else 1))


_NEAR = 32  # class numbers that span no more than this index a table as they are
_MOST_CLASSES = 256  # beyond which a table of all pairs costs more than it saves


def coded(*vectors: Array) -> tuple[int, list[Ints]]:
    """A size, and the classes as numbers below it that keep their order. Some may be unused."""
    whole = [vector if vector.dtype == np.int64 else whole_numbers(vector) for vector in vectors]
    # A negative number has its highest bit set, so one pass over each vector finds both ends.
    largest = max(int(vector.view(np.uint64).max()) for vector in whole)
    if largest < _NEAR:
        return largest + 1, whole
    joined = whole_numbers(np.concatenate(whole))
    joined -= joined.min()
    if joined.max() > 2 * len(joined):
        codes = np.unique(joined).searchsorted(joined)
    else:
        codes = ((np.bincount(joined) > 0).cumsum() - 1)[joined]
    if (size := int(codes.max()) + 1) > _MOST_CLASSES:
        raise Unusual(f"more than {_MOST_CLASSES:,} classes")
    return size, np.split(codes, np.cumsum([len(vector) for vector in whole[:-1]]))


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
