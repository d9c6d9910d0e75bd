"""scikit-learn's metrics, with its signatures, values, return types, warnings and errors.

Ordinary calls run on our kernels. Any other call, and so every call that warns or raises, is
handed to scikit-learn itself. `fastcxr.sklearn_report()` tells which were which.
"""

from typing import Any

from fastcxr._runtime.types import Array, ArrayLike, Floats
from fastcxr.compat._dispatch import or_sklearn
from fastcxr.compat.sklearn import _areas, _curves, _fscore

__all__ = [
    "auc",
    "average_precision_score",
    "f1_score",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "roc_auc_score",
    "roc_curve",
]


@or_sklearn
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike = None,
) -> Any:
    """The area under the ROC curve, as `sklearn.metrics.roc_auc_score` gives it.

    >>> roc_auc_score([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    0.75
    """
    return _areas.under_roc(y_true, y_score, average, sample_weight, max_fpr, multi_class, labels)


@or_sklearn
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: ArrayLike = None,
) -> Any:
    """Average precision, as `sklearn.metrics.average_precision_score` gives it."""
    return _areas.under_precision(y_true, y_score, average, pos_label, sample_weight)


@or_sklearn
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike = None,
    drop_intermediate: bool = True,
) -> tuple[Floats, Floats, Floats]:
    """False and true positive rates and thresholds, as `sklearn.metrics.roc_curve` gives them."""
    return _curves.roc(y_true, y_score, pos_label, sample_weight, drop_intermediate)


@or_sklearn
def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike = None,
    drop_intermediate: bool = False,
) -> tuple[Floats, Floats, Array]:
    """Precision, recall and thresholds, as `sklearn.metrics.precision_recall_curve` gives them."""
    return _curves.precision_recall(y_true, y_score, pos_label, sample_weight, drop_intermediate)


@or_sklearn
def auc(x: ArrayLike, y: ArrayLike) -> float:
    """The area under a curve by the trapezoidal rule, as `sklearn.metrics.auc` gives it."""
    return _curves.trapezoids(x, y)


@or_sklearn
def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike = None,
    zero_division: str | float = "warn",
) -> Any:
    """F1, as `sklearn.metrics.f1_score` gives it."""
    counts = _fscore.count(y_true, y_pred, labels, pos_label, average, sample_weight)
    return counts.f_score(1.0, zero_division, warns=True)


@or_sklearn
def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Any = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike = None,
    zero_division: str | float = "warn",
) -> tuple[Any, Any, Any, Any]:
    """The four results of `sklearn.metrics.precision_recall_fscore_support`."""
    counts = _fscore.count(y_true, y_pred, labels, pos_label, average, sample_weight)
    return counts.summary(beta, zero_division, warn_for)
