"""scikit-learn's metrics, with its signatures, values, return types, warnings and errors.

Ordinary calls run on our kernels. Any other call, and so every call that warns or raises, is
handed to scikit-learn itself. `fastcxr.sklearn_report()` tells which were which. Every
other name of `sklearn.metrics` imports from here too, and is scikit-learn's own.
"""

import math
from typing import Any

from fastcxr._runtime.types import Array, ArrayLike, Floats
from fastcxr.compat._dispatch import HostFunction
from fastcxr.compat.sklearn import _agreement, _areas, _curves, _fscore, _losses
from fastcxr.compat.sklearn._host import CLASSIFICATION, RANKING, or_sklearn

__all__ = [
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "cohen_kappa_score",
    "confusion_matrix",
    "f1_score",
    "log_loss",
    "matthews_corrcoef",
    "multilabel_confusion_matrix",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
]


@or_sklearn(RANKING)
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


@or_sklearn(RANKING)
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


@or_sklearn(RANKING)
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


@or_sklearn(RANKING)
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


@or_sklearn(RANKING)
def auc(x: ArrayLike, y: ArrayLike) -> float:
    """The area under a curve by the trapezoidal rule, as `sklearn.metrics.auc` gives it."""
    return _curves.trapezoids(x, y)


@or_sklearn(CLASSIFICATION)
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


@or_sklearn(CLASSIFICATION)
def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike = None,
    zero_division: str | float = "warn",
) -> Any:
    """Precision, as `sklearn.metrics.precision_score` gives it."""
    counts = _fscore.count(y_true, y_pred, labels, pos_label, average, sample_weight)
    return counts.precision(zero_division, warns=True)


@or_sklearn(CLASSIFICATION)
def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike = None,
    zero_division: str | float = "warn",
) -> Any:
    """Recall, as `sklearn.metrics.recall_score` gives it."""
    counts = _fscore.count(y_true, y_pred, labels, pos_label, average, sample_weight)
    return counts.recall(zero_division, warns=True)


@or_sklearn(CLASSIFICATION)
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


@or_sklearn(CLASSIFICATION)
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike = None,
    sample_weight: ArrayLike = None,
    normalize: str | None = None,
) -> Array:
    """True classes by predicted ones, as `sklearn.metrics.confusion_matrix` gives them."""
    return _agreement.normalized(_agreement.cross(y_true, y_pred, labels, sample_weight), normalize)


@or_sklearn(CLASSIFICATION)
def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike = None,
    labels: ArrayLike = None,
    samplewise: bool = False,
) -> Array:
    """A 2 x 2 table for each label, as `sklearn.metrics.multilabel_confusion_matrix` gives them."""
    return _fscore.two_by_two(y_true, y_pred, labels, sample_weight, samplewise)


@or_sklearn(CLASSIFICATION)
def accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike = None
) -> float:
    """The share of rows that are wholly right, as `sklearn.metrics.accuracy_score` gives it."""
    return _agreement.accuracy(y_true, y_pred, normalize, sample_weight)


@or_sklearn(CLASSIFICATION)
def balanced_accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None, adjusted: bool = False
) -> float:
    """The classes' mean recall, as `sklearn.metrics.balanced_accuracy_score` gives it."""
    return _agreement.mean_recall(_agreement.cross(y_true, y_pred, None, sample_weight), adjusted)


@or_sklearn(CLASSIFICATION)
def matthews_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike = None
) -> float:
    """Matthews' correlation coefficient, as `sklearn.metrics.matthews_corrcoef` gives it."""
    return _agreement.correlation(_agreement.cross(y_true, y_pred, None, sample_weight))


@or_sklearn(CLASSIFICATION)
def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike = None,
    weights: str | None = None,
    sample_weight: ArrayLike = None,
    replace_undefined_by: float = math.nan,
) -> float:
    """Cohen's kappa, as `sklearn.metrics.cohen_kappa_score` gives it."""
    matrix = _agreement.cross(y1, y2, labels, sample_weight)
    return _agreement.kappa(matrix, weights, replace_undefined_by)


@or_sklearn(CLASSIFICATION)
def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike = None,
    pos_label: Any = None,
    labels: ArrayLike = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """The mean squared error of probabilities, as `sklearn.metrics.brier_score_loss` gives it."""
    return _losses.brier(y_true, y_proba, sample_weight, pos_label, labels, scale_by_half)


@or_sklearn(CLASSIFICATION)
def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike = None,
    labels: ArrayLike = None,
    y_pred: ArrayLike = "deprecated",
) -> float:
    """The cross-entropy of probabilities, as `sklearn.metrics.log_loss` gives it."""
    return _losses.cross_entropy(y_true, y_proba, normalize, sample_weight, labels, y_pred)


def __getattr__(name: str) -> Any:
    """Any other public name of `sklearn.metrics` is scikit-learn's own."""
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(*HostFunction("sklearn.metrics", name).place())
