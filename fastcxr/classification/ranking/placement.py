"""Placing every row among the positives' scores, which is all that a ranking metric needs.

Only the positives are sorted. Their distinct scores are the *levels*, and each row falls into a
*slot*: 2j if its score lies between levels j - 1 and j, and 2j + 1 if it equals level j. A
look-up table takes a row to within a level of its slot, so the work is close to linear.
"""

from bisect import bisect
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import differing, load, lowest_bit, splat
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.prepare import Columns
from fastcxr.stats.engine.sorted_scan import ABOVE, FOUND, THROUGH, Ranking, Totals

R = TypeVar("R")

_BUCKETS_PER_LEVEL = 6
_SPARE_BUCKETS = 64
_PADDING = 3  # infinite levels after the last, so that a search may run past it
_CELLS_PER_TASK = 2_000_000
_ROWS_PER_POSITIVE = 8  # which take as long as sorting it and searching around it
_BATCH = 1024
_WORD = 64  # rows whose flags fill a uint64


class Placement(NamedTuple):
    """Some labels' rows, placed. Each array has a row per label, padded to the longest."""

    n_levels: Ints
    levels: Array  # rising
    sizes: Array  # (labels, slots, 3): rows in each slot that are negative, positive or dropped
    slots: Array  # (labels, rows), or scratch space if they were not asked for


def map_placements(
    columns: Columns, task: Callable[[Placement, slice], R], *, slots: bool
) -> list[R]:
    """Run `task(placement, labels)` over consecutive slices of the labels, across threads."""
    threads = columns.threads
    positives = columns.tally[:, POSITIVE]

    def place(labels: slice) -> R:
        truth, scores = np.ascontiguousarray(columns.truth[labels]), columns.scores[labels]
        most = max(positives[labels].tolist())
        levels = np.empty((len(truth), most + _PADDING), scores.dtype)
        _collect_positives(truth, scores, levels)
        levels.sort()
        slot_type = np.uint16 if 2 * most + 2 < 2**16 else np.uint32
        placement = Placement(
            positives[labels].copy(),
            levels,
            np.empty((len(truth), 2 * most + 2, 3), np.uint32),
            np.empty((len(truth), truth.shape[1] if slots else _BATCH), slot_type),
        )
        first_level = np.empty(_BUCKETS_PER_LEVEL * most + _SPARE_BUCKETS + 1, np.uint32)
        _place(truth, scores, first_level, np.empty(_BATCH, np.int32), *placement)
        return task(placement, labels)

    parts = threads * -(-columns.truth.size // (_CELLS_PER_TASK * threads))
    return map_threads(place, _of_equal_cost(columns, parts), threads)


def _of_equal_cost(columns: Columns, parts: int) -> list[slice]:
    """The labels in at most this many slices, which take about as long as each other to place."""
    n_labels, n_rows = columns.truth.shape
    if parts == 1:
        return [slice(0, n_labels)]
    costs = [n_rows + _ROWS_PER_POSITIVE * n for n in columns.tally[:, POSITIVE].tolist()]
    middles = [end - cost / 2 for end, cost in zip(accumulate(costs), costs, strict=True)]
    edges = {bisect(middles, sum(costs) * part / parts) for part in range(parts + 1)}
    return [slice(*ends) for ends in pairwise(sorted(edges))]


def reduce_placements(columns: Columns, reduce: Callable[[Ints, Array, Floats], None]) -> Floats:
    """Each label's value, from the kernel `reduce(n_levels, sizes, values)`."""
    values = np.empty(len(columns.truth))
    map_placements(
        columns,
        lambda placed, labels: reduce(placed.n_levels, placed.sizes, values[labels]),
        slots=False,
    )
    return values


class PlacedLabels(NamedTuple):
    """Some consecutive labels, with the slot of every row."""

    truth: Array
    tally: Ints
    placement: Placement


def place_labels(columns: Columns) -> list[PlacedLabels]:
    """All the labels, in parts that threads can work on."""
    return map_placements(
        columns,
        lambda placed, labels: PlacedLabels(columns.truth[labels], columns.tally[labels], placed),
        slots=True,
    )


def totals_once(placed: PlacedLabels, weight: Floats | None) -> list[Totals]:
    """Each label's totals in a single lane, in which a row counts once, or by its weight."""
    every = []
    for truth, n_levels, _, sizes, slots in zip(placed.truth, *placed.placement, strict=True):
        if weight is not None:
            sizes = np.zeros((2 * n_levels + 1, 3))
            _weigh_slots(truth, slots, weight, sizes)
        totals = np.empty((3, n_levels + 1, 1))
        _total_slots(sizes, totals)
        every.append(Totals(*totals))
    return every


def rank_labels(placed: PlacedLabels) -> list[Ranking]:
    """Each label's rows in order of falling score, by a counting sort of their slots."""
    n_levels, _, sizes, slots = placed.placement
    rows = np.empty(slots.shape, np.uint32)
    steps = np.empty((len(rows), sizes.shape[1] // 2, 3), np.uint32)
    _sort_by_slot(placed.truth, n_levels, slots, sizes.copy(), rows, steps)
    return [
        Ranking(
            rows[label, :negatives],
            rows[label, negatives : negatives + positives],
            steps[label, : n_levels[label] + 1],
        )
        for label, (negatives, positives, *_) in enumerate(placed.tally.tolist())
    ]


@kernel(writes="levels")
def _collect_positives(truth: Array, scores: Array, levels: Array) -> None:
    for label in range(len(truth)):
        codes, of_label, found = truth[label], scores[label], levels[label]
        count, in_words = np.uint64(0), len(codes) // _WORD * _WORD
        for start in range(0, in_words, _WORD):
            left = ~differing(load(codes, start, _WORD), splat(np.uint8(POSITIVE), _WORD))
            while left:
                found[count] = of_label[np.uint64(start + lowest_bit(left))]
                count += np.uint64(1)
                left &= left - np.uint64(1)
        for row in range(in_words, len(codes)):
            found[count] = of_label[row]  # kept only if the count moves on, so there is no branch
            count += np.uint64(codes[row] == POSITIVE)
        for spare in range(count, np.uint64(len(found))):
            found[spare] = np.inf


@helper
def _keep_distinct(levels: Array, count: int) -> int:
    kept = min(count, 1)
    for i in range(1, count):
        if levels[i] != levels[i - 1]:
            levels[np.uint64(kept)] = levels[i]
            kept += 1
    for i in range(kept, count):
        levels[i] = np.inf
    return kept


@helper
def _key(score: Any, logarithmic: bool) -> Any:
    """A float's bits rise with it like a logarithm, which spreads out small probabilities."""
    narrow = np.float32(score)
    return np.float32(np.float32(narrow).view(np.int32)) if logarithmic else narrow


@helper
def _bucket(key: Any, low: Any, scale: Any, last: Any) -> Any:
    """Never falls as the key rises; nothing else about it matters for the result."""
    position = (key - low) * scale
    position = position if position > np.float32(0) else np.float32(0)
    return np.int32(position if position < last else last)


@helper
def _search(levels: Array, score: Any, start: Any, stop: Any) -> Any:
    while start < stop:
        middle = (start + stop) >> np.uint64(1)
        if levels[middle] < score:
            start = middle + np.uint64(1)
        else:
            stop = middle
    return start


@kernel(writes="first_level buckets n_levels levels sizes slots")
def _place(
    truth: Array,
    scores: Array,
    first_level: Array,
    buckets: Array,
    n_levels: Ints,
    levels: Array,
    sizes: Array,
    slots: Array,
) -> None:
    """Takes sorted positives in `levels` and their number in `n_levels`, and fills a Placement."""
    for label in range(len(truth)):
        rising, size = levels[label], sizes[label]
        count = n_levels[label] = _keep_distinct(rising, n_levels[label])
        for slot in range(2 * count + 2):
            size[slot, 0] = size[slot, 1] = size[slot, 2] = 0

        # The extreme levels are often outliers (0, or infinite), so they do not set the scale.
        lowest, highest = rising[min(1, count)], rising[max(count - 2, 0)]
        logarithmic = lowest > 1e-30 and highest > 8 * lowest
        n_buckets = min(_BUCKETS_PER_LEVEL * count + _SPARE_BUCKETS, 2**24)
        low, last = _key(lowest, logarithmic), np.float32(n_buckets - 1)
        scale = last / (_key(highest, logarithmic) - low)
        scale = scale if 0 < scale < np.inf else np.float32(0)
        for bucket in range(n_buckets + 1):
            first_level[bucket] = 0
        for i in range(count):
            first_level[_bucket(_key(rising[i], logarithmic), low, scale, last) + 1] = i + 1
        passed = np.uint32(0)
        for bucket in range(n_buckets + 1):
            passed = first_level[bucket] = max(passed, first_level[bucket])

        for start in range(0, truth.shape[1], _BATCH):
            batch, codes = scores[label][start : start + _BATCH], truth[label][start:]
            found = slots[label][start if slots.shape[1] == truth.shape[1] else 0 :]
            for row in range(len(batch)):
                buckets[row] = _bucket(_key(batch[row], logarithmic), low, scale, last)
            for row in range(len(batch)):
                score, start_at = batch[row], np.uint32(buckets[row])
                level = np.uint64(first_level[start_at])
                if rising[level + np.uint64(1)] <= score:  # seldom: the bucket has several levels
                    level = _search(rising, score, level, np.uint64(first_level[start_at + 1]))
                beyond = np.uint64(rising[level] <= score) + np.uint64(rising[level] < score)
                found[row] = level + level + beyond
            # A loop of its own: a store to an address that is slow to compute stalls later loads.
            for row in range(len(batch)):
                size[found[row], codes[row] if codes[row] < 2 else np.uint8(2)] += np.uint32(1)
        # An infinite score equals the padding, but belongs above the last level.
        for kind in range(3):
            size[2 * count, kind] += size[2 * count + 1, kind]
            size[2 * count + 1, kind] = 0


@kernel(writes="sizes")
def _weigh_slots(truth: Array, slots: Array, weight: Floats, sizes: Floats) -> None:
    top = np.uint32(len(sizes) - 1)
    for row in range(len(truth)):
        sizes[min(slots[row], top), min(truth[row], np.uint8(2))] += weight[row]


@kernel(writes="totals")
def _total_slots(sizes: Array, totals: Floats) -> None:
    n_levels = totals.shape[1] - 1
    negatives = positives = 0.0
    for step in range(n_levels + 1):
        slot = 2 * (n_levels - step)
        negatives += sizes[slot, NEGATIVE]
        totals[ABOVE, step, 0] = negatives
        if slot:
            negatives += sizes[slot - 1, NEGATIVE]
            positives += sizes[slot - 1, POSITIVE]
        totals[THROUGH, step, 0], totals[FOUND, step, 0] = negatives, positives


@kernel(writes="sizes rows steps")
def _sort_by_slot(
    truth: Array, n_levels: Ints, slots: Array, sizes: Array, rows: Array, steps: Array
) -> None:
    """rows: each label's negatives, its positives, then its dropped rows. `sizes` is used up."""
    for label in range(len(truth)):
        top, size = 2 * n_levels[label], sizes[label]
        negatives = positives = 0
        for slot in range(top, -1, -1):
            step = steps[label, (top - slot) // 2]
            if slot % 2:
                step[ABOVE] = negatives
            negatives += size[slot, NEGATIVE]
            positives += size[slot, POSITIVE]
            if slot % 2 or slot == 0:
                step[THROUGH], step[FOUND] = negatives, positives
        steps[label, n_levels[label], ABOVE] = negatives
        start = 0
        for kind in range(3):
            for slot in range(top, -1, -1):
                size[slot, kind], start = start, start + size[slot, kind]
        for row in range(truth.shape[1]):
            row_slot = min(slots[label, row], np.uint32(top))
            code = min(truth[label, row], np.uint8(2))
            rows[label, size[row_slot, code]] = row
            size[row_slot, code] += np.uint32(1)
