"""Confidence limits and p-values from replicates. Every function works column by column."""

from typing import NamedTuple

import numpy as np

from fastcxr._runtime.jit import kernel
from fastcxr._runtime.threads import slices
from fastcxr._runtime.types import Array, Floats
from fastcxr.stats.engine.measure import CELLS_AT_ONCE, ratio
from fastcxr.stats.inference.distributions import normal_cdf, normal_quantile, t_tail
from fastcxr.stats.options import Adjustment, Alternative

_PARTIAL_SUMS = 64  # a sum is kept in this many parts, which vector instructions add at once


class Moments(NamedTuple):
    """Of each column, over the replicates that are not NaN."""

    n_defined: Floats
    mean: Floats
    error: Floats  # the standard deviation


def moments(replicates: Floats) -> Moments:
    return _moments(replicates, np.empty((0, 0)))


def n_defined(replicates: Floats) -> Floats:
    return np.asarray(_tally(replicates, 0.0, 0.0)[0])


def standard_error(replicates: Floats) -> Floats:
    return moments(replicates).error


def deviations(replicates: Floats) -> Floats:
    """Distances from the column's mean, with 0 for NaN."""
    centred = np.empty(replicates.shape[::-1])
    _moments(replicates, centred)
    return centred.T


def _moments(replicates: Floats, centred: Floats) -> Moments:
    found = np.empty((3, replicates.shape[1]))
    _find_moments(_by_column(replicates), np.empty((3, _PARTIAL_SUMS)), found, centred)
    return Moments(*found)


def _by_column(replicates: Floats) -> Floats:
    return np.ascontiguousarray(replicates.T, np.float64)


@kernel(writes="partial found centred")
def _find_moments(columns: Floats, partial: Floats, found: Floats, centred: Floats) -> None:
    """found (3, columns) gets the `Moments`, and `centred` the deviations, unless it is empty."""
    counts, sums, squares = partial[0], partial[1], partial[2]
    for column in range(len(columns)):
        values, origin = columns[column], np.nan
        for value in values:  # measured from a replicate, a constant column varies by exactly 0
            origin = value
            if origin == origin:
                break
        for part in range(_PARTIAL_SUMS):
            counts[part] = sums[part] = squares[part] = 0.0
        for start in range(0, len(values), _PARTIAL_SUMS):
            run = values[start : start + _PARTIAL_SUMS]
            for part in range(len(run)):
                defined = run[part] == run[part]
                distance = run[part] - origin if defined else 0.0
                counts[part] += 1.0 if defined else 0.0
                sums[part] += distance
                squares[part] += distance * distance
        count = total = square = 0.0
        for part in range(_PARTIAL_SUMS):
            count, total, square = count + counts[part], total + sums[part], square + squares[part]
        offset = total / count
        found[0, column], found[1, column] = count, origin + offset
        found[2, column] = ((square - total * offset) / (count - 1)) ** 0.5 if count > 1 else np.nan
        if len(centred):
            distances = centred[column]
            for i in range(len(values)):
                distances[i] = values[i] - origin - offset if values[i] == values[i] else 0.0


def _tally(replicates: Floats, low: Floats | float, high: Floats | float) -> Array:
    """(3, columns): how many replicates are defined, at least `low`, and at most `high`."""
    found = np.empty((3, replicates.shape[1]))
    found[1], found[2] = low, high
    _count_within(_by_column(replicates), found)
    return found


@kernel(writes="found")
def _count_within(columns: Floats, found: Floats) -> None:
    for column in range(len(columns)):
        values, low, high = columns[column], found[1, column], found[2, column]
        defined = at_least = at_most = 0
        for i in range(len(values)):
            defined += values[i] == values[i]
            at_least += values[i] >= low
            at_most += values[i] <= high
        found[0, column], found[1, column], found[2, column] = defined, at_least, at_most


def column_parts(replicates: Floats) -> list[slice]:
    return slices(replicates.shape[1], replicates.size // CELLS_AT_ONCE)


def quantile(ordered: Floats, count: Floats, share: Floats | float) -> Floats:
    """Linearly interpolated quantiles of sorted columns, each with `count` values before NaNs.

    `share` may have a row for each of several quantiles, and then so has the result.
    """
    last = np.maximum(count - 1, 0)
    position = np.fmax(share, 0) * last  # a NaN share is dealt with at the end
    below = position.astype(np.intp)
    columns = np.arange(ordered.shape[1])
    low = ordered[below, columns]
    high = ordered[np.minimum(below + 1, last).astype(np.intp), columns]
    return np.where(np.isnan(share), np.nan, low + (high - low) * (position - below))


class Influence(NamedTuple):
    """What the jackknife shows of how single groups move each column."""

    acceleration: Floats  # Efron and Tibshirani 1993, equation 14.15
    # 1 over Satterthwaite's degrees of freedom, for a variance that may rest on few groups. Those
    # are 2 / (the squared relative error of the jackknife variance), and so above 2.
    per_degree: Floats

    @classmethod
    def of(cls, jackknife: Floats) -> "Influence":
        centred = np.empty(jackknife.shape[::-1])
        count = _moments(jackknife, centred).n_defined
        squares = centred * centred
        total = squares.sum(axis=1)
        skew = ratio(-(squares * centred).sum(axis=1), 6 * total**1.5, 0.0)
        concentration = np.square(ratio(squares, total[:, None], 0.0)).sum(axis=1)
        return cls(skew, np.maximum(concentration - 1 / np.maximum(count, 1), 0) / 2)


def bca_share(
    estimate: Floats, replicates: Floats, skew: Floats, z: Floats, rounding: Floats | float
) -> Floats:
    """The share of replicates below the BCa limit (Efron and Tibshirani 1993, 14.10 and 14.14).

    A replicate within `rounding` of the estimate is a tie, and counts as half below it.
    """
    count, at_least, at_most = _tally(replicates, estimate - rounding, estimate + rounding)
    below = np.where(np.isnan(estimate), 0, count - at_least + at_most) / 2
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
    count, at_least, at_most = _tally(replicates, null - rounding, null + rounding)
    total = np.where(count > 0, count + 1, np.nan)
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
