"""What the ranking metrics share: one sort per label, and the three averages."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.jit import helper
from fastcxr._runtime.messages import option
from fastcxr._runtime.threads import map_threads
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification.inputs.codes import (
    POSITIVE,
)
from fastcxr.classification.inputs.prepare import LabelInputs, LabelMeasure
from fastcxr.classification.ranking.placement import (
    PlacedLabels,
    place_labels,
    rank_labels,
    totals_once,
)
from fastcxr.stats.engine.measure import Evaluator, Values
from fastcxr.stats.engine.sorted_scan import Ranking, Scanner, Totals

Average = Literal["macro", "weighted", "micro"]


# A rate this close to its target has reached it, so that rounding cannot decide.
TOLERANCE = 1e-12
_FIRST_ROWS = 16


@dataclass(frozen=True, eq=False)
class RankedMeasure(LabelMeasure):
    """A metric that depends on the scores only through their order."""

    average: Average

    is_mean_over_rows = False

    def __post_init__(self) -> None:
        check_choice("average", self.average, get_args(Average))

    @abstractmethod
    def reduce(self, totals: Totals, *setting: Floats) -> Floats:
        """One ranking's value in each lane; for a curve, a row of values."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def placed(self) -> list[PlacedLabels]:
        """The labels, and for the micro average all cells as one more."""
        # Until Python 3.12, a cached_property would make other threads' measures wait for this one.
        if (parts := self.__dict__.get("_placed")) is None:
            pooled = place_labels(self.columns.pooled()) if self.average == "micro" else []
            parts = self.__dict__["_placed"] = place_labels(self.columns) + pooled
        return parts

    @cached_property
    def rankings(self) -> list[Ranking]:
        parts = map_threads(rank_labels, self.placed, self.columns.threads)
        rankings = [ranking for part in parts for ranking in part]
        if self.average == "micro":
            cells, n_rows = rankings[-1], self.columns.truth.shape[1]
            rankings[-1] = Ranking(cells.negatives % n_rows, cells.positives % n_rows, cells.steps)
        return rankings

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        return self.bind_weighted(group, n_groups, None)

    def bind_weighted(self, group: Ints, n_groups: int, weight: Floats | None) -> Evaluator:
        scan = Scanner(self.rankings, group, weight)
        return scan.evaluator(lambda totals, _: self._reduced(totals))

    def estimate(self) -> Values:
        return self.estimate_weighted(None)

    def estimate_by(self, reduce: Callable[[Ints, Array, Floats], None]) -> Values:
        """A quicker `estimate`, from a kernel `reduce(n_levels, sizes, values)` of placements."""
        values, done = np.empty(len(self.columns.truth) + (self.average == "micro")), 0
        for truth, _, placement in self.placed:
            reduce(placement.n_levels, placement.sizes, values[done : done + len(truth)])
            done += len(truth)
        return self._averaged(values[None], self.columns.tally[None, :, POSITIVE].astype(float))

    def estimate_weighted(self, weight: Floats | None) -> Values:
        return self._reduced(self._totals_once(weight))

    def _totals_once(self, weight: Floats | None) -> list[Totals]:
        def of_part(part: PlacedLabels) -> list[Totals]:
            return totals_once(part, None if weight is None else for_cells(weight, part))

        parts = map_threads(of_part, self.placed, self.columns.threads)
        return [totals for part in parts for totals in part]

    def _reduced(self, every: Iterable[Totals], *settings: Floats) -> Values:
        """From each ranking's totals. Each of `settings` is (rankings, lanes)."""
        values, positives = [], []
        for totals, *setting in zip(every, *settings, strict=True):
            values.append(self.reduce(totals, *setting))
            positives.append(totals.found[-1].astype(np.float64))
        return self._averaged(np.column_stack(values), np.array(positives).T)

    def _averaged(self, values: Floats, positives: Floats) -> Values:
        if self.average == "micro":
            return Values(values[:, :-1], pooled=values[:, -1])
        return Values(values, positives if self.average == "weighted" else None)

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        if counts["n"] == 0:
            return "no rows are left"
        if counts["positives"] in (0, counts["n"]):
            return f"only one class (no {'negatives' if counts['positives'] else 'positives'})"
        return "only one class has any weight"


def for_cells(of_rows: Array, part: PlacedLabels) -> Array:
    """A value for each row, repeated for each label if `part` holds all cells as one label."""
    repeats = part.truth.shape[1] // len(of_rows)
    return of_rows if repeats == 1 else np.tile(of_rows, repeats)


def check_scores_rank(inputs: LabelInputs) -> LabelInputs:
    """Warn of scores that cannot rank: a constant, or decisions passed in their place."""
    kinds = _score_kinds(inputs.columns.truth, inputs.columns.scores)
    if not np.count_nonzero(kinds):
        return inputs
    if inputs.one_class and (kinds == 2).any() and kinds.all():
        raise InputError(
            "The model gives only each row's class, and this needs a score for each class. Pass "
            "the classes' probabilities or logits, or use a metric of decisions, such as "
            f"{option('metric', 'balanced_accuracy', python='balanced_accuracy')}.",
            kind="only_classes",
        )
    for kind, problem in (
        (1, "are constant, so they rank nothing"),
        (2, "are all 0 or 1. Pass probabilities or logits, not decisions"),
    ):
        names = [inputs.labels[label] for label in np.flatnonzero(kinds == kind)]
        if names := [repr(name) for name in names if name not in inputs.left_out]:
            inputs = inputs.with_warning(
                f"The scores for {listing(names, 14)} {problem}.", "implausible"
            )
    return inputs


def _score_kinds(truth: Array, scores: Array) -> Ints:
    """For each label, over its rows: 1 if the scores are constant, 2 if all 0 or 1, else 0."""
    kinds = np.zeros(len(truth), np.intp)
    # Three different scores among the first rows clear a label.
    first = np.where(truth[:, :_FIRST_ROWS] <= POSITIVE, scores[:, :_FIRST_ROWS], np.nan)
    first.sort()
    for label in ((first[:, 1:] > first[:, :-1]).sum(axis=1) < 2).nonzero()[0]:
        used = scores[label][truth[label] <= POSITIVE]
        if len(used) > 1 and (used == used[0]).all():
            kinds[label] = 1
        elif len(used) > 1 and ((used == 0) | (used == 1)).all():
            kinds[label] = 2
    return kinds


@helper
def count_within(rising: Array, lane: int, limit: float) -> Any:
    """How many of a lane's steps are at or below `limit`; the last step is never counted."""
    count, left = np.uint64(0), np.uint64(len(rising))
    while left > 1:
        half = left >> np.uint64(1)
        count += half * np.uint64(rising[count + half - np.uint64(1), np.uint64(lane)] <= limit)
        left -= half
    return np.int64(count)


@helper
def has_both_classes(through: Array, found: Array, lane: int) -> Any:
    return through[-1, lane] > 0 and found[-1, lane] > 0
