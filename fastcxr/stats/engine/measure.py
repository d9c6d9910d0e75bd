"""What a metric gives the engine: from a block of counts, per-label values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.stats.engine.support import Bounds, Patients, Support, scarcest

# Replicates in a block. 64 one-byte counts fill a cache line.
LANES = 64
FLOAT_LANES = 32  # as many float64 totals as fit in the registers
# Many replicates are worked through in parts of about this size, so that temporaries stay small.
CELLS_AT_ONCE = 500_000
_SHORT_ROW = 128  # NumPy sums a longer one by halves


class Values(NamedTuple):
    """A metric in each of several replicates. NaN means undefined."""

    per_label: Floats  # (replicates, labels)
    weights: Floats | None = None  # the same shape, for a weighted mean over labels
    pooled: Floats | None = None  # (replicates,), where the overall value is no mean over labels
    # For a formula of other metrics, whose overall value is that formula of theirs.
    operands: tuple["Values", ...] = ()
    formula: Callable[..., Floats] | None = None

    @classmethod
    def of_formula(cls, formula: Callable[..., Floats], operands: Sequence["Values"]) -> "Values":
        per_label = formula(*(operand.per_label for operand in operands))
        values = cls(per_label, operands=tuple(operands), formula=formula)
        return values._replace(per_label=np.where(values.defined, per_label, np.nan))

    @property
    def defined(self) -> Bools:
        """(replicates, labels): the labels that can count toward the overall value."""
        if not self.operands:
            return ~np.isnan(self.per_label)
        defined: Bools = reduce(np.logical_and, (operand.defined for operand in self.operands))
        return defined

    @property
    def is_mean(self) -> bool:
        """Whether the overall value loses a label that is undefined."""
        return (
            any(operand.is_mean for operand in self.operands)
            if self.operands
            else self.pooled is None
        )

    def overall(self, counted: Bools | None = None) -> Floats:
        """The pooled value, or the mean over the labels that are defined and `counted`."""
        if self.pooled is not None:
            return self.pooled
        n_labels = self.per_label.shape[1]
        is_plain_mean = self.formula is None and self.weights is None and n_labels
        if is_plain_mean and (counted is None or np.count_nonzero(counted) == counted.size):
            total = _sum_over_labels(self.per_label)
            if not np.count_nonzero(np.isnan(total)):
                return total / int(n_labels)
        defined = self.defined if counted is None else self.defined & counted
        if self.formula is not None:
            return self.formula(*(operand.overall(defined) for operand in self.operands))
        terms = np.where(defined, self.per_label, 0.0)
        if self.weights is None:
            return ratio(_sum_over_labels(terms), defined.sum(axis=1, dtype=np.int32))
        weights = np.where(defined, self.weights, 0.0)
        return ratio(_sum_over_labels(terms * weights), _sum_over_labels(weights))

    @property
    def columns(self) -> Floats:
        """The first replicate's labels, and then its overall value."""
        return np.concatenate([self.per_label[0], self.overall()[:1]])

    def of_rows(self, rows: slice) -> "Values":
        """Some of the replicates."""
        weights, pooled = (None if array is None else array[rows] for array in self[1:3])
        operands = tuple(operand.of_rows(rows) for operand in self.operands)
        return Values(self.per_label[rows], weights, pooled, operands, self.formula)

    def blank(self, count: int) -> "Values":
        """Room for `count` replicates like these, which `put` fills.

        `per_label.base` has a spare last column, so that it can become an interval's replicates.
        """
        per_label = np.empty((count, self.per_label.shape[1] + 1), order="F")[:, :-1]
        weights, pooled = (
            None if array is None else np.empty((count, *array.shape[1:])) for array in self[1:3]
        )
        operands = tuple(operand.blank(count) for operand in self.operands)
        return Values(per_label, weights, pooled, operands, self.formula)

    def put(self, start: int, block: "Values") -> None:
        """Copy in a block's replicates from `start` on, as far as there is room."""
        for target, source in zip(self[:3], block[:3], strict=True):
            if target is not None and source is not None:
                target[start : start + len(source)] = source[: max(len(target) - start, 0)]
        for operand, of_block in zip(self.operands, block.operands, strict=True):
            operand.put(start, of_block)

    @staticmethod
    def join(blocks: Sequence["Values"], count: int) -> "Values":
        """The first `count` replicates of consecutive blocks. Only the last may be shorter."""
        joined = blocks[0].blank(count)
        for number, block in enumerate(blocks):
            joined.put(number * len(blocks[0].per_label), block)
        return joined


def _sum_over_labels(terms: Floats) -> Floats:
    """For each replicate, in one fixed order, so that equal replicates have equal sums.

    The order is that of NumPy's sum of a short row. Adding whole labels is several times as fast.
    """
    if len(terms) == 1 and terms.shape[1] <= _SHORT_ROW:
        return np.add.reduce(terms[0], dtype=np.float64, keepdims=True)
    by_label, in_eights = terms.T, terms.shape[1] // 8 * 8
    total = np.zeros(len(terms))
    if in_eights:
        parts = by_label[:8].astype(np.float64, copy=False)
        for start in range(8, in_eights, 8):
            parts = parts + by_label[start : start + 8]
        while len(parts) > 1:
            parts = parts[::2] + parts[1::2]
        total = parts[0]
    for of_label in by_label[in_eights:]:
        total += of_label
    return total


# Takes counts (groups + 1, LANES), as uint8 or float64, and is called from several threads at
# once. The last row is all zeros. A lane's values must not depend on the other lanes.
Evaluator: TypeAlias = Callable[[Array], Values]


@dataclass(frozen=True)
class ManyBlocks:
    """An `Evaluator` that can also serve several blocks in one call, as a small study needs."""

    # From counts (blocks, groups + 1, LANES) to the values of blocks * LANES replicates.
    of_tables: Callable[[Array], Values]

    def __call__(self, table: Array) -> Values:
        return self.of_tables(table[None])


def evaluate_blocks(evaluate: Evaluator, tables: Array) -> Values:
    """The values of each of `tables` in turn, from any evaluator."""
    if isinstance(evaluate, ManyBlocks):
        return evaluate.of_tables(tables)
    blocks = [evaluate(table) for table in tables]
    return blocks[0] if len(blocks) == 1 else Values.join(blocks, len(blocks) * LANES)


def built_on(evaluators: Sequence[Evaluator], of_tables: Callable[[Array], Values]) -> Evaluator:
    """An evaluator that calls others. It asks for many blocks at once if they all do."""
    many = ManyBlocks(of_tables)
    return many if all(isinstance(inner, ManyBlocks) for inner in evaluators) else many.__call__


class Attempts(NamedTuple):
    """The rows of a proportion's denominator, and which of them are in its numerator."""

    rows: Ints
    hit: Bools


class Measure(ABC):
    """What is left of a metric once its costly work is done. It pickles and never changes.

    Weights, subgroups and patients are the engine's business: a measure need only see counts.
    """

    why_no_value = "no row counts toward it"  # said when only the overall value is undefined

    # For the default interval; `Support` explains them.
    counts_events = False
    is_proportion = False
    bias_factor = 0.0

    @abstractmethod
    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        """Prepare to read row i's count from row `group[i]` of a table of `n_groups + 1` rows."""

    @abstractmethod
    def select(self, labels: Ints) -> "Measure":
        """The same measure over some of the labels, given by position."""

    @abstractmethod
    def counts(self, used: Bools | None) -> Mapping[str, Ints]:
        """Counts to show for each label, `n` first, over the rows `used` (None for all)."""

    def take(self, rows: Ints) -> "Measure | None":
        """The same measure over some of the rows, if that makes a subgroup cheaper to resample."""
        return None

    def estimate(self) -> Values | None:
        """The values with every row counted once, if there is a faster way than `bind`."""
        return None

    def bind_weighted(self, group: Ints, n_groups: int, weight: Floats) -> Evaluator:
        """As `bind`, with row i's count multiplied by `weight[i]`. A measure may do it faster."""
        by_row = self.bind(np.arange(len(group)), len(group))
        source, factor = np.append(group, n_groups), np.append(weight, 0.0)[:, None]
        return lambda table: by_row(table[source] * factor)

    def estimate_weighted(self, weight: Floats) -> Values | None:
        """As `estimate`, with row i counted `weight[i]` times."""
        return None

    def deciding_rows(self) -> Sequence[Sequence[Ints]] | None:
        """For each label, the sets of rows that it needs, such as its positives and negatives.

        A row may repeat. The set with the fewest patients decides how the label's interval is
        made. A measure with no labels gives one entry. None stands for all rows.
        """
        return None

    def support(self, patients: Patients, estimate: Values, bounds: Bounds) -> Support:
        """By default, a value moves as a mean over the rows that it rests on would."""
        values, by_label = estimate.columns, self.deciding_rows()
        if by_label is None:
            bases = scarcest(patients, [[np.arange(len(patients.design.group))]])[:1] * len(values)
        else:
            bases = scarcest(patients, by_label)[-len(values) :]
        support = Support.of(bases, values, bounds, self.counts_events, self.is_proportion)
        return support._replace(bias_factor=self.bias_factor)

    def attempts(self) -> Sequence[Attempts | None] | None:
        """If its values are proportions, those of each label and then of the overall value."""
        return None

    @property
    def n_refits(self) -> int:
        """How often a setting of it, such as a threshold, was fitted again to resampled data."""
        return 0

    def refitted(self, number: int) -> "Measure":
        """The measure with the setting from one of those fits."""
        return self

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


def nan_as_zero(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0.0, values)


def ratio(numerator: Array, denominator: Array, undefined: float = np.nan) -> Floats:
    """Divide, giving `undefined` where the denominator is 0."""
    if np.count_nonzero(denominator) == np.size(denominator):  # masked division is far slower
        return np.asarray(np.divide(numerator, denominator, order="C"), np.float64)
    result = np.full(np.broadcast(numerator, denominator).shape, undefined, np.float64)
    np.divide(numerator, denominator, out=result, where=denominator != 0)
    return result
