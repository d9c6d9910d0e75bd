"""The ranked-scan shape: one walk down presorted entries serves every replicate in a block."""

from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import convert, load, prefetch, splat, store
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.stats.measure import LANES

# This many uint8 counts always fit a uint16.
_RUN_LIMIT = 256

# How far ahead a table's rows are requested from memory.
_LOOKAHEAD = 32

ABOVE, THROUGH, FOUND = 0, 1, 2


class Ranking(NamedTuple):
    """Positive and negative entries by falling score, each naming the row that it counts as.

    A step is a score that some positive has. For step k, `steps[k, ABOVE]` negatives score
    higher, `steps[k, THROUGH]` negatives score at least as high, and so do `steps[k, FOUND]`
    positives. A last step, with no positives of its own, closes the ranking below every score.
    """

    negatives: Array  # uint32
    positives: Array  # uint32
    steps: Array  # (steps, 3) uint32

    @classmethod
    def of_sorted(cls, rows: Ints, positive: Bools, scores: Array | None = None) -> "Ranking":
        """From entries in order of falling score. Without `scores`, no two entries are tied."""
        levels = np.arange(len(rows), dtype=np.float64) if scores is None else scores
        n_positives = np.count_nonzero(positive)
        negatives = np.empty(len(rows) - n_positives, np.uint32)
        positives = np.empty(n_positives, np.uint32)
        steps = np.empty((n_positives + 1, 3), np.uint32)
        n_steps = _split(rows, positive, levels, negatives, positives, steps)
        return cls(negatives, positives, steps[:n_steps])

    def regrouped(self, group: Array) -> "Ranking":
        """With each row replaced by its group; `group` is uint32."""
        return Ranking(group.take(self.negatives), group.take(self.positives), self.steps)

    def totals(self, table: Array) -> "Totals":
        """The weight of the entries that each step has passed, in each lane of `table`."""
        tied = not np.array_equal(self.steps[:, ABOVE], self.steps[:, THROUGH])
        through = running_totals(table, self.negatives, self.steps[:, THROUGH])
        above = running_totals(table, self.negatives, self.steps[:, ABOVE]) if tied else through
        return Totals(above, through, running_totals(table, self.positives, self.steps[:, FOUND]))


class Totals(NamedTuple):
    """A ranking's steps in each replicate, as (steps, LANES). The last row holds the totals."""

    above: Floats  # false positives just before the step
    through: Floats  # false positives, and
    found: Floats  # true positives, with the threshold at the step


def running_totals(table: Array, entries: Array, stops: Array) -> Floats:
    """For each of the rising `stops`, the sum of `table[entries[:stop]]`, as (stops, LANES)."""
    totals = np.empty((len(stops), LANES))
    accumulate = _running_narrow if table.dtype == np.uint8 else _running_wide
    accumulate(table, entries, np.ascontiguousarray(stops, np.uint32), totals)
    return totals


@helper
def _add_rows(table: Array, entries: Array, start: Any, stop: Any) -> Any:
    """The sum of the uint8 rows `table[entries[start:stop]]`, as uint32 lanes."""
    position, end, last = np.uint64(start), np.uint64(stop), np.uint64(len(entries) - 1)
    total = splat(np.uint32(0), LANES)
    while position < end:
        pause = min(end, position + np.uint64(_RUN_LIMIT))
        run = splat(np.uint16(0), LANES)
        for i in range(position, pause):
            prefetch(table, np.int64(entries[min(i + np.uint64(_LOOKAHEAD), last)]) * LANES)
            run += convert(load(table, np.int64(entries[i]) * LANES, LANES), np.uint16)
        total += convert(run, np.uint32)
        position = pause
    return total


@kernel(writes="totals")
def _running_narrow(table: Array, entries: Array, stops: Array, totals: Floats) -> None:
    total, position = splat(0.0, LANES), 0
    for step in range(len(stops)):
        while position < stops[step]:
            pause = min(int(stops[step]), position + 2**23)  # 255 * 2**23 fits an int32
            total += convert(
                convert(_add_rows(table, entries, position, pause), np.int32), np.float64
            )
            position = pause
        store(totals, step * LANES, total)


@kernel(writes="totals")
def _running_wide(table: Floats, entries: Array, stops: Array, totals: Floats) -> None:
    total, position = splat(0.0, LANES), 0
    for step in range(len(stops)):
        while position < stops[step]:
            total += load(table, np.int64(entries[position]) * LANES, LANES)
            position += 1
        store(totals, step * LANES, total)


@kernel(writes="negatives positives steps")
def _split(
    rows: Ints, positive: Bools, levels: Array, negatives: Array, positives: Array, steps: Array
) -> int:
    n_negatives = n_positives = n_steps = above = found = 0
    for i in range(len(rows)):
        if positive[i]:
            positives[np.uint64(n_positives)] = rows[i]
            n_positives += 1
        else:
            negatives[np.uint64(n_negatives)] = rows[i]
            n_negatives += 1
        if i + 1 == len(rows) or levels[np.uint64(i + 1)] != levels[i]:
            if n_positives > found:
                steps[n_steps, ABOVE], steps[n_steps, THROUGH] = above, n_negatives
                steps[n_steps, FOUND] = n_positives
                n_steps += 1
            above, found = n_negatives, n_positives
    steps[n_steps, ABOVE] = steps[n_steps, THROUGH] = n_negatives
    steps[n_steps, FOUND] = n_positives
    return n_steps + 1
