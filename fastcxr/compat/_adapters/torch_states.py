"""`compute` of torchmetrics' AUROC, average precision and mAP, from the batches that they hold."""

import contextlib
import io
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastcxr._runtime.arrays import unpack
from fastcxr._runtime.types import Array, Bools
from fastcxr.compat._adapters.coco_tables import CocoGrid, as_coco_boxes, coco_tables
from fastcxr.compat._dispatch import Unusual, or_host
from fastcxr.compat.sklearn._areas import PRECISION, ROC, Area, averaged
from fastcxr.data.boxes import Boxes

AUROC = "torchmetrics.classification.auroc"
AVERAGE_PRECISION = "torchmetrics.classification.average_precision"
MEAN_AP = "torchmetrics.detection.mean_ap"


def joined(state: Any) -> Array:
    """A state, which is a list of tensors until the processes have exchanged it."""
    if not len(state):
        raise Unusual("no batches")
    return unpack(sys.modules["torch"].cat(state) if isinstance(state, list) else state, "").values


def ranked_rows(metric: Any) -> tuple[Bools, Array, Bools]:
    """Which cells are positive, their scores, and which of them count."""
    if metric.thresholds is not None:
        raise Unusual("binned scores")
    scores, target = joined(metric.preds), joined(metric.target)
    if scores.ndim > target.ndim:  # a column of scores for each class
        known = (target >= 0) & (target < scores.shape[1])
        positive, counted = target[:, None] == np.arange(scores.shape[1]), np.True_
    else:
        counted = np.True_ if metric.ignore_index is None else target != metric.ignore_index
        positive, known = target == 1, (target == 1) | (target == 0) | ~counted
    if not known.all():
        raise Unusual("unknown classes")
    return positive & counted, scores, np.broadcast_to(counted, scores.shape)


def _area_method(module: str, owner: str, area: Area) -> Callable[[Any], Any]:
    def compute(self: Any) -> Any:
        """The value of all batches."""
        positive, scores, counted = ranked_rows(self)
        first, average = self.preds[0], getattr(self, "average", "macro")
        torch = sys.modules["torch"]
        if getattr(self, "max_fpr", None) is not None:
            raise Unusual("max_fpr")
        if average not in ("macro", "micro", "weighted", "none", None) or not scores.size:
            raise Unusual("an unusual average, or no rows")
        if average == "micro" and not hasattr(self, "num_labels"):
            raise Unusual("an average that does not apply")
        value = _area_of_counted(area, positive, scores, counted, average)
        return torch.tensor(value, dtype=torch.get_default_dtype(), device=first.device)

    return or_host(module, owner)(compute)


def _area_of_counted(area: Area, positive: Bools, scores: Array, counted: Bools, mean: Any) -> Any:
    if counted.all():
        return averaged(area, positive, scores, None if mean == "none" else mean, None)
    if mean == "micro":
        return averaged(area, positive[counted], scores[counted], None, None)
    columns = zip(positive.T, scores.T, counted.T, strict=True)
    values = [
        averaged(area, truth[kept], score[kept], None, None) for truth, score, kept in columns
    ]
    weights = positive.sum(axis=0) if mean == "weighted" else None
    return values if mean in ("none", None) else np.average(values, weights=weights)


AREA_METHODS = {
    task + name: _area_method(module, task + name, area)
    for module, name, area in (
        (AUROC, "AUROC", ROC),
        (AVERAGE_PRECISION, "AveragePrecision", PRECISION),
    )
    for task in ("Binary", "Multiclass", "Multilabel")
}


class MeanApMethods:
    @or_host(MEAN_AP, "MeanAveragePrecision")
    def compute(self: Any) -> dict[str, Any]:
        """COCO's figures for all batches."""
        backend, torch = getattr(self, "_coco_backend", None), sys.modules["torch"]
        if getattr(backend, "backend", None) != "pycocotools" or self.extended_summary:
            raise Unusual("an extended summary, another backend, or an older torchmetrics")
        truth, found, classes = held_boxes(self, pooled=self.average == "micro")
        if self.average == "micro" and self.class_metrics:
            raise Unusual("class_metrics with the micro average")
        evaluation = coco_evaluation(self)
        n_labels = 1 if self.average == "micro" else len(classes)
        tables = coco_tables(truth, found, n_labels, CocoGrid.of(evaluation.params))

        def stats(labels: slice) -> Any:
            recall = tables.recall[:, labels]
            evaluation.eval = {"precision": tables.precision[:, :, labels], "recall": recall}
            with contextlib.redirect_stdout(io.StringIO()):
                evaluation.summarize()
            return evaluation.stats

        caps, each = self.max_detection_thresholds, np.full((1, 12), -1)
        if self.class_metrics:
            each = np.array([stats(slice(label, label + 1)) for label in range(n_labels)])
        return {
            **self._coco_backend._coco_stats_to_tensor_dict(stats(slice(None)), "", caps),
            "map_per_class": torch.tensor(each[:, 0], dtype=torch.float32),
            f"mar_{caps[-1]}_per_class": torch.tensor(each[:, 8], dtype=torch.float32),
            "classes": torch.tensor(classes, dtype=torch.int32),
        }


def coco_evaluation(metric: Any) -> Any:
    """An empty `COCOeval` with the metric's thresholds."""
    from pycocotools.cocoeval import COCOeval

    evaluation = COCOeval(iouType="bbox")
    evaluation.params.iouThrs = np.array(metric.iou_thresholds, float)
    evaluation.params.recThrs = np.array(metric.rec_thresholds, float)
    evaluation.params.maxDets = metric.max_detection_thresholds
    return evaluation


def held_boxes(metric: Any, *, pooled: bool) -> tuple[Boxes, Boxes, Array]:
    """The true and the predicted boxes, whose labels are positions among the classes."""
    if tuple(metric.iou_type) != ("bbox",):
        raise Unusual("masks")
    true = _columns(metric, "groundtruth", "box", "labels", "crowds", "area")
    found = _columns(metric, "detection", "box", "labels", "scores")
    kinds = [column.dtype.kind for column in (true["labels"], found["labels"], found["scores"])]
    if kinds != ["i", "i", "f"] or not np.isin(true["crowds"], (0, 1)).all():
        raise Unusual("labels, scores or crowds of an unusual type")
    classes = np.union1d(true["labels"], found["labels"])

    def boxes(side: dict[str, Array], given_area: Any, **columns: Array) -> Boxes:
        coords = side["box"].astype(float)
        area = np.where(given_area > 0, given_area, coords[:, 2] * coords[:, 3])
        label = classes.searchsorted(side["labels"]) * (not pooled)
        return as_coco_boxes(coords, image=side["image"], label=label, area=area, **columns)

    truth = boxes(true, true["area"], crowd=true["crowds"])
    return truth, boxes(found, 0, score=found["scores"]), classes


def _columns(metric: Any, side: str, *names: str) -> dict[str, Array]:
    """Each state holds a tensor for each image."""
    sizes, columns = list(map(len, getattr(metric, f"{side}_labels"))), {}
    if not any(sizes):
        raise Unusual("no true or no predicted boxes")
    for name in names:
        parts = [
            part for part, n in zip(getattr(metric, f"{side}_{name}"), sizes, strict=True) if n
        ]
        shapes = [(n, 4) if name == "box" else (n,) for n in sizes if n]
        if [part.shape for part in parts] != shapes or len({part.dtype for part in parts}) > 1:
            raise Unusual("tensors of unusual shapes or mixed types")
        columns[name] = joined(parts)
    return columns | {"image": np.arange(len(sizes)).repeat(sizes)}
