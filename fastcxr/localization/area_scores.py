"""The scores that are made from the areas of an overlap."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_fraction
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats
from fastcxr.data.metrics import MetricInfo
from fastcxr.localization.candidates import Ratio
from fastcxr.localization.coverage import RowCoverage
from fastcxr.localization.protocols import Average, Skip
from fastcxr.localization.scoring import EMPTY_TRUTH, ScoredRows, with_count
from fastcxr.results.score import Score
from fastcxr.stats.measure import Values, ratio
from fastcxr.stats.sums import RowSums, Term, mean_of_first

# Fractional boxes that overlap by exactly T may compute to just beside it. Counts of pixels that
# differ from T at all differ by far more.
_ROUNDING = 1e-12

_WHY_SKIPPED = {
    "none": "",
    "empty_truth": EMPTY_TRUTH,
    "either_empty": "the true or the predicted region is empty",
    "both_empty": "the true and the predicted region are both empty",
}


def mean_ratio(
    info: MetricInfo,
    overlap: RowCoverage,
    kind: Ratio,
    average: Average | None,
    skip: Skip | None,
    both_empty: float | None,
    over_thresholds: bool | None,
) -> Score:
    """The mean over rows, and then over the cuts of the maps if there are several."""
    rows, views = overlap._rows, [overlap]
    over = rows.paper.over_cuts if over_thresholds is None else over_thresholds
    if over and len(overlap.thresholds) > 1:
        rows, views = rows.adding(over_thresholds=True), [*map(overlap.at, overlap.thresholds)]
    skip = _skip(rows, skip or (None if both_empty is None else "none"))
    empty: Any = np.column_stack([view._is_empty for view in views])
    skipped: Any = _skipped(skip, rows.true_area[:, None] == 0, empty)
    values = np.column_stack([view._per_row(kind) for view in views])
    vacant = (rows.true_area == 0)[:, None] & empty & ~skipped & ~rows.placed.hidden[:, None]
    if both_empty is not None and skip != "none":
        raise InputError(
            f"{option('skip', skip)} leaves out the rows that {option('both_empty')} is for. "
            "Pass one of the two.",
            kind="option",
        )
    both_empty = rows.paper.both_empty if both_empty is None else both_empty
    if both_empty is not None:
        values[vacant] = both_empty = check_fraction("both_empty", both_empty)
        rows = rows.adding(both_empty=both_empty)
    elif count := vacant.any(axis=1).sum():
        note = (
            f"{count:,} rows score 0 where both regions are empty. See {option('both_empty', 1)}."
        )
        rows = rows.adding(notes=[Message(note, "both_empty")])
    formula = mean_of_first if len(views) == 1 else _mean_of_means
    sums = RowSums(np.hstack([values * ~skipped, ~skipped]), formula)
    rows = rows.adding(tallies={"empty": empty.all(axis=1)}).with_skip(skip)
    return rows.score(info, sums, average, {_WHY_SKIPPED[skip]: skipped.all(axis=1)})


def _mean_of_means(sums: Floats) -> Floats:
    totals, counts = np.split(sums, 2, axis=-1)
    means: Floats = ratio(totals, counts).mean(axis=-1)
    return means


def pooled_ratio(
    info: MetricInfo, overlap: RowCoverage, kind: Ratio, average: Average | None, skip: Skip
) -> Score:
    """Areas are summed over the rows before they are divided."""
    shared, both = overlap.intersection, overlap.true_area + overlap.predicted_area
    statistics = np.column_stack([shared, both - shared if kind == "iou" else both / 2])
    sums = RowSums(statistics, undefined_when="every true and predicted region is empty")
    return _score(info, overlap, overlap._rows, sums, average, skip)


def share_of_hits(
    info: MetricInfo,
    overlap: RowCoverage,
    kind: Ratio,
    threshold: ArrayLike,
    strict: bool | None,
    average: Average | None,
    skip: Skip | None,
) -> Score:
    levels, rows = _at_levels(overlap._rows, threshold, strict)
    hits = passes(overlap._per_row(kind), levels, rows.settings["strict"])
    return _score(info, overlap, rows, _by_level(RowSums, hits, levels), average, skip)


def false_boxes(
    info: MetricInfo, overlap: RowCoverage, kind: Ratio, threshold: ArrayLike, strict: bool | None
) -> Score:
    boxes = overlap._only
    if boxes.boxes is None:
        raise InputError(
            f"False positives are counted in boxes. Use {option('protocol', 'wang')}, a "
            f"{option('region')} that gives boxes, or predicted boxes."
        )
    levels, rows = _at_levels(overlap._rows, threshold, strict)
    matched = passes(boxes.ratios(kind, overlap.true_area), levels, rows.settings["strict"])
    false = np.column_stack([boxes.unmatched(one, len(overlap)) for one in matched.T])
    sums = _by_level(FalsePositives, false, levels)
    return _score(info, overlap, rows, sums, "micro", rows.skip_by_truth)


class FalsePositives(RowSums):
    """A label's false boxes over the rows of all labels, so that the labels add up."""

    def terms(self) -> Iterator[Term]:
        yield from super().terms()
        yield np.flatnonzero(self.statistics[:, 1]), None

    def formula(self, sums: Floats) -> Values:
        false, rows = sums[:, :-1:2], sums[:, -1]
        per_label = ratio(false[:, : self.n_labels], rows[:, None])
        return Values(per_label, pooled=ratio(np.ascontiguousarray(false).sum(axis=1), rows))


def as_levels(threshold: ArrayLike, name: str = "threshold") -> tuple[float, ...]:
    given = np.asarray(threshold).ravel().tolist()
    if not given:
        raise InputError(f"{option(name)} is empty. Pass one or more numbers, such as 0.5.")
    return tuple(dict.fromkeys(round(check_fraction(name, one), 12) for one in given))


def passes(values: Array, levels: tuple[float, ...], strict: bool) -> Bools:
    """(..., levels): whether each value is a hit at each T."""
    hits: Bools = values[..., None] > np.array(levels) + (_ROUNDING if strict else -_ROUNDING)
    return hits


def _at_levels(
    rows: ScoredRows, threshold: ArrayLike, strict: bool | None
) -> tuple[tuple[float, ...], ScoredRows]:
    levels, strict = as_levels(threshold), rows.paper.strict if strict is None else bool(strict)
    if len(levels) == 1:
        return levels, rows.adding(strict=strict, at=levels[0])
    return levels, rows.adding(strict=strict, mean_over=list(levels))


def _by_level(kind: type[RowSums], values: Array, levels: tuple[float, ...]) -> RowSums:
    each = {level: with_count(hits) for level, hits in zip(levels, values.T, strict=True)}
    return kind(with_count(values.mean(axis=1)), by_threshold=each)


def _score(
    info: MetricInfo,
    overlap: RowCoverage,
    rows: ScoredRows,
    sums: RowSums,
    average: Average | None,
    skip: Skip | None,
) -> Score:
    skip, empty = _skip(rows, skip), overlap._is_empty
    skipped = {_WHY_SKIPPED[skip]: _skipped(skip, rows.true_area == 0, empty)}
    return rows.adding(tallies={"empty": empty}).with_skip(skip).score(info, sums, average, skipped)


def _skip(rows: ScoredRows, skip: Skip | None) -> Skip:
    check_choice("skip", skip, (*get_args(Skip), None))
    skip = skip or rows.usual_skip
    if skip in ("none", "both_empty"):
        rows.check_false_regions_are_known()
    return skip


def _skipped(skip: Skip, no_truth: Bools, empty: Bools) -> Bools:
    rules = {
        "empty_truth": no_truth,
        "either_empty": no_truth | empty,
        "both_empty": no_truth & empty,
    }
    return np.broadcast_to(rules.get(skip, False), empty.shape)
