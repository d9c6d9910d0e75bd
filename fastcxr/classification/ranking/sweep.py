"""True and false positives at every threshold, for drawing curves and choosing thresholds."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcxr._runtime.jit import helper, kernel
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
    radix_sort: bool = False,
) -> ThresholdSweep:
    """For one label's codes and scores, none of them NaN. The first threshold is infinite.

    `ties_in_row_order` fixes the order in which tied rows' weights add up, and so the last bit.
    `radix_sort` takes about the same time on every processor. NumPy's sort is quicker on those for
    which it has vector code, and takes several times as long on the others.
    """
    points = np.empty((3, len(scores) + 1))
    if weight is not None:
        order = np.argsort(-scores, kind="stable" if ties_in_row_order else None)
        return ThresholdSweep(points, _add_up_weights(order, truth, scores, weight, points))
    # Sorting each class's scores is far faster than finding the order of the rows.
    by_class = np.empty(len(scores), scores.dtype)
    n_positives, first_negative = _split_by_class(truth, scores, by_class)
    positives, negatives = by_class[:n_positives], by_class[first_negative:]
    if radix_sort:
        positives, negatives = sorted_scores(positives), sorted_scores(negatives)
    else:
        positives.sort()
        negatives.sort()
    return ThresholdSweep(points, _merge_classes(positives, negatives, points))


def sweep_labels(inputs: LabelInputs, read: Callable[[ThresholdSweep], R]) -> list[R]:
    """`read` of each label's sweep, across threads. Its first threshold is just above the rest."""
    columns, score_type = inputs.columns, inputs.columns.scores.dtype.type

    def of_label(label: int) -> R:
        sweep = sweep_thresholds(
            columns.truth[label], columns.scores[label], inputs.rows.weight, radix_sort=True
        )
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


_DIGIT_BITS = 11
_N_DIGITS = 2**_DIGIT_BITS


def sorted_scores(scores: Array) -> Array:
    """A radix sort of floats with no NaN, into rising order. `scores` is used as scratch space."""
    if len(scores) < _N_DIGITS:  # clearing the counts would take longer than sorting
        scores.sort()
        return scores
    source = scores.view(f"i{scores.itemsize}")
    target, starts = np.empty_like(source), np.empty(_N_DIGITS, np.uint32)
    for shift in range(0, 8 * scores.itemsize, _DIGIT_BITS):
        _sort_by_digit(source, shift, starts, target)
        source, target = target, source
    return source.view(scores.dtype)


@helper
def _digit(bits: Any, sign_bit: Any, shift: int) -> Any:
    """A digit of an integer that rises with the float whose `bits` these are."""
    wide = np.int64(bits)
    key = np.int64(wide ^ (wide >> 63 | sign_bit)).view(np.uint64)
    return (key >> np.uint64(shift)) & np.uint64(_N_DIGITS - 1)


@kernel(writes="starts target")
def _sort_by_digit(source: Array, shift: int, starts: Array, target: Array) -> None:
    sign_bit = np.int64(1) << (8 * source.itemsize - 1)
    for digit in range(_N_DIGITS):
        starts[digit] = 0
    for i in range(len(source)):
        starts[_digit(source[i], sign_bit, shift)] += np.uint32(1)
    passed = 0
    for digit in range(_N_DIGITS):
        starts[digit], passed = passed, passed + starts[digit]
    for i in range(len(source)):
        digit = _digit(source[i], sign_bit, shift)
        target[starts[digit]] = source[i]
        starts[digit] += np.uint32(1)
