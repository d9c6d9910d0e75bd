"""Following the scikit-learn that is installed, from 1.3 on."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from fastcxr.compat._dispatch import ADAPTERS, HostFunction, Unusual, or_host

P = ParamSpec("P")
R = TypeVar("R")

RANKING, CLASSIFICATION = "sklearn.metrics._ranking", "sklearn.metrics._classification"

_OUR_SIGNATURES = (1, 9)
_CHANGING_DEFAULTS = ("precision_recall_fscore_support",)  # 1.10 warns that its average will change

# The first version whose function returns Python's float, where earlier ones return NumPy's.
_PLAIN_FLOATS_FROM = {
    "accuracy_score": (1, 4),
    "log_loss": (1, 4),
    "f1_score": (1, 6),
    "precision_score": (1, 6),
    "recall_score": (1, 6),
    "precision_recall_fscore_support": (1, 6),
}
_ALL_PLAIN_FLOATS_FROM = (1, 7)


@functools.cache
def version() -> tuple[int, ...]:
    """Major and minor, read without the second that importing scikit-learn takes."""
    from importlib import metadata

    try:
        return tuple(map(int, re.findall(r"\d+", metadata.version("scikit-learn"))[:2]))
    except metadata.PackageNotFoundError:
        return _OUR_SIGNATURES


def since(major: int, minor: int, what: str) -> None:
    """Hand over `what` if the installed version is older, and so treats it otherwise."""
    if version() < (major, minor):
        raise Unusual(f"{what}, before scikit-learn {major}.{minor}")


def or_sklearn(module: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """`or_host`, with the arguments and return types of the installed version."""

    def adapt(fast: Callable[P, R]) -> Callable[P, R]:
        theirs = HostFunction(module, fast.__name__)
        plain_from = _PLAIN_FLOATS_FROM.get(theirs.name, _ALL_PLAIN_FLOATS_FROM)

        @functools.wraps(fast)
        def following(*args: P.args, **kwargs: P.kwargs) -> Any:
            if version() == _OUR_SIGNATURES:
                return fast(*args, **kwargs)
            since(1, 3, "any call")
            if kwargs or theirs.name in _CHANGING_DEFAULTS:  # only these import scikit-learn
                absent, changed = _differences(fast, theirs)
                if not absent.isdisjoint(kwargs) or not changed.issubset(kwargs):
                    raise Unusual("an option or a default that differs in this version")
            result = fast(*args, **kwargs)
            return result if version() >= plain_from else _as_numpy(result)

        return or_host(module)(following)

    return adapt


@functools.cache
def _differences(fast: Callable[..., Any], theirs: HostFunction) -> tuple[set[str], set[str]]:
    """Our parameters that the installed version lacks, and its options with another default."""
    ours, known = (inspect.signature(function).parameters for function in (fast, theirs.original()))
    options = (
        name
        for name, parameter in known.items()
        if parameter.kind is parameter.KEYWORD_ONLY and name in ours
    )
    changed = {name for name in options if repr(ours[name].default) != repr(known[name].default)}
    return ours.keys() - known.keys(), changed


def _as_numpy(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_as_numpy, result))
    return np.float64(result) if type(result) is float else result


def adapted() -> dict[str, HostFunction]:
    return {function.name: function for function in ADAPTERS if function.host == "sklearn"}


def __getattr__(name: str) -> Any:
    """While scikit-learn's functions are patched out of their modules, pickle finds them here."""
    if name not in adapted():
        raise AttributeError(name)
    return adapted()[name].original()
