"""Paired comparison of two scores on the same resamples."""

from concurrent.futures import Executor

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.ids import first_difference
from fastcxr._runtime.types import ArrayLike, Progress
from fastcxr.stats.bootstrap import DEFAULT_RESAMPLES, Undefined, combine, resample
from fastcxr.stats.draws import Seed
from fastcxr.stats.engine import Workers
from fastcxr.stats.estimate import Estimate
from fastcxr.stats.formulas import Adjustment, Alternative, Method
from fastcxr.stats.interval import Interval
from fastcxr.stats.options import IntervalOptions
from fastcxr.stats.rows import Design, Rows
from fastcxr.stats.score import Score


def compare(
    first: Score,
    second: Score,
    *,
    groups: ArrayLike = None,
    strata: ArrayLike = None,
    n_resamples: int = DEFAULT_RESAMPLES,
    rng: Seed = None,
    confidence_level: float = 0.95,
    method: Method = "percentile",
    alternative: Alternative = "two-sided",
    simultaneous: bool = False,
    adjust: Adjustment | None = None,
    margin: float | None = None,
    undefined: Undefined = "skip_label",
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Interval:
    """`first` minus `second`, with intervals and p-values from shared resamples.

    The scores must have the same `row_ids`: two models, a model and a reader, or two subgroups
    from `Score.by`. Labels are matched by name, and the average covers those defined on both
    sides. The other options are those of `Score.bootstrap`.

    Parameters
    ----------
    method : as in `Score.bootstrap`, less "logit"
        The default is "percentile", whose limits agree with the p-value.
    adjust : "holm", "bh" (Benjamini-Hochberg) or None
        The adjustment of the labels' p-values for their number.
    margin : float
        Also test that `first` is not worse than `second` by this much or more, at the level of
        one tail of the interval (2.5% by default).

    Examples
    --------
    >>> import fastcxr as fx
    >>> auc = fx.auroc([0, 1] * 20, range(40))
    >>> same = fx.compare(auc, auc, rng=0)
    >>> same.value, same.p_value
    (0.0, 1.0)
    """
    options = IntervalOptions(confidence_level, method, alternative, simultaneous, adjust, margin)
    difference = Difference(first, second)
    return resample(
        difference,
        [score._side for score in difference.scores],
        Design.of(_coarser(first._rows, second._rows), groups, strata),
        options,
        Workers(n_threads, executor, progress),
        n_resamples=n_resamples,
        rng=rng,
        undefined=undefined,
    )


class Difference(Estimate):
    """The estimate of a comparison, and its two scores over the labels they share."""

    scores: tuple[Score, Score]

    def __init__(self, first: Score, second: Score) -> None:
        _check_same_rows(first, second)
        notes = [*first._own_notes, *second._own_notes]
        unshared = sorted(set(first.labels) ^ set(second.labels))
        if unshared and len(first.labels) == len(second.labels) == 1:
            notes.append(f"This is label {first.labels[0]!r} minus label {second.labels[0]!r}.")
        elif unshared:
            notes.append(f"Left out, on one side only: {listing(unshared, 14)}.")
        first, second = _over_shared_labels(first, second)
        notes += [*first._omissions(), *second._omissions()]
        sides = [first._side, second._side]
        values = combine(sides, [side.estimate for side in sides], "skip_label")[0]
        defined = int(np.count_nonzero(~np.isnan(values[:-1])))
        if defined < len(first.labels) and first._is_mean():
            notes.append(
                f"The average covers the {defined} of {len(first.labels)} labels that are defined "
                "on both sides."
            )
        same_metric = first.metric == second.metric
        self._set(metric=first.metric if same_metric else f"{first.metric} - {second.metric}")
        self._set(value=float(values[-1]), per_label=values[:-1], labels=first.labels)
        self._set(scores=(first, second), notes=list(dict.fromkeys(notes)))
        self._set(settings={"comparison": "first minus second", **_settings(first, second)})
        self._count(first, second)

    def _count(self, first: Score, second: Score) -> None:
        """Counts over the rows that either side uses; those the sides differ on are left out."""
        ones, others = first._rows.used, second._rows.used
        used = None if ones is None or others is None else ones | others
        counts, other_counts = first._measure.counts(used), second._measure.counts(used)
        shared = {
            name: values
            for name, values in counts.items()
            if name in other_counts and np.array_equal(values, other_counts[name])
        }
        self._set(counts=shared, n_rows=first._rows.n if used is None else int(used.sum()))


def _check_same_rows(first: Score, second: Score) -> None:
    for score in (first, second):
        if not isinstance(score, Score):
            raise InputError(
                f"A comparison takes two Scores, not {type(score).__name__}. Pass what a metric "
                "such as fx.auroc returns."
            )
    ones, others = first.row_ids, second.row_ids
    if len(ones) != len(others):
        problem = f"{len(ones):,} and {len(others):,} rows"
    elif (row := first_difference(ones, others)) is not None:
        problem = f"the row_ids {ones[row]} and {others[row]} in row {row}"
    else:
        return
    raise InputError(
        f"The two scores have {problem}, so they cannot be paired. Score both on the same truth, "
        "in the same order; for subgroups, use Score.by."
    )


def _coarser(first: Rows, second: Rows) -> Rows:
    """If only one side knows that rows share an image, it holds for both."""
    first_knows, second_knows = (
        rows.image is not None and rows.image is not rows.ids for rows in (first, second)
    )
    return second if second_knows and not first_knows else first


def _over_shared_labels(first: Score, second: Score) -> tuple[Score, Score]:
    """Both over the same labels, so that even a pooled value lacks what either leaves out."""
    alike = first.labels == second.labels and first._left_out.keys() == second._left_out.keys()
    if alike or len(first.labels) == len(second.labels) == 1:
        return first, second
    shared = [label for label in first.labels if label in second.labels]
    if not shared:
        raise InputError(
            f"The scores share no label: one has {listing(first.labels) or 'none'} and the other "
            f"{listing(second.labels) or 'none'}. Name them alike with labels=."
        )
    one, other = (
        score._only(np.array([score.labels.index(label) for label in shared]), rival._left_out)
        for score, rival in ((first, second), (second, first))
    )
    return one, other


def _settings(first: Score, second: Score) -> dict[str, object]:
    """The settings of both; one that differs is given as {"first": ..., "second": ...}."""
    merged = {}
    for name in {**first.settings, **second.settings}:
        one, other = first.settings.get(name), second.settings.get(name)
        merged[name] = one if one == other else {"first": one, "second": other}
    return merged
