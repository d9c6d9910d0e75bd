"""The settings that define a metric, worded so that a reader could compute it again."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from fastcxr._tables.parts import Settings, both_sides
from fastcxr._tables.series import is_number

_CHOICES: dict[str, dict[Any, str]] = {
    "average": {
        "macro": "unweighted mean over labels",
        "weighted": "mean over labels weighted by their positives",
        "micro": "pooled over labels",
        "samples": "mean over examples",
    },
    "uncertain": {
        "drop": "uncertain labels excluded",
        "positive": "uncertain labels counted as positive",
        "negative": "uncertain labels counted as negative",
    },
    "missing": {
        "drop": "missing labels excluded",
        "negative": "missing labels counted as negative",
    },
    "sample_weight": {True: "weighted examples"},
    "multi_class": {"ovr": "each class against the rest"},
    "standardized": {True: "standardized"},
    "interpolation": {
        "bilinear": "maps enlarged bilinearly",
        "nearest": "maps enlarged by nearest neighbour",
        "nearest-exact": "maps enlarged by nearest neighbour",
    },
    "normalize": {"minmax": "min-max scaled"},
    "region": {
        "largest_box": "the box of the largest component",
        "enclosing_box": "the box around all components",
        "component_boxes": "a box for each component",
    },
    "candidates": {
        "best": "the predicted box of highest IoU",
        "top_score": "the predicted box of highest score",
        "largest": "the largest predicted box",
        "enclosing": "the box around all predicted boxes",
        "union": "the union of the predicted boxes",
    },
    "truth_unit": {"union": "true regions merged by image and label"},
    "skip": {
        "empty_truth": "empty true regions excluded",
        "either_empty": "empty true or predicted regions excluded",
        "both_empty": "cases with both regions empty excluded",
    },
    "hit": {"center": "a hit is a centre inside the true box"},
    "absent_labels": {"zero": "labels with no true box scored 0"},
}
_AMOUNTS = {
    "min_positives": "labels with under {} positives left out",
    "bins": "bins: {}",
    "top_share": "the top {} of pixels",
    "iou_threshold": "a hit is an IoU above {}",
    "recall_points": "{}-point interpolation",
    "max_detections": "at most {} detections per image and label",
    "area_range": "box areas between {}",
}
# The settings that list a score's own thresholds, of which `at` picks one.
_SWEEPS = {
    "iou_thresholds": "IoU {}",
    "mean_over": "T = {}",
    "false_positives": "{} false positives per image",
    "score_thresholds": "score cut-off {}",
}


def protocol(settings: Settings) -> str:
    name = settings.get("protocol")
    return "" if name is None else str(both_sides(name))


def averaged_over(settings: Settings) -> str:
    """The thresholds over which a value is a mean, if it is one."""
    for name, template in _SWEEPS.items():
        if "at" not in settings and isinstance(own := settings.get(name), tuple) and len(own) > 1:
            return template.format(_amount(own))
    return ""


def rules(settings: Settings, n_labels: int, thresholds: Sequence[float]) -> list[str]:
    """`thresholds` are those at which the table gives the metric, one by one."""
    words = [f"{name} protocol" if (name := protocol(settings)) else ""]
    for name, choices in _CHOICES.items():
        value = settings.get(name)
        if isinstance(value, str | bool) and (name != "average" or n_labels > 1):
            words.append(choices.get(value, ""))
        if name == "normalize":
            words.append(_cut(settings))
    for name, template in _AMOUNTS.items():
        if settings.get(name):
            words.append(template.format(_amount(settings[name])))
    sweep = next((name for name in _SWEEPS if name in settings), "mean_over")
    if over := averaged_over(settings):
        words.append(f"mean over {over}")
    elif "at" in settings or sweep in settings:
        words.append("at " + _SWEEPS[sweep].format(_amount(thresholds or settings.get(sweep))))
    if "strict" in settings:
        words.append(
            f"an overlap equal to the threshold is a {'miss' if settings['strict'] else 'hit'}"
        )
    return list(filter(None, words))


def _cut(settings: Settings) -> str:
    if (threshold := settings.get("threshold")) is None:
        return ""
    return "cut at Otsu's threshold" if threshold == "otsu" else f"cut at {_amount(threshold)}"


def _amount(value: Any) -> str:
    if isinstance(value, Mapping):
        return "a value for each side" if "first" in value else "a value for each label"
    if isinstance(value, tuple | list) and value and all(map(is_number, value)):
        steps = {round(after - before, 9) for before, after in pairwise(value)}
        if len(value) > 3 and len(steps) == 1:
            return f"{value[0]:g} to {value[-1]:g} in steps of {steps.pop():g}"
        *first, last = map(_amount, value)
        return f"{', '.join(first)} and {last}" if first else last
    return f"{value:g}" if is_number(value) else str(value)
