"""The normal, Student's t and beta distributions. Arguments broadcast, and NaN gives NaN."""

from functools import cache
from typing import Any

import numpy as np

from fastcxr._runtime.types import ArrayLike, Floats


@cache
def _special() -> Any:
    """Imported late: it takes a tenth of a second, and a score alone does not need it."""
    from scipy import special

    return special


def normal_cdf(z: ArrayLike) -> Floats:
    return np.asarray(_special().ndtr(z))


def normal_quantile(share: ArrayLike) -> Floats:
    return np.asarray(_special().ndtri(share))


def t_tail(t: ArrayLike, degrees: ArrayLike) -> Floats:
    """The probability of a value above `t`. Infinite degrees of freedom give the normal law."""
    return np.asarray(_special().stdtr(degrees, np.negative(t)))


def student_multiple(z: ArrayLike, degrees: ArrayLike) -> Floats:
    """The quantile of Student's t that leaves out the same tail as the normal quantile `z`."""
    tail = normal_cdf(-np.abs(z))  # the near tail keeps its digits
    return np.asarray(np.copysign(_special().stdtrit(np.minimum(degrees, 1e12), tail), z))


def t_quantile(share: ArrayLike, degrees: ArrayLike) -> Floats:
    return student_multiple(normal_quantile(share), degrees)


def t_series(z: float, per_degree: Floats | float) -> Floats | float:
    """The same as a series in 1 / degrees (Abramowitz and Stegun, 26.7.5), as BCa expands it."""
    value = (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160 * per_degree
    value = (value + (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384) * per_degree
    value = (value + (5 * z**5 + 16 * z**3 + 3 * z) / 96) * per_degree
    return (value + (z**3 + z) / 4) * per_degree + z


def beta_cdf(x: ArrayLike, a: ArrayLike, b: ArrayLike) -> Floats:
    return np.asarray(_special().betainc(a, b, x))


def beta_quantile(share: ArrayLike, a: Floats, b: Floats) -> Floats:
    """A shape of 0 puts everything at one end, as the limits of 0 or n out of n need."""
    at_an_end = ((a == 0) | (b == 0)) & (a + b > 0)
    return np.asarray(np.where(at_an_end, b == 0, _special().betaincinv(a, b, share)))
