"""The Score of a metric that also gives each report a value of its own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastcxr._runtime.arrays import frozen
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Bools, Floats
from fastcxr.results.score import Score
from fastcxr.stats.engine.sums import RowSums

Formula = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class ReportSums(RowSums):
    """Sums with a row for each report."""

    of_one_report: Formula | None = None  # where a tool scores one report by another formula

    @classmethod
    def mean_of(cls, values: Floats) -> "ReportSums":
        return cls(np.column_stack([values, np.ones(len(values))]))

    @classmethod
    def pooled(
        cls, statistics: Floats, formula: Formula, of_one_report: Formula | None = None
    ) -> "ReportSums":
        counted = np.column_stack([statistics, np.ones(len(statistics))])
        alone = None if of_one_report is None else _IfAnyReport(of_one_report)
        return cls(counted, _IfAnyReport(formula), of_one_report=alone)


@dataclass(frozen=True)
class _IfAnyReport:
    """The last sum counts reports. A resample may hold none of a small subgroup's."""

    formula: Formula

    def __call__(self, sums: Floats) -> Floats:
        return np.where(sums[..., -1] > 0, self.formula(sums[..., :-1]), np.nan)


class ReportScore(Score):
    """A Score that also has `per_report`."""

    @property
    def per_report(self) -> Floats:
        """Each report's own value, in the order of `row_ids`; NaN for one that is left out."""
        sums, used = self._measure, self._rows.used
        assert isinstance(sums, ReportSums)
        values = (sums.of_one_report or sums.value)(sums.statistics)
        return frozen(values if used is None else np.where(used, values, np.nan))


def count_note(what: str, reports: Bools, kind: str) -> list[Message]:
    """A note of how many reports it is about, or none if there are none."""
    return [Message(f"{what}: {np.count_nonzero(reports):,}.", kind)] if reports.any() else []
