"""What a value rests on: how many patients, and how far one more of them could move it.

The default interval chooses its method from this. A measure usually only names the rows that
decide each label (`Measure.deciding_rows`), and the rest follows from the metric's bounds.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.simd import count_ones, differing, load, splat, store
from fastcxr._runtime.types import Array, Bools, Floats, Ints
from fastcxr.data.rows import Design, Rows

Bounds: TypeAlias = tuple[float, float]

# BCa covers from about this many deciding patients. Below that, limits are widened, and fully so at
# a dozen.
FEW_PATIENTS = 50
VERY_FEW_PATIENTS = 12
# Below five, even a sign test that every patient agrees on cannot reach 0.05.
FEWEST_FOR_A_TEST = 5

# The `bias_factor` of a maximum along a noisy curve, whose bias falls as n ** (-2 / 3). A resample
# has twice the noise, as a sample of half the size would.
CUBE_ROOT_BIAS = 1 / (2 ** (2 / 3) - 1)

_GROUPS_AT_ONCE = 8


def scarcity(patients: Floats | float) -> Floats:
    """1 for very few patients, fading to 0 at `FEW_PATIENTS`."""
    fading = (FEW_PATIENTS - patients) / (FEW_PATIENTS - VERY_FEW_PATIENTS)
    return np.asarray(np.minimum(np.maximum(fading, 0), 1))


class Basis(NamedTuple):
    """A set of rows, counted by patient. For several sets, each field is an array."""

    patients: Any
    total: Any  # the rows' weight
    typical: Any  # the weight of one more patient
    seen_variance: Any  # the share of their variance that resampling within strata keeps
    heavy: Any  # how many typical patients a heavy one weighs
    one_row_each: Any  # and no weights

    @classmethod
    def of_each(cls, bases: "Sequence[Basis]") -> "Basis":
        return cls(*np.array(bases, np.float64).T)

    def of_sets(self, chosen: Ints | int) -> "Basis":
        """From fields of (sets, columns), one set for each column."""
        return Basis(*np.array(self, np.float64)[:, chosen, np.arange(self.total.shape[1])])


@dataclass(frozen=True, eq=False)
class Patients:
    """The groups that are resampled, and what each row weighs in one score."""

    design: Design
    weight: Floats | None = None

    def within(self, rows: Rows) -> "Patients":
        """With these rows' weights, and nothing for those that are not in use."""
        factors = [factor for factor in (self.weight, rows.weight, rows.used) if factor is not None]
        return Patients(self.design, np.prod(factors, 0, np.float64) if factors else None)

    def totals(self, rows: Ints, amounts: Floats | None = None) -> Floats:
        """For each group, the weighted sum of `amounts`, which go with `rows` and default to 1."""
        if self.weight is not None:
            amounts = self.weight[rows] * (1.0 if amounts is None else amounts)
        sums = np.bincount(self.design.group[rows], amounts, self.design.n_groups)
        return sums.astype(np.float64, copy=False)

    @cached_property
    def _in_use(self) -> tuple[Ints, Ints, Floats]:
        group = self.design.group
        if self.weight is None:
            return np.arange(len(group)), group, np.ones(len(group))
        rows = np.flatnonzero(self.weight > 0)
        return rows, group[rows], self.weight[rows]

    def by_code(self, codes: Array, n_codes: int, amounts: Floats | None = None) -> Floats:
        """(n_codes, groups): `totals` of the rows with each code. Higher codes are dropped."""
        rows, group, weight = self._in_use
        sums = np.zeros((n_codes, self.design.n_groups))
        _add_by_code(
            codes, rows, group, weight if amounts is None else weight * amounts[rows], sums
        )
        return sums

    @cached_property
    def _lost_share(self) -> Floats:
        """For each group: n draws from a stratum of n patients lose 1 / n of the variance."""
        sizes = np.diff(self.design.edges)
        return np.repeat(self.design.stratified / np.maximum(sizes, 1), sizes)

    def basis(self, totals: Floats) -> Basis:
        """Of the rows that have these `totals`, along whose last axis the groups lie."""
        squares = totals * totals
        lost = (squares * self._lost_share).sum(axis=-1) if self.design.stratified else 0.0
        return self._basis(
            (totals > 0).sum(axis=-1), totals.sum(axis=-1), squares.sum(axis=-1), lost
        )

    def bases(self, codes: Array, sets: Bools) -> Basis:
        """(sets, labels + 1): of each label's rows whose code is in a set, then of all labels'.

        `codes` is (labels, rows), and `sets` is (sets, codes). Higher codes are in no set.
        """
        rows, group, weight = self._in_use
        lost_share = self._lost_share
        if len(rows) < self.design.n_groups:  # a subgroup need not visit the other patients
            present, group = np.unique(group, return_inverse=True)
            lost_share = lost_share[present]
        padded = np.zeros(-(-len(lost_share) // _GROUPS_AT_ONCE) * _GROUPS_AT_ONCE)
        padded[: len(lost_share)] = lost_share
        of_label, pooled = np.zeros((2, sets.shape[1] + 1, len(padded)))
        sums = np.zeros((len(codes) + 1, len(sets), 4, _GROUPS_AT_ONCE))
        in_set = np.ascontiguousarray(sets, np.float64)
        _sums_of_sets(codes, in_set, rows, group, weight, padded, of_label, pooled, sums)
        return self._basis(*sums.sum(axis=-1).T)

    def _basis(self, patients: Any, total: Any, squares: Any, lost: Any) -> Basis:
        empty = squares == 0  # which gives no patients, and all their variance
        # Among few patients, allow for a heavy one: the one that a random row belongs to.
        usual, heavy = total / (patients + empty), squares / (total + empty)
        typical = usual + (heavy - usual) * scarcity(patients)
        # All rows count here, since a small subgroup may lack the study's heavy patients.
        heavy_anywhere = np.maximum(heavy, usual * self.design.unevenness)
        heavy_anywhere = (heavy_anywhere + empty) / (typical + empty)
        seen = 1 - lost / (squares + empty)
        return Basis(patients, total, typical, seen, heavy_anywhere, (usual == 1) & (heavy == 1))


@kernel(writes="sums")
def _add_by_code(codes: Array, rows: Ints, group: Ints, amounts: Floats, sums: Floats) -> None:
    for i in range(len(rows)):
        code, patient = np.uint64(codes[np.uint64(rows[i])]), np.uint64(group[i])
        if code < np.uint64(len(sums)):
            sums[code, patient] += amounts[i]


@kernel(writes="of_label pooled sums")
def _sums_of_sets(
    codes: Array,
    in_set: Floats,
    rows: Ints,
    group: Ints,
    weight: Floats,
    lost_share: Floats,
    of_label: Floats,
    pooled: Floats,
    sums: Floats,
) -> None:
    """sums (labels + 1, sets, 4, parts) gets the arguments of `Patients._basis`, in parts.

    `of_label` and `pooled` are scratch of (codes + 1, groups), and start at 0. Their last row
    takes the codes that are in no set.
    """
    n_codes, n_groups = in_set.shape[1], len(lost_share)
    zeros = splat(0.0, _GROUPS_AT_ONCE)
    for column in range(len(sums)):
        is_label = column < len(codes)
        for i in range(len(rows) * is_label):
            code = np.uint64(codes[column, np.uint64(rows[i])])
            code = code if code < np.uint64(n_codes) else np.uint64(n_codes)
            of_label[code, np.uint64(group[i])] += weight[i]
        by_code = of_label if is_label else pooled
        for number in range(len(in_set)):
            patients, total, squares, lost = 0, zeros, zeros, zeros
            for start in range(0, n_groups, _GROUPS_AT_ONCE):
                amount = zeros
                for kind in range(n_codes):
                    of_code = load(by_code, kind * n_groups + start, _GROUPS_AT_ONCE)
                    amount += of_code * splat(in_set[number, kind], _GROUPS_AT_ONCE)
                patients += count_ones(differing(amount, zeros))
                total += amount
                squares += amount * amount
                lost += amount * amount * load(lost_share, start, _GROUPS_AT_ONCE)
            sums[column, number, 0, 0] = patients
            first = (column * len(in_set) + number) * 4 * _GROUPS_AT_ONCE
            store(sums, first + _GROUPS_AT_ONCE, total)
            store(sums, first + 2 * _GROUPS_AT_ONCE, squares)
            store(sums, first + 3 * _GROUPS_AT_ONCE, lost)
        for start in range(0, n_codes * n_groups, _GROUPS_AT_ONCE):
            added = load(of_label, start, _GROUPS_AT_ONCE)
            store(pooled, start, load(pooled, start, _GROUPS_AT_ONCE) + added)
            store(of_label, start, zeros)


class Support(NamedTuple):
    """Each array has an entry for every label, and then one for the pooled value."""

    bounds: Bounds
    patients: Floats
    steps: Floats  # (2, columns): how far one more patient could lower it and raise it, or 0
    seen_variance: Floats
    heavy: Floats  # how many such patients a heavy one weighs
    binomial: Bools  # a proportion of independent rows
    counts_events: bool = False  # each row is a hit or a miss, so a value near a bound is a count
    # A mean that lies close to one bound, though a single row could be at the other.
    lopsided: Bools | bool = False
    # It is taken from a value for each row, as Dice is, and not from hits and misses.
    of_row_values: bool = False
    # The estimate may lie above the truth by up to this much, as a sum of noisy gaps does.
    most_bias: Floats | None = None
    # Or its bias is from half of this to this multiple of the bias that the resamples show.
    bias_factor: float = 0.0
    operands: tuple["Support", ...] = ()  # all that a formula of other scores needs

    @property
    def strata_correction(self) -> Floats:
        """The factor that restores the spread that resampling within small strata loses."""
        return np.asarray(np.where(self.seen_variance > 1e-9, self.seen_variance, 1.0) ** -0.5)

    @classmethod
    def of(
        cls,
        bases: Basis | Sequence[Basis],
        values: Floats,
        bounds: Bounds,
        counts_events: bool,
        is_proportion: bool = False,
    ) -> "Support":
        """For a value that behaves like a mean, within its bounds, over the rows of its basis."""
        each = bases if isinstance(bases, Basis) else Basis.of_each(bases)
        n_labels = len(each.total) - 1
        if (points := (len(values) - 1) // max(n_labels, 1)) > 1:  # of each label's curve
            each = Basis(*np.repeat(each, [points] * n_labels + [1], axis=1))
        room = np.array([values - bounds[0], bounds[1] - values])
        # A count has no upper bound, but it still rises by 1 with the next event.
        room[np.isinf(room)] = float(counts_events and bounds[0] == 0)
        patients, total, typical, seen, heavy, one_row_each = np.array(each, np.float64)
        # Of a mean over these rows, one more typical patient would have this share.
        steps = room * np.where(total > 0, typical / (total + typical + (total == 0)), 0.0)
        binomial = (one_row_each > 0) & is_proportion
        return cls(bounds, patients, steps, seen, heavy, binomial, counts_events)


def scarcest(patients: Patients, by_label: Iterable[Sequence[Ints]]) -> list[Basis]:
    """For each label and then for all together, the set of rows that has the fewest patients."""

    def fewest(totals: Floats) -> Basis:
        return patients.basis(min(totals, key=lambda of_set: np.count_nonzero(of_set > 0)))

    bases, pooled = [], np.zeros((1, patients.design.n_groups))
    for sets in by_label:
        totals = np.array([*map(patients.totals, sets)])
        bases.append(fewest(totals))
        pooled = pooled + totals
    return [*bases, fewest(pooled)]
