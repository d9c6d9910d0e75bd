"""Overall values where each row has one class. Each class's row stays one against the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification._input_kernels import POSITIVE
from fastcxr.classification.confusion import FN, TP, Confusion, Formula
from fastcxr.classification.inputs import Columns
from fastcxr.stats.measure import Attempts, Values, ratio
from fastcxr.stats.sums import Term
from fastcxr.stats.support import Bounds, Patients, Support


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
