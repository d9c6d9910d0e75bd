"""Precision, recall and F-scores under scikit-learn's rules for targets and averages."""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat.sklearn import _inputs as inputs
from fastcxr.compat.sklearn._agreement import cross_table
from fastcxr.compat.sklearn._host import since

_AVERAGES = ("binary", None, "micro", "macro", "weighted", "samples")


class LabelCounts(NamedTuple):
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
            self.precision(zero_division, warns="precision" in warn_for),
            self.recall(zero_division, warns="recall" in warn_for),
            self.f_score(beta, zero_division, warns="f-score" in warn_for),
            self.actual if self.average is None else None,
        )

    def precision(self, zero_division: Any, *, warns: bool) -> Any:
        return self._ratio(self.hits, self.predicted, zero_division, warns)

    def recall(self, zero_division: Any, *, warns: bool) -> Any:
        return self._ratio(self.hits, self.actual, zero_division, warns)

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
        if zero_division != 0:
            since(1, 6, "zero_division other than 0")
        return float(zero_division)
    raise Unusual("an unusual value of zero_division")


def count(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: ArrayLike,
    pos_label: Any,
    average: str | None,
    sample_weight: ArrayLike,
) -> LabelCounts:
    inputs.check_option("average", average, _AVERAGES)
    truth, decided, listed, pos_label = inputs.decisions(y_true, y_pred, labels, pos_label)
    weight = inputs.as_weights(sample_weight, len(truth))
    if average == ("samples" if truth.ndim == 1 else "binary"):
        raise Unusual("an average that does not apply")
    if average == "binary":
        table = _of_one_class(truth, decided, inputs.class_number(pos_label), weight)
        return LabelCounts(table[0], table[1], table[2], average)
    if pos_label is not None and inputs.class_number(pos_label) != 1:
        raise Unusual("a pos_label that does not apply")
    if truth.ndim == 1:
        table = _of_classes(truth, decided, listed, weight)
    else:
        table = _of_labels(truth, decided, listed, weight, by_row=average == "samples")
    hits, predicted, actual = table.sum(axis=1, keepdims=True) if average == "micro" else table
    shares = actual if average == "weighted" else weight if average == "samples" else None
    return LabelCounts(hits, predicted, actual, average, shares)


def two_by_two(
    y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike, sample_weight: ArrayLike, by_row: bool
) -> Array:
    """[[TN, FP], [FN, TP]] for each class, label or row."""
    inputs.check_flag("samplewise", by_row)
    truth, decided, listed, _ = inputs.decisions(y_true, y_pred, labels)
    given = inputs.plain_weights(sample_weight, len(truth))
    weight = None if given is None else given.astype(np.float64)
    if by_row and (truth.ndim == 1 or weight is not None):
        raise Unusual("samplewise=True with weights or a vector")
    if truth.ndim == 1:
        table = _of_classes(truth, decided, listed, weight)
    else:
        table = _of_labels(truth, decided, listed, weight, by_row=by_row)
    if by_row:
        total = truth.shape[1] if listed is None else len(listed)
    else:
        total = len(truth) if weight is None else weight.sum()
    hits, predicted, actual = table
    false, missed = predicted - hits, actual - hits
    return np.array([total - hits - false - missed, false, missed, hits]).T.reshape(-1, 2, 2)


def _of_one_class(truth: Array, decided: Array, pos_label: int, weight: Floats | None) -> Array:
    """Hits, predicted and actual, as (3, 1)."""
    actual, predicted = inputs.positives(np.stack((truth, decided)), pos_label)
    cells = actual & predicted, predicted, actual
    totals = [np.count_nonzero(flags) if weight is None else weight[flags].sum() for flags in cells]
    if not any(totals):
        raise Unusual("a pos_label that does not occur")
    return np.array(totals)[:, None]


def _of_classes(truth: Array, decided: Array, listed: Array | None, weight: Array | None) -> Array:
    """Hits, predicted and actual, as (3, classes)."""
    matrix, chosen = cross_table(truth, decided, listed, weight)
    table = np.array([matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1)])
    if not np.count_nonzero(table[0]):
        raise Unusual("no correct prediction")  # which changes the type of the support
    return table if chosen is None else table[:, chosen]


def _of_labels(
    truth: Array, decided: Array, listed: Array | None, weight: Floats | None, *, by_row: bool
) -> Array:
    """Hits, predicted and actual, as (3, labels) or (3, rows)."""
    cells = [inputs.indicator(truth), inputs.indicator(decided)]
    if listed is not None:
        if listed.dtype.kind != "i" or listed.min() < 0 or listed.max() >= truth.shape[1]:
            raise Unusual("labels= that names no columns")
        cells = [flags[:, listed] for flags in cells]
    actual, predicted = (np.ascontiguousarray(flags) for flags in cells)
    counted = actual & predicted, predicted, actual
    if by_row:
        if weight is not None and not weight.all():
            raise Unusual("an average over samples of no weight")
        return np.array([np.einsum("ij->i", flags, dtype=np.int64) for flags in counted])
    table = np.array(
        [_column_counts(flags) if weight is None else weight @ flags for flags in counted]
    )
    if weight is not None and not table[0].any():
        raise Unusual("no correct prediction")  # which changes the type of the counts
    return table


def _column_counts(cells: Bools) -> Array:
    """NumPy is slow over short rows, so 128 long runs of them are first added up as bytes."""
    whole = len(cells) - len(cells) % 128
    folded = cells[:whole].view(np.uint8).reshape(128, -1).sum(axis=0, dtype=np.uint8)
    counts: Array = np.vstack([folded.reshape(-1, cells.shape[1]), cells[whole:]]).sum(0, np.int64)
    return counts
