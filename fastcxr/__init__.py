"""Fast evaluation of chest X-ray models, with patient-level bootstrap intervals."""

from fastcxr._runtime.errors import FastcxrWarning, InputError
from fastcxr._runtime.version import __version__
from fastcxr._tables import Table
from fastcxr.classification.auroc import auroc
from fastcxr.classification.average_precision import average_precision
from fastcxr.classification.calibration import brier, calibration_error, reliability_curve
from fastcxr.classification.curves import precision_recall_curve, roc_curve
from fastcxr.classification.decisions import (
    exact_match,
    f1,
    mcc,
    npv,
    ppv,
    sensitivity,
    specificity,
)
from fastcxr.classification.delong import delong
from fastcxr.classification.regions import region_auroc
from fastcxr.classification.roc_parts import (
    partial_auroc,
    sensitivity_at_specificity,
    specificity_at_sensitivity,
)
from fastcxr.classification.thresholds import Thresholds, choose_thresholds
from fastcxr.geometry import Boxes
from fastcxr.stats.compare import compare
from fastcxr.stats.curve import Curve
from fastcxr.stats.custom import bootstrap
from fastcxr.stats.interval import Interval
from fastcxr.stats.score import Score
from fastcxr.stats.splits import Split, leaking_patients, split_by_patient

__all__ = [
    "Boxes",
    "Curve",
    "FastcxrWarning",
    "InputError",
    "Interval",
    "Score",
    "Split",
    "Table",
    "Thresholds",
    "__version__",
    "auroc",
    "average_precision",
    "bootstrap",
    "brier",
    "calibration_error",
    "choose_thresholds",
    "compare",
    "delong",
    "exact_match",
    "f1",
    "leaking_patients",
    "mcc",
    "npv",
    "partial_auroc",
    "ppv",
    "precision_recall_curve",
    "region_auroc",
    "reliability_curve",
    "roc_curve",
    "sensitivity",
    "sensitivity_at_specificity",
    "specificity",
    "specificity_at_sensitivity",
    "split_by_patient",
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
