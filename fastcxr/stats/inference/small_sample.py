"""How far the truth may lie from a value that rests on few patients or few events.

Resamples hold only what the sample holds: 20 hits of 20 stay 20 of 20. So each limit of such a
label allows for part of one more patient, the worst for that limit, and is a quantile of the beta
law with the resulting mean and variance (after Fay and Feuer 1997, and Korn and Graubard 1998).
For a proportion that is close to the mid-p interval. Means over labels, formulas and differences
add up their parts' distances to their limits as variances add up (MOVER; Zou and Donner 2008).

The constants were set by simulation, with `python -m benchmarks.coverage --tuning`.
Every array has a last axis of columns: the labels, and then the overall value. Several results may
lie `side_by_side` along it.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.stats.engine.combined import MeanOf
from fastcxr.stats.engine.measure import nan_as_zero, ratio
from fastcxr.stats.engine.support import Support, scarcity
from fastcxr.stats.inference.distributions import beta_quantile, normal_cdf, student_multiple
from fastcxr.stats.inference.formulas import column_parts, deviations, standard_error

# With fewer events than this, one more would move a value by a third of its standard error.
FEW_EVENTS = 10
# Half a patient gives a count of events its mid-p limits. It also serves where nothing varies.
_HALF_A_PATIENT = 0.5
# A smooth metric's replicates show more of its spread, so less is needed. This fades out as
# patients grow, unless the value is lopsided, and the sample may lack its rare extremes.
_QUARTER_PATIENT = 0.25
# Not every label meets its worst patient at once, so a mean takes half of each one's allowance.
# A label of one patient shows no variance at all, and keeps the whole of it.
_ALLOWANCE_IN_A_MEAN = 0.5
# The labels' biases add up in a mean, where their noise does not. Resamples show about half of it.
_BIAS_PER_SHIFT = 2
_NEGLIGIBLE_SHIFT = 0.25  # in standard errors. Twice that costs under one point after BCa
# One outlying patient takes the jackknife's degrees of freedom down to 2. The beta limits and the
# skew allow for that patient already, so a score's t has at least this many.
FEWEST_DEGREES = 6
_ROUNDING = 1e-12
OUTWARD = np.array([-1.0, 1.0])[:, None]  # the first axis of a pair is down, then up


@dataclass(frozen=True, eq=False)
class SmallSampleOfLabels:
    """One measure's labels, and its overall value."""

    estimate: Floats
    error: Floats
    support: Support
    shift: Floats  # the replicates' mean less the estimate
    shares: Floats | None  # (results, labels): the weights in the overall value; None if pooled

    @property
    def kind(self) -> Hashable:
        """Equal for those that can lie side by side."""
        support = self.support
        rules = support.bounds, support.counts_events, support.bias_factor
        return rules, support.most_bias is None, self.shares is None

    def _by_result(self, by_column: Array) -> Array:
        """A view whose last two axes are the results and each one's columns."""
        assert self.shares is not None
        return by_column.reshape(*by_column.shape[:-1], len(self.shares), -1)

    def _of_labels(self, by_column: Array) -> Array:
        """(..., results, labels), with 0 for a label that the overall value does not average."""
        return np.where(self._is_averaged, self._by_result(by_column)[..., :-1], 0)

    def _of_means(self, by_column: Array) -> Array:
        return self._by_result(by_column)[..., -1]

    def _with_means(self, by_column: Array, of_means: Array) -> Array:
        changed = by_column.copy()
        self._by_result(changed)[..., -1] = of_means
        return changed

    @cached_property
    def _is_averaged(self) -> Bools:
        assert self.shares is not None
        return self.shares > 0

    @cached_property
    def _n_averaged(self) -> Array:
        return np.asarray(self._is_averaged.sum(axis=1))

    @cached_property
    def _unseen_patient(self) -> Floats:
        """The part of one more patient that each limit allows for."""
        step = self.support.steps.max(axis=0)
        fading = scarcity(self.support.patients)
        few_events = self.error**2 < FEW_EVENTS * step**2
        half = (self.error <= _ROUNDING) & (step > 0)
        if self.support.counts_events:
            half |= few_events | (fading > 0)
        smooth = np.where(few_events & self.support.lopsided, 1.0, fading**2)
        part = np.where(half, _HALF_A_PATIENT, _QUARTER_PATIENT * smooth)
        return np.where(np.isnan(self.estimate + self.error), 0.0, part)

    def _most_for_the_mean(self, by_column: Array) -> Array:
        """With the overall value's entry the largest of the labels that it averages."""
        if self.shares is None:
            return by_column
        return self._with_means(by_column, self._of_labels(by_column).max(axis=1, initial=0))

    @cached_property
    def is_small(self) -> Bools:
        """Where the value rests on few patients or few events."""
        return self._most_for_the_mean(self._unseen_patient) > 0

    @cached_property
    def binomial(self) -> Bools:
        """Where the value is a proportion of independent rows, whose variance is known."""
        binomial = self.support.binomial & ~np.isnan(self.estimate)
        if self.shares is None:
            return np.asarray(binomial)
        alone = self._n_averaged == 1
        return self._with_means(binomial, alone & self._of_labels(binomial).any(axis=1))

    @cached_property
    def patients(self) -> Floats:
        return self._most_for_the_mean(self.support.patients)

    @property
    def unknowable(self) -> Bools:
        """Where nothing shows how far off a value may be: one patient, and no bounds."""
        alone = (self.support.patients == 1) & (self.support.steps.max(axis=0) == 0)
        return self._most_for_the_mean(alone)

    @cached_property
    def event_size(self) -> Floats:
        """What one row's change from a miss to a hit is worth, or 0 for a smooth metric."""
        worth = self.support.steps.sum(axis=0) * self.support.counts_events
        if self.shares is None:
            return np.asarray(worth)
        # Three such changes cannot move a label by more than its whole range.
        by_label = self._of_labels(worth)
        in_mean = np.minimum(by_label, 1 / 3) * self.shares * _ALLOWANCE_IN_A_MEAN
        of_means = np.where((self._n_averaged == 1)[:, None], by_label, in_mean)
        return self._with_means(worth, of_means.max(axis=1, initial=0))

    @property
    def states_bias(self) -> bool:
        return bool(self.support.bias_factor) or self.support.most_bias is not None

    @property
    def bias(self) -> Floats:
        """(2, columns): the least and the most by which the estimate lies above the truth."""
        shift = nan_as_zero(self.shift)
        most = self.support.bias_factor * shift
        bias = np.array([np.minimum(most / 2, most), np.maximum(most / 2, most)])
        if self.support.most_bias is not None:
            bias[1] = nan_as_zero(self.support.most_bias)
        if self.shares is None:
            return bias
        if self.states_bias:
            return self._with_means(bias, (self._of_labels(bias) * self.shares).sum(axis=-1))
        in_mean = (self._of_labels(shift) * self.shares).sum(axis=-1)
        large = np.abs(in_mean) > _NEGLIGIBLE_SHIFT * self._of_means(self.error)
        in_mean *= _BIAS_PER_SHIFT * (
            (self._of_means(self.is_small) | large) & (self._n_averaged > 1)
        )
        return self._with_means(bias, np.array([np.minimum(in_mean, 0), np.maximum(in_mean, 0)]))

    def half_widths(self, z: Floats, *, heavy: bool = False) -> Floats:
        """(2, len(z), columns): the distances to the limits that leave out the tails beyond z.

        With `heavy`, every value allows for an unseen patient, and for one with many rows.
        """
        support, unseen, steps = self.support, self._unseen_patient, self.support.steps
        if heavy:
            least = _HALF_A_PATIENT if support.counts_events else _QUARTER_PATIENT
            unseen = np.where(np.isnan(self.estimate + self.error), 0, np.maximum(unseen, least))
            share = ratio(steps, self._finite_room, 0.0).clip(0, 1)
            steps = steps * support.heavy / (1 + (support.heavy - 1) * share)
        unseen = np.where(self.binomial, _HALF_A_PATIENT, unseen)
        widths = np.array([z[:, None] * self.error] * 2)
        if (small := unseen > 0).any():
            widths[..., small] = self._beta_widths(z, small, unseen[small], steps[:, small])
        stepless = small & (steps == 0) & (self._finite_room > 0)
        if stepless.any():  # Student's t allows for a variance that rests on few patients
            degrees = np.maximum(support.patients - 1, 1)
            student = student_multiple(z[:, None], degrees) * np.sqrt(1 + 1 / degrees) * self.error
            widths = np.where(stepless[:, None], np.minimum(student, self._room), widths)
        if self.shares is None or not self.shares.size:
            return widths
        return self._with_means(widths, self._widths_of_the_mean(z, widths, stepless))

    @cached_property
    def _room(self) -> Floats:
        """(2, 1, columns): the distances to the metric's bounds."""
        room: Floats = np.abs(np.array(self.support.bounds)[:, None] - self.estimate)
        return room[:, None]

    @cached_property
    def _finite_room(self) -> Floats:
        """With no bound ahead, the beta law becomes a gamma. A distant bound gives the same."""
        distant = 1000 * (self.error + self.support.steps.max(axis=0))
        return np.where(np.isinf(self._room[:, 0]), distant, self._room[:, 0])

    def _beta_widths(self, z: Floats, columns: Bools, unseen: Floats, steps: Floats) -> Floats:
        value, room = self.estimate[columns], self._finite_room[:, columns]
        # A proportion's variance is known, which keeps the seed out of its limits.
        exact = ratio(value * (1 - value), self.support.patients[columns] + 1)
        variance = np.where(self.binomial[columns], exact, self.error[columns] ** 2)
        span = room.sum(axis=0)
        others = np.maximum(ratio(room, steps, np.inf) - 1, 0.5)  # patients, in effect
        part = unseen / (others + unseen)  # the unseen patient's mean share of the value
        mean = ratio(room[::-1] + part * room, span)
        variance = (1 - part) ** 2 * variance + room**2 * part * (1 - part) / (others + unseen + 1)
        size = np.maximum(ratio(mean * (1 - mean) * span**2, variance, np.inf) - 1, 1).clip(max=1e9)
        # The quantiles are slow, and a score that is in many differences repeats its shapes.
        shapes, position = np.unique(mean * size + 1j * ((1 - mean) * size), return_inverse=True)
        quantiles = beta_quantile(normal_cdf(z)[:, None], shapes.real, shapes.imag)
        limit = quantiles[:, position.reshape(mean.shape)].swapaxes(0, 1) * span - room[::-1, None]
        return np.asarray(np.where(span == 0, 0.0, limit.clip(0)))

    def _widths_of_the_mean(self, z: Floats, widths: Floats, stepless: Bools) -> Floats:
        """(2, len(z), results): the replicates' variance, and what the labels' limits add to it."""
        by_label, patients = self._of_labels(widths), self._of_labels(self.support.patients)
        seen = nan_as_zero(self.shares * self._of_labels(self.error)) ** 2
        stepless, degrees = self._of_labels(stepless)[:, None] > 0, np.maximum(patients - 1, 1)
        beyond = nan_as_zero(self.shares * by_label) ** 2 - z[:, None, None] ** 2 * seen
        allowance = np.where(patients > 1, _ALLOWANCE_IN_A_MEAN, 1) * beyond.clip(0) * ~stepless
        # Where labels vary together, so do their unseen patients.
        variance = self._of_means(self.error) ** 2
        allowance *= np.maximum(ratio(variance, seen.sum(axis=-1), 1.0), 1)[:, None]
        # Labels with Student's limits pool their degrees of freedom (Satterthwaite).
        variance = variance + (stepless * seen / degrees).sum(axis=-1)
        doubt = (stepless * (seen * (1 + 1 / degrees)) ** 2 / degrees).sum(axis=-1)
        student = student_multiple(z[:, None], np.maximum(ratio(variance**2, doubt, np.inf), 1))
        joined = np.sqrt(student**2 * variance + allowance.sum(axis=-1))
        return np.asarray(np.where(self._n_averaged == 1, by_label.sum(axis=-1), joined))


@dataclass(frozen=True, eq=False)
class SmallSampleOfFormula:
    """A formula of other values, column by column."""

    estimate: Floats
    error: Floats
    parts: "tuple[SmallSample, ...]"
    formula: Callable[..., Floats]
    correlation: Floats  # (parts, parts, columns)

    @classmethod
    def of(
        cls,
        formula: Callable[..., Floats],
        parts: "Sequence[SmallSample]",
        replicates: Sequence[Floats],
        of_formula: Floats,
    ) -> "SmallSampleOfFormula":
        """From the parts, their replicates, and the formula of those."""
        products = np.empty((len(parts), len(parts), replicates[0].shape[1]))
        for columns in column_parts(replicates[0]):
            centred = np.array([deviations(drawn[:, columns]).T for drawn in replicates])
            products[..., columns] = (centred.swapaxes(0, 1) @ centred.transpose(1, 2, 0)).T
        diagonal = np.arange(len(parts))
        scale = np.sqrt(products[diagonal, diagonal])
        correlation = ratio(products, scale[:, None] * scale, 0.0)
        correlation[diagonal, diagonal] = 1
        estimate = formula(*(part.estimate for part in parts))
        return cls(estimate, standard_error(of_formula), tuple(parts), formula, correlation)

    @property
    def kind(self) -> Hashable:
        return id(self.formula), *(part.kind for part in self.parts)

    @cached_property
    def is_small(self) -> Bools:
        in_any: Bools = np.any([part.is_small for part in self.parts], axis=0)
        return in_any & ~np.isnan(self.estimate)

    @property
    def binomial(self) -> Bools:
        return np.zeros(len(self.estimate), bool)

    @cached_property
    def patients(self) -> Floats:
        return np.asarray(np.min([part.patients for part in self.parts], axis=0))

    @property
    def unknowable(self) -> Bools:
        return np.asarray(np.any([part.unknowable for part in self.parts], axis=0))

    @property
    def event_size(self) -> Floats:
        moves = [np.array([-part.event_size, part.event_size])[:, None] for part in self.parts]
        return np.asarray(np.nan_to_num(np.abs(self._effects(moves))).min(axis=(1, 2)).max(axis=0))

    @cached_property
    def shares(self) -> Floats | None:
        every = [part.shares for part in self.parts if part.shares is not None]
        return np.add.reduce(every) / len(every) if every else None

    @property
    def states_bias(self) -> bool:
        return any(part.states_bias for part in self.parts)

    @property
    def bias(self) -> Floats:
        """Parts that vary together are taken to be biased alike, each within its own range."""
        if not np.any(biases := [part.bias for part in self.parts]):
            return np.asarray(biases[0])
        least, most = np.nan_to_num(-self._effects([-bias for bias in biases])).transpose(1, 0, 2)
        variance = np.einsum("ic,ijc,jc->c", most - least, self.correlation, most - least)
        return np.asarray(((most + least).sum(axis=0) + OUTWARD * np.sqrt(variance.clip(0))) / 2)

    def _effects(self, moves: Sequence[Floats]) -> Floats:
        """(parts, *a move's shape): the change in the value when one part moves alone."""
        if isinstance(self.formula, MeanOf):  # which spares a mean of all for each of many members
            return np.where(np.isnan(self.estimate), np.nan, np.array(moves) / len(moves))
        at_rest = [np.broadcast_to(part.estimate, moves[0].shape) for part in self.parts]
        moved = (
            self.formula(*at_rest[:k], at_rest[k] + move, *at_rest[k + 1 :])
            for k, move in enumerate(moves)
        )
        return np.array([value - self.estimate for value in moved])

    def half_widths(self, z: Floats, *, heavy: bool = False) -> Floats:
        normal = z[:, None] * self.error
        widened = self.is_small | heavy
        if not widened.any():
            return np.array([normal, normal])
        widths = np.array([part.half_widths(z, heavy=heavy) for part in self.parts])
        effects = self._effects(list(widths * OUTWARD[:, None]))
        errors = np.array([z[:, None] * part.error for part in self.parts])[:, None]
        seen_share = np.minimum(ratio(errors, widths, 1.0), 1)
        both = []
        for outward in (-1, 1):
            pushes = np.where(np.isnan(effects), 0.0, outward * effects).clip(0)
            rises = pushes[:, 1] > pushes[:, 0]  # which of its limits each part goes to
            push = pushes.max(axis=1)
            seen = push * np.where(rises, seen_share[:, 1], seen_share[:, 0])
            signed = np.where(rises, seen, -seen)
            variance = np.einsum("izc,ijc,jzc->zc", signed, self.correlation, signed)
            # The unseen patients who move their parts the same way may be one patient, as in a mean
            # over training runs. Between the two ways they cancel as far as the parts agree.
            unseen = np.sqrt(np.maximum(push**2 - seen**2, 0))
            ways = np.array([rises, ~rises], np.float64)
            across = np.einsum("izc,ijc,jzc->zc", ways[0], self.correlation, ways[1])
            agreement = ratio(across, ways.sum(axis=1).prod(axis=0), 0.0).clip(0, 1)
            variance += (1 - agreement) * ((unseen * ways).sum(axis=1) ** 2).sum(axis=0)
            both.append(np.where(widened, np.sqrt(np.maximum(variance, 0)), normal))
        return np.array(both)


SmallSample: TypeAlias = SmallSampleOfLabels | SmallSampleOfFormula


def side_by_side(every: Sequence[SmallSample]) -> SmallSample:
    """Several of one `kind` as one, with each one's columns in turn."""

    def joined(records: Sequence[Any], names: str, axis: int = -1) -> dict[str, Any]:
        return {
            name: np.concatenate([getattr(record, name) for record in records], axis)
            for name in names.split()
            if getattr(records[0], name) is not None
        }

    alike: Sequence[Any] = every
    if isinstance(first := every[0], SmallSampleOfFormula):
        parts = tuple(map(side_by_side, zip(*(one.parts for one in alike), strict=True)))
        return replace(first, parts=parts, **joined(every, "estimate error correlation"))
    supports = [one.support for one in alike]
    support = first.support._replace(
        **joined(supports, "patients steps heavy binomial lopsided most_bias")
    )
    arrays = joined(every, "estimate error shift") | joined(every, "shares", axis=0)
    return replace(first, support=support, **arrays)
