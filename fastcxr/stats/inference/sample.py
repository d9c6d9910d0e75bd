"""All that is known of a sampling distribution. Columns are the labels, then the overall."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcxr._runtime.types import Bools, Floats
from fastcxr.stats.engine.measure import ratio
from fastcxr.stats.engine.support import FEW_PATIENTS
from fastcxr.stats.inference import formulas
from fastcxr.stats.inference.distributions import t_series
from fastcxr.stats.inference.proportions import Trials
from fastcxr.stats.inference.small_sample import SmallSample, side_by_side

T = TypeVar("T")

ROUNDING = 1e-12

# With fewer replicates than this on one side of the estimate, BCa asks for quantiles far beyond
# the last replicate, and its limits close in on that one.
_BIASED_SHARE = 0.05


class ExtraVariance(NamedTuple):
    """Variation that resampling the test patients does not show, as between training runs."""

    source: str  # "runs", "readers" or "thresholds"
    variance: Floats
    degrees: Floats | float = np.inf
    overlap: Floats | float = 0.0  # the part of the replicates' variance that it already holds


@dataclass(frozen=True, eq=False)
class Sample:
    error: Floats  # (columns,)
    replicates: Floats  # (resamples, columns); no rows for an analytic interval
    jackknife: Callable[[], Floats] | None
    bounds: tuple[float, float]
    paired: bool = False  # a comparison, which has p-values
    higher_is_better: bool | None = True
    degrees: Floats | None = None  # of an analytic `error`, for Student's t
    extra_variances: tuple[ExtraVariance, ...] = ()
    # These run when a method first asks for them.
    correct: "Callable[[], Sample] | None" = None
    trials: Callable[[], Trials] | None = None
    # Only the corrected sample has these.
    small_sample: SmallSample | None = None
    paired_values: bool = False  # it compares two values of each row, such as two models' Dice
    effective_patients: float = np.inf  # finite where some patients have very many rows

    @classmethod
    def side_by_side(cls, samples: Sequence["Sample"]) -> "Sample":
        """Corrected samples of one `kind` as one, with each one's columns in turn."""
        if len(samples) == 1:
            return samples[0]
        left_out = np.concatenate([sample.left_out.T for sample in samples]).T
        return replace(
            samples[0],
            error=np.concatenate([sample.error for sample in samples]),
            replicates=np.concatenate([sample.replicates.T for sample in samples]).T,
            jackknife=partial(_same, left_out),
            small_sample=side_by_side([s.small_sample for s in samples if s.small_sample]),
        )

    @property
    def kind(self) -> Hashable:
        """Equal for corrected samples that differ only in their columns' figures."""
        if self.extra_variances or self.small_sample is None:
            return self
        sizes = self.replicates.shape, len(self.left_out)
        patients = self.effective_patients == np.inf, self.has_dominant_patients
        return sizes, patients, self.bounds, self.paired, self.paired_values, self.small_sample.kind

    @property
    def has_dominant_patients(self) -> bool:
        """Whether a few patients have so many rows that the study weighs as a small one."""
        return self.effective_patients < FEW_PATIENTS

    @cached_property
    def n_defined(self) -> Floats:
        return formulas.n_defined(self.replicates)

    @property
    def resampled(self) -> bool:
        return len(self.replicates) > 0

    @cached_property
    def left_out(self) -> Floats:
        """The jackknife's values, (blocks, columns)."""
        return self.replicates[:0] if self.jackknife is None else self.jackknife()

    def quantile(self, share: Floats | float) -> Floats:
        """Of each column. Many replicates are sorted anew each time, so that no copy is kept."""
        if len(parts := formulas.column_parts(self.replicates)) == 1:
            return formulas.quantile(self._ordered, self.n_defined, share)
        shares = share + np.zeros(self.replicates.shape[1])
        ordered = ((np.sort(self.replicates[:, part], axis=0), part) for part in parts)
        return np.hstack(
            [formulas.quantile(part, self.n_defined[at], shares[..., at]) for part, at in ordered]
        )

    @cached_property
    def _ordered(self) -> Floats:
        return np.sort(self.replicates, axis=0)

    @cached_property
    def corrected(self) -> "Sample":
        """With missing labels filled in, and the variance corrected for small strata."""
        return self if self.correct is None else self.correct()

    @cached_property
    def total_error(self) -> Floats:
        """The standard error with the extra variances."""
        if not self.extra_variances:
            return self.error
        return np.sqrt(
            self._variance_of_patients + sum(extra.variance for extra in self.extra_variances)
        )

    @property
    def _variance_of_patients(self) -> Floats:
        return np.maximum(self.error**2 - sum(extra.overlap for extra in self.extra_variances), 0)

    def total_degrees(self, of_patients: Floats | float = np.inf) -> Floats:
        """Satterthwaite's degrees of freedom of `total_error`, given those of `error`."""
        parts = [(self._variance_of_patients, of_patients)]
        parts += [(extra.variance, extra.degrees) for extra in self.extra_variances]
        doubt = sum(variance**2 / degrees for variance, degrees in parts)
        return ratio(self.total_error**4, np.asarray(doubt), np.inf)

    @cached_property
    def influence(self) -> formulas.Influence:
        return formulas.Influence.of(self.left_out)

    def bca_limits(self, estimates: Floats, z: Floats, *, expanded: bool = True) -> Floats:
        """(limits, columns), from `z` (limits, 1)."""
        acceleration, per_degree = self.influence
        quantile = np.array([t_series(one, per_degree) for one in z.flat]) if expanded else z
        rounding = self.rounding(estimates)
        share = formulas.bca_share(estimates, self.replicates, acceleration, quantile, rounding)
        return self.quantile(share)

    def rounding(self, estimates: Floats) -> Floats | float:
        """How far apart two equal values may come out, being sums in different orders."""
        return ROUNDING * (np.abs(estimates) if self.bounds[1] == np.inf else 1.0)

    def is_biased(self, estimates: Floats) -> Bools:
        """Where nearly all replicates fall on one side of the estimate."""
        shares = formulas.tail_p_values(self.replicates, estimates, self.rounding(estimates))
        return (np.minimum(*shares) < _BIASED_SHARE) & ~np.isnan(estimates)

    def __reduce__(self) -> tuple[Any, ...]:
        # Store what is computed on demand, and not the rows of data that it would need.
        known = {
            "jackknife": partial(_same, self.left_out),
            "correct": self.correct and partial(_same, self.corrected),
            "trials": self.trials and partial(_same, self.trials()),
        }
        return Sample, tuple(
            known.get(field.name, getattr(self, field.name)) for field in fields(self)
        )


def _same(value: T) -> T:
    return value
