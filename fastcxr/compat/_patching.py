"""Putting our functions in the place of scikit-learn's, and taking them out again."""

import importlib
import sys
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from typing import TypeAlias

from fastcxr._runtime.errors import check_choice
from fastcxr.compat._dispatch import ADAPTERS, HostFunction
from fastcxr.compat._loading import put_off_loading

Names: TypeAlias = str | Iterable[str] | None

_SCORERS = "sklearn.metrics._scorer"

_patched: set[str] = set()


def patch_sklearn(name: Names = None, *, verbose: bool = True) -> AbstractContextManager[None]:
    """Make `sklearn.metrics` and its named scorers use `fastcxr.compat.sklearn`.

    Call it before `from sklearn.metrics import ...`: a name imported earlier is the original.
    The first small calls for areas and curves stay with scikit-learn, until they have cost as much
    as loading fastcxr's kernels does.

    Parameters
    ----------
    name : str or list of str, optional
        The functions' names. By default, all that `fastcxr.compat.sklearn` has.
    verbose : bool, default True
        Print a line to standard error.

    Returns
    -------
    context manager
        In `with patch_sklearn():`, the patch ends with the block.

    Examples
    --------
    >>> with patch_sklearn(verbose=False):
    ...     from sklearn.metrics import roc_auc_score
    >>> roc_auc_score.__module__
    'fastcxr.compat.sklearn'
    """
    added = [function for function in _chosen(name) if function not in _patched]
    for function in added:
        _install(function, ours=True)
    put_off_loading()
    if verbose and added:
        print(f"fastcxr has patched sklearn.metrics: {', '.join(added)}.", file=sys.stderr)
    return _Undo(added)


def unpatch_sklearn(name: Names = None) -> None:
    """Put scikit-learn's own functions back. Import them again afterwards.

    Parameters
    ----------
    name : str or list of str, optional
        The functions' names. By default, all that `fastcxr.compat.sklearn` has.

    Examples
    --------
    >>> unpatch_sklearn("roc_auc_score")
    """
    for function in _patched.intersection(_chosen(name)):
        _install(function, ours=False)


def sklearn_is_patched(name: Names = None) -> bool:
    """Whether `sklearn.metrics` holds fastcxr's functions.

    Parameters
    ----------
    name : str or list of str, optional
        The functions' names. By default, all that `fastcxr.compat.sklearn` has.

    Returns
    -------
    bool
        True if all of those functions are patched.

    Examples
    --------
    >>> with patch_sklearn("auc", verbose=False):
    ...     sklearn_is_patched("auc"), sklearn_is_patched()
    (True, False)
    """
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
    for function in names:
        check_choice("name", function, known)
    return list(dict.fromkeys(names))


def _install(name: str, *, ours: bool) -> None:
    host = importlib.import_module("fastcxr.compat.sklearn._host")
    theirs = host.adapted()[name]
    original, adapter = theirs.original(), ADAPTERS[theirs]
    replace_in_sklearn(theirs, *((original, adapter) if ours else (adapter, original)))
    # A function pickles as its module and name, and its own module now holds another.
    original.__module__ = host.__name__ if ours else theirs.module
    (_patched.add if ours else _patched.discard)(name)


def replace_in_sklearn(theirs: HostFunction, old: object, new: object) -> None:
    """Wherever `sklearn.metrics` holds the function: its modules, displays and named scorers."""
    modules = [
        module for name, module in list(sys.modules.items()) if name.startswith("sklearn.metrics")
    ]
    places = [(module, theirs.name) for module in modules]
    places += [(scorer, "_score_func") for scorer in sys.modules[_SCORERS]._SCORERS.values()]
    for holder, attribute in places:
        if vars(holder).get(attribute) is old:
            setattr(holder, attribute, new)
