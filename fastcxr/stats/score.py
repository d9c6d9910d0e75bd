"""A metric's value, with what is needed to resample it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.arrays import as_weights, frozen, unpack_numbers
from fastcxr._runtime.errors import InputError, listing, warn
from fastcxr._runtime.ids import encode
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints, Progress
from fastcxr.stats.bootstrap import DEFAULT_METHOD, DEFAULT_RESAMPLES, Side, Undefined, resample
from fastcxr.stats.draws import Seed
from fastcxr.stats.engine import Subject, Workers, reweighted
from fastcxr.stats.estimate import Estimate, label_position
from fastcxr.stats.formulas import Alternative, Method
from fastcxr.stats.interval import Interval
from fastcxr.stats.measure import Measure, NoLabels, Values
from fastcxr.stats.options import IntervalOptions
from fastcxr.stats.rows import Design, Rows


class Reweighted(NamedTuple):
    """A score under each of the user's vectors of counts."""

    value: Floats  # (replicates,)
    per_label: Floats  # (replicates, labels)
    labels: tuple[str, ...]


class Score(Estimate):
    """The value of a metric. Metric functions make it; it is immutable and picklable.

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
    _left_out: Mapping[str, str]
    _own_notes: tuple[str, ...]
    _side: Side  # over the labels that are not left out

    def __init__(
        self,
        metric: str,
        measure: Measure,
        rows: Rows,
        labels: Sequence[str] = (),
        *,
        settings: Mapping[str, Any] | None = None,
        notes: Iterable[str] = (),
        left_out: Mapping[str, str] | None = None,
        quiet: bool = False,
    ) -> None:
        # `left_out` gives, for labels that stay out of every value, the reason.
        self._set(metric=metric, labels=tuple(labels), settings=dict(settings or {}))
        self._set(_measure=measure, _rows=rows, _left_out=dict(left_out or {}))
        self._set(_own_notes=tuple(notes), n_rows=rows.n_used)
        self._set(counts=dict(measure.counts(rows.used)))
        kept = np.flatnonzero([label not in self._left_out for label in self.labels])
        if self._left_out:
            measure = measure.select(kept) if len(kept) else NoLabels()
        subject = Subject(measure, rows)
        side = Side(subject, subject.estimate(), kept, len(self.labels))
        self._set(_side=side, value=float(side.estimate.overall()[0]))
        self._set(per_label=side.spread(side.estimate.per_label)[0])
        problems = self._problems()
        omissions = self._omissions()
        if omissions and not problems and self._is_mean():
            omissions.append(self._coverage())
        self._set(notes=(*self._own_notes, *omissions, *problems))
        if problems and not quiet:
            warn(" ".join(problems))

    def _problems(self) -> list[str]:
        causes: dict[str, list[str]] = {}
        for position in np.flatnonzero(np.isnan(self.per_label)):
            if self.labels[position] not in self._left_out:
                counts = {name: int(values[position]) for name, values in self.counts.items()}
                cause = self._measure.why_undefined(counts)
                causes.setdefault(cause, []).append(repr(self.labels[position]))
        subgroup = self.settings.get("subgroup")
        where = "" if subgroup is None else f" in subgroup {subgroup}"
        problems = [
            f"{self.metric} is undefined{where} for {listing(labels, 14)}: {cause}."
            for cause, labels in causes.items()
        ]
        if problems and self._is_mean():
            problems.append(self._coverage())
        all_left_out = self._left_out and not len(self._side.kept)
        if not problems and not all_left_out and math.isnan(self.value):
            problems.append(f"{self.metric} is undefined{where}: no row counts toward it.")
        return problems

    def _omissions(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for label, reason in self._left_out.items():
            reasons.setdefault(reason, []).append(label)
        return [f"Left out, {why}: {listing(labels, 14)}." for why, labels in reasons.items()]

    def _is_mean(self) -> bool:
        return len(self.labels) > 1 and self._side.estimate.pooled is None

    def _coverage(self) -> str:
        defined = np.count_nonzero(~np.isnan(self.per_label))
        return f"The average covers {defined} of {len(self.labels)} labels."

    def _derive(self, measure: Measure, rows: Rows, *, quiet: bool, **settings: Any) -> "Score":
        return Score(
            self.metric,
            measure,
            rows,
            self.labels,
            settings={**self.settings, **settings},
            notes=self._own_notes,
            left_out=self._left_out,
            quiet=quiet,
        )

    def _only(self, positions: Ints, also_left_out: Mapping[str, str] | None = None) -> "Score":
        labels = [self.labels[position] for position in positions]
        left_out = {**(also_left_out or {}), **self._left_out}
        return Score(
            self.metric,
            self._measure.select(positions),
            self._rows,
            labels,
            settings=self.settings,
            notes=self._own_notes,
            left_out={name: why for name, why in left_out.items() if name in labels},
            quiet=True,
        )

    @property
    def row_ids(self) -> Array:
        return frozen(self._rows.names.view())

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds that `at` takes; empty for most metrics."""
        return self._measure.thresholds

    def __getitem__(self, label: str | int) -> "Score":
        """The score of one label, by its name."""
        return self._only(np.array([label_position(self.labels, label)]))

    def at(self, threshold: float) -> "Score":
        """The score at one of its `thresholds`."""
        for position, known in enumerate(self.thresholds):
            if math.isclose(known, threshold, abs_tol=1e-9):
                measure = self._measure.at(position)
                return self._derive(measure, self._rows, quiet=True, at=round(known, 9))
        known_ones = listing((f"{known:g}" for known in self.thresholds), 20) or "none"
        raise InputError(f"{self.metric} has no threshold {threshold}. It has: {known_ones}.")

    def by(self, subgroup: ArrayLike) -> dict[Any, "Score"]:
        """The score of each subgroup. Each keeps all the rows, so `compare` gives their gaps.

        `subgroup` has a value for each of `row_ids`, or maps image ids to values.
        """
        names, codes = encode(self._rows.align(subgroup, "subgroup"))
        keys = names.tolist()
        if set(keys) <= {"False", "True"} and not isinstance(next(iter(_values(subgroup))), str):
            keys = [key == "True" for key in keys]
        used = True if self._rows.used is None else self._rows.used
        outer = f"{self.settings['subgroup']}, " if "subgroup" in self.settings else ""
        members = {key: (codes == code) & used for code, key in enumerate(keys)}
        return {
            key: self._derive(
                self._measure, replace(self._rows, used=rows), quiet=False, subgroup=f"{outer}{key}"
            )
            for key, rows in members.items()
            if rows.any()
        }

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

        Parameters
        ----------
        groups : array aligned with `row_ids`, or a mapping from image id
            Rows of one group (a patient) are drawn together. The default is the image where rows
            have one, and otherwise the row.
        strata : the same
            Groups are drawn within their stratum, which keeps its number of groups.
        rng : int, NumPy Generator or None
            The seed. One that is made here is recorded as `Interval.seed`.
        method : "expanded_bca", "bca", "percentile", "basic", "normal" or "logit"
            The default is BCa, widened where the variance rests on few groups.
        alternative : "two-sided", "greater" (a lower limit only) or "less"
        simultaneous : bool
            Widen the labels' intervals so that they all hold at once.
        undefined : "skip_label" or "skip_replicate"
            Where a label is undefined in a replicate, average the other labels, or drop that
            replicate from the average's interval.
        n_threads, executor
            Where the work runs. The result does not depend on either.
        progress : callable
            Called as `progress(resamples_done, n_resamples)`.
        """
        return resample(
            self,
            [self._side],
            Design.of(self._rows, groups, strata),
            IntervalOptions(confidence_level, method, alternative, simultaneous),
            Workers(n_threads, executor, progress),
            n_resamples=n_resamples,
            rng=rng,
            undefined=undefined,
        )

    def reweight(
        self, counts: ArrayLike, *, groups: ArrayLike = None, n_threads: int | None = None
    ) -> Reweighted:
        """The score under your own draws: `counts[b, i]` is how often replicate b holds row i.

        Counts are any finite numbers, 0 or more. With `groups`, `counts` has a column for each
        group, in sorted order of the ids (numeric if they all read as integers).
        """
        if groups is None:
            design = Design(np.arange(self._rows.n), np.array([0, self._rows.n]), "row")
        else:
            design = Design.of(self._rows, groups)
        unpacked = unpack_numbers(counts, "counts")
        table = np.atleast_2d(unpacked.values)
        if table.ndim != 2 or table.shape[1] != design.n_groups or not table.size:
            raise InputError(
                f"counts has shape {unpacked.values.shape}. Pass (replicates, {design.n_groups}): "
                f"a column for each {design.unit}."
            )
        if unpacked.mask is not None or not (table.min() >= 0 and np.isfinite(table.max())):
            as_weights(counts, "counts")  # names the place
        values: Values = reweighted(self._side.subject, design, table, n_threads)
        per_label = self._side.spread(values.per_label)
        return Reweighted(frozen(values.overall()), frozen(per_label), self.labels)


def _values(given: ArrayLike) -> Iterable[Any]:
    return given.values() if isinstance(given, Mapping) else np.asarray(given).ravel()[:1].tolist()
