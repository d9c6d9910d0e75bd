"""A formula of other scores, taken label by label in every resample."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.data.rows import Rows
from fastcxr.results.measured import Measured
from fastcxr.results.pairing import shared_counts, shared_rows, shared_settings
from fastcxr.stats.engine import Subject
from fastcxr.stats.measure import Evaluator, Measure, Values
from fastcxr.stats.members import MeanOf
from fastcxr.stats.support import Bounds, Patients, Support


@dataclass(frozen=True, eq=False)
class Combined(Measure):
    """Its operands have the same labels, and each keeps its own weights and subgroup."""

    formula: Callable[..., Floats]
    operands: tuple[Subject, ...]
    operand_bounds: tuple[Bounds, ...]
    estimates: tuple[Values, ...] = ()  # the operands' own, where they are known already
    end_to_end: bool = False  # each operand has rows of its own, as folds may

    @property
    def why_no_value(self) -> str:  # type: ignore[override]
        if isinstance(self.formula, MeanOf) and self.formula.over != "fixed":
            return f"one of the {self.formula.over} has no value, and a mean needs them all"
        return "a score in the formula is undefined, or the result is not finite"

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        evaluators = [operand.bind(own, n_groups) for operand, own in self._each_with(group)]
        return lambda table: Values.of_formula(self.formula, [own(table) for own in evaluators])

    def estimate(self) -> Values:
        return Values.of_formula(
            self.formula, self.estimates or [own.estimate() for own in self.operands]
        )

    def _each_with(self, *by_row: Any) -> Iterator[tuple[Any, ...]]:
        """Each operand, with its part of some arrays that have a value for each row or are None."""
        start = 0
        for operand in self.operands:
            own = slice(start, start + operand.rows.n)
            yield operand, *(None if values is None else values[own] for values in by_row)
            start += operand.rows.n * self.end_to_end

    def _with_each(self, change: Callable[[Measure], Measure]) -> "Combined":
        operands = tuple(own._replace(measure=change(own.measure)) for own in self.operands)
        return replace(self, operands=operands, estimates=())

    def select(self, labels: Ints) -> "Combined":
        return self._with_each(lambda measure: measure.select(labels))

    def counts(self, used: Bools | None) -> Mapping[str, Ints]:
        counts = [
            operand.measure.counts(_in_both(operand.rows.used, own))
            for operand, own in self._each_with(used)
        ]
        if not (isinstance(self.formula, MeanOf) and self.formula.over == "folds"):
            return shared_counts(counts)
        return {name: np.sum([own[name] for own in counts], axis=0) for name in counts[0]}

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        parts = self._each_with(patients.design.group, patients.weight)
        operands: list[Support] = []
        for (operand, group, weight), values, own_bounds in zip(
            parts, estimate.operands, self.operand_bounds, strict=True
        ):
            own = Patients(replace(patients.design, group=group), weight).within(operand.rows)
            operands.append(operand.measure.support(own, values, own_bounds))
        first: Support = operands[0]
        if isinstance(self.formula, MeanOf) and self.formula.over == "folds":
            first = first._replace(patients=np.sum([fold.patients for fold in operands], axis=0))
        return first._replace(operands=tuple(operands))

    @property
    def n_refits(self) -> int:
        return max(own.measure.n_refits for own in self.operands)

    def refitted(self, number: int) -> "Combined":
        return self._with_each(lambda measure: measure.refitted(number))

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return self.why_no_value

    @property
    def thresholds(self) -> tuple[float, ...]:
        known = {own.measure.thresholds for own in self.operands}
        return known.pop() if len(known) == 1 else ()

    def at(self, position: int) -> "Combined":
        return self._with_each(lambda measure: measure.at(position))


def total_weight(subject: Subject) -> Floats:
    """What each row weighs, counting the weights that the scores in a formula bring."""
    measure, rows = subject
    weight = np.ones(rows.n) if rows.weight is None else rows.weight
    if not isinstance(measure, Combined):
        return weight
    first, *others = inner = [total_weight(own) for own in measure.operands]
    if measure.end_to_end:
        return weight * np.concatenate(inner)
    if not all(np.array_equal(first, own) for own in others):
        raise InputError(
            "The scores in a formula or a mean weigh their rows differently. To balance them, "
            f"give all the same {option('sample_weight')}."
        )
    return weight * first


def _in_both(used: Bools | None, other: Bools | None) -> Bools | None:
    return used if other is None else other if used is None else used & other


def combination(
    formula: Callable[..., Floats], scores: Sequence[Measured], rows: Rows | None = None
) -> dict[str, Any]:
    """The arguments, after the metric's description, of the Score that `formula` makes.

    `rows` are the scores' own, or all of theirs end to end.
    """
    rows, first = rows or shared_rows(scores), scores[0]
    single = all(len(score.labels) == 1 for score in scores)
    scores = [score if single else _in_order(score, first.labels) for score in scores]
    names = (" and ".join(dict.fromkeys(own.labels[0] for own in scores)),) if single else None
    left_out = {
        names[0] if names else label: why for own in scores for label, why in own._left_out.items()
    }
    estimates = () if left_out else tuple(score._side.estimate for score in scores)
    operands = tuple(Subject(score._measure, score._rows) for score in scores)
    bounds = tuple(score._bounds for score in scores)
    return {
        "measure": Combined(formula, operands, bounds, estimates, rows.n > first._rows.n),
        "rows": rows,
        "labels": names or first.labels,
        "settings": shared_settings(scores, as_sides=False),
        "notes": [note for score in scores for note in score._own_notes],
        "left_out": left_out,
    }


def _in_order(score: Measured, labels: tuple[str, ...]) -> Measured:
    if score.labels == labels:
        return score
    if set(score.labels) != set(labels):
        raise InputError(
            f"One score has the labels {listing(labels) or 'none'}, and another "
            f"{listing(score.labels) or 'none'}. Pick the same from each, as score[['A', 'B']], "
            f"or name them alike with {option('labels')}.",
            kind="unpaired",
        )
    return score._only(np.array([score.labels.index(label) for label in labels]))
