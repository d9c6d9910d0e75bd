"""The ranked-scan shape: one walk down presorted entries serves every replicate in a block."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.arrays import aligned_empty
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.simd import convert, load, prefetch, splat, store
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.stats.engine.measure import FLOAT_LANES, LANES, Evaluator, ManyBlocks, Values

# This many uint8 counts always fit a uint16, and this many an int32.
_RUN_LIMIT = 256
_MAX_NARROW = 2**23

# How far ahead a table's rows are requested from memory.
_LOOKAHEAD = 32

# Over all the tables of one call, whose totals then take 1.5 MB.
_STEPS_AT_ONCE = 2048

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
        return self.totals_into(np.empty((3, len(self.steps), LANES)), table[None])

    def totals_into(
        self, space: Array, tables: Array, weights: tuple[Floats, Floats] | None = None
    ) -> "Totals":
        """The same for several tables, written to `space` (3, steps, tables * LANES)."""
        of_negatives, of_positives = weights or (None, None)
        _accumulate(tables, self.negatives, of_negatives, self.steps, ABOVE, space[:FOUND])
        _accumulate(tables, self.positives, of_positives, self.steps, FOUND, space[FOUND:])
        return Totals(*space)


class Totals(NamedTuple):
    """A ranking's steps in each replicate, as (steps, lanes). The last row holds the totals."""

    above: Array  # false positives just before the step
    through: Array  # false positives, and
    found: Array  # true positives, with the threshold at the step


class Scanner:
    """The totals of several rankings, for as many tables at once as fit in the cache."""

    def __init__(self, rankings: Sequence[Ranking], group: Ints, weight: Floats | None) -> None:
        narrow = group.astype(np.uint32)
        self._rankings = [ranking.regrouped(narrow) for ranking in rankings]
        self._weights = [
            None
            if weight is None
            else (weight.take(ranking.negatives), weight.take(ranking.positives))
            for ranking in rankings
        ]
        longest = max(max(len(ranking.negatives), len(ranking.positives)) for ranking in rankings)
        self._whole_numbers = weight is None and longest <= _MAX_NARROW
        self._most_steps = max(len(ranking.steps) for ranking in rankings)

    def evaluator(self, reduce: Callable[[Iterator[Totals], Array], Values]) -> Evaluator:
        """From `reduce(each ranking's totals, the tables that they are of)`."""
        at_once = max(_STEPS_AT_ONCE // self._most_steps, 1)

        def of_tables(tables: Array) -> Values:
            batches = [tables[first : first + at_once] for first in range(0, len(tables), at_once)]
            parts = [reduce(self._totals(batch), batch) for batch in batches]
            if len(parts) == 1:
                return parts[0]
            values = parts[0].blank(len(tables) * LANES)
            for number, part in enumerate(parts):
                values.put(number * at_once * LANES, part)
            return values

        return ManyBlocks(of_tables)

    def _totals(self, tables: Array) -> Iterator[Totals]:
        """Each ranking's totals, which hold until the next are asked for."""
        lanes = len(tables) * LANES
        # Half the memory, so twice as much is in the cache.
        dtype = np.int32 if self._whole_numbers and tables.dtype == np.uint8 else np.float64
        space = aligned_empty((3 * lanes * self._most_steps,), dtype)
        for ranking, weights in zip(self._rankings, self._weights, strict=True):
            of_ranking = space[: 3 * lanes * len(ranking.steps)].reshape(3, -1, lanes)
            yield ranking.totals_into(of_ranking, tables, weights)


def running_totals(table: Array, entries: Array, stops: Array) -> Floats:
    """For each of the rising `stops`, the sum of `table[entries[:stop]]`, as (stops, LANES)."""
    totals = np.empty((len(stops), LANES))
    _accumulate(table[None], entries, None, stops.astype(np.uint32).reshape(-1, 1), 0, totals[None])
    return totals


def _accumulate(
    tables: Array, entries: Array, weights: Floats | None, stops: Array, first: int, totals: Array
) -> None:
    """totals[k, step] = the sum over `entries[: stops[step, first + k]]`; stops rise row by row.

    The tables' lanes lie side by side in the last axis.
    """
    if weights is None and tables.dtype == np.uint8 and len(entries) <= _MAX_NARROW:
        _running_narrow(tables, entries, stops, first, totals)
    else:
        _running_wide(
            tables, entries, np.empty(0) if weights is None else weights, stops, first, totals
        )


@kernel(writes="totals")
def _running_narrow(tables: Array, entries: Array, stops: Array, first: int, totals: Array) -> None:
    last = np.uint64(max(len(entries) - 1, 0))
    for block in range(len(tables)):
        table = tables[block]
        total, position = splat(np.int32(0), LANES), np.uint64(0)
        for step in range(len(stops)):
            for kind in range(len(totals)):
                stop = np.uint64(stops[step, first + kind])
                while position < stop:
                    pause = min(stop, position + np.uint64(_RUN_LIMIT))
                    run = splat(np.uint16(0), LANES)
                    for i in range(position, pause):
                        ahead = entries[min(i + np.uint64(_LOOKAHEAD), last)]
                        prefetch(table, np.int64(ahead) * LANES)
                        run += convert(load(table, np.int64(entries[i]) * LANES, LANES), np.uint16)
                    total += convert(run, np.int32)
                    position = pause
                cell = (kind * len(stops) + step) * len(tables) + block
                store(totals, cell * LANES, convert(total, totals.dtype.type))


@kernel(writes="totals")
def _running_wide(
    tables: Array, entries: Array, weights: Floats, stops: Array, first: int, totals: Floats
) -> None:
    last = np.uint64(max(len(entries) - 1, 0))
    for part in range(len(tables) * (LANES // FLOAT_LANES)):
        block, first_lane = part * FLOAT_LANES // LANES, part * FLOAT_LANES % LANES
        table = tables[block]
        total, position = splat(0.0, FLOAT_LANES), np.uint64(0)
        for step in range(len(stops)):
            for kind in range(len(totals)):
                stop = np.uint64(stops[step, first + kind])
                for i in range(position, stop):
                    prefetch(table, np.int64(entries[min(i + np.uint64(_LOOKAHEAD), last)]) * LANES)
                    counts = load(table, np.int64(entries[i]) * LANES + first_lane, FLOAT_LANES)
                    weight = splat(weights[i] if len(weights) else 1.0, FLOAT_LANES)
                    total += convert(counts, np.float64) * weight
                position = max(position, stop)
                cell = (kind * len(stops) + step) * len(tables) + block
                store(totals, cell * LANES + first_lane, total)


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
