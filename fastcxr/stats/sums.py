"""The weighted-sums shape: per-row statistics are summed, then a formula makes the value."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.simd import convert, load, splat, store
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.stats.measure import LANES, Evaluator, Measure, Values, ratio

# The rows that add to one sum, and what each adds (None for 1).
Term: TypeAlias = tuple[Ints, Floats | None]

_HALF = LANES // 2  # as many float64 totals as fit in the registers


class SumMeasure(Measure):
    """A measure that is a function of a fixed list of sums over rows."""

    @abstractmethod
    def terms(self) -> Iterable[Term]:
        """One term for each sum."""

    @abstractmethod
    def formula(self, sums: Floats) -> Values:
        """The values, from sums (replicates, terms)."""

    def estimate(self) -> Values:
        sums = [len(rows) if added is None else added.sum() for rows, added in self.terms()]
        return self.formula(np.array([sums], np.float64))

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        # Rows of one group share their count, so they are added up once, here.
        members: list[Array] = [np.empty(0, np.intp)]
        amounts: list[Array] = [np.empty(0)]
        for rows, added in self.terms():
            totals = np.bincount(group[rows], added)[:n_groups]
            members.append(np.flatnonzero(totals))
            amounts.append(totals[members[-1]])
        edges = np.cumsum([len(member) for member in members])
        member, amount = np.concatenate(members).astype(np.uint32), np.concatenate(amounts)

        def evaluate(table: Array) -> Values:
            sums = np.empty((len(edges) - 1, LANES))
            _weighted_sums(table, member, amount, edges, sums)
            return self.formula(np.ascontiguousarray(sums.T))

        return evaluate


@kernel(writes="sums")
def _weighted_sums(table: Array, member: Ints, amount: Floats, edges: Ints, sums: Floats) -> None:
    """sums[t] = the sum of amount[i] * table[member[i]] for i from edges[t] to edges[t + 1]."""
    for term in range(len(sums)):
        for first_lane in range(0, LANES, _HALF):
            total = splat(0.0, _HALF)
            for i in range(np.uint64(edges[term]), np.uint64(edges[term + 1])):
                counts = load(table, np.int64(member[i]) * LANES + first_lane, _HALF)
                total += convert(counts, np.float64) * splat(amount[i], _HALF)
            store(sums, term * LANES + first_lane, total)


def mean_of_first(sums: Floats) -> Floats:
    """The formula of a mean: the first statistic's sum over the second's."""
    return ratio(sums[..., 0], sums[..., 1])


@dataclass(frozen=True, eq=False)
class RowSums(SumMeasure):
    """Rows that each belong to one label and carry a few statistics.

    `value` maps sums (..., statistics) to values (...), and must pickle. The micro average
    applies it to the sums over all labels. With `n_labels=0` there is only that overall value.
    """

    statistics: Floats  # (rows, statistics), finite; all zeros in a row that is skipped
    value: Callable[[Floats], Floats] = mean_of_first
    label: Ints | None = None  # (rows,), -1 for none; None puts every row in the one label
    n_labels: int = 0
    average: Literal["micro", "macro"] = "micro"
    tallies: Mapping[str, Array] = field(default_factory=dict)  # per row; shown summed by label

    def _members(self) -> list[Ints]:
        if self.label is None:
            return [np.arange(len(self.statistics))]
        order = np.argsort(self.label, kind="stable")
        edges = np.searchsorted(self.label[order], np.arange(self.n_labels + 1))
        return [*np.split(order, edges)[1:-1]]

    def terms(self) -> Iterator[Term]:
        for rows in self._members():
            for added in self.statistics[rows].T:
                yield rows, added

    def formula(self, sums: Floats) -> Values:
        by_label = sums.reshape(len(sums), -1, self.statistics.shape[1])
        pooled = self.value(by_label.sum(axis=1)) if self.average == "micro" else None
        return Values(self.value(by_label)[:, : self.n_labels], pooled=pooled)

    def select(self, labels: Ints) -> "RowSums":
        if self.label is None:
            return self
        renumbered = np.full(self.n_labels + 1, -1)
        renumbered[labels] = np.arange(len(labels))
        return replace(self, label=renumbered[self.label], n_labels=len(labels))

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        members = [rows if used is None else rows[used[rows]] for rows in self._members()]
        tallies = {"n": np.ones(len(self.statistics), np.int64), **self.tallies}
        return {
            name: np.array([tally[rows].sum() for rows in members[: self.n_labels]], np.int64)
            for name, tally in tallies.items()
        }
