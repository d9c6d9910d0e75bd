"""The area under the ROC curve.

`auroc` checks its inputs and hands the measure `Auroc` to a Score. The Score asks the measure for
its estimate, which comes from the rows placed among the positives (`auroc_of_placement`). An
interval asks it for 64 resamples at a time, from a table of how often each patient is drawn
(`auroc_of_counts`, or `whole_area` where there are weights or large counts).
"""

import functools
import math
from typing import Any, NamedTuple, Unpack

import numpy as np

from fastcxr._runtime.arrays import aligned_empty
from fastcxr._runtime.errors import listing
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.simd import convert, join, load, prefetch, splat, store
from fastcxr._runtime.threads import per_thread
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.classification.inputs.codes import NEGATIVE, POSITIVE
from fastcxr.classification.inputs.keywords import with_input_options
from fastcxr.classification.inputs.prepare import (
    Columns,
    InputOptions,
    prepare,
)
from fastcxr.classification.ranking.placement import reduce_placements
from fastcxr.classification.ranking.ranked_measure import (
    Average,
    RankedMeasure,
    check_scores_rank,
    has_both_classes,
)
from fastcxr.classification.wording import LABEL_WORDS
from fastcxr.data.cohort import Cohort
from fastcxr.data.metrics import fraction, metric
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import LANES, Evaluator, Values
from fastcxr.stats.engine.sorted_scan import ABOVE, FOUND, THROUGH, Ranking, Totals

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
    def estimate_by_placement(self, columns: Columns) -> Floats:
        return reduce_placements(columns, auroc_of_placement)

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        values = np.empty(totals.found.shape[1])
        whole_area(*totals, values)
        return values

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        general = functools.cache(functools.partial(super().bind, group, n_groups))
        if self.columns.truth.size > MAX_ENTRIES:
            return general()
        walk = _walk(self.rankings, group.astype(np.uint32), n_groups)
        scratch = per_thread(lambda: scratch_for(n_groups + 1))

        def evaluate(table: Array) -> Values:
            packed, bits, in_run, before_run = scratch()
            assert len(table) == len(packed)
            if table.dtype != np.uint8 or pack(table, packed, bits) > MAX_COUNT:
                return general()(table)
            values, positives = np.empty((2, len(self.rankings), LANES))
            auroc_of_counts(packed, walk, in_run, before_run, values, positives)
            return self._averaged(values.T, positives.T)

        return evaluate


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
_RUN = 16
CHUNK = 128
_MAX_QUERIES = 2048

LOOKAHEAD = 48  # how far ahead a table's rows are requested from memory


class Walk(NamedTuple):
    """All labels' negatives end to end, and the points on the way where a positive is met."""

    negatives: Array  # groups; each label is padded with the empty group to whole chunks
    queries: Array  # (n, 3): a position in `negatives`, a positive's group, and 1 or 2
    starts: Ints  # (labels + 1, 2): where each label begins in the two arrays


def _walk(rankings: list[Ranking], group: Array, n_groups: int) -> Walk:
    # At least one spare position, for the positives below every negative.
    lengths = [(len(ranking.negatives) // CHUNK + 1) * CHUNK for ranking in rankings]
    negatives = np.full(sum(lengths) + LOOKAHEAD, n_groups, np.uint32)
    n_positives = sum(len(ranking.positives) for ranking in rankings)
    queries = np.zeros((2 * n_positives + LOOKAHEAD, 3), np.uint32)
    starts = [(0, 0)]
    for ranking, length in zip(rankings, lengths, strict=True):
        first, first_query = starts[-1]
        written = lay_out(*ranking, group, first, negatives, queries[first_query:])
        starts.append((first + length, first_query + written))
    return Walk(negatives, queries, np.array(starts))


@kernel(writes="negatives queries")
def lay_out(
    rows: Array,
    positives: Array,
    steps: Array,
    group: Array,
    first: int,
    negatives: Array,
    queries: Array,
) -> int:
    """Write one ranking into a Walk, its negatives from `first`; returns the queries written.

    A positive counts the negatives above it twice, or those above and those through it once each.
    """
    groups_of_negatives = negatives[first:]
    for i in range(len(rows)):
        groups_of_negatives[i] = group[rows[i]]
    count, found = 0, 0
    for step in steps:
        tied = step[THROUGH] > step[ABOVE]
        for side in range(2 if tied else 1):
            for i in range(found, step[FOUND]):
                queries[count, 0] = first + step[THROUGH if side else ABOVE]
                queries[count, 1], queries[count, 2] = group[positives[i]], 1 if tied else 2
                count += 1
        found = step[FOUND]
    return count


def scratch_for(n_table_rows: int) -> tuple[Array, Array, Array, Array]:
    """The arguments `packed` and `bits` of `pack`, then `in_run` and `before_run`."""
    space = aligned_empty((2 * CHUNK * LANES + (n_table_rows + 1) * PACKED,), np.uint8)
    in_run, before_run = space[: 2 * CHUNK * LANES].reshape(2, -1)
    rows = space[2 * CHUNK * LANES :].reshape(-1, PACKED)
    return rows[:-1], rows[-1], in_run, before_run.view(np.uint16)


@kernel(writes="packed bits")
def pack(table: Array, packed: Array, bits: Array) -> int:
    """table (groups, LANES) into packed (groups, PACKED). Returns a bound on the counts."""
    seen = splat(np.uint8(0), PACKED)
    for group in range(len(table)):
        low, high = load(table, group * LANES, PACKED), load(table, group * LANES + PACKED, PACKED)
        store(packed, group * PACKED, low | high * splat(np.uint8(MAX_COUNT + 1), PACKED))
        seen = seen | low | high
    store(bits, 0, seen)
    bound = 0
    for lane in range(PACKED):
        bound |= int(bits[lane])
    return bound


@helper
def _counts(packed: Array, group: Any) -> Any:
    both = load(packed, np.int64(group) * PACKED, PACKED)
    return join(both & splat(np.uint8(MAX_COUNT), PACKED), both >> splat(np.uint8(4), PACKED))


@kernel(writes="in_run before_run values weights")
def auroc_of_counts(
    packed: Array, walk: Walk, in_run: Array, before_run: Array, values: Floats, weights: Floats
) -> None:
    """Each label's AUROC and weight of positives in every lane, as (labels, LANES).

    For a chunk of negatives, running sums are stored without a branch; then the positives that
    lie in the chunk look theirs up. Scratch: in_run (CHUNK, LANES) uint8, before_run uint16.
    """
    negatives, queries, starts = walk
    for label in range(len(values)):
        passed = twice_found = splat(np.uint32(0), LANES)
        twice_lost = splat(np.uint64(0), LANES)
        query, last_query = np.uint64(starts[label, 1]), np.uint64(starts[label + 1, 1])
        for chunk in range(starts[label, 0], starts[label + 1, 0], CHUNK):
            in_chunk = splat(np.uint16(0), LANES)
            for run in range(CHUNK // _RUN):
                store(before_run, run * LANES, in_chunk)
                total = splat(np.uint8(0), LANES)
                for i in range(_RUN):
                    position = np.uint64(chunk + run * _RUN + i)
                    prefetch(packed, np.int64(negatives[position + np.uint64(LOOKAHEAD)]) * PACKED)
                    store(in_run, (run * _RUN + i) * LANES, total)
                    total += _counts(packed, negatives[position])
                in_chunk += convert(total, np.uint16)

            while query < last_query and queries[query, 0] < chunk + CHUNK:
                found, lost = splat(np.uint16(0), LANES), splat(np.uint32(0), LANES)
                pause = min(last_query, query + np.uint64(_MAX_QUERIES))
                while query < pause and queries[query, 0] < chunk + CHUNK:
                    prefetch(packed, np.int64(queries[query + np.uint64(LOOKAHEAD), 1]) * PACKED)
                    offset = np.int64(queries[query, 0]) - chunk
                    count = _counts(packed, queries[query, 1])
                    new = convert(count, np.uint16) * splat(np.uint16(queries[query, 2]), LANES)
                    ahead = convert(load(in_run, offset * LANES, LANES), np.uint16)
                    ahead += load(before_run, (offset >> 4) * LANES, LANES)
                    found += new
                    lost += convert(new * ahead, np.uint32)
                    query += np.uint64(1)
                twice_lost += convert(lost, np.uint64)
                twice_lost += convert(found, np.uint64) * convert(passed, np.uint64)
                twice_found += convert(found, np.uint32)
            passed += convert(in_chunk, np.uint32)

        twice_pairs = convert(twice_found, np.uint64) * convert(passed, np.uint64)
        twice_won = convert(twice_pairs - twice_lost, np.float64)
        store(values, label * LANES, twice_won / convert(twice_pairs, np.float64))
        store(weights, label * LANES, convert(twice_found, np.float64) / splat(2.0, LANES))
