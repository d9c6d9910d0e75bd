"""True and false positives at every threshold, for drawing curves and choosing thresholds."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.prepare import LabelInputs

R = TypeVar("R")


FALSE, TRUE, THRESHOLD = range(3)


class ThresholdSweep(NamedTuple):
    """A point at which nothing is positive, and then one for each distinct score, falling."""

    points: Floats  # (3, rows + 1), of which only the first `n_points` columns are filled
    n_points: int

    @property
    def false(self) -> Floats:
        return self.points[FALSE, : self.n_points]

    @property
    def true(self) -> Floats:
        return self.points[TRUE, : self.n_points]

    @property
    def thresholds(self) -> Floats:
        return self.points[THRESHOLD, : self.n_points]

    @property
    def has_both_classes(self) -> bool:
        last = self.n_points - 1
        return bool(self.points.item(TRUE, last) and self.points.item(FALSE, last))


def sweep_thresholds(
    truth: Array,
    scores: Array,
    weight: Floats | None,
    *,
    ties_in_row_order: bool = False,
) -> ThresholdSweep:
    """For one label's codes and scores, none of them NaN. The first threshold is infinite.

    `ties_in_row_order` fixes the order in which tied rows' weights add up, and so the last bit.
    """
    points = np.empty((3, len(scores) + 1))
    if weight is not None:
        order = np.argsort(-scores, kind="stable" if ties_in_row_order else None)
        return ThresholdSweep(points, _add_up_weights(order, truth, scores, weight, points))
    # Sorting each class's scores is far faster than finding the order of the rows.
    by_class = np.empty(len(scores), scores.dtype)
    n_positives, first_negative = _split_by_class(truth, scores, by_class)
    positives, negatives = by_class[:n_positives], by_class[first_negative:]
    positives.sort()
    negatives.sort()
    return ThresholdSweep(points, _merge_classes(positives, negatives, points))


def sweep_labels(inputs: LabelInputs, read: Callable[[ThresholdSweep], R]) -> list[R]:
    """`read` of each label's sweep, across threads. Its first threshold is just above the rest."""
    columns, score_type = inputs.columns, inputs.columns.scores.dtype.type

    def of_label(label: int) -> R:
        sweep = sweep_thresholds(columns.truth[label], columns.scores[label], inputs.rows.weight)
        if sweep.n_points > 1:
            with np.errstate(over="ignore"):
                highest = score_type(sweep.thresholds[1])
                sweep.thresholds[0] = np.nextafter(highest, score_type(np.inf))
        return read(sweep)

    return map_threads(of_label, range(len(inputs.labels)), columns.threads)


@kernel(writes="by_class")
def _split_by_class(truth: Array, scores: Array, by_class: Array) -> tuple[int, int]:
    """Positives' scores go to the front and negatives' to the back. Returns the gap between."""
    front, back = 0, len(scores) - 1
    for row in range(len(scores)):
        # Written to both ends, and kept at the one that moves on, so there is no branch.
        by_class[np.uint64(front)] = by_class[np.uint64(back)] = scores[row]
        front += int(truth[row] == POSITIVE)
        back -= int(truth[row] == NEGATIVE)
    return front, back + 1


@kernel(writes="points")
def _merge_classes(positives: Array, negatives: Array, points: Floats) -> int:
    """Fill points from the two classes' rising scores; returns their number."""
    positives_left, negatives_left = len(positives), len(negatives)
    point, previous = 0, np.nan
    points[FALSE, 0], points[TRUE, 0], points[THRESHOLD, 0] = 0.0, 0.0, np.inf
    for _ in range(positives_left + negatives_left):
        positive = positives[np.uint64(positives_left - 1)] if positives_left else -np.inf
        negative = negatives[np.uint64(negatives_left - 1)] if negatives_left else -np.inf
        score = max(positive, negative)
        is_positive = int((positive > negative) | (negatives_left == 0))
        positives_left -= is_positive
        negatives_left -= 1 - is_positive
        point += int(score != previous)
        previous = score
        at = np.uint64(point)
        points[FALSE, at] = len(negatives) - negatives_left
        points[TRUE, at] = len(positives) - positives_left
        points[THRESHOLD, at] = score
    return point + 1


@kernel(writes="points")
def _add_up_weights(
    order: Ints, truth: Array, scores: Array, weight: Floats, points: Floats
) -> int:
    """Fill points from rows in `order` of falling score. A row of no weight makes no point."""
    false, true, point, previous = 0.0, 0.0, 0, np.nan
    points[FALSE, 0], points[TRUE, 0], points[THRESHOLD, 0] = 0.0, 0.0, np.inf
    for i in range(len(order)):
        row = np.uint64(order[i])
        if weight[row] and truth[row] <= POSITIVE:
            true += weight[row] * int(truth[row] == POSITIVE)
            false += weight[row] * int(truth[row] == NEGATIVE)
            point += int(scores[row] != previous)
            previous = scores[row]
            at = np.uint64(point)
            points[FALSE, at], points[TRUE, at], points[THRESHOLD, at] = false, true, previous
    return point + 1
