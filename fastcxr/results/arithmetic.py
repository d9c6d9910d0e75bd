"""Sums, differences, products and ratios of scores, with their names, bounds and directions."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcxr._runtime.types import Floats
from fastcxr.data.metrics import UNBOUNDED, MetricInfo, made_from

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_LONGEST_NAME_SHOWN = 100  # characters


@dataclass(frozen=True)
class Expression:
    """Any number of operations as one flat formula, so that a long sum needs no deep recursion.

    The steps are in postfix order: a constant, None for the next score's values, or an operator.
    """

    steps: tuple[float | str | None, ...]

    def __call__(self, *values: Floats) -> Any:
        operands = iter(values)
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if isinstance(step, str):
                    right, left = stack.pop(), stack.pop()
                    result = _OPERATORS[step](left, right)
                    stack.append(np.where(np.isfinite(result), result, np.nan))
                else:
                    stack.append(next(operands) if step is None else step)
        return stack.pop()


def describe_operation(
    symbol: str, left: MetricInfo | float, right: MetricInfo | float
) -> MetricInfo:
    metrics = [side for side in (left, right) if isinstance(side, MetricInfo)]
    name, title = (
        f"{_written(left, field, symbol in '*/')} {symbol} {_written(right, field, symbol != '+')}"
        for field in ("name", "title")
    )
    if len(name) > _LONGEST_NAME_SHOWN:
        title = "Formula"
    units = {metric.unit for metric in metrics}
    keeps_unit = len(units) == 1 and (symbol in "+-" or len(metrics) == 1)
    return made_from(
        metrics,
        name,
        title,
        phrase=title,
        bounds=_bounds(symbol, _range(left), _range(right)),
        higher_is_better=_direction(symbol, left, right),
        unit=units.pop() if keeps_unit and not (symbol == "/" and right in metrics) else "",
    )


def _written(side: MetricInfo | float, field: str, binds_tighter: bool) -> str:
    text = getattr(side, field) if isinstance(side, MetricInfo) else f"{side:g}"
    is_formula = any(f" {symbol} " in text for symbol in _OPERATORS)
    return f"({text})" if is_formula and binds_tighter else text


def _range(side: MetricInfo | float) -> tuple[float, float]:
    return side.bounds if isinstance(side, MetricInfo) else (side, side)


def _bounds(
    symbol: str, left: tuple[float, float], right: tuple[float, float]
) -> tuple[float, float]:
    """Each operator takes its extremes at the corners, unless it may divide by 0."""
    if symbol == "/" and right[0] <= 0 <= right[1]:
        return (0.0, math.inf) if min(left[0], right[0]) >= 0 else UNBOUNDED
    with np.errstate(invalid="ignore"):
        corners = _OPERATORS[symbol](np.array(left)[:, None], np.array(right))
    if np.isnan(corners).all():
        return UNBOUNDED
    return float(np.nanmin(corners)), float(np.nanmax(corners))


def _direction(symbol: str, left: MetricInfo | float, right: MetricInfo | float) -> bool | None:
    """Known only if every score in the formula pulls the result the same way as it improves."""
    pulls = set()
    for side, other, is_right in ((left, right, False), (right, left, True)):
        if isinstance(side, MetricInfo):
            slope = -1 if is_right and symbol in "-/" else 1
            if symbol in "*/":
                slope *= _sign(other) * (abs(_sign(side)) if is_right and symbol == "/" else 1)
            known = side.higher_is_better is not None and slope
            pulls.add(side.higher_is_better == (slope > 0) if known else None)
    return pulls.pop() if len(pulls) == 1 else None


def _sign(side: MetricInfo | float) -> int:
    """1 or -1 if it never has the other sign, and otherwise 0."""
    low, high = _range(side)
    return int(low >= 0) - int(high <= 0)
