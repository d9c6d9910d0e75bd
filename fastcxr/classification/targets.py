"""A point on the ROC curve where one rate reaches a target: a fixed one, or a reader's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from fastcxr._runtime.arrays import counts_rows, index_of
from fastcxr._runtime.errors import InputError, check_fraction, listing
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats, Ints
from fastcxr.classification import _totals_kernels as kernels
from fastcxr.classification.inputs import LabelStudy
from fastcxr.classification.ranked import Average, RankedMeasure
from fastcxr.data.metrics import MetricInfo
from fastcxr.data.rows import Rows
from fastcxr.results.pairing import check_same_rows
from fastcxr.results.score import Score
from fastcxr.stats.engine import Subject
from fastcxr.stats.measure import LANES, Evaluator, Measure, Values
from fastcxr.stats.ranking import Scanner, Totals

Rate = Literal["sensitivity", "specificity"]
Target: TypeAlias = float | Sequence[float] | Floats | Mapping[str, float] | Score

_OF_READER = "reader"


def target_words(rate: Rate) -> Callable[[Any], str]:
    """A single number is in the title already."""

    def words(target: Any) -> str:
        if target == _OF_READER:
            return f"at the reader's own {rate} for each label"
        return f"at a given {rate} for each label" if isinstance(target, Mapping) else ""

    return words


def score_at_target(
    info: MetricInfo, study: LabelStudy, average: Average, rate: Rate, target: Any
) -> Score:
    """The other rate, where `rate` reaches `target`."""
    n_rankings = len(study.labels) + (average == "micro")
    is_one_number = not isinstance(target, Score | Mapping) and np.ndim(target) == 0
    if average == "micro" and not is_one_number:
        raise InputError(
            f"{option('average', 'micro')} cuts all labels at one threshold, so it takes one "
            f"number as {option(rate)}.",
            kind="option",
        )

    def score(targets: Floats | Measure, shown: object) -> Score:
        measure = _AtTarget(study.columns, average, rate, targets)
        return study.score(info, measure, average=average, **{rate: shown})

    if is_one_number:
        return score(np.full(n_rankings, number := check_fraction(rate, target)), number)
    if isinstance(target, Score):
        reader = _reader(target, study, rate)
        left_out = {label: why for label, why in reader._left_out.items() if label in study.labels}
        study = replace(study, left_out=left_out | study.left_out)
        return score(reader._measure, _OF_READER)
    by_label = _by_label(target, study.labels, rate)
    return score(np.array(list(by_label.values())), by_label)


def _by_label(target: Any, labels: Sequence[str], rate: Rate) -> dict[str, float]:
    index = index_of(target)
    if isinstance(target, Mapping) or not (index is None or counts_rows(index)):
        given = {id_text(label): value for label, value in target.items()}
    else:
        given = dict(zip(labels, target, strict=True)) if len(target) == len(labels) else {}
    if absent := [label for label in labels if label not in given]:
        raise InputError(
            f"{option(rate)} has no value for {listing(absent)}. Pass one number, or one for each "
            f"of the {len(labels)} labels.",
            kind="option",
        )
    return {label: check_fraction(rate, given[label]) for label in labels}


def _reader(reader: Score, study: LabelStudy, rate: Rate) -> Score:
    """The reader's score over the study's labels, once it is known to be on the same rows."""
    rows = reader._rows
    if reader.metric != rate:
        problem = f"is a Score of {reader.metric}. Pass one from fx.{rate}"
    elif len(reader.labels) == len(study.labels) == 1:
        problem = ""
    elif absent := [label for label in study.labels if label not in reader.labels]:
        problem = f"lacks {listing(absent)}. Name the labels alike, with {option('labels')}"
    else:
        problem, reader = "", reader[study.labels]
    if rows.used is not None:
        problem = "is the Score of a subgroup. Pass the whole one, and call .by on the result"
    elif not np.array_equal(rows.weight, study.rows.weight):  # type: ignore[arg-type]
        problem = f"has other weights. Give both the same {option('sample_weight')}"
    if problem:
        raise InputError(f"{option(rate)} {problem}.", kind="unpaired")
    check_same_rows(study.rows, rows)
    return reader


@dataclass(frozen=True, eq=False)
class _AtTarget(RankedMeasure):
    rate: Rate  # the one that has a target
    targets: Floats | Measure  # one for each ranking, or the measure that gives them

    counts_events = True

    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        values = np.empty(totals.found.shape[1])
        other_rate = (
            kernels.sensitivity_at if self.rate == "specificity" else kernels.specificity_at
        )
        other_rate(totals.through, totals.found, setting[0], values)
        return values

    def _reader(self, weight: Floats | None) -> Subject:
        assert isinstance(self.targets, Measure)
        return Subject(self.targets, Rows(self.columns.truth.shape[1], weight=weight))

    def bind_weighted(self, group: Ints, n_groups: int, weight: Floats | None) -> Evaluator:
        scan = Scanner(self.rankings, group, weight)
        if isinstance(self.targets, Measure):
            reader = self._reader(weight).bind(group, n_groups)
            return lambda table: self._reduced(scan(table), reader(table).per_label.T.copy())
        fixed = self.targets[:, None].repeat(LANES, axis=1)
        return lambda table: self._reduced(scan(table), fixed)

    def estimate_weighted(self, weight: Floats | None) -> Values:
        targets = self.targets
        if isinstance(targets, Measure):
            targets = self._reader(weight).estimate().per_label[0]
        return self._reduced(self._totals_once(weight), targets.reshape(-1, 1).copy())

    def select(self, labels: Ints) -> Self:
        if isinstance(self.targets, Measure):
            return replace(super().select(labels), targets=self.targets.select(labels))
        pooled = self.targets[len(self.columns.truth) :]
        return replace(super().select(labels), targets=np.append(self.targets[labels], pooled))

    def take(self, rows: Ints) -> Self | None:
        targets = self.targets.take(rows) if isinstance(self.targets, Measure) else self.targets
        if targets is None:
            return None
        return replace(self, columns=self.columns.take(rows), targets=targets)
