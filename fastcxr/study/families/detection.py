"""Detection and grounding: true boxes, and each model's scored boxes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, collected_warnings, listing
from fastcxr._runtime.messages import option
from fastcxr.data.boxes import Boxes
from fastcxr.data.frame import Frame
from fastcxr.data.metrics import metrics_of
from fastcxr.detection import DetectionProtocol, froc_curve
from fastcxr.detection.average_precision import Precision
from fastcxr.detection.inputs.model_frame import with_visible_truth
from fastcxr.detection.inputs.no_finding import is_no_finding
from fastcxr.detection.inputs.preparing import prepare
from fastcxr.detection.pictures import BoxCases, PrecisionSteps, precision_steps, shown_iou
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.boxes.checks import check_models
from fastcxr.io.boxes.joining import join_boxes
from fastcxr.io.boxes.sizes import read_sizes
from fastcxr.io.formats.sources import model_names
from fastcxr.io.maps.radiographs import RadiographFolder
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.stats.options import Resampling
from fastcxr.study.cases import ModelCases, of_models
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.families.base import (
    Figure,
    FileData,
    ProgressBars,
    Scored,
    banded_curve_figures,
)
from fastcxr.study.metrics import ChosenMetrics, MetricRequest, check_option_is_used
from fastcxr.study.models import ModelSet, errors_about, for_each_model

# Their protocol is a set of rules, each of which can be changed.
_BY_RULES = ("mean_average_precision", "mean_average_recall")


@dataclass(kw_only=True)
class DetectionData(FileData):
    title = "Detection"

    truth: Path
    read_boxes: Callable[[Sequence[Path]], Sequence[BoxFile]]  # the first path is the truth's
    images: Path | None = None  # that have no true box
    missing_predictions: str | None = None
    merging: Mapping[str, Any] | None = None  # keywords of `merge_boxes`; empty to decline
    labels: Sequence[str] = ()
    image_size: tuple[int, int] | Path | None = None
    frame: Frame = field(default_factory=Frame)
    rules: Mapping[str, Any] = field(default_factory=dict)  # that change the protocol
    iou_thresholds: Sequence[float] = ()
    shown_thresholds: Sequence[float] | None = ()  # None for all
    radiographs: Path | None = None

    def read(
        self,
        models: ModelSet,
        metrics: MetricRequest,
        comparisons: Comparisons,
        resampling: Resampling,
    ) -> None:
        chosen = _chosen_metrics(metrics, self.rules, self.iou_thresholds)
        check_choice("missing_predictions", self.missing_predictions, ("empty", "drop", None))
        reader = self.reader
        truth, *found = self.read_boxes([self.truth, *models.paths])
        cohort = join_boxes(
            truth,
            found,
            reader,
            images=self.images,
            missing_predictions=self.missing_predictions,
            **self.selection,
        ).merged(self.merging, reader)
        self.sample = cohort.cohort
        self._truth = cohort.truth
        self._files = dict(zip(model_names(models.paths), cohort.models, strict=True))
        image_size = self._image_size()
        check_models(cohort, chosen, image_size, reader, self.frame, bool(self.labels))
        self._shared = {
            "images": cohort.images,
            "labels": cohort.wanted_labels(self.labels, reader),
            "image_size": image_size,
            "frame": self.frame,
            "n_threads": resampling.n_threads,
        }
        self._radiographs: RadiographFolder | None = None
        if self.radiographs:
            self._radiographs = RadiographFolder(
                self.radiographs, self._truth.images, reader, self._truth.file_names
            )
        boxes = [model.boxes for model in cohort.models]
        declared, used = cohort.labels(), cohort.labels(declared=False)
        self._metrics = _with_shared_keywords(chosen, self._shared, boxes, declared, used)
        if self.merging:
            self.settings["merge_boxes"] = self.merging

    def _image_size(self) -> Any:
        """As the user gave it, or else as the first file that has sizes does."""
        given: Any = self.image_size
        if isinstance(given, Path):
            given = read_sizes(given, self._truth.images, self.reader, self._truth.file_names)
        # With a frame, a model's file has the sizes of its input.
        files = [self._truth, *self._files.values()] if self.frame == Frame() else [self._truth]
        return given or next((file.image_size for file in files if file.image_size), None)

    def score(self, resampling: Resampling, progress: ProgressBars) -> list[Scored]:
        self._scores = for_each_model(self._files, self._scores_of)
        return [Scored(self._scores)]

    def _scores_of(self, model: str) -> list[Score]:
        file, known = self._files[model], metrics_of("detection")
        scores: list[Score] = []
        for name, keywords in self._metrics.items():
            with errors_about(file.name, unless=["repeated_boxes"]):  # which are the truth's
                result = known[name](self._truth.boxes, file.boxes, **keywords)
            scores += result.values() if isinstance(result, dict) else [result]
        return _at_thresholds(scores, self.shown_thresholds)

    def figures(self, table: Table, resampling: Resampling) -> Iterator[Figure]:
        from fastcxr.plot.report_cases import box_figures
        from fastcxr.plot.report_figures import precision_figures, shown_models

        truth = self._truth.boxes
        if curves_at_iou := _precision_curves(self._scores):
            yield from precision_figures(*curves_at_iou)
        if "froc" in self._metrics:
            keywords = dict(self._metrics["froc"])
            keywords.pop("false_positives", None)
            curves = {
                model: froc_curve(truth, file.boxes, **keywords)
                for model, file in self._files.items()
            }
            yield from banded_curve_figures(curves, self.sample.patients, table, resampling)
        for model, file in shown_models(self._files).items():
            if cases := box_cases(truth, file.boxes, self._shared, self._scores[model][0]):
                yield from box_figures(*cases, model, self._radiographs)

    def cases(self) -> Iterator[ModelCases]:
        return of_models(self._scores)


def _chosen_metrics(
    request: MetricRequest, rules: Mapping[str, Any], iou_thresholds: Sequence[float]
) -> ChosenMetrics:
    """`rules` and `iou_thresholds` change the protocol."""
    known = metrics_of("detection")
    names = request.names(known) or ["mean_average_precision"]
    at_one_iou = [name for name, metric in known.items() if metric.takes("iou_threshold")]
    if rules:
        check_option_is_used(option("rule"), _BY_RULES, names)
    if iou_thresholds:
        check_option_is_used(option("iou_thresholds"), [*_BY_RULES, *at_one_iou], names)
        rules = {**rules, "iou_thresholds": iou_thresholds}
    implied = "coco_summary" in names and not any(known[name].takes("protocol") for name in names)
    protocol = request.options.get("protocol")
    if implied and protocol == "coco":
        request = replace(request, options={**request.options, "protocol": None})

    chosen = request.choose(known, names)
    for name, keywords in chosen.items():
        if name in _BY_RULES:
            keywords["protocol"] = DetectionProtocol.named(protocol or "coco", **rules)
        elif name in at_one_iou and len(iou_thresholds) > 1:
            raise InputError(
                f"{name} takes one IoU threshold. Run it apart from the other metrics."
            )
        elif name in at_one_iou and iou_thresholds:
            keywords["iou_threshold"] = iou_thresholds[0]
    return chosen


def _with_shared_keywords(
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


def _at_thresholds(scores: Sequence[Score], wanted: Sequence[float] | None) -> list[Score]:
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


def _precision_curves(
    scores: Mapping[str, Sequence[Score]],
) -> tuple[dict[str, list[PrecisionSteps]], float] | None:
    """Each model's curves, if an average precision is among the scores, and their IoU."""
    found = {
        model: next((score for score in listed if isinstance(score._measure, Precision)), None)
        for model, listed in scores.items()
    }
    curves = {model: precision_steps(score) for model, score in found.items() if score is not None}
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
