"""A metric's value on the data, with notes on what is undefined or left out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from fastcxr._runtime.errors import listing, warn
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Ints
from fastcxr.data.metrics import UNBOUNDED, MetricInfo
from fastcxr.data.notes import as_notes
from fastcxr.data.rows import Design, Rows
from fastcxr.results.bootstrap import Resampled
from fastcxr.stats.engine import Side, Subject
from fastcxr.stats.measure import Measure, NoLabels
from fastcxr.stats.members import standard_deviations
from fastcxr.stats.support import Patients


class Measured(Resampled):
    """All of a `Score` but its public methods."""

    _measure: Measure  # over all labels
    _left_out: Mapping[str, str]  # for each label that stays out of every value, the reason
    _own_notes: tuple[Message, ...]
    _side: Side  # over the labels that are not left out

    def __init__(
        self,
        metric: MetricInfo | str,
        measure: Measure,
        rows: Rows,
        labels: Sequence[str] = (),
        *,
        settings: Mapping[str, Any] | None = None,
        notes: Iterable[str] = (),
        left_out: Mapping[str, str] | None = None,
        quiet: bool = False,
    ) -> None:
        info = _stated_by(measure, metric) if isinstance(metric, str) else metric
        self._set(_info=info, metric=info.name, _bounds=info.bounds, labels=tuple(labels))
        self._set(_measure=measure, _rows=rows, _left_out=dict(left_out or {}))
        self._set(_own_notes=as_notes(notes), n_rows=rows.n_used, settings=dict(settings or {}))
        self._set(counts=dict(measure.counts(rows.used)))

        kept = np.arange(len(self.labels))
        if self._left_out:
            kept = np.flatnonzero([label not in self._left_out for label in self.labels])
            measure = measure.select(kept) if len(kept) else NoLabels()
        subject = Subject(measure, rows)
        side = Side(subject, subject.estimate(), kept, len(self.labels), info.bounds)
        self._set(_side=side, _sides=(side,), value=float(side.estimate.overall()[0]))
        self._set(per_label=side.spread(side.estimate.per_label)[0])
        if (sd := standard_deviations(side.estimate)) is not None:
            self._set(_sd=np.append(side.spread(sd[None, :-1]), sd[-1]))

        problems = self._problems()
        omissions = self._omissions()
        if omissions and not problems and self._is_mean():
            omissions.append(self._coverage())
        self._set(notes=(*self._own_notes, *omissions, *problems, *self._not_a_mean()))
        if problems and not quiet:
            warn(*problems)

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
        estimate = Subject(self._measure, self._rows).estimate()
        support = self._measure.support(patients, estimate, self._bounds)
        return support.patients[: len(self.labels)].astype(np.intp)

    def _changed(self, **changes: Any) -> Self:
        """The same kind of score, with some of the constructor's arguments replaced."""
        arguments: dict[str, Any] = {
            "metric": self._info,
            "measure": self._measure,
            "rows": self._rows,
            "labels": self.labels,
            "settings": self.settings,
            "notes": self._own_notes,
            "left_out": self._left_out,
            "quiet": True,
        }
        changed = object.__new__(type(self))
        Measured.__init__(changed, **arguments | changes)
        return changed

    def _only(self, positions: Ints, also_left_out: Mapping[str, str] | None = None) -> Self:
        labels = [self.labels[position] for position in positions]
        left_out = {**(also_left_out or {}), **self._left_out}
        return self._changed(
            measure=self._measure.select(positions),
            labels=labels,
            left_out={name: why for name, why in left_out.items() if name in labels},
        )


def _stated_by(measure: Measure, name: str) -> MetricInfo:
    """Released programs pass only a name, and state bounds and direction on their measure."""
    return MetricInfo(
        name,
        name,
        bounds=getattr(measure, "bounds", UNBOUNDED),
        higher_is_better=getattr(measure, "higher_is_better", True),
    )
