"""The default method: for each column, limits and a test that suit what it rests on.

With enough patients, a score has expanded BCa limits and a comparison has Student's t. With few
patients or events, the tails of the replicates are a matter of chance, so only their standard
error is used: each limit is the wider of Student's and that of `small_sample.py`. A proportion of
independent rows has the latter alone. Where a bias is known, the limits allow for it.

`default_limits` lays alike samples side by side, so that a study's arithmetic is done for many
results at once. No column's figures depend on the other results.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.stats.engine.measure import CELLS_AT_ONCE, ratio
from fastcxr.stats.engine.support import FEWEST_FOR_A_TEST
from fastcxr.stats.inference.distributions import normal_cdf, student_multiple, t_tail
from fastcxr.stats.inference.sample import Sample
from fastcxr.stats.inference.small_sample import (
    FEWEST_DEGREES,
    OUTWARD,
    SmallSample,
    SmallSampleOfFormula,
)

# A comparison's limits are computed at these z and joined by lines, so that its p-value, which is
# read off the same lines, agrees with them at every level.
_GRID = np.array([0, 0.7, 1.2816, 1.6449, 1.959964, 2.5758, 3.2905, 4.2, 5.5, 8])

# With no disagreement in n rows, a difference may still be about 3 / n: the rule of three.
_UNSEEN_EVENTS = 0.78 * _GRID**2


def default_limits(estimates: Sequence[Floats], samples: Sequence[Sample]) -> "list[DefaultLimits]":
    """For each of some corrected samples, with its estimates."""
    kinds: dict[tuple[bool, Hashable], list[int]] = {}
    for position, sample in enumerate(samples):
        kind = _is_identical(estimates[position], sample), len(samples) > 1 and sample.kind
        kinds.setdefault(kind, []).append(position)
    found = {}
    for (identical, _), positions in kinds.items():
        n_resamples, width = samples[positions[0]].replicates.shape
        at_once = max(2 * CELLS_AT_ONCE // (n_resamples * width + 1), 1)
        for start in range(0, len(positions), at_once):
            batch = positions[start : start + at_once]
            method = _DefaultMethod(
                np.concatenate([estimates[position] for position in batch]),
                Sample.side_by_side([samples[position] for position in batch]),
                len(batch),
                identical,
            )
            for number, position in enumerate(batch):
                columns = slice(number * width, (number + 1) * width)
                found[position] = DefaultLimits(method, columns, samples[position])
    return [found[position] for position in range(len(samples))]


def _is_identical(estimates: Floats, sample: Sample) -> bool:
    """Whether this is a score against itself, or against one that varies just as it does.

    Hits and misses can all agree by chance, so two scores of those are never taken for one.
    """
    if not (
        sample.paired and isinstance(small_sample := sample.small_sample, SmallSampleOfFormula)
    ):
        return False
    rounding = sample.rounding(estimates)
    if ((sample.total_error > rounding) | (np.abs(estimates) > rounding)).any():
        return False
    first, second = small_sample.parts
    return first is second or bool(
        (first.error > rounding).any() and not small_sample.event_size.any()
    )


class DefaultLimits:
    """What the method "auto" finds for one sample. `_DefaultMethod` explains each finding."""

    def __init__(self, method: "_DefaultMethod", columns: slice, sample: Sample) -> None:
        self._method, self._columns, self.sample = method, columns, sample
        self.identical, self.allows_for_bias = method.identical, method.allows_for_bias
        self.methods, self.patients = method.methods[columns], method.small_sample.patients[columns]
        self.is_small, self.biased = method.is_small[columns], method.biased[columns]
        self.no_variation, self.untestable = (
            method.no_variation[columns],
            method.untestable[columns],
        )
        self.withheld = method.withheld[columns]

    @property
    def averaged(self) -> Bools:
        """The labels that the overall value is a mean of."""
        assert self.sample.small_sample is not None
        shares = self.sample.small_sample.shares
        return np.zeros(len(self.methods) - 1, bool) if shares is None else shares[0] > 0

    @cached_property
    def joins_labels(self) -> bool:
        """Whether the overall value is a mean whose limits are joined from its labels'."""
        return bool(self.is_small[-1] and np.count_nonzero(self.averaged) > 1)

    def distances(self, z: float, *, jointly: bool = False) -> Floats:
        return self._method.distances(z, jointly=jointly)[:, self._columns]

    def tails(self, null: float) -> Floats:
        return self._method.tails(null)[:, self._columns]


@dataclass(frozen=True, eq=False)
class _DefaultMethod:
    """The method "auto", for the columns of some results that lie side by side."""

    estimates: Floats
    sample: Sample  # the corrected one
    n_results: int
    identical: bool
    # Every result asks for the same levels and tests.
    _distances: dict[tuple[float, bool], Floats] = field(default_factory=dict)
    _tails: dict[float, Floats] = field(default_factory=dict)

    @property
    def small_sample(self) -> SmallSample:
        assert self.sample.small_sample is not None
        return self.sample.small_sample

    @cached_property
    def _bias_allowance(self) -> Floats:
        """(2, columns): how far the lower limit moves down, and the upper one up."""
        if self.identical:
            return np.zeros((2, len(self.estimates)))
        least, most = self.small_sample.bias
        return np.array([most, -least])

    @property
    def allows_for_bias(self) -> bool:
        return self.small_sample.states_bias and not self.identical

    @cached_property
    def biased(self) -> Bools:
        """Where nearly all replicates lie on one side, and nothing here allows for that."""
        allowed = self.is_small | self.small_sample.binomial | self._bias_allowance.any(axis=0)
        return self.sample.is_biased(self.estimates) & ~allowed & (not self.allows_for_bias)

    @cached_property
    def is_small(self) -> Bools:
        """Where the limits are widened for few patients or few events."""
        if self.identical:
            return np.zeros(len(self.estimates), bool)
        return (self.small_sample.is_small | self.sample.has_dominant_patients) & ~np.isnan(
            self.estimates
        )

    @cached_property
    def _by_bca(self) -> Bools:
        """BCa would correct a known bias twice, and needs tails that few patients do not give."""
        if self.sample.paired or self.small_sample.states_bias:
            return np.zeros(len(self.estimates), bool)
        return ~(self.is_small | self.small_sample.binomial | self._bias_allowance.any(axis=0))

    @cached_property
    def methods(self) -> Array:
        """The name of the first method that applies to each column."""
        reasons = {
            "": np.isnan(self.estimates),
            "binomial": self.small_sample.binomial,
            "small_sample": self.is_small,
            "bias_corrected": self.allows_for_bias | self._bias_allowance.any(axis=0),
            "expanded_bca": self._by_bca,
            "student": np.ones(len(self.estimates), bool),
        }
        first = np.array(list(reasons.values())).argmax(axis=0)
        return np.asarray(np.take(list(reasons), first))

    @cached_property
    def degrees(self) -> Floats:
        of_patients = ratio(np.ones(1), self.sample.influence.per_degree, np.inf)
        if not self.sample.paired:
            of_patients = np.maximum(of_patients, FEWEST_DEGREES)
        elif self.sample.paired_values and np.isinf(self.sample.effective_patients):
            of_patients = np.maximum(self.small_sample.patients - 1, 1)  # as in the paired t test
        return self.sample.total_degrees(of_patients)

    @cached_property
    def _distances_on_grid(self) -> Floats:
        """(2, grid, columns): a comparison's small-sample distances, or 0 where it needs none."""
        lines = np.zeros((2, len(_GRID), len(self.estimates)))
        if self.identical:
            return lines
        if self.is_small.any():
            widths = self.small_sample.half_widths(
                _GRID[1:], heavy=self.sample.has_dominant_patients
            )
            lines[:, 1:] = np.where(
                self.is_small, with_extra_variances(self.sample, widths, _GRID[1:, None]), 0.0
            )
        lines = np.fmax(lines, _UNSEEN_EVENTS[:, None] * self.small_sample.event_size)
        return np.maximum.accumulate(lines, axis=1)

    def _of_comparison(self, z: float) -> Floats:
        student = student_multiple(z, self.degrees) * self.sample.total_error
        if z <= 0:  # a one-sided level of 50% or less
            return np.array([student, student])
        above = min(int(np.searchsorted(_GRID, z)), len(_GRID) - 1)
        low, high = self._distances_on_grid[:, above - 1], self._distances_on_grid[:, above]
        part = (z - _GRID[above - 1]) / (_GRID[above] - _GRID[above - 1])
        return np.asarray(np.maximum(student, low + (high - low) * part))

    def _skewed_student(self, z: float) -> Floats:
        """Student's distances, with the Cornish-Fisher term for the jackknife's skew."""
        skew = self.sample.influence.acceleration * (2 * z**2 + 1) / max(z, 1)
        student = student_multiple(z, self.degrees) * self.sample.total_error
        distances = student * (1 if self.allows_for_bias else 1 + OUTWARD * skew)
        # Bent toward the metric's bounds, long distances depend far less on the seed.
        room = np.abs(np.array(self.sample.bounds)[:, None] - self.estimates)
        share = ratio(distances, room, 0.0)
        return np.asarray(distances * ratio(np.tanh(share), share, 1.0))

    def _bca(self, z: float) -> Floats:
        limits = self.sample.bca_limits(self.estimates, OUTWARD * z)
        return with_extra_variances(self.sample, OUTWARD * (limits - self.estimates), z)

    def _of_score(self, z: float, jointly: bool) -> Floats:
        distances = self._skewed_student(z)
        if self._by_bca.any():
            by_bca = self._bca(z)
            if jointly and z > 2:  # so far out, BCa may run out of replicates: go on as t does
                near, far = student_multiple([[2], [z]], self.degrees)
                by_bca = np.fmax(np.fmax(by_bca, distances), self._bca(2) * far / near)
            distances = np.where(self._by_bca, by_bca, distances)
        small = self.is_small | self.small_sample.binomial | jointly
        if z <= 0 or not small.any():
            return distances
        widths = self.small_sample.half_widths(
            np.array([z]), heavy=jointly or self.sample.has_dominant_patients
        )[:, 0]
        widths = with_extra_variances(self.sample, widths, z)
        exact = self.small_sample.binomial & (not self.sample.extra_variances)
        in_small_result = small.reshape(self.n_results, -1).any(axis=1, keepdims=True)
        in_small_result = in_small_result.repeat(len(small) // self.n_results)
        widest = np.where(in_small_result, np.maximum(distances, widths * small), distances)
        return np.where(exact, widths, widest)

    def distances(self, z: float, *, jointly: bool = False) -> Floats:
        """(2, columns): from the estimate down and up to the limits that leave out z's tail.

        `jointly` is for the far tails of simultaneous limits, which one heavy patient can decide.
        """
        if (z, jointly) not in self._distances:
            found = self._of_comparison(z) if self.sample.paired else self._of_score(z, jointly)
            found = found if z <= 0 else np.maximum(found + self._bias_allowance, 0)
            self._distances[z, jointly] = found
        return self._distances[z, jointly]

    @cached_property
    def no_variation(self) -> Bools:
        """Where nothing shows how much the value may vary."""
        rounding = self.sample.rounding(self.estimates)
        flat: Bools = self.sample.total_error <= rounding
        if flat.any():
            flat &= self.distances(1.0).sum(axis=0) <= rounding
        return (
            (flat | self.small_sample.unknowable) & ~np.isnan(self.estimates) & (not self.identical)
        )

    @cached_property
    def withheld(self) -> Bools:
        """Where limits would not cover, so that there are none."""
        return self.no_variation | self.biased

    @cached_property
    def untestable(self) -> Bools:
        """Where a comparison rests on too few patients for a test."""
        if self.identical:
            return np.zeros(len(self.estimates), bool)
        return (self.small_sample.patients < FEWEST_FOR_A_TEST) & ~np.isnan(self.estimates)

    def tails(self, null: float) -> Floats:
        """(2, columns): the p-values for a difference below `null`, and above it."""
        if null not in self._tails:
            self._tails[null] = self._find_tails(null)
        return self._tails[null]

    def _z_on_grid(self, gaps: Floats) -> Floats:
        """(2, columns): the z at which each small-sample distance equals its gap."""
        lines = self._distances_on_grid
        below = ((lines <= gaps[:, None]).sum(axis=1) - 1).clip(0, len(_GRID) - 2)
        low, high = (np.take_along_axis(lines, at[:, None], 1)[:, 0] for at in (below, below + 1))
        z = _GRID[below] + ratio(gaps - low, high - low) * np.diff(_GRID)[below]
        ends = [gaps < lines[:, 0], gaps == lines[:, -1], gaps > lines[:, -1]]
        return np.select(ends, [0.0, _GRID[-1], np.inf], z)

    def _find_tails(self, null: float) -> Floats:
        away = self.estimates - null
        gaps = np.array([away, -away]) - self._bias_allowance
        by_student = t_tail(ratio(gaps, self.sample.total_error, np.inf), self.degrees)
        tails = np.maximum(by_student, normal_cdf(-self._z_on_grid(gaps)))
        rounding = self.sample.rounding(self.estimates)
        # An estimate that is not beyond the null is no evidence, however little it varies.
        tails = np.where((gaps <= rounding) & (self.sample.total_error <= rounding), 1.0, tails)
        at_null = (np.abs(away) <= rounding) & (null == 0)
        no_spread = (self.withheld | self.identical) & ~at_null
        tails[:, self.untestable | no_spread | np.isnan(self.sample.error)] = np.nan
        return tails[::-1]


def with_extra_variances(sample: Sample, distances: Floats | float, z: Floats | float) -> Floats:
    """Distances to the limits at z, with the sample's extra variances added."""
    if not sample.extra_variances:
        return np.asarray(distances)
    added = z**2 * (sample.total_error**2 - sample.error**2)
    student = ratio(student_multiple(z, sample.total_degrees()), np.asarray(z), 1.0)
    return np.asarray(np.sqrt(np.maximum(np.square(distances) + added, 0)) * student)
