"""Patching every host at the moment that a script imports it, as `fastcxr run` does."""

import importlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from fastcxr.compat._dispatch import ADAPTERS, HostFunction, watched
from fastcxr.compat._loading import put_off_loading
from fastcxr.compat._patching import patch_sklearn, replace_in_sklearn
from fastcxr.compat._report import PACKAGES

# Once one of these modules has run, the adapters in this module of `compat` are put in place.
_ADAPTERS_OF = {
    "pycocotools.cocoeval": "_adapters.cocoeval",
    **{
        f"pycocoevalcap.{scorer}.{scorer}": "_adapters.captions"
        for scorer in ("bleu", "meteor", "rouge", "cider")
    },
    "rouge_score.rouge_scorer": "_adapters.rouge_pair",
    "torchmetrics": "_adapters.torch_states",
    "medpy.metric.binary": "medpy",
}
# Costly calls that we do not take, so that the report can tell of them.
_WATCHED = {
    "pycocoevalcap.spice.spice": "Spice.compute_score",
    "pycocoevalcap.tokenizer.ptbtokenizer": "PTBTokenizer.tokenize",
    "rouge_score.scoring": "BootstrapAggregator.aggregate",
}
_SKLEARN = "sklearn.metrics"
_SKLEARN_WATCHED = tuple(
    f"{_SKLEARN}._{kind}" for kind in ("classification", "ranking", "regression")
)
# These leave their counting to functions that we have, which the report names in their place.
_COUNTED_BY_OURS = ("classification_report", "fbeta_score", "jaccard_score", "zero_one_loss")
_JOBLIB_SPAWN = "joblib.externals.loky.backend.spawn"


def patch_on_import() -> None:
    """For the rest of the process. No host is imported that the script does not import."""
    if not any(isinstance(finder, _PatchingFinder) for finder in sys.meta_path):
        put_off_loading()
        finder = _PatchingFinder()
        sys.meta_path.insert(0, finder)
        for name in finder.names & sys.modules.keys():
            _patch(sys.modules[name])


class _PatchingFinder(MetaPathFinder):
    names = frozenset({_SKLEARN, _JOBLIB_SPAWN, *_ADAPTERS_OF, *_WATCHED})

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (
            [finder for finder in sys.meta_path if finder is not self] if name in self.names else []
        )
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _PatchingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _patch(module)


def _patch(module: ModuleType) -> None:
    name = module.__name__
    if name == _SKLEARN:
        return _patch_sklearn(module)
    if name == _JOBLIB_SPAWN:
        return _reach_workers(module)
    replacements = {}
    # Only pycocoevalcap's adapters try out a copy that an evaluator carries, and may have edited.
    if name in _ADAPTERS_OF and (name.startswith("pycocoevalcap.") or _is_installed(module)):
        importlib.import_module(f"fastcxr.compat.{_ADAPTERS_OF[name]}")
        loaded = {imported for imported in sys.modules if f"{imported}.".startswith(f"{name}.")}
        replacements = {
            theirs: ours for theirs, ours in ADAPTERS.items() if theirs.module in loaded
        }
    others = [HostFunction(name, _WATCHED[name])] if name in _WATCHED else []
    if name == "torchmetrics":
        others = list(_computes(getattr(module, "Metric", object)))
    replacements |= {
        theirs: watched(theirs) for theirs in others if theirs not in replacements and _has(theirs)
    }
    for theirs, ours in replacements.items():
        if _has(theirs):
            theirs.original()
            setattr(*theirs.place(), ours)
    return None


def _has(function: HostFunction) -> bool:
    """Whether this version of the host has the method's class."""
    return hasattr(sys.modules[function.module], function.name.partition(".")[0])


def _is_installed(module: ModuleType) -> bool:
    try:
        package = metadata.distribution(PACKAGES[module.__name__.partition(".")[0]])
    except metadata.PackageNotFoundError:
        return False
    folder = Path(str(package.locate_file(""))).resolve()
    return Path(module.__file__ or "").resolve().is_relative_to(folder)


def _computes(base: type) -> Iterator[HostFunction]:
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:
        if "compute" in vars(subclass) and subclass.__module__.startswith("torchmetrics."):
            yield HostFunction(subclass.__module__, f"{subclass.__qualname__}.compute")
        yield from _computes(subclass)


class _PatchWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return patch_on_import, ()


def _reach_workers(spawn: Any) -> None:
    """A worker of joblib's first unpickles a dict of its parent's settings, so ours goes along."""
    settings_of = spawn.get_preparation_data

    def with_patch(*args: Any, **kwargs: Any) -> Any:
        return settings_of(*args, **kwargs) | {"fastcxr": _PatchWhenUnpickled()}

    spawn.get_preparation_data = with_patch


def _patch_sklearn(metrics: ModuleType) -> None:
    patch_sklearn(verbose=False)
    for name, function in list(vars(metrics).items()):
        is_metric = inspect.isfunction(function) and function.__module__ in _SKLEARN_WATCHED
        if is_metric and name not in _COUNTED_BY_OURS:
            theirs = HostFunction(function.__module__, name)
            replace_in_sklearn(theirs, function, watched(theirs))
