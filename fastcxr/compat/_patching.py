"""Putting our functions in the place of scikit-learn's, and taking them out again."""

import importlib
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TypeAlias

from fastcxr._runtime.errors import check_choice
from fastcxr.compat._dispatch import original, sklearn_metrics

Names: TypeAlias = str | Iterable[str] | None

_patched: set[str] = set()


def patch_sklearn(name: Names = None, *, verbose: bool = True) -> AbstractContextManager[None]:
    """Make `sklearn.metrics` and its named scorers use `fastcxr.compat.sklearn`.

    Call it before `from sklearn.metrics import ...`: a name imported earlier is the original.
    As `with patch_sklearn():`, the patch ends with the block.

    Parameters
    ----------
    name : a function's name, or several
        By default, all that `fastcxr.compat.sklearn` has.
    verbose : bool
        Print a line to standard error.
    """
    added = [own for own in _chosen(name) if own not in _patched]
    for own in added:
        _install(own, ours=True)
    if verbose and added:
        print(f"fastcxr has patched sklearn.metrics: {', '.join(added)}.", file=sys.stderr)
    return _Undo(added)


def unpatch_sklearn(name: Names = None) -> None:
    """Put scikit-learn's own functions back: all, or those named. Import them again afterwards."""
    for own in _patched.intersection(_chosen(name)):
        _install(own, ours=False)


def sklearn_is_patched(name: Names = None) -> bool:
    """Whether all the functions, or all those named, are patched."""
    return _patched.issuperset(_chosen(name))


class _Undo(AbstractContextManager[None]):
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        unpatch_sklearn(self._names)

    def __repr__(self) -> str:
        return "<scikit-learn patch; undo it with fastcxr.unpatch_sklearn()>"


def _chosen(name: Names) -> list[str]:
    known: list[str] = importlib.import_module("fastcxr.compat.sklearn").__all__
    if name is None:
        return known
    names = [name] if isinstance(name, str) or not isinstance(name, Iterable) else list(name)
    for own in names:
        check_choice("name", own, known)
    return list(dict.fromkeys(names))


def _install(name: str, *, ours: bool) -> None:
    pair = original(name), getattr(importlib.import_module("fastcxr.compat.sklearn"), name)
    old, new = pair if ours else pair[::-1]
    for holder, attribute in _references(name):
        if getattr(holder, attribute, None) is old:
            setattr(holder, attribute, new)
    (_patched.add if ours else _patched.discard)(name)


def _references(name: str) -> Iterator[tuple[object, str]]:
    """The places in scikit-learn that may hold the function."""
    metrics = sklearn_metrics()
    yield metrics, name
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("sklearn.metrics._plot."):
            yield module, name
    for scorer in metrics._scorer._SCORERS.values():
        yield scorer, "_score_func"
    # The modules that define the functions keep them, or the originals would no longer pickle.
    # This one is worth it: classification_report, precision_score and recall_score rest on it.
    if name == "precision_recall_fscore_support":
        yield metrics._classification, name
