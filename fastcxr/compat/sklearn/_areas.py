"""AUROC and average precision under scikit-learn's rules for targets and averages."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.prepare import prepare
from fastcxr.classification.ranking.auroc import auroc_of_placement
from fastcxr.classification.ranking.average_precision import precision_of_placement
from fastcxr.classification.ranking.placement import Placement, map_placements, reduce_placements
from fastcxr.classification.ranking.sweep import FALSE, TRUE, ThresholdSweep
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat.sklearn import _inputs as inputs
from fastcxr.compat.sklearn._curves import check_worth_ranking, of_both_classes, plain_sweep, sweep
from fastcxr.compat.sklearn._inputs import is_text, numbered

_AVERAGES = ("macro", None, "micro", "weighted", "samples")

# Placing rows among the positives costs less per row than sorting them, but more per call.
# These are the fixed costs, as the number of rows on which placing would save as much.
_SWEEP_CALL, _PLACING_CALL = 1500, 16_000
_MOST_SWEPT = _PLACING_CALL - _SWEEP_CALL  # rows of one label


class Area(NamedTuple):
    of_sweep: Callable[[Floats, int], float]
    of_placement: Callable[[Ints, Array, Floats], None] | None  # the same, without weights


def under_roc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    average: str | None,
    sample_weight: ArrayLike,
    max_fpr: float | None,
    multi_class: str,
    labels: ArrayLike,
) -> Any:
    inputs.check_option("average", average, _AVERAGES)
    inputs.check_option("multi_class", multi_class, ("raise", "ovr", "ovo"))
    area = ROC if max_fpr is None else _partial_roc(max_fpr)
    if is_text(y_true):
        _, y_true, labels = numbered(None, y_true, labels)
    truth, scores = inputs.numbers(y_true, "y_true"), inputs.numbers(y_score, "y_score")
    listed = None if labels is None else inputs.numbers(labels, "labels")
    is_short = truth.shape == scores.shape == (len(truth),) and len(truth) < _MOST_SWEPT
    if is_short and sample_weight is None and (swept := plain_sweep(truth, scores)):
        return area.of_sweep(*swept)
    if truth.ndim == scores.ndim:
        positive = inputs.positives(truth, None) if truth.ndim == 1 else inputs.indicator(truth)
    else:
        positive = _one_against_rest(truth, scores, listed)
        if multi_class != "ovr" or average == "samples" or area is not ROC:
            raise Unusual("several classes, other than plain one-vs-rest")
        with np.errstate(all="ignore"):
            if scores.dtype.char not in "fd" or not np.allclose(1, scores.sum(axis=1)):
                raise Unusual("class scores that do not sum to 1")
    return averaged(area, positive, scores, average, sample_weight)


def under_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    average: str | None,
    pos_label: Any,
    sample_weight: ArrayLike,
) -> Any:
    inputs.check_option("average", average, _AVERAGES)
    if is_text(y_true):
        pos_label, y_true = numbered(pos_label, y_true)
    truth, scores = inputs.numbers(y_true, "y_true"), inputs.numbers(y_score, "y_score")
    positive_class = inputs.class_number(pos_label)
    if scores.ndim == truth.ndim == 1:
        positive = inputs.positives(truth, positive_class)
    elif positive_class != 1:
        raise Unusual("a pos_label that does not apply")
    elif truth.ndim == 2:
        positive = inputs.indicator(truth)
    elif hasattr(y_score, "shape"):
        positive = _one_against_rest(truth, scores, None)
    else:
        raise Unusual("class scores in a list")
    return averaged(PRECISION, positive, scores, average, sample_weight)


def _partial_roc(max_fpr: float) -> Area:
    if type(max_fpr) not in (int, float, np.float64) or not 1e-12 < max_fpr <= 1:
        raise Unusual("an unusual value of max_fpr")
    if max_fpr == 1:
        return ROC

    def standardised(points: Floats, n_points: int) -> float:
        # McClish (1989): chance gives 1/2, and a perfect ranking 1.
        chance = max_fpr**2 / 2
        return (1 + (roc_area(points, n_points, float(max_fpr)) - chance) / (max_fpr - chance)) / 2

    return Area(standardised, None)


def _one_against_rest(truth: Array, scores: Array, listed: Array | None) -> Bools:
    if truth.ndim != 1 or scores.shape[1] < 3:
        raise Unusual(inputs.SHAPES)
    truth = inputs.whole_numbers(truth)
    classes = np.unique(truth)
    if len(classes) != scores.shape[1] or not (listed is None or np.array_equal(listed, classes)):
        raise Unusual("classes that do not match the columns")
    positive: Bools = truth[:, None] == classes
    return positive


def averaged(
    area: Area, positive: Bools, scores: Array, average: str | None, sample_weight: ArrayLike
) -> Any:
    if positive.shape != scores.shape:
        raise Unusual(inputs.SHAPES)
    check_worth_ranking(scores.T if average == "samples" else scores)
    scores, weight = inputs.as_scores(scores), inputs.as_weights(sample_weight, len(scores))
    if positive.ndim == 1:
        return _one_label(area, positive, scores, weight)
    if average == "micro":
        repeated = None if weight is None else np.repeat(weight, positive.shape[1])
        return float(_one_label(area, positive.ravel(), scores.ravel(), repeated))
    if average == "samples":
        return float(np.average(_each_label(area, positive.T, scores.T, None), weights=weight))
    if average == "weighted" and weight is not None and np.asarray(sample_weight).dtype == "f4":
        raise Unusual("a weighted average of float32 weights")  # which it sums as float32
    values = _each_label(area, positive, scores, weight)
    if average == "weighted":
        support = np.count_nonzero(positive, axis=0) if weight is None else weight @ positive
        if support.sum() < 1e-6:
            raise Unusual(inputs.ONE_CLASS)
        return float(np.average(values, weights=support))
    return values if average is None else float(values.mean())


def _one_label(area: Area, positive: Bools, scores: Array, weight: Floats | None) -> float:
    if len(scores) > _MOST_SWEPT:
        return float(_placed(area, positive, scores, weight)[0])
    return area.of_sweep(*sweep(positive, scores, weight))


def _each_label(area: Area, positive: Bools, scores: Array, weight: Floats | None) -> Floats:
    if scores.size + _SWEEP_CALL * scores.shape[1] > _PLACING_CALL:
        return _placed(area, positive, scores, weight)
    columns = zip(positive.T, scores.T, strict=True)
    return np.array([area.of_sweep(*sweep(*column, weight)) for column in columns])


def _placed(area: Area, positive: Bools, scores: Array, weight: Floats | None) -> Floats:
    _keep_freed_memory()
    if not np.isfinite(scores).all():
        raise Unusual(inputs.NOT_FINITE)
    columns = prepare(positive, scores).columns
    if not columns.tally[:, (NEGATIVE, POSITIVE)].all():
        raise Unusual(inputs.ONE_CLASS)
    if weight is None and area.of_placement:
        return reduce_placements(columns, area.of_placement)
    each_row = np.ones(len(scores)) if weight is None else weight

    def of_labels(placement: Placement, labels: slice) -> list[float]:
        by_label = zip(
            columns.truth[labels], placement.slots, placement.n_levels.tolist(), strict=True
        )
        return [area.of_sweep(*sweep_slots(*label, each_row)) for label in by_label]

    return np.concatenate(map_placements(columns, of_labels, slots=True))


@functools.cache
def _keep_freed_memory() -> None:
    """Spare a bootstrap loop from faulting its arrays in afresh each round.

    glibc returns free memory to the system once it exceeds twice the largest block yet freed
    (mallopt(3); blocks over 32 MiB do not count). So free a large one, without ever touching it.
    """
    np.empty(30 * 2**20, np.uint8)


def sweep_slots(truth: Array, slots: Array, n_levels: int, weight: Floats) -> ThresholdSweep:
    """From placed rows: only the points at which the curve turns, and no thresholds."""
    by_slot, points = np.zeros((2 * n_levels + 1, 2)), np.empty((3, 2 * n_levels + 2))
    n_points = _accumulate_slots(truth, slots, weight, by_slot, points)
    return of_both_classes(ThresholdSweep(points, n_points))


@kernel(writes="by_slot points")
def _accumulate_slots(
    truth: Array, slots: Array, weight: Floats, by_slot: Floats, points: Floats
) -> int:
    for row in range(len(truth)):
        by_slot[slots[row], truth[row]] += weight[row]
    false, true, point = 0.0, 0.0, 0
    points[FALSE, 0], points[TRUE, 0] = false, true
    for slot in range(len(by_slot) - 1, -1, -1):
        false += by_slot[slot, NEGATIVE]
        true += by_slot[slot, POSITIVE]
        point += int(false + true > 0)
        points[FALSE, point], points[TRUE, point] = false, true
    return point + 1


@kernel()
def roc_area(points: Floats, n_points: int, max_fpr: float) -> float:
    """The area under the ROC curve, left of `max_fpr`."""
    false, true = points[FALSE], points[TRUE]
    negatives, positives = false[n_points - 1], true[n_points - 1]
    limit, twice_area = max_fpr * negatives, 0.0
    for point in range(1, n_points):
        left, right, low, high = false[point - 1], false[point], true[point - 1], true[point]
        if right > limit:
            rise = (high - low) * ((limit - left) / (right - left))
            twice_area += (limit - left) * (2 * low + rise)
            break
        twice_area += (right - left) * (low + high)
    return float(min(twice_area / (2 * negatives * positives), max_fpr))


@kernel()
def precision_area(points: Floats, n_points: int) -> float:
    """Average precision: each rise in recall times the precision there."""
    false, true = points[FALSE], points[TRUE]
    total = 0.0
    for point in range(1, n_points):
        total += (true[point] - true[point - 1]) * (true[point] / (true[point] + false[point]))
    return float(min(total / true[n_points - 1], 1.0))


ROC = Area(lambda points, n_points: roc_area(points, n_points, 1.0), auroc_of_placement)
PRECISION = Area(precision_area, precision_of_placement)
