"""The public ways to make a metric: from values, sums or other Scores, or from any function."""

import math
import numbers
import pickle
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import (
    Unpacked,
    as_floats,
    index_of,
    pick_columns,
    unpack,
    unpack_numbers,
)
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import id_text, label_names
from fastcxr._runtime.jit import kernel
from fastcxr._runtime.messages import option
from fastcxr._runtime.simd import splat, store
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import UNBOUNDED, MetricInfo, made_from
from fastcxr.data.rows import Rows
from fastcxr.results.comparability import check_scores
from fastcxr.results.interval import Interval
from fastcxr.results.score import Score, score_of_formula
from fastcxr.stats.engine.draws import Seed
from fastcxr.stats.engine.measure import Evaluator, Measure, Values
from fastcxr.stats.engine.sums import RowSums
from fastcxr.stats.options import (
    DEFAULT_METHOD,
    DEFAULT_RESAMPLES,
    RESAMPLING,
    Alternative,
    Method,
    Resampling,
    Undefined,
)

_ELEMENTWISE = "It runs on many resamples at once, so use NumPy's elementwise operations, as in"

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
    Ids that name the patient, as NIH's do, give the patients.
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
    info = _described([score._info for score in scores], name, bounds, higher_is_better, unit)
    checked.check_on(*(np.array(score.value) for score in scores))
    score = score_of_formula(info, checked, scores)
    _check_inside(info, np.append(score.per_label, score.value), "the result")
    return score


@with_parameters(RESAMPLING)
def bootstrap(
    function: Callable[..., Any],
    *arrays: ArrayLike,
    groups: ArrayLike = None,
    strata: ArrayLike = None,
    n_resamples: int = DEFAULT_RESAMPLES,
    rng: Seed = None,
    confidence_level: float = 0.95,
    method: Method = DEFAULT_METHOD,
    alternative: Alternative = "two-sided",
    simultaneous: bool = False,
    undefined: Undefined = "skip_label",
    n_threads: int | None = 1,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Interval:
    """An interval for `function(*arrays)`, with the rows of all arrays resampled together.

    The draws are those of `Score.bootstrap` for the same groups and seed. Where `from_values`,
    `from_sums` or `combine` can express the statistic, they are far faster.

    Parameters
    ----------
    function : callable
        Returns a number, or several as an array, a mapping or a pandas Series. Several become
        labels, and their mean is the overall value. NaN or infinity marks a resample as undefined.
    *arrays : array-like
        The function's arguments, each with one entry for each row.
    n_threads : int, default 1
        Use more only if the function is safe to call from several threads.

    Returns
    -------
    Interval
        Named after the function.

    Examples
    --------
    >>> age = bootstrap(np.median, np.arange(20.0, 81.0), rng=0)
    >>> age.value, age.low < 50 < age.high
    (50.0, True)
    """
    options = Resampling.of(locals())
    if not callable(function) or not arrays:
        raise InputError("Pass a function and then its arrays, as bootstrap(np.mean, values).")
    given: list[Any] = [
        np.asarray(array) if isinstance(array, list | tuple | range) else array for array in arrays
    ]
    if any(np.isscalar(array) for array in given):
        raise InputError("Only arrays may follow the function. Bind its options with a lambda.")
    lengths = sorted({len(array) for array in given})
    if len(lengths) > 1 or not lengths[0]:
        raise InputError(
            f"The arrays have {lengths} rows. Pass the same number, 1 or more, in each."
        )
    indexes = {f"array {place}": index_of(array) for place, array in enumerate(given, 1)}
    rows = Rows.named(lengths[0], indexes)
    everything = np.arange(lengths[0])
    copies = tuple(_take(array, everything) for array in given)
    result = function(*(_take(array, everything) for array in copies))
    # A Series is read by name too: the order of `value_counts` changes with the resample.
    named = isinstance(result, Mapping) or (hasattr(result, "iloc") and result.ndim == 1)
    keys = tuple(result.keys()) if named else None
    estimate = _as_numbers(result, keys)
    labels = [id_text(key) for key in keys or range(estimate.size)] if estimate.ndim else []
    name = getattr(function, "__name__", "statistic").strip("<>")
    info = MetricInfo(name, name)
    return Score(info, _Function(function, copies, keys, estimate), rows, labels)._bootstrap(
        options
    )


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


class UserFormula:
    """Checks the shape of each result, and makes infinity undefined.

    With `of_sums`, the one argument has a last axis that the result lacks.
    """

    def __init__(self, function: Callable[..., Any], of_sums: bool = False) -> None:
        self._function, self._of_sums = function, of_sums
        if not callable(function):
            raise self._error(f"is a {type(function).__name__}, and no function")

    def __call__(self, *arguments: Floats) -> Floats:
        shape = arguments[0].shape[:-1] if self._of_sums else arguments[0].shape
        try:
            with np.errstate(all="ignore"):
                # Plain copies, since a formula may work in place, or be compiled for C's order.
                copies = (np.array(argument, order="C") for argument in arguments)
                result = np.asarray(self._function(*copies), np.float64)
        except (TypeError, ValueError, IndexError) as error:
            raise self._error(f"fails on shape {arguments[0].shape}: {error}") from error
        if result.shape != shape:
            raise self._error(f"returns shape {result.shape} where {shape} is needed")
        return np.where(np.isfinite(result), result, np.nan)

    def check_on(self, *arguments: Floats) -> None:
        """Refuse a formula that mixes resamples, as one with `.sum()` or `sums[0]` does.

        Each argument is one typical value, or one vector of sums.
        """
        scales = np.array([[1.0, 0.5, 0.9], [0.25, 0.7, 0.6]])
        many = [
            np.multiply.outer(scales**power, typical) for power, typical in enumerate(arguments, 1)
        ]
        together, alone = self(*many)[0, 0], self(*(values[:1, :1] for values in many))[0, 0]
        if not np.isclose(together, alone, rtol=1e-9, atol=0, equal_nan=True):
            raise self._error("gives one resample a value that depends on the others")

    def _error(self, problem: str) -> InputError:
        example = "lambda s: s[..., 0] / s[..., 1]" if self._of_sums else "lambda a, b: a / (1 - b)"
        return InputError(f"The formula {problem}. {_ELEMENTWISE} {example}.", kind="formula")

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # which, unlike pickle, takes lambdas

        return _loaded, (cloudpickle.dumps(self._function), self._of_sums)


def _loaded(function: bytes, of_sums: bool) -> UserFormula:
    return UserFormula(pickle.loads(function), of_sums)


_USUAL_COUNT = 4  # few rows are drawn more often
_NEIGHBOURS = 8  # lanes that are copied out of a table together


@kernel(writes="rows")
def _repeat_rows(counts: Array, lane: int, group: Ints, rows: Ints) -> int:
    """Write each row as often as its group is drawn in `lane`, and return how many that makes.

    Spare copies, which the next row overwrites, cost less than a branch for each.
    """
    filled, usual = np.uint64(0), np.uint64(_USUAL_COUNT)
    for row in range(len(group)):
        count = np.uint64(counts[np.uint64(group[row]), np.uint64(lane)])
        store(rows, filled, splat(np.intp(row), _USUAL_COUNT))
        if count > usual:
            for copy in range(usual, count):
                rows[filled + np.uint64(copy)] = row
        filled += count
    return int(np.int64(filled))


def _take(data: Any, rows: Ints) -> Any:
    if type(data) is np.ndarray:
        return data.take(rows, axis=0, mode="wrap")  # the quickest mode; no row is out of range
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]


def _as_numbers(result: Any, keys: tuple[Any, ...] | None) -> Floats:
    if keys is not None:
        result = [float(result.get(key, np.nan)) for key in keys]
    elif isinstance(result, Score):
        result = result.value
    if isinstance(result, float):  # as most are, which need no checks
        return np.array(result if math.isfinite(result) else np.nan)
    numbers = as_floats(result, "The function's result")
    if numbers.ndim > 1:
        raise InputError(f"The function returned shape {numbers.shape}. Return a number or a list.")
    return np.where(np.isfinite(numbers), numbers, np.nan)


@dataclass(frozen=True, eq=False)
class _Function(Measure):
    function: Callable[..., Any]
    arrays: tuple[Any, ...]
    keys: tuple[Any, ...] | None
    on_data: Floats

    def bind(self, group: Ints, n_groups: int) -> Evaluator:
        def one(rows: Ints) -> Floats:
            if not len(rows):
                return np.full(self.on_data.shape, np.nan)
            result = self.function(*(_take(array, rows) for array in self.arrays))
            if (numbers := _as_numbers(result, self.keys)).shape != self.on_data.shape:
                raise InputError(
                    f"The function returned {numbers.size} values on a resample and "
                    f"{self.on_data.size} on the data. Always return as many, with NaN for gaps."
                )
            return numbers

        def evaluate(table: Array) -> Values:
            room = np.empty(int(table.max()) * len(group) + _USUAL_COUNT, np.intp)
            # A lane of the whole table would take a cache line for each count.
            bundles = table.view(f"V{_NEIGHBOURS * table.itemsize}").T.copy().view(table.dtype)
            bundles = bundles.reshape(-1, len(table), _NEIGHBOURS)
            repeat_rows = _repeat_rows.compiled_for((bundles[0], 0, group, room))
            results = [
                one(room[: repeat_rows(counts, lane, group, room)])
                for counts in bundles
                for lane in range(_NEIGHBOURS)
            ]
            return self._values(np.array(results))

        return evaluate

    def estimate(self) -> Values:
        return self._values(self.on_data[None])

    def _values(self, results: Floats) -> Values:
        if results.ndim == 2:
            return Values(results)
        return Values(np.empty((len(results), 0)), pooled=results)

    def select(self, labels: Ints) -> Measure:
        raise TypeError("A user's statistic is resampled whole.")

    def counts(self, used: Bools | None) -> dict[str, Ints]:
        return {"n": np.full(self.on_data.size * self.on_data.ndim, len(self.arrays[0]))}

    def why_undefined(self, counts: Mapping[str, int]) -> str:
        return "the function returned no finite number"
