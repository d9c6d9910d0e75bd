"""Wilson and Clopper-Pearson limits and McNemar's test, for proportions of independent rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcxr._runtime.types import Floats
from fastcxr.data.rows import Design
from fastcxr.stats.engine.measure import Attempts, ratio
from fastcxr.stats.engine.resample import Side
from fastcxr.stats.inference.distributions import beta_cdf, beta_quantile, normal_cdf


class Trials(NamedTuple):
    """By column; NaN where the value is no proportion of independent rows.

    For a comparison, the hits are the rows where only the first score hits, and the misses those
    where only the second does.
    """

    hits: Floats
    misses: Floats


def count_trials(sides: Sequence[Side], designs: Sequence[Design]) -> Trials:
    counts = np.full((2, sides[0].n_labels + 1), np.nan)
    by_side = [_attempts(side) for side in sides]
    design = designs[0]
    for column in set(by_side[0]).intersection(*by_side) if designs[-1] is design else ():
        (rows, first), (other_rows, second) = by_side[0][column], by_side[-1][column]
        independent = np.bincount(design.group[rows]).max(initial=0) == 1
        if independent and np.array_equal(rows, other_rows):
            second = second if len(sides) == 2 else ~first
            counts[:, column] = np.count_nonzero([first & ~second, second & ~first], axis=1)
    return Trials(*counts)


def _attempts(side: Side) -> dict[int, Attempts]:
    """By column, over the rows in use."""
    measure, rows = side.measured
    if rows.weight is not None or (every := measure.attempts()) is None:
        return {}
    if (used := rows.used) is not None:
        every = [
            tried and Attempts(tried.rows[used[tried.rows]], tried.hit[used[tried.rows]])
            for tried in every
        ]
    columns = [*side.kept.tolist(), side.n_labels]
    if len(side.kept) == 1:
        every = [every[0], every[0]]
    return {column: tried for column, tried in zip(columns, every, strict=True) if tried}


def wilson_limit(trials: Trials, z: float) -> Floats:
    """Wilson 1927, with no continuity correction. A negative z gives the lower limit."""
    n = trials.hits + trials.misses
    half_width = z * np.sqrt(ratio(trials.hits * trials.misses, n) + z**2 / 4)
    return (trials.hits + z**2 / 2 + half_width) / (n + z**2)


def clopper_pearson_limit(trials: Trials, z: float) -> Floats:
    return beta_quantile(normal_cdf(z), trials.hits + (z > 0), trials.misses + (z <= 0))


def mcnemar_tails(trials: Trials) -> tuple[Floats, Floats]:
    """Exact binomial p-values for a difference below 0 and above 0."""

    def at_most(count: Floats, rest: Floats) -> Floats:
        return np.where(rest == 0, 1.0, beta_cdf(0.5, np.maximum(rest, 1), count + 1))

    return at_most(*trials), at_most(*trials[::-1])
