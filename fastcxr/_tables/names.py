"""The words by which a paper knows each metric and column. Unknown names are shown as given."""

from fastcxr._tables.parts import Settings

_METRICS = {
    "auroc": "AUROC",
    "partial_auroc": "Partial AUROC",
    "region_auroc": "Region AUROC",
    "average_precision": "Average precision",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "sensitivity_at_specificity": "Sensitivity at specificity",
    "specificity_at_sensitivity": "Specificity at sensitivity",
    "ppv": "PPV",
    "npv": "NPV",
    "mcc": "MCC",
    "f1": "F1",
    "exact_match": "Exact match",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
    "mean_iou": "Mean IoU",
    "mean_iobb": "Mean IoBB",
    "mean_dice": "Mean Dice",
    "accuracy": "Accuracy",
    "hit_rate": "Hit rate",
    "mean_average_precision": "mAP",
    "grounding_iou": "Grounding IoU",
    "froc": "FROC",
    "meteor": "METEOR",
}
_COLUMNS = {"p_value": "p", "non_inferiority_p_value": "p (non-inferiority)"}
_OVERALL = {"macro": "Mean", "weighted": "Weighted mean", "micro": "Pooled"}


def metric_name(metric: object) -> str:
    if metric is None:
        return "Value"
    return " - ".join(_METRICS.get(side, side) for side in str(metric).split(" - "))


def column_name(column: str) -> str:
    return _COLUMNS.get(column) or column.removeprefix("n_").replace("_", " ")


def overall_name(settings: Settings) -> str:
    """What the row without a label is called."""
    return _OVERALL.get(str(settings.get("average")), "Overall")


def is_fraction(metric: object) -> bool:
    """Whether percent makes sense; false positives per image are a rate."""
    return "false_positives" not in str(metric)
