"""Paired comparison of two scores on the same resamples."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, overload

import numpy as np

from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import ArrayLike, Floats, Ints, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import PLAIN, MetricInfo, made_from
from fastcxr.data.notes import as_notes
from fastcxr.data.rows import Design, Designs, Rows
from fastcxr.results.bootstrap import bootstrap_all
from fastcxr.results.comparability import (
    check_same_labels,
    check_same_rules,
    check_scores,
    shared_rows,
)
from fastcxr.results.estimate import Estimate, shared_settings
from fastcxr.results.interval import Interval
from fastcxr.results.score import Score
from fastcxr.stats.engine.combined import shared_counts
from fastcxr.stats.engine.draws import Seed
from fastcxr.stats.engine.measure import ratio
from fastcxr.stats.inference.contrast import Contrast
from fastcxr.stats.options import (
    DEFAULT_METHOD,
    DEFAULT_RESAMPLES,
    RESAMPLING,
    Adjustment,
    Alternative,
    Method,
    Resampling,
    Undefined,
)


@overload
def compare(first: Score, second: Score, **options: Any) -> Interval: ...
@overload
def compare(
    first: Mapping[Any, Score], second: Mapping[Any, Score], **options: Any
) -> dict[Any, Interval]: ...
@with_parameters(RESAMPLING)  # type: ignore[misc]
def compare(
    first: Score | Mapping[Any, Score],
    second: Score | Mapping[Any, Score],
    *,
    groups: ArrayLike = None,
    strata: ArrayLike = None,
    paired: bool = True,
    relative: bool = False,
    n_resamples: int = DEFAULT_RESAMPLES,
    rng: Seed = None,
    confidence_level: float = 0.95,
    method: Method = DEFAULT_METHOD,
    alternative: Alternative = "two-sided",
    simultaneous: bool = False,
    adjust: Adjustment | None = None,
    margin: float | None = None,
    undefined: Undefined = "skip_label",
    n_threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Interval | dict[Any, Interval]:
    """The first score minus the second, with intervals and p-values from shared resamples.

    Labels are matched by name, and the average covers those that are defined on both sides.

    Parameters
    ----------
    first, second : Score, or dict of Score
        Scores on the same rows of the same truth: two models, a model and a reader, or two
        subgroups from `Score.by`. Two dicts with the same keys are compared key by key.
    paired : bool, default True
        False is for two test sets with different patients, which are resampled independently.
        `groups` and `strata` are then pairs, with one for each score, unless they are names.
    relative : bool, default False
        Give (first - second) / second. A `margin` is then a share of the second score too.
    method : {"auto", "percentile", "mcnemar", "expanded_bca", "bca", "basic", "normal"}
        The default is Student's t on the bootstrap standard error, widened for labels with few
        patients; its limits agree with its p-value. "mcnemar" has those limits and McNemar's exact
        test. With the others, the p-value is the share of replicates beyond 0.

    Returns
    -------
    Interval, or dict of Interval
        The differences, with their limits and p-values.

    References
    ----------
    Efron and Tibshirani (1993), An Introduction to the Bootstrap.

    Examples
    --------
    >>> import fastcxr as fx
    >>> auc = fx.auroc([0, 1] * 20, range(40))
    >>> same = fx.compare(auc, auc, rng=0)
    >>> same.value, same.p_value
    (0.0, 1.0)
    """
    options = Resampling.of(locals())
    pairs = _by_key(first, second)
    for pair in pairs.values():
        check_scores(pair, "A comparison")
        sides = dict(zip(("the first score", "the second"), pair, strict=True))
        check_same_rules(sides, same_rows=paired)
        check_same_labels(sides)
    heads = [Difference(*pair, paired=paired, relative=relative) for pair in pairs.values()]
    options.check_size(sum(head._n_stored for head in heads))
    for head in heads:
        head._check_options(options)
    intervals = list(bootstrap_all(heads, options))
    return dict(zip(pairs, intervals, strict=True)) if isinstance(first, Mapping) else intervals[0]


def _by_key(first: Any, second: Any) -> dict[Any, tuple[Score, Score]]:
    if not (isinstance(first, Mapping) and isinstance(second, Mapping)):
        return {None: (first, second)}
    if not first or first.keys() != second.keys():
        raise InputError(
            f"One dict has the keys {listing(first) or 'none'}, and the other "
            f"{listing(second) or 'none'}. Pass the same scores in both.",
            kind="unpaired",
        )
    return {key: (first[key], second[key]) for key in first}


class Difference(Estimate):
    """The estimate of a comparison, and its two scores over the labels they share."""

    scores: tuple[Score, Score]
    paired: bool
    _rows: Rows
    _between: Callable[[Floats, Floats], Floats]

    def __init__(
        self, first: Score, second: Score, *, paired: bool = True, relative: bool = False
    ) -> None:
        check_scores([first, second], "A comparison")
        rows = shared_rows([first, second]) if paired else first._rows
        notes: list[str] = [*first._given_notes, *second._given_notes]
        unshared = sorted(set(first.labels) ^ set(second.labels))
        if unshared and len(first.labels) == len(second.labels) == 1:
            notes.append(f"This is label {first.labels[0]!r} minus label {second.labels[0]!r}.")
        elif unshared:
            notes.append(
                Message(f"Left out, on one side only: {listing(unshared, 14)}.", "left_out")
            )
        first, second = _over_shared_labels(first, second)
        notes += [*first._omissions(), *second._omissions()]

        sides = first._side, second._side
        between = _relative if relative else np.subtract
        values = Contrast(sides, between).columns([side.estimate for side in sides])[0]
        defined = int(np.count_nonzero(~np.isnan(values[:-1])))
        if defined < len(first.labels) and first._is_mean():
            covered = f"the {defined} of {len(first.labels)} labels that are defined on both sides"
            notes.append(Message(f"The average covers {covered}.", "coverage"))
        info = _describe_difference(first._info, second._info)
        (low, high), (other_low, other_high) = first._bounds, second._bounds
        bounds = low - other_high, high - other_low
        if relative:
            bounds = -1.0 if min(low, other_low) >= 0 else -np.inf, np.inf
            notes += _check_positive(second)
        self._set(_info=info, metric=info.name, _bounds=bounds, _between=between)
        self._set(value=float(values[-1]), per_label=values[:-1], labels=first.labels)
        self._set(scores=(first, second), _sides=sides, _rows=rows, notes=as_notes(notes))
        kind = ({} if paired else {"paired": False}) | ({"relative": True} if relative else {})
        settings = {"comparison": "first minus second", **kind, **shared_settings(self.scores)}
        self._set(settings=settings, paired=paired)
        counts = _counts_over(rows, first, second) if paired else {}
        for name in list(first.counts)[:2]:  # the rows, and the positives or the like
            ours, theirs = first.counts[name], second.counts.get(name)
            if theirs is not None and not (paired and np.array_equal(ours, theirs)):
                counts |= {f"first_{name}": ours, f"second_{name}": theirs}
        same_rows = paired and first.n_rows == second.n_rows == rows.n_used
        if not same_rows and "n" in first.counts and "n" in second.counts:
            counts |= {"first_n": first.counts["n"], "second_n": second.counts["n"]}
            self._set(_rows_of_sides={"first_n": first.n_rows, "second_n": second.n_rows})
        self._set(counts=counts, n_rows=rows.n_used if paired else first.n_rows + second.n_rows)

    def _contrast(self, undefined: Undefined) -> Contrast:
        return Contrast(self._sides, self._between, undefined)

    def _design(self, designs: Designs) -> Design | tuple[Design, Design]:
        if self.paired:
            return designs.of(self._rows)
        return self.designs_apart(designs.groups, designs.strata)

    def designs_apart(self, groups: Any, strata: Any = None) -> tuple[Design, Design]:
        """For two test sets, each with its own groups and strata."""
        for name, pair in (("groups", groups), ("strata", strata)):
            is_for_both = pair is None or isinstance(pair, str)
            if not is_for_both and not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise InputError(
                    f"With {option('paired', False)}, {option(name)} takes one for each score, as "
                    f"(first_{name}, second_{name})."
                )
        each = (
            [pair] * 2 if pair is None or isinstance(pair, str) else pair
            for pair in (groups, strata)
        )
        first, second = map(Design.of, (score._rows for score in self.scores), *each)
        return first, second


def _counts_over(rows: Rows, first: Score, second: Score) -> dict[str, Ints]:
    """The counts on which both agree, over the rows that either uses."""
    if first._measure is second._measure and first.n_rows + second.n_rows == rows.n_used:
        in_both = (name for name in first.counts if name in second.counts)
        return {name: first.counts[name] + second.counts[name] for name in in_both}
    used = rows.used
    return shared_counts([first._measure.counts(used), second._measure.counts(used)])


def _relative(first: Floats, second: Floats) -> Floats:
    return ratio(first - second, second)


def _check_positive(baseline: Score) -> list[Message]:
    """A share of 0 is undefined, and a share of a negative value has the wrong sign."""
    values = np.append(baseline.per_label, baseline.value)
    names = np.array([*map(repr, baseline.labels), "the overall value"])
    if (values < 0).any():
        raise InputError(
            f"The second score is below 0 for {listing(names[values < 0])}, so a share of it would "
            f"have the wrong sign. Leave out {option('relative')}."
        )
    if not (values == 0).any():
        return []
    text = f"The second score is 0 for {listing(names[values == 0], 14)}, so no share is defined."
    warn(note := Message(text, "undefined"))
    return [note]


def _describe_difference(first: MetricInfo, second: MetricInfo) -> MetricInfo:
    if (first.name, first.title) == (second.name, second.title):
        return first
    info = made_from([first, second], f"{first.name} - {second.name}", first.title)
    return replace(
        info,
        title=f"{first.title} - {second.title}",
        higher_is_better=first.higher_is_better,
        unit=None if first.is_fraction and second.is_fraction else PLAIN,
    )


def _over_shared_labels(first: Score, second: Score) -> tuple[Score, Score]:
    """Both over the same labels, so that even a pooled value lacks what either leaves out."""
    alike = first.labels == second.labels and first._left_out.keys() == second._left_out.keys()
    if alike or len(first.labels) == len(second.labels) == 1:
        return first, second
    shared = [label for label in first.labels if label in second.labels]
    if not shared:
        raise InputError(
            f"The scores share no label: one has {listing(first.labels) or 'none'} and the other "
            f"{listing(second.labels) or 'none'}. Name them alike with {option('labels')}.",
            kind="unpaired",
        )
    one, other = (
        score._only(np.array([score.labels.index(label) for label in shared]), rival._left_out)
        for score, rival in ((first, second), (second, first))
    )
    return one, other
