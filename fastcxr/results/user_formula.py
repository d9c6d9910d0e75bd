"""A user's formula, made safe to run on blocks of replicates and to send to other processes."""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import Floats

_ELEMENTWISE = "It runs on many resamples at once, so use NumPy's elementwise operations, as in"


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
                # Copies, since a formula may work in place.
                result = np.asarray(self._function(*map(np.array, arguments)), np.float64)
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
        many = [np.multiply.outer(scales**power, own) for power, own in enumerate(arguments, 1)]
        together, alone = self(*many)[0, 0], self(*(own[:1, :1] for own in many))[0, 0]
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
