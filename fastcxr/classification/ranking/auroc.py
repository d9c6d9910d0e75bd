"""The area under the ROC curve.

`auroc` checks its inputs and hands the measure `Auroc` to a Score. The Score asks the measure for
its estimate, which comes from the rows placed among the positives (`auroc_of_placement`). An
interval asks it for 64 resamples at a time, from a table of how often each patient is drawn
(`auroc_of_counts`, or `whole_area` where there are weights or large counts).
"""

import functools
import itertools
import math
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastcxr._runtime.arrays import aligned_empty
from fastcxr._runtime.errors import listing
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import join, load, prefetch, splat, store, widen
from fastcxr._runtime.threads import map_threads, per_thread
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.keywords import with_input_options
from fastcxr.classification.inputs.prepare import (
    InputOptions,
    prepare,
)
from fastcxr.classification.ranking.placement import PlacedLabels
from fastcxr.classification.ranking.ranked_measure import (
    Average,
    RankedMeasure,
    check_scores_rank,
    for_cells,
    has_both_classes,
)
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import fraction, metric
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import LANES, Evaluator, ManyBlocks, Values, evaluate_blocks
from fastcxr.stats.engine.sorted_scan import Totals

# An area under the first number is suspect if it is the second many standard errors from chance.
_SUSPECT = ((0.4, 4), (0.1, 2))

AUROC = fraction("auroc", "AUROC", words=LABEL_WORDS, reference="Hanley and McNeil 1982")


@metric(AUROC)
@with_input_options()
def auroc(
    y_true: Cohort | ArrayLike,
    y_score: str | ArrayLike = None,
    *,
    average: Average = "macro",
    **options: Unpack[InputOptions],
) -> Score:
    """The area under the ROC curve: the chance that a positive outscores a negative.

    A tie counts half. An area far below 0.5 gets a warning, and is never flipped.

    Returns
    -------
    Score
        A value for each label, and their average.

    References
    ----------
    Hanley and McNeil (1982), Radiology 143:29-36.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]).value
    0.75
    """
    inputs = check_scores_rank(prepare(y_true, y_score, **options))
    score = inputs.score(AUROC, Auroc(inputs.columns, average), average=average)
    if backwards := _far_below_chance(score):
        problem = (
            f"The AUROC is far below 0.5 for {listing(backwards, 14)}. Check that a higher score "
            "means positive, and that the columns of the truth and the scores match."
        )
        return score._changed(notes=inputs.with_warning(problem, "implausible").notes)
    return score


def _far_below_chance(score: Score) -> list[str]:
    """The labels whose AUROC is too low for scores that are merely useless."""
    found = []
    for position, area in enumerate(score.per_label.tolist()):
        if area < 0.5:
            n, positives = (int(score.counts[name][position]) for name in ("n", "positives"))
            chance_error = math.sqrt((n + 1) / (12 * positives * (n - positives)))  # Mann-Whitney
            if any(area < min(low, 0.5 - errors * chance_error) for low, errors in _SUSPECT):
                found.append(repr(score.labels[position]))
    return found


class Auroc(RankedMeasure):
    def estimate(self) -> Values:
        return self.estimate_by(auroc_of_placement)

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        values = np.empty(totals.found.shape[1])
        whole_area(*totals, values)
        return values

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        general = functools.cache(functools.partial(super().bind, group, n_groups))
        if self.columns.truth.size > MAX_ENTRIES:
            return general()
        walk = _walk(self.placed, group.astype(np.uint32), n_groups, self.columns.threads)
        scratch = per_thread(lambda: Scratch.of(n_groups + 1))

        def evaluate(tables: Array) -> Values:
            assert tables.shape[1] == n_groups + 1
            values, positives = np.empty((2, len(walk.bounds), len(tables) * LANES))
            is_narrow = tables.dtype == np.uint8
            if is_narrow and auroc_of_counts(tables, walk, scratch(), values, positives):
                return self._averaged(values.T, positives.T)
            return evaluate_blocks(general(), tables)

        return ManyBlocks(evaluate)


@kernel(writes="values")
def auroc_of_placement(n_levels: Ints, sizes: Array, values: Floats) -> None:
    """Counts twice the Mann-Whitney U, in integers."""
    for label in range(len(values)):
        size = sizes[label]
        negatives, positives, twice_won = np.int64(size[0, NEGATIVE]), np.int64(0), np.int64(0)
        for level in range(n_levels[label]):
            tied, here = np.int64(size[2 * level + 1, NEGATIVE]), size[2 * level + 1, POSITIVE]
            twice_won += np.int64(here) * (2 * negatives + tied)
            negatives += tied + size[2 * level + 2, NEGATIVE]
            positives += here
        values[label] = np.float64(twice_won) / np.float64(2 * negatives * positives)


@kernel(writes="values")
def whole_area(above: Array, through: Array, found: Array, values: Floats) -> None:
    negatives, positives = through[-1], found[-1]
    for lane in range(len(values)):
        values[lane] = 0.0
    for step in range(len(found) - 1):
        before = found[step - 1] if step else found[0]
        for lane in range(len(values)):
            new = np.float64(found[step, lane]) - (before[lane] if step else 0.0)
            beaten = np.float64(negatives[lane] - above[step, lane])
            beaten += negatives[lane] - through[step, lane]
            values[lane] += new / positives[lane] * beaten
    for lane in range(len(values)):
        share = min(values[lane] / (2.0 * negatives[lane]), 1.0)
        values[lane] = share if has_both_classes(through, found, lane) else np.nan


# `auroc_of_counts` needs counts of at most 15, which fails for one drawn count in 5e13.
# Then two counts share a byte, which keeps twice as many groups in the cache; 16 add up in a
# uint8; a chunk's 128 fit 11 bits, and times twice a count a uint16; 2048 doubled counts fit a
# uint16; and 2**27 entries, doubled, fit a uint32.
MAX_COUNT = 15
MAX_ENTRIES = 2**27
PACKED = LANES // 2
_STRIDE = 4  # negatives between two running sums, of which the storing is the slow part
_RUN = 16
CHUNK = 128
_MAX_QUERIES = 2048

_ABOVE_SLOT = 2  # beside where a slot's next negative and positive go: the negatives above it
LOOKAHEAD = 48  # how far ahead a table's rows are requested from memory


class Walk(NamedTuple):
    """All labels' negatives end to end, and the points on the way where a positive is met."""

    negatives: Array  # groups; the empty one pads each slot to strides, and each label to chunks
    queries: Array  # (n, 3): a position in `negatives`, a positive's group, and 1 or 2
    bounds: Ints  # (labels, 4): where each label begins and ends in `negatives`, then in `queries`


def _walk(parts: list[PlacedLabels], group: Array, n_groups: int, threads: int) -> Walk:
    tally = np.concatenate([part.tally for part in parts])
    n_negatives, n_positives = tally[:, NEGATIVE], tally[:, POSITIVE]
    padded = n_negatives + (_STRIDE - 1) * np.minimum(n_negatives, 2 * n_positives + 1)
    room = np.array([(padded // CHUNK + 1) * CHUNK, 2 * n_positives]).T
    ends = room.cumsum(axis=0)
    bounds = np.empty((len(tally), 4), np.int64)
    bounds[:, 0::2], bounds[:, 1::2] = ends - room, ends
    negatives = np.full(ends[-1, 0] + LOOKAHEAD, n_groups, np.uint32)
    queries = np.zeros((ends[-1, 1] + LOOKAHEAD, 3), np.uint32)
    firsts = [0, *itertools.accumulate(len(part.truth) for part in parts)]

    def lay_out_part(number: int) -> None:
        part, labels = parts[number], slice(*firsts[number : number + 2])
        n_levels, _, sizes, slots = part.placement
        cursors = np.empty((sizes.shape[1], 3), np.uint32)
        lay_out(
            part.truth,
            n_levels,
            sizes,
            slots,
            for_cells(group, part),
            cursors,
            negatives,
            queries,
            bounds[labels],
        )

    map_threads(lay_out_part, range(len(parts)), threads)
    return Walk(negatives, queries, bounds)


@helper
def _in_strides(n_negatives: Any) -> Any:
    return (np.int64(n_negatives) + _STRIDE - 1) & -_STRIDE


@kernel(writes="cursors negatives queries bounds")
def lay_out(
    truth: Array,
    n_levels: Ints,
    sizes: Array,
    slots: Array,
    group: Array,
    cursors: Array,
    negatives: Array,
    queries: Array,
    bounds: Ints,
) -> None:
    """Write some labels into a Walk, by a counting sort of their slots, and set where they end.

    A positive counts the negatives above it twice, or those above and those through it once each.
    """
    for label in range(len(truth)):
        position, query = bounds[label, 0], bounds[label, 2]
        top = np.uint32(2 * n_levels[label])
        for from_top in range(top + 1):
            slot = np.uint64(top - from_top)
            cursors[slot, NEGATIVE] = cursors[slot, _ABOVE_SLOT] = position
            cursors[slot, POSITIVE] = query
            position += _in_strides(sizes[label, slot, NEGATIVE])
            query += sizes[label, slot, POSITIVE] * (2 if sizes[label, slot, NEGATIVE] else 1)
        # One spare position, for the positives below every negative.
        bounds[label, 1], bounds[label, 3] = position + 1, query
        for row in range(truth.shape[1]):
            slot = np.uint64(slots[label, row] if slots[label, row] < top else top)
            if truth[label, row] == NEGATIVE:
                negatives[cursors[slot, NEGATIVE]] = group[row]
                cursors[slot, NEGATIVE] += np.uint32(1)
            elif truth[label, row] == POSITIVE:
                at, tied = cursors[slot, POSITIVE], sizes[label, slot, NEGATIVE]
                cursors[slot, POSITIVE] += np.uint32(1)
                above = cursors[slot, _ABOVE_SLOT]
                queries[at, 0], queries[at, 1], queries[at, 2] = above, group[row], 1 if tied else 2
                if tied:
                    at, through = at + sizes[label, slot, POSITIVE], above + _in_strides(tied)
                    queries[at, 0], queries[at, 1], queries[at, 2] = through, group[row], 1


class Scratch(NamedTuple):
    """What one thread needs to run `auroc_of_counts`."""

    packed: Array  # (groups + 1, PACKED): two counts in each byte
    bits: Array  # (PACKED,): all the counts of a lane, joined by "or"
    in_run: Array  # (strides, LANES) uint8: the negatives since the start of a run
    before_run: Array  # (runs, LANES) uint16: those since the start of the chunk
    totals: Array  # (3, LANES) uint64: twice the pairs lost, twice the positives, the negatives

    @classmethod
    def of(cls, n_table_rows: int) -> "Scratch":
        return cls(
            aligned_empty((n_table_rows, PACKED), np.uint8),
            np.empty(PACKED, np.uint8),
            aligned_empty((CHUNK // _STRIDE, LANES), np.uint8),
            aligned_empty((CHUNK // _RUN, LANES), np.uint16),
            np.empty((3, LANES), np.uint64),
        )


@helper
def _pack(tables: Array, block: int, packed: Array, bits: Array) -> bool:
    """One table (groups, LANES) into packed (groups, PACKED); False if a count is too large."""
    seen = splat(np.uint8(0), PACKED)
    for group in range(len(packed)):
        start = (block * len(packed) + group) * LANES
        low, high = load(tables, start, PACKED), load(tables, start + PACKED, PACKED)
        store(packed, group * PACKED, low | high * splat(np.uint8(MAX_COUNT + 1), PACKED))
        seen = seen | low | high
    store(bits, 0, seen)
    fits = True
    for lane in range(PACKED):
        fits &= bits[lane] <= MAX_COUNT
    return fits


@helper
def _counts(packed: Array, group: Any) -> Any:
    both = load(packed, np.int64(group) * PACKED, PACKED)
    return join(both & splat(np.uint8(MAX_COUNT), PACKED), both >> splat(np.uint8(4), PACKED))


@kernel(writes="scratch values weights")
def auroc_of_counts(
    tables: Array, walk: Walk, scratch: Scratch, values: Floats, weights: Floats
) -> bool:
    """Each label's AUROC and weight of positives, as (labels, replicates); False if it gave up.

    For a chunk of negatives, running sums are stored without a branch; then the positives that
    lie in the chunk look theirs up.
    """
    negatives, queries, bounds = walk
    packed, bits, in_run, before_run, totals = scratch
    for task in range(len(tables) * len(values)):
        block, label = task // len(values), task % len(values)
        if label == 0 and not _pack(tables, block, packed, bits):
            return False
        passed = twice_found = splat(np.uint32(0), LANES)
        twice_lost = splat(np.uint64(0), LANES)
        query, last_query = np.uint64(bounds[label, 2]), np.uint64(bounds[label, 3])
        for chunk in range(bounds[label, 0], bounds[label, 1], CHUNK):
            in_chunk = splat(np.uint16(0), LANES)
            for run in range(len(before_run)):
                store(before_run, run * LANES, in_chunk)
                total = splat(np.uint8(0), LANES)
                for stride in range(_RUN // _STRIDE):
                    store(in_run, (run * (_RUN // _STRIDE) + stride) * LANES, total)
                    for i in range(_STRIDE):
                        at = np.uint64(chunk + run * _RUN + stride * _STRIDE + i)
                        prefetch(packed, np.int64(negatives[at + np.uint64(LOOKAHEAD)]) * PACKED)
                        total += _counts(packed, negatives[at])
                in_chunk += widen(total)

            while query < last_query and queries[query, 0] < chunk + CHUNK:
                found, lost = splat(np.uint16(0), LANES), splat(np.uint32(0), LANES)
                pause = query + np.uint64(_MAX_QUERIES)
                pause = pause if pause < last_query else last_query
                while query < pause and queries[query, 0] < chunk + CHUNK:
                    prefetch(packed, np.int64(queries[query + np.uint64(LOOKAHEAD), 1]) * PACKED)
                    offset = np.int64(queries[query, 0]) - chunk
                    count = _counts(packed, queries[query, 1])
                    new = widen(count) * splat(np.uint16(queries[query, 2]), LANES)
                    ahead = widen(load(in_run, offset * (LANES // _STRIDE), LANES))
                    ahead += load(before_run, (offset >> 4) * LANES, LANES)
                    found += new
                    lost += widen(new * ahead)
                    query += np.uint64(1)
                twice_lost += widen(lost) + widen(widen(found)) * widen(passed)
                twice_found += widen(found)
            passed += widen(in_chunk)

        store(totals, 0, twice_lost)
        store(totals, LANES, widen(twice_found))
        store(totals, 2 * LANES, widen(passed))
        for position in range(LANES):
            lane = block * LANES + position % 8 * 8 + position // 8  # as widening thrice left it
            twice_pairs = np.int64(totals[1, position] * totals[2, position])
            values[label, lane] = (twice_pairs - np.int64(totals[0, position])) / twice_pairs
            weights[label, lane] = np.int64(totals[1, position]) / 2
    return True
