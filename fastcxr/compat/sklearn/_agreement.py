"""The confusion matrix and the scores of agreement, under scikit-learn's rules for targets."""

import math
import operator
from typing import Any

import numpy as np

from fastcxr._runtime.types import Array, ArrayLike, Ints
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat.sklearn import _inputs as inputs
from fastcxr.compat.sklearn._host import since, version
from fastcxr.compat.sklearn._inputs import coded

_SUMMED_OVER = {"true": 1, "pred": 0, "all": None}


def cross(
    y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike, sample_weight: ArrayLike
) -> Array:
    """The confusion matrix, with the true class in its rows."""
    truth, decided, listed, _ = inputs.decisions(y_true, y_pred, labels)
    if truth.ndim != 1:
        raise Unusual(inputs.SHAPES)
    weight = None if sample_weight is None else inputs.plain_weights(sample_weight, len(truth))
    matrix, chosen = cross_table(truth, decided, listed, weight)
    if chosen is not None:
        if not matrix[chosen].any():
            raise Unusual("labels= that names no true class")
        matrix = matrix[chosen][:, chosen]
    if len(matrix) == 1:
        raise Unusual(inputs.ONE_CLASS)
    return matrix if weight is None else matrix.astype(weight.dtype)


def cross_table(
    truth: Array, decided: Array, listed: Array | None, weight: Array | None
) -> tuple[Array, Ints | None]:
    """The table over the classes that occur or are listed, in rising order.

    With it come the positions of the `listed` classes, or None where those are all, in order.
    """
    if weight is None and (listed is None or listed.tolist() == [0, 1]):
        actual = inputs.zeros_and_ones(truth)
        predicted = None if actual is None else inputs.zeros_and_ones(decided)
        if actual is not None and predicted is not None:
            n_actual, n_predicted = np.count_nonzero(actual), np.count_nonzero(predicted)
            hits = np.count_nonzero(actual & predicted)
            neither = len(truth) - n_actual - n_predicted + hits
            if listed is not None or len(truth) not in (hits, neither):
                return np.array([[neither, n_predicted - hits], [n_actual - hits, hits]]), None
    given = (truth, decided) if listed is None else (truth, decided, listed)
    size, (rows, columns, *chosen) = coded(*given)
    cells = rows * size
    cells += columns
    table = np.bincount(cells, minlength=size * size).reshape(size, size)
    occurs = table.sum(axis=0) + table.sum(axis=1) > 0
    for codes in chosen:
        occurs[codes] = True
    if weight is not None:
        table = np.bincount(cells, weight, size * size).reshape(size, size)
    n_classes = int(np.count_nonzero(occurs))
    inputs.check_few_classes(n_classes, len(truth))
    if n_classes < size:
        table = table[occurs][:, occurs]
    return table, (occurs.cumsum() - 1)[chosen[0]] if chosen else None


def normalized(matrix: Array, normalize: str | None) -> Array:
    if normalize is None:
        return matrix
    inputs.check_option("normalize", normalize, _SUMMED_OVER)
    totals = matrix.sum(axis=_SUMMED_OVER[normalize], keepdims=True)
    shares: Array = matrix / (totals + (totals == 0))
    return shares


def accuracy(
    y_true: ArrayLike, y_pred: ArrayLike, normalize: bool, sample_weight: ArrayLike
) -> float:
    inputs.check_flag("normalize", normalize)
    if not normalize:
        since(1, 4, "normalize=False")
    return inputs.total_or_mean(_right_rows(y_true, y_pred), sample_weight, normalize)


def _right_rows(y_true: ArrayLike, y_pred: ArrayLike) -> Any:
    warns_of_many_classes = (1, 6) <= version() < (1, 8)
    if all(type(side) is np.ndarray and side.dtype.kind == "U" for side in (y_true, y_pred)):
        if (
            warns_of_many_classes
            or y_true.shape != y_pred.shape
            or y_true.shape != (y_true.size or 1,)
        ):
            raise Unusual("arrays of text whose shapes or classes need scikit-learn's checks")
        return y_true == y_pred
    truth, decided, _, _ = inputs.decisions(y_true, y_pred, None)
    if truth.ndim == 2:
        return (inputs.indicator(truth) == inputs.indicator(decided)).all(axis=1)
    truth, decided = _as_classes(truth), _as_classes(decided)
    for side in (truth, decided) if warns_of_many_classes else ():
        inputs.check_few_classes(int(side.max()) - int(side.min()) + 1, len(side))
    return truth == decided


def _as_classes(values: Array) -> Array:
    if values.dtype.kind == "i":
        return values
    ones = inputs.zeros_and_ones(values)
    return inputs.whole_numbers(values) if ones is None else ones


# The matrices below are small, and Python's arithmetic on them costs less than calls to NumPy.


def _margins(matrix: Array) -> tuple[list[Any], list[Any], list[Any]]:
    """Each class's hits, true rows and predicted rows."""
    if len(matrix) > 8:
        return matrix.diagonal().tolist(), matrix.sum(axis=1).tolist(), matrix.sum(axis=0).tolist()
    rows = matrix.tolist()
    hits = [row[position] for position, row in enumerate(rows)]
    return hits, list(map(sum, rows)), list(map(sum, zip(*rows, strict=True)))


def _dot(first: list[Any], second: list[Any]) -> Any:
    return sum(map(operator.mul, first, second))


def mean_recall(matrix: Array, adjusted: bool) -> float:
    inputs.check_flag("adjusted", adjusted)
    hits, actual, _ = _margins(matrix)
    if not all(actual):
        raise Unusual("a class that is only predicted, of which scikit-learn warns")
    recall: float = sum(map(operator.truediv, hits, actual)) / len(hits)
    return (recall * len(hits) - 1) / (len(hits) - 1) if adjusted else recall


def correlation(matrix: Array) -> float:
    """Gorodkin (2004), equation 8."""
    hits, actual, predicted = _margins(matrix)
    total = sum(actual)
    spread = (total**2 - _dot(actual, actual)) * (total**2 - _dot(predicted, predicted))
    if spread <= 1e-9 * total**4:
        if matrix.dtype.kind == "f":
            raise Unusual("weights that leave nearly one class")  # its rounding then decides
        if not spread:
            since(1, 7, "a constant class")
            return 0.0
    return float((sum(hits) * total - _dot(actual, predicted)) / math.sqrt(spread))


def kappa(matrix: Array, weights: str | None, replace_undefined_by: Any) -> float:
    """One less the ratio of the disagreement seen to that which chance would give."""
    inputs.check_option("weights", weights, (None, "linear", "quadratic"))
    if type(replace_undefined_by) not in (int, float) or abs(replace_undefined_by) > 1:
        raise Unusual("an unusual value of replace_undefined_by")
    hits, actual, predicted = _margins(matrix)
    total = sum(actual)
    if weights is None:
        seen, by_chance = total - sum(hits), total**2 - _dot(actual, predicted)
    else:
        place = np.arange(len(matrix), dtype=float)
        cost = np.abs(place[:, None] - place) ** (1 if weights == "linear" else 2)
        seen, by_chance = np.vdot(cost, matrix), np.dot(actual, cost @ predicted)
    if by_chance <= 1e-4 * total**2 * (matrix.dtype.kind == "f"):
        raise Unusual(inputs.ONE_CLASS)
    return float(1 - seen * total / by_chance)
