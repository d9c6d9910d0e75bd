"""The measure behind every metric of 0/1 decisions: sums of the four outcomes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.classification._input_kernels import POSITIVE
from fastcxr.classification.measure import LabelMeasure
from fastcxr.classification.refits import cut
from fastcxr.stats.measure import Attempts, Values, ratio
from fastcxr.stats.sums import SumMeasure, Term
from fastcxr.stats.support import Basis, Bounds, Patients, Support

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

    def margins(self) -> Bools:
        """(sets, 4): the sets of outcomes without which it has no value, or no meaning."""
        _, denominators = self.fraction(Outcomes(*1.0 * ~_MARGINS.T))
        if (denominators == 0).any():
            return np.asarray(_MARGINS[denominators == 0])
        return np.ones((1, 4), bool) if self.needs_true_negatives else _MARGINS[:1]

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
        return count_outcomes(self.columns.truth, self.columns.scores)

    def _outcomes(self, label: int) -> Array:
        outcomes: Array = self.columns.truth[label] * np.uint8(2) + self.columns.scores[label]
        return outcomes

    def by_example(self) -> Outcomes:
        """Each row's outcomes, summed over the labels."""
        n_labels, n_rows = self.columns.truth.shape
        sums = np.zeros((4, n_rows), np.min_scalar_type(n_labels))
        for label in range(n_labels):
            sums += self._outcomes(label) == np.arange(4, dtype=np.uint8)[:, None]
        return Outcomes(*sums.astype(np.float64))

    def example_values(self, outcomes: Outcomes) -> Floats:
        """What the "samples" average takes the mean of."""
        return self._value(outcomes)

    def _example_terms(self) -> list[Term]:
        outcomes = self.by_example()
        values = self.example_values(outcomes)
        rows = np.flatnonzero(~np.isnan(values) & (sum(outcomes) > 0))
        return [(rows, values[rows]), (rows, None)]

    def terms(self) -> Iterator[Term]:
        dense = self.metric.needs_true_negatives
        for label in range(len(self.columns.truth)):
            outcomes = self._outcomes(label)
            rest = np.flatnonzero(outcomes != TN)
            yield np.flatnonzero(outcomes == TN) if dense else rest[:0], None
            for outcome in (FP, FN, TP):
                yield rest[outcomes[rest] == outcome], None
        if self.average == "samples":
            yield from self._example_terms()

    def estimate(self) -> Values:
        if self.average == "samples":
            return super().estimate()
        return self.formula(self.tally.reshape(1, -1).astype(np.float64))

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
        cells, sizes = np.zeros((2, 4, n_labels + 1))
        bases: list[Basis] = []
        pooled = np.zeros((4, patients.design.n_groups))
        for column in range(n_labels + 1):
            totals = pooled
            if column < n_labels:
                totals = patients.by_code(self._outcomes(column), 4)
                pooled += totals
            bases.append(min(patients.basis(totals[margin].sum(axis=0)) for margin in margins))
            kinds = totals[FP], totals[FN] + totals[TP], totals.sum(axis=0)
            false, positive, anyone = (patients.basis(kind).typical for kind in kinds)
            cells[:, column] = totals.sum(axis=1)
            sizes[:, column] = np.repeat([false or anyone, positive or anyone], 2)
        now = self._value(Outcomes(*cells))
        moves = np.nan_to_num(
            self._value(Outcomes(*cells[:, None] + np.eye(4)[..., None] * sizes)) - now
        )
        steps = np.array([-moves.min(axis=0), moves.max(axis=0)]).clip(0)
        if self.average == "samples":
            bases[-1] = patients.basis(patients.totals(self._example_terms()[1][0]))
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
        for label in range(len(self.columns.truth)):
            outcomes = self._outcomes(label)
            rows = np.flatnonzero(np.isin(outcomes, np.flatnonzero(parts[1])))
            every.append(Attempts(rows, parts[0][outcomes[rows]]))
        if self.average == "samples":
            examples, values = self._example_terms()[0]
            if values is not None and np.isin(values, (0, 1)).all():
                return [*every, Attempts(examples, values == 1)]
        return [*every, None]

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        columns = self.columns
        tally = (
            self.tally
            if used is None
            else count_outcomes(columns.truth[:, used], columns.scores[:, used])
        )
        outcomes = {"tp": TP, "fp": FP, "fn": FN, "tn": TN}
        return columns.counts(used) | {name: tally[:, code] for name, code in outcomes.items()}

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return self.metric.undefined_when


def count_outcomes(truth: Array, decisions: Array) -> Ints:
    """(labels, 4), indexed by TN, FP, FN and TP, from two uint8 arrays (labels, rows)."""
    tally = np.empty((len(truth), 4), np.int64)
    _count_outcomes(np.ascontiguousarray(truth), np.ascontiguousarray(decisions), tally)
    return tally


@kernel(writes="tally")
def _count_outcomes(truth: Array, decisions: Array, tally: Ints) -> None:
    for label in range(len(truth)):
        codes, decided = truth[label], decisions[label]
        for outcome in range(4):
            wanted, count = np.uint8(outcome), np.uint32(0)
            for row in range(len(codes)):
                of_row = np.uint8(codes[row] * np.uint8(2) + (decided[row] & np.uint8(POSITIVE)))
                count = np.uint32(count + np.uint32(of_row == wanted))
            tally[label, outcome] = count
