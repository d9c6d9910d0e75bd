"""A metric's value, with all that a user can do with it."""

import math
import numbers
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastcxr._runtime.arrays import as_weights, frozen, unpack_numbers
from fastcxr._runtime.errors import InputError, check_integer, listing
from fastcxr._runtime.ids import label_names
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, ArrayLike, Floats, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.rows import Design
from fastcxr.results.arithmetic import Expression, describe_operation
from fastcxr.results.bootstrap import (
    DEFAULT_METHOD,
    DEFAULT_RESAMPLES,
    Request,
    Undefined,
    resample,
)
from fastcxr.results.combined import combination
from fastcxr.results.estimate import label_position
from fastcxr.results.interval import Interval
from fastcxr.results.measured import Measured
from fastcxr.results.pairing import shared_rows
from fastcxr.results.parameters import RESAMPLING
from fastcxr.results.subgroups import subgroup_name, subgroups_of
from fastcxr.stats.draws import Seed
from fastcxr.stats.engine import Workers, reweighted
from fastcxr.stats.formulas import Alternative, Method
from fastcxr.stats.options import IntervalOptions


class Reweighted(NamedTuple):
    """A score under each of the user's vectors of counts."""

    value: Floats  # (replicates,)
    per_label: Floats  # (replicates, labels)
    labels: tuple[str, ...]


class Score(Measured):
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

    # The expression and its scores, for a score that comes straight from arithmetic.
    _terms: "tuple[Expression, tuple[Score, ...]] | None" = None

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
        outer = f"{self.settings['subgroup']}, " if "subgroup" in self.settings else ""
        return {
            key: self._changed(
                rows=replace(self._rows, used=members),
                settings={**self.settings, "subgroup": outer + subgroup_name(key)},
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
        options = IntervalOptions(confidence_level, method, alternative, simultaneous)
        request = Request(self, Design.of(self._rows, groups, strata), options)
        workers = Workers(n_threads, executor, progress)
        return resample([request], workers, n_resamples=n_resamples, rng=rng, undefined=undefined)[
            0
        ]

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
            The patient of each row. `counts` then has a column for each patient, in sorted order
            of the ids (numeric if they all read as integers).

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
        values = reweighted(self._side.subject, design, table, n_threads)
        per_label = self._side.spread(values.per_label)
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
    rows = shared_rows([side for side in sides if isinstance(side, Score)])
    result = Score(describe_operation(symbol, *described), **combination(expression, scores, rows))
    result._set(_terms=(expression, tuple(scores)))
    return result
