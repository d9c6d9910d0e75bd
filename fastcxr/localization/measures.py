"""The measures of localization. All are sums over rows, so no resample touches a pixel."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.stats.measure import Values, ratio
from fastcxr.stats.sums import RowSums, SumMeasure, Term


@dataclass(frozen=True, eq=False)
class AtThresholds(SumMeasure):
    """The mean of a value that each row has at each threshold; `at` picks one threshold."""

    values: Floats  # (rows, thresholds)
    cut_offs: tuple[float, ...]
    sums: RowSums  # of the mean over the thresholds, and of 1 for each row that counts

    @classmethod
    def of(cls, values: Floats, cut_offs: tuple[float, ...], sums: RowSums) -> "AtThresholds":
        counted = sums.statistics[:, 1]
        statistics = np.column_stack([values.mean(axis=1) * counted, counted])
        return cls(values, cut_offs, replace(sums, statistics=statistics))

    def terms(self) -> Iterable[Term]:
        return self.sums.terms()

    def formula(self, sums: Floats) -> Values:
        return self.sums.formula(sums)

    def select(self, labels: Ints) -> "AtThresholds":
        return replace(self, sums=self.sums.select(labels))

    def counts(self, used: Bools | None) -> Mapping[str, Ints]:
        return self.sums.counts(used)

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return "every row is skipped, or there is none"

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.cut_offs

    def at(self, position: int) -> "AtThresholds":
        one = slice(position, position + 1)
        return self.of(self.values[:, one], self.cut_offs[one], self.sums)


class FalsePositives(AtThresholds):
    """A label's false boxes over the rows of all labels, so that the labels add up."""

    higher_is_better = False
    bounds = (0.0, np.inf)

    def terms(self) -> Iterator[Term]:
        yield from self.sums.terms()
        yield np.flatnonzero(self.sums.statistics[:, 1]), None

    def formula(self, sums: Floats) -> Values:
        false, rows = sums[:, :-1:2], sums[:, -1]
        per_label = ratio(false[:, : self.sums.n_labels], rows[:, None])
        return Values(per_label, pooled=ratio(np.ascontiguousarray(false).sum(axis=1), rows))
