"""The Brier score and the log loss, under scikit-learn's rules for targets."""

from typing import Any

import numpy as np

from fastcxr._runtime.types import Array, ArrayLike, Bools
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat.sklearn import _inputs as inputs
from fastcxr.compat.sklearn._host import since, version
from fastcxr.compat.sklearn._inputs import coded, is_text, numbered

_EPSILON = {"f": float(np.finfo(np.float32).eps), "d": float(np.finfo(np.float64).eps)}


def brier(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    sample_weight: ArrayLike,
    pos_label: Any,
    labels: ArrayLike,
    scale_by_half: bool | str,
) -> float:
    if type(scale_by_half) is not bool:
        inputs.check_option("scale_by_half", scale_by_half, ("auto",))
    named = is_text(y_true)
    truth, chances, listed, pos_label = _checked(y_true, y_proba, labels, pos_label)
    positive_class = None if pos_label is None else inputs.class_number(pos_label)
    if chances.ndim == 1:
        if named and positive_class in (None, 1):
            raise Unusual("classes named by text, with no pos_label among them")
        errors = np.subtract(chances, _positives(truth, positive_class), dtype=np.float64)
        errors *= errors
        both_classes = 2 * inputs.total_or_mean(errors, sample_weight, True)
        return both_classes / 2 if scale_by_half else both_classes
    since(1, 7, "a matrix of probabilities")
    errors = chances.astype(np.float64, order="C")
    errors.ravel()[_true_cells(truth, chances, listed)] -= 1
    errors *= errors
    total = inputs.total_or_mean(errors @ np.ones(errors.shape[1]), sample_weight, True)
    halved = chances.shape[1] == 2 if scale_by_half == "auto" else scale_by_half
    return total / 2 if halved else total


def _positives(truth: Array, pos_label: int | None) -> Bools:
    """With no `pos_label` it is the greater class, except that -1 alone is negative."""
    positive = inputs.positives(truth, pos_label)
    if pos_label is None and truth[0] == -1 and positive.all():
        return ~positive
    return positive


def cross_entropy(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    normalize: bool,
    sample_weight: ArrayLike,
    labels: ArrayLike,
    y_pred: ArrayLike,
) -> float:
    inputs.check_flag("normalize", normalize)
    inputs.check_option("y_pred", y_pred, ("deprecated",))
    truth, chances, listed, _ = _checked(y_true, y_proba, labels, None)
    epsilon = _EPSILON[chances.dtype.char]
    if chances.ndim == 2:
        given = chances.ravel().take(_true_cells(truth, chances, listed))
    else:
        positive = inputs.zeros_and_ones(truth) if listed is None else None
        if positive is None or np.count_nonzero(positive) in (0, len(truth)):
            positive = _columns(truth, 2, listed) == 1
        given = np.subtract(chances, ~positive)  # p for a positive row, and p - 1 for a negative
        np.abs(given, out=given)
    np.maximum(given, epsilon, out=given)
    np.minimum(given, 1 - epsilon, out=given)
    return -inputs.total_or_mean(np.log(given, dtype=np.float64), sample_weight, normalize)


def _checked(
    y_true: ArrayLike, y_proba: ArrayLike, labels: ArrayLike, pos_label: Any
) -> tuple[Array, Array, Array | None, Any]:
    if is_text(y_true):
        pos_label, y_true, labels = numbered(pos_label, y_true, labels)
    truth, chances = inputs.numbers(y_true, "y_true"), inputs.numbers(y_proba, "y_proba")
    if truth.ndim == 1 and type(y_true) in (list, tuple) and not np.isscalar(y_true[0]):
        raise Unusual("labels in a list of lists or of tensors")
    if truth.ndim == 2 and truth.shape == chances.shape and labels is None:
        truth, labels = _from_one_hot(y_true, truth), np.arange(truth.shape[1])
    if truth.shape != chances.shape[:1]:
        raise Unusual(inputs.SHAPES)
    if chances.dtype.kind in "biu" or not _keeps_its_type(y_proba):
        chances = chances.astype(np.float64)
    if chances.dtype.char not in _EPSILON or not (chances.min() >= 0 and chances.max() <= 1):
        raise Unusual("probabilities that are float16 or not from 0 to 1")
    return truth, chances, None if labels is None else inputs.class_list(labels), pos_label


def _keeps_its_type(data: ArrayLike) -> bool:
    """scikit-learn reads any other container as float64, and the type sets where it clips."""
    return isinstance(data, np.ndarray) or type(data).__module__.startswith("pandas")


def _from_one_hot(given: ArrayLike, truth: Array) -> Array:
    ones = inputs.indicator(truth)
    if type(given) is tuple or truth.dtype == np.float16 or (ones.sum(axis=1) != 1).any():
        raise Unusual("a matrix of labels that is not plainly one class for each row")
    classes: Array = ones.argmax(axis=1)
    return classes


def _true_cells(truth: Array, chances: Array, listed: Array | None) -> Array:
    """Where, in the flattened matrix, each row's probability of its true class lies."""
    epsilon, n_columns = _EPSILON[chances.dtype.char], chances.shape[1]
    sums = chances @ np.ones(n_columns, chances.dtype)
    allowed = 2 * epsilon if version() < (1, 5) else epsilon**0.5 / 2
    if not (sums.min() >= 1 - allowed and sums.max() <= 1 + allowed):
        raise Unusual("class scores that do not sum to 1")
    cells: Array = _columns(truth, n_columns, listed) + np.arange(0, chances.size, n_columns)
    return cells


def _columns(truth: Array, n_columns: int, listed: Array | None) -> Array:
    """The column of each row's class. Columns are the classes in rising order."""
    size, (codes, *chosen) = coded(truth) if listed is None else coded(truth, listed)
    occurs = np.zeros(size, bool)
    for numbers in (codes, *chosen):
        occurs[numbers] = True
    classes = np.flatnonzero(occurs)
    if len(classes) != n_columns or (chosen and chosen[0].tolist() != classes.tolist()):
        raise Unusual("classes that do not match the columns")
    inputs.check_few_classes(n_columns, len(truth))
    inputs.check_few_classes(n_columns, len(chosen[0]) if chosen else 0)
    return codes if size == n_columns else (occurs.cumsum() - 1)[codes]
