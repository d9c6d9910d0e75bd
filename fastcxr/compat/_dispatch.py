"""Choosing between our kernels and scikit-learn for each call, and counting the choices."""

import functools
import importlib
import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_calls: Counter[tuple[str, str | None]] = Counter()  # by function and reason; None means fast
_originals: dict[str, Callable[..., Any]] = {}

# scikit-learn's functions call one another, and may so reach a patched name.
_handed_over = ContextVar("handed_over", default=False)

# scikit-learn 1.10 warns that these defaults will change, so its own then decides.
_UNSETTLED = {"precision_recall_fscore_support": "average"}


class Unusual(Exception):
    """The call is left to scikit-learn. The one argument is the reason, for the report."""


def sklearn_metrics() -> ModuleType:
    try:
        return importlib.import_module("sklearn.metrics")
    except ModuleNotFoundError as error:
        if error.name != "sklearn":
            raise
        raise ModuleNotFoundError(
            "This needs scikit-learn. Install it with: pip install scikit-learn",
            name="sklearn",
        ) from None


def original(name: str) -> Callable[..., Any]:
    """scikit-learn's own function. Patching asks for it before replacing it."""
    if name not in _originals:
        function = getattr(sklearn_metrics(), name)
        if function.__module__.startswith("fastcxr."):  # the user assigned ours in its place
            homes = sklearn_metrics()._ranking, sklearn_metrics()._classification
            function = next(getattr(home, name) for home in homes if hasattr(home, name))
        _originals[name] = function
    return _originals[name]


def or_sklearn(fast: Callable[P, R]) -> Callable[P, R]:
    """Where `fast` raises `Unusual`, call scikit-learn's function of the same name."""
    name = fast.__name__
    fast_key, unsettled = (name, None), _UNSETTLED.get(name)

    @functools.wraps(fast)
    def function(*args: P.args, **kwargs: P.kwargs) -> R:
        if not _handed_over.get():
            try:
                if unsettled and unsettled not in kwargs and _default_differs(fast, unsettled):
                    raise Unusual(f"no {unsettled}, whose default is changing")
                result = fast(*args, **kwargs)
            except Unusual as unusual:
                reason = unusual.args[0]
            except TypeError:
                if _accepts(fast, args, kwargs):
                    raise
                reason = "other arguments"  # perhaps those of a later scikit-learn
            else:
                _calls[fast_key] += 1
                return result
            _calls[name, reason] += 1
        token = _handed_over.set(True)
        try:
            result = original(name)(*args, **kwargs)
        finally:
            _handed_over.reset(token)
        return result

    return function


@functools.cache
def _default_differs(fast: Callable[..., Any], option: str) -> bool:
    both = fast, original(fast.__name__)
    ours, theirs = (inspect.signature(own).parameters[option].default for own in both)
    return bool(ours != theirs)


def _accepts(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


@dataclass(frozen=True, repr=False)
class SklearnReport:
    """Calls to `fastcxr.compat.sklearn` in this process. It prints as a summary."""

    fast: Mapping[str, int]  # by function
    fallbacks: Mapping[tuple[str, str], int]  # by function and reason

    @property
    def n_fast(self) -> int:
        return sum(self.fast.values())

    @property
    def n_fallbacks(self) -> int:
        return sum(self.fallbacks.values())

    def __repr__(self) -> str:
        total = self.n_fast + self.n_fallbacks
        if not total:
            return "fastcxr received no scikit-learn calls in this process."
        lines = [
            f"fastcxr took {self.n_fast:,} of {total:,} scikit-learn calls "
            f"({self.n_fast / total:.1%}) on its fast path."
        ]
        for name in sorted({*self.fast, *(name for name, _ in self.fallbacks)}):
            reasons = Counter({why: n for (own, why), n in self.fallbacks.items() if own == name})
            lines.append(
                f"  {name}: {self.fast.get(name, 0):,} fast, {reasons.total():,} fell back"
            )
            lines.extend(f"    {n:>7,}  {why}" for why, n in reasons.most_common())
        return "\n".join(lines)


def sklearn_report(*, reset: bool = False) -> SklearnReport:
    """How many calls took the fast path, and why the others were handed to scikit-learn.

    The report has `n_fast`, `n_fallbacks`, `fast[function]` and `fallbacks[function, reason]`.
    It counts the calls in this process since its start, or since the last `reset`.
    """
    calls = dict(_calls)
    if reset:
        _calls.clear()
    return SklearnReport(
        {name: n for (name, reason), n in calls.items() if reason is None},
        {(name, reason): n for (name, reason), n in calls.items() if reason is not None},
    )
