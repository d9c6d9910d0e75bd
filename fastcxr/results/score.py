"""A metric's value, with all that a user can do with it."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastcxr._runtime.arrays import as_weights, frozen, unpack_numbers
from fastcxr._runtime.errors import InputError, check_integer, listing, warn
from fastcxr._runtime.ids import label_names
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import MetricInfo
from fastcxr.data.notes import as_notes
from fastcxr.data.rows import Design, Designs, Rows
from fastcxr.results.arithmetic import Expression, describe_operation
from fastcxr.results.bootstrap import bootstrap_all
from fastcxr.results.estimate import Estimate, label_position, shared_settings
from fastcxr.results.interval import Interval
from fastcxr.results.subgroups import parse_subgroups, subgroup_name, subgroups_of
from fastcxr.stats.engine.combined import Combined
from fastcxr.stats.engine.draws import Seed
from fastcxr.stats.engine.measure import Measure, NoLabels
from fastcxr.stats.engine.resample import MeasureOnRows, Side, reweighted
from fastcxr.stats.engine.support import Patients
from fastcxr.stats.inference.between_members import standard_deviations
from fastcxr.stats.inference.between_rows import row_deviations
from fastcxr.stats.inference.contrast import Contrast
from fastcxr.stats.options import (
    DEFAULT_METHOD,
    DEFAULT_RESAMPLES,
    RESAMPLING,
    Alternative,
    Method,
    Resampling,
    Undefined,
)


class Reweighted(NamedTuple):
    """A score under each of the user's vectors of counts."""

    value: Floats  # (replicates,)
    per_label: Floats  # (replicates, labels)
    labels: tuple[str, ...]


class Score(Estimate):
    """The value of a metric. Metric functions make it; it is immutable and picklable.

    `score["Edema"]` is the Score of one label, and `score[["Edema", "Mass"]]` that of several.
    Scores on the same rows can be added, subtracted, multiplied and divided, with each other and
    with numbers, as `combine` would do it. They sort and round by their value.

    Attributes
    ----------
    value : float
        The average over labels, or the overall value. Also `float(score)`.
    per_label, labels
        A value and a name for each label. An undefined label is NaN.
    counts : mapping of arrays
        For each label, the rows used (`n`) and what else the metric counts or leaves out.
    row_ids, n_rows
        The name of every row, and how many rows are in use.
    metric, settings, notes
        What was computed, by which rules, and what a reader should know.
    """

    _measure: Measure  # over all labels
    _rows: Rows
    _left_out: Mapping[str, str]  # for each label that stays out of every value, the reason
    _given_notes: tuple[Message, ...]  # those that the metric gave, and not those found here
    _side: Side  # over the labels that are not left out
    # The expression and its scores, for a score that comes straight from arithmetic.
    _terms: "tuple[Expression, tuple[Score, ...]] | None" = None

    def __init__(
        self,
        metric: MetricInfo,
        measure: Measure,
        rows: Rows,
        labels: Sequence[str] = (),
        *,
        settings: Mapping[str, Any] | None = None,
        notes: Iterable[str] = (),
        left_out: Mapping[str, str] | None = None,
        quiet: bool = False,
    ) -> None:
        labels, left_out = tuple(labels), dict(left_out or {})
        measured, kept = MeasureOnRows(measure, rows), np.arange(len(labels))
        in_use = measured.narrowed()
        if left_out:
            kept = np.flatnonzero([label not in left_out for label in labels])
            measured = MeasureOnRows(measure.select(kept) if len(kept) else NoLabels(), rows)
        estimate = (measured if left_out else in_use).estimate()
        side = Side(measured, estimate, kept, len(labels), metric.bounds)
        self._set(
            metric=metric.name,
            value=float(side.estimate.overall()[0]),
            labels=labels,
            per_label=side.with_all_labels(side.estimate.per_label)[0],
            counts=dict(in_use.measure.counts(in_use.rows.used)),
            n_rows=rows.n_used,
            settings=dict(settings or {}),
            _info=metric,
            _bounds=metric.bounds,
            _measure=measure,
            _rows=rows,
            _left_out=left_out,
            _given_notes=as_notes(notes),
            _side=side,
            _sides=(side,),
        )
        sd = standard_deviations(side.estimate)
        if sd is None and "sd_over" in self.settings:
            sd = row_deviations(measured.measure, rows)
        if sd is not None:
            self._set(_sd=np.append(side.with_all_labels(sd[None, :-1]), sd[-1]))

        problems = self._problems()
        omissions = self._omissions()
        if omissions and not problems and self._is_mean():
            omissions.append(self._coverage())
        self._set(notes=(*self._given_notes, *omissions, *problems, *self._not_a_mean()))
        if problems and not quiet:
            warn(*problems)

    @property
    def row_ids(self) -> Array:
        return frozen(self._rows.names.view())

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds that `at` takes; empty for most metrics."""
        return self._measure.thresholds

    def __getitem__(self, labels: str | int | Iterable[str | int]) -> Self:
        names = label_names(labels) if isinstance(labels, Iterable) else [labels]
        return self._only(np.array([label_position(self.labels, name) for name in names]))

    def at(self, threshold: float) -> Self:
        """The score at one of its thresholds, such as mAP at an IoU of 0.5.

        Parameters
        ----------
        threshold : float
            One of `thresholds`.

        Returns
        -------
        Score
            The value there, in place of the mean over all thresholds.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth, found = (fx.Boxes([[0, 0, 10, h]], format="xywh") for h in (10, 4))
        >>> accuracy = fx.box_overlap(truth, found).accuracy([0.3, 0.5])
        >>> accuracy.value, accuracy.at(0.3).value
        (0.5, 1.0)
        """
        for position, known in enumerate(self.thresholds):
            if math.isclose(known, threshold, abs_tol=1e-9):
                settings = {**self.settings, "at": round(known, 9)}
                return self._changed(measure=self._measure.at(position), settings=settings)
        known_ones = listing((f"{known:g}" for known in self.thresholds), 20) or "none"
        raise InputError(f"{self.metric} has no threshold {threshold}. It has: {known_ones}.")

    def by(self, subgroup: ArrayLike) -> dict[Any, Self]:
        """The score of each subgroup. Each keeps all the rows, so `compare` gives their gaps.

        Parameters
        ----------
        subgroup : str, array-like or mapping
            For a score of what a reader returned, a column of its files: "sex", "age=40,60" for
            ranges, or "sex*view" for intersections. Otherwise a value for each of `row_ids`, a
            mapping from image id to value, or for intersections a dict of such columns:
            `{"sex": sex, "age": band}`. Blanks form the subgroup "unknown".

        Returns
        -------
        dict of Score
            By the subgroups' values, in sorted order; for intersections, by tuples of them.

        Examples
        --------
        >>> import fastcxr as fx
        >>> auc = fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.9, 0.6])
        >>> {sex: score.value for sex, score in auc.by(["F", "F", "M", "M"]).items()}
        {'F': 1.0, 'M': 0.0}
        """
        keys, codes = subgroups_of(self._rows, subgroup)
        used = True if self._rows.used is None else self._rows.used
        settings = dict(self.settings)
        outer = f"{settings['subgroup']}, " if "subgroup" in settings else ""
        outer_columns = f"{settings.pop('by')}, " if "by" in settings else ""
        if isinstance(subgroup, str) and bool(outer) == bool(outer_columns):
            columns = (name for name, _ in parse_subgroups(subgroup))
            settings["by"] = outer_columns + "*".join(columns)
        return {
            key: self._changed(
                rows=replace(self._rows, used=members),
                settings={**settings, "subgroup": outer + subgroup_name(key)},
                quiet=False,
            )
            for code, key in enumerate(keys)
            if (members := (codes == code) & used).any()
        }

    def frequent_labels(self, min_patients: int = 20, *, groups: ArrayLike = None) -> Self:
        """The score over the labels that have enough positive patients.

        Rare labels leave a test of the mean over all labels with little power. This mean has
        more, but it is another quantity: report it beside the full mean.

        Parameters
        ----------
        min_patients : int, default 20
            The fewest patients with the finding: with a positive label, a true box or a true
            region. Only the truth decides, so every model keeps the same labels.
        groups : array-like or mapping, optional
            The patient of each row, as in `bootstrap`. By default, those that the rows carry.

        Returns
        -------
        Score
            Of those labels alone. Its title says how they were chosen.

        Examples
        --------
        >>> import fastcxr as fx
        >>> truth = [[row % 2, row < 5] for row in range(100)]
        >>> fx.f1(truth, truth, labels=["Edema", "Hernia"]).frequent_labels(20).labels
        ('Edema',)
        """
        check_integer("min_patients", min_patients, 1)
        if not self.labels:
            raise InputError(
                f"{self.metric} has no labels to choose among. Leave out {option('min_patients')}.",
                kind="no_labels",
            )
        patients = self._positive_patients(Design.of(self._rows, groups))
        if not len(frequent := np.flatnonzero(patients >= min_patients)):
            raise InputError(
                f"No label has {min_patients:,} positive patients: the commonest has "
                f"{patients.max():,}. Lower {option('min_patients')}, or leave it out."
            )
        chosen = self._only(frequent)
        return chosen._changed(settings={**self.settings, "min_patients": int(min_patients)})

    def with_sd(self) -> Self:
        """The same score, whose tables show the mean ± the standard deviation over images.

        It is for a mean of one value for each image and label, such as Dice or HD95. The SD says
        how much images differ; an interval says how well their mean is known.

        Returns
        -------
        Score
            Its table has the column `sd`, and so have those of its intervals and subgroups.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.from_values([1, 2, 3], name="HD95").with_sd().to_table().rows[-1]["sd"]
        1.0
        """
        if row_deviations(self._measure, self._rows) is None:
            raise InputError(
                f"{self.metric} is no plain mean over images, so it has no SD over them. Leave "
                f"out {option('sd', python='with_sd()', flag='--sd')}.",
                kind="option",
            )
        return self._changed(settings={**self.settings, "sd_over": "images"})

    @with_parameters(RESAMPLING)
    def bootstrap(
        self,
        *,
        groups: ArrayLike = None,
        strata: ArrayLike = None,
        n_resamples: int = DEFAULT_RESAMPLES,
        rng: Seed = None,
        confidence_level: float = 0.95,
        method: Method = DEFAULT_METHOD,
        alternative: Alternative = "two-sided",
        simultaneous: bool = False,
        undefined: Undefined = "skip_label",
        n_threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> Interval:
        """Confidence intervals for the value and for every label.

        Returns
        -------
        Interval
            The same estimates, with their limits and replicates.

        References
        ----------
        Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapters 13 and 14.

        Examples
        --------
        >>> import fastcxr as fx
        >>> auc = fx.auroc([0, 1] * 50, range(100))
        >>> interval = auc.bootstrap(groups=[row // 3 for row in range(100)], rng=0)
        >>> interval.low < auc.value < interval.high
        True
        """
        return self._bootstrap(Resampling.of(locals()))

    @with_parameters(RESAMPLING)
    def reweight(
        self, counts: ArrayLike, *, groups: ArrayLike = None, n_threads: int | None = None
    ) -> Reweighted:
        """The score under your own draws.

        Parameters
        ----------
        counts : array-like of shape (replicates, rows)
            How often each replicate holds each row: any finite numbers, 0 or more. Where the rows
            carry their patients, and some have several rows, it may have a column for each patient.
        groups : array-like or mapping, optional
            The patient of each row, or "patient" for those that the rows carry. `counts` then has
            a column for each patient, in sorted order of the ids (numeric if they all read as
            integers).

        Returns
        -------
        Reweighted
            A named tuple of `value` (replicates,), `per_label` (replicates, labels) and `labels`.

        Examples
        --------
        >>> import fastcxr as fx
        >>> fx.auroc([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]).reweight([[2, 1, 0, 1]]).value.tolist()
        [1.0]
        """
        unpacked = unpack_numbers(counts, "counts")
        table = np.atleast_2d(unpacked.values)
        n_rows = self._rows.n
        if groups is None and (table.shape[1] == n_rows or self._rows.known_patients is None):
            design = Design(np.arange(n_rows), np.array([0, n_rows]), "row")
        else:
            design = Design.of(self._rows, groups)
        if table.ndim != 2 or table.shape[1] != design.n_groups or not table.size:
            raise InputError(
                f"counts has shape {unpacked.values.shape}. Pass (replicates, {design.n_groups}): "
                f"a column for each {'patient' if design.of_patients else design.unit}."
            )
        if unpacked.mask is not None or not (table.min() >= 0 and np.isfinite(table.max())):
            as_weights(counts, "counts")  # names the place
        values = reweighted(self._side.measured, design, table, n_threads)
        per_label = self._side.with_all_labels(values.per_label)
        return Reweighted(frozen(values.overall()), frozen(per_label), self.labels)

    def __add__(self, other: "Score | float") -> "Score":
        return _operation(self, "+", other)

    def __radd__(self, other: float) -> "Score":
        return self if other == 0 else _operation(other, "+", self)  # `sum` starts from 0

    def __sub__(self, other: "Score | float") -> "Score":
        return _operation(self, "-", other)

    def __rsub__(self, other: float) -> "Score":
        return _operation(other, "-", self)

    def __mul__(self, other: "Score | float") -> "Score":
        return _operation(self, "*", other)

    def __rmul__(self, other: float) -> "Score":
        return _operation(other, "*", self)

    def __truediv__(self, other: "Score | float") -> "Score":
        return _operation(self, "/", other)

    def __rtruediv__(self, other: float) -> "Score":
        return _operation(other, "/", self)

    def __neg__(self) -> "Score":
        return _operation(-1, "*", self)

    # Resampling.

    def _bootstrap(self, options: Resampling) -> Interval:
        self._check_options(options)
        (interval,) = bootstrap_all([self], options)
        return interval

    def _design(self, designs: Designs) -> Design:
        return designs.of(self._rows)

    def _contrast(self, undefined: Undefined) -> Contrast:
        return Contrast(self._sides, undefined=undefined)

    def _positive_patients(self, design: Design) -> Ints:
        """For each label, the patients who have it, among the rows in use."""
        patients, truth = Patients(design).within(self._rows), self._rows.truth
        codes = {} if truth is None else dict(zip(truth.labels, truth.codes, strict=True))
        if truth and codes.keys() >= set(self.labels):
            positives = (
                np.flatnonzero(np.isin(codes[label], truth.positive)) for label in self.labels
            )
            return np.array([np.count_nonzero(patients.totals(rows)) for rows in positives])
        # A label's value rests on its true boxes or regions, or on the rows that have a value.
        estimate = MeasureOnRows(self._measure, self._rows).estimate()
        support = self._measure.support(patients, estimate, self._bounds)
        return support.patients[: len(self.labels)].astype(np.intp)

    # Other scores from this one.

    def _changed(self, **changes: Any) -> Self:
        """The same kind of score, with some of the constructor's arguments replaced."""
        arguments: dict[str, Any] = {
            "metric": self._info,
            "measure": self._measure,
            "rows": self._rows,
            "labels": self.labels,
            "settings": self.settings,
            "notes": self._given_notes,
            "left_out": self._left_out,
            "quiet": True,
        }
        return type(self)(**arguments | changes)

    def _only(self, positions: Ints, also_left_out: Mapping[str, str] | None = None) -> Self:
        labels = [self.labels[position] for position in positions]
        left_out = {**(also_left_out or {}), **self._left_out}
        return self._changed(
            measure=self._measure.select(positions),
            labels=labels,
            left_out={name: why for name, why in left_out.items() if name in labels},
        )

    def _in_order(self, labels: tuple[str, ...]) -> Self:
        if self.labels == labels:
            return self
        if set(self.labels) != set(labels):
            raise InputError(
                f"One score has the labels {listing(labels) or 'none'}, and another "
                f"{listing(self.labels) or 'none'}. Pick the same from each, as "
                f"score[['A', 'B']], or name them alike with {option('labels')}.",
                kind="unpaired",
            )
        return self._only(np.array([self.labels.index(label) for label in labels]))

    # Notes on what is undefined or left out.

    def _problems(self) -> list[Message]:
        causes: dict[str, list[str]] = {}
        for position, value in enumerate(self.per_label.tolist()):
            if math.isnan(value) and self.labels[position] not in self._left_out:
                counts = {name: int(values[position]) for name, values in self.counts.items()}
                cause = self._measure.why_undefined(counts)
                causes.setdefault(cause, []).append(repr(self.labels[position]))
        subgroup = self.settings.get("subgroup")
        start = (
            f"{self.metric} is undefined{'' if subgroup is None else f' in subgroup {subgroup}'}"
        )
        problems = [
            Message(f"{start} for {listing(labels, 14)}: {cause}.", "undefined")
            for cause, labels in causes.items()
        ]
        if problems and self._is_mean() and self._n_averaged() < len(self.labels):
            problems.append(self._coverage())
        all_left_out = self._left_out and not len(self._side.kept)
        if not problems and not all_left_out and math.isnan(self.value):
            problems.append(Message(f"{start}: {self._measure.why_no_value}.", "undefined"))
        return problems

    def _omissions(self) -> list[Message]:
        reasons: dict[str, list[str]] = {}
        for label, reason in self._left_out.items():
            reasons.setdefault(reason, []).append(label)
        return [
            Message(f"Left out, {why}: {listing(labels, 14)}.", "left_out")
            for why, labels in reasons.items()
        ]

    def _is_mean(self) -> bool:
        return len(self.labels) > 1 and self._side.estimate.is_mean

    def _coverage(self) -> Message:
        text = f"The average covers {self._n_averaged()} of {len(self.labels)} labels."
        return Message(text, "coverage")

    def _n_averaged(self) -> int:
        return int(np.count_nonzero(self._side.estimate.defined))

    def _not_a_mean(self) -> list[Message]:
        """A table calls the last line "Mean", which a ratio of two means is not."""
        is_macro = self.settings.get("average") == "macro" and self._is_mean()
        if not (is_macro and self._side.estimate.operands) or math.isnan(self.value):
            return []
        values = self._side.estimate.per_label[self._side.estimate.defined]
        text = "The overall value applies the formula to the scores' means, not to each label."
        return [] if np.isclose(self.value, values.mean()) else [Message(text, "formula")]


def score_of_formula(
    metric: MetricInfo,
    formula: Callable[..., Floats],
    scores: Sequence[Score],
    *,
    rows: Rows | None = None,
    settings: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Score:
    """For metrics that are made of others: `formula` of the scores' values, label by label.

    By default it has the rows and settings that the scores share. Folds that were scored apart
    pass all their `rows`, end to end.
    """
    first = scores[0]
    rows = rows or Rows.shared([score._rows for score in scores])
    if all(len(score.labels) == 1 for score in scores):  # they pair whatever they are called
        labels: tuple[str, ...] = (
            " and ".join(dict.fromkeys(score.labels[0] for score in scores)),
        )
        reasons = [why for score in scores for why in score._left_out.values()]
        left_out = {labels[0]: reasons[-1]} if reasons else {}
    else:
        labels = first.labels
        scores = [score._in_order(labels) for score in scores]
        left_out = {label: why for score in scores for label, why in score._left_out.items()}
    measure = Combined(
        formula,
        operands=tuple(MeasureOnRows(score._measure, score._rows) for score in scores),
        operand_bounds=tuple(score._bounds for score in scores),
        estimates=() if left_out else tuple(score._side.estimate for score in scores),
        end_to_end=rows.n > first._rows.n,
    )
    return Score(
        metric,
        measure,
        rows,
        labels,
        settings=shared_settings(scores, as_sides=False) if settings is None else settings,
        notes=[note for score in scores for note in score._given_notes],
        left_out=left_out,
        quiet=quiet,
    )


def _operation(left: Any, symbol: str, right: Any) -> Score:
    sides = (left, right)
    if not all(isinstance(side, Score | numbers.Real) for side in sides):
        return NotImplemented  # type: ignore[no-any-return]
    steps: list[float | str | None] = []
    scores: list[Score] = []
    for side in sides:
        if isinstance(side, Score):
            expression, terms = side._terms or (Expression((None,)), (side,))
            steps += expression.steps
            scores += terms
        elif math.isfinite(side):
            steps.append(float(side))
        else:
            raise InputError(
                "A Score cannot be combined with NaN or infinity. Use a finite number."
            )
    described = (side._info if isinstance(side, Score) else float(side) for side in sides)
    expression = Expression((*steps, symbol))
    rows = Rows.shared([side._rows for side in sides if isinstance(side, Score)])
    result = score_of_formula(describe_operation(symbol, *described), expression, scores, rows=rows)
    result._set(_terms=(expression, tuple(scores)))
    return result
