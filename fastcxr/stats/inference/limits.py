"""Applying the chosen interval method to every column: each label, then the overall value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.types import Array, Bools, Floats
from fastcxr.stats.inference import formulas, proportions
from fastcxr.stats.inference.default_limits import (
    DefaultLimits,
    default_limits,
    with_extra_variances,
)
from fastcxr.stats.inference.distributions import normal_cdf, normal_quantile, student_multiple
from fastcxr.stats.inference.sample import ROUNDING, Sample
from fastcxr.stats.inference.small_sample import OUTWARD
from fastcxr.stats.options import OF_PROPORTIONS, Alternative, Resampling


class PValues(NamedTuple):
    """A test of each column."""

    unadjusted: Floats
    adjusted: Floats  # over the labels, if that was asked for
    is_bound: Bools  # no replicate lies beyond the null, so the true p-value may be smaller


@dataclass(frozen=True, eq=False)
class Inference:
    """One sample, read by one method."""

    estimates: Floats
    drawn: Sample
    options: Resampling
    # The default method, which also stands in where a method for proportions has no figure.
    default: DefaultLimits | None

    @classmethod
    def of_each(
        cls, estimates: Sequence[Floats], samples: Sequence[Sample], options: Sequence[Resampling]
    ) -> list["Inference"]:
        """For any number of results, which is far quicker than one at a time."""
        needed = [
            k for k, chosen in enumerate(options) if chosen.method in ("auto", *OF_PROPORTIONS)
        ]
        limits = default_limits(
            [estimates[k] for k in needed], [samples[k].corrected for k in needed]
        )
        defaults = dict(zip(needed, limits, strict=True))
        return list(map(cls, estimates, samples, options, map(defaults.get, range(len(samples)))))

    @property
    def sample(self) -> Sample:
        return self.default.sample if self.default else self.drawn

    @cached_property
    def trials(self) -> proportions.Trials:
        assert self.drawn.trials is not None
        return self.drawn.trials()

    @cached_property
    def not_a_proportion(self) -> Bools:
        """Where a value is no proportion of independent rows."""
        return np.isnan(self.trials.hits) & ~np.isnan(self.estimates)

    @cached_property
    def methods(self) -> Array:
        """The name of the method that each column gets."""
        method = self.options.method
        if self.default is None:
            return np.full(len(self.estimates), method)
        if method in OF_PROPORTIONS:
            return np.where(self.not_a_proportion, self.default.methods, method)
        return self.default.methods

    @cached_property
    def biased(self) -> Bools:
        return self.default.biased if self.default else self.sample.is_biased(self.estimates)

    @property
    def _n_labels(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.estimates[:-1])))

    @property
    def no_simultaneous_limits(self) -> bool:
        """Where a few patients dominate, the default's would all hold in only 90% of studies."""
        asked = self.options.simultaneous and self._n_labels > 1
        return asked and self.default is not None and self.sample.has_dominant_patients

    def limits(self) -> tuple[Floats, Floats]:
        """Lower and upper limits, inside the metric's range. An open side is that range's end."""
        sample, options = self.sample, self.options
        z = -float(normal_quantile(options.tail))
        low, high = self._limits_at(z)
        if self.no_simultaneous_limits:
            low[:-1] = high[:-1] = np.nan
        elif options.simultaneous and (n_labels := self._n_labels) > 1:
            joint = -float(normal_quantile(options.tail / n_labels))  # Bonferroni
            if sample.resampled and not self.default:
                level, by_label = options.confidence_level, sample.replicates[:, :-1]
                joint = max(z, formulas.simultaneous_z(by_label, level, options.alternative))
            low[:-1], high[:-1] = self._limits_at(joint, jointly=True)[:, :-1]
        if options.alternative == "less":
            low = np.where(np.isnan(high), np.nan, -np.inf)
        elif options.alternative == "greater":
            high = np.where(np.isnan(low), np.nan, np.inf)
        return low.clip(*sample.bounds), high.clip(*sample.bounds)

    def _limits_at(self, z: float, *, jointly: bool = False) -> Floats:
        """(2, columns)."""
        method = self.options.method
        if self.default is None:
            limits = self._named_limits(OUTWARD * z)
            if not self.sample.extra_variances:
                return limits
            distances = with_extra_variances(self.sample, OUTWARD * (limits - self.estimates), z)
            return np.asarray(self.estimates + OUTWARD * distances)
        limits = np.asarray(self.estimates + OUTWARD * self.default.distances(z, jointly=jointly))
        limits[:, self.default.withheld] = np.nan
        if method in ("auto", "mcnemar"):
            return limits
        limit = (
            proportions.wilson_limit if method == "wilson" else proportions.clopper_pearson_limit
        )
        exact = np.array([limit(self.trials, -z), limit(self.trials, z)])
        return np.where(np.isnan(exact), limits, exact)

    def _named_limits(self, z: Floats) -> Floats:
        """(2, columns), from `z` (2, 1)."""
        estimates, sample, method = self.estimates, self.sample, self.options.method
        share = normal_cdf(z)
        multiple = z if sample.degrees is None else student_multiple(z, sample.degrees)
        normal: Floats = estimates + multiple * sample.error
        if method == "normal":
            return normal
        if method == "logit":
            return formulas.logit_limit(estimates, sample.error, multiple)
        if method in ("bca", "expanded_bca"):
            moved = sample.bca_limits(estimates, z, expanded=method == "expanded_bca")
            return np.where(self.biased, normal, moved)
        if method == "basic":
            return 2 * estimates - sample.quantile(1 - share)
        return sample.quantile(share)

    @property
    def counts_replicates(self) -> bool:
        """Whether a p-value is a share of the replicates, which has a floor."""
        return self.sample.resampled and not (self.default or self.sample.extra_variances)

    def test(self) -> PValues:
        """For a comparison, against no difference."""
        return self._test(0.0, self.options.alternative)

    def non_inferiority_test(self, margin: float) -> PValues:
        if self.sample.higher_is_better:
            return self._test(-margin, "greater")
        return self._test(margin, "less")

    def _test(self, null: float, alternative: Alternative) -> PValues:
        def adjust(p_values: Floats) -> Floats:
            if self.options.adjust is None:
                return p_values
            return np.append(formulas.adjusted(p_values[:-1], self.options.adjust), p_values[-1])

        unadjusted = self._p_values(null, alternative)
        adjusted = adjust(unadjusted)
        if not self.counts_replicates:
            return PValues(unadjusted, adjusted, np.zeros(len(adjusted), bool))
        least_possible = adjust(unadjusted * ~self._at_floor(unadjusted, alternative))
        return PValues(unadjusted, adjusted, least_possible < adjusted)

    def _p_values(self, null: float, alternative: Alternative) -> Floats:
        sample = self.sample
        if self.default:
            less, greater = self.default.tails(null)
            if self.options.method == "mcnemar" and null == 0:
                exact = np.array(proportions.mcnemar_tails(self.trials))
                less, greater = np.where(np.isnan(exact), [less, greater], exact)
        elif self.counts_replicates:
            less, greater = formulas.tail_p_values(sample.replicates, null, ROUNDING)
        else:
            degrees = sample.total_degrees() if sample.degrees is None else sample.degrees
            error = sample.total_error
            less, greater = formulas.student_tail_p_values(self.estimates, error, degrees, null)
        two_sided: Floats = np.minimum(2 * np.minimum(less, greater), 1.0)
        return np.asarray({"less": less, "greater": greater, "two-sided": two_sided}[alternative])

    def _at_floor(self, p_values: Floats, alternative: Alternative) -> Bools:
        """Where no replicate lies beyond the null, so that the p-value is only an upper bound."""
        floor = (1 + (alternative == "two-sided")) / (self.drawn.n_defined + 1)
        at_floor: Bools = p_values <= floor * (1 + ROUNDING)
        return at_floor
