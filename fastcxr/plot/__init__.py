"""Figures for a paper. Each function takes `ax=`, returns its Axes and changes no global style."""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ImportError("fastcxr.plot needs matplotlib. Install it with: pip install matplotlib")

from fastcxr.plot.benefit import decision_curve
from fastcxr.plot.curves import froc, precision_recall, reliability, roc
from fastcxr.plot.forest_plot import forest
from fastcxr.plot.regions import cam
from fastcxr.plot.report_figures import report
from fastcxr.plot.sweeps import accuracy

__all__ = [
    "accuracy",
    "cam",
    "decision_curve",
    "forest",
    "froc",
    "precision_recall",
    "reliability",
    "report",
    "roc",
]
