"""What the ranking metrics share: one sort per label, and the three averages."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.jit import helper, kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array, Floats, Ints
from fastcxr.classification.inputs.codes import (
    POSITIVE,
)
from fastcxr.classification.inputs.prepare import Columns, LabelInputs, LabelMeasure
from fastcxr.classification.ranking.placement import rank_labels, totals_once
from fastcxr.stats.engine.measure import Evaluator, Values
from fastcxr.stats.engine.sorted_scan import Ranking, Scanner, Totals

Average = Literal["macro", "weighted", "micro"]


# A rate this close to its target has reached it, so that rounding cannot decide.
TOLERANCE = 1e-12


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

    def estimate_by_placement(self, columns: Columns) -> Floats | None:
        """Each label's value with every row counted once, if it can be had without its totals."""
        return None

    @cached_property
    def rankings(self) -> list[Ranking]:
        """One for each label, and for the micro average one more over all cells."""
        rankings = rank_labels(self.columns)
        if self.average == "micro":
            cells, n_rows = rank_labels(self.columns.pooled())[0], self.columns.truth.shape[1]
            rankings.append(
                Ranking(cells.negatives % n_rows, cells.positives % n_rows, cells.steps)
            )
        return rankings

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        return self.bind_weighted(group, n_groups, None)

    def bind_weighted(self, group: Ints, n_groups: int, weight: Floats | None) -> Evaluator:
        scan = Scanner(self.rankings, group, weight)
        return lambda table: self._reduced(scan(table))

    def estimate(self) -> Values:
        values = self.estimate_by_placement(self.columns)
        if values is None:
            return self.estimate_weighted(None)
        if self.average == "micro":
            values = np.append(
                values, np.asarray(self.estimate_by_placement(self.columns.pooled()))
            )
        return self._averaged(values[None], self.columns.tally[None, :, POSITIVE].astype(float))

    def estimate_weighted(self, weight: Floats | None) -> Values:
        return self._reduced(self._totals_once(weight))

    def _totals_once(self, weight: Floats | None) -> list[Totals]:
        every = totals_once(self.columns, weight)
        if self.average == "micro":
            of_cells = None if weight is None else np.tile(weight, len(every))
            every += totals_once(self.columns.pooled(), of_cells)
        return every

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


def check_scores_rank(inputs: LabelInputs) -> LabelInputs:
    """Warn of scores that cannot rank: a constant, or decisions passed in their place."""
    kinds = np.empty(len(inputs.labels), np.uint8)
    _score_kinds(inputs.columns.truth, inputs.columns.scores, kinds)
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


@kernel(writes="kinds")
def _score_kinds(truth: Array, scores: Array, kinds: Array) -> None:
    """For each label, over its rows: 1 if the scores are constant, 2 if all 0 or 1, else 0."""
    for label in range(len(scores)):
        seen, first, constant, binary = 0, 0.0, True, True
        for row in range(scores.shape[1]):
            if truth[label, row] <= POSITIVE:
                score = np.float64(scores[label, row])
                first = first if seen else score
                seen += 1
                constant &= score == first
                binary &= (score == 0) | (score == 1)
                if not (constant or binary):
                    break
        kinds[label] = 0 if seen < 2 else 1 if constant else 2 if binary else 0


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
