"""The public ways to make a metric: from numbers for each row, from sums, or from other Scores."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import Unpacked, pick_columns, unpack, unpack_numbers
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import label_names
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import ArrayLike, Bools, Floats
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import UNBOUNDED, MetricInfo, made_from
from fastcxr.data.rows import Rows
from fastcxr.results.combined import combination
from fastcxr.results.pairing import check_scores
from fastcxr.results.score import Score
from fastcxr.results.user_formula import UserFormula
from fastcxr.stats.sums import RowSums

_DESCRIPTION = """
name : str
    The metric's name, as tables and figures will show it.
bounds : (float, float), optional
    The lowest and the highest value that it can take; either may be infinite. Intervals stay
    inside them. By default there are none.
higher_is_better : bool, optional
    Its direction, which non-inferiority tests and rankings need.
unit : str, optional
    Shown after the name, such as "years". "fraction" marks a value that may be shown in percent.
row_ids : array-like of shape (rows,), optional
    Image or study ids. `compare` checks them, and `groups` may then be a mapping from id.
"""


@with_parameters(_DESCRIPTION)
def from_values(
    values: ArrayLike,
    *,
    name: str,
    labels: ArrayLike = None,
    row_ids: ArrayLike = None,
    bounds: tuple[float, float] | None = None,
    higher_is_better: bool | None = None,
    unit: str | None = None,
) -> Score:
    """The mean of a number that you have for each row, such as another tool's score of a report.

    Parameters
    ----------
    values : array-like of shape (rows,) or (rows, labels)
        Finite numbers. In a masked array, the masked ones are left out.
    labels : list of str, optional
        Names the columns of an array, or picks those of a data frame.

    Returns
    -------
    Score
        With several columns, the mean of each, and as its value the mean over them.

    Examples
    --------
    >>> import fastcxr as fx
    >>> fx.from_values([2, 0, 4], name="Age error", bounds=(0, 120), unit="years").value
    2.0
    """
    info = _described([], name, bounds, higher_is_better, unit)
    given, names = unpack(values, "values"), None if labels is None else label_names(labels)
    if names and given.columns and given.values.ndim == 2:
        given = pick_columns(given, names, "values")
    cells, counted, rows = _checked(given, "values", (1, 2), "(rows,) or (rows, labels)", row_ids)
    _check_inside(info, cells[counted], "values")
    if cells.ndim == 1 and not names:
        return Score(info, RowSums(np.column_stack([cells, counted])), rows)

    cells, counted = cells.reshape(rows.n, -1), counted.reshape(rows.n, -1)
    names = names or given.columns or label_names(range(cells.shape[1]))
    if len(names) != cells.shape[1]:
        raise InputError(
            f"{option('labels')} has {len(names)} names, but values has {cells.shape[1]} columns. "
            "Pass one name for each column."
        )
    label, row = np.nonzero(counted.T)
    statistics = np.column_stack([cells[row, label], np.ones(len(row))])
    measure = RowSums(statistics, label=label, n_labels=len(names), average="macro", row=row)
    return Score(info, measure, rows, names, settings={"average": "macro"})


@with_parameters(_DESCRIPTION)
def from_sums(
    statistics: ArrayLike,
    formula: Callable[[Floats], Any],
    *,
    name: str,
    row_ids: ArrayLike = None,
    bounds: tuple[float, float] | None = None,
    higher_is_better: bool | None = None,
    unit: str | None = None,
) -> Score:
    """A formula of sums over the rows, such as a pooled ratio.

    Parameters
    ----------
    statistics : array-like of shape (rows, k)
        The finite numbers that each row adds to the k sums. Masked ones add nothing.
    formula : callable
        Maps sums of shape (..., k) to values of shape (...). It is given many resamples at once,
        so index it as `sums[..., 0]`. A result that is not finite counts as undefined.

    Returns
    -------
    Score
        It has no labels.

    Examples
    --------
    >>> import fastcxr as fx
    >>> errors_and_words = [[1, 10], [2, 20], [3, 10]]
    >>> fx.from_sums(errors_and_words, lambda s: s[..., 0] / s[..., 1], name="Error rate").value
    0.15
    """
    info = _described([], name, bounds, higher_is_better, unit)
    cells, _, rows = _checked(statistics, "statistics", (2,), "(rows, k)", row_ids)
    checked = UserFormula(formula, of_sums=True)
    checked.check_on(cells.sum(axis=0))
    score = Score(info, RowSums(cells, checked), rows)
    _check_inside(info, np.array([score.value]), "the result")
    return score


@with_parameters(_DESCRIPTION)
def combine(
    formula: Callable[..., Any],
    *scores: Score,
    name: str,
    bounds: tuple[float, float] | None = None,
    higher_is_better: bool | None = None,
    unit: str | None = None,
) -> Score:
    """A formula of other Scores, label by label. They are resampled together.

    Parameters
    ----------
    formula : callable
        Takes an array for each score, and works element by element. A result that is not finite
        counts as undefined.
    *scores : Score
        On the same rows, and with the same labels in any order.

    Returns
    -------
    Score
        Its value is the formula of the scores' values. A label that is undefined in one score
        leaves the averages of the others too, so that all cover the same labels.

    Examples
    --------
    >>> import fastcxr as fx
    >>> truth, said = [1, 1, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0]
    >>> rates = fx.sensitivity(truth, said), fx.specificity(truth, said)
    >>> fx.combine(lambda se, sp: se / (1 - sp), *rates, name="LR+").value
    4.0
    """
    checked = UserFormula(formula)
    if not scores:
        raise InputError("There is no score to combine. Pass the formula, and then its Scores.")
    check_scores(scores, "fx.combine")
    info = _described([own._info for own in scores], name, bounds, higher_is_better, unit)
    checked.check_on(*(np.array(own.value) for own in scores))
    score = Score(info, **combination(checked, scores))
    _check_inside(info, np.append(score.per_label, score.value), "the result")
    return score


def _described(
    sources: Sequence[MetricInfo], name: Any, bounds: Any, higher_is_better: Any, unit: Any
) -> MetricInfo:
    ends = np.ravel(UNBOUNDED if bounds is None else bounds).tolist()
    are_ends = len(ends) == 2 and all(isinstance(end, numbers.Real) for end in ends)
    for keyword, value, is_valid, wanted in (
        ("name", name, isinstance(name, str) and name.strip(), "text, such as 'GREEN'"),
        ("bounds", bounds, are_ends and ends[0] < ends[1], "two rising numbers, as (0, math.inf)"),
        ("higher_is_better", higher_is_better, higher_is_better in (None, 0, 1), "True or False"),
        ("unit", unit, unit is None or isinstance(unit, str), "text, such as 'years'"),
    ):
        if not is_valid:
            raise InputError(f"{option(keyword, value)} must be {wanted}.", kind="option")
    return made_from(
        sources,
        name,
        name,
        phrase=name,
        bounds=(float(ends[0]), float(ends[1])),
        higher_is_better=None if higher_is_better is None else bool(higher_is_better),
        unit=unit,
    )


def _checked(
    data: ArrayLike | Unpacked, name: str, ndims: tuple[int, ...], shape: str, row_ids: ArrayLike
) -> tuple[Floats, Bools, Rows]:
    """A copy with 0 for masked cells, which cells count, and the rows."""
    given = unpack_numbers(data, name)
    if given.values.ndim not in ndims or not given.values.size:
        raise InputError(f"{name} has shape {given.values.shape}. Pass {shape}, not empty.")
    counted = np.ones(given.values.shape, bool) if given.mask is None else ~given.mask
    cells = np.where(counted, given.values, 0).astype(np.float64)
    if not np.isfinite(cells).all():
        at = np.argwhere(~np.isfinite(cells))[0].tolist()
        raise InputError(
            f"{name}{at} is {cells[tuple(at)]}. Fill it in, or leave such cells out by passing "
            f"numpy.ma.masked_invalid({name})."
        )
    return cells, counted, Rows.named(len(cells), {name: given.index}, row_ids)


def _check_inside(info: MetricInfo, values: Floats, where: str) -> None:
    """Limits are cut off at the bounds, so wrong bounds would give a wrong interval."""
    slack = 1e-12 * np.maximum(np.abs(values), 1)
    outside = (values < info.bounds[0] - slack) | (values > info.bounds[1] + slack)
    if outside.any():
        raise InputError(
            f"{info.name} is {values[outside][0]:g} in {where}, outside "
            f"{option('bounds', info.bounds)}. Correct the bounds, or leave them out."
        )
