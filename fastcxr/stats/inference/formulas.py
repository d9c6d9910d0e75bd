"""Confidence limits and p-values from replicates. Every function works column by column."""

import numpy as np

from fastcxr._runtime.threads import slices
from fastcxr._runtime.types import Floats
from fastcxr.stats.engine.measure import CELLS_AT_ONCE, ratio
from fastcxr.stats.inference.distributions import normal_cdf, normal_quantile, t_tail
from fastcxr.stats.options import Adjustment, Alternative


def n_defined(replicates: Floats) -> Floats:
    gaps = np.isnan(replicates)
    counts = np.full(replicates.shape[1:], float(len(gaps)))
    return np.asarray(counts - gaps.sum(axis=0)) if gaps.any() else counts


def column_parts(replicates: Floats) -> list[slice]:
    return slices(replicates.shape[1], replicates.size // CELLS_AT_ONCE)


def deviations(replicates: Floats) -> Floats:
    """Distances from the column's mean, with 0 for NaN."""
    if not len(replicates):
        return replicates.copy()
    # Measured from a replicate, a constant column has deviations of exactly 0.
    if not np.isnan(replicates).any():
        shifted = replicates - replicates[0]
        shifted -= shifted.mean(axis=0)
        return np.asarray(shifted)
    shifted = replicates - np.fmax.reduce(replicates, axis=0)
    centred = shifted - ratio(np.nansum(shifted, axis=0), n_defined(replicates))
    return np.where(np.isnan(centred), 0.0, centred)


def standard_error(replicates: Floats) -> Floats:
    parts = (deviations(replicates[:, columns]) for columns in column_parts(replicates))
    squares = np.concatenate([np.square(part, out=part).sum(axis=0) for part in parts])
    return np.sqrt(ratio(squares, np.maximum(n_defined(replicates) - 1, 0)))


def quantile(ordered: Floats, share: Floats | float) -> Floats:
    """Linearly interpolated quantiles of sorted columns whose NaNs come last."""
    last = np.maximum(n_defined(ordered) - 1, 0)
    position = np.fmax(share, 0) * last  # a NaN share is dealt with at the end
    below = np.floor(position)
    columns = np.arange(ordered.shape[1])
    low = ordered[below.astype(np.intp), columns]
    high = ordered[np.minimum(below + 1, last).astype(np.intp), columns]
    return np.where(np.isnan(share), np.nan, low + (high - low) * (position - below))


def acceleration(jackknife: Floats) -> Floats:
    """Efron and Tibshirani 1993, equation 14.15."""
    influence = -deviations(jackknife)
    return ratio((influence**3).sum(axis=0), 6 * (influence**2).sum(axis=0) ** 1.5, 0.0)


def per_degree(jackknife: Floats) -> Floats:
    """1 over Satterthwaite's degrees of freedom, for a variance that may rest on few groups.

    Those are 2 / (the squared relative error of the jackknife variance), and so above 2.
    """
    squares = deviations(jackknife) ** 2
    concentration = (ratio(squares, squares.sum(axis=0), 0.0) ** 2).sum(axis=0)
    return np.asarray(np.maximum(concentration - 1 / np.maximum(n_defined(jackknife), 1), 0) / 2)


def bca_share(estimate: Floats, replicates: Floats, skew: Floats, z: Floats | float) -> Floats:
    """The share of replicates below the BCa limit (Efron and Tibshirani 1993, 14.10 and 14.14)."""
    count = n_defined(replicates)
    below = ((replicates < estimate).sum(axis=0) + (replicates <= estimate).sum(axis=0)) / 2
    # An estimate beyond every replicate counts as half a replicate inside, not as infinite bias.
    shares = ratio(np.minimum(np.maximum(below, 0.5), count - 0.5), count)
    bias = normal_quantile(shares)
    stretch = np.maximum(1 - skew * (bias + z), 1e-9)  # past its pole the formula turns back
    return normal_cdf(bias + (bias + z) / stretch)


def logit_limit(estimate: Floats, error: Floats, z: Floats | float) -> Floats:
    """A normal limit on the logit scale, by the delta method. At 0 or 1 it is the estimate."""
    shift = ratio(z * error, estimate * (1 - estimate), 0.0)
    odds_factor = np.exp(np.clip(shift, -700, 700))
    return ratio(estimate * odds_factor, 1 - estimate + estimate * odds_factor)


def simultaneous_z(replicates: Floats, level: float, alternative: Alternative) -> float:
    """The multiple of the standard errors that holds all columns at once (the max-t method)."""
    standardised = np.nan_to_num(ratio(deviations(replicates), standard_error(replicates), 0.0))
    sided = {"two-sided": np.abs(standardised), "greater": standardised, "less": -standardised}
    return float(np.quantile(sided[alternative].max(axis=1), level))


def tail_p_values(
    replicates: Floats, null: Floats | float, rounding: Floats | float
) -> tuple[Floats, Floats]:
    """One-sided p-values for "less than" and "greater than" `null`. They are never 0.

    A replicate within `rounding` of `null` is at it, and counts against both.
    """
    count = n_defined(replicates)
    total = np.where(count > 0, count + 1, np.nan)
    at_least = (replicates >= null - rounding).sum(axis=0)
    at_most = (replicates <= null + rounding).sum(axis=0)
    return (at_least + 1) / total, (at_most + 1) / total


def student_tail_p_values(
    estimate: Floats, error: Floats, degrees: Floats, null: float
) -> tuple[Floats, Floats]:
    """The same from Student's t. With no variance, only an estimate at `null` has one: 1."""
    t = ratio(estimate - null, error)
    less, greater = np.where((error == 0) & (estimate == null), 1.0, t_tail([-t, t], degrees))
    return less, greater


def adjusted(p_values: Floats, adjust: Adjustment | None) -> Floats:
    """Holm's step-down or Benjamini and Hochberg's step-up adjustment, over the defined values."""
    result = p_values.copy()
    count = int(np.count_nonzero(~np.isnan(p_values)))
    order = np.argsort(p_values, kind="stable")[:count]
    rank = np.arange(1, count + 1)
    if adjust == "holm":
        result[order] = np.maximum.accumulate(p_values[order] * (count + 1 - rank))
    elif adjust == "bh":
        result[order] = np.minimum.accumulate((p_values[order] * count / rank)[::-1])[::-1]
    return np.minimum(result, 1.0)
