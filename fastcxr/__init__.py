"""Fast evaluation of chest X-ray models, with patient-level bootstrap intervals."""

import importlib
from typing import TYPE_CHECKING

from fastcxr._runtime.errors import FastcxrWarning, InputError
from fastcxr._runtime.version import __version__
from fastcxr.classification.calibration.binned import brier, calibration_error, reliability_curve
from fastcxr.classification.calibration.net_benefit import net_benefit
from fastcxr.classification.calibration.slope_and_intercept import (
    calibration_intercept,
    calibration_slope,
)
from fastcxr.classification.decisions.choose_thresholds import choose_thresholds
from fastcxr.classification.decisions.kappa import kappa
from fastcxr.classification.decisions.rates import (
    accuracy,
    false_negative_rate,
    false_positive_rate,
    npv,
    ppv,
    sensitivity,
    specificity,
)
from fastcxr.classification.decisions.summaries import balanced_accuracy, exact_match, f1, mcc
from fastcxr.classification.decisions.thresholds import Thresholds
from fastcxr.classification.ranking.auroc import auroc
from fastcxr.classification.ranking.average_precision import average_precision
from fastcxr.classification.ranking.curves import precision_recall_curve, roc_curve
from fastcxr.classification.ranking.delong import delong
from fastcxr.classification.ranking.region_auroc import region_auroc
from fastcxr.classification.ranking.roc_parts import (
    partial_auroc,
    sensitivity_at_specificity,
    specificity_at_sensitivity,
)
from fastcxr.compat import patch_sklearn, sklearn_is_patched, sklearn_report, unpatch_sklearn
from fastcxr.data.boxes import Boxes
from fastcxr.data.frame import Frame
from fastcxr.detection import (
    DetectionProtocol,
    box_iou,
    coco_summary,
    froc,
    froc_curve,
    grounding_iou,
    mean_average_precision,
    mean_average_recall,
    merge_boxes,
    rsna_score,
)
from fastcxr.localization import (
    Masks,
    Overlap,
    SurfaceDistances,
    box_overlap,
    cam_overlap,
    cnr,
    mask_overlap,
    max_box_accuracy,
    pixel_auroc,
    pixel_average_precision,
    point_hit_rate,
    surface_distances,
)
from fastcxr.results.compare import compare
from fastcxr.results.curve import Curve
from fastcxr.results.custom_metrics import bootstrap, combine, from_sums, from_values
from fastcxr.results.interval import Interval
from fastcxr.results.planning import SampleSize
from fastcxr.results.score import Score
from fastcxr.results.splits import Split, leaking_patients, split_by_patient
from fastcxr.results.table import Table
from fastcxr.study.evaluate import evaluate
from fastcxr.study.mrmc import mrmc
from fastcxr.study.rank import rank
from fastcxr.study.runs import mean
from fastcxr.text import bleu, cider, meteor, radgraph_f1, report_f1, report_scores, rouge

__all__ = [
    "Boxes",
    "Curve",
    "DetectionProtocol",
    "FastcxrWarning",
    "Frame",
    "InputError",
    "Interval",
    "Masks",
    "Overlap",
    "SampleSize",
    "Score",
    "Split",
    "SurfaceDistances",
    "Table",
    "Thresholds",
    "__version__",
    "accuracy",
    "auroc",
    "average_precision",
    "balanced_accuracy",
    "bleu",
    "bootstrap",
    "box_iou",
    "box_overlap",
    "brier",
    "calibration_error",
    "calibration_intercept",
    "calibration_slope",
    "cam_overlap",
    "choose_thresholds",
    "cider",
    "cnr",
    "coco_summary",
    "combine",
    "compare",
    "delong",
    "evaluate",
    "exact_match",
    "f1",
    "false_negative_rate",
    "false_positive_rate",
    "froc",
    "froc_curve",
    "from_sums",
    "from_values",
    "grounding_iou",
    "kappa",
    "leaking_patients",
    "mask_overlap",
    "max_box_accuracy",
    "mcc",
    "mean",
    "mean_average_precision",
    "mean_average_recall",
    "merge_boxes",
    "meteor",
    "mrmc",
    "net_benefit",
    "npv",
    "partial_auroc",
    "patch_sklearn",
    "pixel_auroc",
    "pixel_average_precision",
    "point_hit_rate",
    "ppv",
    "precision_recall_curve",
    "radgraph_f1",
    "rank",
    "region_auroc",
    "reliability_curve",
    "report_f1",
    "report_scores",
    "roc_curve",
    "rouge",
    "rsna_score",
    "sensitivity",
    "sensitivity_at_specificity",
    "sklearn_is_patched",
    "sklearn_report",
    "specificity",
    "specificity_at_sensitivity",
    "split_by_patient",
    "surface_distances",
    "unpatch_sklearn",
]

# What other libraries call our metrics.
_OUR_NAMES = {
    "precision": "ppv",
    "recall": "sensitivity",
    "auprc": "average_precision",
    "ece": "calibration_error",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # These load Polars and matplotlib, so they wait until they are used.
        if name in ("io", "plot"):
            return importlib.import_module(f"{__name__}.{name}")
        ours = f". Use {__name__}.{_OUR_NAMES[name]}." if name in _OUR_NAMES else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{ours}")
