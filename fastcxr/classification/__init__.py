"""Classification: metrics of labels and scores. Every public function is listed here.

inputs/       checks the arguments, from a cohort or from arrays; every metric starts there
ranking/      AUROC, average precision and their curves, which read only the order of the scores
decisions/    metrics of 0/1 decisions, and the thresholds that make them
calibration/  metrics of probabilities, and net benefit
"""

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

__all__ = [
    "Thresholds",
    "accuracy",
    "auroc",
    "average_precision",
    "balanced_accuracy",
    "brier",
    "calibration_error",
    "calibration_intercept",
    "calibration_slope",
    "choose_thresholds",
    "delong",
    "exact_match",
    "f1",
    "false_negative_rate",
    "false_positive_rate",
    "kappa",
    "mcc",
    "net_benefit",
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
]
