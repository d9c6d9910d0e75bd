"""True and false positives at every threshold, for drawing curves and choosing thresholds."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.classification.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs import LabelStudy

R = TypeVar("R")


class ThresholdSweep(NamedTuple):
    """Falling thresholds: one just above every score, then each distinct score."""

    thresholds: Floats
    true: Floats
    false: Floats

    @property
    def has_both_classes(self) -> bool:
        return bool(self.true[-1] > 0 and self.false[-1] > 0)


def sweep_labels(inputs: LabelStudy, read: Callable[[ThresholdSweep], R]) -> list[R]:
    """`read` of each label's sweep, across threads."""
    columns, weight = inputs.columns, inputs.rows.weight

    def one(label: int) -> R:
        return read(_sweep(columns.truth[label], columns.scores[label], weight))

    return map_threads(one, range(len(inputs.labels)), columns.threads)


def _sweep(truth: Array, scores: Array, weight: Floats | None) -> ThresholdSweep:
    points = np.empty((3, len(truth) + 1))
    positives, negatives = (_rising(scores, truth == code, weight) for code in (POSITIVE, NEGATIVE))
    count = _walk_down(*positives, *negatives, *points)
    thresholds, true, false = points[:, :count]
    highest = scores.dtype.type(thresholds[1] if count > 1 else np.inf)
    with np.errstate(over="ignore"):
        thresholds[0] = np.nextafter(highest, scores.dtype.type(np.inf))
    return ThresholdSweep(thresholds.copy(), true, false)


def _rising(scores: Array, chosen: Bools, weight: Floats | None) -> tuple[Array, Floats]:
    """The chosen scores in order, and their weights if there are any."""
    if weight is None:
        return sorted_scores(scores[chosen]), np.empty(0)  # far faster than finding their order
    rows = np.flatnonzero(chosen & (weight > 0))
    rows = rows[scores[rows].argsort()]
    return scores[rows], weight[rows]


@kernel(writes="thresholds true false")
def _walk_down(
    positives: Array,
    positive_weights: Floats,
    negatives: Array,
    negative_weights: Floats,
    thresholds: Floats,
    true: Floats,
    false: Floats,
) -> int:
    """Write a point for each distinct score, after one of no positives; returns their number."""
    point, found, mistaken, previous = np.uint64(0), 0.0, 0.0, np.nan
    true[0] = false[0] = 0.0
    p, n = len(positives) - 1, len(negatives) - 1
    while p >= 0 or n >= 0:
        if n < 0 or (p >= 0 and positives[p] >= negatives[n]):
            score = positives[p]
            found += positive_weights[p] if len(positive_weights) else 1.0
            p -= 1
        else:
            score = negatives[n]
            mistaken += negative_weights[n] if len(negative_weights) else 1.0
            n -= 1
        point += np.uint64(score != previous)
        previous = score
        thresholds[point], true[point], false[point] = score, found, mistaken
    return int(np.int64(point)) + 1


_DIGIT_BITS = 11
_N_DIGITS = 2**_DIGIT_BITS


def sorted_scores(scores: Array) -> Array:
    """Floats with no NaN, in rising order. `scores` is used as scratch space."""
    if len(scores) < _N_DIGITS:  # clearing the counts would take longer than sorting
        return np.sort(scores)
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
