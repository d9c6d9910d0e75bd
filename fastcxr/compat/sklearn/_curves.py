"""ROC and precision-recall curves with scikit-learn's points, and the area under a given curve."""

from typing import Any

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.classification.ranking.sweep import (
    FALSE,
    THRESHOLD,
    TRUE,
    ThresholdSweep,
    sweep_thresholds,
)
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat._loading import check_worth_loading, loading_waits
from fastcxr.compat.sklearn import _inputs as inputs
from fastcxr.compat.sklearn._host import since, version
from fastcxr.compat.sklearn._inputs import NOT_FINITE, ONE_CLASS, is_text, numbered


def roc(
    y_true: ArrayLike, y_score: ArrayLike, pos_label: Any, sample_weight: ArrayLike, drop: bool
) -> tuple[Floats, Floats, Floats]:
    (points, n_points), score_type = _swept(y_true, y_score, pos_label, sample_weight, drop)
    if drop:
        n_points = keep_roc_corners(points, n_points)
    false, true, thresholds = points[:, :n_points]
    narrow = score_type.kind == "f" and version() < (1, 8)
    return false / false[-1], true / true[-1], thresholds.astype(score_type if narrow else float)


def precision_recall(
    y_true: ArrayLike, y_score: ArrayLike, pos_label: Any, sample_weight: ArrayLike, drop: bool
) -> tuple[Floats, Floats, Array]:
    (points, n_points), score_type = _swept(y_true, y_score, pos_label, sample_weight, drop)
    points = points[:, :n_points]
    if drop:  # the inner points of each stretch over which recall stays the same
        kept = np.ones(n_points, bool)
        kept[2:-1] = points[TRUE, 1:-2] != points[TRUE, 3:]
        points = points[:, kept]
    false, true, thresholds = points[:, ::-1]
    precision = true + false
    np.divide(true[:-1], precision[:-1], out=precision[:-1])
    precision[-1] = 1.0
    return precision, true / true[0], thresholds[:-1].astype(score_type)


def _swept(
    y_true: ArrayLike, y_score: ArrayLike, pos_label: Any, sample_weight: ArrayLike, drop: object
) -> tuple[ThresholdSweep, np.dtype[Any]]:
    inputs.check_flag("drop_intermediate", drop)
    if is_text(y_true):
        pos_label, y_true = numbered(pos_label, y_true)
    truth, scores = inputs.numbers(y_true, "y_true"), inputs.numbers(y_score, "y_score")
    if truth.ndim != 1 or truth.shape != scores.shape:
        raise Unusual(inputs.SHAPES)
    if pos_label is None and sample_weight is None and (swept := plain_sweep(truth, scores)):
        return swept, scores.dtype
    positive = _positives(truth, pos_label)
    weight = inputs.as_weights(sample_weight, len(truth))
    if weight is not None:
        since(1, 8, "a weighted curve")  # whose tied rows were summed in another order
    check_worth_ranking(scores)
    return sweep(positive, inputs.as_scores(scores), weight, exact=True), scores.dtype


def _positives(truth: Array, pos_label: Any) -> Bools:
    if pos_label is not None:
        return np.equal(inputs.whole_numbers(truth), inputs.class_number(pos_label))
    positive = inputs.zeros_and_ones(truth)
    if positive is not None:
        return positive
    if (np.abs(truth) != 1).any():
        raise Unusual("labels other than 0, 1 and -1, with no pos_label")
    return np.greater(truth, 0)


def trapezoids(x: ArrayLike, y: ArrayLike) -> float:
    across, up = inputs.numbers(x, "x"), inputs.numbers(y, "y")
    if across.ndim != 1 or across.shape != up.shape or len(across) < 2:
        raise Unusual(inputs.SHAPES)
    if across.dtype != np.float64 or up.dtype != np.float64:
        raise Unusual("coordinates that are not float64")  # the rounding follows their type
    with np.errstate(all="ignore"):
        widths = across[1:] - across[:-1]
        area = float((widths * (up[1:] + up[:-1]) / 2).sum())
    if not abs(area) < np.inf:
        raise Unusual(inputs.NOT_FINITE)
    if widths.min() >= 0:
        return area
    if widths.max() <= 0:
        return -area
    raise Unusual("x neither rises nor falls")


def check_worth_ranking(scores: Array) -> None:
    """A host takes about 2 ms for each label, and 0.3 microseconds for each score."""
    check_worth_loading(2e-3 * (scores.size // len(scores)) + 3e-7 * scores.size)


def plain_sweep(truth: Array, scores: Array) -> ThresholdSweep | None:
    """For vectors of 0 and 1 and of finite floats, as in most loops; otherwise None.

    On a few hundred rows, checking them with NumPy would take a fifth of the time.
    """
    if truth.dtype.char not in "lqfd" or scores.dtype.char not in "fd" or loading_waits():
        return None
    codes, scores = np.empty(len(truth), np.uint8), np.ascontiguousarray(scores)
    if _code_if_plain(np.ascontiguousarray(truth), scores, codes):
        return sweep_thresholds(codes, scores, None)
    return None


@kernel(writes="codes")
def _code_if_plain(truth: Array, scores: Array, codes: Array) -> bool:
    n_positives = n_plain = 0
    for row in range(len(truth)):
        positive = truth[row] == 1
        codes[row] = positive
        n_positives += int(positive)
        n_plain += int((positive | (truth[row] == 0)) & (abs(scores[row]) < np.inf))
    return n_plain == len(truth) and 0 < n_positives < len(truth)


def sweep(
    positive: Bools, scores: Array, weight: Floats | None, *, exact: bool = False
) -> ThresholdSweep:
    """With `exact`, tied rows' weights are summed in row order, which settles the last bit."""
    truth, scores = np.ascontiguousarray(positive).view(np.uint8), np.ascontiguousarray(scores)
    if np.count_nonzero(np.isfinite(scores)) < len(scores):
        raise Unusual(NOT_FINITE)
    return of_both_classes(sweep_thresholds(truth, scores, weight, ties_in_row_order=exact))


def of_both_classes(swept: ThresholdSweep) -> ThresholdSweep:
    if not swept.has_both_classes:
        raise Unusual(ONE_CLASS)
    return swept


@kernel(writes="points")
def keep_roc_corners(points: Floats, n_points: int) -> int:
    """Drop each point, after the first beyond the origin, that lies midway between two others."""
    kept, false_before, true_before = 2, points[FALSE, 1], points[TRUE, 1]
    for point in range(2, n_points):
        false, true, after = points[FALSE, point], points[TRUE, point], min(point + 1, n_points - 1)
        bends = (points[FALSE, after] - false != false - false_before) | (
            points[TRUE, after] - true != true - true_before
        )
        at = np.uint64(kept)
        points[FALSE, at], points[TRUE, at] = false, true
        points[THRESHOLD, at] = points[THRESHOLD, point]
        kept += int(bends | (after == point))
        false_before, true_before = false, true
    return kept
