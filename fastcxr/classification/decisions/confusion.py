"""The measure behind every metric of 0/1 decisions: sums of the four outcomes.

Where each row has one class, `ClassConfusion` adds the overall multi-class value.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.classification.inputs.codes import POSITIVE, count_codes
from fastcxr.classification.inputs.prepare import Columns, LabelMeasure
from fastcxr.stats.engine.measure import Attempts, Values, nan_as_zero, ratio
from fastcxr.stats.engine.sums import SumMeasure, Term
from fastcxr.stats.engine.support import Bounds, Patients, Support

ConfusionAverage = Literal["macro", "weighted", "micro", "samples"]

# An outcome is 2 * truth + decision, so a dropped cell's is above all of these.
TN, FP, FN, TP = range(4)

# The outcomes in each margin of the table: positives, negatives, called positive, called negative.
_MARGINS = np.array([[0, 0, 1, 1], [1, 1, 0, 0], [0, 1, 0, 1], [1, 0, 1, 0]], bool)


class Outcomes(NamedTuple):
    tn: Floats
    fp: Floats
    fn: Floats
    tp: Floats


# A metric's numerator and its denominator, which is 0 where the metric is undefined.
Fraction: TypeAlias = Callable[[Outcomes], tuple[Floats, Floats]]


def f1_fraction(n: Outcomes) -> tuple[Floats, Floats]:
    return 2 * n.tp, 2 * n.tp + n.fp + n.fn


def mcc_fraction(n: Outcomes) -> tuple[Floats, Floats]:
    spread = np.sqrt((n.tp + n.fp) * (n.tn + n.fn)) * np.sqrt((n.tp + n.fn) * (n.tn + n.fp))
    return np.clip(n.tp * n.tn - n.fp * n.fn, -spread, spread), spread


class Formula(NamedTuple):
    fraction: Fraction
    undefined_when: str
    needs_true_negatives: bool = True  # they are most of the cells, so skipping them pays

    @cache  # noqa: B019  (there are a dozen formulas, and they last as long as the program)
    def margins(self) -> Bools:
        """(sets, 4): the sets of outcomes without which it has no value, or no meaning."""
        _, denominators = self.fraction(Outcomes(*1.0 * ~_MARGINS.T))
        if (denominators == 0).any():
            return np.asarray(_MARGINS[denominators == 0])
        if self.proportion() is not None:
            return np.ones((1, 4), bool)
        return _MARGINS[:2] if self.needs_true_negatives else _MARGINS[:1]

    @cache  # noqa: B019
    def proportion(self) -> Bools | None:
        """(2, 4): the outcomes in its numerator and in its denominator, if it only counts them."""
        parts = np.array(self.fraction(Outcomes(*np.eye(4))))
        adds_up = np.array_equal(self.fraction(Outcomes(*np.ones(4))), parts.sum(axis=1))
        return parts == 1 if adds_up and np.isin(parts, (0, 1)).all() else None


@dataclass(frozen=True, eq=False)
class Confusion(LabelMeasure, SumMeasure):
    """The scores in its columns are uint8 decisions."""

    metric: Formula
    average: ConfusionAverage
    zero_division: float = np.nan

    @cached_property
    def tally(self) -> Ints:
        """(labels, 4): the cells with each outcome."""
        return count_codes(self._outcomes, 4)

    @property
    def _outcomes(self) -> Array:
        """(labels, rows)."""
        outcomes: Array = self.columns.truth + self.columns.truth
        outcomes += self.columns.scores
        return outcomes

    def by_example(self) -> Outcomes:
        """Each row's outcomes, summed over the labels."""
        n_labels, n_rows = self.columns.truth.shape
        sums = np.zeros((4, n_rows), np.min_scalar_type(n_labels))
        for outcomes in self._outcomes:
            sums += outcomes == np.arange(4, dtype=np.uint8)[:, None]
        return Outcomes(*sums.astype(np.float64))

    def example_values(self) -> tuple[Ints, Floats]:
        """The rows that the "samples" average is the mean over, and their values."""
        outcomes = self.by_example()
        values = self._value(outcomes)
        rows = np.flatnonzero(~np.isnan(values) & (sum(outcomes) > 0))
        return rows, values[rows]

    def terms(self) -> Iterator[Term]:
        no_rows = np.empty(0, np.intp)
        for of_label in self._outcomes:
            for outcome in (TN, FP, FN, TP):
                is_needed = outcome != TN or self.metric.needs_true_negatives
                yield (of_label == outcome).nonzero()[0] if is_needed else no_rows, None
        if self.average == "samples":
            rows, values = self.example_values()
            yield from ((rows, values), (rows, None))

    def estimate(self) -> Values:
        sums = self.tally.ravel().astype(np.float64)
        if self.average == "samples":
            rows, values = self.example_values()
            sums = np.append(sums, [values.sum(), len(rows)])
        return self.formula(sums[None])

    def _value(self, outcomes: Outcomes) -> Floats:
        return ratio(*self.metric.fraction(outcomes), self.zero_division)

    def formula(self, sums: Floats) -> Values:
        by_label = sums[:, : 4 * len(self.columns.truth)].reshape(len(sums), -1, 4)
        outcomes = Outcomes(*by_label.transpose(2, 0, 1))
        per_label = self._value(outcomes)
        if self.average == "micro":
            return Values(per_label, pooled=self._value(Outcomes(*by_label.sum(axis=1).T)))
        if self.average == "samples":
            return Values(per_label, pooled=ratio(sums[:, -2], sums[:, -1]))
        return Values(per_label, outcomes.tp + outcomes.fn if self.average == "weighted" else None)

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        """The formula itself shows what one more patient with each outcome would do."""
        margins, n_labels = self.metric.margins(), len(self.columns.truth)
        each = np.eye(4, dtype=bool)
        sets = np.vstack([each, each[FN] | each[TP], np.ones(4, bool), margins])
        every = patients.bases(self._outcomes, sets)
        cells, (positive, anyone) = every.total[:4], every.typical[4:6]
        sizes = np.array([every.typical[FP]] * 2 + [positive] * 2)
        sizes = np.where(sizes > 0, sizes, anyone)
        by_size = np.lexsort([field[-len(margins) :] for field in reversed(every)], axis=0)
        bases = every.of_sets(len(sets) - len(margins) + by_size[0])
        now = self._value(Outcomes(*cells))
        moves = nan_as_zero(
            self._value(Outcomes(*cells[:, None] + np.eye(4)[..., None] * sizes)) - now
        )
        steps = np.array([-moves.min(axis=0), moves.max(axis=0)]).clip(0)
        if self.average == "samples":
            overall = patients.basis(patients.totals(self.example_values()[0]))
            for field, value in zip(bases, overall, strict=True):
                field[-1] = value
        support = Support.of(
            bases, estimate.columns, bounds, True, self.metric.proportion() is not None
        )
        by_formula = n_labels + (self.average != "samples")
        support.steps[:, :by_formula] = steps[:, :by_formula]
        return support

    @property
    def n_refits(self) -> int:
        return self.columns.refits.thresholds.shape[1] if self.columns.refits else 0

    def refitted(self, number: int) -> "Confusion":
        if self.columns.refits is None:
            return self
        scores, thresholds = self.columns.refits
        columns = replace(
            self.columns, scores=cut(scores, thresholds[:, number % self.n_refits]), refits=None
        )
        return replace(self, columns=columns)

    def attempts(self) -> list[Attempts | None] | None:
        if (parts := self.metric.proportion()) is None:
            return None
        every: list[Attempts | None] = []
        for outcomes in self._outcomes:
            rows = np.flatnonzero(np.isin(outcomes, np.flatnonzero(parts[1])))
            every.append(Attempts(rows, parts[0][outcomes[rows]]))
        if self.average == "samples":
            examples, values = self.example_values()
            if np.isin(values, (0, 1)).all():
                return [*every, Attempts(examples, values == 1)]
        return [*every, None]

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        tally = self.tally if used is None else count_codes(self._outcomes.compress(used, 1), 4)
        outcomes = {"tp": TP, "fp": FP, "fn": FN, "tn": TN}
        return self.columns.counts(used) | {name: tally[:, code] for name, code in outcomes.items()}

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return self.metric.undefined_when


def cut(scores: Array, thresholds: Floats) -> Array:
    """uint8 decisions for scores (labels, rows).

    The comparison is in the scores' own precision, so a float32 0.7 reaches a threshold of 0.7.
    """
    with np.errstate(over="ignore"):
        reached = scores >= thresholds.astype(scores.dtype)[:, None]
    return reached.view(np.uint8)


class ClassTotals(NamedTuple):
    """The margins and the diagonal of the confusion matrix, with classes along the last axis."""

    true: Floats
    chosen: Floats  # after the true classes, it has any others and then "no class"
    right: Floats  # summed over the classes

    @property
    def beyond_chance(self) -> Floats:
        by_chance = (self.true * self.chosen[..., : self.true.shape[-1]]).sum(axis=-1)
        return np.asarray(self.right * self.true.sum(axis=-1) - by_chance)


ClassFraction: TypeAlias = Callable[[ClassTotals], tuple[Floats, Floats]]


def overall_accuracy(n: ClassTotals) -> tuple[Floats, Floats]:
    return n.right, n.true.sum(axis=-1)


def overall_kappa(n: ClassTotals) -> tuple[Floats, Floats]:
    return n.beyond_chance, _unlike_pairs(n.true, n.chosen)


def overall_mcc(n: ClassTotals) -> tuple[Floats, Floats]:
    """Gorodkin (2004), Computational Biology and Chemistry 28:367-374."""
    spread = np.sqrt(_unlike_pairs(n.true, n.true)) * np.sqrt(_unlike_pairs(n.chosen, n.chosen))
    return np.clip(n.beyond_chance, -spread, spread), spread


def _unlike_pairs(first: Floats, second: Floats) -> Floats:
    """Summed class by class, so that it is exactly 0 where both have the same single class."""
    others = second.sum(axis=-1, keepdims=True) - second[..., : first.shape[-1]]
    return np.asarray((first * others).sum(axis=-1))


def only_class(flags: Array) -> Ints:
    """Each row's class from flags (classes, rows); the number of classes if it has not just one."""
    return np.where(np.count_nonzero(flags, axis=0) == 1, flags.argmax(axis=0), len(flags))


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassConfusion(Confusion):
    """Over some of the classes, the overall value is that of the rows which truly have one."""

    overall: ClassFraction
    chosen: Ints  # each row's predicted class; those past the labels are not scored
    n_choices: int

    @classmethod
    def of(
        cls, columns: Columns, metric: Formula, overall: ClassFraction, zero_division: float
    ) -> Self:
        return cls(
            columns,
            metric,
            "macro",
            zero_division,
            overall=overall,
            chosen=only_class(columns.scores),
            n_choices=len(columns.truth) + 1,
        )

    @cached_property
    def _true(self) -> Ints:
        return only_class(self.columns.truth == POSITIVE)

    @cached_property
    def _scored(self) -> Ints:
        return np.flatnonzero(self._true < len(self.columns.truth))

    @property
    def _is_one_label(self) -> bool:
        return len(self.columns.truth) == 1

    def select(self, labels: Ints) -> Self:
        new_order = np.append(labels, np.setdiff1d(np.arange(self.n_choices), labels))
        return replace(super().select(labels), chosen=new_order.argsort()[self.chosen])

    def take(self, rows: Ints) -> Self:
        return replace(self, columns=self.columns.take(rows), chosen=self.chosen[rows])

    def refitted(self, number: int) -> Confusion:
        if self.columns.refits is None:
            return self
        columns = super().refitted(number).columns
        return self.of(columns, self.metric, self.overall, self.zero_division)

    def terms(self) -> Iterator[Term]:
        yield from super().terms()
        rows, chosen = self._scored, self.chosen[self._scored]
        order = chosen.argsort(kind="stable")
        starts = chosen[order].searchsorted(np.arange(1, self.n_choices))
        yield from ((of_choice, None) for of_choice in np.split(rows[order], starts))
        yield rows[chosen == self._true[rows]], None

    def estimate(self) -> Values:
        chosen = self.chosen[self._scored]
        right = np.count_nonzero(chosen == self._true[self._scored])
        sums = np.append(self.tally, [*np.bincount(chosen, minlength=self.n_choices), right])
        return self.formula(sums[None].astype(np.float64))

    def formula(self, sums: Floats) -> Values:
        values, end = super().formula(sums), 4 * len(self.columns.truth)
        if self._is_one_label:
            return values
        totals = ClassTotals(sums[:, FN:end:4] + sums[:, TP:end:4], sums[:, end:-1], sums[:, -1])
        return values._replace(pooled=self._overall(totals))

    def _overall(self, totals: ClassTotals) -> Floats:
        return ratio(*self.overall(totals), self.zero_division)

    def attempts(self) -> list[Attempts | None] | None:
        by_label = super().attempts()
        if by_label is None or self.overall is not overall_accuracy:
            return by_label
        rows = self._scored
        return [*by_label[:-1], Attempts(rows, self.chosen[rows] == self._true[rows])]

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        """The overall value's steps: what one more patient, right or wrong, would do to it."""
        support = super().support(patients, estimate, bounds)
        if self._is_one_label:
            return support
        n_classes, rows = len(self.columns.truth), self._scored
        weight = np.ones(len(rows)) if patients.weight is None else patients.weight[rows]
        now = ClassTotals(
            np.bincount(self._true[rows], weight, n_classes).astype(np.float64),
            np.bincount(self.chosen[rows], weight, self.n_choices).astype(np.float64),
            weight[self._true[rows] == self.chosen[rows]].sum(),
        )
        by_size = now.true.argsort(kind="stable")
        if self.overall is not overall_accuracy:  # agreement beyond chance rests on the rarer rows
            rows = rows[self._true[rows] != by_size[-1]]
        basis = patients.basis(patients.totals(rows))
        size = basis.typical or patients.basis(patients.totals(self._scored)).typical
        true, chosen = np.array(np.meshgrid(*[by_size[[0, -2, -1]]] * 2)).reshape(2, -1)
        with_one_more = ClassTotals(
            now.true + size * (true[:, None] == np.arange(n_classes)),
            now.chosen + size * (chosen[:, None] == np.arange(self.n_choices)),
            now.right + size * (true == chosen),
        )
        moves = np.nan_to_num(self._overall(with_one_more) - self._overall(now))
        support.steps[:, -1] = np.clip([-moves.min(), moves.max()], 0, None)
        support.patients[-1], support.seen_variance[-1] = basis.patients, basis.seen_variance
        support.heavy[-1] = basis.heavy
        support.binomial[-1] = basis.one_row_each and self.overall is overall_accuracy
        return support


class IsOverall(Confusion):
    """0 for each class and 1 overall, so that one formula of scores can treat the two apart."""

    def terms(self) -> Iterator[Term]:
        return iter(())

    def formula(self, sums: Floats) -> Values:
        n_labels = len(self.columns.truth)
        pooled = np.ones(len(sums)) if n_labels > 1 else None
        return Values(np.zeros((len(sums), n_labels)), pooled=pooled)

    def attempts(self) -> None:
        return None

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        support = super().support(patients, estimate, bounds)
        return support._replace(
            steps=np.zeros_like(support.steps), binomial=np.zeros_like(support.binomial)
        )
