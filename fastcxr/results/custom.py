"""The bootstrap of a user's own statistic, on the draws that every Score gets."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import as_floats, index_of
from fastcxr._runtime.errors import InputError
from fastcxr._runtime.ids import id_text
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints, Progress
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import MetricInfo
from fastcxr.data.rows import Rows
from fastcxr.results.bootstrap import DEFAULT_METHOD, DEFAULT_RESAMPLES, Undefined
from fastcxr.results.interval import Interval
from fastcxr.results.parameters import RESAMPLING
from fastcxr.results.score import Score
from fastcxr.stats.draws import Seed
from fastcxr.stats.formulas import Alternative, Method
from fastcxr.stats.measure import Evaluator, Measure, Values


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
    if not callable(function) or not arrays:
        raise InputError("Pass a function and then its arrays, as bootstrap(np.mean, values).")
    given: list[Any] = [
        np.asarray(own) if isinstance(own, list | tuple | range) else own for own in arrays
    ]
    if any(np.isscalar(own) for own in given):
        raise InputError("Only arrays may follow the function. Bind its options with a lambda.")
    lengths = sorted({len(own) for own in given})
    if len(lengths) > 1 or not lengths[0]:
        raise InputError(
            f"The arrays have {lengths} rows. Pass the same number, 1 or more, in each."
        )
    indexes = {f"array {place}": index_of(own) for place, own in enumerate(given, 1)}
    rows = Rows.named(lengths[0], indexes)
    everything = np.arange(lengths[0])
    copies = tuple(_take(own, everything) for own in given)
    result = function(*(_take(own, everything) for own in copies))
    # A Series is read by name too: the order of `value_counts` changes with the resample.
    named = isinstance(result, Mapping) or (hasattr(result, "iloc") and result.ndim == 1)
    keys = tuple(result.keys()) if named else None
    estimate = _as_numbers(result, keys)
    labels = [id_text(key) for key in keys or range(estimate.size)] if estimate.ndim else []
    name = getattr(function, "__name__", "statistic").strip("<>")
    info = MetricInfo(name, name)
    return Score(info, _Function(function, copies, keys, estimate), rows, labels).bootstrap(
        groups=groups,
        strata=strata,
        n_resamples=n_resamples,
        rng=rng,
        confidence_level=confidence_level,
        method=method,
        alternative=alternative,
        simultaneous=simultaneous,
        undefined=undefined,
        n_threads=n_threads,
        executor=executor,
        progress=progress,
    )


def _take(data: Any, rows: Ints) -> Any:
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]


def _as_numbers(result: Any, keys: tuple[Any, ...] | None) -> Floats:
    if keys is not None:
        result = [float(result.get(key, np.nan)) for key in keys]
    elif isinstance(result, Score):
        result = result.value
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
        def one(counts: Array) -> Floats:
            rows = np.repeat(np.arange(len(group)), counts[group])
            if not len(rows):
                return np.full(self.on_data.shape, np.nan)
            result = self.function(*(_take(own, rows) for own in self.arrays))
            if (numbers := _as_numbers(result, self.keys)).shape != self.on_data.shape:
                raise InputError(
                    f"The function returned {numbers.size} values on a resample and "
                    f"{self.on_data.size} on the data. Always return as many, with NaN for gaps."
                )
            return numbers

        return lambda table: self._values(np.array([one(counts) for counts in table.T]))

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
