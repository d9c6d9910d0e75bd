"""The weighted-sums shape: per-row statistics are summed, then a formula makes the value."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.simd import convert, load, splat, store
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.stats.engine.measure import (
    FLOAT_LANES,
    LANES,
    Attempts,
    Evaluator,
    ManyBlocks,
    Measure,
    Values,
    ratio,
)
from fastcxr.stats.engine.support import Bounds, Patients, Support

# The rows that add to one sum, and what each adds (None for 1).
Term: TypeAlias = tuple[Ints, Floats | None]

# A uint8 count times amounts that add up to the first fits a uint16; to the second, an int32.
_MOST_IN_A_RUN = 257
_MOST_IN_A_TERM = 2**23
_NEAR_A_BOUND = 0.1  # of the range


class SumMeasure(Measure):
    """A measure that is a function of a fixed list of sums over rows."""

    @abstractmethod
    def terms(self) -> Iterable[Term]:
        """One term for each sum."""

    @abstractmethod
    def formula(self, sums: Floats) -> Values:
        """The values, from sums (replicates, terms)."""

    def estimate(self) -> Values:
        return self.formula(self._totals()[None])

    def _totals(self) -> Floats:
        """Each term's sum over all the rows."""
        sums = [len(rows) if added is None else added.sum() for rows, added in self.terms()]
        return np.array(sums, np.float64)

    def estimate_weighted(self, weight: Floats) -> Values:
        sums = [_weighted(term, weight).sum() for term in self.terms()]
        return self.formula(np.array([sums], np.float64))

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        return self._bound(self.terms(), group, n_groups)

    def bind_weighted(self, group: Ints, n_groups: int, weight: Floats) -> Evaluator:
        terms = ((term[0], _weighted(term, weight)) for term in self.terms())
        return self._bound(terms, group, n_groups)

    def _bound(self, terms: Iterable[Term], group: Ints, n_groups: int) -> Evaluator:
        # Rows of one group share their count, so they are added up once, here.
        every = [*terms]
        rows = np.concatenate(
            [np.empty(0, np.intp), *(of_term for of_term, _ in every)], dtype=np.intp
        )
        edges = np.cumsum([0, *(len(of_term) for of_term, _ in every)])
        added = np.empty(0)
        if any(amounts is not None for _, amounts in every):
            each = [
                np.ones(len(of_term)) if amounts is None else amounts for of_term, amounts in every
            ]
            added = np.concatenate(each, dtype=np.float64)
        most = min(len(rows), len(every) * n_groups) + 1
        member, amount = np.empty(most, np.uint32), np.empty(most)
        whole = np.empty(len(every), bool)
        _add_by_group(rows, added, group, np.zeros(n_groups + 1), edges, member, amount, whole)
        whole_terms, other_terms = whole.nonzero()[0], (~whole).nonzero()[0]

        def of_tables(tables: Array) -> Values:
            sums = np.empty((len(whole), len(tables) * LANES))
            if tables.dtype != np.uint8:
                _weighted_sums(tables, member, amount, edges, np.arange(len(whole)), sums)
            else:
                for add, chosen in (_whole_sums, whole_terms), (_weighted_sums, other_terms):
                    if len(chosen):
                        add(tables, member, amount, edges, chosen, sums)
            return self.formula(sums.T)

        return ManyBlocks(of_tables)


def _weighted(term: Term, weight: Floats) -> Floats:
    rows, added = term
    return weight.take(rows) if added is None else weight.take(rows) * added


@kernel(writes="totals edges member amount whole")
def _add_by_group(
    rows: Ints,
    added: Floats,
    group: Ints,
    totals: Floats,
    edges: Ints,
    member: Array,
    amount: Floats,
    whole: Bools,
) -> None:
    """List each term's groups and their amounts. Its `edges` among `rows` become those in the list.

    An empty `added` stands for ones. `totals` starts at 0, and its last group is left out.
    `whole` marks the terms that `_whole_sums` can add.
    """
    start, listed = np.uint64(0), np.uint64(0)
    for term in range(1, len(edges)):
        for i in range(start, np.uint64(edges[term])):
            totals[np.uint64(group[np.uint64(rows[i])])] += added[i] if len(added) else 1.0
        for candidate in range(len(totals) - 1 if np.uint64(edges[term]) > start else 0):
            member[listed], amount[listed] = candidate, totals[candidate]
            listed += np.uint64(totals[candidate] != 0)
            totals[candidate] = 0.0
        start, edges[term] = np.uint64(edges[term]), listed
        fits, total = True, 0.0
        for i in range(np.uint64(edges[term - 1]), listed):
            fits &= (amount[i] == np.floor(amount[i])) & (0 < amount[i] <= _MOST_IN_A_RUN)
            total += amount[i]
        whole[term - 1] = fits and total <= _MOST_IN_A_TERM


@kernel(writes="sums")
def _weighted_sums(
    tables: Array, member: Array, amount: Floats, edges: Ints, terms: Ints, sums: Floats
) -> None:
    """sums[t] = the sum of amount[i] * the counts of member[i], for the entries i of term t."""
    for block in range(len(tables)):
        table = tables[block]
        for term in terms:
            for first_lane in range(0, LANES, FLOAT_LANES):
                total = splat(0.0, FLOAT_LANES)
                for i in range(np.uint64(edges[term]), np.uint64(edges[term + 1])):
                    counts = load(table, np.int64(member[i]) * LANES + first_lane, FLOAT_LANES)
                    total += convert(counts, np.float64) * splat(amount[i], FLOAT_LANES)
                store(sums, (term * len(tables) + block) * LANES + first_lane, total)


@kernel(writes="sums")
def _whole_sums(
    tables: Array, member: Array, amount: Floats, edges: Ints, terms: Ints, sums: Floats
) -> None:
    """The same for small whole amounts, such as a patient's rows, and several times as fast."""
    for block in range(len(tables)):
        table = tables[block]
        for term in terms:
            total, run, in_run = splat(np.int32(0), LANES), splat(np.uint16(0), LANES), 0
            for i in range(np.uint64(edges[term]), np.uint64(edges[term + 1])):
                times = int(amount[i])
                in_run += times
                if in_run > _MOST_IN_A_RUN:
                    total += convert(run, np.int32)
                    run, in_run = splat(np.uint16(0), LANES), times
                counts = convert(load(table, np.int64(member[i]) * LANES, LANES), np.uint16)
                run += counts * splat(np.uint16(times), LANES)
            total += convert(run, np.int32)
            store(sums, (term * len(tables) + block) * LANES, convert(total, np.float64))


def mean_of_first(sums: Floats) -> Floats:
    """The formula of a mean: the first statistic's sum over the second's."""
    return ratio(sums[..., 0], sums[..., 1])


@dataclass(frozen=True, eq=False)
class RowSums(SumMeasure):
    """Entries that each belong to one row and one label, and carry a few statistics.

    `value` maps sums (..., statistics) to values (...), and must pickle. The micro average
    applies it to the sums over all labels. With `n_labels=0` there is only that overall value.
    """

    statistics: Floats  # (entries, statistics), finite; all zeros in an entry that is skipped
    value: Callable[[Floats], Floats] = mean_of_first
    label: Ints | None = None  # (entries,), -1 for none; None puts every entry in the one label
    n_labels: int = 0
    average: Literal["micro", "macro"] = "micro"
    tallies: Mapping[str, Array] = field(default_factory=dict)  # per entry; shown summed by label
    row: Ints | None = None  # (entries,); None if entry i is row i
    # If the value is a mean over thresholds, the statistics at each of them alone.
    by_threshold: Mapping[float, Floats] = field(default_factory=dict)
    undefined_when: str = ""

    def _members(self) -> list[Ints]:
        if self.label is None:
            return [np.arange(len(self.statistics))]
        order = np.argsort(self.label, kind="stable")
        edges = np.searchsorted(self.label[order], np.arange(self.n_labels + 1))
        return [*np.split(order, edges)[1:-1]]

    def _rows(self, entries: Ints) -> Ints:
        return entries if self.row is None else self.row[entries]

    def terms(self) -> Iterator[Term]:
        for entries in self._members():
            rows = self._rows(entries)
            for added in self.statistics[entries].T:
                yield rows, added

    def _totals(self) -> Floats:
        by_label = (np.ascontiguousarray(self.statistics[some].T) for some in self._members())
        return np.array([columns.sum(axis=1) for columns in by_label], np.float64).ravel()

    def formula(self, sums: Floats) -> Values:
        by_label = sums.reshape(len(sums), -1, self.statistics.shape[1])
        is_pooled = self.average == "micro" or not self.n_labels
        pooled = self.value(by_label.sum(axis=1)) if is_pooled else None
        per_label = self.value(by_label) if self.n_labels else np.empty((len(sums), 0))
        return Values(per_label, pooled=pooled)

    def deciding_rows(self) -> list[list[Ints]]:
        counted = np.asarray(self.statistics.any(axis=1))
        return [[self._rows(entries[counted[entries]])] for entries in self._members()]

    def _at_an_end(self) -> Bools:
        """For a mean, whether each entry that counts is a plain miss or hit."""
        if self.value is not mean_of_first:
            return np.zeros(1, bool)
        amount, size = self.statistics[self.statistics[:, 1] != 0, :2].T
        return np.asarray((amount == 0) | (amount == size))

    @property
    def counts_events(self) -> bool:  # type: ignore[override]
        at_an_end = self._at_an_end()
        return bool(2 * np.count_nonzero(at_an_end) > len(at_an_end))

    @property
    def is_proportion(self) -> bool:  # type: ignore[override]
        return bool(self._at_an_end().all() and np.isin(self.statistics[:, 1], (0, 1)).all())

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        support, span = super().support(patients, estimate, bounds), bounds[1] - bounds[0]
        support = support._replace(
            of_row_values=not self._at_an_end().all(),
            binomial=support.binomial & (bounds == (0, 1)),
        )
        if np.isinf(span):
            return support
        nearest = np.abs(estimate.columns - np.array(bounds)[:, None]).min(axis=0)
        return support._replace(lopsided=nearest < _NEAR_A_BOUND * span)

    def attempts(self) -> list[Attempts | None] | None:
        if not self.is_proportion:
            return None
        members = [entries[self.statistics[entries, 1] == 1] for entries in self._members()]
        pooled = np.concatenate(members) if self.average == "micro" or not self.n_labels else None
        return [
            None
            if entries is None
            else Attempts(self._rows(entries), self.statistics[entries, 0] == 1)
            for entries in [*members[: self.n_labels], pooled]
        ]

    def select(self, labels: Ints) -> Self:
        if self.label is None:
            return self
        renumbered = np.full(self.n_labels + 1, -1)
        renumbered[labels] = np.arange(len(labels))
        return replace(self, label=renumbered[self.label], n_labels=len(labels))

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        members = self._members()[: self.n_labels]
        members = [
            entries if used is None else entries[used[self._rows(entries)]] for entries in members
        ]
        counts = {"n": [np.count_nonzero(np.bincount(self._rows(entries))) for entries in members]}
        counts |= {
            name: [tally[entries].sum() for entries in members]
            for name, tally in self.tallies.items()
        }
        return {name: np.array(by_label, np.int64) for name, by_label in counts.items()}

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return self.undefined_when or super().why_undefined(counts)

    @property
    def thresholds(self) -> tuple[float, ...]:
        return tuple(self.by_threshold)

    def at(self, position: int) -> Self:
        threshold, statistics = list(self.by_threshold.items())[position]
        return replace(self, statistics=statistics, by_threshold={threshold: statistics})
