"""Several detectors on one truth: which metrics run, on which labels and with which keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, collected_warnings, listing, message_of
from fastcxr._runtime.messages import option
from fastcxr.data.boxes import Boxes
from fastcxr.data.metrics import metrics_of
from fastcxr.detection import DetectionProtocol
from fastcxr.detection.framing import with_visible_truth
from fastcxr.detection.no_finding import is_no_finding
from fastcxr.detection.pictures import BoxCases, PrecisionSteps, precision_steps, shown_iou
from fastcxr.detection.precision import Precision
from fastcxr.detection.preparing import prepare
from fastcxr.results.score import Score
from fastcxr.study.choice import check_option_is_used, keywords_of_each, metric_names

# Their protocol is a set of rules, each of which can be changed.
_BY_RULES = ("mean_average_precision", "mean_average_recall")


def chosen_metrics(
    asked: Sequence[str] | None,
    given: Mapping[str, Any],
    rules: Mapping[str, Any],
    iou_thresholds: Sequence[float],
) -> dict[str, dict[str, Any]]:
    """Each metric with its keywords. `rules` and `iou_thresholds` change the protocol."""
    known = metrics_of("detection")
    names = metric_names(asked, known) or ["mean_average_precision"]
    at_one_iou = [name for name, metric in known.items() if metric.takes("iou_threshold")]
    if rules:
        check_option_is_used("rule", _BY_RULES, names)
    if iou_thresholds:
        check_option_is_used("iou_thresholds", [*_BY_RULES, *at_one_iou], names)
        rules = {**rules, "iou_thresholds": iou_thresholds}
    implied = "coco_summary" in names and not any(known[name].takes("protocol") for name in names)
    if implied and given["protocol"] == "coco":
        given = {**given, "protocol": None}

    chosen = keywords_of_each("detection", names, given)
    for name, keywords in chosen.items():
        if name in _BY_RULES:
            keywords["protocol"] = DetectionProtocol.named(given["protocol"] or "coco", **rules)
        elif name in at_one_iou and len(iou_thresholds) > 1:
            raise InputError(
                f"{name} takes one IoU threshold. Run it apart from the other metrics."
            )
        elif name in at_one_iou and iou_thresholds:
            keywords["iou_threshold"] = iou_thresholds[0]
    return chosen


def with_shared_keywords(
    chosen: Mapping[str, Mapping[str, Any]],
    shared: Mapping[str, Any],
    models: Sequence[Boxes],
    declared: Sequence[str],
    used: Sequence[str],
) -> dict[str, dict[str, Any]]:
    """`used` are the labels of any box, and `declared` adds those that the truth only lists."""
    grounded, complete = any(model.query is not None for model in models), {}
    for name, keywords in chosen.items():
        protocol, labels = keywords.get("protocol"), shared["labels"]
        rules = protocol if isinstance(protocol, DetectionProtocol) else DetectionProtocol()
        absent_counts = rules.absent_labels == "zero"
        # A label that only one model predicts must count for all, or their averages would differ.
        if (absent_counts or len(models) > 1) and not (labels or grounded or rules.no_finding):
            labels = declared if absent_counts else used
        if labels and not rules.no_finding:
            labels = [label for label in labels if not is_no_finding(label)]
        metric = metrics_of("detection")[name]
        complete[name] = metric.taken_from({**shared, "labels": labels or None, **keywords})
    return complete


def detector_scores(
    truth: Boxes, found: Boxes, source: str, keywords: Mapping[str, Mapping[str, Any]]
) -> list[Score]:
    """One model's scores, from the keywords of each metric. An error names its `source`."""
    scores: list[Score] = []
    for name, options in keywords.items():
        try:
            result = metrics_of("detection")[name](truth, found, **options)
        except InputError as error:
            if message_of(error).kind == "repeated_boxes":  # which is about the truth
                raise
            raise InputError(message_of(error).at(source)) from None
        scores += result.values() if isinstance(result, dict) else [result]
    return scores


def with_thresholds(scores: Sequence[Score], wanted: Sequence[float] | None) -> list[Score]:
    """Each score, and then the same at those of its thresholds that are wanted; None is all."""
    known = sorted({round(threshold, 9) for score in scores for threshold in score.thresholds})
    if unknown := [value for value in wanted or () if round(value, 9) not in known]:
        raise InputError(
            f"{option('at', f'{unknown[0]:g}')} is no threshold here. Use all, or "
            f"{listing(known, 20)}."
        )
    shown = []
    for score in scores:
        shown.append(score)
        for threshold in score.thresholds if len(score.thresholds) > 1 else ():
            if wanted is None or np.isclose(wanted, threshold, rtol=0, atol=1e-9).any():
                shown.append(score.at(threshold))
    return shown


def precision_curves(
    scores: Mapping[str, Sequence[Score]],
) -> tuple[dict[str, list[PrecisionSteps]], float] | None:
    """Each model's curves, if an average precision is among the scores, and their IoU."""
    found = {
        model: next((own for own in listed if isinstance(own._measure, Precision)), None)
        for model, listed in scores.items()
    }
    curves = {model: precision_steps(own) for model, own in found.items() if own is not None}
    first = next(iter(found.values()))
    return None if first is None else (curves, shown_iou(first.thresholds))


def box_cases(
    truth: Boxes, found: Boxes, shared: Mapping[str, Any], score: Score
) -> tuple[BoxCases, float] | None:
    """One model's boxes on the original images, and the IoU of a hit, which is the score's."""
    if found.score is None:
        return None
    levels = score.settings.get("iou_thresholds") or [score.settings.get("iou_threshold") or 0.5]
    frame, iou = replace(shared["frame"], min_visible=None), shown_iou(tuple(levels))
    labels = [label for label in shared["labels"] or () if not is_no_finding(label)] or None
    with collected_warnings():  # the scores have given them
        prepared = prepare(
            truth, found, shared["images"], labels, shared["image_size"], frame, checked=False
        )
        return BoxCases(with_visible_truth(prepared, shared["frame"]), iou), iou
