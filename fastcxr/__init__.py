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
