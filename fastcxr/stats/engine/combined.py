"""The measure of a formula of other measures, taken label by label in every resample."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.stats.engine.measure import Evaluator, Measure, Values, built_on, evaluate_blocks
from fastcxr.stats.engine.resample import MeasureOnRows
from fastcxr.stats.engine.support import Bounds, Patients, Support


@dataclass(frozen=True)
class MeanOf:
    """The formula of a mean. Two that are equal have the same members, in the same order."""

    over: str
    members: tuple[Hashable, ...]

    @property
    def is_random(self) -> bool:
        """Whether the members stand for others that were not observed."""
        return self.over in ("runs", "readers")

    def __call__(self, *values: Floats) -> Floats:
        mean: Floats = np.mean(values, axis=0)
        return mean


@dataclass(frozen=True, eq=False)
class Combined(Measure):
    """Its operands have the same labels, and each keeps its own weights and subgroup."""

    formula: Callable[..., Floats]
    operands: tuple[MeasureOnRows, ...]
    operand_bounds: tuple[Bounds, ...]
    estimates: tuple[Values, ...] = ()  # of the operands, where they are known already
    end_to_end: bool = False  # each operand has rows of its own, as folds may

    @property
    def why_no_value(self) -> str:  # type: ignore[override]
        if isinstance(self.formula, MeanOf) and self.formula.over != "fixed":
            return f"one of the {self.formula.over} has no value, and a mean needs them all"
        return "a score in the formula is undefined, or the result is not finite"

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        evaluators = [operand.bind(part, n_groups) for operand, part in self._each_with(group)]

        def of_tables(tables: Array) -> Values:
            operands = [evaluate_blocks(evaluate, tables) for evaluate in evaluators]
            return Values.of_formula(self.formula, operands)

        return built_on(evaluators, of_tables)

    def estimate(self) -> Values:
        return Values.of_formula(
            self.formula, self.estimates or [operand.estimate() for operand in self.operands]
        )

    def _each_with(self, *by_row: Any) -> Iterator[tuple[Any, ...]]:
        """Each operand, with its part of some arrays that have a value for each row or are None."""
        start = 0
        for operand in self.operands:
            rows = slice(start, start + operand.rows.n)
            yield operand, *(None if values is None else values[rows] for values in by_row)
            start += operand.rows.n * self.end_to_end

    def _with_each(self, change: Callable[[Measure], Measure]) -> "Combined":
        operands = tuple(
            operand._replace(measure=change(operand.measure)) for operand in self.operands
        )
        return replace(self, operands=operands, estimates=())

    def select(self, labels: Ints) -> "Combined":
        return self._with_each(lambda measure: measure.select(labels))

    def counts(self, used: Bools | None) -> Mapping[str, Ints]:
        counts = [
            operand.measure.counts(_in_both(operand.rows.used, part))
            for operand, part in self._each_with(used)
        ]
        if not (isinstance(self.formula, MeanOf) and self.formula.over == "folds"):
            return shared_counts(counts)
        return {name: np.sum([of_fold[name] for of_fold in counts], axis=0) for name in counts[0]}

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        parts = self._each_with(patients.design.group, patients.weight)
        operands: list[Support] = []
        for (operand, group, weight), values, limits in zip(
            parts, estimate.operands, self.operand_bounds, strict=True
        ):
            of_operand = Patients(replace(patients.design, group=group), weight).within(
                operand.rows
            )
            operands.append(operand.measure.support(of_operand, values, limits))
        first: Support = operands[0]
        if isinstance(self.formula, MeanOf) and self.formula.over == "folds":
            first = first._replace(patients=np.sum([fold.patients for fold in operands], axis=0))
        return first._replace(operands=tuple(operands))

    @property
    def n_refits(self) -> int:
        return max(operand.measure.n_refits for operand in self.operands)

    def refitted(self, number: int) -> "Combined":
        return self._with_each(lambda measure: measure.refitted(number))

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return self.why_no_value

    @property
    def thresholds(self) -> tuple[float, ...]:
        known = {operand.measure.thresholds for operand in self.operands}
        return known.pop() if len(known) == 1 else ()

    def at(self, position: int) -> "Combined":
        return self._with_each(lambda measure: measure.at(position))


def total_weight(measured: MeasureOnRows) -> Floats:
    """What each row weighs, counting the weights that the scores in a formula bring."""
    measure, rows = measured
    weight = np.ones(rows.n) if rows.weight is None else rows.weight
    if not isinstance(measure, Combined):
        return weight
    first, *others = inner = [total_weight(operand) for operand in measure.operands]
    if measure.end_to_end:
        return weight * np.concatenate(inner)
    if not all(np.array_equal(first, other) for other in others):
        raise InputError(
            "The scores in a formula or a mean weigh their rows differently. To balance them, "
            f"give all the same {option('sample_weight')}."
        )
    return weight * first


def _in_both(used: Bools | None, other: Bools | None) -> Bools | None:
    return used if other is None else other if used is None else used & other


def shared_counts(counts: Sequence[Mapping[str, Ints]]) -> dict[str, Ints]:
    """The counts on which all agree."""
    return {
        name: values
        for name, values in counts[0].items()
        if all(name in other and np.array_equal(values, other[name]) for other in counts[1:])
    }
