"""Which metrics `fastcxr detect` runs, and with which keywords."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcxr import detection
from fastcxr._runtime.errors import InputError, listing
from fastcxr.cli.options import check_flag_is_used, metric_names, numbers, pairs
from fastcxr.detection import DetectionProtocol
from fastcxr.detection.study import NO_FINDING, is_no_finding
from fastcxr.io.boxes_base import VINBIGDATA_CLASSES, BoxFile
from fastcxr.io.boxes_cohort import BoxCohort
from fastcxr.io.boxes_matching import labels_of, used_labels
from fastcxr.io.findings import PRESETS, match_findings
from fastcxr.io.reader import Reader
from fastcxr.stats.score import Score


class Metric(NamedTuple):
    function: Callable[..., Any]
    options: tuple[str, ...] = ()


_BY_PROTOCOL = ("protocol", "iou_thresholds", "rule", "average")

METRICS = {
    metric.function.__name__: metric
    for metric in (
        Metric(detection.mean_average_precision, _BY_PROTOCOL),
        Metric(detection.mean_average_recall, _BY_PROTOCOL),
        Metric(detection.coco_summary),
        Metric(
            detection.froc, ("false_positives", "iou_thresholds", "hit", "extra_hits", "average")
        ),
        Metric(detection.rsna_score),
        Metric(detection.grounding_iou, ("protocol", "score_thresholds", "average")),
    )
}


def chosen_metrics(
    asked: Sequence[str] | None, given: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each metric with its keywords."""
    names = metric_names(asked, METRICS) or ["mean_average_precision"]
    given = {option: value for option, value in given.items() if value is not None}
    for option, value in given.items():
        users = [name for name, metric in METRICS.items() if option in metric.options]
        implied = value == "coco" and "coco_summary" in names
        if not implied:
            check_flag_is_used(option, users, names)
    return {
        name: _keywords(name, {key: given[key] for key in METRICS[name].options if key in given})
        for name in names
    }


def _keywords(metric: str, options: dict[str, Any]) -> dict[str, Any]:
    if METRICS[metric].options is _BY_PROTOCOL:
        rules = pairs("--rule", options.pop("rule", None), "NAME=VALUE")
        changes = {name.replace("-", "_"): _rule_value(value) for name, value in rules}
        if thresholds := options.pop("iou_thresholds", None):
            changes["iou_thresholds"] = thresholds
        options["protocol"] = DetectionProtocol.named(options.get("protocol", "coco"), **changes)
    elif thresholds := options.pop("iou_thresholds", None):
        if len(thresholds) > 1:
            raise InputError("froc takes one IoU threshold. Run it apart from the other metrics.")
        options["iou_threshold"] = thresholds[0]
    return options


def _rule_value(text: str) -> Any:
    try:
        values = json.loads(f"[{text.lower().replace('none', 'null')}]")
    except (ValueError, RecursionError):
        return text
    return values[0] if len(values) == 1 else values


def wanted_labels(given: Sequence[str], cohort: BoxCohort, reader: Reader) -> list[str] | None:
    """The files' own names for the labels that the user asked for."""
    presets = PRESETS | {"vinbigdata": VINBIGDATA_CLASSES}
    names = [name for item in given for name in presets.get(item.lower(), [item])]
    known = _all_labels(cohort)
    known += [] if any(map(is_no_finding, known)) else [NO_FINDING]
    found = match_findings(names, known, reader, "--labels", final=True)
    return list(dict.fromkeys(found.get(name, name) for name in names)) or None


def _all_labels(cohort: BoxCohort, *, declared: bool = True) -> list[str]:
    true = labels_of(cohort.truth) if declared else used_labels(cohort.truth)
    return sorted(
        {*true, *(label for model in cohort.models for label in used_labels(model))},
        key=lambda name: name.zfill(20) if name.isdecimal() else name,
    )


def keywords_for(
    metric: str, options: Mapping[str, Any], shared: Mapping[str, Any], cohort: BoxCohort
) -> dict[str, Any]:
    keywords = {**shared, **options}
    protocol = options.get("protocol")
    rules = protocol if isinstance(protocol, DetectionProtocol) else DetectionProtocol()
    normal_counts, absent_counts = rules.no_finding, rules.absent_labels == "zero"
    grounded = any(model.boxes.query is not None for model in cohort.models)
    # A label that only one model predicts must count for all, or their averages would differ.
    needs_list = absent_counts or len(cohort.models) > 1
    if needs_list and not (keywords["labels"] or grounded or normal_counts):
        keywords["labels"] = _all_labels(cohort, declared=absent_counts)
    if keywords["labels"] and not normal_counts:
        keywords["labels"] = [name for name in keywords["labels"] if not is_no_finding(name)]
    keywords["labels"] = keywords["labels"] or None
    if metric == "grounding_iou":
        del keywords["n_threads"]
    return keywords


def scores(
    truth: BoxFile, model: BoxFile, keywords: Mapping[str, Mapping[str, Any]]
) -> list[Score]:
    """One model's scores, from the keywords of each metric."""
    found: list[Score] = []
    for metric, own in keywords.items():
        try:
            result = METRICS[metric].function(truth.boxes, model.boxes, **own)
        except InputError as error:
            raise InputError(f"{model.name}: {error}") from None
        found += result.values() if isinstance(result, dict) else [result]
    return found


def with_thresholds(scores: Sequence[Score], at: Sequence[str]) -> list[Score]:
    """Each score, and then the same at those of its thresholds that `at` names."""
    wanted = None if list(at) == ["all"] else numbers("--at", at)
    known = sorted({round(threshold, 9) for score in scores for threshold in score.thresholds})
    if unknown := [value for value in wanted or () if round(value, 9) not in known]:
        raise InputError(
            f"--at {unknown[0]:g} is no threshold here. Use all, or {listing(known, 20)}."
        )
    shown = []
    for score in scores:
        shown.append(score)
        for threshold in score.thresholds if len(score.thresholds) > 1 else ():
            if wanted is None or np.isclose(wanted, threshold, rtol=0, atol=1e-9).any():
                shown.append(score.at(threshold))
    return shown
