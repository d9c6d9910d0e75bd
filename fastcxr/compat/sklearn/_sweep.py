"""One label's false and true positives at every distinct score, from the highest down."""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.classification.codes import NEGATIVE, POSITIVE
from fastcxr.compat._dispatch import Unusual
from fastcxr.compat.sklearn._inputs import NOT_FINITE, ONE_CLASS

FALSE, TRUE, THRESHOLD = range(3)


class CurvePoints(NamedTuple):
    """A curve's points, starting from the origin, whose threshold is infinite."""

    points: Floats  # (3, rows + 1): FALSE, TRUE, THRESHOLD
    n_points: int


def sweep(
    positive: Bools, scores: Array, weight: Floats | None, *, exact: bool = False
) -> CurvePoints:
    """With `exact`, tied rows' weights are summed in row order, which settles the last bit."""
    positive, scores = np.ascontiguousarray(positive), np.ascontiguousarray(scores)
    points = np.empty((3, len(scores) + 1))
    if weight is None:
        parted = np.empty(len(scores), scores.dtype)
        n_positives = _part(positive, scores, parted)
        if n_positives < 0:
            raise Unusual(NOT_FINITE)
        if n_positives in (0, len(scores)):
            raise Unusual(ONE_CLASS)
        parted[:n_positives].sort()
        parted[n_positives:].sort()
        return CurvePoints(points, _merge(parted, n_positives, points))
    if not np.isfinite(scores).all():
        raise Unusual(NOT_FINITE)
    order = np.argsort(-scores, kind="stable" if exact else None)
    return _of_both_classes(points, _accumulate(order, positive, scores, weight, points))


def sweep_slots(truth: Array, slots: Array, n_levels: int, weight: Floats) -> CurvePoints:
    """From placed rows: only the points at which the curve turns, and no thresholds."""
    by_slot, points = np.zeros((2 * n_levels + 1, 2)), np.empty((3, 2 * n_levels + 2))
    return _of_both_classes(points, _accumulate_slots(truth, slots, weight, by_slot, points))


def _of_both_classes(points: Floats, n_points: int) -> CurvePoints:
    if not (points[FALSE, n_points - 1] and points[TRUE, n_points - 1]):
        raise Unusual(ONE_CLASS)
    return CurvePoints(points, n_points)


@kernel(writes="parted")
def _part(positive: Bools, scores: Array, parted: Array) -> int:
    """The positives' scores, then the negatives'. Returns where they meet, or -1 if not finite."""
    front, back, finite = 0, len(scores) - 1, True
    for row in range(len(scores)):
        # Written to both ends, and kept at the one that moves on, so there is no branch.
        parted[np.uint64(front)] = parted[np.uint64(back)] = scores[row]
        front += int(positive[row])
        back -= 1 - int(positive[row])
        finite &= abs(scores[row]) < np.inf
    return front if finite else -1


@kernel(writes="points")
def _merge(parted: Array, n_positives: int, points: Floats) -> int:
    """Fill points from the two classes' rising scores."""
    positives, negatives = parted[:n_positives], parted[n_positives:]
    left_true, left_false, point, previous = len(positives), len(negatives), 0, np.inf
    points[FALSE, 0], points[TRUE, 0], points[THRESHOLD, 0] = 0.0, 0.0, np.inf
    for _ in range(len(parted)):
        true = positives[np.uint64(left_true - 1)] if left_true else -np.inf
        false = negatives[np.uint64(left_false - 1)] if left_false else -np.inf
        score = max(true, false)
        left_true -= int(true > false)
        left_false -= int(true <= false)
        point += int(score != previous)
        previous = score
        at = np.uint64(point)
        points[FALSE, at] = len(negatives) - left_false
        points[TRUE, at] = len(positives) - left_true
        points[THRESHOLD, at] = score
    return point + 1


@kernel(writes="points")
def _accumulate(order: Ints, positive: Bools, scores: Array, weight: Floats, points: Floats) -> int:
    """Fill points from rows in `order` of falling score. A row of no weight makes no point."""
    false, true, point, previous = 0.0, 0.0, 0, np.inf
    points[FALSE, 0], points[TRUE, 0], points[THRESHOLD, 0] = 0.0, 0.0, np.inf
    for i in range(len(order)):
        row = np.uint64(order[i])
        if weight[row]:
            true += weight[row] * int(positive[row])
            false += weight[row] * (1 - int(positive[row]))
            point += int(scores[row] != previous)
            previous = scores[row]
            at = np.uint64(point)
            points[FALSE, at], points[TRUE, at], points[THRESHOLD, at] = false, true, previous
    return point + 1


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
