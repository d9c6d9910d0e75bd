"""Precision, recall and F-scores under scikit-learn's rules for targets and averages."""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat.sklearn import _inputs as inputs
from fastcxr.compat.sklearn._text import is_text, numbered

_AVERAGES = ("binary", None, "micro", "macro", "weighted", "samples")


class Counts(NamedTuple):
    """What each label (or each row, for the average over samples) adds to the scores."""

    hits: Array
    predicted: Array
    actual: Array
    average: str | None
    shares: Array | None = None  # the weights of the average

    def summary(self, beta: float, zero_division: Any, warn_for: Any) -> tuple[Any, Any, Any, Any]:
        if type(warn_for) not in (tuple, list, set):
            raise Unusual("an unusual value of warn_for")
        if type(beta) not in (int, float, np.float64) or not 1e-6 < beta < 1e6:
            raise Unusual("an unusual value of beta")
        return (
            self._ratio(self.hits, self.predicted, zero_division, "precision" in warn_for),
            self._ratio(self.hits, self.actual, zero_division, "recall" in warn_for),
            self.f_score(beta, zero_division, warns="f-score" in warn_for),
            self.actual if self.average is None else None,
        )

    def f_score(self, beta: float, zero_division: Any, *, warns: bool) -> Any:
        squared = float(beta**2)
        denominator = squared * self.actual + self.predicted
        return self._ratio((1 + squared) * self.hits, denominator, zero_division, warns)

    def _ratio(self, numerator: Array, denominator: Array, zero_division: Any, warns: bool) -> Any:
        filler = _filler(zero_division)
        if np.count_nonzero(denominator) == len(denominator):
            values = numerator / denominator
        elif warns and zero_division == "warn":
            raise Unusual("a division by zero, of which scikit-learn warns")
        else:
            values = np.full(len(denominator), filler)
            np.divide(numerator, denominator, out=values, where=denominator != 0)
        return values if self.average is None else self._mean(values)

    def _mean(self, values: Floats) -> float:
        if len(values) == 1:
            return float(values[0])
        defined = values == values
        if not defined.any():
            return np.nan
        shares = None if self.shares is None else self.shares[defined]
        if shares is None or not shares.any():
            return float(values[defined].mean())
        return float((values[defined] * shares).sum() / shares.sum())


def _filler(zero_division: Any) -> float:
    if type(zero_division) is str and zero_division == "warn":
        return 0.0
    if type(zero_division) in (int, float) and (zero_division in (0, 1) or np.isnan(zero_division)):
        return float(zero_division)
    raise Unusual("an unusual value of zero_division")


def count(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: ArrayLike,
    pos_label: Any,
    average: str | None,
    sample_weight: ArrayLike,
) -> Counts:
    inputs.check_option("average", average, _AVERAGES)
    if is_text(y_true):
        pos_label, y_true, y_pred, labels = numbered(pos_label, y_true, y_pred, labels)
    truth, decided = inputs.numbers(y_true, "y_true"), inputs.numbers(y_pred, "y_pred")
    if truth.shape != decided.shape:
        raise Unusual(inputs.SHAPES)
    weight = inputs.as_weights(sample_weight, len(truth))
    listed = None if labels is None else _listed(labels)
    if average == ("samples" if truth.ndim == 1 else "binary"):
        raise Unusual("an average that does not apply")
    if average == "binary":
        table = _of_one_class(truth, decided, inputs.class_number(pos_label), weight)
        return Counts(table[0], table[1], table[2], average)
    if pos_label is not None and inputs.class_number(pos_label) != 1:
        raise Unusual("a pos_label that does not apply")
    if truth.ndim == 1:
        table = _of_classes(truth, decided, listed, weight)
    elif tuple in (type(y_true), type(y_pred)) or np.float16 in (truth.dtype, decided.dtype):
        raise Unusual("a matrix that is a tuple or float16")  # which it cannot make sparse
    else:
        table = _of_labels(truth, decided, listed, weight, by_row=average == "samples")
    hits, predicted, actual = table.sum(axis=1, keepdims=True) if average == "micro" else table
    shares = actual if average == "weighted" else weight if average == "samples" else None
    return Counts(hits, predicted, actual, average, shares)


def _listed(labels: ArrayLike) -> Array:
    listed = inputs.numbers(labels, "labels")
    if np.ndim(labels) != 1 or len(np.unique(inputs.whole_numbers(listed))) != len(listed):
        raise Unusual("labels= that repeats or is not a vector")
    return listed


def _of_one_class(truth: Array, decided: Array, pos_label: int, weight: Floats | None) -> Array:
    """Hits, predicted and actual, as (3, 1)."""
    actual, predicted = inputs.positives(np.stack((truth, decided)), pos_label)
    cells = actual & predicted, predicted, actual
    totals = [np.count_nonzero(own) if weight is None else weight[own].sum() for own in cells]
    if not any(totals):
        raise Unusual("a pos_label that does not occur")
    return np.array(totals)[:, None]


def _of_classes(truth: Array, decided: Array, listed: Array | None, weight: Floats | None) -> Array:
    """Hits, predicted and actual, as (3, classes)."""
    truth, decided = inputs.whole_numbers(truth), inputs.whole_numbers(decided)
    wanted = () if listed is None else (inputs.whole_numbers(listed),)
    codes = np.concatenate((truth, decided, *wanted))
    codes -= codes.min()
    if codes.max() > 2 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    n_rows, occurs = len(truth), np.bincount(codes)
    truth, decided, chosen = codes[:n_rows], codes[n_rows : 2 * n_rows], codes[2 * n_rows :]
    right = truth == decided
    if not right.any():
        raise Unusual("no correct prediction")  # which changes the type of the support
    hit_weight = None if weight is None else weight[right]
    tallied = (truth[right], hit_weight), (decided, weight), (truth, weight)
    table = np.array([np.bincount(own, by, len(occurs)) for own, by in tallied])
    return table[:, np.flatnonzero(occurs) if listed is None else chosen]


def _of_labels(
    truth: Array, decided: Array, listed: Array | None, weight: Floats | None, *, by_row: bool
) -> Array:
    """Hits, predicted and actual, as (3, labels) or (3, rows)."""
    cells = [inputs.indicator(truth), inputs.indicator(decided)]
    if listed is not None:
        if listed.dtype.kind != "i" or listed.min() < 0 or listed.max() >= truth.shape[1]:
            raise Unusual("labels= that names no columns")
        cells = [own[:, listed] for own in cells]
    actual, predicted = (np.ascontiguousarray(own) for own in cells)
    if by_row:
        if weight is not None and not weight.all():
            raise Unusual("an average over samples of no weight")
        table = np.empty((3, len(actual)), np.int64)
        _count_by_row(actual, predicted, table)
        return table
    table = np.zeros((3, actual.shape[1]), np.int64 if weight is None else np.float64)
    ones = np.ones(len(actual), np.int64)
    _count_by_label(actual, predicted, ones if weight is None else weight, table)
    return table


@kernel(writes="table")
def _count_by_row(actual: Bools, predicted: Bools, table: Array) -> None:
    for row in range(len(actual)):
        hits = n_predicted = n_actual = 0
        for label in range(actual.shape[1]):
            hits += int(actual[row, label] & predicted[row, label])
            n_predicted += int(predicted[row, label])
            n_actual += int(actual[row, label])
        table[0, row], table[1, row], table[2, row] = hits, n_predicted, n_actual


@kernel(writes="table")
def _count_by_label(actual: Bools, predicted: Bools, weight: Array, table: Array) -> None:
    for row in range(len(actual)):
        for label in range(actual.shape[1]):
            table[0, label] += weight[row] * int(actual[row, label] & predicted[row, label])
            table[1, label] += weight[row] * int(predicted[row, label])
            table[2, label] += weight[row] * int(actual[row, label])
