"""Fast evaluation of chest X-ray models, with patient-level bootstrap intervals."""

from fastcxr._runtime.errors import FastcxrWarning, InputError
from fastcxr._runtime.version import __version__
from fastcxr._tables import Table
from fastcxr.classification.auroc import auroc
from fastcxr.geometry import Boxes
from fastcxr.stats.compare import compare
from fastcxr.stats.interval import Interval
from fastcxr.stats.score import Score

__all__ = [
    "Boxes",
    "FastcxrWarning",
    "InputError",
    "Interval",
    "Score",
    "Table",
    "__version__",
    "auroc",
    "compare",
]


def __getattr__(name: str) -> object:
    import importlib

    for family in ("localization", "detection", "text", "compat"):
        try:
            module = importlib.import_module(f"fastcxr.{family}")
        except ImportError:
            continue
        if name in getattr(module, "__all__", ()):
            return getattr(module, name)
    raise AttributeError(name)
