"""What a metric gives the engine: from a block of counts, per-label values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array, Bools, Floats, Ints

# Replicates in a block. 64 one-byte counts fill a cache line.
LANES = 64


class Values(NamedTuple):
    """A metric in each of several replicates. NaN means undefined."""

    per_label: Floats  # (replicates, labels)
    weights: Floats | None = None  # the same shape, for a weighted mean over labels
    pooled: Floats | None = None  # (replicates,), where the overall value is no mean over labels

    def overall(self, counted: Bools | None = None) -> Floats:
        """The pooled value, or the mean over the labels that are defined and `counted`."""
        if self.pooled is not None:
            return self.pooled
        defined = ~np.isnan(self.per_label)
        if counted is not None:
            defined &= counted
        weights = defined if self.weights is None else np.where(defined, self.weights, 0.0)
        # In C order every replicate is summed alike, however many replicates there are.
        terms = np.ascontiguousarray(np.where(defined, self.per_label, 0.0) * weights)
        return ratio(terms.sum(axis=1), np.ascontiguousarray(weights).sum(axis=1))

    def first(self, count: int) -> "Values":
        per_label, weights, pooled = (None if part is None else part[:count] for part in self)
        assert per_label is not None
        return Values(per_label, weights, pooled)

    @staticmethod
    def join(blocks: Sequence["Values"]) -> "Values":
        per_label, weights, pooled = (
            None if parts[0] is None else np.concatenate(parts)
            for parts in zip(*blocks, strict=True)
        )
        assert per_label is not None
        return Values(per_label, weights, pooled)


# Takes counts (groups + 1, LANES), as uint8 or float64, and is called from several threads at
# once. The last row is all zeros. A lane's values must not depend on the other lanes.
Evaluator: TypeAlias = Callable[[Array], Values]


class Measure(ABC):
    """What is left of a metric once its costly work is done. It pickles and never changes.

    Weights, subgroups and patients are the engine's business: a measure only sees counts.
    """

    higher_is_better = True
    bounds = (0.0, 1.0)

    @abstractmethod
    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        """Prepare to read row i's count from row `group[i]` of a table of `n_groups + 1` rows."""

    @abstractmethod
    def select(self, labels: Ints) -> "Measure":
        """The same measure over some of the labels, given by position."""

    @abstractmethod
    def counts(self, used: Bools | None) -> Mapping[str, Ints]:
        """Counts to show for each label, `n` first, over the rows `used` (None for all)."""

    def estimate(self) -> Values | None:
        """The values with every row counted once, if there is a faster way than `bind`."""
        return None

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        """Why a label with these counts has no value."""
        return "no rows" if counts.get("n") == 0 else "nothing to measure"

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds that `at` takes."""
        return ()

    def at(self, position: int) -> "Measure":
        """The measure at one of its `thresholds`."""
        raise InputError("This score has no thresholds to choose from.")


class NoLabels(Measure):
    """What remains of a measure when all its labels are left out."""

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        return lambda table: Values(np.empty((LANES, 0)))

    def select(self, labels: Ints) -> Measure:
        return self

    def counts(self, used: Bools | None) -> Mapping[str, Ints]:
        return {}


def ratio(numerator: Array, denominator: Array, undefined: float = np.nan) -> Floats:
    """Divide, giving `undefined` where the denominator is 0."""
    result = np.full(np.broadcast(numerator, denominator).shape, undefined, np.float64)
    np.divide(numerator, denominator, out=result, where=denominator != 0)
    return result
