"""Ranking metrics from sorted scores, from a ranking's totals, or straight from counts."""

from typing import Any

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import convert, splat, store
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification._input_kernels import NEGATIVE, POSITIVE
from fastcxr.stats.measure import LANES
from fastcxr.stats.ranking import ABOVE, FOUND, THROUGH, add_rows

# Twice the sum of this many uint8 counts fits a uint32.
NARROW_LIMIT = 2**23

_STRIDE = 16


@helper
def _count_below(rising: Array, start: Any, score: Any) -> Any:
    """How many of `rising` lie below `score`, given that the first `start` do."""
    position, stride, length = np.uint64(start), np.uint64(_STRIDE), np.uint64(len(rising))
    while position + stride <= length:
        below = np.uint64(0)
        for i in range(_STRIDE):
            below += np.uint64(rising[position + np.uint64(i)] < score)
        position += below
        if below < stride:
            return position
    while position < length and rising[position] < score:
        position += np.uint64(1)
    return position


@kernel(writes="values")
def auroc_of_sorted(negatives: Array, positives: Array, tally: Ints, values: Floats) -> None:
    """Counts twice the Mann-Whitney U in integers, by merging the two classes."""
    for label in range(len(values)):
        n_negatives, n_positives = tally[label, NEGATIVE], tally[label, POSITIVE]
        rising = negatives[label][:n_negatives]
        below = through = twice_won = np.uint64(0)
        for i in range(n_positives):
            score = positives[label, i]
            below = _count_below(rising, below, score)
            through = max(through, below)
            while through < np.uint64(n_negatives) and rising[through] == score:
                through += np.uint64(1)
            twice_won += below + through
        values[label] = np.float64(twice_won) / np.float64(2 * n_negatives * n_positives)


@kernel(writes="values")
def auroc_of_totals(above: Floats, through: Floats, found: Floats, values: Floats) -> None:
    negatives, positives = through[-1], found[-1]
    for lane in range(LANES):
        values[lane] = 0.0
    for step in range(len(found) - 1):
        for lane in range(LANES):
            new = found[step, lane] - (found[step - 1, lane] if step else 0.0)
            beaten = (negatives[lane] - above[step, lane]) + (negatives[lane] - through[step, lane])
            values[lane] += new / positives[lane] * beaten  # a share first: weights may be huge
    for lane in range(LANES):
        defined = positives[lane] > 0 and negatives[lane] > 0
        values[lane] = min(values[lane] / (2 * negatives[lane]), 1.0) if defined else np.nan


@kernel(writes="values weights")
def auroc_of_counts(
    table: Array,
    negatives: Array,
    positives: Array,
    steps: Array,
    starts: Ints,
    values: Floats,
    weights: Floats,
) -> None:
    """values and weights (rankings, LANES) of a `Chain`, in integers that stay in registers."""
    for label in range(len(values)):
        own_negatives, own_positives = negatives[starts[label, 0] :], positives[starts[label, 1] :]
        passed = found = splat(np.uint32(0), LANES)
        twice_lost = splat(np.uint64(0), LANES)
        next_negative = next_positive = np.uint32(0)
        for step in steps[starts[label, 2] : starts[label + 1, 2]]:
            passed += add_rows(table, own_negatives, next_negative, step[ABOVE])
            losses = passed + passed
            if step[THROUGH] > step[ABOVE]:
                tied = add_rows(table, own_negatives, step[ABOVE], step[THROUGH])
                losses += tied
                passed += tied
            new = add_rows(table, own_positives, next_positive, step[FOUND])
            found += new
            twice_lost += convert(new, np.uint64) * convert(losses, np.uint64)
            next_negative, next_positive = step[THROUGH], step[FOUND]
        twice_pairs = convert(found, np.uint64) * convert(passed + passed, np.uint64)
        twice_won = convert(twice_pairs - twice_lost, np.float64)
        store(values, label * LANES, twice_won / convert(twice_pairs, np.float64))
        store(weights, label * LANES, convert(found, np.float64))
